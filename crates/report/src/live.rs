//! The live page: a frame, and the parts that a script puts into it as they change.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use tenon_explain::{Decision, NodeSummary, Risks, Spending, Status};
use tenon_model::{Cost, Money, Plan};

use crate::explanation::{saving, step};
use crate::html::{self, Section, figures, fleet, obstacles, plan, risks};
use crate::status::{DAY_TITLES, POOL_TITLES, activity, details, headline, ledger_rows, pool_row};
use crate::text::words::{Escaped, count, monthly, percent, thousands};

/// The browser itself then refuses any request to another origin.
const POLICY: &str = "default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const PARTS: [&str; 9] = ["pools", "fleet", "steps", "blockers", "pending", "risks", "namespaces", "ledger", "notes"];
const LINKS: [(&str, &str); 6] = [
    ("find", "Find"),
    ("fleet", "Fleet"),
    ("steps", "Steps"),
    ("risks", "Risks"),
    ("namespaces", "Namespaces"),
    ("ledger", "Ledger"),
];
const MAX_DECISIONS: usize = 12;
const MAX_NAMESPACES: usize = 25;
/// A longer ledger starts folded.
const LEDGER_ROWS_SHOWN: usize = 14;

/// What the page shows.
#[derive(Clone, Copy, Debug)]
pub struct Scene<'a> {
    /// The pools.
    pub status: &'a Status,
    /// The nodes.
    pub fleet: &'a [NodeSummary],
    /// The namespaces.
    pub spending: &'a [Spending],
    /// The latest plan and its risks, once there is one.
    pub plan: Option<(&'a Plan, &'a Risks)>,
}

/// The page for the cluster at this URL, without its parts.
pub fn frame(server: &str) -> String {
    let main = html! {
        p #fault role="alert" {}
        div #lead { h1 { "Reading the cluster…" } }
        section #find {
            div.search {
                input type="search" aria-label="Find a node, pod, workload or pool"
                    placeholder="Find a node, pod, workload or pool, and ask why ( / )";
            }
            div #matches aria-live="polite" {}
            pre #why tabindex="-1" hidden {}
        }
        @for id in PARTS { section id=(id) hidden {} }
        noscript { "This page needs JavaScript. " code { "tenon status" } " shows the same in a terminal." }
    };
    html::page(&Escaped(server).to_string(), POLICY, &LINKS, main, include_str!("html/live.js")).0
}

/// The markup of each part by its ID. It is empty for one that has nothing to show.
pub fn parts(Scene { status, fleet, spending, plan }: Scene) -> BTreeMap<&'static str, String> {
    let cost = plan.zip(status.plan).map(|((plan, _), end)| Cost {
        before: status.fleet.hourly_cost,
        after: end.hourly_cost,
        lower_bound: end.hourly_floor,
        ..plan.cost
    });
    let lead = html! { h1 { (headline(status)) } p.lead { (activity(status)) } @if let Some(cost) = cost { (plan::costs(cost)) } };
    let sections = [
        pools(status),
        Some(fleet::by_place(fleet)),
        steps(status),
        plan.and_then(|(plan, _)| obstacles::blockers(plan, None)),
        plan.and_then(|(plan, _)| obstacles::pending(plan)),
        plan.and_then(|(_, found)| risks::section(found)),
        namespaces(spending, status.fleet.estimated),
        Some(ledger(status)),
        Section::notes(&status.notes),
    ];
    let markup =
        |section: Option<Section>| section.map(|it| html! { h2 { (it.title) } (it.body) }.0).unwrap_or_default();
    PARTS.into_iter().zip(sections.map(markup)).chain([("lead", lead.0)]).collect()
}

/// Buttons for objects, by kind and name, of which there are `all`.
pub fn matches(found: &[(&str, String)], all: usize) -> String {
    html! {
        @for (kind, name) in found { button type="button" data-kind=(kind) data-name=(name) { small { (kind) } " " (Escaped(name)) } }
        @if all == 0 { span.aside { "Nothing has that name." } }
        @if all > found.len() { span.aside { "and " (thousands(all - found.len())) " more" } }
    }
    .0
}

fn pools(status: &Status) -> Option<Section> {
    let rows = status.pools.iter().map(|pool| {
        let name = html! {
            button.name type="button" data-kind="nodepool" data-name=(pool.name) { (Escaped(&pool.name)) }
            @for hold in &pool.holds { small.bad { (Escaped(hold)) } }
        };
        (name, pool_row(pool))
    });
    (!status.pools.is_empty()).then(|| Section::new("pools", "Pools", figures(POOL_TITLES, rows)))
}

fn steps(status: &Status) -> Option<Section> {
    let mut ended: Vec<_> =
        status.pools.iter().flat_map(|pool| &pool.decisions).filter(|it| it.outcome.is_some()).collect();
    ended.sort_by_key(|decision| Reverse(decision.at));
    let body = html! {
        @for pool in &status.pools {
            h3 { (Escaped(&pool.name)) }
            ul.notes { @for (label, lines) in details(pool) { @for line in lines { li { b { (label) } " " (line) } } } }
        }
        @if !ended.is_empty() {
            h3 { "Recent decisions" }
            ul.notes { @for decision in ended.iter().take(MAX_DECISIONS) { (concluded(decision)) } }
        }
    };
    (!status.pools.is_empty()).then(|| Section::new("steps", "Steps", body))
}

fn concluded(decision: &Decision) -> Markup {
    html! {
        li {
            b { (decision.at.strftime("%a %R UTC")) } " " (step(decision))
            @if let Some(end) = &decision.outcome {
                @match &end.undone {
                    Some(cause) => small.bad { "Undone: " (Escaped(cause)) },
                    None => small { "Done, and " (saving(end.realised_saving)) ". " (Escaped(&decision.why)) },
                }
            }
        }
    }
}

fn namespaces(spending: &[Spending], estimated: bool) -> Option<Section> {
    let (shown, rest) = spending.split_at(spending.len().min(MAX_NAMESPACES));
    let row = |name: &str, parts: &[Spending]| {
        let (requested, idle): (Money, Money) =
            (parts.iter().map(|it| it.requested).sum(), parts.iter().map(|it| it.idle).sum());
        let [all, requested_text, idle_text] =
            [requested + idle, requested, idle].map(|money| monthly(money, estimated));
        let share = percent(idle.dollars() / (requested + idle).dollars().max(f64::MIN_POSITIVE));
        (
            html! { (Escaped(if name.is_empty() { "Nodes without requests" } else { name })) },
            [all, requested_text, idle_text, share],
        )
    };
    let others = (!rest.is_empty()).then(|| row(&count(rest.len(), "other namespace"), rest));
    let rows = shown.iter().map(|it| row(&it.namespace, std::slice::from_ref(it))).chain(others);
    let body = html! {
        p.aside { "Idle is what no pod requests of a node. The pods on it share that by their requests." }
        (figures(["A month", "Requested", "Idle", "Idle share"], rows))
    };
    (!spending.is_empty()).then(|| Section::new("namespaces", "Cost by namespace", body))
}

fn ledger(status: &Status) -> Section {
    let rows: Vec<_> = ledger_rows(status).into_iter().map(|(name, cells)| (html! { (name) }, cells)).collect();
    let (earlier, latest) = rows.split_at(rows.len().saturating_sub(LEDGER_ROWS_SHOWN));
    let body = html! {
        @if !earlier.is_empty() { details { summary { b { "Earlier" } } (figures(DAY_TITLES, earlier.to_vec())) } }
        @if rows.is_empty() { p.aside { "A running Tenon records each day here." } } @else { (figures(DAY_TITLES, latest.to_vec())) }
    };
    Section::new("ledger", "Ledger, by days in UTC", body)
}
