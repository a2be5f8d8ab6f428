//! `tenon cleanup`: removes Tenon's marks from a cluster.

use std::io::{self, Write};

use anyhow::ensure;
use jiff::SignedDuration;
use tenon_admin::cleanup::{self, Options, Progress};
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
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let options = Options { dry_run: args.dry_run, wait: args.wait.try_into().unwrap_or_default() };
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
    block_on(async { cleanup::run(&Client::connect(&args.cluster.connection()).await?, options, report).await })?;
    ensure!(failures == 0, "the cleanup is incomplete, and safe to run again");
    if removals == 0 {
        writeln!(io::stdout(), "Nothing to remove.")?;
    }
    Ok(())
}
