//! Nodes that the provider warns of, or that stay unhealthy. No budget holds them.

use std::sync::Arc;

use tenon_model::{Claim, Drift, Kind, Name, Node, SignedDuration, Timestamp, keys};

use crate::drift::AT_RISK;
use crate::outbox::about;
use crate::{Controller, Urgency, Warning};

/// With more than one node in so many unhealthy, the fault is probably not theirs.
const MOST_UNHEALTHY: usize = 5;
const BLOCKED_RETRY: SignedDuration = SignedDuration::from_mins(5);

impl Controller {
    /// The claim of an instance, if it is the loop's.
    pub(crate) fn claim_by_instance(&self, provider_id: &Name) -> Option<Arc<Claim>> {
        let claim = self.cluster.claims().values().find(|claim| claim.provider_id.as_ref() == Some(provider_id));
        claim.filter(|claim| self.serves(&claim.node_class)).cloned()
    }

    pub(crate) fn observe_warning(&mut self, Warning { provider_id, kind, reason, urgency }: &Warning) {
        let Some(id) = self.claim_by_instance(provider_id).map(|claim| claim.name.clone()) else { return };
        let message = format!("the provider reports {kind} for {provider_id}");
        if !self.is_leaving(&id) {
            self.out.warn(reason, about(Kind::Claim, &id), message.clone());
        }
        match urgency {
            Urgency::Note => {}
            Urgency::Replace => self.observe_provider_drift(&id, Some(Drift { reason: AT_RISK.into(), message })),
            Urgency::Delete | Urgency::DeleteNow => {
                self.machines.memo(&id).is_urgent |= *urgency == Urgency::DeleteNow;
                self.interrupt(&id, kind);
            }
        }
    }

    /// Deletes a claim whose instance the provider is about to take.
    pub(crate) fn interrupt(&mut self, id: &Name, kind: &'static str) {
        if !self.is_leaving(id) {
            self.out.warn("TerminatingOnInterruption", about(Kind::Claim, id), format!("it is deleted for {kind}"));
        }
        self.condemn(id, kind);
    }

    /// Deletes a node that has been unhealthy for too long.
    pub(crate) fn watch_health(&mut self, claim: &Claim, node: &Node) {
        let (id, now) = (&claim.name, self.now);
        let Some((due, condition)) = self.ailment(node) else { return };
        if !self.machines.is_due(id, now, due) {
            return;
        }
        let pool = claim.labels.get(keys::NODE_POOL);
        let is_peer = |node: &&Arc<Node>| pool.is_none_or(|pool| node.labels.has(keys::NODE_POOL, pool));
        let peers = || self.cluster.nodes().values().filter(is_peer);
        let (all, unhealthy) = (peers().count(), peers().filter(|node| self.ailment(node).is_some()).count());
        if unhealthy > all.div_ceil(MOST_UNHEALTHY) {
            let message = format!("{unhealthy} of {all} nodes are unhealthy, so none is replaced");
            self.out.warn("NodeRepairBlocked", about(Kind::Claim, id), message);
            return self.machines.touch_at(id, now + BLOCKED_RETRY);
        }
        self.out.warn("Unhealthy", about(Kind::Claim, id), format!("it is replaced for its condition {condition}"));
        self.machines.memo(id).is_urgent = true;
        self.condemn(id, "unhealthy");
    }

    /// When the node is to be given up, and for which condition.
    fn ailment(&self, node: &Node) -> Option<(Timestamp, Name)> {
        let rules = self.config.repair_rules.iter().filter(|_| self.config.gates.node_repair);
        let broken = rules.filter_map(|rule| {
            let condition = node.conditions.get(&rule.condition).filter(|found| found.status == rule.status)?;
            Some((condition.since?.checked_add(rule.toleration).ok()?, rule.condition.clone()))
        });
        broken.min()
    }
}
