//! The room that plans have set aside, pod by pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Name, Pod, Timestamp};

use crate::room::Room;

/// Numbers slots in the order of their plan.
pub(crate) type SlotId = u64;
pub(crate) type StepId = u64;
pub(crate) type BatchId = u64;

/// Room on one machine for one pod, or for the pod that replaces it.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub pod: Arc<Pod>,
    /// The machine's id.
    pub to: Name,
    pub holder: Holder,
    pub stage: Stage,
    /// When the stage began or, once the pod is evicted, when it last showed life.
    pub since: Timestamp,
    /// Whether the checker has passed this destination.
    pub checked: bool,
    /// Whether the webhook aimed the replacement.
    pub aimed: bool,
    /// Whether it gated it too.
    pub gated: bool,
    /// Whether a sibling has come to its destination that the plan did not send there.
    pub is_joined: bool,
    pub pdb: Option<Key>,
    pub failures: u32,
    pub not_before: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Step(StepId),
    Batch(BatchId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Its step has not begun, so others may take the room.
    Planned,
    /// The room is taken, and the pod is where it was.
    Booked,
    /// The eviction has been asked for, and no replacement has been seen.
    Open,
    /// This replacement has no node yet.
    Pending(Key),
    /// This replacement has a node, and is not ready yet.
    Landed(Key),
}

impl Slot {
    pub fn new(pod: Arc<Pod>, to: Name, holder: Holder, stage: Stage, since: Timestamp) -> Self {
        let (checked, aimed, gated, is_joined, pdb, failures) = Default::default();
        Self { pod, to, holder, stage, since, checked, aimed, gated, is_joined, pdb, failures, not_before: since }
    }

    /// Whether its pod is evicted and no replacement is bound yet.
    pub fn is_airborne(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Pending(_))
    }

    pub fn is_evicted(&self) -> bool {
        !matches!(self.stage, Stage::Planned | Stage::Booked)
    }

    /// The pod whose events concern the slot.
    pub fn followed(&self) -> &Key {
        match &self.stage {
            Stage::Pending(key) | Stage::Landed(key) => key,
            _ => &self.pod.key,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Slots {
    all: FxHashMap<SlotId, Slot>,
    by_pod: FxHashMap<Key, SlotId>,
    by_holder: BTreeSet<(Holder, SlotId)>,
    /// Without those that have landed, whose pods now hold the room themselves.
    by_target: BTreeMap<Name, BTreeSet<SlotId>>,
    evicted: BTreeSet<SlotId>,
    /// The pods of the slots that steps have booked since the last look.
    newly_booked: Vec<Arc<Pod>>,
    pub rooms: FxHashMap<Name, Room>,
    issued: SlotId,
}

impl Slots {
    pub fn take_newly_booked(&mut self) -> Vec<Arc<Pod>> {
        std::mem::take(&mut self.newly_booked)
    }

    /// Adds a slot, in place of any that its pod had.
    pub fn add(&mut self, slot: Slot) -> SlotId {
        if let Some(old) = self.of_pod(&slot.pod.key) {
            self.remove(old);
        }
        if matches!((slot.holder, &slot.stage), (Holder::Step(_), Stage::Booked)) {
            self.newly_booked.push(slot.pod.clone());
        }
        self.issued += 1;
        self.file(self.issued, slot);
        self.issued
    }

    pub fn get(&self, id: SlotId) -> Option<&Slot> {
        self.all.get(&id)
    }

    pub fn update(&mut self, id: SlotId, change: impl FnOnce(&mut Slot)) {
        if let Some(mut slot) = self.remove(id) {
            let was_planned = slot.stage == Stage::Planned;
            change(&mut slot);
            self.newly_booked.extend((was_planned && slot.stage == Stage::Booked).then(|| slot.pod.clone()));
            self.file(id, slot);
        }
    }

    pub fn remove(&mut self, id: SlotId) -> Option<Slot> {
        let slot = self.all.remove(&id)?;
        if self.by_pod.get(slot.followed()) == Some(&id) {
            self.by_pod.remove(slot.followed());
        }
        self.by_holder.remove(&(slot.holder, id));
        self.evicted.remove(&id);
        if self.by_target.get_mut(&slot.to).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.by_target.remove(&slot.to);
        }
        self.forget_room(&slot.to);
        Some(slot)
    }

    pub fn remove_where(&mut self, holder: Holder, is_dropped: impl Fn(&Slot) -> bool) {
        let dropped: Vec<SlotId> =
            self.held_by(holder).filter(|(_, slot)| is_dropped(slot)).map(|(id, _)| id).collect();
        dropped.into_iter().for_each(|id| drop(self.remove(id)));
    }

    pub fn of_pod(&self, pod: &Key) -> Option<SlotId> {
        self.by_pod.get(pod).copied()
    }

    /// In the order of the plan.
    pub fn held_by(&self, holder: Holder) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.by_holder.range((holder, 0)..=(holder, SlotId::MAX)).map(|(_, id)| (*id, &self.all[id]))
    }

    /// The machines that pods are yet to arrive on.
    pub fn targets(&self) -> impl Iterator<Item = &Name> {
        self.by_target.keys()
    }

    /// Those whose pods are yet to arrive on this machine.
    pub fn inbound(&self, machine: &Name) -> impl Iterator<Item = (SlotId, &Slot)> + use<'_> {
        self.by_target.get(machine).into_iter().flatten().map(|id| (*id, &self.all[id]))
    }

    /// Those whose pod is evicted and whose replacement is not ready yet.
    pub fn evicted(&self) -> impl Iterator<Item = (SlotId, &Slot)> {
        self.evicted.iter().map(|id| (*id, &self.all[id]))
    }

    /// The evicted ones that `pod` could be the replacement for.
    pub fn of_workload<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (SlotId, &'a Slot)> {
        self.evicted().filter(move |(_, slot)| could_replace(pod, &slot.pod))
    }

    pub fn forget_room(&mut self, machine: &Name) {
        self.rooms.remove(machine);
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
        self.forget_room(&slot.to);
        self.all.insert(id, slot);
    }
}

/// Whether the pods have one controller, and neither has a name or volumes that set it apart from the other.
pub(crate) fn could_replace(new: &Pod, old: &Pod) -> bool {
    new.owner.is_some()
        && (&new.owner, &new.key.namespace) == (&old.owner, &old.key.namespace)
        && (new.key == old.key || (!new.is_owned_by("StatefulSet") && lasting_claims(new).eq(lasting_claims(old))))
}

/// Without the claims of generic ephemeral volumes, which are named after the pod.
fn lasting_claims(pod: &Pod) -> impl Iterator<Item = &Name> {
    let is_ephemeral = |claim: &Name| claim.strip_prefix(&*pod.key.name).is_some_and(|volume| volume.starts_with('-'));
    pod.volume_claims.iter().filter(move |claim| !is_ephemeral(claim))
}
