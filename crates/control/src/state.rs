//! What the loop must remember across a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_model::{Name, Resources};

use crate::Decision;
use crate::moves::{MoveLedger, WorkloadId};

/// Raised when a field changes its meaning. State of another version is dropped, which undoes its steps.
pub(crate) const VERSION: u32 = 1;

/// The name of the NodePoolState that pauses voluntary disruption in every pool, for as long as it exists.
pub const PAUSE: &str = "pause.tenon.sh";

/// The state of one pool, stored in the cluster under the pool's name. Drivers treat it as opaque JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolState {
    pub(crate) version: u32,
    /// Slow start: how many nodes with pods may be drained at once.
    pub(crate) window: u32,
    /// By the machine that each drains.
    pub(crate) steps: BTreeMap<Name, Arc<StepRecord>>,
    /// Holds the whole pool.
    pub(crate) back_off: BackOff,
    /// Moved pods, as `namespace/name`, that never became ready. They hold the whole pool until they do, or go.
    pub(crate) unready_pods: Vec<String>,
    /// Machines whose steps were undone.
    pub(crate) avoided: BTreeMap<Name, BackOff>,
    /// The evictions of the last minute: by when, and how many.
    pub(crate) evictions: Vec<(Timestamp, u32)>,
    /// Those of the last day, by workload.
    pub(crate) moves: Arc<MoveLedger>,
    pub(crate) history: History,
    /// Holds its launches.
    pub(crate) launch_back_off: BackOff,
    /// By instance type, what its nodes had where that was less than the catalog said.
    pub(crate) allocatable: BTreeMap<Name, Lesson>,
    /// The latest steps, oldest first.
    pub(crate) decisions: Vec<Arc<Decision>>,
}

impl NodePoolState {
    /// The pool's latest steps, oldest first.
    pub fn decisions(&self) -> &[Arc<Decision>] {
        &self.decisions
    }
}

impl Default for NodePoolState {
    fn default() -> Self {
        Self {
            version: VERSION,
            window: 1,
            steps: BTreeMap::new(),
            back_off: BackOff::default(),
            unready_pods: Vec::new(),
            avoided: BTreeMap::new(),
            evictions: Vec::new(),
            moves: Arc::default(),
            history: History::default(),
            launch_back_off: BackOff::default(),
            allocatable: BTreeMap::new(),
            decisions: Vec::new(),
        }
    }
}

/// What the stabilization window needs of a pool's past.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct History {
    /// Demand before this is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The requests of the pool's pods.
    pub demand: Totals,
    /// How much higher they have been within the window, and until when.
    pub falls: Vec<(Timestamp, Totals)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
    /// When the window was last lengthened, and to how many seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lengthened: Option<(Timestamp, i64)>,
    /// The nodes launched since a regret, in thousandths: a count that decays, and when it was that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relaunches: Option<(Timestamp, i64)>,
}

/// The latest voluntary removal of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Removal {
    pub at: Timestamp,
    /// Its hourly price, in the units of `Money`.
    pub price: i64,
    /// Pods that it restarted.
    pub pods: u32,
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
    /// Of its source, in the units of `Money`.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BackOff {
    pub failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl BackOff {
    /// Its end, unless that has come.
    pub fn pending(&self, now: Timestamp) -> Option<Timestamp> {
        self.until.filter(|until| *until > now)
    }
}

/// Reads a pod's name as the state spells it.
pub(crate) fn pod_key(name: &str) -> tenon_model::Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    tenon_model::Key::new(namespace, name)
}
