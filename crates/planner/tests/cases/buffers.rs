//! Room for CapacityBuffers.

use tenon_fixtures::{carry_out, catalog, cluster, pod, pool};
use tenon_model::{ConsolidationPolicy, DisruptionReason, Money, Plan, keys};

use super::{drained, kept, launched, of_type, plan, plan_with, types};

/// How many pods of the only buffer lack room today, and how many get none.
fn shortfall(plan: &Plan) -> (u32, u32) {
    (plan.buffers[0].missing, plan.buffers[0].homeless)
}

#[test]
fn a_buffer_causes_a_launch_without_moves_that_then_stays() {
    let mut cluster = cluster![
        pool("default"),
        of_type("n1", "small"),
        pod("web-1").cpu(1000).on("n1"),
        pod("spare").cpu(1000).buffer(3)
    ];
    let first = plan_with(&cluster, &catalog(), |request| request.consolidate = false);
    assert_eq!((types(&first), first.moves().count(), shortfall(&first), first.pods), (vec!["small"], 0, (2, 0), 1));
    carry_out(&first, &mut cluster, &mut catalog());
    let second = plan_with(&cluster, &catalog(), |request| request.overrides.min_saving = Some(0.1));
    assert_eq!((second.steps.len(), shortfall(&second)), (0, (0, 0)));
    assert!(kept(&second, "new-1").hold.message.ends_with("it holds room for CapacityBuffer apps/spare"), "{second:?}");
}

#[test]
fn its_room_moves_to_a_cheaper_node_at_no_eviction() {
    let spare = || pod("spare").cpu(1000).buffer(2);
    let shrunk = plan(&cluster![pool("default"), of_type("n1", "large"), spare()]);
    let step = &shrunk.steps[0];
    assert_eq!((types(&shrunk), step.moves.len(), &*step.reserves), (vec!["small"], 0, &["new-1".into()][..]));
    assert_eq!(
        (step.drain.as_ref().unwrap().reason, shrunk.changes[0].evictions),
        (DisruptionReason::Underutilized, 0)
    );

    let when_empty = pool("default").with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty);
    let nodes = vec![of_type("n1", "large"), of_type("n2", "large")];
    assert_eq!(drained(&plan(&cluster![when_empty, nodes, spare()])), ["n2"]);
}

#[test]
fn consolidation_leaves_its_room() {
    let cost = |count| {
        let (web, spare) = (pod("web-1").cpu(1000).on("n1"), pod("spare").cpu(1000).buffer(count));
        plan(&cluster![pool("default"), of_type("n1", "large"), web, spare]).cost.after
    };
    assert_eq!([0, 1, 3, 7].map(cost), [0.10, 0.10, 0.19, 0.36].map(Money::from_dollars));
}

#[test]
fn real_pods_get_room_and_limits_first() {
    let pool = pool("default").limit("cpu", 4000);
    let plan = plan(&cluster![
        pool,
        of_type("n1", "small"),
        pod("web").cpu(1500).replicas(2),
        pod("spare").cpu(2000).buffer(1)
    ]);
    assert_eq!((plan.moves().count(), plan.unschedulable.len(), shortfall(&plan)), (2, 0, (1, 1)));
    assert_eq!(plan.buffers[0].message.as_deref(), Some("NodePool default is at its limit on cpu"));
}

#[test]
fn its_pods_spread_and_avoid_each_other_and_their_workload() {
    let apart = || pod("web-1").avoid("web", keys::HOSTNAME);
    let lonely = plan(&cluster![pool("default"), of_type("n1", "small"), apart().on("n1"), apart().buffer(2)]);
    assert_eq!(types(&lonely), ["small", "small"]);
    let spread = plan(&cluster![pool("default"), pod("web").spread(keys::ZONE, 1).buffer(3)]);
    assert_eq!(launched(&spread, |launch| &launch.choice.zone), ["a", "b", "c"]);
}
