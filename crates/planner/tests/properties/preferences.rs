//! What preferences and limits may and may not change about a plan.

use std::sync::Arc;

use tenon_fixtures::Size;

use crate::{Rate, ensure, for_each_case};

#[test]
fn preferences_leave_no_more_pods_pending() {
    let (mut costing, mut harmless) = (Rate::default(), Rate::default());
    for_each_case(Size::SMALL, 200, |mut case| {
        case.request.consolidate = false;
        case.cluster.buffers.clear();
        let respecting = case.checked_plan()?;
        case.request.scheduling.ignores_preferences = true;
        let ignoring = case.checked_plan()?;
        costing.count(respecting.cost.after > ignoring.cost.after);
        harmless.count(respecting.unschedulable.len() <= ignoring.unschedulable.len());
        Ok(())
    });
    // Where hard rules are tangled, the search for room is a matter of luck under either policy.
    harmless.assert_at_least(99, "plans that place as many pods as without preferences");
    costing.assert_at_least(3, "plans that launch for a preference");
}

#[test]
fn a_distant_limit_changes_no_plan() {
    for_each_case(Size::SMALL, 60, |mut case| {
        case.cluster.pools.values_mut().for_each(|pool| Arc::make_mut(pool).limits.clear());
        let unlimited = case.plan();
        for pool in case.cluster.pools.values_mut().map(Arc::make_mut) {
            pool.limits.extend([("cpu".into(), 10_000_000), ("nodes".into(), 500)]);
        }
        ensure(case.plan() == unlimited, || "the plans differ".to_owned())
    });
}
