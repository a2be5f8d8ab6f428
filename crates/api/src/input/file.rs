//! A file's objects one by one, each with its line, for commands that go on after a mistake.

use std::path::Path;

use serde_json::Value;
use tenon_model::Object;

use super::classify::{Class, classify};
use super::documents::{self, Found};
use super::files;
use super::item::{self, Item};
use super::yaml::Typing;
use crate::text::{with_unix_line_ends, without_byte_order_marks};
use crate::wire::{self, DEEPEST_FIELD, offset};
use crate::{Decoder, Fault, InputError, SyntaxError, decode_text, resource};

/// The text of a file.
#[derive(Clone, Debug)]
pub struct File {
    /// What messages call it.
    pub name: String,
    /// Its text, with `\n` for every line end.
    pub text: String,
}

/// A file as JSON, in which every value is on the line that it had.
#[derive(Debug)]
pub struct Parsed<'a> {
    json: std::borrow::Cow<'a, str>,
}

/// One value of a file or of a list in it.
#[derive(Clone, Debug)]
pub struct Document<'a> {
    /// Its `apiVersion`, or that of its list; empty if it has none.
    pub api_version: String,
    /// Its `kind`, likewise.
    pub kind: String,
    /// All of it.
    pub json: &'a str,
    /// Where it starts, from 1.
    pub line: usize,
}

/// What planning makes of a document.
#[derive(Debug, Default)]
pub struct Reading {
    /// The object, if it is valid and of a kind that planning reads.
    pub object: Option<Object>,
    /// Why it is refused.
    pub error: Option<Fault>,
    /// What is ignored.
    pub warnings: Vec<Fault>,
}

impl File {
    /// A text under this name.
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: with_unix_line_ends(&without_byte_order_marks(text)).into() }
    }

    /// Loads a file, the JSON and YAML files under a folder, or standard input for `-`.
    pub fn load(path: &Path) -> Result<Vec<Self>, InputError> {
        let load = |path: &Path| Ok(Self::new(&files::name(path), &decode_text(&files::read_bytes(path)?)));
        if path.is_dir() {
            return files::under(path)?.iter().map(|path| load(path)).collect();
        }
        let file: Self = load(path)?;
        // A command that fails earlier in the pipe leaves empty input.
        if files::is_stdin(path) && file.text.trim_start().is_empty() {
            return Err(InputError::in_file(&file.name, "is empty"));
        }
        Ok(vec![file])
    }

    /// Parses it as JSON or YAML.
    pub fn parse(&self, typing: Typing) -> Result<Parsed<'_>, SyntaxError> {
        let json = documents::as_json(&self.text, typing)?;
        documents::split(&json)?;
        Ok(Parsed { json })
    }
}

impl Parsed<'_> {
    /// Its values in order, with lists opened.
    pub fn documents(&self) -> Result<Vec<Document<'_>>, SyntaxError> {
        let mut found = Vec::new();
        let (mut line, mut counted) = (1, 0);
        for list in documents::split(&self.json)? {
            for json in &list.items {
                documents::open_lists(&list.of, json, &mut |Found { api_version, kind, json, fault }| {
                    let start = offset(&self.json, json);
                    line += line_ends(&self.json[counted..start]);
                    counted = start;
                    found.push(match fault {
                        Some(fault) => Err(SyntaxError::new(line, format_args!("{kind}: {fault}"))),
                        None => Ok(Document { api_version: api_version.into(), kind: kind.into(), json, line }),
                    });
                });
            }
        }
        found.into_iter().collect()
    }
}

impl Document<'_> {
    /// Its kind and, if it has one, its name.
    pub fn describe(&self) -> String {
        let is_cluster_wide =
            matches!(self.class(), Ok(Class::Old) | Ok(Class::Read(crate::Resource { namespaced: false, .. })));
        resource::describe(&self.kind, self.json, !is_cluster_wide && item::has_namespace(self.json))
    }

    /// Whether it is of an older version that [`convert`](crate::convert) takes.
    pub fn is_old(&self) -> bool {
        matches!(self.class(), Ok(Class::Old))
    }

    /// It as a tree, with its `apiVersion` and `kind`.
    pub fn value(&self) -> Result<Value, Fault> {
        item::tree(&self.api_version, &self.kind, self.json)
    }

    /// Decodes it as planning would. An old version must be converted first.
    pub fn read(&self, decoder: &mut Decoder) -> Reading {
        match item::object(&self.api_version, &self.kind, self.json, decoder) {
            Ok(Item::Object { resource, decoded, .. }) => {
                let fault =
                    |text: &String| Fault::from_text(text.trim_start_matches(&(resource.describe(self.json) + ": ")));
                Reading {
                    warnings: decoded.warnings.iter().map(fault).collect(),
                    object: Some(decoded.object),
                    error: None,
                }
            }
            Ok(Item::Unread { consequence, .. }) => {
                Reading { warnings: vec![Fault::new("kind", "not read").so(consequence)], ..Reading::default() }
            }
            Ok(_) => Reading::default(),
            Err(error) => Reading { error: Some(error.into_fault()), ..Reading::default() },
        }
    }

    /// The line of a field such as `spec.taints[0].key` or, if that is missing, of the nearest one around it.
    pub fn line_of(&self, field: &str) -> usize {
        let field = format!(".{field}");
        let (mut value, mut path, mut at) = (self.json, &*field, 0);
        for _ in 0..DEEPEST_FIELD {
            let Some((inner, rest)) = step_into(value, path) else { break };
            let before = &self.json[..offset(self.json, inner)];
            // A value may start on the line below its key.
            at = before.trim_end().strip_suffix(':').map_or(before.len(), str::len);
            (value, path) = (inner, rest);
        }
        self.line + line_ends(&self.json[..at])
    }

    fn class(&self) -> Result<Class, Fault> {
        classify(&self.api_version, &self.kind)
    }
}

/// The part of a value that a path starts with, and the rest of the path. Keys may hold dots, so the longest wins.
fn step_into<'a, 'p>(json: &'a str, path: &'p str) -> Option<(&'a str, &'p str)> {
    let mut leads = wire::parts(json).into_iter().filter_map(|(step, part)| Some((part, path.strip_prefix(&step)?)));
    leads.rfind(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn line_ends(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}
