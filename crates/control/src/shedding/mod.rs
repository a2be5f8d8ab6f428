//! Lets nodes empty by themselves. Each pool's nodes of elastic pods stand in an order: a ReplicaSet that shrinks sheds
//! its pods from the front, and new pods avoid as many of the first nodes as demand does not need.

mod order;
mod spread;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Key, Name, SignedDuration, Timestamp};

use self::order::Order;
use crate::bookings::Bookings;
use crate::demand::Demand;
use crate::fleet::Fleet;
use crate::ids::{PoolName, about_pod};
use crate::outbox::{Outbox, Purpose};
use crate::replanner::IDLE_INTERVAL;
use crate::retry::{BackOff, Retry};
use crate::steering::PodSteering;
use crate::view::View;
use crate::{Action, Outcome, Steering, Target};

/// The order is worked out no more often than this.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// No review writes to more pods than these.
const MOST_WRITES: usize = 100;
const RETRY: BackOff = BackOff::seconds(10, 3600);

pub(crate) struct Peers<'a> {
    pub view: &'a View,
    pub demand: &'a Demand,
    pub bookings: &'a Bookings,
    pub steering: &'a PodSteering,
    pub out: &'a mut Outbox,
    pub fleet: &'a mut Fleet,
}

#[derive(Debug, Default)]
pub(crate) struct Shedding {
    has_changed: bool,
    next_review: Timestamp,
    next_idle_review: Option<Timestamp>,
    /// See [`Order::passing`].
    passing: BTreeMap<Name, Timestamp>,
    writing: BTreeSet<Key>,
    retry: Retry,
}

impl Shedding {
    pub fn note_change(&mut self) {
        self.has_changed = true;
    }

    pub fn tend(&mut self, Peers { view, demand, bookings, steering, out, fleet }: &mut Peers) {
        let now = view.now();
        // A workload that is no longer scaled is forgotten with no event to say so.
        self.has_changed |= self.next_idle_review.is_some_and(|at| out.poll(now, at));
        if !self.has_changed || view.is_stale() || !out.poll(now, self.next_review) {
            return;
        }
        (self.has_changed, self.next_review) = (false, now + REVIEW_INTERVAL);
        let is_active = |pool: &PoolName| !view.is_paused() && !view.is_observed(pool);
        let pools = view.served_pools().map(|pool| PoolName::of(pool)).filter(is_active);
        let order = Order::of(view, demand.elastic(), fleet, pools);
        self.next_idle_review = (!demand.elastic().is_empty()).then(|| now + IDLE_INTERVAL);
        self.next_idle_review.inspect(|at| out.wake_at(*at));
        self.passing = order.passing(view, demand.elastic());
        // Only the webhook can keep the taint from outweighing what a pod prefers.
        fleet.set_surplus(if steering.is_on(view) { order.surplus(view, bookings) } else { BTreeSet::new() });

        // Without steering, Tenon may have no right to edit pods.
        if view.config().steering == Steering::Off {
            return;
        }
        let ranks = order.ranks(view, demand.elastic());
        let pods = view.cluster().pods().filter(|pod| pod.is_active() && !self.writing.contains(&pod.key));
        let mut due: Vec<_> = pods
            .map(|pod| (ranks.get(&pod.key).copied(), pod))
            .filter(|(rank, pod)| *rank != pod.shedding_rank)
            .collect();
        let allowed = if out.poll(now, self.retry.due()) { MOST_WRITES.saturating_sub(self.writing.len()) } else { 0 };
        if due.len() > allowed {
            self.has_changed = true;
            out.wake_at(self.next_review);
        }
        // A rank that must go comes first, since it may be harming a spread. Then come the pods that are to go first.
        due.sort_by_key(|(rank, pod)| (*rank, &pod.key));
        for (rank, pod) in due.into_iter().take(allowed) {
            self.writing.insert(pod.key.clone());
            out.send(Purpose::Rank(pod.key.clone()), Action::Rank(Target::pod(pod), rank));
        }
    }

    pub fn finish(&mut self, out: &mut Outbox, pod: &Key, outcome: &Outcome, now: Timestamp) {
        self.writing.remove(pod);
        if let Some(why) = outcome.fault() {
            self.has_changed = true;
            if self.retry.due() <= now {
                self.retry.fail(now, RETRY);
                out.warn("NotRanked", about_pod(pod), format!("its deletion cost could not be set: {why}"));
            }
        } else if self.retry.due() <= now {
            self.retry = Retry::default();
        }
    }

    /// How soon nodes are expected to empty: after as long again as their passing pods have run, and no sooner than
    /// a rollout is due.
    pub fn lifetimes(&self, now: Timestamp) -> BTreeMap<Name, SignedDuration> {
        self.passing.iter().map(|(node, since)| (node.clone(), since.duration_until(now))).collect()
    }
}
