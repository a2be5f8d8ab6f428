//! The page for a plan.

use std::io::{self, Write};

use maud::{Markup, html};
use tenon_explain::{NodeSummary, WhatIf};
use tenon_model::{Cost, Plan, Timestamp};

use super::{Section, figures, fleet, length, obstacles, risks, waves, write_page};
use crate::text::words::{Escaped, hourly, monthly};
use crate::{PlanReport, phrases};

/// Writes the plan that was made at `now` for this fleet as one self-contained page.
pub fn write_html(report: PlanReport, fleet: &[NodeSummary], now: Timestamp, out: impl Write) -> io::Result<()> {
    let PlanReport { plan, risks, ranking, what_if, sizing } = report;
    let lead = html! {
        @match what_if {
            Some(what_if) => (supposing(what_if, plan)),
            None => h1 { (phrases::verdict(plan)) },
        }
        p.lead {
            @for sentence in phrases::work(plan) { (sentence) " " }
            @if let Some(sentence) = phrases::shortfall(plan) { a.bad href="#pending" { (sentence) } }
        }
        (costs(plan.cost))
    };
    let mark = plan.cost.estimated.then(|| "~ marks a figure that rests on an estimated price.".to_owned());
    let notes: Vec<String> = mark.into_iter().chain(plan.notes.iter().cloned()).collect();
    let sections = [
        fleet::picture(fleet),
        risks.and_then(risks::section),
        obstacles::blockers(plan, ranking),
        sizing.map(|sizing| crate::sizing::section(sizing, plan)),
        waves::section(plan),
        obstacles::pending(plan),
        obstacles::buffers(plan),
        fleet::table(fleet),
        Section::notes(&notes),
    ];
    write_page(&format!("plan of {}", now.strftime("%F %R UTC")), lead, sections, out)
}

fn supposing(what_if: &WhatIf, plan: &Plan) -> Markup {
    html! {
        h1 { "This change " (phrases::effect(&what_if.difference)) "." }
        section #what-if {
            ul.notes { @for change in &what_if.changes { li { (Escaped(change)) } } }
            (figures(phrases::WHAT_IF_TITLES, phrases::what_if_rows(what_if).map(|(name, cells)| (html! { (name) }, cells))))
        }
        h2.changed { "The changed plan: " (phrases::verdict(plan)) }
    }
}

pub(crate) fn costs(cost: Cost) -> Markup {
    let (floor, widest) = (cost.lower_bound.dollars(), cost.before.max(cost.after).dollars());
    let over = |dollars: f64| {
        (floor > 0.0 && dollars >= floor).then(|| format!("{:.1}% over the floor", 100.0 * (dollars / floor - 1.0)))
    };
    let rows = [
        ("Now", "now", cost.before, over(cost.before.dollars())),
        ("After", "launched", cost.after, over(cost.after.dollars())),
        ("Floor", "floor", cost.lower_bound, Some("the least under these rules".to_owned())),
    ];
    html! {
        section #cost aria-label="Cost against the floor" {
            @for (name, class, price, remark) in rows {
                div.cost {
                    span { (name) }
                    b { (monthly(price, cost.estimated)) small { " a month" } }
                    div.track {
                        div class={ "bar " (class) } style={ "width:" (length(price.dollars(), widest)) } {}
                        div.mark style={ "left:" (length(floor, widest)) } {}
                    }
                    span.aside { (hourly(price, cost.estimated)) @if let Some(remark) = remark { ", " (remark) } }
                }
            }
        }
    }
}
