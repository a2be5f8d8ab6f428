//! Evictions, ReplicaSets, PodDisruptionBudgets, kube-scheduler and the kubelets.

use std::sync::Arc;

use tenon_check::Replay;
use tenon_control::{Outcome, Target};
use tenon_model::{Cluster, Key, Kind, Name, Node, Object, Pdb, Phase, Pod, SignedDuration, Toleration, keys};

use super::{World, seconds};

const START_SECONDS: i64 = 5;
const STOP_SECONDS: i64 = 3;

impl World {
    pub(super) fn evict(&mut self, target: &Target) -> Outcome {
        let Some(pod) = self.cluster.pod(&target.key).filter(|pod| pod.uid == target.uid).cloned() else {
            return Outcome::Gone;
        };
        assert!(!pod.is_protected(self.now), "{} is protected", pod.key);
        if !pod.is_active() {
            return Outcome::Done;
        }
        if self.cluster.pdbs.values().any(|pdb| guards(pdb, &pod) && pdb.disruptions_allowed == Some(0)) {
            self.refused_evictions += 1;
            return Outcome::Blocked("it would violate the pod's disruption budget".to_owned());
        }
        let (key, node, now) = (pod.key.clone(), pod.node.clone().expect("a bound pod"), self.now);
        assert!(self.disrupted().iter().any(|tainted| tainted.name == node), "{node} is not tainted");
        self.evictions.push((now, key.clone(), node));
        self.change_pod(&key, |pod| pod.deleted_at = Some(now));
        self.after(seconds(STOP_SECONDS), move |world| world.remove(Kind::Pod, key));
        if pod.is_owned_by("ReplicaSet") {
            self.after(SignedDuration::from_millis(100), move |world| world.replace(&pod));
        }
        Outcome::Done
    }

    fn replace(&mut self, old: &Pod) {
        self.replicas_made += 1;
        let name: Name = format!("{}-r{}", old.owner.as_ref().expect("an owner").name, self.replicas_made).into();
        let key = Key::new(old.key.namespace.clone(), name.clone());
        let mut pod = Pod { key, uid: name, node: None, phase: Phase::Pending, ready: false, ..old.clone() };
        if let Some(aim) = self.webhook_is_reachable.then(|| self.controller.admit(self.now, &pod)).flatten() {
            pod.gates.extend(aim.gate.then(|| keys::STEERING_GATE.into()));
            if !self.replicas_made.is_multiple_of(self.overlooks_every) {
                self.aims.insert(pod.key.clone(), aim);
            }
        }
        self.store(Object::Pod(Arc::new(pod)));
    }

    pub fn change_pod(&mut self, key: &Key, change: impl FnOnce(&mut Pod)) -> Outcome {
        let Some(mut pod) = self.cluster.pod(key).cloned() else { return Outcome::Gone };
        change(Arc::make_mut(&mut pod));
        self.store(Object::Pod(pod));
        for (key, (allowed, size)) in self.pdb_sizes.clone() {
            let pdb = &self.cluster.pdbs[&key];
            let disruptions_allowed = Some(allowed.saturating_sub(size.saturating_sub(self.healthy(pdb)) as u32));
            if disruptions_allowed != pdb.disruptions_allowed {
                self.store(Object::Pdb(Arc::new(Pdb { disruptions_allowed, ..Pdb::clone(pdb) })));
            }
        }
        Outcome::Done
    }

    pub fn size_pdbs(&mut self) {
        let size = |pdb: &Arc<Pdb>| (pdb.key.clone(), (pdb.disruptions_allowed.unwrap_or(0), self.healthy(pdb)));
        self.pdb_sizes = self.cluster.pdbs.values().map(size).collect();
    }

    fn healthy(&self, pdb: &Pdb) -> usize {
        self.cluster.pods().filter(|pod| guards(pdb, pod) && pod.ready && pod.is_active()).count()
    }

    pub(super) fn wake_scheduler(&mut self) {
        if !std::mem::replace(&mut self.scheduler_is_due, true) {
            self.after(SignedDuration::from_millis(100), |world| {
                world.scheduler_is_due = false;
                let pending = world.cluster.unbound_pods().filter(|pod| pod.gates.is_empty());
                pending.cloned().collect::<Vec<_>>().into_iter().for_each(|pod| world.schedule(&pod));
            });
        }
    }

    fn schedule(&mut self, pod: &Pod) {
        let (view, mut candidate) = (self.schedulers_view(), pod.clone());
        if let Some(taint) = self.tolerations.get(&pod.key) {
            let toleration =
                Toleration { key: Some(disguise(&taint.key)), value: Some(taint.value.clone()), effect: None };
            Arc::make_mut(&mut candidate.shape).placement.tolerations.push(toleration);
        }
        let replay = Replay::new(&view);
        let aimed = self.aims.get(&pod.key).and_then(|aim| {
            view.nodes()
                .values()
                .find(|node| node.labels.has(keys::STEERING_TARGET, &aim.target))
                .map(|node| node.name.clone())
        });
        let wished = pod.nominated_node.clone().or(aimed).filter(|node| replay.verdict(&candidate, node).is_ok());
        let key = pod.key.clone();
        match wished.or_else(|| replay.choose_node(&candidate, self.counter)) {
            Some(node) => {
                self.change_pod(&key, |pod| {
                    (pod.node, pod.nominated_node, pod.unschedulable) = (Some(node), None, false)
                });
                self.after(seconds(START_SECONDS), move |world| {
                    let ready = world.pods_become_ready;
                    world.change_pod(&key, |pod| (pod.phase, pod.ready) = (Phase::Running, ready));
                });
            }
            None if pod.unschedulable || self.scheduler_is_behind => {}
            None => drop(self.change_pod(&key, |pod| (pod.unschedulable, pod.nominated_node) = (true, None))),
        }
    }

    /// Nodes as they are: the model looks through Tenon's own taints, and ahead for a node that has a claim.
    fn schedulers_view(&self) -> Cluster {
        let nodes = self.cluster.nodes().values().map(|node| {
            let mut node = Node::clone(node);
            node.taints.iter_mut().for_each(|taint| taint.key = disguise(&taint.key));
            Object::Node(Arc::new(Node { deleted_at: None, ..node }))
        });
        let pods =
            self.cluster.pods().map(|pod| Object::Pod(Arc::new(Pod { nominated_node: None, ..Pod::clone(pod) })));
        nodes.chain(pods).collect()
    }
}

fn disguise(key: &str) -> Name {
    key.replace("tenon.sh", "example.com").into()
}

fn guards(pdb: &Pdb, pod: &Pod) -> bool {
    pdb.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}
