//! Learns by a dry run whether admission lets Tenon edit a workload's pods, before one of them depends on that.

use std::collections::BTreeMap;

use tenon_model::{Key, Kind, Pod, SignedDuration, Timestamp};

use crate::machines::awaiting_taint;
use crate::outbox::Errand;
use crate::{Action, Controller, Outcome, Target};

const VERDICT_LASTS: SignedDuration = SignedDuration::from_hours(1);

/// By the pods' controller.
#[derive(Debug, Default)]
pub(crate) struct Trials(BTreeMap<Key, Trial>);

#[derive(Debug)]
struct Trial {
    is_refused: bool,
    until: Timestamp,
}

impl Trials {
    pub fn has_failed(&self, pod: &Pod, now: Timestamp) -> bool {
        let trial = owner_key(pod).and_then(|owner| self.0.get(&owner));
        trial.is_some_and(|trial| trial.is_refused && now < trial.until)
    }

    /// Returns the pod's controller, unless that has been tried lately.
    fn begin(&mut self, pod: &Pod, now: Timestamp) -> Option<Key> {
        let owner = owner_key(pod).filter(|owner| self.0.get(owner).is_none_or(|trial| trial.until <= now))?;
        self.0.retain(|_, trial| now < trial.until);
        self.0.insert(owner.clone(), Trial { is_refused: false, until: now + VERDICT_LASTS });
        Some(owner)
    }
}

impl Controller {
    /// A step books its slots seconds before it evicts, which leaves time for the answer.
    pub(crate) fn try_booked_workloads(&mut self) {
        for pod in self.slots.take_newly_booked() {
            if self.is_steering() && self.may_gate(&pod) {
                self.try_editing(&pod);
            }
        }
    }

    /// The pod must exist.
    pub(crate) fn try_editing(&mut self, pod: &Pod) {
        if let Some(owner) = self.trials.begin(pod, self.now) {
            let action = Action::TryTolerating(Target::new(pod.key.clone(), &pod.uid), awaiting_taint(&"trial".into()));
            self.out.send(Errand::Trial(owner, pod.key.clone()), action);
        }
    }

    pub(crate) fn finish_trial(&mut self, owner: Key, pod: Key, outcome: &Outcome) {
        match outcome {
            Outcome::Done => {}
            Outcome::Refused(why) => {
                self.trials.0.entry(owner).and_modify(|trial| trial.is_refused = true);
                let message = format!("Tenon may not edit it, so its workload is steered by affinity alone: {why}");
                self.out.warn("NotGated", Some((Kind::Pod, pod)), message);
            }
            _ => drop(self.trials.0.remove(&owner)),
        }
    }
}

pub(crate) fn owner_key(pod: &Pod) -> Option<Key> {
    Some(Key::new(pod.key.namespace.clone(), pod.owner.as_ref()?.name.clone()))
}
