//! An HTTP service that is only read: at a URL, or behind the API server's proxy.

use std::time::Duration;

use anyhow::Context;
use http::{HeaderMap, Request, Uri};
use tokio::runtime::Runtime;

use crate::Connection;

/// A little over Prometheus' own limit for a query.
const TIMEOUT: Duration = Duration::from_secs(130);

/// Blocks the calling thread. It has no means to write.
pub struct Remote {
    runtime: Runtime,
    client: kube::Client,
    prefix: String,
    headers: HeaderMap,
}

impl Remote {
    /// The service at this URL. It gets nothing of any kubeconfig.
    pub fn at(url: Uri, headers: HeaderMap) -> anyhow::Result<Self> {
        Self::new(async { Ok(kube::Config::new(url)) }, String::new(), headers)
    }

    /// The service at this path of the API server.
    pub fn behind(connection: &Connection, prefix: String, headers: HeaderMap) -> anyhow::Result<Self> {
        Self::new(connection.config(), prefix, headers)
    }

    /// The status and the body of the answer.
    pub fn get(&self, path: &str) -> anyhow::Result<(u16, Vec<u8>)> {
        let mut request = Request::get(format!("{}{path}", self.prefix)).body(Vec::new().into())?;
        request.headers_mut().clone_from(&self.headers);
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head.status.as_u16(), body.collect_bytes().await?.into()))
        };
        self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, exchange).await.context("no answer in time")? })
    }

    fn new(
        config: impl Future<Output = anyhow::Result<kube::Config>>,
        prefix: String,
        headers: HeaderMap,
    ) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(async {
            let mut config = config.await?;
            config.default_retry = false;
            anyhow::Ok(config.try_into()?)
        })?;
        Ok(Self { runtime, client, prefix, headers })
    }
}
