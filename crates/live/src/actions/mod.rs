//! Carries out the loop's actions, many at once, and reports how each ended.

mod machines;
mod merge;
mod pods;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tenon_control::{Action, Event, Outcome, Ticket};
use tenon_model::{Catalog, Cluster, Kind, Request};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::client::{ApiError, Client};
use crate::decode::SharedDecoder;
use crate::driver::{Inbox, Message};
use crate::provider::Provider;
use crate::state;
use crate::webhook::Webhook;

/// Pods have a lane of their own, so that a burst of evictions holds up no launch, and the reverse.
const POD_WRITES_AT_ONCE: usize = 32;
const OTHER_WRITES_AT_ONCE: usize = 16;

pub(crate) struct Executor {
    api: Api,
    provider: Box<dyn Provider>,
    webhook: Option<Arc<Webhook>>,
    inbox: Inbox,
    pod_lane: Arc<Semaphore>,
    other_lane: Arc<Semaphore>,
}

/// The writes to Kubernetes objects.
#[derive(Clone)]
struct Api {
    client: Client,
    decoder: SharedDecoder,
}

impl Executor {
    pub(crate) fn new(
        client: Client,
        decoder: SharedDecoder,
        provider: Box<dyn Provider>,
        webhook: Option<Webhook>,
        inbox: Inbox,
    ) -> Self {
        Self {
            api: Api { client, decoder },
            provider,
            webhook: webhook.map(Arc::new),
            inbox,
            pod_lane: Arc::new(Semaphore::new(POD_WRITES_AT_ONCE)),
            other_lane: Arc::new(Semaphore::new(OTHER_WRITES_AT_ONCE)),
        }
    }

    /// Lets the provider take up what an earlier process left.
    pub(crate) fn resume(&self, cluster: &Cluster) {
        self.provider.resume(cluster);
    }

    /// Starts an action. Its outcome reaches the inbox, whatever becomes of it.
    pub(crate) fn start(&self, ticket: Ticket, action: Action, cluster: &Cluster) {
        let lane = match action {
            Action::Plan { .. } | Action::ProbeWebhook => None,
            Action::Evict(_) | Action::Nominate(..) | Action::Tolerate(..) | Action::LiftGate(_) => {
                Some(self.pod_lane.clone())
            }
            _ => Some(self.other_lane.clone()),
        };
        let (name, object) = describe(&action);
        let (work, inbox) = (self.work(action, cluster), self.inbox.clone());
        tokio::spawn(async move {
            let permit = match &lane {
                Some(lane) => lane.acquire().await.ok(),
                None => None,
            };
            let started = Instant::now();
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Outcome::Failed("an internal error".into()));
            drop(permit);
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

    fn work(&self, action: Action, cluster: &Cluster) -> BoxFuture<'static, Outcome> {
        let api = self.api.clone();
        match action {
            Action::Plan { cluster, catalog, request } => plan(cluster, catalog, request).boxed(),
            Action::CreateClaim { claim, pool } => settle(async move { api.create_claim(&claim, &pool).await }),
            Action::EditClaim(target, edit) => settle(async move { api.edit_claim(&target, &edit).await }),
            Action::DeleteClaim(target) => settle(async move { api.delete(Kind::Claim, &target).await }),
            Action::EditNode(target, edit) => settle(async move { api.edit_node(&target, &edit).await }),
            Action::DeleteNode(target) => settle(async move { api.delete(Kind::Node, &target).await }),
            Action::Launch(claim) => self.provider.launch(claim, cluster),
            Action::Terminate(claim) => self.provider.terminate(claim),
            Action::Evict(pod) => settle(async move { api.evict(&pod).await }),
            Action::Nominate(pod, node) => settle(async move { api.nominate(&pod, &node).await }),
            Action::Tolerate(pod, taint) => settle(async move { api.tolerate(&pod, &taint).await }),
            Action::LiftGate(pod) => settle(async move { api.lift_gate(&pod).await }),
            Action::ProbeWebhook => match self.webhook.clone() {
                Some(webhook) => async move { webhook.probe().await }.boxed(),
                None => async { Outcome::Refused("steering is off".into()) }.boxed(),
            },
            Action::SaveState(pool, state) => {
                settle(async move { state::save(&api.client, &pool, &state).await.map(|()| Outcome::Done) })
            }
        }
    }
}

/// The outcome of requests, of which the last may have failed.
pub(crate) fn settle(
    work: impl Future<Output = Result<Outcome, ApiError>> + Send + 'static,
) -> BoxFuture<'static, Outcome> {
    let classify = |error: ApiError| {
        if error.is_final() { Outcome::Refused(error.to_string()) } else { Outcome::Failed(error.to_string()) }
    };
    work.map(move |result| result.unwrap_or_else(classify)).boxed()
}

async fn plan(cluster: Box<Cluster>, catalog: Arc<Catalog>, request: Request) -> Outcome {
    match tokio::task::spawn_blocking(move || tenon_planner::plan(&cluster, &catalog, &request)).await {
        Ok(plan) => Outcome::Planned(Box::new(plan)),
        Err(error) => Outcome::Failed(format!("the planner stopped: {error}")),
    }
}

fn describe(action: &Action) -> (&'static str, Option<String>) {
    let (name, object) = match action {
        Action::Plan { request, .. } if request.consolidate => return ("PlanConsolidation", None),
        Action::Plan { .. } => return ("PlanProvisioning", None),
        Action::ProbeWebhook => return ("ProbeWebhook", None),
        Action::CreateClaim { claim, .. } => ("CreateClaim", claim.name.to_string()),
        Action::EditClaim(target, _) => ("EditClaim", target.key.to_string()),
        Action::DeleteClaim(target) => ("DeleteClaim", target.key.to_string()),
        Action::EditNode(target, _) => ("EditNode", target.key.to_string()),
        Action::DeleteNode(target) => ("DeleteNode", target.key.to_string()),
        Action::Launch(claim) => ("Launch", claim.name.to_string()),
        Action::Terminate(claim) => ("Terminate", claim.name.to_string()),
        Action::Evict(pod) => ("Evict", pod.key.to_string()),
        Action::Nominate(pod, _) => ("Nominate", pod.key.to_string()),
        Action::Tolerate(pod, _) => ("Tolerate", pod.key.to_string()),
        Action::LiftGate(pod) => ("LiftGate", pod.key.to_string()),
        Action::SaveState(pool, _) => ("SaveState", pool.name.to_string()),
    };
    (name, Some(object))
}

fn summarize(outcome: &Outcome) -> (&'static str, Option<&str>) {
    match outcome {
        Outcome::Gone => ("Gone", None),
        Outcome::Blocked(cause) => ("Blocked", Some(cause)),
        Outcome::Refused(cause) => ("Refused", Some(cause)),
        Outcome::Failed(cause) => ("Failed", Some(cause)),
        _ => ("Done", None),
    }
}
