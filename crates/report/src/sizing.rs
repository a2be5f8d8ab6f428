//! Use beside requests, as text and as a section of the page.

use std::io::{self, Write};

use maud::html;
use tenon_api::{format_bytes, format_millis};
use tenon_explain::{Overload, Resize, Sizing};
use tenon_model::{Money, Plan};

use crate::html::{Section, figures};
use crate::phrases;
use crate::text::words::{Escaped, count, monthly, percent, sign, thousands, wrap};
use crate::text::{heading, omitted, table};

const TITLE: &str = "Use beside requests";
const TITLES: [&str; 4] = ["Pods", "CPU", "Memory", "Share a month"];
const MAX_LINES: usize = 8;
const MAX_ROWS_ON_PAGE: usize = 50;
/// No policy takes more headroom.
const MOST_HEADROOM: f64 = 0.5;

pub(crate) fn write(sizing: &Sizing, plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    heading(TITLE, out)?;
    wrap("  ", &danger(sizing), out)?;
    sizing.overloaded.iter().take(MAX_LINES).try_for_each(|it| wrap("    - ", &overload(it), out))?;
    omitted("    ", sizing.overloaded.len().saturating_sub(MAX_LINES), "other", out)?;
    wrap("  ", &bills(sizing, plan), out)?;
    if !sizing.workloads.is_empty() {
        table(TITLES, &Vec::from_iter(sizing.workloads.iter().take(MAX_LINES).map(row)), out)?;
    }
    omitted("  ", sizing.workloads.len().saturating_sub(MAX_LINES), "more workload", out)?;
    sizing.notes.iter().take(MAX_LINES).try_for_each(|note| wrap("  - ", &Escaped(note).to_string(), out))?;
    omitted("  ", sizing.notes.len().saturating_sub(MAX_LINES), "more note", out)
}

pub(crate) fn section(sizing: &Sizing, plan: &Plan) -> Section {
    let rows = sizing.workloads.iter().take(MAX_ROWS_ON_PAGE).map(row).map(|(name, cells)| (html! { (name) }, cells));
    let body = html! {
        p { (danger(sizing)) }
        ul.notes { @for it in sizing.overloaded.iter().take(MAX_ROWS_ON_PAGE) { li { (overload(it)) } } }
        p { (bills(sizing, plan)) }
        @if !sizing.workloads.is_empty() { (figures(TITLES, rows)) }
        @for note in sizing.notes.iter().take(MAX_ROWS_ON_PAGE) { p.aside { (Escaped(note)) } }
    };
    Section::new("use", TITLE, body)
}

fn danger(sizing: &Sizing) -> String {
    let nodes: std::collections::BTreeSet<_> = sizing.overloaded.iter().map(|it| &it.node).collect();
    let shares: Vec<_> =
        sizing.headroom.iter().map(|(resource, share)| format!("{resource}={}", percent(*share))).collect();
    let remedy = match sizing.headroom.values().all(|share| *share <= MOST_HEADROOM) {
        true => format!("--headroom {} would prevent that, and so would higher requests", shares.join(",")),
        false => format!(
            "That would take a headroom of {}, which is more than a pool may have: raise the requests",
            shares.join(",")
        ),
    };
    match nodes.len() {
        0 => "After the plan no node's use passes its capacity, even if all its pods peak together.".to_owned(),
        nodes => format!(
            "After the plan the use of {} passes its capacity, if its pods peak together. {remedy}.",
            count(nodes, "node")
        ),
    }
}

fn overload(Overload { node, resource, share, causes }: &Overload) -> String {
    format!("{}: {} of its {resource}, through {}", Escaped(node), percent(*share), Escaped(causes.join(", ")))
}

fn bills(Sizing { as_is, resized, workloads, .. }: &Sizing, plan: &Plan) -> String {
    let [now, repacked, after] =
        [plan.cost.before, as_is.hourly_cost, resized.hourly_cost].map(|it| monthly(it, resized.estimated));
    let effect = phrases::effect(&tenon_explain::Effect { evictions: 0, ..resized.since(*as_is) });
    match workloads.len() {
        0 => "No workload's requests need to change.".to_owned(),
        all => format!(
            "A month costs {now} now, {repacked} after the plan, and {after} with {} right-sized, which {effect}.",
            count(all, "workload")
        ),
    }
}

fn row(resize: &Resize) -> (String, [String; 4]) {
    let change = |[from, to]: [i64; 2], spell: &dyn Fn(i64) -> String| {
        if from == to { spell(from) } else { format!("{} → {}", spell(from), spell(to)) }
    };
    let memory = change(resize.memory, &|bytes| format_bytes((bytes + (1 << 20) - 1) >> 20 << 20));
    let saving = format!("{}{}", sign(resize.hourly_saving.min(Money::ZERO).0), monthly(resize.hourly_saving, false));
    (
        Escaped(&resize.workload).to_string(),
        [thousands(resize.pods), change(resize.cpu, &format_millis), memory, saving],
    )
}
