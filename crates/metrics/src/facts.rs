//! What the loop says that it has done.

use tenon_control::{Decision, Fact};
use tenon_model::{Claim, Cluster, ConsolidationPolicy, DisruptionReason, Timestamp, keys};

use crate::ledger::Ledger;
use crate::{State, label, names};

/// The reason of an eviction from a node that is being deleted: expired, interrupted, or deleted by hand.
const TERMINATION: &str = "termination";

impl State {
    pub(crate) fn record(&mut self, now: Timestamp, fact: &Fact, cluster: &Cluster) {
        let ledger = &mut self.ledger;
        match fact {
            Fact::ClaimCreated { pool, reason } => ledger.count(&names::CLAIMS_CREATED, [pool, reason]),
            Fact::ClaimDisrupted { claim, reason } => {
                let unknown = Claim::default();
                disrupted(ledger, cluster.claims().get(claim).map_or(&unknown, |claim| claim), reason, cluster);
            }
            // Karpenter has no decision that keeps its node.
            Fact::Decided(step) if step.is_relief() => {}
            Fact::Learned(pool, learned) => drop(self.status.learned.insert(pool.clone(), learned.clone())),
            Fact::Decided(step) => {
                let [decision, reason, kind] = describe(step);
                ledger.count(&names::DECISIONS, [&decision, &reason, &kind]);
                ledger.count(&names::POOL_DECISIONS, [&step.pool, &decision, &reason, &kind]);
            }
            Fact::Concluded(step) => concluded(ledger, step),
            Fact::Refunded(pool, saving) => ledger.add(&names::REALISED_SAVING, [pool], saving.dollars()),
            Fact::Evicted { pool, reason } => {
                ledger.count(&names::EVICTIONS, [pool, reason.map_or(TERMINATION, DisruptionReason::label)]);
                ledger.count(&names::PODS_DRAINED, [reason.map_or("Forceful Termination", DisruptionReason::as_str)]);
            }
            Fact::Landed { as_planned } => ledger.count(&names::STEERED, [if *as_planned { "hit" } else { "miss" }]),
            Fact::Observed(savings) => self.status.observed.clone_from(savings),
            Fact::Planned(plan) => self.status.plan = Some((now, plan.clone())),
            _ => {}
        }
    }
}

/// Shows Tenon's counters at 0 before their first count, which `rate` would otherwise miss.
pub(crate) fn open_counters(ledger: &mut Ledger, cluster: &Cluster) {
    ["hit", "miss"].into_iter().for_each(|result| ledger.add(&names::STEERED, [result], 0.0));
    for pool in cluster.pools.keys() {
        ledger.add(&names::EVICTIONS, [pool, TERMINATION], 0.0);
        for reason in DisruptionReason::ALL.map(DisruptionReason::label) {
            ledger.add(&names::EVICTIONS, [pool, reason], 0.0);
            ["done", "undone"].into_iter().for_each(|result| ledger.add(&names::STEPS, [pool, reason, result], 0.0));
        }
    }
}

fn disrupted(ledger: &mut Ledger, claim: &Claim, reason: &str, cluster: &Cluster) {
    let [pool, capacity_type] = [keys::NODE_POOL, keys::CAPACITY_TYPE].map(|key| label(&claim.labels, key));
    let consolidated = cluster.pools.get(pool).filter(|_| matches!(reason, "empty" | "underutilized"));
    let policy = consolidated.map_or("", |pool| match pool.consolidation {
        ConsolidationPolicy::WhenEmptyOrUnderutilized => "when_empty_or_underutilized",
        ConsolidationPolicy::WhenEmpty => "when_empty",
        ConsolidationPolicy::Balanced => "balanced",
    });
    let mode = match claim.termination_grace_period {
        None => "graceful",
        Some(grace) if grace.is_positive() => "eventual",
        Some(_) => "forceful",
    };
    ledger.count(&names::CLAIMS_DISRUPTED, [pool, reason, capacity_type, policy, mode]);
    if reason == "unhealthy" {
        ledger.count(&names::CLAIMS_UNHEALTHY, [pool, capacity_type, claim.image_id.as_deref().unwrap_or_default()]);
    }
}

fn concluded(ledger: &mut Ledger, step: &Decision) {
    let Some(outcome) = &step.outcome else { return };
    let [decision, reason, kind] = describe(step);
    let is_undone = outcome.undone.is_some();
    ledger.count(&names::STEPS, [&step.pool, &reason, if is_undone { "undone" } else { "done" }]);
    ledger.add(&names::PLANNED_SAVING, [&step.pool], step.planned_saving.dollars());
    ledger.add(&names::REALISED_SAVING, [&step.pool], outcome.realised_saving.dollars());
    if is_undone {
        ledger.count(&names::QUEUE_FAILURES, [&decision, &reason, &kind]);
    }
}

/// Karpenter's `decision`, `reason` and `consolidation_type`. A step drains one node, so none is `multi`.
fn describe(step: &Decision) -> [String; 3] {
    let reason = step.reason.to_lowercase();
    let kind = match reason.as_str() {
        "empty" => "empty",
        "underutilized" => "single",
        _ => "",
    };
    [if step.launches.is_empty() { "delete" } else { "replace" }.into(), reason, kind.into()]
}
