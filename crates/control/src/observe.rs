//! Keeps the cluster up to date, and tells each concern what a change means for it.

use std::sync::Arc;

use tenon_model::{Key, Kind, Name, Node, NodePool, Object, Pod};

use crate::Controller;
use crate::machines::is_own_taint;
use crate::slots::Slot;

impl Controller {
    pub(crate) fn observe(&mut self, object: Object) {
        match &object {
            Object::Pod(pod) => {
                let (new, mut old) = (pod.clone(), self.cluster.pod(&pod.key).cloned());
                if let Some(predecessor) = old.take_if(|old| old.uid != new.uid) {
                    self.observe_removal(Kind::Pod, &predecessor.key);
                }
                self.cluster.apply(object);
                self.observe_pod(old.as_ref(), Some(&new));
            }
            Object::Node(node) if self.is_buried(Kind::Node, &node.name, &node.uid) => {}
            Object::Claim(claim) if self.is_buried(Kind::Claim, &claim.name, &claim.uid) => {}
            Object::Node(node) => {
                let (name, old) = (node.name.clone(), self.cluster.nodes().get(&node.name));
                if old.is_some_and(|old| is_outdated(&node.version, &old.version)) {
                    return;
                }
                self.consolidation.stale |= old.is_none_or(|old| differs_for_planning(old, node));
                self.cluster.apply(object);
                self.observe_machine(&self.id_of(&name));
            }
            Object::Claim(claim) => {
                let (name, old) = (claim.name.clone(), self.cluster.claims().get(&claim.name));
                if old.is_some_and(|old| is_outdated(&claim.version, &old.version)) {
                    return;
                }
                self.consolidation.stale |= old.is_none_or(|old| old.last_pod_event != claim.last_pod_event);
                let has_turned = old.is_some_and(|old| old.is("Drifted") != claim.is("Drifted"));
                self.cluster.apply(object);
                self.observe_machine(&name);
                if has_turned {
                    self.observe_drifted();
                }
            }
            Object::Pdb(pdb) => {
                let was_closed = self.cluster.pdbs.get(&pdb.key).is_some_and(|old| old.disruptions_allowed == Some(0));
                if was_closed && pdb.disruptions_allowed != Some(0) && !self.pdbs.is_in_use(&pdb.key, self.now) {
                    self.consolidation.observe_reopening();
                }
                self.cluster.apply(object);
                self.steps.poke();
            }
            // Statuses change often, and bear on no plan.
            Object::Pool(pool) if self.cluster.pools.get(&pool.name).is_some_and(|old| has_same_spec(old, pool)) => {
                self.cluster.apply(object);
                self.pools.is_dirty = true;
            }
            Object::Policy(policy) if self.cluster.policies.get(&policy.name) == Some(&**policy) => {}
            Object::NodeClass(class) if self.cluster.node_classes.get(&class.name) == Some(class) => {}
            Object::DaemonSet(set) if self.cluster.daemon_sets.get(&set.key) == Some(set) => {}
            Object::Overlay(_) if !self.config.gates.node_overlay => {}
            Object::Buffer(_) if !self.config.gates.capacity_buffer => {}
            Object::Overlay(new) if self.cluster.overlays.get(&new.name).is_some_and(|old| old.same_terms(new)) => {
                self.cluster.apply(object);
            }
            Object::Agreement(new) if self.cluster.agreements.get(&new.name) == Some(new) => {}
            Object::Buffer(new) if self.cluster.buffers.get(&new.key) == Some(new) => {}
            Object::Pool(_)
            | Object::Policy(_)
            | Object::NodeClass(_)
            | Object::DaemonSet(_)
            | Object::Overlay(_)
            | Object::Agreement(_)
            | Object::Buffer(_) => {
                self.cluster.apply(object);
                self.observe_new_terms();
            }
            Object::Deployment(deployment) => {
                self.consolidation.stale |= !self.cluster.deployments.contains_key(&deployment.key);
                self.cluster.apply(object);
            }
            _ => self.cluster.apply(object),
        }
    }

    pub(crate) fn observe_removal(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Pod => {
                let old = self.cluster.pod(key).cloned();
                self.cluster.remove(kind, key);
                self.observe_pod(old.as_ref(), None);
            }
            // A listing cannot hold a claim that the loop has yet to create.
            Kind::Claim if self.cluster.claims().get(&key.name).is_some_and(|claim| claim.uid.is_empty()) => {}
            Kind::Node | Kind::Claim => {
                self.machines.buried.remove(&(kind, key.name.clone()));
                self.forget(kind, key);
            }
            Kind::Pool
            | Kind::Policy
            | Kind::NodeClass
            | Kind::DaemonSet
            | Kind::Overlay
            | Kind::Agreement
            | Kind::Buffer => {
                self.cluster.remove(kind, key);
                self.observe_new_terms();
            }
            _ => {
                self.consolidation.stale |= kind == Kind::Pdb;
                self.cluster.remove(kind, key);
            }
        }
    }

    fn is_buried(&self, kind: Kind, name: &Name, uid: &Name) -> bool {
        self.machines.buried.get(&(kind, name.clone())) == Some(uid)
    }

    /// Drops a node or claim.
    pub(crate) fn forget(&mut self, kind: Kind, key: &Key) {
        let id = if kind == Kind::Node { self.id_of(&key.name) } else { key.name.clone() };
        let orphan = self.node_of(&id).map(|node| node.name.clone());
        self.cluster.remove(kind, key);
        self.consolidation.stale = true;
        self.refill_buffers();
        orphan.iter().chain([&id]).for_each(|id| self.observe_machine(id));
    }

    /// What may be launched, or on what terms, has changed: plans made before no longer hold.
    pub(crate) fn observe_new_terms(&mut self) {
        self.drop_plan();
        self.reconsider_hopeless_pods();
        if self.synced {
            self.restock();
            self.touch_claims();
            self.pools.is_dirty = true;
            self.follow_pools();
            self.review_placeholders();
        }
    }

    fn observe_machine(&mut self, id: &Name) {
        // A replica that stands by never looks at its machines, so it must not keep those that are gone.
        if !self.synced && !self.cluster.claims().contains_key(id) && self.node_of(id).is_none() {
            return self.machines.forget(id);
        }
        self.machines.touch(id);
        self.placeholders.touch(&self.name_of(id));
        self.slots.forget_room(id);
        self.steps.budgets.clear();
        self.pools.is_dirty = true;
        self.steps.poke();
    }

    fn observe_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(pod) = new.or(old) else { return };
        let home = |pod: Option<&Arc<Pod>>| pod.filter(|pod| pod.is_active()).and_then(|pod| pod.node.clone());
        let (came_or_went, machine) = (home(old) != home(new), pod.node.as_ref().map(|node| self.id_of(node)));
        if let Some(id) = &machine {
            self.slots.forget_room(id);
            self.machines.observe_pod(id);
        }
        pod.node.iter().for_each(|node| self.placeholders.touch(node));
        if pod.is_placeholder() {
            self.placeholders.observe(pod);
        }
        if let Some(pod) = new.filter(|pod| old.is_none() && pod.is_active()) {
            self.pair(pod);
        }
        let slot = self.slots.of_pod(&pod.key).and_then(|id| self.slots.get(id));
        // A replacement that has landed is a pod like any other when it goes.
        let is_move =
            slot.is_some_and(Slot::is_airborne) || self.surges.is_running(&pod.key) || self.steps.has_evicted(pod);
        let was_ours = self.follow_pod(old, new) || is_move;
        self.track_release(&pod.key, new);
        self.track_pending(&pod.key, new);
        self.track_gate(&pod.key, new);
        self.protections.observe(&pod.key, old, new);
        self.siblings.observe(old, new, self.now);
        if new.is_some_and(|pod| pod.is_stranded_daemon()) && !old.is_some_and(|pod| pod.is_stranded_daemon()) {
            (self.consolidation.stale, self.pools.is_dirty) = (true, true);
        }

        let Some(id) = machine.filter(|_| self.synced) else { return };
        let reprotected = old.zip(new).is_some_and(|(old, new)| old.protection != new.protection);
        let is_readopted = old.is_some_and(|old| old.released_from().is_some()) && pod.released_from().is_none();
        if reprotected || is_readopted || (came_or_went && home(new).is_some()) {
            self.steps.doubt(&id);
        }
        self.consolidation.stale |= reprotected;
        if came_or_went && !pod.is_node_bound() {
            self.record_pod_event(&id);
            self.refill_buffers();
            if !was_ours {
                self.observe_newcomer(&id, pod, home(new).is_some());
            }
        }
        // A pod that is resized in place leaves in its old size, and comes in its new one.
        let is_resized = old.zip(new).is_some_and(|(old, new)| old.shape.requests != new.shape.requests);
        if (came_or_went || is_resized) && !pod.is_node_bound() && !is_move {
            old.filter(|_| home(old).is_some()).iter().for_each(|pod| self.observe_demand(pod, false));
            new.filter(|_| home(new).is_some()).iter().for_each(|pod| self.observe_demand(pod, true));
        }
    }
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
