//! YAML to JSON, so that one decoder serves both. Every value stays on its line, so the JSON also says where it was.

mod block;
mod events;
mod lines;
mod scalar;
#[cfg(test)]
mod tests;
mod writer;

use std::borrow::Cow;

pub use self::scalar::Typing;
use self::writer::Writer;
use crate::SyntaxError;

/// Rewrites the documents of a YAML stream as JSON values, with aliases and merge keys expanded.
pub(super) fn to_json(yaml: &str, typing: Typing) -> Result<String, SyntaxError> {
    let yaml = tidy(yaml);
    let mut writer = Writer::new(typing);
    if let Some((rest, line)) = block::read(&yaml, &mut writer)? {
        events::read(rest, line, &mut writer)?;
    }
    Ok(writer.finish())
}

/// The text with one kind of line end, and without the byte order marks that joined files bring along.
pub(super) fn tidy(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text.trim_start_matches('\u{feff}'));
    for untidy in ["\r\n", "\r", "\n\u{feff}"] {
        if text.contains(untidy) {
            text = text.replace(untidy, "\n").into();
        }
    }
    text
}
