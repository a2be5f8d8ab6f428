//! The Deployments that are rolled out again and again, and so move their pods for nothing.

use std::collections::BTreeMap;

use tenon_model::{Pod, SignedDuration, Timestamp, keys};

use super::rule::MEMORY;
use crate::move_counts::{WorkloadId, workload_id};
use crate::view::View;

/// For each, when its last rollout began, and how long after the one before. A restart forgets them.
#[derive(Debug, Default)]
pub(super) struct Rollouts {
    latest: BTreeMap<WorkloadId, (Timestamp, Option<SignedDuration>)>,
    /// No entry is older than this.
    oldest: Timestamp,
}

impl Rollouts {
    /// The pod has come to a node. The first of a revision begins a rollout.
    pub fn observe(&mut self, view: &View, pod: &Pod) {
        let (now, Some(revision)) = (view.now(), pod.labels.get(keys::POD_TEMPLATE_HASH)) else { return };
        let mut running = view.replicas().siblings(pod).filter(|other| other.node.is_some()).peekable();
        if running.peek().is_some() && running.all(|other| !other.labels.has(keys::POD_TEMPLATE_HASH, revision)) {
            let interval = self.latest.get(&workload_id(pod)).map(|(at, _)| at.duration_until(now));
            self.latest.insert(workload_id(pod), (now, interval));
        }
    }

    pub fn forget(&mut self, now: Timestamp) {
        if self.oldest + MEMORY <= now {
            self.latest.retain(|_, (at, _)| now < *at + MEMORY);
            self.oldest = self.latest.values().map(|(at, _)| *at).min().unwrap_or(now);
        }
    }

    pub fn any_recurs(&self) -> bool {
        self.latest.values().any(|(_, interval)| interval.is_some())
    }

    pub fn interval(&self, pod: &Pod) -> Option<SignedDuration> {
        self.latest.get(&workload_id(pod))?.1
    }
}
