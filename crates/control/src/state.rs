//! What the loop must remember across a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_model::Name;

/// Raised when a field changes its meaning. State of another version is dropped, which undoes its steps.
pub(crate) const VERSION: u32 = 1;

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
        }
    }
}

/// A step as it was when it began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StepRecord {
    /// The claims made for it.
    pub launches: Vec<Name>,
    /// Pods, as `namespace/name`, and their machines, in eviction order.
    pub moves: Vec<(String, Name)>,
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
