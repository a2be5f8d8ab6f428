//! The `tenon` command.

mod cluster;
mod crds;
mod plan;
mod run;
mod settings;
mod snapshot;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

// A large plan makes millions of small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The status for bad input, which clap also uses for bad usage.
const BAD_INPUT: u8 = 2;

/// A Kubernetes node autoscaler that plans the whole cluster at once
#[derive(Debug, Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show the way to the cheapest fleet for a cluster, without changing anything
    Plan(plan::Args),
    /// Write what planning needs from a live cluster, without secrets, to standard output
    Snapshot(snapshot::Args),
    /// Provision and consolidate the nodes of a live cluster
    Run(run::Args),
    /// Write the custom resource definitions to standard output
    Crds(crds::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Plan(args) => plan::run(args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Run(args) => run::run(args),
        Command::Crds(args) => crds::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            if is_bad_input(&error) { ExitCode::from(BAD_INPUT) } else { ExitCode::FAILURE }
        }
    }
}

/// Whether the reader of the output, such as `head`, has seen enough. A broken connection comes wrapped in its context.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn is_bad_input(error: &anyhow::Error) -> bool {
    error.is::<tenon_api::InputError>() || error.is::<tenon_catalog::kwok::FileError>()
}
