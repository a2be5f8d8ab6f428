//! Taking a manifest apart, and mending what YAML does to values without quotes.

use serde_json::{Map, Value};

use crate::error::{At, Fault};

/// Annotations that kubectl or a controller wrote about the old object.
const STALE_ANNOTATIONS: [&str; 3] = ["/last-applied-configuration", "-hash", "-hash-version"];
const OWN_DOMAINS: [&str; 3] = ["kubectl.kubernetes.io/", "karpenter.sh/", "karpenter.k8s.aws/"];

/// The fields of an object, none of which is null at any depth.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Fields(pub(super) Map<String, Value>);

impl Fields {
    pub(super) fn of(mut value: Value) -> Result<Self, Fault> {
        drop_nulls(&mut value);
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(Fault::because("expected an object")),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name)
    }

    /// An absent object is an empty one.
    pub(super) fn take_fields(&mut self, name: &str) -> Result<Self, Fault> {
        self.take(name).map_or(Ok(Self::default()), Self::of).at(name)
    }

    pub(super) fn take_list(&mut self, name: &str) -> Result<Vec<Value>, Fault> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(Fault::new(name, "expected a list")),
        }
    }

    pub(super) fn take_text(&mut self, name: &str) -> Result<Option<String>, Fault> {
        let text = |mut value| {
            quote(&mut value);
            value.as_str().map(str::to_owned).ok_or_else(|| Fault::new(name, "expected a string"))
        };
        self.take(name).map(text).transpose()
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    pub(super) fn set_unless_empty(&mut self, name: &str, fields: Self) {
        if !fields.is_empty() {
            self.set(name, fields);
        }
    }

    /// Moves those of the named fields that are there.
    pub(super) fn hand_over(&mut self, names: &[&str], to: &mut Self) {
        to.0.extend(names.iter().filter_map(|name| self.0.remove_entry(*name)));
    }

    /// Applies `mend` to every value at these paths, in which `*` is any item or field.
    pub(super) fn mend(&mut self, paths: &[&str], mend: fn(&mut Value)) {
        let mut whole = Value::Object(std::mem::take(&mut self.0));
        paths.iter().for_each(|path| visit(&mut whole, path, mend));
        if let Value::Object(fields) = whole {
            self.0 = fields;
        }
    }
}

impl From<Fields> for Value {
    fn from(fields: Fields) -> Self {
        Self::Object(fields.0)
    }
}

/// The name, labels and annotations, without what the cluster added.
pub(super) fn metadata(mut old: Fields) -> Result<Map<String, Value>, Fault> {
    let mut new = Fields::default();
    new.set("name", old.take_text("name")?.ok_or_else(|| Fault::new("name", "missing"))?);
    new.set_unless_empty("labels", old.take_fields("labels")?);
    let mut annotations = old.take_fields("annotations")?;
    annotations.0.retain(|key, _| {
        !(OWN_DOMAINS.iter().any(|own| key.starts_with(own)) && STALE_ANNOTATIONS.iter().any(|end| key.ends_with(end)))
    });
    new.set_unless_empty("annotations", annotations);
    new.mend(&["labels.*", "annotations.*"], quote);
    Ok(new.0)
}

/// Makes a string of a whole number or boolean. A fraction has lost its spelling, and stays to be refused.
pub(super) fn quote(value: &mut Value) {
    if value.is_boolean() || value.is_i64() || value.is_u64() {
        *value = value.to_string().into();
    }
}

/// Makes a string of any number, for a quantity.
pub(super) fn quote_number(value: &mut Value) {
    if value.is_number() {
        *value = value.to_string().into();
    }
}

/// Makes a whole number of a string that holds one.
pub(super) fn unquote_number(value: &mut Value) {
    if let Some(number) = value.as_str().and_then(|text| text.parse::<i64>().ok()) {
        *value = number.into();
    }
}

/// Makes a boolean of the words that kubectl takes for one.
pub(super) fn unquote_boolean(value: &mut Value) {
    match value.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on" | "y") => *value = true.into(),
        Some("false" | "no" | "off" | "n") => *value = false.into(),
        _ => {}
    }
}

fn visit(value: &mut Value, path: &str, mend: fn(&mut Value)) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match (first, value) {
        ("", value) => mend(value),
        ("*", Value::Array(items)) => items.iter_mut().for_each(|item| visit(item, rest, mend)),
        ("*", Value::Object(fields)) => fields.values_mut().for_each(|field| visit(field, rest, mend)),
        (name, value) => value.get_mut(name).into_iter().for_each(|field| visit(field, rest, mend)),
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        _ => {}
    }
}
