//! One entry of a timeline, whatever the format that it came in.

use std::fmt::Display;

use crate::fault::Fault;
use crate::value::is_same_word;

pub(crate) struct Entry {
    pub(crate) line: u64,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    pub(crate) line: u64,
    pub(crate) name: String,
    /// Its value, which is empty for a null.
    pub(crate) text: String,
}

impl Entry {
    /// Refuses any field but these, and any that is given twice.
    pub(crate) fn only(&self, kind: &str, known: &[&str]) -> Result<(), Fault> {
        for (index, field) in self.fields.iter().enumerate() {
            let refuse = |cause| Err(Fault::new(field.line, &field.name, cause));
            if !known.iter().any(|name| is_same_word(name, &field.name)) {
                return refuse(format!("not a field of the kind {kind}, which has {}", known.join(", ")));
            }
            if self.fields[..index].iter().any(|earlier| is_same_word(&earlier.name, &field.name)) {
                return refuse("is given twice".to_owned());
            }
        }
        Ok(())
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.field(name).map(|field| &*field.text).filter(|text| !text.is_empty())
    }

    pub(crate) fn is_blank(&self, name: &str) -> bool {
        self.field(name).is_some_and(|field| field.text.is_empty())
    }

    pub(crate) fn optional<'e, T, E: Display>(
        &'e self,
        name: &str,
        parse: impl FnOnce(&'e str) -> Result<T, E>,
    ) -> Result<Option<T>, Fault> {
        self.text(name).map(parse).transpose().map_err(|cause| self.fault(name, cause))
    }

    pub(crate) fn required<'e, T, E: Display>(
        &'e self,
        name: &str,
        parse: impl FnOnce(&'e str) -> Result<T, E>,
    ) -> Result<T, Fault> {
        self.optional(name, parse)?.ok_or_else(|| self.fault(name, "missing"))
    }

    /// Refuses the first of these fields that is given.
    pub(crate) fn without(&self, names: &[&str], cause: &str) -> Result<(), Fault> {
        names.iter().find(|name| self.text(name).is_some()).map_or(Ok(()), |name| Err(self.fault(name, cause)))
    }

    pub(crate) fn fault(&self, name: &str, cause: impl Display) -> Fault {
        Fault::new(self.field(name).map_or(self.line, |field| field.line), name, cause)
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| is_same_word(&field.name, name))
    }
}
