//! What the control loop has stored of its past.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;
use tenon_control::{Decision, Learned, NodePoolState, PAUSE};
use tenon_model::{Cluster, Name};

/// The decisions in a cluster's NodePoolStates.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// The newest first.
    decisions: Vec<Decision>,
    /// What each pool has learned from its demand.
    pub learned: BTreeMap<Name, Learned>,
    is_paused: bool,
    /// A sentence for each state that could not be read.
    pub unreadable: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    state: NodePoolState,
}

impl History {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let mut history = Self::default();
        for (name, json) in &cluster.pool_states {
            match serde_json::from_str(json) {
                _ if **name == *PAUSE => history.is_paused = true,
                Ok(Stored { state }) => {
                    history.decisions.extend(state.decisions().iter().map(|it| (**it).clone()));
                    history.learned.extend(state.learned().map(|it| (name.clone(), it.clone())));
                }
                Err(cause) => history.unreadable.push(format!("NodePoolState {name} cannot be read: {cause}.")),
            }
        }
        history.decisions.sort_by_key(|decision| Reverse(decision.at));
        history
    }

    /// The newest first.
    pub(crate) fn decisions(&self, is_meant: impl Fn(&Decision) -> bool) -> Vec<Decision> {
        self.decisions.iter().filter(|decision| is_meant(decision)).cloned().collect()
    }

    /// What any explanation should add.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let pause = self.is_paused.then(|| "Tenon is paused, so it drains nothing until `tenon resume`.".to_owned());
        pause.into_iter().chain(self.unreadable.iter().cloned())
    }
}
