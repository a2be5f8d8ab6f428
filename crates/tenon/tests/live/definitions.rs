//! What the API server makes of the definitions from `tenon crds`.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, SMALL, one_of};
use tenon_testbed::{World, is_condition_true, path_of};

/// One control plane serves all of these, since it takes longer to start than they do.
#[test]
fn are_asked_for_when_missing_and_give_defaults_and_validation() {
    let world = World::without_definitions(Default::default());
    run_says_what_is_missing(&world);
    run_refuses_old_definitions(&world);
    world.install_definitions(&["crds"]);
    defaults_are_karpenters(&world);
    bad_pools_are_rejected(&world);
    what_must_not_change_cannot(&world);
    bad_policies_are_rejected(&world);
}

fn run_says_what_is_missing(world: &World) {
    let message = world.refusal(&[]);
    assert!(message.contains("nodeclaims") && message.contains("tenon crds | kubectl apply"), "{message}");
    assert_eq!(world.writes(), [Value::Null; 0]);
}

fn run_refuses_old_definitions(world: &World) {
    let version = json!({
        "name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}},
    });
    let old = path_of(&world.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodepools.karpenter.sh"},
        "spec": {
            "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"},
            "versions": [version],
        },
    })));
    world.wait_until("the old API is served", || world.get("/apis/karpenter.sh").is_some());

    let message = world.refusal(&[]);

    assert!(message.contains("karpenter.sh/v1beta1") && message.contains("Upgrade Karpenter"), "{message}");
    world.delete(&old);
    world.wait_until("the old definition is gone", || world.get(&old).is_none());
}

fn defaults_are_karpenters(world: &World) {
    let mut pool = manifests::pool("plain");
    pool["spec"]["disruption"] = Value::Null;
    let spec = &world.create(&pool)["spec"];
    let disruption = json!({
        "consolidateAfter": "0s", "consolidationPolicy": "WhenEmptyOrUnderutilized", "budgets": [{"nodes": "10%"}],
    });
    assert_eq!(spec["disruption"], disruption);
    assert_eq!(spec["template"]["spec"]["expireAfter"], "720h");
    let class = world.get(&path_of(&world.create(&manifests::node_class()))).unwrap();
    assert!(is_condition_true(&class, "Ready"), "{class}");
}

fn bad_pools_are_rejected(world: &World) {
    let path = path_of(&world.create(&manifests::pool("edited")));
    let accepts = |spec: Value| is_valid(world, &path, spec);
    let requiring = |wanted: Value| accepts(json!({"template": {"spec": {"requirements": [wanted]}}}));
    assert!(requiring(one_of("karpenter.sh/capacity-type", "spot")));
    assert!(requiring(json!({"key": "cores", "operator": "Gte", "values": ["4"]})));
    assert!(requiring(json!({"key": "family", "operator": "Exists", "minValues": 5})));
    assert!(!requiring(one_of("karpenter.sh/nodepool", "other")));
    assert!(!requiring(one_of("karpenter.sh/mine", "yes")));
    assert!(!requiring(one_of("kubernetes.io/hostname", "node")));
    assert!(!requiring(json!({"key": "family", "operator": "In", "values": []})));
    assert!(!requiring(json!({"key": "family", "operator": "In", "values": ["c"], "minValues": 2})));
    assert!(!requiring(json!({"key": "cores", "operator": "Gt", "values": ["many"]})));

    let labelled = |key: &str| accepts(json!({"template": {"metadata": {"labels": {key: "a"}}}}));
    assert!(labelled("example.com/team"));
    assert!(!labelled("karpenter.sh/nodepool") && !labelled("kubernetes.io/hostname"));

    let budgeted = |budget: Value| accepts(json!({"disruption": {"budgets": [budget]}}));
    assert!(budgeted(json!({"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h30m", "reasons": ["Empty"]})));
    assert!(budgeted(json!({"nodes": "100%", "schedule": "@daily", "duration": "10m0s"})));
    assert!(!budgeted(json!({"nodes": "101%"})));
    assert!(!budgeted(json!({"nodes": "1", "schedule": "@daily"})));
    assert!(!budgeted(json!({"nodes": "1", "schedule": "@daily", "duration": "30s"})));

    assert!(accepts(json!({"limits": {"cpu": 100, "memory": "1.5Ti"}, "disruption": {"consolidateAfter": "Never"}})));
    assert!(!accepts(json!({"limits": {"memory": "1 TB"}})));
    assert!(!accepts(json!({"disruption": {"consolidateAfter": "1d"}})));
    assert!(!accepts(json!({"weight": 101})));
}

fn what_must_not_change_cannot(world: &World) {
    let pool = world.create(&manifests::pool("fixed"));
    assert!(!is_valid(world, &path_of(&pool), json!({"replicas": 3})));
    assert!(!is_valid(world, &path_of(&pool), json!({"template": {"spec": {"nodeClassRef": {"kind": "Other"}}}})));
    let claim = world.create_with_status(&manifests::settled_claim("claim", SMALL, &pool));
    assert!(!is_valid(world, &path_of(&claim), json!({"expireAfter": "1h"})));
}

fn bad_policies_are_rejected(world: &World) {
    let all = json!({
        "nodePools": ["default"], "mode": "Observe", "evictionCost": "0.05", "launchCost": "0", "nodeCost": "1",
        "payback": "24h", "minSaving": "2.5%", "minNodeLifetime": "0s", "maxEvictionsPerMinute": "10%",
        "stabilizationWindow": "5m", "maxMovesPerReplicaPerDay": 3, "startBeforeStop": true,
        "headroom": {"perNode": {"cpu": "5%", "memory": "2Gi"}},
    });
    let policy = world.create(&manifests::policy(all.clone()));
    assert_eq!(policy["spec"], all);
    let accepts = |spec: Value| is_valid(world, &path_of(&policy), spec);
    assert!(accepts(json!({"maxEvictionsPerMinute": 30})));
    assert!(accepts(json!({"evictionCost": 0.05, "launchCost": 1, "minSaving": 0, "payback": "1.5h"})));
    assert!(accepts(json!({"stabilizationWindow": 0, "maxMovesPerReplicaPerDay": "1", "startBeforeStop": "true"})));
    assert!(accepts(json!({"headroom": {"perNode": {"cpu": 0.5}}})));
    assert!(!accepts(json!({"nodeCost": -0.5})));
    assert!(!accepts(json!({"stabilizationWindow": "-5m"})));
    assert!(!accepts(json!({"maxEvictionsPerMinute": -1})));
    assert!(!accepts(json!({"evictionCost": "-1"})));
    assert!(!accepts(json!({"payback": "0s"})));
    assert!(!accepts(json!({"minSaving": "101%"})));
    assert!(!accepts(json!({"mode": "Off"})));
}

fn is_valid(world: &World, path: &str, spec: Value) -> bool {
    let reply = world.call("PATCH", &format!("{path}?dryRun=All"), &json!({"spec": spec}));
    reply.inspect_err(|refusal| assert_eq!(refusal.code, 422, "{}", refusal.message)).is_ok()
}
