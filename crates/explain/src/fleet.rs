//! Every node before and after a plan, with its fate.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::{
    DaemonSet, DisruptionReason, Drain, KeptReason, Machine, Money, Name, Node, Price, Resources, Step, Timestamp, keys,
};

use crate::{Case, Study};

/// A node that exists or that the plan launches.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    /// Its name.
    pub name: Name,
    /// What the plan does with it.
    pub fate: Fate,
    /// The name of the plan's reason.
    pub reason: String,
    /// That reason applied to this node.
    pub message: String,
    /// When that ends by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The wave that launches or removes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<u32>,
    /// Its pool, instance type, zone and capacity type, as far as its labels give them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_pool: Option<Name>,
    /// See `node_pool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<Name>,
    /// See `node_pool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Name>,
    /// See `node_pool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_type: Option<Name>,
    /// Its price.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost: Money,
    /// Whether that is an estimate.
    pub estimated: bool,
    /// How full it is now, unless it is yet to be launched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Fill>,
    /// How full the plan leaves it, unless it goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Fill>,
}

/// What a plan does with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fate {
    /// A rule holds it.
    Blocked,
    /// Removing it would not pay.
    Kept,
    /// It is drained, or is being deleted already.
    Removed,
    /// It is new.
    Launched,
}

/// What a node's pods request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Fill {
    /// How many there are, daemons aside.
    pub pods: usize,
    /// Their share of its allocatable CPU, daemons included.
    pub cpu: f64,
    /// Their share of its allocatable memory, daemons included.
    pub memory: f64,
}

/// The plan's word on one node.
struct Verdict {
    fate: Fate,
    reason: String,
    message: String,
    until: Option<Timestamp>,
    wave: Option<u32>,
    price: Price,
}

impl Study {
    /// Every node, in name order.
    pub fn fleet(&self) -> Vec<NodeSummary> {
        let daemons = self.case.cluster.daemons();
        self.verdicts().into_iter().filter_map(|(name, verdict)| self.summarize(name, verdict, &daemons)).collect()
    }

    /// The node with this name, or with a claim of this name.
    pub(crate) fn summary(&self, name: &str) -> Option<NodeSummary> {
        let name = self.case.cluster.machine(name).map_or(name, |machine| machine.name);
        let (name, verdict) = self.verdicts().into_iter().find(|(known, _)| ***known == *name)?;
        self.summarize(name, verdict, &self.case.cluster.daemons())
    }

    fn verdicts(&self) -> BTreeMap<&Name, Verdict> {
        let mut verdicts = BTreeMap::new();
        let verdict = |fate, reason, message, price| Verdict { fate, reason, message, until: None, wave: None, price };
        for kept in &self.plan.kept {
            let fate = if kept.hold.reason.is_blocker() { Fate::Blocked } else { Fate::Kept };
            let verdict = verdict(fate, kept.hold.reason.name(), kept.hold.message.clone(), kept.price);
            verdicts.insert(&kept.node, Verdict { until: kept.hold.until, ..verdict });
        }
        for leaving in &self.plan.leaving {
            let message = "it is being deleted".to_owned();
            verdicts.insert(&leaving.node, verdict(Fate::Removed, KeptReason::Deleting.name(), message, leaving.price));
        }
        for step in &self.plan.steps {
            let wave = Some(step.wave);
            for launch in &step.launches {
                let (reason, message) = match &step.drain {
                    Some(drain) => ("Replacement", format!("it takes pods of {}", drain.node)),
                    None if !self.plan.buffers.is_empty() && step.moves.iter().all(|moved| moved.to != launch.name) => {
                        ("Provisioning", "it holds room for a CapacityBuffer".to_owned())
                    }
                    None => ("Provisioning", "it takes pods that have no node".to_owned()),
                };
                let verdict = verdict(Fate::Launched, reason.to_owned(), message, launch.choice.price);
                verdicts.insert(&launch.name, Verdict { wave, ..verdict });
            }
            if let Some(drain) = &step.drain {
                let verdict =
                    verdict(Fate::Removed, drain.reason.as_str().to_owned(), why_drained(step, drain), drain.price);
                verdicts.insert(&drain.node, Verdict { wave, ..verdict });
            }
        }
        verdicts
    }

    fn summarize(&self, name: &Name, verdict: Verdict, daemons: &[DaemonSet]) -> Option<NodeSummary> {
        verdict.summary(name, self.case.cluster.machine(name), self.settled().cluster.machine(name), daemons)
    }
}

impl Case {
    /// The nodes as they are now, with what a plan that may be somewhat older has said of them.
    pub fn fleet(&self, study: Option<&Study>) -> Vec<NodeSummary> {
        let mut planned = study.map(Study::verdicts).unwrap_or_default();
        let summary = |(node, price): (&Node, Price)| {
            let machine = self.cluster.machine(&node.name)?;
            let seen = |fate, reason: &str, message: &str| Verdict {
                fate,
                reason: reason.into(),
                message: message.into(),
                until: None,
                wave: None,
                price,
            };
            let verdict = match planned.remove(&node.name) {
                _ if machine.is_deleting() || machine.is_disrupted() => {
                    seen(Fate::Removed, "Draining", "it is being drained")
                }
                _ if !machine.is_initialized() => seen(Fate::Launched, "Starting", "it is starting"),
                Some(verdict) => Verdict { price, ..verdict },
                None => seen(Fate::Kept, "Unplanned", "no plan has seen it yet"),
            };
            verdict.summary(&node.name, Some(machine), None, &[])
        };
        self.catalog.bills(&self.cluster).filter_map(summary).collect()
    }
}

impl Verdict {
    fn summary(
        self,
        name: &Name,
        before: Option<Machine>,
        after: Option<Machine>,
        daemons: &[DaemonSet],
    ) -> Option<NodeSummary> {
        let Verdict { fate, reason, message, until, wave, price } = self;
        let labels = &before.as_ref().or(after.as_ref())?.labels;
        let label = |key| labels.well_known(key).cloned();
        Some(NodeSummary {
            name: name.clone(),
            fate,
            reason,
            message,
            until,
            wave,
            node_pool: label(keys::NODE_POOL),
            instance_type: label(keys::INSTANCE_TYPE),
            zone: label(keys::ZONE),
            capacity_type: label(keys::CAPACITY_TYPE),
            hourly_cost: price.hourly,
            estimated: price.estimated,
            before: before.as_ref().map(|machine| Fill::of(machine, &[])),
            after: after.as_ref().map(|machine| Fill::of(machine, daemons)),
        })
    }
}

impl Fill {
    /// Counts those of the daemons that have yet to arrive, since a plan holds their room.
    fn of(machine: &Machine, daemons: &[DaemonSet]) -> Self {
        let pods = machine.pods.iter().filter(|pod| pod.is_active() && !pod.is_placeholder());
        let due = daemons.iter().filter(|set| set.is_missing_from(machine)).map(|set| &set.shape.requests);
        let requests: Resources = pods.clone().map(|pod| &pod.shape.requests).chain(due).sum();
        let share = |name| match machine.allocatable.get(name) {
            0 => 0.0,
            whole => requests.get(name) as f64 / whole as f64,
        };
        Self { pods: pods.filter(|pod| pod.needs_home()).count(), cpu: share("cpu"), memory: share("memory") }
    }
}

fn why_drained(step: &Step, drain: &Drain) -> String {
    match &step.retirement {
        Some(retirement) => retirement.message.clone(),
        None if drain.reason == DisruptionReason::Empty => "it runs no workload".to_owned(),
        None => "its pods can run elsewhere for less".to_owned(),
    }
}
