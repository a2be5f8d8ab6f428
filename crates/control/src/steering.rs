//! Aims replacement pods at their slots, and follows them until they are ready.

use std::sync::Arc;

use tenon_model::{Key, Name, Pod, SignedDuration, Timestamp, keys, score};

use crate::machines::target_value;
use crate::outbox::Errand;
use crate::slots::{Holder, Slot, SlotId, Stage, could_replace};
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

    /// Whether a write to the pod can steer it. Another scheduler may not look at a pending pod again, and may have
    /// its own use for gates and nominations.
    pub(crate) fn may_edit(&self, pod: &Pod) -> bool {
        self.may_steer(pod) && pod.shape.is_steerable()
    }

    /// The slot whose pending replacement this pod is.
    pub(crate) fn awaited_in(&self, pod: &Key) -> Option<SlotId> {
        self.slots.of_pod(pod).filter(|id| self.slots.get(*id).is_some_and(|it| matches!(it.stage, Stage::Pending(_))))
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
        let mut aim = self.aim_at_slot(pod).unwrap_or_default();
        // With those taints tolerated, an aim by affinity alone would have the leaving nodes to beat as well.
        if aim.target.is_none() || aim.gate {
            aim.tolerates = self.overbearing_taints(pod);
        }
        (aim != Aim::default()).then_some(aim)
    }

    fn aim_at_slot(&mut self, pod: &Pod) -> Option<Aim> {
        let open = self.slots.of_workload(pod).filter(|(_, slot)| slot.stage == Stage::Open && !slot.aimed);
        let (id, _) = open.min_by_key(|(_, slot)| self.unlikeness(slot, pod))?;
        self.webhook.known_until = self.now + PROOF_LASTS;
        self.slots.update(id, |slot| slot.aimed = true);
        let is_usable = self.fit_slot(id, pod);
        let (old, to) = self.slots.get(id).map(|slot| (slot.pod.clone(), slot.to.clone()))?;
        let ignores_released = self.surges.is_running(&old.key);
        if !is_usable {
            return Some(Aim { ignores_released, ..Aim::default() });
        }
        let (gate, nodes) = (self.may_gate(pod), self.cluster.nodes().len());
        self.slots.update(id, |slot| slot.gated = gate);
        let is_sampled = score::sample_size(nodes) < nodes;
        let spare = if is_sampled && !gate { self.spare_room_for(&old, &to, FALLBACKS) } else { Vec::new() };
        let label = |id: &Name| self.node_of(id)?.labels.get(keys::STEERING_TARGET).cloned();
        let (target, fallbacks) =
            (Some(target_value(&to, self.node_of(&to)?)), spare.iter().filter_map(label).collect());
        Some(Aim { target, fallbacks, gate, ignores_released, tolerates: Vec::new() })
    }

    /// Mends the slot for the replacement as it has turned out. Returns whether to send it there.
    fn fit_slot(&mut self, id: SlotId, pod: &Pod) -> bool {
        let Some(Slot { pod: old, to, holder, .. }) = self.slots.get(id).cloned() else { return false };
        let is_larger = !pod.shape.requests.fits(&self.needs(&old));
        self.sizes.learn(&old, pod, self.now);
        if is_larger {
            // Its siblings' slots have grown too, and the later steps were planned without that.
            self.slots.rooms.clear();
            self.steps.doubt_all();
        }
        if self.is_slot_sound(id) || self.repair(id) {
            return true;
        }
        if let Holder::Step(step) = holder
            && is_larger
        {
            self.undo_step(step, &format!("the replacement for {} is larger than its room on {to}", old.key));
            self.drop_plan();
            self.slots.remove(id);
            return false;
        }
        // The room may only be promised to pods that have not moved yet.
        !self.is_crowded(id)
    }

    /// Orders the slots that a pod could fill, the likeliest first. An eviction that has not shown yet may be refused.
    fn unlikeness(&self, slot: &Slot, pod: &Pod) -> impl Ord + use<> {
        let is_there = |known: &Arc<Pod>| known.uid == slot.pod.uid && known.is_active() && known.owner.is_some();
        let is_unconfirmed = self.cluster.pod(&slot.pod.key).is_some_and(is_there);
        (slot.pod.key != pod.key, slot.pod.shape != pod.shape, slot.pod.labels != pod.labels, is_unconfirmed)
    }

    /// A pod has been bound. If no plan sent it there, the siblings that are to follow may have to go elsewhere.
    fn note_arrival(&mut self, pod: &Pod) {
        let Some(machine) = pod.node.as_ref().map(|node| self.id_of(node)) else { return };
        let own = self.slots.of_pod(&pod.key);
        if own.and_then(|id| self.slots.get(id)).is_some_and(|slot| slot.to == machine) {
            return;
        }
        let siblings = self.slots.inbound(&machine).filter(|(_, slot)| slot.pod.workload() == pod.workload());
        for id in siblings.map(|(id, _)| id).collect::<Vec<_>>() {
            self.slots.update(id, |slot| slot.is_joined = true);
        }
    }

    /// Updates the slot that a pod's change concerns. Returns whether a plan had foreseen the change.
    pub(crate) fn follow_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) -> bool {
        let active = new.filter(|pod| pod.is_active());
        if let Some(pod) = active.filter(|pod| pod.node.is_some() && old.is_none_or(|old| old.node.is_none())) {
            self.note_arrival(pod);
        }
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
        let likeliest = open.min_by_key(|(_, slot)| (slot.pod.key != pod.key, !slot.aimed, self.unlikeness(slot, pod)));
        let Some((id, slot)) = likeliest else { return };
        // A later webhook may have enlarged it, or Tenon's may not have been asked.
        if !pod.shape.requests.fits(&self.needs(&slot.pod)) {
            self.fit_slot(id, pod);
        }
        self.slots.update(id, |slot| (slot.stage, slot.since) = (Stage::Pending(pod.key.clone()), self.now));
        self.surges.pair(id, &pod.key);
    }

    fn land(&mut self, id: SlotId, pod: &Pod, machine: &Name) {
        let Some(Slot { to: mut planned, pod: old, gated, .. }) = self.slots.get(id).cloned() else { return };
        // Where siblings are interchangeable, taking another's slot is no miss: the workload ends up as planned.
        let is_twin = |slot: &Slot| slot.is_airborne() && slot.pod.shape == old.shape && could_replace(&old, &slot.pod);
        let twin = self.slots.inbound(machine).find(|(_, slot)| is_twin(slot)).map(|(id, _)| id);
        if let Some(twin) = twin.filter(|_| planned != *machine) {
            self.slots.update(twin, |slot| {
                std::mem::swap(&mut slot.to, &mut planned);
                slot.is_joined = false;
            });
        }
        self.slots.update(id, |slot| (slot.stage, slot.since) = (Stage::Landed(pod.key.clone()), self.now));
        // A pod that was not ready before says nothing about the move.
        if pod.ready || !old.ready {
            self.slots.remove(id);
        }
        if gated && self.config.steering == Steering::Auto && self.nominations.count(planned == *machine) {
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
