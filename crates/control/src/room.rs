//! Cheap repairs of a plan: finds another machine for a slot whose room has been taken.
//!
//! These are guesses, made from a few rules. The checker judges each before a pod is evicted on the strength of it.
//! None sends a pod where its [`Wishes`] fare worse.

use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::{Name, Node, Phase, Pod, Resources, keys};

use crate::Controller;
use crate::slots::{Holder, Slot, SlotId, Stage};
use crate::wishes::Wishes;

/// What is free on a machine. Amounts may be negative.
#[derive(Clone, Debug, Default)]
pub(crate) struct Room {
    /// After its pods and the slots of running steps and batches.
    pub unbooked: Resources,
    /// After the slots of later steps too.
    pub spare: Resources,
}

impl Controller {
    pub(crate) fn room(&mut self, id: &Name) -> &Room {
        if !self.slots.rooms.contains_key(id) {
            let room = self.measure(id);
            self.slots.rooms.insert(id.clone(), room);
        }
        &self.slots.rooms[id]
    }

    fn measure(&self, id: &Name) -> Room {
        let Some(node) = self.node_of(id) else { return Room::default() };
        let mut unbooked = node.allocatable.clone();
        let bound = self.cluster.pods_on(&node.name).filter(|pod| pod.phase != Phase::Finished);
        bound.for_each(|pod| unbooked -= &pod.shape.requests);
        let mut spare = unbooked.clone();
        for (_, slot) in self.slots.inbound(id) {
            let requests = self.needs(&slot.pod);
            spare -= &requests;
            if slot.stage != Stage::Planned {
                unbooked -= &requests;
            }
        }
        Room { unbooked, spare }
    }

    /// Whether a booked slot's machine still has room for it. One that is starting is as it was planned.
    pub(crate) fn is_slot_sound(&mut self, id: SlotId) -> bool {
        let Some((pod, to)) = self.slots.get(id).map(|slot| (slot.pod.clone(), slot.to.clone())) else { return false };
        if !self.is_initialized(&to) {
            return !self.is_lost(&to);
        }
        !is_short(&pod, &self.room(&to).unbooked) && self.accepts(&to, &pod) && !self.is_crowded(id)
    }

    /// Whether siblings that no plan foresaw have made the slot's machine a bad place for its pod.
    pub(crate) fn is_crowded(&self, id: SlotId) -> bool {
        self.slots.get(id).is_some_and(|slot| slot.is_joined && !Wishes::of(self, &slot.pod).likes_company_on(&slot.to))
    }

    /// Makes an unsound slot sound. A large pod may fit nowhere else, while the smaller ones booked beside it do.
    pub(crate) fn repair(&mut self, id: SlotId) -> bool {
        if self.re_aim(id) {
            return true;
        }
        let Some((pod, to)) = self.slots.get(id).map(|slot| (slot.pod.clone(), slot.to.clone())) else { return false };
        if !self.accepts(&to, &pod) || self.is_crowded(id) {
            return false;
        }
        let is_movable = |slot: &Slot| matches!(slot.holder, Holder::Step(_)) && slot.stage == Stage::Booked;
        let others = self.slots.inbound(&to).filter(|(other, slot)| *other != id && is_movable(slot));
        let mut others: Vec<_> = others.map(|(other, slot)| (slot.pod.shape.requests.clone(), other)).collect();
        others.sort();
        others.into_iter().rev().any(|(_, other)| self.re_aim(other) && self.is_slot_sound(id))
    }

    /// Moves a slot to a machine with room: spare room if there is any, else room that a later step counted on.
    fn re_aim(&mut self, id: SlotId) -> bool {
        let Some((pod, from)) = self.slots.get(id).map(|slot| (slot.pod.clone(), slot.to.clone())) else {
            return false;
        };
        let Some(to) = self.find_room(&pod, &from) else { return false };
        self.redirect(id, &to);
        self.relieve(&to, &from);
        true
    }

    /// The best machine for a pod that was meant for, or is on, the machine `near`.
    pub(crate) fn find_room(&mut self, pod: &Pod, near: &Name) -> Option<Name> {
        let candidates = self.machines_like(pod, near);
        let (ranked, wishes) = (self.rank_by_room(pod, candidates), Wishes::of(self, pod));
        ranked.into_iter().find(|id| self.accepts(id, pod) && wishes.allows(id, near))
    }

    /// Every machine that could take the pod but for its required topology, best first.
    pub(crate) fn rooms_anywhere(&mut self, pod: &Pod) -> Vec<Name> {
        let candidates = self.machine_ids().cloned().collect();
        let (ranked, wishes) = (self.rank_by_room(pod, candidates), Wishes::of(self, pod));
        let planned = self.slots.of_pod(&pod.key).and_then(|id| self.slots.get(id)).map(|slot| slot.to.clone());
        let near = planned.or_else(|| pod.node.as_ref().map(|node| self.id_of(node))).unwrap_or_default();
        ranked.into_iter().filter(|id| self.accepts(id, pod) && wishes.allows(id, &near)).collect()
    }

    fn rank_by_room(&mut self, pod: &Pod, candidates: Vec<Name>) -> Vec<Name> {
        let requests = &self.needs(pod);
        let mut ranked = Vec::new();
        for id in candidates {
            let room = self.room(&id);
            if requests.fits(&room.unbooked) {
                // The tightest spare room keeps large holes for large pods; failing that, the least overdraft.
                let times = times_over(requests, &room.spare);
                ranked.push((if requests.fits(&room.spare) { (false, times) } else { (true, -times) }, id));
            }
        }
        ranked.sort();
        ranked.into_iter().map(|(_, id)| id).collect()
    }

    /// Up to `most` machines other than `near` with spare room for the pod.
    pub(crate) fn spare_room_for(&mut self, pod: &Pod, near: &Name, most: usize) -> Vec<Name> {
        let (mut candidates, requests) = (self.machines_like(pod, near), self.needs(pod));
        candidates.retain(|id| requests.fits(&self.room(id).spare));
        let wishes = Wishes::of(self, pod);
        candidates.into_iter().filter(|id| self.accepts(id, pod) && wishes.allows(id, near)).take(most).collect()
    }

    /// `crowded` got a pod that was meant for `vacated`: sends slots the other way until it is no longer overbooked.
    pub(crate) fn relieve(&mut self, crowded: &Name, vacated: &Name) {
        if !self.is_initialized(crowded) || !self.is_initialized(vacated) {
            return;
        }
        loop {
            let (left, hole) = (self.room(crowded).clone(), self.room(vacated).spare.clone());
            // A running step's slot would need the checker again, so it moves only if it must.
            let is_in_the_way = |slot: &Slot| match (slot.holder, &slot.stage) {
                (Holder::Step(_), Stage::Planned) => is_short(&slot.pod, &left.spare),
                (Holder::Step(_), Stage::Booked) => is_short(&slot.pod, &left.unbooked),
                _ => false,
            };
            let mut movable: Vec<_> = self.slots.inbound(crowded).collect();
            movable.retain(|(_, slot)| is_in_the_way(slot) && self.needs(&slot.pod).fits(&hole));
            movable.sort_by_key(|(id, slot)| Reverse((share_of(&slot.pod.shape.requests, &hole), *id)));
            let suits = |pod: &Pod| {
                self.keeps_topology(pod, crowded, vacated)
                    && self.accepts(vacated, pod)
                    && Wishes::of(self, pod).allows(vacated, crowded)
            };
            match movable.into_iter().find(|(_, slot)| suits(&slot.pod)) {
                Some((id, _)) => self.redirect(id, vacated),
                None => return,
            }
        }
    }

    pub(crate) fn redirect(&mut self, id: SlotId, to: &Name) {
        self.slots.update(id, |slot| (slot.to, slot.checked, slot.is_joined) = (to.clone(), false, false));
        self.webhook.tally.repairs += 1;
    }

    fn machines_like(&self, pod: &Pod, near: &Name) -> Vec<Name> {
        let is_free = topology_keys(pod).next().is_none();
        self.machine_ids()
            .filter(|id| *id != near && (is_free || self.keeps_topology(pod, near, id)))
            .cloned()
            .collect()
    }

    /// Of the nodes that are not going to be drained.
    fn machine_ids(&self) -> impl Iterator<Item = &Name> {
        let ids = self.cluster.nodes().values().map(|node| self.cluster.claim_of(node).map_or(&node.name, |c| &c.name));
        ids.filter(|id| !self.steps.has_source(id))
    }

    /// Whether the machines are alike to the pod's spread, affinity and volumes, so that the plan's reasoning holds.
    fn keeps_topology(&self, pod: &Pod, from: &Name, to: &Name) -> bool {
        let label = |id, key| self.node_of(id).and_then(|node: &Arc<Node>| node.labels.get(key));
        topology_keys(pod).all(|key| self.node_of(from).is_none() || label(from, key) == label(to, key))
    }

    /// Whether the machine stays, is ready, and suits the pod in everything but room and wider topology.
    fn accepts(&self, id: &Name, pod: &Pod) -> bool {
        !self.steps.has_source(id) && self.suits(id, pod)
    }

    /// The same, even if a later step drains it.
    pub(crate) fn suits(&self, id: &Name, pod: &Pod) -> bool {
        let Some(node) = self.node_of(id) else { return false };
        let is_open = node.ready && !node.cordoned && !self.is_leaving(id);
        if !is_open || !self.is_initialized(id) || !pod.shape.placement.selects(&node.name, &node.labels) {
            return false;
        }
        let lasting = node.taints.iter().filter(|taint| taint.is_hard() && &*taint.key != keys::AWAITING_PODS);
        let bound = self.cluster.pods_on(&node.name).filter(|other| other.phase != Phase::Finished);
        let mut neighbours = bound.chain(self.slots.inbound(id).map(|(_, slot)| &slot.pod));
        lasting.into_iter().all(|taint| pod.shape.placement.tolerates(taint))
            && neighbours.all(|other| other.key == pod.key || self.can_share(pod, other))
    }

    fn can_share(&self, one: &Pod, other: &Pod) -> bool {
        let repels = |one: &Pod, other: &Pod| {
            (one.shape.anti_affinity.iter()).any(|term| {
                term.matches(&other.key, &other.labels, &self.cluster.namespace_labels(&other.key.namespace))
            })
        };
        !one.shape.clashes_with(&other.shape) && !repels(one, other) && !repels(other, one)
    }
}

/// The node labels on which the pod's place among other pods, or its volumes, depend.
fn topology_keys(pod: &Pod) -> impl Iterator<Item = &str> {
    let spread = pod.shape.spreads.iter().map(|spread| &*spread.topology_key);
    let apart = pod.shape.anti_affinity.iter().map(|term| &*term.topology_key);
    let together = pod.shape.affinity.iter().map(|term| &*term.topology_key);
    let volumes = (!pod.volume_claims.is_empty()).then_some(keys::ZONE);
    spread.chain(apart).filter(|key| *key != keys::HOSTNAME).chain(together).chain(volumes)
}

/// Whether `left` is overdrawn in something that the pod asks for.
fn is_short(pod: &Pod, left: &Resources) -> bool {
    pod.shape.requests.iter().any(|(name, _)| left.get(name) < 0)
}

/// How often the requests fit into `room`, in thousandths.
fn times_over(requests: &Resources, room: &Resources) -> i64 {
    requests.iter().map(|(name, amount)| room.get(name).saturating_mul(1000) / amount).min().unwrap_or(0)
}

/// How much of the CPU and memory of `room` the requests take, in thousandths.
fn share_of(requests: &Resources, room: &Resources) -> i64 {
    requests.cpu.saturating_mul(1000) / room.cpu.max(1) + requests.memory.saturating_mul(1000) / room.memory.max(1)
}
