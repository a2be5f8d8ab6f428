//! Marks the claims that have drifted, and tells plans of those that expire. Plans replace both.

use tenon_model::{CATALOG_LAG, Claim, Drift, Kind, Name, NodePool, SignedDuration, Stamp};

use crate::outbox::about;
use crate::{ClaimEdit, Controller};

/// The reasons that the loop finds by itself. Any other stays until the provider takes it back.
const OWN_REASONS: [&str; 3] = ["NodePoolDrifted", "RequirementsDrifted", "InstanceTypeNotFound"];
/// The reason for a node that the provider advises to leave. No such advice is ever taken back.
pub(crate) const AT_RISK: &str = "InstanceAtRisk";
/// Claims that drift together are marked one by one. A plan made meanwhile would fill the unmarked ones.
const MARKING_TIME: SignedDuration = SignedDuration::from_secs(5);

impl Controller {
    pub(crate) fn observe_provider_drift(&mut self, claim: &Name, drift: Option<Drift>) {
        let known = &mut self.machines.memo(claim).provider_drift;
        if known.iter().flatten().all(|known| *known.reason != *AT_RISK) {
            *known = Some(drift);
            self.machines.touch(claim);
        }
    }

    /// The annotations and the `Drifted` condition that a launched claim lacks.
    pub(crate) fn judge_drift(&mut self, claim: &Claim) -> ClaimEdit {
        let mut edit = ClaimEdit::default();
        let Some(pool) = self.pool_of(claim).filter(|_| !self.suspension.has_rival()).cloned() else { return edit };
        let (fresh, known) = (pool.fresh_stamp(), claim.conditions.get("Drifted"));
        if !Stamp::of(&claim.annotations).is_some_and(|stamp| stamp.is_own()) {
            // The condition follows in the next write, by the new stamp.
            edit.annotations = adopted_stamp(&pool, claim, fresh).annotations();
            return edit;
        }
        let stored = known.filter(|known| claim.is("Drifted") && !OWN_REASONS.contains(&&*known.reason));
        let stored = stored.map(|known| Drift { reason: known.reason.clone(), message: known.message.to_string() });
        let by_provider = match self.machines.memo(&claim.name).provider_drift.clone() {
            Some(drift) if stored.as_ref().is_none_or(|stored| *stored.reason != *AT_RISK) => drift,
            _ => stored,
        };
        match pool.drift_of(claim, Some(&fresh)).or_else(|| self.unlisted(&pool, claim)).or(by_provider) {
            Some(drift) if !claim.is("Drifted") || known.is_some_and(|known| known.reason != drift.reason) => {
                edit.conditions.push(self.explained("Drifted", Some(true), &drift.reason, &drift.message));
                self.out.info("Drifted", about(Kind::Claim, &claim.name), drift.message);
            }
            None if known.is_some() => edit.conditions.push(("Drifted".into(), None)),
            _ => {}
        }
        edit
    }

    fn unlisted(&mut self, pool: &NodePool, claim: &Claim) -> Option<Drift> {
        let grown_at = claim.created_at.filter(|_| self.config.catalog_is_complete)?.checked_add(CATALOG_LAG).ok()?;
        self.machines.is_due(&claim.name, self.now, grown_at);
        claim.unlisted(self.catalog.types_for(pool), self.now)
    }

    /// A claim has gained or lost its `Drifted` condition.
    pub(crate) fn observe_drifted(&mut self) {
        self.drop_plan();
        self.consolidation.wait_until(self.now + MARKING_TIME);
    }

    /// Has a claim replaced ahead of its expiry, and deleted at it.
    pub(crate) fn watch_expiry(&mut self, claim: &Claim) {
        let (id, now) = (&claim.name, self.now);
        let Some((start, end)) = claim.retires_at().zip(claim.expires_at()) else { return };
        if self.machines.is_due(id, now, start) && !std::mem::replace(&mut self.machines.memo(id).is_expiring, true) {
            self.drop_plan();
            self.pools.is_dirty = true;
        }
        if self.machines.is_due(id, now, end) && !self.machines.is_condemned(id) {
            self.out.info("Expired", about(Kind::Claim, id), "its expireAfter is over".to_owned());
            self.condemn(id, "expired");
        }
    }
}

/// The stamp for a claim that another controller made. One that had drifted by that controller's hashes keeps its hash,
/// which goes on differing from the pool's.
fn adopted_stamp(pool: &NodePool, claim: &Claim, fresh: Stamp) -> Stamp {
    let is_by_template = |reason: &Name| **reason == *"NodePoolDrifted";
    let had_drifted = pool.drift_of(claim, pool.stamp.as_ref()).is_some_and(|drift| is_by_template(&drift.reason))
        || (claim.is("Drifted") && is_by_template(&claim.conditions["Drifted"].reason));
    match Stamp::of(&claim.annotations).filter(|_| had_drifted) {
        Some(Stamp { hash, .. }) => Stamp { hash, ..fresh },
        None => fresh,
    }
}
