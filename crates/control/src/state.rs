//! What the loop must remember across a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tenon_devices::PoolDevices;
use tenon_model::{Money, Name, Resources};

use crate::demand::{Gaps, Learned};
use crate::move_counts::{MoveCounts, WorkloadId};
use crate::retry::Retry;
use crate::{CostLedger, Decision};

/// A field never changes its meaning: a new meaning gets a new name. So a state of any version is read field by field,
/// and is written back as this one.
const VERSION: u32 = 1;
/// No rate limit is higher, so a stored count above this is not Tenon's.
const MOST_STORED_EVICTIONS: u64 = 1_000_000;
/// No machine is avoided for longer.
pub(crate) const LONGEST_AVOIDANCE: SignedDuration = SignedDuration::from_hours(24);

/// Nothing that Tenon stores lies further ahead, even by another replica's clock, unless a field's check says so.
const FURTHEST: SignedDuration = SignedDuration::from_hours(2);
/// No pool has more of a resource. Sums of dozens of such amounts do not overflow.
const LARGEST_AMOUNT: i64 = 1 << 57;
/// More falls of demand than a window is ever stored as.
const MOST_FALLS: usize = 64;
/// No node costs more dollars an hour.
const HIGHEST_PRICE: f64 = 1e6;

/// The name of the NodePoolState that pauses voluntary disruption in every pool, for as long as it exists.
pub const PAUSE: &str = "pause.tenon.sh";

/// The state of one pool, stored in the cluster under the pool's name. Drivers treat it as opaque JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolState {
    pub(crate) version: u32,
    /// Slow start: how many nodes with pods may be drained at once.
    pub(crate) window: u32,
    /// The running steps, by the machine that each drains.
    pub(crate) steps: BTreeMap<Name, Arc<StepRecord>>,
    /// The back-off that stops disruption in the whole pool.
    pub(crate) back_off: Retry,
    /// Moved pods, as `namespace/name`, that never became ready. They hold the whole pool until they do, or go.
    pub(crate) unready_pods: Vec<String>,
    /// Machines whose steps were undone.
    pub(crate) avoided: BTreeMap<Name, Retry>,
    /// Deployments, as `namespace/name`, whose replacements could not start beside their pods, and when that was.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) failed_surges: BTreeMap<String, Timestamp>,
    /// The evictions of the last minute: by when, and how many.
    pub(crate) evictions: Vec<(Timestamp, u32)>,
    /// The evictions of the last day, by workload.
    pub(crate) moves: Arc<MoveCounts>,
    /// The launches of the last day that only saved money.
    #[serde(skip_serializing_if = "MoveCounts::is_empty")]
    pub(crate) launches: Arc<MoveCounts>,
    pub(crate) history: Arc<History>,
    /// The back-off that stops the pool's launches.
    pub(crate) launch_back_off: Retry,
    /// By instance type, what its nodes had where that was less than the catalog said.
    pub(crate) allocatable: BTreeMap<Name, Lesson>,
    /// The devices that its nodes have published, and the drivers that stayed silent.
    #[serde(skip_serializing_if = "PoolDevices::is_empty")]
    pub(crate) devices: PoolDevices,
    /// The latest steps, oldest first.
    pub(crate) decisions: Vec<Arc<Decision>>,
    /// How many of them are under way, for `kubectl get`.
    pub(crate) under_way: usize,
    /// Whether the Tenon that wrote it runs beside Karpenter.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub beside_karpenter: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ledger: Option<Arc<CostLedger>>,
}

impl NodePoolState {
    /// The pool's latest steps, oldest first.
    pub fn decisions(&self) -> &[Arc<Decision>] {
        &self.decisions
    }

    /// What the pool has learned from its demand.
    pub fn learned(&self) -> Option<&Learned> {
        self.history.learned.as_ref()
    }

    /// Its bill, floor and disruption by day.
    pub fn ledger(&self) -> Option<&CostLedger> {
        self.ledger.as_deref()
    }

    /// For each step under way that removes a node: its machine, and the pods that have yet to leave, each with where it goes.
    pub fn drains(&self) -> impl Iterator<Item = (&Name, impl Iterator<Item = (tenon_model::Key, &Name)>)> {
        let removals = self.steps.iter().filter(|(_, step)| !step.relief);
        removals.map(|(source, step)| (source, step.moves.iter().map(|(pod, to)| (pod_key(pod), to))))
    }

    /// What keeps the loop from a plan's steps at `now`, that only its state shows.
    pub fn holds(&self, now: Timestamp) -> Vec<String> {
        let rest = |what, retry: &Retry| retry.pending(now).map(|end| format!("{what} until {end:.0}"));
        let unready =
            self.unready_pods.first().map(|pod| format!("moved pod {pod} is not ready, so no node is disrupted"));
        let window = self.learned().map(|learned| SignedDuration::from_secs(learned.window_seconds));
        let has_peak =
            |window: &SignedDuration| self.history.falls.iter().any(|(at, _)| at.duration_until(now) < *window);
        let peak =
            window.filter(has_peak).map(|window| format!("it keeps room for its peak demand of the last {window:#}"));
        let rests = [
            rest("disruption has failed, and rests", &self.back_off),
            rest("launches have failed, and rest", &self.launch_back_off),
        ];
        rests.into_iter().chain([unready, peak]).flatten().collect()
    }

    /// Empties each field that Tenon cannot have written by `now`, and returns their names. Anyone with the right may
    /// edit the object, and the loop does sums with all that it holds.
    pub fn drop_implausible(&mut self, now: Timestamp) -> Vec<&'static str> {
        let latest = now.checked_add(FURTHEST).unwrap_or(now);
        let is_time = |at: &Timestamp| (Timestamp::UNIX_EPOCH..=latest).contains(at);
        let is_price = |price: &i64| Money(*price).dollars().abs() <= HIGHEST_PRICE;
        let are_amounts = |totals: &Totals| totals.values().all(|amount| (0..=LARGEST_AMOUNT).contains(amount));
        let is_back_off = |it: &Retry| it.until.iter().all(is_time);
        let mut checks = Checks::default();
        checks.field("steps", &mut self.steps, |steps| {
            steps.values().all(|step| step.ceilings.iter().chain([&step.price]).all(is_price))
        });
        checks.field("backOff", &mut self.back_off, is_back_off);
        checks.field("launchBackOff", &mut self.launch_back_off, is_back_off);
        checks.field("avoided", &mut self.avoided, |avoided| {
            avoided
                .values()
                .flat_map(|it| it.until)
                .all(|end| is_time(&end) || end.checked_sub(LONGEST_AVOIDANCE).is_ok_and(|at| is_time(&at)))
        });
        checks.field("failedSurges", &mut self.failed_surges, |failed| failed.values().all(is_time));
        checks.field("evictions", &mut self.evictions, |evictions| {
            evictions.iter().map(|(_, count)| u64::from(*count)).sum::<u64>() <= MOST_STORED_EVICTIONS
                && evictions.iter().all(|(at, _)| is_time(at))
                && evictions.is_sorted_by_key(|(at, _)| *at)
        });
        checks.field("moves", &mut self.moves, |moves| moves.is_plausible(latest));
        checks.field("launches", &mut self.launches, |launches| launches.is_plausible(latest));
        checks.field("history", &mut self.history, |history| {
            let History { since, demand, falls, gaps, elastic, learned: _, lengthened } = &**history;
            lengthened.iter().all(|(at, seconds)| is_time(at) && *seconds > 0)
                && since.iter().chain(elastic.values().map(|(at, _)| at)).all(is_time)
                && are_amounts(demand)
                && falls.len() <= MOST_FALLS
                && falls.iter().all(|(at, sum)| is_time(at) && are_amounts(sum))
                && gaps.iter().all(|gaps| gaps.is_plausible(latest))
        });
        checks.field("allocatable", &mut self.allocatable, |lessons| {
            lessons.values().all(|lesson| is_time(&lesson.at) && are_amounts(&lesson.amounts))
        });
        checks.field("decisions", &mut self.decisions, |decisions| {
            decisions.iter().all(|it| {
                let ends_well = |end: &crate::Conclusion| is_time(&end.at) && is_price(&end.realised_saving.0);
                is_time(&it.at) && is_price(&it.planned_saving.0) && it.outcome.iter().all(ends_well)
            })
        });
        checks.field("ledger", &mut self.ledger, |ledger| ledger.iter().all(|it| it.is_plausible(latest)));
        checks.failed
    }
}

#[derive(Default)]
struct Checks {
    failed: Vec<&'static str>,
}

impl Checks {
    fn field<T: Default>(&mut self, name: &'static str, value: &mut T, is_plausible: impl FnOnce(&T) -> bool) {
        if !is_plausible(value) {
            *value = T::default();
            self.failed.push(name);
        }
    }
}

impl Default for NodePoolState {
    fn default() -> Self {
        Self {
            version: VERSION,
            window: 1,
            steps: BTreeMap::new(),
            back_off: Retry::default(),
            unready_pods: Vec::new(),
            avoided: BTreeMap::new(),
            failed_surges: BTreeMap::new(),
            evictions: Vec::new(),
            moves: Arc::default(),
            launches: Arc::default(),
            history: Arc::default(),
            launch_back_off: Retry::default(),
            allocatable: BTreeMap::new(),
            devices: PoolDevices::default(),
            decisions: Vec::new(),
            under_way: 0,
            beside_karpenter: false,
            ledger: None,
        }
    }
}

/// What a pool has learned from its demand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct History {
    /// Demand before this is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The requests of the pool's pods.
    pub demand: Totals,
    /// How much higher they have been within a day, and until when.
    pub falls: Vec<(Timestamp, Totals)>,
    /// How long demand has stayed away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps: Option<Gaps>,
    /// The pool's Deployments that have been scaled within a day: when each had its fewest replicas, and those.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub elastic: BTreeMap<WorkloadId, (Timestamp, u32)>,
    /// What follows from all that, for those who ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned: Option<Learned>,
    /// When release 0.1.0 lengthened the window, and to how many seconds. It is read as one gap of that length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lengthened: Option<(Timestamp, i64)>,
}

/// What nodes of one type turned out to have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Lesson {
    /// It holds for this node class, in this generation.
    pub class: (Name, i64),
    pub at: Timestamp,
    pub amounts: Totals,
}

/// Amounts by resource name.
pub(crate) type Totals = BTreeMap<Name, i64>;

pub(crate) fn totals(resources: &Resources) -> Totals {
    resources.iter().map(|(name, amount)| (name.into(), amount)).collect()
}

pub(crate) fn resources(totals: &Totals) -> Resources {
    totals.iter().map(|(name, amount)| (name, (*amount).max(0))).collect()
}

/// What is left of a step. A pod is evicted only while the stored record names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StepRecord {
    /// Its source's Node.
    pub node: Name,
    /// Whether that node stays, and gives up only the pods that eat into its headroom.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub relief: bool,
    /// Its source's hourly price, in the units of `Money`.
    pub price: i64,
    /// The claims made for it.
    pub launches: Vec<Name>,
    /// The most that each of them may cost, in the units of `Money`.
    pub ceilings: Vec<i64>,
    /// Pods, as `namespace/name`, and their machines, in eviction order.
    pub moves: Vec<(String, Name)>,
    /// The workload of each of those pods.
    pub workloads: Vec<WorkloadId>,
}

/// Reads a pod's name as the state spells it.
pub(crate) fn pod_key(name: &str) -> tenon_model::Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    tenon_model::Key::new(namespace, name)
}
