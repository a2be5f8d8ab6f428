//! Answers admission reviews.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};
use tenon_control::Aim;
use tenon_model::{Kind, Name, Object, keys};
use tokio::sync::oneshot;

use super::registration::{PROBE_KEY, REACHED};
use crate::decode::SharedDecoder;
use crate::driver::{Inbox, Message};

pub(super) const STEER_ROUTE: &str = "/steer";
pub(super) const PROBE_ROUTE: &str = "/probe";
/// Above the API server's own limit of 3 MiB for a request.
const LARGEST_REVIEW: usize = 4 << 20;
/// Shorter than the API server waits, so that an aim that was handed out is also applied.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(super) struct Reviewer {
    pub(super) decoder: SharedDecoder,
    pub(super) inbox: Inbox,
    pub(super) probes_seen: Arc<AtomicU64>,
}

type Review = Json<AdmissionReview<DynamicObject>>;
type Request = AdmissionRequest<DynamicObject>;

impl Reviewer {
    pub(super) fn routes(self) -> Router {
        let routes = Router::new().route(STEER_ROUTE, post(steer)).route(PROBE_ROUTE, post(probe));
        routes.layer(DefaultBodyLimit::max(LARGEST_REVIEW)).with_state(self)
    }

    async fn patch_for(&self, request: &Request) -> Option<Value> {
        if request.dry_run {
            return None;
        }
        let object = serde_json::to_value(request.object.as_ref()?).ok()?;
        let Object::Pod(mut pod) = self.decoder.decode(Kind::Pod, &object.to_string()).ok()? else { return None };
        Arc::make_mut(&mut pod).key.namespace = request.namespace.as_deref()?.into();
        let (reply, aim) = oneshot::channel();
        self.inbox.send(Message::Admit(pod, reply)).await;
        Some(operations(object, &aim.await.ok()??))
    }
}

async fn steer(State(reviewer): State<Reviewer>, Json(review): Review) -> Result<Review, StatusCode> {
    let request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let patch = tokio::time::timeout(PATIENCE, reviewer.patch_for(&request)).await;
    Ok(allow(&request, patch.ok().flatten()))
}

async fn probe(State(reviewer): State<Reviewer>, Json(review): Review) -> Result<Review, StatusCode> {
    let request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    reviewer.probes_seen.fetch_add(1, Ordering::Relaxed);
    Ok(allow(&request, Some(json!([{"op": "add", "path": "/metadata/annotations", "value": {PROBE_KEY: REACHED}}]))))
}

fn allow(request: &Request, patch: Option<Value>) -> Review {
    let patched = |patch| AdmissionResponse::from(request).with_patch(serde_json::from_value(patch).ok()?).ok();
    Json(patch.and_then(patched).unwrap_or_else(|| request.into()).into_review())
}

/// The JSON patch that aims a pod. An invalid patch would fail the pod's creation, so nothing is added twice.
fn operations(pod: Value, aim: &Aim) -> Value {
    let list_at = |pointer: &str| list_at(&pod, pointer);
    let affinity = aim.target.as_ref().map(|target| aimed_affinity(&pod, target, &aim.fallbacks));
    let mut operations = Vec::from_iter(affinity.map(|it| json!({"op": "add", "path": "/spec/affinity", "value": it})));
    if !aim.tolerates.is_empty() {
        let mut tolerations = list_at("/spec/tolerations");
        for taint in &aim.tolerates {
            let toleration = json!({"key": taint.key, "operator": "Exists", "effect": "PreferNoSchedule"});
            tolerations.retain(|known| *known != toleration);
            tolerations.push(toleration);
        }
        operations.push(json!({"op": "add", "path": "/spec/tolerations", "value": tolerations}));
    }
    let (mut gates, gate) = (list_at("/spec/schedulingGates"), json!({"name": keys::STEERING_GATE}));
    if aim.gate && !gates.contains(&gate) {
        gates.push(gate);
        operations.push(json!({"op": "add", "path": "/spec/schedulingGates", "value": gates}));
    }
    let mut spreads = list_at("/spec/topologySpreadConstraints");
    if aim.ignores_released && !spreads.is_empty() {
        let unreleased = json!({"key": keys::RELEASED, "operator": "DoesNotExist"});
        for selector in spreads.iter_mut().filter_map(|spread| spread.get_mut("labelSelector")?.as_object_mut()) {
            let mut expressions =
                selector.get("matchExpressions").and_then(Value::as_array).cloned().unwrap_or_default();
            // kube-scheduler counts no pod for an empty selector, and would count all for this expression alone.
            let has_labels = selector.get("matchLabels").and_then(Value::as_object).is_some_and(|set| !set.is_empty());
            if (has_labels || !expressions.is_empty()) && !expressions.contains(&unreleased) {
                expressions.push(unreleased.clone());
                selector.insert("matchExpressions".into(), expressions.into());
            }
        }
        operations.push(json!({"op": "add", "path": "/spec/topologySpreadConstraints", "value": spreads}));
    }
    operations.into()
}

/// The pod's affinity with the terms that aim it.
fn aimed_affinity(pod: &Value, target: &Name, fallbacks: &[Name]) -> Value {
    let term = |weight: u32, values: &[Name]| {
        let wanted = json!({"key": keys::STEERING_TARGET, "operator": "In", "values": values});
        json!({"weight": weight, "preference": {"matchExpressions": [wanted]}})
    };
    let mut terms = list_at(pod, "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution");
    // A controller that copies a pod to replace it copies its old aim too.
    terms.retain(|term| term["preference"]["matchExpressions"][0]["key"] != keys::STEERING_TARGET);
    terms.push(term(100, std::slice::from_ref(target)));
    if !fallbacks.is_empty() {
        terms.push(term(1, fallbacks));
    }
    let object_at = |pointer: &str| pod.pointer(pointer).and_then(Value::as_object).cloned().unwrap_or_default();
    let (mut affinity, mut for_nodes) = (object_at("/spec/affinity"), object_at("/spec/affinity/nodeAffinity"));
    for_nodes.insert("preferredDuringSchedulingIgnoredDuringExecution".into(), terms.into());
    affinity.insert("nodeAffinity".into(), for_nodes.into());
    affinity.into()
}

fn list_at(pod: &Value, pointer: &str) -> Vec<Value> {
    pod.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use tenon_model::{Effect, Taint};

    use super::*;

    fn preferring(weight: u32, key: &str, value: &str) -> Value {
        let wanted = json!({"key": key, "operator": "In", "values": [value]});
        json!({"weight": weight, "preference": {"matchExpressions": [wanted]}})
    }

    fn affinity(terms: &[Value]) -> Value {
        json!({
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": keys::HOSTNAME}]},
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": []},
                "preferredDuringSchedulingIgnoredDuringExecution": terms,
            },
        })
    }

    #[test]
    fn an_aim_joins_the_pods_own_terms_and_gates_and_replaces_an_old_aim() {
        let (own, old) = (preferring(5, "disk", "ssd"), preferring(100, keys::STEERING_TARGET, "old"));
        let pod = json!({"spec": {"affinity": affinity(&[own.clone(), old]), "schedulingGates": [{"name": "quota"}]}});

        let patch = operations(
            pod,
            &Aim { target: Some("a".into()), fallbacks: vec!["b".into()], gate: true, ..Aim::default() },
        );

        let terms = [own, preferring(100, keys::STEERING_TARGET, "a"), preferring(1, keys::STEERING_TARGET, "b")];
        let gates = json!([{"name": "quota"}, {"name": keys::STEERING_GATE}]);
        let expected = json!([
            {"op": "add", "path": "/spec/affinity", "value": affinity(&terms)},
            {"op": "add", "path": "/spec/schedulingGates", "value": gates},
        ]);
        assert_eq!(patch, expected);
    }

    #[test]
    fn a_spread_leaves_out_the_released_pod_unless_it_counts_none() {
        let spread = |selector: Value| json!({"topologyKey": keys::ZONE, "labelSelector": selector});
        let spreads = [spread(json!({"matchLabels": {"app": "web"}})), spread(json!({})), spread(Value::Null)];
        let aim = Aim { target: Some("a".into()), ignores_released: true, ..Aim::default() };

        let patch = operations(json!({"spec": {"topologySpreadConstraints": spreads}}), &aim);

        let unreleased = json!({"key": keys::RELEASED, "operator": "DoesNotExist"});
        let narrowed = spread(json!({"matchLabels": {"app": "web"}, "matchExpressions": [unreleased]}));
        assert_eq!(patch[1]["value"], json!([narrowed, spreads[1], spreads[2]]));
    }

    #[test]
    fn a_pod_without_a_slot_only_gains_tolerations() {
        let pinned = json!({"key": keys::PINNED, "operator": "Exists", "effect": "PreferNoSchedule"});
        let aim = Aim { tolerates: vec![Taint::new(keys::PINNED, Effect::PreferNoSchedule)], ..Aim::default() };

        let patch = operations(json!({"spec": {"tolerations": [{"key": "gpu"}, pinned]}}), &aim);

        assert_eq!(patch, json!([{"op": "add", "path": "/spec/tolerations", "value": [{"key": "gpu"}, pinned]}]));
    }

    #[test]
    fn the_gate_is_not_added_twice() {
        let pod = json!({"spec": {"schedulingGates": [{"name": keys::STEERING_GATE}]}});

        let patch = operations(pod, &Aim { target: Some("a".into()), gate: true, ..Aim::default() });

        let terms = [preferring(100, keys::STEERING_TARGET, "a")];
        let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}});
        assert_eq!(patch, json!([{"op": "add", "path": "/spec/affinity", "value": affinity}]));
    }
}
