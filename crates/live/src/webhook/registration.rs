//! The objects that put the webhook in place and test it.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::review::{PROBE_ROUTE, STEER_ROUTE};
use super::service::Service;

/// The path of Tenon's MutatingWebhookConfiguration.
pub const WEBHOOK_REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/tenon";
/// The label of a probe pod, and the annotation with which the webhook answers it.
pub(super) const PROBE_KEY: &str = "tenon.sh/probe";
pub(super) const REACHED: &str = "reached";
const TIMEOUT_SECONDS: u32 = 2;
/// Only a pod that replaces an evicted one can have a slot. Asking about others would just slow their creation.
const MAY_HAVE_A_SLOT: &str = "!has(object.spec.nodeName) && has(object.metadata.ownerReferences) \
    && !object.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')";

/// Two webhooks on one server: one for workloads, and one for the probe, which lives where no pod is steered.
pub(super) fn configuration(address: SocketAddr, service: Option<&Service>, bundle: &str, namespace: &str) -> Value {
    let authority = BASE64_STANDARD.encode(bundle);
    let client_config = |route: &str| match service {
        Some(Service { name, .. }) => json!({
            "service": {"namespace": namespace, "name": name, "port": address.port(), "path": route},
            "caBundle": authority,
        }),
        None => json!({"url": format!("https://{address}{route}"), "caBundle": authority}),
    };
    let webhook = |name: &str, route: &str, operator: &str, namespaces: &[&str]| {
        let scope = json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": namespaces});
        json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": client_config(route),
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
    probe["objectSelector"] = json!({"matchLabels": {PROBE_KEY: "true"}});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "tenon"},
        "webhooks": [steer, probe],
    })
}

/// Only ever created as a dry run. It meets the `restricted` Pod Security Standard.
pub(super) fn probe_pod() -> Value {
    let security = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "probe", "image": "never-pulled", "securityContext": security});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "tenon-probe-", "labels": {PROBE_KEY: "true"}},
        "spec": {"automountServiceAccountToken": false, "containers": [container]},
    })
}
