//! The model's values as Kubernetes JSON.

use serde_json::{Value, json};
use tenon_api::{format_bytes, format_millis};
use tenon_model::{Claim, Labels, NodePool, PoolRequirement, Resources, Taint, Timestamp};

const KARPENTER: &str = "karpenter.sh/v1";

/// A new NodeClaim. Fields that are null are dropped by the API server.
pub(crate) fn claim(claim: &Claim, pool: &NodePool) -> Value {
    let class = &claim.node_class;
    json!({
        "apiVersion": KARPENTER,
        "kind": "NodeClaim",
        "metadata": {
            "name": claim.name,
            "labels": labels(&claim.labels),
            "annotations": labels(&claim.annotations),
            "finalizers": claim.finalizers,
            "ownerReferences": [owner("NodePool", &pool.name, &pool.uid)],
        },
        "spec": {
            "nodeClassRef": {"group": class.group, "kind": class.kind, "name": class.name},
            "requirements": claim.requirements.iter().map(requirement).collect::<Value>(),
            "resources": {"requests": resources(&claim.requests)},
            "taints": taints(&claim.taints),
            "startupTaints": taints(&claim.startup_taints),
            "expireAfter": pool.expire_after,
            "terminationGracePeriod": pool.termination_grace_period,
        },
    })
}

/// A reference to an owner of one of Karpenter's kinds.
pub(crate) fn owner(kind: &str, name: &str, uid: &str) -> Value {
    json!({"apiVersion": KARPENTER, "kind": kind, "name": name, "uid": uid, "blockOwnerDeletion": true})
}

/// Labels or annotations.
pub fn labels(labels: &Labels) -> Value {
    labels.iter().map(|(key, value)| (&**key, &**value)).collect()
}

/// Quantities by resource name.
pub fn resources(resources: &Resources) -> Value {
    let quantity = |name: &str, amount: i64| match name {
        "cpu" => format_millis(amount),
        "memory" | "ephemeral-storage" => format_bytes(amount),
        _ if name.starts_with("hugepages-") => format_bytes(amount),
        _ => amount.to_string(),
    };
    resources.iter().map(|(name, amount)| (name, quantity(name, amount))).collect()
}

/// A taint.
pub fn taint(taint: &Taint) -> Value {
    let mut object = json!({"key": taint.key, "effect": format!("{:?}", taint.effect)});
    if !taint.value.is_empty() {
        object["value"] = json!(taint.value);
    }
    object
}

/// A time, to the second, as Kubernetes keeps it.
pub fn time(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}

// Empty lists are left out, as Karpenter does: it could not write back a claim whose immutable spec held one.

fn taints(taints: &[Taint]) -> Option<Value> {
    (!taints.is_empty()).then(|| taints.iter().map(taint).collect())
}

fn requirement(PoolRequirement { requirement, min_values }: &PoolRequirement) -> Value {
    json!({
        "key": requirement.key,
        "operator": format!("{:?}", requirement.operator),
        "values": (!requirement.values.is_empty()).then_some(&requirement.values),
        "minValues": min_values,
    })
}
