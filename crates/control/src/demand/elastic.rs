//! The Deployments that are scaled or rolled out, and so have pods that go by themselves.

use std::collections::BTreeMap;

use tenon_model::{Key, Pod, SignedDuration, Timestamp, Workload};

use super::rollouts::Rollouts;
use super::rule::MEMORY;
use crate::move_counts::{WorkloadId, id_of, workload_id};
use crate::view::View;

/// A pool's state names no more workloads than these.
const MOST_STORED: usize = 2_000;

#[derive(Debug, Default)]
pub(crate) struct Elastic {
    /// For each that is scaled, when it last had its fewest replicas, and how many those were.
    lows: BTreeMap<WorkloadId, (Timestamp, u32)>,
    /// No entry is older than this.
    oldest: Timestamp,
    rollouts: Rollouts,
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

    pub(super) fn observe_arrival(&mut self, view: &View, pod: &Pod) {
        self.rollouts.observe(view, pod);
    }

    pub(super) fn forget(&mut self, now: Timestamp) {
        self.rollouts.forget(now);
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
        let known =
            pods.take_while(|_| !self.lows.is_empty()).filter_map(|pod| self.lows.get_key_value(&workload_id(pod)));
        let all: BTreeMap<_, _> = known.collect();
        all.into_iter().take(MOST_STORED).map(|(id, low)| (*id, *low)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.lows.is_empty() && !self.rollouts.any_recurs()
    }

    /// Whether nothing says that the pod will go by itself.
    pub fn is_steady(&self, pod: &Pod) -> bool {
        !pod.shape.runs_once && self.low(pod).is_none() && self.rollout_interval(pod).is_none()
    }

    /// The time between the last two rollouts of the pod's Deployment, if it has lately had two.
    pub fn rollout_interval(&self, pod: &Pod) -> Option<SignedDuration> {
        self.rollouts.interval(pod)
    }

    /// The fewest replicas that the pod's Deployment has lately had, if it has been scaled.
    pub fn low(&self, pod: &Pod) -> Option<u32> {
        self.lows.get(&workload_id(pod)).map(|(_, replicas)| *replicas)
    }
}
