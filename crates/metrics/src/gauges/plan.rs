//! The latest plan: in a dry run, what Tenon would do and save.

use tenon_model::{DisruptionReason, Money, Plan, Timestamp};

use crate::ledger::Ledger;
use crate::names;

pub(super) fn add(ledger: &mut Ledger, plan: &Plan, committed: Money, at: Timestamp) {
    ledger.add(&names::PLAN_TIME, [], at.as_second() as f64);
    ledger.add(&names::FLOOR, [], (plan.cost.lower_bound + committed).dollars());
    ledger.add(&names::PLAN_COST, [], (plan.cost.after + committed).dollars());
    ledger.add(&names::PLAN_SAVING, [], (plan.cost.before - plan.cost.after).dollars());
    plan.launches().for_each(|launch| ledger.count(&names::PLAN_LAUNCHES, [&launch.pool]));
    DisruptionReason::ALL.into_iter().for_each(|reason| ledger.add(&names::ELIGIBLE, [reason.label()], 0.0));
    for step in &plan.steps {
        let Some(drain) = &step.drain else { continue };
        ledger.count(&names::PLAN_REMOVALS, [&drain.pool, drain.reason.label()]);
        ledger.count(&names::ELIGIBLE, [drain.reason.label()]);
        ledger.add(&names::PLAN_EVICTIONS, [&drain.pool], step.moves.len() as f64);
    }
    for kept in &plan.kept {
        let reason = kept.hold.reason.name();
        ledger.count(&names::KEPT, [&reason]);
        if kept.blocked_saving > Money::ZERO {
            ledger.add(&names::BLOCKED, [&reason], kept.blocked_saving.dollars());
        }
    }
}
