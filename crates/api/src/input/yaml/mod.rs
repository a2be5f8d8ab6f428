//! YAML to JSON, so that one decoder serves both. Every value stays on its line, so the JSON also says where it was.

mod scalar;
#[cfg(test)]
mod tests;
mod writer;

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError};

pub use self::scalar::Typing;
use self::writer::{Collection, Writer, too_deep};
use crate::SyntaxError;

/// Rewrites the documents of a YAML stream as JSON values, with aliases and merge keys expanded.
pub(super) fn to_json(yaml: &str, typing: Typing) -> Result<String, SyntaxError> {
    let (mut writer, mut options) = (Writer::new(typing), Options::default());
    options.set_emit_comments(false);
    for parsed in Parser::new_from_str_with_options(yaml, options) {
        let (event, span) = parsed.map_err(|error| explain(&error))?;
        let line = span.start.line();
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = tag.is_some_and(|tag| matches!(tag.core_suffix(), Some("str" | "binary")));
                writer.scalar(&value, matches!(style, ScalarStyle::Plain { .. }) && !is_text, line, anchor_id)?;
            }
            Event::Alias { anchor_id, .. } => writer.alias(anchor_id, line)?,
            Event::SequenceStart { anchor_id, .. } => writer.open(Collection::List, line, anchor_id)?,
            Event::MappingStart { anchor_id, .. } => writer.open(Collection::Mapping, line, anchor_id)?,
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => writer.close()?,
            _ => {}
        }
    }
    Ok(writer.finish())
}

fn explain(error: &ScanError) -> SyntaxError {
    let (line, column) = (error.marker().line(), error.marker().col() + 1);
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(line),
        _ => SyntaxError::new(line, format_args!("not valid YAML: {}", error.info())).in_column(column),
    }
}
