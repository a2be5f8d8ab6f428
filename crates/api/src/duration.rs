//! Durations as Go writes them.

use jiff::SignedDuration;

/// A text that is not a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 30s, 10m or 1h30m")]
pub struct DurationError(String);

const NANOS_PER_UNIT: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Parses a Go duration that is not negative: `0`, `90s`, `1h30m`, `1.5h`. Go has no days.
pub fn parse_duration(text: &str) -> Result<SignedDuration, DurationError> {
    nanos(text.strip_prefix('+').unwrap_or(text))
        .map(SignedDuration::from_nanos)
        .ok_or_else(|| DurationError(text.into()))
}

fn nanos(mut rest: &str) -> Option<i64> {
    if rest == "0" {
        return Some(0);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, per_unit) = NANOS_PER_UNIT.iter().find(|(name, _)| *name == unit)?;
        let billionths = crate::quantity::parse_nanos(number).ok()?;
        total = total.checked_add(billionths.checked_mul(*per_unit)? / 1_000_000_000)?;
        if tail.is_empty() {
            return i64::try_from(total).ok();
        }
        rest = tail;
    }
}

/// Writes whole seconds in the form that Karpenter's schemas accept: `720h`, `1h30m`, `0s`.
pub fn format_duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts.iter().filter(|(count, _)| *count > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_go_parses() {
        for (text, millis) in [("0", 0), ("0s", 0), ("1h30m", 5_400_000), ("1.5h", 5_400_000), ("+2s50ms", 2050)] {
            assert_eq!(parse_duration(text), Ok(SignedDuration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "1d", "h", "-1s", "1h 30m", "1h30", "Never", "9999999h"] {
            assert_eq!(parse_duration(text), Err(DurationError(text.into())));
        }
    }

    #[test]
    fn writes_no_empty_parts() {
        let written = [0, 61, 720 * 3600].map(|seconds| format_duration(SignedDuration::from_secs(seconds)));
        assert_eq!(written, ["0s", "1m1s", "720h"]);
    }
}
