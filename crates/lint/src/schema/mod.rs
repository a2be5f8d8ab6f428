//! Holds objects to the OpenAPI schemas of their definitions, as the API server does. CEL rules are not evaluated.

mod hints;

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use tenon_api::Fault;

use crate::spelling::{listed, suggestion};

/// The schemas of some custom resources, by `apiVersion` and `kind`.
#[derive(Debug)]
pub struct Schemas(BTreeMap<(String, String), Schema>);

/// What is wrong with an object.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) plain: Vec<Fault>,
    /// Strings that miss a pattern, which a decoder may put in better words.
    pub(crate) patterns: Vec<Fault>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    r#type: String,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Box<Schema>>,
    items: Option<Box<Schema>>,
    required: Vec<String>,
    default: Value,
    r#enum: Vec<Value>,
    #[serde(deserialize_with = "pattern")]
    pattern: Option<Regex>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    #[serde(alias = "minItems", alias = "minProperties")]
    min_length: usize,
    #[serde(alias = "maxItems", alias = "maxProperties")]
    max_length: Option<usize>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
}

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}

impl Schemas {
    /// Reads the schemas from a YAML stream of CustomResourceDefinitions.
    pub fn parse(yaml: &str) -> serde_json::Result<Self> {
        let definitions: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(serde::de::Error::custom)?;
        let mut schemas = BTreeMap::new();
        for spec in definitions.iter().map(|definition| &definition["spec"]) {
            for version in spec["versions"].as_array().into_iter().flatten() {
                let mut schema = Schema::deserialize(&version["schema"]["openAPIV3Schema"])?;
                schema.properties.extend(common_fields()?);
                schema.required.push("metadata".into());
                let api_version =
                    format!("{}/{}", String::deserialize(&spec["group"])?, String::deserialize(&version["name"])?);
                schemas.insert((api_version, String::deserialize(&spec["names"]["kind"])?), schema);
            }
        }
        Ok(Self(schemas))
    }

    /// `None` if its kind has no schema here.
    pub(crate) fn check(&self, object: &Value) -> Option<Faults> {
        let text = |field: &str| object[field].as_str().map(str::to_owned);
        let mut faults = Faults::default();
        self.0.get(&(text("apiVersion")?, text("kind")?))?.check(object, "", &mut faults);
        Some(faults)
    }
}

/// What the API server knows of every object. It drops the status of one that is applied.
fn common_fields() -> serde_json::Result<BTreeMap<String, Schema>> {
    let any = json!({"x-kubernetes-preserve-unknown-fields": true});
    let label = json!({"type": "string", "maxLength": 63, "pattern": r"^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$"});
    let name = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
    let mut metadata = json!({
        "name": {"type": "string", "maxLength": 253, "pattern": name},
        "labels": {"type": "object", "additionalProperties": label},
        "annotations": {"type": "object", "additionalProperties": {"type": "string"}},
    });
    let others = "namespace generateName uid resourceVersion generation selfLink creationTimestamp deletionTimestamp \
                  deletionGracePeriodSeconds ownerReferences finalizers managedFields";
    others.split_whitespace().for_each(|field| metadata[field] = any.clone());
    let metadata = json!({"type": "object", "properties": metadata});
    serde_json::from_value(json!({"apiVersion": any, "kind": any, "status": any, "metadata": metadata}))
}

pub(crate) fn path_to(parent: &str, field: &str) -> String {
    if parent.is_empty() { field.to_owned() } else { format!("{parent}.{field}") }
}

impl Schema {
    fn check(&self, value: &Value, path: &str, faults: &mut Faults) {
        if let Some(cause) = self.wrong_type(value).or_else(|| self.wrong_value(value, path)) {
            return faults.plain.push(Fault::new(path, cause));
        }
        match value {
            Value::Object(fields) => self.check_fields(fields, path, faults),
            Value::Array(items) => self.check_items(items, path, faults),
            Value::String(text) => {
                let missed = self.pattern.iter().filter(|pattern| !pattern.is_match(text));
                faults
                    .patterns
                    .extend(missed.map(|pattern| Fault::new(path, hints::form(text, path, pattern.as_str()))));
            }
            _ => {}
        }
    }

    fn wrong_type(&self, value: &Value) -> Option<String> {
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let (fits, expected) = match &*self.r#type {
            _ if self.is_int_or_string => (value.is_string() || is_whole, "a whole number or a string"),
            "string" => (value.is_string(), "a string"),
            "integer" => (is_whole, "a whole number"),
            "number" => (value.is_number(), "a number"),
            "boolean" => (value.is_boolean(), "true or false"),
            "array" => (value.is_array(), "a list"),
            "object" => (value.is_object(), "an object"),
            _ => (true, ""),
        };
        let advice = if expected.ends_with("string") { "; put it in quotes" } else { "" };
        (!fits).then(|| match value {
            Value::Bool(_) => format!("expected {expected}, but YAML reads this as the boolean {value}{advice}"),
            Value::Number(_) => format!("expected {expected}, not the number {value}{advice}"),
            Value::String(_) => format!("expected {expected}, not the string {value}"),
            Value::Array(_) => format!("expected {expected}, not a list"),
            Value::Object(_) => format!("expected {expected}, not an object"),
            Value::Null => format!("expected {expected}, but it is empty"),
        })
    }

    fn wrong_value(&self, value: &Value, path: &str) -> Option<String> {
        if !self.r#enum.is_empty() && !self.r#enum.contains(value) {
            let options: Vec<&str> = self.r#enum.iter().filter_map(Value::as_str).collect();
            return Some(format!("{value} is not {}{}", listed(&options, "or"), hints::renamed(path, value)));
        }
        let (length, unit) = match value {
            Value::String(text) => (text.chars().count(), "characters"),
            Value::Array(items) => (items.len(), "entries"),
            Value::Object(fields) => (fields.len(), "entries"),
            _ => {
                let number = value.as_f64()?;
                let low =
                    self.minimum.filter(|least| number < *least).map(|least| format!("{value} is less than {least}"));
                return low
                    .or(self.maximum.filter(|most| number > *most).map(|most| format!("{value} is more than {most}")));
            }
        };
        match self.max_length {
            Some(most) if length > most => Some(format!("{length} {unit}, but at most {most} are allowed")),
            _ if length >= self.min_length => None,
            _ if length == 0 => Some("must not be empty".into()),
            _ => Some(format!("{length} {unit}, but at least {} are needed", self.min_length)),
        }
    }

    /// A null counts as absent, since the API server drops it.
    fn check_fields(&self, fields: &Map<String, Value>, path: &str, faults: &mut Faults) {
        for (name, value) in fields {
            let path = path_to(path, name);
            match self.properties.get(name).or(self.additional_properties.as_deref()) {
                Some(_) if value.is_null() => {}
                Some(schema) => schema.check(value, &path, faults),
                None if self.is_open => {}
                None => {
                    let guess = || suggestion(name, self.properties.keys().map(String::as_str));
                    faults.plain.push(Fault::new(
                        &path,
                        format_args!("unknown field{}", hints::moved(&path).unwrap_or_else(guess)),
                    ));
                }
            }
        }
        let has_default = |name: &str| self.properties.get(name).is_some_and(|schema| !schema.default.is_null());
        let missing =
            self.required.iter().filter(|name| fields.get(*name).is_none_or(Value::is_null) && !has_default(name));
        faults.plain.extend(missing.map(|name| Fault::new(path_to(path, name), "missing")));
    }

    fn check_items(&self, items: &[Value], path: &str, faults: &mut Faults) {
        let mut seen = BTreeSet::new();
        for (at, item) in items.iter().enumerate() {
            let path = format!("{path}[{at}]");
            if self.list_type == "set" && !seen.insert(item.to_string()) {
                faults.plain.push(Fault::new(&path, format_args!("{item} is listed twice")));
            }
            self.items.iter().for_each(|schema| schema.check(item, &path, faults));
        }
    }
}
