//! Renders a plan, a [`simulation`] or an [`explanation`] as text, JSON or HTML. Every reason and price is given: this
//! crate only counts and groups them.

mod document;
pub mod explanation;
pub mod history;
mod html;
mod json;
pub mod live;
mod phrases;
mod risks;
pub mod simulation;
mod sizing;
pub mod status;
mod text;

pub use document::write_document;
pub use html::write_html;
pub use json::write_json;
use tenon_explain::{Ranking, Risks, Sizing, WhatIf};
use tenon_model::{Drain, Launch, Money, Plan, Step};
pub use text::words::Escaped;
pub use text::{write_risks, write_text};

/// A plan, and what replanning has shown.
#[derive(Clone, Copy, Debug)]
pub struct PlanReport<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// What it does to availability.
    pub risks: Option<&'a Risks>,
    /// What its blockers and the pools' restrictions cost.
    pub ranking: Option<&'a Ranking>,
    /// How it differs from the plan for the unchanged cluster.
    pub what_if: Option<&'a WhatIf>,
    /// What its pods' real use says of it.
    pub sizing: Option<&'a Sizing>,
}

impl<'a> From<&'a Plan> for PlanReport<'a> {
    fn from(plan: &'a Plan) -> Self {
        Self { plan, risks: None, ranking: None, what_if: None, sizing: None }
    }
}

/// The steps of one wave, or of several in a row.
struct Wave<'a> {
    number: u32,
    steps: Vec<&'a Step>,
}

impl<'a> Wave<'a> {
    /// The plan's waves, in order.
    fn all(plan: &'a Plan) -> Vec<Self> {
        let mut steps: Vec<&Step> = plan.steps.iter().collect();
        steps.sort_by_key(|step| step.wave);
        steps
            .chunk_by(|a, b| a.wave == b.wave)
            .map(|same| Wave { number: same[0].wave, steps: same.to_vec() })
            .collect()
    }

    fn title(&self) -> String {
        if self.number == 0 { "At once".to_owned() } else { format!("Wave {}", self.number) }
    }

    fn launches(&self) -> impl Iterator<Item = &'a Launch> {
        self.steps.iter().flat_map(|step| &step.launches)
    }

    fn drains(&self) -> impl Iterator<Item = &'a Drain> {
        self.steps.iter().filter_map(|step| step.drain.as_ref())
    }

    fn evictions(&self) -> usize {
        self.steps.iter().filter(|step| step.drain.is_some()).map(|step| step.moves.len()).sum()
    }

    /// How many pods get a node without a drain: pending ones, and those of nodes that were leaving anyway.
    fn placements(&self) -> usize {
        self.steps.iter().filter(|step| step.drain.is_none()).map(|step| step.moves.len()).sum()
    }

    /// By how much it changes the hourly cost.
    fn cost_change(&self) -> Money {
        let launched: Money = self.launches().map(|launch| launch.choice.price.hourly).sum();
        launched - self.drains().map(|drain| drain.price.hourly).sum()
    }

    fn is_estimated(&self) -> bool {
        self.launches().any(|launch| launch.choice.price.estimated) || self.drains().any(|drain| drain.price.estimated)
    }
}
