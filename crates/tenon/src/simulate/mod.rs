//! `tenon simulate`: run the control loop on a cluster in virtual time, under one policy or several.

mod day;
mod progress;
mod runs;
mod variants;
pub mod world;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{io, thread};

use tenon_model::{Cluster, SignedDuration, Timestamp};
use tenon_report::simulation::{self, Report};
use tenon_scenario::Context;
use tenon_sim::{Options, Scenario};

use self::variants::Comparison;
use crate::plan::Output;
use crate::run::SteeringFlag;
use crate::source::{self, Subject};
use crate::{settings, terminal};

const DAY_SECONDS: i64 = 86_400;
/// The start for an input that holds no time: Monday, 5 January 2026.
const DEFAULT_START: Timestamp = Timestamp::constant(1_767_571_200, 0);

#[derive(Debug, clap::Args)]
#[command(mut_arg("inputs", |arg| {
    arg.help("JSON or YAML files, folders of them, or - for standard input [default: a built-in cluster and day]")
}))]
pub struct Args {
    /// What happens: a JSON or YAML list of events, or CSV with the columns at, deployment, replicas
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// How long to simulate, such as 30m or 7d
    #[arg(long = "for", value_name = "DURATION", default_value = "24h", allow_hyphen_values = true)]
    #[arg(value_parser = tenon_scenario::run_length)]
    length: SignedDuration,
    /// Also run with this NodePoolPolicy file applied, or with settings such as payback=8h,headroom=5%. Repeatable
    #[arg(long, value_name = "FILE|SETTINGS", value_parser = Comparison::parse)]
    compare: Vec<Comparison>,
    /// Seeds every random choice
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// When the run starts, such as 2026-01-05T09:00:00Z [default: midnight UTC after the input's newest object]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// How evicted pods are aimed at the nodes planned for them [default: auto]
    #[arg(long)]
    steering: Option<SteeringFlag>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    source: source::Args,
    #[command(flatten)]
    settings: settings::Args,
    #[command(flatten)]
    world: world::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let is_built_in = args.source.files.is_empty() && !args.source.cluster.is_given();
    let mut input = if is_built_in { day::input()? } else { args.source.read(threads)? };
    let cron_jobs = input.cron_jobs();
    let Subject { mut cluster, mut catalog, mut notes, .. } = args.source.finish(input)?;
    tenon_devices::count_as_extended_resources(&mut cluster, &mut catalog);
    let options = args.options(&cluster);
    let mut scenario = Scenario::new(cluster, catalog);
    if is_built_in {
        day::warm_up(&mut scenario, &options)?;
        notes.insert(0, day::CLUSTER_NOTE.to_owned());
    }

    let (cluster, catalog) = (&scenario.cluster, &scenario.catalog);
    let context = Context { cluster, catalog, cron_jobs: &cron_jobs, start: options.start, length: options.length };
    let compiled = match &args.timeline {
        Some(path) => Some(tenon_scenario::read(path, &context)?),
        None if is_built_in => {
            notes.insert(1, day::TIMELINE_NOTE.to_owned());
            Some(day::timeline(&context)?)
        }
        None => None,
    };
    if let Some(compiled) = compiled {
        terminal::warnings(&compiled.warnings);
        scenario.timeline = compiled.timeline;
    }

    let mut comparisons = args.compare;
    if is_built_in && comparisons.is_empty() {
        let (comparison, note) = day::comparison()?;
        comparisons.push(comparison);
        notes.push(note);
    }
    let variants = variants::all(&scenario.cluster, &options, comparisons)?;
    let outcomes = runs::run_all(&scenario, &variants, threads, args.quiet)?;
    let report = Report { start: options.start, seed: options.seed, outcomes: &outcomes, notes: &notes };
    match args.output {
        Output::Text => simulation::write_text(&report, anstream::stdout())?,
        Output::Json => simulation::write_json(&report, io::stdout())?,
        Output::Html => simulation::write_html(&report, io::stdout())?,
    }
    Ok(())
}

impl Args {
    fn options(&self, cluster: &Cluster) -> Options {
        let mut options = Options::new(self.now.unwrap_or_else(|| start_after(cluster)), self.length);
        options.seed = self.seed;
        options.tenon.steering = self.steering.map(Into::into).unwrap_or_default();
        self.settings.configure(&mut options.tenon);
        options.tenon.beside_karpenter = self.source.prices.beside_karpenter;
        self.world.apply(&mut options);
        options
    }
}

/// The midnight after the newest object, so that a timeline's hours are those of the day in UTC.
fn start_after(cluster: &Cluster) -> Timestamp {
    let of_pods = cluster.pods().map(|pod| pod.created_at);
    let of_nodes = cluster.nodes().values().map(|node| node.created_at);
    let of_claims = cluster.claims().values().map(|claim| claim.created_at);
    let newest = of_pods.chain(of_nodes).chain(of_claims).flatten().max();
    let midnight =
        |time: Timestamp| Timestamp::from_second((time.as_second().div_euclid(DAY_SECONDS) + 1) * DAY_SECONDS);
    newest.map_or(DEFAULT_START, |time| midnight(time).unwrap_or(time))
}
