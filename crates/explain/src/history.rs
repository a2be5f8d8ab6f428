//! What the control loop has stored in the cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;
use tenon_control::{Decision, NodePoolState, PAUSE};
use tenon_model::{Cluster, Name, Timestamp};

/// A cluster's NodePoolStates.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub states: BTreeMap<Name, NodePoolState>,
    pub is_paused: bool,
    /// A sentence for each state that could not be read.
    pub unreadable: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    state: NodePoolState,
}

/// Whether a Tenon has run on this cluster beside Karpenter.
pub fn runs_beside_karpenter(cluster: &Cluster) -> bool {
    History::of(cluster).states.values().any(|state| state.beside_karpenter)
}

impl History {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let mut history = Self::default();
        for (name, json) in &cluster.pool_states {
            match serde_json::from_str(json) {
                _ if **name == *PAUSE => history.is_paused = true,
                Ok(Stored { state }) => drop(history.states.insert(name.clone(), state)),
                Err(cause) => history.unreadable.push(format!("NodePoolState {name} cannot be read: {cause}.")),
            }
        }
        history
    }

    /// Without the values that the loop would ignore at `now`.
    pub(crate) fn plausible(mut self, now: Timestamp) -> Self {
        for (name, state) in &mut self.states {
            let ignored = state.drop_implausible(now).join(", ");
            let note = format!("NodePoolState {name} has values out of range, which are ignored: {ignored}.");
            self.unreadable.extend((!ignored.is_empty()).then_some(note));
        }
        self
    }

    /// The newest first.
    pub(crate) fn decisions(&self, is_meant: impl Fn(&Decision) -> bool) -> Vec<Decision> {
        let all = self.states.values().flat_map(NodePoolState::decisions);
        let mut decisions: Vec<_> = all.filter(|it| is_meant(it)).map(|it| Decision::clone(it)).collect();
        decisions.sort_by_key(|decision| Reverse(decision.at));
        decisions
    }

    /// What any explanation should add.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let pause = self.is_paused.then(|| "Tenon is paused, so it drains nothing until `tenon resume`.".to_owned());
        pause.into_iter().chain(self.unreadable.iter().cloned())
    }
}
