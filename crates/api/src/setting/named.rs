//! Settings by the names of their fields.

use tenon_model::{Amount, Money, Settings, SettingsPatch};

use super::headroom::{RESOURCES, spell_headroom};
use super::{amount, count, dollars, duration, headroom, mode, positive_duration, share, spell_share, switch};
use crate::format_duration;

/// How alike a word must be to a name, from 0 to 1, to be taken for a slip.
const LIKENESS: f64 = 0.8;

/// How a setting is shown that nothing states. To write this is to leave it out.
const UNSET: &str = "unset";

/// Pairs each field with its description, its name, its schema, its parser and the parser's inverse.
macro_rules! named {
    ($($(#[$doc:meta])+ $name:literal => $field:ident: $schema:ident, $parse:expr, $spell:expr;)+) => {
        const NAMES: &[&str] = &[$($name),+];

        #[cfg(test)]
        #[derive(schemars::JsonSchema)]
        #[allow(dead_code, reason = "it is only asked for its schema")]
        pub(crate) struct Spelled {
            $($(#[$doc])+ #[schemars(rename = $name)] $field: crate::crds::$schema,)+
        }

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
    /// Active (default), or Observe to provision but only report voluntary disruption.
    "mode" => mode: Mode, mode, |mode| format!("{mode:?}");
    /// Dollars per pod restarted. Default 0.05.
    "evictionCost" => eviction_cost: Dollars, dollars, spell_dollars;
    /// Dollars per fresh node. Default 0.05.
    "launchCost" => launch_cost: Dollars, dollars, spell_dollars;
    /// Dollars for each minute that a pod waits for a node. Default 0.01.
    "waitCost" => wait_cost: Dollars, dollars, spell_dollars;
    /// Dollars per node-hour on top of the price. Default 0.
    "nodeCost" => node_cost: Dollars, dollars, spell_dollars;
    /// A change must repay its one-off costs within this time. Default 24h.
    "payback" => payback: PositiveDuration, positive_duration, format_duration;
    /// The percentage of the replaced nodes' price that a change must save. Default 5%.
    "minSaving" => min_saving: Share, share, spell_share;
    /// Capacity goes only if it was surplus for at least this long. Default 5m.
    "stabilizationWindow" => stabilization_window: Duration, duration, format_duration;
    /// A younger node is not consolidated. Default 10m.
    "minNodeLifetime" => min_node_lifetime: Duration, duration, format_duration;
    /// A number of pods, or a percentage of the pool's pods and then at least 20. Default 10%.
    "maxEvictionsPerMinute" => max_evictions_per_minute: Amount, amount, spell_amount;
    /// A workload's consolidation evictions in a rolling day, over its replicas. Left out, there is no limit.
    "maxMovesPerReplicaPerDay" => max_moves_per_replica_per_day: Count, or_unset(count), spell_or_unset;
    /// A pool's launches that only save money, in a rolling day. Left out, there is no limit.
    "maxLaunchesPerDay" => max_launches_per_day: Count, or_unset(count), spell_or_unset;
    /// If true, a Deployment's pod is evicted only once its replacement is ready. Left out, that holds for its last
    /// ready pod.
    "startBeforeStop" => start_before_stop: Scalar, or_unset(switch), spell_or_unset;
    /// How long a drifted node waits for pods that run to completion. Default 24h.
    "jobDriftTimeout" => job_drift_timeout: Duration, duration, format_duration;
    /// Dollars per hour for gathering a workload on one node, or in one zone. Default 0.01.
    "spreadCost" => spread_cost: Dollars, dollars, spell_dollars;
    /// Room that is kept free. Default none.
    "headroom" => headroom: Headroom, headroom, |headroom| spell_headroom(&headroom);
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

fn or_unset<T>(parse: fn(&str) -> Result<T, String>) -> impl Fn(&str) -> Result<Option<T>, String> {
    move |text| (text != UNSET).then(|| parse(text)).transpose()
}

fn spell_or_unset(value: Option<impl ToString>) -> String {
    value.map_or(UNSET.into(), |value| value.to_string())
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
