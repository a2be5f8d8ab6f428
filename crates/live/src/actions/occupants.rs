//! Which pods a node has, by an answer that is no older than the question.

use std::time::Duration;

use serde::Deserialize;
use tenon_control::Outcome;
use tenon_model::Uid;
use tokio::time::timeout;

use super::Api;
use crate::client::ApiError;

/// With an old etcd, the API server's cache learns that it is current only when some pod changes.
const CACHE_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Listing {
    metadata: Metadata,
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
}

impl Api {
    /// The cache has an index by node, and etcd has none. So the cache is asked first, for etcd's present version.
    pub(super) async fn list_pods(&self, node: &str) -> Result<Outcome<Vec<Uid>>, ApiError> {
        let present = self.listing("/api/v1/namespaces/kube-public/pods?limit=1").await?.metadata.resource_version;
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}");
        let cached = format!("{path}&resourceVersion={present}&resourceVersionMatch=NotOlderThan");
        let listing = match timeout(CACHE_PATIENCE, self.listing(&cached)).await {
            Ok(Ok(listing)) => listing,
            _ => self.listing(&path).await?,
        };
        Ok(Outcome::Done(listing.items.into_iter().flatten().map(|pod| pod.metadata.uid.into()).collect()))
    }

    async fn listing(&self, path: &str) -> Result<Listing, ApiError> {
        Ok(serde_json::from_str(&self.client.get(path).await?)?)
    }
}
