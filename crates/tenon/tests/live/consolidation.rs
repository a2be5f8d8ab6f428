//! A fleet that is too large shrinks.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, LARGE, MEDIUM, SMALL};
use tenon_testbed::paths::NODES;
use tenon_testbed::{Delays, World, has_taint, is_terminating, name_of};

pub const REPLICAS: usize = 12;
const MAX_UNAVAILABLE: usize = 2;
const NODE_BUDGET: usize = 2;

/// Four large nodes with work for one medium one. Gives the pool.
pub fn oversize(world: &World) -> Value {
    let pool = world.create(&manifests::pool("default"));
    (1..=4).for_each(|number| world.add_node(&format!("large-{number}"), LARGE, &pool));
    world.deploy(&manifests::deployment("web", REPLICAS));
    world.create(&manifests::disruption_budget("web", MAX_UNAVAILABLE));
    pool
}

/// Waits for `done` and for every replica, and fails if a budget is broken on the way.
pub fn watch_budgets_until(world: &World, what: &str, done: impl Fn() -> bool) {
    world.wait_until(what, || {
        let leaving =
            world.list(NODES).iter().filter(|node| has_taint(node, DISRUPTED) || is_terminating(node)).count();
        assert!(leaving <= NODE_BUDGET, "{leaving} nodes are disrupted at once");
        let serving = world.serving("web").len();
        assert!(serving >= REPLICAS - MAX_UNAVAILABLE, "only {serving} replicas are serving");
        serving == REPLICAS && done()
    });
}

fn is_steered(pod: &Value) -> bool {
    pod["spec"]["affinity"].to_string().contains("tenon.sh/target")
}

#[test]
fn steering_packs_the_pods_within_the_budgets_and_keeps_a_protected_node() {
    let world = World::start(Delays::default());
    let pool = oversize(&world);
    world.add_node("protected", SMALL, &pool);
    let protected = format!("{NODES}/protected");
    world.patch(&protected, &json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}));
    let tenon = world.run_tenon(&[]);

    watch_budgets_until(&world, "one medium node has replaced the large ones", || {
        world.fleet() == [MEDIUM.name, SMALL.name]
    });

    assert!(world.get(&protected).is_some());
    assert!(world.serving("web").iter().all(is_steered));
    assert_eq!(world.count_changes("create pods/eviction"), REPLICAS, "each pod moves once");
    assert_eq!(world.count_changes("delete pods"), 0);
    assert_eq!(world.count_changes("create nodeclaims"), 1);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn without_steering_the_fleet_shrinks_and_no_pod_is_changed() {
    let world = World::with_values(Delays::default(), "steering=off,startBeforeStop=false,headroom.enabled=false");
    oversize(&world);
    let tenon = world.run_tenon(&["--steering=off", "--start-before-stop=false", "--headroom=0"]);

    watch_budgets_until(&world, "one node is left", || world.fleet().len() == 1);

    assert!(!world.serving("web").iter().any(is_steered));
    assert_eq!(world.count_changes("patch pods"), 0);
    assert!(!world.changes().iter().any(|change| change.contains("mutatingwebhookconfigurations")));
    world.stop_and_check_tidy(tenon);
}

#[test]
fn a_node_that_only_a_protected_pod_holds_turns_new_pods_away_and_goes_once_it_is_free() {
    let world = World::start(Delays::default());
    world.add_node("large", LARGE, &world.create(&manifests::pool("default")));
    world.deploy(&manifests::deployment("job", 1));
    let pod = format!("/api/v1/namespaces/default/pods/{}", name_of(&world.serving("job")[0]));
    let protect =
        |value| world.patch(&pod, &json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}}));
    protect("true");
    let tenon = world.run_tenon(&[]);

    let pinned = json!([{"key": "tenon.sh/pinned", "effect": "PreferNoSchedule"}]);
    world.wait_until("the node is tainted", || world.list(NODES)[0]["spec"]["taints"] == pinned);
    assert_eq!(world.count_changes("create nodeclaims") + world.count_changes("create pods/eviction"), 0);

    protect("false");
    world.wait_until("a small node has replaced it", || world.fleet() == [SMALL.name]);
    world.stop_and_check_tidy(tenon);
}
