//! Settings by the names of their fields.

use tenon_model::{Amount, Money, Settings, SettingsPatch};

use super::headroom::{RESOURCES, spell_headroom};
use super::{amount, count, dollars, duration, headroom, mode, positive_duration, share, spell_share, switch};
use crate::format_duration;

/// How alike a word must be to a name, from 0 to 1, to be taken for a slip.
const LIKENESS: f64 = 0.8;

/// How a setting is shown that nothing states. To write this is to leave it out.
const UNSET: &str = "unset";

/// Pairs each field with its name, its parser and the parser's inverse.
macro_rules! named {
    ($($name:literal => $field:ident, $parse:expr, $spell:expr;)+) => {
        const NAMES: &[&str] = &[$($name),+];

        /// Sets the field of this name.
        pub(crate) fn assign(patch: &mut SettingsPatch, name: &str, text: &str) -> Result<(), String> {
            match name {
                $($name => patch.$field = $parse(text)?.into(),)+
                _ => return Err(format!("not a setting{}", suggestion(name))),
            }
            Ok(())
        }

        /// Every setting by the name of its field, with its value as a flag takes it.
        pub fn spell(settings: &Settings) -> Vec<(&'static str, String)> {
            let Settings { $($field),+ } = settings.clone();
            vec![$(($name, $spell($field))),+]
        }
    };
}

named! {
    "mode" => mode, mode, |mode| format!("{mode:?}");
    "evictionCost" => eviction_cost, dollars, spell_dollars;
    "launchCost" => launch_cost, dollars, spell_dollars;
    "nodeCost" => node_cost, dollars, spell_dollars;
    "payback" => payback, positive_duration, format_duration;
    "minSaving" => min_saving, share, spell_share;
    "stabilizationWindow" => stabilization_window, duration, format_duration;
    "minNodeLifetime" => min_node_lifetime, duration, format_duration;
    "maxEvictionsPerMinute" => max_evictions_per_minute, amount, spell_amount;
    "maxMovesPerReplicaPerDay" => max_moves_per_replica_per_day, count, |count: u32| count.to_string();
    "startBeforeStop" => start_before_stop, switch_or_unset, |on: Option<bool>| on.map_or(UNSET.into(), |on| on.to_string());
    "jobDriftTimeout" => job_drift_timeout, duration, format_duration;
    "spreadCost" => spread_cost, dollars, spell_dollars;
    "headroom" => headroom, headroom, |headroom| spell_headroom(&headroom);
}

/// Settings in a row, such as `payback=8h,headroom=cpu=5%,memory=2Gi`. A name is a field's or a flag's.
pub fn inline(text: &str) -> Result<SettingsPatch, String> {
    let mut stated: Vec<(&str, String)> = Vec::new();
    for part in text.split(',').map(str::trim) {
        let refuse = || format!("{part:?} is not a setting and its value, such as payback=8h");
        let (word, value) = part.split_once('=').ok_or_else(refuse)?;
        let word = word.trim();
        let name = NAMES.iter().find(|name| plain(name) == plain(word)).map_or(word, |name| name);
        match stated.last_mut() {
            Some(("headroom", list)) if RESOURCES.contains(&word) => list.extend([",", part]),
            _ => stated.push((name, value.trim().to_owned())),
        }
    }
    let mut patch = SettingsPatch::default();
    for (at, (name, value)) in stated.iter().enumerate() {
        if stated[..at].iter().any(|(earlier, _)| earlier == name) {
            return Err(format!("{name}: is given twice"));
        }
        assign(&mut patch, name, value).map_err(|cause| format!("{name}: {cause}"))?;
    }
    Ok(patch)
}

/// What to append to a message about an unknown word: the field that it resembles, if there is one.
pub(crate) fn suggestion(word: &str) -> String {
    // Comparing costs time in proportion to the lengths, and no name is this long.
    let word: String = plain(word).chars().take(64).collect();
    let likeness = |name: &str| strsim::jaro(&word, &plain(name));
    let best = NAMES.iter().chain(&["nodePools", "workloads"]).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.filter(|name| likeness(name) >= LIKENESS).map_or_else(String::new, |name| format!(" (did you mean {name}?)"))
}

/// A name without what tells a flag's spelling from a field's.
fn plain(name: &str) -> String {
    name.replace(['-', '_'], "").to_lowercase()
}

fn switch_or_unset(text: &str) -> Result<Option<bool>, String> {
    (text != UNSET).then(|| switch(text)).transpose()
}

fn spell_dollars(money: Money) -> String {
    money.dollars().to_string()
}

fn spell_amount(amount: Amount) -> String {
    match amount {
        Amount::Pods(count) => count.to_string(),
        Amount::Percent(percent) => format!("{percent}%"),
    }
}
