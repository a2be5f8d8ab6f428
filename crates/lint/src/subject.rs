//! The objects under a check, in v1, each with the place where it was written.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::Value;
use tenon_api::convert::{self, Converted, Identity, Original};
use tenon_api::{Decoder, Document, Fault, File, Parsed, Reading, SyntaxError};

use crate::{Finding, Rule};

/// An annotation that lists the rules to pass over for its object.
const IGNORE: &str = "tenon.sh/check-ignore";
const OWN_GROUPS: [&str; 4] = ["karpenter.sh", "karpenter.k8s.aws", "karpenter.kwok.sh", "tenon.sh"];
/// The kinds that only controllers write.
const RECORDS: [&str; 3] = ["NodeClaim", "Machine", "NodePoolState"];

pub(crate) struct Subject<'a> {
    pub(crate) file: &'a str,
    pub(crate) document: Document<'a>,
    /// The position of its document among those of all files.
    pub(crate) position: usize,
    /// The object as a tree, if it is a custom resource that people write for Tenon.
    pub(crate) custom: Option<Value>,
    pub(crate) converted: Option<Converted>,
    pub(crate) reading: Reading,
}

pub(crate) struct Subjects<'a> {
    pub(crate) all: Vec<Subject<'a>>,
    /// What kept files and documents from being read.
    pub(crate) findings: Vec<Finding>,
    /// How many Kubernetes objects the files hold.
    pub(crate) count: usize,
}

impl<'a> Subjects<'a> {
    pub(crate) fn read(files: &'a [File], parsed: &'a [Result<Parsed<'a>, SyntaxError>], identity: &Identity) -> Self {
        let mut read = Self { all: Vec::new(), findings: Vec::new(), count: 0 };
        let mut position = 0;
        for (file, parsed) in files.iter().zip(parsed) {
            match parsed.as_ref().map_err(SyntaxError::clone).and_then(Parsed::documents) {
                Ok(documents) => documents.into_iter().for_each(|document| {
                    read.add(&file.name, document, position);
                    position += 1;
                }),
                Err(SyntaxError { line, is_template: true, .. }) => {
                    let message = "looks like a template; render it, and pass what comes out";
                    read.findings.push(Finding::in_file(&file.name, line, Rule::Template, message));
                }
                Err(error) => read.findings.push(Finding::in_file(&file.name, error.line, Rule::Syntax, error.cause)),
            }
        }
        read.convert(identity);
        let mut decoder = Decoder::default();
        read.all.iter_mut().for_each(|subject| subject.reading = subject.decode(&mut decoder));
        read
    }

    fn add(&mut self, file: &'a str, document: Document<'a>, position: usize) {
        let group = document.api_version.split('/').next().unwrap_or_default();
        let is_own =
            OWN_GROUPS.contains(&group) || (group, &*document.kind) == ("autoscaling.x-k8s.io", "CapacityBuffer");
        let is_custom = is_own && !RECORDS.contains(&&*document.kind);
        let (custom, converted, reading) = Default::default();
        let mut subject = Subject { file, document, position, custom, converted, reading };
        if subject.document.kind.is_empty() {
            // Without either field, it is some other program's file.
            return self.findings.extend(is_own.then(|| subject.locate(Rule::Schema, &Fault::new("kind", "missing"))));
        }
        self.count += 1;
        match is_custom.then(|| subject.document.value()).transpose() {
            Ok(custom) => subject.custom = custom,
            Err(fault) => return self.findings.push(subject.locate(Rule::Schema, &fault)),
        }
        self.all.push(subject);
    }

    /// Replaces each subject of an older API with what it becomes.
    fn convert(&mut self, identity: &Identity) {
        let concerned = self.all.iter().filter(|it| convert::concerns(&it.document.api_version, &it.document.kind));
        let (subjects, originals): (Vec<_>, Vec<_>) =
            concerned.filter_map(|it| Some((it, Original { file: it.file, object: it.custom.as_ref()? }))).unzip();
        let conversion = convert::convert(&originals, identity);
        let mut outcomes: BTreeMap<usize, Vec<Converted>> = BTreeMap::new();
        for (origin, fault) in conversion.failures {
            self.findings.push(subjects[origin].locate(Rule::Schema, &fault));
            outcomes.insert(subjects[origin].position, Vec::new());
        }
        for converted in conversion.objects {
            outcomes.entry(subjects[converted.origin].position).or_default().push(converted);
        }
        for subject in std::mem::take(&mut self.all) {
            match outcomes.remove(&subject.position) {
                None => self.all.push(subject),
                Some(objects) => self.all.extend(objects.into_iter().map(|converted| Subject {
                    custom: Some(converted.object.clone()),
                    converted: Some(converted),
                    document: subject.document.clone(),
                    reading: Reading::default(),
                    ..subject
                })),
            }
        }
    }
}

impl Subject<'_> {
    /// Its kind in v1.
    pub(crate) fn kind(&self) -> &str {
        self.custom.as_ref().and_then(|object| object["kind"].as_str()).unwrap_or(&self.document.kind)
    }

    /// The value of a custom resource at a JSON pointer, or null.
    pub(crate) fn at(&self, pointer: &str) -> &Value {
        self.custom.as_ref().and_then(|object| object.pointer(pointer)).unwrap_or(&Value::Null)
    }

    /// A finding on a field of the v1 object, unless the object asks to be spared it.
    pub(crate) fn finding(&self, rule: Rule, field: impl Display, message: impl Display) -> Option<Finding> {
        let fault = Fault::new(field, message);
        self.as_written(rule, &self.converted.as_ref().map_or_else(|| fault.clone(), |it| it.trace(fault.clone())))
    }

    /// A finding on a field of the document.
    pub(crate) fn as_written(&self, rule: Rule, fault: &Fault) -> Option<Finding> {
        (!self.ignores(rule)).then(|| self.locate(rule, fault))
    }

    /// A finding that the object cannot ask to be spared.
    pub(crate) fn locate(&self, rule: Rule, fault: &Fault) -> Finding {
        Finding {
            object: self.document.describe(),
            field: fault.field().into(),
            ..Finding::in_file(self.file, self.document.line_of(fault.field()), rule, fault.cause())
        }
    }

    fn ignores(&self, rule: Rule) -> bool {
        let lists = |object: Value| {
            let listed = object["metadata"]["annotations"][IGNORE].as_str().unwrap_or_default();
            listed.split([',', ' ']).any(|name| name == rule.name())
        };
        self.document.json.contains(IGNORE) && self.document.value().is_ok_and(lists)
    }

    fn decode(&self, decoder: &mut Decoder) -> Reading {
        let Some(Converted { object, .. }) = &self.converted else { return self.document.read(decoder) };
        let text = |field: &str| object[field].as_str().unwrap_or_default().to_owned();
        Document { api_version: text("apiVersion"), kind: text("kind"), json: &object.to_string(), line: 1 }
            .read(decoder)
    }
}
