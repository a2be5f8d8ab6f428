//! Keeps new pods off the nodes that are worth removing, so that they empty while their pods hold them.
//!
//! A soft taint does that wherever another node has room. Where none has, one Job after another would land on the node
//! and hold it for ever. Such a node is *closed* by a hard taint, so that the next Job gets a node of its own size. It
//! opens again as soon as that would leave a pod or a DaemonSet without a place.

use std::collections::BTreeMap;

use tenon_model::{DaemonSet, Kept, Kind, Name, Pod, SignedDuration, Timestamp, keys};

use crate::Controller;
use crate::outbox::about;
use crate::siblings::is_hopeless;

/// How often closed nodes are looked at.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
/// A pod whose new node has not come after this long may have a closed one.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(3);
/// A node that had to be opened stays open for this long.
const STAYS_OPEN: SignedDuration = SignedDuration::from_hours(1);

/// By machine.
#[derive(Debug, Default)]
pub(crate) struct Pins {
    all: BTreeMap<Name, Pin>,
    next_review: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pin {
    /// It has the soft taint, and is not closed before this time.
    Soft(Timestamp),
    /// Work that holds it came all the same, at this time. If a later plan still finds it worth removing, it is closed.
    Breached(Timestamp),
    Closed,
}

impl Pins {
    pub fn has(&self, machine: &Name) -> bool {
        self.all.contains_key(machine)
    }

    pub fn is_closed(&self, machine: &Name) -> bool {
        self.all.get(machine) == Some(&Pin::Closed)
    }

    /// Work that cannot resume has come to the machine. Returns whether that calls for a plan.
    pub fn observe_work(&mut self, machine: &Name, now: Timestamp) -> bool {
        let open = self.all.get_mut(machine).filter(|pin| matches!(pin, Pin::Soft(until) if *until <= now));
        open.map(|pin| *pin = Pin::Breached(now)).is_some()
    }
}

impl Controller {
    /// Pins the nodes that the latest plan finds worth removing, and no others.
    pub(crate) fn mark_pinned(&mut self, kept: &[Kept]) {
        let mut before = std::mem::take(&mut self.consolidation.pins.all);
        for kept in kept.iter().filter(|kept| kept.worth_removing) {
            let (id, subject) = (self.id_of(&kept.node), about(Kind::Node, &kept.node));
            let known = before.remove(&id);
            let pin = match known {
                None => {
                    let message = format!("it is worth removing, so new pods avoid it: {}", kept.hold.message);
                    self.out.info("Pinned", subject, message);
                    Pin::Soft(self.now)
                }
                Some(Pin::Breached(at)) if self.consolidation.has_planned_since(at) => {
                    let message = "new work keeps coming to it, so it takes only pods that get no other node";
                    self.out.info("Closed", subject, message.to_owned());
                    Pin::Closed
                }
                Some(pin) => pin,
            };
            if known != Some(pin) {
                self.machines.touch(&id);
            }
            self.consolidation.pins.all.insert(id, pin);
        }
        before.keys().for_each(|id| self.machines.touch(id));
    }

    /// Opens the closed nodes that a pod or a DaemonSet waits for.
    pub(crate) fn review_closed_nodes(&mut self) {
        let own = &mut self.consolidation.pins;
        if !own.all.values().any(|pin| *pin == Pin::Closed) || !self.out.is_due(self.now, own.next_review) {
            return;
        }
        own.next_review = self.now + REVIEW_INTERVAL;
        self.out.wake_at(own.next_review);
        let closed: Vec<Name> = own.all.keys().filter(|id| own.is_closed(id)).cloned().collect();
        for id in closed {
            let Some(waiter) = self.waiter_for(&id) else { continue };
            self.consolidation.pins.all.insert(id.clone(), Pin::Soft(self.now + STAYS_OPEN));
            self.machines.touch(&id);
            self.out.wake_at(self.now);
            self.out.info("Opened", about(Kind::Node, &self.name_of(&id)), format!("{waiter} needs it"));
        }
    }

    /// A pod or DaemonSet that only the hard taint keeps off the machine, and that has nowhere else to go.
    fn waiter_for(&self, id: &Name) -> Option<String> {
        let mut machine = self.cluster.machine(&self.name_of(id))?;
        machine.taints.retain(|taint| &*taint.key != keys::PINNED);
        let mut room = machine.allocatable.clone();
        machine.pods.iter().for_each(|pod| room -= &pod.shape.requests);
        let is_late = |pod: &Pod| pod.created_at.is_none_or(|at| at.duration_until(self.now) >= LONGEST_WAIT);
        let pod = self.cluster.unbound_pods().find(|pod| {
            (pod.unschedulable && pod.is_active())
                && (pod.is_node_bound() || is_late(pod) || is_hopeless(&self.provisioning, pod, self.now))
                && pod.shape.requests.fits(&room)
                && pod.shape.placement.admits(machine.name, &machine.labels, &machine.taints)
        });
        let is_missing = |set: &&DaemonSet| set.is_missing_from(&machine);
        let set = || self.cluster.daemon_sets.values().find(is_missing).map(|set| format!("DaemonSet {}", set.key));
        pod.map(|pod| pod.key.to_string()).or_else(set)
    }
}
