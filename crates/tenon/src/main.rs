//! The `tenon` command.

mod aws;
mod catalog;
mod check;
mod cleanup;
mod cluster;
mod completions;
mod convert;
mod crds;
mod explain;
mod files;
mod history;
mod invocation;
#[cfg(test)]
mod manual;
mod pause;
mod plan;
mod preflight;
mod prometheus;
mod question;
mod run;
mod settings;
mod simulate;
mod snapshot;
mod source;
mod status;
mod terminal;
mod ui;

use std::process::ExitCode;
use std::{fmt, io};

use clap::{Parser, Subcommand, ValueEnum};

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
    Plan(Box<plan::Args>),
    /// Run a cluster through hours or days in virtual time; without files, a built-in one
    Simulate(Box<simulate::Args>),
    /// Replay a cluster's past from Prometheus, and say what Tenon would have saved
    History(Box<history::Args>),
    /// Show each pool's bill against the floor, its steps, and what holds it
    Status(Box<status::Args>),
    /// Serve a live page of the cluster on loopback, without changing anything
    Ui(Box<ui::Args>),
    /// Write what planning needs from a live cluster, without secrets, to standard output
    Snapshot(snapshot::Args),
    /// Provision and consolidate the nodes of a live cluster
    Run(Box<run::Args>),
    /// Say why a node stays or goes, why a pod is pending, or what holds in a pool
    Explain(Box<explain::Args>),
    /// Find mistakes in Karpenter and Tenon manifests
    Check(Box<check::Args>),
    /// Convert manifests of Karpenter's older APIs to v1
    Convert(Box<convert::Args>),
    /// Save a region's instance types and prices from AWS, for `plan` and `simulate`
    Catalog(Box<catalog::Args>),
    /// Say whether taking over from Karpenter, or running beside it, is safe
    Preflight(Box<preflight::Args>),
    /// Stop voluntary disruption; provisioning and interruptions go on
    Pause(Box<pause::Args>),
    /// End a pause
    Resume(Box<pause::ResumeArgs>),
    /// Remove every gate, taint, label, placeholder and released pod of Tenon's
    Cleanup(Box<cleanup::Args>),
    /// Write the custom resource definitions to standard output
    Crds(crds::Args),
    /// Write a shell's completion script to standard output
    Completions(completions::Args),
}

/// The forms of an answer that has no page of its own.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Output {
    Text,
    Json,
}

/// Ends a command that has said all there is to say with this status.
#[derive(Debug)]
pub struct Exit(pub u8);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit status {}", self.0)
    }
}

impl std::error::Error for Exit {}

fn main() -> ExitCode {
    let outcome = match invocation::parse().command {
        Command::Plan(args) => plan::run(*args),
        Command::Simulate(args) => simulate::run(*args),
        Command::History(args) => history::run(*args),
        Command::Status(args) => status::run(*args),
        Command::Ui(args) => ui::run(*args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Run(args) => run::run(*args),
        Command::Explain(args) => explain::run(*args),
        Command::Check(args) => check::run(*args),
        Command::Convert(args) => convert::run(*args),
        Command::Catalog(args) => catalog::run(*args),
        Command::Preflight(args) => preflight::run(*args),
        Command::Pause(args) => pause::pause(*args),
        Command::Resume(args) => pause::resume(*args),
        Command::Cleanup(args) => cleanup::run(*args),
        Command::Crds(args) => crds::run(args),
        Command::Completions(args) => completions::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) if let Some(&Exit(status)) = error.downcast_ref() => ExitCode::from(status),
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
    error.is::<tenon_api::InputError>() || error.is::<tenon_explain::NotFound>() || error.is::<tenon_sim::Error>()
}
