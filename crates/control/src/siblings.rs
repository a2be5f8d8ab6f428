//! The replicas of each workload, so that they leave in turn and the last ready one stays up.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Phase, Pod, SignedDuration, Timestamp};

use crate::moves::{WorkloadId, workload_id};
use crate::provisioning::Provisioning;

/// A pending pod that has no slot after this long is one for which plans find no node.
const PLANNING_TIME: SignedDuration = SignedDuration::from_secs(30);
/// A replica that has gone is expected to have a replacement within this time.
const RETURN_LAG: SignedDuration = SignedDuration::from_secs(10);
/// A replica that is older than this, and not ready, is not starting but broken.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(20);

#[derive(Debug, Default)]
pub(crate) struct Siblings(FxHashMap<WorkloadId, Replicas>);

#[derive(Debug, Default)]
struct Replicas {
    pods: BTreeMap<Key, Replica>,
    /// When one last went, so that its controller had another to make.
    lost_at: Option<Timestamp>,
}

#[derive(Debug)]
struct Replica {
    pod: Arc<Pod>,
    /// Until when it counts as evicted, although the watch shows it running.
    evicted_until: Option<Timestamp>,
    /// Since when its eviction has waited for a sibling to become ready.
    waits_since: Option<Timestamp>,
}

impl Replica {
    fn is_evicted(&self, now: Timestamp) -> bool {
        self.evicted_until.is_some_and(|until| now < until)
    }
}

impl Siblings {
    pub fn observe(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>, now: Timestamp) {
        let [old, new] = [old, new].map(|pod| pod.filter(|pod| is_replica(pod)).map(|pod| (workload_id(pod), pod)));
        if let Some((id, pod)) = old
            && let Some(replicas) = self.0.get_mut(&id)
        {
            if pod.needs_home() && !new.is_some_and(|(_, pod)| pod.needs_home()) {
                replicas.lost_at = Some(now);
            }
            if new.is_none_or(|(new, _)| new != id) {
                replicas.pods.remove(&pod.key);
                if replicas.pods.is_empty() {
                    self.0.remove(&id);
                }
            }
        }
        if let Some((id, pod)) = new {
            let known = self.0.entry(id).or_default().pods.entry(pod.key.clone());
            let fresh = || Replica { pod: pod.clone(), evicted_until: None, waits_since: None };
            known.and_modify(|replica| replica.pod = pod.clone()).or_insert_with(fresh);
        }
    }

    /// The pod's eviction has been asked for, or with `None` denied. It counts as gone until then.
    pub fn note_eviction(&mut self, pod: &Pod, until: Option<Timestamp>) {
        if let Some(replica) = self.replica(pod) {
            replica.evicted_until = until;
        }
    }

    /// The other pods of its workload that are ready, and not on their way out.
    pub fn serving<'a>(&'a self, pod: &'a Pod, now: Timestamp) -> impl Iterator<Item = &'a Arc<Pod>> {
        let serves = move |it: &&Replica| it.pod.ready && it.pod.is_active() && !it.is_evicted(now);
        self.beside(pod).filter(serves).map(|replica| &replica.pod)
    }

    /// If the pod is the last ready one while a sibling is on its way, since when that has been so. `is_hopeless` tells
    /// the pending pods that get no node.
    pub fn awaited_since(
        &mut self,
        pod: &Pod,
        now: Timestamp,
        is_hopeless: impl Fn(&Pod) -> bool,
    ) -> Option<Timestamp> {
        if !pod.ready || self.serving(pod, now).next().is_some() {
            self.replica(pod)?.waits_since = None;
            return None;
        }
        let is_starting = |pod: &Pod| may_be_starting(pod, now) && !is_hopeless(pod);
        // A StatefulSet makes the replacement only when the pod is gone.
        let is_stopping = |pod: &Pod| !pod.is_active() && pod.needs_home();
        let is_coming =
            |it: &Replica| (it.is_evicted(now) && it.pod.is_active()) || is_starting(&it.pod) || is_stopping(&it.pod);
        let lost_at = self.0.get(&workload_id(pod))?.lost_at;
        let is_awaited =
            lost_at.is_some_and(|at| at.duration_until(now) < RETURN_LAG) || self.beside(pod).any(is_coming);
        self.replica(pod).filter(|_| is_awaited).map(|replica| *replica.waits_since.get_or_insert(now))
    }

    /// The other active pods of its workload.
    pub fn of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.beside(pod).map(|replica| &replica.pod).filter(|other| other.is_active())
    }

    /// How many active pods the workload of this pod has, itself aside.
    pub fn count_beside(&self, pod: &Pod) -> usize {
        self.of(pod).count()
    }

    fn beside<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Replica> {
        let all = self.0.get(&workload_id(pod)).into_iter().flat_map(|replicas| replicas.pods.values());
        all.filter(|other| other.pod.key != pod.key && other.pod.workload() == pod.workload())
    }

    fn replica(&mut self, pod: &Pod) -> Option<&mut Replica> {
        self.0.get_mut(&workload_id(pod))?.pods.get_mut(&pod.key).filter(|replica| replica.pod.uid == pod.uid)
    }
}

/// Whether the pod is one of a workload that serves. A Job's pods serve no one.
pub(crate) fn is_replica(pod: &Pod) -> bool {
    pod.owner.is_some() && !pod.is_node_bound() && !pod.shape.runs_once && pod.phase != Phase::Finished
}

/// Whether a pod that is not ready is young enough to become so yet.
pub(crate) fn may_be_starting(pod: &Pod, now: Timestamp) -> bool {
    pod.is_active() && pod.created_at.is_some_and(|at| at.duration_until(now) < LONGEST_START)
}

/// Whether the pod is pending, and no node is on its way for it.
pub(crate) fn is_hopeless(provisioning: &Provisioning, pod: &Pod, now: Timestamp) -> bool {
    provisioning.is_waiting(&pod.key) && pod.created_at.is_none_or(|at| at.duration_until(now) >= PLANNING_TIME)
}
