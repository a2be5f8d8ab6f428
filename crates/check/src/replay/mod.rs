//! A cluster as kube-scheduler sees it, with edits that can be undone.

mod host;
mod population;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Cluster, DaemonSet, Key, Machine, Name, Node, Phase, Pod, Taint};

pub(crate) use self::host::{Host, HostId, Resident};
pub(crate) use self::population::{Population, Stance};
use crate::Refusal;
use crate::plugins::Filters;

/// Nodes and the pods on them. Room is also held for daemons that have yet to start and for nominated pods.
///
/// Edits ask no filter, and do nothing and return false if what they name is not there.
#[derive(Debug)]
pub struct Replay<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) population: Population<'a>,
    daemons: Vec<DaemonSet>,
    /// Removed hosts stay here, so that an ID never changes.
    hosts: Vec<Host<'a>>,
    by_name: FxHashMap<Name, HostId>,
    by_label: FxHashMap<Name, BTreeMap<Name, BTreeSet<HostId>>>,
    journal: Vec<Edit>,
}

/// A state to return to.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint(usize);

#[derive(Debug)]
enum Edit {
    Launched,
    Removed(HostId),
    Tainted(HostId),
    Bound(HostId, Key),
    Evicted(HostId, Resident),
}

impl<'a> Replay<'a> {
    /// The cluster as it is, with starting nodes as they will be.
    pub fn new(cluster: &'a Cluster) -> Self {
        Self::of_machines(cluster, &cluster.machines())
    }

    /// Whether the node takes the pod, which is on no node. If not, the first refusal.
    pub fn verdict(&self, pod: &Pod, node: &str) -> Result<(), Refusal> {
        Filters::new(self, pod).refusals(self.host_named(node).ok_or(Refusal::NoSuchNode)?).next().map_or(Ok(()), Err)
    }

    /// The refusal of every filter that fails.
    pub fn refusals(&self, pod: &Pod, node: &str) -> Vec<Refusal> {
        let refusals = self.host_named(node).map(|host| Filters::new(self, pod).refusals(host).collect());
        refusals.unwrap_or_else(|| vec![Refusal::NoSuchNode])
    }

    /// Adds a ready node with its daemons, unless its name is taken.
    pub fn launch(&mut self, node: Node) -> bool {
        if self.by_name.contains_key(&node.name) {
            return false;
        }
        let daemons = self.daemon_pods(&node);
        let id = self.add(Host::launched(node));
        self.journal.push(Edit::Launched);
        daemons.into_iter().for_each(|pod| self.settle(id, pod));
        true
    }

    /// Taints a node.
    pub fn taint(&mut self, node: &str, taint: Taint) -> bool {
        let Some(&id) = self.by_name.get(node) else { return false };
        self.hosts[id].taints.push(taint);
        self.journal.push(Edit::Tainted(id));
        true
    }

    /// Takes a pod off a node, at once.
    pub fn evict(&mut self, pod: &Key, node: &str) -> bool {
        let Some(&id) = self.by_name.get(node) else { return false };
        let Some(resident) = self.leave(id, pod) else { return false };
        self.journal.push(Edit::Evicted(id, resident));
        true
    }

    /// Puts one of the cluster's pods, or its replacement, on a node.
    pub fn bind(&mut self, pod: &Key, node: &str) -> bool {
        let (Some(pod), Some(&id)) = (self.cluster.pod(pod), self.by_name.get(node)) else { return false };
        self.settle(id, pod.clone());
        true
    }

    /// Removes a node with the pods that are left on it.
    pub fn remove(&mut self, node: &str) -> bool {
        let Some(&id) = self.by_name.get(node) else { return false };
        while let Some(key) = self.hosts[id].residents.first().map(|resident| resident.pod.key.clone()) {
            self.evict(&key, node);
        }
        self.unlist(id);
        self.journal.push(Edit::Removed(id));
        true
    }

    /// The present state, for [`Self::rollback`].
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.journal.len())
    }

    /// Undoes every edit since the checkpoint.
    pub fn rollback(&mut self, checkpoint: Checkpoint) {
        let undone = self.journal.split_off(checkpoint.0.min(self.journal.len()));
        for edit in undone.into_iter().rev() {
            match edit {
                Edit::Launched => {
                    self.unlist(self.hosts.len() - 1);
                    self.hosts.pop();
                }
                Edit::Removed(id) => self.list(id),
                Edit::Tainted(id) => drop(self.hosts[id].taints.pop()),
                Edit::Bound(id, pod) => drop(self.leave(id, &pod)),
                Edit::Evicted(id, resident) => self.enter(id, resident),
            }
        }
    }

    pub(crate) fn of_machines(cluster: &'a Cluster, machines: &[Machine<'a>]) -> Self {
        let mut replay = Self {
            cluster,
            population: Population::new(cluster),
            daemons: cluster.daemons(),
            hosts: Vec::new(),
            by_name: FxHashMap::default(),
            by_label: FxHashMap::default(),
            journal: Vec::new(),
        };
        for machine in machines {
            let id = replay.add(Host::of(machine));
            let missing = replay.daemons.iter().filter(|daemon| daemon.is_missing_from(machine));
            let missing: Vec<_> = missing.map(|daemon| Arc::new(daemon.pod(machine.name))).collect();
            for pod in cluster.pods_on(machine.name).filter(|pod| pod.phase != Phase::Finished).chain(&missing) {
                replay.enter(id, Resident { pod: pod.clone(), is_terminating: pod.deleted_at.is_some() });
            }
        }
        for pod in cluster.unbound_pods() {
            if let Some(id) = replay.nominee(pod).map(|host| replay.by_name[&host.name]) {
                replay.enter(id, Resident { pod: pod.clone(), is_terminating: false });
            }
        }
        for attachment in cluster.volume_attachments.values() {
            let volume = attachment.volume.as_ref().and_then(|name| cluster.volumes.get(name)?.attachment.as_ref());
            if let (Some(volume), Some(&id)) = (volume, replay.by_name.get(&attachment.node)) {
                replay.hosts[id].attached.push(volume);
            }
        }
        replay
    }

    /// The node on which room is held for a pending pod.
    pub(crate) fn nominee(&self, pod: &Pod) -> Option<&Host<'a>> {
        self.host_named(pod.nominated_node.as_ref()?).filter(|host| host.takes_pods && pod.is_pending())
    }

    /// The daemons' pods that a new node would run.
    pub(crate) fn daemon_pods(&self, node: &Node) -> Vec<Arc<Pod>> {
        let due = self.daemons.iter().filter(|daemon| daemon.runs_on(&node.name, &node.labels, &node.taints));
        due.map(|daemon| Arc::new(daemon.pod(&node.name))).collect()
    }

    pub(crate) fn host(&self, id: HostId) -> &Host<'a> {
        &self.hosts[id]
    }

    pub(crate) fn host_named(&self, name: &str) -> Option<&Host<'a>> {
        self.by_name.get(name).map(|id| &self.hosts[*id])
    }

    /// The nodes that exist, oldest first.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &Host<'a>> {
        let hosts = self.hosts.iter().enumerate();
        hosts.filter(|(id, host)| self.by_name.get(&host.name) == Some(id)).map(|(_, host)| host)
    }

    /// The values of a node label, each with the nodes that have it.
    pub(crate) fn domains(&self, key: &str) -> impl Iterator<Item = (&Name, &BTreeSet<HostId>)> {
        self.by_label.get(key).into_iter().flatten()
    }

    fn add(&mut self, host: Host<'a>) -> HostId {
        let id = self.hosts.len();
        self.hosts.push(host);
        self.list(id);
        id
    }

    fn list(&mut self, id: HostId) {
        let host = &self.hosts[id];
        self.by_name.insert(host.name.clone(), id);
        for (key, value) in host.labels.iter() {
            self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default().insert(id);
        }
    }

    fn unlist(&mut self, id: HostId) {
        let host = &self.hosts[id];
        self.by_name.remove(&host.name);
        for (key, value) in host.labels.iter() {
            let Some(domains) = self.by_label.get_mut(key) else { continue };
            if domains.get_mut(value).is_some_and(|hosts| hosts.remove(&id) && hosts.is_empty()) {
                domains.remove(value);
            }
        }
    }

    fn settle(&mut self, id: HostId, pod: Arc<Pod>) {
        self.journal.push(Edit::Bound(id, pod.key.clone()));
        self.enter(id, Resident { pod, is_terminating: false });
    }

    fn enter(&mut self, id: HostId, resident: Resident) {
        self.population.count(id, &resident, 1);
        self.hosts[id].admit(resident);
    }

    fn leave(&mut self, id: HostId, pod: &Key) -> Option<Resident> {
        let resident = self.hosts[id].release(pod)?;
        self.population.count(id, &resident, -1);
        Some(resident)
    }
}
