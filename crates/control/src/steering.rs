//! Aims replacement pods at their slots, and follows them until they are ready.

use std::sync::Arc;

use tenon_model::{Name, Pod, SignedDuration, Timestamp, keys, score};

use crate::gates::Nominations;
use crate::machines::target_value;
use crate::outbox::Errand;
use crate::slots::{Holder, Slot, SlotId, Stage};
use crate::{Action, Aim, Controller, Fact, Outcome, Steering};

/// How long a call of the webhook, or a failed probe, stands for its state.
const PROOF_LASTS: SignedDuration = SignedDuration::from_mins(1);
/// The API server takes a moment to learn of a webhook that has just been registered.
const PROBE_ATTEMPTS: u32 = 4;
const PROBE_RETRY: SignedDuration = SignedDuration::from_secs(1);
/// With half of the nodes in kube-scheduler's sample, one of these nearly always is.
const FALLBACKS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Webhook {
    known_until: Timestamp,
    is_unreachable: bool,
    probing: bool,
    failed_probes: u32,
    next_probe: Timestamp,
    pub tally: Tally,
    nominations: Nominations,
}

/// What became of evicted pods since the start.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub hits: usize,
    pub misses: usize,
    pub repairs: usize,
}

impl Controller {
    pub(crate) fn is_steering(&self) -> bool {
        self.config.steering != Steering::Off && !self.webhook.is_unreachable
    }

    pub(crate) fn may_steer(&self, pod: &Pod) -> bool {
        &*pod.key.namespace != "kube-system" && pod.key.namespace != self.config.namespace
    }

    /// Whether [`Self::is_steering`] rests on recent proof. If not, it is being fetched.
    pub(crate) fn knows_steering(&mut self) -> bool {
        if self.config.steering == Steering::Off || self.now < self.webhook.known_until {
            return true;
        }
        if !self.webhook.probing && self.out.is_due(self.now, self.webhook.next_probe) {
            self.webhook.probing = true;
            self.out.send(Errand::Probe, Action::ProbeWebhook);
        }
        false
    }

    pub(crate) fn finish_probe(&mut self, outcome: &Outcome) {
        let (webhook, is_unreachable) = (&mut self.webhook, !matches!(outcome, Outcome::Done));
        self.steps.poke();
        webhook.probing = false;
        webhook.failed_probes = if is_unreachable { webhook.failed_probes.saturating_add(1) } else { 0 };
        if (1..PROBE_ATTEMPTS).contains(&webhook.failed_probes) {
            webhook.next_probe = self.now + PROBE_RETRY;
            return;
        }
        webhook.known_until = self.now + PROOF_LASTS;
        if std::mem::replace(&mut webhook.is_unreachable, is_unreachable) == is_unreachable {
            return;
        }
        self.drop_plan();
        self.steps.doubt_all();
        if is_unreachable {
            let why = outcome.fault().unwrap_or("no answer");
            let message = format!(
                "the API server does not reach the webhook, so only drains that need no steering are made: {why}"
            );
            self.out.warn("SteeringOff", None, message);
        } else {
            self.out.info("SteeringOn", None, "the API server reaches the webhook again".to_owned());
        }
    }

    pub(crate) fn aim(&mut self, pod: &Pod) -> Option<Aim> {
        if !self.is_steering() || !self.may_steer(pod) || pod.node.is_some() {
            return None;
        }
        let open = self.slots.of_workload(pod).filter(|(_, slot)| slot.stage == Stage::Open && !slot.aimed);
        let (id, _) = open.min_by_key(|(_, slot)| slot.pod.shape != pod.shape)?;
        self.webhook.known_until = self.now + PROOF_LASTS;
        if !self.is_slot_sound(id) {
            self.repair(id);
        }
        self.slots.update(id, |slot| slot.aimed = true);
        let (old, to) = self.slots.get(id).map(|slot| (slot.pod.clone(), slot.to.clone()))?;
        let nodes = self.cluster.nodes().len();
        let is_sampled = score::sample_size(nodes) < nodes;
        let gate = match self.config.steering {
            Steering::Auto => is_sampled && !self.webhook.nominations.have_failed(),
            chosen => chosen == Steering::Nominate,
        };
        self.slots.update(id, |slot| slot.gated = gate);
        let spare = if is_sampled && !gate { self.spare_room_for(&old, &to, FALLBACKS) } else { Vec::new() };
        let label = |id: &Name| self.node_of(id)?.labels.get(keys::STEERING_TARGET).cloned();
        Some(Aim {
            target: target_value(&to, self.node_of(&to)?),
            fallbacks: spare.iter().filter_map(label).collect(),
            gate,
            ignores_released: self.surges.is_running(&old.key),
        })
    }

    /// Updates the slot that a pod's change concerns. Returns whether a plan had foreseen the change.
    pub(crate) fn follow_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) -> bool {
        let active = new.filter(|pod| pod.is_active());
        let Some(id) = new.or(old).and_then(|pod| self.slots.of_pod(&pod.key)) else { return false };
        let Some(slot) = self.slots.get(id).cloned() else { return false };
        let landed = active.and_then(|pod| pod.node.as_ref()).map(|node| self.id_of(node));
        self.steps.poke();
        match (slot.holder, &slot.stage, active) {
            (_, Stage::Open, _) => self.slots.update(id, |slot| slot.since = self.now),
            (_, _, None) => {
                self.slots.remove(id);
                return false;
            }
            (Holder::Batch(batch), ..) => {
                if let Some(batch) = self.provisioning.batches.get_mut(&batch) {
                    batch.last_activity = self.now;
                    batch.hits += usize::from(landed.as_ref() == Some(&slot.to));
                    batch.misses += usize::from(landed.as_ref().is_some_and(|machine| *machine != slot.to));
                }
                if landed.is_some() {
                    self.slots.remove(id);
                }
            }
            (_, Stage::Pending(_), Some(pod)) => {
                if let Some(machine) = landed {
                    self.land(id, pod, &machine);
                }
            }
            (_, Stage::Landed(_), Some(pod)) if pod.ready => drop(self.slots.remove(id)),
            _ => {}
        }
        true
    }

    /// Takes a new pod for the replacement of an evicted one. Pods appear in about the order of their admission.
    pub(crate) fn pair(&mut self, pod: &Pod) {
        let open = self.slots.of_workload(pod).filter(|(_, slot)| slot.stage == Stage::Open);
        if let Some((id, _)) = open.min_by_key(|(_, slot)| (!slot.aimed, slot.pod.shape != pod.shape)) {
            self.slots.update(id, |slot| (slot.stage, slot.since) = (Stage::Pending(pod.key.clone()), self.now));
            self.surges.pair(id, &pod.key);
        }
    }

    fn land(&mut self, id: SlotId, pod: &Pod, machine: &Name) {
        let Some(Slot { to: mut planned, pod: old, gated, .. }) = self.slots.get(id).cloned() else { return };
        // Siblings are interchangeable, so taking another's slot is no miss.
        let is_twin = |slot: &Slot| slot.is_airborne() && slot.to == *machine && slot.pod.shape == old.shape;
        let twin = self.slots.of_workload(pod).find(|(_, slot)| is_twin(slot)).map(|(id, _)| id);
        if let Some(twin) = twin.filter(|_| planned != *machine) {
            self.slots.update(twin, |slot| std::mem::swap(&mut slot.to, &mut planned));
        }
        self.slots.update(id, |slot| (slot.stage, slot.since) = (Stage::Landed(pod.key.clone()), self.now));
        // A pod that was not ready before says nothing about the move.
        if pod.ready || !old.ready {
            self.slots.remove(id);
        }
        if gated && self.config.steering == Steering::Auto && self.webhook.nominations.count(planned == *machine) {
            let message = "kube-scheduler does not follow nominations, so pods are steered by affinity alone";
            self.out.warn("NominationOff", None, message.to_owned());
        }
        self.out.facts.push_back(Fact::Landed { as_planned: planned == *machine });
        if planned == *machine {
            self.webhook.tally.hits += 1;
            return;
        }
        self.webhook.tally.misses += 1;
        self.relieve(machine, &planned);
    }
}
