//! Writes to pods. They are many, so each is one request where it can be.

use serde_json::{Value, json};
use tenon_control::{Outcome, Target};
use tenon_model::{Kind, Object, SignedDuration, Taint, keys};

use super::{Api, merge};
use crate::client::{ApiError, Client, Patch};
use crate::{encode, paths};

/// Removes Tenon's scheduling gate from a pod.
pub async fn lift_gate(client: &Client, pod: &Target) -> Result<Outcome, ApiError> {
    Api::new(client.clone()).lift_gate(pod).await
}

/// Deletes a pod that has Tenon's gate, and so has never run: `Done`. It is `Gone` if the pod or its gate is, and
/// `Refused` if nothing would make the pod again.
pub(crate) async fn delete_gated_pod(client: &Client, pod: &Target) -> Result<Outcome, ApiError> {
    let path = paths::object(Kind::Pod, &pod.key);
    let stored: Value = client.find(&path).await?.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let has =
        |list: &Value, field: &str, value: Value| list.as_array().into_iter().flatten().any(|it| it[field] == value);
    let metadata = &stored["metadata"];
    if metadata["uid"] != *pod.uid || !has(&stored["spec"]["schedulingGates"], "name", keys::STEERING_GATE.into()) {
        return Ok(Outcome::Gone);
    }
    if !has(&metadata["ownerReferences"], "controller", true.into()) {
        return Ok(Outcome::Refused("it has no controller".to_owned()));
    }
    // Any later version may have lost the gate, and run.
    let unchanged = json!({"preconditions": {"uid": *pod.uid, "resourceVersion": metadata["resourceVersion"]}});
    client.delete_with(&path, &unchanged).await.map(|_| Outcome::Done(()))
}

/// Hands a released pod, which had this `pod-template-hash`, back to its ReplicaSet.
pub async fn readopt(client: &Client, pod: &Target, hash: &str) -> Result<Outcome, ApiError> {
    Api::new(client.clone()).readopt(pod, hash).await
}

impl Api {
    pub(super) async fn delete_pod(&self, pod: &Target, grace: Option<SignedDuration>) -> Result<Outcome, ApiError> {
        let options = json!({"preconditions": {"uid": *pod.uid}, "gracePeriodSeconds": grace.map(|it| it.as_secs())});
        match self.client.delete_with(&paths::object(Kind::Pod, &pod.key), &options).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(Outcome::Gone),
            reply => reply.map(|_| Outcome::Done(())),
        }
    }

    pub(super) async fn evict(&self, pod: &Target) -> Result<Outcome, ApiError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.key.namespace, "name": pod.key.name},
            "deleteOptions": {"preconditions": {"uid": *pod.uid}},
        });
        match self.client.post(&format!("{}/eviction", paths::object(Kind::Pod, &pod.key)), &eviction).await {
            Ok(_) => Ok(Outcome::Done(())),
            Err(error) if is_budget_refusal(&error) => Ok(Outcome::Blocked(error.to_string())),
            // A conflict is a failed precondition, or else a budget that others kept writing to.
            Err(error) => self.explain(pod, error, |_| false).await,
        }
    }

    pub(super) async fn release(&self, pod: &Target, hash: &str) -> Result<Outcome, ApiError> {
        Ok(self.edit(Kind::Pod, pod, &[("", &|pod| merge::release(pod, hash))]).await?.and_then(
            |stored| match stored {
                Object::Pod(pod) if pod.released_from().is_some() => Outcome::Done(()),
                _ => Outcome::Refused(format!("no ReplicaSet of revision {hash} controls the pod")),
            },
        ))
    }

    pub(super) async fn readopt(&self, pod: &Target, hash: &str) -> Result<Outcome, ApiError> {
        Ok(self.edit(Kind::Pod, pod, &[("", &|pod| merge::readopt(pod, hash))]).await?.and_then(|_| Outcome::Done(())))
    }

    pub(super) async fn rank(&self, pod: &Target, rank: Option<i32>) -> Result<Outcome, ApiError> {
        Ok(self.edit(Kind::Pod, pod, &[("", &|pod| merge::rank(pod, rank))]).await?.and_then(|_| Outcome::Done(())))
    }

    pub(super) async fn nominate(&self, pod: &Target, node: &str) -> Result<Outcome, ApiError> {
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": *pod.uid},
            {"op": "test", "path": "/spec/nodeName", "value": null},
            {"op": "test", "path": "/status/nominatedNodeName", "value": null},
            {"op": "add", "path": "/status/nominatedNodeName", "value": node},
        ]);
        let has_node =
            |pod: &Value| pod["spec"]["nodeName"].is_string() || pod["status"]["nominatedNodeName"].is_string();
        let path = format!("{}/status", paths::object(Kind::Pod, &pod.key));
        match self.client.patch(&path, Patch::Operations, &operations).await {
            Ok(_) => Ok(Outcome::Done(())),
            Err(error) => self.explain(pod, error, has_node).await,
        }
    }

    pub(super) async fn withdraw(&self, pod: &Target, node: &str) -> Result<Outcome, ApiError> {
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": *pod.uid},
            {"op": "test", "path": "/spec/nodeName", "value": null},
            {"op": "test", "path": "/status/nominatedNodeName", "value": node},
            {"op": "remove", "path": "/status/nominatedNodeName"},
        ]);
        let path = format!("{}/status", paths::object(Kind::Pod, &pod.key));
        match self.client.patch(&path, Patch::Operations, &operations).await {
            Ok(_) => Ok(Outcome::Done(())),
            Err(error) => self.explain(pod, error, |pod| pod["status"]["nominatedNodeName"] != node).await,
        }
    }

    pub(super) async fn tolerate(&self, pod: &Target, taint: &Taint, query: &str) -> Result<Outcome, ApiError> {
        let mut toleration = encode::taint(taint);
        toleration["operator"] = "Equal".into();
        let same_pod = json!({"op": "test", "path": "/metadata/uid", "value": *pod.uid});
        let append = json!({"op": "add", "path": "/spec/tolerations/-", "value": toleration});
        let path = paths::object(Kind::Pod, &pod.key) + query;
        let reply = self.client.patch(&path, Patch::Operations, &json!([same_pod, append])).await;
        // Admission gives every pod some tolerations, unless that plugin is off.
        if reply.as_ref().is_err_and(|error| error.code() == Some(422)) {
            let has_none = json!({"op": "test", "path": "/spec/tolerations", "value": null});
            let begin = json!({"op": "add", "path": "/spec/tolerations", "value": [toleration]});
            if self.client.patch(&path, Patch::Operations, &json!([same_pod, has_none, begin])).await.is_ok() {
                return Ok(Outcome::Done(()));
            }
        }
        match reply {
            Ok(_) => Ok(Outcome::Done(())),
            Err(error) => self.explain(pod, error, |_| false).await,
        }
    }

    pub(super) async fn lift_gate(&self, pod: &Target) -> Result<Outcome, ApiError> {
        let patch = json!({
            "metadata": {"uid": *pod.uid},
            "spec": {"schedulingGates": [{"$patch": "delete", "name": keys::STEERING_GATE}]},
        });
        match self.client.patch(&paths::object(Kind::Pod, &pod.key), Patch::Strategic, &patch).await {
            Ok(_) => Ok(Outcome::Done(())),
            Err(error) => self.explain(pod, error, |pod| pod["spec"]["schedulingGates"].is_null()).await,
        }
    }

    /// Tells a pod that is gone, or that no longer needs the write, from a real rejection.
    async fn explain(
        &self,
        pod: &Target,
        error: ApiError,
        is_settled: impl Fn(&Value) -> bool,
    ) -> Result<Outcome, ApiError> {
        if !matches!(error.code(), Some(404 | 409 | 422)) {
            return Err(error);
        }
        let stored = self.client.find(&paths::object(Kind::Pod, &pod.key)).await?;
        match stored.as_deref().map(serde_json::from_str::<Value>).transpose()? {
            Some(stored) if stored["metadata"]["uid"] == *pod.uid => {
                is_settled(&stored).then_some(Outcome::Done(())).ok_or(error)
            }
            _ => Ok(Outcome::Gone),
        }
    }
}

/// A 429 that does not name a budget is throttling; the 500 is for a pod that several budgets select.
fn is_budget_refusal(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { code: 429 | 500, message }
        if message.contains("disruption budget") || message.contains("more than one PodDisruptionBudget"))
}
