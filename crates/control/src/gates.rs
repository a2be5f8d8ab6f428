//! Nominates gated pods to their nodes, and lifts the gate whatever comes of that.

use std::sync::Arc;

use tenon_model::{Key, Kind, Pod, SignedDuration, Timestamp, keys};

use crate::outbox::Errand;
use crate::{Action, Controller, Outcome, Target};

/// Unlike the webhook, a gate does not fail open, so a slow nomination is not waited for.
const LONGEST_GATE: SignedDuration = SignedDuration::from_secs(5);
const RETRY: SignedDuration = SignedDuration::from_secs(1);

/// Kubernetes does not promise that nominations are followed. They are given up when so many more miss than hit.
const MOST_MISSES: u32 = 50;

/// By how many the recent misses of nominated pods outnumber the hits.
#[derive(Debug, Default)]
pub(crate) struct Nominations(u32);

impl Nominations {
    pub fn have_failed(&self) -> bool {
        self.0 >= MOST_MISSES
    }

    /// Counts a landing. Returns whether nominations are given up on it.
    pub fn count(&mut self, is_hit: bool) -> bool {
        if self.have_failed() {
            return false;
        }
        self.0 = self.0.saturating_add_signed(if is_hit { -1 } else { 1 });
        self.have_failed()
    }
}

/// A pod that has Tenon's scheduling gate.
#[derive(Debug)]
pub(crate) struct Gate {
    pod: Target,
    is_new: bool,
    /// `None` once that has been asked for.
    lift_at: Option<Timestamp>,
}

impl Controller {
    pub(crate) fn track_gate(&mut self, key: &Key, pod: Option<&Arc<Pod>>) {
        match pod.filter(|pod| pod.gates.iter().any(|gate| &**gate == keys::STEERING_GATE)) {
            Some(pod) => {
                let gate = Gate { pod: Target::new(key.clone(), &pod.uid), is_new: true, lift_at: Some(self.now) };
                self.gates.entry(key.clone()).or_insert(gate);
            }
            None => drop(self.gates.remove(key)),
        }
    }

    pub(crate) fn tend_gates(&mut self) {
        let mut gates = std::mem::take(&mut self.gates);
        for (key, gate) in &mut gates {
            let is_free = || self.cluster.pod(key).is_some_and(|pod| pod.nominated_node.is_none());
            if std::mem::take(&mut gate.is_new)
                && let Some(slot) = self.slots.of_pod(key).and_then(|id| self.slots.get(id)).filter(|_| is_free())
            {
                gate.lift_at = Some(self.now + LONGEST_GATE);
                self.out
                    .send(Errand::Nominate(key.clone()), Action::Nominate(gate.pod.clone(), self.name_of(&slot.to)));
            }
            if gate.lift_at.take_if(|at| self.out.is_due(self.now, *at)).is_some() {
                self.out.send(Errand::LiftGate(key.clone()), Action::LiftGate(gate.pod.clone()));
            }
        }
        self.gates = gates;
    }

    pub(crate) fn lift_all_gates(&mut self) {
        for (key, gate) in &self.gates {
            self.out.send(Errand::LiftGate(key.clone()), Action::LiftGate(gate.pod.clone()));
        }
    }

    pub(crate) fn finish_nomination(&mut self, pod: &Key) {
        if let Some(at) = self.gates.get_mut(pod).and_then(|gate| gate.lift_at.as_mut()) {
            *at = self.now;
        }
    }

    pub(crate) fn finish_lift(&mut self, pod: &Key, outcome: &Outcome) {
        if let Some((gate, why)) = self.gates.get_mut(pod).zip(outcome.fault()) {
            gate.lift_at = Some(self.now + RETRY);
            self.out.warn("GateNotLifted", Some((Kind::Pod, pod.clone())), why.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nominations_are_given_up_once_and_only_when_most_miss() {
        let given_up = |hit_every: u32| {
            let mut nominations = Nominations::default();
            (0..1000).filter(|at| nominations.count(at % hit_every == 0)).count()
        };
        assert_eq!([1, 2, 4].map(given_up), [0, 0, 1]);
    }
}
