//! Paged listing, which holds one page in memory at a time.

use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::runtime::Runtime;

use crate::client::{ApiError, Client, with_query};
use crate::connection::Connection;
use crate::paths;

const PAGE_SIZE: u32 = 500;
const THROTTLED_ATTEMPTS: u32 = 5;

/// Reads a cluster, blocking the calling thread. It has no means to write.
pub struct Reader {
    runtime: Runtime,
    client: Client,
}

impl Reader {
    /// Loads the kubeconfig. Nothing is sent until the first listing.
    pub fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(Client::connect(connection))?.read_only();
        Ok(Self { runtime, client })
    }

    /// Passes each object of a resource such as `("apps/v1", "daemonsets")`, from all namespaces, to `each` as JSON.
    ///
    /// Objects of built-in kinds come without `apiVersion` and `kind`. A resource that the cluster does not serve,
    /// as when its definition is not installed, has no objects.
    pub fn list(&self, api_version: &str, plural: &str, each: impl FnMut(&str)) -> anyhow::Result<()> {
        let path = format!("{}/{plural}", paths::group(api_version));
        match self.runtime.block_on(self.client.list(&path, each)) {
            Err(error) if error.code() == Some(404) => Ok(()),
            listed => listed.with_context(|| format!("cannot list {plural}")),
        }
    }
}

impl Client {
    /// Passes each object of the collection at `path` to `each`, as JSON.
    pub async fn list(&self, path: &str, mut each: impl FnMut(&str)) -> Result<(), ApiError> {
        let mut pager = Pager::new(self, path);
        while pager.next(&mut each).await?.is_none() {}
        Ok(())
    }
}

/// One consistent listing of a collection.
pub(crate) struct Pager {
    client: Client,
    path: String,
    token: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Pager {
    pub(crate) fn new(client: &Client, path: &str) -> Self {
        Self { client: client.clone(), path: path.to_owned(), token: String::new() }
    }

    /// Passes the next page's objects to `each`. After the last page, gives the version to watch from.
    pub(crate) async fn next(&mut self, each: impl FnMut(&str)) -> Result<Option<String>, ApiError> {
        let text = self.fetch().await?;
        let page: Page = serde_json::from_str(&text)?;
        page.items.into_iter().flatten().map(RawValue::get).for_each(each);
        self.token = page.metadata.r#continue;
        Ok(self.token.is_empty().then_some(page.metadata.resource_version))
    }

    async fn fetch(&self) -> Result<String, ApiError> {
        // The token is URL-safe base64.
        let url = with_query(&self.path, &format!("limit={PAGE_SIZE}&continue={}", self.token));
        for _ in 1..THROTTLED_ATTEMPTS {
            match self.client.get(&url).await {
                Err(error) if error.code() == Some(429) => tokio::time::sleep(Duration::from_secs(1)).await,
                reply => return reply,
            }
        }
        self.client.get(&url).await
    }
}
