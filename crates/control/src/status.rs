//! The conditions of a claim whose node has registered.

use tenon_model::{Claim, Condition, Kind, Name, Node, SignedDuration, Timestamp, keys};

use crate::outbox::about;
use crate::{ClaimEdit, Controller};

/// A pod event this soon after the stored one is not worth a write.
const POD_EVENT_RESOLUTION: SignedDuration = SignedDuration::from_secs(10);
/// A node that starts in less time passes through its stages unreported.
const USUAL_START: SignedDuration = SignedDuration::from_mins(2);
/// A node with less than this percentage of a predicted resource is not what was ordered.
const LEAST_CONSISTENT: i64 = 90;

/// A condition to set or, with `None`, to remove.
pub(crate) type Setting = (Name, Option<Condition>);

impl Controller {
    /// What is to be written to the claim.
    pub(crate) fn status(&mut self, claim: &Claim, node: &Node) -> ClaimEdit {
        let mut edit = self.judge_drift(claim);
        let is_news =
            |at: &_| claim.last_pod_event.is_none_or(|known| known.duration_until(*at) >= POD_EVENT_RESOLUTION);
        edit.last_pod_event = self.machines.memo(&claim.name).pod_event.filter(is_news);
        let is_initialized = claim.is("Initialized") || node.labels.has(keys::INITIALIZED, "true");
        if !is_initialized {
            edit.conditions.extend(self.delay(claim, node));
        } else if !claim.is("Initialized") {
            edit.conditions.extend(["Initialized", "Ready"].map(|kind| self.achieved(kind)));
            edit.conditions.push(self.consistency(claim, node));
            self.learn_from(claim, node);
        }
        let quiet_since = edit.last_pod_event.or(claim.quiet_since()).unwrap_or(self.now);
        let is_quiet = is_initialized && self.is_quiet(claim, quiet_since);
        edit.conditions.extend(self.flag(claim, "Consolidatable", is_quiet.then_some("Consolidatable")));
        let reason = self.steps.reason_for(&claim.name).map(|reason| reason.as_str());
        if !self.suspension.has_rival() {
            edit.conditions.extend(self.flag(claim, "DisruptionReason", reason));
        }
        edit
    }

    /// The change to a condition that is true, for this reason, or else absent.
    fn flag(&self, claim: &Claim, kind: &str, reason: Option<&str>) -> Option<Setting> {
        match (reason, claim.conditions.contains_key(kind)) {
            (Some(reason), false) => Some(self.condition(kind, Some(true), reason)),
            (None, true) => Some((kind.into(), None)),
            _ => None,
        }
    }

    /// Whether its pool's `consolidateAfter` has passed.
    fn is_quiet(&mut self, claim: &Claim, since: Timestamp) -> bool {
        let wait = self.pool_of(claim).filter(|pool| !pool.is_static()).and_then(|pool| pool.consolidate_after);
        let is_over = |wait: SignedDuration| {
            !wait.is_positive()
                || since.checked_add(wait).is_ok_and(|end| self.machines.is_due(&claim.name, self.now, end))
        };
        wait.is_some_and(is_over)
    }

    /// What a node that is slow to start waits for, if that is news.
    fn delay(&mut self, claim: &Claim, node: &Node) -> Option<Setting> {
        let (reason, message) = self.awaited_by(claim, node)?.describe();
        let is_late = self.machines.is_due(&claim.name, self.now, claim.created_at?.checked_add(USUAL_START).ok()?);
        let is_news = claim.conditions.get("Initialized").is_none_or(|known| *known.reason != *reason);
        (is_late && is_news).then(|| self.explained("Initialized", None, reason, &message))
    }

    fn consistency(&mut self, claim: &Claim, node: &Node) -> Setting {
        let is_short = |(name, predicted): &(&str, i64)| {
            claim.requests.get(name) > 0 && node.allocatable.get(name) < predicted / 100 * LEAST_CONSISTENT
        };
        let Some((name, _)) = claim.allocatable.iter().find(is_short) else {
            return self.achieved("ConsistentStateFound");
        };
        let message = format!("its node has less than {LEAST_CONSISTENT}% of the {name} that was expected");
        self.out.warn("FailedConsistencyCheck", about(Kind::Claim, &claim.name), message.clone());
        self.explained("ConsistentStateFound", Some(false), "ConsistencyCheckFailed", &message)
    }

    /// A pod came or went. Only `consolidateAfter` reads that, so other pools are spared the write.
    pub(crate) fn record_pod_event(&mut self, id: &Name) {
        let pool = self.cluster.claims().get(id).and_then(|claim| self.pool_of(claim));
        if pool.and_then(|pool| pool.consolidate_after).is_some_and(|wait| wait.is_positive()) && !self.steps.drains(id)
        {
            self.machines.memo(id).pod_event = Some(self.now);
            self.machines.touch(id);
        }
    }

    pub(crate) fn achieved(&self, kind: &str) -> Setting {
        self.condition(kind, Some(true), kind)
    }

    pub(crate) fn condition(&self, kind: &str, status: Option<bool>, reason: &str) -> Setting {
        self.explained(kind, status, reason, "")
    }

    pub(crate) fn explained(&self, kind: &str, status: Option<bool>, reason: &str, message: &str) -> Setting {
        (kind.into(), Some(Condition { status, reason: reason.into(), message: message.into(), since: Some(self.now) }))
    }
}
