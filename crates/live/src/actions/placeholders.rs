//! The pods that hold a node's headroom.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_control::{Outcome, Target};
use tenon_model::{Key, Resources, keys};

use super::Api;
use crate::client::{ApiError, unless_present};
use crate::encode;

const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
/// The PriorityClass of placeholders.
pub const PLACEHOLDER_CLASS: &str = "tenon-placeholder";
/// The highest priority that is not reserved for the system, so that no workload preempts it or is scheduled ahead of it.
const PRIORITY: i32 = 1_000_000_000;
/// The user of Kubernetes' pause image.
const NOBODY: u32 = 65535;
/// Admission takes a moment to see a new class, and a new namespace to get its service account.
const ADMISSION_ATTEMPTS: u32 = 8;
const ADMISSION_PAUSE: Duration = Duration::from_millis(250);

impl Api {
    pub(super) async fn create_placeholder(
        &self,
        key: &Key,
        node: &Target,
        requests: &Resources,
        image: &str,
    ) -> Result<Outcome, ApiError> {
        let path = format!("/api/v1/namespaces/{}/pods", key.namespace);
        let pod = placeholder(key, node, requests, image);
        let mut created = unless_present(self.client.post(&path, &pod).await);
        for attempt in 0..ADMISSION_ATTEMPTS {
            if !created.as_ref().is_err_and(|error| matches!(error.code(), Some(403 | 404))) {
                break;
            }
            if attempt == 0 {
                self.client.ensure_namespace(&key.namespace).await?;
                self.client.ensure(CLASSES, &priority_class()).await?;
            } else {
                tokio::time::sleep(ADMISSION_PAUSE).await;
            }
            created = unless_present(self.client.post(&path, &pod).await);
        }
        created.map(|()| Outcome::Done(()))
    }
}

/// A placeholder pod, which meets the `restricted` Pod Security Standard.
fn placeholder(key: &Key, node: &Target, requests: &Resources, image: &str) -> Value {
    let mut requests = requests.clone();
    requests.pods = 0;
    // A Fargate profile for Tenon's namespace would otherwise take the pod, whatever its affinity.
    let not_fargate = json!({"eks.amazonaws.com/compute-type": "ec2"});
    let on_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.key.name]}]});
    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": node.key.name, "uid": *node.uid, "controller": true});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": key.name, "labels": {keys::PLACEHOLDER: "true"}, "annotations": not_fargate, "ownerReferences": [owner]},
        "spec": {
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}},
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": PLACEHOLDER_CLASS,
            // Admission then refuses the pod if someone has put a class that preempts under that name.
            "preemptionPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "pause",
                "image": image,
                "resources": {"requests": encode::resources(&requests)},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        },
    })
}

fn priority_class() -> Value {
    json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": PLACEHOLDER_CLASS},
        "value": PRIORITY,
        "preemptionPolicy": "Never",
        "description": "For the pods with which Tenon holds headroom. They wait for room and evict nobody.",
    })
}
