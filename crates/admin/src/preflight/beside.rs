//! Whether Tenon can work beside the cluster's Karpenter, and the edits that entrust a pool to it.

use serde_json::json;
use tenon_control::trial_claim;
use tenon_live::{BESIDE_LEASE, Client, LeaseHolder, Program, try_claim};
use tenon_model::{Cluster, NodePool, Timestamp};

use super::{Finding, Level};

pub(super) fn lease(leases: &[LeaseHolder]) -> Finding {
    let active = || leases.iter().filter(|lease| lease.is_active);
    if let Some(it) = active().find(|it| it.program == Program::Tenon && *it.lease.name != *BESIDE_LEASE) {
        let message = format!("{} holds the Lease {}, as a Tenon that has taken over does", it.holder, it.lease);
        return Finding::new("lease", Level::Warning, message)
            .advise("if it has, hand the cluster back to Karpenter first")
            .without_proof("that Karpenter is at work");
    }
    match active().find(|it| it.program == Program::Karpenter) {
        Some(it) => Finding::new("lease", Level::Ok, format!("Karpenter holds the Lease {}, and keeps it", it.lease)),
        None => Finding::new("lease", Level::Warning, "no Lease of Karpenter's shows")
            .advise("a managed Karpenter may have none. Without any Karpenter, no node is launched or removed")
            .without_proof("that Karpenter is at work"),
    }
}

/// Admission may reserve NodeClaims for a managed Karpenter.
pub(super) async fn claims(client: &Client, cluster: &Cluster, now: Timestamp) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pool in cluster.pools.values().filter(|pool| !pool.is_static()) {
        let claim = trial_claim(pool, now);
        findings.push(match try_claim(client, &claim, pool).await {
            Ok(()) => Finding::new("claims", Level::Ok, format!("a NodeClaim for {} passes as a dry run", pool.name)),
            Err(error) => {
                Finding::new("claims", Level::Warning, format!("a NodeClaim for {} is refused: {error}", pool.name))
                    .advise("if Tenon's account is refused too, it takes only the steps that launch nothing")
                    .without_proof("that Tenon may make NodeClaims")
            }
        });
    }
    findings
}

/// A name in Kubernetes holds nothing that a shell would read.
pub(super) fn edits(cluster: &Cluster, pool: &NodePool) -> Finding {
    let name = &pool.name;
    if pool.is_static() {
        return Finding::new("pools", Level::Ok, format!("{name} has replicas, and stays Karpenter's"));
    }
    if cluster.is_entrusted(pool) {
        return Finding::new("pools", Level::Ok, format!("{name} is entrusted to Tenon"));
    }
    let policy = json!({
        "apiVersion": "tenon.sh/v1alpha1", "kind": "NodePoolPolicy",
        "metadata": {"name": name}, "spec": {"nodePools": [name]},
    });
    let never = json!({"spec": {"disruption": {"consolidateAfter": "Never"}}});
    let edits = [
        (!cluster.has_policy_naming(pool)).then(|| format!("echo '{policy}' | kubectl create -f -")),
        pool.consolidate_after.map(|_| format!("kubectl patch nodepool {name} --type merge -p '{never}'")),
    ];
    Finding::new("pools", Level::Ok, format!("{name} is only observed. Once the chart is installed, this entrusts it"))
        .advise(edits.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}
