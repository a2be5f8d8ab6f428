//! What must hold before Tenon acts on a cluster: v1 definitions, and no other autoscaler at work.

use anyhow::{Context, bail};
use serde_json::Value;
use tenon_model::{Key, Kind, SignedDuration, Timestamp};

use crate::client::{ApiError, Client};
use crate::election::{IDENTITY_PREFIX, Lease, RENEWAL_SHOWS};
use crate::paths;

/// Each node has a Lease too, under a name that may be anything.
const LEASES: &str = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.namespace!%3Dkube-node-lease";

/// A Lease of Karpenter's or Tenon's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseHolder {
    /// The Lease.
    pub lease: Key,
    /// Who holds it. Empty once it is released.
    pub holder: String,
    /// Whether the holder still renews it.
    pub is_active: bool,
    /// Whether the holder is a Tenon.
    pub is_tenon: bool,
}

/// The Leases that Karpenter or Tenon elects a leader by, going by their names and their holders'.
pub async fn autoscaler_leases(client: &Client) -> Result<Vec<LeaseHolder>, ApiError> {
    let first = look(client).await?;
    let is_lapsed = |lease: &Lease| !lease.spec.holder_identity.is_empty() && !is_fresh(lease);
    let mut latest = first.clone();
    // The holder's clock may be behind.
    if first.iter().any(is_lapsed) {
        tokio::time::sleep(RENEWAL_SHOWS).await;
        latest = look(client).await?;
    }
    let describe = |lease: &Lease| {
        let (holder, stood_still) = (&lease.spec.holder_identity, first.iter().any(|then| then.spec == lease.spec));
        LeaseHolder {
            lease: Key::new(&*lease.metadata.namespace, &*lease.metadata.name),
            holder: holder.clone(),
            is_active: !holder.is_empty() && (is_fresh(lease) || !stood_still),
            is_tenon: holder.starts_with(IDENTITY_PREFIX),
        }
    };
    Ok(latest.iter().map(describe).collect())
}

async fn look(client: &Client) -> Result<Vec<Lease>, ApiError> {
    let is_autoscalers = |Lease { metadata, spec }: &Lease| {
        metadata.name.contains("karpenter")
            || spec.holder_identity.contains("karpenter")
            || spec.holder_identity.starts_with(IDENTITY_PREFIX)
    };
    let mut leases = Vec::new();
    client.list(LEASES, |json| leases.extend(serde_json::from_str(json).ok().filter(is_autoscalers))).await?;
    Ok(leases)
}

fn is_fresh(Lease { spec, .. }: &Lease) -> bool {
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.into());
    spec.renew_time.is_some_and(|renewed| Timestamp::now().duration_since(renewed) < duration)
}

/// Looks for an autoscaler that the election does not keep away.
pub(crate) struct Lookout {
    pub(crate) client: Client,
    pub(crate) identity: String,
    /// Tenon's own Lease, and those that the operator has vouched for.
    pub(crate) harmless: Vec<Key>,
}

impl Lookout {
    /// Why Tenon must not run, if there is a rival.
    pub(crate) async fn objection(&self) -> Result<Option<String>, ApiError> {
        let is_rival =
            |it: &LeaseHolder| it.is_active && it.holder != self.identity && !self.harmless.contains(&it.lease);
        let rival = autoscaler_leases(&self.client).await?.into_iter().find(is_rival);
        Ok(rival.map(|LeaseHolder { lease, holder, is_tenon, .. }| {
            format!(
                "{} leads on the Lease {lease} (as {holder}), and two autoscalers would launch twice and undo each \
                 other's drains. To take over when it stops, run with leader election on and \
                 --leader-election-namespace {} --leader-election-name {}. To run beside it, add --dry-run. If it \
                 manages other nodes, add --ignore-leases {lease}",
                if is_tenon { "another Tenon" } else { "Karpenter" },
                lease.namespace,
                lease.name,
            )
        }))
    }
}

/// Fails, saying what to do, unless the cluster serves the v1 NodePool and NodeClaim, and NodePoolState.
pub async fn require_definitions(client: &Client) -> anyhow::Result<()> {
    let required = [paths::collection(Kind::Pool), paths::collection(Kind::Claim), paths::STATES.into()];
    require_served(client, &required).await
}

pub(crate) async fn require_served(client: &Client, collections: &[String]) -> anyhow::Result<()> {
    let mut missing = Vec::new();
    for path in collections {
        if client.find(&format!("{path}?limit=1")).await.with_context(|| format!("cannot list {path}"))?.is_none() {
            missing.push(&**path);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let lacks_karpenters = missing.iter().any(|path| path.starts_with("/apis/karpenter.sh/"));
    if lacks_karpenters && let Some(old) = pre_v1_versions(client).await? {
        bail!(
            "the cluster serves Karpenter's API as {old}, and Tenon needs karpenter.sh/v1. Upgrade Karpenter to 1.0 or \
             later first, which converts the stored objects. Do not replace the definitions by hand: deleting one \
             deletes every node"
        );
    }
    let flag = if missing == [paths::STATES] { " --only-tenon" } else { "" };
    bail!(
        "the cluster does not serve {}. Install the definitions with: \
         tenon crds{flag} | kubectl apply --server-side -f -",
        missing.join(", ")
    )
}

async fn pre_v1_versions(client: &Client) -> anyhow::Result<Option<String>> {
    let group = client.find("/apis/karpenter.sh").await.context("cannot read the versions of karpenter.sh")?;
    let group: Value = group.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let served = group["versions"].as_array().into_iter().flatten().filter_map(|it| it["groupVersion"].as_str());
    let old: Vec<_> =
        served.filter(|version| version.ends_with("/v1beta1") || version.ends_with("/v1alpha5")).collect();
    Ok((!old.is_empty()).then(|| old.join(" and ")))
}
