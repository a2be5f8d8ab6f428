//! Sentences that the text and the HTML share. Users' text in them is escaped.

use tenon_explain::{Effect, Fate, Fill, NodeSummary, Outcome, Ranking, WhatIf};
use tenon_model::{BufferRoom, Drain, Kept, KeptReason, Money, Plan, Retirement};

use crate::Wave;
use crate::text::words::{Escaped, count, grouped, hourly, monthly, percent, sample, sign, signed, thousands};

const MAX_CAUSES: usize = 3;

pub(crate) const WHAT_IF_TITLES: [&str; 5] = ["Per hour", "Per month", "Nodes", "Restarts", "Pending"];

/// What the plan does to the bill.
pub(crate) fn verdict(plan: &Plan) -> String {
    let (before, after) = (plan.cost.before, plan.cost.after);
    let difference = monthly(before - after, plan.cost.estimated);
    match before.cmp(&after) {
        std::cmp::Ordering::Greater => {
            format!("Saves {difference} a month ({:.1}%).", 100.0 * (before - after).dollars() / before.dollars())
        }
        std::cmp::Ordering::Less => format!("Adds {difference} a month."),
        _ if !plan.reliefs.is_empty() => {
            let pods = plan.reliefs.iter().map(|step| step.moves.len()).sum();
            format!("Moves {} off {} for headroom.", count(pods, "pod"), count(plan.reliefs.len(), "full node"))
        }
        _ if plan.steps.is_empty() => "Nothing to do.".to_owned(),
        _ => "Costs the same.".to_owned(),
    }
}

/// What it does to pods.
pub(crate) fn work(plan: &Plan) -> impl Iterator<Item = String> {
    let (restarted, placed) = (plan.evictions(), plan.moves().filter(|moved| moved.from.is_none()).count());
    let rehoused = Outcome::of(plan).evictions.saturating_sub(restarted);
    let sentences = [
        (restarted, format!("Restarts {} of {}.", thousands(restarted), count(plan.pods, "pod"))),
        (rehoused, format!("Finds room for {} of deleted nodes.", count(rehoused, "pod"))),
        (placed, format!("Places {}.", count(placed, "pending pod"))),
    ];
    sentences.into_iter().filter_map(|(number, sentence)| (number > 0).then_some(sentence))
}

pub(crate) fn shortfall(plan: &Plan) -> Option<String> {
    (!plan.unschedulable.is_empty()).then(|| format!("Leaves {} pending.", count(plan.unschedulable.len(), "pod")))
}

/// The wave's drains that are made whatever they save, by cause.
pub(crate) fn forced(wave: &Wave) -> Vec<String> {
    let drains = wave.steps.iter().filter_map(|step| step.drain.as_ref().zip(step.retirement.as_ref()));
    let line = |(cause, drains): (_, Vec<(&Drain, &Retirement)>)| {
        let named =
            |(drain, why): &(&Drain, &Retirement)| format!("{} ({})", Escaped(&drain.node), Escaped(&why.message));
        format!("{cause:?}, whatever it saves: {}", sample(drains.iter().take(1).map(named), drains.len()))
    };
    grouped(drains, |(_, why)| why.cause).into_iter().take(MAX_CAUSES).map(line).collect()
}

/// The planner's estimate of what a blocker costs, unless a replan gives the better figure.
pub(crate) fn estimate(reason: KeptReason, nodes: &[&Kept], ranking: Option<&Ranking>) -> String {
    let saving: Money = nodes.iter().map(|kept| kept.blocked_saving).sum();
    let is_replanned = ranking.iter().flat_map(|it| &it.obstacles).any(|obstacle| obstacle.name == reason.name());
    match reason.is_blocker() && saving > Money::ZERO && !is_replanned {
        true => format!(", roughly {} a month of it to be saved", monthly(saving, false)),
        false => String::new(),
    }
}

pub(crate) fn buffer(room: &BufferRoom) -> String {
    let pods = room.hosts.values().map(|pods| *pods as usize).sum();
    let mut text = format!("room for {} on {}", count(pods, "pod"), count(room.hosts.len(), "node"));
    if room.missing > room.homeless {
        text += &format!(", {} of them on new ones", thousands(room.missing - room.homeless));
    }
    if room.homeless > 0 {
        text += &format!("; none for {} more", thousands(room.homeless));
    }
    room.message.iter().fold(text, |text, message| format!("{text}: {}", Escaped(message)))
}

/// `saves $12 a month and restarts 3 more pods`.
pub(crate) fn effect(effect: &Effect) -> String {
    let amount = monthly(effect.hourly_cost, effect.estimated);
    let cost = match effect.hourly_cost {
        Money::ZERO => "saves nothing".to_owned(),
        change if change < Money::ZERO => format!("saves {amount} a month"),
        _ => format!("costs {amount} a month more"),
    };
    let pods = |change: isize| count(change.unsigned_abs(), if change < 0 { "fewer pod" } else { "more pod" });
    let restarts = (effect.evictions != 0).then(|| format!("restarts {}", pods(effect.evictions)));
    let pending = (effect.pending != 0).then(|| format!("leaves {} pending", pods(effect.pending)));
    match (restarts, pending) {
        (Some(restarts), Some(pending)) => format!("{cost}, {restarts} and {pending}"),
        (restarts, pending) => restarts.or(pending).map_or(cost.clone(), |other| format!("{cost} and {other}")),
    }
}

/// The rows under [`WHAT_IF_TITLES`].
pub(crate) fn what_if_rows(what_if: &WhatIf) -> [(&'static str, [String; 5]); 3] {
    let row = |it: Outcome| {
        let [nodes, evictions, pending] = [it.nodes, it.evictions, it.pending].map(thousands);
        [hourly(it.hourly_cost, it.estimated), monthly(it.hourly_cost, it.estimated), nodes, evictions, pending]
    };
    let change = what_if.difference;
    let [per_hour, per_month] = [hourly, monthly]
        .map(|spell| format!("{}{}", sign(change.hourly_cost.0), spell(change.hourly_cost, change.estimated)));
    let [nodes, evictions, pending] = [change.nodes, change.evictions, change.pending].map(signed);
    [
        ("As it is", row(what_if.as_is)),
        ("Changed", row(what_if.changed)),
        ("Difference", [per_hour, per_month, nodes, evictions, pending]),
    ]
}

/// `m6i.large, spot, eu-west-1a, NodePool general`.
pub(crate) fn machine(node: &NodeSummary) -> String {
    let labels = [&node.instance_type, &node.capacity_type, &node.zone].into_iter().flatten();
    let pool = node.node_pool.iter().map(|pool| format!("NodePool {}", Escaped(pool)));
    let parts: Vec<String> = labels.map(|label| Escaped(label).to_string()).chain(pool).collect();
    if parts.is_empty() { "of unknown type".to_owned() } else { parts.join(", ") }
}

pub(crate) fn fill(fill: &Fill) -> String {
    format!("{}, {} of its CPU, {} of its memory", count(fill.pods, "pod"), percent(fill.cpu), percent(fill.memory))
}

/// `stays`, `goes in wave 2`.
pub(crate) fn fate(node: &NodeSummary) -> String {
    let when = match node.wave {
        None => String::new(),
        Some(0) => " at once".to_owned(),
        Some(wave) => format!(" in wave {wave}"),
    };
    match node.fate {
        Fate::Blocked => "is blocked".to_owned(),
        Fate::Kept => "stays".to_owned(),
        Fate::Removed => format!("goes{when}"),
        Fate::Launched => format!("is launched{when}"),
    }
}
