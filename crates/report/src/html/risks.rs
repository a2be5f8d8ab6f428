//! What the plan does to availability.

use maud::{Markup, html};
use tenon_explain::{Risks, ZoneLoss};

use super::{Section, figures};
use crate::risks::{Harm, ZONE_LEGEND, ZONE_TITLES, busiest, harms, zone_row};
use crate::text::words::{Escaped, sample, thousands};

const MAX_CASES: usize = 100;
const MAX_NAMED: usize = 3;

pub(crate) fn section(risks: &Risks) -> Option<Section> {
    let body = html! {
        @for Harm { title, total, cases } in harms(risks) {
            @if cases.is_empty() {
                p.harm { b { (title) } ": " (total) }
            } @else {
                details {
                    summary { b { (title) } ": " span.bad { (total) } }
                    ul {
                        @for case in cases.iter().take(MAX_CASES) { li { (case) } }
                        @if cases.len() > MAX_CASES { li { "The JSON has " (thousands(cases.len() - MAX_CASES)) " more." } }
                    }
                }
            }
        }
        p.harm { b { "Most pods on one node" } ": " (busiest(&risks.most_pods_on_one_node)) }
        @if !risks.zones.is_empty() {
            h3 { "What the loss of a zone would take down, now → after" }
            (figures(ZONE_TITLES, risks.zones.iter().map(|it| (zone(it), zone_row(it)))))
            p.aside { (ZONE_LEGEND) }
        }
    };
    (*risks != Risks::default()).then(|| Section::new("risks", "Risks", body))
}

/// Its name, and the workloads that only the plan makes depend on it.
fn zone(ZoneLoss { zone, loss }: &ZoneLoss) -> Markup {
    let is_new = |workload: &&String| loss.before.workloads_down.binary_search(workload).is_err();
    let new: Vec<&String> = loss.after.workloads_down.iter().filter(is_new).collect();
    let names = sample(new.iter().take(MAX_NAMED).map(|it| Escaped(it).to_string()), new.len());
    html! { (Escaped(zone)) @if !new.is_empty() { small { "Newly: " (names) } } }
}
