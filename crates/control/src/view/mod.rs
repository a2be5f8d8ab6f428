//! The cluster as the API server has shown it, with the settings and the time. Nothing that Tenon only intends is here.

pub(crate) mod groups;
pub(crate) mod karpenter;
mod replicas;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    Claim, Cluster, DisruptionRules, Key, Kind, Machine, Mode, Name, Node, NodeClassRef, NodePool, Object, Phase, Pod,
    Resources, Settings, SignedDuration, Taint, Timestamp, Uid, keys,
};

pub(crate) use self::replicas::{Replicas, is_replica};
use crate::ids::{MachineId, PoolName};
use crate::{Config, Target};

/// A pod this far past its deletion time has no kubelet left to stop it.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default)]
pub(crate) struct View {
    config: Config,
    now: Timestamp,
    cluster: Cluster,
    replicas: Replicas,
    /// The objects that a write has found gone, until their watch says so too.
    tombstones: BTreeMap<(Kind, Name), Uid>,
    is_synced: bool,
    is_stale: bool,
    is_paused_by_operator: bool,
    has_rival: bool,
    is_stopping: bool,
}

/// What an event has changed.
#[derive(Debug, PartialEq)]
pub(crate) enum Change {
    /// Nothing that any owner acts on.
    Nothing,
    /// A pod, as it was and as it is.
    Pod(Option<Arc<Pod>>, Option<Arc<Pod>>),
    Node {
        id: MachineId,
        bears_on_plans: bool,
    },
    Claim {
        id: MachineId,
        bears_on_plans: bool,
        has_new_drift: bool,
    },
    /// A node or claim of these machines is gone.
    Removal(Vec<MachineId>),
    /// What may be launched, or on what terms: plans made before no longer hold.
    Terms,
    /// A pool's status, and whether its hash or its readiness is new.
    PoolStatus {
        has_new_verdict: bool,
    },
    /// A PodDisruptionBudget, and whether it allows an eviction after allowing none.
    Pdb {
        key: Key,
        has_reopened: bool,
    },
    Scale {
        deployment: Key,
        from: u32,
        to: u32,
    },
    /// Something that may have held a node is gone, or known at last.
    Obstacles,
}

impl View {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn set_synced(&mut self) {
        self.is_synced = true;
    }

    pub fn set_stopping(&mut self) {
        self.is_stopping = true;
    }

    /// Returns what the value was, as do the next two.
    pub fn set_stale(&mut self, is_stale: bool) -> bool {
        std::mem::replace(&mut self.is_stale, is_stale)
    }

    pub fn set_paused(&mut self, is_paused: bool) -> bool {
        std::mem::replace(&mut self.is_paused_by_operator, is_paused)
    }

    pub fn set_rival(&mut self, has_rival: bool) -> bool {
        std::mem::replace(&mut self.has_rival, has_rival)
    }

    pub fn apply(&mut self, mut object: Object) -> Change {
        if let Object::Pod(pod) = &mut object {
            self.config.gates.weigh(pod);
        }
        let (cluster, gates) = (&self.cluster, self.config.gates);
        let is_buried = |kind, name: &Name, uid| self.tombstones.get(&(kind, name.clone())) == Some(uid);
        let change = match &object {
            Object::Pod(pod) => {
                let old = cluster.pod(&pod.key).cloned();
                self.replicas.observe(old.as_ref(), Some(pod), self.now);
                Change::Pod(old, Some(pod.clone()))
            }
            Object::Node(node) => {
                let old = cluster.nodes().get(&node.name);
                if is_buried(Kind::Node, &node.name, &node.uid)
                    || old.is_some_and(|old| is_outdated(&node.version, &old.version))
                {
                    return Change::Nothing;
                }
                let bears_on_plans = old.is_none_or(|old| differs_for_planning(old, node));
                Change::Node { id: self.id_of_node(node), bears_on_plans }
            }
            Object::Claim(claim) => {
                let old = cluster.claims().get(&claim.name);
                if is_buried(Kind::Claim, &claim.name, &claim.uid)
                    || old.is_some_and(|old| is_outdated(&claim.version, &old.version))
                {
                    return Change::Nothing;
                }
                Change::Claim {
                    id: MachineId::of(claim),
                    bears_on_plans: old.is_none_or(|old| {
                        (old.last_pod_event, old.is("Initialized")) != (claim.last_pod_event, claim.is("Initialized"))
                    }),
                    has_new_drift: old
                        .is_some_and(|old| ["Drifted", "Unhealthy"].iter().any(|it| old.is(it) != claim.is(it))),
                }
            }
            Object::Pdb(pdb) => {
                let was_closed = cluster.pdbs.get(&pdb.key).is_some_and(|old| old.disruptions_allowed == Some(0));
                Change::Pdb { key: pdb.key.clone(), has_reopened: was_closed && pdb.disruptions_allowed != Some(0) }
            }
            Object::Pool(pool) if cluster.pools.get(&pool.name).is_some_and(|old| has_same_spec(old, pool)) => {
                let verdict = |it: &NodePool| (it.stamp.clone(), it.status.conditions.get("Ready").map(|it| it.status));
                Change::PoolStatus { has_new_verdict: verdict(&cluster.pools[&pool.name]) != verdict(pool) }
            }
            Object::Overlay(_) if !gates.node_overlay => return Change::Nothing,
            Object::Buffer(_) if !gates.capacity_buffer => return Change::Nothing,
            Object::Policy(new) if cluster.policies.get(&new.name) == Some(&**new) => Change::Nothing,
            Object::NodeClass(new) if cluster.node_classes.get(&new.name) == Some(new) => Change::Nothing,
            Object::DaemonSet(new) if cluster.daemon_sets.get(&new.key) == Some(new) => Change::Nothing,
            Object::Agreement(new) if cluster.agreements.get(&new.name) == Some(new) => Change::Nothing,
            Object::Buffer(new) if cluster.buffers.get(&new.key) == Some(new) => Change::Nothing,
            Object::Overlay(new) if cluster.overlays.get(&new.name).is_some_and(|old| old.same_terms(new)) => {
                Change::Nothing
            }
            Object::Deployment(new) => match cluster.deployments.get(&new.key) {
                None => Change::Obstacles,
                Some(old) if old.replicas == new.replicas => Change::Nothing,
                Some(old) => Change::Scale { deployment: new.key.clone(), from: old.replicas, to: new.replicas },
            },
            other if sets_terms(other.id().0) => Change::Terms,
            _ => Change::Nothing,
        };
        self.cluster.apply(object);
        change
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Change {
        let change = match kind {
            Kind::Pod => {
                let old = self.cluster.pod(key).cloned();
                self.replicas.observe(old.as_ref(), None, self.now);
                Change::Pod(old, None)
            }
            Kind::Node | Kind::Claim => {
                self.tombstones.remove(&(kind, key.name.clone()));
                let id = if kind == Kind::Node { self.id_of(&key.name) } else { MachineId(key.name.clone()) };
                // A node that loses its claim goes by its own name from then on.
                let orphan = self.node(&id).map(|node| MachineId(node.name.clone()));
                Change::Removal(orphan.into_iter().chain([id]).collect())
            }
            Kind::Pdb => Change::Obstacles,
            kind if sets_terms(kind) => Change::Terms,
            _ => Change::Nothing,
        };
        self.cluster.remove(kind, key);
        change
    }

    /// Drops the machine's node or claim, which a write has found gone, ahead of the watch.
    pub fn bury(&mut self, kind: Kind, id: &MachineId) -> Change {
        let claim = self.claim(id).map(|claim| Target::claim(claim));
        let object = if kind == Kind::Claim { claim } else { self.node(id).map(|node| Target::node(node)) };
        let Some(Target { key, uid }) = object else { return Change::Nothing };
        let change = self.remove(kind, &key);
        self.tombstones.insert((kind, key.name), uid);
        change
    }

    /// Returns the machines whose room has changed.
    pub fn set_device_room(&mut self, room: BTreeMap<Name, Resources>) -> Vec<MachineId> {
        let old = std::mem::replace(&mut self.cluster.device_room, room);
        let (old, new) = (&old, &self.cluster.device_room);
        old.keys()
            .chain(new.keys())
            .filter(|name| old.get(*name) != new.get(*name))
            .map(|name| self.id_of(name))
            .collect()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    pub fn rules(&self) -> DisruptionRules<'_> {
        DisruptionRules::new(&self.cluster, self.now)
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    /// Whether the cluster may have changed unseen, as while a watch is broken.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Whether voluntary disruption is stopped, by an operator or for a rival.
    pub fn is_paused(&self) -> bool {
        self.is_paused_by_operator || self.has_rival
    }

    /// A rival's hashes and drains are left alone. It would write them back, and so on without end.
    pub fn has_rival(&self) -> bool {
        self.has_rival
    }

    pub fn is_shutting_down(&self) -> bool {
        self.is_stopping
    }

    /// The taint that Tenon's drains set.
    pub fn drain_taint(&self) -> Taint {
        if self.config.beside_karpenter { Taint::draining() } else { Taint::disrupted() }
    }

    /// The machine of a node, or the one that a plan calls so.
    pub fn id_of(&self, name: &Name) -> MachineId {
        self.cluster.nodes().get(name).map_or_else(|| MachineId(name.clone()), |node| self.id_of_node(node))
    }

    pub fn id_of_node(&self, node: &Node) -> MachineId {
        MachineId(self.cluster.claim_of(node).map_or(&node.name, |claim| &claim.name).clone())
    }

    /// The machine that the pod is bound to.
    pub fn host_of(&self, pod: &Pod) -> Option<MachineId> {
        pod.node.as_ref().map(|node| self.id_of(node))
    }

    /// What plans call the machine: by its node, once it has one.
    pub fn name_of(&self, id: &MachineId) -> Name {
        self.node(id).map_or(&id.0, |node| &node.name).clone()
    }

    pub fn claim(&self, id: &MachineId) -> Option<&Arc<Claim>> {
        self.cluster.claims().get(&id.0)
    }

    pub fn node(&self, id: &MachineId) -> Option<&Arc<Node>> {
        match self.claim(id) {
            Some(claim) => self.cluster.node_of(claim),
            None => self.cluster.nodes().get(&id.0).filter(|node| self.cluster.claim_of(node).is_none()),
        }
    }

    pub fn machine(&self, id: &MachineId) -> Option<Machine<'_>> {
        self.cluster.machine(&id.0)
    }

    pub fn exists(&self, id: &MachineId) -> bool {
        self.claim(id).is_some() || self.node(id).is_some()
    }

    pub fn is_deleted(&self, id: &MachineId) -> bool {
        self.claim(id).is_some_and(|claim| claim.deleted_at.is_some())
            || self.node(id).is_some_and(|node| node.deleted_at.is_some())
    }

    /// Whether the machine has finished starting.
    pub fn is_initialized(&self, id: &MachineId) -> bool {
        self.claim(id).is_none_or(|claim| claim.is("Initialized")) && self.node(id).is_some()
    }

    /// Whether the machine is of the provider's node class.
    pub fn manages(&self, id: &MachineId) -> bool {
        let (group, kind) = self.config.node_class.clone();
        let class_label = || NodeClassRef { group, kind, name: Name::default() }.label_key();
        match self.claim(id) {
            Some(claim) => self.serves(&claim.node_class),
            None if self.config.beside_karpenter => {
                self.node(id).is_some_and(|it| PoolName::among(&it.labels).is_some())
            }
            None => self.node(id).is_some_and(|node| node.labels.get(&class_label()).is_some()),
        }
    }

    pub fn serves(&self, class: &NodeClassRef) -> bool {
        self.config.beside_karpenter
            || (&class.group, &class.kind) == (&self.config.node_class.0, &self.config.node_class.1)
    }

    /// The claim of an instance, if it is of the provider's node class.
    pub fn claim_of_instance(&self, provider_id: &Name) -> Option<&Arc<Claim>> {
        let claim = self.cluster.claims().values().find(|claim| claim.provider_id.as_ref() == Some(provider_id));
        claim.filter(|claim| self.serves(&claim.node_class))
    }

    pub fn pods_on(&self, id: &MachineId) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.cluster.pods_on(&self.name_of(id))
    }

    /// Whether the node runs a pod that would need another.
    pub fn is_inhabited(&self, node: &Name) -> bool {
        self.cluster.pods_on(node).any(|pod| pod.needs_home())
    }

    /// Whether the pod has been deleted, and its kubelet may still be stopping it.
    pub fn is_stopping(&self, pod: &Pod) -> bool {
        pod.phase != Phase::Finished && pod.deleted_at.is_some_and(|at| at.duration_until(self.now) <= STUCK_AFTER)
    }

    /// Whether room is being made for the pod on the node that it is nominated to.
    pub fn is_preempting(&self, pod: &Pod) -> bool {
        let is_victim = |other: &Pod| other.shape.priority < pod.shape.priority || other.deleted_at.is_some();
        pod.nominee().is_some_and(|node| self.cluster.pods_on(node).any(|other| is_victim(other)))
    }

    /// Whether the pod waits for a node that only Tenon can find. One that is preempting others will have their room.
    pub fn is_unschedulable(&self, pod: &Pod) -> bool {
        pod.is_pending() && pod.unschedulable && !self.is_preempting(pod)
    }

    pub fn pool(&self, pool: &PoolName) -> Option<&Arc<NodePool>> {
        self.cluster.pools.get(&pool.0)
    }

    pub fn pool_of(&self, claim: &Claim) -> Option<&Arc<NodePool>> {
        self.cluster.pools.get(claim.labels.get(keys::NODE_POOL)?)
    }

    pub fn pool_names(&self) -> impl Iterator<Item = PoolName> {
        self.cluster.pools.keys().cloned().map(PoolName)
    }

    /// The pools of the provider's node class.
    pub fn served_pools(&self) -> impl Iterator<Item = &Arc<NodePool>> {
        self.cluster.pools.values().filter(|pool| self.serves(&pool.node_class))
    }

    pub fn nodes_of(&self, pool: &PoolName) -> impl Iterator<Item = &Arc<Node>> {
        self.cluster.nodes().values().filter(|node| pool.owns(&node.labels))
    }

    pub fn claims_of(&self, pool: &PoolName) -> impl Iterator<Item = &Arc<Claim>> {
        self.cluster.claims().values().filter(|claim| pool.owns(&claim.labels))
    }

    /// The pool's pods, daemons aside.
    pub fn pods_of(&self, pool: &PoolName) -> impl Iterator<Item = &Arc<Pod>> {
        self.nodes_of(pool).flat_map(|node| self.cluster.pods_on(&node.name)).filter(|pod| pod.needs_home())
    }

    pub fn settings(&self, pool: &PoolName) -> Settings {
        self.cluster.settings(&pool.0, &self.config.overrides)
    }

    /// Whether the pool's voluntary disruption is only reported. A loop that stops hands every pool back to Karpenter.
    pub fn is_observed(&self, pool: &PoolName) -> bool {
        let is_entrusted = || !self.is_stopping && self.pool(pool).is_some_and(|it| self.cluster.is_entrusted(it));
        (self.config.beside_karpenter && !is_entrusted()) || self.settings(pool).mode == Mode::Observe
    }

    /// Whether nothing of Tenon's is to be on the pool's nodes.
    pub fn is_left_to_karpenter(&self, pool: &PoolName) -> bool {
        self.config.beside_karpenter && self.is_observed(pool)
    }

    /// Whether there are CapacityBuffers for Tenon to fill.
    pub fn has_buffers(&self) -> bool {
        !self.config.beside_karpenter && self.cluster.buffers.values().any(|buffer| buffer.count > 0)
    }
}

fn sets_terms(kind: Kind) -> bool {
    use Kind::{Agreement, Buffer, DaemonSet, NodeClass, Overlay, Policy, Pool};
    matches!(kind, Pool | Policy | NodeClass | DaemonSet | Overlay | Agreement | Buffer)
}

/// Whether a watch is only now delivering what the answer to a write has already overtaken.
fn is_outdated(version: &str, known: &str) -> bool {
    version.parse::<u128>().ok().zip(known.parse().ok()).is_some_and(|(version, known)| version <= known)
}

fn has_same_spec(old: &NodePool, new: &NodePool) -> bool {
    *old == NodePool { status: old.status.clone(), stamp: old.stamp.clone(), ..new.clone() }
}

/// Heartbeats and Tenon's own taints are no reason to plan again.
fn differs_for_planning(old: &Node, new: &Node) -> bool {
    let taints = |node: &Node| node.taints.iter().filter(|taint| !is_own_taint(taint)).cloned().collect::<Vec<_>>();
    (old.ready, old.cordoned, old.do_not_disrupt) != (new.ready, new.cordoned, new.do_not_disrupt)
        || (&old.labels, &old.allocatable) != (&new.labels, &new.allocatable)
        || taints(old) != taints(new)
}

fn is_own_taint(taint: &Taint) -> bool {
    taint.is_for_drain() || keys::HINTS.iter().chain(&[keys::AWAITING_PODS]).any(|key| **key == *taint.key)
}
