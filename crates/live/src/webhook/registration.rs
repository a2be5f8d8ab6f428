//! The objects that put the webhook in place and test it.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tenon_model::Pod;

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
const SYSTEM_NAMESPACE: &str = "kube-system";

/// Whether the steering hook is asked about such a pod, as far as that shows after its creation.
pub(super) fn is_asked_about(pod: &Pod, own_namespace: &str) -> bool {
    pod.owner.as_ref().is_some_and(|owner| !["DaemonSet", "Node"].contains(&&*owner.kind))
        && ![SYSTEM_NAMESPACE, own_namespace].contains(&&*pod.key.namespace)
}

/// Which of the server's two webhooks are registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hooks {
    /// Only the hook for the probe, which lives where no pod is steered. No workload waits for it.
    Probe,
    /// The hook for workloads too.
    Steering,
}

impl Hooks {
    /// The label of a probe that is only answered once the API server has loaded at least these.
    fn probe_label(self) -> &'static str {
        match self {
            Self::Probe => "true",
            Self::Steering => "steering",
        }
    }
}

pub(super) fn configuration(
    hooks: Hooks,
    address: SocketAddr,
    service: Option<&Service>,
    bundle: &str,
    namespace: &str,
) -> Value {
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
    let mut steer = webhook("steer.tenon.sh", STEER_ROUTE, "NotIn", &[SYSTEM_NAMESPACE, namespace]);
    steer["matchConditions"] = json!([{"name": "may-have-a-slot", "expression": MAY_HAVE_A_SLOT}]);
    let mut probe = webhook("probe.tenon.sh", PROBE_ROUTE, "In", &[namespace]);
    let labels = BTreeSet::from([Hooks::Probe, hooks].map(Hooks::probe_label));
    probe["objectSelector"] = json!({"matchExpressions": [{"key": PROBE_KEY, "operator": "In", "values": labels}]});
    let webhooks = if hooks == Hooks::Steering { vec![steer, probe] } else { vec![probe] };
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "tenon"},
        "webhooks": webhooks,
    })
}

/// The probe's pod, which is only ever created as a dry run. It meets the `restricted` Pod Security Standard.
pub(super) fn probe_pod(hooks: Hooks) -> Value {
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
        "metadata": {"generateName": "tenon-probe-", "labels": {PROBE_KEY: hooks.probe_label()}},
        "spec": {"automountServiceAccountToken": false, "containers": [container]},
    })
}
