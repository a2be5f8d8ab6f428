//! Renders the result of a simulation.

mod chart;
mod html;
mod text;

use std::io::{self, Write};

pub(crate) use chart::span;
pub(crate) use html::ticks;
pub use html::write_html;
use serde::Serialize;
use tenon_model::Timestamp;
use tenon_sim::Summary;
pub(crate) use text::harm;
pub use text::write_text;

/// Rises when a field is removed or changes its meaning.
const VERSION: u32 = 1;

/// Runs of one scenario.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// When they started.
    pub start: Timestamp,
    /// Their seed.
    pub seed: u64,
    /// That of the inputs' own settings, then those that are compared with it.
    pub outcomes: &'a [Outcome],
    /// What the reader should know.
    pub notes: &'a [String],
}

/// What one policy came to.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// What the policy is called.
    pub name: String,
    /// The figures.
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    start: Timestamp,
    seed: u64,
    #[serde(flatten)]
    first: Option<&'a Outcome>,
    comparisons: &'a [Outcome],
    notes: &'a [String],
}

/// Writes the first outcome's figures at the top level, and the others as `comparisons`.
pub fn write_json(report: &Report, out: impl Write) -> io::Result<()> {
    let &Report { start, seed, outcomes, notes } = report;
    let comparisons = outcomes.get(1..).unwrap_or_default();
    crate::write_document(&Document { version: VERSION, start, seed, first: outcomes.first(), comparisons, notes }, out)
}
