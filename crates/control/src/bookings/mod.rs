//! The room that plans have set aside, pod by pod.

pub(crate) mod repair;
mod seating;
mod sizes;
mod slot;
#[cfg(test)]
mod tests;
mod wishes;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Phase, Pod, Resources, Timestamp};

pub(crate) use self::seating::Seating;
use self::sizes::Sizes;
pub(crate) use self::slot::{Holder, Slot, Stage, could_replace};
use crate::ids::{MachineId, SlotId, StepId};
use crate::pending::Pending;
use crate::view::View;

#[derive(Debug, Default)]
pub(crate) struct Bookings {
    slots: FxHashMap<SlotId, Slot>,
    by_pod: FxHashMap<Key, SlotId>,
    by_holder: BTreeSet<(Holder, SlotId)>,
    /// The slots on each machine, but for those that have landed, whose pods hold the room themselves.
    by_target: BTreeMap<MachineId, BTreeSet<SlotId>>,
    evicted: BTreeSet<SlotId>,
    /// The pods of the slots that steps have booked since the last look.
    newly_booked: Vec<Arc<Pod>>,
    rooms: RefCell<FxHashMap<MachineId, Room>>,
    sizes: Sizes,
    issued: SlotId,
    redirections: usize,
}

/// What is free on a machine. Amounts may be negative.
#[derive(Clone, Debug, Default)]
pub(crate) struct Room {
    /// After its pods and the slots of running steps and batches.
    pub unbooked: Resources,
    /// After the slots of later steps too.
    pub spare: Resources,
}

impl Bookings {
    /// The machine, or a pod on it, has changed.
    pub fn observe(&mut self, machine: &MachineId) {
        self.rooms.get_mut().remove(machine);
    }

    /// Adds a slot, in place of any that its pod had.
    pub fn add(&mut self, slot: Slot) -> SlotId {
        if let Some(old) = self.id_for(&slot.pod.key) {
            self.remove(old);
        }
        if matches!((slot.holder, &slot.stage), (Holder::Step(_), Stage::Booked)) {
            self.newly_booked.push(slot.pod.clone());
        }
        self.issued += 1;
        self.file(self.issued, slot);
        self.issued
    }

    pub fn update(&mut self, id: SlotId, change: impl FnOnce(&mut Slot)) {
        if let Some(mut slot) = self.remove(id) {
            let was_planned = slot.stage == Stage::Planned;
            change(&mut slot);
            self.newly_booked.extend((was_planned && slot.stage == Stage::Booked).then(|| slot.pod.clone()));
            self.file(id, slot);
        }
    }

    /// Sends the slot's pod to another machine, which the checker has yet to pass.
    pub fn redirect(&mut self, id: SlotId, to: &MachineId) {
        self.update(id, |slot| (slot.to, slot.checked, slot.is_joined) = (to.clone(), false, false));
        self.redirections += 1;
    }

    pub fn remove(&mut self, id: SlotId) -> Option<Slot> {
        let slot = self.slots.remove(&id)?;
        if self.by_pod.get(slot.followed()) == Some(&id) {
            self.by_pod.remove(slot.followed());
        }
        self.by_holder.remove(&(slot.holder, id));
        self.evicted.remove(&id);
        if self.by_target.get_mut(&slot.to).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.by_target.remove(&slot.to);
        }
        self.observe(&slot.to);
        Some(slot)
    }

    /// Gives up a slot. A pod that was pending in it waits for a new plan.
    pub fn give_up(&mut self, view: &View, pending: &mut Pending, id: SlotId) {
        if let Some(slot) = self.remove(id) {
            pending.track(view, slot.followed(), self.id_for(slot.followed()).is_some());
        }
    }

    /// Removes the step's slots, except those whose pods are evicted and not back yet.
    pub fn cancel(&mut self, step: StepId) {
        let unused: Vec<SlotId> = self.unevicted(step).map(|(id, _)| id).collect();
        unused.into_iter().for_each(|id| drop(self.remove(id)));
    }

    /// A pod has been bound. If no plan sent it there, the siblings that are to follow may have to go elsewhere.
    pub fn note_arrival(&mut self, pod: &Pod, machine: &MachineId) {
        if self.slot_for(&pod.key).is_some_and(|slot| slot.to == *machine) {
            return;
        }
        let siblings = self.inbound(machine).filter(|(_, slot)| slot.pod.workload() == pod.workload());
        for id in siblings.map(|(id, _)| id).collect::<Vec<_>>() {
            self.update(id, |slot| slot.is_joined = true);
        }
    }

    /// `new` replaces `old`. Returns whether it is larger than expected, as its siblings' slots then are.
    pub fn learn_size(&mut self, view: &View, old: &Pod, new: &Pod, now: Timestamp) -> bool {
        let is_larger = !new.shape.requests.fits(&self.needs(view, old));
        self.sizes.learn(old, new, now);
        if is_larger {
            self.rooms.get_mut().clear();
        }
        is_larger
    }

    pub fn take_newly_booked(&mut self) -> Vec<Arc<Pod>> {
        std::mem::take(&mut self.newly_booked)
    }

    pub fn get(&self, id: SlotId) -> Option<&Slot> {
        self.slots.get(&id)
    }

    pub fn id_for(&self, pod: &Key) -> Option<SlotId> {
        self.by_pod.get(pod).copied()
    }

    pub fn slot_for(&self, pod: &Key) -> Option<&Slot> {
        self.get(self.id_for(pod)?)
    }

    /// The slot whose pending replacement this pod is.
    pub fn awaiting(&self, pod: &Key) -> Option<(SlotId, &Slot)> {
        self.id_for(pod).zip(self.slot_for(pod)).filter(|(_, slot)| matches!(slot.stage, Stage::Pending(_)))
    }

    /// The holder's slots, in the order of the plan.
    pub fn held_by(&self, holder: Holder) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.by_holder.range((holder, 0)..=(holder, SlotId::MAX)).map(|(_, id)| (*id, &self.slots[id]))
    }

    pub fn of_step(&self, step: StepId) -> impl Iterator<Item = &Slot> {
        self.held_by(Holder::Step(step)).map(|(_, slot)| slot)
    }

    /// The step's slots whose pods are where they were.
    pub fn unevicted(&self, step: StepId) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.held_by(Holder::Step(step)).filter(|(_, slot)| !slot.is_evicted())
    }

    /// The slots of all pending pods.
    pub fn of_batches(&self) -> impl Iterator<Item = &Slot> {
        let batches = self.by_holder.iter().take_while(|(holder, _)| matches!(holder, Holder::Batch(_)));
        batches.map(|(_, id)| &self.slots[id])
    }

    /// The machines that pods are yet to arrive on.
    pub fn targets(&self) -> impl Iterator<Item = &MachineId> {
        self.by_target.keys()
    }

    /// The slots whose pods are yet to arrive on this machine.
    pub fn inbound(&self, machine: &MachineId) -> impl Iterator<Item = (SlotId, &Slot)> + use<'_> {
        self.by_target.get(machine).into_iter().flatten().map(|id| (*id, &self.slots[id]))
    }

    pub fn has_inbound(&self, machine: &MachineId) -> bool {
        self.by_target.contains_key(machine)
    }

    /// The slots whose pod is evicted and whose replacement is not ready yet.
    pub fn evicted(&self) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.evicted.iter().map(|id| (*id, &self.slots[id]))
    }

    /// The slots without a replacement that `pod` could fill.
    pub fn open_to<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (SlotId, &'a Slot)> {
        self.evicted().filter(move |(_, slot)| slot.stage == Stage::Open && could_replace(pod, &slot.pod))
    }

    /// How often a slot has been sent elsewhere since the start.
    pub fn redirections(&self) -> usize {
        self.redirections
    }

    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    pub fn needs(&self, view: &View, pod: &Pod) -> Resources {
        self.sizes.needs(view, pod)
    }

    pub fn room(&self, view: &View, id: &MachineId) -> Room {
        self.rooms.borrow_mut().entry(id.clone()).or_insert_with(|| self.measure(view, id)).clone()
    }

    fn measure(&self, view: &View, id: &MachineId) -> Room {
        let Some(node) = view.node(id) else { return Room::default() };
        let mut unbooked = node.allocatable.clone();
        view.cluster().device_room.get(&node.name).inspect(|room| unbooked.raise_to(room));
        let bound = view.cluster().pods_on(&node.name).filter(|pod| pod.phase != Phase::Finished);
        bound.for_each(|pod| unbooked -= &pod.shape.requests);
        let mut spare = unbooked.clone();
        for (_, slot) in self.inbound(id) {
            let requests = self.needs(view, &slot.pod);
            spare -= &requests;
            if slot.stage != Stage::Planned {
                unbooked -= &requests;
            }
        }
        Room { unbooked, spare }
    }

    fn file(&mut self, id: SlotId, slot: Slot) {
        self.by_pod.insert(slot.followed().clone(), id);
        self.by_holder.insert((slot.holder, id));
        if slot.is_evicted() {
            self.evicted.insert(id);
        }
        if !matches!(slot.stage, Stage::Landed(_)) {
            self.by_target.entry(slot.to.clone()).or_default().insert(id);
        }
        self.observe(&slot.to);
        self.slots.insert(id, slot);
    }
}
