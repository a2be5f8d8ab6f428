//! The plan as a page for an operator. Its length does not grow with the cluster.

mod held;
mod waves;
mod words;

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use tenon_model::{Money, Plan};
use words::{Escaped, amount, count, dollars, estimate_mark, thousands};

const HOURS_PER_MONTH: f64 = 730.0;
const MAX_NOTES: usize = 12;

const HEADING: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const ASIDE: Style = Style::new().dimmed();

/// Writes a summary of the plan, with ANSI colours. An `anstream` stream drops them where they do not belong.
pub fn write_text(plan: &Plan, out: impl Write) -> io::Result<()> {
    let out = &mut BufWriter::new(out);
    headline(plan, out)?;
    costs(plan, out)?;
    waves::write(plan, out)?;
    held::write_nodes(plan, out)?;
    held::write_pods(plan, out)?;
    notes(plan, out)?;
    out.flush()
}

fn headline(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let (cost, mark) = (plan.cost, estimate_mark(plan.cost.estimated));
    let monthly = |hourly: Money| dollars(hourly.dollars() * HOURS_PER_MONTH, 0);
    if cost.after < cost.before {
        let (saving, style) = (cost.before - cost.after, GOOD.bold());
        let percent = 100.0 * saving.dollars() / cost.before.dollars();
        write!(out, "{style}Saves {mark}{} a month ({percent:.1}%).{style:#}", monthly(saving))?;
    } else if cost.after > cost.before {
        write!(out, "{HEADING}Adds {mark}{} a month.{HEADING:#}", monthly(cost.after - cost.before))?;
    } else {
        write!(
            out,
            "{HEADING}{}{HEADING:#}",
            if plan.steps.is_empty() { "Nothing to do." } else { "Costs the same." }
        )?;
    }
    let placed = plan.moves().filter(|moved| moved.from.is_none()).count();
    if plan.evictions() > 0 {
        write!(out, " Restarts {} of {}.", thousands(plan.evictions()), count(plan.pods, "pod"))?;
    }
    if placed > 0 {
        write!(out, " Places {}.", count(placed, "pending pod"))?;
    }
    if !plan.unschedulable.is_empty() {
        write!(out, " {BAD}Leaves {} pending.{BAD:#}", count(plan.unschedulable.len(), "pod"))?;
    }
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

fn heading(title: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{HEADING}{title}{HEADING:#}")
}

/// Says how many things were left off a list, if any.
fn omitted(indent: &str, number: usize, noun: &str, out: &mut impl Write) -> io::Result<()> {
    match number {
        0 => Ok(()),
        _ => writeln!(out, "{indent}{ASIDE}and {} (see --output json){ASIDE:#}", count(number, noun)),
    }
}
