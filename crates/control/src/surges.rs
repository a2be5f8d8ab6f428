//! `startBeforeStop`: releases a pod from its ReplicaSet, and evicts it once the replacement is ready.
//!
//! A released pod keeps the labels that Services and PodDisruptionBudgets select it by. If anything goes wrong, a crash
//! included, it is handed back, and its ReplicaSet removes whichever pod is then one too many.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_check::Replay;
use tenon_model::{Key, Kind, Name, Pod, SignedDuration, Timestamp, keys};

use crate::outbox::{Errand, back_off};
use crate::slots::{Slot, SlotId, StepId};
use crate::{Action, Controller, Outcome, Target};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// How long the watch may take to show a write.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(5);
/// How long a pod whose replacement is ready may wait for its PodDisruptionBudget.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

/// By the key of the old pod.
#[derive(Debug, Default)]
pub(crate) struct Surges(BTreeMap<Key, Surge>);

#[derive(Debug)]
struct Surge {
    pod: Target,
    revision: Name,
    /// `None` if the pod is to be handed back.
    run: Option<Run>,
    is_writing: bool,
    failures: u32,
    not_before: Timestamp,
}

#[derive(Clone, Debug)]
struct Run {
    /// The pod before it was released.
    old: Arc<Pod>,
    step: StepId,
    pool: Name,
    slot: SlotId,
    min_ready: SignedDuration,
    replacement: Option<Key>,
    ready_since: Option<Timestamp>,
    is_evicted: bool,
}

/// Which write a surge waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SurgeWrite {
    Release,
    Evict,
    Readopt,
}

impl Surges {
    /// Whether the pod is released, and goes once its replacement is ready.
    pub fn is_running(&self, pod: &Key) -> bool {
        self.0.get(pod).is_some_and(|surge| surge.run.is_some())
    }

    pub fn running(&self) -> impl Iterator<Item = &Key> {
        self.0.iter().filter(|(_, surge)| surge.run.is_some()).map(|(key, _)| key)
    }

    /// The pods of a pool that are released and not evicted yet.
    pub fn due(&self, pool: &Name) -> impl Iterator<Item = &Arc<Pod>> {
        self.runs().filter(move |run| run.pool == *pool && !run.is_evicted).map(|run| &run.old)
    }

    pub fn pair(&mut self, slot: SlotId, replacement: &Key) {
        let mut runs = self.0.values_mut().filter_map(|surge| surge.run.as_mut());
        if let Some(run) = runs.find(|run| run.slot == slot) {
            run.replacement = Some(replacement.clone());
        }
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.values().filter_map(|surge| surge.run.as_ref())
    }
}

impl Surge {
    fn new(pod: &Pod, revision: &Name, run: Option<Run>, now: Timestamp) -> Self {
        let (pod, revision) = (Target::new(pod.key.clone(), &pod.uid), revision.clone());
        Self { pod, revision, is_writing: run.is_some(), run, failures: 0, not_before: now }
    }
}

impl Controller {
    /// Whether the pod's replacement is to start before the pod stops.
    pub(crate) fn starts_first(&self, pod: &Pod, pool: &Name) -> bool {
        !self.cluster.deployments.is_empty()
            && self.settings(pool).start_before_stop == Some(true)
            && self.cluster.surging_deployment(pod).is_some()
    }

    /// Releases the pod of a sound slot, unless its Deployment may not surge further now.
    pub(crate) fn try_releasing(&mut self, id: SlotId, step: StepId, pod: &Arc<Pod>) -> Result<bool, String> {
        let deployment = self.cluster.surging_deployment(pod).zip(pod.labels.get(keys::POD_TEMPLATE_HASH));
        let Some(((deployment, revision), pool)) = deployment.zip(self.steps.get(step).map(|step| step.pool.clone()))
        else {
            return Ok(false);
        };
        let (min_ready, siblings) = (deployment.min_ready, self.surges.runs().filter(|run| run.old.owner == pod.owner));
        if siblings.count() >= deployment.surge() as usize
            || self.surges.0.contains_key(&pod.key)
            || !self.make_way(id, pod)?
        {
            return Ok(false);
        }
        let (old, replacement, ready_since) = (pod.clone(), None, None);
        let run = Run { old, step, pool, slot: id, min_ready, replacement, ready_since, is_evicted: false };
        let surge = Surge::new(pod, revision, Some(run), self.now);
        let action = Action::Release(surge.pod.clone(), revision.clone());
        self.out.send(Errand::Surge(pod.key.clone(), SurgeWrite::Release), action);
        self.surges.0.insert(pod.key.clone(), surge);
        Ok(true)
    }

    /// Plans count on the old pod being gone. The webhook hides it from the replacement's spread, but without the
    /// webhook, or by its anti-affinity, it may turn the replacement away. Returns whether the slot can be used now.
    fn make_way(&mut self, id: SlotId, pod: &Pod) -> Result<bool, String> {
        let Some(to) = self.slots.get(id).map(|slot| slot.to.clone()) else { return Ok(false) };
        if (pod.shape.spreads.is_empty() || (self.is_steering() && self.may_steer(pod)))
            && pod.shape.anti_affinity.iter().all(|term| &*term.topology_key == keys::HOSTNAME)
        {
            return Ok(true);
        }
        let candidates: Vec<Name> = [to.clone()].into_iter().chain(self.rooms_anywhere(pod)).collect();
        let replay = Replay::new(&self.cluster);
        let found = candidates.into_iter().find(|id| replay.verdict(pod, &self.name_of(id)).is_ok());
        let other = found.ok_or_else(|| format!("no node takes a replacement for {} while it runs", pod.key))?;
        if other != to {
            self.slots.update(id, |slot| slot.to = other.clone());
            self.relieve(&other, &to);
        }
        Ok(self.awaits_pods(&other))
    }

    pub(crate) fn track_release(&mut self, key: &Key, pod: Option<&Arc<Pod>>) {
        let (active, known) = (pod.filter(|pod| pod.is_active()), self.surges.0.get(key));
        match (active.and_then(|pod| Some((pod, pod.released_from()?))), known) {
            (Some((pod, revision)), None) => {
                drop(self.surges.0.insert(key.clone(), Surge::new(pod, revision, None, self.now)))
            }
            (None, Some(_)) if active.is_none() => drop(self.surges.0.remove(key)),
            _ => {}
        }
    }

    pub(crate) fn tend_surges(&mut self) {
        for key in self.surges.0.keys().cloned().collect::<Vec<_>>() {
            let Some(surge) = self.surges.0.get(&key).filter(|surge| !surge.is_writing) else { continue };
            if !self.out.is_due(self.now, surge.not_before) {
                continue;
            }
            let (write, action) = match surge.run.clone() {
                None => (SurgeWrite::Readopt, Action::Readopt(surge.pod.clone(), surge.revision.clone())),
                Some(run) => {
                    let action = Action::Evict(surge.pod.clone());
                    match self.is_replaced(&key, &run) {
                        Ok(true) => self.count_eviction(&run.pool, &run.old),
                        Ok(false) => continue,
                        Err(why) => {
                            self.call_off(&key, &why);
                            continue;
                        }
                    }
                    (SurgeWrite::Evict, action)
                }
            };
            self.surges.0.entry(key.clone()).and_modify(|surge| surge.is_writing = true);
            self.out.send(Errand::Surge(key, write), action);
        }
    }

    /// Whether the old pod can go now, or why it must not at all.
    fn is_replaced(&mut self, key: &Key, run: &Run) -> Result<bool, String> {
        if run.is_evicted {
            return Ok(false);
        }
        if self.cluster.pod(key).is_some_and(|pod| pod.is_protected(self.now)) {
            return Err(format!("{key} may not be disrupted"));
        }
        let replacement = run.replacement.as_ref().and_then(|key| self.cluster.pod(key));
        let is_ready = replacement.is_some_and(|pod| pod.ready && pod.is_active());
        let since = is_ready.then(|| run.ready_since.unwrap_or(self.now));
        self.update_run(key, |run| run.ready_since = since);
        match since.map(|since| since + run.min_ready) {
            Some(available) if available + PATIENCE <= self.now => Err(format!("the eviction of {key} is not allowed")),
            Some(available) => Ok(self.out.is_due(self.now, available)),
            None if self.slots.get(run.slot).is_some() => Ok(false),
            None => Err(format!("{key} got no ready replacement")),
        }
    }

    pub(crate) fn finish_surge_write(&mut self, key: &Key, write: SurgeWrite, outcome: &Outcome) {
        let Some(surge) = self.surges.0.get_mut(key) else { return };
        surge.is_writing = false;
        surge.failures = if outcome.fault().is_some() { surge.failures + 1 } else { 0 };
        surge.not_before = self.now + back_off(FIRST_RETRY, surge.failures, LONGEST_RETRY);
        match (write, outcome.fault(), surge.run.clone()) {
            (SurgeWrite::Release, Some(why), _) => self.call_off(key, &format!("{key} could not be released: {why}")),
            (SurgeWrite::Evict, None, Some(run)) => {
                self.update_run(key, |run| run.is_evicted = true);
                self.steps.update(run.step, |step| step.since = self.now);
            }
            (SurgeWrite::Evict, Some(_), Some(run)) if !matches!(outcome, Outcome::Failed(_)) => {
                self.uncount_eviction(&run.pool, &run.old);
            }
            (SurgeWrite::Readopt, Some(why), _) => {
                self.out.warn("NotHandedBack", Some((Kind::Pod, key.clone())), why.to_owned())
            }
            // Until the watch shows it, the pod would be taken for one that nobody looks after.
            (SurgeWrite::Readopt, None, _)
                if self.cluster.pod(key).is_some_and(|pod| pod.released_from().is_some()) =>
            {
                self.surges.0.entry(key.clone()).and_modify(|surge| surge.not_before = self.now + WATCH_LAG);
            }
            (SurgeWrite::Readopt, None, _) => drop(self.surges.0.remove(key)),
            _ => {}
        }
    }

    /// Hands back every released pod, since nobody would be there to finish.
    pub(crate) fn hand_back_all(&mut self) {
        for (key, surge) in &self.surges.0 {
            let action = Action::Readopt(surge.pod.clone(), surge.revision.clone());
            self.out.send(Errand::Surge(key.clone(), SurgeWrite::Readopt), action);
        }
    }

    fn call_off(&mut self, key: &Key, why: &str) {
        let Some(run) = self.surges.0.get_mut(key).and_then(|surge| surge.run.take()) else { return };
        self.slots.remove(run.slot);
        self.undo_step(run.step, why);
        self.out.wake_at(self.now);
    }

    fn update_run(&mut self, key: &Key, change: impl FnOnce(&mut Run)) {
        if let Some(run) = self.surges.0.get_mut(key).and_then(|surge| surge.run.as_mut()) {
            change(run);
        }
    }

    /// Whether the slot's pod has yet to be evicted.
    pub(crate) fn is_yet_to_go(&self, slot: &Slot) -> bool {
        !slot.is_evicted()
            || self.surges.0.get(&slot.pod.key).and_then(|s| s.run.as_ref()).is_some_and(|run| !run.is_evicted)
    }
}
