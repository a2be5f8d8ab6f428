//! Karpenter's launches: for unschedulable pods, and for the pods of nodes that are going.

use std::sync::Arc;

use tenon_model::{Claim, Kind, Launch, Name, Node, Object, Pod, Request, Requirement, SignedDuration, keys};

use super::as_karpenter_sees;
use crate::world::World;

/// Pods that still wait are planned again after this long.
const RETRY: SignedDuration = SignedDuration::from_secs(5);

impl World {
    pub(super) fn provision(&mut self) {
        let is_going = |claim: &&Arc<Claim>| claim.deleted_at.is_some();
        let mut going = self.cluster.claims().values().filter(is_going).filter_map(|claim| self.cluster.node_of(claim));
        let has_evacuees = going.any(|node| self.cluster.pods_on(&node.name).any(|pod| pod.needs_home()));
        if !has_evacuees && !self.cluster.unbound_pods().any(|pod| is_provisionable(pod)) {
            return;
        }
        if self.karpenter.next_provisioning <= self.now {
            self.karpenter.next_provisioning = self.now + RETRY;
            self.launch_for(None);
        }
        self.wake_karpenter(self.now.duration_until(self.karpenter.next_provisioning));
    }

    /// Makes the claims for all pods that need a node, and for those of the `replaced` claim. `None`, and nothing is
    /// made, if any of the latter would find none.
    pub(super) fn launch_for(&mut self, replaced: Option<&Name>) -> Option<Vec<Name>> {
        let mut seen = self.cluster.clone();
        seen.policies.clear();
        for name in self.karpenter.commands.keys().chain(replaced) {
            let Some(claim) = self.cluster.claims().get(name) else { continue };
            seen.apply(Object::Claim(Arc::new(Claim { deleted_at: Some(self.now), ..Claim::clone(claim) })));
        }
        for node in self.cluster.nodes().values().filter(|node| !node.taints.is_empty()) {
            let taints = node.taints.iter().map(as_karpenter_sees).collect();
            seen.apply(Object::Node(Arc::new(Node { taints, ..Node::clone(node) })));
        }
        let ignored = self.cluster.unbound_pods().filter(|pod| !is_provisionable(pod));
        ignored.for_each(|pod| seen.remove(Kind::Pod, &pod.key));
        let mut request = Request::new(self.now);
        (request.consolidate, request.is_routine) = (false, true);
        let mut catalog = self.market.catalog.in_force(&seen);
        self.market.leave_out_what_lacks_stock(&mut catalog, self.now);
        let plan = tenon_planner::plan(&seen, &catalog, &request);
        let own =
            replaced.and_then(|claim| self.cluster.machine(claim)).map(|machine| machine.pods).unwrap_or_default();
        if plan.unschedulable.iter().any(|left| own.iter().any(|pod| pod.key == left.pod)) {
            return None;
        }
        Some(plan.launches().filter_map(|launch| self.create_claim_for(launch)).collect())
    }

    fn create_claim_for(&mut self, launch: &Launch) -> Option<Name> {
        let pool = self.cluster.pools.get(&launch.pool)?.clone();
        let name = Name::from(format!("{}-k{}", pool.name, self.next_serial()));
        let (mut labels, choice) = (pool.labels.clone(), &launch.choice);
        labels.merge(&launch.labels);
        labels.insert(keys::NODE_POOL, pool.name.clone());
        let wanted = [
            (keys::INSTANCE_TYPE, &choice.instance_type),
            (keys::ZONE, &choice.zone),
            (keys::CAPACITY_TYPE, &choice.capacity_type),
        ];
        let claim = Claim {
            name: name.clone(),
            labels,
            annotations: pool.stamp.as_ref()?.annotations(),
            node_class: pool.node_class.clone(),
            requirements: wanted.map(|(key, value)| Requirement::equals(key, value.clone()).into()).into(),
            requests: launch.requests.clone(),
            taints: pool.taints.clone(),
            startup_taints: pool.startup_taints.clone(),
            expire_after: pool.lifetimes.expire_after,
            ..Claim::default()
        };
        self.create_claim(&claim);
        Some(name)
    }
}

/// A gated or nominated pod is none of Karpenter's business.
fn is_provisionable(pod: &Pod) -> bool {
    pod.is_pending() && pod.unschedulable && pod.gates.is_empty() && pod.nominated_node.is_none()
}
