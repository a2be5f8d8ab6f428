//! The spelling of single values. Each error is a cause, ready to show.

use tenon_model::SignedDuration;

use crate::limits::{MAX_DAYS, MAX_REPLICAS};

const SECONDS_PER_DAY: f64 = 86_400.0;
const MAX_FACTOR: f64 = 100.0;

/// How long a simulation runs: seconds, or a duration such as `90m` or `7d`, from a second to the limit.
pub fn run_length(text: &str) -> Result<SignedDuration, String> {
    let length = duration(text)?;
    if length.as_secs() >= 1 { Ok(length) } else { Err(format!("{text:?} is less than a second")) }
}

/// Seconds, a duration such as `1d12h`, or hours and minutes such as `09:30`.
pub(crate) fn duration(text: &str) -> Result<SignedDuration, String> {
    let seconds = non_negative(text).or_else(|| spelled_seconds(text));
    within_limit(seconds.ok_or_else(|| format!("{text:?} is not seconds, or a duration such as 90m or 1d12h"))?, text)
}

pub(crate) fn within_limit(seconds: f64, text: &str) -> Result<SignedDuration, String> {
    if seconds <= MAX_DAYS as f64 * SECONDS_PER_DAY {
        Ok(SignedDuration::from_millis((seconds * 1000.0).round() as i64))
    } else {
        Err(format!("{text:?} is beyond the limit of {MAX_DAYS} days"))
    }
}

/// The seconds of a duration that is more than a bare number.
pub(crate) fn spelled_seconds(text: &str) -> Option<f64> {
    if text.contains(':') {
        return clock_seconds(text);
    }
    let text = text.to_ascii_lowercase().replace(' ', "").replace("min", "m");
    let go = |text| Some(tenon_api::parse_duration(text).ok()?.as_secs_f64());
    match text.split_once('d') {
        Some((days, rest)) => {
            Some(non_negative(days)? * SECONDS_PER_DAY + if rest.is_empty() { 0.0 } else { go(rest)? })
        }
        None => go(&text),
    }
}

/// `H:MM` or `H:MM:SS`, with any number of hours, or with AM or PM.
pub(crate) fn clock_seconds(text: &str) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase().replace(',', ".");
    let (digits, half) = text.split_at(text.find(['a', 'p']).unwrap_or(text.len()));
    let mut parts = digits.trim_end().splitn(3, ':');
    let hours: u32 = parts.next()?.parse().ok()?;
    let minutes: u32 = parts.next()?.parse().ok().filter(|minutes| *minutes < 60)?;
    let seconds = parts.next().map_or(Some(0.0), non_negative).filter(|seconds| *seconds < 61.0)?;
    let hours = match &*half.replace('.', "") {
        "" => hours,
        "am" if hours <= 12 => hours % 12,
        "pm" if hours <= 12 => hours % 12 + 12,
        _ => return None,
    };
    Some(f64::from(hours) * 3600.0 + f64::from(minutes) * 60.0 + seconds)
}

/// A number of pods or nodes.
pub(crate) fn count(text: &str) -> Result<u32, String> {
    let whole = non_negative(text).filter(|number| number.fract() == 0.0 && *number <= f64::from(MAX_REPLICAS));
    whole.map(|number| number as u32).ok_or_else(|| format!("{text:?} is not a whole number from 0 to {MAX_REPLICAS}"))
}

pub(crate) fn number(text: &str) -> Result<f64, String> {
    non_negative(text).ok_or_else(|| format!("{text:?} is not a number from 0, such as 250 or 0.5"))
}

pub(crate) fn positive(text: &str) -> Result<f64, String> {
    non_negative(text).filter(|number| *number > 0.0).ok_or_else(|| format!("{text:?} is not a number above 0"))
}

/// `70%` or `0.7`. A bare number above 10 more likely lacks its percent sign, and is refused.
pub(crate) fn factor(text: &str) -> Result<f64, String> {
    let factor = match text.strip_suffix('%') {
        Some(percent) => non_negative(percent.trim_end()).map(|percent| percent / 100.0),
        None => non_negative(text).filter(|factor| *factor <= 10.0),
    };
    factor.filter(|factor| *factor > 0.0 && *factor <= MAX_FACTOR).ok_or_else(|| {
        format!("{text:?} is not a percentage such as 70%, or a factor such as 0.7 that is above 0 and at most 10")
    })
}

pub(crate) fn flag(text: &str) -> Result<bool, String> {
    one_of(text, &[("true", true), ("false", false)])
}

pub(crate) fn one_of<T: Copy>(text: &str, options: &[(&str, T)]) -> Result<T, String> {
    options.iter().find(|(name, _)| is_same_word(name, text)).map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
        format!("{text:?} is not one of {}", names.join(", "))
    })
}

/// Whether two names differ only as `stockOut`, `stock-out` and `Stock Out` do.
pub(crate) fn is_same_word(a: &str, b: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = char> {
        word.chars().filter(|c| !matches!(c, '-' | '_' | ' ' | '\u{a0}')).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

fn non_negative(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}
