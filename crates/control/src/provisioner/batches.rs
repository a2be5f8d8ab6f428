//! Brings pods that are already pending onto the new nodes planned for them.
//!
//! Their affinity cannot be changed, and kube-scheduler clears a nomination whenever an attempt fails. But a pod may
//! gain tolerations. So each new node carries a taint of its own, which only its pods are made to tolerate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Pod, SignedDuration, Timestamp};

use super::Peers;
use crate::bookings::{Bookings, Holder, Slot, Stage};
use crate::fleet::awaiting_taint;
use crate::ids::{BatchId, MachineId, SlotId, about_pod};
use crate::outbox::Purpose;
use crate::steering::may_edit;
use crate::view::View;
use crate::{Action, Outcome, Steering, Target};

const MOST_TOLERATIONS_IN_FLIGHT: usize = 32;
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// Three times kube-scheduler's longest back-off: a batch that is quiet for this long has placed all that it will.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// The taint goes after this long in any case, since it might be what keeps a node from starting.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct Batches {
    all: BTreeMap<BatchId, Batch>,
    made: u64,
    tolerations_in_flight: usize,
    next_review: Timestamp,
}

/// The pending pods of one plan.
#[derive(Debug, Default)]
struct Batch {
    /// The machines that it has had held, of which some may have been opened since.
    held: BTreeSet<MachineId>,
    /// Slots whose pods may need a toleration once their machine is initialized.
    queued: Vec<SlotId>,
    /// The slots whose turn has come, in the plan's order, which is one that spread constraints accept.
    due: BTreeSet<SlotId>,
    /// Its machines that have yet to be initialized.
    starting: BTreeSet<MachineId>,
    began: Timestamp,
    last_activity: Timestamp,
    hits: usize,
    misses: usize,
}

impl Batches {
    pub(super) fn begin(&mut self, peers: &mut Peers, seats: &[(&Arc<Pod>, MachineId)], mut held: BTreeSet<MachineId>) {
        if seats.is_empty() {
            return;
        }
        self.made += 1;
        let (view, id, now) = (peers.view, BatchId(self.made), peers.view.now());
        held.retain(|_| view.config().steering != Steering::Off);
        held.iter().for_each(|machine| peers.fleet.hold(machine));
        let mut batch = Batch { held, began: now, last_activity: now, ..Batch::default() };
        for (pod, to) in seats {
            batch.starting.extend((!view.is_initialized(to)).then(|| to.clone()));
            batch.queued.push(peers.bookings.add(Slot::new(
                (*pod).clone(),
                to.clone(),
                Holder::Batch(id),
                Stage::Booked,
                now,
            )));
            peers.pending.track(view, &pod.key, true);
        }
        self.all.insert(id, batch);
    }

    /// A pod has changed, and may be one of a batch that has got its node.
    pub fn observe_pod(&mut self, view: &View, bookings: &mut Bookings, pod: &Pod) {
        let Some((id, Slot { holder: Holder::Batch(batch), to, .. })) =
            bookings.id_for(&pod.key).zip(bookings.slot_for(&pod.key))
        else {
            return;
        };
        let is_hit = view.host_of(pod).map(|host| host == *to);
        if let Some(batch) = self.all.get_mut(batch) {
            batch.last_activity = view.now();
            batch.hits += usize::from(is_hit == Some(true));
            batch.misses += usize::from(is_hit == Some(false));
        }
        if is_hit.is_some() {
            bookings.remove(id);
        }
    }

    pub fn tend(&mut self, peers: &mut Peers) {
        let (view, now) = (peers.view, peers.view.now());
        let is_review = !self.all.is_empty() && peers.out.poll(now, self.next_review);
        if is_review {
            self.next_review = now + REVIEW_INTERVAL;
            peers.out.wake_at(self.next_review);
        }
        self.all.retain(|id, batch| {
            if is_review && !batch.review(peers, *id) {
                return false;
            }
            while self.tolerations_in_flight < MOST_TOLERATIONS_IN_FLIGHT
                && let Some(id) = batch.due.pop_first()
            {
                let is_needed = |slot: &&Slot| peers.fleet.is_held(&slot.to) && may_edit(view, &slot.pod);
                let Some(slot) = peers.bookings.get(id).filter(is_needed) else { continue };
                peers
                    .out
                    .send(Purpose::Tolerate(id), Action::Tolerate(Target::pod(&slot.pod), awaiting_taint(&slot.to)));
                self.tolerations_in_flight += 1;
            }
            true
        });
    }

    pub fn finish_toleration(
        &mut self,
        Peers { view, out, fleet, bookings, .. }: &mut Peers,
        id: SlotId,
        outcome: &Outcome,
    ) {
        self.tolerations_in_flight -= 1;
        let Some(Slot { holder: Holder::Batch(batch), pod, to, .. }) = bookings.get(id) else { return };
        let Some(batch) = self.all.get_mut(batch) else { return };
        match outcome {
            Outcome::Failed(_) => batch.queued.push(id),
            Outcome::Refused(why) | Outcome::Blocked(why) => {
                fleet.open(to);
                out.warn("NotSteered", about_pod(&pod.key), format!("{to} is open to all pods: {why}"));
            }
            Outcome::Done(()) | Outcome::Gone => batch.last_activity = view.now(),
        }
    }
}

impl Batch {
    /// Returns whether the batch goes on.
    fn review(
        &mut self,
        Peers { view, out, pending, fleet, bookings, lifecycle, .. }: &mut Peers,
        id: BatchId,
    ) -> bool {
        let (now, before) = (view.now(), self.starting.len());
        self.starting.retain(|machine| fleet.is_alive(view, machine) && !view.is_initialized(machine));
        if self.starting.len() < before {
            self.last_activity = now;
        }
        // kube-scheduler waits for a resource by itself, and may serve it by DRA without the node ever listing it.
        let closed: BTreeSet<_> =
            self.starting.iter().filter(|id| !lifecycle.lacks_only_a_resource(view, bookings, id)).collect();
        let can_land = |id: &mut SlotId| bookings.get(*id).is_none_or(|slot| !closed.contains(&slot.to));
        self.due.extend(self.queued.extract_if(.., can_land));
        let (is_quiet, is_late) = (self.last_activity + PATIENCE <= now, self.began + LONGEST_HOLD <= now);
        let is_over = bookings.held_by(Holder::Batch(id)).next().is_none();
        // Machines are opened all at once, since every lifted taint makes kube-scheduler try each pending pod again.
        let is_done = |machine: &MachineId| is_over || is_late || (is_quiet && !self.starting.contains(machine));
        let has_opened = self.held.extract_if(.., is_done).filter(|machine| fleet.open(machine)).count() > 0;
        if has_opened {
            self.last_activity = now;
        }
        let is_lost = |to| !fleet.is_alive(view, to) || (is_quiet && !has_opened && !self.starting.contains(to));
        let lost = bookings.held_by(Holder::Batch(id)).filter(|(_, slot)| is_lost(&slot.to)).map(|(id, _)| id);
        lost.collect::<Vec<_>>().into_iter().for_each(|slot| bookings.give_up(view, pending, slot));
        if is_over && self.hits + self.misses > 0 {
            out.info(
                "Provisioned",
                None,
                format!("{} of {} pending pods landed as planned", self.hits, self.hits + self.misses),
            );
        }
        !is_over
    }
}
