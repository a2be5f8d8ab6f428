//! Follows the zonal shifts of the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tenon_model::{Name, Timestamp};
use tokio::time::sleep;

use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Shifts {
    shared: Arc<Shared>,
    cluster_arn: Option<String>,
    /// While ARC does not answer, the last known shifts last until their expiry.
    known: Vec<(Name, Timestamp)>,
}

impl Shifts {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, cluster_arn: None, known: Vec::new() }
    }

    pub async fn run(mut self) {
        while self.shared.options.zonal_shift {
            sleep(INTERVAL.min(self.shared.options.subnet_refresh)).await;
            self.round().await;
        }
    }

    pub async fn round(&mut self) {
        if !self.shared.options.zonal_shift {
            return;
        }
        match self.ask().await {
            Ok(shifts) => self.known = shifts,
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot read the cluster's zonal shifts"),
        }
        let current = self.known.iter().filter(|(_, until)| Timestamp::now() < *until);
        let (shifted, mut view): (BTreeSet<Name>, _) =
            (current.map(|(zone, _)| zone.clone()).collect(), self.shared.view());
        if view.shifted != shifted {
            tracing::info!(zones = ?shifted, "the zones that traffic is shifted away from have changed");
            (view.shifted, view.is_catalog_stale) = (shifted, true);
        }
    }

    async fn ask(&mut self) -> anyhow::Result<Vec<(Name, Timestamp)>> {
        let sdk = &self.shared.sdk;
        if self.cluster_arn.is_none() {
            self.cluster_arn = sdk.cluster(&self.shared.options.cluster_name).await?.arn;
        }
        Ok(sdk.shifted_zones(self.cluster_arn.as_deref().context("EKS gives no ARN for the cluster")?).await?)
    }
}
