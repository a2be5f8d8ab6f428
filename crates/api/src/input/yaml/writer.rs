//! Writes the nodes of a YAML stream as JSON as they arrive, without building a tree, and holds them to the limits.
//!
//! The library's own deserializer loses the lines, and cannot type scalars as kubectl does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use super::Typing;
use crate::SyntaxError;

const MAX_DEPTH: usize = 64;
/// Anchors and aliases may copy this much, and so many times the text before them.
const MAX_COPIED_MIB: usize = 32;
const MAX_COPIES_OF_TEXT: usize = 10;
/// Merging an entry takes far longer than copying it, so it counts for this many bytes more.
const MERGED_ENTRY_BYTES: usize = 100;

/// The parser's number for an anchor.
pub(super) type AnchorId = usize;
const NO_ANCHOR: AnchorId = 0;

pub(super) struct Writer {
    json: Vec<u8>,
    /// The line on which `json` ends.
    line: usize,
    typing: Typing,
    open: Vec<Open>,
    /// Where the keys of the open mappings are in `json`, and on which line.
    keys: Vec<(Range<usize>, usize)>,
    /// The JSON of each, on one line, and how deep it nests.
    anchors: FxHashMap<AnchorId, (Vec<u8>, usize)>,
    bytes_to_copy: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Collection {
    List,
    Mapping,
}

/// A collection that has not ended yet.
struct Open {
    next: Next,
    start: usize,
    anchor: AnchorId,
    first_key: usize,
    is_empty: bool,
    /// How deep its entries nest.
    height: usize,
    /// The value of its merge key.
    merged: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Item,
    Key,
    Value,
    Merged,
}

impl Writer {
    pub(super) fn new(typing: Typing) -> Self {
        let (json, open, keys, anchors) = Default::default();
        Self { json, line: 1, typing, open, keys, anchors, bytes_to_copy: MAX_COPIED_MIB << 20 }
    }

    pub(super) fn finish(self) -> String {
        String::from_utf8(self.json).expect("only whole strings are written")
    }

    pub(super) fn scalar(
        &mut self,
        text: &str,
        is_plain: bool,
        line: usize,
        anchor: AnchorId,
    ) -> Result<(), SyntaxError> {
        self.bytes_to_copy = self.bytes_to_copy.saturating_add(text.len() * MAX_COPIES_OF_TEXT);
        let is_key = self.expects_key();
        if let Some(mapping) = self.open.last_mut().filter(|_| is_key && is_plain && text == "<<") {
            mapping.next = Next::Merged;
            return Ok(());
        }
        let start = self.begin(line);
        match (is_plain && !is_key).then(|| self.typing.value_of(text)).flatten() {
            Some(value) => self.push(&value),
            None => self.push(&text),
        }
        self.end(start, anchor, 0)
    }

    pub(super) fn alias(&mut self, anchor: AnchorId, line: usize) -> Result<(), SyntaxError> {
        let start = self.begin(line);
        let Some((json, height)) = self.anchors.get(&anchor) else {
            return Err(self.invalid("an alias stands within its own anchor"));
        };
        let (length, height) = (json.len(), *height);
        self.charge(length)?;
        self.json.extend_from_slice(&self.anchors[&anchor].0);
        self.end(start, NO_ANCHOR, height)
    }

    pub(super) fn open(&mut self, kind: Collection, line: usize, anchor: AnchorId) -> Result<(), SyntaxError> {
        let start = self.begin(line);
        self.allow_nesting(1)?;
        let (next, bracket) = if kind == Collection::List { (Next::Item, b'[') } else { (Next::Key, b'{') };
        self.json.push(bracket);
        let first_key = self.keys.len();
        self.open.push(Open { next, start, anchor, first_key, is_empty: true, height: 0, merged: Vec::new() });
        Ok(())
    }

    pub(super) fn close(&mut self) -> Result<(), SyntaxError> {
        let closed = self.open.pop().expect("every end follows a start");
        let (json, keys) = (&self.json, &mut self.keys[closed.first_key..]);
        let text = |(range, _): &(Range<usize>, usize)| &json[range.clone()];
        keys.sort_by(|a, b| text(a).cmp(text(b)));
        if let Some([_, again]) = keys.windows(2).find(|pair| text(&pair[0]) == text(&pair[1])) {
            let key = String::from_utf8_lossy(text(again));
            return Err(SyntaxError::new(again.1, format_args!("not valid YAML: the key {key} is repeated")));
        }
        if !closed.merged.is_empty() {
            self.merge(&closed)?;
        }
        self.keys.truncate(closed.first_key);
        self.json.push(if closed.next == Next::Item { b']' } else { b'}' });
        self.end(closed.start, closed.anchor, closed.height + 1)
    }

    /// Adds the merged entries that the mapping lacks. Of two sources, the first wins.
    fn merge(&mut self, mapping: &Open) -> Result<(), SyntaxError> {
        let misuse = self.invalid("the merge key << takes a mapping, or a list of them");
        let own = self.keys[mapping.first_key..].iter().map(|(range, _)| &self.json[range.clone()]);
        let mut present: BTreeSet<String> = own.filter_map(|key| serde_json::from_slice(key).ok()).collect();
        for json in &mapping.merged {
            let listed = serde_json::from_slice::<Vec<&RawValue>>(json).ok();
            for source in listed.map_or(vec![&json[..]], |list| list.iter().map(|it| it.get().as_bytes()).collect()) {
                let entries: BTreeMap<String, &RawValue> =
                    serde_json::from_slice(source).map_err(|_| misuse.clone())?;
                self.charge(entries.len() * MERGED_ENTRY_BYTES)?;
                for (key, value) in entries {
                    if present.insert(key.clone()) {
                        self.json.extend((present.len() > 1).then_some(b','));
                        self.push(&key);
                        self.json.push(b':');
                        self.json.extend_from_slice(value.get().as_bytes());
                    }
                }
            }
        }
        Ok(())
    }

    /// Makes way for a node on this line, and gives its start.
    fn begin(&mut self, line: usize) -> usize {
        if let Some(parent) = self.open.last_mut().filter(|parent| matches!(parent.next, Next::Item | Next::Key)) {
            self.json.extend((!parent.is_empty).then_some(b','));
            parent.is_empty = false;
        }
        while self.line < line {
            self.json.push(b'\n');
            self.line += 1;
        }
        self.json.len()
    }

    /// Files the node that was written from `start` on.
    fn end(&mut self, start: usize, anchor: AnchorId, height: usize) -> Result<(), SyntaxError> {
        self.allow_nesting(height)?;
        if anchor != NO_ANCHOR {
            self.charge(self.json.len() - start)?;
            self.anchors.insert(anchor, (on_one_line(&self.json[start..]), height));
        }
        let Some(parent) = self.open.last_mut() else {
            self.json.push(b' ');
            return Ok(());
        };
        parent.height = parent.height.max(height);
        match parent.next {
            Next::Item => {}
            Next::Key if self.json[start] != b'"' => return Err(self.invalid("a key must be a string")),
            Next::Key => {
                parent.next = Next::Value;
                self.keys.push((start..self.json.len(), self.line));
                self.json.push(b':');
            }
            Next::Value => parent.next = Next::Key,
            Next::Merged => {
                let merged = on_one_line(&self.json[start..]);
                self.line -= self.json.len() - start - merged.len();
                self.json.truncate(start);
                parent.merged.push(merged);
                parent.next = Next::Key;
            }
        }
        Ok(())
    }

    fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.next == Next::Key)
    }

    fn push(&mut self, value: &impl serde::Serialize) {
        serde_json::to_writer(&mut self.json, value).expect("a scalar can be written to memory");
    }

    fn allow_nesting(&self, levels: usize) -> Result<(), SyntaxError> {
        if self.open.len() + levels > MAX_DEPTH { Err(too_deep(self.line)) } else { Ok(()) }
    }

    fn charge(&mut self, bytes: usize) -> Result<(), SyntaxError> {
        self.bytes_to_copy = self.bytes_to_copy.checked_sub(bytes).ok_or_else(|| {
            let limit = format!("{MAX_COPIED_MIB} MiB plus {MAX_COPIES_OF_TEXT} times the text so far");
            SyntaxError::new(self.line, format_args!("YAML aliases expand beyond the limit of {limit}"))
        })?;
        Ok(())
    }

    fn invalid(&self, cause: &str) -> SyntaxError {
        SyntaxError::new(self.line, format_args!("not valid YAML: {cause}"))
    }
}

pub(super) fn too_deep(line: usize) -> SyntaxError {
    SyntaxError::new(line, format_args!("YAML is nested deeper than the limit of {MAX_DEPTH}"))
}

/// JSON has no line end within a string, so all of them can go.
fn on_one_line(json: &[u8]) -> Vec<u8> {
    json.iter().copied().filter(|byte| *byte != b'\n').collect()
}
