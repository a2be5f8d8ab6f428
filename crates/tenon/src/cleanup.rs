//! `tenon cleanup`: removes Tenon's marks from a cluster.

use std::io::{self, Write};

use anyhow::ensure;
use jiff::SignedDuration;
use tenon_admin::cleanup::{self, Options, Progress, Start};
use tenon_api::parse_duration;
use tenon_live::{Client, block_on};

use crate::cluster;
use crate::terminal::{self, Escaped};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// List what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for a Tenon that still leads to stop; the Lease of a killed one runs out in 15s
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    wait: SignedDuration,
    /// Clean up only if no Tenon leads for this long, and otherwise succeed at once
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "wait")]
    if_abandoned: Option<SignedDuration>,
    /// Tenon ran beside a Karpenter, whose taints, conditions and hashes stay even if its Lease does not show
    #[arg(long)]
    beside_karpenter: bool,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let start = match args.if_abandoned {
        Some(span) => Start::IfAbandoned(span.unsigned_abs()),
        None => Start::OnceStopped(args.wait.unsigned_abs()),
    };
    let options = Options { dry_run: args.dry_run, start, beside_karpenter: args.beside_karpenter };
    let (verb, mut removals, mut failures) = (if args.dry_run { "would remove" } else { "removed" }, 0, 0);
    let report = |progress| match progress {
        Progress::Removed { object, marks } => {
            removals += 1;
            // A closed pipe must not stop a cleanup halfway.
            let _ = writeln!(io::stdout(), "{}: {verb} {}", Escaped(&object), Escaped(&marks));
        }
        Progress::Failed(cause) => {
            failures += 1;
            terminal::error(&cause);
        }
        Progress::Note(note) => terminal::warnings(&[note]),
    };
    let connection = args.cluster.connection();
    let has_run = block_on(async { cleanup::run(&Client::connect(&connection).await?, options, report).await })?;
    ensure!(failures == 0, "the cleanup is incomplete, and safe to run again");
    if removals == 0 {
        writeln!(io::stdout(), "{}", if has_run { "Nothing to remove." } else { "Tenon is at work." })?;
    }
    Ok(())
}
