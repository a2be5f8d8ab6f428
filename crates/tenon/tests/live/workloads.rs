//! Workloads that are more than plain Deployments. Each story has a pool of its own, and shares a running Tenon.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, LARGE};
use tenon_testbed::paths::{CLAIMS, NODES};
use tenon_testbed::{SECOND_SCHEDULER, World, has_taint, name_of, path_of};

pub fn a_pod_of_another_scheduler_gets_a_node(world: &World) {
    world.create(&manifests::calm_pool("packed", json!({})));
    let mut deployment = manifests::tenant("packed", 1);
    deployment["spec"]["template"]["spec"]["schedulerName"] = SECOND_SCHEDULER.into();

    world.deploy(&deployment);

    assert_eq!(world.count_changes("create nodeclaims packed-"), 1);
    assert!(!world.serving("packed")[0]["spec"].to_string().contains("tenon.sh/"), "it is not steered");
}

/// A Job on a node that is far too large for it. Tenon must not run yet.
pub fn start_a_job(world: &World) {
    world.add_node("batch", LARGE, &world.create(&manifests::pool("batch")));
    let mut template = manifests::tenant("batch", 1)["spec"]["template"].take();
    template["spec"]["restartPolicy"] = "Never".into();
    world.create(&json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "batch", "namespace": "default"},
        "spec": {"template": template},
    }));
    world.wait_until("the Job runs", || world.serving("batch").len() == 1);
}

pub fn the_job_finishes_and_then_its_node_goes(world: &World) {
    let is_pinned = || has_taint(&world.get(&format!("{NODES}/batch")).unwrap(), "tenon.sh/pinned");
    world.wait_until("the Job's node turns new pods away", is_pinned);
    let pod = format!("/api/v1/namespaces/default/pods/{}/status", name_of(&world.serving("batch")[0]));

    world.patch(&pod, &json!({"status": {"phase": "Succeeded"}}));

    world.wait_until("the Job's node is gone", || world.of_pool(CLAIMS, "batch").is_empty());
    assert_eq!((world.evictions_of("batch"), world.count_changes("create nodeclaims batch-")), (0, 0));
}

/// A single replica starts before it stops by default, for which its quota has no room.
pub fn a_full_quota_does_not_hold_a_drifted_node(world: &World) {
    world.create(&manifests::namespace("rationed", json!({})));
    let quota = path_of(&world.create(&json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods", "namespace": "rationed"},
        "spec": {"hard": {"pods": "1"}},
    })));
    world.wait_until("the quota is counted", || world.get(&quota).unwrap()["status"]["used"].is_object());
    let mut deployment = manifests::tenant("rationed", 1);
    deployment["metadata"]["namespace"] = "rationed".into();
    let old = start_and_drift(world, &deployment);

    world.wait_until("the rationed pod's node is gone", || world.get(&old).is_none());

    world.wait_until("the rationed pod runs again", || world.serving("rationed").len() == 1);
    assert_eq!(world.count_changes("create nodeclaims rationed-"), 2, "one replacement is launched");
    assert_eq!((world.evictions_of("rationed"), world.count_in_log("StartBeforeStopFailed")), (1, 1));
}

/// Only gated pods may not be edited, so Tenon's trial on a running one does not warn it.
pub fn a_pod_whose_gate_may_not_be_lifted_is_made_again(world: &World) {
    let is_gated = "request.name.startsWith('frozen-') && has(oldObject.spec.schedulingGates)";
    manifests::prohibition("frozen", "UPDATE", "pods", is_gated).iter().for_each(|it| drop(world.create(it)));
    let old = start_and_drift(world, &manifests::tenant("frozen", 1));

    world.wait_until("the frozen pod's node is gone", || {
        assert!(!world.serving("frozen").is_empty(), "the replica has a gap");
        world.get(&old).is_none()
    });

    assert_eq!((world.count_changes("delete pods frozen-"), world.count_in_log("NominationOff")), (1, 1));
    assert_eq!((world.count_changes("create nodeclaims frozen-"), world.evictions_of("frozen")), (2, 1));
}

/// Runs a Deployment in a new pool, and then changes the pool's template. Gives the path of the drifted claim.
fn start_and_drift(world: &World, deployment: &Value) -> String {
    let name = name_of(deployment);
    let pool = path_of(&world.create(&manifests::calm_pool(&name, json!({}))));
    world.deploy(deployment);
    let claim = path_of(&world.of_pool(CLAIMS, &name)[0]);
    world.patch(&pool, &json!({"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}}));
    claim
}
