//! Pods that must share a host or a zone.

use std::collections::BTreeSet;

use tenon_fixtures::{cluster, pod, pool, volume};
use tenon_model::{BudgetSize, Money, Plan, keys};

use super::{drained, launched, of_type, plan, types};

/// The destinations of the pods whose names end so or, before their number, begin so.
fn hosts<'p>(plan: &'p Plan, part: &str) -> BTreeSet<&'p str> {
    plan.moves().filter(|planned| planned.pod.name.contains(part)).map(|planned| &*planned.to).collect()
}

#[test]
fn a_group_starts_only_on_a_node_that_holds_all_of_it() {
    let group = |app: &str| pod(app).cpu(1000).near(app, keys::HOSTNAME).replicas(3);
    let plan = plan(&cluster![pool("default"), group("ga"), group("gb"), group("gc")]);
    assert_eq!((plan.unschedulable.len(), ["ga", "gb", "gc"].map(|app| hosts(&plan, app).len())), (0, [1; 3]));
}

#[test]
fn no_node_is_filled_with_the_pods_that_others_must_join() {
    let pair = |name: &str| {
        let cache = format!("cache{name}");
        vec![pod(&format!("{cache}-1")).cpu(1200), pod(&format!("web{name}-1")).cpu(1200).near(&cache, keys::HOSTNAME)]
    };
    let plan = plan(&cluster![pool("default").require(keys::INSTANCE_TYPE, &["medium"]), pair("x"), pair("y")]);
    assert_eq!((plan.unschedulable.len(), hosts(&plan, "x-").len(), hosts(&plan, "y-").len()), (0, 1, 1));
}

#[test]
fn a_group_too_large_for_any_node_gets_as_many_pods_placed_as_fit() {
    let web = pod("web").cpu(1000).near("cache", keys::HOSTNAME).replicas(10);
    let plan = plan(&cluster![pool("default"), pod("cache-1").cpu(1000), web]);
    assert_eq!((types(&plan), plan.unschedulable.len()), (vec!["large"], 3));
}

#[test]
fn the_first_of_a_chain_goes_to_the_zone_that_the_last_is_tied_to() {
    let db = pod("db-1").near("queue", keys::ZONE).claim("data");
    let chain = vec![pod("cache-1"), pod("queue-1").near("cache", keys::ZONE), db];
    let roomy = vec![pod("other-1").do_not_disrupt().on("n1")];
    let plan = plan(&cluster![pool("default"), of_type("n1", "large"), roomy, volume("data", "c"), chain]);
    assert_eq!((launched(&plan, |launch| &launch.choice.zone), plan.unschedulable.len()), (vec!["c"], 0));
}

#[test]
fn pods_that_need_each_other_leave_a_node_together_only_if_it_must_go() {
    let group = || pod("ring").near("ring", keys::HOSTNAME).on("n1").replicas(3);
    assert_eq!(plan(&cluster![pool("default"), of_type("n1", "large"), group()]).steps, []);
    for node in [of_type("n1", "large").drifted(), of_type("n1", "large").deleting()] {
        let plan = plan(&cluster![pool("default"), node, group()]);
        assert_eq!((plan.moves().count(), types(&plan)), (3, vec!["small"]));
    }
}

#[test]
fn each_web_pod_follows_a_cache_off_expiring_nodes() {
    let mut cluster = cluster![pool("default")];
    for node in ["n1", "n2", "n3"] {
        let cache = pod(&format!("cache-{node}")).avoid("cache", keys::HOSTNAME);
        let web = pod(&format!("web-{node}")).avoid("web", keys::HOSTNAME).near("cache", keys::HOSTNAME);
        tenon_fixtures::Fixture::add_to(of_type(node, "small").expiring(5), &mut cluster);
        tenon_fixtures::Fixture::add_to(vec![cache.on(node), web.on(node)], &mut cluster);
    }
    let plan = plan(&cluster);
    assert_eq!((drained(&plan).len(), hosts(&plan, "web"), plan.launches().count()), (3, hosts(&plan, "cache"), 3));
}

#[test]
fn chains_of_zone_affinity_shrink_within_their_zones() {
    let mut cluster = cluster![pool("default").budget(BudgetSize::Percent(100))];
    for zone in ["a", "b", "c"] {
        for node in 0..4 {
            let name = format!("{zone}{node}");
            tenon_fixtures::Fixture::add_to(of_type(&name, "large").zone(zone), &mut cluster);
            for link in [node, node + 4, 11 - node] {
                let own = pod(&format!("{zone}link{link}-1")).cpu(600).on(&name);
                let own = if link > 0 { own.near(&format!("{zone}link{}", link - 1), keys::ZONE) } else { own };
                tenon_fixtures::Fixture::add_to(own, &mut cluster);
            }
        }
    }
    assert_eq!(plan(&cluster).cost.after, Money::from_dollars(3.0 * 0.36));
}
