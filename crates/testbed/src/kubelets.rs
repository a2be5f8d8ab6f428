//! Plays every node's kubelet: boots nodes, and starts and stops pods, each after a delay.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::api::Api;
use crate::{POLL_INTERVAL, is_condition_true, is_terminating, items_at};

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

/// A request that a kubelet makes once it has been called for throughout `delay`.
struct DelayedRequest {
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
        let node_requests = booting.filter_map(|node| node_request(node, delays));
        let pod_requests = pods.iter().filter_map(|pod| pod_request(pod, nodes, delays));
        let earlier = std::mem::take(&mut first_seen);
        for request in node_requests.chain(pod_requests).collect::<Vec<_>>() {
            let since = earlier.get(&request.path).copied().unwrap_or_else(Instant::now);
            if since.elapsed() >= request.delay {
                // A request that fails is still called for in the next round.
                let _ = api.call(request.method, &request.path, &request.body).await;
            }
            first_seen.insert(request.path, since);
        }
    }
}

fn node_request(node: &Value, delays: Delays) -> Option<DelayedRequest> {
    let path = format!("/api/v1/nodes/{}", node["metadata"]["name"].as_str()?);
    if !is_condition_true(node, "Ready") {
        let body = json!({"status": {"conditions": [true_now("Ready")]}});
        return Some(DelayedRequest { delay: delays.node_boot, method: "PATCH", path: path + "/status", body });
    }
    let taints = items_at(node, "/spec/taints");
    let kept: Vec<_> = taints.iter().filter(|taint| taint["key"] != NOT_READY_TAINT).collect();
    let body = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": kept}});
    (kept.len() < taints.len()).then_some(DelayedRequest { delay: Duration::ZERO, method: "PATCH", path, body })
}

fn pod_request(pod: &Value, nodes: &[Value], delays: Delays) -> Option<DelayedRequest> {
    let (meta, host) = (&pod["metadata"], pod["spec"]["nodeName"].as_str()?);
    let path = format!("/api/v1/namespaces/{}/pods/{}", meta["namespace"].as_str()?, meta["name"].as_str()?);
    if is_terminating(pod) || !nodes.iter().any(|node| node["metadata"]["name"] == host) {
        let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
        return Some(DelayedRequest { delay: delays.pod_stop, method: "DELETE", path, body });
    }
    (pod["status"]["phase"] == "Pending").then(|| {
        let conditions = [true_now("PodScheduled"), true_now("Ready")];
        let body = json!({"status": {"phase": "Running", "startTime": now(), "conditions": conditions}});
        DelayedRequest { delay: delays.pod_start, method: "PATCH", path: path + "/status", body }
    })
}

fn true_now(condition: &str) -> Value {
    json!({"type": condition, "status": "True", "lastTransitionTime": now()})
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
