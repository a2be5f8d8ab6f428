//! The plan as a page for an operator. Its length does not grow with the cluster.

mod crowding;
mod held;
mod replans;
mod risks;
mod waves;
pub(crate) mod words;

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
pub use risks::write_risks;
use tenon_model::Plan;
use words::{Escaped, amount, count, thousands};

use crate::{PlanReport, phrases};

pub(crate) const HOURS_PER_MONTH: f64 = 730.0;
const MAX_NOTES: usize = 12;

pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const ASIDE: Style = Style::new().dimmed();

/// Writes a summary of the plan, with ANSI colours. An `anstream` stream drops them where they do not belong.
pub fn write_text<'a>(report: impl Into<PlanReport<'a>>, out: impl Write) -> io::Result<()> {
    let (PlanReport { plan, risks, ranking, what_if, sizing }, out) = (report.into(), &mut BufWriter::new(out));
    what_if.into_iter().try_for_each(|what_if| replans::write_what_if(what_if, out))?;
    headline(plan, out)?;
    costs(plan, out)?;
    waves::write(plan, out)?;
    risks.into_iter().try_for_each(|risks| write_risks(risks, out))?;
    held::write_nodes(plan, ranking, out)?;
    ranking.into_iter().try_for_each(|ranking| replans::write_ranking(ranking, out))?;
    held::write_pods(plan, out)?;
    held::write_buffers(plan, out)?;
    crowding::write(plan, out)?;
    sizing.into_iter().try_for_each(|sizing| crate::sizing::write(sizing, plan, out))?;
    notes(plan, out)?;
    out.flush()
}

fn headline(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let style = if plan.cost.after < plan.cost.before { GOOD.bold() } else { HEADING };
    write!(out, "{style}{}{style:#}", phrases::verdict(plan))?;
    phrases::work(plan).try_for_each(|sentence| write!(out, " {sentence}"))?;
    phrases::shortfall(plan).into_iter().try_for_each(|sentence| write!(out, " {BAD}{sentence}{BAD:#}"))?;
    writeln!(out, "\n")
}

fn costs(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let cost = plan.cost;
    let removed = plan.leaving.len() + plan.steps.iter().filter(|step| step.drain.is_some()).count();
    let rows = [
        ("Now", thousands(plan.kept.len() + removed), cost.before),
        ("After", thousands(plan.kept.len() + plan.launches().count()), cost.after),
        ("At best", String::new(), cost.lower_bound),
    ];
    let decimals = words::decimals_for(cost.before.max(cost.after));
    write!(out, "{ASIDE}{:16}{:>14}{:>15}{ASIDE:#}", "           Nodes", "Per hour", "Per month")?;
    for (name, nodes, hourly) in rows {
        let per_hour = amount(hourly.dollars(), decimals, cost.estimated);
        let per_month = amount(hourly.dollars() * HOURS_PER_MONTH, 0, cost.estimated);
        write!(out, "\n  {name:7}{nodes:>7}{per_hour:>14}{per_month:>15}")?;
    }
    writeln!(out, "   {ASIDE}no plan can cost less{ASIDE:#}")
}

fn notes(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    if plan.notes.is_empty() && !plan.cost.estimated {
        return Ok(());
    }
    heading("Notes", out)?;
    if plan.cost.estimated {
        writeln!(out, "  - ~ marks a figure that rests on an estimated price.")?;
    }
    for note in plan.notes.iter().take(MAX_NOTES) {
        words::wrap("  - ", &Escaped(note).to_string(), out)?;
    }
    omitted("  ", plan.notes.len().saturating_sub(MAX_NOTES), "more note", out)
}

pub(crate) fn heading(title: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{HEADING}{title}{HEADING:#}")
}

/// Says how many things were left off a list, if any.
pub(crate) fn omitted(indent: &str, number: usize, noun: &str, out: &mut impl Write) -> io::Result<()> {
    match number {
        0 => Ok(()),
        _ => writeln!(out, "{indent}{ASIDE}and {} (see --output json){ASIDE:#}", count(number, noun)),
    }
}

/// Rows under titles, each after its name, with the cells to the right.
pub(crate) fn table<const N: usize>(
    titles: [&str; N],
    rows: &[(String, [String; N])],
    out: &mut impl Write,
) -> io::Result<()> {
    let name_width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let width = |column: usize| {
        rows.iter().map(|(_, cells)| cells[column].chars().count()).fold(titles[column].len(), usize::max)
    };
    let line = |name: &str, cells: &[String]| {
        let cells = cells.iter().enumerate().map(|(column, cell)| format!("  {cell:>0$}", width(column)));
        format!("  {name:name_width$}{}", cells.collect::<String>()).trim_end().to_owned()
    };
    writeln!(out, "{ASIDE}{}{ASIDE:#}", line("", &titles.map(str::to_owned)))?;
    rows.iter().try_for_each(|(name, cells)| writeln!(out, "{}", line(name, cells)))
}

/// The section on notes, if there are any.
pub(crate) fn write_notes(notes: &[String], out: &mut impl Write) -> io::Result<()> {
    if !notes.is_empty() {
        heading("Notes", out)?;
    }
    notes.iter().try_for_each(|note| words::wrap("  - ", &Escaped(note).to_string(), out))
}
