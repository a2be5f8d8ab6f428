//! JSON that is safe to print on a terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

/// Writes the value as indented JSON. Characters that a terminal would act on or hide become `\u` escapes.
pub fn write_document(value: &impl Serialize, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, Spelling(out));
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// JSON itself escapes only the controls of ASCII. Neither the serializer nor the buffer splits a character.
struct Spelling<W>(W);

impl<W: Write> Write for Spelling<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if json.is_ascii() {
            return self.0.write_all(json).map(|()| json.len());
        }
        let mut spelled = String::with_capacity(json.len());
        for c in String::from_utf8_lossy(json).chars() {
            match c.is_ascii() || c.escape_debug().len() == 1 {
                true => spelled.push(c),
                false => spelled.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            }
        }
        self.0.write_all(spelled.as_bytes()).map(|()| json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_act_on_is_escaped_however_long_the_document() {
        let value = vec!["é\u{1b}\u{9b}\u{202e}\u{e0001}東"; 9000];
        let mut out = Vec::new();
        write_document(&value, &mut out).unwrap();
        let json = String::from_utf8(out).unwrap();
        assert_eq!(json.matches(r#""é\u001b\u009b\u202e\udb40\udc01東""#).count(), value.len());
        assert_eq!(serde_json::from_str::<Vec<String>>(&json).unwrap(), value);
    }
}
