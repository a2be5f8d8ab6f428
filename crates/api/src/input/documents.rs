//! Splits a file's text into objects, whatever lists, documents and logs they stand among.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::yaml;
use crate::error::Fault;
use crate::wire::{self, Raw, Text, objects};

const MAX_LIST_NESTING: usize = 8;
/// What `kubectl cluster-info dump` writes around each container's log, and at its end.
const LOG_START: &str = "==== START logs for ";
const LOG_END: &str = "==== END logs for ";
const DUMP_END: &str = "Cluster info dumped to ";

objects! {
    struct Document<'a> {
        api_version: Text<'a>,
        kind: Text<'a>,
        items: Vec<Raw<'a>>,
    }
}

/// One object of a file.
pub(super) struct Item<'a> {
    /// Its own, or else that of the list it stands in; empty if neither says.
    pub(super) api_version: &'a str,
    pub(super) kind: &'a str,
    pub(super) json: &'a str,
}

/// What stops the reading of a file.
pub(super) enum Stop<E> {
    Syntax(String),
    Item(E),
}

/// Passes each object to `each`, in the file's order. A value that is no object arrives without a kind.
pub(super) fn for_each<E>(text: &str, each: &mut dyn FnMut(Item) -> Result<(), E>) -> Result<(), Stop<E>> {
    if text.trim_start().starts_with(['{', '[']) {
        return json_stream(text, each);
    }
    let documents = yaml::to_json(&without_logs(text)).map_err(Stop::Syntax)?;
    documents.into_iter().try_for_each(|json| json_stream(&json, each))
}

/// Whether the text is the output of `kubectl cluster-info dump`, which begins with the nodes and holds logs.
pub(super) fn is_cluster_info_dump(text: &str) -> bool {
    text.lines().take(5).any(|line| line.contains("NodeList")) && text.contains(LOG_START)
}

fn json_stream<E>(text: &str, each: &mut dyn FnMut(Item) -> Result<(), E>) -> Result<(), Stop<E>> {
    let mut rest = text;
    loop {
        // Files that were joined may each bring a byte order mark.
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if rest.is_empty() || rest.starts_with(DUMP_END) {
            return Ok(());
        }
        if let Some(after) = after_log(rest).or_else(|| rest.strip_prefix("---")) {
            rest = after;
            continue;
        }
        let length = match first_value::<Document>(rest) {
            Ok((document, length)) => visit(&document, &rest[..length], 0, each).map(|()| length)?,
            Err(_) => {
                let before = &text[..text.len() - rest.len()];
                let (value, length) = first_value::<&RawValue>(rest).map_err(|error| syntax(before, &error))?;
                visit_other(value.get(), each).map(|()| length)?
            }
        };
        rest = &rest[length..];
    }
}

fn first_value<'a, T: serde::Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().unwrap_or_else(|| Err(Error::custom("no value")))?;
    Ok((value, values.byte_offset()))
}

fn syntax<E>(before: &str, error: &serde_json::Error) -> Stop<E> {
    let line = before.matches('\n').count() + error.line();
    let indent = if error.line() == 1 { before.len() - before.rfind('\n').map_or(0, |at| at + 1) } else { 0 };
    let cause = if error.is_eof() { "the file is cut short".to_owned() } else { wire::cause_of(error) };
    Stop::Syntax(format!("not valid JSON: {cause} at line {line}, column {}", indent + error.column()))
}

/// Handles a document that is not a well-formed object: a bare array, as `jq .items` gives, a null or a mistake.
fn visit_other<E>(json: &str, each: &mut dyn FnMut(Item) -> Result<(), E>) -> Result<(), Stop<E>> {
    if json.starts_with('{') {
        // Only a list's `items` must be a list.
        let own = Type::of(json);
        return match own.kind.given().filter(|kind| !kind.ends_with("List")) {
            Some(kind) => each(Item { api_version: &own.api_version, kind, json }).map_err(Stop::Item),
            None => wire::parse::<Document>(json).map(drop).map_err(|fault| Stop::Syntax(fault.to_string())),
        };
    }
    match serde_json::from_str::<Option<Vec<Raw>>>(json) {
        Ok(items) => visit_items(&Document { items: items.unwrap_or_default(), ..Document::default() }, 0, each),
        Err(_) => each(Item { api_version: "", kind: "", json }).map_err(Stop::Item),
    }
}

fn visit<E>(
    document: &Document,
    json: &str,
    depth: usize,
    each: &mut dyn FnMut(Item) -> Result<(), E>,
) -> Result<(), Stop<E>> {
    if document.kind.ends_with("List") || (document.kind.is_empty() && !document.items.is_empty()) {
        return visit_items(document, depth, each);
    }
    each(Item { api_version: &document.api_version, kind: &document.kind, json }).map_err(Stop::Item)
}

fn visit_items<E>(list: &Document, depth: usize, each: &mut dyn FnMut(Item) -> Result<(), E>) -> Result<(), Stop<E>> {
    if depth >= MAX_LIST_NESTING {
        return Err(Stop::Syntax(format!("lists are nested deeper than the limit of {MAX_LIST_NESTING}")));
    }
    let listed_kind = list.kind.strip_suffix("List").unwrap_or_default();
    let listed_version = if listed_kind.is_empty() { "" } else { &list.api_version };
    for (index, json) in list.items.iter().enumerate().filter_map(|(index, item)| Some((index, item.json()?))) {
        let own = Type::of(json);
        if own.kind.ends_with("List") {
            let unreadable = |fault: Fault| Stop::Syntax(format!("items[{index}]: {fault}"));
            visit(&wire::parse(json).map_err(unreadable)?, json, depth + 1, each)?;
        } else {
            let item = Item { api_version: own.api_version.or(listed_version), kind: own.kind.or(listed_kind), json };
            each(item).map_err(Stop::Item)?;
        }
    }
    Ok(())
}

/// What an object says that it is.
#[derive(Default)]
struct Type<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
}

impl<'a> Type<'a> {
    /// Reads no further than needed, which in kubectl's output is two fields.
    fn of(json: &'a str) -> Self {
        let mut found = Self::default();
        // Stopping early counts as an error. A real one leaves the kind empty, or shows when the object is decoded.
        let _ = serde_json::Deserializer::from_str(json).deserialize_map(&mut found);
        found
    }
}

impl<'a> Visitor<'a> for &mut Type<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        while self.api_version.is_empty() || self.kind.is_empty() {
            match fields.next_key::<Text>()?.as_deref() {
                Some("apiVersion") => self.api_version = fields.next_value()?,
                Some("kind") => self.kind = fields.next_value()?,
                Some(_) => drop(fields.next_value::<IgnoredAny>()?),
                None => break,
            }
        }
        Ok(())
    }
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
