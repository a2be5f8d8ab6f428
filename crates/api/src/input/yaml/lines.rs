//! The lines of block-style YAML, and the keys and scalars on them.

use std::borrow::Cow;
use std::iter::repeat_n;

use crate::SyntaxError;

/// YAML ends a key's search after 1,024 characters.
const LONGEST_KEY: usize = 1000;

/// Why reading stopped.
pub(super) enum Stop {
    /// The text needs a full parser.
    Unsure,
    Refused(SyntaxError),
}

impl From<SyntaxError> for Stop {
    fn from(error: SyntaxError) -> Self {
        Self::Refused(error)
    }
}

/// A place in a text.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    /// The text from the start of this line.
    pub(super) onwards: &'a str,
    pub(super) number: usize,
    /// What is left of the line.
    pub(super) text: &'a str,
    /// The column of that; `None` where a document or the text ends.
    pub(super) indent: Option<usize>,
    length: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self::at(text, 1)
    }

    fn at(onwards: &'a str, number: usize) -> Self {
        let line = onwards.find('\n').map_or(onwards, |end| &onwards[..end]);
        let text = without_indent(line);
        let is_end = onwards.is_empty() || line.starts_with("---") || line.starts_with("...");
        Self { onwards, number, text, indent: (!is_end).then_some(line.len() - text.len()), length: line.len() }
    }

    fn next(&self) -> Self {
        Self::at(self.onwards.get(self.length + 1..).unwrap_or_default(), self.number + 1)
    }

    /// Leaves the line, which must have had no tab or other control character.
    pub(super) fn advance(&mut self) -> Result<(), Stop> {
        if self.onwards.as_bytes()[..self.length].iter().fold(false, |found, byte| found | byte.is_ascii_control()) {
            return Err(Stop::Unsure);
        }
        *self = self.next();
        Ok(())
    }

    pub(super) fn skip_comments(&mut self) -> Result<(), Stop> {
        while self.is_comment() {
            self.advance()?;
        }
        Ok(())
    }

    /// Passes the list item that starts here, and gives its text.
    pub(super) fn skip_item(&mut self) -> &'a str {
        let start = *self;
        *self = self.next();
        while self.is_comment() || self.indent > start.indent {
            *self = self.next();
        }
        &start.onwards[..start.onwards.len() - self.onwards.len()]
    }

    /// Moves to `rest`, the end of this line, if it holds anything; or else to the next line that does.
    pub(super) fn go_on_with(&mut self, rest: &'a str) -> Result<bool, Stop> {
        if is_blank(rest) {
            self.advance()?;
            return self.skip_comments().map(|()| false);
        }
        self.text = without_indent(rest);
        self.indent = Some(self.length - self.text.len());
        Ok(true)
    }

    pub(super) fn starts_document(&self) -> bool {
        self.indent.is_none() && self.text.strip_prefix("---").is_some_and(is_blank)
    }

    pub(super) fn is_item(&self) -> bool {
        self.text == "-" || self.text.starts_with("- ")
    }

    pub(super) fn is_within(&self, parent: usize) -> bool {
        self.indent > Some(parent)
    }

    fn is_comment(&self) -> bool {
        self.indent.is_some() && (self.text.is_empty() || self.text.starts_with('#'))
    }

    /// The key that stands here, whether it is unquoted, and the text after its colon.
    pub(super) fn key(&self) -> Option<(&'a str, bool, &'a str)> {
        let (key, is_plain, rest) = match *self.text.as_bytes().first()? {
            quote @ (b'"' | b'\'') => {
                let (key, rest) = self.text[1..].split_once(char::from(quote))?;
                (Some(key).filter(|key| !key.contains('\\'))?, false, rest)
            }
            _ if can_start_plain(self.text) => split_plain(self.text).map(|(key, rest)| (key, true, rest))?,
            _ => return None,
        };
        let rest = rest.strip_prefix(':').filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
        (self.text.len() - rest.len() <= LONGEST_KEY).then_some((key, is_plain, rest))
    }

    /// Reads the scalar that starts here, and says whether it is unquoted.
    pub(super) fn scalar(&mut self, parent: usize) -> Result<(Cow<'a, str>, bool), Stop> {
        match self.text {
            "|" | "|-" => Ok((self.literal(parent)?.into(), false)),
            text if text.starts_with(['"', '\'']) => Ok((self.quoted(parent)?.into(), false)),
            text if can_start_plain(text) => Ok((self.plain(parent)?, true)),
            _ => Err(Stop::Unsure),
        }
    }

    fn plain(&mut self, parent: usize) -> Result<Cow<'a, str>, Stop> {
        let mut value = Cow::from("");
        loop {
            let (part, rest) = split_plain(self.text).unwrap_or((self.text.trim_end_matches(' '), ""));
            if rest.starts_with(':') {
                return Err(Stop::Unsure);
            }
            value += part;
            let empty_lines = self.pass_line()?;
            if !rest.is_empty() || !self.is_within(parent) || self.is_comment() {
                return Ok(value);
            }
            fold(value.to_mut(), empty_lines);
        }
    }

    fn quoted(&mut self, parent: usize) -> Result<String, Stop> {
        let is_double = self.text.starts_with('"');
        let (mut value, mut rest) = (String::new(), &self.text[1..]);
        loop {
            let special =
                rest.bytes().position(|byte| if is_double { matches!(byte, b'"' | b'\\') } else { byte == b'\'' });
            let (part, tail) = rest.split_at(special.unwrap_or(rest.len()));
            value += if tail.is_empty() { part.trim_end_matches(' ') } else { part };
            rest = match tail.as_bytes() {
                [] | [b'\\'] => {
                    let empty_lines = self.pass_line()?;
                    if !self.is_within(parent) || (empty_lines > 0 && !tail.is_empty()) {
                        return Err(Stop::Unsure);
                    }
                    if tail.is_empty() {
                        fold(&mut value, empty_lines);
                    }
                    self.text
                }
                [b'\\', ..] => unescape(&tail[1..], &mut value).ok_or(Stop::Unsure)?,
                [b'\'', b'\'', ..] => {
                    value.push('\'');
                    &tail[2..]
                }
                _ if is_blank(&tail[1..]) => return self.advance().map(|()| value),
                _ => return Err(Stop::Unsure),
            };
        }
    }

    fn literal(&mut self, parent: usize) -> Result<String, Stop> {
        let keeps_line_end = self.text == "|";
        self.advance()?;
        let margin = self.indent.filter(|indent| *indent > parent && !self.text.is_empty()).ok_or(Stop::Unsure)?;
        let mut value = String::new();
        while let Some(indent) = self.indent.filter(|indent| *indent >= margin || self.text.is_empty()) {
            value.extend(repeat_n(' ', indent.saturating_sub(margin)));
            value += self.text;
            value.push('\n');
            self.advance()?;
        }
        value.truncate(value.trim_end_matches('\n').len() + usize::from(keeps_line_end));
        Ok(value)
    }

    /// Leaves the line, and counts the empty ones that follow it.
    fn pass_line(&mut self) -> Result<usize, Stop> {
        let next = self.number + 1;
        self.advance()?;
        while self.indent.is_some() && self.text.is_empty() {
            self.advance()?;
        }
        Ok(self.number - next)
    }
}

fn without_indent(text: &str) -> &str {
    &text[text.bytes().position(|byte| byte != b' ').unwrap_or(text.len())..]
}

/// Whether the end of a line holds at most a comment.
fn is_blank(rest: &str) -> bool {
    let text = without_indent(rest);
    text.is_empty() || (text.starts_with('#') && text.len() < rest.len())
}

fn can_start_plain(text: &str) -> bool {
    match text.as_bytes() {
        [] | [b'-' | b'?' | b':'] | [b'-' | b'?' | b':', b' ', ..] => false,
        [first, ..] => first.is_ascii_alphanumeric() || !b",[]{}#&*!|>'\"%@`".contains(first),
    }
}

/// Splits a line at the colon or comment that ends an unquoted scalar.
fn split_plain(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let ends = |at: &usize| matches!((bytes[*at], bytes.get(at + 1)), (b':', None | Some(b' ')) | (b' ', Some(b'#')));
    let (scalar, rest) = text.split_at((0..bytes.len()).find(ends)?);
    Some((scalar.trim_end_matches(' '), rest))
}

/// A line end within a scalar is a space, unless empty lines follow it.
fn fold(value: &mut String, empty_lines: usize) {
    if empty_lines == 0 { value.push(' ') } else { value.extend(repeat_n('\n', empty_lines)) }
}

/// Adds the character that the text after a backslash stands for, and gives the rest.
fn unescape<'a>(text: &'a str, value: &mut String) -> Option<&'a str> {
    let (mark, rest) = text.split_at_checked(1)?;
    let coded = |length| {
        let (digits, rest) = rest.split_at_checked(length).filter(|(digits, _)| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest))
    };
    let (character, rest) = match mark {
        "\"" | "\\" | " " => (mark.chars().next()?, rest),
        "n" => ('\n', rest),
        "r" => ('\r', rest),
        "t" => ('\t', rest),
        "x" => coded(2)?,
        "u" => coded(4)?,
        "U" => coded(8)?,
        _ => return None,
    };
    value.push(character);
    Some(rest)
}
