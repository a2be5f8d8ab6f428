//! The conditions of a claim whose node has registered.

use tenon_model::{Claim, Node, SignedDuration, Timestamp, keys};

use super::Peers;
use super::edits::{Setting, achieved, condition};
use super::readiness::awaited;
use crate::ClaimEdit;
use crate::fleet::Fleet;
use crate::ids::MachineId;
use crate::view::View;

/// A pod event this soon after the stored one is not worth a write.
const POD_EVENT_RESOLUTION: SignedDuration = SignedDuration::from_secs(10);
/// A node that starts in less time passes through its stages unreported.
const USUAL_START: SignedDuration = SignedDuration::from_mins(2);
/// A node with less than this percentage of a predicted resource is not what was ordered.
const LEAST_CONSISTENT: i64 = 90;

#[derive(Debug, Default)]
pub(super) struct Status {
    /// When a pod last came or went.
    pod_event: Option<Timestamp>,
}

impl Status {
    pub fn note_pod_event(&mut self, now: Timestamp) {
        self.pod_event = Some(now);
    }

    /// Adds what is to be written to the claim.
    pub fn add_to(
        &self,
        edit: &mut ClaimEdit,
        peers: &mut Peers,
        claim: &Claim,
        node: &Node,
        up_since: Option<Timestamp>,
    ) {
        let view = peers.view;
        let is_news =
            |at: &_| claim.last_pod_event.is_none_or(|known| known.duration_until(*at) >= POD_EVENT_RESOLUTION);
        edit.last_pod_event = self.pod_event.filter(is_news);
        let is_initialized = claim.is("Initialized") || node.labels.has(keys::INITIALIZED, "true");
        if !is_initialized {
            edit.conditions.extend(delay(peers, claim, node, up_since));
        } else if !claim.is("Initialized") {
            edit.conditions.extend(["Initialized", "Ready"].map(|kind| achieved(view, kind)));
            edit.conditions.push(consistency(peers, claim, node));
            peers.market.learn_from(view, peers.out, claim, node);
        }
        let quiet_since = edit.last_pod_event.or(claim.quiet_since()).unwrap_or(view.now());
        let is_quiet = is_initialized && poll_consolidate_after(peers, claim, quiet_since);
        edit.conditions.extend(flag(view, claim, "Consolidatable", is_quiet.then_some("Consolidatable")));
        if !view.has_rival() {
            let reason = peers.fleet.drain_reason(&MachineId::of(claim)).map(|reason| reason.as_str());
            edit.conditions.extend(flag(view, claim, "DisruptionReason", reason));
        }
    }
}

/// Only `consolidateAfter` reads when a pod came or went, so other pools are spared the write.
pub(super) fn follows_pod_events(view: &View, fleet: &Fleet, id: &MachineId) -> bool {
    let wait = view.claim(id).and_then(|claim| view.pool_of(claim)?.consolidate_after);
    wait.is_some_and(|wait| wait.is_positive()) && !fleet.is_draining(id)
}

/// The change to a condition that is true, for this reason, or else absent.
fn flag(view: &View, claim: &Claim, kind: &str, reason: Option<&str>) -> Option<Setting> {
    match (reason, claim.conditions.contains_key(kind)) {
        (Some(reason), false) => Some(condition(view, kind, Some(true), reason, "")),
        (None, true) => Some((kind.into(), None)),
        _ => None,
    }
}

/// Whether the pool's `consolidateAfter` has passed.
fn poll_consolidate_after(peers: &mut Peers, claim: &Claim, since: Timestamp) -> bool {
    let wait = peers.view.pool_of(claim).filter(|pool| !pool.is_static()).and_then(|pool| pool.consolidate_after);
    wait.is_some_and(|wait| {
        !wait.is_positive() || since.checked_add(wait).is_ok_and(|end| peers.poll(&MachineId::of(claim), end))
    })
}

/// What a node that is slow to start waits for, if that is news.
fn delay(peers: &mut Peers, claim: &Claim, node: &Node, up_since: Option<Timestamp>) -> Option<Setting> {
    let (reason, message) = awaited(peers.view, peers.bookings, claim, node, up_since)?.describe();
    let is_late = peers.poll(&MachineId::of(claim), claim.created_at?.checked_add(USUAL_START).ok()?);
    let is_news = claim.conditions.get("Initialized").is_none_or(|known| *known.reason != *reason);
    (is_late && is_news).then(|| condition(peers.view, "Initialized", None, reason, &message))
}

fn consistency(Peers { view, out, .. }: &mut Peers, claim: &Claim, node: &Node) -> Setting {
    let is_short = |(name, predicted): &(&str, i64)| {
        claim.requests.get(name) > 0 && node.allocatable.get(name) < predicted / 100 * LEAST_CONSISTENT
    };
    let Some((name, _)) = claim.allocatable.iter().find(is_short) else {
        return achieved(view, "ConsistentStateFound");
    };
    let message = format!("its node has less than {LEAST_CONSISTENT}% of the {name} that was expected");
    out.warn("FailedConsistencyCheck", MachineId::of(claim).subject(), &message);
    condition(view, "ConsistentStateFound", Some(false), "ConsistencyCheckFailed", &message)
}
