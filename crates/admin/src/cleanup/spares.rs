//! The machines that Karpenter launched for a step of Tenon's, and that no pod has come to.

use serde_json::Value;
use tenon_model::keys;

use super::marks::is_deleting;
use crate::json::{items, text};

pub(super) fn is_tenons(claim: &Value) -> bool {
    claim["metadata"]["annotations"][keys::BESIDE_KARPENTER].is_string()
}

/// `node` is null while the claim has none.
pub(super) fn is_spare(claim: &Value, node: &Value, pods: &[Value]) -> bool {
    let annotations = &node["metadata"]["annotations"];
    let is_protected = annotations[keys::DO_NOT_DISRUPT] == "true" && annotations[keys::HOLDS_OFF_KARPENTER].is_null();
    !is_deleting(claim) && !is_protected && !pods.iter().any(needs_its_node)
}

/// A static pod and a placeholder have a Node for their owner.
fn needs_its_node(pod: &Value) -> bool {
    let owners = items(&pod["metadata"]["ownerReferences"]);
    !owners.iter().any(|owner| matches!(text(&owner["kind"]), "DaemonSet" | "Node"))
        && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
        && pod["metadata"]["labels"]["app.kubernetes.io/component"] != "tenon-cleanup"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_with_work_or_its_users_protection_is_no_spare() {
        let pod = |kind, phase| json!({"metadata": {"ownerReferences": [{"kind": kind}]}, "status": {"phase": phase}});
        let node = |annotations: Value| json!({"metadata": {"annotations": annotations}});
        let (claim, idle) = (json!({}), [pod("DaemonSet", "Running"), pod("Job", "Succeeded")]);
        assert!(is_spare(&claim, &Value::Null, &[]));
        assert!(is_spare(
            &claim,
            &node(json!({keys::DO_NOT_DISRUPT: "true", keys::HOLDS_OFF_KARPENTER: "true"})),
            &idle
        ));
        assert!(!is_spare(&claim, &node(json!({keys::DO_NOT_DISRUPT: "true"})), &idle));
        assert!(!is_spare(&claim, &node(Value::Null), &[pod("ReplicaSet", "Pending")]));
    }
}
