//! A timeline's text as entries: a list in JSON or YAML, or a table.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_saphyr::Spanned;

use crate::entry::{Entry, Field};
use crate::fault::Fault;
use crate::table::{self, Row, Spelling, Table};
use crate::value::{self, is_same_word};

const COLUMNS: [&str; 3] = ["at", "deployment", "replicas"];
const EXAMPLE: &str = r#"[{"at": 60, "deployment": "web", "replicas": 3}]"#;

pub(crate) fn parse(source: &str, text: &str) -> Result<Vec<Entry>, Fault> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    let first = first.ok_or_else(|| Fault::of_whole("is empty; a timeline in which nothing happens is []"))?;
    let has_extension = |extensions: &[&str]| extensions.iter().any(|e| source.to_ascii_lowercase().ends_with(e));
    let is_list = has_extension(&[".json", ".yaml", ".yml"]) || first.starts_with(['[', '{', '-']);
    if is_list && !has_extension(&[".csv", ".tsv"]) { of_list(text) } else { of_table(text) }
}

type Fields = BTreeMap<String, Spanned<Value>>;

fn of_list(text: &str) -> Result<Vec<Entry>, Fault> {
    // The limit on a file's size takes the place of these. Those on nesting and on what aliases add stay.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    let documents: Vec<Vec<Spanned<Fields>>> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            Fault::of_whole(format_args!("not a JSON or YAML list such as {EXAMPLE}: {cause}"))
        })?;
    documents.into_iter().flatten().map(entry).collect()
}

fn entry(fields: Spanned<Fields>) -> Result<Entry, Fault> {
    let field = |(name, Spanned { value, referenced, .. }): (String, Spanned<Value>)| {
        let line = referenced.line();
        let text = match value {
            Value::Null => String::new(),
            Value::String(text) => text.trim().to_owned(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            _ => return Err(Fault::new(line, &name, "expected a single value, not a list or an object")),
        };
        Ok(Field { line, name, text })
    };
    Ok(Entry { line: fields.referenced.line(), fields: fields.value.into_iter().map(field).collect::<Result<_, _>>()? })
}

fn of_table(text: &str) -> Result<Vec<Entry>, Fault> {
    let is_header = |row: &Row| COLUMNS.iter().filter(|name| position(row, name).is_some()).count() >= 2;
    let mut table = Table::parse(text)?;
    let found = table.rows.iter().position(is_header);
    let header = table.take_header(found.ok_or_else(|| {
        Fault::of_whole("is neither a JSON or YAML list, nor a table with the columns at, deployment, replicas")
    })?)?;
    let named = header.cells().filter(|(_, name)| !name.is_empty());
    let fields = named.map(|(_, name)| Field { line: header.line, name: name.to_owned(), text: String::new() });
    Entry { line: header.line, fields: fields.collect() }.only("scale", &COLUMNS)?;
    let [at, deployment, replicas] = COLUMNS.map(|name| {
        let index = position(&header, name).ok_or_else(|| Fault::new(header.line, name, "the column is missing"))?;
        Ok(table.column(name, &[index]))
    });
    let (at, deployment, replicas) = (at?, deployment?, replicas?);

    let spelling = Spelling::fixed();
    let (times, counts) = (table::times(&at, spelling)?, table::numbers(&replicas, spelling)?);
    let origin = if times.are_dates { times.earliest() } else { 0.0 };
    let entries = at.cells.iter().enumerate().map(|(row, cell)| {
        let seconds = times.seconds[row] - origin;
        value::within_limit(seconds, &cell.text).map_err(|cause| at.fault(cell, cause))?;
        let count = counts[row].map_or_else(String::new, |count| count.to_string());
        let texts = [seconds.to_string(), deployment.cells[row].text.to_string(), count];
        let fields =
            COLUMNS.into_iter().zip(texts).map(|(name, text)| Field { line: cell.line, name: name.into(), text });
        Ok(Entry { line: cell.line, fields: fields.collect() })
    });
    entries.collect()
}

fn position(header: &Row, name: &str) -> Option<usize> {
    header.cells().find(|(_, cell)| is_same_word(cell, name)).map(|(index, _)| index)
}
