//! The nodes that come, go and stay.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::{KeptReason, Price, Retirement, Timestamp};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Launch<'a> {
    name: &'a str,
    node_pool: &'a str,
    instance_type: &'a str,
    zone: &'a str,
    capacity_type: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(flatten)]
    price: NodePrice,
    price_ceiling: f64,
    wave: u32,
    step: usize,
}

impl<'a> Launch<'a> {
    pub(super) fn new(launch: &'a tenon_model::Launch, at: usize, step: &tenon_model::Step) -> Self {
        Self {
            name: &launch.name,
            node_pool: &launch.pool,
            instance_type: &launch.choice.instance_type,
            zone: &launch.choice.zone,
            capacity_type: &launch.choice.capacity_type,
            labels: launch.labels.iter().map(|(key, value)| (&**key, &**value)).collect(),
            price: launch.choice.price.into(),
            price_ceiling: launch.price_ceiling.dollars(),
            wave: step.wave,
            step: at,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Removal<'a> {
    node: &'a str,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_pool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_type: Option<&'a str>,
    #[serde(flatten)]
    price: NodePrice,
    wave: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forced: Option<Forced<'a>>,
}

impl<'a> Removal<'a> {
    pub(super) fn drained(at: usize, step: &'a tenon_model::Step) -> Option<Self> {
        let drain = step.drain.as_ref()?;
        Some(Self {
            node: &drain.node,
            reason: drain.reason.as_str().to_owned(),
            node_pool: Some(&drain.pool),
            instance_type: drain.instance_type.as_deref(),
            price: drain.price.into(),
            wave: step.wave,
            step: Some(at),
            forced: step.retirement.as_ref().map(Forced::new),
        })
    }

    pub(super) fn leaving(leaving: &'a tenon_model::Leaving) -> Self {
        let (reason, price) = (KeptReason::Deleting.name(), leaving.price.into());
        Self {
            node: &leaving.node,
            reason,
            node_pool: None,
            instance_type: None,
            price,
            wave: 0,
            step: None,
            forced: None,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Kept<'a> {
    node: &'a str,
    reason: String,
    message: &'a str,
    blocked: bool,
    worth_removing: bool,
    hourly_saving_blocked: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    forced: Option<Forced<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
    #[serde(flatten)]
    price: NodePrice,
}

impl<'a> Kept<'a> {
    pub(super) fn new(kept: &'a tenon_model::Kept) -> Self {
        Self {
            node: &kept.node,
            reason: kept.hold.reason.name(),
            message: &kept.hold.message,
            blocked: kept.hold.reason.is_blocker(),
            worth_removing: kept.worth_removing,
            hourly_saving_blocked: kept.blocked_saving.dollars(),
            forced: kept.retirement.as_ref().map(Forced::new),
            until: kept.hold.until,
            price: kept.price.into(),
        }
    }
}

#[derive(Serialize)]
struct Forced<'a> {
    cause: String,
    message: &'a str,
}

impl<'a> Forced<'a> {
    fn new(retirement: &'a Retirement) -> Self {
        Self { cause: format!("{:?}", retirement.cause), message: &retirement.message }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodePrice {
    hourly_cost: f64,
    estimated: bool,
}

impl From<Price> for NodePrice {
    fn from(price: Price) -> Self {
        Self { hourly_cost: price.hourly.dollars(), estimated: price.estimated }
    }
}
