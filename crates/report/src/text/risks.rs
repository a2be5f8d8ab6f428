//! What the plan does to availability.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use tenon_explain::Risks;

use super::words::{Escaped, wrap};
use super::{ASIDE, WARNING, heading, omitted};
use crate::risks::{Harm, ZONE_LEGEND, ZONE_TITLES, busiest, harms, zone_row};

const MAX_EXAMPLES: usize = 3;
const MAX_ZONES: usize = 6;
const ZONE_HEADING: &str = "Lost with a zone";

/// Writes the section on a plan's risks, with ANSI colours. A cluster without nodes has none.
pub fn write_risks(risks: &Risks, out: &mut impl Write) -> io::Result<()> {
    if *risks == Risks::default() {
        return Ok(());
    }
    heading("Risks", out)?;
    for Harm { title, total, cases } in harms(risks) {
        let style = if cases.is_empty() { Style::new() } else { WARNING };
        writeln!(out, "  {style}{title}{style:#}: {total}")?;
        cases.iter().take(MAX_EXAMPLES).try_for_each(|case| wrap("    - ", case, out))?;
        omitted("    ", cases.len().saturating_sub(MAX_EXAMPLES), "other", out)?;
    }
    wrap("  Most pods on one node: ", &busiest(&risks.most_pods_on_one_node), out)?;
    write_zones(risks, out)
}

fn write_zones(risks: &Risks, out: &mut impl Write) -> io::Result<()> {
    if risks.zones.is_empty() {
        return Ok(());
    }
    let mut zones = Vec::from_iter(&risks.zones);
    zones.sort_by_key(|it| Reverse(it.loss.before.pods.max(it.loss.after.pods)));
    zones.truncate(MAX_ZONES);
    zones.sort_by_key(|it| &it.zone);
    let line = |name: &str, [nodes, pods, workloads, replicated]: [String; 4]| {
        format!("  {name:20}{nodes:>15}{pods:>19}{workloads:>17}{replicated:>17}")
    };
    writeln!(out, "{ASIDE}{}{ASIDE:#}", line(ZONE_HEADING, ZONE_TITLES.map(str::to_owned)))?;
    zones.iter().try_for_each(|it| writeln!(out, "{}", line(&Escaped(&it.zone).to_string(), zone_row(it))))?;
    omitted("  ", risks.zones.len() - zones.len(), "more zone", out)?;
    writeln!(out, "  {ASIDE}Now → after. {ZONE_LEGEND}{ASIDE:#}")
}
