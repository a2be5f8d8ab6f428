//! `tenon plan`: read a cluster, plan it, show the plan.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{io, mem, thread};

use anyhow::Context;
use clap::ValueEnum;
use tenon_api::{Input, InputError, Loaded};
use tenon_model::{Catalog, Cluster, Name, Request, Timestamp};

use crate::{cluster, settings, terminal};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// JSON or YAML files, folders of them, or - for standard input [default: the live cluster, read-only]
    #[arg(value_name = "FILE|DIR|-", conflicts_with = "cluster")]
    inputs: Vec<PathBuf>,
    /// Instance types and prices, in the kwok provider's format [default: the embedded EC2 catalog]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,
    /// The region of the embedded EC2 catalog [default: that of the cluster's nodes, or us-east-1]
    #[arg(long, conflicts_with = "instance_types")]
    region: Option<String>,
    /// When budgets, protections and waits are judged, such as 2026-01-05T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    /// The form of the plan
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Whether evicted pods can be aimed at the nodes planned for them
    #[arg(long, default_value = "on")]
    steering: Steering,
    /// How many threads may work; the plan does not depend on it [default: one per core]
    #[arg(long, value_name = "COUNT")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    settings: settings::Args,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Steering {
    // `tenon run` names the two ways of steering, which plan alike.
    #[value(aliases = ["affinity", "nominate"])]
    On,
    Off,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let threads = args.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
    let request = request(&args, threads);
    let listed = args.instance_types.as_deref().map(read_catalog).transpose()?;
    let Loaded { mut cluster, warnings } = read_cluster(&args.inputs, args.cluster, threads)?;
    terminal::warnings(&warnings);

    let mut notes = Vec::from_iter(tenon_catalog::unbind_nodeless_pods(&mut cluster));
    let catalog = match listed {
        Some(catalog) => catalog,
        None => {
            let (catalog, note) = embedded_catalog(&cluster, args.region.as_deref())?;
            notes.push(note);
            catalog
        }
    };
    notes.extend(tenon_catalog::add_default_pool(&mut cluster, &catalog));

    let mut plan = tenon_planner::plan(&cluster, &catalog, &request);
    plan.notes.splice(0..0, notes);
    match args.output {
        Output::Text => tenon_report::write_text(&plan, anstream::stdout())?,
        Output::Json => tenon_report::write_json(&plan, io::stdout())?,
    }
    // The process is about to end, which frees a large cluster much faster.
    mem::forget((cluster, catalog, plan));
    Ok(())
}

fn request(args: &Args, threads: NonZeroUsize) -> Request {
    let mut request = Request::new(args.now.unwrap_or_else(Timestamp::now));
    request.overrides = args.settings.patch();
    request.steering = args.steering == Steering::On;
    request.threads = threads.get();
    request
}

pub fn read_catalog(path: &Path) -> anyhow::Result<Catalog> {
    Ok(tenon_catalog::kwok::parse(&path.to_string_lossy(), &tenon_api::read_bytes(path)?)?)
}

fn embedded_catalog(cluster: &Cluster, region: Option<&str>) -> Result<(Catalog, String), InputError> {
    match region {
        Some(region) => {
            tenon_catalog::for_region(cluster, region).map_err(|cause| InputError::in_file("--region", cause))
        }
        None => Ok(tenon_catalog::for_cluster(cluster)),
    }
}

fn read_cluster(paths: &[PathBuf], live: cluster::Args, threads: NonZeroUsize) -> anyhow::Result<Loaded> {
    let mut input = Input::new(threads);
    if paths.is_empty() {
        let source = Name::from("the cluster");
        cluster::list(live, |resource, json| Ok(input.add_object(&source, resource, json)?))
            .context("no file was given, and the live cluster cannot be read")?;
    }
    paths.iter().try_for_each(|path| input.add_path(path))?;
    Ok(input.finish()?)
}
