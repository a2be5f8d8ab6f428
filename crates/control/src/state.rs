//! What the loop must remember across a restart.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_model::Name;

/// The state of one pool, stored in the cluster under the pool's name. Drivers treat it as opaque JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolState {
    pub(crate) version: u32,
    pub(crate) steps: Vec<Name>,
    pub(crate) retry_at: Option<Timestamp>,
}

impl Default for NodePoolState {
    fn default() -> Self {
        Self { version: 1, steps: Vec::new(), retry_at: None }
    }
}
