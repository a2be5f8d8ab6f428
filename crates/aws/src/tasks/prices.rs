//! Keeps the types, the prices and the cluster's own facts current.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Due;
use crate::shared::Shared;
use crate::{discovery, listing};

const HALF_DAY: Duration = Duration::from_secs(12 * 3600);
const HOUR: Duration = Duration::from_secs(3600);
const CLUSTER_REFRESH: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(120);

pub(super) struct Prices {
    shared: Arc<Shared>,
    types: Due,
    on_demand: Due,
    spot: Due,
}

impl Prices {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, types: Due::default(), on_demand: Due::default(), spot: Due::default() }
    }

    pub async fn run(mut self) {
        let mut cluster_info = Due::after(CLUSTER_REFRESH);
        loop {
            sleep(self.shared.options.subnet_refresh).await;
            self.round().await;
            if cluster_info.is_now() || self.shared.cluster_info().service_cidr.is_none() {
                cluster_info = Due::after(CLUSTER_REFRESH);
                self.refresh_cluster_info().await;
            }
        }
    }

    pub async fn round(&mut self) {
        let (sdk, has_pricing) =
            (&*self.shared.sdk, !self.shared.options.isolated_vpc && self.shared.sdk.has_pricing());
        let (types, on_demand, spot) = tokio::join!(
            refresh("instance types", &mut self.types, HALF_DAY, listing::types(sdk)),
            async {
                refresh(
                    "on-demand prices",
                    has_pricing.then_some(&mut self.on_demand)?,
                    HALF_DAY,
                    listing::on_demand(sdk),
                )
                .await
            },
            refresh("spot prices", &mut self.spot, HOUR, listing::spot(sdk)),
        );
        if types.is_some() || on_demand.is_some() || spot.is_some() {
            let mut view = self.shared.view();
            view.is_catalog_stale = true;
            let quotes = Arc::make_mut(&mut view.quotes);
            quotes.types = types.or(quotes.types.take());
            quotes.on_demand = on_demand.or(quotes.on_demand.take());
            quotes.spot = spot.or(quotes.spot.take());
        }
    }

    async fn refresh_cluster_info(&self) {
        let (shared, earlier) = (&self.shared, self.shared.cluster_info());
        match discovery::cluster_info(&shared.sdk, &shared.context.client, &shared.options, Some(&earlier)).await {
            Ok(cluster_info) => shared.view().cluster_info = Arc::new(cluster_info),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot look the cluster up again"),
        }
    }
}

async fn refresh<T>(
    what: &str,
    due: &mut Due,
    life: Duration,
    fetch: impl Future<Output = anyhow::Result<T>>,
) -> Option<T> {
    if !due.is_now() {
        return None;
    }
    let fetched = fetch.await;
    *due = Due::after(if fetched.is_ok() { life } else { RETRY });
    let warn = |error: &anyhow::Error| {
        tracing::warn!(error = format!("{error:#}"), "cannot read {what}; the last known or the embedded ones serve");
    };
    fetched.inspect_err(warn).ok()
}
