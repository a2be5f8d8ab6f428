//! Keys in workloads that do not do what they seem to.

use std::collections::BTreeSet;

use serde_json::Value;
use tenon_model::{Object, keys};

use crate::schema::path_to;
use crate::subject::Subject;
use crate::{Finding, Rule};

const CONTROLLERS: [&str; 7] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Rollout"];
/// Old keys, each with the key that replaced it.
const OLD_KEYS: [(&str, &str); 4] = [
    ("karpenter.sh/do-not-evict", keys::DO_NOT_DISRUPT),
    ("karpenter.sh/do-not-consolidate", keys::DO_NOT_DISRUPT),
    ("karpenter.sh/provisioner-name", keys::NODE_POOL),
    ("karpenter.sh/disruption", keys::DISRUPTED),
];

pub(crate) fn check(subjects: &[Subject]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut owners = BTreeSet::new();
    for subject in subjects {
        let kind = subject.kind();
        let is_concerned = match &subject.reading.object {
            // One pod speaks for its siblings.
            Some(Object::Pod(pod)) => pod.owner.as_ref().is_none_or(|owner| owners.insert((&pod.key.namespace, owner))),
            _ => kind == "NodePool" || CONTROLLERS.contains(&kind),
        };
        let object =
            (is_concerned && subject.document.json.contains("karpenter.sh/")).then(|| subject.document.value());
        let Some(Ok(object)) = object else { continue };
        if kind != "Pod" {
            findings.extend(misplaced(subject, &object));
        }
        if !subject.document.is_old() {
            let mut found = Vec::new();
            old_keys(&object["spec"], "spec", &mut found);
            old_keys(&object["metadata"]["annotations"], "metadata.annotations", &mut found);
            findings
                .extend(found.into_iter().filter_map(|(field, message)| subject.finding(Rule::OldKey, field, message)));
        }
    }
    findings
}

fn misplaced(subject: &Subject, object: &Value) -> Option<Finding> {
    let protects = |object: &Value| !object["metadata"]["annotations"][keys::DO_NOT_DISRUPT].is_null();
    let (template, place) = match subject.kind() {
        "CronJob" => (&object["spec"]["jobTemplate"]["spec"]["template"], "spec.jobTemplate.spec.template"),
        _ => (&object["spec"]["template"], "spec.template"),
    };
    let is_label = |object: &Value| !object["metadata"]["labels"][keys::DO_NOT_DISRUPT].is_null();
    let field = match (protects(object), is_label(template)) {
        _ if protects(template) => return None,
        (true, _) => "metadata.annotations".to_owned(),
        (_, true) => format!("{place}.metadata.labels"),
        _ => return None,
    };
    let message = format!("protects nothing here; it belongs in {place}.metadata.annotations");
    subject.finding(Rule::MisplacedAnnotation, path_to(&field, keys::DO_NOT_DISRUPT), message)
}

/// Finds old keys as the keys of maps, and as the `key` of selectors and tolerations.
fn old_keys(value: &Value, path: &str, found: &mut Vec<(String, String)>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| old_keys(item, &format!("{path}[{at}]"), found));
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let path = path_to(path, name);
                let is_here = |old: &str| name == old || (["key", "topologyKey"].contains(&&**name) && field == old);
                match OLD_KEYS.iter().find(|(old, _)| is_here(old)) {
                    Some((_, keys::DO_NOT_DISRUPT)) if fields.contains_key(keys::DO_NOT_DISRUPT) => {}
                    Some((old, new)) => found.push((path, format!("{old} means nothing in v1; use {new}"))),
                    None => old_keys(field, &path, found),
                }
            }
        }
        _ => {}
    }
}
