//! What stands in the way: blockers, restrictions, and whatever keeps pods pending.

use std::cmp::Reverse;

use maud::{Markup, html};
use tenon_explain::{ObstacleKind, Ranking};
use tenon_model::{Kept, Money, Plan};

use super::{Section, length};
use crate::phrases;
use crate::text::words::{Escaped, count, grouped, monthly, sample, signed};

const MAX_EXAMPLES: usize = 10;
const MAX_CAUSES: usize = 100;

pub(crate) fn blockers(plan: &Plan, ranking: Option<&Ranking>) -> Option<Section> {
    let sum = |nodes: &[&Kept], part: fn(&Kept) -> Money| nodes.iter().map(|kept| part(kept)).sum::<Money>();
    let mut groups = grouped(plan.kept.iter().filter(|kept| kept.hold.reason.is_blocker()), |kept| kept.hold.reason);
    groups.sort_by_key(|(_, nodes)| Reverse((sum(nodes, |it| it.blocked_saving), sum(nodes, |it| it.price.hourly))));
    let ranking = ranking.filter(|ranking| !ranking.obstacles.is_empty() || !ranking.untried.is_empty());
    let body = html! {
        @if let Some(ranking) = ranking { (ranked(ranking)) }
        @if !groups.is_empty() { h3 { "Blocked nodes" } }
        @for (reason, nodes) in &groups {
            details {
                summary {
                    b { (reason.name()) } " holds " (count(nodes.len(), "node")) " at "
                    (monthly(sum(nodes, |it| it.price.hourly), nodes.iter().any(|it| it.price.estimated))) " a month"
                    (phrases::estimate(*reason, nodes, ranking))
                    @let overdue = nodes.iter().filter(|it| it.retirement.is_some()).count();
                    @if overdue > 0 { "; " span.bad { (overdue) " due for replacement" } }
                }
                ul {
                    @for kept in nodes.iter().take(MAX_EXAMPLES) { li { b { (Escaped(&kept.node)) } " " (Escaped(&kept.hold.message)) } }
                    @if nodes.len() > MAX_EXAMPLES { li { "and " (nodes.len() - MAX_EXAMPLES) " more. A search for a node's name finds its reason." } }
                }
            }
        }
    };
    (ranking.is_some() || !groups.is_empty()).then(|| Section::new("blockers", "In the way", body))
}

fn ranked(ranking: &Ranking) -> Markup {
    let dearest = ranking.obstacles.first().map_or(0.0, |obstacle| obstacle.hourly_saving.dollars());
    let (dear, free): (Vec<_>, Vec<_>) = ranking.obstacles.iter().partition(|it| it.hourly_saving > Money::ZERO);
    let names = |names: Vec<&String>| sample(names.iter().map(|name| Escaped(name).to_string()), names.len());
    html! {
        @if !dear.is_empty() {
            p.aside { "Each was lifted alone and the cluster planned again, so the savings do not add up." }
            div.scroll { table.ranking {
                thead { tr { th { "Change" } th colspan="2" { "Saves a month" } th.figure { "Restarts" } } }
                tbody {
                    @for obstacle in dear {
                        @let is_blocker = obstacle.kind == ObstacleKind::Blocker;
                        tr {
                            th scope="row" {
                                (Escaped(&obstacle.lift))
                                small { @if is_blocker { "Blocker: " (Escaped(&obstacle.name)) } @else { "Restriction" } }
                            }
                            td.figure { b { (monthly(obstacle.hourly_saving, obstacle.effect.estimated)) } }
                            td.track { div.bar.blocked[is_blocker].kept[!is_blocker]
                                style={ "width:" (length(obstacle.hourly_saving.dollars(), dearest)) } {} }
                            td.figure { (signed(obstacle.effect.evictions)) }
                        }
                    }
                }
            } }
        }
        @if !free.is_empty() { p.aside { "These cost nothing, each alone: " (names(free.iter().map(|it| &it.name).collect())) "." } }
        @if !ranking.untried.is_empty() {
            p.aside { "Not tried (raise " code { "--replans" } "): " (names(ranking.untried.iter().collect())) "." }
        }
    }
}

pub(crate) fn pending(plan: &Plan) -> Option<Section> {
    let groups = grouped(&plan.unschedulable, |waiting| waiting.message.as_str());
    let body = html! {
        ul.notes {
            @for (message, pods) in groups.iter().take(MAX_CAUSES) {
                @let names = pods.iter().take(MAX_EXAMPLES).map(|waiting| Escaped(&waiting.pod).to_string());
                li { b.bad { (count(pods.len(), "pod")) } ": " (Escaped(message)) small { (sample(names, pods.len())) } }
            }
            @if groups.len() > MAX_CAUSES { li { "The JSON has " (count(groups.len() - MAX_CAUSES, "more cause")) "." } }
        }
        p.aside { code { "tenon explain pod NAME" } " shows what each pool lacks, and the nearest miss." }
    };
    (!groups.is_empty()).then(|| Section::new("pending", "Left pending", body))
}

pub(crate) fn buffers(plan: &Plan) -> Option<Section> {
    let body = html! {
        ul.notes { @for room in &plan.buffers { li { b { (Escaped(&room.buffer)) } ": " (phrases::buffer(room)) } } }
    };
    (!plan.buffers.is_empty()).then(|| Section::new("buffers", "Capacity buffers", body))
}
