//! NodePoolStates: the loop's memory, kept in the cluster.

use anyhow::Context;
use serde_json::{Value, json};
use tenon_control::{Event, NodePoolState};
use tenon_model::NodePool;

use crate::client::{ApiError, Client, Patch};
use crate::encode;
use crate::listing::Pager;

pub(crate) const PATH: &str = "/apis/tenon.sh/v1alpha1/nodepoolstates";

/// Every stored state. One that cannot be read is left out, and the loop undoes the steps that it finds traces of.
pub(crate) async fn restore(client: &Client) -> anyhow::Result<Vec<Event>> {
    let mut events = Vec::new();
    let mut pager = Pager::new(client, PATH);
    while pager.next(|json| events.extend(restored(json))).await.context("cannot list NodePoolStates")?.is_none() {}
    Ok(events)
}

/// Replaces a pool's state. The pool owns it, so they go together.
pub(crate) async fn save(client: &Client, pool: &NodePool, state: &NodePoolState) -> Result<(), ApiError> {
    let object = json!({
        "apiVersion": "tenon.sh/v1alpha1",
        "kind": "NodePoolState",
        "metadata": {"name": pool.name, "ownerReferences": [encode::owner("NodePool", &pool.name, &pool.uid)]},
        "state": serde_json::to_value(state)?,
    });
    client.patch(&format!("{PATH}/{}", pool.name), Patch::Apply, &object).await.map(drop)
}

fn restored(json: &str) -> Option<Event> {
    let mut object: Value = serde_json::from_str(json).ok()?;
    let state = serde_json::from_value(object["state"].take());
    let pool = object["metadata"]["name"].as_str()?;
    let state = state.inspect_err(|error| tracing::warn!(pool, %error, "ignoring an unreadable NodePoolState"));
    Some(Event::Restored(pool.into(), state.ok()?))
}
