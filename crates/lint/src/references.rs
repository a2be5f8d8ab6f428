//! What objects say of each other: names that lead nowhere, and names used twice.

use std::collections::{BTreeMap, BTreeSet};

use crate::spelling::suggestion;
use crate::subject::Subject;
use crate::{Finding, Rule};

pub(crate) fn check(subjects: &[Subject]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut names: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    // Another file may be another cluster's.
    let mut lines = BTreeMap::new();
    for subject in subjects {
        let Some(name) = subject.at("/metadata/name").as_str() else { continue };
        names.entry(subject.kind()).or_default().insert(name);
        let namespace = subject.at("/metadata/namespace").as_str().filter(|_| subject.kind() == "CapacityBuffer");
        if let Some(line) = lines.insert((subject.file, subject.kind(), namespace, name), subject.document.line) {
            let message = format!("replaces the {} of this name at line {line}", subject.kind());
            findings.extend(subject.finding(Rule::Duplicate, "metadata.name", message));
        }
    }
    for subject in subjects {
        for (field, kind, name) in references(subject) {
            // An input without any object of the kind was not meant to hold this one.
            if let Some(known) = names.get(kind).filter(|known| !known.contains(name)) {
                let message = format!("the input has no {kind} {name}{}", suggestion(name, known.iter().copied()));
                findings.extend(subject.finding(Rule::MissingReference, field, message));
            }
        }
    }
    findings
}

/// The field, kind and name of each reference.
fn references<'s>(subject: &'s Subject) -> Vec<(String, &'s str, &'s str)> {
    let class = subject.at("/spec/template/spec/nodeClassRef");
    let class = class["kind"].as_str().zip(class["name"].as_str());
    let class = class.map(|(kind, name)| ("spec.template.spec.nodeClassRef.name".to_owned(), kind, name));
    let pools = subject.at("/spec/nodePools").as_array().into_iter().flatten().enumerate();
    pools
        .filter_map(|(at, name)| Some((format!("spec.nodePools[{at}]"), "NodePool", name.as_str()?)))
        .chain(class)
        .collect()
}
