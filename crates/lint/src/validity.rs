//! Whether one object is valid: by its schema, its decoder and the rules of the controller that reads it.

use std::collections::BTreeSet;

use serde_json::Value;
use tenon_api::Fault;
use tenon_model::{NodePool, Object, Operator};

use crate::subject::Subject;
use crate::{Finding, Rule, Schemas, placeholder};

/// A pool's name becomes a label's value.
const LONGEST_POOL_NAME: usize = 63;
const AMIS_THAT_FOLLOW_RELEASES: [(&str, &str); 3] =
    [("alias", "@latest"), ("ssmParameter", "/recommended/"), ("ssmParameter", "/latest/")];

pub(crate) fn check(subject: &Subject, schemas: &Schemas) -> Vec<Finding> {
    let on = |rule| move |fault: &Fault| subject.finding(rule, fault.field(), fault.cause());
    let Some(object) = &subject.custom else {
        // Patches and templates leave other kinds incomplete on purpose, so only a warning is safe.
        let is_ours = ["NodePool", "EC2NodeClass", "PodDisruptionBudget"]
            .iter()
            .any(|it| subject.kind().eq_ignore_ascii_case(it));
        let errors = subject.reading.error.iter().filter(|_| is_ours || !subject.document.api_version.is_empty());
        let errors = errors.filter_map(on(if is_ours { Rule::Schema } else { Rule::Ignored }));
        return errors.chain(subject.reading.warnings.iter().filter_map(on(Rule::Ignored))).collect();
    };
    let placeholders = placeholder::find(object);
    let filled_in: BTreeSet<&str> = placeholders.iter().map(Fault::field).collect();
    let faults = faults(subject, schemas);
    let faults = faults.iter().filter(|fault| !filled_in.contains(fault.field()));
    let mut findings: Vec<_> = faults.filter_map(on(Rule::Schema)).collect();
    findings.extend(placeholders.iter().filter_map(on(Rule::Placeholder)));
    findings.extend(gaps(subject));
    findings.extend(moving_amis(object).iter().filter_map(on(Rule::LatestAmi)));
    if subject.kind() == "EC2NodeClass" {
        let remarks = tenon_ec2::remarks(&tenon_ec2::Class::read(object).spec);
        findings.extend(remarks.iter().filter_map(|it| subject.finding(Rule::Ignored, &it.field, &it.cause)));
    }
    if subject.document.is_old() {
        let message =
            format!("{} is not served since Karpenter 1.1; run `tenon convert`", subject.document.api_version);
        findings.extend(subject.as_written(Rule::OldVersion, &Fault::new("apiVersion", message)));
    } else if let Some(converted) = subject.converted.as_ref().filter(|_| subject.kind() == "NodePool") {
        let ignored = |note: &Fault| Fault::new(note.field(), "kubelet settings here are ignored; run `tenon convert`");
        findings.extend(converted.notes.iter().filter_map(|note| subject.as_written(Rule::OldVersion, &ignored(note))));
    }
    findings
}

pub(crate) fn gaps(subject: &Subject) -> impl Iterator<Item = Finding> {
    subject.converted.iter().flat_map(|it| &it.gaps).filter_map(|gap| subject.as_written(Rule::Conversion, gap))
}

/// What is wrong with a custom resource in v1, once for each field.
pub(crate) fn faults(subject: &Subject, schemas: &Schemas) -> Vec<Fault> {
    let Some(object) = &subject.custom else { return Vec::new() };
    let by_schema = schemas.check(object).unwrap_or_default();
    let mut faults = by_schema.plain;
    let mut reported: BTreeSet<String> = faults.iter().map(|fault| without_indexes(fault.field())).collect();
    let mut others: Vec<Fault> = subject.reading.error.iter().chain(&subject.reading.warnings).cloned().collect();
    match &subject.reading.object {
        Some(Object::Pool(pool)) => others.extend(of_pool(pool)),
        Some(Object::NodeClass(class)) => others.extend(tenon_catalog::ignored_in(class)),
        _ => {}
    }
    // These stop at their first fault, and some name no item, so their word on a list that has one adds nothing.
    others.retain(|fault| reported.insert(without_indexes(fault.field())));
    faults.extend(others);
    let exact: BTreeSet<String> = faults.iter().map(|fault| fault.field().to_owned()).collect();
    faults.extend(by_schema.patterns.into_iter().filter(|fault| !exact.contains(fault.field())));
    let is_complete = subject.converted.as_ref().is_none_or(|converted| converted.gaps.is_empty());
    if subject.kind() == "EC2NodeClass" && is_complete {
        let by_provider = tenon_ec2::validate(object).into_iter().map(|it| Fault::new(it.field, it.cause));
        let is_new = |new: &Fault| !faults.iter().any(|old| old.field().starts_with(new.field()));
        faults.extend(by_provider.filter(is_new).collect::<Vec<_>>());
    }
    faults
}

fn without_indexes(field: &str) -> String {
    field.split(['[', ']']).step_by(2).collect()
}

/// The rules that planning can do without, but the API server and the controller insist on.
fn of_pool(pool: &NodePool) -> Vec<Fault> {
    let mut faults = Vec::new();
    if pool.name.len() > LONGEST_POOL_NAME {
        faults.push(Fault::new("metadata.name", format_args!("more than a label's {LONGEST_POOL_NAME} characters")));
    }
    if pool.is_static() {
        faults.extend((pool.weight > 0).then(|| Fault::new("spec.weight", "a pool with replicas takes no weight")));
        let limited = pool.limits.keys().filter(|name| &***name != "nodes");
        faults.extend(
            limited.map(|name| {
                Fault::new(format_args!("spec.limits.{name}"), "a pool with replicas can limit only nodes")
            }),
        );
    }
    for (at, wanted) in pool.requirements.iter().map(|wanted| &wanted.requirement).enumerate() {
        let is_bound = matches!(wanted.operator, Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte);
        if is_bound && wanted.values.iter().any(|value| value.starts_with('-')) {
            faults
                .push(Fault::new(format_args!("spec.template.spec.requirements[{at}].values"), "must not be negative"));
        }
    }
    let mut seen = Vec::new();
    for (list, taints) in [("taints", &pool.taints), ("startupTaints", &pool.startup_taints)] {
        for (at, taint) in taints.iter().enumerate() {
            if seen.contains(&(&taint.key, taint.effect)) {
                faults.push(Fault::new(
                    format_args!("spec.template.spec.{list}[{at}]"),
                    "an earlier taint has this key and effect",
                ));
            }
            seen.push((&taint.key, taint.effect));
        }
    }
    faults
}

fn moving_amis(class: &Value) -> Vec<Fault> {
    let terms = class["spec"]["amiSelectorTerms"].as_array().into_iter().flatten().enumerate();
    let moving = terms.filter_map(|(at, term)| {
        let (field, name) = AMIS_THAT_FOLLOW_RELEASES.iter().find_map(|(field, mark)| {
            // Windows has no other version.
            term[field]
                .as_str()
                .filter(|name| name.contains(mark) && !name.starts_with("windows"))
                .map(|name| (field, name))
        })?;
        let consequence = "so each release replaces the nodes with an image that you have not tried; pin a version";
        Some(Fault::new(
            format_args!("spec.amiSelectorTerms[{at}].{field}"),
            format_args!("{name} follows the newest AMI, {consequence}"),
        ))
    });
    moving.collect()
}
