//! Renders what Tenon is doing, as text or JSON. The live page takes its words from here.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use tenon_explain::{Day, Decision, NextStep, Permit, PoolStatus, Status};
use tenon_model::Money;

use crate::explanation::{names, step};
use crate::simulation::span;
use crate::text::words::{Escaped, count, dollars, hourly, monthly, sample, sign, thousands, wrap};
use crate::text::{BAD, HEADING, heading, omitted, table, write_notes};

/// Rises when a field is removed or changes its meaning.
const VERSION: u32 = 1;
const MAX_LINES: usize = 5;
pub(crate) const POOL_TITLES: [&str; 7] = ["Nodes", "Bill", "Planned", "Floor", "Steps now", "Next", "Pending pods"];
pub(crate) const DAY_TITLES: [&str; 6] = ["Recorded", "Bill", "Floor", "Steps saved", "Restarts", "Launches"];

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    #[serde(flatten)]
    status: &'a Status,
}

/// Writes all of it as one JSON document.
pub fn write_json(status: &Status, out: impl Write) -> io::Result<()> {
    crate::write_document(&Document { version: VERSION, status }, out)
}

/// Writes it with ANSI colours, and with its ledger if `is_since`.
pub fn write_text(status: &Status, is_since: bool, out: impl Write) -> io::Result<()> {
    let out = &mut BufWriter::new(out);
    writeln!(out, "{HEADING}{}{HEADING:#}", headline(status))?;
    wrap("", &activity(status), out)?;
    writeln!(out)?;
    table(
        POOL_TITLES,
        &Vec::from_iter(status.pools.iter().map(|it| (Escaped(&it.name).to_string(), pool_row(it)))),
        out,
    )?;
    for pool in &status.pools {
        heading(&Escaped(&pool.name).to_string(), out)?;
        for (label, lines) in details(pool) {
            for (at, line) in lines.iter().take(MAX_LINES).enumerate() {
                wrap(&format!("  {:10} ", if at == 0 { label } else { "" }), line, out)?;
            }
            omitted(&" ".repeat(13), lines.len().saturating_sub(MAX_LINES), "other", out)?;
        }
    }
    if !status.unschedulable.is_empty() {
        heading("Left pending", out)?;
    }
    for (cause, pods) in status.unschedulable.iter().take(MAX_LINES) {
        let named = sample(pods.iter().take(3).map(|pod| Escaped(pod).to_string()), pods.len());
        writeln!(out, "  {BAD}{}{BAD:#}: {named}", count(pods.len(), "pod"))?;
        wrap("    ", &Escaped(cause).to_string(), out)?;
    }
    omitted("  ", status.unschedulable.len().saturating_sub(MAX_LINES), "more cause", out)?;
    if is_since {
        heading("Ledger, by days in UTC", out)?;
        match ledger_rows(status) {
            rows if rows.is_empty() => writeln!(out, "  No running Tenon has recorded any of that time.")?,
            rows => table(DAY_TITLES, &rows, out)?,
        }
    }
    write_notes(&status.notes, out)?;
    out.flush()
}

pub(crate) fn headline(Status { fleet, plan, .. }: &Status) -> String {
    let floor = plan.map(|plan| plan.hourly_floor).filter(|floor| *floor > Money::ZERO && *floor <= fleet.hourly_cost);
    let over =
        floor.map(|it| format!(", {:.1}% over the floor", 100.0 * (fleet.hourly_cost.dollars() / it.dollars() - 1.0)));
    format!(
        "{} at {} a month{}.",
        count(fleet.nodes, "node"),
        monthly(fleet.hourly_cost, fleet.estimated),
        over.unwrap_or_default()
    )
}

pub(crate) fn activity(status: &Status) -> String {
    let sum = |part: fn(&PoolStatus) -> usize| status.pools.iter().map(part).sum::<usize>();
    let (running, planned) = (sum(|pool| under_way(pool).count()), sum(|pool| pool.steps_planned));
    let Some(plan) = status.plan else { return "Planning…".to_owned() };
    let end = monthly(plan.hourly_cost, status.fleet.estimated);
    match (status.installed, running, planned) {
        (false, _, 0) => "No Tenon runs here. One would remove no node.".to_owned(),
        (false, ..) => format!("No Tenon runs here. One would end at {end} a month, in {}.", count(planned, "step")),
        (true, 0, 0) => "No step is under way or planned.".to_owned(),
        (true, ..) => {
            format!("{} under way and {} planned, to end at {end} a month.", count(running, "step"), thousands(planned))
        }
    }
}

/// The cells under [`POOL_TITLES`].
pub(crate) fn pool_row(pool: &PoolStatus) -> [String; 7] {
    let price = |money| hourly(money, pool.fleet.estimated);
    let [planned, floor] = pool.plan.map(|it| [it.hourly_cost, it.hourly_floor].map(price)).unwrap_or_default();
    let [nodes, now, next, pending] =
        [pool.fleet.nodes, under_way(pool).count(), pool.steps_planned, pool.pending_pods].map(thousands);
    [nodes, price(pool.fleet.hourly_cost), planned, floor, now, next, pending]
}

/// Lines under their labels. Users' text in them is escaped.
pub(crate) fn details(pool: &PoolStatus) -> [(&'static str, Vec<String>); 5] {
    let next = |NextStep { node, reason, pods, launches }: &NextStep| {
        let launches = (!launches.is_empty()).then(|| format!(", launch {}", names(launches)));
        format!("Remove {} as {reason}{}, move {}", Escaped(node), launches.unwrap_or_default(), count(*pods, "pod"))
    };
    let permit = |Permit { reason, nodes, opens }: &Permit| {
        let until = opens.map(|at| format!(" until {}", at.strftime("%a %R UTC"))).unwrap_or_default();
        format!("{reason} {}{until}", nodes.map_or_else(|| "any".to_owned(), thousands))
    };
    let blocked = pool.blocked.iter().map(|(reason, nodes)| format!("{reason} holds {}", count(*nodes, "node")));
    [
        ("Held", pool.holds.iter().map(|hold| Escaped(hold).to_string()).collect()),
        ("Under way", under_way(pool).map(step).collect()),
        ("Next", pool.next.iter().map(next).collect()),
        ("Blocked", blocked.collect()),
        (
            "Budgets",
            vec![format!("Nodes that may go now: {}", Vec::from_iter(pool.allowed.iter().map(permit)).join(", "))],
        ),
    ]
}

/// The rows under [`DAY_TITLES`]: each day, then each pool, then the sum.
pub(crate) fn ledger_rows(status: &Status) -> Vec<(String, [String; 6])> {
    let mut by_date: BTreeMap<_, Vec<&Day>> = BTreeMap::new();
    status.pools.iter().flat_map(|pool| &pool.days).for_each(|day| by_date.entry(day.date).or_default().push(day));
    let row = |days: &[&Day], seconds: u64| {
        let money = |part: fn(&Day) -> Money| days.iter().map(|day| part(day)).sum::<Money>();
        let number = |part: fn(&Day) -> u32| thousands(days.iter().map(|day| u64::from(part(day))).sum::<u64>());
        let saving = money(|day| day.hourly_saving);
        let saving = format!("{}{}", sign(saving.0.min(0)), hourly(saving, false));
        let [bill, floor] = [money(|day| day.bill), money(|day| day.floor)].map(|amount| dollars(amount.dollars(), 2));
        [span(seconds), bill, floor, saving, number(|day| day.restarts), number(|day| day.launches)]
    };
    let longest = |days: &Vec<&Day>| days.iter().map(|day| u64::from(day.seconds)).max().unwrap_or(0);
    let mut rows: Vec<_> = by_date.iter().map(|(date, days)| (date.to_string(), row(days, longest(days)))).collect();
    let pools = Vec::from_iter(status.pools.iter().filter(|pool| !pool.days.is_empty()));
    for pool in pools.iter().filter(|_| pools.len() > 1) {
        let seconds = pool.days.iter().map(|day| u64::from(day.seconds)).sum();
        rows.push((format!("NodePool {}", Escaped(&pool.name)), row(&Vec::from_iter(&pool.days), seconds)));
    }
    let all: Vec<&Day> = by_date.values().flatten().copied().collect();
    rows.extend((!all.is_empty()).then(|| ("In all".to_owned(), row(&all, by_date.values().map(longest).sum()))));
    rows
}

fn under_way(pool: &PoolStatus) -> impl Iterator<Item = &Decision> {
    pool.decisions.iter().filter(|decision| decision.outcome.is_none())
}
