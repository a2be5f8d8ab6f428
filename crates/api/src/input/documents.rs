//! Splits a file's text into objects, whatever lists, documents and logs they stand among.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Error, IgnoredAny};

use super::object_type::Type;
use super::scan;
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
#[derive(Default)]
pub(super) struct List<'a> {
    pub(super) of: Type<'a>,
    /// Their syntax may not have been checked yet.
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
    match if depth < MAX_LIST_NESTING { List::parse(json) } else { Err(too_deep()) } {
        Ok(list) => list.items.iter().for_each(|json| open_nested(&list.of, json, depth + 1, each)),
        Err(fault) => each(Found { api_version, kind, json, fault: Some(fault) }),
    }
}

/// The values of a JSON text, in order, with its outermost lists opened.
pub(super) fn split(json: &str) -> Result<Vec<List<'_>>, SyntaxError> {
    read_values(json, |rest| quick_list(rest).map_or_else(|| any_value(rest), Ok))
}

/// The first syntax error of a JSON text.
pub(super) fn syntax_error(json: &str) -> Option<SyntaxError> {
    read_values(json, first_value::<IgnoredAny>).err()
}

/// Whether the text is the output of `kubectl cluster-info dump`, which begins with the nodes and holds logs.
pub(super) fn is_cluster_info_dump(text: &str) -> bool {
    text[..text.floor_char_boundary(100)].contains("NodeList") && text.contains(LOG_START)
}

impl<'a> List<'a> {
    fn parse(json: &'a str) -> Result<Self, Fault> {
        let WireList { api_version, kind, items } = wire::parse(json)?;
        Ok(Self { of: Type { api_version, kind }, items: items.into_iter().filter_map(Raw::json).collect() })
    }
}

fn read_values<'a, T>(
    text: &'a str,
    read: impl Fn(&'a str) -> serde_json::Result<(T, &'a str)>,
) -> Result<Vec<T>, SyntaxError> {
    let mut values = Vec::new();
    let mut rest = text;
    loop {
        // Files that were joined may each bring a byte order mark.
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if rest.is_empty() || rest.starts_with(DUMP_END) {
            return Ok(values);
        }
        if let Some(after) = after_log(rest).or_else(|| rest.strip_prefix("---")) {
            rest = after;
            continue;
        }
        let (value, after) = read(rest).map_err(|error| explain(&text[..text.len() - rest.len()], &error))?;
        values.push(value);
        rest = after;
    }
}

/// Reads a well-formed list of objects without parsing them.
fn quick_list(text: &str) -> Option<(List<'_>, &str)> {
    let mut list = List::default();
    let mut rest = scan::after(text, '{')?;
    loop {
        let (key, after) = first_value::<Text>(rest).ok()?;
        rest = scan::after(after, ':')?;
        match &*key {
            "apiVersion" => (list.of.api_version, rest) = first_value(rest).ok()?,
            "kind" => (list.of.kind, rest) = first_value(rest).ok()?,
            "metadata" => (IgnoredAny, rest) = first_value(rest).ok()?,
            "items" if list.items.is_empty() => (list.items, rest) = scan::objects(rest)?,
            _ => return None,
        }
        match scan::after(rest, ',') {
            Some(next) => rest = next,
            None => break,
        }
    }
    let is_list = list.of.kind.ends_with("List") || (list.of.kind.is_empty() && !list.items.is_empty());
    is_list.then_some((list, scan::after(rest, '}')?))
}

/// Reads a bare array, as `jq .items` gives, as a list, and anything else as a list of itself.
fn any_value(text: &str) -> serde_json::Result<(List<'_>, &str)> {
    let (values, rest) = if text.starts_with('[') {
        first_value::<Vec<Raw>>(text)?
    } else {
        first_value::<Raw>(text).map(|(value, rest)| (vec![value], rest))?
    };
    Ok((List { items: values.into_iter().filter_map(Raw::json).collect(), ..List::default() }, rest))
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
