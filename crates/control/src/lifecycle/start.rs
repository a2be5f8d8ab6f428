//! A claim's way through launch and registration to an initialized node, or to its deletion if it never gets there.

use std::sync::Arc;

use tenon_model::{Claim, Effect, Node, SignedDuration, Taint, Timestamp, keys};

use super::Peers;
use super::edits::{achieved, condition, edit_claim, edit_node, set_conditions};
use super::marks::Marks;
use super::readiness::{Awaited, awaited, awaited_boot};
use crate::bookings::{Bookings, Holder};
use crate::fleet::claims::LAUNCH_TIMEOUT;
use crate::ids::{MachineId, PoolName};
use crate::view::View;
use crate::{Action, ClaimEdit, Instance, NodeEdit, Outcome, Target};

const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
/// How long the watch may take to show a node class that was applied together with its claim.
const CLASS_LAG: SignedDuration = SignedDuration::from_secs(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// Only for a node that runs no workload, and that pending pods wait for or that never offers what it was launched for.
const INITIALIZATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
const DRIVER_POLL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Start {
    /// Why the last launch failed.
    fault: Option<String>,
    /// Since when the starting node has been ready and free of startup taints.
    up_since: Option<Timestamp>,
}

impl Start {
    /// Launches, once the claim shows why the last attempt failed. A claim without a ready node class is deleted.
    pub fn launch(&mut self, peers: &mut Peers, claim: &Arc<Claim>) -> Option<Action> {
        let (view, id, class) = (peers.view, &MachineId::of(claim), &claim.node_class);
        let is_ready = view.cluster().node_classes.get(&class.name).map(|class| class.ready);
        if is_ready == Some(true) {
            return match self.fault.take().filter(|_| !claim.conditions.contains_key("Launched")) {
                Some(why) => set_conditions(claim, [condition(view, "Launched", None, "LaunchFailed", &why)]),
                None => Some(Action::Launch(claim.clone())),
            };
        }
        let seen_by = claim.created_at.and_then(|at| at.checked_add(CLASS_LAG).ok()).unwrap_or(view.now());
        if peers.poll(id, if view.is_stale() { view.now() + CLASS_LAG } else { seen_by }) {
            let fault = if is_ready.is_some() { "is not ready" } else { "does not exist" };
            peers.out.warn("NodeClassNotReady", id.subject(), format!("{} {} {fault}", class.kind, class.name));
            peers.fleet.delete(view, peers.out, id, "nodeclass_not_ready");
        }
        None
    }

    /// The creation of the claim, or its launch, has ended. One that cannot succeed has the claim deleted.
    pub fn judge<T>(&mut self, peers: &mut Peers, id: &MachineId, outcome: Outcome<T>) -> Outcome<T> {
        let outcome = match outcome {
            Outcome::Gone => Outcome::Refused("something that it needs does not exist".to_owned()),
            outcome => outcome,
        };
        let view = peers.view;
        let Some(claim) = peers.fleet.claim(view, id).filter(|claim| claim.provider_id.is_none()).cloned() else {
            return outcome;
        };
        match &outcome {
            Outcome::Blocked(why) => {
                peers.out.warn("InsufficientCapacityError", id.subject(), why);
                // Otherwise the next plan would ask for the same again.
                if !peers.market.note_stock_out(view, &claim) {
                    back_off_pool(peers, &claim, why);
                }
                peers.pending.reconsider(view);
                peers.fleet.delete(view, peers.out, id, "insufficient_capacity");
            }
            Outcome::Refused(why) => {
                // The provider may refuse only these types, and the next plan would ask for them again.
                if view.claim(id).is_some() {
                    peers.market.note_failed_start(view, peers.pending, &claim);
                }
                back_off_pool(peers, &claim, why);
                peers.fleet.delete(view, peers.out, id, "nodeclass_not_ready");
            }
            Outcome::Failed(why) if view.claim(id).is_some() => self.fault = Some(why.clone()),
            _ => {}
        }
        outcome
    }

    /// Deletes the claim once it is certain that it will never have a working node.
    pub fn watch(&self, peers: &mut Peers, claim: &Claim, node: Option<&Node>) {
        let (view, id) = (peers.view, &MachineId::of(claim));
        let is_waited_for = || peers.bookings.inbound(id).any(|(_, slot)| matches!(slot.holder, Holder::Batch(_)));
        let (timeout, reason, why) = match (claim.is("Registered"), node) {
            (true, None) => {
                peers.out.warn("ClaimFailed", id.subject(), "its node is gone");
                peers.fleet.delete(view, peers.out, id, "garbage_collected");
                return;
            }
            (false, None) if claim.provider_id.is_none() => {
                (LAUNCH_TIMEOUT, "launch_timeout", "it did not launch within 5 minutes")
            }
            (false, None) => (REGISTRATION_TIMEOUT, "registration_timeout", "no node registered within 15 minutes"),
            (_, Some(node)) if view.is_inhabited(&node.name) => return,
            _ if !claim.is("Initialized") && is_waited_for() => {
                (INITIALIZATION_TIMEOUT, "initialization_timeout", "pods have waited 30 minutes for its node to start")
            }
            _ if self.lacks_only_a_resource(view, peers.bookings, id) => (
                INITIALIZATION_TIMEOUT,
                "initialization_timeout",
                "its node lacks a requested resource after 30 minutes",
            ),
            _ => return,
        };
        if claim.created_at.and_then(|at| at.checked_add(timeout).ok()).is_some_and(|at| peers.poll(id, at)) {
            peers.out.warn("ClaimFailed", id.subject(), why);
            view.pool_of(claim).inspect(|pool| peers.market.launches_mut().count(PoolName::of(pool), false));
            peers.market.note_failed_start(view, peers.pending, claim);
            back_off_pool(peers, claim, why);
            peers.fleet.delete(view, peers.out, id, reason);
        }
    }

    /// Ends the start if the node has all that is waited for. Returns whether it is to be marked as initialized now.
    pub fn finish(&mut self, peers: &mut Peers, claim: &Claim, node: &Node) -> bool {
        let (view, id, now) = (peers.view, &MachineId::of(claim), peers.view.now());
        let is_starting = !claim.is("Initialized") && !node.labels.has(keys::INITIALIZED, "true");
        self.up_since = (is_starting && awaited_boot(claim, node).is_none()).then(|| self.up_since.unwrap_or(now));
        if self.up_since.is_none() {
            return false;
        }
        match awaited(view, peers.bookings, claim, node, self.up_since) {
            None => true,
            Some(Awaited::Driver(_)) => peers.poll(id, now + DRIVER_POLL),
            // A node that runs other pods is of use without the resource, and plans must stop counting on that.
            Some(awaited) => {
                if matches!(awaited, Awaited::Devices(_)) {
                    peers.poll(id, now + DRIVER_POLL);
                }
                let deadline = claim.created_at.and_then(|at| at.checked_add(INITIALIZATION_TIMEOUT).ok());
                view.is_inhabited(&node.name) && deadline.is_some_and(|at| peers.poll(id, at))
            }
        }
    }

    pub fn up_since(&self) -> Option<Timestamp> {
        self.up_since
    }

    pub fn lacks_only_a_resource(&self, view: &View, bookings: &Bookings, id: &MachineId) -> bool {
        let up = self.up_since.and_then(|_| view.claim(id).zip(view.node(id)));
        matches!(
            up.and_then(|(claim, node)| awaited(view, bookings, claim, node, self.up_since)),
            Some(Awaited::Resource(_) | Awaited::Devices(_))
        )
    }
}

pub(super) fn record_launch(
    Peers { view, out, market, .. }: &mut Peers,
    claim: &Claim,
    mut instance: Instance,
) -> Action {
    market.note_choice(view, claim, &instance.labels);
    let mut labels = instance.labels.clone();
    labels.merge(&claim.labels);
    market.overlay(view, &labels, &mut instance);
    let annotations = instance.annotations.clone();
    let shown = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| labels.get(key).map_or("?", |v| v));
    out.info("Launched", MachineId::of(claim).subject(), shown.join(", "));
    let waiting = ["Registered", "Initialized", "Ready"].map(|kind| condition(view, kind, None, "NodeNotFound", ""));
    let conditions = [achieved(view, "Launched")].into_iter().chain(waiting).collect();
    let edit = ClaimEdit { labels, annotations, instance: Some(instance), conditions, ..ClaimEdit::default() };
    Action::EditClaim(Target::claim(claim), Box::new(edit))
}

pub(super) fn register(peers: &mut Peers, marks: &mut Marks, claim: &Claim, node: &Node) -> Option<Action> {
    let id = &MachineId::of(claim);
    if node.labels.has(keys::REGISTERED, "true") {
        let (node_name, conditions) = (Some(node.name.clone()), vec![achieved(peers.view, "Registered")]);
        return edit_claim(claim, ClaimEdit { node_name, conditions, ..ClaimEdit::default() });
    }
    let unregistered = Taint::new(keys::UNREGISTERED, Effect::NoExecute);
    if !node.taints.iter().any(|taint| taint.is_same(&unregistered)) {
        let message = format!("its node came without the taint {unregistered}, so pods may reach it too early");
        peers.out.warn("UnregisteredTaintMissing", id.subject(), message);
    }
    peers.view.pool_of(claim).inspect(|pool| peers.market.launches_mut().count(PoolName::of(pool), true));
    let mut edit = NodeEdit {
        annotations: claim.annotations.clone(),
        finalizer: Some(true),
        owner: Some(Target::claim(claim)),
        ..marks.edit(peers, id, node, true)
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

/// A step that fails backs off by itself, and must not keep pending pods from the pool.
fn back_off_pool(Peers { view, out, market, drains, .. }: &mut Peers, claim: &Claim, why: &str) {
    if let Some(pool) = view.pool_of(claim).filter(|_| !drains.has_launched(&MachineId::of(claim))) {
        market.launches_mut().back_off(out, &PoolName::of(pool), why, view.now());
    }
}
