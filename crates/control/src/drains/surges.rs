//! `startBeforeStop`: releases a pod from its ReplicaSet, and evicts it once the replacement is ready.
//!
//! A released pod keeps the labels that Services and PodDisruptionBudgets select it by. If anything goes wrong, a crash
//! included, it is handed back, and its ReplicaSet removes whichever pod is then one too many.
//!
//! A quota or an admission policy may keep a replacement from running beside its pod. For a day after that, such a
//! Deployment's pods are evicted as others are where their node must go, and are not moved to save money.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Cluster, DisruptionReason, Key, Name, Pod, Settings, SignedDuration, Strategy, Timestamp, keys};

use super::steps::{Step, Steps};
use crate::bookings::Bookings;
use crate::ids::{MachineId, PoolName, SlotId, StepId, about_pod};
use crate::outbox::{Outbox, Purpose, SurgeWrite};
use crate::retry::{BackOff, Retry};
use crate::state::pod_key;
use crate::view::View;
use crate::{Action, NodePoolState, Outcome, Target};

const RETRY: BackOff = BackOff::seconds(1, 10);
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

#[derive(Debug, Default)]
pub(super) struct Surges {
    /// The released pods, and those that are being handed back.
    released: BTreeMap<Key, Released>,
    /// When a surge last failed, by pool and by Deployment as `namespace/name`.
    failed: BTreeMap<PoolName, BTreeMap<String, Timestamp>>,
}

#[derive(Debug)]
struct Released {
    pod: Target,
    revision: Name,
    /// `None` if the pod is to be handed back.
    surge: Option<Surge>,
    is_writing: bool,
    retry: Retry,
}

#[derive(Clone, Debug)]
pub(super) struct Surge {
    /// The pod before it was released.
    pub old: Arc<Pod>,
    pub step: StepId,
    pub pool: PoolName,
    pub reason: DisruptionReason,
    pub slot: SlotId,
    revision: Name,
    min_ready: SignedDuration,
    is_released: bool,
    replacement: Option<Key>,
    ready_since: Option<Timestamp>,
    is_evicted: bool,
}

/// What has become of a surge.
pub(super) enum Progress {
    /// The old pod's eviction has been asked for.
    Evicting,
    Evicted,
    NotEvicted {
        may_have_happened: bool,
        refusal: Option<String>,
    },
    /// The pod must stay for now.
    CalledOff(String),
    /// The pod's Deployment cannot surge.
    Impossible(String),
}

impl Surges {
    /// A released pod that no surge accounts for, as after a crash, is handed back.
    pub fn observe(&mut self, key: &Key, pod: Option<&Arc<Pod>>) {
        let Some(pod) = pod.filter(|pod| pod.is_active()) else { return drop(self.released.remove(key)) };
        if let Some(revision) = pod.released_from() {
            self.released.entry(key.clone()).or_insert_with(|| Released::new(pod, revision.clone(), None));
        }
    }

    /// The pod's surge, unless its Deployment may not surge further now.
    pub fn propose(&self, view: &View, pod: &Arc<Pod>, slot: SlotId, id: StepId, step: &Step) -> Option<Surge> {
        let (deployment, revision) =
            view.cluster().surging_deployment(pod).zip(pod.labels.get(keys::POD_TEMPLATE_HASH))?;
        let siblings = self.surges().filter(|surge| surge.old.owner == pod.owner).count();
        (siblings < deployment.surge() as usize && !self.released.contains_key(&pod.key)).then(|| Surge {
            old: pod.clone(),
            step: id,
            pool: step.pool.clone(),
            reason: step.reason,
            slot,
            revision: revision.clone(),
            min_ready: deployment.min_ready,
            is_released: false,
            replacement: None,
            ready_since: None,
            is_evicted: false,
        })
    }

    pub fn begin(&mut self, out: &mut Outbox, surge: Surge) {
        let pod = surge.old.clone();
        let mut released = Released::new(&pod, surge.revision.clone(), Some(surge));
        released.write(out, SurgeWrite::Release);
        self.released.insert(pod.key.clone(), released);
    }

    pub fn pair(&mut self, slot: SlotId, replacement: &Key) {
        let mut surges = self.released.values_mut().filter_map(|released| released.surge.as_mut());
        if let Some(surge) = surges.find(|surge| surge.slot == slot) {
            surge.replacement = Some(replacement.clone());
        }
    }

    /// Makes the write that is due for the pod.
    pub fn tend(
        &mut self,
        view: &View,
        out: &mut Outbox,
        bookings: &Bookings,
        steps: &Steps,
        key: &Key,
    ) -> Option<(Surge, Progress)> {
        let released =
            self.released.get_mut(key).filter(|it| !it.is_writing && out.poll(view.now(), it.retry.due()))?;
        let (write, progress) = match &mut released.surge {
            None => (SurgeWrite::Readopt, None),
            // A new sibling is no proof of the release, since the Deployment may have grown.
            Some(surge) if !surge.is_released && !is_seen_released(view, key) => {
                if steps.get(surge.step).is_none() {
                    return Some((surge.clone(), Progress::CalledOff("its step has ended".to_owned())));
                }
                (SurgeWrite::Release, None)
            }
            Some(surge) => match surge.poll_replacement(view, out, bookings) {
                Ok(true) => (SurgeWrite::Evict, Some((surge.clone(), Progress::Evicting))),
                Ok(false) => return None,
                Err(why) => return Some((surge.clone(), Progress::CalledOff(why))),
            },
        };
        released.write(out, write);
        progress
    }

    pub fn finish(
        &mut self,
        view: &View,
        out: &mut Outbox,
        key: &Key,
        write: SurgeWrite,
        outcome: &Outcome,
    ) -> Option<(Surge, Progress)> {
        let (released, now, fault) = (self.released.get_mut(key)?, view.now(), outcome.fault());
        let is_unclear = matches!(outcome, Outcome::Failed(_));
        released.is_writing = false;
        match fault {
            Some(_) => drop(released.retry.fail(now, RETRY)),
            None => released.retry = Retry::at(now + RETRY.after(0)),
        }
        if write == SurgeWrite::Readopt {
            match fault {
                Some(why) => out.warn("NotHandedBack", about_pod(key), why),
                // Until the watch shows it, the pod would be taken for one that nobody looks after.
                None if is_seen_released(view, key) => {
                    released.retry = Retry::at(now + WATCH_LAG);
                }
                None => drop(self.released.remove(key)),
            }
            return None;
        }
        let surge = released.surge.as_mut()?;
        let progress = match (write, fault) {
            (SurgeWrite::Release, None) => {
                surge.is_released = true;
                return None;
            }
            (SurgeWrite::Release, _) if is_unclear && released.retry.failures < RELEASE_ATTEMPTS => return None,
            (SurgeWrite::Release, Some(why)) => {
                let end = if is_unclear { Progress::CalledOff } else { Progress::Impossible };
                end(format!("{key} could not be released: {why}"))
            }
            (_, None) => {
                surge.is_evicted = true;
                Progress::Evicted
            }
            (_, Some(why)) => {
                let refusal =
                    matches!(outcome, Outcome::Refused(_)).then(|| format!("the eviction of {key} was refused: {why}"));
                Progress::NotEvicted { may_have_happened: is_unclear, refusal }
            }
        };
        Some((surge.clone(), progress))
    }

    pub fn hand_back(&mut self, key: &Key) {
        self.released.entry(key.clone()).and_modify(|released| released.surge = None);
    }

    /// Hands back every released pod at once, since nobody would be there to finish.
    pub fn hand_back_all(&mut self, out: &mut Outbox) {
        self.released.values_mut().for_each(|released| released.write(out, SurgeWrite::Readopt));
    }

    pub fn note_failure(&mut self, out: &mut Outbox, surge: &Surge, why: &str, now: Timestamp) {
        let (deployment, failed) = (deployment_of(&surge.old), self.failed.entry(surge.pool.clone()).or_default());
        failed.retain(|_, at| *at + FAILURE_LASTS > now);
        let oldest = failed.iter().min_by_key(|(_, at)| **at).map(|(name, _)| name.clone());
        oldest.filter(|_| failed.len() >= MOST_FAILED_SURGES).and_then(|name| failed.remove(&name));
        if failed.insert(deployment.to_string(), now).is_none() {
            let message = format!(
                "{why}. For a day, the pods of Deployment {deployment} are evicted without start before stop where \
                 their node must be replaced, and are not moved to save money"
            );
            out.warn("StartBeforeStopFailed", about_pod(&surge.old.key), message);
        }
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.failed.insert(pool.clone(), state.failed_surges.clone());
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.failed_surges = self.failed.get(pool).cloned().unwrap_or_default();
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.failed.retain(|pool, _| view.pool(pool).is_some());
    }

    /// The pods that are released, or are being handed back.
    pub fn pods(&self) -> Vec<Key> {
        self.released.keys().cloned().collect()
    }

    pub fn surges(&self) -> impl Iterator<Item = &Surge> {
        self.released.values().filter_map(|released| released.surge.as_ref())
    }

    /// Whether the pod is released, and goes once its replacement is ready.
    pub fn is_running(&self, pod: &Key) -> bool {
        self.get(pod).is_some()
    }

    /// Whether the pod is released, and not evicted yet.
    pub fn is_due(&self, pod: &Key) -> bool {
        self.get(pod).is_some_and(|surge| !surge.is_evicted)
    }

    pub fn count_due(&self, pool: &PoolName) -> usize {
        self.surges().filter(|surge| surge.pool == *pool && !surge.is_evicted).count()
    }

    /// Whether a pod of the node is released, and is to be its ReplicaSet's again.
    pub fn hands_back_on(&self, view: &View, node: &Name) -> bool {
        let is_handed_back = |pod: &Pod| self.released.get(&pod.key).is_some_and(|released| released.surge.is_none());
        !self.released.is_empty()
            && view.cluster().pods_on(node).any(|pod| pod.released_from().is_some() && is_handed_back(pod))
    }

    /// The pod's surge, if its Deployment lacks the replacement.
    pub fn unreplaced(&self, view: &View, pod: &Key) -> Option<Surge> {
        let surge = self.get(pod)?;
        let wanted = view.cluster().deployments.get(&deployment_of(&surge.old))?.replicas as usize;
        (view.replicas().siblings(&surge.old).count() < wanted).then(|| surge.clone())
    }

    /// Whether the pod's replacement is to start before the pod stops, or why the pod must stay.
    pub fn starts_first(&self, view: &View, pod: &Pod, settings: &Settings, step: &Step) -> Result<bool, String> {
        let is_wanted = view.cluster().surging_deployment(pod).is_some() && view.rules().starts_first(pod, settings);
        match is_wanted && self.failures(view.now()).any(|(key, _)| key == deployment_of(pod)) {
            true if step.is_for_saving() => Err(format!("no replacement can start beside {}", pod.key)),
            has_failed => Ok(is_wanted && !has_failed),
        }
    }

    /// Has plans and the checker take the Deployments whose surges failed for ones that cannot surge.
    pub fn project_failures(&self, future: &mut Cluster, now: Timestamp) {
        for (key, _) in self.failures(now) {
            future.deployments.entry(key).and_modify(|it| Arc::make_mut(it).strategy = Strategy::Recreate);
        }
    }

    /// The machines with a pod that would have to start first and cannot, and when the first of them is tried again.
    pub fn machines_held(&self, view: &View) -> (BTreeSet<MachineId>, Option<Timestamp>) {
        let failed: BTreeMap<Key, Timestamp> = self.failures(view.now()).collect();
        let (rules, mut held) = (view.rules(), BTreeSet::new());
        for node in view.cluster().nodes().values().filter(|_| !failed.is_empty()) {
            let Some(settings) = PoolName::among(&node.labels).map(|pool| view.settings(&pool)) else { continue };
            let is_stuck =
                |pod: &Arc<Pod>| failed.contains_key(&deployment_of(pod)) && rules.starts_first(pod, &settings);
            held.extend(view.cluster().pods_on(&node.name).any(is_stuck).then(|| view.id_of_node(node)));
        }
        (held, failed.into_values().min())
    }

    fn get(&self, pod: &Key) -> Option<&Surge> {
        self.released.get(pod)?.surge.as_ref()
    }

    /// The Deployments whose pods are not released for now, and until when.
    fn failures(&self, now: Timestamp) -> impl Iterator<Item = (Key, Timestamp)> {
        let failed = self.failed.values().flatten().map(|(name, at)| (pod_key(name), *at + FAILURE_LASTS));
        failed.filter(move |(_, end)| *end > now)
    }
}

impl Released {
    fn new(pod: &Pod, revision: Name, surge: Option<Surge>) -> Self {
        Self { pod: Target::pod(pod), revision, surge, is_writing: false, retry: Retry::default() }
    }

    fn write(&mut self, out: &mut Outbox, write: SurgeWrite) {
        let action = match write {
            SurgeWrite::Release => Action::Release(self.pod.clone(), self.revision.clone()),
            SurgeWrite::Evict => Action::Evict(self.pod.clone()),
            SurgeWrite::Readopt => Action::Readopt(self.pod.clone(), self.revision.clone()),
        };
        self.is_writing = true;
        out.send(Purpose::Surge(self.pod.key.clone(), write), action);
    }
}

impl Surge {
    /// Whether the old pod can go now, or why it must not at all.
    fn poll_replacement(&mut self, view: &View, out: &mut Outbox, bookings: &Bookings) -> Result<bool, String> {
        let (cluster, now, key) = (view.cluster(), view.now(), &self.old.key);
        if self.is_evicted {
            return Ok(false);
        }
        // Policies select the pod by the owner that it had.
        let as_owned = |pod: &Pod| Pod { protection: pod.protection, ..Pod::clone(&self.old) };
        if cluster.pod(key).is_some_and(|pod| cluster.is_protected(&as_owned(pod), self.reason, now)) {
            return Err(format!("{key} may not be disrupted"));
        }
        let replacement = self.replacement.as_ref().and_then(|key| cluster.pod(key));
        let is_ready = replacement.is_some_and(|pod| pod.ready && pod.is_active());
        self.ready_since = is_ready.then(|| self.ready_since.unwrap_or(now));
        match self.ready_since.map(|since| since + self.min_ready) {
            Some(available) if available + PATIENCE <= now => Err(format!("the eviction of {key} is not allowed")),
            Some(available) => Ok(out.poll(now, available)),
            None if bookings.get(self.slot).is_some() => Ok(false),
            None => Err(format!("{key} got no ready replacement")),
        }
    }
}

fn is_seen_released(view: &View, pod: &Key) -> bool {
    view.cluster().pod(pod).is_some_and(|pod| pod.released_from().is_some())
}

fn deployment_of(pod: &Pod) -> Key {
    Key::new(pod.key.namespace.clone(), pod.workload().name)
}
