//! The way out: an uninstall after a kill in the middle of a step.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::helm::NAMESPACE;
use tenon_testbed::manifests::{self, DISRUPTED, LARGE};
use tenon_testbed::paths::{CLAIMS, CLASSES, DEFAULT_PODS, DEFINITIONS, NODES, PODS, POOLS, STATES, WEBHOOKS};
use tenon_testbed::program::result;
use tenon_testbed::{Delays, World, free_port, items_at, names, path_of};

use crate::rights::tenon_may_write_only_what_it_needs;

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const STAMP: [&str; 2] = ["karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"];
const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[test]
fn an_uninstall_after_a_kill_leaves_nothing_of_tenons_and_all_of_karpenters() {
    // No replacement becomes ready, so the step stays under way.
    let world = World::for_chart(Delays { node_boot: Duration::from_hours(1), ..Delays::default() });
    world.install_chart("crds.karpenter=true,replicas=0").unwrap();
    tenon_may_write_only_what_it_needs(&world);
    world.create(&manifests::node_class());
    world.create(&manifests::policy(json!({"headroom": {"perNode": {"cpu": "100m"}}})));
    let pool = world.create(&manifests::pool("default"));
    world.add_node("wasted", LARGE, &pool);
    world.deploy(&manifests::deployment("web", 2));
    let tenon = world.run_deployed(free_port());
    world.wait_until("a step is under way and headroom is held", || {
        stamps(&world, CLAIMS).iter().all(|stamp| stamp[1] == "tenon-v1")
            && steps(&world) == 1
            && world.list(NODES).len() == 2
            && marks(&world).contains(&"tenon.sh/placeholder".into())
    });
    let refusal = world.tenon(&["cleanup", "--wait", "0s"]).unwrap_err();
    assert!(refusal.contains("Stop every replica of Tenon first"), "{refusal}");
    drop(tenon);

    let released = leave_the_marks_of_other_moments(&world, &pool);
    let (before, hashes, definitions) = (marks(&world), stamps(&world, CLAIMS), world.list(DEFINITIONS));
    assert!(world.tenon(&["cleanup", "--dry-run"]).unwrap().contains("Node wasted: would remove"));
    assert_eq!((marks(&world), steps(&world), world.list(WEBHOOKS).len()), (before, 1, 1));

    uninstall(&world);
    assert_eq!((marks(&world), steps(&world), world.list(WEBHOOKS).len()), (Vec::new(), 0, 0));
    assert_eq!((stamps(&world, CLAIMS), world.list(DEFINITIONS)), (hashes, definitions));
    assert_eq!(stamps(&world, POOLS), [[Value::Null, json!("tenon-v1")]], "Karpenter would not restamp the claims");
    assert!(world.list(PODS).iter().all(|pod| pod["metadata"]["annotations"][COST].is_null()));
    let class = world.list(CLASSES).remove(0);
    let kept = json!({"karpenter.k8s.aws/ec2nodeclass-hash-version": "tenon-v1", "tenon.sh/ami-wait": "24h"});
    assert_eq!(class["metadata"]["annotations"], kept);
    assert!(items_at(&class, "/status/conditions").is_empty());
    assert_eq!(world.get("/apis/scheduling.k8s.io/v1/priorityclasses/tenon-placeholder"), None);
    assert!(
        !names(&world.list("/apis/rbac.authorization.k8s.io/v1/clusterroles"))
            .iter()
            .any(|name| name.contains("tenon"))
    );
    assert_eq!(names(&world.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")), ["stuck"]);
    assert_eq!(drain_marks(&world, "wasted"), (json!(["theirs"]), false));
    assert_eq!(drain_marks(&world, "deleting"), (json!(["theirs", DISRUPTED]), true));
    assert_eq!(
        world.get(&format!("{DEFAULT_PODS}/gated")).unwrap()["spec"]["schedulingGates"],
        json!([{"name": "theirs"}])
    );
    assert_eq!(world.get(&format!("{DEFAULT_PODS}/stuck")), None, "its gate could not be lifted");
    world.wait_until("the ReplicaSet has its pod back, and two in all", || {
        let pods = world.list(&format!("{DEFAULT_PODS}?labelSelector=app%3Dweb"));
        pods.len() == 2
            && pods.iter().all(|pod| pod["metadata"]["ownerReferences"] == released["metadata"]["ownerReferences"])
    });
    assert_eq!(world.tenon(&["cleanup"]).unwrap(), "Nothing to remove.\n");

    // Once Karpenter is back, such marks are its own.
    mark_for_a_drain(&world, "wasted");
    let spec = json!({
        "holderIdentity": "karpenter-0_1234", "leaseDurationSeconds": 3600,
        "renewTime": format!("{:.6}", jiff::Timestamp::now()),
    });
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/karpenter-leader-election");
    world.patch(&lease, &json!({"spec": spec}));
    world.tenon(&["cleanup"]).unwrap();
    assert_eq!((marks(&world), drain_marks(&world, "wasted")), (Vec::new(), (json!(["theirs", DISRUPTED]), true)));
    assert_eq!(names(&world.list(&format!("{NODES}?labelSelector={NO_LOAD_BALANCERS}"))), ["deleting"]);
}

/// Runs `helm uninstall`, and plays the kubelet of its Job with the Job's own rights.
pub fn uninstall(world: &World) {
    let mut helm = world.helm(&["uninstall", "tenon"]);
    let helm = helm.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let job = world
        .wait_for("the Job exists", || world.get(&format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs/tenon-cleanup")));
    assert_eq!(world.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/tenon")), None);
    let pods = format!("{PODS}?labelSelector=job-name%3Dtenon-cleanup");
    let pod = world.wait_for("its pod is admitted", || world.list(&pods).pop());
    result(world.container_of(&job).output()).unwrap();
    let pod = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}/status", names(&[pod])[0]);
    world.wait_until("Helm has removed the Job", || {
        // The fake kubelet may start the pod only now.
        let _ = world.call("PATCH", &pod, &json!({"status": {"phase": "Succeeded"}}));
        world.get(&path_of(&job)).is_none()
    });
    result(helm.wait_with_output()).unwrap();
}

/// What a kill at some other point of a wave would leave. Returns a pod as it was before it was released.
fn leave_the_marks_of_other_moments(world: &World, pool: &Value) -> Value {
    world.add_annotated_node("deleting", LARGE, pool, &json!({"tenon.sh/stand-in-for": "spot"}));
    ["wasted", "deleting"].into_iter().for_each(|name| mark_for_a_drain(world, name));
    world.delete(&format!("{CLAIMS}/deleting"));
    leave_a_restamping_halfway(world);
    let pod = world.list(DEFAULT_PODS).remove(0);
    let mut owners = pod["metadata"]["ownerReferences"].clone();
    owners[0]["controller"] = false.into();
    let labels =
        json!({"pod-template-hash": null, "tenon.sh/released": pod["metadata"]["labels"]["pod-template-hash"]});
    world.patch(
        &format!("{DEFAULT_PODS}/{}", names(std::slice::from_ref(&pod))[0]),
        &json!({"metadata": {"labels": labels, "ownerReferences": owners}}),
    );
    world.create(&json!({
        "apiVersion": "v1", "kind": "Pod", 
        "metadata": {"namespace": "default", "name": "gated", "annotations": {COST: "-9", "tenon.sh/shedding-rank": "-9"}},
        "spec": {"containers": [{"name": "a", "image": "a"}], "schedulingGates": [{"name": "tenon.sh/steering"}, {"name": "theirs"}]},
    }));
    let mut stuck = manifests::gated_pod("stuck");
    stuck["metadata"]["ownerReferences"] = json!([manifests::reference_to(pool)]);
    stuck["metadata"]["ownerReferences"][0]["controller"] = true.into();
    let stuck = path_of(&world.create(&stuck));
    manifests::prohibition("stuck", "UPDATE", "pods", "request.name == 'stuck'")
        .iter()
        .for_each(|it| drop(world.create(it)));
    world.wait_until("a gate may not be lifted", || world.call("PATCH", &stuck, &json!({})).is_err());
    pod
}

/// The claims have Tenon's hashes, and their pool and class still have Karpenter's.
fn leave_a_restamping_halfway(world: &World) {
    world.patch(&format!("{POOLS}/default"), &json!({"metadata": {"annotations": {STAMP[0]: "1", STAMP[1]: "v3"}}}));
    let (label, tags) = ("karpenter.k8s.aws/ec2nodeclass", json!([{"tags": {"cluster": "shop"}}]));
    let stamp = |version| json!({format!("{label}-hash"): "1", format!("{label}-hash-version"): version});
    let metadata = json!({"labels": {label: "shop"}, "annotations": stamp("tenon-v1")});
    world.patch(&format!("{CLAIMS}/wasted"), &json!({"metadata": metadata}));
    let mut annotations = stamp("v6");
    annotations["tenon.sh/waiting-amis"] = "{}".into();
    annotations["tenon.sh/ami-wait"] = "24h".into();
    let condition = json!({
        "type": "PermissionsGranted", "status": "False", "reason": "Denied", "message": "",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    world.create_with_status(&json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass",
        "metadata": {"name": "shop", "annotations": annotations},
        "spec": {
            "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": tags, "securityGroupSelectorTerms": tags,
        },
        "status": {"conditions": [condition]},
    }));
}

fn mark_for_a_drain(world: &World, name: &str) {
    let keys =
        ["theirs", DISRUPTED, "tenon.sh/leaving-soon", "tenon.sh/pinned", "tenon.sh/surplus", "tenon.sh/awaiting-pods"];
    let taints = keys.map(|key| json!({"key": key, "effect": "NoSchedule"}));
    world.patch(
        &format!("{NODES}/{name}"),
        &json!({"metadata": {"labels": {"tenon.sh/target": name, NO_LOAD_BALANCERS: "karpenter"}}, "spec": {"taints": taints}}),
    );
    let mut conditions = items_at(&world.get(&format!("{CLAIMS}/{name}")).unwrap(), "/status/conditions").to_vec();
    conditions.retain(|condition| condition["type"] != "DisruptionReason");
    let mut reason = conditions[0].clone();
    reason["type"] = "DisruptionReason".into();
    conditions.push(reason);
    world.patch(&format!("{CLAIMS}/{name}/status"), &json!({"status": {"conditions": conditions}}));
}

/// The keys of a node's taints, and whether its claim has a `DisruptionReason`.
fn drain_marks(world: &World, name: &str) -> (Value, bool) {
    let (node, claim) =
        (world.get(&format!("{NODES}/{name}")).unwrap(), world.get(&format!("{CLAIMS}/{name}")).unwrap());
    let has = |kind: &str| items_at(&claim, "/status/conditions").iter().any(|condition| condition["type"] == kind);
    assert!(has("Initialized"));
    (items_at(&node, "/spec/taints").iter().map(|taint| taint["key"].clone()).collect(), has("DisruptionReason"))
}

pub fn marks(world: &World) -> Vec<String> {
    world.marks(&[NODES, CLAIMS, PODS])
}

fn steps(world: &World) -> usize {
    world.list(STATES).iter().filter_map(|state| state["state"]["steps"].as_object()).map(|steps| steps.len()).sum()
}

/// The hash annotations of each object of a collection.
fn stamps(world: &World, collection: &str) -> Vec<[Value; 2]> {
    world
        .list(collection)
        .iter()
        .map(|object| STAMP.map(|key| object["metadata"]["annotations"][key].clone()))
        .collect()
}
