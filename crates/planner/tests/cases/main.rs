//! Small clusters that have one right answer. `small` costs $0.10 for 2 CPUs, `medium` $0.19 for 4, `large` $0.36 for 8.

mod bill;
mod buffers;
mod calm;
mod fleets;
mod groups;
mod headroom;
mod preferences;
mod recent_demand;
mod relief;
mod retirement;
mod scheduling;
mod spot;

use tenon_fixtures::{NOW, catalog, cluster, instance_type, minutes_ago, node, pod, pool, spread};
use tenon_model::{
    Budget, BudgetSize, Catalog, Cluster, ConsolidationPolicy, Kept, KeptReason, Money, NodeSelectorTerm, Plan,
    Request, Requirement, Schedule, SignedDuration, Spread, Weighted, keys,
};

fn plan_with(cluster: &Cluster, catalog: &Catalog, edit: impl FnOnce(&mut Request)) -> Plan {
    let mut request = Request::new(NOW);
    edit(&mut request);
    let plan = tenon_planner::plan(cluster, catalog, &request);
    tenon_check::check_plan(cluster, catalog, &request, &plan).unwrap();
    plan
}

fn plan(cluster: &Cluster) -> Plan {
    plan_with(cluster, &catalog(), |_| {})
}

fn of_type(name: &str, kind: &str) -> tenon_fixtures::NodeBuilder {
    node(name, &catalog().types[kind])
}

fn launched(plan: &Plan, part: impl Fn(&tenon_model::Launch) -> &str) -> Vec<&str> {
    let mut parts: Vec<&str> = plan.launches().map(part).collect();
    parts.sort_unstable();
    parts
}

fn types(plan: &Plan) -> Vec<&str> {
    launched(plan, |launch| &launch.choice.instance_type)
}

/// In step order.
fn drained(plan: &Plan) -> Vec<&str> {
    plan.steps.iter().flat_map(|step| &step.drain).map(|drain| &*drain.node).collect()
}

fn kept<'p>(plan: &'p Plan, node: &str) -> &'p Kept {
    plan.kept.iter().find(|kept| *kept.node == *node).unwrap()
}

#[test]
fn one_node_becomes_two() {
    let pods = vec![pod("db-1").cpu(3500).on("n1"), pod("web-1").cpu(1500).on("n1")];
    let plan = plan(&cluster![pool("default"), of_type("n1", "large"), pods]);
    assert_eq!((types(&plan), plan.cost.after), (vec!["medium", "small"], Money::from_dollars(0.29)));
}

#[test]
fn nodes_of_two_pools_merge() {
    let nodes = vec![of_type("n1", "medium"), of_type("n2", "medium").pool("other")];
    let pods = vec![pod("web-1").cpu(2500).on("n1"), pod("api-1").cpu(1000).on("n2")];
    let plan = plan(&cluster![pool("default"), pool("other"), nodes, pods]);
    assert_eq!((plan.cost.after, plan.evictions()), (Money::from_dollars(0.19), 1));
    assert_eq!(plan.kept[0].hold.reason, KeptReason::Destination);
}

#[test]
fn a_saving_must_repay_its_evictions() {
    let cluster = cluster![pool("default"), of_type("n1", "medium"), pod("web").cpu(30).on("n1").replicas(60)];
    let mut roomy = catalog();
    roomy.types.extend(Catalog::from_iter([instance_type("small", 2, 8, 0.10)]).types);
    let calm = plan_with(&cluster, &roomy, |_| {});
    assert_eq!(kept(&calm, "n1").hold.reason, KeptReason::NotWorthIt);
    // The launch takes $0.0021/h of the difference in price.
    assert!(kept(&calm, "n1").hold.message.contains("$0.0879/h"), "{:?}", calm.kept);
    let eager = plan_with(&cluster, &roomy, |request| request.overrides.eviction_cost = Some(Money::ZERO));
    assert_eq!(types(&eager), ["small"]);
}

#[test]
fn a_saving_must_reach_the_least_share() {
    let catalog = Catalog::from_iter([instance_type("old", 4, 8, 1.0), instance_type("new", 4, 8, 0.96)]);
    let cluster = cluster![pool("default"), node("n1", &catalog.types["old"]), pod("web-1").cpu(3000).on("n1")];
    assert!(plan_with(&cluster, &catalog, |_| {}).steps.is_empty());
    let keen = plan_with(&cluster, &catalog, |request| {
        (request.overrides.min_saving, request.overrides.launch_cost) = (Some(0.04), Some(Money::ZERO));
    });
    assert_eq!(types(&keen), ["new"]);
}

#[test]
fn policies_bound_what_may_go() {
    let outcome = |policy| {
        let pool = pool("default").budget(BudgetSize::Percent(100)).with(|pool| pool.consolidation = policy);
        plan(&cluster![pool, of_type("n1", "medium"), pod("web-1").cpu(1500).on("n1")]).cost.after.dollars()
    };
    assert_eq!(outcome(ConsolidationPolicy::WhenEmptyOrUnderutilized), 0.10);
    // The only node holds all of the pool's disruption, so it would have to save half of the pool's price.
    assert_eq!(outcome(ConsolidationPolicy::Balanced), 0.19);
    assert_eq!(outcome(ConsolidationPolicy::WhenEmpty), 0.19);
}

#[test]
fn a_closed_budget_says_when_it_opens() {
    let schedule = Schedule { cron: "0 9 * * *".parse().unwrap(), duration: SignedDuration::from_hours(8) };
    let by_day = Budget { nodes: BudgetSize::Nodes(0), schedule: Some(schedule), reasons: None };
    let plan = plan(&cluster![pool("default").with(|pool| pool.budgets = vec![by_day]), of_type("n1", "small")]);
    let hold = &kept(&plan, "n1").hold;
    assert_eq!((hold.reason, hold.until), (KeptReason::Budget, Some(minutes_ago(-5 * 60))));
}

#[test]
fn the_heavier_pool_is_used_up_to_its_limit() {
    let dear = pool("dear").require(keys::INSTANCE_TYPE, &["large"]).limit("nodes", 1).with(|pool| pool.weight = 10);
    let one = plan(&cluster![dear.clone(), pool("cheap"), pod("web-1").cpu(1000)]);
    assert_eq!(launched(&one, |launch| &launch.pool), ["dear"]);
    let many = plan(&cluster![dear, pool("cheap"), pod("web").cpu(1000).replicas(10)]);
    assert_eq!((launched(&many, |launch| &launch.pool), types(&many)), (vec!["cheap", "dear"], vec!["large", "small"]));
}

#[test]
fn short_limits_go_to_the_higher_priority() {
    let urgent = pod("urgent-1").cpu(1500).shape(|shape| shape.priority = 100);
    let plan = plan(&cluster![pool("default").limit("cpu", 2000), pod("batch-1").cpu(1900), urgent]);
    let left: Vec<_> = plan.unschedulable.iter().map(|entry| (&*entry.pod.name, &*entry.message)).collect();
    assert_eq!(left, [("batch-1", "NodePool default is at its limit on cpu")]);
}

#[test]
fn a_launch_keeps_the_choice_that_min_values_ask_for() {
    let pool = pool("default").min_values(keys::INSTANCE_TYPE, 2);
    let plan = plan(&cluster![pool, pod("web").cpu(2000).replicas(4), pod("huge-1").cpu(7000)]);
    assert_eq!(types(&plan), ["medium", "medium"]);
    assert!(plan.unschedulable[0].message.contains("minValues"), "{:?}", plan.unschedulable);
}

#[test]
fn an_open_label_gets_the_value_that_a_pod_asks_for() {
    let pods = vec![pod("a-1").select("team", "blue"), pod("b-1").select("team", "green")];
    let plan = plan(&cluster![pool("default").require("team", &["red", "blue"]), pods]);
    assert_eq!(launched(&plan, |launch| launch.labels.get("team").unwrap()), ["blue"]);
    assert_eq!(plan.unschedulable[0].message, "no NodePool offers team=green");
}

#[test]
fn a_pending_pod_learns_what_each_pool_lacks() {
    let plan = plan(&cluster![pool("default"), pool("edge").taint("edge"), pod("big-1").cpu(9000)]);
    let expected = "NodePool default has no instance type with room for 9000m cpu beside its daemons; \
                    NodePool edge has the taint edge:NoSchedule";
    assert_eq!(plan.unschedulable[0].message, expected);
}

#[test]
fn preferences_choose_the_zone_and_add_nodes() {
    let term = NodeSelectorTerm { labels: vec![Requirement::equals(keys::ZONE, "c")], names: Vec::new() };
    let web = pod("web").shape(|shape| {
        shape.preferences.nodes.push(Weighted { weight: 50, term });
        shape.preferences.spreads.push(spread("web", keys::HOSTNAME, 1));
    });
    let plan = plan(&cluster![pool("default"), web.replicas(3)]);
    assert_eq!(launched(&plan, |launch| &launch.choice.zone), ["c"; 3]);
}

#[test]
fn spread_pods_stay_in_separate_zones() {
    let on = |name: &str, node: &str| pod(name).cpu(500).spread(keys::ZONE, 1).on(node);
    let nodes = vec![of_type("n1", "large"), of_type("n2", "large").zone("b")];
    let plan = plan(&cluster![pool("default"), nodes, on("web-1", "n1"), on("web-2", "n2")]);
    let zones = launched(&plan, |launch| &launch.choice.zone);
    assert_eq!(types(&plan), ["small", "small"]);
    assert_ne!(zones[0], zones[1]);
}

#[test]
fn a_tainted_source_stops_counting_for_spread_that_honours_taints() {
    let rule = Spread { honors_taints: true, ..spread("web", keys::ZONE, 1) };
    let web = |name: &str, node: &str| pod(name).shape(|shape| shape.spreads.push(rule.clone())).on(node);
    let nodes = vec![of_type("n1", "large"), of_type("n2", "small").zone("b"), of_type("n3", "small")];
    let anchors = vec![pod("job-1").do_not_disrupt().on("n2"), pod("job-2").do_not_disrupt().on("n3")];
    let pods = vec![web("web-1", "n1"), web("web-2", "n1"), web("web-3", "n1"), web("web-4", "n2")];
    let plan = plan(&cluster![pool("default"), nodes, anchors, pods]);
    assert_eq!(plan.moves().next().map(|first| &*first.to), Some("n3"));
}

#[test]
fn a_pod_that_stays_keeps_its_company() {
    let follower = pod("web-1").near("cache", keys::ZONE).do_not_disrupt().on("n2");
    let nodes = vec![of_type("n1", "large"), of_type("n2", "small"), of_type("n3", "large").zone("b")];
    let others = vec![pod("cache-1").cpu(1950).on("n1"), pod("job-1").do_not_disrupt().on("n3")];
    let plan = plan(&cluster![pool("default"), nodes, follower, others]);
    assert_eq!((launched(&plan, |launch| &launch.choice.zone), types(&plan)), (vec!["a"], vec!["small"]));
}

#[test]
fn a_missing_volume_claim_holds_its_node_in_the_bound_too() {
    let plan = plan(&cluster![pool("default"), of_type("n1", "large"), pod("db-1").claim("data").on("n1")]);
    assert_eq!(kept(&plan, "n1").hold.reason, KeptReason::NoRoom);
    assert!(plan.cost.lower_bound > Money::from_dollars(0.359));
}

#[test]
fn the_bound_sees_that_large_pods_fit_badly() {
    let plan = plan(&cluster![pool("default"), pod("job").cpu(5000).replicas(40)]);
    assert_eq!(plan.cost.after, Money::from_dollars(40.0 * 0.36));
    assert!(plan.cost.lower_bound > plan.cost.after.times(0.995), "{:?}", plan.cost);
}
