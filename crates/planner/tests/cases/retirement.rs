//! Nodes that must be replaced.

use tenon_fixtures::{PoolBuilder, catalog, cluster, instance_type, node, pod, pool};
use tenon_model::{
    Budget, BudgetSize, Catalog, Cluster, ConsolidationPolicy, DisruptionReason, KeptReason, Money, RetirementCause,
    SPOT, keys,
};

use super::{drained, kept, of_type, plan, plan_with, types};

/// So many full, drifted nodes of the type `small`.
fn drifted_fleet(pool: PoolBuilder, nodes: usize) -> Cluster {
    let names = || (0..nodes).map(|at| format!("n{at}"));
    let pods: Vec<_> = names().map(|name| pod(&format!("web-{name}")).cpu(2000).on(&name)).collect();
    cluster![pool, names().map(|name| of_type(&name, "small").drifted()).collect::<Vec<_>>(), pods]
}

#[test]
fn a_drifted_node_goes_at_a_loss_under_any_policy() {
    for policy in [ConsolidationPolicy::WhenEmpty, ConsolidationPolicy::Balanced] {
        let pool = pool("default").require(keys::INSTANCE_TYPE, &["large"]).with(|pool| pool.consolidation = policy);
        for steering in [true, false] {
            let plan = plan_with(&drifted_fleet(pool.clone(), 1), &catalog(), |request| request.steering = steering);
            assert_eq!((drained(&plan), types(&plan)), (vec!["n0"], vec!["large"]));
            let step = &plan.steps[0];
            assert_eq!(step.drain.as_ref().unwrap().reason, DisruptionReason::Drifted);
            assert_eq!(step.retirement.as_ref().unwrap().message, "it has drifted: AMIDrift");
        }
    }
}

#[test]
fn a_rolling_fleet_lands_on_its_cheapest_shape_and_moves_each_pod_once() {
    let plan = plan(&drifted_fleet(pool("default"), 8));
    assert_eq!((types(&plan), plan.evictions(), plan.kept.len()), (vec!["large", "large"], 8, 0));
}

#[test]
fn a_pool_at_its_limit_rolls_all_the_same() {
    for (resource, limit) in [("cpu", 12_000), ("nodes", 6)] {
        let plan = plan(&drifted_fleet(pool("default").limit(resource, limit), 6));
        assert_eq!(plan.kept, [], "{resource}");
    }
}

#[test]
fn min_values_do_not_stop_a_replacement() {
    let cluster = drifted_fleet(pool("default").min_values(keys::INSTANCE_TYPE, 3), 2);
    for steering in [true, false] {
        assert_eq!(plan_with(&cluster, &catalog(), |request| request.steering = steering).kept, []);
    }
}

#[test]
fn no_spot_rule_stops_a_replacement() {
    let mut kind = instance_type("only", 2, 4, 0.1);
    kind.offerings.truncate(1);
    kind.offerings[0].capacity_type = SPOT.into();
    let nodes: Vec<_> = (0..9).map(|at| node(&format!("n{at}"), &kind)).collect();
    let pods = (0..9).map(|at| pod(&format!("web-{at}")).cpu(2000).on(&format!("n{at}"))).collect::<Vec<_>>();
    let cluster = cluster![pool("default"), nodes, node("n0", &kind).drifted(), pods];
    let plan = plan_with(&cluster, &Catalog::from_iter([kind]), |request| request.spot_to_spot = false);
    assert_eq!((drained(&plan), types(&plan)), (vec!["n0"], vec!["only"]));
}

#[test]
fn the_soonest_expiry_goes_first() {
    let nodes = vec![of_type("n1", "small").expiring(60), of_type("n3", "small").expiring(10)];
    let mut cluster = drifted_fleet(pool("default"), 4);
    tenon_fixtures::Fixture::add_to(nodes, &mut cluster);
    let plan = plan(&cluster);
    assert_eq!(drained(&plan)[..2], ["n3", "n1"]);
    assert_eq!(plan.steps[0].retirement.as_ref().unwrap().cause, RetirementCause::Expiring);
}

#[test]
fn a_node_without_room_for_a_daemon_is_replaced_by_one_with() {
    let agent = pod("agent").cpu(500);
    let stranded = agent.clone().owned_by("DaemonSet").select(keys::HOSTNAME, "n1");
    let web = pod("web-1").cpu(2000).on("n1");
    let plan = plan(&cluster![pool("default"), of_type("n1", "small"), web, agent.daemon_set(), stranded]);
    assert_eq!((drained(&plan), types(&plan)), (vec!["n1"], vec!["medium"]));
}

#[test]
fn another_node_rides_along_only_if_that_pays() {
    let pods = vec![pod("web-1").cpu(2000).on("n1"), pod("api-1").cpu(2000).on("n2")];
    let cluster = cluster![pool("default"), of_type("n1", "small").drifted(), of_type("n2", "small"), pods];
    let at_least = |share| {
        plan_with(&cluster, &catalog(), |request| {
            (request.overrides.eviction_cost, request.overrides.min_saving) = (Some(Money::ZERO), Some(share));
        })
    };
    assert_eq!(types(&at_least(0.05)), ["medium"]);
    let choosy = at_least(0.2);
    assert_eq!((drained(&choosy), types(&choosy)), (vec!["n1"], vec!["small"]));
}

#[test]
fn a_held_node_says_that_it_should_go_and_takes_no_pod() {
    let nodes = vec![of_type("n1", "large").drifted(), of_type("n2", "small")];
    let pods = vec![pod("job-1").do_not_disrupt().on("n1"), pod("web-1").cpu(2000).on("n2"), pod("api-1")];
    let plan = plan(&cluster![pool("default"), nodes, pods]);
    assert!(plan.moves().all(|planned| &*planned.to != "n1") && plan.unschedulable.is_empty(), "{plan:?}");
    let held = kept(&plan, "n1");
    assert_eq!(
        held.hold.message,
        "apps/job-1 has karpenter.sh/do-not-disrupt; it should go, since it has drifted: AMIDrift"
    );
}

#[test]
fn a_pending_pod_with_nowhere_else_to_go_gets_its_room() {
    let plan = plan(&cluster![pool("default").limit("nodes", 0), of_type("n1", "small").drifted(), pod("web-1")]);
    assert_eq!(plan.moves().map(|planned| &*planned.to).collect::<Vec<_>>(), ["n1"]);
    assert_eq!(kept(&plan, "n1").hold.reason, KeptReason::Destination);
}

#[test]
fn it_stays_for_its_own_budget_a_static_pool_or_a_pod_without_a_home() {
    let closed = |reason| Budget { nodes: BudgetSize::Nodes(0), schedule: None, reasons: Some(vec![reason]) };
    let reason = |pool| plan(&drifted_fleet(pool, 1)).kept.first().map(|kept| kept.hold.reason);
    assert_eq!(reason(pool("default").with(|pool| pool.budgets.push(closed(DisruptionReason::Underutilized)))), None);
    let no_drift = pool("default").with(|pool| pool.budgets.push(closed(DisruptionReason::Drifted)));
    assert_eq!(reason(no_drift), Some(KeptReason::Budget));
    assert_eq!(reason(pool("default").with(|pool| pool.replicas = Some(1))), Some(KeptReason::StaticPool));
    assert_eq!(reason(pool("default").taint("other")), Some(KeptReason::NoRoom));
}

#[test]
fn a_hold_comes_with_the_saving_that_it_blocks() {
    let blocked = |pool, web: tenon_fixtures::PodBuilder| {
        plan(&cluster![pool, of_type("n1", "large"), web.on("n1")]).kept[0].blocked_saving
    };
    // A trial drain moves the pod to a small node; the estimate gives it a quarter of a large one.
    let launch = Money::from_dollars(0.05 / 24.0);
    assert_eq!(blocked(pool("default"), pod("web-1").cpu(2000).do_not_disrupt()), Money::from_dollars(0.26) - launch);
    let closed = || pool("default").budget(BudgetSize::Nodes(0));
    assert_eq!(blocked(closed(), pod("web-1").cpu(2000)), Money::from_dollars(0.27));
    assert_eq!(blocked(closed(), pod("web-1").cpu(8000)), Money::ZERO);
}

/// Full `large` nodes whose pods each have replicas on all the others.
fn mixed_fleet(pool: PoolBuilder, nodes: usize) -> Cluster {
    let zone = |at: usize| tenon_fixtures::ZONES[at % 3];
    let machines: Vec<_> = (0..nodes).map(|at| of_type(&format!("n{at}"), "large").zone(zone(at)).drifted()).collect();
    let replica = |app: usize, at| pod(&format!("app{app}-{at}")).cpu(650 + 100 * app as i64).on(&format!("n{at}"));
    let spread = |app, at| if app == 0 { replica(app, at).spread(keys::ZONE, 1) } else { replica(app, at) };
    cluster![pool, machines, (0..nodes).flat_map(|at| (0..8).map(move |app| spread(app, at))).collect::<Vec<_>>()]
}

#[test]
fn a_full_pool_at_its_limit_rolls_in_one_plan_despite_a_spread() {
    for nodes in 1..=40 {
        let plan = plan(&mixed_fleet(pool("default").limit("cpu", nodes as i64 * 8000), nodes));
        assert!(plan.kept.is_empty(), "of {nodes} nodes: {:?}", plan.kept);
    }
}

#[test]
fn a_fleet_under_a_commitment_rolls_in_one_plan_and_stays_under_it() {
    let mut catalog = super::bill::committed(0.0, &["small", "medium", "large"]);
    catalog.paid_for = (0..30).map(|at| (format!("n{at}").into(), Money::from_dollars(0.36))).collect();
    let plan = plan_with(&mixed_fleet(pool("default"), 30), &catalog, |_| {});
    assert!(plan.kept.is_empty() && plan.cost.after < Money::from_dollars(0.72), "{:?} {:?}", plan.kept, plan.cost);
}
