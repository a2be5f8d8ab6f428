//! Keeps new pods off the nodes that are worth removing, so that they empty while their pods hold them.
//!
//! A soft taint does that wherever another node has room. Where none has, one Job after another would land on the node
//! and hold it for ever. Such a node is *closed* by a hard taint, so that the next Job gets a node of its own size. It
//! opens again as soon as that would leave a pod or a DaemonSet without a place.

use std::collections::BTreeMap;

use tenon_model::{DaemonSet, Effect, Kept, Pod, SignedDuration, Timestamp, keys};

use crate::fleet::Fleet;
use crate::ids::{MachineId, about_node};
use crate::outbox::Outbox;
use crate::pending::Pending;
use crate::replanner::Replanner;
use crate::view::View;

/// How often closed nodes are looked at.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
/// A pod whose new node has not come after this long may have a closed one.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(3);
/// A node that had to be opened stays open for this long.
const STAYS_OPEN: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct Pins {
    all: BTreeMap<MachineId, Pin>,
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
    pub fn has(&self, machine: &MachineId) -> bool {
        self.all.contains_key(machine)
    }

    /// Work that cannot resume has come to the machine. Returns whether that calls for a plan.
    pub fn observe_work(&mut self, machine: &MachineId, now: Timestamp) -> bool {
        let open = self.all.get_mut(machine).filter(|pin| matches!(pin, Pin::Soft(until) if *until <= now));
        open.map(|pin| *pin = Pin::Breached(now)).is_some()
    }

    /// Pins the nodes that the latest plan finds worth removing, and no others.
    pub fn follow(&mut self, view: &View, out: &mut Outbox, fleet: &mut Fleet, replanner: &Replanner, kept: &[Kept]) {
        let mut before = std::mem::take(&mut self.all);
        for kept in kept.iter().filter(|kept| kept.worth_removing) {
            let (id, subject) = (view.id_of(&kept.node), about_node(&kept.node));
            let pin = match before.remove(&id) {
                None => {
                    out.info(
                        "Pinned",
                        subject,
                        format!("it is worth removing, so new pods avoid it: {}", kept.hold.message),
                    );
                    Pin::Soft(view.now())
                }
                Some(Pin::Breached(at)) if replanner.has_planned_since(at) => {
                    out.info(
                        "Closed",
                        subject,
                        "new work keeps coming to it, so it takes only pods that get no other node",
                    );
                    Pin::Closed
                }
                Some(pin) => pin,
            };
            fleet.pin(&id, Some(if pin == Pin::Closed { Effect::NoSchedule } else { Effect::PreferNoSchedule }));
            self.all.insert(id, pin);
        }
        before.keys().for_each(|id| fleet.pin(id, None));
    }

    pub fn clear(&mut self, fleet: &mut Fleet) {
        std::mem::take(&mut self.all).keys().for_each(|id| fleet.pin(id, None));
    }

    /// Opens the closed nodes that a pod or a DaemonSet waits for.
    pub fn review(&mut self, view: &View, out: &mut Outbox, fleet: &mut Fleet, pending: &Pending) {
        let now = view.now();
        if !self.all.values().any(|pin| *pin == Pin::Closed) || !out.poll(now, self.next_review) {
            return;
        }
        self.next_review = now + REVIEW_INTERVAL;
        out.wake_at(self.next_review);
        for (id, pin) in self.all.iter_mut().filter(|(_, pin)| **pin == Pin::Closed) {
            let Some(waiter) = waiter_for(view, pending, id) else { continue };
            *pin = Pin::Soft(now + STAYS_OPEN);
            fleet.pin(id, Some(Effect::PreferNoSchedule));
            out.wake_at(now);
            out.info("Opened", about_node(&view.name_of(id)), format!("{waiter} needs it"));
        }
    }
}

/// A pod or DaemonSet that only the hard taint keeps off the machine, and that has nowhere else to go.
fn waiter_for(view: &View, pending: &Pending, id: &MachineId) -> Option<String> {
    let mut machine = view.machine(id)?;
    machine.taints.retain(|taint| &*taint.key != keys::PINNED);
    let mut room = machine.allocatable.clone();
    machine.pods.iter().for_each(|pod| room -= &pod.shape.requests);
    let is_late = |pod: &Pod| pod.created_at.is_none_or(|at| at.duration_until(view.now()) >= LONGEST_WAIT);
    let pod = view.cluster().unbound_pods().find(|pod| {
        (pod.unschedulable && pod.is_active())
            && (pod.is_node_bound() || is_late(pod) || pending.is_hopeless(pod, view.now()))
            && pod.shape.requests.fits(&room)
            && pod.shape.placement.admits(machine.name, &machine.labels, &machine.taints)
    });
    let is_missing = |set: &&DaemonSet| set.is_missing_from(&machine);
    let set = || view.cluster().daemon_sets.values().find(is_missing).map(|set| format!("DaemonSet {}", set.key));
    pod.map(|pod| pod.key.to_string()).or_else(set)
}
