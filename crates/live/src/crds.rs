//! The custom resource definitions that Tenon runs on.

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::Value;
use tenon_model::Kind;

use crate::client::Client;
use crate::{paths, state};

/// A set of definitions.
#[derive(Clone, Copy, Debug)]
pub enum Definitions {
    /// NodePool, NodeClaim and KWOKNodeClass, for a cluster that has none from Karpenter.
    Karpenter,
    /// NodePoolPolicy and NodePoolState.
    Tenon,
}

/// A source file. Its other entry, `parts`, only holds anchors.
#[derive(Deserialize)]
struct Source {
    definitions: Vec<Value>,
}

impl Definitions {
    /// The definitions as YAML documents, each after a `---` line.
    pub fn to_yaml(self) -> anyhow::Result<String> {
        let source: Source = serde_saphyr::from_str(match self {
            Self::Karpenter => include_str!("../crds/karpenter.yaml"),
            Self::Tenon => include_str!("../crds/tenon.yaml"),
        })?;
        Ok(format!("---\n{}", serde_saphyr::to_string_multiple(&source.definitions)?))
    }
}

/// Fails, saying what to do, unless the cluster serves every resource that the loop needs.
pub(crate) async fn require_installed(client: &Client) -> anyhow::Result<()> {
    let mut missing = Vec::new();
    for path in
        [Kind::Pool, Kind::Claim, Kind::NodeClass].map(paths::collection).into_iter().chain([state::PATH.into()])
    {
        match client.get(&format!("{path}?limit=1")).await {
            Ok(_) => {}
            Err(error) if error.code() == Some(404) => missing.push(path),
            Err(error) => return Err(error).with_context(|| format!("cannot list {path}")),
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let flag = if missing == [state::PATH] { " --only-tenon" } else { "" };
    bail!(
        "the cluster does not serve {}. Install the definitions with: \
         tenon crds{flag} | kubectl apply --server-side -f -",
        missing.join(", ")
    )
}
