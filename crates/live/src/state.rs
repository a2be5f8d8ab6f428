//! NodePoolStates: the loop's memory, kept in the cluster.

use serde::Serialize;
use serde_json::{Value, json};
use tenon_control::{Event, NodePoolState, PAUSE};
use tenon_model::NodePool;

use crate::client::{ApiError, Client, Patch};
use crate::encode;
use crate::paths::STATES;

/// A state lists thousands of pods and is saved often, so it is written out without a copy as a `Value`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stored<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    state: &'a NodePoolState,
}

/// Every stored state. One that cannot be read is left out, and the loop undoes the steps that it finds traces of.
pub(crate) async fn restore(client: &Client) -> Result<Vec<Event>, ApiError> {
    let mut events = Vec::new();
    client.list(STATES, |json| events.extend(restored(json))).await?;
    Ok(events)
}

/// Replaces a pool's state. The pool owns it, so they go together.
pub(crate) async fn save(client: &Client, pool: &NodePool, state: &NodePoolState) -> Result<(), ApiError> {
    if *pool.name == *PAUSE {
        return Err(ApiError::Refused { code: 422, message: format!("the name {PAUSE} is reserved for the pause") });
    }
    let metadata = json!({"name": pool.name, "ownerReferences": [encode::owner("NodePool", &pool.name, &pool.uid)]});
    let object = Stored { api_version: "tenon.sh/v1alpha1", kind: "NodePoolState", metadata, state };
    client.patch(&format!("{STATES}/{}", pool.name), Patch::Apply, &object).await.map(drop)
}

fn restored(json: &str) -> Option<Event> {
    let mut object: Value = serde_json::from_str(json).ok()?;
    let state = serde_json::from_value(object["state"].take());
    let pool = object["metadata"]["name"].as_str().filter(|name| *name != PAUSE)?;
    let state = state.inspect_err(|error| tracing::warn!(pool, %error, "ignoring an unreadable NodePoolState"));
    Some(Event::Restored(pool.into(), state.ok()?))
}
