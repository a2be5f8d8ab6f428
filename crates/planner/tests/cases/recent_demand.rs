//! Room for the demand that has left a pool.

use tenon_fixtures::{PodBuilder, catalog, cluster, key, minutes_ago, pod, pool};
use tenon_model::{Cluster, ConsolidationPolicy, KeptReason, Money, Plan, Request, ReservedRoom, keys};

use super::{drained, kept, of_type, plan_with, types};

/// With room for so many pods like this one, which have left the pool `default`.
fn plan_after(cluster: &Cluster, departed: PodBuilder, count: u32, edit: impl FnOnce(&mut Request)) -> Plan {
    let departed = cluster![departed].pods().next().unwrap().clone();
    let (pool, requests) = (&cluster.pools["default"], departed.shape.requests.clone());
    plan_with(cluster, &catalog(), |request| {
        request.reserved = vec![ReservedRoom::for_recent_demand(pool, Some(&departed), requests, count)];
        edit(request);
    })
}

fn web() -> PodBuilder {
    pod("web-0").cpu(1000)
}

#[test]
fn it_keeps_the_room_that_its_pool_has_and_launches_none() {
    let cluster = cluster![pool("default"), of_type("n1", "large"), web().on("n1")];
    let cost = |count| plan_after(&cluster, web(), count, |_| {}).cost.after;
    assert_eq!([0, 1, 3, 7, 50].map(cost), [0.10, 0.10, 0.19, 0.36, 0.36].map(Money::from_dollars));
    let elsewhere = cluster![pool("default"), pool("other"), of_type("n1", "large").pool("other")];
    assert_eq!(plan_after(&elsewhere, web(), 1, |_| {}).cost.after, Money::ZERO);
}

#[test]
fn it_is_no_move_no_eviction_and_no_pod() {
    let plan = plan_after(&cluster![pool("default"), of_type("n1", "large"), web().on("n1")], web(), 3, |_| {});
    assert_eq!((plan.evictions(), plan.changes[0].evictions, plan.pods), (1, 1, 1));
    assert_eq!((&plan.steps[0].moves[0].pod, &*plan.steps[0].reserves), (&key("web-0"), &["new-1".into()][..]));
}

#[test]
fn it_is_no_restart_in_a_reason() {
    let cluster = cluster![pool("default"), of_type("n1", "large"), web().on("n1")];
    let plan = plan_after(&cluster, web(), 3, |request| request.overrides.min_saving = Some(0.9));
    assert!(kept(&plan, "n1").hold.message.contains("restarting 1 pod needs"), "{:?}", plan.kept);
}

#[test]
fn it_is_no_disruption_under_balanced() {
    let pool = pool("default").with(|pool| pool.consolidation = ConsolidationPolicy::Balanced);
    let held = pod("job-1").cpu(8000).do_not_disrupt().on("n2");
    let cluster = cluster![pool, vec![of_type("n1", "large"), of_type("n2", "large")], held, web().on("n1")];
    assert_eq!(types(&plan_after(&cluster, pod("web-0").cpu(50), 20, |_| {})), ["small"]);
}

#[test]
fn it_takes_the_fullest_nodes_and_the_place_of_stopping_pods() {
    let nodes = vec![of_type("n1", "small"), of_type("n2", "small")];
    let stopping = pod("web-1").cpu(1000).on("n2").with(|pod| pod.deleted_at = Some(minutes_ago(0)));
    let plan = plan_after(&cluster![pool("default"), nodes, web().on("n2"), stopping], web(), 1, |_| {});
    assert_eq!((drained(&plan), plan.launches().count()), (vec!["n1"], 0));
}

#[test]
fn it_keeps_the_anti_affinity_of_its_pods_and_their_nodes_from_being_empty() {
    let apart = || pod("web-0").avoid("web", keys::HOSTNAME);
    let pool = pool("default").with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty);
    let nodes = ["n1", "n2", "n3", "n4"].map(|name| of_type(name, "large")).to_vec();
    let plan = plan_after(&cluster![pool, nodes, apart().on("n1")], apart(), 2, |_| {});
    let hold = &kept(&plan, "n3").hold;
    assert_eq!((drained(&plan), hold.reason), (vec!["n4"], KeptReason::ConsolidationPolicy));
    assert!(hold.message.ends_with("it holds room for the recent demand of NodePool default"), "{hold:?}");
}

#[test]
fn it_yields_to_pending_pods_and_buffers() {
    let cluster = cluster![pool("default"), of_type("n1", "small"), web(), pod("spare").cpu(1000).buffer(1)];
    let plan = plan_after(&cluster, web(), 2, |_| {});
    assert_eq!((plan.launches().count(), plan.moves().count(), plan.buffers[0].missing), (0, 1, 0));
}
