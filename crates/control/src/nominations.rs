//! Nominates gated pods to their slots, and takes back the nominations that come to nothing.

use std::collections::BTreeMap;

use tenon_model::{Key, Name, Pod, SignedDuration, Timestamp};

use crate::outbox::Errand;
use crate::{Action, Controller, Steering, Target};

/// Kubernetes does not promise that nominations are followed. They are given up when so many more miss than hit.
const MOST_MISSES: u32 = 50;
/// A withdrawal is repeated after this long if the watch still shows the nomination.
const RETRY: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Nominations {
    /// By how many the recent misses of nominated pods outnumber the hits.
    excess_misses: u32,
    /// Those that kube-scheduler may never clear.
    open: BTreeMap<Key, Nomination>,
}

#[derive(Debug)]
struct Nomination {
    pod: Target,
    node: Name,
    not_before: Timestamp,
}

impl Nominations {
    pub fn have_failed(&self) -> bool {
        self.excess_misses >= MOST_MISSES
    }

    /// Counts a landing. Returns whether nominations are given up on it.
    pub fn count(&mut self, is_hit: bool) -> bool {
        if self.have_failed() {
            return false;
        }
        self.excess_misses = self.excess_misses.saturating_add_signed(if is_hit { -1 } else { 1 });
        self.have_failed()
    }

    fn follow(&mut self, pod: Target, node: Name) {
        if self.open.get(&pod.key).is_none_or(|known| (&known.pod, &known.node) != (&pod, &node)) {
            self.open.insert(pod.key.clone(), Nomination { pod, node, not_before: Timestamp::MIN });
        }
    }
}

impl Controller {
    /// Nominates a gated pod to the node of its slot. Returns whether it has a slot, and no nomination yet.
    pub(crate) fn nominate(&mut self, pod: &Target) -> bool {
        let is_free = self.cluster.pod(&pod.key).is_some_and(|pod| pod.nominated_node.is_none());
        let slot = self.awaited_in(&pod.key).and_then(|id| self.slots.get(id)).filter(|_| is_free);
        let Some(node) = slot.map(|slot| self.name_of(&slot.to)) else { return false };
        self.out.send(Errand::Nominate(pod.key.clone()), Action::Nominate(pod.clone(), node.clone()));
        self.nominations.follow(pod.clone(), node);
        true
    }

    /// Whether room is being made for the pod on the node that it is nominated to.
    pub(crate) fn is_preempting(&self, pod: &Pod) -> bool {
        let is_victim = |other: &Pod| other.shape.priority < pod.shape.priority || other.deleted_at.is_some();
        pod.nominee().is_some_and(|node| self.cluster.pods_on(node).any(|other| is_victim(other)))
    }

    /// Takes over what an earlier run may have left: kube-scheduler keeps the nomination of a pod that never preempts.
    pub(crate) fn adopt_nomination(&mut self, pod: &Pod) {
        // Only these modes come with the right to write a pod's status.
        let may_withdraw = matches!(self.config.steering, Steering::Auto | Steering::Nominate) && self.may_edit(pod);
        if let Some(node) = pod.nominated_node.as_ref().filter(|_| may_withdraw && pod.nominee().is_none()) {
            self.nominations.follow(Target::new(pod.key.clone(), &pod.uid), node.clone());
        }
    }

    /// A nomination that has outlived its slot would keep other pods from the room.
    pub(crate) fn withdraw_stale_nominations(&mut self) {
        let mut open = std::mem::take(&mut self.nominations.open);
        open.retain(|key, own| {
            let pod = self.cluster.pod(key).filter(|pod| pod.uid == own.pod.uid && pod.is_pending());
            let Some(pod) = pod else { return false };
            if pod.nominated_node.as_ref() != Some(&own.node) {
                // Until the pod has been tried, the write may yet show up.
                return !pod.unschedulable;
            }
            let is_victim = |other: &Pod| other.deleted_at.is_some() && other.shape.priority < pod.shape.priority;
            let has_preempted = self.is_preempting(pod) && self.cluster.pods_on(&own.node).any(|it| is_victim(it));
            if self.awaited_in(key).is_none() && !has_preempted && self.out.is_due(self.now, own.not_before) {
                own.not_before = self.now + RETRY;
                self.out.wake_at(own.not_before);
                self.out.send(Errand::Withdraw, Action::Withdraw(own.pod.clone(), own.node.clone()));
            }
            true
        });
        self.nominations.open = open;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nominations_are_given_up_once_and_only_when_most_miss() {
        let given_up = |hit_every: u32| {
            let mut nominations = Nominations::default();
            (0..1000).filter(|at| nominations.count(at % hit_every == 0)).count()
        };
        assert_eq!([1, 2, 4].map(given_up), [0, 0, 1]);
    }
}
