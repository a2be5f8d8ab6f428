//! JSON requests to the API server.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;

/// A request that did not succeed.
#[derive(Debug)]
pub struct Refusal {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    /// The server's or the transport's words.
    pub message: String,
}

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Client);

impl Api {
    pub(crate) async fn connect(kubeconfig: &Path) -> Self {
        let file = Kubeconfig::read_from(kubeconfig).expect("the kubeconfig just written");
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.expect("a config");
        config.default_retry = false;
        Self(Client::try_from(config).expect("a client"))
    }

    pub(crate) async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.call_as(None, method, path, body).await
    }

    pub(crate) async fn call_as(
        &self,
        user: Option<&str>,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Value, Refusal> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let request = user.into_iter().fold(request, |request, user| request.header("impersonate-user", user));
        match self.0.request_text(request.body(body).expect("a valid method and path")).await {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err(Refusal { code: status.code, message: status.message }),
            Err(error) => Err(Refusal { code: 0, message: error.to_string() }),
        }
    }
}

/// The URL path of an object that has `apiVersion`, `kind`, a name and, if its kind needs one, a namespace.
pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), object["metadata"]["name"].as_str().expect("a name"))
}

pub(crate) fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with('a') => format!("{stem}ies"),
        _ if kind.ends_with('s') => format!("{kind}es"),
        _ => format!("{kind}s"),
    };
    let root = if version == "v1" { "api" } else { "apis" };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}
