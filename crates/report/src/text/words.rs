//! Numbers, money and users' text, as they are printed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Write as _};
use std::io;

use tenon_model::Money;

use super::HOURS_PER_MONTH;

const WIDTH: usize = 100;
/// Longer text is cut. It is whole in the JSON.
const MAX_CHARS: usize = 600;

/// Text from the cluster. Whatever could move the cursor, recolour or reorder the line is spelled out.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, c) in self.0.to_string().chars().enumerate() {
            match c {
                _ if at == MAX_CHARS => return f.write_str("..."),
                '"' | '\'' | '\\' => f.write_char(c)?,
                _ => write!(f, "{}", c.escape_debug())?,
            }
        }
        Ok(())
    }
}

/// Writes `text` after `lead`, broken at spaces into lines that all start in the same column.
pub(crate) fn wrap(lead: &str, text: &str, out: &mut impl io::Write) -> io::Result<()> {
    let indent = lead.chars().count();
    let mut column = indent;
    write!(out, "{lead}")?;
    for word in text.split(' ') {
        let length = word.chars().count();
        if column > indent && column + 1 + length > WIDTH {
            write!(out, "\n{:indent$}", "")?;
            column = indent;
        }
        let space = if column > indent { " " } else { "" };
        write!(out, "{space}{word}")?;
        column += space.len() + length;
    }
    writeln!(out)
}

/// `1 pod`, `1,200 pods`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// A number with commas in its whole part.
pub(crate) fn thousands(number: impl ToString) -> String {
    let mut text = number.to_string();
    let whole = text.find('.').unwrap_or(text.len());
    (1..whole).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

/// `$3.100/h`, with as many decimals as its size needs.
pub(crate) fn hourly(money: Money, estimated: bool) -> String {
    format!("{}/h", amount(money.dollars(), decimals_for(money), estimated))
}

/// What an hourly amount comes to in a month: `$1,200`, `$0.42`.
pub(crate) fn monthly(hourly: Money, estimated: bool) -> String {
    let value = hourly.dollars() * HOURS_PER_MONTH;
    amount(value, if value != 0.0 && value.abs() < 1.0 { 2 } else { 0 }, estimated)
}

/// `+3`, `-1,200`, `0`.
pub(crate) fn signed(number: isize) -> String {
    format!("{}{}", sign(number as i64), thousands(number.unsigned_abs()))
}

pub(crate) fn sign(number: i64) -> &'static str {
    ["-", "", "+"][(number.signum() + 1) as usize]
}

pub(crate) fn percent(share: f64) -> String {
    format!("{}%", thousands(format!("{:.0}", share * 100.0)))
}

pub(crate) fn amount(value: f64, decimals: usize, estimated: bool) -> String {
    format!("{}{}", estimate_mark(estimated && value != 0.0), dollars(value, decimals))
}

/// The size of `value`, without its sign.
pub(crate) fn dollars(value: f64, decimals: usize) -> String {
    format!("${}", thousands(format!("{:.decimals$}", value.abs())))
}

pub(crate) fn decimals_for(hourly: Money) -> usize {
    match hourly.dollars().abs() {
        0.0 | 10.0.. => 2,
        0.1.. => 3,
        _ => 4,
    }
}

pub(crate) fn estimate_mark(estimated: bool) -> &'static str {
    if estimated { "~" } else { "" }
}

/// The items by key, the largest group first.
pub(crate) fn grouped<K: Ord, T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(K, Vec<T>)> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, members)| Reverse(members.len()));
    groups
}

/// `a, b and 7 more`, of `total` things.
pub(crate) fn sample(shown: impl IntoIterator<Item = String>, total: usize) -> String {
    let shown: Vec<String> = shown.into_iter().collect();
    and_more(&shown, total - shown.len())
}

pub(crate) fn and_more(shown: &[String], rest: usize) -> String {
    if rest == 0 { shown.join(", ") } else { format!("{} and {} more", shown.join(", "), thousands(rest)) }
}
