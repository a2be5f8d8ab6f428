//! Objects as the API server gives them.

use anyhow::Context;
use serde_json::Value;
use tenon_live::Client;
use tenon_model::Key;

/// Passes on each object of a collection. One that the cluster does not serve has none.
pub(crate) async fn each(client: &Client, path: &str, visit: impl FnMut(&str)) -> anyhow::Result<()> {
    match client.list(path, visit).await {
        Err(error) if error.code() == Some(404) => Ok(()),
        listed => listed.with_context(|| format!("cannot list {path}")),
    }
}

/// What `keep` makes of each object of a collection, which is never in memory as a whole.
pub(crate) async fn gather<T>(
    client: &Client,
    path: &str,
    mut keep: impl FnMut(Value) -> Option<T>,
) -> anyhow::Result<Vec<T>> {
    let mut kept = Vec::new();
    each(client, path, |json| kept.extend(serde_json::from_str(json).ok().and_then(&mut keep))).await?;
    Ok(kept)
}

pub(crate) async fn find(client: &Client, path: &str) -> anyhow::Result<Option<Value>> {
    let json = client.find(path).await.with_context(|| format!("cannot read {path}"))?;
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

/// A string, or an empty one for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array, or an empty one for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn key(object: &Value) -> Key {
    Key::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// The namespace of the Tenon that wrote this MutatingWebhookConfiguration: the one in which it is probed.
pub(crate) fn probed_namespace(registration: &Value) -> Option<&str> {
    let mut scopes =
        items(&registration["webhooks"]).iter().map(|hook| &hook["namespaceSelector"]["matchExpressions"][0]);
    scopes.find(|scope| scope["operator"] == "In")?["values"][0].as_str()
}
