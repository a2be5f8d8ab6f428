//! Nodes that the provider warns of, or that stay unhealthy.

use tenon_model::{Claim, DisruptionReason, Drift, KeptReason, Name, Node, SignedDuration, Timestamp, keys};

use super::Peers;
use super::drift::AT_RISK;
use super::edits::{condition, set_conditions};
use crate::ids::{MachineId, PoolName};
use crate::view::View;
use crate::{Action, Urgency, Warning};

/// With more than one node in so many unhealthy, the fault is probably not theirs.
const MOST_UNHEALTHY: usize = 5;
const BLOCKED_RETRY: SignedDuration = SignedDuration::from_mins(5);
const BUDGET_RETRY: SignedDuration = SignedDuration::from_secs(15);
const UNHEALTHY: &str = "Unhealthy";

/// Returns the machine's drift, if it is to be replaced within the budgets.
pub(crate) fn heed_warning(peers: &mut Peers, warning: &Warning) -> Option<(MachineId, Drift)> {
    let Warning { provider_id, kind, reason, urgency } = warning;
    let id = MachineId::of(peers.view.claim_of_instance(provider_id)?);
    let message = format!("the provider reports {kind} for {provider_id}");
    if !peers.fleet.is_leaving(peers.view, &id) {
        peers.out.warn(reason, id.subject(), &message);
    }
    match urgency {
        Urgency::Note => {}
        Urgency::Replace => return Some((id, Drift { reason: AT_RISK.into(), message })),
        Urgency::Delete | Urgency::DeleteNow => interrupt(peers, &id, kind, *urgency == Urgency::DeleteNow),
    }
    None
}

/// Deletes the claim of a spot instance, which drains its node and has room found for the pods.
pub(crate) fn heed_interruption(peers: &mut Peers, provider_id: &Name) {
    let Some(claim) = peers.view.claim_of_instance(provider_id) else { return };
    let id = MachineId::of(claim);
    if !peers.fleet.is_leaving(peers.view, &id) {
        peers.market.note_interruption(peers.view, claim);
        peers.out.warn("SpotInterrupted", id.subject(), "the provider takes it back");
        interrupt(peers, &id, "spot_interrupted", false);
    }
}

fn interrupt(Peers { view, out, fleet, .. }: &mut Peers, id: &MachineId, kind: &'static str, is_urgent: bool) {
    if !fleet.is_leaving(view, id) {
        out.warn("TerminatingOnInterruption", id.subject(), format!("it is deleted for {kind}"));
    }
    fleet.delete(view, out, id, kind).is_urgent |= is_urgent;
}

/// Marks the claim of a node that has been unhealthy for too long, so that plans replace it, or takes the mark back.
pub(super) fn watch(peers: &mut Peers, claim: &Claim, node: &Node) -> Option<Action> {
    let (view, id) = (peers.view, &MachineId::of(claim));
    let Some(fault) = fault_to_repair(peers, claim, node) else {
        return claim.is(UNHEALTHY).then(|| set_conditions(claim, [(UNHEALTHY.into(), None)]))?;
    };
    let message = format!("it is unhealthy by its condition {fault}");
    if !claim.is(UNHEALTHY) {
        peers.out.warn(UNHEALTHY, id.subject(), &message);
    }
    if view.config().legacy_node_repair {
        peers.fleet.delete(view, peers.out, id, "unhealthy").is_urgent = true;
    } else if !claim.is(UNHEALTHY) {
        return set_conditions(claim, [condition(view, UNHEALTHY, Some(true), &fault, &message)]);
    } else if !node.ready && may_remove(peers, claim) {
        // Its pods serve no more and cannot be stopped in turn, so no step has anything to keep up.
        peers.fleet.delete(view, peers.out, id, "unhealthy");
    } else if !node.ready {
        peers.fleet.touch_at(id, view.now() + BUDGET_RETRY);
    }
    None
}

/// When the pods of a claim that is being repaired must be gone.
pub(super) fn drain_deadline(view: &View, claim: &Claim) -> Option<Timestamp> {
    let fault = &claim.conditions.get(UNHEALTHY)?.reason;
    let rule = view.config().repair_rules.iter().find(|rule| rule.condition == *fault)?;
    claim.deleted_at.map(|at| claim.since("DisruptionReason").unwrap_or(at))?.checked_add(rule.drain_limit).ok()
}

fn fault_to_repair(peers: &mut Peers, claim: &Claim, node: &Node) -> Option<Name> {
    let (view, id) = (peers.view, &MachineId::of(claim));
    let (_, fault) = fault_of(view, node).filter(|(due, _)| peers.poll(id, *due))?;
    let pool = PoolName::among(&claim.labels);
    let nodes =
        || view.cluster().nodes().values().filter(|node| pool.as_ref().is_none_or(|pool| pool.owns(&node.labels)));
    let (all, unhealthy) = (nodes().count(), nodes().filter(|node| fault_of(view, node).is_some()).count());
    let is_shifted = view
        .machine(id)
        .and_then(|it| view.rules().node_hold(&it))
        .is_some_and(|it| it.reason == KeptReason::ImpairedZone);
    let obstacle = if node.do_not_repair || claim.annotations.has(keys::DO_NOT_REPAIR, "true") {
        format!("it has {}", keys::DO_NOT_REPAIR)
    } else if is_shifted || peers.market.catalog().is_impaired(&node.labels) {
        "its zone is impaired".to_owned()
    } else if unhealthy > all.div_ceil(MOST_UNHEALTHY) {
        format!("{unhealthy} of {all} nodes are unhealthy, so none is replaced")
    } else {
        return Some(fault);
    };
    peers.out.warn("NodeRepairBlocked", id.subject(), obstacle);
    peers.fleet.touch_at(id, view.now() + BLOCKED_RETRY);
    None
}

fn may_remove(Peers { view, drains, fleet, .. }: &Peers, claim: &Claim) -> bool {
    let is_open = |pool| {
        let (name, reason) = (PoolName::of(pool), DisruptionReason::Unhealthy);
        drains.pace().budget(view, fleet, &name, reason).left > 0
            && view.cluster().unknown_setting_hold(pool, reason).is_none()
            && !view.is_observed(&name)
    };
    !view.is_paused() && view.pool_of(claim).is_none_or(|pool| is_open(pool))
}

/// When the node is to be given up, and for which condition.
fn fault_of(view: &View, node: &Node) -> Option<(Timestamp, Name)> {
    let rules = view.config().repair_rules.iter().filter(|_| view.config().gates.node_repair);
    let broken = rules.filter_map(|rule| {
        let condition = node.conditions.get(&rule.condition).filter(|found| found.status == rule.status)?;
        Some((condition.since?.checked_add(rule.toleration).ok()?, rule.condition.clone()))
    });
    broken.min()
}
