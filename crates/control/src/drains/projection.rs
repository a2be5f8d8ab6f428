//! The cluster as it will be once everything under way is done. Plans are made, and steps checked, on this.

use std::sync::Arc;

use tenon_model::{Claim, Cluster, Condition, Kind, Name, Node, Object, Pdb, Pod, SignedDuration, Stamp, Taint, keys};

use super::moves::Moves;
use super::steps::Steps;
use crate::bookings::{Bookings, Slot, Stage};
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName, StepId, global};
use crate::market::Market;
use crate::pending::Pending;
use crate::view::{View, karpenter};

/// What a projection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// It keeps the pods that wait for a plan.
    Provisioning,
    Consolidation,
    /// Beside Karpenter, every pool counts as entrusted.
    Report,
    /// This step's remaining pods stay where they are.
    Check(StepId),
}

/// What a projection is made from, beside the steps.
pub(crate) struct Projection<'a> {
    pub view: &'a View,
    pub pending: &'a Pending,
    pub market: &'a Market,
    pub fleet: &'a Fleet,
    pub bookings: &'a Bookings,
}

impl Projection<'_> {
    pub(super) fn of(&self, steps: &Steps, moves: &Moves, scope: Scope) -> Cluster {
        let (view, cluster) = (self.view, self.view.cluster());
        let checked = if let Scope::Check(id) = scope { steps.get(id) } else { None };
        let mut future = cluster.clone();
        self.project_rules(&mut future, moves, scope);
        self.project_machines(&mut future, checked.map(|step| &step.source));
        self.project_unbound_pods(&mut future, scope);
        moves.surges.surges().for_each(|surge| future.remove(Kind::Pod, &surge.old.key));
        let others = || steps.running().filter(|(id, _)| scope != Scope::Check(*id));
        for (source, node) in others()
            .filter(|(_, step)| !step.is_relief)
            .filter_map(|(_, step)| Some((&step.source, view.node(&step.source)?)))
        {
            cluster.pods_on(&node.name).for_each(|pod| future.remove(Kind::Pod, &pod.key));
            future.remove(Kind::Claim, &global(&source.0));
            future.remove(Kind::Node, &global(&node.name));
        }
        // The watch may show a replacement before it shows that the evicted pod is going.
        if let Some(step) = checked {
            let evicted = view.pods_on(&step.source).filter(|pod| step.departed.contains(&pod.uid));
            evicted.for_each(|pod| future.remove(Kind::Pod, &pod.key));
        }
        let booked = others().flat_map(|(id, _)| self.bookings.unevicted(id)).map(|(_, slot)| slot);
        let slots = booked.chain(self.bookings.of_batches()).chain(self.bookings.evicted().map(|(_, slot)| slot));
        slots.for_each(|slot| self.project_slot(&mut future, slot));
        self.bookings.sizes().project(view, &mut future);
        if matches!(scope, Scope::Provisioning | Scope::Consolidation) {
            self.close_karpenters_nodes(&mut future);
        }
        if scope != Scope::Provisioning {
            moves.surges.project_failures(&mut future, view.now());
        }
        future
    }

    fn project_rules(&self, future: &mut Cluster, moves: &Moves, scope: Scope) {
        let (view, now, launches) = (self.view, self.view.now(), self.market.launches());
        let is_beside = view.config().beside_karpenter;
        future.pools.retain(|_, pool| view.serves(&pool.node_class));
        for pool in future.pools.values_mut() {
            let is_supposed = scope == Scope::Report && view.is_left_to_karpenter(&PoolName::of(pool));
            if !is_supposed && !launches.can_launch(view, pool) {
                Arc::make_mut(pool).deleted_at = Some(now);
            }
            if is_supposed {
                Arc::make_mut(pool).consolidate_after = Some(SignedDuration::ZERO);
            }
            // An edit of a template counts before its hash is written.
            if !is_beside && pool.stamp.as_ref().is_none_or(Stamp::is_own) {
                Arc::make_mut(pool).stamp = Some(pool.fresh_stamp());
            }
        }
        if is_beside {
            future.open_entrusted_pools();
            future.buffers.retain(|_, _| scope != Scope::Provisioning);
        }
        // A budget that Tenon's own evictions have used up opens again when the replacements are ready.
        for pdb in future.pdbs.values_mut().filter(|pdb| pdb.disruptions_allowed == Some(0)) {
            if moves.pdbs.is_in_use(&pdb.key, now) {
                *pdb = Arc::new(Pdb { disruptions_allowed: Some(1), ..Pdb::clone(pdb) });
            }
        }
    }

    fn project_machines(&self, future: &mut Cluster, checked: Option<&MachineId>) {
        let (view, fleet) = (self.view, self.fleet);
        for claim in fleet.claims(view).filter(|claim| view.serves(&claim.node_class)) {
            let id = MachineId::of(claim);
            if fleet.deletion(&id).is_some() {
                future.apply(Object::Claim(Arc::new(Claim { deleted_at: Some(view.now()), ..Claim::clone(claim) })));
            } else if !claim.is("Initialized") && fleet.is_alive(view, &id) {
                self.boot(future, claim);
            }
        }
        // The checker leaves the budget to the loop once the source is tainted. Tenon's other taints are about to be
        // lifted.
        let own = view.drain_taint();
        for node in view.cluster().nodes().values().filter(|node| node.labels.get(keys::NODE_POOL).is_some()) {
            let (is_tainted, id) = (node.taints.contains(&own), view.id_of_node(node));
            let is_foreign = view.claim(&id).is_some_and(|claim| !view.serves(&claim.node_class));
            if (is_tainted || checked == Some(&id)) && !is_foreign && !fleet.is_leaving(view, &id) {
                let mut node = Node::clone(future.nodes().get(&node.name).unwrap_or(node));
                node.taints.retain(|taint| *taint != own);
                node.taints.extend((checked == Some(&id)).then(Taint::disrupted));
                future.apply(Object::Node(Arc::new(node)));
            }
        }
    }

    fn close_karpenters_nodes(&self, future: &mut Cluster) {
        let is_closed = |node: &&Arc<Node>| karpenter::claim_on(self.view, &self.view.id_of(&node.name)).is_some();
        for node in future.nodes().values().filter(is_closed).cloned().collect::<Vec<_>>() {
            future.apply(Object::Node(Arc::new(Node { cordoned: true, ..Node::clone(&node) })));
        }
    }

    /// Gives a starting claim its initialized node.
    fn boot(&self, future: &mut Cluster, claim: &Claim) {
        let launched =
            self.view.machine(&MachineId::of(claim)).filter(|machine| machine.claim.is_some()).map(|machine| Node {
                name: machine.name.clone(),
                labels: machine.labels.into_owned(),
                taints: machine.taints,
                capacity: machine.capacity,
                allocatable: machine.allocatable,
                ..Node::default()
            });
        let expected = || Some(self.market.expected_node(self.view, claim)?.node(&claim.name));
        let Some(node) = launched.or_else(expected) else { return };
        let provider_id = claim.provider_id.clone().or_else(|| Some(claim.name.clone()));
        let mut claim = Claim { provider_id: provider_id.clone(), ..claim.clone() };
        let (reason, since) = (Name::from("Initialized"), Some(self.view.now()));
        claim.conditions.insert(reason.clone(), Condition { status: Some(true), reason, message: "".into(), since });
        future.apply(Object::Node(Arc::new(Node { provider_id, ready: true, ..node })));
        future.apply(Object::Claim(Arc::new(claim)));
    }

    fn project_unbound_pods(&self, future: &mut Cluster, scope: Scope) {
        for pod in self.view.cluster().unbound_pods() {
            let is_waiting = self.pending.is_waiting(&pod.key);
            let is_held = |node: &&Name| pod.is_pending() && !is_waiting && future.nodes().contains_key(*node);
            match pod.nominated_node.as_ref().filter(is_held) {
                Some(node) => future.apply(placed(Pod::clone(pod), node)),
                None if scope == Scope::Provisioning && is_waiting => {
                    if pod.nominated_node.is_some() {
                        future.apply(Object::Pod(Arc::new(Pod { nominated_node: None, ..Pod::clone(pod) })));
                    }
                }
                None if pod.is_stranded_daemon() => {}
                None => future.remove(Kind::Pod, &pod.key),
            }
        }
    }

    fn project_slot(&self, future: &mut Cluster, slot: &Slot) {
        let pod = match &slot.stage {
            Stage::Landed(_) => None,
            Stage::Pending(key) => self.view.cluster().pod(key),
            _ => Some(&slot.pod),
        };
        if let Some(pod) = pod.filter(|_| self.fleet.is_alive(self.view, &slot.to)) {
            let (mut pod, requests) = (Pod::clone(pod), self.bookings.needs(self.view, pod));
            if requests != pod.shape.requests {
                Arc::make_mut(&mut pod.shape).requests = requests;
            }
            future.apply(placed(pod, &self.view.name_of(&slot.to)));
        }
    }
}

fn placed(pod: Pod, node: &Name) -> Object {
    let node = Some(node.clone());
    Object::Pod(Arc::new(Pod { node, nominated_node: None, unschedulable: false, gates: Vec::new(), ..pod }))
}
