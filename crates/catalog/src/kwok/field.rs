//! A JSON value that knows its path, with keys in any case, as Go reads them.

use serde_json::{Map, Value};
use tenon_api::Fault;

/// An absent field is null.
pub(super) struct Field<'a> {
    pub value: &'a Value,
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    pub fn get(&self, key: &str) -> Result<Field<'a>, Fault> {
        let mut spellings = self.object()?.iter().filter(|(known, _)| known.eq_ignore_ascii_case(key));
        match (spellings.next(), spellings.next()) {
            (Some((first, _)), Some((second, _))) => Err(self.fault(format!("has both {first:?} and {second:?}"))),
            (Some((written, value)), None) => Ok(self.child(written, value)),
            (None, _) => Ok(self.child(key, &Value::Null)),
        }
    }

    pub fn optional(self) -> Option<Self> {
        (!self.value.is_null()).then_some(self)
    }

    pub fn entries(&self) -> Result<impl Iterator<Item = (&'a str, Field<'a>)>, Fault> {
        Ok(self.object()?.iter().map(|(key, value)| (key.as_str(), self.child(key, value))))
    }

    pub fn items(&self) -> Result<Vec<Field<'a>>, Fault> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().enumerate().map(|(at, value)| Field { value, path: format!("{}[{at}]", self.path) }).collect())
    }

    pub fn text(&self) -> Result<&'a str, Fault> {
        self.value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| self.expected("a string that is not empty"))
    }

    pub fn texts(&self) -> Result<Vec<&'a str>, Fault> {
        if self.value.is_null() { Ok(Vec::new()) } else { self.items()?.iter().map(Field::text).collect() }
    }

    pub fn expected(&self, what: &str) -> Fault {
        self.fault(match self.value {
            Value::Null => format!("is missing; expected {what}"),
            Value::Array(_) => format!("expected {what}, found a list"),
            Value::Object(_) => format!("expected {what}, found an object"),
            scalar => format!("expected {what}, found {:.60}", scalar.to_string()),
        })
    }

    pub fn fault(&self, cause: impl ToString) -> Fault {
        Fault::new(&self.path, cause.to_string())
    }

    fn object(&self) -> Result<&'a Map<String, Value>, Fault> {
        self.value.as_object().ok_or_else(|| self.expected("an object"))
    }

    fn child(&self, key: &str, value: &'a Value) -> Field<'a> {
        let dot = if self.path.is_empty() { "" } else { "." };
        Field { value, path: format!("{}{dot}{}", self.path, key.escape_debug()) }
    }
}
