//! Renders a cluster's past beside its replay.

use std::io::{self, BufWriter, Write};

use maud::html;
use serde::Serialize;
use tenon_history::Bill;
use tenon_model::Timestamp;
use tenon_sim::Summary;

use crate::html::chart::{Chart, sample as line_sample, spell_dollars};
use crate::html::{Section, figures, write_page};
use crate::simulation::{harm, span, ticks};
use crate::text::words::{Escaped, amount, count, dollars, sample, thousands, wrap};
use crate::text::{BAD, HEADING, HOURS_PER_MONTH, table, write_notes};

/// Rises when a field is removed or changes its meaning.
const VERSION: u32 = 1;
const TITLES: [&str; 4] = ["Cost", "Per month", "Restarts", "Launches"];
const NAMES: [&str; 3] = ["As it was", "Under Tenon", "At best"];

/// A past and its replay.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    /// When it began.
    pub start: Timestamp,
    /// What it cost.
    pub past: &'a Bill,
    /// The same demand under Tenon.
    pub replay: &'a Summary,
    /// What the floor, at sampled times, comes to over the whole of it.
    pub floor_dollars: f64,
    /// The share of its requested CPU-hours that the replay lacks, if that is known.
    pub unreplayed_share: Option<f64>,
    /// The workloads that had them.
    pub unreplayed: &'a [String],
    /// How long nothing was scraped.
    pub gap_seconds: i64,
    /// The series that Prometheus lacks.
    pub missing_series: &'a [&'a str],
    /// Whether Prometheus has warned that an answer may be partial.
    pub partial: bool,
    /// What else the reader should know.
    pub notes: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    replay_dollars: f64,
    #[serde(flatten)]
    report: &'a Report<'a>,
}

/// Writes all of it as one JSON document.
pub fn write_json(report: &Report, out: impl Write) -> io::Result<()> {
    crate::write_document(&Document { version: VERSION, replay_dollars: report.costs()[1], report }, out)
}

/// Writes it with ANSI colours.
pub fn write_text(report: &Report, out: impl Write) -> io::Result<()> {
    let (out, [first, second]) = (&mut BufWriter::new(out), report.verdict());
    writeln!(out, "{HEADING}{first}{HEADING:#}")?;
    wrap("", &second, out)?;
    writeln!(out)?;
    table(TITLES, &report.rows(), out)?;
    writeln!(out)?;
    wrap("  ", &report.coverage(), out)?;
    report.caveats().try_for_each(|caveat| wrap("  ", &format!("{BAD}{caveat}{BAD:#}"), out))?;
    write_notes(report.notes, out)?;
    out.flush()
}

/// Writes it as one self-contained page.
pub fn write_html(report: &Report, out: impl Write) -> io::Result<()> {
    let [first, second] = report.verdict();
    let lead = html! { h1 { (first) } p.lead { (second) } p { (report.coverage()) } @for it in report.caveats() { p.bad { (it) } } };
    let points = || report.replay.series.iter().zip(&report.past.series);
    let reading = |(point, past): (&tenon_sim::Point, &f64)| {
        let [past, replay] = [*past, point.cost].map(|cost| dollars(cost, 2));
        (point.at as f64, format!("{} · {}: {past}/h · {}: {replay}/h", span(point.at), NAMES[0], NAMES[1]))
    };
    let chart = Chart {
        title: "Cost per hour",
        lines: vec![
            points().map(|(it, past)| (it.at as f64, *past)).collect(),
            points().map(|(it, _)| (it.at as f64, it.cost)).collect(),
        ],
        level: Some((report.floor_dollars / report.hours(), "mean floor".to_owned())),
        ticks: ticks(report.replay.seconds),
        readings: points().map(reading).collect(),
        spell: spell_dollars,
        least_step: 0.001,
    };
    let rows = report
        .rows()
        .into_iter()
        .enumerate()
        .map(|(at, (name, cells))| (html! { @if at < 2 { (line_sample(at)) } (name) }, cells));
    let sections = [
        Some(Section::new("totals", "Totals", figures(TITLES, rows))),
        Some(Section::new("time", "Over time", chart.draw())),
        Section::notes(report.notes),
    ];
    write_page(&format!("history from {}", report.start.strftime("%F %R UTC")), lead, sections, out)
}

impl Report<'_> {
    fn hours(&self) -> f64 {
        self.replay.seconds as f64 / 3600.0
    }

    /// In the order of [`NAMES`].
    fn costs(&self) -> [f64; 3] {
        [self.past.dollars, self.replay.cost_mean * self.hours(), self.floor_dollars]
    }

    fn spell(&self, cost: f64) -> String {
        amount(cost, if self.past.dollars < 1000.0 { 2 } else { 0 }, self.past.estimated_share > 0.0)
    }

    fn verdict(&self) -> [String; 2] {
        let [past, replay, floor] = self.costs().map(|cost| self.spell(cost));
        let restarts =
            self.past.restarts.map(|it| format!(" with {}", count(it as usize, "restart"))).unwrap_or_default();
        let own = count(self.replay.pod_restarts as usize, "restart");
        [
            format!("These {} cost {past}{restarts}.", span(self.replay.seconds)),
            format!("Under Tenon, {replay} with {own}. No autoscaler could do better than {floor}."),
        ]
    }

    fn rows(&self) -> Vec<(String, [String; 4])> {
        let counts = [
            [self.past.restarts.map_or_else(|| "unknown".to_owned(), thousands), thousands(self.past.launches)],
            [self.replay.pod_restarts, self.replay.nodes_launched].map(thousands),
            Default::default(),
        ];
        let row = |((name, cost), [restarts, launches]): ((&str, f64), [String; 2])| {
            let monthly = amount(cost / self.hours() * HOURS_PER_MONTH, 0, self.past.estimated_share > 0.0);
            (name.to_owned(), [self.spell(cost), monthly, restarts, launches])
        };
        NAMES.into_iter().zip(self.costs()).zip(counts).map(row).collect()
    }

    fn coverage(&self) -> String {
        let named = sample(self.unreplayed.iter().take(3).map(|it| Escaped(it).to_string()), self.unreplayed.len());
        let flattered = format!("The cluster no longer has {named}, and only the first figure pays for that.");
        match (self.unreplayed_share, self.unreplayed.is_empty()) {
            (Some(_), true) => "All the demand that Prometheus shows was replayed.".to_owned(),
            (Some(share), false) => {
                format!("{:.1}% of the requested CPU-hours could not be replayed. {flattered}", 100.0 * share)
            }
            (None, true) => "The past's requests are unknown, so today's were replayed.".to_owned(),
            (None, false) => format!("An unknown share of the demand could not be replayed. {flattered}"),
        }
    }

    fn caveats(&self) -> impl Iterator<Item = String> {
        let (gap, estimated) = (span(self.gap_seconds as u64), 100.0 * self.past.estimated_share);
        let caveats = [
            (self.partial, "Prometheus has warned of partial answers, so these figures may be too low.".to_owned()),
            (!self.missing_series.is_empty(), format!("These series are missing: {}.", self.missing_series.join(", "))),
            (self.gap_seconds > 0, format!("Nothing was scraped for {gap} in all. The last values were held.")),
            (
                estimated > 0.0,
                format!("~: {estimated:.1}% of the past's bill rests on estimated prices or guessed types."),
            ),
        ];
        let of_replay = harm(self.replay).map(|sentence| format!("In the replay: {sentence}"));
        caveats.into_iter().filter_map(|(holds, caveat)| holds.then_some(caveat)).chain(of_replay)
    }
}
