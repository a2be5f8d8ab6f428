//! Holds a replacement at Tenon's scheduling gate until it is nominated, and gets it out whatever comes of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Key, Kind, Pod, SignedDuration, Timestamp, keys};

use crate::outbox::Errand;
use crate::slots::Stage;
use crate::{Action, Controller, Outcome, Steering, Target};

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
pub(crate) struct Gating {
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

impl Gating {
    fn lift_at(&mut self, pod: &Key, at: Timestamp) {
        self.gates.entry(pod.clone()).and_modify(|gate| gate.lift_at = Some(at));
    }
}

impl Controller {
    /// Whether the pod's replacement is to be gated and nominated.
    pub(crate) fn may_gate(&self, pod: &Pod) -> bool {
        let is_wanted = match self.config.steering {
            Steering::Auto => !self.nominations.have_failed(),
            chosen => chosen == Steering::Nominate,
        };
        // The way out of a gate that stays is a deletion, which a Job counts as a failure.
        is_wanted
            && self.now >= self.gating.off_until
            && self.may_edit(pod)
            && !pod.shape.runs_once
            && !self.trials.has_failed(pod, self.now)
    }

    pub(crate) fn track_gate(&mut self, key: &Key, pod: Option<&Arc<Pod>>) {
        match pod.filter(|pod| pod.gates.iter().any(|gate| &**gate == keys::STEERING_GATE)) {
            Some(pod) => {
                let pod = Target::new(key.clone(), &pod.uid);
                let gate = Gate { pod, is_new: true, lift_at: Some(self.now), failing_since: None };
                self.gating.gates.entry(key.clone()).or_insert(gate);
            }
            None => drop(self.gating.gates.remove(key)),
        }
    }

    pub(crate) fn tend_gates(&mut self) {
        let mut gates = std::mem::take(&mut self.gating.gates);
        for (key, gate) in &mut gates {
            if std::mem::take(&mut gate.is_new) && self.nominate(&gate.pod) {
                gate.lift_at = Some(self.now + LONGEST_GATE);
            }
            if gate.lift_at.take_if(|at| self.out.is_due(self.now, *at)).is_some() {
                self.out.send(Errand::LiftGate(key.clone()), Action::LiftGate(gate.pod.clone()));
            }
        }
        self.gating.gates = gates;
    }

    pub(crate) fn lift_all_gates(&mut self) {
        for (key, gate) in &self.gating.gates {
            self.out.send(Errand::LiftGate(key.clone()), Action::LiftGate(gate.pod.clone()));
        }
    }

    pub(crate) fn finish_nomination(&mut self, pod: &Key) {
        if let Some(at) = self.gating.gates.get_mut(pod).and_then(|gate| gate.lift_at.as_mut()) {
            *at = self.now;
        }
    }

    pub(crate) fn finish_lift(&mut self, pod: &Key, outcome: &Outcome) {
        let Some((gate, why)) = self.gating.gates.get_mut(pod).zip(outcome.fault()) else { return };
        let (now, is_refused) = (self.now, !matches!(outcome, Outcome::Failed(_)));
        self.out.warn("GateNotLifted", Some((Kind::Pod, pod.clone())), why.to_owned());
        if !is_refused && now < *gate.failing_since.get_or_insert(now) + PATIENCE {
            return self.gating.lift_at(pod, now + RETRY);
        }
        if self.gating.off_until <= now {
            let message = format!("a scheduling gate cannot be lifted, so pods are steered by affinity alone: {why}");
            self.out.warn("NominationOff", None, message);
        }
        self.gating.off_until = self.gating.off_until.max(if is_refused { Timestamp::MAX } else { now + REST });
        self.discard(pod);
    }

    /// Deletes a gated pod, which has never run, so that its controller makes it again without the gate.
    fn discard(&mut self, key: &Key) {
        let Some(pod) = self.cluster.pod(key).filter(|pod| pod.owner.is_some()).cloned() else {
            return self.gating.lift_at(key, self.now + SLOW_RETRY);
        };
        if let Some(id) = self.awaited_in(key) {
            self.slots.update(id, |slot| {
                (slot.stage, slot.since, slot.aimed, slot.gated) = (Stage::Open, self.now, false, false);
            });
        }
        self.out.send(Errand::Discard(key.clone()), Action::DeleteGatedPod(Target::new(key.clone(), &pod.uid)));
    }

    pub(crate) fn finish_discarding(&mut self, key: &Key, outcome: &Outcome) {
        let subject = Some((Kind::Pod, key.clone()));
        if let Outcome::Done = outcome {
            return self.out.info("GatedPodDeleted", subject, "it is made again without the gate".to_owned());
        }
        if let Some(why) = outcome.fault() {
            self.gating.lift_at(key, self.now + SLOW_RETRY);
            self.out.warn("GateNotLifted", subject, format!("the pod cannot be deleted either: {why}"));
        }
        // It is the replacement after all, as when a lift that seemed to fail has worked.
        let is_unpaired = self.awaited_in(key).is_none();
        if let Some(pod) = self.cluster.pod(key).filter(|pod| pod.is_active() && is_unpaired).cloned() {
            self.pair(&pod);
            self.follow_pod(Some(&pod), Some(&pod));
        }
    }
}
