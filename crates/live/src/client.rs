//! Raw JSON requests to the API server, with a time limit and no hidden retries.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures::AsyncBufRead;
use http::{Method, Request, header};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::time::timeout;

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
    #[error("no usable answer from the API server: {0:#}")]
    Unanswered(anyhow::Error),
}

impl ApiError {
    pub(crate) fn unanswered(cause: impl Into<anyhow::Error>) -> Self {
        Self::Unanswered(cause.into())
    }

    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unanswered(_) => None,
        }
    }

    /// Whether the same request would be rejected again.
    pub(crate) fn is_final(&self) -> bool {
        // Credentials are renewed, and conflicts, timeouts and throttling pass.
        matches!(self.code(), Some(code @ 400..500) if ![401, 408, 409, 429].contains(&code))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::unanswered(error)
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

/// The ways to patch an object.
#[derive(Clone, Copy)]
pub(crate) enum Patch {
    Merge,
    Strategic,
    Operations,
    /// Server-side apply, which also creates the object.
    Apply,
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

    /// The object at `path`, if there is one.
    pub(crate) async fn find(&self, path: &str) -> Result<Option<String>, ApiError> {
        unless_absent(self.get(path).await)
    }

    /// A reply that is read line by line, for as long as it lasts.
    pub(crate) async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let request = Request::get(path).body(Vec::new()).map_err(ApiError::unanswered)?;
        Ok(timeout(REQUEST_TIMEOUT, self.kube.request_stream(request)).await.map_err(ApiError::unanswered)??)
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Result<String, ApiError> {
        self.send(Method::POST, path, "application/json", body).await
    }

    pub(crate) async fn patch(&self, path: &str, style: Patch, body: &Value) -> Result<String, ApiError> {
        let (content_type, query) = match style {
            Patch::Merge => ("application/merge-patch+json", ""),
            Patch::Strategic => ("application/strategic-merge-patch+json", ""),
            Patch::Operations => ("application/json-patch+json", ""),
            Patch::Apply => ("application/apply-patch+yaml", "&force=true"),
        };
        self.send(Method::PATCH, &format!("{path}?fieldManager=tenon{query}"), content_type, body).await
    }

    /// Deletes the object at `path`; with a UID, only if it is that one.
    pub(crate) async fn delete(&self, path: &str, uid: Option<&str>) -> Result<String, ApiError> {
        self.send(Method::DELETE, path, "application/json", &json!({"preconditions": {"uid": uid}})).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<String, ApiError> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body).map_err(ApiError::unanswered)?;
        Ok(timeout(REQUEST_TIMEOUT, self.kube.request_text(request)).await.map_err(ApiError::unanswered)??)
    }
}

/// `None` for the answer that there is no such object.
pub(crate) fn unless_absent(reply: Result<String, ApiError>) -> Result<Option<String>, ApiError> {
    match reply {
        Err(error) if error.code() == Some(404) => Ok(None),
        reply => reply.map(Some),
    }
}
