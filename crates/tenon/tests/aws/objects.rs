//! The objects that the tests are made of.

use serde_json::{Value, json};
use tenon_fake_aws::{CLUSTER, NODE_ROLE};

pub const TYPE: &str = "node.kubernetes.io/instance-type";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// A class for AL2023, with these fields of its spec replaced.
pub fn class(name: &str, changes: Value) -> Value {
    let found = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
    let mut spec = json!({
        "amiSelectorTerms": [{"alias": "al2023@latest"}], "role": NODE_ROLE,
        "subnetSelectorTerms": found, "securityGroupSelectorTerms": found,
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name}, "spec": spec})
}

/// A pool of the class with the same name. `budget` is how many of its nodes may be disrupted at once.
pub fn pool(name: &str, types: &[&str], capacity_types: &[&str], budget: u32) -> Value {
    let requirements = [(TYPE, types), (CAPACITY_TYPE, capacity_types)]
        .map(|(key, all)| json!({"key": key, "operator": "In", "values": all}));
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name});
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {
            "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": budget.to_string()}]},
        },
    })
}

/// A Deployment whose pods each fill the cores of an `m5.large`.
pub fn deployment(app: &str, replicas: usize) -> Value {
    let labels = json!({"app": app});
    let containers = json!([{"name": app, "image": app, "resources": {"requests": {"cpu": "1500m"}}}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app, "namespace": "default"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// The Node that the kubelet of a launched claim registers.
pub fn node(claim: &Value) -> Value {
    let (name, status) = (format!("ip-{}", instance_of(claim)), &claim["status"]);
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {"providerID": status["providerID"], "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]},
        "status": {"capacity": status["capacity"], "allocatable": status["allocatable"]},
    })
}

/// An EventBridge event about an instance.
pub fn event(kind: &str, instance: &str) -> String {
    json!({"version": "0", "source": "aws.ec2", "detail-type": kind, "detail": {"instance-id": instance}}).to_string()
}

pub fn instance_of(claim: &Value) -> String {
    claim["status"]["providerID"].as_str().unwrap_or_default().rsplit('/').take(1).collect()
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["labels"][key].as_str().unwrap_or_default()
}

/// A condition as `status reason: message`, or nothing.
pub fn condition(object: &Value, kind: &str) -> String {
    let found = tenon_testbed::items_at(object, "/status/conditions").iter().filter(|it| it["type"] == kind);
    let [status, reason, message] =
        ["status", "reason", "message"].map(|field| found.clone().find_map(|it| it[field].as_str()));
    status
        .map(|status| format!("{status} {}: {}", reason.unwrap_or_default(), message.unwrap_or_default()))
        .unwrap_or_default()
}
