//! The fullest nodes, and the price of headroom.

use std::io::{self, Write};

use tenon_model::{HeadroomCost, Load, Money, NodeLoad, Plan};

use super::words::{Escaped, amount, count, hourly, percent, thousands, wrap};
use super::{ASIDE, HOURS_PER_MONTH, heading};

pub(super) fn write(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let Some(crowding) = plan.crowding.as_ref().filter(|crowding| !crowding.fullest.is_empty()) else { return Ok(()) };
    heading("Fullest nodes after the plan", out)?;
    write_nodes(&crowding.fullest, out)?;
    if crowding.headroom.tight_nodes == 0 { Ok(()) } else { wrap("  ", &headroom(&crowding.headroom), out) }
}

fn write_nodes(nodes: &[NodeLoad], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{ASIDE}  CPU requests  limits    Memory requests  limits    Node{ASIDE:#}")?;
    let limits = |load: Load| format!("{}{}", percent(load.limits), if load.unlimited_pods > 0 { '+' } else { ' ' });
    for NodeLoad { node, cpu, memory, .. } in nodes {
        let (cpu, memory) = ((percent(cpu.requests), limits(*cpu)), (percent(memory.requests), limits(*memory)));
        writeln!(out, "  {:>12}{:>9}{:>18}{:>9}   {}", cpu.0, cpu.1, memory.0, memory.1, Escaped(node))?;
    }
    let total = |part: fn(&NodeLoad) -> usize| nodes.iter().map(part).sum::<usize>();
    let (cpu, memory) = (total(|node| node.cpu.unlimited_pods), total(|node| node.memory.unlimited_pods));
    if cpu + memory == 0 {
        return Ok(());
    }
    let (pods, cpu, memory) = (count(total(|node| node.pods), "pod"), thousands(cpu), thousands(memory));
    let note =
        format!("Of their {pods}, {cpu} with no CPU limit and {memory} with no memory limit count at their requests.");
    wrap("  + ", &note, out)
}

fn headroom(cost: &HeadroomCost) -> String {
    let share = percent(cost.share);
    let price = |money: Money| {
        format!("{} ({} a month)", hourly(money, true), amount(money.dollars() * HOURS_PER_MONTH, 0, true))
    };
    let (now, later) = (price(cost.hourly), price(cost.hourly_in_the_end));
    let estimate = match cost.hourly {
        _ if now == later => now,
        Money::ZERO => format!("nothing now, and {later} once the full nodes are replaced"),
        _ => format!("{now} now, and {later} once the nodes that are full today are replaced"),
    };
    format!(
        "Less than {share} is free on {}. By an estimate, {share} headroom would add {estimate}. \
         For the exact plan, add --headroom {share}.",
        count(cost.tight_nodes, "node")
    )
}
