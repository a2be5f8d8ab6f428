//! Pods that are made for one node: daemons, and Tenon's placeholders.

use std::sync::Arc;

use tenon_control::{Outcome, Target};
use tenon_model::{
    DaemonSet, Key, Labels, Name, NodeSelector, NodeSelectorTerm, Object, Owner, Phase, Pod, PodShape, Requirement,
    Resources, Toleration, keys,
};

use super::World;
use super::agenda::Task;

/// Above any workload's, so that a placeholder is first in kube-scheduler's queue.
const PLACEHOLDER_PRIORITY: i32 = 1_000_000_000;

impl World {
    pub(super) fn run_daemons_soon(&mut self, node: &Name) {
        if !self.daemons.is_empty() {
            // Sooner than kube-scheduler reacts to the same change: in a cluster, daemons would preempt for their room.
            self.after(self.options.delays.reaction / 2, Task::RunDaemons(node.clone()));
        }
    }

    /// Creates the daemons' pods that a node lacks.
    pub(super) fn run_daemons(&mut self, name: &Name) {
        let Some(node) = self.cluster.nodes().get(name).filter(|node| node.deleted_at.is_none()) else { return };
        let Some(machine) = self.cluster.machine(name) else { return };
        let is_due = |set: &&DaemonSet| set.runs_on(name, &node.labels, &node.taints) && set.is_missing_from(&machine);
        let is_waiting = |pod: &Pod| {
            let owner = |pod: &Pod| pod.owner.as_ref().map(|owner| owner.name.clone());
            self.cluster.unbound_pods().any(|other| is_meant_for(other, name) && owner(other) == owner(pod))
        };
        let pods = self.daemons.iter().filter(is_due).map(|set| set.pod(name));
        let pods: Vec<Pod> = pods.filter(|pod| !is_waiting(pod)).collect();
        pods.into_iter().for_each(|pod| self.create_for(name, pod));
    }

    pub(super) fn create_placeholder(&mut self, key: Key, node: Target, requests: Resources) -> Outcome {
        // The garbage collector would remove it at once.
        if self.cluster.nodes().get(&node.key.name).is_none_or(|known| known.uid != node.uid) {
            return Outcome::Done(());
        }
        let mut shape = PodShape { requests, priority: PLACEHOLDER_PRIORITY, ..PodShape::default() };
        shape.placement.tolerations.push(Toleration::default());
        let pod = Pod {
            key,
            labels: Arc::new(Labels::from_iter([(keys::PLACEHOLDER, "true")])),
            shape: Arc::new(shape),
            owner: Some(Owner { kind: "Node".into(), name: node.key.name.clone(), uid: node.uid }),
            ..Pod::default()
        };
        self.create_for(&node.key.name, pod);
        Outcome::Done(())
    }

    /// Leaves the binding to kube-scheduler, with no other node to choose.
    fn create_for(&mut self, node: &Name, mut pod: Pod) {
        if self.cluster.pod(&pod.key).is_none() {
            Arc::make_mut(&mut pod.shape).placement.node_affinity = Some(only(node));
            (pod.uid, pod.created_at) = (self.new_uid(), Some(self.now));
            self.store(Object::Pod(Arc::new(Pod { node: None, phase: Phase::Pending, ready: false, ..pod })));
        }
    }
}

pub fn is_meant_for(pod: &Pod, node: &Name) -> bool {
    pod.is_node_bound() && pod.shape.placement.node_affinity == Some(only(node))
}

fn only(node: &Name) -> NodeSelector {
    let names = vec![Requirement::equals("metadata.name", node.clone())];
    NodeSelector(vec![NodeSelectorTerm { labels: Vec::new(), names }])
}
