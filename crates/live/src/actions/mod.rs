//! Carries out the loop's actions, many at once, and reports how each ended.

mod machines;
mod merge;
mod occupants;
mod placeholders;
mod pods;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tenon_control::{Action, Answer, Event, Outcome, Ticket};
use tenon_metrics::Metrics;
use tenon_model::{Catalog, Cluster, Key, Kind, Name, Plan, Request};
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;

pub use self::machines::try_claim;
pub use self::placeholders::PLACEHOLDER_CLASS;
pub(crate) use self::pods::delete_gated_pod;
pub use self::pods::{lift_gate, readopt};
use crate::client::{ApiError, Client};
use crate::decode::SharedDecoder;
use crate::driver::{Inbox, Message};
use crate::provider::Provider;
use crate::state;
use crate::webhook::Webhook;

/// Writes to pods have a limit of their own, so that a burst of evictions holds up no launch, and the reverse.
const POD_WRITES_AT_ONCE: usize = 32;
const OTHER_WRITES_AT_ONCE: usize = 16;
/// A take-over stamps every claim, and a changed template marks them all. A new node must not wait behind that.
const BOOKKEEPING_AT_ONCE: usize = 4;
/// Each listing may have the API server read every pod of the cluster.
const LISTINGS_AT_ONCE: usize = 4;

pub(crate) struct Executor {
    pub(crate) api: Api,
    pub(crate) provider: Box<dyn Provider>,
    /// A dry run has no webhook, and plans as if the API server reached it.
    pub(crate) webhook: Option<Arc<Webhook>>,
    pub(crate) placeholder_image: Name,
    pub(crate) inbox: Inbox,
    pub(crate) metrics: Metrics,
    pub(crate) write_limits: WriteLimits,
    pub(crate) releases: Releases,
}

/// The writes to Kubernetes objects.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: Client,
    pub(crate) decoder: SharedDecoder,
}

impl Api {
    fn new(client: Client) -> Self {
        Self { client, decoder: SharedDecoder::new() }
    }
}

/// Bounds the requests that are under way.
#[derive(Clone)]
pub(crate) struct WriteLimits {
    pods: Arc<Semaphore>,
    others: Arc<Semaphore>,
    bookkeeping: Arc<Semaphore>,
    listings: Arc<Semaphore>,
}

impl WriteLimits {
    pub(crate) fn new() -> Self {
        let [pods, others, bookkeeping, listings] =
            [POD_WRITES_AT_ONCE, OTHER_WRITES_AT_ONCE, BOOKKEEPING_AT_ONCE, LISTINGS_AT_ONCE]
                .map(|width| Arc::new(Semaphore::new(width)));
        Self { pods, others, bookkeeping, listings }
    }

    /// Whether nothing but bookkeeping is written just now.
    pub(crate) fn are_idle(&self) -> bool {
        self.pods.available_permits() + self.others.available_permits() == POD_WRITES_AT_ONCE + OTHER_WRITES_AT_ONCE
    }

    fn of(&self, action: &Action, cluster: &Cluster) -> Option<Arc<Semaphore>> {
        let is_settled =
            |name: &Name| cluster.claims().get(name).is_some_and(|it| it.is("Initialized") && it.deleted_at.is_none());
        match action {
            Action::Rank(..) => Some(self.bookkeeping.clone()),
            Action::EditClaim(claim, _) if is_settled(&claim.key.name) => Some(self.bookkeeping.clone()),
            Action::Plan { .. } | Action::ProbeWebhook => None,
            // A cloud batches these, and has limits of its own.
            Action::Launch(_) | Action::Terminate(_) | Action::ListInstances | Action::Collect(_) => None,
            Action::ListPods(_) => Some(self.listings.clone()),
            Action::Evict(_) | Action::Nominate(..) | Action::Tolerate(..) | Action::LiftGate(_) => {
                Some(self.pods.clone())
            }
            Action::Withdraw(..) | Action::TryTolerating(..) | Action::DeleteGatedPod(_) => Some(self.pods.clone()),
            Action::Release(..) | Action::Readopt(..) | Action::DeletePod(..) => Some(self.pods.clone()),
            Action::CreatePlaceholder { .. } | Action::DeletePlaceholder(_) => Some(self.pods.clone()),
            _ => Some(self.others.clone()),
        }
    }
}

/// Keeps each pod's releases and readoptions in order. A readoption that came first would find nothing to undo.
#[derive(Default)]
pub(crate) struct Releases(BTreeMap<Key, oneshot::Receiver<()>>);

impl Releases {
    /// What the action waits for, and what it holds until it has ended.
    fn queue(&mut self, action: &Action) -> (Option<oneshot::Receiver<()>>, Option<oneshot::Sender<()>>) {
        let (Action::Release(pod, _) | Action::Readopt(pod, _)) = action else { return (None, None) };
        self.0.retain(|_, ended| ended.try_recv() == Err(TryRecvError::Empty));
        let (running, ended) = oneshot::channel();
        (self.0.insert(pod.key.clone(), ended), Some(running))
    }
}

impl Executor {
    /// Starts an action. Its outcome reaches the inbox, whatever becomes of it.
    pub(crate) fn start(&mut self, ticket: Ticket, action: Action, cluster: &Cluster) {
        let (semaphore, (earlier, running)) = (self.write_limits.of(&action, cluster), self.releases.queue(&action));
        let (name, object) = describe(&action);
        let (work, inbox, metrics) = (self.work(action, cluster), self.inbox.clone(), self.metrics.clone());
        metrics.started(name);
        tokio::spawn(async move {
            if let Some(ended) = earlier {
                let _ = ended.await;
            }
            let permit = match &semaphore {
                Some(semaphore) => semaphore.acquire().await.ok(),
                None => None,
            };
            let started = Instant::now();
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Outcome::Failed("an internal error".into()));
            drop((permit, running));
            metrics.finished(name, &outcome, started.elapsed());
            let (result, cause) = summarize(&outcome);
            tracing::debug!(
                action = name,
                object,
                result,
                cause,
                millis = started.elapsed().as_millis() as u64,
                "acted"
            );
            inbox.send(Message::Event(Event::Finished(ticket, outcome))).await;
        });
    }

    fn work(&self, action: Action, cluster: &Cluster) -> BoxFuture<'static, Outcome<Answer>> {
        let api = self.api.clone();
        match action {
            Action::Plan { cluster, catalog, request } => plan(cluster, catalog, *request).map(Outcome::packed).boxed(),
            Action::CreateClaim { claim, pool } => request(async move { api.create_claim(&claim, &pool).await }),
            Action::TryClaim(claim, pool) => request(async move { api.try_claim(&claim, &pool).await }),
            Action::EditClaim(target, edit) => request(async move { api.edit_claim(&target, &edit).await }),
            Action::DeleteClaim(target) => request(async move { api.delete(Kind::Claim, &target).await }),
            Action::EditNode(target, edit) => request(async move { api.edit_node(&target, &edit).await }),
            Action::DeleteNode(target) => request(async move { api.delete(Kind::Node, &target).await }),
            Action::Launch(claim) => self.provider.launch(claim, cluster).map(Outcome::packed).boxed(),
            Action::Terminate(claim) => self.provider.terminate(claim).map(Outcome::packed).boxed(),
            Action::ListPods(node) => request(async move { api.list_pods(&node).await }),
            Action::ListInstances => self.provider.list(cluster).map(Outcome::packed).boxed(),
            Action::Collect(provider_id) => self.provider.collect(provider_id).map(Outcome::packed).boxed(),
            Action::EditPool(target, edit) => request(async move { api.edit_pool(&target, &edit).await }),
            Action::DeletePod(pod, grace) => request(async move { api.delete_pod(&pod, Some(grace)).await }),
            Action::Evict(pod) => request(async move { api.evict(&pod).await }),
            Action::Release(pod, hash) => request(async move { api.release(&pod, &hash).await }),
            Action::Readopt(pod, hash) => request(async move { api.readopt(&pod, &hash).await }),
            Action::CreatePlaceholder { pod, node, requests } => {
                let image = self.placeholder_image.clone();
                request(async move { api.create_placeholder(&pod, &node, &requests, &image).await })
            }
            Action::DeletePlaceholder(pod) => request(async move { api.delete_pod(&pod, None).await }),
            Action::Nominate(pod, node) => request(async move { api.nominate(&pod, &node).await }),
            Action::Tolerate(pod, taint) => request(async move { api.tolerate(&pod, &taint, "").await }),
            Action::TryTolerating(pod, taint) => {
                request(async move { api.tolerate(&pod, &taint, "?dryRun=All").await })
            }
            Action::Rank(pod, rank) => request(async move { api.rank(&pod, rank).await }),
            Action::Withdraw(pod, node) => request(async move { api.withdraw(&pod, &node).await }),
            Action::DeleteGatedPod(pod) => request(async move { delete_gated_pod(&api.client, &pod).await }),
            Action::LiftGate(pod) => request(async move { api.lift_gate(&pod).await }),
            Action::ProbeWebhook => match self.webhook.clone() {
                Some(webhook) => async move { webhook.probe().await.packed() }.boxed(),
                None => async { Outcome::Done(()).packed() }.boxed(),
            },
            Action::SaveState(pool, state) => {
                request(async move { state::save(&api.client, &pool, &state).await.map(Outcome::Done) })
            }
        }
    }
}

fn request<T: Into<Answer> + 'static>(
    work: impl Future<Output = Result<Outcome<T>, ApiError>> + Send + 'static,
) -> BoxFuture<'static, Outcome<Answer>> {
    settle(work).map(Outcome::packed).boxed()
}

/// The outcome of requests, of which the last may have failed.
pub(crate) fn settle<T: 'static>(
    work: impl Future<Output = Result<Outcome<T>, ApiError>> + Send + 'static,
) -> BoxFuture<'static, Outcome<T>> {
    let classify = |error: ApiError| {
        if error.is_final() { Outcome::Refused(error.to_string()) } else { Outcome::Failed(error.to_string()) }
    };
    work.map(move |result| result.unwrap_or_else(classify)).boxed()
}

async fn plan(cluster: Box<Cluster>, catalog: Arc<Catalog>, request: Request) -> Outcome<Box<Plan>> {
    match tokio::task::spawn_blocking(move || tenon_planner::plan(&cluster, &catalog, &request)).await {
        Ok(plan) => Outcome::Done(Box::new(plan)),
        Err(error) => Outcome::Failed(format!("the planner stopped: {error}")),
    }
}

fn describe(action: &Action) -> (&'static str, Option<String>) {
    let (name, object) = match action {
        Action::Plan { request, .. } if request.consolidate => return ("PlanConsolidation", None),
        Action::Plan { .. } => return ("PlanProvisioning", None),
        Action::ProbeWebhook => return ("ProbeWebhook", None),
        Action::ListPods(node) => ("ListPods", node.to_string()),
        Action::ListInstances => return ("ListInstances", None),
        Action::Collect(provider_id) => ("Collect", provider_id.to_string()),
        Action::EditPool(pool, _) => ("EditPool", pool.key.to_string()),
        Action::DeletePod(pod, _) => ("DeletePod", pod.key.to_string()),
        Action::CreateClaim { claim, .. } => ("CreateClaim", claim.name.to_string()),
        Action::TryClaim(_, pool) => ("TryClaim", pool.name.to_string()),
        Action::EditClaim(target, _) => ("EditClaim", target.key.to_string()),
        Action::DeleteClaim(target) => ("DeleteClaim", target.key.to_string()),
        Action::EditNode(target, _) => ("EditNode", target.key.to_string()),
        Action::DeleteNode(target) => ("DeleteNode", target.key.to_string()),
        Action::Launch(claim) => ("Launch", claim.name.to_string()),
        Action::Terminate(claim) => ("Terminate", claim.name.to_string()),
        Action::Evict(pod) => ("Evict", pod.key.to_string()),
        Action::Release(pod, _) => ("Release", pod.key.to_string()),
        Action::Readopt(pod, _) => ("Readopt", pod.key.to_string()),
        Action::CreatePlaceholder { pod, .. } => ("CreatePlaceholder", pod.to_string()),
        Action::DeletePlaceholder(pod) => ("DeletePlaceholder", pod.key.to_string()),
        Action::Nominate(pod, _) => ("Nominate", pod.key.to_string()),
        Action::Tolerate(pod, _) => ("Tolerate", pod.key.to_string()),
        Action::TryTolerating(pod, _) => ("TryTolerating", pod.key.to_string()),
        Action::Rank(pod, _) => ("Rank", pod.key.to_string()),
        Action::Withdraw(pod, _) => ("Withdraw", pod.key.to_string()),
        Action::DeleteGatedPod(pod) => ("DeleteGatedPod", pod.key.to_string()),
        Action::LiftGate(pod) => ("LiftGate", pod.key.to_string()),
        Action::SaveState(pool, _) => ("SaveState", pool.name.to_string()),
    };
    (name, Some(object))
}

fn summarize(outcome: &Outcome<Answer>) -> (&'static str, Option<&str>) {
    match outcome {
        Outcome::Gone => ("Gone", None),
        Outcome::Blocked(cause) => ("Blocked", Some(cause)),
        Outcome::Refused(cause) => ("Refused", Some(cause)),
        Outcome::Failed(cause) => ("Failed", Some(cause)),
        _ => ("Done", None),
    }
}

#[cfg(test)]
mod tests {
    use tenon_control::Target;

    use super::*;

    #[test]
    fn a_readoption_waits_for_the_release_of_its_own_pod_alone() {
        let pod = |name: &str| Target { key: Key::new("apps", name), uid: name.into() };
        let mut releases = Releases::default();
        let (_, releasing) = releases.queue(&Action::Release(pod("a"), "5d9".into()));

        assert!(releases.queue(&Action::Readopt(pod("b"), "5d9".into())).0.is_none());
        let mut release = releases.queue(&Action::Readopt(pod("a"), "5d9".into())).0.unwrap();

        assert_eq!(release.try_recv(), Err(TryRecvError::Empty));
        drop(releasing);
        assert_eq!(release.try_recv(), Err(TryRecvError::Closed));
    }
}
