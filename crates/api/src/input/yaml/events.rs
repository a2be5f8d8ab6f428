//! Reads any YAML, with the library's parser.

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Span};

use super::writer::{Collection, Writer, too_deep};
use crate::SyntaxError;

/// Writes every document of a text that begins on this line.
pub(super) fn read(yaml: &str, first_line: usize, writer: &mut Writer) -> Result<(), SyntaxError> {
    parse(yaml).try_for_each(|event| write(event.map_err(|error| explain(&error, first_line))?, first_line, writer))
}

/// Writes the items of a text that is one list into the list that is open. False if it cannot be read on its own.
pub(super) fn read_items(yaml: &str, first_line: usize, writer: &mut Writer) -> Result<bool, SyntaxError> {
    let depth = writer.depth();
    let mut events = parse(yaml).skip_while(|event| matches!(event, Ok((event, _)) if !event.is_node()));
    if !matches!(events.next(), Some(Ok((Event::SequenceStart { .. }, _)))) {
        return Ok(false);
    }
    loop {
        match events.next() {
            Some(Ok((Event::SequenceEnd { .. }, _))) if writer.depth() == depth => {
                return Ok(events.all(|rest| rest.is_ok()));
            }
            Some(Ok(event)) => write(event, first_line, writer)?,
            _ => return Ok(false),
        }
    }
}

fn parse(yaml: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    Parser::new_from_str_with_options(yaml, options)
}

fn write((event, span): (Event, Span), first_line: usize, writer: &mut Writer) -> Result<(), SyntaxError> {
    let line = first_line + span.start.line().saturating_sub(1);
    match event {
        Event::Scalar { value, style, anchor_id, tag, .. } => {
            let is_text = tag.is_some_and(|tag| matches!(tag.core_suffix(), Some("str" | "binary")));
            writer.scalar(&value, matches!(style, ScalarStyle::Plain { .. }) && !is_text, line, anchor_id)
        }
        Event::Alias { anchor_id, .. } => writer.alias(anchor_id, line),
        Event::SequenceStart { anchor_id, .. } => writer.open(Collection::List, line, anchor_id),
        Event::MappingStart { anchor_id, .. } => writer.open(Collection::Mapping, line, anchor_id),
        Event::SequenceEnd { .. } | Event::MappingEnd { .. } => writer.close(),
        _ => Ok(()),
    }
}

fn explain(error: &ScanError, first_line: usize) -> SyntaxError {
    let line = first_line + error.marker().line().saturating_sub(1);
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(line),
        _ => {
            SyntaxError::new(line, format_args!("not valid YAML: {}", error.info())).in_column(error.marker().col() + 1)
        }
    }
}
