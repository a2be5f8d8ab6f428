//! Holds a replacement at Tenon's scheduling gate until it is nominated, and gets it out whatever comes of that.

use std::collections::BTreeMap;

use tenon_model::{Key, Pod, SignedDuration, Timestamp, keys};

use crate::ids::about_pod;
use crate::outbox::{Outbox, Purpose};
use crate::view::View;
use crate::{Action, Outcome, Target};

/// Unlike the webhook, a gate does not fail open, so a slow nomination is not waited for.
const LONGEST_GATE: SignedDuration = SignedDuration::from_secs(5);
const RETRY: SignedDuration = SignedDuration::from_secs(1);
/// A gate that faults have kept in place for this long is given up, like one whose removal is refused.
const PATIENCE: SignedDuration = SignedDuration::from_secs(20);
/// No pod is gated for this long after such faults.
const REST: SignedDuration = SignedDuration::from_hours(1);
/// The pause when a pod can be neither freed nor deleted.
const SLOW_RETRY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct SchedulingGates {
    gates: BTreeMap<Key, Gate>,
    off_until: Timestamp,
}

/// A pod that has Tenon's scheduling gate.
#[derive(Debug)]
struct Gate {
    pod: Target,
    is_new: bool,
    /// `None` once that has been asked for.
    lift_at: Option<Timestamp>,
    failing_since: Option<Timestamp>,
}

impl SchedulingGates {
    pub(super) fn observe(&mut self, key: &Key, pod: Option<&Pod>, now: Timestamp) {
        match pod.filter(|pod| pod.gates.iter().any(|gate| &**gate == keys::STEERING_GATE)) {
            Some(pod) => {
                let gate = Gate { pod: Target::pod(pod), is_new: true, lift_at: Some(now), failing_since: None };
                self.gates.entry(key.clone()).or_insert(gate);
            }
            None => drop(self.gates.remove(key)),
        }
    }

    /// `nominate` returns whether it has asked for a nomination, which is then waited for.
    pub(super) fn tend(
        &mut self,
        out: &mut Outbox,
        now: Timestamp,
        mut nominate: impl FnMut(&mut Outbox, &Target) -> bool,
    ) {
        for gate in self.gates.values_mut() {
            if std::mem::take(&mut gate.is_new) && nominate(out, &gate.pod) {
                gate.lift_at = Some(now + LONGEST_GATE);
            }
            if gate.lift_at.take_if(|at| out.poll(now, *at)).is_some() {
                gate.lift(out);
            }
        }
    }

    /// Whether gates can be lifted, as far as is known.
    pub(super) fn work(&self, now: Timestamp) -> bool {
        now >= self.off_until
    }

    pub fn lift_all(&self, out: &mut Outbox) {
        self.gates.values().for_each(|gate| gate.lift(out));
    }

    pub fn finish_nomination(&mut self, pod: &Key, now: Timestamp) {
        if let Some(at) = self.gates.get_mut(pod).and_then(|gate| gate.lift_at.as_mut()) {
            *at = now;
        }
    }

    /// A pod whose gate stays has never run, and is deleted so that its controller makes it again without the gate.
    /// Returns whether that has been asked for.
    pub fn finish_lift(&mut self, view: &View, out: &mut Outbox, key: &Key, outcome: &Outcome) -> bool {
        let Some((gate, why)) = self.gates.get_mut(key).zip(outcome.fault()) else { return false };
        let (now, is_refused) = (view.now(), !matches!(outcome, Outcome::Failed(_)));
        out.warn("GateNotLifted", about_pod(key), why);
        if !is_refused && now < *gate.failing_since.get_or_insert(now) + PATIENCE {
            gate.lift_at = Some(now + RETRY);
            return false;
        }
        if self.off_until <= now {
            let message = format!("a scheduling gate cannot be lifted, so pods are steered by affinity alone: {why}");
            out.warn("NominationOff", None, message);
        }
        self.off_until = self.off_until.max(if is_refused { Timestamp::MAX } else { now + REST });
        let owned = view.cluster().pod(key).filter(|pod| pod.owner.is_some());
        match owned {
            Some(pod) => out.send(Purpose::DeleteGatedPod(key.clone()), Action::DeleteGatedPod(Target::pod(pod))),
            None => gate.lift_at = Some(now + SLOW_RETRY),
        }
        owned.is_some()
    }

    /// Returns whether the pod was deleted.
    pub fn finish_deletion(&mut self, out: &mut Outbox, key: &Key, outcome: &Outcome, now: Timestamp) -> bool {
        if let Some(why) = outcome.fault() {
            self.gates.entry(key.clone()).and_modify(|gate| gate.lift_at = Some(now + SLOW_RETRY));
            out.warn("GateNotLifted", about_pod(key), format!("the pod cannot be deleted either: {why}"));
        }
        let is_deleted = matches!(outcome, Outcome::Done(()));
        if is_deleted {
            out.info("GatedPodDeleted", about_pod(key), "it is made again without the gate");
        }
        is_deleted
    }
}

impl Gate {
    fn lift(&self, out: &mut Outbox) {
        out.send(Purpose::LiftGate(self.pod.key.clone()), Action::LiftGate(self.pod.clone()));
    }
}
