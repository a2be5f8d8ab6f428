//! Pods that move with no gap.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, LARGE, MEDIUM};
use tenon_testbed::paths::{NODES, PODS};
use tenon_testbed::{Delays, World, path_of};

const APPS: [(&str, usize); 2] = [("single", 1), ("guarded", 2)];
const RELEASED: &str = "tenon.sh/released";

/// A large node with a single replica, and two under a budget that allows nothing. A medium node has room for them.
fn start() -> World {
    // Long enough for a gap to show between two looks.
    let world = World::start(Delays { pod_start: Duration::from_secs(2), ..Delays::default() });
    let pool = world.create(&manifests::pool("default"));
    world.add_node("large", LARGE, &pool);
    APPS.iter().for_each(|(app, replicas)| world.deploy(&manifests::deployment(app, *replicas)));
    world.create(&manifests::disruption_budget("guarded", 0));
    world.add_node("medium", MEDIUM, &pool);
    world.patch(
        &format!("{NODES}/medium"),
        &json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}),
    );
    world
}

#[test]
fn a_single_replica_and_a_guarded_one_move_with_no_gap_and_no_spec_changes() {
    let world = start();
    let mut policy = manifests::policy(json!({"mode": "Observe"}));
    world.create(&policy);
    let before = workload_specs(&world);
    let tenon = world.run_tenon(&[]);

    policy["spec"] = json!({"mode": "Active", "startBeforeStop": true});
    world.patch(&path_of(&policy), &policy);

    watch_until_moved(&world);
    assert_eq!(workload_specs(&world), before);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn a_kill_after_a_release_leaves_no_extra_pod() {
    let world = start();
    let tenon = world.run_tenon(&["--start-before-stop"]);
    let released = world.wait_for("a pod is released", || released(&world).pop());
    drop(tenon);
    let owner = &released["metadata"]["ownerReferences"][0];
    assert_eq!((&owner["kind"], &owner["controller"]), (&json!("ReplicaSet"), &json!(false)));

    let tenon = world.run_tenon(&["--start-before-stop"]);

    watch_until_moved(&world);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn a_release_whose_record_is_lost_is_undone() {
    let world = start();
    let tenon = world.run_tenon(&["--start-before-stop"]);
    world.wait_until("a pod is released", || !released(&world).is_empty());
    drop(tenon);
    world.delete("/apis/tenon.sh/v1alpha1/nodepoolstates");

    let tenon = world.run_tenon(&["--mode", "Observe"]);

    watch_until(&world, "every pod is a replica again", || true);
    let is_handed_back = |write: &Value| write["requestObject"]["metadata"]["labels"]["pod-template-hash"].is_string();
    assert!(world.writes().iter().any(is_handed_back));
    world.stop_and_check_tidy(tenon);
}

fn watch_until_moved(world: &World) {
    watch_until(world, "only the medium node is left", || world.fleet() == [MEDIUM.name]);
}

/// Waits for `done`, and for there to be no pod but the replicas. Fails if one of them is missing on the way.
fn watch_until(world: &World, what: &str, done: impl Fn() -> bool) {
    world.wait_until(what, || {
        for (app, replicas) in APPS {
            assert!(world.serving(app).len() >= replicas, "{app} has a gap");
        }
        let replicas: usize = APPS.iter().map(|(_, replicas)| replicas).sum();
        done() && released(world).is_empty() && world.list("/api/v1/namespaces/default/pods").len() == replicas
    });
}

fn released(world: &World) -> Vec<Value> {
    world.list(&format!("{PODS}?labelSelector={RELEASED}"))
}

/// The generations show even a change that was undone.
fn workload_specs(world: &World) -> Vec<Value> {
    let workloads =
        ["deployments", "replicasets"].into_iter().flat_map(|kind| world.list(&format!("/apis/apps/v1/{kind}")));
    workloads.map(|workload| json!([workload["metadata"]["generation"], workload["spec"]])).collect()
}
