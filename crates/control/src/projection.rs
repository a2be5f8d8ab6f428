//! The cluster as it will be once everything under way is done. Plans are made, and steps checked, on this.

use std::sync::Arc;

use tenon_model::{Claim, Cluster, Kind, Name, Node, NodePool, Object, Pdb, Pod, Stamp, Taint, keys};

use crate::Controller;
use crate::outbox::global;
use crate::slots::{Holder, Slot, Stage, StepId};

/// What a projection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It keeps the pods that wait for a plan.
    Provisioning,
    Consolidation,
    /// This step's remaining pods stay where they are.
    Check(StepId),
}

impl Controller {
    pub(crate) fn project(&self, purpose: Purpose) -> Cluster {
        let mut future = self.cluster.clone();
        self.project_rules(&mut future);
        self.project_machines(&mut future, purpose);
        for pod in self.cluster.unbound_pods() {
            let is_waiting = self.provisioning.is_waiting(&pod.key);
            let is_held = |node: &&Name| pod.is_pending() && !is_waiting && future.nodes().contains_key(*node);
            match pod.nominated_node.as_ref().filter(is_held) {
                Some(node) => future.apply(placed(Pod::clone(pod), node)),
                None if purpose == Purpose::Provisioning && is_waiting => {
                    if pod.nominated_node.is_some() {
                        future.apply(Object::Pod(Arc::new(Pod { nominated_node: None, ..Pod::clone(pod) })));
                    }
                }
                None if pod.is_stranded_daemon() => {}
                None => future.remove(Kind::Pod, &pod.key),
            }
        }
        self.surges.running().for_each(|pod| future.remove(Kind::Pod, pod));
        let others = || self.steps.running().filter(|(id, _)| purpose != Purpose::Check(*id));
        for node in others().filter_map(|(_, step)| self.node_of(&step.source)) {
            self.cluster.pods_on(&node.name).for_each(|pod| future.remove(Kind::Pod, &pod.key));
            future.remove(Kind::Claim, &global(&self.id_of(&node.name)));
            future.remove(Kind::Node, &global(&node.name));
        }
        // The watch may show a replacement before it shows that the evicted pod is going.
        if let Purpose::Check(id) = purpose
            && let Some(step) = self.steps.get(id)
        {
            let evicted =
                self.cluster.pods_on(&self.name_of(&step.source)).filter(|pod| step.departed.contains(&pod.uid));
            evicted.for_each(|pod| future.remove(Kind::Pod, &pod.key));
        }
        let holders = others().map(|(id, _)| Holder::Step(id)).chain(self.provisioning.batch_ids().map(Holder::Batch));
        let booked = holders.flat_map(|holder| self.slots.held_by(holder)).filter(|(_, slot)| !slot.is_evicted());
        booked.chain(self.slots.evicted()).for_each(|(_, slot)| self.project_slot(&mut future, slot));
        self.project_sizes(&mut future);
        future
    }

    /// What projections and plans call the machine.
    pub(crate) fn name_of(&self, id: &Name) -> Name {
        self.node_of(id).map_or(id, |node| &node.name).clone()
    }

    fn project_rules(&self, future: &mut Cluster) {
        future.pools.retain(|_, pool| self.serves(&pool.node_class));
        for pool in future.pools.values_mut().filter(|pool| !self.can_launch(pool)) {
            *pool = Arc::new(NodePool { deleted_at: Some(self.now), ..NodePool::clone(pool) });
        }
        // An edit of a template counts before its hash is written.
        for pool in future.pools.values_mut().filter(|pool| pool.stamp.as_ref().is_none_or(Stamp::is_own)) {
            Arc::make_mut(pool).stamp = Some(pool.fresh_stamp());
        }
        // A budget that Tenon's own evictions have used up opens again when the replacements are ready.
        for pdb in future.pdbs.values_mut().filter(|pdb| pdb.disruptions_allowed == Some(0)) {
            if self.pdbs.is_in_use(&pdb.key, self.now) {
                *pdb = Arc::new(Pdb { disruptions_allowed: Some(1), ..Pdb::clone(pdb) });
            }
        }
    }

    fn project_machines(&self, future: &mut Cluster, purpose: Purpose) {
        for claim in self.cluster.claims().values().filter(|claim| self.serves(&claim.node_class)) {
            if self.machines.is_condemned(&claim.name) {
                future.apply(Object::Claim(Arc::new(Claim { deleted_at: Some(self.now), ..Claim::clone(claim) })));
            } else if !claim.is("Initialized") && self.is_alive(&claim.name) {
                self.boot(future, claim);
            }
        }
        // The checker leaves the budget to the loop once the source is tainted. Other taints are about to be lifted.
        let checked = if let Purpose::Check(id) = purpose { self.steps.get(id).map(|step| &step.source) } else { None };
        for node in self.cluster.nodes().values().filter(|node| node.labels.get(keys::NODE_POOL).is_some()) {
            let (is_tainted, id) = (node.taints.contains(&Taint::disrupted()), self.id_of(&node.name));
            let is_foreign = self.cluster.claim_of(node).is_some_and(|claim| !self.serves(&claim.node_class));
            if is_tainted != (checked == Some(&id)) && !is_foreign && !self.is_leaving(&id) {
                let mut node = Node::clone(future.nodes().get(&node.name).unwrap_or(node));
                node.taints.retain(|taint| &*taint.key != keys::DISRUPTED);
                node.taints.extend((!is_tainted).then(Taint::disrupted));
                future.apply(Object::Node(Arc::new(node)));
            }
        }
    }

    /// Gives a starting claim its initialized node.
    fn boot(&self, future: &mut Cluster, claim: &Claim) {
        let launched =
            self.cluster.machine(&claim.name).filter(|machine| machine.claim.is_some()).map(|machine| Node {
                name: machine.name.clone(),
                labels: machine.labels.into_owned(),
                taints: machine.taints,
                capacity: machine.capacity,
                allocatable: machine.allocatable,
                ..Node::default()
            });
        let Some(node) = launched.or_else(|| Some(self.expected_node(claim)?.node(&claim.name))) else { return };
        let provider_id = claim.provider_id.clone().or_else(|| Some(claim.name.clone()));
        let mut claim = Claim { provider_id: provider_id.clone(), ..claim.clone() };
        let (kind, initialized) = self.achieved("Initialized");
        claim.conditions.extend(initialized.map(|condition| (kind, condition)));
        future.apply(Object::Node(Arc::new(Node { provider_id, ready: true, ..node })));
        future.apply(Object::Claim(Arc::new(claim)));
    }

    fn project_slot(&self, future: &mut Cluster, slot: &Slot) {
        let pod = match &slot.stage {
            Stage::Landed(_) => None,
            Stage::Pending(key) => self.cluster.pod(key),
            _ => Some(&slot.pod),
        };
        if let Some(pod) = pod.filter(|_| self.is_alive(&slot.to)) {
            let (mut pod, requests) = (Pod::clone(pod), self.needs(pod));
            if requests != pod.shape.requests {
                Arc::make_mut(&mut pod.shape).requests = requests;
            }
            future.apply(placed(pod, &self.name_of(&slot.to)));
        }
    }
}

fn placed(pod: Pod, node: &Name) -> Object {
    let node = Some(node.clone());
    Object::Pod(Arc::new(Pod { node, nominated_node: None, unschedulable: false, gates: Vec::new(), ..pod }))
}
