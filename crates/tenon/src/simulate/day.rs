//! The built-in day: a shop's cluster, and what happens to it.

use tenon_api::{Input, InputError};
use tenon_model::SignedDuration;
use tenon_scenario::{Compiled, Context};
use tenon_sim::{Options, Scenario, Simulation};

use super::variants::Comparison;

pub const CLUSTER_NOTE: &str = "This is a built-in, made-up shop. For your own cluster: tenon snapshot > cluster.json && tenon simulate cluster.json";
pub const TIMELINE_NOTE: &str = "Its web tier follows a daily curve, and queue workers on spot come in bursts by day. \
    A report runs at 03:00, a spot node is interrupted at 10:20, and a rollout lowers requests at 15:00.";

const SOURCE: &str = "the built-in day";
const LOAD: &str = include_str!("day/load.csv");
const NO_CALMING: &str = "stabilizationWindow=0s,minNodeLifetime=0s,evictionCost=0,launchCost=0,waitCost=0,minSaving=0";
const WARM_UP: SignedDuration = SignedDuration::from_hours(1);

pub fn input() -> Result<Input, InputError> {
    let mut input = Input::default();
    input.add_text(SOURCE, include_str!("day/cluster.yaml"))?;
    Ok(input)
}

/// Gives the manifests the nodes that Tenon's defaults launch for them, so that the day begins with a running cluster.
pub fn warm_up(scenario: &mut Scenario, day: &Options) -> anyhow::Result<()> {
    let start = day.start.checked_sub(WARM_UP).map_err(|_| InputError::in_file("--now", "is too early"))?;
    let mut options = Options::new(start, WARM_UP);
    // Another seed gives other names.
    options.seed = !day.seed;
    let mut simulation = Simulation::new(scenario.clone(), options)?;
    simulation.run_for(WARM_UP);
    scenario.cluster = simulation.cluster().clone();
    Ok(())
}

pub fn timeline(context: &Context) -> Result<Compiled, InputError> {
    tenon_scenario::compile(SOURCE, include_str!("day/timeline.yaml"), context, &|_| Ok(LOAD.to_owned()))
}

/// Tenon without its calming, and a note that says what that is.
pub fn comparison() -> anyhow::Result<(Comparison, String)> {
    let comparison = Comparison::parse(NO_CALMING).map_err(anyhow::Error::msg)?.named("no calming");
    Ok((comparison, format!("\"no calming\" is Tenon taking every saving at once: {}.", NO_CALMING.replace(',', ", "))))
}
