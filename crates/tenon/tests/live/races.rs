//! Things that happen between a request and its answer. Each story has a pool of its own, and a proxy holds the answer.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, LARGE, SMALL};
use tenon_testbed::paths::{CLAIMS, NODES, PODS};
use tenon_testbed::{
    Delays, Proxy, Tenon, World, has_taint, is_condition_true, is_terminating, items_at, name_of, path_of,
};

pub const CILIUM: &str = "node.cilium.io/agent-not-ready";

#[test]
fn nothing_is_stranded_doubled_or_leaked() {
    let mut world = World::start(Delays::default());
    let proxy = world.proxy(&world.account);
    world.account = proxy.kubeconfig();

    for (pool, node, size) in [("witness", "witness", SMALL), ("moving", "source", LARGE), ("lagging", "empty", SMALL)]
    {
        world.add_node(node, size, &world.create(&manifests::calm_pool(pool, json!({}))));
    }

    let tenon = killed_between_a_launch_and_its_record(&world, &proxy);
    a_claim_is_deleted_before_its_creation_returns(&world, &proxy);
    a_startup_taint_is_removed_before_registration_ends(&world, &proxy);
    a_protected_pod_binds_just_before_the_taint(&world, &proxy);
    a_protected_pod_binds_to_an_empty_node_behind_a_lagging_watch(&world, &proxy);

    world.delete("/api/v1/namespaces/default/pods?labelSelector=app%20in%20(early,unseen)");
    world.stop_and_check_tidy(tenon);
}

fn killed_between_a_launch_and_its_record(world: &World, proxy: &Proxy) -> Tenon {
    let launches = proxy.hold_replies(|request| request == "POST /api/v1/nodes");
    world.create(&manifests::calm_pool("killed", json!({})));
    world.create(&manifests::tenant("killed", 2));
    let tenon = world.run_tenon(&[]);
    world.wait_until("the instance exists", || launches.has_caught());
    drop((tenon, launches));
    assert_eq!(world.of_pool(CLAIMS, "killed")[0]["status"]["providerID"], Value::Null);

    let tenon = world.run_tenon(&[]);

    world.wait_until("the pods run", || world.serving("killed").len() == 2);
    assert_eq!(["create nodeclaims", "create nodes"].map(|change| world.count_changes(change)), [1, 1]);
    assert_eq!([CLAIMS, NODES].map(|collection| world.of_pool(collection, "killed").len()), [1, 1]);
    tenon
}

fn a_claim_is_deleted_before_its_creation_returns(world: &World, proxy: &Proxy) {
    let creations = proxy.hold_replies(|request| request == format!("POST {CLAIMS}"));
    world.create(&manifests::calm_pool(
        "phantom",
        json!({"requirements": [manifests::one_of(manifests::TYPE_LABEL, SMALL.name)]}),
    ));
    // With room for one node, a phantom would leave the pod pending for ever.
    world.patch(&path_of(&manifests::pool("phantom")), &json!({"spec": {"limits": {"cpu": "2"}}}));
    world.create(&manifests::tenant("phantom", 1));
    world.wait_until("the claim is stored", || creations.has_caught());
    let claim = path_of(&world.of_pool(CLAIMS, "phantom")[0]);
    world.patch(&claim, &json!({"metadata": {"finalizers": null}}));
    world.delete(&claim);
    // The watch shows claims in order, so once this one is acted on the deletion has been seen.
    world.delete(&format!("{CLAIMS}/witness"));
    world.wait_until("another pool's node is gone", || world.of_pool(CLAIMS, "witness").is_empty());

    drop(creations);

    world.wait_until("the pod runs", || world.serving("phantom").len() == 1);
    world.wait_until("one node is left, with its claim", || {
        [CLAIMS, NODES].map(|collection| world.of_pool(collection, "phantom").len()) == [1, 1]
    });
    assert_eq!(world.get(&claim), None);
}

fn a_startup_taint_is_removed_before_registration_ends(world: &World, proxy: &Proxy) {
    let registrations = proxy.hold_requests(|request| request.starts_with("PATCH /api/v1/nodes/eager-"));
    world.create(&manifests::calm_pool("eager", json!({"startupTaints": [{"key": CILIUM, "effect": "NoSchedule"}]})));
    world.create(&manifests::tenant("eager", 1));
    world.wait_until("the registration is on its way", || registrations.has_caught());
    assert!(has_taint(&world.of_pool(NODES, "eager")[0], CILIUM));
    world.wait_until("the agent has removed the taint", || untaint(world, &world.of_pool(NODES, "eager")[0]));

    drop(registrations);

    world.wait_until("the node is registered", || is_condition_true(&world.of_pool(CLAIMS, "eager")[0], "Registered"));
    assert!(!has_taint(&world.of_pool(NODES, "eager")[0], CILIUM));
    world.wait_until("the pod runs", || world.serving("eager").len() == 1);
}

fn a_protected_pod_binds_just_before_the_taint(world: &World, proxy: &Proxy) {
    world.deploy(&manifests::tenant("moving", 2));
    let source = format!("{NODES}/source");
    let taints = proxy.hold_requests(|request| request.starts_with("PATCH /api/v1/nodes/source"));
    allow_consolidation(world, "moving");
    world.wait_until("the taint is on its way", || {
        taints.has_caught()
            && world.of_pool(CLAIMS, "moving").iter().filter(|it| is_condition_true(it, "Ready")).count() == 2
    });
    let undone = world.count_in_log("StepUndone");

    world.create(&manifests::protected_pod("early", "source"));
    drop(taints);

    world.wait_for_log("StepUndone", undone);
    world.wait_until("the node takes pods again", || !has_taint(&world.get(&source).unwrap(), DISRUPTED));
    assert_eq!(world.count_changes("create pods/eviction"), 0);
    assert!(!is_terminating(&world.get(&source).unwrap()));
}

fn a_protected_pod_binds_to_an_empty_node_behind_a_lagging_watch(world: &World, proxy: &Proxy) {
    let watch = proxy.hold_replies(|request| request.starts_with(&format!("GET {PODS}?watch")));
    world.create(&manifests::protected_pod("unseen", "empty"));
    let node = format!("{NODES}/empty");

    allow_consolidation(world, "lagging");

    let looks = || proxy.requests().iter().filter(|request| request.contains("nodeName%3Dempty&")).count();
    world.wait_until("Tenon has asked the API server what runs there", || looks() > 0);
    world.wait_until("it has asked again, or given up", || {
        looks() > 1 || !has_taint(&world.get(&node).unwrap(), DISRUPTED)
    });
    drop(watch);
    world.wait_until("the node takes pods again", || !has_taint(&world.get(&node).unwrap(), DISRUPTED));
    assert!(!is_terminating(&world.get(&format!("{CLAIMS}/empty")).unwrap()));
    assert_eq!(world.serving("unseen").iter().map(name_of).collect::<Vec<_>>(), ["unseen"]);
}

fn allow_consolidation(world: &World, pool: &str) {
    world.patch(&path_of(&manifests::pool(pool)), &json!({"spec": {"disruption": {"consolidateAfter": "0s"}}}));
}

/// Plays Cilium's agent. False if someone else wrote the node first.
pub fn untaint(world: &World, node: &Value) -> bool {
    let kept: Vec<_> = items_at(node, "/spec/taints").iter().filter(|taint| taint["key"] != CILIUM).collect();
    let patch = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": kept}});
    world.call("PATCH", &format!("{NODES}/{}", name_of(node)), &patch).is_ok()
}
