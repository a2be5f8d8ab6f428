//! Bytes to text.

use std::borrow::Cow;

/// Decodes a file as UTF-8, or as the UTF-16 that its byte order mark names.
///
/// Clean UTF-8 is borrowed. Bytes that are not valid become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
