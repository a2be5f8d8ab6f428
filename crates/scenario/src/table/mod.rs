//! CSV as people and spreadsheets save it. How numbers and dates are spelled is settled for a column as a whole.

mod date;
mod number;
mod time;

use std::borrow::Cow;
use std::fmt::Display;

use csv::{ReaderBuilder, StringRecord};

pub(crate) use self::date::DateOrder;
pub(crate) use self::number::{is_number, numbers};
pub(crate) use self::time::{is_time, times};
use crate::fault::Fault;
use crate::limits::{MAX_COLUMNS, MAX_ROWS};

/// The comma comes last, because it also stands in numbers and titles.
const DELIMITERS: [char; 4] = ['\t', ';', '|', ','];
const LINES_SAMPLED: usize = 50;

/// The rows that hold something.
pub(crate) struct Table {
    pub(crate) rows: Vec<Row>,
    delimiter: char,
}

pub(crate) struct Row {
    pub(crate) line: u64,
    record: StringRecord,
}

pub(crate) struct Column<'a> {
    name: &'a str,
    pub(crate) cells: Vec<Cell<'a>>,
    /// A comma-separated file comes from where the decimal mark is a point.
    is_comma_separated: bool,
}

pub(crate) struct Cell<'a> {
    pub(crate) line: u64,
    pub(crate) text: Cow<'a, str>,
}

/// What the user has said of a file's numbers and dates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spelling {
    pub(crate) decimal_mark: Option<char>,
    pub(crate) date_order: Option<DateOrder>,
    /// Whether there is a place to say it, to which a message may point.
    pub(crate) can_be_stated: bool,
}

impl Spelling {
    pub(crate) fn fixed() -> Self {
        Self { decimal_mark: None, date_order: None, can_be_stated: false }
    }

    fn or_state(self, field: &str) -> String {
        if self.can_be_stated { format!(", or add {field} to the timeline's entry") } else { String::new() }
    }
}

impl Table {
    pub(crate) fn parse(text: &str) -> Result<Self, Fault> {
        let text = &*tenon_api::without_byte_order_marks(text);
        let delimiter = delimiter(text);
        let mut reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter as u8)
            .from_reader(text.as_bytes());
        let mut lines = Lines { text: text.as_bytes(), offset: 0, line: 1 };
        let mut rows = Vec::new();
        for record in reader.records() {
            let record = record.map_err(Fault::of_whole)?;
            let row = Row { line: lines.of_record_at(record.position().map_or(0, |at| at.byte() as usize)), record };
            if rows.len() > MAX_ROWS || row.record.len() > MAX_COLUMNS {
                return Err(Fault::on_line(
                    row.line,
                    format_args!("beyond the limit of {MAX_ROWS} rows or {MAX_COLUMNS} columns"),
                ));
            }
            if !row.is_blank_or_comment() {
                rows.push(row);
            }
        }
        Ok(Self { rows, delimiter })
    }

    /// Leaves the rows below this one, but for its repetitions in files that were joined.
    pub(crate) fn take_header(&mut self, index: usize) -> Result<Row, Fault> {
        self.rows.drain(..index);
        let header = self.rows.remove(0);
        self.rows.retain(|row| !row.filled().eq(header.filled()));
        match self.rows.iter().find(|row| row.width() > header.width()) {
            Some(row) => {
                let (found, expected) = (row.width(), header.width());
                let hint = if self.delimiter == ',' { "; a value with a comma in it needs quotes" } else { "" };
                Err(Fault::on_line(row.line, format_args!("has {found} columns, but the header has {expected}{hint}")))
            }
            None => Ok(header),
        }
    }

    /// The cells at these indexes, joined within each row.
    pub(crate) fn column<'a>(&'a self, name: &'a str, indexes: &[usize]) -> Column<'a> {
        let cell = |row: &'a Row| {
            let parts = indexes.iter().map(|index| Cow::from(row.cell(*index)));
            Cell { line: row.line, text: parts.reduce(|a, b| format!("{a} {b}").into()).unwrap_or_default() }
        };
        Column { name, cells: self.rows.iter().map(cell).collect(), is_comma_separated: self.delimiter == ',' }
    }
}

impl Row {
    pub(crate) fn cell(&self, index: usize) -> &str {
        // Quotes after a space are not the CSV's own.
        self.record.get(index).unwrap_or_default().trim_matches(|c: char| c.is_whitespace() || c == '"')
    }

    pub(crate) fn cells(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        (0..self.record.len()).map(|index| (index, self.cell(index)))
    }

    pub(crate) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().map(|(_, cell)| cell).filter(|cell| !cell.is_empty())
    }

    /// A spreadsheet's `#REF!` is no comment.
    fn is_blank_or_comment(&self) -> bool {
        let mut cells = self.filled();
        cells.next().is_none_or(|first| first.starts_with("# ") || (first.starts_with('#') && cells.next().is_none()))
    }

    fn width(&self) -> usize {
        self.cells().rfind(|(_, cell)| !cell.is_empty()).map_or(0, |(index, _)| index + 1)
    }
}

impl Column<'_> {
    pub(crate) fn fault(&self, cell: &Cell, cause: impl Display) -> Fault {
        Fault::new(cell.line, self.name, cause)
    }
}

fn delimiter(text: &str) -> char {
    let lines = text.split(['\n', '\r']).filter(|line| !line.is_empty() && !line.starts_with('#')).take(LINES_SAMPLED);
    let score = |delimiter: char| lines.clone().filter(|line| line.trim_end().contains(delimiter)).count();
    let best = DELIMITERS.map(score).into_iter().max().unwrap_or(0);
    DELIMITERS.into_iter().find(|delimiter| 2 * score(*delimiter) > best).unwrap_or(',')
}

/// Counts lines. The CSV reader places a record before the blank lines, and the half of a CRLF, that precede it.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: u64,
}

impl Lines<'_> {
    fn of_record_at(&mut self, start: usize) -> u64 {
        while let Some(byte) = self.text.get(self.offset).filter(|byte| self.offset < start || b"\r\n".contains(byte)) {
            self.offset += 1;
            self.line += u64::from(*byte == b'\n' || (*byte == b'\r' && self.text.get(self.offset) != Some(&b'\n')));
        }
        self.line
    }
}
