//! A claim's life under Karpenter, whoever made it.

use std::sync::Arc;

use tenon_control::Outcome;
use tenon_model::{Claim, Condition, Name, Node, Object, SignedDuration, Stamp, Timestamp, keys};

use super::PASS;
use crate::RemovalCause;
use crate::world::World;
use crate::world::cloud::provider_id;

const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// An eviction that was refused is tried again after this long.
const EVICTION_RETRY: SignedDuration = SignedDuration::from_secs(5);

impl World {
    pub(super) fn tend_claims(&mut self) {
        for claim in self.cluster.claims().values().cloned().collect::<Vec<_>>() {
            let node = self.cluster.node_of(&claim).cloned();
            if claim.deleted_at.is_some() {
                self.terminate_claim(&claim, node.as_deref());
            } else if self.is_over(&claim, node.as_deref()) {
                self.delete_claim(&claim.name);
            } else {
                self.start_claim(&claim, node.as_deref());
            }
        }
        let is_orphan =
            |node: &&Arc<Node>| node.labels.get(keys::NODE_POOL).is_some() && self.cluster.claim_of(node).is_none();
        for node in self.cluster.nodes().values().filter(is_orphan).cloned().collect::<Vec<_>>() {
            if self.drain(&node) {
                self.release_node(&node);
            }
        }
    }

    pub(super) fn delete_claim(&mut self, name: &Name) {
        let now = self.now;
        if let Some(node) = self.cluster.claims().get(name).and_then(|claim| self.cluster.node_of(claim)) {
            self.cloud.blame(node, RemovalCause::Deleted);
        }
        self.update_claim(name, |claim| claim.deleted_at = claim.deleted_at.or(Some(now)));
    }

    /// Whether the claim has expired, has timed out, or has lost its node or its instance.
    fn is_over(&mut self, claim: &Claim, node: Option<&Node>) -> bool {
        let patience = if claim.provider_id.is_some() { REGISTRATION_TIMEOUT } else { LAUNCH_TIMEOUT };
        let timeout = claim.created_at.filter(|_| !claim.is("Registered")).map(|at| at + patience);
        let end = timeout.into_iter().chain(claim.expires_at()).min().unwrap_or(Timestamp::MAX);
        if end < Timestamp::MAX {
            self.wake_karpenter(self.now.duration_until(end));
        }
        let is_lost = |node: &Node| node.deleted_at.is_some() || !self.cloud.runs(node);
        end <= self.now
            || node.map_or(claim.is("Registered"), is_lost)
            || self.cloud.doomed().any(|id| Some(&id) == claim.provider_id.as_ref())
    }

    fn start_claim(&mut self, known: &Arc<Claim>, node: Option<&Node>) {
        let (mut claim, now) = (Claim { finalizers: vec![keys::TERMINATION.into()], ..Claim::clone(known) }, self.now);
        let set = |claim: &mut Claim, kind: &str, status, reason: &str| {
            if claim.conditions.get(kind).is_none_or(|known| known.status != status) {
                let condition = Condition { status, reason: reason.into(), message: Name::default(), since: Some(now) };
                claim.conditions.insert(kind.into(), condition);
            }
        };
        if claim.provider_id.is_none() && self.faults.launches_fail {
            set(&mut claim, "Launched", None, "LaunchFailed");
        } else if claim.provider_id.is_none() {
            let Outcome::Done(mut instance) = self.launch(&claim) else {
                self.update_claim(&known.name, |stored| stored.finalizers.clear());
                return self.delete_claim(&known.name);
            };
            instance.labels.merge(&claim.labels);
            (claim.provider_id, claim.labels) = (Some(instance.provider_id), instance.labels);
            (claim.capacity, claim.allocatable) = (instance.capacity, instance.allocatable);
            set(&mut claim, "Launched", Some(true), "Launched");
        }
        if let Some(node) = node.filter(|_| !known.is("Initialized")) {
            let is_starting = |taint: &tenon_model::Taint| taint.is_transient() || known.startup_taints.contains(taint);
            let is_up = node.ready && !node.taints.iter().any(is_starting);
            self.update_node(&node.name, |node| {
                node.labels.merge(&claim.labels);
                node.labels.insert(if is_up { keys::INITIALIZED } else { keys::REGISTERED }, "true");
                node.taints.retain(|taint| *taint.key != *keys::UNREGISTERED);
                node.finalizers = vec![keys::TERMINATION.into()];
            });
            claim.node_name = Some(node.name.clone());
            let reached = ["Registered", "Initialized", "Ready"].into_iter().take(if is_up { 3 } else { 1 });
            reached.for_each(|kind| set(&mut claim, kind, Some(true), kind));
        }
        let pool = claim.labels.get(keys::NODE_POOL).and_then(|pool| self.cluster.pools.get(pool));
        if let Some((pool, stamp)) = pool.and_then(|pool| Some((pool, pool.stamp.as_ref()?))) {
            // It stamps only the claims from before its time. Another's that lacks the hash never drifts.
            let is_unstamped = Stamp::of(&claim.annotations).is_none_or(|own| own.version != stamp.version);
            if is_unstamped && claim.created_at <= Some(self.options.start) {
                claim.annotations.merge(&stamp.annotations());
            }
            match pool.drift_of(&claim, Some(stamp)).filter(|_| claim.is("Launched")) {
                Some(drift) => set(&mut claim, "Drifted", Some(true), &drift.reason),
                None => drop(claim.conditions.remove("Drifted")),
            }
        }
        self.update_claim(&known.name, |stored| *stored = claim);
    }

    fn terminate_claim(&mut self, claim: &Claim, node: Option<&Node>) {
        if node.is_none_or(|node| self.drain(node)) {
            node.into_iter().for_each(|node| self.release_node(node));
            self.terminate(&provider_id(claim));
            self.update_claim(&claim.name, |claim| claim.finalizers.clear());
        }
    }

    /// Evicts all that may be evicted at once. Returns whether no pod is left.
    fn drain(&mut self, node: &Node) -> bool {
        self.set_disrupted(&node.name, true);
        let stays = |pod: &tenon_model::Pod| pod.tolerates_drain() || pod.is_owned_by("Node") || !node.ready;
        let left =
            self.cluster.pods_on(&node.name).filter(|pod| !stays(pod) && (pod.is_active() || pod.deleted_at.is_some()));
        let left: Vec<_> = left.cloned().collect();
        for pod in &left {
            if pod.is_active() && !pod.delays_termination(self.now) && self.budget_refusal(pod).is_none() {
                self.delete_pod(pod);
                self.publish_budgets();
            }
        }
        if !left.is_empty() {
            self.wake_karpenter(if left.iter().any(|pod| pod.is_active()) { EVICTION_RETRY } else { PASS });
        }
        left.is_empty()
    }

    fn release_node(&mut self, node: &Node) {
        let now = self.now;
        self.update_node(&node.name, |node| (node.deleted_at, node.finalizers) = (Some(now), Vec::new()));
        node.provider_id.iter().for_each(|id| drop(self.terminate(id)));
    }

    /// Stores the claim if the change is one.
    fn update_claim(&mut self, name: &Name, change: impl FnOnce(&mut Claim)) {
        let Some(old) = self.cluster.claims().get(name) else { return };
        let mut claim = Claim::clone(old);
        change(&mut claim);
        if claim != **old {
            self.store_unless(
                claim.deleted_at.is_some() && claim.finalizers.is_empty(),
                Object::Claim(Arc::new(claim)),
            );
        }
    }
}
