//! The flags that `plan` and `explain` share, and the case that they make.

use std::num::NonZeroUsize;
use std::thread;

use clap::ValueEnum;
use tenon_api::Input;
use tenon_explain::Case;
use tenon_model::{Cluster, Request, Timestamp};

use crate::settings;
use crate::source::{self, Subject};
use crate::terminal::Status;

#[derive(Debug, clap::Args)]
#[group(id = "question")]
#[command(next_help_heading = "Planning")]
pub struct Args {
    /// When budgets, protections and waits are judged, such as 2026-01-05T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    /// Whether evicted pods can be aimed at the nodes planned for them
    #[arg(long, default_value = "on")]
    steering: Steering,
    /// How many threads may work; the result does not depend on it [default: one per core]
    #[arg(long, value_name = "COUNT")]
    threads: Option<NonZeroUsize>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    settings: settings::Args,
    #[command(flatten)]
    pub source: source::Args,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Steering {
    // `tenon run` names the ways of steering, which plan alike.
    #[value(aliases = ["auto", "affinity", "nominate"])]
    On,
    Off,
}

impl Args {
    pub fn read(&self) -> anyhow::Result<Input> {
        let _status = self.status("Reading the cluster");
        self.source.read(self.threads())
    }

    /// The case from where the loop's running steps end, and what was assumed of it.
    pub fn case(&self, subject: Subject) -> (Case, Vec<String>) {
        let (mut case, notes) = self.case_now(subject);
        case.finish_steps();
        (case, notes)
    }

    /// The case for a cluster that is being followed.
    pub fn prepare(&self, cluster: Cluster) -> anyhow::Result<(Case, Vec<String>)> {
        Ok(self.case_now(self.source.complete(cluster)?))
    }

    /// The case as it stands.
    pub fn case_now(
        &self,
        Subject { mut cluster, mut catalog, mut notes, is_beside_karpenter }: Subject,
    ) -> (Case, Vec<String>) {
        if is_beside_karpenter {
            cluster.open_entrusted_pools();
        } else if let Some(pool) = cluster.pools.values().find(|pool| cluster.is_entrusted(pool)) {
            notes.push(format!(
                "If NodePool {} has consolidateAfter: Never for Tenon's sake, add --beside-karpenter.",
                pool.name
            ));
        }
        let mut request = Request::new(self.now.unwrap_or_else(Timestamp::now));
        request.steering = self.steering == Steering::On;
        request.threads = self.threads().get();
        self.settings.apply(&mut request, &mut cluster, &mut catalog);
        (Case::new(cluster, &catalog, request), notes)
    }

    pub fn status(&self, line: &str) -> Status {
        let status = Status::new(self.quiet);
        status.show(line);
        status
    }

    fn threads(&self) -> NonZeroUsize {
        self.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}
