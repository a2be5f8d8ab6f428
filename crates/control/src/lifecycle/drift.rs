//! Marks the claims that have drifted, and tells plans of those that expire. Plans replace both.

use tenon_model::{CATALOG_LAG, Claim, Drift, Name, NodePool, Stamp};

use super::Peers;
use super::edits::condition;
use crate::ClaimEdit;
use crate::ids::MachineId;

/// The reasons that the loop finds by itself. Any other stays until the provider takes it back.
const OWN_REASONS: [&str; 3] = ["NodePoolDrifted", "RequirementsDrifted", "InstanceTypeNotFound"];
/// The reason for a node that the provider advises to leave. No such advice is ever taken back.
pub(super) const AT_RISK: &str = "InstanceAtRisk";

#[derive(Debug, Default)]
pub(super) struct DriftWatch {
    /// What the provider has said of the claim's drift, if anything.
    by_provider: Option<Option<Drift>>,
    /// Whether plans have been told that the claim expires soon.
    is_expiring: bool,
}

impl DriftWatch {
    /// Takes the provider's word, and returns whether that counts.
    pub fn observe(&mut self, drift: Option<Drift>) -> bool {
        let counts = self.by_provider.iter().flatten().all(|known| *known.reason != *AT_RISK);
        if counts {
            self.by_provider = Some(drift);
        }
        counts
    }

    /// The annotations and the `Drifted` condition that a launched claim lacks.
    pub fn judge(&self, peers: &mut Peers, claim: &Claim) -> ClaimEdit {
        let (view, mut edit) = (peers.view, ClaimEdit::default());
        let Some(pool) = view.pool_of(claim).filter(|_| !view.has_rival()) else { return edit };
        let (fresh, known) = (pool.fresh_stamp(), claim.conditions.get("Drifted"));
        if !Stamp::of(&claim.annotations).is_some_and(|stamp| stamp.is_own()) {
            // The condition follows in the next write, by the new stamp.
            edit.annotations = adopted_stamp(pool, claim, fresh).annotations();
            return edit;
        }
        let stored = known.filter(|known| claim.is("Drifted") && !OWN_REASONS.contains(&&*known.reason));
        let stored = stored.map(|known| Drift { reason: known.reason.clone(), message: known.message.to_string() });
        let by_provider = match self.by_provider.clone() {
            Some(drift) if stored.as_ref().is_none_or(|stored| *stored.reason != *AT_RISK) => drift,
            _ => stored,
        };
        match pool.drift_of(claim, Some(&fresh)).or_else(|| unlisted(peers, pool, claim)).or(by_provider) {
            Some(drift) if !claim.is("Drifted") || known.is_some_and(|known| known.reason != drift.reason) => {
                edit.conditions.push(condition(view, "Drifted", Some(true), &drift.reason, &drift.message));
                peers.out.info("Drifted", MachineId::of(claim).subject(), drift.message);
            }
            None if known.is_some() => edit.conditions.push(("Drifted".into(), None)),
            _ => {}
        }
        edit
    }

    /// Has the claim deleted at its expiry. Returns whether the time to replace it has just come.
    pub fn watch_expiry(&mut self, peers: &mut Peers, claim: &Claim) -> bool {
        let id = &MachineId::of(claim);
        let Some((start, end)) = claim.retires_at().zip(claim.expires_at()) else { return false };
        let is_news = peers.poll(id, start) && !std::mem::replace(&mut self.is_expiring, true);
        if peers.poll(id, end) && peers.fleet.deletion(id).is_none() {
            peers.out.info("Expired", id.subject(), "its expireAfter is over");
            peers.fleet.delete(peers.view, peers.out, id, "expired");
        }
        is_news
    }
}

fn unlisted(peers: &mut Peers, pool: &NodePool, claim: &Claim) -> Option<Drift> {
    let created_at = claim.created_at.filter(|_| peers.view.config().catalog_is_complete)?;
    peers.poll(&MachineId::of(claim), created_at.checked_add(CATALOG_LAG).ok()?);
    claim.unlisted(peers.market.catalog().types_for(pool), peers.view.now())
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
