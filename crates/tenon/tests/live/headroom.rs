//! The placeholder pods that hold headroom.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, MEDIUM, SMALL};
use tenon_testbed::paths::{NODES, PODS};
use tenon_testbed::{Delays, World, has_taint, name_of, path_of, sorted, text_at};

const IMAGE: &str = "example.com/pause:1";

#[test]
fn placeholders_hold_room_follow_the_policy_and_go_with_their_node() {
    let world = World::with_values(Delays::default(), &format!("steering=off,placeholderImage={IMAGE}"));
    let mut pool = manifests::pool("default");
    pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
    pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "0"}]);
    let pool = world.create(&pool);
    world.add_node("full", SMALL, &pool);
    world.deploy(&manifests::deployment("tight", 4));
    world.add_node("roomy", MEDIUM, &pool);
    let tight = sorted(world.serving("tight").iter().map(name_of));
    let headroom = |cpu: Value| json!({"headroom": {"perNode": {"cpu": cpu}}});
    let policy = path_of(&world.create(&manifests::policy(headroom("25%".into()))));
    let tenon = world.run_tenon(&["--steering", "off", "--placeholder-image", IMAGE]);

    world.wait_until("a quarter of the roomy node is held", || held_on(&world, "roomy") == ["2"]);
    assert!(placeholders(&world).iter().all(|pod| pod["spec"]["containers"][0]["image"] == IMAGE));
    let is_off_fargate = |pod: &Value| pod["metadata"]["annotations"]["eks.amazonaws.com/compute-type"] == "ec2";
    assert!(placeholders(&world).iter().all(is_off_fargate));
    assert_eq!(world.count_changes("create nodeclaims"), 0, "the budget holds the node that is too full");

    world.deploy(&manifests::deployment("web", 13));
    let on_roomy = world.serving("web").iter().filter(|pod| pod["spec"]["nodeName"] == "roomy").count();
    assert_eq!(on_roomy, 12, "half a core each, in the six cores that are left");
    let added = world.list(NODES).iter().map(name_of).find(|name| name.starts_with("default-")).unwrap();
    world.wait_until("the new node has its placeholder", || held_on(&world, &added).len() == 1);

    world.patch(&policy, &json!({"spec": headroom(0.25.into())}));
    world.wait_until("the placeholders have shrunk", || {
        ["roomy", &added].iter().all(|it| held_on(&world, it) == ["250m"])
    });

    world.delete("/apis/apps/v1/namespaces/default/deployments/web");
    world.wait_until("its pods are gone", || world.serving("web").is_empty());
    world.delete(&format!("{NODES}/{added}"));
    world.wait_until("the node is gone, and its placeholder", || {
        let is_its = |pod: &Value| pod["metadata"]["ownerReferences"][0]["name"] == added;
        world.fleet().len() == 2 && !placeholders(&world).iter().any(is_its)
    });

    world.delete(&policy);
    world.wait_until("no placeholder is left", || placeholders(&world).is_empty());
    assert_eq!(sorted(world.serving("tight").iter().map(name_of)), tight);
    assert_eq!(world.count_changes("create pods/eviction"), 0);
    assert_eq!(world.count_changes("create nodeclaims"), 1);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn a_node_that_is_too_full_gives_up_one_pod_and_stays_in_service() {
    let world = World::with_values(Delays::default(), &format!("placeholderImage={IMAGE}"));
    let mut pool = manifests::pool("default");
    pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
    world.add_node("full", SMALL, &world.create(&pool));
    world.deploy(&manifests::deployment("tight", 4));
    let tenon = world.run_tenon(&["--headroom", "cpu=25%", "--placeholder-image", IMAGE]);

    world.wait_until("its headroom is held", || {
        let node = world.get(&format!("{NODES}/full")).unwrap();
        assert!(!has_taint(&node, DISRUPTED) && !node["metadata"]["labels"].to_string().contains("load-balancers"));
        held_on(&world, "full") == ["500m"] && world.serving("tight").len() == 4 && world.has_logged(&["Relieved"])
    });

    assert_eq!([world.count_changes("create pods/eviction"), world.count_changes("create nodeclaims")], [1, 1]);
    world.stop_and_check_tidy(tenon);
}

fn placeholders(world: &World) -> Vec<Value> {
    world.list(&format!("{PODS}?labelSelector=tenon.sh/placeholder"))
}

/// The CPU requests of the placeholders that are bound to a node.
fn held_on(world: &World, node: &str) -> Vec<String> {
    let bound = placeholders(world).into_iter().filter(|pod| pod["spec"]["nodeName"] == node);
    bound.map(|pod| text_at(&pod, "/spec/containers/0/resources/requests/cpu")).collect()
}
