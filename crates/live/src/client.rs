//! Raw JSON requests to the API server, with a time limit and no hidden retries.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use http::{Method, Request, header};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

/// A little over the API server's own limit, so that its answer arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);

/// Which cluster to talk to. With neither field set: `KUBECONFIG`, `~/.kube/config`, or the pod's service account.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// The kubeconfig file.
    pub kubeconfig: Option<PathBuf>,
    /// The context within it, in place of its current one.
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{message} (HTTP {code})")]
    Refused { code: u16, message: String },
    #[error("no answer from the API server: {0:#}")]
    Unanswered(anyhow::Error),
}

impl ApiError {
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unanswered(_) => None,
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            other => Self::Unanswered(other.into()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    kube: kube::Client,
}

impl Client {
    pub(crate) async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: connection.context.clone(), ..Default::default() };
        let mut config = match (&connection.kubeconfig, &connection.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        // kube would repeat an eviction that a PodDisruptionBudget refuses for minutes.
        config.default_retry = false;
        let agent = header::HeaderValue::from_static(concat!("tenon/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        Ok(Self { kube: config.try_into().context("cannot set up a client from the kubeconfig")? })
    }

    pub(crate) async fn get(&self, path: &str) -> Result<String, ApiError> {
        self.send(Method::GET, path, "application/json", &Value::Null).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<String, ApiError> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body).map_err(|error| ApiError::Unanswered(error.into()))?;
        let reply = tokio::time::timeout(REQUEST_TIMEOUT, self.kube.request_text(request)).await;
        Ok(reply.map_err(|elapsed| ApiError::Unanswered(elapsed.into()))??)
    }
}

/// The URL path of a resource across all namespaces.
pub(crate) fn collection_path(api_version: &str, plural: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}/{plural}")
}
