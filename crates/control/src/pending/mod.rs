//! The pods that wait for a provisioning plan, and when that is due.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Key, Plan, Pod, SignedDuration, Timestamp};

use crate::ids::about_pod;
use crate::outbox::Outbox;
use crate::view::View;

/// The pause after a plan that failed.
const RETRY: SignedDuration = SignedDuration::from_secs(10);
/// How often pods that no pool can serve are tried again, in case room or a limit has been freed.
const HOPELESS_RETRY: SignedDuration = SignedDuration::from_mins(1);

/// Changes that may have used a CapacityBuffer's room are gathered for this long.
const BUFFER_REVIEW: SignedDuration = SignedDuration::from_secs(10);
/// A pod that kube-scheduler has not tried after this long is stuck in its queue.
const BACKLOG_AGE: SignedDuration = SignedDuration::from_secs(2);
/// A pending pod that has no slot after this long is one for which plans find no node.
const PLANNING_TIME: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Pending {
    /// Unschedulable pods without a slot, and the backlog that joined them.
    waiting: BTreeSet<Key>,
    /// Why the last plan placed some of those pods nowhere.
    hopeless: BTreeMap<Key, String>,
    /// When the first and the latest pod since the last plan came.
    arrivals: Option<(Timestamp, Timestamp)>,
    retry_at: Option<Timestamp>,
    refill_at: Option<Timestamp>,
    is_planning: bool,
}

impl Pending {
    /// The pod has changed, or has gained or lost its slot. Beside Karpenter, none waits for Tenon.
    pub fn track(&mut self, view: &View, pod: &Key, has_slot: bool) {
        let is_served = has_slot || view.config().beside_karpenter;
        if is_served || !view.cluster().pod(pod).is_some_and(|pod| view.is_unschedulable(pod)) {
            self.waiting.remove(pod);
            self.hopeless.remove(pod);
        } else if self.waiting.insert(pod.clone()) {
            self.open_batch(view.now());
        }
    }

    pub fn open_batch(&mut self, now: Timestamp) {
        self.arrivals = Some((self.arrivals.map_or(now, |(first, _)| first), now));
    }

    /// Has a plan made, and holds no batch open that has one coming.
    pub fn open_batch_once(&mut self, now: Timestamp) {
        self.arrivals.get_or_insert((now, now));
    }

    pub fn close_batch(&mut self) {
        (self.arrivals, self.retry_at, self.refill_at) = (None, None, None);
    }

    /// What can be launched has changed, so the pods that got no node are tried again.
    pub fn reconsider(&mut self, view: &View) {
        if !self.waiting.is_empty() || view.has_buffers() {
            self.open_batch(view.now());
        }
    }

    /// Room has been taken, which may have been a CapacityBuffer's.
    pub fn refill_buffers(&mut self, view: &View) {
        if view.has_buffers() {
            self.refill_at.get_or_insert(view.now() + BUFFER_REVIEW);
        }
    }

    /// Closes the batch if its time has come, and returns whether it has.
    pub fn poll(&mut self, view: &View, out: &mut Outbox) -> bool {
        let config = view.config();
        let closes = self.arrivals.map(|(first, last)| (first + config.batch_max).min(last + config.batch_idle));
        let retry = self.retry_at.filter(|_| !self.waiting.is_empty());
        let due = closes.or(retry.into_iter().chain(self.refill_at).min());
        let is_due = !self.is_planning && due.is_some_and(|at| out.poll(view.now(), at));
        if is_due {
            self.close_batch();
        }
        is_due
    }

    /// In a burst kube-scheduler needs minutes to turn every pod away. Planning those it has not reached along with
    /// the first packs them as one, and launches nothing for any that fit where there is room. Another scheduler may be
    /// holding a pod back for its queue's quota, or may not run at all, so its word is waited for.
    pub fn begin_plan(&mut self, view: &View, has_slot: impl Fn(&Key) -> bool) {
        let is_queued = |pod: &Pod| {
            let is_free = pod.gates.is_empty() && pod.nominated_node.is_none() && pod.shape.unmodelled.is_none();
            let has_waited = pod.created_at.is_some_and(|at| at.duration_until(view.now()) >= BACKLOG_AGE);
            pod.is_pending() && is_free && has_waited && pod.shape.is_steerable() && !has_slot(&pod.key)
        };
        let queued = view.cluster().unbound_pods().filter(|pod| !view.config().beside_karpenter && is_queued(pod));
        self.waiting.extend(queued.map(|pod| pod.key.clone()));
        self.is_planning = true;
    }

    /// The plan has been carried out, or with `None` has failed.
    pub fn finish_plan(&mut self, out: &mut Outbox, plan: Option<&Plan>, now: Timestamp) {
        (self.is_planning, self.retry_at) = (false, Some(now + RETRY));
        let Some(plan) = plan else { return };
        if plan.buffers.iter().any(|room| room.missing > 0) {
            self.refill_at = Some(now + if plan.launches().next().is_some() { BUFFER_REVIEW } else { HOPELESS_RETRY });
        }
        for left in plan.unschedulable.iter().filter(|left| self.waiting.contains(&left.pod)) {
            if self.hopeless.insert(left.pod.clone(), left.message.clone()).as_ref() != Some(&left.message) {
                out.warn("FailedScheduling", about_pod(&left.pod), &left.message);
            }
        }
        if self.waiting.len() <= self.hopeless.len() {
            self.retry_at = Some(now + HOPELESS_RETRY);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn has_arrivals(&self) -> bool {
        self.arrivals.is_some()
    }

    pub fn is_waiting(&self, pod: &Key) -> bool {
        self.waiting.contains(pod)
    }

    /// Whether the pod is pending, and no node is on its way for it.
    pub fn is_hopeless(&self, pod: &Pod, now: Timestamp) -> bool {
        self.is_waiting(&pod.key) && pod.created_at.is_none_or(|at| at.duration_until(now) >= PLANNING_TIME)
    }
}
