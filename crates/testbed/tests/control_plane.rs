//! The testbed's parts work together.

use serde_json::json;
use tenon_testbed::{Delays, Options, Testbed, is_condition_true, path_of};

#[test]
fn a_replica_is_created_scheduled_started_and_stopped() {
    let bed = Testbed::start(Options::whole(Delays::default()));
    let size = json!({"cpu": "1", "memory": "1Gi", "pods": "10"});
    bed.create(&json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "only"},
        "status": {"capacity": size, "allocatable": size},
    }));
    let labels = json!({"app": "web"});
    let replicas = bed.create(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web", "namespace": "default"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}},
        },
    }));

    let ready = || bed.list("/api/v1/pods").into_iter().find(|pod| is_condition_true(pod, "Ready"));
    assert_eq!(bed.wait_for("a pod is ready", ready)["spec"]["nodeName"], "only");

    bed.patch(&path_of(&replicas), &json!({"spec": {"replicas": 0}}));
    bed.wait_until("the pod is gone", || bed.list("/api/v1/pods").is_empty());
}
