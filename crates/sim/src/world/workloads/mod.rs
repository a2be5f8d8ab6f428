//! The controllers that keep pods in being: of Deployments, ReplicaSets, StatefulSets, Jobs and any other owner.

mod jobs;
mod release;
mod replicas;
mod rollout;
mod surplus;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Deployment, Key, Name, Object, Pod, SignedDuration, Strategy, Timestamp};

pub use self::rollout::{FIRST_HASH, under_replica_set};
use super::World;
use super::agenda::{RateLimit, Task};
use crate::{Error, Options};

const DEPLOYMENT: &str = "Deployment";
const JOB: &str = "Job";
const STATEFUL_SET: &str = "StatefulSet";

pub type WorkloadId = u64;

pub struct Workloads {
    /// Replicas that are wanted but not ready.
    pub missing: u64,
    /// Workloads that want replicas and have none ready.
    pub down: u64,
    outages: BTreeMap<Key, i64>,
    all: BTreeMap<WorkloadId, Workload>,
    /// By name, namespace and kind.
    ids: BTreeMap<(Name, Name, Name), WorkloadId>,
    /// A released pod stays a member: it still serves.
    members: FxHashMap<Key, WorkloadId>,
    dirty: BTreeSet<WorkloadId>,
    /// Those that wait for their turn to create pods.
    line: VecDeque<WorkloadId>,
    is_due: bool,
    limit: RateLimit,
}

#[derive(Default)]
struct Workload {
    key: Key,
    kind: Name,
    replicas: u32,
    strategy: Strategy,
    /// One for each revision, the current one last.
    sets: Vec<PodSet>,
    serving: u32,
    /// How long a Job's pods run, if that is known.
    runs_for: Option<SignedDuration>,
    /// A Job's failed pods since one last finished, and until when they keep it from making another.
    failures: u32,
    rests_until: Timestamp,
    /// Whether its pods run once, as a Job's do, whatever its kind.
    runs_once: bool,
    /// Its pods that exist, stopping and released ones included.
    pods: u32,
    is_rolling: bool,
    is_in_line: bool,
}

/// A ReplicaSet, or all the pods of any other owner.
struct PodSet {
    /// Also gives the owner.
    template: Arc<Pod>,
    replicas: u32,
    active: BTreeSet<Key>,
    ready: u32,
    stopping: u32,
    /// Pods that were taken from it, and that it has yet to replace.
    lost: VecDeque<Arc<Pod>>,
}

impl PodSet {
    fn new(template: Arc<Pod>) -> Self {
        Self { template, replicas: 0, active: BTreeSet::new(), ready: 0, stopping: 0, lost: VecDeque::new() }
    }

    fn shortfall(&self) -> usize {
        (self.replicas as usize).saturating_sub(self.active.len())
    }
}

impl Workload {
    fn set_of(&mut self, pod: &Pod) -> Option<&mut PodSet> {
        let name = &pod.owner.as_ref()?.name;
        self.sets.iter_mut().find(|set| set.template.owner.as_ref().is_some_and(|owner| owner.name == *name))
    }

    /// Counts a pod in (1) or out (-1).
    fn count(&mut self, pod: &Pod, change: i32) {
        self.pods = self.pods.saturating_add_signed(change);
        let serves = change * i32::from(pod.ready && pod.is_active());
        self.serving = self.serving.saturating_add_signed(serves);
        let Some(set) = self.set_of(pod) else { return };
        set.ready = set.ready.saturating_add_signed(serves);
        set.stopping = set.stopping.saturating_add_signed(change * i32::from(pod.deleted_at.is_some()));
        if change > 0 && pod.is_active() {
            set.active.insert(pod.key.clone());
        } else {
            set.active.remove(&pod.key);
        }
    }

    /// Missing replicas, and whether all are. A Job serves no one.
    fn shortage(&self) -> (u64, u64) {
        let wanted = if *self.kind == *JOB || self.runs_once { 0 } else { self.replicas };
        (wanted.saturating_sub(self.serving).into(), (wanted > 0 && self.serving == 0).into())
    }
}

impl Workloads {
    pub fn new(options: &Options) -> Self {
        Self {
            missing: 0,
            down: 0,
            outages: BTreeMap::new(),
            all: BTreeMap::new(),
            ids: BTreeMap::new(),
            members: FxHashMap::default(),
            dirty: BTreeSet::new(),
            line: VecDeque::new(),
            is_due: false,
            limit: RateLimit::new(options.throughput.pods_per_second, options.throughput.burst),
        }
    }

    pub fn of(&self, pod: &Pod) -> Option<WorkloadId> {
        self.members.get(&pod.key).copied()
    }

    /// Of the pod's workload, or else its own.
    pub fn key_of<'a>(&'a self, pod: &'a Pod) -> &'a Key {
        self.of(pod).and_then(|id| self.all.get(&id)).map_or(&pod.key, |workload| &workload.key)
    }

    pub fn replicas_of(&self, id: WorkloadId) -> u32 {
        self.all.get(&id).map_or(0, |workload| workload.replicas)
    }

    pub fn deployment(&self, key: &Key) -> Option<WorkloadId> {
        self.ids.get(&(key.name.clone(), key.namespace.clone(), DEPLOYMENT.into())).copied()
    }

    /// The workload that a timeline means by `name` or `namespace/name`.
    pub fn named(&self, given: &Name) -> Result<WorkloadId, Error> {
        let (namespace, name) = given.split_once('/').map_or((None, &**given), |(space, name)| (Some(space), name));
        let namesakes = self.ids.range((name.into(), Name::default(), Name::default())..);
        let namesakes = namesakes.take_while(|((known, ..), _)| **known == *name);
        let is_meant = |space: &str, kind: &str| kind != JOB && namespace.is_none_or(|wanted| wanted == space);
        let meant: Vec<_> = namesakes.filter(|((_, space, kind), _)| is_meant(space, kind)).collect();
        match meant.as_slice() {
            [] => Err(Error::UnknownWorkload(given.clone())),
            [(_, id)] => Ok(**id),
            _ => {
                let each: Vec<_> =
                    meant.iter().map(|((name, space, kind), _)| format!("{kind} {space}/{name}")).collect();
                Err(Error::AmbiguousWorkload(given.clone(), each.join(" or ")))
            }
        }
    }

    /// The named Deployment, or all.
    pub fn deployments(&self, name: Option<&Name>) -> Result<Vec<WorkloadId>, Error> {
        let Some(name) = name else {
            return Ok(self.all.iter().filter(|(_, known)| *known.kind == *DEPLOYMENT).map(|(id, _)| *id).collect());
        };
        let id = self.named(name)?;
        let kind = &self.all[&id].kind;
        if **kind == *DEPLOYMENT { Ok(vec![id]) } else { Err(Error::NotADeployment(name.clone(), kind.clone())) }
    }
}

impl World {
    /// Those that miss replicas.
    pub fn short_workloads(&self) -> BTreeSet<&Key> {
        self.workloads.all.values().filter(|workload| workload.shortage().0 > 0).map(|workload| &workload.key).collect()
    }

    /// The workloads that have had no ready replica, with the seconds of that, the longest first.
    pub fn outages(&self) -> Vec<(String, u64)> {
        let mut millis = self.workloads.outages.clone();
        for workload in self.workloads.all.values().filter(|workload| workload.shortage().1 > 0) {
            *millis.entry(workload.key.clone()).or_default() += self.elapsed().as_millis() as i64;
        }
        let seconds = millis.into_iter().map(|(key, millis)| (key.to_string(), (millis.max(0) as u64 + 500) / 1000));
        let mut outages: Vec<_> = seconds.filter(|(_, seconds)| *seconds > 0).collect();
        outages.sort_by_key(|(_, seconds)| std::cmp::Reverse(*seconds));
        outages
    }

    /// Adds a pod from outside to its owner's replicas.
    pub(in crate::world) fn enlist(&mut self, pod: &Arc<Pod>) {
        if pod.owner.is_none() || pod.is_node_bound() || !pod.needs_home() {
            return;
        }
        let id = self.workload_for(pod);
        self.workloads.members.insert(pod.key.clone(), id);
        self.edit_workload(id, |workload| {
            workload.replicas += 1;
            if workload.set_of(pod).is_none() {
                workload.sets.push(PodSet::new(pod.clone()));
            }
            if let Some(set) = workload.set_of(pod) {
                set.replicas += 1;
                // The oldest pod of a revision tells when that began.
                if pod.created_at < set.template.created_at {
                    set.template = pod.clone();
                }
            }
            workload.sets.sort_by_key(|set| set.template.created_at);
        });
    }

    /// Takes a pod off its owner's replicas, so that nothing replaces it.
    pub(in crate::world) fn dismiss(&mut self, key: &Key) {
        let Some(pod) = self.cluster.pod(key).filter(|pod| pod.is_active()).cloned() else { return };
        let Some(id) = self.workloads.of(&pod) else { return };
        self.edit_workload(id, |workload| {
            if let Some(set) = workload.set_of(&pod) {
                set.replicas = set.replicas.saturating_sub(1);
                workload.replicas = workload.replicas.saturating_sub(1);
            }
        });
    }

    /// Lets a Deployment's object say what it wants.
    pub(in crate::world) fn declare(&mut self, deployment: &Deployment) {
        let id = self.workloads.deployment(&deployment.key).or_else(|| {
            let mut template = Pod { key: deployment.key.clone(), ..Pod::clone(deployment.template.as_ref()?) };
            under_replica_set(&mut template, &deployment.key.name, FIRST_HASH);
            let id = self.workload_for(&template);
            self.edit_workload(id, |workload| workload.sets.push(PodSet::new(Arc::new(template))));
            Some(id)
        });
        let Some(id) = id else { return };
        self.edit_workload(id, |workload| {
            (workload.replicas, workload.strategy) = (deployment.replicas, deployment.strategy)
        });
        self.budgets.note_scaling_of(id);
    }

    /// Gives an object to each Deployment that only its pods told of.
    pub(in crate::world) fn declare_implied_deployments(&mut self) {
        let deployments = self.workloads.all.values().filter(|workload| *workload.kind == *DEPLOYMENT);
        let implied = deployments.filter(|workload| !self.cluster.deployments.contains_key(&workload.key));
        let object =
            |known: &Workload| Deployment { key: known.key.clone(), replicas: known.replicas, ..Default::default() };
        for deployment in implied.map(object).collect::<Vec<_>>() {
            self.store(Object::Deployment(Arc::new(deployment)));
        }
    }

    pub(in crate::world) fn scale(&mut self, id: WorkloadId, replicas: u32) {
        self.edit_workload(id, |workload| workload.replicas = replicas);
        self.budgets.note_scaling_of(id);
        let workload = self.workloads.all.get(&id).filter(|workload| *workload.kind == *DEPLOYMENT);
        if let Some(old) = workload.and_then(|workload| self.cluster.deployments.get(&workload.key)) {
            self.store(Object::Deployment(Arc::new(Deployment { replicas, ..Deployment::clone(old) })));
        }
    }

    pub(in crate::world) fn track_replica(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(pod) = new.or(old) else { return };
        let Some(id) = self.workloads.of(pod) else { return };
        let mut is_taken = false;
        self.edit_workload(id, |workload| {
            old.inspect(|old| workload.count(old, -1));
            new.inspect(|new| workload.count(new, 1));
            let Some(old) = old.filter(|old| old.is_active()) else { return };
            let is_lost = |set: &&mut PodSet| !set.active.contains(&old.key) && set.lost.len() < set.shortfall();
            if let Some(set) = workload.set_of(old).filter(is_lost) {
                set.lost.push_back(old.clone());
                is_taken = true;
            }
        });
        if let Some(old) = old.filter(|old| is_taken && old.shape.runs_once) {
            self.cut_short(id, old);
        }
        if new.is_none() {
            self.workloads.members.remove(&pod.key);
        }
    }

    fn workload_for(&mut self, pod: &Pod) -> WorkloadId {
        let (of, fresh) = (pod.workload(), self.next_serial());
        let (key, kind) = (Key::new(pod.key.namespace.clone(), of.name), Name::from(of.kind));
        let id = *self.workloads.ids.entry((key.name.clone(), key.namespace.clone(), kind.clone())).or_insert(fresh);
        self.workloads.all.entry(id).or_insert_with(|| Workload {
            key,
            kind,
            runs_once: pod.shape.runs_once,
            ..Workload::default()
        });
        id
    }

    /// Changes a workload, keeps the totals right, and has its controller look at it.
    fn edit_workload(&mut self, id: WorkloadId, edit: impl FnOnce(&mut Workload)) {
        let own = &mut self.workloads;
        let Some(workload) = own.all.get_mut(&id) else { return };
        let before = workload.shortage();
        edit(workload);
        let after = workload.shortage();
        (own.missing, own.down) = (own.missing + after.0 - before.0, own.down + after.1 - before.1);
        if after.1 != before.1 {
            // The sum of the ends less that of the starts, with an open outage's end left for `outages` to add.
            let at = self.now.duration_since(self.options.start).as_millis() as i64;
            *own.outages.entry(workload.key.clone()).or_default() += if after.1 > before.1 { -at } else { at };
        }
        own.dirty.insert(id);
        if !std::mem::replace(&mut own.is_due, true) {
            self.after(self.options.delays.reaction, Task::Reconcile);
        }
    }
}
