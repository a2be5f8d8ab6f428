//! Plays every node's kubelet: boots nodes, and starts and stops pods, each after a delay.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::POLL_INTERVAL;
use crate::api::{Api, items_at};

/// A node with this label never turns ready.
pub const NEVER_READY: &str = "testbed/never-ready";
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

/// How long the fake kubelets take.
#[derive(Clone, Copy, Debug)]
pub struct Delays {
    /// From a node's creation until it is ready.
    pub node_boot: Duration,
    /// From a pod's binding until it is ready.
    pub pod_start: Duration,
    /// From a pod's deletion until it is gone.
    pub pod_stop: Duration,
}

impl Default for Delays {
    fn default() -> Self {
        let brief = Duration::from_millis(300);
        Self { node_boot: Duration::from_secs(1), pod_start: brief, pod_stop: brief }
    }
}

/// Whether the object's status has this condition, and it is true.
pub fn is_condition_true(object: &Value, condition: &str) -> bool {
    items_at(object, "/status/conditions").iter().any(|it| it["type"] == condition && it["status"] == "True")
}

/// Whether the object has been deleted, but is not gone yet.
pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// A request that a kubelet makes once it has been called for throughout `delay`.
struct Chore {
    delay: Duration,
    method: &'static str,
    path: String,
    body: Value,
}

pub(crate) async fn play(api: Api, delays: Delays) {
    let mut first_seen = BTreeMap::new();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // Pods first, so that a pod's node is missing from the listing only if it is really gone.
        let Ok(pods) = api.call("GET", "/api/v1/pods", &Value::Null).await else { continue };
        let Ok(nodes) = api.call("GET", "/api/v1/nodes", &Value::Null).await else { continue };
        let (pods, nodes) = (items_at(&pods, "/items"), items_at(&nodes, "/items"));
        let booting = nodes.iter().filter(|node| node["metadata"]["labels"][NEVER_READY].is_null());
        let node_chores = booting.filter_map(|node| node_chore(node, delays));
        let pod_chores = pods.iter().filter_map(|pod| pod_chore(pod, nodes, delays));
        let earlier = std::mem::take(&mut first_seen);
        for chore in node_chores.chain(pod_chores).collect::<Vec<_>>() {
            let since = earlier.get(&chore.path).copied().unwrap_or_else(Instant::now);
            if since.elapsed() >= chore.delay {
                // A chore that fails is still called for in the next round.
                let _ = api.call(chore.method, &chore.path, &chore.body).await;
            }
            first_seen.insert(chore.path, since);
        }
    }
}

fn node_chore(node: &Value, delays: Delays) -> Option<Chore> {
    let path = format!("/api/v1/nodes/{}", node["metadata"]["name"].as_str()?);
    if !is_condition_true(node, "Ready") {
        let body = json!({"status": {"conditions": [true_now("Ready")]}});
        return Some(Chore { delay: delays.node_boot, method: "PATCH", path: path + "/status", body });
    }
    let taints = items_at(node, "/spec/taints");
    let kept: Vec<_> = taints.iter().filter(|taint| taint["key"] != NOT_READY_TAINT).collect();
    let body = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": kept}});
    (kept.len() < taints.len()).then_some(Chore { delay: Duration::ZERO, method: "PATCH", path, body })
}

fn pod_chore(pod: &Value, nodes: &[Value], delays: Delays) -> Option<Chore> {
    let (meta, host) = (&pod["metadata"], pod["spec"]["nodeName"].as_str()?);
    let path = format!("/api/v1/namespaces/{}/pods/{}", meta["namespace"].as_str()?, meta["name"].as_str()?);
    if is_terminating(pod) || !nodes.iter().any(|node| node["metadata"]["name"] == host) {
        let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
        return Some(Chore { delay: delays.pod_stop, method: "DELETE", path, body });
    }
    (pod["status"]["phase"] == "Pending").then(|| {
        let conditions = [true_now("PodScheduled"), true_now("Ready")];
        let body = json!({"status": {"phase": "Running", "startTime": now(), "conditions": conditions}});
        Chore { delay: delays.pod_start, method: "PATCH", path: path + "/status", body }
    })
}

fn true_now(condition: &str) -> Value {
    json!({"type": condition, "status": "True", "lastTransitionTime": now()})
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
