//! Splits a file's text into objects, whatever lists, documents and logs they stand among.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::Error;

use super::object_type::Type;
use super::yaml::{self, Typing};
use crate::error::{Fault, SyntaxError};
use crate::wire::{self, Raw, Text, objects};

/// What `kubectl cluster-info dump` writes around each container's log, and at its end.
const LOG_START: &str = "==== START logs for ";
const LOG_END: &str = "==== END logs for ";
const DUMP_END: &str = "Cluster info dumped to ";

const MAX_LIST_NESTING: usize = 8;
/// How many lines before a syntax error its cause may stand.
const REACH: usize = 2;
/// Causes that the parser's words would not lead anyone to.
const STRAYS: [(&str, &str); 3] = [
    ("\u{a0}", " (a no-break space stands nearby)"),
    ("```", " (remove the Markdown fence)"),
    ("// ", " (JSON has no comments, and YAML's start with #)"),
];

/// Values that stand side by side, and the type of the list that holds them, if one does.
pub(super) struct List<'a> {
    pub(super) of: Type<'a>,
    pub(super) items: Vec<&'a str>,
}

objects! {
    struct WireList<'a> {
        api_version: Text<'a>,
        kind: Text<'a>,
        items: Vec<Raw<'a>>,
    }
}

/// An object outside any list, or a list that cannot be opened.
pub(super) struct Found<'t, 'a> {
    pub(super) api_version: &'t str,
    pub(super) kind: &'t str,
    pub(super) json: &'a str,
    pub(super) fault: Option<Fault>,
}

/// The text as JSON values, one after another, each on the line that it had.
pub(super) fn as_json(text: &str, typing: Typing) -> Result<Cow<'_, str>, SyntaxError> {
    // YAML in flow style starts with a bracket too, but not with a quoted key.
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '{' | '['));
    let is_bracketed = text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with("{{");
    if is_bracketed && !start.starts_with(|c: char| c.is_alphabetic() || matches!(c, '#' | '\'')) {
        return Ok(text.into());
    }
    yaml::to_json(&without_logs(text), typing).map(Cow::from).map_err(|mut error| {
        let nearby: Vec<&str> = text.lines().skip(error.line.saturating_sub(REACH + 1)).take(REACH + 2).collect();
        let has = |mark: &str| nearby.iter().any(|line| line.contains(mark));
        error.is_template = has("{{") || has("%{");
        error.cause.extend(STRAYS.iter().find(|(mark, _)| has(mark)).map(|(_, hint)| *hint));
        error
    })
}

/// Passes on the value or, if it is a list, the values in it.
pub(super) fn open_lists<'a>(list: &Type, json: &'a str, each: &mut impl FnMut(Found<'_, 'a>)) {
    open_nested(list, json, 1, each);
}

fn open_nested<'a>(list: &Type, json: &'a str, depth: usize, each: &mut impl FnMut(Found<'_, 'a>)) {
    let own = Type::of(json);
    let listed_kind = list.kind.strip_suffix("List").unwrap_or_default();
    let api_version = own.api_version.or(if listed_kind.is_empty() { "" } else { &list.api_version });
    let kind = own.kind.or(listed_kind);
    if !kind.ends_with("List") {
        return each(Found { api_version, kind, json, fault: None });
    }
    let too_deep = || Fault::because(format_args!("lists are nested deeper than the limit of {MAX_LIST_NESTING}"));
    match if depth < MAX_LIST_NESTING { wire::parse::<WireList>(json).map(List::from) } else { Err(too_deep()) } {
        Ok(list) => list.items.iter().for_each(|json| open_nested(&list.of, json, depth + 1, each)),
        Err(fault) => each(Found { api_version, kind, json, fault: Some(fault) }),
    }
}

/// Whether the text is the output of `kubectl cluster-info dump`, which begins with the nodes and holds logs.
pub(super) fn is_cluster_info_dump(text: &str) -> bool {
    text[..text.floor_char_boundary(100)].contains("NodeList") && text.contains(LOG_START)
}

impl<'a> From<WireList<'a>> for List<'a> {
    fn from(WireList { api_version, kind, items }: WireList<'a>) -> Self {
        Self { of: Type { api_version, kind }, items: items.into_iter().filter_map(Raw::json).collect() }
    }
}

/// The values of a JSON text, in order, with its outermost lists opened so that threads can share their items.
pub(super) fn split(json: &str) -> Result<Vec<List<'_>>, SyntaxError> {
    let (mut lists, mut rest) = (Vec::new(), json.trim_start());
    while !rest.is_empty() && !rest.starts_with(DUMP_END) {
        if let Some(after) = after_log(rest).or_else(|| rest.strip_prefix("---")) {
            rest = after.trim_start();
            continue;
        }
        let (list, after) = first_list(rest).map_err(|error| explain(&json[..json.len() - rest.len()], &error))?;
        lists.push(list.into());
        rest = after.trim_start();
    }
    Ok(lists)
}

/// A bare array, as `jq .items` gives, counts as a list, and any other value that is none as a list of itself.
fn first_list(text: &str) -> serde_json::Result<(WireList<'_>, &str)> {
    let (items, rest) = match first_value::<WireList>(text) {
        Ok((list, rest)) if list.kind.given().map_or(!list.items.is_empty(), |kind| kind.ends_with("List")) => {
            return Ok((list, rest));
        }
        _ if text.starts_with('[') => first_value(text)?,
        _ => first_value(text).map(|(value, rest)| (vec![value], rest))?,
    };
    Ok((WireList { items, ..WireList::default() }, rest))
}

fn first_value<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().unwrap_or_else(|| Err(Error::custom("no value")))?;
    Ok((value, &text[values.byte_offset()..]))
}

fn explain(before: &str, error: &serde_json::Error) -> SyntaxError {
    let line = before.matches('\n').count() + error.line();
    let indent = if error.line() == 1 { before.len() - before.rfind('\n').map_or(0, |at| at + 1) } else { 0 };
    let cause = if error.is_eof() { "the file is cut short".to_owned() } else { wire::cause_of(error) };
    SyntaxError::new(line, format_args!("not valid JSON: {cause}")).in_column(indent + error.column())
}

/// The text after the log that it begins with. A log's last line may lack its line end.
fn after_log(text: &str) -> Option<&str> {
    let title = text.strip_prefix(LOG_START)?.lines().next().unwrap_or_default();
    Some(text.split_once(&format!("{LOG_END}{title}")).map_or("", |(_, after)| after))
}

/// The text with every log blanked, so that line numbers still hold.
fn without_logs(text: &str) -> Cow<'_, str> {
    let marker = format!("\n{LOG_START}");
    let mut kept = String::new();
    let mut rest = text;
    while let Some(at) = rest.find(&marker) {
        let (before, log) = rest.split_at(at + 1);
        rest = after_log(log).unwrap_or_default();
        kept.push_str(before);
        kept.extend(log[..log.len() - rest.len()].matches('\n'));
    }
    if kept.is_empty() { text.into() } else { (kept + rest).into() }
}
