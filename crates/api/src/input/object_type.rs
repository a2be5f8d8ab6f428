//! An object's `apiVersion` and `kind`, read without the rest of it.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::wire::Text;

/// What an object says that it is.
#[derive(Default)]
pub(super) struct Type<'a> {
    pub(super) api_version: Text<'a>,
    pub(super) kind: Text<'a>,
}

impl<'a> Type<'a> {
    /// Reads no further than needed, which in kubectl's output is two fields.
    pub(super) fn of(json: &'a str) -> Self {
        let mut found = Self::default();
        // Stopping early counts as an error. A real one leaves the kind empty, or shows when the object is parsed.
        let _ = serde_json::Deserializer::from_str(json).deserialize_map(&mut found);
        found
    }
}

impl<'a> Visitor<'a> for &mut Type<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        while self.api_version.is_empty() || self.kind.is_empty() {
            match fields.next_key::<Text>()?.as_deref() {
                Some("apiVersion") => self.api_version = fields.next_value()?,
                Some("kind") => self.kind = fields.next_value()?,
                Some(_) => drop(fields.next_value::<IgnoredAny>()?),
                None => break,
            }
        }
        Ok(())
    }
}
