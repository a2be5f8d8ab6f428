//! Whole plans.

use tenon_check::Replay;
use tenon_fixtures::Size;
use tenon_model::{Labels, Name, NodePool, Pod};

use crate::{Case, Rate, ensure, for_each_case};

#[test]
fn the_checker_passes_every_plan() {
    let (mut draining, mut replacing) = (Rate::default(), Rate::default());
    for_each_case(Size::SMALL, 300, |case| {
        let plan = case.checked_plan()?;
        draining.count(plan.evictions() > 0);
        replacing.count(plan.steps.iter().any(|step| step.drain.is_some() && !step.launches.is_empty()));
        Ok(())
    });
    draining.assert_at_least(40, "plans that evict");
    replacing.assert_at_least(15, "plans that replace a node");
}

#[test]
fn the_checker_passes_every_plan_without_steering() {
    let mut draining = Rate::default();
    for_each_case(Size::SMALL, 150, |mut case| {
        case.request.steering = false;
        draining.count(case.checked_plan()?.evictions() > 0);
        Ok(())
    });
    draining.assert_at_least(30, "unsteered plans that evict");
}

#[test]
fn plans_for_short_lived_savings_pass_the_checker_on_any_number_of_threads() {
    let mut draining = Rate::default();
    for_each_case(Size::SMALL, 40, |mut case| {
        case.request.is_routine = true;
        let lifetime = tenon_model::SignedDuration::from_hours(6);
        case.request.prospects.pools = case.cluster.pools.keys().map(|pool| (pool.clone(), lifetime)).collect();
        let alone = case.checked_plan()?;
        draining.count(alone.evictions() > 0);
        case.request.threads = 2;
        ensure(case.plan() == alone, || "the plans differ".to_owned())
    });
    draining.assert_at_least(25, "hasty plans that evict");
}

#[test]
fn busy_nodes_stay() {
    for_each_case(Size::SMALL, 60, |mut case| {
        case.request.busy = case.cluster.nodes().keys().step_by(2).cloned().collect();
        Ok(case.checked_plan().map(drop)?)
    });
}

#[test]
fn one_and_two_threads_agree() {
    for_each_case(Size::SMALL, 80, |mut case| {
        case.request.steering = case.seed % 3 != 0;
        let alone = case.plan();
        case.request.threads = 2;
        ensure(case.plan() == alone, || "the plans differ".to_owned())
    });
}

#[test]
fn provisioning_drains_nothing_and_gives_up_on_no_plain_pod_that_a_pool_can_hold() {
    for_each_case(Size::SMALL, 300, |mut case| {
        case.request.consolidate = false;
        let plan = case.checked_plan()?;
        ensure(plan.steps.iter().all(|step| step.drain.is_none()), || "it drains a node".to_owned())?;
        for entry in &plan.unschedulable {
            let pod = case.cluster.pod(&entry.pod).filter(|pod| is_plain(&case, pod));
            if let Some(pool) = pod.and_then(|pod| case.cluster.pools.values().find(|pool| holds(&case, pool, pod))) {
                return Err(
                    format!("NodePool {} holds {}, given up on as: {}", pool.name, entry.pod, entry.message).into()
                );
            }
        }
        Ok(())
    });
}

/// Whether the pod is due, and where it may run depends on no other pod.
fn is_plain(case: &Case, pod: &Pod) -> bool {
    let shape = &pod.shape;
    let mut hostile = case.cluster.pods().flat_map(|other| &other.shape.anti_affinity);
    (shape.spreads.is_empty() && shape.affinity.is_empty() && shape.anti_affinity.is_empty())
        && (pod.node.is_none() && pod.nominated_node.is_none() && pod.gates.is_empty())
        && !hostile.any(|term| term.matches(&pod.key, &pod.labels, &Labels::default()))
}

/// Whether the pool can launch a node for the pod, whatever else it launches.
fn holds(case: &Case, pool: &NodePool, pod: &Pod) -> bool {
    if !pool.limits.is_empty() || pool.requirements.iter().any(|wanted| wanted.min_values.is_some()) {
        return false;
    }
    let (mut replay, name) = (Replay::new(&case.cluster), Name::from("new"));
    crate::exhaustive::templates(pool, &case.catalog).iter().any(|template| {
        replay.remove(&name);
        replay.launch(template.node(&name)) && replay.verdict(pod, &name).is_ok()
    })
}
