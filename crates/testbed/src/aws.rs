//! What Tenon needs to run against an AWS endpoint on loopback, and the kubelets of its instances.

use std::process::Command;

use serde_json::{Value, json};
use tenon_fake_aws::{CLUSTER, REGION};

use crate::paths::{CLAIMS, DEFAULT_PODS, NODES};
use crate::{Testbed, is_condition_true, is_terminating, manifests, path_of, program};

/// With these, Tenon looks everything up each second.
pub(crate) const SETTINGS: [(&str, &str); 5] = [
    ("CLUSTER_NAME", CLUSTER),
    ("INTERRUPTION_QUEUE", CLUSTER),
    ("AMI_REFRESH_INTERVAL", "1s"),
    ("SUBNET_REFRESH_INTERVAL", "1s"),
    ("DISABLE_LEADER_ELECTION", "true"),
];

/// An environment that knows of no AWS but this endpoint.
pub(crate) fn environment(endpoint: &str) -> [(&'static str, &str); 7] {
    [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]
}

/// `tenon`, which knows of no cluster, and of no AWS but this endpoint.
pub fn tenon(endpoint: &str) -> Command {
    let mut command = program::command(&[]);
    command.envs(environment(endpoint));
    command
}

/// Boots instances until so many pods serve on settled claims that `accepts`, and gives those.
#[track_caller]
pub fn settle(bed: &Testbed, what: &str, pods: usize, accepts: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    bed.wait_for(what, || {
        boot_instances(bed);
        let (claims, all) = (bed.list(CLAIMS), bed.list(DEFAULT_PODS));
        let is_ready = |object: &Value| is_condition_true(object, "Ready") && !is_terminating(object);
        let is_settled = claims.iter().chain(&all).all(is_ready) && bed.list(NODES).len() == claims.len();
        (is_settled && all.len() == pods && accepts(&claims)).then_some(claims)
    })
}

/// Registers a Node for each new instance, as its kubelet would.
fn boot_instances(bed: &Testbed) {
    for claim in bed.list(CLAIMS).iter().filter(|claim| claim["status"]["providerID"].is_string()) {
        let node = manifests::ec2_node(claim);
        if !is_condition_true(claim, "Registered") && !is_terminating(claim) && bed.get(&path_of(&node)).is_none() {
            bed.create(&node);
        }
    }
}

/// An EventBridge event about an instance.
pub fn event(kind: &str, instance: &str) -> String {
    json!({"version": "0", "source": "aws.ec2", "detail-type": kind, "detail": {"instance-id": instance}}).to_string()
}

/// The ID of a claim's instance.
pub fn instance_of(claim: &Value) -> String {
    claim["status"]["providerID"].as_str().unwrap_or_default().rsplit('/').take(1).collect()
}
