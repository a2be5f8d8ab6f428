//! The building blocks of the wire types: JSON as kubectl writes it and as people type it, borrowed from the input.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;
use tenon_model::Timestamp;

use crate::error::{At, Fault};

/// Where a manifest without a namespace goes.
pub(crate) const DEFAULT_NAMESPACE: &str = "default";
/// No schema nests further, and each level parses all that lies within it.
pub(crate) const DEEPEST_FIELD: usize = 16;

/// Declares JSON objects with camelCase keys, in which a field that is absent or null has its default.
///
/// A derived `Deserialize` would also fill a struct from a list, by position, and so misread a stray `-` in YAML.
macro_rules! objects {
    ($($(#[$doc:meta])* $vis:vis struct $name:ident<'a> { $($(#[$attr:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Default, Hash, serde::Deserialize)]
        #[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
        $vis struct $name<'a> {
            $($(#[$attr])* #[serde(deserialize_with = "crate::wire::null_as_default")] $vis $field: $type,)+
        }

        impl<'de: 'a, 'a> serde::Deserialize<'de> for $name<'a> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fields;
                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $name<'de>;
                    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                        formatter.write_str("an object")
                    }
                    fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                        $name::deserialize(serde::de::value::MapAccessDeserializer::new(map))
                    }
                }
                deserializer.deserialize_map(Fields)
            }
        }
    )+};
}
pub(crate) use objects;

objects! {
    /// Any object, read only for its name.
    pub(crate) struct Named<'a> {
        metadata: Identity<'a>,
    }

    pub(crate) struct Identity<'a> {
        name: Text<'a>,
        generate_name: Text<'a>,
        namespace: Text<'a>,
        uid: Text<'a>,
    }
}

pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(d: D) -> Result<T, D::Error> {
    Option::deserialize(d).map(Option::unwrap_or_default)
}

/// Parses JSON. A fault's field is found from its position: a tracking deserializer would compile every type twice.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| locate(json, &error))
}

fn locate(json: &str, error: &serde_json::Error) -> Fault {
    let line_start: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    // The parser stops at the start of a list or object that it refuses, and at the end of any other value.
    let holds_error =
        |part: &str| (offset(json, part)..=offset(json, part) + part.len()).contains(&(line_start + error.column()));
    let (mut path, mut value) = (String::new(), json);
    for _ in 0..DEEPEST_FIELD {
        let Some((step, part)) = parts(value).into_iter().find(|(_, part)| holds_error(part)) else { break };
        (path, value) = (path + &step, part);
    }
    Fault::new(path.strip_prefix('.').unwrap_or(&path), cause_of(error))
}

/// The values within a list or object, each with the step to it, such as `[0]` or `.spec`.
pub(crate) fn parts(json: &str) -> Vec<(String, &str)> {
    let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let items = items.into_iter().enumerate().map(|(at, item)| (format!("[{at}]"), item.get()));
    items.chain(fields.into_iter().map(|(key, value)| (format!(".{key}"), value.get()))).collect()
}

/// Where a slice of a text begins in it.
pub(crate) fn offset(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// A JSON error in plain words, without its position.
pub(crate) fn cause_of(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    match message.rsplit_once("expected ") {
        Some((found, "i32" | "i64")) => format!("{found}expected a whole number"),
        Some((found, "u32")) => format!("{found}expected a whole number from 0"),
        Some((found, "u16")) => format!("{found}expected a port number"),
        _ => message.to_owned(),
    }
}

/// Converts each item of the list `field`.
pub(crate) fn each<'i, T, U>(
    field: &str,
    items: &'i [T],
    mut convert: impl FnMut(&'i T) -> Result<U, Fault>,
) -> Result<Vec<U>, Fault> {
    items.iter().enumerate().map(|(index, item)| convert(item).at(format_args!("{field}[{index}]"))).collect()
}

/// A part that is parsed later, or never if its like has been converted before.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Raw<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Raw<'a> {
    pub(crate) fn json(self) -> Option<&'a str> {
        self.0.map(RawValue::get)
    }

    pub(crate) fn parse<T: Deserialize<'a> + Default>(self) -> Result<T, Fault> {
        self.json().map_or_else(|| Ok(T::default()), parse)
    }
}

impl Hash for Raw<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.json().hash(state);
    }
}

pub(crate) type TextMap<'a> = BTreeMap<Text<'a>, Text<'a>>;

/// A string. An unquoted integer or boolean counts as its spelling, and null as empty.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Text<'a>(Cow<'a, str>);

/// A number in a string or bare, fractions included.
#[derive(Default, Hash)]
pub(crate) struct Number<'a>(Text<'a>);

impl Text<'_> {
    /// The text, unless it is empty.
    pub(crate) fn given(&self) -> Option<&str> {
        Some(&**self).filter(|text| !text.is_empty())
    }

    pub(crate) fn or<'s>(&'s self, default: &'s str) -> &'s str {
        self.given().unwrap_or(default)
    }

    pub(crate) fn required(&self) -> Result<&str, Fault> {
        self.given().ok_or_else(|| Fault::because("missing"))
    }

    /// The value of the option that the text names.
    pub(crate) fn one_of<T: Copy>(&self, options: &[(&str, T)]) -> Result<T, Fault> {
        let found = options.iter().find(|(name, _)| *name == &**self);
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<&str> = options.iter().map(|(name, _)| *name).filter(|name| !name.is_empty()).collect();
            let problem = self.given().map_or("missing; must be".to_owned(), |text| format!("{text:?} is not"));
            Fault::because(format_args!("{problem} one of {}", names.join(", ")))
        })
    }

    pub(crate) fn time(&self) -> Result<Option<Timestamp>, Fault> {
        let refuse = |_| Fault::because(format_args!("{:?} is not a time such as 2026-01-05T09:00:00Z", &**self));
        self.given().map(|text| text.parse().map_err(refuse)).transpose()
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> Deref for Number<'a> {
    type Target = Text<'a>;

    fn deref(&self) -> &Text<'a> {
        &self.0
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar { fractions: false }).map(Text)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Number<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar { fractions: true }).map(|text| Number(Text(text)))
    }
}

struct Scalar {
    fractions: bool,
}

impl<'de> Visitor<'de> for Scalar {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.fractions { "a number or string" } else { "a string" })
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self::Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self::Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self::Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        // The parser has entered the list, and would seem to have stopped at its first item.
        IgnoredAny.visit_seq(items)?;
        Err(A::Error::invalid_type(Unexpected::Seq, &self))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self::Value, E> {
        // The spelling is lost by now: 1.10 and 1.1 are one number, but two label values.
        if self.fractions {
            Ok(value.to_string().into())
        } else {
            Err(E::custom(format_args!("the number {value} stands where a string belongs; put it in quotes")))
        }
    }
}
