//! Writes to Nodes, NodeClaims and NodePools.

use serde_json::Value;
use tenon_control::{ClaimEdit, NodeEdit, Outcome, PoolEdit, Target};
use tenon_model::{Claim, Key, Kind, NodePool, Object, Timestamp};

use super::{Api, merge};
use crate::client::{ApiError, Client, Patch, unless_absent, unless_present};
use crate::{encode, paths};

/// How often an edit starts over because someone else wrote first.
const CONFLICT_RETRIES: u32 = 5;

/// Makes the merge patch, if one is needed, for the object as it is stored.
type Merge<'a> = &'a (dyn Fn(&Value) -> Option<Value> + Sync);

impl Api {
    pub(super) async fn create_claim(&self, claim: &Claim, pool: &NodePool) -> Result<Outcome<Object>, ApiError> {
        let json = match self.client.post(&paths::collection(Kind::Claim), &encode::claim(claim, pool)).await {
            Err(error) if error.code() == Some(409) => {
                self.client.get(&paths::object(Kind::Claim, &Key::new("", claim.name.clone()))).await?
            }
            reply => reply?,
        };
        Ok(self.stored(Kind::Claim, &json))
    }

    pub(super) async fn try_claim(&self, claim: &Claim, pool: &NodePool) -> Result<Outcome, ApiError> {
        try_claim(&self.client, claim, pool).await.map(Outcome::Done)
    }

    pub(super) async fn edit_claim(&self, target: &Target, edit: &ClaimEdit) -> Result<Outcome<Object>, ApiError> {
        let metadata = |claim: &Value| merge::claim_metadata(claim, edit);
        let status = |claim: &Value| merge::claim_status(claim, edit, Timestamp::now());
        self.edit(Kind::Claim, target, &[("", &metadata), ("/status", &status)]).await
    }

    pub(super) async fn edit_pool(&self, target: &Target, edit: &PoolEdit) -> Result<Outcome, ApiError> {
        let metadata = |pool: &Value| merge::pool_metadata(pool, edit);
        let status = |pool: &Value| merge::pool_status(pool, edit, Timestamp::now());
        Ok(self
            .edit(Kind::Pool, target, &[("", &metadata), ("/status", &status)])
            .await?
            .and_then(|_| Outcome::Done(())))
    }

    pub(super) async fn edit_node(&self, target: &Target, edit: &NodeEdit) -> Result<Outcome<Object>, ApiError> {
        self.edit(Kind::Node, target, &[("", &|node| merge::node(node, edit))]).await
    }

    pub(super) async fn delete(&self, kind: Kind, target: &Target) -> Result<Outcome<Object>, ApiError> {
        let json = match self.client.delete(&paths::object(kind, &target.key), Some(&target.uid)).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => return Ok(Outcome::Gone),
            reply => reply?,
        };
        Ok(if has_finalizers(&serde_json::from_str(&json)?) { self.stored(kind, &json) } else { Outcome::Gone })
    }

    /// Patches each subresource in turn.
    pub(super) async fn edit(
        &self,
        kind: Kind,
        target: &Target,
        parts: &[(&str, Merge<'_>)],
    ) -> Result<Outcome<Object>, ApiError> {
        for _ in 0..CONFLICT_RETRIES {
            match self.try_edit(kind, target, parts).await {
                Err(error) if error.code() == Some(409) => {}
                result => return result,
            }
        }
        self.try_edit(kind, target, parts).await
    }

    async fn try_edit(
        &self,
        kind: Kind,
        target: &Target,
        parts: &[(&str, Merge<'_>)],
    ) -> Result<Outcome<Object>, ApiError> {
        let path = paths::object(kind, &target.key);
        // The model drops fields that a rewritten list must keep, so the stored object is read anew.
        let Some(mut json) = self.client.find(&path).await? else { return Ok(Outcome::Gone) };
        for (subresource, merge) in parts {
            let object: Value = serde_json::from_str(&json)?;
            if object["metadata"]["uid"] != *target.uid {
                return Ok(Outcome::Gone);
            }
            let Some(mut patch) = merge(&object) else { continue };
            patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
            let releases = object["metadata"]["deletionTimestamp"].is_string()
                && patch["metadata"]["finalizers"].is_array()
                && !has_finalizers(&patch);
            match unless_absent(self.client.patch(&format!("{path}{subresource}"), Patch::Merge, &patch).await)? {
                Some(reply) if !releases => json = reply,
                _ => return Ok(Outcome::Gone),
            }
        }
        Ok(self.stored(kind, &json))
    }

    fn stored(&self, kind: Kind, json: &str) -> Outcome<Object> {
        self.decoder.decode(kind, json).map_or_else(|error| Outcome::Failed(error.to_string()), Outcome::Done)
    }
}

/// Creates the claim as a dry run.
pub async fn try_claim(client: &Client, claim: &Claim, pool: &NodePool) -> Result<(), ApiError> {
    let path = format!("{}?dryRun=All", paths::collection(Kind::Claim));
    unless_present(client.post(&path, &encode::claim(claim, pool)).await)
}

fn has_finalizers(object: &Value) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty())
}
