//! The stand-in's care of pools and claims, whoever made them: it hashes, launches, initializes and terminates.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Request, Snapshot};
use crate::manifests::{self, DISRUPTED, FINALIZER, SIZES, TYPE_LABEL, long_true};
use crate::paths::{CLAIMS, NODES, POOLS};
use crate::{has_taint, is_condition_true, is_terminating, items_at, name_of, text_at};

const HASH: &str = "karpenter.sh/nodepool-hash";
const VERSION: &str = "karpenter.sh/nodepool-hash-version";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const INITIALIZED: &str = "karpenter.sh/initialized";

pub(super) fn requests(seen: &Snapshot) -> Vec<Request> {
    let of_claim = |claim: &Value| match (seen.pool_of(claim), seen.node_of(claim)) {
        (_, node) if is_terminating(claim) => terminate(claim, node, &seen.pods_of(claim)),
        (Some(pool), _) if claim["status"]["providerID"].is_null() => launch(claim, pool),
        (Some(pool), Some(node)) => tend(claim, pool, node),
        _ => Vec::new(),
    };
    let of_pools = seen.pools.iter().flat_map(|pool| restamp(seen, pool));
    of_pools.chain(seen.claims.iter().flat_map(of_claim)).chain(seen.pods.iter().filter_map(overwrite_cost)).collect()
}

/// The annotations by which a claim shows the template that it was made from.
pub(super) fn stamp(pool: &Value) -> Value {
    let mut hasher = DefaultHasher::new();
    pool["spec"]["template"].to_string().hash(&mut hasher);
    json!({HASH: hasher.finish().to_string(), VERSION: "v3"})
}

/// Puts a taint on a node, or takes it off.
pub(super) fn set_taint(node: &Value, key: &str, is_on: bool) -> Option<Request> {
    let mut taints = items_at(node, "/spec/taints").to_vec();
    taints.retain(|taint| taint["key"] != key);
    taints.extend(is_on.then(|| json!({"key": key, "effect": "NoSchedule"})));
    let body =
        json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}});
    (has_taint(node, key) != is_on).then(|| patch(NODES, node, "", body))
}

fn restamp(seen: &Snapshot, pool: &Value) -> Vec<Request> {
    let (wanted, stored) = (stamp(pool), &pool["metadata"]["annotations"]);
    let body = || json!({"metadata": {"annotations": wanted}});
    let claims = seen.claims.iter().filter(|it| stored[VERSION] != wanted[VERSION] && seen.pool_of(it) == Some(pool));
    let of_pool = (stored[HASH] != wanted[HASH]).then(|| patch(POOLS, pool, "", body()));
    claims.map(|claim| patch(CLAIMS, claim, "", body())).chain(of_pool).collect()
}

/// No limit is checked here.
fn launch(claim: &Value, pool: &Value) -> Vec<Request> {
    let types = items_at(claim, "/spec/requirements").iter().find(|it| it["key"] == TYPE_LABEL);
    let types = types.map_or(&[][..], |it| items_at(it, "/values"));
    let sizes: Option<Vec<_>> = types.iter().map(|name| SIZES.into_iter().find(|size| name == size.name)).collect();
    let Some(size) = sizes.into_iter().flatten().min_by(|a, b| a.price.total_cmp(&b.price)) else {
        let mut failure = long_true("Launched");
        (failure["status"], failure["reason"]) = ("Unknown".into(), "LaunchFailed".into());
        return vec![patch(CLAIMS, claim, "/status", json!({"status": {"conditions": [failure]}}))];
    };
    let mut launched = manifests::settled_claim(&name_of(claim), size, pool);
    launched["metadata"]["uid"] = claim["metadata"]["uid"].clone();
    launched["status"]["conditions"] = ["Launched", "Registered"].map(long_true).into();
    let labels = launched["metadata"]["labels"].as_object_mut().expect("labels");
    labels.extend(claim["metadata"]["labels"].as_object().into_iter().flatten().map(|(k, v)| (k.clone(), v.clone())));
    let mut node = manifests::settled_node(&launched);
    node["metadata"]["labels"].as_object_mut().expect("labels").remove(INITIALIZED);
    node["metadata"]["annotations"] = claim["metadata"]["annotations"].clone();
    (node["spec"]["taints"], node["status"]["conditions"]) = (claim["spec"]["taints"].clone(), json!([]));
    let metadata = json!({"labels": launched["metadata"]["labels"], "finalizers": [FINALIZER]});
    vec![
        patch(CLAIMS, claim, "", json!({"metadata": metadata})),
        patch(CLAIMS, claim, "/status", json!({"status": launched["status"]})),
        ("POST", NODES.to_owned(), node),
    ]
}

fn tend(claim: &Value, pool: &Value, node: &Value) -> Vec<Request> {
    if let Some(registration) = set_taint(node, "karpenter.sh/unregistered", false) {
        return vec![registration];
    }
    let (own, pools) = (&claim["metadata"]["annotations"], &pool["metadata"]["annotations"]);
    let has_drifted = own[VERSION] == pools[VERSION] && pools[HASH].is_string() && own[HASH] != pools[HASH];
    let is_up = is_condition_true(node, "Ready") && !has_taint(node, "node.kubernetes.io/not-ready");
    let news = [("Registered", true), ("Initialized", is_up), ("Drifted", has_drifted)];
    let Some((kind, _)) = news.into_iter().find(|(kind, holds)| *holds && !is_condition_true(claim, kind)) else {
        return Vec::new();
    };
    let mut conditions = items_at(claim, "/status/conditions").to_vec();
    conditions.retain(|condition| condition["type"] != kind);
    conditions.push(long_true(kind));
    let label = is_up.then(|| patch(NODES, node, "", json!({"metadata": {"labels": {INITIALIZED: "true"}}})));
    label.into_iter().chain([patch(CLAIMS, claim, "/status", json!({"status": {"conditions": conditions}}))]).collect()
}

fn terminate(claim: &Value, node: Option<&Value>, pods: &[&Value]) -> Vec<Request> {
    let release = |collection, object| patch(collection, object, "", json!({"metadata": {"finalizers": null}}));
    let evict = |pod: &&Value| {
        let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", text_at(pod, "/metadata/namespace"), name_of(pod));
        ("POST", path, manifests::object("policy/v1", "Eviction", &name_of(pod), json!({})))
    };
    match node {
        None => vec![release(CLAIMS, claim)],
        Some(node) if pods.is_empty() => {
            vec![("DELETE", format!("{NODES}/{}", name_of(node)), Value::Null), release(NODES, node)]
        }
        Some(node) => set_taint(node, DISRUPTED, true).into_iter().chain(pods.iter().map(evict)).collect(),
    }
}

/// As Karpenter does with `PodDeletionCostManagement`.
fn overwrite_cost(pod: &Value) -> Option<Request> {
    pod["metadata"]["annotations"][DELETION_COST].as_str().filter(|cost| *cost != "7")?;
    let pods = format!("/api/v1/namespaces/{}/pods", text_at(pod, "/metadata/namespace"));
    Some(patch(&pods, pod, "", json!({"metadata": {"annotations": {DELETION_COST: "7"}}})))
}

fn patch(collection: &str, object: &Value, part: &str, body: Value) -> Request {
    ("PATCH", format!("{collection}/{}{part}", name_of(object)), body)
}
