//! The nodes that stay and the pods that wait, by reason.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use tenon_explain::Ranking;
use tenon_model::{Kept, KeptReason, Money, Plan};

use super::words::{Escaped, count, grouped, hourly, sample, wrap};
use super::{BAD, WARNING, heading, omitted};
use crate::phrases;

const MAX_EXAMPLES: usize = 3;
const MAX_MESSAGES: usize = 8;

pub(super) fn write_nodes(plan: &Plan, ranking: Option<&Ranking>, out: &mut impl Write) -> io::Result<()> {
    let mut groups = grouped(&plan.kept, |kept| kept.hold.reason);
    groups.sort_by_key(|(_, nodes)| Reverse((blocked_saving(nodes), cost(nodes))));
    let (blocked, staying): (Vec<_>, Vec<_>) = groups.into_iter().partition(|(reason, _)| reason.is_blocker());
    if !blocked.is_empty() {
        heading("Blocked", out)?;
    }
    for (reason, nodes) in blocked {
        write_total(reason, &nodes, ranking, out)?;
        write_pinned(&nodes, out)?;
        write_examples(nodes, out)?;
    }
    if !staying.is_empty() {
        heading("Worth keeping", out)?;
    }
    staying.iter().try_for_each(|(reason, nodes)| write_total(*reason, nodes, ranking, out))
}

pub(super) fn write_pods(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let groups = grouped(&plan.unschedulable, |waiting| waiting.message.as_str());
    if !groups.is_empty() {
        heading("Left pending", out)?;
    }
    for (message, pods) in groups.iter().take(MAX_MESSAGES) {
        let names = pods.iter().take(MAX_EXAMPLES).map(|waiting| Escaped(&waiting.pod).to_string());
        writeln!(out, "  {BAD}{}{BAD:#}: {}", count(pods.len(), "pod"), sample(names, pods.len()))?;
        wrap("    ", &Escaped(message).to_string(), out)?;
    }
    omitted("  ", groups.iter().skip(MAX_MESSAGES).map(|(_, pods)| pods.len()).sum(), "more pod", out)
}

pub(super) fn write_buffers(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    if !plan.buffers.is_empty() {
        heading("Capacity buffers", out)?;
    }
    let mut buffers = Vec::from_iter(&plan.buffers);
    buffers.sort_by_key(|room| Reverse((room.homeless, room.missing)));
    for room in buffers.iter().take(MAX_MESSAGES) {
        wrap("  - ", &format!("{}: {}", Escaped(&room.buffer), phrases::buffer(room)), out)?;
    }
    omitted("  ", buffers.len().saturating_sub(MAX_MESSAGES), "more buffer", out)
}

fn write_total(reason: KeptReason, nodes: &[&Kept], ranking: Option<&Ranking>, out: &mut impl Write) -> io::Result<()> {
    let style = if reason.is_blocker() { WARNING } else { Style::new() };
    let price = hourly(cost(nodes), nodes.iter().any(|kept| kept.price.estimated));
    write!(out, "  {style}{}{style:#}: {}, {price}", title(reason), count(nodes.len(), "node"))?;
    write!(out, "{}", phrases::estimate(reason, nodes, ranking))?;
    match nodes.iter().filter(|kept| kept.retirement.is_some()).count() {
        0 => writeln!(out),
        overdue => writeln!(out, "; {BAD}{overdue} due for replacement{BAD:#}"),
    }
}

fn write_pinned(nodes: &[&Kept], out: &mut impl Write) -> io::Result<()> {
    let pinned: Vec<&Kept> = nodes.iter().copied().filter(|kept| kept.worth_removing).collect();
    if pinned.is_empty() {
        return Ok(());
    }
    let names = sample(pinned.iter().take(MAX_EXAMPLES).map(|kept| Escaped(&kept.node).to_string()), pinned.len());
    wrap("    ", &format!("Would otherwise go, so `tenon run` turns new pods away: {names}"), out)
}

/// The dearest nodes, with each message once.
fn write_examples(mut nodes: Vec<&Kept>, out: &mut impl Write) -> io::Result<()> {
    nodes.sort_by_key(|kept| Reverse(kept.price.hourly));
    let mut groups = grouped(nodes, |kept| kept.hold.message.as_str());
    groups.sort_by_key(|(_, nodes)| Reverse(cost(nodes)));
    for (message, nodes) in groups.iter().take(MAX_EXAMPLES) {
        let names = sample(nodes.iter().take(2).map(|kept| Escaped(&kept.node).to_string()), nodes.len());
        wrap("    - ", &format!("{names}: {}", Escaped(message)), out)?;
    }
    omitted("    ", groups.iter().skip(MAX_EXAMPLES).map(|(_, nodes)| nodes.len()).sum(), "more node", out)
}

fn blocked_saving(nodes: &[&Kept]) -> Money {
    nodes.iter().map(|kept| kept.blocked_saving).sum()
}

fn cost(nodes: &[&Kept]) -> Money {
    nodes.iter().map(|kept| kept.price.hourly).sum()
}

/// A blocker keeps the name that the JSON and Karpenter's events give it, since its examples explain it.
fn title(reason: KeptReason) -> String {
    match reason {
        KeptReason::NotWorthIt => "Replacing would save too little".to_owned(),
        KeptReason::Destination => "Taking more pods".to_owned(),
        KeptReason::Cheapest => "Nothing cheaper found".to_owned(),
        blocker => blocker.name(),
    }
}
