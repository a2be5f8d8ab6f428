//! Plans and their bounds against the best that there is.

use std::sync::Arc;

use tenon_fixtures::Size;
use tenon_model::ConsolidationPolicy;

use crate::{Rate, ensure, exhaustive, for_each_case};

#[test]
fn the_optimum_lies_between_the_bound_and_the_plan() {
    let (mut optimal, mut tight) = (Rate::default(), Rate::default());
    for_each_case(Size::TINY, 400, |mut case| {
        case.make_moves_free();
        // The search knows no alternatives, so it cannot tell whether a launch meets `minValues`.
        let requirements = case.cluster.pools.values_mut().flat_map(|pool| &mut Arc::make_mut(pool).requirements);
        requirements.for_each(|wanted| wanted.min_values = None);
        case.cluster.buffers.clear();
        case.request.scheduling.ignores_preferences = true;
        let plan = case.checked_plan()?;
        let optimum = exhaustive::cheapest(&case, &plan).ok_or("the search finds nothing as cheap as the plan")?;
        let bound = plan.cost.lower_bound;
        ensure(bound <= optimum, || format!("the bound {bound:?} is above the optimum {optimum:?}"))?;
        let mut pools = case.cluster.pools.values();
        let retires = plan.steps.iter().any(|step| step.retirement.is_some());
        if !retires && pools.all(|pool| pool.weight == 0 && pool.consolidation != ConsolidationPolicy::Balanced) {
            optimal.count(plan.cost.after == optimum);
            tight.count(bound.times(2.0) >= optimum);
            if plan.cost.after > optimum {
                println!("TENON_SEED={}: {:?} where {optimum:?} will do", case.seed, plan.cost.after);
            }
        }
        Ok(())
    });
    optimal.assert_at_least(85, "optimal plans, where only the price counts");
    tight.assert_at_least(30, "bounds of at least half the optimum");
}
