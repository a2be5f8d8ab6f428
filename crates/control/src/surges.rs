//! `startBeforeStop`: releases a pod from its ReplicaSet, and evicts it once the replacement is ready.
//!
//! A released pod keeps the labels that Services and PodDisruptionBudgets select it by. If anything goes wrong, a crash
//! included, it is handed back, and its ReplicaSet removes whichever pod is then one too many.
//!
//! A quota or an admission policy may keep a replacement from running beside its pod. For a day after that, such a
//! Deployment's pods are evicted as others are where their node must go, and are not moved to save money.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_check::Replay;
use tenon_model::{
    Cluster, DisruptionReason, DisruptionRules, Key, Kind, Name, Pod, Settings, SignedDuration, Strategy, Timestamp,
    keys,
};

use crate::outbox::{Errand, back_off};
use crate::slots::{Slot, SlotId, Stage, StepId};
use crate::state::pod_key;
use crate::{Action, Controller, Outcome, Target};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// How long the watch may take to show a write.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(5);
/// How long a pod whose replacement is ready may wait for its PodDisruptionBudget.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);
/// A release that gets no clear answer is tried so many times.
const RELEASE_ATTEMPTS: u32 = 4;
/// How long a Deployment whose surge failed is not released again.
const FAILURE_LASTS: SignedDuration = SignedDuration::from_hours(24);
/// A pool's state remembers only the latest so many of those.
const MOST_FAILED_SURGES: usize = 500;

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
    reason: DisruptionReason,
    slot: SlotId,
    is_released: bool,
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

    /// Whether one of these pods is released, and is to be its ReplicaSet's again.
    pub fn hands_back_any<'a>(&self, mut pods: impl Iterator<Item = &'a Arc<Pod>>) -> bool {
        let is_handed_back = |pod: &Pod| self.0.get(&pod.key).is_some_and(|surge| surge.run.is_none());
        !self.0.is_empty() && pods.any(|pod| pod.released_from().is_some() && is_handed_back(pod))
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
    /// Whether the pod's replacement is to start before the pod stops, or why the pod must stay.
    pub(crate) fn starts_first(
        &self,
        pod: &Pod,
        settings: &Settings,
        reason: DisruptionReason,
    ) -> Result<bool, String> {
        let is_wanted = self.cluster.surging_deployment(pod).is_some()
            && DisruptionRules::new(&self.cluster, self.now).starts_first(pod, settings);
        match is_wanted && self.failed_surges().any(|(key, _)| key == deployment_of(pod)) {
            true if reason != DisruptionReason::Drifted => Err(format!("no replacement can start beside {}", pod.key)),
            has_failed => Ok(is_wanted && !has_failed),
        }
    }

    /// The Deployments whose pods are not released for now, and until when.
    fn failed_surges(&self) -> impl Iterator<Item = (Key, Timestamp)> {
        let failed = self.paces.values().flat_map(|pace| &pace.state.failed_surges);
        failed.map(|(name, at)| (pod_key(name), *at + FAILURE_LASTS)).filter(|(_, end)| *end > self.now)
    }

    /// Has plans and the checker take those Deployments for ones that cannot surge.
    pub(crate) fn rule_out_failed_surges(&self, future: &mut Cluster) {
        for (key, _) in self.failed_surges() {
            future.deployments.entry(key).and_modify(|it| Arc::make_mut(it).strategy = Strategy::Recreate);
        }
    }

    /// The machines with a pod that would have to start first and cannot, and when the first of them is tried again.
    pub(crate) fn machines_unable_to_surge(&self) -> (BTreeSet<Name>, Option<Timestamp>) {
        let failed: BTreeMap<Key, Timestamp> = self.failed_surges().collect();
        let (rules, mut held) = (DisruptionRules::new(&self.cluster, self.now), BTreeSet::new());
        for node in self.cluster.nodes().values().filter(|_| !failed.is_empty()) {
            let Some(settings) = node.labels.get(keys::NODE_POOL).map(|pool| self.settings(pool)) else { continue };
            let is_stuck =
                |pod: &Arc<Pod>| failed.contains_key(&deployment_of(pod)) && rules.starts_first(pod, &settings);
            held.extend(self.cluster.pods_on(&node.name).any(is_stuck).then(|| self.id_of(&node.name)));
        }
        (held, failed.into_values().min())
    }

    /// Releases the pod of a sound slot, unless its Deployment may not surge further now.
    pub(crate) fn try_releasing(&mut self, id: SlotId, step: StepId, pod: &Arc<Pod>) -> bool {
        let deployment = self.cluster.surging_deployment(pod).zip(pod.labels.get(keys::POD_TEMPLATE_HASH));
        let own = self.steps.get(step).map(|step| (step.pool.clone(), step.reason));
        let Some(((deployment, revision), (pool, reason))) = deployment.zip(own) else { return false };
        let (min_ready, siblings) = (deployment.min_ready, self.surges.runs().filter(|run| run.old.owner == pod.owner));
        if siblings.count() >= deployment.surge() as usize || self.surges.0.contains_key(&pod.key) {
            return false;
        }
        let (old, (replacement, ready_since, is_released, is_evicted)) = (pod.clone(), Default::default());
        let run =
            Run { old, step, pool, reason, slot: id, is_released, min_ready, replacement, ready_since, is_evicted };
        if !self.make_way(id, pod).inspect_err(|why| self.note_failed_surge(&run, why)).unwrap_or(false) {
            return false;
        }
        let surge = Surge::new(pod, revision, Some(run), self.now);
        let action = Action::Release(surge.pod.clone(), revision.clone());
        self.out.send(Errand::Surge(pod.key.clone(), SurgeWrite::Release), action);
        self.surges.0.insert(pod.key.clone(), surge);
        true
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
                Some(run) if !run.is_released && run.replacement.is_none() => {
                    (SurgeWrite::Release, Action::Release(surge.pod.clone(), surge.revision.clone()))
                }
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
        // Policies select the pod by the owner that it had.
        let is_protected = |pod: &Arc<Pod>| {
            self.cluster.is_protected(&Pod { protection: pod.protection, ..Pod::clone(&run.old) }, run.reason, self.now)
        };
        if self.cluster.pod(key).is_some_and(is_protected) {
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
        let may_retry = surge.failures < RELEASE_ATTEMPTS;
        match (write, outcome.fault(), surge.run.clone()) {
            (SurgeWrite::Release, None, _) => self.update_run(key, |run| run.is_released = true),
            (SurgeWrite::Release, Some(why), _) => {
                let why = format!("{key} could not be released: {why}");
                match outcome {
                    Outcome::Failed(_) if may_retry => {}
                    Outcome::Failed(_) => self.call_off(key, &why),
                    _ => self.fall_back(key, &why),
                }
            }
            (SurgeWrite::Evict, None, Some(run)) => {
                self.confirm_eviction(&run.old);
                self.note_eviction(run.pool, key.clone(), Some(run.reason));
                self.update_run(key, |run| run.is_evicted = true);
                self.steps.update(run.step, |step| step.since = self.now);
            }
            (SurgeWrite::Evict, Some(why), Some(run)) => {
                self.doubt_eviction(&run.old, outcome);
                if matches!(outcome, Outcome::Refused(_)) {
                    self.call_off(key, &format!("the eviction of {key} was refused: {why}"));
                }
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

    /// The pod has had no replacement in time. Returns whether it is a released one whose Deployment lacks it.
    pub(crate) fn give_up_unreplaced_surge(&mut self, key: &Key) -> bool {
        let Some(run) = self.surges.0.get(key).and_then(|surge| surge.run.as_ref()) else { return false };
        let wanted = self.cluster.deployments.get(&deployment_of(&run.old)).map_or(0, |it| it.replicas as usize);
        let is_lacking = self.siblings.count_beside(&run.old) < wanted;
        if is_lacking {
            self.fall_back(key, &format!("no replacement was made beside {key}, as when a ResourceQuota is full"));
        }
        is_lacking
    }

    /// The surge cannot work. If the node must go, the pod is handed back and takes its turn to be evicted.
    fn fall_back(&mut self, key: &Key, why: &str) {
        let Some(run) = self.surges.0.get(key).and_then(|surge| surge.run.clone()) else { return };
        self.note_failed_surge(&run, why);
        if run.reason != DisruptionReason::Drifted || self.steps.get(run.step).is_none() {
            return self.call_off(key, why);
        }
        self.surges.0.entry(key.clone()).and_modify(|surge| surge.run = None);
        self.slots.update(run.slot, |slot| slot.stage = Stage::Booked);
        self.steps.update(run.step, |step| {
            step.evicted = step.evicted.saturating_sub(1);
            step.departed.remove(&run.old.uid);
        });
        self.out.wake_at(self.now);
    }

    fn note_failed_surge(&mut self, run: &Run, why: &str) {
        let (deployment, now) = (deployment_of(&run.old), self.now);
        let failed = &mut self.pace(&run.pool).state.failed_surges;
        failed.retain(|_, at| *at + FAILURE_LASTS > now);
        let oldest = failed.iter().min_by_key(|(_, at)| **at).map(|(name, _)| name.clone());
        oldest.filter(|_| failed.len() >= MOST_FAILED_SURGES).and_then(|name| failed.remove(&name));
        if failed.insert(deployment.to_string(), now).is_none() {
            let message = format!(
                "{why}. For a day, the pods of Deployment {deployment} are evicted without start before stop where \
                 their node must be replaced, and are not moved to save money"
            );
            self.out.warn("StartBeforeStopFailed", Some((Kind::Pod, run.old.key.clone())), message);
        }
        // A PodDisruptionBudget may have allowed the move only with a surge.
        self.steps.update(run.step, |step| step.doubted = true);
        if run.reason != DisruptionReason::Drifted {
            self.drop_plan();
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

fn deployment_of(pod: &Pod) -> Key {
    Key::new(pod.key.namespace.clone(), pod.workload().name)
}
