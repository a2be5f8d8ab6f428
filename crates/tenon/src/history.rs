//! `tenon history`: a cluster's past from Prometheus, replayed under Tenon.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{fs, io, thread};

use anyhow::Context;
use tenon_history::Past;
use tenon_model::Timestamp;
use tenon_report::history::{self, Report};
use tenon_sim::{Options, Scenario, Simulation, Summary};

use crate::plan::Output;
use crate::simulate::world;
use crate::source::{self, Subject};
use crate::terminal::{self, Status};
use crate::{prometheus, settings};

/// How often the floor is taken. A prime keeps out of step with hourly and daily demand.
const FLOOR_SAMPLES: i32 = 97;
const METHOD: &str = "Both bills are at today's prices. The replay starts from today's nodes and rules, and takes the past's \
    replicas, rollouts and Jobs. It has no spot interruption, drift or failure unless a flag asks for that.";

#[derive(Debug, clap::Args)]
#[command(mut_arg("prometheus", |arg| arg.required(true)))]
pub struct Args {
    /// Also write the timeline to this file, for `simulate --timeline`
    #[arg(long, value_name = "FILE")]
    save_timeline: Option<PathBuf>,
    /// When the time to read ends, such as 2026-01-05T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    prometheus: prometheus::Args,
    #[command(flatten)]
    source: source::Args,
    #[command(flatten)]
    settings: settings::Args,
    #[command(flatten)]
    world: world::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut input = args.source.read(thread::available_parallelism().unwrap_or(NonZeroUsize::MIN))?;
    let cron_jobs = input.cron_jobs();
    let Subject { mut cluster, mut catalog, mut notes, is_beside_karpenter } = args.source.finish(input)?;
    let (status, end) = (Status::new(args.quiet), args.now.unwrap_or_else(Timestamp::now));
    let past = args
        .prometheus
        .read(&args.source.cluster.connection(), end, &status, Past::read)?
        .context("give --prometheus")?;
    let (replay, length) = (past.replay(&cluster, &cron_jobs), past.start().duration_until(past.end()));
    notes.splice(0..0, past.notes.iter().cloned().chain([METHOD.to_owned()]));
    if let Some(path) = &args.save_timeline {
        fs::write(path, &replay.timeline).with_context(|| format!("cannot write {}", path.display()))?;
        let (path, length) = (path.display(), tenon_api::format_duration(length));
        notes.push(format!(
            "To try settings on it: tenon simulate cluster.json --timeline {path} --for {length} --compare payback=8h"
        ));
    }

    let mut options = Options::new(replay_start(past.start(), end), length);
    args.settings.configure(&mut options.tenon);
    options.tenon.overrides.mode.get_or_insert(tenon_model::Mode::Active);
    options.tenon.beside_karpenter = is_beside_karpenter;
    args.world.apply(&mut options);
    tenon_devices::count_as_extended_resources(&mut cluster, &mut catalog);
    let mut scenario = Scenario::new(cluster.clone(), catalog.clone());
    let context = tenon_scenario::Context {
        cluster: &cluster,
        catalog: &catalog,
        cron_jobs: &cron_jobs,
        start: options.start,
        length,
    };
    let compiled =
        tenon_scenario::compile("the timeline of the past", &replay.timeline, &context, &|_| Ok(String::new()))?;
    scenario.timeline = compiled.timeline;
    let (summary, floor) = simulate(scenario, options, &status)?;
    drop(status);
    terminal::warnings(&compiled.warnings);

    let report = Report {
        start: past.start(),
        past: &past.bill(&cluster, &catalog, &Vec::from_iter(summary.series.iter().map(|point| point.at))),
        replay: &summary,
        floor_dollars: floor * length.as_secs_f64() / 3600.0,
        unreplayed_share: replay.unreplayed_share,
        unreplayed: &replay.unreplayed,
        gap_seconds: past.gap_seconds(),
        missing_series: &past.missing,
        partial: past.is_partial,
        notes: &notes,
    };
    match args.output {
        Output::Text => history::write_text(&report, anstream::stdout())?,
        Output::Json => history::write_json(&report, io::stdout())?,
        Output::Html => history::write_html(&report, io::stdout())?,
    }
    Ok(())
}

/// The run, and the mean of its hourly floor.
fn simulate(scenario: Scenario, options: Options, status: &Status) -> anyhow::Result<(Summary, f64)> {
    let (length, mut simulation, mut floors) = (options.length, Simulation::new(scenario, options)?, 0.0);
    for sample in 0..FLOOR_SAMPLES {
        status.show(&format!("Replaying: {}%", 100 * sample / FLOOR_SAMPLES));
        simulation.run_for(length * (2 * sample + 1) / (2 * FLOOR_SAMPLES) - simulation.elapsed());
        floors += simulation.fresh_floor();
    }
    simulation.run_for(length);
    Ok((simulation.summary(), floors / f64::from(FLOOR_SAMPLES)))
}

/// The first time from about `now` that has the past's hour, which budgets go by. In the past itself today's nodes would be unborn.
fn replay_start(start: Timestamp, now: Timestamp) -> Timestamp {
    let earliest = now.as_second() - 120;
    Timestamp::from_second(earliest + (start.as_second() - earliest).rem_euclid(86_400)).unwrap_or(now)
}
