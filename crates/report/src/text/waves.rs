//! What the plan does, wave by wave.

use std::io::{self, Write};

use tenon_model::{Drain, Launch, Money, Plan};

use super::words::{Escaped, and_more, count, grouped, hourly, sample, thousands, wrap};
use super::{GOOD, WARNING, heading};
use crate::{Wave, phrases};

/// The last of these stands for all that follow.
const MAX_WAVES: usize = 5;
/// Up to this many nodes are named one by one; more are counted by type.
const MAX_NAMED: usize = 3;
const MAX_TYPES: usize = 4;

pub(super) fn write(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let mut waves = Wave::all(plan);
    if waves.is_empty() && plan.leaving.is_empty() {
        return Ok(());
    }
    heading("Waves", out)?;
    if !plan.leaving.is_empty() {
        let names = plan.leaving.iter().take(MAX_NAMED).map(|leaving| Escaped(&leaving.node).to_string());
        wrap("  Already being deleted: ", &sample(names, plan.leaving.len()), out)?;
    }
    let rest = waves.split_off(if waves.len() > MAX_WAVES { MAX_WAVES - 1 } else { waves.len() });
    waves.iter().try_for_each(|wave| write_wave(&wave.title(), wave, out))?;
    if let [first, .., last] = rest.as_slice() {
        let steps = rest.iter().flat_map(|wave| wave.steps.iter().copied()).collect();
        write_wave(&format!("Waves {} to {}", first.number, last.number), &Wave { steps, ..*first }, out)?;
    }
    Ok(())
}

fn write_wave(title: &str, wave: &Wave, out: &mut impl Write) -> io::Result<()> {
    let (launches, drains): (Vec<&Launch>, Vec<&Drain>) = (wave.launches().collect(), wave.drains().collect());
    let change = wave.cost_change();
    let mut effects = Vec::new();
    if change != Money::ZERO {
        let (style, verb) = if change < Money::ZERO { (GOOD, "saves") } else { (WARNING, "adds") };
        effects.push(format!("{style}{verb} {}{style:#}", hourly(change, wave.is_estimated())));
    }
    if wave.placements() > 0 {
        effects.push(format!("places {}", count(wave.placements(), "pod")));
    }
    if drains.is_empty() && wave.placements() == 0 {
        effects.push("makes spare room".to_owned());
    }
    if !drains.is_empty() {
        effects.push(match wave.evictions() {
            0 => "restarts nothing".to_owned(),
            pods => format!("restarts {}", count(pods, "pod")),
        });
    }
    writeln!(out, "  {title}: {}", effects.join(", "))?;

    let kind = |launch: &&Launch| {
        let (name, paid) = (Escaped(&launch.choice.instance_type), &*launch.choice.capacity_type);
        if paid == "on-demand" { name.to_string() } else { format!("{name} {}", Escaped(paid)) }
    };
    let placed = |launch: &&Launch| match &*launch.choice.zone {
        "" => format!("{} ({})", kind(launch), Escaped(&launch.pool)),
        zone => format!("{} in {} ({})", kind(launch), Escaped(zone), Escaped(&launch.pool)),
    };
    write_nodes("launch", &launches, placed, kind, out)?;

    let kind = |drain: &&Drain| Escaped(drain.instance_type.as_deref().unwrap_or("unknown type")).to_string();
    write_nodes("remove", &drains, |drain| format!("{} ({})", Escaped(&drain.node), kind(drain)), kind, out)?;

    phrases::forced(wave).iter().try_for_each(|line| wrap("    ", line, out))
}

fn write_nodes<T>(
    verb: &str,
    nodes: &[T],
    in_full: impl Fn(&T) -> String,
    kind: impl Fn(&T) -> String,
    out: &mut impl Write,
) -> io::Result<()> {
    if nodes.len() <= MAX_NAMED {
        return grouped(nodes, |node| in_full(node)).iter().try_for_each(|(name, same)| match same.len() {
            1 => writeln!(out, "    {verb} {name}"),
            number => writeln!(out, "    {verb} {number} {name}"),
        });
    }
    let kinds = grouped(nodes, |node| kind(node));
    let (shown, rest) = kinds.split_at(kinds.len().min(MAX_TYPES));
    let shown: Vec<String> = shown.iter().map(|(kind, same)| format!("{} {kind}", thousands(same.len()))).collect();
    let list = and_more(&shown, rest.iter().map(|(_, same)| same.len()).sum());
    wrap(&format!("    {verb} {}: ", count(nodes.len(), "node")), &list, out)
}
