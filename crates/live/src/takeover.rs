//! The definitions that a cluster must serve before Tenon acts on it.

use anyhow::{Context, bail};
use serde_json::Value;
use tenon_model::Kind;

use crate::client::Client;
use crate::paths;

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
