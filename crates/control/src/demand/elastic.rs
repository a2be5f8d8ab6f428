//! The Deployments that are scaled up and down, and so have pods that go by themselves.

use std::collections::BTreeMap;

use tenon_model::{Key, Pod, Timestamp, Workload};

use super::rule::MEMORY;
use crate::move_counts::{WorkloadId, id_of, workload_id};

/// A pool's state names no more workloads than these.
const MOST_STORED: usize = 2_000;

/// For each, when it last had its fewest replicas, and how many those were.
#[derive(Debug, Default)]
pub(crate) struct Elastic {
    lows: BTreeMap<WorkloadId, (Timestamp, u32)>,
    /// No entry is older than this.
    oldest: Timestamp,
}

impl Elastic {
    /// The Deployment was scaled from or to so few replicas.
    pub(super) fn observe(&mut self, deployment: &Key, replicas: u32, now: Timestamp) {
        let id = id_of(Workload { namespace: &deployment.namespace, kind: "Deployment", name: &deployment.name });
        let low = self.lows.entry(id).or_insert((now, replicas));
        if replicas <= low.1 || low.0 + MEMORY / 2 <= now {
            *low = (now, replicas);
        }
    }

    pub(super) fn forget(&mut self, now: Timestamp) {
        if self.oldest + MEMORY <= now {
            self.lows.retain(|_, (at, _)| now < *at + MEMORY);
            self.oldest = self.lows.values().map(|(at, _)| *at).min().unwrap_or(now);
        }
    }

    pub(super) fn restore(&mut self, stored: &BTreeMap<WorkloadId, (Timestamp, u32)>) {
        self.lows.extend(stored);
        self.oldest = Timestamp::default();
    }

    /// What a pool with these pods stores.
    pub(super) fn stored<'a>(&self, pods: impl Iterator<Item = &'a Pod>) -> BTreeMap<WorkloadId, (Timestamp, u32)> {
        let known = pods.take_while(|_| !self.is_empty()).filter_map(|pod| self.lows.get_key_value(&workload_id(pod)));
        let all: BTreeMap<_, _> = known.collect();
        all.into_iter().take(MOST_STORED).map(|(id, low)| (*id, *low)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.lows.is_empty()
    }

    /// The fewest replicas that the pod's Deployment has lately had, if it has been scaled.
    pub fn low(&self, pod: &Pod) -> Option<u32> {
        self.lows.get(&workload_id(pod)).map(|(_, replicas)| *replicas)
    }
}
