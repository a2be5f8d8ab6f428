//! Limits, static pools, unfinished work, and nodes or pods that are not the size that they seem.

use tenon_fixtures::{GIB, catalog, cluster, instance_type, node, pod, pool, spread};
use tenon_model::{BudgetSize, Catalog, Cluster, KeptReason, Money, Spread, keys};

use super::{drained, kept, launched, of_type, plan, plan_with, types};

#[test]
fn a_pool_over_its_limit_still_shrinks() {
    let catalog = Catalog::from_iter([instance_type("old", 8, 16, 0.40), instance_type("new", 8, 16, 0.30)]);
    let nodes = vec![node("n1", &catalog.types["old"]), node("n2", &catalog.types["old"])];
    let pods = vec![pod("web-1").cpu(2500).on("n1"), pod("api-1").cpu(2500).on("n2")];
    let plan = plan_with(&cluster![pool("default").limit("cpu", 15_000), nodes, pods], &catalog, |_| {});
    assert_eq!(plan.cost.after, Money::from_dollars(0.40));
}

#[test]
fn between_equal_savings_the_fewest_restarts_win() {
    let catalog = Catalog::from_iter([instance_type("only", 16, 32, 0.64)]);
    for (quiet, busy) in [("n1", "n2"), ("n2", "n1")] {
        let nodes = vec![node("n1", &catalog.types["only"]), node("n2", &catalog.types["only"])];
        let cluster =
            cluster![pool("default"), nodes, pod("api").on(quiet).replicas(2), pod("web").on(busy).replicas(7)];
        assert_eq!(drained(&plan_with(&cluster, &catalog, |_| {})), [quiet]);
    }
}

#[test]
fn a_static_pool_gets_the_nodes_that_it_lacks_and_pending_pods_use_them() {
    let fixed = pool("default").require(keys::INSTANCE_TYPE, &["medium"]).with(|pool| pool.replicas = Some(3));
    let cluster = cluster![fixed, of_type("n1", "medium"), pod("web").cpu(3000).replicas(3)];
    let plan = plan_with(&cluster, &catalog(), |request| request.resizes_static_pools = true);
    assert_eq!((types(&plan), plan.moves().count()), (vec!["medium"; 2], 3));
    assert_eq!([plan.cost.before, plan.cost.after], [0.19, 0.57].map(Money::from_dollars));
}

#[test]
fn a_node_that_only_a_job_keeps_takes_pods_only_if_it_is_worth_keeping() {
    let outcome = |kind, millicores| {
        let pods = vec![pod("train-1").cpu(1000).job().on("n1"), pod("web-1").cpu(millicores).on("n2")];
        let plan = plan(&cluster![pool("default"), of_type("n1", kind), of_type("n2", "small"), pods]);
        assert_eq!(kept(&plan, "n1").hold.reason, KeptReason::RunsToCompletion);
        (plan.evictions(), kept(&plan, "n1").worth_removing)
    };
    assert_eq!([outcome("large", 1000), outcome("small", 1000)], [(0, true), (1, false)]);
}

#[test]
fn a_move_is_planned_at_the_size_of_the_template() {
    let nodes = vec![of_type("n1", "medium"), of_type("n2", "medium")];
    let pods = vec![pod("web-1").cpu(500).deployed().on("n1"), pod("db-1").cpu(3000).do_not_disrupt().on("n2")];
    let evictions = |template| {
        plan(&cluster![pool("default"), nodes.clone(), pods.clone(), pod("web").cpu(template).deployment(1)])
            .evictions()
    };
    assert_eq!([evictions(500), evictions(3000)], [1, 0]);
}

#[test]
fn a_launch_holds_its_daemons_unless_no_type_does() {
    let with_agent = |millicores| {
        let cluster = cluster![pool("default"), pod("agent").cpu(millicores).daemon_set(), pod("cache-1").cpu(0)];
        types(&plan(&cluster)).concat()
    };
    assert_eq!([with_agent(3000), with_agent(9000)], ["medium", "small"]);
}

#[test]
fn a_type_has_the_memory_that_its_nodes_show() {
    let roomy = of_type("n1", "small").with(|node| node.allocatable.memory = 5 * GIB);
    let cache = |name| pod(name).request("memory", 5 * GIB);
    let launch = |node| {
        let cluster: Cluster =
            cluster![pool("default"), node, cache("cache-1").do_not_disrupt().on("n1"), cache("cache-2")];
        types(&plan_with(&cluster, &catalog().in_force(&cluster), |_| {})).concat()
    };
    assert_eq!([launch(roomy.clone()), launch(roomy.drifted())], ["small", "medium"]);
}

#[test]
fn a_spread_by_host_that_honours_taints_lets_nodes_go() {
    let rule = Spread { honors_taints: true, min_domains: 2, ..spread("web", keys::HOSTNAME, 1) };
    let names = ["n1", "n2", "n3", "n4"];
    let web = |node| pod(&format!("web-{node}")).cpu(900).shape(|shape| shape.spreads.push(rule.clone())).on(node);
    let nodes = Vec::from(names.map(|name| of_type(name, "small")));
    let plan = plan(&cluster![pool("default").budget(BudgetSize::Percent(100)), nodes, Vec::from(names.map(web))]);
    assert_eq!((plan.evictions(), plan.cost.after), (2, Money::from_dollars(0.20)));
}

#[test]
fn every_team_gets_a_node_however_many_types_there_are() {
    let kinds = (0..800).map(|at| instance_type(&format!("type{at}"), 2 + at, 4 + at, 0.05 * (2 + at) as f64));
    let teams: Vec<String> = (0..60).map(|at| format!("team{at}")).collect();
    let pods: Vec<_> = teams.iter().map(|team| pod(&format!("{team}-1")).select("team", team)).collect();
    let open = pool("default").require("team", &teams.iter().map(|team| &**team).collect::<Vec<_>>());
    let plan = plan_with(&cluster![open, pods], &kinds.collect(), |request| request.is_routine = true);
    assert_eq!(launched(&plan, |launch| &launch.choice.instance_type), ["type0"; 60]);
    // Up to twice the price.
    assert!(plan.launches().all(|launch| launch.alternatives.len() == 2));
}

#[test]
fn a_rule_by_host_leaves_the_choice_of_zones_that_min_values_ask_for() {
    let spread_out = pod("api-1").spread(keys::ZONE, 1).do_not_disrupt().cpu(2000).on("n1");
    let pool = pool("default").min_values(keys::ZONE, 2);
    let plan = plan(&cluster![pool, of_type("n1", "small"), spread_out, pod("web-1").host_port(80)]);
    assert_eq!(plan.unschedulable, []);
}

#[test]
fn a_static_pool_loses_its_surplus_and_spares_unfinished_work() {
    let fixed = pool("default").with(|pool| pool.replicas = Some(1));
    let pods = vec![pod("train-1").job().on("n1"), pod("web-1").on("n2"), pod("api-1").on("n2")];
    let cluster = cluster![fixed, of_type("n1", "small"), of_type("n2", "small"), pods];
    let plan = plan_with(&cluster, &catalog(), |request| request.resizes_static_pools = true);
    assert_eq!((&*plan.leaving[0].node, plan.moves().count(), plan.cost.after), ("n2", 2, Money::from_dollars(0.10)));
}
