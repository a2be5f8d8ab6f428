//! Bytes to text.

use std::borrow::Cow;

/// Decodes a file as UTF-8, or as the UTF-16 that its byte order mark names.
///
/// Clean UTF-8 is borrowed. Bytes that are not valid become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The text without the byte order marks that files bring along when they are joined. One within a value stays.
pub fn without_byte_order_marks(text: &str) -> Cow<'_, str> {
    const MARK: &str = "\u{feff}";
    if !text.contains(MARK) {
        return text.into();
    }
    let ends_file = |before: &&str| before.is_empty() || before.ends_with(['\n', '\r', '}', ']']);
    text.split_inclusive(MARK).map(|part| part.strip_suffix(MARK).filter(ends_file).unwrap_or(part)).collect()
}

/// The text with `\n` for every line end.
pub(crate) fn with_unix_line_ends(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}
