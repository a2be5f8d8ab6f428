//! A claim's way from creation through launch and registration to an initialized node.

use std::sync::Arc;

use tenon_model::{Claim, Effect, Kind, Node, SignedDuration, Taint, keys};

use crate::machines::{claim_target, edit_claim, edit_node, has_finalizer};
use crate::outbox::{about, global};
use crate::{Action, ClaimEdit, Controller, Instance, NodeEdit, Steering};

const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
/// How long the watch may take to show a node class that was applied together with its claim.
const CLASS_LAG: SignedDuration = SignedDuration::from_secs(5);

impl Controller {
    /// The next write for a claim that is not being deleted.
    pub(crate) fn keep_claim(&mut self, claim: &Arc<Claim>, node: Option<&Node>) -> Option<Action> {
        let id = &claim.name;
        if claim.uid.is_empty() {
            return self.create(claim);
        }
        self.watch_expiry(claim);
        if !self.is_blind && !self.machines.is_condemned(id) {
            self.watch_start(claim, node);
            node.into_iter().for_each(|node| self.watch_health(claim, node));
        }
        if self.machines.is_condemned(id) {
            return self.set_deadline(claim).or(Some(Action::DeleteClaim(claim_target(claim))));
        }
        if !has_finalizer(&claim.finalizers) {
            return edit_claim(claim, ClaimEdit { finalizer: Some(true), ..ClaimEdit::default() });
        }
        if claim.provider_id.is_none() {
            return if self.has_ready_class(claim) { self.launch(claim) } else { None };
        }
        let Some(node) = node else { return edit_claim(claim, self.judge_drift(claim)) };
        if !claim.is("Registered") {
            return self.register(claim, node);
        }
        let mut marks = self.marks(id, node, true);
        if self.has_just_started(claim, node) {
            marks.labels.insert(keys::INITIALIZED, "true");
        }
        edit_node(node, marks).or_else(|| edit_claim(claim, self.status(claim, node)))
    }

    fn create(&mut self, claim: &Arc<Claim>) -> Option<Action> {
        let Some(pool) = self.pool_of(claim).filter(|_| !self.machines.is_condemned(&claim.name)) else {
            self.forget(Kind::Claim, &global(&claim.name));
            return None;
        };
        let is_recorded = !self.steps.has_unrecorded_launch(&claim.name);
        is_recorded.then(|| Action::CreateClaim { claim: claim.clone(), pool: pool.clone() })
    }

    /// A claim without one is deleted.
    fn has_ready_class(&mut self, claim: &Claim) -> bool {
        let (id, class) = (&claim.name, &claim.node_class);
        let fault = match self.cluster.node_classes.get(&class.name) {
            Some(class) if class.ready => return true,
            Some(_) => "is not ready",
            None => "does not exist",
        };
        let seen_by = claim.created_at.and_then(|at| at.checked_add(CLASS_LAG).ok()).unwrap_or(self.now);
        if self.machines.is_due(id, self.now, if self.is_blind { self.now + CLASS_LAG } else { seen_by }) {
            self.out.warn(
                "NodeClassNotReady",
                about(Kind::Claim, id),
                format!("{} {} {fault}", class.kind, class.name),
            );
            self.condemn(id, "nodeclass_not_ready");
        }
        false
    }

    /// Launches, once the claim shows why the last attempt failed.
    fn launch(&mut self, claim: &Arc<Claim>) -> Option<Action> {
        let fault = self.machines.memo(&claim.name).launch_fault.take();
        let Some(why) = fault.filter(|_| !claim.conditions.contains_key("Launched")) else {
            return Some(Action::Launch(claim.clone()));
        };
        let conditions = vec![self.explained("Launched", None, "LaunchFailed", &why)];
        edit_claim(claim, ClaimEdit { conditions, ..ClaimEdit::default() })
    }

    pub(crate) fn record_launch(&mut self, claim: &Claim, mut instance: Instance) -> Action {
        let mut labels = instance.labels.clone();
        labels.merge(&claim.labels);
        self.overlay(&labels, &mut instance);
        let annotations = instance.annotations.clone();
        let shown =
            [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| labels.get(key).map_or("?", |v| v));
        self.out.info("Launched", about(Kind::Claim, &claim.name), shown.join(", "));
        let waiting = ["Registered", "Initialized", "Ready"].map(|kind| self.condition(kind, None, "NodeNotFound"));
        let conditions = [self.achieved("Launched")].into_iter().chain(waiting).collect();
        let edit = ClaimEdit { labels, annotations, instance: Some(instance), conditions, ..ClaimEdit::default() };
        Action::EditClaim(claim_target(claim), Box::new(edit))
    }

    fn register(&mut self, claim: &Claim, node: &Node) -> Option<Action> {
        if node.labels.has(keys::REGISTERED, "true") {
            let (node_name, conditions) = (Some(node.name.clone()), vec![self.achieved("Registered")]);
            return edit_claim(claim, ClaimEdit { node_name, conditions, ..ClaimEdit::default() });
        }
        let unregistered = Taint::new(keys::UNREGISTERED, Effect::NoExecute);
        if !node.taints.iter().any(|taint| taint.is_same(&unregistered)) {
            let message = format!("its node came without the taint {unregistered}, so pods may reach it too early");
            self.out.warn("UnregisteredTaintMissing", about(Kind::Claim, &claim.name), message);
        }
        self.note_registration(claim);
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
        edit.remove_taints.push(unregistered);
        edit_node(node, edit)
    }
}
