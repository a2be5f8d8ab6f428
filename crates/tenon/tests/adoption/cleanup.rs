//! The way out: an uninstall after a kill in the middle of a step.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::{free_port, items_at, path_of};

use crate::helm::{NAMESPACE, result};
use crate::objects::{self, LARGE};
use crate::rights::tenon_may_write_only_what_it_needs;
use crate::site::{CLAIMS, DEFINITIONS, NODES, PODS, STATES, Site, WEBHOOKS, names};

const ALL_PODS: &str = "/api/v1/pods";
const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const STAMP: [&str; 2] = ["karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"];
const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const DISRUPTED: &str = "karpenter.sh/disrupted";

#[test]
fn an_uninstall_after_a_kill_leaves_nothing_of_tenons_and_all_of_karpenters() {
    // No replacement becomes ready, so the step stays under way.
    let site = Site::start(Duration::from_hours(1));
    site.install("crds.karpenter=true,replicas=0").unwrap();
    tenon_may_write_only_what_it_needs(&site);
    site.create(&objects::node_class());
    site.create(&objects::policy(json!({"headroom": {"perNode": {"cpu": "100m"}}})));
    let pool = site.create(&objects::pool("default"));
    site.add_node("wasted", LARGE, &pool, &Value::Null);
    site.deploy(&objects::deployment("web", 2));
    let tenon = site.start_replica(free_port());
    site.wait_until("a step is under way and headroom is held", || {
        stamps(&site, CLAIMS).iter().all(|stamp| stamp[1] == "tenon-v1")
            && steps(&site) == 1
            && site.list(NODES).len() == 2
            && marks(&site).contains(&"tenon.sh/placeholder".into())
    });
    let refusal = site.tenon(&["cleanup", "--wait", "0s"]).unwrap_err();
    assert!(refusal.contains("Stop every replica of Tenon first"), "{refusal}");
    drop(tenon);

    let released = leave_the_marks_of_other_moments(&site, &pool);
    let (before, hashes, definitions) = (marks(&site), stamps(&site, CLAIMS), site.list(DEFINITIONS));
    assert!(site.tenon(&["cleanup", "--dry-run"]).unwrap().contains("Node wasted: would remove"));
    assert_eq!((marks(&site), steps(&site), site.list(WEBHOOKS).len()), (before, 1, 1));

    uninstall(&site);
    assert_eq!((marks(&site), steps(&site), site.list(WEBHOOKS).len()), (Vec::new(), 0, 0));
    assert_eq!((stamps(&site, CLAIMS), site.list(DEFINITIONS)), (hashes, definitions));
    assert_eq!(stamps(&site, POOLS), [[Value::Null, json!("tenon-v1")]], "Karpenter would not restamp the claims");
    let class = site.list(CLASSES).remove(0);
    let kept = json!({"karpenter.k8s.aws/ec2nodeclass-hash-version": "tenon-v1", "tenon.sh/ami-wait": "24h"});
    assert_eq!(class["metadata"]["annotations"], kept);
    assert!(items_at(&class, "/status/conditions").is_empty());
    assert_eq!(site.get("/apis/scheduling.k8s.io/v1/priorityclasses/tenon-placeholder"), None);
    assert!(
        !names(&site.list("/apis/rbac.authorization.k8s.io/v1/clusterroles")).iter().any(|name| name.contains("tenon"))
    );
    assert_eq!(names(&site.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")), ["stuck"]);
    assert_eq!(drain_marks(&site, "wasted"), (json!(["theirs"]), false));
    assert_eq!(drain_marks(&site, "deleting"), (json!(["theirs", DISRUPTED]), true));
    assert_eq!(site.get(&format!("{PODS}/gated")).unwrap()["spec"]["schedulingGates"], json!([{"name": "theirs"}]));
    assert_eq!(site.get(&format!("{PODS}/stuck")), None, "its gate could not be lifted");
    site.wait_until("the ReplicaSet has its pod back, and two in all", || {
        let pods = site.list(&format!("{PODS}?labelSelector=app%3Dweb"));
        pods.len() == 2
            && pods.iter().all(|pod| pod["metadata"]["ownerReferences"] == released["metadata"]["ownerReferences"])
    });
    assert_eq!(site.tenon(&["cleanup"]).unwrap(), "Nothing to remove.\n");

    // Once Karpenter is back, such marks are its own.
    mark_for_a_drain(&site, "wasted");
    let spec = json!({
        "holderIdentity": "karpenter-0_1234", "leaseDurationSeconds": 3600,
        "renewTime": format!("{:.6}", jiff::Timestamp::now()),
    });
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/karpenter-leader-election");
    site.patch(&lease, &json!({"spec": spec}));
    site.tenon(&["cleanup"]).unwrap();
    assert_eq!((marks(&site), drain_marks(&site, "wasted")), (Vec::new(), (json!(["theirs", DISRUPTED]), true)));
    assert_eq!(names(&site.list(&format!("{NODES}?labelSelector={NO_LOAD_BALANCERS}"))), ["deleting"]);
}

/// Runs `helm uninstall`, and plays the kubelet of its Job with the Job's own rights.
fn uninstall(site: &Site) {
    let mut helm = site.helm(&["uninstall", "tenon"]);
    let helm = helm.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let job = site
        .wait_for("the Job exists", || site.get(&format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs/tenon-cleanup")));
    assert_eq!(site.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/tenon")), None);
    let pods = format!("{ALL_PODS}?labelSelector=job-name%3Dtenon-cleanup");
    let pod = site.wait_for("its pod is admitted", || site.list(&pods).pop());
    result(site.container_of(&job).output()).unwrap();
    let pod = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}/status", names(&[pod])[0]);
    site.wait_until("Helm has removed the Job", || {
        // The fake kubelet may start the pod only now.
        let _ = site.call("PATCH", &pod, &json!({"status": {"phase": "Succeeded"}}));
        site.get(&path_of(&job)).is_none()
    });
    result(helm.wait_with_output()).unwrap();
}

/// What a kill at some other point of a wave would leave. Returns a pod as it was before it was released.
fn leave_the_marks_of_other_moments(site: &Site, pool: &Value) -> Value {
    site.add_node("deleting", LARGE, pool, &json!({"tenon.sh/stand-in-for": "spot"}));
    ["wasted", "deleting"].into_iter().for_each(|name| mark_for_a_drain(site, name));
    site.delete(&format!("{CLAIMS}/deleting"));
    leave_a_restamping_halfway(site);
    let pod = site.list(PODS).remove(0);
    let mut owners = pod["metadata"]["ownerReferences"].clone();
    owners[0]["controller"] = false.into();
    let labels =
        json!({"pod-template-hash": null, "tenon.sh/released": pod["metadata"]["labels"]["pod-template-hash"]});
    site.patch(
        &format!("{PODS}/{}", names(std::slice::from_ref(&pod))[0]),
        &json!({"metadata": {"labels": labels, "ownerReferences": owners}}),
    );
    site.create(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": "gated"},
        "spec": {"containers": [{"name": "a", "image": "a"}], "schedulingGates": [{"name": "tenon.sh/steering"}, {"name": "theirs"}]},
    }));
    let mut stuck = objects::gated_pod("stuck");
    stuck["metadata"]["ownerReferences"] = json!([objects::reference_to(pool)]);
    stuck["metadata"]["ownerReferences"][0]["controller"] = true.into();
    let stuck = path_of(&site.create(&stuck));
    objects::prohibition("stuck", "UPDATE", "pods", "request.name == 'stuck'")
        .iter()
        .for_each(|it| drop(site.create(it)));
    site.wait_until("a gate may not be lifted", || site.call("PATCH", &stuck, &json!({})).is_err());
    pod
}

/// The claims have Tenon's hashes, and their pool and class still have Karpenter's.
fn leave_a_restamping_halfway(site: &Site) {
    site.patch(&format!("{POOLS}/default"), &json!({"metadata": {"annotations": {STAMP[0]: "1", STAMP[1]: "v3"}}}));
    let (label, tags) = ("karpenter.k8s.aws/ec2nodeclass", json!([{"tags": {"cluster": "shop"}}]));
    let stamp = |version| json!({format!("{label}-hash"): "1", format!("{label}-hash-version"): version});
    let metadata = json!({"labels": {label: "shop"}, "annotations": stamp("tenon-v1")});
    site.patch(&format!("{CLAIMS}/wasted"), &json!({"metadata": metadata}));
    let mut annotations = stamp("v6");
    annotations["tenon.sh/waiting-amis"] = "{}".into();
    annotations["tenon.sh/ami-wait"] = "24h".into();
    let condition = json!({
        "type": "PermissionsGranted", "status": "False", "reason": "Denied", "message": "",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    site.create_with_status(&json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass",
        "metadata": {"name": "shop", "annotations": annotations},
        "spec": {
            "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": tags, "securityGroupSelectorTerms": tags,
        },
        "status": {"conditions": [condition]},
    }));
}

fn mark_for_a_drain(site: &Site, name: &str) {
    let keys = ["theirs", DISRUPTED, "tenon.sh/leaving-soon", "tenon.sh/pinned", "tenon.sh/awaiting-pods"];
    let taints = keys.map(|key| json!({"key": key, "effect": "NoSchedule"}));
    site.patch(
        &format!("{NODES}/{name}"),
        &json!({"metadata": {"labels": {"tenon.sh/target": name, NO_LOAD_BALANCERS: "karpenter"}}, "spec": {"taints": taints}}),
    );
    let mut conditions = items_at(&site.get(&format!("{CLAIMS}/{name}")).unwrap(), "/status/conditions").to_vec();
    conditions.retain(|condition| condition["type"] != "DisruptionReason");
    let mut reason = conditions[0].clone();
    reason["type"] = "DisruptionReason".into();
    conditions.push(reason);
    site.patch(&format!("{CLAIMS}/{name}/status"), &json!({"status": {"conditions": conditions}}));
}

/// The keys of a node's taints, and whether its claim has a `DisruptionReason`.
fn drain_marks(site: &Site, name: &str) -> (Value, bool) {
    let (node, claim) = (site.get(&format!("{NODES}/{name}")).unwrap(), site.get(&format!("{CLAIMS}/{name}")).unwrap());
    let has = |kind: &str| items_at(&claim, "/status/conditions").iter().any(|condition| condition["type"] == kind);
    assert!(has("Initialized"));
    (items_at(&node, "/spec/taints").iter().map(|taint| taint["key"].clone()).collect(), has("DisruptionReason"))
}

/// Every key in Tenon's domain that is a label, annotation, finalizer, taint or gate of a node, claim or pod.
fn marks(site: &Site) -> Vec<String> {
    let objects: Vec<_> = [NODES, CLAIMS, ALL_PODS].iter().flat_map(|path| site.list(path)).collect();
    let places =
        ["/metadata/labels", "/metadata/annotations", "/metadata/finalizers", "/spec/taints", "/spec/schedulingGates"];
    let text: String =
        objects.iter().flat_map(|it| places.map(|place| it.pointer(place))).flatten().map(Value::to_string).collect();
    text.split('"').filter(|word| word.starts_with("tenon.sh/")).map(str::to_owned).collect()
}

fn steps(site: &Site) -> usize {
    site.list(STATES).iter().filter_map(|state| state["state"]["steps"].as_object()).map(|steps| steps.len()).sum()
}

/// The hash annotations of each object of a collection.
fn stamps(site: &Site, collection: &str) -> Vec<[Value; 2]> {
    site.list(collection).iter().map(|object| STAMP.map(|key| object["metadata"]["annotations"][key].clone())).collect()
}
