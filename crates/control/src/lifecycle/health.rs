//! Nodes that the provider warns of, or that stay unhealthy. No budget holds them.

use tenon_model::{Claim, Drift, Name, Node, SignedDuration, Timestamp};

use super::Peers;
use super::drift::AT_RISK;
use crate::ids::{MachineId, PoolName};
use crate::view::View;
use crate::{Urgency, Warning};

/// With more than one node in so many unhealthy, the fault is probably not theirs.
const MOST_UNHEALTHY: usize = 5;
const BLOCKED_RETRY: SignedDuration = SignedDuration::from_mins(5);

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

/// Deletes a node that has been unhealthy for too long.
pub(super) fn watch(peers: &mut Peers, claim: &Claim, node: &Node) {
    let (view, id) = (peers.view, &MachineId::of(claim));
    let Some((_, condition)) = fault_of(view, node).filter(|(due, _)| peers.poll(id, *due)) else { return };
    let pool = PoolName::among(&claim.labels);
    let nodes =
        || view.cluster().nodes().values().filter(|node| pool.as_ref().is_none_or(|pool| pool.owns(&node.labels)));
    let (all, unhealthy) = (nodes().count(), nodes().filter(|node| fault_of(view, node).is_some()).count());
    if unhealthy > all.div_ceil(MOST_UNHEALTHY) {
        let message = format!("{unhealthy} of {all} nodes are unhealthy, so none is replaced");
        peers.out.warn("NodeRepairBlocked", id.subject(), message);
        return peers.fleet.touch_at(id, view.now() + BLOCKED_RETRY);
    }
    peers.out.warn("Unhealthy", id.subject(), format!("it is replaced for its condition {condition}"));
    peers.fleet.delete(view, peers.out, id, "unhealthy").is_urgent = true;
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
