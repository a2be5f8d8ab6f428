//! Reads the block style that kubectl writes, line by line and many times faster than a full parser.
//!
//! It judges nothing: whatever it is not sure of, valid or not, it leaves to [`events`].

use super::events;
use super::lines::{Lines, Stop};
use super::writer::{Collection, NO_ANCHOR, Writer};
use crate::SyntaxError;

/// Writes documents until one is beyond it. Gives the text from that one on, and its first line.
pub(super) fn read<'a>(yaml: &'a str, writer: &mut Writer) -> Result<Option<(&'a str, usize)>, SyntaxError> {
    let mut reader = Reader { lines: Lines::new(yaml), writer };
    while !reader.lines.onwards.is_empty() {
        let (start, mark) = (reader.lines, reader.writer.mark());
        match reader.document() {
            Ok(()) => {}
            Err(Stop::Refused(error)) => return Err(error),
            Err(Stop::Unsure) => {
                reader.writer.return_to(mark);
                return Ok(Some((start.onwards, start.number)));
            }
        }
    }
    Ok(None)
}

/// Each method starts on the first line of its node, and ends on the next line that holds anything.
struct Reader<'a, 'w> {
    lines: Lines<'a>,
    writer: &'w mut Writer,
}

impl Reader<'_, '_> {
    fn document(&mut self) -> Result<(), Stop> {
        if self.lines.starts_document() {
            self.lines.advance()?;
        }
        self.lines.skip_comments()?;
        if let Some(indent) = self.lines.indent {
            self.mapping(indent)?;
        }
        if self.lines.onwards.is_empty() || self.lines.starts_document() { Ok(()) } else { Err(Stop::Unsure) }
    }

    fn node(&mut self, parent: usize) -> Result<(), Stop> {
        let indent = self.lines.indent.ok_or(Stop::Unsure)?;
        if self.lines.is_item() {
            self.list(indent)
        } else if self.lines.key().is_some() {
            self.mapping(indent)
        } else {
            self.leaf(parent)
        }
    }

    fn mapping(&mut self, indent: usize) -> Result<(), Stop> {
        self.writer.open(Collection::Mapping, self.lines.number, NO_ANCHOR)?;
        while self.lines.indent == Some(indent) {
            let (key, is_plain, rest) = self.lines.key().ok_or(Stop::Unsure)?;
            let line = self.lines.number;
            self.writer.scalar(key, is_plain, line, NO_ANCHOR)?;
            if self.lines.go_on_with(rest)? {
                self.leaf(indent)?;
            } else if self.lines.indent == Some(indent) && self.lines.is_item() {
                self.list(indent)?;
            } else {
                self.node_below(indent, line)?;
            }
        }
        self.close(indent)
    }

    fn list(&mut self, indent: usize) -> Result<(), Stop> {
        self.writer.open(Collection::List, self.lines.number, NO_ANCHOR)?;
        let holds_objects = self.writer.depth() == 2;
        while self.lines.indent == Some(indent) && self.lines.is_item() {
            if holds_objects { self.object(indent)? } else { self.item(indent)? }
        }
        self.close(indent)
    }

    /// An item of a dump. An odd one goes to the parser alone, so that it does not slow down all the others.
    fn object(&mut self, indent: usize) -> Result<(), Stop> {
        let (start, mark) = (self.lines, self.writer.mark());
        match self.item(indent) {
            Err(Stop::Unsure) => {}
            outcome => return outcome,
        }
        self.writer.return_to(mark);
        self.lines = start;
        let text = self.lines.skip_item();
        if events::read_items(text, start.number, self.writer)? { Ok(()) } else { Err(Stop::Unsure) }
    }

    fn item(&mut self, indent: usize) -> Result<(), Stop> {
        let (line, rest) = (self.lines.number, &self.lines.text[1..]);
        if self.lines.go_on_with(rest)? { self.node(indent) } else { self.node_below(indent, line) }
    }

    /// The value of a key or item that has none on its own line.
    fn node_below(&mut self, parent: usize, line: usize) -> Result<(), Stop> {
        if self.lines.is_within(parent) {
            self.node(parent)
        } else {
            Ok(self.writer.scalar("", true, line, NO_ANCHOR)?)
        }
    }

    fn leaf(&mut self, parent: usize) -> Result<(), Stop> {
        let line = self.lines.number;
        if let text @ ("{}" | "[]") = self.lines.text {
            self.writer.open(if text == "[]" { Collection::List } else { Collection::Mapping }, line, NO_ANCHOR)?;
            self.writer.close()?;
            self.lines.advance()?;
        } else {
            let (text, is_plain) = self.lines.scalar(parent)?;
            self.writer.scalar(&text, is_plain, line, NO_ANCHOR)?;
        }
        self.lines.skip_comments()
    }

    fn close(&mut self, indent: usize) -> Result<(), Stop> {
        if self.lines.is_within(indent) { Err(Stop::Unsure) } else { Ok(self.writer.close()?) }
    }
}
