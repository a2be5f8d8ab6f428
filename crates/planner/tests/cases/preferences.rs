//! Stated preferences, and the price of the spread that nobody stated.

use std::collections::BTreeMap;

use tenon_fixtures::{PodBuilder, catalog, cluster, instance_type, node, pod, pool, spread, term};
use tenon_model::{
    Catalog, Effect, KeptReason, Money, NodeSelector, NodeSelectorTerm, Plan, Requirement, Taint, Weighted, keys,
};

use super::{drained, kept, launched, of_type, plan, plan_with, types};

fn having(key: &str, value: &str) -> NodeSelectorTerm {
    NodeSelectorTerm { labels: vec![Requirement::equals(key, value)], names: Vec::new() }
}

fn rather_on(pod: PodBuilder, key: &str, value: &str) -> PodBuilder {
    pod.shape(|shape| shape.preferences.nodes.push(Weighted { weight: 100, term: having(key, value) }))
}

fn rather_apart(pod: PodBuilder, app: &str, key: &str) -> PodBuilder {
    pod.shape(|shape| shape.preferences.anti_affinity.push(Weighted { weight: 100, term: term(app, key) }))
}

fn rather_spread(pod: PodBuilder) -> PodBuilder {
    pod.shape(|shape| shape.preferences.spreads.push(spread("web", keys::ZONE, 1)))
}

/// How many pods each destination gets, the most first.
fn loads(plan: &Plan) -> Vec<usize> {
    let mut loads: BTreeMap<&str, usize> = BTreeMap::new();
    plan.moves().for_each(|planned| *loads.entry(&planned.to).or_default() += 1);
    let mut loads = Vec::from_iter(loads.into_values());
    loads.sort_unstable_by(|a, b| b.cmp(a));
    loads
}

fn zones(plan: &Plan) -> Vec<&str> {
    launched(plan, |launch| &launch.choice.zone)
}

fn pools(plan: &Plan) -> Vec<&str> {
    launched(plan, |launch| &launch.pool)
}

#[test]
fn replicas_that_prefer_to_be_apart_stay_so_and_say_what_it_costs() {
    for key in [keys::HOSTNAME, keys::ZONE] {
        let web = |name, node| rather_apart(pod(name), "web", key).on(node);
        let nodes = vec![of_type("n1", "small"), of_type("n2", "small").zone("b")];
        let cluster = cluster![pool("default"), nodes, web("web-1", "n1"), web("web-2", "n2")];
        let apart = plan(&cluster);
        assert_eq!((kept(&apart, "n1").hold.reason, apart.evictions()), (KeptReason::Preference, 0), "{key}");
        assert!(kept(&apart, "n1").blocked_saving >= Money::from_dollars(0.08));
        let packed = plan_with(&cluster, &catalog(), |request| request.scheduling.ignores_preferences = true);
        assert_eq!(packed.evictions(), 1);
    }
}

#[test]
fn a_host_holds_a_tenth_of_many_replicas() {
    let web = rather_apart(pod("web").cpu(10).request("memory", 1), "web", keys::HOSTNAME);
    assert_eq!(loads(&plan(&cluster![pool("default"), web.replicas(150)])), [15; 10]);
}

#[test]
fn pending_pods_even_out_a_soft_spread() {
    let web = rather_spread(pod("web").cpu(2000));
    let running = vec![web.clone().with(|it| it.key.name = "web-old".into()).on("n1")];
    let plan = plan(&cluster![pool("default"), of_type("n1", "small"), running, web.replicas(2)]);
    assert_eq!(zones(&plan), ["b", "c"]);
}

#[test]
fn a_spread_that_is_not_met_does_not_keep_a_large_node() {
    let web = rather_spread(pod("web")).on("n1").replicas(3);
    let plan = plan(&cluster![pool("default"), of_type("n1", "large"), web]);
    assert_eq!(types(&plan), ["small"]);
}

#[test]
fn a_preference_gives_way_only_where_no_pool_can_meet_it() {
    let web = rather_on(pod("web").cpu(2000), keys::NODE_POOL, "liked").replicas(3);
    let liked = pool("liked").require(keys::INSTANCE_TYPE, &["small"]).limit("nodes", 2);
    let plan = plan(&cluster![pool("default"), liked, web]);
    assert_eq!((pools(&plan), plan.unschedulable.len()), (vec!["default", "liked", "liked"], 0));
}

#[test]
fn replicas_share_a_host_rather_than_stay_pending() {
    let web = rather_apart(pod("web"), "web", keys::HOSTNAME).replicas(4);
    let plan = plan(&cluster![pool("default").limit("nodes", 2), web]);
    assert_eq!((plan.launches().count(), plan.unschedulable.len()), (2, 0));
}

#[test]
fn no_pod_stays_pending_for_the_preferences_of_others() {
    let dns = rather_apart(pod("dns").select(keys::ZONE, "a"), "dns", keys::HOSTNAME).replicas(2);
    let plan = plan(&cluster![pool("default").limit("nodes", 2), dns, pod("db-1").select(keys::ZONE, "b")]);
    assert_eq!((zones(&plan), plan.unschedulable.len()), (vec!["a", "b"], 0));
}

#[test]
fn required_terms_are_tried_in_order_and_no_move_goes_down_the_list() {
    let either = NodeSelector(vec![having(keys::INSTANCE_TYPE, "large"), having(keys::INSTANCE_TYPE, "small")]);
    let db = pod("db-1").shape(|shape| shape.placement.node_affinity = Some(either));
    assert_eq!(types(&plan(&cluster![pool("default"), db.clone()])), ["large"]);
    assert_eq!(types(&plan(&cluster![pool("default").limit("cpu", 4000), db.clone()])), ["small"]);
    let running = plan(&cluster![pool("default"), of_type("n1", "large"), db.on("n1")]);
    assert_eq!(kept(&running, "n1").hold.reason, KeptReason::Preference);
}

#[test]
fn a_pool_that_prefers_no_pods_is_the_last_resort() {
    let shy = pool("shy").with(|pool| pool.taints.push(Taint::new("shy", Effect::PreferNoSchedule)));
    let dear = pool("dear").require(keys::INSTANCE_TYPE, &["large"]);
    assert_eq!(pools(&plan(&cluster![shy.clone(), dear, pod("web-1")])), ["dear"]);
    assert_eq!(pools(&plan(&cluster![shy, pod("web-1")])), ["shy"]);
}

#[test]
fn a_node_that_must_go_is_not_kept_by_a_preference() {
    let web = rather_apart(rather_on(pod("web"), keys::INSTANCE_TYPE, "large"), "web", keys::HOSTNAME);
    let pool = pool("default").require(keys::INSTANCE_TYPE, &["small"]).limit("nodes", 1);
    let plan = plan(&cluster![pool, of_type("n1", "large").drifted(), web.on("n1").replicas(2)]);
    assert_eq!((drained(&plan), types(&plan)), (vec!["n1"], vec!["small"]));
}

#[test]
fn a_zone_that_is_given_up_leaves_the_others_even() {
    let on = |name, node| rather_spread(pod(name)).on(node);
    let nodes =
        vec![of_type("n1", "small"), of_type("n2", "small").zone("b"), of_type("n3", "small").zone("c").drifted()];
    let pods = vec![on("web-1", "n1"), on("web-2", "n2"), on("web-3", "n3"), on("web-4", "n3")];
    let plan = plan(&cluster![pool("default").require(keys::ZONE, &["a", "b"]), nodes, pods]);
    assert_eq!((drained(&plan), loads(&plan)), (vec!["n3"], vec![1, 1]));
}

#[test]
fn a_preference_about_other_pods_is_kept_if_it_is_met_and_holds_nothing_if_not() {
    let nodes = || vec![of_type("n1", "small"), of_type("n2", "small")];
    let db = pod("db-1").do_not_disrupt().on("n2");
    let shy = rather_apart(pod("web-1"), "db", keys::HOSTNAME).on("n1");
    assert_eq!(plan(&cluster![pool("default"), nodes(), db.clone(), shy]).evictions(), 0);

    let near = |app| {
        let wish = Weighted { weight: 50, term: term(app, keys::HOSTNAME) };
        let web = pod("web-1").shape(|shape| shape.preferences.affinity.push(wish)).on("n1");
        let cache = pod("cache-1").cpu(1900).on("n1");
        let plan =
            plan(&cluster![pool("default"), of_type("n1", "large"), of_type("n2", "small"), db.clone(), web, cache]);
        plan.moves().map(|planned| planned.to.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(near("cache"), ["new-1", "new-1"]);
    assert_eq!(near("absent").len(), 2);
}

#[test]
fn gathering_a_workload_must_repay_its_price() {
    let outcome = |dollars, zone| {
        let catalog = Catalog::from_iter([instance_type("only", 2, 4, dollars)]);
        let nodes = vec![node("n1", &catalog.types["only"]), node("n2", &catalog.types["only"]).zone(zone)];
        let plan = plan_with(
            &cluster![pool("default"), nodes, pod("web-1").on("n1"), pod("web-2").on("n2")],
            &catalog,
            |_| {},
        );
        plan.kept.iter().map(|kept| kept.hold.reason).collect::<Vec<_>>()
    };
    assert_eq!(outcome(0.011, "a"), [KeptReason::Spread; 2]);
    assert_eq!(outcome(0.02, "a"), [KeptReason::Destination]);
    assert_eq!(outcome(0.02, "b"), [KeptReason::Spread; 2]);
    assert_eq!(outcome(0.10, "b"), [KeptReason::Destination]);
}

#[test]
fn launches_even_out_the_zones_of_their_pool() {
    let nodes = vec![of_type("n1", "small"), of_type("n2", "small"), of_type("n3", "small").zone("b")];
    let running: Vec<_> = ["n1", "n2", "n3"].map(|node| pod(&format!("db-{node}")).cpu(2000).on(node)).into();
    let pool = pool("default").require(keys::INSTANCE_TYPE, &["small"]);
    let plan = plan(&cluster![pool, nodes, running, pod("web").cpu(2000).replicas(3)]);
    assert_eq!(zones(&plan), ["b", "c", "c"]);
    assert!(plan.launches().all(|launch| launch.options().all(|option| option.zone == launch.choice.zone)));
}

#[test]
fn a_slightly_cheaper_zone_does_not_get_every_launch() {
    let launches = |discount: f64| {
        let mut kind = instance_type("only", 2, 4, 0.10);
        kind.offerings[0].price.hourly = Money::from_dollars(0.10 * (1.0 - discount));
        let cluster = cluster![pool("default"), pod("web").cpu(2000).replicas(3)];
        zones(&plan_with(&cluster, &Catalog::from_iter([kind]), |_| {})).concat()
    };
    assert_eq!([launches(0.02), launches(0.2)], ["abc", "aaa"]);
}
