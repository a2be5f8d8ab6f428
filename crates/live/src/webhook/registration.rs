//! The objects that put the webhook in place and test it.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::review::{PROBE_ROUTE, STEER_ROUTE};

pub(super) const PATH: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/tenon";
const PROBE_LABEL: &str = "tenon.sh/probe";
const TIMEOUT_SECONDS: u32 = 2;
/// Only a pod that replaces an evicted one can have a slot. Asking about others would just slow their creation.
const MAY_HAVE_A_SLOT: &str = "!has(object.spec.nodeName) && has(object.metadata.ownerReferences) \
    && !object.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')";

/// Two webhooks on one server: one for workloads, and one for the probe, which lives where no pod is steered.
pub(super) fn configuration(address: SocketAddr, certificate_pem: &str, namespace: &str) -> Value {
    let authority = BASE64_STANDARD.encode(certificate_pem);
    let webhook = |name: &str, route: &str, operator: &str, namespaces: &[&str]| {
        let scope = json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": namespaces});
        json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{address}{route}"), "caBundle": authority},
            "failurePolicy": "Ignore",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "namespaceSelector": {"matchExpressions": [scope]},
        })
    };
    let mut steer = webhook("steer.tenon.sh", STEER_ROUTE, "NotIn", &["kube-system", namespace]);
    steer["matchConditions"] = json!([{"name": "may-have-a-slot", "expression": MAY_HAVE_A_SLOT}]);
    let mut probe = webhook("probe.tenon.sh", PROBE_ROUTE, "In", &[namespace]);
    probe["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: "true"}});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "tenon"},
        "webhooks": [steer, probe],
    })
}

pub(super) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// Only ever created as a dry run.
pub(super) fn probe_pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "tenon-probe-", "labels": {PROBE_LABEL: "true"}},
        "spec": {"automountServiceAccountToken": false, "containers": [{"name": "probe", "image": "never-pulled"}]},
    })
}
