//! A simulation as a page for an operator: a table, and a picture of each run.

use std::cmp::Ordering;
use std::io::{self, BufWriter, Write};

use tenon_model::Money;
use tenon_sim::Summary;

use super::chart::{self, Scale};
use super::{Outcome, Report};
use crate::text::words::{self, Escaped, count, dollars, thousands};
use crate::text::{BAD, HEADING, HOURS_PER_MONTH, write_notes};

/// The table cuts a longer name. It is whole above the run's picture.
const NAME_WIDTH: usize = 24;
pub(super) const TITLES: [&str; 6] = ["Mean cost", "Per month", "Restarts", "Launches", "Pod-min waiting", "Outage"];

/// Writes the runs side by side, with ANSI colours. An `anstream` stream drops them where they do not belong.
pub fn write_text(report: &Report, out: impl Write) -> io::Result<()> {
    let Some((first, others)) = report.outcomes.split_first() else { return Ok(()) };
    let out = &mut BufWriter::new(out);
    let (length, start) = (chart::span(first.summary.seconds), report.start.strftime("%F %R"));
    writeln!(out, "{HEADING}Simulated {length}{HEADING:#} from {start} UTC, seed {}.\n", report.seed)?;
    let decimals = words::decimals_for(Money::from_dollars(first.summary.cost_mean));
    table(report.outcomes, decimals, out)?;
    if !others.is_empty() {
        writeln!(out)?;
    }
    others.iter().try_for_each(|other| words::wrap("  ", &verdict(other, first), out))?;
    let scale = Scale::of(report.outcomes.iter().map(|outcome| &outcome.summary));
    for Outcome { name, summary } in report.outcomes {
        writeln!(out, "\n{HEADING}{}{HEADING:#}", Escaped(name))?;
        scale.draw(summary, decimals, out)?;
        ending(summary, decimals, out)?;
    }
    write_notes(report.notes, out)?;
    out.flush()
}

fn table(outcomes: &[Outcome], decimals: usize, out: &mut impl Write) -> io::Result<()> {
    let rows: Vec<(String, [String; 6])> =
        outcomes.iter().map(|outcome| (short(&outcome.name), figures(&outcome.summary, decimals))).collect();
    crate::text::table(TITLES, &rows, out)
}

pub(super) fn figures(summary: &Summary, decimals: usize) -> [String; 6] {
    [
        format!("{}/h", dollars(summary.cost_mean, decimals)),
        dollars(summary.cost_mean * HOURS_PER_MONTH, 0),
        thousands(summary.pod_restarts),
        thousands(summary.nodes_launched),
        thousands(summary.missing_replica_seconds.div_ceil(60)),
        chart::span(summary.outage_seconds),
    ]
}

pub(super) fn verdict(other: &Outcome, first: &Outcome) -> String {
    let (own, base) = (&other.summary, &first.summary);
    let daily = (own.cost_mean - base.cost_mean) * 24.0;
    let cost = match daily {
        -0.005..0.005 => "the same".to_owned(),
        _ => format!("{} a day {}", dollars(daily, 2), if daily < 0.0 { "less" } else { "more" }),
    };
    let restarts = match own.pod_restarts.cmp(&base.pod_restarts) {
        Ordering::Equal => "as many pods".to_owned(),
        Ordering::Less => count((base.pod_restarts - own.pod_restarts) as usize, "fewer pod"),
        Ordering::Greater => count((own.pod_restarts - base.pod_restarts) as usize, "more pod"),
    };
    let outage = match own.outage_seconds.cmp(&base.outage_seconds) {
        Ordering::Equal => String::new(),
        order => {
            let length = chart::span(own.outage_seconds.abs_diff(base.outage_seconds));
            format!(", with {length} {} outage", if order.is_lt() { "less" } else { "more" })
        }
    };
    format!("\"{}\" costs {cost} and restarts {restarts}{outage}.", Escaped(&other.name))
}

fn short(name: &str) -> String {
    let name = Escaped(name).to_string();
    let is_long = name.chars().count() > NAME_WIDTH;
    if is_long { name.chars().take(NAME_WIDTH - 1).chain(['…']).collect() } else { name }
}

fn ending(summary: &Summary, decimals: usize, out: &mut impl Write) -> io::Result<()> {
    course(summary, decimals).try_for_each(|sentence| writeln!(out, "  {sentence}"))?;
    harm(summary).try_for_each(|sentence| words::wrap("  ", &format!("{BAD}{sentence}{BAD:#}"), out))
}

pub(super) fn course(summary: &Summary, decimals: usize) -> impl Iterator<Item = String> {
    let fleet = |nodes: u64, cost| format!("{} at {}/h", count(nodes as usize, "node"), dollars(cost, decimals));
    let (before, after) =
        (fleet(summary.nodes_before, summary.cost_before), fleet(summary.nodes_after, summary.cost_after));
    let way = format!("From {before} to {after}; at best {}/h by then.", dollars(summary.floor_after, decimals));
    [way].into_iter().chain(if_any("The cloud took back", summary.interruptions, "spot node"))
}

pub(crate) fn harm(summary: &Summary) -> impl Iterator<Item = String> {
    let lost = if_any("Lost with their node:", summary.pods_lost_with_node, "pod");
    let (replicas, workloads) = (summary.missing_at_end as usize, &summary.workloads_missing_at_end);
    let whose = words::sample(workloads.iter().take(3).map(|name| Escaped(name).to_string()), workloads.len());
    let missing = (replicas > 0).then(|| format!("Not ready at the end: {} of {whose}.", count(replicas, "replica")));
    let cut_short = if_any("Cut short:", summary.job_pods_cut_short, "Job pod");
    let down =
        summary.outages.iter().take(3).map(|(name, length)| format!("{} ({})", Escaped(name), chart::span(*length)));
    let down = (!summary.outages.is_empty())
        .then(|| format!("No ready replica: {}.", words::sample(down, summary.outages.len())));
    lost.into_iter().chain(down).chain(cut_short).chain(missing)
}

fn if_any(lead: &str, number: u64, noun: &str) -> Option<String> {
    (number > 0).then(|| format!("{lead} {}.", count(number as usize, noun)))
}
