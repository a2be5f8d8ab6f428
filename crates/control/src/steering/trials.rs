//! Learns by a dry run whether admission lets Tenon edit a workload's pods, before one of them depends on that.

use std::collections::BTreeMap;

use tenon_model::{Key, Pod, SignedDuration, Timestamp};

use crate::fleet::awaiting_taint;
use crate::ids::{MachineId, about_pod, owner_key};
use crate::outbox::{Outbox, Purpose};
use crate::{Action, Outcome, Target};

const VERDICT_LASTS: SignedDuration = SignedDuration::from_hours(1);

/// The latest trial for each controller of pods.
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

    /// Tries to edit the pod, which must exist, unless another of its controller has been tried lately.
    pub fn begin(&mut self, out: &mut Outbox, pod: &Pod, now: Timestamp) {
        let is_untried = |owner: &Key| self.0.get(owner).is_none_or(|trial| trial.until <= now);
        let Some(owner) = owner_key(pod).filter(is_untried) else { return };
        self.0.retain(|_, trial| now < trial.until);
        self.0.insert(owner.clone(), Trial { is_refused: false, until: now + VERDICT_LASTS });
        let action = Action::TryTolerating(Target::pod(pod), awaiting_taint(&MachineId("trial".into())));
        out.send(Purpose::Trial(owner, pod.key.clone()), action);
    }

    pub fn finish(&mut self, out: &mut Outbox, owner: Key, pod: &Key, outcome: &Outcome) {
        match outcome {
            Outcome::Done(()) => {}
            Outcome::Refused(why) => {
                self.0.entry(owner).and_modify(|trial| trial.is_refused = true);
                let message = format!("Tenon may not edit it, so its workload is steered by affinity alone: {why}");
                out.warn("NotGated", about_pod(pod), message);
            }
            _ => drop(self.0.remove(&owner)),
        }
    }
}
