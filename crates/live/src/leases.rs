//! The Leases by which autoscalers elect their leaders.

use tenon_model::{Key, SignedDuration, Timestamp};

use crate::client::{ApiError, Client};
use crate::election::{DEFAULT_LEASE, IDENTITY_PREFIX, Lease, RENEWAL_SHOWS};

/// Each node has a Lease too, under a name that may be anything.
const ALL_LEASES: &str = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.namespace!%3Dkube-node-lease";

/// A Lease that is an autoscaler's, or may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseHolder {
    /// The Lease.
    pub lease: Key,
    /// Who holds it. Empty once it is released.
    pub holder: String,
    /// Whether the holder still renews it.
    pub is_active: bool,
    /// What the holder is.
    pub program: Program,
}

/// What holds a Lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// Its identity is a Tenon's.
    Tenon,
    /// The Lease has exactly the name of Karpenter's.
    Karpenter,
    /// The Lease or its holder mentions Karpenter, as those of its companion tools do.
    Unknown,
}

impl Program {
    /// `renamed` is what Karpenter's Lease is called besides its default.
    fn of(Lease { metadata, spec, .. }: &Lease, renamed: &str) -> Option<Self> {
        if spec.holder_identity.starts_with(IDENTITY_PREFIX) {
            return Some(Self::Tenon);
        }
        if [DEFAULT_LEASE, renamed].contains(&&*metadata.name) {
            return Some(Self::Karpenter);
        }
        [&metadata.name, &spec.holder_identity].iter().any(|name| name.contains("karpenter")).then_some(Self::Unknown)
    }
}

/// The autoscalers' Leases in all namespaces.
pub async fn autoscaler_leases(client: &Client) -> Result<Vec<LeaseHolder>, ApiError> {
    holders(client, &[ALL_LEASES.to_owned()], DEFAULT_LEASE).await
}

pub(crate) fn collection(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

pub(crate) async fn holders(
    client: &Client,
    collections: &[String],
    renamed: &str,
) -> Result<Vec<LeaseHolder>, ApiError> {
    let first = look(client, collections, renamed).await?;
    let is_lapsed = |(lease, _): &(Lease, Program)| !lease.spec.holder_identity.is_empty() && !is_fresh(lease);
    let mut latest = first.clone();
    // The holder's clock may be behind.
    if first.iter().any(is_lapsed) {
        tokio::time::sleep(RENEWAL_SHOWS).await;
        latest = look(client, collections, renamed).await?;
    }
    let describe = |(lease, program): &(Lease, Program)| {
        let (holder, stood_still) = (&lease.spec.holder_identity, first.iter().any(|then| then.0.spec == lease.spec));
        LeaseHolder {
            lease: Key::new(&*lease.metadata.namespace, &*lease.metadata.name),
            holder: holder.clone(),
            is_active: !holder.is_empty() && (is_fresh(lease) || !stood_still),
            program: *program,
        }
    };
    Ok(latest.iter().map(describe).collect())
}

async fn look(client: &Client, collections: &[String], renamed: &str) -> Result<Vec<(Lease, Program)>, ApiError> {
    let read = |json: &str| {
        let lease = serde_json::from_str(json).ok()?;
        Program::of(&lease, renamed).map(|program| (lease, program))
    };
    let mut leases = Vec::new();
    for path in collections {
        client.list(path, |json| leases.extend(read(json))).await?;
    }
    Ok(leases)
}

fn is_fresh(Lease { spec, .. }: &Lease) -> bool {
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.into());
    spec.renew_time.is_some_and(|renewed| Timestamp::now().duration_since(renewed) < duration)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_exact_name_makes_a_lease_karpenters() {
        let program = |name: &str, holder: &str| {
            let lease = json!({"metadata": {"name": name}, "spec": {"holderIdentity": holder}});
            Program::of(&serde_json::from_value(lease).unwrap(), "autoscaler")
        };
        assert_eq!(program(DEFAULT_LEASE, "ip-10-0-0-7_1b"), Some(Program::Karpenter));
        assert_eq!(program("autoscaler", "ip-10-0-0-7_1b"), Some(Program::Karpenter));
        assert_eq!(program(DEFAULT_LEASE, "tenon_tenon-0_8081"), Some(Program::Tenon));
        assert_eq!(program("karpenter-leader-election-exporter", "exporter-0"), Some(Program::Unknown));
        assert_eq!(program("kube-scheduler", "karpenter-lab-master_1b"), Some(Program::Unknown));
        assert_eq!(program("kube-scheduler", "master_1b"), None);
    }
}
