//! A load over time, from a CSV file.

use std::collections::BTreeSet;

use crate::fault::Fault;
use crate::table::{self, Row, Spelling, Table, is_number, is_time};
use crate::value::is_same_word;

/// A column whose name holds one of these words is the time, the earlier word winning.
const TIME_WORDS: [&str; 7] = ["timestamp", "datetime", "date", "time", "at", "ts", "seconds"];

/// Values, each at seconds since the first row, in order. Never empty.
pub(crate) struct Series(Vec<(f64, f64)>);

/// A column's index and what messages call it.
type Heading = (usize, String);

impl Series {
    /// `column` names the values' column, if there are several.
    pub(crate) fn parse(text: &str, column: Option<&str>, spelling: Spelling) -> Result<Self, Fault> {
        let mut table = Table::parse(text)?;
        let mut headings = headings(&mut table)?;
        table.rows.retain(|row| !row.filled().next().is_some_and(|first| is_same_word(first, "total")));
        let (time_indexes, time_name) = take_time(&mut headings);
        let (value_index, value_name) = pick_value(&table, &headings, column)?;
        let (times, values) = (table.column(&time_name, &time_indexes), table.column(value_name, &[*value_index]));

        let (moments, numbers) = (table::times(&times, spelling)?, table::numbers(&values, spelling)?);
        let origin = moments.earliest();
        let mut samples = Vec::new();
        for ((moment, number), cell) in moments.seconds.into_iter().zip(numbers).zip(&values.cells) {
            if number.is_some_and(|number| number < 0.0) {
                return Err(values.fault(cell, format_args!("{:?} is negative, which a load cannot be", cell.text)));
            }
            samples.extend(number.map(|number| (((moment - origin) * 1000.0).round() / 1000.0, number, cell)));
        }
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some([(.., first), (.., second)]) = samples.array_windows().find(|[a, b]| a.0 == b.0 && a.1 != b.1) {
            let cause = format!(
                "{:?} differs from {:?} on line {}, which has the same time",
                second.text, first.text, first.line
            );
            return Err(values.fault(second, cause));
        }
        samples.dedup_by_key(|(at, ..)| *at);
        if samples.is_empty() {
            return Err(Fault::of_whole(format_args!("{value_name}: has no value")));
        }
        Ok(Self(samples.into_iter().map(|(at, number, _)| (at, number)).collect()))
    }

    /// The latest value by then, so that a gap keeps the value before it.
    pub(crate) fn at(&self, seconds: f64) -> f64 {
        self.0[self.0.partition_point(|(at, _)| *at <= seconds).saturating_sub(1)].1
    }

    /// The seconds that it covers. The last value lasts as long as most do.
    pub(crate) fn length(&self) -> f64 {
        let mut steps: Vec<f64> = self.0.array_windows().map(|[a, b]| b.0 - a.0).collect();
        steps.sort_by(f64::total_cmp);
        self.0[self.0.len() - 1].0 + steps.get(steps.len().saturating_sub(1) / 2).unwrap_or(&f64::INFINITY)
    }
}

/// Takes the header, and any title above it, off the table.
fn headings(table: &mut Table) -> Result<Vec<Heading>, Fault> {
    let data_cells = |row: &Row| row.filled().filter(|cell| is_number(cell) || is_time(cell)).count();
    let first = table.rows.iter().position(|row| data_cells(row) >= 2);
    let first =
        first.ok_or_else(|| Fault::of_whole("has no row with a time and a number, such as 2026-01-05 09:30,120"))?;
    let is_header = |row: &Row| row.filled().count() >= 2 && data_cells(row) == 0;
    if let Some(index) = table.rows[..first].iter().rposition(is_header) {
        let header = table.take_header(index)?;
        // Rows of words, such as units, may follow the header.
        let wordy = table.rows.iter().take_while(|row| data_cells(row) == 0).count();
        table.rows.drain(..wordy);
        return Ok(header
            .cells()
            .filter(|(_, name)| !name.is_empty())
            .map(|(at, name)| (at, name.to_owned()))
            .collect());
    }
    let titles = table.rows.iter().take_while(|row| !row.filled().next().is_some_and(is_time)).count();
    table.rows.drain(..titles.min(first));
    let used: BTreeSet<usize> =
        table.rows.iter().flat_map(Row::cells).filter(|(_, cell)| !cell.is_empty()).map(|(index, _)| index).collect();
    Ok(used.into_iter().map(|index| (index, format!("column {}", index + 1))).collect())
}

/// Removes the time from the headings: one column, or a date and a time of day.
fn take_time(headings: &mut Vec<Heading>) -> (Vec<usize>, String) {
    let called = |name| headings.iter().find(|(_, heading)| is_same_word(heading, name));
    let holding = |word| {
        headings
            .iter()
            .find(|(_, name)| name.split(|c: char| !c.is_alphanumeric()).any(|part| is_same_word(part, word)))
    };
    let chosen: Vec<&Heading> = match (called("date"), called("time")) {
        (Some(date), Some(time)) => vec![date, time],
        // A column of values may be called `response time`.
        _ => Vec::from_iter(
            TIME_WORDS
                .into_iter()
                .find_map(called)
                .or_else(|| TIME_WORDS[..3].iter().copied().find_map(holding))
                .or(headings.first()),
        ),
    };
    let (indexes, names): (Vec<usize>, Vec<String>) = chosen.into_iter().cloned().unzip();
    headings.retain(|(index, _)| !indexes.contains(index));
    (indexes, names.join(" and "))
}

fn pick_value<'h>(table: &Table, headings: &'h [Heading], wanted: Option<&str>) -> Result<&'h Heading, Fault> {
    let fits = |(index, name): &&Heading| match wanted {
        Some(wanted) => is_same_word(name, wanted),
        None => table.rows.iter().any(|row| is_number(row.cell(*index))),
    };
    let list =
        |headings: &[&Heading]| headings.iter().map(|(_, name)| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    let cause = match (&headings.iter().filter(fits).collect::<Vec<_>>()[..], wanted) {
        ([only], _) => return Ok(only),
        ([], Some(wanted)) => format!("has no column {wanted:?}, but {}", list(&Vec::from_iter(headings))),
        ([], None) => "has no column of numbers beside the time".to_owned(),
        (several, _) => {
            format!("has several columns of numbers, {}; name one as \"column\" in the timeline's entry", list(several))
        }
    };
    Err(Fault::of_whole(cause))
}
