//! Which replicas are leaving, so that siblings leave in turn and the last ready one stays up.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{DisruptionReason, Key, Node, Pod, SignedDuration, Taint, Timestamp, Uid};

use crate::Fact;
use crate::ids::{PoolName, about_pod};
use crate::outbox::Outbox;
use crate::pending::Pending;
use crate::view::{View, is_replica};

/// An eviction without a clear answer has not happened, if the watch still shows the pod running after this long.
pub(crate) const EVICTION_LAG: SignedDuration = SignedDuration::from_secs(30);
/// A replica that has gone is expected to have a replacement within this time.
const RETURN_LAG: SignedDuration = SignedDuration::from_secs(10);
/// A replica that is not ready this long after its kubelet took it is not starting but broken.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(20);

#[derive(Debug, Default)]
pub(crate) struct Turns {
    /// Until when each pod counts as evicted, although the watch shows it running.
    evicted: FxHashMap<Uid, Timestamp>,
    /// Since when each pod's eviction has waited for a sibling to become ready.
    waiting: FxHashMap<Uid, Timestamp>,
}

impl Turns {
    /// The pod is gone.
    pub fn forget(&mut self, pod: &Pod) {
        self.evicted.remove(&pod.uid);
        self.waiting.remove(&pod.uid);
    }

    /// The pod's eviction is being asked for.
    pub fn note_eviction(&mut self, view: &View, pod: &Pod) {
        if view.cluster().pod(&pod.key).is_some_and(|known| known.uid == pod.uid) {
            self.evicted.insert(pod.uid.clone(), Timestamp::MAX);
        }
    }

    /// The pod's eviction was denied, or got no clear answer.
    pub fn note_refusal(&mut self, pod: &Pod, may_have_happened: bool, now: Timestamp) {
        if let Some(until) = self.evicted.get_mut(&pod.uid) {
            *until = if may_have_happened { now + EVICTION_LAG } else { now };
        }
    }

    /// The other pods of the pod's workload that are ready, and not on their way out.
    pub fn serving<'a>(&'a self, view: &'a View, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_leaving = |other: &Pod| self.is_evicted(other, view.now()) || is_lost(view, other);
        view.replicas().siblings(pod).filter(move |other| other.ready && !is_leaving(other))
    }

    /// Has the pod wait if it is the last ready one while a sibling is on its way. Returns since when it has waited.
    pub fn wait_for_sibling(&mut self, view: &View, pending: &Pending, pod: &Pod) -> Option<Timestamp> {
        let now = view.now();
        if !is_replica(pod) || !pod.ready || self.serving(view, pod).next().is_some() {
            self.waiting.remove(&pod.uid);
            return None;
        }
        let is_starting = |pod: &Pod| may_be_starting(pod, now) && !pending.is_hopeless(pod, now);
        // A StatefulSet makes the replacement only when the pod is gone.
        let is_stopping = |pod: &Pod| !pod.is_active() && pod.needs_home();
        let is_coming = |pod: &Arc<Pod>| {
            ((self.is_evicted(pod, now) || is_lost(view, pod)) && pod.is_active())
                || is_starting(pod)
                || is_stopping(pod)
        };
        let has_just_lost = view.replicas().last_loss(pod).is_some_and(|at| at.duration_until(now) < RETURN_LAG);
        let is_awaited = has_just_lost || view.replicas().beside(pod).any(is_coming);
        is_awaited.then(|| *self.waiting.entry(pod.uid.clone()).or_insert(now))
    }

    fn is_evicted(&self, pod: &Pod, now: Timestamp) -> bool {
        self.evicted.get(&pod.uid).is_some_and(|until| now < *until)
    }
}

/// A pod shows as ready for a while after its node has failed, and until a Karpenter that drains its node evicts it.
fn is_lost(view: &View, pod: &Pod) -> bool {
    let is_karpenters = |node: &Node| view.config().beside_karpenter && node.taints.contains(&Taint::disrupted());
    let node = pod.node.as_ref().map(|name| view.cluster().nodes().get(name));
    pod.ready && node.is_some_and(|node| node.is_none_or(|node| !node.ready || is_karpenters(node)))
}

/// Whether a pod that is not ready is young enough to become so yet.
pub(crate) fn may_be_starting(pod: &Pod, now: Timestamp) -> bool {
    pod.is_active() && pod.started_at.or(pod.created_at).is_some_and(|at| at.duration_until(now) < LONGEST_START)
}

/// Tells of an eviction that went through. `reason` is its step's, if it has one.
pub(crate) fn report_eviction(out: &mut Outbox, pool: &PoolName, pod: &Key, reason: Option<DisruptionReason>) {
    out.info("Evicted", about_pod(pod), reason.map_or("its node is being deleted", DisruptionReason::as_str));
    out.count(Fact::Evicted { pool: pool.0.clone(), reason });
}
