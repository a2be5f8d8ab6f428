//! Plain words for what a schema refuses.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;
use tenon_api::Fault;

use super::path_to;
use crate::spelling::{listed, suggestion};

const LABEL_VALUE: &str = "a label value: letters and digits, with -, _ and . between them";
const DURATION: &str = "a duration in whole h, m and s, such as 1h30m";

/// What a pattern asks for, by a part of the field's path. The first that fits counts.
const FORMS: [(&str, &str); 14] = [
    ("metadata.name", "a name: lower-case letters and digits, with - and . between them"),
    ("metadata.labels.", LABEL_VALUE),
    (".value", LABEL_VALUE),
    (".key", "a label key such as team or example.com/team"),
    (".duration", "a duration in whole hours and minutes, such as 8h or 1h30m"),
    ("After", DURATION),
    ("GracePeriod", DURATION),
    ("limits.", "a quantity such as 100 or 400Gi"),
    (".volumeSize", "a whole number of Gi, G, Ti or T, up to 64T"),
    (".priceAdjustment", "a change with its sign, such as \"+0.05\" or \"-10%\""),
    (".alias", "a family and a version, such as al2023@v20260105"),
    ("amiSelectorTerms", "an AMI's ID, such as ami-0abc1234"),
    ("subnetSelectorTerms", "a subnet's ID, such as subnet-0abc1234"),
    ("securityGroupSelectorTerms", "a security group's ID, such as sg-0abc1234"),
];

/// Fields of the older APIs, and others that tend to be put on the wrong level, with their place in v1.
const MOVES: [(&str, &str); 10] = [
    ("spec.template.spec.kubelet", "spec.kubelet of the EC2NodeClass"),
    ("spec.disruption.expireAfter", "spec.template.spec.expireAfter"),
    ("spec.disruption.terminationGracePeriod", "spec.template.spec.terminationGracePeriod"),
    ("spec.template.spec.nodeClassRef.apiVersion", "group, without the version"),
    ("spec.template.spec.labels", "spec.template.metadata.labels"),
    ("spec.template.spec.limits", "spec.limits"),
    ("spec.template.spec.disruption", "spec.disruption"),
    ("spec.requirements", "spec.template.spec.requirements"),
    ("spec.taints", "spec.template.spec.taints"),
    ("spec.budgets", "spec.disruption.budgets"),
];

/// What the validator found at `path`, whose schema is `schema`.
pub(super) fn faults(error: &ValidationError, path: &str, schema: &Value) -> Vec<Fault> {
    let value: &Value = error.instance();
    let (length, unit) = match value {
        Value::String(text) => (text.chars().count(), "characters"),
        Value::Array(items) => (items.len(), "entries"),
        other => (other.as_object().map_or(0, |fields| fields.len()), "entries"),
    };
    let cause = match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            return unexpected.iter().map(|name| unknown(path, name, schema)).collect();
        }
        Kind::Required { property } => {
            return vec![Fault::new(path_to(path, property.as_str().unwrap_or_default()), "missing")];
        }
        Kind::UniqueItems => {
            let (items, mut seen) = (value.as_array().into_iter().flatten().enumerate(), BTreeSet::new());
            let twice = |(at, item)| Fault::new(format_args!("{path}[{at}]"), format_args!("{item} is listed twice"));
            return items.filter(|(_, item)| !seen.insert(item.to_string())).map(twice).collect();
        }
        Kind::Type { .. } => wrong_type(value, &schema["type"]),
        Kind::Enum { options } => {
            let options: Vec<&str> = options.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            let is_old = path.ends_with("consolidationPolicy") && value == "WhenUnderutilized";
            let hint = if is_old { "; v1 renamed it to WhenEmptyOrUnderutilized" } else { "" };
            format!("{value} is not {}{hint}", listed(&options, "or"))
        }
        Kind::Pattern { .. } => match FORMS.iter().find(|(part, _)| path.contains(part)) {
            Some((_, form)) => format!("{value} is not {form}"),
            None => format!("{value} does not match {}", schema["pattern"].as_str().unwrap_or_default()),
        },
        Kind::Not { .. } => format!("{value} is not allowed here"),
        Kind::Minimum { limit } => format!("{value} is less than {limit}"),
        Kind::Maximum { limit } => format!("{value} is more than {limit}"),
        Kind::MaxLength { limit } | Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            format!("{length} {unit}, but at most {limit} are allowed")
        }
        Kind::MinLength { limit } | Kind::MinItems { limit } | Kind::MinProperties { limit } => match length {
            0 => "must not be empty".into(),
            _ => format!("{length} {unit}, but at least {limit} are needed"),
        },
        _ => error.to_string(),
    };
    vec![Fault::new(path, cause)]
}

fn unknown(parent: &str, name: &str, schema: &Value) -> Fault {
    let path = path_to(parent, name);
    let known = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let moved = MOVES.iter().find(|(old, _)| *old == path).map(|(_, place)| format!("; in v1 it is {place}"));
    Fault::new(path, format_args!("unknown field{}", moved.unwrap_or_else(|| suggestion(name, known))))
}

fn wrong_type(value: &Value, wanted: &Value) -> String {
    let expected = match wanted.as_str() {
        Some("string") => "a string",
        Some("integer") => "a whole number",
        Some("number") => "a number",
        Some("boolean") => "true or false",
        Some("array") => "a list",
        Some(_) => "an object",
        None => "a whole number or a string",
    };
    let advice = if expected.ends_with("string") { "; put it in quotes" } else { "" };
    match value {
        Value::Bool(_) => format!("expected {expected}, but YAML reads this as the boolean {value}{advice}"),
        Value::Number(_) => format!("expected {expected}, not the number {value}{advice}"),
        Value::String(_) => format!("expected {expected}, not the string {value}"),
        Value::Array(_) => format!("expected {expected}, not a list"),
        Value::Object(_) => format!("expected {expected}, not an object"),
        Value::Null => format!("expected {expected}, but it is empty"),
    }
}
