//! What type an unquoted scalar has.

use serde_json::{Number, Value};

/// How to read scalars such as `no`, `007` and `1_0`, on which versions of YAML disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    /// As the strings that their author meant.
    AsSpelled,
    /// As booleans and numbers, which is what kubectl sends to the API server.
    AsKubectl,
}

impl Typing {
    /// The value of an unquoted scalar, unless it is a string.
    pub(super) fn value_of(self, text: &str) -> Option<Value> {
        let is_kubectl = self == Self::AsKubectl;
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
            "true" | "True" | "TRUE" => Some(true.into()),
            "false" | "False" | "FALSE" => Some(false.into()),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if is_kubectl => Some(true.into()),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if is_kubectl => Some(false.into()),
            _ if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => None,
            _ if is_kubectl => any_number(&text.replace('_', "")).map(Value::Number),
            _ => plain_number(text).map(Value::Number),
        }
    }
}

/// A number that cannot be meant as anything else, such as a hash or a code with leading zeros.
fn plain_number(text: &str) -> Option<Number> {
    if let [b'0', b'0'..=b'9', ..] = text.trim_start_matches(['+', '-']).as_bytes() {
        return None;
    }
    if text.contains('.') { Number::from_f64(text.parse().ok()?) } else { text.parse::<i64>().ok().map(Number::from) }
}

fn any_number(text: &str) -> Option<Number> {
    // kubectl sends 2.0 as 2, but 1.2.0 is a string.
    let text = text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(text);
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let mut whole =
        radixes.iter().filter_map(|(mark, radix)| i64::from_str_radix(text.strip_prefix(mark)?, *radix).ok());
    // A sign after the mark, as in `0-5`, makes a string.
    let is_signed_within = text.get(1..)?.contains(['+', '-']);
    whole.next().filter(|_| !is_signed_within).map(Number::from).or_else(|| Number::from_f64(text.parse().ok()?))
}
