//! Brings pods that are already pending onto the new nodes planned for them.
//!
//! Their affinity cannot be changed, and kube-scheduler clears a nomination whenever an attempt fails. But a pod may
//! gain tolerations. So each new node carries a taint of its own, which only its pods are made to tolerate.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{DaemonSet, Kind, Name, Pod, SignedDuration, Timestamp};

use crate::machines::awaiting_taint;
use crate::outbox::Errand;
use crate::slots::{BatchId, Holder, Slot, SlotId, Stage};
use crate::{Action, Controller, Outcome, Steering, Target};

const MOST_TOLERATIONS_IN_FLIGHT: usize = 32;
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// Three times kube-scheduler's longest back-off: a batch that is quiet for this long has placed all that it will.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// The taint goes after this long in any case, since it might be what keeps a node from starting.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(10);

/// The pending pods of one plan.
#[derive(Debug)]
pub(crate) struct Batch {
    /// Machines that carry the taint.
    pub held: BTreeSet<Name>,
    /// Slots whose pods may need a toleration once their machine is initialized.
    queued: Vec<SlotId>,
    /// Those whose turn has come, in the plan's order, which is one that spread constraints accept.
    due: BTreeSet<SlotId>,
    /// Its machines that have yet to be initialized.
    starting: BTreeSet<Name>,
    began: Timestamp,
    pub last_activity: Timestamp,
    pub hits: usize,
    pub misses: usize,
}

impl Controller {
    pub(crate) fn begin_batch(&mut self, bookings: Vec<(Arc<Pod>, Name)>, mut held: BTreeSet<Name>) {
        if bookings.is_empty() {
            return;
        }
        held.retain(|_| self.config.steering != Steering::Off);
        self.provisioning.batches_made += 1;
        let (id, now) = (self.provisioning.batches_made, self.now);
        let starting = bookings.iter().map(|(_, to)| to).filter(|to| !self.is_initialized(to)).cloned().collect();
        let mut queued = Vec::new();
        for (pod, to) in bookings {
            queued.push(self.slots.add(Slot::new(pod.clone(), to, Holder::Batch(id), Stage::Booked, now)));
            self.track_pending(&pod.key, Some(&pod));
        }
        let batch =
            Batch { held, queued, due: BTreeSet::new(), starting, began: now, last_activity: now, hits: 0, misses: 0 };
        self.provisioning.batches.insert(id, batch);
    }

    pub(crate) fn open_to_all(&mut self, machine: &Name) {
        if self.provisioning.holds(machine) {
            self.provisioning.open(machine);
            self.machines.touch(machine);
        }
    }

    /// Whether the machine is to have the taint. A DaemonSet makes no pod for a node whose taints it does not tolerate,
    /// so a node on which such a daemon is due is opened to all.
    pub(crate) fn keeps_holding(&mut self, id: &Name) -> bool {
        let Some(machine) = self.provisioning.holds(id).then(|| self.cluster.machine(id)).flatten() else {
            return false;
        };
        let is_kept_away = |set: &DaemonSet| {
            set.runs_on(machine.name, &machine.labels, &machine.taints)
                && !set.shape.placement.tolerates(&awaiting_taint(id))
        };
        if self.cluster.daemon_sets.values().any(is_kept_away) {
            self.provisioning.open(id);
        }
        self.provisioning.holds(id)
    }

    pub(crate) fn tend_batches(&mut self) {
        if self.provisioning.batches.is_empty() {
            return;
        }
        let is_review = self.out.is_due(self.now, self.provisioning.next_review);
        if is_review {
            self.provisioning.next_review = self.now + REVIEW_INTERVAL;
            self.out.wake_at(self.provisioning.next_review);
        }
        for id in self.provisioning.batch_ids().collect::<Vec<_>>() {
            if is_review {
                self.review_batch(id);
            }
            self.grant_tolerations(id);
        }
    }

    fn review_batch(&mut self, id: BatchId) {
        let Some(mut batch) = self.provisioning.batches.remove(&id) else { return };
        let before = batch.starting.len();
        batch.starting.retain(|machine| self.is_alive(machine) && !self.is_initialized(machine));
        if batch.starting.len() < before {
            batch.last_activity = self.now;
        }
        // kube-scheduler waits for a resource by itself, and may serve it by DRA without the node ever listing it.
        let closed: BTreeSet<&Name> = batch.starting.iter().filter(|id| !self.lacks_only_a_resource(id)).collect();
        let can_land = |id: &mut SlotId| self.slots.get(*id).is_none_or(|slot| !closed.contains(&slot.to));
        batch.due.extend(batch.queued.extract_if(.., can_land));
        let is_quiet = batch.last_activity + PATIENCE <= self.now;
        let is_over = self.slots.held_by(Holder::Batch(id)).next().is_none();
        // All at once, since every lifted taint makes kube-scheduler try each pending pod again.
        let is_late = batch.began + LONGEST_HOLD <= self.now;
        let is_released = |machine: &Name| is_over || is_late || (is_quiet && !batch.starting.contains(machine));
        let released: Vec<Name> = batch.held.iter().filter(|machine| is_released(machine)).cloned().collect();
        for machine in &released {
            batch.held.remove(machine);
            batch.last_activity = self.now;
            self.machines.touch(machine);
        }
        let is_lost = |slot: &Slot| {
            !self.is_alive(&slot.to) || (is_quiet && released.is_empty() && !batch.starting.contains(&slot.to))
        };
        let lost: Vec<SlotId> =
            self.slots.held_by(Holder::Batch(id)).filter(|(_, s)| is_lost(s)).map(|(id, _)| id).collect();
        lost.into_iter().for_each(|slot| self.release(slot));
        if !is_over {
            self.provisioning.batches.insert(id, batch);
        } else if batch.hits + batch.misses > 0 {
            let message = format!("{} of {} pending pods landed as planned", batch.hits, batch.hits + batch.misses);
            self.out.info("Provisioned", None, message);
        }
    }

    fn grant_tolerations(&mut self, id: BatchId) {
        while self.provisioning.tolerations_in_flight < MOST_TOLERATIONS_IN_FLIGHT
            && let Some(slot_id) = self.provisioning.batches.get_mut(&id).and_then(|batch| batch.due.pop_first())
        {
            let is_needed = |slot: &&Slot| self.provisioning.holds(&slot.to) && self.may_edit(&slot.pod);
            let Some(slot) = self.slots.get(slot_id).filter(is_needed) else { continue };
            let action = Action::Tolerate(Target::new(slot.pod.key.clone(), &slot.pod.uid), awaiting_taint(&slot.to));
            self.out.send(Errand::Tolerate(slot_id), action);
            self.provisioning.tolerations_in_flight += 1;
        }
    }

    pub(crate) fn finish_toleration(&mut self, id: SlotId, outcome: &Outcome) {
        self.provisioning.tolerations_in_flight -= 1;
        let Some(Slot { holder: Holder::Batch(batch), pod, to, .. }) = self.slots.get(id).cloned() else { return };
        let Some(batch) = self.provisioning.batches.get_mut(&batch) else { return };
        match outcome {
            Outcome::Failed(_) => batch.queued.push(id),
            Outcome::Refused(why) | Outcome::Blocked(why) => {
                self.open_to_all(&to);
                self.out.warn(
                    "NotSteered",
                    Some((Kind::Pod, pod.key.clone())),
                    format!("{to} is open to all pods: {why}"),
                );
            }
            _ => batch.last_activity = self.now,
        }
    }
}
