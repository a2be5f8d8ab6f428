//! The plan as JSON. Pods are `namespace/name`, and money is dollars per hour unless its name says otherwise.

mod crowding;
mod nodes;

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use tenon_explain::{Ranking, Risks, Sizing, WhatIf};
use tenon_model::{BufferRoom, Key, Money};

use self::crowding::Crowding;
use self::nodes::{Kept, Launch, Removal};
use crate::{PlanReport, Wave, write_document};

/// Raised only when a field goes or changes its meaning.
const VERSION: u32 = 1;

/// Writes the whole plan as one JSON document.
pub fn write_json<'a>(report: impl Into<PlanReport<'a>>, out: impl Write) -> io::Result<()> {
    write_document(&Document::new(report.into()), out)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    hourly_cost: Cost,
    pods: usize,
    evictions: usize,
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<&'a WhatIf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranking: Option<&'a Ranking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    risks: Option<&'a Risks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crowding: Option<Crowding<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sizing: Option<&'a Sizing>,
    waves: Vec<WaveSummary>,
    launch: Vec<Launch<'a>>,
    remove: Vec<Removal<'a>>,
    kept: Vec<Kept<'a>>,
    unschedulable: Vec<Unschedulable<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    buffers: Vec<Buffer<'a>>,
    changes: Vec<Change>,
    steps: Vec<Step<'a>>,
    moves: Vec<Move<'a>>,
}

impl<'a> Document<'a> {
    fn new(PlanReport { plan, risks, ranking, what_if, sizing }: PlanReport<'a>) -> Self {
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
            what_if,
            ranking,
            risks,
            sizing,
            crowding: plan.crowding.as_ref().map(Crowding::new),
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
            buffers: plan.buffers.iter().map(Buffer::new).collect(),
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
struct Buffer<'a> {
    #[serde(serialize_with = "key")]
    buffer: &'a Key,
    missing: u32,
    homeless: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    nodes: &'a BTreeMap<tenon_model::Name, u32>,
}

impl<'a> Buffer<'a> {
    fn new(BufferRoom { buffer, missing, homeless, message, hosts }: &'a BufferRoom) -> Self {
        Self { buffer, missing: *missing, homeless: *homeless, message: message.as_deref(), nodes: hosts }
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
