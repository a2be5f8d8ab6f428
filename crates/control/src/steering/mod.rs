//! The means by which a new pod is brought to its slot: the webhook's aim, a scheduling gate and a nomination.

mod gates;
mod nominations;
#[cfg(test)]
mod tests;
mod trials;
mod webhook;

use tenon_model::{Key, Pod, Request, SchedulingPolicy, Taint, keys, score};

use self::gates::SchedulingGates;
use self::nominations::Nominations;
use self::trials::Trials;
use self::webhook::Webhook;
use crate::bookings::{Bookings, Seating};
use crate::fleet::{Fleet, target_value};
use crate::ids::MachineId;
use crate::outbox::Outbox;
use crate::view::View;
use crate::{Aim, Outcome, Steering};

/// With half of the nodes in kube-scheduler's sample, one of so many fallbacks nearly always is.
const FALLBACKS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct PodSteering {
    webhook: Webhook,
    gates: SchedulingGates,
    nominations: Nominations,
    trials: Trials,
    /// The moved pods that have landed where they were aimed, and elsewhere.
    hits: usize,
    misses: usize,
}

impl PodSteering {
    pub fn observe_pod(&mut self, view: &View, key: &Key, pod: Option<&Pod>) {
        // Only these modes come with the right to write a pod's status.
        let may_withdraw = matches!(view.config().steering, Steering::Auto | Steering::Nominate);
        if let Some(pod) = pod.filter(|pod| may_withdraw && may_edit(view, pod) && view.is_unschedulable(pod)) {
            self.nominations.adopt(pod);
        }
        self.gates.observe(key, pod, view.now());
    }

    /// Nominates the pods that have come with the gate, and lifts it.
    pub fn tend_gates(&mut self, view: &View, out: &mut Outbox, bookings: &Bookings) {
        self.gates.tend(out, view.now(), |out, pod| self.nominations.nominate(view, out, bookings, pod));
    }

    /// Follows the slots that steps have booked or given up. A step books seconds before it evicts, which leaves time
    /// for a trial.
    pub fn follow_bookings(&mut self, view: &View, out: &mut Outbox, bookings: &mut Bookings) {
        for pod in bookings.take_newly_booked() {
            if self.is_on(view) && self.may_gate(view, &pod) {
                self.trials.begin(out, &pod, view.now());
            }
        }
        self.nominations.withdraw_stale(view, out, bookings);
    }

    /// Has the webhook probed, unless [`Self::is_on`] rests on recent proof. Returns whether it does.
    pub fn prove(&mut self, view: &View, out: &mut Outbox) -> bool {
        view.config().steering == Steering::Off || self.webhook.prove(out, view.now())
    }

    /// Returns whether steering has turned on or off.
    pub fn finish_probe(&mut self, view: &View, out: &mut Outbox, outcome: &Outcome) -> bool {
        self.webhook.finish_probe(out, outcome, view.now())
    }

    pub fn note_webhook_call(&mut self, view: &View) {
        self.webhook.note_call(view.now());
    }

    pub fn finish_trial(&mut self, out: &mut Outbox, owner: Key, pod: &Key, outcome: &Outcome) {
        self.trials.finish(out, owner, pod, outcome);
    }

    pub fn gates_mut(&mut self) -> &mut SchedulingGates {
        &mut self.gates
    }

    /// Has the machine labelled, so that pods can be aimed at it.
    pub fn make_target(&self, view: &View, fleet: &mut Fleet, id: &MachineId) {
        if self.is_on(view) {
            fleet.make_target(view, id);
        }
    }

    /// Has the machine labelled, and returns whether pods can be sent to the machine now.
    pub fn prepare(&self, view: &View, fleet: &mut Fleet, id: &MachineId) -> bool {
        self.make_target(view, fleet, id);
        view.is_initialized(id)
            && view.node(id).is_some_and(|node| {
                node.taints.iter().all(|taint| &*taint.key != keys::AWAITING_PODS)
                    && (!self.is_on(view) || node.labels.get(keys::STEERING_TARGET).is_some())
            })
    }

    /// The taints that a new pod is to tolerate, lest they override its own preferences.
    pub fn tolerations(&mut self, view: &View, out: &mut Outbox, seating: Seating, pod: &Pod) -> Vec<Taint> {
        let taints = if self.trials.has_failed(pod, view.now()) { Vec::new() } else { seating.overbearing_taints(pod) };
        // A policy that forbids the tolerations would fail the creation, but then not the controller's next attempt.
        if let Some(sibling) = view.replicas().siblings(pod).next().filter(|_| !taints.is_empty()) {
            self.trials.begin(out, sibling, view.now());
        }
        taints
    }

    pub fn count_landing(&mut self, view: &View, out: &mut Outbox, was_gated: bool, is_hit: bool) {
        *if is_hit { &mut self.hits } else { &mut self.misses } += 1;
        if was_gated && view.config().steering == Steering::Auto && self.nominations.count(is_hit) {
            let message = "kube-scheduler does not follow nominations, so pods are steered by affinity alone";
            out.warn("NominationOff", None, message);
        }
    }

    /// How many moved pods have landed as planned, and how many have not.
    pub fn landings(&self) -> (usize, usize) {
        (self.hits, self.misses)
    }

    pub fn is_on(&self, view: &View) -> bool {
        view.config().steering != Steering::Off && self.webhook.is_reachable()
    }

    /// Whether the webhook would aim this pod's replacement.
    pub fn reaches(&self, view: &View, pod: &Pod) -> bool {
        self.is_on(view) && may_steer(view, pod)
    }

    /// What sends `new`, which replaces `old`, to the machine.
    pub fn aim(&self, view: &View, seating: Seating, old: &Pod, new: &Pod, to: &MachineId) -> Option<Aim> {
        let (gate, nodes) = (self.may_gate(view, new), view.cluster().nodes().len());
        let is_sampled = score::sample_size(nodes) < nodes;
        let spare = if is_sampled && !gate { seating.spare_near(old, to, FALLBACKS) } else { Vec::new() };
        let fallbacks = spare.iter().filter_map(|id| view.node(id)?.labels.get(keys::STEERING_TARGET).cloned());
        Some(Aim {
            target: Some(target_value(to, view.node(to)?)),
            fallbacks: fallbacks.collect(),
            gate,
            ..Aim::default()
        })
    }

    /// A request for a plan or a check, as steering and the configuration stand.
    pub fn request(&self, view: &View) -> Request {
        let (mut request, config) = (Request::new(view.now()), view.config());
        request.overrides = config.overrides.clone();
        request.steering = self.is_on(view);
        request.is_routine = true;
        request.spot_to_spot = config.spot_to_spot;
        request.scheduling = SchedulingPolicy {
            ignores_preferences: config.ignores_preferences,
            relaxes_min_values: config.relaxes_min_values,
            default_spreads: config.default_spreads.clone(),
        };
        request
    }

    /// Whether the pod's replacement is to be gated and nominated.
    fn may_gate(&self, view: &View, pod: &Pod) -> bool {
        let is_wanted = match view.config().steering {
            Steering::Auto => !self.nominations.have_failed(),
            chosen => chosen == Steering::Nominate,
        };
        // The way out of a gate that stays is a deletion, which a Job counts as a failure.
        is_wanted
            && self.gates.work(view.now())
            && may_edit(view, pod)
            && !pod.shape.runs_once
            && !self.trials.has_failed(pod, view.now())
    }
}

pub(crate) fn may_steer(view: &View, pod: &Pod) -> bool {
    &*pod.key.namespace != "kube-system" && pod.key.namespace != view.config().namespace
}

/// Whether a write to the pod can steer it. Another scheduler may not look at a pending pod again, and may have
/// its own use for gates and nominations.
pub(crate) fn may_edit(view: &View, pod: &Pod) -> bool {
    may_steer(view, pod) && pod.shape.is_steerable()
}
