//! Beside Karpenter: which pools are entrusted to Tenon, and whether it may make their NodeClaims.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Claim, Labels, NodePool, SignedDuration, Timestamp};

use crate::fleet::{Fleet, claims};
use crate::ids::{MachineId, PoolName};
use crate::market::Market;
use crate::outbox::{Outbox, Purpose};
use crate::view::View;
use crate::{Action, Outcome};

const TRIAL_INTERVAL: SignedDuration = SignedDuration::from_mins(10);
const RETRY: SignedDuration = SignedDuration::from_secs(30);
/// Karpenter's drift is looked for no more often than this.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Trust {
    /// The entrusted pools, and when a claim of each is next tried.
    trials: BTreeMap<PoolName, Timestamp>,
    /// The fleet's revision at the last review.
    reviewed: u64,
    next_review: Timestamp,
}

impl Trust {
    /// Pools or policies have changed.
    pub fn follow_pools(&mut self, view: &View, out: &mut Outbox, market: &Market) {
        let mut before = std::mem::take(&mut self.trials);
        for pool in view.pool_names().filter(|pool| view.config().beside_karpenter && !view.is_observed(pool)) {
            let due = before.remove(&pool).unwrap_or_else(|| {
                out.info("Entrusted", pool.subject(), "Tenon consolidates it, and Karpenter does the rest");
                let unknown = view.pool(&pool).map(|spec| spec.unknown_requirements(market.catalog()));
                unknown.into_iter().flatten().for_each(|it| out.warn("UnknownRequirement", pool.subject(), it));
                view.now()
            });
            self.trials.insert(pool, due);
        }
        before.keys().for_each(|pool| out.info("HandedBack", pool.subject(), "Tenon leaves it alone"));
    }

    pub fn tend(&mut self, view: &View, out: &mut Outbox, fleet: &mut Fleet) {
        let now = view.now();
        for (pool, due) in &mut self.trials {
            if let Some(spec) = view.pool(pool).filter(|_| out.poll(now, *due)) {
                *due = Timestamp::MAX;
                let claim = trial_claim(spec, now);
                out.send(Purpose::TryClaim(pool.clone()), Action::TryClaim(Arc::new(claim), spec.clone()));
            }
        }
        // Karpenter takes a node with a `PreferNoSchedule` taint for full, and would launch others for the pods it moves.
        if self.reviewed != fleet.revision() && out.poll(now, self.next_review) {
            (self.reviewed, self.next_review) = (fleet.revision(), now + REVIEW_INTERVAL);
            let is_rolling = view.pool_names().any(|pool| fleet.karpenters_share(view, &pool).is_rolling);
            fleet.withhold_hints(view, is_rolling);
        }
    }

    /// Returns whether the answer is news.
    pub fn finish(
        &mut self,
        view: &View,
        out: &mut Outbox,
        market: &mut Market,
        pool: &PoolName,
        outcome: &Outcome,
    ) -> bool {
        let is_unanswered = matches!(outcome, Outcome::Failed(_));
        let next = view.now() + if is_unanswered { RETRY } else { TRIAL_INTERVAL };
        self.trials.entry(pool.clone()).and_modify(|due| *due = next);
        if is_unanswered && market.launches().permission(pool).is_some() {
            return false;
        }
        let is_permitted = matches!(outcome, Outcome::Done(()));
        let before = market.launches_mut().permit(pool, is_permitted);
        if !is_permitted && before != Some(false) {
            let why = outcome.fault().unwrap_or("the API server does not serve them");
            let message =
                format!("Tenon may not make its NodeClaims, so it takes only steps that launch nothing: {why}");
            out.warn("LaunchesForbidden", pool.subject(), message);
        } else if is_permitted && before == Some(false) {
            out.info("LaunchesAllowed", pool.subject(), "Tenon may make its NodeClaims");
        }
        before != Some(is_permitted)
    }
}

/// A claim that asks for no more than the pool does, with which to try whether claims may be made.
pub fn trial_claim(pool: &NodePool, now: Timestamp) -> Claim {
    let claim = claims::from_template(pool, MachineId(format!("{}-trial", pool.name).into()), &Labels::default(), now);
    claims::for_karpenter(pool, Claim { requirements: pool.requirements.clone(), ..claim })
}
