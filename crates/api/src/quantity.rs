//! Kubernetes quantities, in integers.
//!
//! Floating point would turn `0.3` cores into 301 millicores when rounding up.

/// Why a text is not a usable quantity.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// The text does not follow the grammar.
    #[error("{0:?} is not a quantity such as 250m, 2 or 1.5Gi")]
    Malformed(String),
    /// The value is below zero.
    #[error("{0:?} is negative")]
    Negative(String),
    /// The value does not fit 63 bits.
    #[error("{0:?} is too large")]
    TooLarge(String),
}

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const NANO_DIGITS: i64 = 9;

/// Parses a quantity into whole units (bytes, devices), rounding up.
pub fn parse_units(text: &str) -> Result<i64, QuantityError> {
    parse(text, 1_000_000_000)
}

/// Parses a quantity into thousandths (millicores), rounding up.
pub fn parse_millis(text: &str) -> Result<i64, QuantityError> {
    parse(text, 1_000_000)
}

/// Parses a quantity into billionths, the finest that Kubernetes keeps.
pub(crate) fn parse_nanos(text: &str) -> Result<u128, QuantityError> {
    let malformed = || QuantityError::Malformed(text.to_owned());
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &unsigned[..unsigned.len() - suffix.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(malformed());
    }
    let (factor, exponent) = scale_of(suffix).ok_or_else(malformed)?;
    let fraction = fraction.trim_end_matches('0');
    let mut digits = whole.bytes().chain(fraction.bytes());
    let nanos = digits
        .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(u128::from(digit - b'0')))
        .and_then(|mantissa| mantissa.checked_mul(factor))
        .and_then(|value| shift(value, exponent + NANO_DIGITS - fraction.len() as i64))
        .filter(|nanos| nanos / 1_000_000_000 <= i64::MAX as u128)
        .ok_or_else(|| QuantityError::TooLarge(text.to_owned()))?;
    if nanos > 0 && text.starts_with('-') { Err(QuantityError::Negative(text.to_owned())) } else { Ok(nanos) }
}

fn parse(text: &str, nanos_per_unit: u128) -> Result<i64, QuantityError> {
    i64::try_from(parse_nanos(text)?.div_ceil(nanos_per_unit)).map_err(|_| QuantityError::TooLarge(text.to_owned()))
}

/// What a suffix multiplies by: a power of two, and an exponent of ten.
fn scale_of(suffix: &str) -> Option<(u128, i64)> {
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (index + 1)), 0));
    }
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1, 3 * index as i64 - NANO_DIGITS));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
}

/// `value` × 10^`exponent`, rounded up.
fn shift(value: u128, exponent: i64) -> Option<u128> {
    let power = u32::try_from(exponent.unsigned_abs()).ok().and_then(|digits| 10u128.checked_pow(digits));
    match power {
        _ if value == 0 => Some(0),
        Some(power) if exponent >= 0 => value.checked_mul(power),
        Some(power) => Some(value.div_ceil(power)),
        None => (exponent < 0).then_some(1),
    }
}

/// Writes thousandths as Kubernetes does: `1500m`, `2`.
pub fn format_millis(millis: i64) -> String {
    if millis % 1000 == 0 { (millis / 1000).to_string() } else { format!("{millis}m") }
}

/// Writes bytes with the largest binary suffix that leaves an integer: `1536Mi`, `1000`.
pub fn format_bytes(bytes: i64) -> String {
    match bytes.trailing_zeros() as usize / 10 {
        steps if steps == 0 || bytes == 0 => bytes.to_string(),
        steps => format!("{}{}", bytes >> (10 * steps), BINARY_SUFFIXES[steps - 1]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_exact() {
        let millis = [("0.3", 300), (".5", 500), ("12.", 12_000), ("+250m", 250), ("1n", 1), ("1e-3", 1), ("-0", 0)];
        for (text, expected) in millis {
            assert_eq!(parse_millis(text), Ok(expected), "{text}");
        }
        let units = [
            ("1.5Gi", 1536 << 20),
            ("100m", 1),
            ("1E", 1_000_000_000_000_000_000),
            ("1E3", 1000),
            ("129M", 129_000_000),
            ("1e-999", 1),
            ("0e999", 0),
            ("9007199254740993", 9_007_199_254_740_993),
        ];
        for (text, expected) in units {
            assert_eq!(parse_units(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn refusals_name_their_cause() {
        for text in ["", ".", "Gi", "1K", "1ki", "1KB", "1e3Mi", "1 Gi", "1,5", "1.2.3", "--1", "1e"] {
            assert_eq!(parse_units(text), Err(QuantityError::Malformed(text.into())));
        }
        assert_eq!(parse_units("-1"), Err(QuantityError::Negative("-1".into())));
        assert_eq!(parse_units("8Ei"), Err(QuantityError::TooLarge("8Ei".into())));
        assert_eq!(parse_millis("1E"), Err(QuantityError::TooLarge("1E".into())));
    }

    #[test]
    fn formats_take_the_largest_suffix() {
        assert_eq!([0, 1500, 2000].map(format_millis), ["0", "1500m", "2"]);
        assert_eq!([0, 1000, 1536 << 20, 1 << 62].map(format_bytes), ["0", "1000", "1536Mi", "4Ei"]);
    }
}
