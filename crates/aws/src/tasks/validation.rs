//! Builds launches as a class's pools would, and has EC2 try them.

use std::sync::Arc;

use tenon_ec2::{CallError, Check, CheckError, Class, ErrorKind, FleetError, Problem, Resolved, Trial, instance_id};
use tenon_model::NodePool;
use tokio::time::Instant;

use crate::sdk::Answer;
use crate::shared::Shared;

#[derive(Default)]
pub(super) struct Validation {
    pools: Vec<Arc<NodePool>>,
    /// Since when EC2 has rejected every trial. A new template or profile takes a while to be known everywhere.
    rejected_since: Option<Instant>,
}

impl Validation {
    /// Returns whether the class's pools have changed.
    pub fn follow_pools(&mut self, shared: &Shared, class: &Class) -> bool {
        let pools: Vec<_> =
            shared.view().pools.values().filter(|pool| pool.node_class.name == class.name).cloned().collect();
        std::mem::replace(&mut self.pools, pools) != self.pools
    }

    pub fn is_in_doubt(&self) -> bool {
        self.rejected_since.is_some()
    }

    pub async fn run(&mut self, shared: &Shared, resolved: &Resolved, may_write: bool) -> Result<(), CheckError> {
        let class = &resolved.class;
        if let Some(fault) = &class.fault {
            return Err(fault.clone().into());
        }
        if !Check::LOOKUPS.iter().all(|check| class.status.has_passed(*check, class.generation)) {
            return Err(CheckError::Passing("it waits for the other conditions".into()));
        }
        let trials = self.trials(shared, resolved).await;
        let Some(first) = trials.first() else {
            let cause = "no instance type suits its AMIs, subnets, network interfaces, CPU options and placement group";
            return Err(Problem::new("NoInstanceTypes", cause).into());
        };
        first.launch_spec.templates(&first.order)?;
        if !shared.options.checks_permissions {
            return Ok(());
        }
        if !may_write && !shared.context.dry_run {
            return Err(CheckError::Passing("the leader has not tried it yet".into()));
        }
        let mut answers = best_answers(shared, &trials).await?;
        let verdict = self.judge(shared, objection(&answers));
        if shared.context.dry_run {
            let instance = shared.view().claims_of(&class.name).find_map(|claim| claim.provider_id.clone());
            if let Some(id) = instance.as_deref().and_then(instance_id) {
                answers.extend(shared.sdk.try_upkeep(id).await);
            }
            let codes = answers.iter().map(|(action, reply)| (*action, reply.as_ref().err().map(|it| it.code.clone())));
            shared.context.metrics.tried_in_cloud(&class.name, codes.collect());
        }
        verdict
    }

    fn judge(&mut self, shared: &Shared, objection: Option<&CallError>) -> Result<(), CheckError> {
        let Some(error) = objection.filter(|error| error.kind == ErrorKind::Rejected) else {
            self.rejected_since = None;
            return objection.map_or(Ok(()), |error| Err(error.clone().into()));
        };
        if self.rejected_since.get_or_insert_with(Instant::now).elapsed() < shared.options.subnet_refresh {
            return Ok(());
        }
        let reason =
            if FleetError::from(error).is_about_profile() { "InstanceProfileNotFound" } else { "RequestRejected" };
        Err(Problem::new(reason, error.to_string()).into())
    }

    async fn trials(&self, shared: &Shared, resolved: &Resolved) -> Vec<Trial> {
        let (quotes, cluster_info) = {
            let view = shared.view();
            (view.quotes.clone(), view.cluster_info.clone())
        };
        let (classes, pools, overhead) = ([Arc::new(resolved.clone())], self.pools.clone(), shared.options.overhead);
        let build = move || {
            let listing = quotes.listing(&cluster_info.region, &classes[0].class.zones().collect::<Vec<_>>());
            let catalog = tenon_ec2::catalog(&listing, &classes, &pools, &Default::default(), &cluster_info, &overhead);
            tenon_ec2::trials(&classes[0], &pools, &cluster_info, &catalog)
        };
        tokio::task::spawn_blocking(build).await.expect("building trials does not panic")
    }
}

/// The answers to the first trial that passes or that gets no verdict, or else to the first that IAM at least allows.
async fn best_answers(shared: &Shared, trials: &[Trial]) -> Result<Vec<Answer>, CheckError> {
    let mut failed = Vec::new();
    for trial in trials {
        let answers = shared.machines.try_launch(trial, !shared.context.dry_run).await?;
        if objection(&answers).is_none_or(|error| matches!(error.kind, ErrorKind::Deferred | ErrorKind::Uncertain)) {
            return Ok(answers);
        }
        failed.push(answers);
    }
    let is_denied = |answers: &Vec<Answer>| objection(answers).is_some_and(|error| error.kind == ErrorKind::Denied);
    Ok(failed.into_iter().min_by_key(is_denied).unwrap_or_default())
}

/// A denial counts before any other error, and a lack of capacity not at all.
fn objection(answers: &[Answer]) -> Option<&CallError> {
    let errors = answers.iter().filter_map(|(_, reply)| reply.as_ref().err());
    errors.filter(|error| !FleetError::from(*error).is_shortage()).min_by_key(|error| error.kind != ErrorKind::Denied)
}
