//! Stopping voluntary disruption, and going on.
//!
//! A pause is an object of its own rather than a field of a policy, so a tool that enforces manifests does not undo it.

use anyhow::{Context, bail};
use serde_json::{Value, json};
use tenon_control::PAUSE;
use tenon_live::{Client, Program, autoscaler_leases, paths, unless_absent};

use crate::json::{find, text};

const REASON: &str = "tenon.sh/reason";

/// A pause that is in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    /// When it began, in RFC 3339.
    pub since: String,
    /// What the operator gave as its reason.
    pub reason: Option<String>,
}

impl std::fmt::Display for Pause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "since {}", self.since)?;
        self.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

/// Begins a pause. If there is one already, that stays and is returned.
pub async fn pause(client: &Client, reason: Option<&str>) -> anyhow::Result<Option<Pause>> {
    let annotations = reason.map(|reason| json!({REASON: reason}));
    let metadata = json!({"name": PAUSE, "annotations": annotations});
    let object = json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePoolState", "metadata": metadata});
    match client.post(paths::STATES, &object).await {
        Ok(_) => Ok(None),
        Err(error) if error.code() == Some(409) => {
            current(client).await?.context("someone ended a pause at the same moment; run this again").map(Some)
        }
        Err(error) if error.code() == Some(404) => {
            bail!("the cluster does not serve NodePoolState, so no Tenon runs on it")
        }
        Err(error) => Err(error).context("cannot record the pause"),
    }
}

/// Ends the pause, and returns it if there was one.
pub async fn resume(client: &Client) -> anyhow::Result<Option<Pause>> {
    let pause = current(client).await?;
    unless_absent(client.delete(&path(), None).await).context("cannot end the pause")?;
    Ok(pause)
}

/// The pause that is in force.
pub async fn current(client: &Client) -> anyhow::Result<Option<Pause>> {
    let read = |object: Value| Pause {
        since: text(&object["metadata"]["creationTimestamp"]).to_owned(),
        reason: object["metadata"]["annotations"][REASON].as_str().map(str::to_owned),
    };
    Ok(find(client, &path()).await?.map(read))
}

/// Says so if the autoscaler at work is one that a pause does not stop. Reading Leases is not a right that it needs.
pub async fn caveat(client: &Client) -> Option<String> {
    let leases = autoscaler_leases(client).await.ok()?;
    let karpenter = leases.iter().find(|lease| lease.is_active && lease.program == Program::Karpenter)?;
    Some(format!("Karpenter leads on the Lease {}, and a pause does not stop Karpenter", karpenter.lease))
}

fn path() -> String {
    format!("{}/{PAUSE}", paths::STATES)
}
