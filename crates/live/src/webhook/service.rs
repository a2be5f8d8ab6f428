//! The webhook in a pod. Only the leader knows the slots, so the Service selects a label that only its pod has.

use anyhow::Context;
use serde_json::{Value, json};
use tenon_model::{Key, Kind, Name, Timestamp};

use super::authority::Authority;
use crate::client::{ApiError, Client, Patch, unless_absent};
use crate::paths;
use crate::watch::key_of;

/// The label of the leader's pod, with the value `true`.
pub const LEADER_LABEL: &str = "tenon.sh/leader";

pub(super) struct Service {
    pub(super) namespace: Name,
    /// The name of the Service and of the Secret.
    pub(super) name: Name,
    pub(super) pod: Name,
}

impl Service {
    /// The name that the API server expects in the certificate.
    pub(super) fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// Makes this pod the only one that is selected.
    pub(super) async fn join(&self, client: &Client) -> Result<(), ApiError> {
        let selected = self.selected(client).await?;
        if !selected.contains(&self.pod) {
            self.label(client, &self.pod, "true".into()).await?;
        }
        for other in selected.iter().filter(|pod| **pod != self.pod) {
            unless_absent(self.label(client, other, Value::Null).await)?;
        }
        Ok(())
    }

    /// Drops the label that this pod may have from an earlier term.
    pub(super) async fn leave(&self, client: &Client) -> Result<(), ApiError> {
        if self.selected(client).await?.contains(&self.pod) {
            self.label(client, &self.pod, Value::Null).await?;
        }
        Ok(())
    }

    /// The authority in the Secret, where a new one is put if there is none or it is near its end.
    pub(super) async fn authority(&self, client: &Client, now: Timestamp) -> anyhow::Result<Authority> {
        let path = format!("/api/v1/namespaces/{}/secrets/{}", self.namespace, self.name);
        let secret = client.find(&path).await.context("cannot read the webhook's Secret")?;
        let secret: Value = secret.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        let authority = match Authority::read(&secret["data"]) {
            Some(stored) if !stored.is_due(now) => return Ok(stored),
            stored => Authority::succeed(stored.as_ref(), now)?,
        };
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.name}, "data": authority.data()});
        client.patch(&path, Patch::Apply, &secret).await.context("cannot write the webhook's Secret")?;
        Ok(authority)
    }

    async fn selected(&self, client: &Client) -> Result<Vec<Name>, ApiError> {
        let mut pods = Vec::new();
        let path = format!("/api/v1/namespaces/{}/pods?labelSelector={LEADER_LABEL}", self.namespace);
        client.list(&path, |json| pods.push(key_of(json).name)).await?;
        Ok(pods)
    }

    async fn label(&self, client: &Client, pod: &Name, value: Value) -> Result<String, ApiError> {
        let path = paths::object(Kind::Pod, &Key::new(self.namespace.clone(), pod.clone()));
        client.patch(&path, Patch::Merge, &json!({"metadata": {"labels": {LEADER_LABEL: value}}})).await
    }
}
