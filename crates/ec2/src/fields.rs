//! Reads the fields of an EC2NodeClass, and names each that cannot be used.
//!
//! The controller refuses a class that has a faulty one. A plan goes on without the field, and warns.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::Problem;

pub(crate) const UNKNOWN: &str = "Tenon does not know this field";
/// Each field that is left out costs another pass. With more such fields, the whole value is left out.
const MOST_LEFT_OUT: usize = 100;

/// The value at `field` without its nulls, and without the parts for which it adds a problem.
pub(crate) fn read<T: DeserializeOwned + Default>(field: &str, mut value: Value, problems: &mut Vec<Problem>) -> T {
    for _ in 0..MOST_LEFT_OUT {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(read) => return read,
            Err(error) => error,
        };
        let path: Vec<&Segment> = error.path().iter().collect();
        if take(&mut value, &path).is_none_or(|taken| !taken.is_null()) {
            let cause = error.inner().to_string();
            let cause = if cause.starts_with("unknown field") { UNKNOWN } else { &cause };
            problems.push(Problem::at(format!("{field}.{}", error.path()).trim_end_matches('.'), cause));
        }
        if path.is_empty() {
            return T::default();
        }
    }
    problems.push(Problem::at(field, format_args!("more than {MOST_LEFT_OUT} of its fields cannot be used")));
    T::default()
}

fn take(value: &mut Value, path: &[&Segment]) -> Option<Value> {
    match (path, value) {
        ([Segment::Map { key }], Value::Object(fields)) => fields.remove(key),
        ([Segment::Seq { index }], Value::Array(items)) => (*index < items.len()).then(|| items.remove(*index)),
        ([Segment::Map { key }, rest @ ..], Value::Object(fields)) => take(fields.get_mut(key)?, rest),
        ([Segment::Seq { index }, rest @ ..], Value::Array(items)) => take(items.get_mut(*index)?, rest),
        (_, whole) => Some(whole.take()),
    }
}

/// A quantity, which people also write as a bare number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a quantity such as 100m or 1Gi")]
pub(crate) enum Quantity {
    Text(String),
    Number(serde_json::Number),
}

impl From<Quantity> for String {
    fn from(quantity: Quantity) -> Self {
        match quantity {
            Quantity::Text(text) => text,
            Quantity::Number(number) => number.to_string(),
        }
    }
}

pub(crate) fn quantity<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Quantity>::deserialize(from)?.map(String::from))
}

/// A whole number, in quotes or not.
pub(crate) fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    quantity(from)?.map(|text| tenon_api::setting::count(text.trim()).map_err(D::Error::custom)).transpose()
}
