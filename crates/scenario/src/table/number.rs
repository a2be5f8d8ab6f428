//! Numbers with either decimal mark, and with or without thousands separators.

use super::{Cell, Column, Spelling};
use crate::fault::Fault;

/// How exporters write that there is no value.
const GAPS: [&str; 12] = ["", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "nil"];
/// Thousands separators that are never a decimal mark.
const PLAIN_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The column's numbers, with `None` for a gap.
pub(crate) fn numbers(column: &Column, spelling: Spelling) -> Result<Vec<Option<f64>>, Fault> {
    let mark = decimal_mark(column, spelling)?;
    let number = |cell: &Cell| {
        let refuse = || {
            let hint = if is_number(&cell.text) { format!(" with the decimal mark {mark:?}") } else { String::new() };
            column.fault(cell, format_args!("{:?} is not a number{hint}", cell.text))
        };
        let is_gap = GAPS.iter().any(|gap| cell.text.eq_ignore_ascii_case(gap));
        if is_gap { Ok(None) } else { read(&cell.text, mark).map(Some).ok_or_else(refuse) }
    };
    column.cells.iter().map(number).collect()
}

pub(crate) fn is_number(text: &str) -> bool {
    read(text, '.').or_else(|| read(text, ',')).is_some()
}

/// The mark of the first cell that can be read in one way only, or else one under which no cell is in doubt.
pub(super) fn decimal_mark(column: &Column, spelling: Spelling) -> Result<char, Fault> {
    if let Some(mark) = spelling.decimal_mark {
        return Ok(mark);
    }
    let (mut doubtful, mut is_ungrouped) = (None, false);
    for cell in &column.cells {
        match (read(&cell.text, '.'), read(&cell.text, ',')) {
            (Some(_), None) => return Ok('.'),
            (None, Some(_)) => return Ok(','),
            (Some(a), Some(b)) if a != b => doubtful = doubtful.or(Some((cell, a, b))),
            (Some(whole), _) => is_ungrouped |= whole >= 1000.0,
            (None, None) => {}
        }
    }
    match doubtful {
        Some((cell, ..)) if is_ungrouped && cell.text.contains(',') => Ok(','),
        Some((cell, a, b)) if cell.text.contains(',') || !(is_ungrouped || column.is_comma_separated) => {
            let advice = format!(
                "save it without thousands separators{}",
                spelling.or_state("\"decimal: point\" or \"decimal: comma\"")
            );
            Err(column.fault(cell, format_args!("{:?} could be {} or {}; {advice}", cell.text, a.min(b), a.max(b))))
        }
        _ => Ok('.'),
    }
}

pub(super) fn read(text: &str, mark: char) -> Option<f64> {
    let text = text.strip_suffix('%').unwrap_or(text).trim_end();
    let (sign, text) = match text.strip_prefix(['-', '−']) {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, rest) = text.split_at(text.find([mark, 'e', 'E']).unwrap_or(text.len()));
    let is_separator = |c: char| matches!(c, '.' | ',') || PLAIN_SEPARATORS.contains(&c);
    let groups: Vec<&str> = whole.split(is_separator).collect();
    let is_grouped_well = match &groups[..] {
        // Lakhs and crores come in twos.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
                && !rest.starts_with(['e', 'E'])
        }
        _ => true,
    };
    let digits = groups.concat();
    (is_grouped_well && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
    let number: f64 = format!("{digits}{}", rest.replacen(mark, ".", 1)).parse().ok()?;
    number.is_finite().then_some(sign * number)
}
