//! The spelling of settings, which NodePoolPolicies and flags share. Each error is a cause, ready to show.

mod headroom;
mod named;

use tenon_model::{Amount, Mode, Money, Protection, SignedDuration, WorkloadRule};

pub use self::headroom::headroom;
pub(crate) use self::headroom::{margin, spell_margin};
#[cfg(test)]
pub(crate) use self::named::Spelled;
pub(crate) use self::named::{assign, suggestion};
pub use self::named::{inline, spell};
use crate::parse_duration;

const MAX_DOLLARS: f64 = 1e6;
/// The protections that a rule for workloads can give.
pub(crate) const PROTECTIONS: [(&str, Protection); 3] = [
    ("DoNotDisrupt", Protection::DoNotDisrupt),
    ("DoNotConsolidate", Protection::NotSafeToEvict),
    ("SafeToEvict", Protection::SafeToEvict),
];

/// `Active` or `Observe`.
pub fn mode(text: &str) -> Result<Mode, String> {
    let modes = [("Active", Mode::Active), ("Observe", Mode::Observe)];
    let found = modes.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, mode)| mode).ok_or_else(|| format!("{text:?} is not one of Active, Observe"))
}

/// Dollars, such as `0.05`.
pub fn dollars(text: &str) -> Result<Money, String> {
    let amount = text.parse().ok().filter(|amount| (0.0..=MAX_DOLLARS).contains(amount));
    amount
        .map(Money::from_dollars)
        .ok_or_else(|| format!("{text:?} is not dollars from 0 to {MAX_DOLLARS}, such as 0.05"))
}

/// A percentage or `0`, as a fraction. Any other bare number could be either, and is refused.
pub fn share(text: &str) -> Result<f64, String> {
    let percent = match text.strip_suffix('%') {
        Some(number) => number.trim_end().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)),
        None => text.parse().ok().filter(|number| *number == 0.0),
    };
    let refuse = || format!("{text:?} is not 0 or a percentage such as 5%, up to 100%");
    percent.map(|percent: f64| percent / 100.0).ok_or_else(refuse)
}

/// A whole number, or a whole percentage up to `100%`.
pub fn amount(text: &str) -> Result<Amount, String> {
    let amount = match text.strip_suffix('%') {
        Some(number) => number.trim_end().parse().ok().filter(|percent| *percent <= 100).map(Amount::Percent),
        None => text.parse().ok().map(Amount::Pods),
    };
    amount.ok_or_else(|| format!("{text:?} is not a whole number or a percentage from 0% to 100%"))
}

/// A whole number from 0.
pub fn count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number from 0 to {}", u32::MAX))
}

/// `true` or `false`, or the words that kubectl takes for them in YAML.
pub fn switch(text: &str) -> Result<bool, String> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is not true or false")),
    }
}

/// A duration, such as `10m` or `0`.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let is_negative = || text.strip_prefix('-').is_some_and(|size| parse_duration(size).is_ok());
    parse_duration(text)
        .map_err(|error| if is_negative() { format!("{text:?} is negative") } else { error.to_string() })
}

/// A duration above zero.
pub fn positive_duration(text: &str) -> Result<SignedDuration, String> {
    Some(duration(text)?).filter(SignedDuration::is_positive).ok_or_else(|| format!("{text:?} is not above zero"))
}

/// What a rule for workloads sets, as a policy writes it.
pub fn spell_rule(rule: &WorkloadRule) -> String {
    let protection = PROTECTIONS.iter().find(|(_, protection)| rule.protection == Some(*protection));
    let cost = rule.eviction_cost.map(|cost| format!("evictionCost: {}", cost.dollars()));
    let fields: Vec<String> =
        cost.into_iter().chain(protection.map(|(name, _)| format!("protection: {name}"))).collect();
    fields.join(", ")
}

/// A fraction as [`share`] reads it, without the noise of floating point.
fn spell_share(share: f64) -> String {
    format!("{}%", (share * 1e10).round() / 1e8)
}
