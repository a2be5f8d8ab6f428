//! Nominates gated pods to their slots, and takes back the nominations that come to nothing.

use std::collections::BTreeMap;

use tenon_model::{Key, Name, Pod, SignedDuration, Timestamp};

use crate::bookings::Bookings;
use crate::outbox::{Outbox, Purpose};
use crate::view::View;
use crate::{Action, Target};

/// Kubernetes does not promise that nominations are followed. They are given up when so many more miss than hit.
const MOST_MISSES: u32 = 50;
/// A withdrawal is repeated after this long if the watch still shows the nomination.
const RETRY: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Nominations {
    /// By how many the recent misses of nominated pods outnumber the hits.
    excess_misses: u32,
    /// The nominations that kube-scheduler may never clear.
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

    /// Nominates a gated pod to the node of its slot. Returns whether it has a slot, and no nomination yet.
    pub fn nominate(&mut self, view: &View, out: &mut Outbox, bookings: &Bookings, pod: &Target) -> bool {
        let is_free = view.cluster().pod(&pod.key).is_some_and(|pod| pod.nominated_node.is_none());
        let Some((_, slot)) = bookings.awaiting(&pod.key).filter(|_| is_free) else { return false };
        let node = view.name_of(&slot.to);
        out.send(Purpose::Nominate(pod.key.clone()), Action::Nominate(pod.clone(), node.clone()));
        self.follow(pod.clone(), node);
        true
    }

    /// Takes over what an earlier run may have left: kube-scheduler keeps the nomination of a pod that never preempts.
    pub fn adopt(&mut self, pod: &Pod) {
        if let Some(node) = pod.nominated_node.as_ref().filter(|_| pod.nominee().is_none()) {
            self.follow(Target::pod(pod), node.clone());
        }
    }

    /// A nomination that has outlived its slot would keep other pods from the room.
    pub fn withdraw_stale(&mut self, view: &View, out: &mut Outbox, bookings: &Bookings) {
        self.open.retain(|key, own| {
            let pod = view.cluster().pod(key).filter(|pod| pod.uid == own.pod.uid && pod.is_pending());
            let Some(pod) = pod else { return false };
            if pod.nominated_node.as_ref() != Some(&own.node) {
                // Until the pod has been tried, the write may yet show up.
                return !pod.unschedulable;
            }
            let is_victim = |other: &Pod| other.deleted_at.is_some() && other.shape.priority < pod.shape.priority;
            let has_preempted = view.is_preempting(pod) && view.cluster().pods_on(&own.node).any(|it| is_victim(it));
            if bookings.awaiting(key).is_none() && !has_preempted && out.poll(view.now(), own.not_before) {
                own.not_before = view.now() + RETRY;
                out.wake_at(own.not_before);
                out.send(Purpose::Withdraw, Action::Withdraw(own.pod.clone(), own.node.clone()));
            }
            true
        });
    }

    fn follow(&mut self, pod: Target, node: Name) {
        if self.open.get(&pod.key).is_none_or(|known| (&known.pod, &known.node) != (&pod, &node)) {
            self.open.insert(pod.key.clone(), Nomination { pod, node, not_before: Timestamp::MIN });
        }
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
