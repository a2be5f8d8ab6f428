//! Runs the variants, each on one thread.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use tenon_report::simulation::Outcome;
use tenon_sim::{Error, Scenario, Simulation};

use super::progress::Progress;
use super::variants::Variant;

/// How often a run reports its progress.
const SLICES: i32 = 500;

/// The outcomes are in the variants' order, and do not depend on the threads.
pub fn run_all(
    scenario: &Scenario,
    variants: &[Variant],
    threads: NonZeroUsize,
    is_quiet: bool,
) -> Result<Vec<Outcome>, Error> {
    let progress = (!is_quiet).then(|| Mutex::new(Progress::new(variants.len())));
    let next = AtomicUsize::new(0);
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let outcomes = turns.map_while(|turn| {
            let report = |simulation: &Simulation, share| {
                if let Some(Ok(mut progress)) = progress.as_ref().map(Mutex::lock) {
                    progress.update(turn, share, simulation);
                }
            };
            Some((turn, run(scenario, variants.get(turn)?, report)))
        });
        outcomes.collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.get().min(variants.len())).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    });
    outcomes.sort_by_key(|(turn, _)| *turn);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn run(scenario: &Scenario, variant: &Variant, report: impl Fn(&Simulation, f64)) -> Result<Outcome, Error> {
    let mut scenario = scenario.clone();
    scenario.cluster = variant.cluster.clone();
    let length = variant.options.length;
    let mut simulation = Simulation::new(scenario, variant.options.clone())?;
    while !simulation.is_over() {
        simulation.run_for(length / SLICES);
        report(&simulation, simulation.elapsed().div_duration_f64(length));
    }
    Ok(Outcome { name: variant.name.clone(), summary: simulation.summary() })
}
