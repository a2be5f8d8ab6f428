//! What other plans have shown: a what-if, and the price of each obstacle.

use std::io::{self, Write};

use tenon_explain::{Ranking, WhatIf};
use tenon_model::Money;

use super::words::{Escaped, monthly, sample, signed, wrap};
use super::{ASIDE, HEADING, heading};
use crate::phrases;

const MAX_NAMED: usize = 6;

pub(super) fn write_what_if(what_if: &WhatIf, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{HEADING}What if{HEADING:#}")?;
    what_if.changes.iter().try_for_each(|change| wrap("  - ", &Escaped(change).to_string(), out))?;
    let line = |name: &str, [hour, month, nodes, restarts, pending]: [String; 5]| {
        format!("  {name:10}{hour:>15}{month:>13}{nodes:>8}{restarts:>10}{pending:>9}")
    };
    writeln!(out, "\n{ASIDE}{}{ASIDE:#}", line("", phrases::WHAT_IF_TITLES.map(str::to_owned)))?;
    phrases::what_if_rows(what_if).into_iter().try_for_each(|(name, cells)| writeln!(out, "{}", line(name, cells)))?;
    writeln!(out, "\n{HEADING}That {}.{HEADING:#} The changed plan:\n", phrases::effect(&what_if.difference))
}

pub(super) fn write_ranking(ranking: &Ranking, out: &mut impl Write) -> io::Result<()> {
    if ranking.obstacles.is_empty() && ranking.untried.is_empty() {
        return Ok(());
    }
    heading("What blockers and restrictions cost", out)?;
    let (dear, free): (Vec<_>, Vec<_>) = ranking.obstacles.iter().partition(|it| it.hourly_saving > Money::ZERO);
    if !dear.is_empty() {
        writeln!(out, "{ASIDE}  Per month  Restarts  Saved by this alone{ASIDE:#}")?;
    }
    for obstacle in dear {
        let (saving, restarts) =
            (monthly(obstacle.hourly_saving, obstacle.effect.estimated), obstacle.effect.evictions);
        wrap(&format!("{saving:>11}{:>10}  ", signed(restarts)), &Escaped(&obstacle.lift).to_string(), out)?;
    }
    let mut names = |lead: &str, names: Vec<&String>| match names.len() {
        0 => Ok(()),
        all => wrap(lead, &sample(names.iter().take(MAX_NAMED).map(|name| Escaped(name).to_string()), all), out),
    };
    names("  Nothing, each alone: ", free.iter().map(|obstacle| &obstacle.name).collect())?;
    names("  Not tried (raise --replans): ", ranking.untried.iter().collect())
}
