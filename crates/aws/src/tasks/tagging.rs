//! Names an instance after its node and claim, once it has registered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use serde_json::json;
use tenon_ec2::{instance_id, keys};
use tenon_model::{Claim, Kind, Uid};
use tokio::time::sleep;

use super::{Due, until_current};
use crate::batch::Pace;
use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(shared: Arc<Shared>) {
    shared.context.leadership.acquired().await;
    until_current(&shared).await;
    let pace = Pace::new(100, 10);
    // By UID: when a claim that still lacks the annotations is tried again.
    let mut tried: BTreeMap<Uid, Due> = BTreeMap::new();
    loop {
        tried.retain(|_, due| !due.is_now());
        let is_due = |claim: &&Arc<Claim>| {
            !keys::TAGGED.iter().all(|key| claim.annotations.has(key, "true"))
                && claim.is("Registered")
                && claim.deleted_at.is_none()
                && !tried.contains_key(&claim.uid)
        };
        let due: Vec<Arc<Claim>> = shared.view().claims.values().filter(is_due).cloned().collect();
        let results = join_all(due.iter().map(|claim| tag(&shared, claim, &pace))).await;
        for (claim, result) in due.iter().zip(results) {
            tried.insert(claim.uid.clone(), Due::after(shared.options.subnet_refresh));
            if let Err(error) = result {
                tracing::warn!(claim = &*claim.name, error = format!("{error:#}"), "cannot tag its instance");
            }
        }
        sleep(INTERVAL).await;
    }
}

async fn tag(shared: &Shared, claim: &Claim, pace: &Pace) -> anyhow::Result<()> {
    let id = claim.provider_id.as_deref().and_then(instance_id).context("its provider ID names no instance")?;
    let instance = shared.machines.find(id).await?.with_context(|| format!("EC2 does not show {id}"))?;
    let missing = shared.cluster_info().missing_tags(claim, &instance.tags);
    if !missing.is_empty() {
        pace.wait().await;
        shared.sdk.tag(id, &missing).await?;
    }
    let annotations: BTreeMap<&str, &str> = keys::TAGGED.map(|key| (key, "true")).into();
    Ok(shared
        .patch(Kind::Claim, &claim.name, &json!({"metadata": {"uid": *claim.uid, "annotations": annotations}}))
        .await?)
}
