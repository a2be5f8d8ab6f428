//! Nodes that must be replaced, and buffers.

use tenon_fixtures::{Size, carry_out};
use tenon_model::{DisruptionRules, KeptReason, Money, Name, Plan, Step};

use crate::{Case, Rate, ensure, for_each_case};

/// How many plans a cluster may take to come to rest.
const ROUNDS: usize = 12;

fn retiring(case: &Case) -> Vec<Name> {
    let rules = DisruptionRules::new(&case.cluster, case.request.now);
    let machines = case.cluster.machines().into_iter().filter(|machine| !machine.is_deleting());
    machines.filter(|machine| rules.retirement(machine).is_some()).map(|machine| machine.name.clone()).collect()
}

fn retirements(plan: &Plan) -> usize {
    plan.steps.iter().filter(|step| step.retirement.is_some()).count()
}

#[test]
fn a_node_that_must_go_stays_for_no_reason_of_money_and_takes_no_running_pod() {
    let mut replacing = Rate::default();
    for_each_case(Size::SMALL, 400, |mut case| {
        let retiring = retiring(&case);
        if retiring.is_empty() {
            return Ok(());
        }
        case.request.steering = case.seed % 3 != 0;
        let plan = case.checked_plan()?;
        for kept in plan.kept.iter().filter(|kept| retiring.contains(&kept.node)) {
            let is_money =
                matches!(kept.hold.reason, KeptReason::NotWorthIt | KeptReason::Cheapest | KeptReason::SpotRules);
            ensure(!is_money && kept.retirement.is_some() && kept.hold.message.contains("should go"), || {
                format!("{kept:?}")
            })?;
        }
        let evicted = plan.steps.iter().filter(|step| step.drain.is_some()).flat_map(|step| &step.moves);
        let misplaced = evicted.into_iter().find(|planned| retiring.contains(&planned.to));
        replacing.count(retirements(&plan) > 0);
        ensure(misplaced.is_none(), || format!("{misplaced:?}"))
    });
    replacing.assert_at_least(60, "plans that replace a node that must go");
}

#[test]
fn a_node_that_could_be_replaced_alone_is_never_left_by_a_plan_that_replaces_none() {
    for_each_case(Size::SMALL, 400, |mut case| {
        let retiring = retiring(&case);
        if retiring.is_empty() || retirements(&case.plan()) > 0 {
            return Ok(());
        }
        retiring.iter().try_for_each(|node| {
            case.request.busy = case.cluster.nodes().keys().filter(|other| *other != node).cloned().collect();
            ensure(retirements(&case.plan()) == 0, || format!("{node} goes if all others are busy"))
        })
    });
}

#[test]
fn no_pod_rides_along_with_a_replacement_if_its_restart_is_too_dear() {
    for_each_case(Size::SMALL, 300, |mut case| {
        if retiring(&case).is_empty() {
            return Ok(());
        }
        case.request.overrides.eviction_cost = Some(Money::from_dollars(1000.0));
        let plan = case.checked_plan()?;
        let riders = plan.steps.iter().filter(|step| step.drain.is_some() && step.retirement.is_none());
        let mut evicted = riders.flat_map(|step| &step.moves).filter_map(|planned| case.cluster.pod(&planned.pod));
        let dear = evicted.find(|pod| pod.disruption_weight() > 0.0);
        ensure(dear.is_none(), || format!("{:?} is evicted", dear.map(|pod| &pod.key)))
    });
}

/// Nodes that are being deleted never go here, so they also linger as empty spread domains.
#[test]
fn provisioning_and_consolidation_in_turns_come_to_rest() {
    for_each_case(Size::SMALL, 200, |mut case| {
        let mut idle = 0;
        for round in 0..ROUNDS {
            case.request.consolidate = round % 2 == 1;
            let plan = case.checked_plan()?;
            let acts = |step: &Step| step.drain.is_some() || !step.launches.is_empty() || !step.moves.is_empty();
            idle = if !plan.steps.iter().any(acts) { idle + 1 } else { 0 };
            if idle == 2 {
                return Ok(());
            }
            carry_out(&plan, &mut case.cluster, &mut case.catalog);
        }
        Err("nodes are still coming or going".into())
    });
}
