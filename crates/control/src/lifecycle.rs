//! A claim's way from creation through launch and registration to an initialized node.

use std::sync::Arc;

use tenon_model::{Claim, Condition, Effect, Kind, Name, Node, SignedDuration, Taint, keys};

use crate::machines::{claim_target, edit_claim, edit_node, has_finalizer};
use crate::outbox::{about, global};
use crate::{Action, ClaimEdit, Controller, Instance, NodeEdit, Steering};

const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// A pod event this soon after the stored one is not worth a write.
const POD_EVENT_RESOLUTION: SignedDuration = SignedDuration::from_secs(10);
const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";

impl Controller {
    /// The next write for a claim that is not being deleted.
    pub(crate) fn keep_claim(&mut self, claim: &Arc<Claim>, node: Option<&Node>) -> Option<Action> {
        let id = &claim.name;
        if claim.uid.is_empty() {
            return self.create(claim);
        }
        if let Some(why) = self.fatal_fault(claim, node) {
            self.out.warn("ClaimFailed", about(Kind::Claim, id), why.to_owned());
            self.machines.memo(id).condemned = true;
        }
        if self.machines.is_condemned(id) {
            return Some(Action::DeleteClaim(claim_target(claim)));
        }
        if !has_finalizer(&claim.finalizers) {
            return edit_claim(claim, ClaimEdit { finalizer: Some(true), ..ClaimEdit::default() });
        }
        if claim.provider_id.is_none() {
            return Some(Action::Launch(claim.clone()));
        }
        let node = node?;
        if !claim.is("Registered") {
            return self.register(claim, node);
        }
        let mut marks = self.marks(id, node, true);
        if !claim.is("Initialized") && is_initializable(claim, node) && !node.labels.has(keys::INITIALIZED, "true") {
            marks.labels.insert(keys::INITIALIZED, "true");
        }
        edit_node(node, marks).or_else(|| edit_claim(claim, self.status(claim, node)))
    }

    fn create(&mut self, claim: &Arc<Claim>) -> Option<Action> {
        let pool = claim.labels.get(keys::NODE_POOL).and_then(|pool| self.cluster.pools.get(pool));
        let Some(pool) = pool.filter(|_| !self.machines.is_condemned(&claim.name)) else {
            self.forget(Kind::Claim, &global(&claim.name));
            return None;
        };
        let is_recorded = !self.steps.has_unrecorded_launch(&claim.name);
        is_recorded.then(|| Action::CreateClaim { claim: claim.clone(), pool: pool.clone() })
    }

    /// Why the claim will never have a working node, once that is certain.
    fn fatal_fault(&mut self, claim: &Claim, node: Option<&Node>) -> Option<&'static str> {
        if self.machines.is_condemned(&claim.name) {
            return None;
        }
        let (timeout, why) = match (claim.is("Registered"), &claim.provider_id) {
            (true, _) => return node.is_none().then_some("its node is gone"),
            (false, None) => (LAUNCH_TIMEOUT, "it did not launch within 5 minutes"),
            (false, Some(_)) if node.is_some() => return None,
            (false, Some(_)) => (REGISTRATION_TIMEOUT, "its node did not register within 15 minutes"),
        };
        let deadline = claim.created_at?.checked_add(timeout).ok()?;
        if self.now < deadline {
            self.machines.touch_at(&claim.name, deadline);
        }
        (self.now >= deadline).then_some(why)
    }

    pub(crate) fn record_launch(&mut self, id: &Name, instance: Instance) -> Option<Action> {
        let claim = self.cluster.claims().get(id)?;
        let mut labels = instance.labels.clone();
        labels.merge(&claim.labels);
        let shown =
            [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| labels.get(key).map_or("?", |v| v));
        self.out.info("Launched", about(Kind::Claim, id), shown.join(", "));
        let waiting = ["Registered", "Initialized", "Ready"].map(|kind| self.condition(kind, None, "NodeNotFound"));
        let conditions = [self.achieved("Launched")].into_iter().chain(waiting).collect();
        edit_claim(claim, ClaimEdit { labels, instance: Some(instance), conditions, ..ClaimEdit::default() })
    }

    fn register(&mut self, claim: &Claim, node: &Node) -> Option<Action> {
        if node.labels.has(keys::REGISTERED, "true") {
            let (node_name, conditions) = (Some(node.name.clone()), vec![self.achieved("Registered")]);
            return edit_claim(claim, ClaimEdit { node_name, conditions, ..ClaimEdit::default() });
        }
        self.machines.memo(&claim.name).is_target |= self.config.steering != Steering::Off;
        let mut edit = NodeEdit {
            annotations: claim.annotations.clone(),
            finalizer: Some(true),
            owner: Some(claim_target(claim)),
            ..self.marks(&claim.name, node, true)
        };
        edit.labels.merge(&claim.labels);
        edit.labels.insert(keys::REGISTERED, "true");
        // The node came with its startup taints. One that is missing has been removed by its agent, for good.
        if !node.labels.has(DO_NOT_SYNC_TAINTS, "true") {
            edit.add_taints.extend(claim.taints.iter().cloned());
        }
        edit.remove_taints.push(Taint::new(keys::UNREGISTERED, Effect::NoExecute));
        edit_node(node, edit)
    }

    fn status(&mut self, claim: &Claim, node: &Node) -> ClaimEdit {
        let mut edit = ClaimEdit::default();
        if !claim.is("Initialized") && node.labels.has(keys::INITIALIZED, "true") {
            edit.conditions.extend(["Initialized", "Ready"].map(|kind| self.achieved(kind)));
        }
        match (self.steps.reason_for(&claim.name), claim.conditions.contains_key("DisruptionReason")) {
            (Some(reason), false) => {
                edit.conditions.push(self.condition("DisruptionReason", Some(true), reason.as_str()))
            }
            (None, true) => edit.conditions.push(("DisruptionReason".into(), None)),
            _ => {}
        }
        let is_news =
            |at: &_| claim.last_pod_event.is_none_or(|known| known.duration_until(*at) >= POD_EVENT_RESOLUTION);
        edit.last_pod_event = self.machines.memo(&claim.name).pod_event.filter(is_news);
        edit
    }

    /// A pod came or went. Only `consolidateAfter` reads that, so other pools are spared the write.
    pub(crate) fn record_pod_event(&mut self, id: &Name) {
        let claim = self.cluster.claims().get(id);
        let pool = claim.and_then(|claim| self.cluster.pools.get(claim.labels.get(keys::NODE_POOL)?));
        if pool.and_then(|pool| pool.consolidate_after).is_some_and(|wait| wait.is_positive()) && !self.steps.drains(id)
        {
            self.machines.memo(id).pod_event = Some(self.now);
            self.machines.touch(id);
        }
    }

    pub(crate) fn achieved(&self, kind: &str) -> (Name, Option<Condition>) {
        self.condition(kind, Some(true), kind)
    }

    pub(crate) fn condition(&self, kind: &str, status: Option<bool>, reason: &str) -> (Name, Option<Condition>) {
        let condition = Condition { status, reason: reason.into(), message: Name::default(), since: Some(self.now) };
        (kind.into(), Some(condition))
    }
}

fn is_initializable(claim: &Claim, node: &Node) -> bool {
    let is_startup = |taint: &Taint| taint.is_transient() || claim.startup_taints.iter().any(|t| t.is_same(taint));
    node.ready
        && !node.taints.iter().any(is_startup)
        && claim.requests.iter().all(|(resource, _)| node.allocatable.get(resource) > 0)
}
