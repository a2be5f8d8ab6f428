//! The plan as JSON. Pods are `namespace/name`, and money is dollars per hour unless its name says otherwise.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use serde::{Serialize, Serializer};
use tenon_model::{KeptReason, Key, Money, Plan, Price, Timestamp};

use crate::Wave;

/// Raised only when a field goes or changes its meaning.
const VERSION: u32 = 1;

/// Writes the whole plan as one JSON document.
pub fn write_json(plan: &Plan, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer_pretty(&mut out, &Document::new(plan))?;
    writeln!(out)?;
    out.flush()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    hourly_cost: Cost,
    pods: usize,
    evictions: usize,
    notes: &'a [String],
    waves: Vec<WaveSummary>,
    launch: Vec<Launch<'a>>,
    remove: Vec<Removal<'a>>,
    kept: Vec<Kept<'a>>,
    unschedulable: Vec<Unschedulable<'a>>,
    changes: Vec<Change>,
    steps: Vec<Step<'a>>,
    moves: Vec<Move<'a>>,
}

impl<'a> Document<'a> {
    fn new(plan: &'a Plan) -> Self {
        let steps = || plan.steps.iter().enumerate();
        let (cost, dollars) = (plan.cost, Money::dollars);
        Self {
            version: VERSION,
            hourly_cost: Cost {
                before: dollars(cost.before),
                after: dollars(cost.after),
                lower_bound: dollars(cost.lower_bound),
                estimated: cost.estimated,
            },
            pods: plan.pods,
            evictions: plan.evictions(),
            notes: &plan.notes,
            waves: Wave::all(plan).iter().map(WaveSummary::new).collect(),
            launch: steps()
                .flat_map(|(at, step)| step.launches.iter().map(move |l| Launch::new(l, at, step)))
                .collect(),
            remove: (plan.leaving.iter().map(Removal::leaving))
                .chain(steps().filter_map(|(at, step)| Removal::drained(at, step)))
                .collect(),
            kept: plan.kept.iter().map(Kept::new).collect(),
            unschedulable: plan
                .unschedulable
                .iter()
                .map(|u| Unschedulable { pod: &u.pod, message: &u.message })
                .collect(),
            changes: plan.changes.iter().map(Change::new).collect(),
            steps: plan.steps.iter().map(Step::new).collect(),
            moves: steps().flat_map(|(at, step)| step.moves.iter().map(move |m| Move::new(m, at))).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    before: f64,
    after: f64,
    lower_bound: f64,
    estimated: bool,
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WaveSummary {
    wave: u32,
    launches: usize,
    removals: usize,
    evictions: usize,
    placements: usize,
    hourly_cost_change: f64,
}

impl WaveSummary {
    fn new(wave: &Wave) -> Self {
        Self {
            wave: wave.number,
            launches: wave.launches().count(),
            removals: wave.drains().count(),
            evictions: wave.evictions(),
            placements: wave.placements(),
            hourly_cost_change: wave.cost_change().dollars(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Launch<'a> {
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
    fn new(launch: &'a tenon_model::Launch, at: usize, step: &tenon_model::Step) -> Self {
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
struct Removal<'a> {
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
}

impl<'a> Removal<'a> {
    fn drained(at: usize, step: &'a tenon_model::Step) -> Option<Self> {
        let drain = step.drain.as_ref()?;
        Some(Self {
            node: &drain.node,
            reason: drain.reason.as_str().to_owned(),
            node_pool: Some(&drain.pool),
            instance_type: drain.instance_type.as_deref(),
            price: drain.price.into(),
            wave: step.wave,
            step: Some(at),
        })
    }

    fn leaving(leaving: &'a tenon_model::Leaving) -> Self {
        let (reason, price) = (KeptReason::Deleting.name(), leaving.price.into());
        Self { node: &leaving.node, reason, node_pool: None, instance_type: None, price, wave: 0, step: None }
    }
}

#[derive(Serialize)]
struct Kept<'a> {
    node: &'a str,
    reason: String,
    message: &'a str,
    blocked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
    #[serde(flatten)]
    price: NodePrice,
}

impl<'a> Kept<'a> {
    fn new(kept: &'a tenon_model::Kept) -> Self {
        Self {
            node: &kept.node,
            reason: kept.hold.reason.name(),
            message: &kept.hold.message,
            blocked: kept.hold.reason.is_blocker(),
            until: kept.hold.until,
            price: kept.price.into(),
        }
    }
}

#[derive(Serialize)]
struct Unschedulable<'a> {
    #[serde(serialize_with = "key")]
    pod: &'a Key,
    message: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    hourly_cost_removed: f64,
    hourly_cost_launched: f64,
    evictions: usize,
    one_off_dollars: f64,
}

impl Change {
    fn new(change: &tenon_model::Change) -> Self {
        Self {
            hourly_cost_removed: change.removed.dollars(),
            hourly_cost_launched: change.launched.dollars(),
            evictions: change.evictions,
            one_off_dollars: change.one_off.dollars(),
        }
    }
}

#[derive(Serialize)]
struct Step<'a> {
    change: usize,
    wave: u32,
    after: &'a [usize],
    launch: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remove: Option<&'a str>,
}

impl<'a> Step<'a> {
    fn new(step: &'a tenon_model::Step) -> Self {
        Self {
            change: step.change,
            wave: step.wave,
            after: &step.after,
            launch: step.launches.iter().map(|launch| &*launch.name).collect(),
            remove: step.drain.as_ref().map(|drain| &*drain.node),
        }
    }
}

#[derive(Serialize)]
struct Move<'a> {
    #[serde(serialize_with = "key")]
    pod: &'a Key,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'a str>,
    to: &'a str,
    step: usize,
}

impl<'a> Move<'a> {
    fn new(moved: &'a tenon_model::Move, step: usize) -> Self {
        Self { pod: &moved.pod, from: moved.from.as_deref(), to: &moved.to, step }
    }
}

fn key<S: Serializer>(key: &Key, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(key)
}
