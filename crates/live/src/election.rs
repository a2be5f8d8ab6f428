//! Leader election by a Lease, in client-go's protocol, so that Tenon and Karpenter can contend for one.
//!
//! Every write names the `resourceVersion` that it replaces. Times in the Lease are written for people: a candidate
//! counts on its own clock how long the Lease has stood still.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_model::{Key, Timestamp};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::client::{ApiError, Client};
use crate::health::Readiness;
use crate::leadership::{Leadership, Tenure};
use crate::leases;

/// The name of Karpenter's Lease.
pub const DEFAULT_LEASE: &str = "karpenter-leader-election";
/// Tenon's Lease beside a Karpenter, which keeps its own.
pub const BESIDE_LEASE: &str = "tenon-leader-election";
/// How Tenon's holder identities begin.
pub(crate) const IDENTITY_PREFIX: &str = "tenon_";

const LEASE_SECONDS: u64 = 15;
/// A leader stops this long after it sent its last successful renewal, well before another may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// A holder that is alive renews within this time.
pub(crate) const RENEWAL_SHOWS: Duration = Duration::from_secs(3);
const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Lease {
    pub(crate) metadata: Metadata,
    pub(crate) spec: Spec,
    /// The whole object, since a write replaces the fields of others too.
    #[serde(skip)]
    stored: Value,
}

impl Lease {
    fn read(json: &str) -> serde_json::Result<Self> {
        Ok(Self { stored: serde_json::from_str(json)?, ..serde_json::from_str(json)? })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) holder_identity: String,
    pub(crate) lease_duration_seconds: u32,
    acquire_time: Option<Timestamp>,
    pub(crate) renew_time: Option<Timestamp>,
    lease_transitions: u32,
}

/// What a candidate has seen of the Lease.
#[derive(Default)]
struct Vigil {
    seen: Option<Spec>,
    held_until: Option<Instant>,
}

impl Vigil {
    /// Takes in a look at the Lease, and says whether it may be taken.
    fn is_free(&mut self, spec: Option<&Spec>, identity: &str, now: Instant) -> bool {
        // One that was deleted may still have a holder who does not know.
        if let Some(spec) = spec.filter(|spec| self.seen.as_ref() != Some(spec)) {
            let patience = match &*spec.holder_identity {
                "" => Duration::ZERO,
                // The identity names a port that this process holds, so its predecessor is dead, unless it renews.
                holder if holder == identity && self.seen.is_none() => RENEWAL_SHOWS,
                _ => Duration::from_secs(spec.lease_duration_seconds.into()),
            };
            (self.seen, self.held_until) = (Some(spec.clone()), Some(now + patience));
        }
        self.held_until.is_none_or(|end| now >= end)
    }
}

pub(crate) struct Elector {
    client: Client,
    lease: Key,
    identity: String,
    tenure: watch::Sender<Tenure>,
}

impl Elector {
    pub(crate) fn new(client: Client, lease: Key, identity: String) -> (Self, Leadership) {
        let (tenure, leadership) = Leadership::with(Tenure::Vacant);
        (Self { client, lease, identity, tenure }, leadership)
    }

    /// Wins the Lease once the process is ready to act, renews it, and returns when it is lost.
    pub(crate) async fn hold(&self, readiness: Readiness) {
        let (mut lease, mut renewed) = self.acquire(readiness).await;
        tracing::info!(lease = %self.lease, identity = self.identity, "acquired the Lease");
        let mut next = renewed;
        let cause = loop {
            let deadline = renewed + RENEW_DEADLINE;
            self.tenure.send_replace(Tenure::Until(deadline));
            next = deadline.min(next + RENEW_INTERVAL);
            sleep_until(next).await;
            next = Instant::now();
            if next >= deadline {
                break "it could not be renewed in time";
            }
            match timeout_at(deadline.min(next + ATTEMPT_LIMIT), self.renew(&lease)).await {
                Ok(Ok(Some(newer))) => (lease, renewed) = (newer, next),
                Ok(Ok(None)) => break "it was taken or deleted",
                Ok(Err(error)) => tracing::warn!(lease = %self.lease, %error, "cannot renew the Lease"),
                Err(_) => tracing::warn!(lease = %self.lease, "the Lease's renewal got no answer"),
            }
        };
        self.tenure.send_replace(Tenure::Vacant);
        tracing::error!(lease = %self.lease, cause, "lost the Lease, and stands by");
    }

    /// Lets another start at once. [`Self::hold`] must have been dropped.
    pub(crate) async fn release(&self) {
        if self.tenure.send_replace(Tenure::Vacant) == Tenure::Vacant {
            return;
        }
        let vacate = async {
            loop {
                let is_own = |lease: &Lease| lease.spec.holder_identity == self.identity;
                let Some(lease) = self.read().await?.filter(is_own) else { return Ok(()) };
                // A renewal may still have been on its way.
                match self.write(&lease, json!({"holderIdentity": "", "leaseDurationSeconds": 1})).await {
                    Err(error) if error.code() == Some(409) => {}
                    written => return written.map(drop),
                }
            }
        };
        if let Err(error) = within_limit(vacate).await {
            tracing::warn!(lease = %self.lease, %error, "cannot release the Lease");
        }
    }

    /// Gives the Lease as it was won, and when that write was sent.
    async fn acquire(&self, readiness: Readiness) -> (Lease, Instant) {
        let (mut vigil, mut reported) = (Vigil::default(), String::new());
        loop {
            let started = Instant::now();
            let attempt = async {
                let lease = self.read().await?;
                let spec = lease.as_ref().map(|lease| &lease.spec);
                if vigil.is_free(spec, &self.identity, Instant::now()) && readiness.is_ready() {
                    return self.take(lease).await.map(Some);
                }
                let holder = spec.map_or("", |spec| &spec.holder_identity);
                if ![&*reported, "", &self.identity].contains(&holder) {
                    tracing::info!(lease = %self.lease, holder, "standing by while another holds the Lease");
                    holder.clone_into(&mut reported);
                }
                Ok(None)
            };
            let was_ready = readiness.is_ready();
            match within_limit(attempt).await {
                Ok(Some(lease)) => return (lease, started),
                Err(error) if error.code() != Some(409) => {
                    tracing::warn!(lease = %self.lease, %error, "cannot contend for the Lease");
                }
                _ => {}
            }
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                () = readiness.ready(), if !was_ready => {}
            }
        }
    }

    async fn take(&self, lease: Option<Lease>) -> Result<Lease, ApiError> {
        let is_handover = |lease: &Lease| u32::from(lease.spec.holder_identity != self.identity);
        let transitions = lease.as_ref().map_or(0, |lease| lease.spec.lease_transitions + is_handover(lease));
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "acquireTime": micro_time(),
            "renewTime": micro_time(),
            "leaseTransitions": transitions,
        });
        if let Some(lease) = lease {
            return self.write(&lease, spec).await;
        }
        self.client.ensure_namespace(&self.lease.namespace).await?;
        let metadata = json!({"name": self.lease.name});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        Ok(Lease::read(&self.client.post(&leases::collection(&self.lease.namespace), &lease).await?)?)
    }

    /// `None` if the Lease is no longer this process's.
    async fn renew(&self, held: &Lease) -> Result<Option<Lease>, ApiError> {
        match self.write(held, json!({"renewTime": micro_time()})).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            written => return written.map(Some),
        }
        // The conflict may be with a renewal of its own whose answer was lost.
        let term = |lease: &Lease| (lease.spec.holder_identity.clone(), lease.spec.acquire_time);
        let Some(stored) = self.read().await?.filter(|stored| term(stored) == term(held)) else { return Ok(None) };
        self.write(&stored, json!({"renewTime": micro_time()})).await.map(Some)
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        Ok(self.client.find(&self.path()).await?.as_deref().map(Lease::read).transpose()?)
    }

    /// The API server gives leader election a priority level of its own, but not if the request is a patch.
    async fn write(&self, over: &Lease, changes: Value) -> Result<Lease, ApiError> {
        let mut lease = over.stored.clone();
        changes.as_object().into_iter().flatten().for_each(|(field, value)| lease["spec"][field] = value.clone());
        Ok(Lease::read(&self.client.put(&self.path(), &lease).await?)?)
    }

    fn path(&self) -> String {
        format!("{}/{}", leases::collection(&self.lease.namespace), self.lease.name)
    }
}

async fn within_limit<T>(requests: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(ATTEMPT_LIMIT, requests).await.map_err(ApiError::unanswered)?
}

fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second at which the Lease may be taken. Its holder renews up to `renews_until`, by a clock far behind.
    fn free_at(holder: &str, renews_until: u64, deleted_at: u64) -> Option<u64> {
        let (mut vigil, start) = (Vigil::default(), Instant::now());
        (0..60).find(|&second| {
            let spec = Spec {
                holder_identity: holder.into(),
                lease_duration_seconds: 15,
                renew_time: Timestamp::from_second((second.min(renews_until) / 2) as i64).ok(),
                ..Spec::default()
            };
            vigil.is_free((second < deleted_at).then_some(&spec), "me", start + Duration::from_secs(second))
        })
    }

    #[test]
    fn a_lease_is_free_once_it_has_stood_still_for_its_duration_on_the_local_clock() {
        assert_eq!(free_at("other", 60, 60), None);
        assert_eq!(free_at("other", 10, 60), Some(25));
        assert_eq!(free_at("other", 60, 11), Some(25), "a deletion does not stop the holder");
        assert_eq!([free_at("", 0, 60), free_at("other", 0, 0)], [Some(0); 2]);
    }

    #[test]
    fn a_predecessor_is_not_waited_for_but_a_living_namesake_is() {
        assert_eq!(free_at("me", 0, 60), Some(3));
        assert_eq!(free_at("me", 10, 60), Some(25));
    }
}
