//! Finds another machine for a slot whose room has been taken.
//!
//! The checker's filters say whether a node takes a pod, and [`Wishes`] whether the pod fares as well there. Wider
//! topology is kept as the plan had it, and the checker judges the whole step before a pod is evicted on a new seat.

use tenon_model::{Effect, Phase, Pod, Resources, Taint, keys};

use super::wishes::Wishes;
use super::{Bookings, Slot};
use crate::fleet::Fleet;
use crate::ids::MachineId;
use crate::view::{View, karpenter};

#[derive(Clone, Copy)]
pub(crate) struct Seating<'a> {
    view: &'a View,
    fleet: &'a Fleet,
    bookings: &'a Bookings,
}

impl<'a> Seating<'a> {
    pub fn new(view: &'a View, fleet: &'a Fleet, bookings: &'a Bookings) -> Self {
        Self { view, fleet, bookings }
    }

    /// Whether a booked slot's machine still has room for it. One that is starting is as it was planned.
    pub fn is_sound(self, slot: &Slot) -> bool {
        if !self.view.is_initialized(&slot.to) {
            return !self.fleet.is_lost(self.view, &slot.to);
        }
        !is_short(&slot.pod, &self.bookings.room(self.view, &slot.to).unbooked)
            && self.accepts(&slot.to, &slot.pod)
            && !self.is_crowded(slot)
    }

    /// Whether siblings that no plan foresaw have made the slot's machine a bad place for its pod.
    pub fn is_crowded(self, slot: &Slot) -> bool {
        slot.is_joined && !self.wishes(&slot.pod).likes_company_on(&slot.to)
    }

    /// The best machine for a pod that was meant for, or is on, the machine `near`.
    pub fn best_near(self, pod: &Pod, near: &MachineId) -> Option<MachineId> {
        let (ranked, wishes) = (self.rank_by_room(pod, self.machines_like(pod, near)), self.wishes(pod));
        ranked.into_iter().find(|id| self.accepts(id, pod) && wishes.allows(id, near))
    }

    /// Every machine that could take the pod but for its required topology, best first.
    pub fn anywhere(self, pod: &'a Pod) -> impl Iterator<Item = MachineId> {
        let (ranked, wishes) = (self.rank_by_room(pod, self.staying()), self.wishes(pod));
        let planned = self.bookings.slot_for(&pod.key).map(|slot| slot.to.clone());
        let near = planned.or_else(|| self.view.host_of(pod)).unwrap_or_default();
        ranked.into_iter().filter(move |id| self.accepts(id, pod) && wishes.allows(id, &near))
    }

    /// Up to `most` machines other than `near` with spare room for the pod.
    pub fn spare_near(self, pod: &Pod, near: &MachineId, most: usize) -> Vec<MachineId> {
        let (requests, wishes) = (self.bookings.needs(self.view, pod), self.wishes(pod));
        let roomy = self.machines_like(pod, near).filter(|id| requests.fits(&self.bookings.room(self.view, id).spare));
        roomy.filter(|id| self.accepts(id, pod) && wishes.allows(id, near)).take(most).collect()
    }

    /// Whether a pod that is meant for `from` may go to `to` instead, if it fits.
    pub fn may_swap(self, pod: &Pod, from: &MachineId, to: &MachineId) -> bool {
        self.keeps_topology(pod, from, to) && self.accepts(to, pod) && self.wishes(pod).allows(to, from)
    }

    /// Tenon's `PreferNoSchedule` taints, if they would drive this new pod to a worse place. In kube-scheduler's scores
    /// a taint outweighs any one preference.
    pub fn overbearing_taints(self, pod: &Pod) -> Vec<Taint> {
        let hints = keys::HINTS.map(|key| Taint::new(key, Effect::PreferNoSchedule));
        let is_avoided = |taints: &[Taint]| taints.iter().any(|taint| hints.contains(taint));
        let nodes = || self.view.cluster().nodes().values();
        if !nodes().any(|node| is_avoided(&node.taints)) {
            return Vec::new();
        }
        let roomy = nodes().map(|node| (self.view.id_of_node(node), &**node));
        let roomy = roomy.filter(|(id, _)| pod.shape.requests.fits(&self.bookings.room(self.view, id).unbooked));
        let (avoided, open): (Vec<_>, Vec<_>) = roomy.partition(|(_, node)| is_avoided(&node.taints));
        let suits = |id: &MachineId| self.suits(id, pod);
        // With no other node to go to, the taints decide nothing.
        let is_overborne = open.iter().any(|(id, _)| suits(id)) && self.wishes(pod).prefers(&avoided, &open, suits);
        if is_overborne { hints.into() } else { Vec::new() }
    }

    /// Whether the machine stays, is ready, and suits the pod in everything but room and wider topology.
    pub fn accepts(self, id: &MachineId, pod: &Pod) -> bool {
        !self.fleet.is_source(id) && self.suits(id, pod) && karpenter::claim_on(self.view, id).is_none()
    }

    /// Whether the machine would accept the pod if no later step drained it.
    pub fn suits(self, id: &MachineId, pod: &Pod) -> bool {
        let Some(node) = self.view.node(id) else { return false };
        let bound = self.view.cluster().pods_on(&node.name).filter(|other| other.phase != Phase::Finished);
        let neighbours = bound.chain(self.bookings.inbound(id).map(|(_, slot)| &slot.pod));
        let neighbours = neighbours.filter(|other| other.key != pod.key);
        (node.ready && !node.cordoned && self.view.is_initialized(id) && !self.fleet.is_leaving(self.view, id))
            && tenon_check::takes_beside(self.view.cluster(), pod, node, neighbours)
    }

    fn rank_by_room(self, pod: &Pod, candidates: impl Iterator<Item = MachineId>) -> Vec<MachineId> {
        let requests = &self.bookings.needs(self.view, pod);
        let mut ranked = Vec::new();
        for id in candidates {
            let room = self.bookings.room(self.view, &id);
            if requests.fits(&room.unbooked) {
                // The tightest spare room keeps large holes for large pods; failing that, the least overdraft.
                let times = times_over(requests, &room.spare);
                ranked.push((if requests.fits(&room.spare) { (false, times) } else { (true, -times) }, id));
            }
        }
        ranked.sort();
        ranked.into_iter().map(|(_, id)| id).collect()
    }

    fn machines_like(self, pod: &Pod, near: &MachineId) -> impl Iterator<Item = MachineId> {
        let is_free = topology_keys(pod).next().is_none();
        self.staying().filter(move |id| id != near && (is_free || self.keeps_topology(pod, near, id)))
    }

    /// The machines that have a node, and that no step is going to drain.
    fn staying(self) -> impl Iterator<Item = MachineId> {
        let ids = self.view.cluster().nodes().values().map(|node| self.view.id_of_node(node));
        ids.filter(|id| !self.fleet.is_source(id))
    }

    /// Whether the machines are alike to the pod's spread, affinity and volumes, so that the plan's reasoning holds.
    fn keeps_topology(self, pod: &Pod, from: &MachineId, to: &MachineId) -> bool {
        let label = |id, key| self.view.node(id).and_then(|node| node.labels.get(key));
        topology_keys(pod).all(|key| self.view.node(from).is_none() || label(from, key) == label(to, key))
    }

    fn wishes(self, pod: &'a Pod) -> Wishes<'a> {
        Wishes::new(self.view, self.bookings, pod)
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
pub(super) fn is_short(pod: &Pod, left: &Resources) -> bool {
    pod.shape.requests.iter().any(|(name, _)| left.get(name) < 0)
}

/// How often the requests fit into `room`, in thousandths.
fn times_over(requests: &Resources, room: &Resources) -> i64 {
    requests.iter().map(|(name, amount)| room.get(name).saturating_mul(1000) / amount).min().unwrap_or(0)
}
