//! kube-scheduler's queue. The choice of a node is the checker's [`Scheduler`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use tenon_check::Scheduler;
use tenon_control::Aim;
use tenon_model::{
    Key, Name, NodeSelectorTerm, Operator, Phase, Pod, Requirement, SignedDuration, Taint, Timestamp, Toleration,
    Weighted, keys,
};

use super::agenda::{RateLimit, Task};
use super::{Chance, World};
use crate::Options;

/// kube-scheduler's default limit on its own requests.
const ATTEMPTS_PER_SECOND: f64 = 50.0;
const ATTEMPT_BURST: u32 = 100;
const LONGEST_BACK_OFF_SECONDS: i64 = 10;

pub struct Scheduling {
    pub scheduler: Scheduler,
    pods: BTreeMap<Key, Queued>,
    /// The pods to try next, in order.
    line: BTreeMap<Place, Key>,
    /// Pods that failed, and wait for the cluster to change.
    parked: BTreeSet<Key>,
    /// Those of them that another pod's arrival may help.
    parked_for_peers: BTreeSet<Key>,
    is_due: bool,
    limit: RateLimit,
    rng: ChaCha8Rng,
    aims_seen: u64,
}

#[derive(Default)]
struct Queued {
    place: Option<Place>,
    failures: u32,
    backs_off_until: Timestamp,
    /// The terms that the webhook added. The model leaves them out of a pod.
    steering: Vec<Weighted<NodeSelectorTerm>>,
    /// The tolerations that it added, likewise.
    tolerations: Vec<Toleration>,
}

/// An idle kube-scheduler does not wait for a back-off to end, so that only puts a pod behind the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    backs_off_until: Option<Timestamp>,
    priority: Reverse<i32>,
    arrival: u64,
}

impl Scheduling {
    pub fn new(options: &Options) -> Self {
        Self {
            scheduler: Scheduler::default(),
            pods: BTreeMap::new(),
            line: BTreeMap::new(),
            parked: BTreeSet::new(),
            parked_for_peers: BTreeSet::new(),
            is_due: false,
            limit: RateLimit::new(ATTEMPTS_PER_SECOND, ATTEMPT_BURST),
            rng: Chance::Scheduler.stream(options),
            aims_seen: 0,
        }
    }

    fn unpark(&mut self, key: &Key) {
        self.parked.remove(key);
        self.parked_for_peers.remove(key);
    }
}

impl World {
    /// Tries the pods in line, as far as the rate allows.
    pub(super) fn schedule_pods(&mut self) {
        while !self.scheduling.line.is_empty() {
            if let Err(wait) = self.scheduling.limit.take(self.now) {
                return self.after(wait.max(self.options.delays.reaction), Task::Schedule);
            }
            if let Some(pod) = self.scheduling.line.pop_first().and_then(|(_, key)| self.cluster.pod(&key).cloned()) {
                self.attempt(&pod);
            }
        }
        self.scheduling.is_due = false;
    }

    /// Adds the webhook's terms to a pod that is about to be created.
    pub(super) fn steer(&mut self, pod: &Key, aim: Aim) {
        let toleration = |taint: Taint| Toleration { key: Some(taint.key), value: None, effect: Some(taint.effect) };
        self.scheduling.pods.entry(pod.clone()).or_default().tolerations =
            aim.tolerates.into_iter().map(toleration).collect();
        let Some(target) = aim.target else { return };
        self.scheduling.aims_seen += 1;
        if self.scheduling.aims_seen.is_multiple_of(self.faults.overlooks_every) {
            return;
        }
        let term = |(weight, values): (i32, Vec<Name>)| {
            let labels = vec![Requirement::new(keys::STEERING_TARGET, Operator::In, values)];
            Weighted { weight, term: NodeSelectorTerm { labels, names: Vec::new() } }
        };
        let wishes = [(100, vec![target]), (1, aim.fallbacks)].into_iter().filter(|(_, values)| !values.is_empty());
        self.scheduling.pods.entry(pod.clone()).or_default().steering = wishes.map(term).collect();
    }

    pub(super) fn track_queued(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(key) = new.or(old).map(|pod| &pod.key) else { return };
        match new.filter(|pod| pod.node.is_none() && pod.is_active()) {
            Some(pod) if !pod.gates.is_empty() => {}
            Some(pod) if old.is_some_and(|old| old.gates.is_empty() && old.shape == pod.shape) => {}
            Some(_) => self.enqueue(key),
            None => {
                if let Some(queued) = self.scheduling.pods.remove(key) {
                    queued.place.and_then(|place| self.scheduling.line.remove(&place));
                    self.scheduling.unpark(key);
                }
            }
        }
        let holds_room = |pod: &&Arc<Pod>| pod.node.is_some() && pod.phase != Phase::Finished;
        match (old.filter(holds_room), new.filter(holds_room)) {
            (Some(_), None) => self.retry_parked_pods(),
            (old, Some(pod)) if old.is_none_or(|old| old.labels != pod.labels) => {
                std::mem::take(&mut self.scheduling.parked_for_peers).iter().for_each(|key| self.enqueue(key));
            }
            _ => {}
        }
    }

    pub(super) fn retry_parked_pods(&mut self) {
        std::mem::take(&mut self.scheduling.parked).iter().for_each(|key| self.enqueue(key));
    }

    fn enqueue(&mut self, key: &Key) {
        let priority = Reverse(self.cluster.pod(key).map_or(0, |pod| pod.shape.priority));
        let (arrival, own) = (self.next_serial(), &mut self.scheduling);
        own.unpark(key);
        let queued = own.pods.entry(key.clone()).or_default();
        if queued.place.is_none() {
            let backs_off_until = Some(queued.backs_off_until).filter(|until| *until > self.now);
            own.line.insert(*queued.place.insert(Place { backs_off_until, priority, arrival }), key.clone());
        }
        if !std::mem::replace(&mut own.is_due, true) {
            self.after(self.options.delays.reaction, Task::Schedule);
        }
    }

    fn attempt(&mut self, pod: &Pod) {
        let own = &mut self.scheduling;
        let queued = own.pods.entry(pod.key.clone()).or_default();
        queued.place = None;
        let mut seen = pod.clone();
        if !queued.steering.is_empty() || !queued.tolerations.is_empty() {
            let shape = Arc::make_mut(&mut seen.shape);
            shape.preferences.nodes.extend_from_slice(&queued.steering);
            shape.placement.tolerations.extend_from_slice(&queued.tolerations);
        }
        if let Some(node) = own.scheduler.choose(&seen, &mut own.rng) {
            let now = self.now;
            return self.change_pod(pod, |pod| {
                (pod.node, pod.nominated_node, pod.unschedulable) = (Some(node), None, false);
                // A kubelet dates a pod as it takes it, before any container starts.
                pod.started_at = Some(now);
            });
        }
        let back_off = 2i64.saturating_pow(queued.failures).min(LONGEST_BACK_OFF_SECONDS);
        queued.failures = queued.failures.saturating_add(1);
        queued.backs_off_until = self.now + SignedDuration::from_secs(back_off);
        own.parked.insert(pod.key.clone());
        if !pod.shape.spreads.is_empty() || !pod.shape.affinity.is_empty() {
            own.parked_for_peers.insert(pod.key.clone());
        }
        // Only an attempt at preemption clears a nomination.
        let nominee = pod.nominated_node.clone().filter(|_| pod.shape.never_preempts);
        if (!pod.unschedulable || pod.nominated_node != nominee) && !self.faults.scheduler_is_behind {
            self.change_pod(pod, |pod| (pod.unschedulable, pod.nominated_node) = (true, nominee));
        }
    }
}
