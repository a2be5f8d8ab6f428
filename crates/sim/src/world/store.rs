//! Writes to the cluster, and tells each part of the world what a change means for it.

use std::sync::Arc;

use rand::RngExt;
use tenon_control::{Event, Target};
use tenon_model::{Key, Kind, Name, Node, Object, Pod, SignedDuration, Taint, Uid};

use super::World;
use crate::{Record, RemovalCause};

impl World {
    /// Creates or replaces an object, and returns it as it is stored.
    pub(super) fn store(&mut self, mut object: Object) -> Object {
        match &mut object {
            Object::Node(node) => Arc::make_mut(node).version = self.next_serial().to_string().into(),
            Object::Claim(claim) => Arc::make_mut(claim).version = self.next_serial().to_string().into(),
            _ => {}
        }
        let (_, key) = object.id();
        let (old_pod, old_node) = (self.cluster.pod(&key).cloned(), self.cluster.nodes().get(&key.name).cloned());
        self.cluster.apply(object.clone());
        self.scheduling.scheduler.apply(&object);
        self.publish(Event::Applied(object.clone()));
        if !matches!(&object, Object::Pod(pod) if !pod.unschedulable) {
            self.wake_karpenter(SignedDuration::ZERO);
        }
        match &object {
            Object::Pod(pod) => self.follow_pod(old_pod.as_ref(), Some(pod)),
            Object::Node(node) => self.follow_node(old_node.as_deref(), node),
            _ => {}
        }
        object
    }

    /// Removes an object, whatever its finalizers.
    pub(super) fn erase(&mut self, kind: Kind, key: &Key) {
        let (pod, node) = (self.cluster.pod(key).cloned(), self.cluster.nodes().get(&key.name).cloned());
        self.cluster.remove(kind, key);
        self.scheduling.scheduler.remove(kind, key);
        self.publish(Event::Removed(kind, key.clone()));
        if kind != Kind::Pod {
            self.wake_karpenter(SignedDuration::ZERO);
        }
        match (kind, node) {
            (Kind::Pod, _) => self.follow_pod(pod.as_ref(), None),
            (Kind::Node, Some(node)) => self.follow_removal_of(&node),
            _ => {}
        }
    }

    /// The pod, unless it is gone or another has taken its name.
    pub(super) fn find_pod(&self, target: &Target) -> Option<Arc<Pod>> {
        self.cluster.pod(&target.key).filter(|pod| pod.uid == target.uid).cloned()
    }

    pub(super) fn change_pod(&mut self, pod: &Pod, change: impl FnOnce(&mut Pod)) {
        let mut pod = pod.clone();
        change(&mut pod);
        self.store(Object::Pod(Arc::new(pod)));
    }

    /// UIDs are random, since they break ties when a ReplicaSet shrinks.
    pub(super) fn new_uid(&mut self) -> Uid {
        format!("{:016x}", self.uids.random::<u64>()).into()
    }

    fn follow_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        self.track_replica(old, new);
        self.track_guarded(old, new);
        self.track_queued(old, new);
        self.track_on_kubelet(old, new);
    }

    fn follow_node(&mut self, old: Option<&Node>, node: &Node) {
        if node.taints.iter().any(Taint::is_for_drain) {
            self.draining.insert(node.name.clone());
        } else {
            self.draining.remove(&node.name);
        }
        self.market.charge_for(node);
        if old.is_none() {
            self.market.charge_for_commitments(&self.cluster);
            self.meter.count_launch();
            self.note(|| Record::Launched { node: node.name.clone(), labels: node.labels.clone() });
        }
        let terms = |node: &Node| (node.ready, node.cordoned, node.allocatable.clone());
        if old.is_none_or(|old| (&old.labels, &old.taints, terms(old)) != (&node.labels, &node.taints, terms(node))) {
            self.retry_parked_pods();
            self.run_daemons_soon(&node.name);
        }
    }

    fn follow_removal_of(&mut self, node: &Node) {
        self.draining.remove(&node.name);
        self.market.stop_charging_for(&node.name);
        self.market.charge_for_commitments(&self.cluster);
        self.lose_pods_of(&node.name);
        self.retry_parked_pods();
        let cause = self.cloud.forget_node(node);
        self.meter.totals.nodes_removed += u64::from(cause == RemovalCause::Voluntary);
        let age = node.created_at.map(|at| self.now.duration_since(at));
        self.note(|| Record::Removed { node: node.name.clone(), age, cause });
    }
}

pub fn target(pod: &Pod) -> Target {
    Target { key: pod.key.clone(), uid: pod.uid.clone() }
}

/// The key of an object that has no namespace.
pub fn global(name: &Name) -> Key {
    Key::new(Name::default(), name.clone())
}
