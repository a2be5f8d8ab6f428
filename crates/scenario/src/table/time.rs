//! A column of times: dates, Unix times, or distances from the start.

use super::date::{self, DateOrder};
use super::{Cell, Column, Spelling, number};
use crate::fault::Fault;
use crate::value;

const DATE_ORDERS: [DateOrder; 3] = [DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst];
/// A number from each of these sizes is a Unix time, in units of which so many make a second.
const UNIX_UNITS: [(f64, f64); 4] = [(1e17, 1e9), (1e14, 1e6), (1e11, 1e3), (1e8, 1.0)];
/// A spreadsheet keeps a date as days since 1900. These are the years from 1954 to 2119.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 20_000.0..80_000.0;

pub(crate) struct Times {
    /// One for each cell.
    pub(crate) seconds: Vec<f64>,
    /// If so, only their differences mean something.
    pub(crate) are_dates: bool,
}

impl Times {
    pub(crate) fn earliest(&self) -> f64 {
        self.seconds.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

pub(crate) fn times(column: &Column, spelling: Spelling) -> Result<Times, Fault> {
    let mark = number::decimal_mark(column, spelling)?;
    let orders = spelling.date_order.as_ref().map_or(&DATE_ORDERS[..], std::slice::from_ref);
    let (mut readings, mut furthest): (Vec<Times>, Option<(&Cell, String)>) = (Vec::new(), None);
    for order in orders {
        match read_all(column, mark, *order) {
            Ok(times) => readings.push(times),
            Err(failure) if furthest.as_ref().is_some_and(|(cell, _)| cell.line >= failure.0.line) => {}
            Err(failure) => furthest = Some(failure),
        }
    }
    let Some(times) = readings.pop() else {
        return Err(furthest.map_or_else(|| Fault::of_whole("has no time"), |(cell, cause)| column.fault(cell, cause)));
    };
    // Within one day it does not matter which day that is.
    let distance = |times: &Times, row: usize| ((times.seconds[row] - times.seconds[0]) * 1000.0).round();
    let differs = |row: &usize| readings.iter().any(|other| distance(other, *row) != distance(&times, *row));
    if let Some(cell) = (0..column.cells.len()).find(differs).map(|row| &column.cells[row]) {
        let advice = format!("save dates as 2026-03-04{}", spelling.or_state("\"dateOrder: dmy\", mdy or ymd"));
        return Err(column.fault(cell, format_args!("{:?} does not tell the day from the month; {advice}", cell.text)));
    }
    Ok(if are_spreadsheet_days(column, &times) {
        Times { seconds: times.seconds.iter().map(|days| (days * 86_400.0).round()).collect(), are_dates: true }
    } else {
        times
    })
}

pub(crate) fn is_time(text: &str) -> bool {
    DATE_ORDERS.into_iter().any(|order| read(text, '.', order).is_some())
}

fn read_all<'c>(column: &'c Column, mark: char, order: DateOrder) -> Result<Times, (&'c Cell<'c>, String)> {
    let mut times = Times { seconds: Vec::with_capacity(column.cells.len()), are_dates: false };
    for cell in &column.cells {
        let expected = "is not a time such as 2026-01-05 09:30:00, a Unix time, seconds or 90m";
        let (seconds, is_date) =
            read(&cell.text, mark, order).ok_or_else(|| (cell, format!("{:?} {expected}", cell.text)))?;
        if !times.seconds.is_empty() && is_date != times.are_dates {
            let (this, earlier) = if is_date { ("is", "are not") } else { ("is not", "are") };
            return Err((cell, format!("{:?} {this} a date, but the times above it {earlier}", cell.text)));
        }
        times.are_dates = is_date;
        times.seconds.push(seconds);
    }
    Ok(times)
}

/// The seconds, and whether they count from 1970.
fn read(text: &str, mark: char, order: DateOrder) -> Option<(f64, bool)> {
    if let Some(seconds) = date::seconds(text, order) {
        return Some((seconds, true));
    }
    let Some(number) = number::read(text, mark) else { return Some((value::spelled_seconds(text)?, false)) };
    let unit = UNIX_UNITS.iter().find(|(size, _)| number >= *size);
    (number >= 0.0).then(|| unit.map_or((number, false), |(_, per_second)| (number / per_second, true)))
}

/// As seconds, they would start hours late and then follow each other within a second.
fn are_spreadsheet_days(column: &Column, times: &Times) -> bool {
    let is_dense = || times.seconds.windows(2).any(|pair| pair[0] != pair[1] && (pair[1] - pair[0]).abs() <= 1.0);
    times.seconds.iter().all(|number| SPREADSHEET_DAYS.contains(number))
        && column.cells.iter().all(|cell| number::is_number(&cell.text))
        && is_dense()
}
