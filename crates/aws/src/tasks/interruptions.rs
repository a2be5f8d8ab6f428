//! Interruptions of instances, from the queue and from their status.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tenon_ec2::{CallError, ErrorKind, Message};
use tenon_model::{Name, Timestamp};
use tokio::time::{sleep, timeout};

use super::{TICK, until_current};
use crate::sdk::Received;
use crate::shared::Shared;

const RETRY: Duration = Duration::from_secs(5);
const DENIAL_PAUSE: Duration = Duration::from_hours(6);
/// Less than the time for which a received message stays hidden.
const TIME_TO_ACT: Duration = Duration::from_secs(15);

pub(super) async fn read_queue(shared: Arc<Shared>) {
    let Some(queue) = &shared.options.interruption_queue else { return };
    shared.context.leadership.acquired().await;
    // A message about a claim that is not known yet would be dropped. The classes do not matter here.
    while !shared.view().is_resumed {
        sleep(TICK).await;
    }
    loop {
        let Err(error) = receive(&shared, queue).await;
        tracing::error!(queue, %error, "cannot read the interruption queue");
        sleep(RETRY).await;
    }
}

async fn receive(shared: &Arc<Shared>, queue: &str) -> Result<Infallible, CallError> {
    let url: Name = shared.sdk.queue_url(queue).await?.into();
    loop {
        for received in shared.sdk.receive(&url).await? {
            tokio::spawn(handle(shared.clone(), url.clone(), received));
        }
    }
}

/// A message is deleted only once the API server holds what follows from it. Otherwise it comes again.
async fn handle(shared: Arc<Shared>, url: Name, received: Received) {
    let (message, metrics) = (Message::read(&received.body), &shared.context.metrics);
    let queued_for = message.as_ref().and_then(|it| it.time?.duration_until(Timestamp::now()).try_into().ok());
    metrics.message_received(message.as_ref().map_or("no_op", |it| it.notice.words().0), queued_for);
    if let Some(message) = message
        && timeout(TIME_TO_ACT, act(&shared, &message)).await.is_err()
    {
        return;
    }
    match shared.sdk.delete_message(&url, &received.receipt).await {
        Ok(()) => metrics.message_deleted(),
        Err(error) => tracing::warn!(%error, "cannot delete a message from the interruption queue"),
    }
}

async fn act(shared: &Shared, message: &Message) {
    let claim_on = |instance: &str| shared.view().claim_on(instance).cloned();
    let mut doomed = Vec::new();
    for instance in &message.instances {
        while claim_on(instance).is_none() && shared.machines.has_started(instance) {
            sleep(TICK).await;
        }
        if claim_on(instance).is_some_and(|claim| claim.deleted_at.is_none() && shared.report(&claim, message.notice)) {
            doomed.push(instance);
        }
    }
    while doomed.iter().any(|instance| claim_on(instance).is_some_and(|claim| claim.deleted_at.is_none())) {
        sleep(TICK).await;
    }
}

pub(super) async fn poll_status(shared: Arc<Shared>) {
    until_current(&shared).await;
    loop {
        match shared.sdk.impaired_instances().await {
            Ok(ailing) => {
                for (instance, notice) in ailing {
                    let claim = shared.view().claim_on(&instance).cloned();
                    if let Some(claim) = claim {
                        shared.report(&claim, notice);
                    }
                }
            }
            Err(error) if error.kind == ErrorKind::Denied => {
                tracing::warn!(%error, "failed status checks go unseen under this IAM policy");
                sleep(DENIAL_PAUSE).await;
            }
            Err(error) => tracing::warn!(%error, "cannot read the status of instances"),
        }
        sleep(shared.options.subnet_refresh).await;
    }
}
