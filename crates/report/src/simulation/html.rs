//! The page for a simulation: every run in the same charts.

use std::io::{self, Write};

use maud::{Markup, html};
use tenon_model::{Money, SignedDuration};
use tenon_sim::{Point, Summary};

use super::text::{TITLES, course, figures, harm, verdict};
use super::{Outcome, Report, span};
use crate::html::chart::{Chart, sample, spell_dollars};
use crate::html::{self, Section, write_page};
use crate::text::words::{self, Escaped, count, dollars, monthly, thousands};

const MOST_TICKS: u64 = 8;
/// In minutes.
const TICK_STEPS: [u64; 14] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 4320, 20_160];

/// One figure of a run over time.
struct Measure {
    title: &'static str,
    /// The figure at the start, and at the end of each stretch.
    values: fn(&Summary) -> Vec<f64>,
    is_money: bool,
}

const MEASURES: [Measure; 4] = [
    Measure { title: "Cost per hour", values: |run| after(run.cost_before, run, |at| at.cost), is_money: true },
    Measure {
        title: "Nodes",
        values: |run| after(run.nodes_before as f64, run, |at| at.nodes as f64),
        is_money: false,
    },
    Measure { title: "Pods restarted so far", values: restarts, is_money: false },
    Measure { title: "Replicas not ready", values: |run| after(0.0, run, |at| at.missing as f64), is_money: false },
];

/// Writes the runs as one self-contained page.
pub fn write_html(report: &Report, out: impl Write) -> io::Result<()> {
    let Some((first, others)) = report.outcomes.split_first() else { return Ok(()) };
    let (summary, mean) = (&first.summary, Money::from_dollars(first.summary.cost_mean));
    let decimals = words::decimals_for(mean);
    let row = |(number, Outcome { name, summary }): (usize, &Outcome)| {
        let name = html! {
            (sample(number)) (Escaped(name))
            small { @for sentence in course(summary, decimals) { (sentence) " " } }
            @for sentence in harm(summary) { small.bad { (sentence) } }
        };
        (name, figures(summary, decimals))
    };
    let lead = html! {
        h1 { (monthly(mean, false)) " a month, and " (count(summary.pod_restarts as usize, "restart")) " in " (span(summary.seconds)) "." }
        @for other in others { p.lead { (verdict(other, first)) } }
    };
    let charts = html! {
        @if !others.is_empty() {
            ul.legend { @for (number, outcome) in report.outcomes.iter().enumerate() {
                li { label { input type="checkbox" checked data-shows=(number); (sample(number)) (Escaped(&outcome.name)) } }
            } }
        }
        @for measure in &MEASURES { (measure.draw(report, summary, decimals)) }
    };
    let sections = [
        Some(Section::new("runs", "Policies", html::figures(TITLES, report.outcomes.iter().enumerate().map(row)))),
        Some(Section::new("time", "Over time", charts)),
        Section::notes(report.notes),
    ];
    write_page(
        &format!("simulation from {}, seed {}", report.start.strftime("%F %R UTC"), report.seed),
        lead,
        sections,
        out,
    )
}

impl Measure {
    /// All runs have the stretches of the first.
    fn draw(&self, report: &Report, first: &Summary, decimals: usize) -> Markup {
        let times = after(0.0, first, |point| point.at as f64);
        let runs: Vec<Vec<f64>> = report.outcomes.iter().map(|outcome| (self.values)(&outcome.summary)).collect();
        let spell =
            |value: f64| if self.is_money { format!("{}/h", dollars(value, decimals)) } else { thousands(value) };
        let reading = |(index, at): (usize, &f64)| {
            let clock = report.start.checked_add(SignedDuration::from_secs(*at as i64)).unwrap_or(report.start);
            let values = report.outcomes.iter().zip(&runs).filter_map(|(run, values)| Some((run, values.get(index)?)));
            let values: Vec<String> =
                values.map(|(run, it)| format!("{}: {}", Escaped(&run.name), spell(*it))).collect();
            (*at, format!("{} ({}) · {}", span(*at as u64), clock.strftime("%a %R UTC"), values.join(" · ")))
        };
        let chart = Chart {
            title: self.title,
            lines: runs.iter().map(|values| times.iter().copied().zip(values.iter().copied()).collect()).collect(),
            level: None,
            ticks: ticks(first.seconds),
            readings: times.iter().enumerate().skip(1).map(reading).collect(),
            spell: if self.is_money { spell_dollars } else { |value, _| thousands(value) },
            least_step: if self.is_money { 0.001 } else { 1.0 },
        };
        chart.draw()
    }
}

fn after(start: f64, run: &Summary, value: impl FnMut(&Point) -> f64) -> Vec<f64> {
    [start].into_iter().chain(run.series.iter().map(value)).collect()
}

fn restarts(run: &Summary) -> Vec<f64> {
    let mut total = 0;
    after(0.0, run, |point| {
        total += point.restarts;
        total as f64
    })
}

/// Round times along a run of this length.
pub(crate) fn ticks(seconds: u64) -> Vec<(f64, String)> {
    let steps = TICK_STEPS.map(|minutes| minutes * 60);
    let step = steps.into_iter().find(|step| step * MOST_TICKS >= seconds).unwrap_or(seconds);
    (0..=seconds).step_by(step as usize).map(|at| (at as f64, span(at))).collect()
}
