//! A date, with or without a time of day, in the spellings of exporters and spreadsheets.

use jiff::civil::Date;
use jiff::tz::Offset;

use crate::value::clock_seconds;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const FILLERS: [&str; 7] = ["t", "at", "of", "st", "nd", "rd", "th"];
/// A year of two digits below this is in this century.
const CENTURY_PIVOT: i16 = 70;

/// How to read a date of three numbers that does not begin with a full year.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::enum_variant_names, reason = "the first part is what tells them apart")]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

/// The Unix time. One without a zone is UTC.
pub(super) fn seconds(text: &str, order: DateOrder) -> Option<f64> {
    let text = text.to_lowercase();
    let (day, time) = match text.find(':') {
        Some(colon) => {
            let hour_digits = text[..colon].bytes().rev().take(2).take_while(u8::is_ascii_digit).count();
            text.split_at(colon - hour_digits)
        }
        None => match compact(&text) {
            Some(spelled_out) => return seconds(&spelled_out, order),
            None => (&*text, "0:00"),
        },
    };
    let midnight = Offset::UTC.to_timestamp(date(day, order)?.into()).ok()?;
    let (clock, zone) = time.split_at(time.find(['z', 'u', 'g', '+', '-']).unwrap_or(time.len()));
    let clock = clock_seconds(clock).filter(|seconds| *seconds <= 86_400.0)?;
    Some(midnight.as_second() as f64 + clock - zone_seconds(zone)?)
}

/// `20260105`, `202601050930` or `20260105T093000Z` with its separators.
fn compact(text: &str) -> Option<String> {
    let digits = text.trim_end_matches('z').replacen(['t', ' '], "", 1);
    let is_compact = [8, 12, 14].contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_compact && (digits.starts_with("19") || digits.starts_with("20"))).then(|| {
        let digits = format!("{digits:0<14}");
        let pair = |at: usize| &digits[at..at + 2];
        format!("{}-{}-{} {}:{}:{}", &digits[..4], pair(4), pair(6), pair(8), pair(10), pair(12))
    })
}

fn date(text: &str, order: DateOrder) -> Option<Date> {
    let numbers: Vec<&str> = text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
    // 1.234.567 is a number.
    numbers.iter().all(|number| matches!(number.len(), 1 | 2 | 4)).then_some(())?;
    let abbreviates = |word: &str, name: &str| word.len() >= 3 && name.starts_with(word);
    let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty() && !FILLERS.contains(word));
    let words: Vec<&str> = words.filter(|word| !WEEKDAYS.iter().any(|name| abbreviates(word, name))).collect();
    let (year, month, day) = match (&words[..], &numbers[..]) {
        ([word], [first, last]) => {
            let month = MONTHS.iter().position(|name| abbreviates(word, name))? as i8 + 1;
            if first.len() == 4 { (first, month, last) } else { (last, month, first) }
        }
        ([], [a, b, c]) => {
            let (year, month, day) = match order {
                _ if a.len() == 4 => (a, b, c),
                // Nobody puts the month first between dots.
                _ if text.contains('.') => (c, b, a),
                DateOrder::DayFirst => (c, b, a),
                DateOrder::MonthFirst => (c, a, b),
                DateOrder::YearFirst => (a, b, c),
            };
            (year, month.parse().ok()?, day)
        }
        _ => return None,
    };
    let year = match year.parse().ok()? {
        short @ ..CENTURY_PIVOT => 2000 + short,
        short @ ..100 => 1900 + short,
        full => full,
    };
    Date::new(year, month, day.parse().ok()?).ok()
}

/// How far the zone is ahead of UTC: `Z`, `UTC`, `+01:00`, `GMT-0500`.
fn zone_seconds(text: &str) -> Option<f64> {
    let offset = text.trim_start_matches("utc").trim_start_matches("gmt").trim_end_matches(" utc").trim();
    if matches!(offset, "" | "z") {
        return Some(0.0);
    }
    let (sign, digits) = offset.split_at_checked(1)?;
    let digits = digits.replace(':', "");
    let (hours, minutes) = if digits.len() > 2 { digits.split_at_checked(digits.len() - 2)? } else { (&*digits, "0") };
    let seconds = clock_seconds(&format!("{hours}:{minutes}")).filter(|seconds| *seconds < 86_400.0)?;
    match sign {
        "+" => Some(seconds),
        "-" => Some(-seconds),
        _ => None,
    }
}
