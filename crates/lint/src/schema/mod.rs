//! Holds objects to the OpenAPI schemas of their definitions, as the API server does. CEL rules are not evaluated.

mod hints;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::paths::LocationSegment;
use jsonschema::{Draft, PatternOptions, Validator};
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_api::Fault;

/// The schemas of some custom resources, by `apiVersion` and `kind`. Each is compiled when an object first needs it.
#[derive(Debug)]
pub struct Schemas(BTreeMap<(String, String), (Value, OnceLock<Validator>)>);

/// What is wrong with an object.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) plain: Vec<Fault>,
    /// Strings that miss a pattern or are ruled out, which a decoder may put in better words.
    pub(crate) patterns: Vec<Fault>,
}

impl Schemas {
    /// Reads the schemas from a YAML stream of CustomResourceDefinitions, which must be valid.
    pub fn parse(yaml: &str) -> serde_json::Result<Self> {
        let definitions: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(serde::de::Error::custom)?;
        let mut schemas = BTreeMap::new();
        for spec in definitions.iter().map(|definition| &definition["spec"]) {
            for version in spec["versions"].as_array().into_iter().flatten() {
                let mut schema = version["schema"]["openAPIV3Schema"].clone();
                add_common_fields(&mut schema);
                translate(&mut schema);
                let api_version =
                    format!("{}/{}", String::deserialize(&spec["group"])?, String::deserialize(&version["name"])?);
                schemas.insert((api_version, String::deserialize(&spec["names"]["kind"])?), (schema, OnceLock::new()));
            }
        }
        Ok(Self(schemas))
    }

    /// `None` if its kind has no schema here.
    pub(crate) fn check(&self, object: &Value) -> Option<Faults> {
        let text = |field: &str| object[field].as_str().map(str::to_owned);
        let (schema, validator) = self.0.get(&(text("apiVersion")?, text("kind")?))?;
        let validator = validator.get_or_init(|| {
            // This engine takes linear time, as the API server's does.
            let options = jsonschema::options().with_draft(Draft::Draft7).with_pattern_options(PatternOptions::regex());
            options.should_validate_formats(false).build(schema).expect("a definition's schema is valid")
        });
        let (mut object, mut faults) = (object.clone(), Faults::default());
        drop_nulls(&mut object, schema);
        let mut errors: Vec<_> = validator.iter_errors(&object).collect();
        // A value of the wrong type is also none of the allowed values, which adds nothing.
        errors.sort_by_cached_key(|it| (it.instance_path().to_string(), !matches!(it.kind(), Kind::Type { .. })));
        errors.dedup_by(|it, first| {
            matches!(first.kind(), Kind::Type { .. }) && it.instance_path() == first.instance_path()
        });
        for error in errors {
            let path = error.instance_path().segments().fold(String::new(), |path, segment| match segment {
                LocationSegment::Property(field) => path_to(&path, &field),
                LocationSegment::Index(at) => format!("{path}[{at}]"),
            });
            let broken = error.schema_path().as_str().rsplit_once('/').and_then(|(rules, _)| schema.pointer(rules));
            let is_pattern = matches!(error.kind(), Kind::Pattern { .. } | Kind::Not { .. });
            if is_pattern { &mut faults.patterns } else { &mut faults.plain }.extend(hints::faults(
                &error,
                &path,
                broken.unwrap_or(&Value::Null),
            ));
        }
        Some(faults)
    }
}

/// Adds what the API server knows of every object. It drops the status of one that is applied.
fn add_common_fields(schema: &mut Value) {
    let label = json!({"type": "string", "maxLength": 63, "pattern": r"^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$"});
    let name = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
    let mut metadata = json!({
        "name": {"type": "string", "maxLength": 253, "pattern": name},
        "labels": {"type": "object", "additionalProperties": label},
        "annotations": {"type": "object", "additionalProperties": {"type": "string"}},
    });
    let others = "namespace generateName uid resourceVersion generation selfLink creationTimestamp deletionTimestamp \
                  deletionGracePeriodSeconds ownerReferences finalizers managedFields";
    others.split_whitespace().for_each(|field| metadata[field] = json!({}));
    schema["properties"]["metadata"] = json!({"type": "object", "properties": metadata});
    ["apiVersion", "kind", "status"].into_iter().for_each(|field| schema["properties"][field] = json!({}));
    schema["required"] =
        schema["required"].as_array().into_iter().flatten().cloned().chain(["metadata".into()]).collect();
}

/// Says in JSON Schema what Kubernetes means by its extensions, by defaults and by leaving a field out.
fn translate(schema: &mut Value) {
    let Some(rules) = schema.as_object_mut() else { return };
    let is = |rules: &serde_json::Map<_, _>, key: &str, value: Value| rules.get(key) == Some(&value);
    if is(rules, "x-kubernetes-int-or-string", true.into()) {
        rules.remove("anyOf");
        rules.insert("type".into(), json!(["integer", "string"]));
    }
    if is(rules, "x-kubernetes-list-type", "set".into()) {
        rules.insert("uniqueItems".into(), true.into());
    }
    if is(rules, "type", "object".into()) && !rules.contains_key("x-kubernetes-preserve-unknown-fields") {
        rules.entry("properties").or_insert(json!({}));
        rules.entry("additionalProperties").or_insert(false.into());
    }
    if let Some(Value::Array(mut required)) = rules.remove("required") {
        let default_of = |name: &Value| rules.get("properties")?.get(name.as_str()?)?.get("default");
        required.retain(|name| default_of(name).is_none());
        rules.insert("required".into(), required.into());
    }
    for (keyword, part) in rules {
        match (keyword.as_str(), part) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(translate),
            ("items" | "additionalProperties", part) => translate(part),
            _ => {}
        }
    }
}

/// The API server drops a known field that is null before it validates.
fn drop_nulls(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|name, field| {
            let known = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            drop_nulls(field, known);
            !(known.is_object() && field.is_null())
        }),
        _ => {}
    }
}

pub(crate) fn path_to(parent: &str, field: &str) -> String {
    if parent.is_empty() { field.to_owned() } else { format!("{parent}.{field}") }
}
