//! Raw JSON requests to the API server, with a time limit and no hidden retries.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::AsyncBufRead;
use http::{Method, Request, header};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::connection::Connection;
use crate::leadership::Leadership;
use crate::throttle::{Rate, Throttle};

/// A little over the API server's own limit, so that its answer arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
/// Changes are missed while a watch is being opened, and nobody knows until this has passed.
const STREAM_TIMEOUT: Duration = Duration::from_secs(10);

/// A request that did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no.
    #[error("{message} (HTTP {code})")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// Its words.
        message: String,
    },
    /// The request was not sent, or its answer was lost.
    #[error("no usable answer from the API server: {0:#}")]
    Unanswered(anyhow::Error),
}

impl ApiError {
    pub(crate) fn unanswered(cause: impl Into<anyhow::Error>) -> Self {
        Self::Unanswered(cause.into())
    }

    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unanswered(_) => None,
        }
    }

    /// Whether the same request would be rejected again.
    pub fn is_final(&self) -> bool {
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
pub enum Patch {
    /// A JSON merge patch.
    Merge,
    /// A strategic merge patch, which only built-in kinds take.
    Strategic,
    /// A JSON patch.
    Operations,
    /// Server-side apply, which also creates the object.
    Apply,
}

/// A connection to an API server. Paths start at `/api` or `/apis`, and may have a query.
#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    server: Arc<str>,
    authorities: Arc<[Vec<u8>]>,
    throttle: Option<Arc<Throttle>>,
    /// A write is sent only while all of these are held.
    fences: Vec<Leadership>,
}

impl Client {
    /// Loads the kubeconfig. Nothing is sent yet.
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let mut config = connection.config().await?;
        // kube would repeat an eviction that a PodDisruptionBudget refuses for minutes.
        config.default_retry = false;
        let agent = header::HeaderValue::from_static(concat!("tenon/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        let server = config.cluster_url.to_string().trim_end_matches('/').into();
        let authorities = config.root_cert.clone().unwrap_or_default().into();
        let kube = config.try_into().context("cannot set up a client from the kubeconfig")?;
        Ok(Self { kube, server, authorities, throttle: None, fences: Vec::new() })
    }

    /// The same client without the means to write. Nothing gives them back.
    pub fn read_only(self) -> Self {
        self.only_while(Leadership::never())
    }

    pub(crate) fn only_while(mut self, leadership: Leadership) -> Self {
        self.fences.push(leadership);
        self
    }

    pub(crate) fn throttled(self, rate: Rate) -> Self {
        Self { throttle: Some(Arc::new(Throttle::new(rate))), ..self }
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The certificates that it is trusted by, as DER.
    pub fn authorities(&self) -> &[Vec<u8>] {
        &self.authorities
    }

    /// The object or page at `path`.
    pub async fn get(&self, path: &str) -> Result<String, ApiError> {
        self.send(Method::GET, path, "application/json", Vec::new()).await
    }

    /// The object at `path`, if there is one.
    pub async fn find(&self, path: &str) -> Result<Option<String>, ApiError> {
        unless_absent(self.get(path).await)
    }

    /// A reply that is read line by line, for as long as it lasts.
    pub(crate) async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let request = Request::get(path).body(Vec::new()).map_err(ApiError::unanswered)?;
        Ok(timeout(STREAM_TIMEOUT, self.kube.request_stream(request)).await.map_err(ApiError::unanswered)??)
    }

    /// Creates an object in the collection at `path`, and gives it as stored.
    pub async fn post(&self, path: &str, body: &Value) -> Result<String, ApiError> {
        self.send(Method::POST, path, "application/json", serde_json::to_vec(body)?).await
    }

    /// Replaces the object at `path`, and gives it as stored.
    pub(crate) async fn put(&self, path: &str, body: &Value) -> Result<String, ApiError> {
        let path = with_query(path, "fieldManager=tenon");
        self.send(Method::PUT, &path, "application/json", serde_json::to_vec(body)?).await
    }

    /// Creates an object in the collection at `path`, unless one of its name exists.
    pub async fn ensure(&self, path: &str, object: &Value) -> Result<(), ApiError> {
        // Looking first needs no right to create what an installer has made.
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        if self.find(&format!("{path}/{name}")).await?.is_none() {
            unless_present(self.post(path, object).await)?;
        }
        Ok(())
    }

    pub(crate) async fn ensure_namespace(&self, name: &str) -> Result<(), ApiError> {
        self.ensure("/api/v1/namespaces", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await
    }

    /// Patches the object at `path`, and gives it as stored.
    pub async fn patch(&self, path: &str, style: Patch, body: &impl Serialize) -> Result<String, ApiError> {
        let (content_type, force) = match style {
            Patch::Merge => ("application/merge-patch+json", ""),
            Patch::Strategic => ("application/strategic-merge-patch+json", ""),
            Patch::Operations => ("application/json-patch+json", ""),
            Patch::Apply => ("application/apply-patch+yaml", "&force=true"),
        };
        let path = with_query(path, &format!("fieldManager=tenon{force}"));
        self.send(Method::PATCH, &path, content_type, serde_json::to_vec(body)?).await
    }

    /// Deletes the object at `path`; with a UID, only if it is that one.
    pub async fn delete(&self, path: &str, uid: Option<&str>) -> Result<String, ApiError> {
        self.delete_with(path, &json!({"preconditions": {"uid": uid}})).await
    }

    pub(crate) async fn delete_with(&self, path: &str, options: &Value) -> Result<String, ApiError> {
        self.send(Method::DELETE, path, "application/json", serde_json::to_vec(options)?).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<String, ApiError> {
        if let Some(throttle) = &self.throttle {
            throttle.wait().await;
        }
        if method != Method::GET && !self.fences.iter().all(Leadership::is_held) {
            return Err(ApiError::Unanswered(anyhow!("the write was not sent, since this process does not lead")));
        }
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body).map_err(ApiError::unanswered)?;
        Ok(timeout(REQUEST_TIMEOUT, self.kube.request_text(request)).await.map_err(ApiError::unanswered)??)
    }
}

pub(crate) fn with_query(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}

/// `None` for the answer that there is no such object.
pub fn unless_absent(reply: Result<String, ApiError>) -> Result<Option<String>, ApiError> {
    match reply {
        Err(error) if error.code() == Some(404) => Ok(None),
        reply => reply.map(Some),
    }
}

/// Success also for the answer that an object of this name exists already.
pub fn unless_present(reply: Result<String, ApiError>) -> Result<(), ApiError> {
    match reply {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}
