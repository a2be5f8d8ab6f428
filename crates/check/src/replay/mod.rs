//! A cluster as kube-scheduler sees it, with edits that can be undone.

mod host;
mod population;
mod scheduler;
mod snapshot;

use std::borrow::Cow;
use std::sync::Arc;

use tenon_model::{Cluster, DaemonSet, Key, Machine, Node, Phase, Pod, Taint};

pub(crate) use self::host::{Host, HostId, Resident};
pub(crate) use self::population::{Population, Stance};
pub use self::scheduler::Scheduler;
pub(crate) use self::snapshot::Snapshot;
use crate::Refusal;
use crate::checker::replacement;
use crate::focus::Focus;
use crate::plugins::Filters;

/// Nodes and the pods on them. Room is also held for daemons that have yet to start and for nominated pods.
///
/// Edits ask no filter, and do nothing and return false if what they name is not there.
#[derive(Debug)]
pub struct Replay<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) snapshot: Snapshot<'a>,
    daemons: Vec<DaemonSet>,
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
        Self::of_machines(cluster, &cluster.machines(), None)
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
        if self.snapshot.by_name.contains_key(&node.name) {
            return false;
        }
        let daemons = self.daemon_pods(&node);
        let id = self.snapshot.add(Host::launched(node));
        self.journal.push(Edit::Launched);
        daemons.into_iter().for_each(|pod| self.settle(id, pod));
        true
    }

    /// Taints a node.
    pub fn taint(&mut self, node: &str, taint: Taint) -> bool {
        let Some(&id) = self.snapshot.by_name.get(node) else { return false };
        self.snapshot.hosts[id].taints.push(taint);
        self.journal.push(Edit::Tainted(id));
        true
    }

    /// Takes a pod off a node, at once.
    pub fn evict(&mut self, pod: &Key, node: &str) -> bool {
        let Some(&id) = self.snapshot.by_name.get(node) else { return false };
        let Some(resident) = self.snapshot.leave(id, pod) else { return false };
        self.journal.push(Edit::Evicted(id, resident));
        true
    }

    /// Puts one of the cluster's pods, or its replacement, on a node.
    pub fn bind(&mut self, pod: &Key, node: &str) -> bool {
        self.cluster.pod(pod).is_some_and(|pod| self.bind_as(replacement(self.cluster, pod), node))
    }

    pub(crate) fn bind_as(&mut self, pod: Arc<Pod>, node: &str) -> bool {
        let Some(&id) = self.snapshot.by_name.get(node) else { return false };
        self.settle(id, pod);
        true
    }

    /// Removes a node with the pods that are left on it.
    pub fn remove(&mut self, node: &str) -> bool {
        let Some(&id) = self.snapshot.by_name.get(node) else { return false };
        while let Some(key) = self.snapshot.hosts[id].residents.first().map(|resident| resident.pod.key.clone()) {
            self.evict(&key, node);
        }
        self.snapshot.unlist(id);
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
                    self.snapshot.unlist(self.snapshot.hosts.len() - 1);
                    self.snapshot.hosts.pop();
                }
                Edit::Removed(id) => self.snapshot.list(id),
                Edit::Tainted(id) => drop(self.snapshot.hosts[id].taints.pop()),
                Edit::Bound(id, pod) => drop(self.snapshot.leave(id, &pod)),
                Edit::Evicted(id, resident) => self.snapshot.enter(id, resident),
            }
        }
    }

    pub(crate) fn of_machines(cluster: &'a Cluster, machines: &[Machine<'a>], mut focus: Option<Focus>) -> Self {
        let snapshot = Snapshot::of(Cow::Borrowed(cluster));
        let mut replay = Self { cluster, snapshot, daemons: cluster.daemons(), journal: Vec::new() };
        for machine in machines {
            let id = replay.snapshot.add(Host::of(machine));
            let mut focus = focus.as_mut().filter(|focus| !focus.takes_in(machine.name));
            let daemons = replay.daemons.iter();
            let daemons =
                daemons.filter(|set| focus.as_mut().is_none_or(|it| it.concerns_any(&set.shape, &set.labels)));
            let missing = daemons.filter(|daemon| daemon.is_missing_from(machine));
            let missing: Vec<_> = missing.map(|daemon| Arc::new(daemon.pod(machine.name))).collect();
            let bound = cluster.pods_on(machine.name).filter(|pod| pod.phase != Phase::Finished);
            for pod in bound.filter(|pod| focus.as_mut().is_none_or(|focus| focus.concerns(pod))).chain(&missing) {
                replay.snapshot.enter(id, Resident { pod: pod.clone(), is_terminating: pod.deleted_at.is_some() });
            }
        }
        for pod in cluster.unbound_pods() {
            if let Some(id) = replay.nominee(pod).map(|host| replay.snapshot.by_name[&host.name]) {
                replay.snapshot.enter(id, Resident { pod: pod.clone(), is_terminating: false });
            }
        }
        for attachment in cluster.volume_attachments.values() {
            let volume = attachment.volume.as_ref().and_then(|name| cluster.volumes.get(name)?.attachment.as_ref());
            if let (Some(volume), Some(&id)) = (volume, replay.snapshot.by_name.get(&attachment.node)) {
                replay.snapshot.hosts[id].attached.push(volume);
            }
        }
        replay
    }

    /// The node on which room is held for a pending pod.
    pub(crate) fn nominee(&self, pod: &Pod) -> Option<&Host<'a>> {
        self.host_named(pod.nominee()?).filter(|host| host.takes_pods && pod.is_pending())
    }

    /// The daemons' pods that a new node would run.
    pub(crate) fn daemon_pods(&self, node: &Node) -> Vec<Arc<Pod>> {
        let due = self.daemons.iter().filter(|daemon| daemon.runs_on(&node.name, &node.labels, &node.taints));
        due.map(|daemon| Arc::new(daemon.pod(&node.name))).collect()
    }

    pub(crate) fn host_named(&self, name: &str) -> Option<&Host<'a>> {
        self.snapshot.host_named(name)
    }

    pub(crate) fn hosts(&self) -> impl Iterator<Item = &Host<'a>> {
        self.snapshot.hosts()
    }

    fn settle(&mut self, id: HostId, pod: Arc<Pod>) {
        self.journal.push(Edit::Bound(id, pod.key.clone()));
        self.snapshot.enter(id, Resident { pod, is_terminating: false });
    }
}
