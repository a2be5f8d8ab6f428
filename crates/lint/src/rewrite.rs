//! Files as they read in v1.

use std::collections::BTreeMap;

use serde_json::Value;
use tenon_api::convert::Identity;
use tenon_api::{Document, Fault, File, Parsed, Typing};

use crate::subject::{Subject, Subjects};
use crate::{Finding, Rule, Schemas, finding, placeholder, validity};

/// What some files became.
#[derive(Debug, Default)]
pub struct Rewritten {
    /// Their objects, in order.
    pub manifests: Vec<Manifest>,
    /// What keeps the result from being applied.
    pub errors: Vec<Finding>,
    /// Placeholders that the API server would accept, and what was left out.
    pub warnings: Vec<Finding>,
    /// Whether no error kept an object out of the result.
    pub is_whole: bool,
}

/// One object of the result.
#[derive(Debug)]
pub struct Manifest {
    /// The object.
    pub object: Value,
    /// Whether it differs from the input.
    pub is_converted: bool,
    /// What its reader should know, each at the original's line.
    pub notes: Vec<Finding>,
    /// Its text, comments included, if that can stay.
    written: Option<String>,
}

/// Converts the files' objects of Karpenter's older APIs, and keeps all others.
pub fn rewrite(files: &[File], schemas: &Schemas, identity: &Identity) -> Rewritten {
    let parse = |typing| files.iter().map(|file| file.parse(typing)).collect::<Vec<_>>();
    // What is converted keeps the spelling of its strings. What is not must reach the API server as it did before.
    let spelled = parse(Typing::AsSpelled);
    let Subjects { all, findings, .. } = Subjects::read(files, &spelled, identity);
    let mut rewritten = Rewritten { is_whole: findings.is_empty(), errors: findings, ..Rewritten::default() };
    if all.is_empty() {
        return rewritten;
    }
    let typed = parse(Typing::AsKubectl);
    let mut originals = Vec::new();
    for (file, parsed) in files.iter().zip(&typed) {
        let documents = parsed.as_ref().ok().map(Parsed::documents).and_then(Result::ok).unwrap_or_default();
        let kindless = documents.iter().filter(|document| document.kind.is_empty());
        let message = "is no Kubernetes object, and is left out";
        rewritten.warnings.extend(kindless.map(|it| Finding::in_file(&file.name, it.line, Rule::Ignored, message)));
        originals.extend(own_texts(&file.text, &documents).into_iter().zip(documents));
    }
    for subject in &all {
        if subject.converted.is_none()
            && subject.reading.object.is_none()
            && ["Machine", "NodeClaim"].contains(&subject.kind())
        {
            let message = "is left out, since only the controller may make these";
            rewritten.warnings.extend(subject.finding(Rule::Ignored, "", message));
            continue;
        }
        rewritten.judge(subject, schemas);
        match manifest(subject, &originals[subject.position]) {
            Ok(manifest) => rewritten.manifests.push(manifest),
            Err(fault) => {
                rewritten.errors.push(subject.locate(Rule::Schema, &fault));
                rewritten.is_whole = false;
            }
        }
    }
    finding::sort(&mut rewritten.errors);
    finding::sort(&mut rewritten.warnings);
    rewritten
}

impl Rewritten {
    fn judge(&mut self, subject: &Subject, schemas: &Schemas) {
        let placeholders = subject.custom.iter().flat_map(placeholder::find);
        let mut placeholders: BTreeMap<_, _> = placeholders.map(|fault| (fault.field().to_owned(), fault)).collect();
        let on = |rule, fault: Fault| subject.finding(rule, fault.field(), fault.cause());
        for fault in validity::faults(subject, schemas) {
            self.errors.extend(match placeholders.remove(fault.field()) {
                Some(placeholder) => on(Rule::Placeholder, placeholder),
                None => on(Rule::Schema, fault),
            });
        }
        self.errors.extend(validity::gaps(subject));
        self.warnings.extend(placeholders.into_values().filter_map(|fault| on(Rule::Placeholder, fault)));
    }
}

fn manifest(subject: &Subject, (text, typed): &(Option<&str>, Document)) -> Result<Manifest, Fault> {
    Ok(match &subject.converted {
        Some(converted) => {
            let notes = converted.notes.iter().map(|note| subject.locate(Rule::Conversion, note));
            Manifest { object: converted.object.clone(), is_converted: true, notes: notes.collect(), written: None }
        }
        None => Manifest {
            object: typed.value()?,
            is_converted: false,
            notes: Vec::new(),
            written: text.map(str::to_owned),
        },
    })
}

/// For each document, the text between the `---` lines around it, if it is alone there and fit for a terminal.
fn own_texts<'t>(text: &'t str, documents: &[Document]) -> Vec<Option<&'t str>> {
    let mut parts = vec![(1, 0, 0)];
    let mut offset = 0;
    for (at, line) in text.split_inclusive('\n').enumerate() {
        let is_marker = line.trim_end() == "---";
        offset += line.len();
        match parts.last_mut().filter(|_| !is_marker) {
            Some((_, _, end)) => *end = offset,
            None => parts.push((at + 1, offset, offset)),
        }
    }
    let part_of = |document: &Document| parts.partition_point(|(line, ..)| *line <= document.line) - 1;
    let groups = documents.chunk_by(|a, b| part_of(a) == part_of(b));
    let texts = groups.flat_map(|group| {
        let (_, start, end) = parts[part_of(&group[0])];
        let is_fit = |text: &&str| !text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t'));
        vec![Some(&text[start..end]).filter(|_| group.len() == 1).filter(is_fit); group.len()]
    });
    texts.collect()
}

impl Manifest {
    /// The object as one YAML document, without the `---` before it.
    pub fn to_yaml(&self) -> Result<String, serde_saphyr::SerializeError> {
        let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX / 2 };
        let mut yaml = match &self.written {
            Some(text) => text.clone(),
            None => serde_saphyr::to_string_with_options(&self.object, options)?,
        };
        yaml.extend((!yaml.ends_with('\n')).then_some('\n'));
        Ok(yaml)
    }
}
