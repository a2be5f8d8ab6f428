//! Stops the instance of a claim, and those that have none.

use std::sync::Arc;

use futures::future::join_all;
use tenon_control::Outcome;
use tenon_ec2::{CallError, ErrorKind, Instance, LaunchSpec, State, instance_id};
use tenon_model::{Claim, SignedDuration, Timestamp};

use super::Machines;
use crate::lock;

/// Until then, an instance that EC2 does not show may be one that it does not show yet.
const VISIBLE_AFTER: SignedDuration = SignedDuration::from_mins(5);

impl Machines {
    /// Answers `Action::Terminate`. `launch_spec` is what the claim would be launched with, if it has no provider ID.
    pub async fn terminate(self: Arc<Self>, claim: Arc<Claim>, launch_spec: Option<LaunchSpec>) -> Outcome {
        self.try_terminate(&claim, launch_spec).await.unwrap_or_else(|error| Outcome::Failed(error.to_string()))
    }

    /// Answers `Action::Collect`.
    pub async fn collect(self: Arc<Self>, provider_id: &str) -> Outcome {
        let Some(id) = instance_id(provider_id) else { return foreign(provider_id) };
        let outcome = match self.find(id).await {
            Ok(None) => Ok(Outcome::Gone),
            Ok(Some(instance)) if !self.cluster_info.owns(&instance.tags) => Ok(foreign(provider_id)),
            Ok(Some(instance)) if !self.take_if_unwanted(&instance) => {
                Ok(Outcome::Failed(format!("{id} may belong to a claim that is being launched")))
            }
            Ok(Some(instance)) => self.stop(&instance).await,
            Err(error) => Err(error),
        };
        outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string()))
    }

    async fn try_terminate(
        self: &Arc<Self>,
        claim: &Claim,
        launch_spec: Option<LaunchSpec>,
    ) -> Result<Outcome, CallError> {
        if claim.provider_id.is_none() {
            launch_spec.into_iter().for_each(|launch_spec| self.enter(Arc::new(launch_spec)));
            lock(&self.ledger)
                .launches
                .entry(claim.uid.clone())
                .and_modify(|it| it.is_in_doubt |= it.unanswered.is_some());
            self.search(&claim.uid).await?;
        }
        // One that is listed only later has no claim then, and is collected.
        let Some(provider_id) = claim.provider_id.clone().or_else(|| Some(self.started(claim)?.provider_id)) else {
            self.forget(&claim.uid);
            return Ok(Outcome::Gone);
        };
        let Some(id) = instance_id(&provider_id) else { return Ok(foreign(&provider_id)) };
        let launched_at = claim.since("Launched").or(claim.created_at);
        match self.find(id).await? {
            Some(instance) => self.stop(&instance).await,
            None if claim.is("Registered") => Ok(Outcome::Gone),
            None if launched_at.is_some_and(|at| at.duration_until(Timestamp::now()) < VISIBLE_AFTER) => {
                Ok(Outcome::Failed(format!("EC2 does not show {id} yet")))
            }
            None => Ok(Outcome::Gone),
        }
    }

    fn take_if_unwanted(&self, instance: &Instance) -> bool {
        let mut ledger = lock(&self.ledger);
        let is_wanted = ledger.launches.values().any(|launch| match &launch.launch_spec {
            Some(launch_spec) => launch_spec.adopts(instance).is_some(),
            None => launch.instance_id() == Some(&instance.id),
        });
        if !is_wanted {
            ledger.take(&instance.id);
        }
        !is_wanted
    }

    async fn stop(self: &Arc<Self>, instance: &Instance) -> Result<Outcome, CallError> {
        if instance.state == State::Alive {
            let machines = self.clone();
            self.terminations.join(0, instance.id.clone(), move |ids| machines.clone().stop_all(ids)).await?;
        }
        Ok(if instance.state == State::Terminated { Outcome::Gone } else { Outcome::Done(()) })
    }

    async fn stop_all(self: Arc<Self>, ids: Vec<String>) -> Vec<Result<(), CallError>> {
        match self.sdk.terminate(ids.clone()).await {
            // One protected instance fails the whole call, and must not keep the others running.
            Err(error) if ids.len() > 1 && matches!(error.kind, ErrorKind::Denied | ErrorKind::Rejected) => {
                let alone = async |id| {
                    self.terminations.wait().await;
                    self.sdk.terminate(vec![id]).await
                };
                join_all(ids.into_iter().map(alone)).await
            }
            reply => vec![reply; ids.len()],
        }
    }
}

fn foreign(provider_id: &str) -> Outcome {
    Outcome::Refused(format!("{provider_id} is not an EC2 instance of this cluster"))
}
