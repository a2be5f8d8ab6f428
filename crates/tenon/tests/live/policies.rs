//! A NodePoolPolicy's status, and what stays in force when it turns invalid.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, SMALL};
use tenon_testbed::{Delays, USER, World, is_condition_true, items_at, path_of, text_at};

#[test]
fn the_status_shows_what_is_in_force_and_an_invalid_edit_changes_nothing_even_after_a_restart() {
    let world = World::start(Delays::default());
    world.add_node("empty", SMALL, &world.create(&manifests::pool("default")));
    let rule = json!({"ownerKinds": ["Job"], "selector": {"matchLabels": {"app": "ci"}}, "protection": "SafeToEvict"});
    let valid = json!({
        "nodePools": ["default", "later"], "mode": "Observe", "evictionCost": 0.25,
        "jobDriftTimeout": "6h", "spreadCost": 0.02, "workloads": [rule],
    });
    let path = path_of(&world.create(&manifests::policy(valid.clone())));
    let tenon = world.run_tenon(&[]);

    let policy = judged(&world, &path);
    let status = &policy["status"];
    assert!(is_condition_true(&policy, "Valid") && is_condition_true(&policy, "Ready"), "{policy}");
    assert_eq!((&status["nodePools"], &status["unknownNodePools"]), (&json!(["default"]), &json!(["later"])));
    let in_force = ["evictionCost", "payback", "stabilizationWindow"].map(|name| &status["settings"][name]);
    assert_eq!(in_force, ["0.25", "24h", "0s"], "from the policy, the defaults and a flag");
    assert_eq!(status["workloadRules"], json!(["protection: SafeToEvict"]));

    world.create(&manifests::pool("later"));
    world.wait_until("the new pool shows", || items_at(&world.get(&path).unwrap(), "/status/nodePools").len() == 2);

    let invalid = json!({"mode": "Active", "evictionCost": 0.5, "headroom": {"perNode": {"cpu": "90%"}}});
    world.patch(&path, &json!({"spec": invalid}));
    let policy = judged(&world, &path);
    assert!(!is_condition_true(&policy, "Valid") && !is_condition_true(&policy, "Ready"), "{policy}");
    assert!(text_at(&policy, "/status/conditions/0/message").starts_with("spec.headroom.perNode.cpu: \"90%\""));
    assert_eq!(policy["status"]["lastValidSpec"], valid);
    assert_eq!(policy["status"]["settings"]["mode"], "Observe");

    let warnings = world.command(&["plan", "--instance-types=instance-types.json"]).output().unwrap();
    assert!(warnings.status.success());
    assert!(String::from_utf8_lossy(&warnings.stderr).contains("the last valid spec stays in force"));

    drop(tenon);
    withhold_the_right_to_read_jobs(&world);
    let reports = || world.log().matches("WouldDisrupt").count();
    let before = reports();
    let tenon = world.run_tenon(&[]);
    world.wait_until("the new Tenon reports the empty node", || reports() > before);
    assert_eq!(world.fleet(), [SMALL.name]);
    assert_eq!(world.log().matches("may not watch").count(), 2, "once for Jobs, and once for CronJobs");
    assert_eq!(world.count_changes("patch nodepoolpolicies/status"), 3, "a status is written only when it changes");

    world.patch(&path, &json!({"spec": {"headroom": null}}));
    world.wait_until("the mended policy lets the empty node go", || world.fleet().is_empty());
    assert!(is_condition_true(&judged(&world, &path), "Ready"));
    world.stop_and_check_tidy(tenon);
}

/// Tenon must come up and act all the same.
fn withhold_the_right_to_read_jobs(world: &World) {
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tenon";
    let role = world.get(path).unwrap();
    let rules: Vec<&Value> = items_at(&role, "/rules").iter().filter(|rule| rule["apiGroups"][0] != "batch").collect();
    world.patch(path, &json!({"rules": rules}));
    world.wait_until("the right is gone", || world.call_as(USER, "GET", "/apis/batch/v1/jobs", &Value::Null).is_err());
}

/// The policy, once its status is about its spec.
fn judged(world: &World, path: &str) -> Value {
    world.wait_for("the status is up to date", || {
        world.get(path).filter(|policy| policy["status"]["observedGeneration"] == policy["metadata"]["generation"])
    })
}
