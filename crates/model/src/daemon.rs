//! DaemonSets, and the room that they take on every node.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Cluster, Key, Labels, Machine, Name, Owner, Phase, Pod, PodShape, Taint};

/// A DaemonSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    /// Namespace and name.
    pub key: Key,
    /// Labels of its pods.
    pub labels: Arc<Labels>,
    /// Its template as it becomes a pod: with defaulted requests and the tolerations that the controller adds.
    pub shape: Arc<PodShape>,
}

impl DaemonSet {
    /// Whether it puts a pod on this node.
    pub fn runs_on(&self, node_name: &str, labels: &Labels, taints: &[Taint]) -> bool {
        self.shape.placement.admits(node_name, labels, taints)
    }

    /// The pod that it would run on `node`.
    pub fn pod(&self, node: &Name) -> Pod {
        Pod {
            key: Key::new(self.key.namespace.clone(), format!("{}-{node}", self.key.name)),
            labels: self.labels.clone(),
            shape: self.shape.clone(),
            owner: Some(Owner { kind: "DaemonSet".into(), name: self.key.name.clone(), uid: Default::default() }),
            node: Some(node.clone()),
            phase: Phase::Running,
            ready: true,
            ..Pod::default()
        }
    }

    /// Whether it is due on the machine but has no pod there yet, so that its room must be held.
    pub fn is_missing_from(&self, machine: &Machine) -> bool {
        let is_mine = |pod: &&Pod| {
            pod.is_owned_by("DaemonSet")
                && pod.key.namespace == self.key.namespace
                && pod.owner.as_ref().is_some_and(|owner| owner.name == self.key.name)
        };
        self.runs_on(machine.name, &machine.labels, &machine.taints) && !machine.pods.iter().any(is_mine)
    }
}

impl Cluster {
    /// The daemons to expect on a node. Admission may add to a template, so running pods raise its requests. An input
    /// without any DaemonSet gets them from the pods that DaemonSets own.
    pub fn daemons(&self) -> Vec<DaemonSet> {
        let mut newest: BTreeMap<Key, &Pod> = BTreeMap::new();
        for pod in self.pods().filter(|pod| pod.is_owned_by("DaemonSet") && pod.is_active()) {
            let Some(owner) = &pod.owner else { continue };
            let known = newest.entry(Key::new(pod.key.namespace.clone(), owner.name.clone())).or_insert(pod);
            if pod.created_at > known.created_at {
                *known = pod;
            }
        }
        if self.daemon_sets.is_empty() {
            return newest.into_iter().map(|(key, pod)| inferred(key, pod)).collect();
        }
        let observed = |set: &DaemonSet| {
            let mut set = set.clone();
            if let Some(pod) = newest.get(&set.key) {
                Arc::make_mut(&mut set.shape).requests.raise_to(&pod.shape.requests);
            }
            set
        };
        self.daemon_sets.values().map(observed).collect()
    }
}

fn inferred(key: Key, pod: &Pod) -> DaemonSet {
    let mut shape = PodShape::clone(&pod.shape);
    // The controller replaced the template's affinity with this pod's node name.
    shape.placement.node_affinity.take_if(|affinity| affinity.0.iter().any(|term| !term.names.is_empty()));
    DaemonSet { key, labels: pod.labels.clone(), shape: Arc::new(shape) }
}
