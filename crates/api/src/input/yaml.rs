//! YAML to JSON, so that one decoder serves both.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::NonFiniteFloatPolicy;
use serde_saphyr::budget::BudgetBreach;

const MAX_DEPTH: usize = 64;
/// What aliases may add to a file.
const MAX_ALIASED_VALUES: usize = 1_000_000;
const MAX_ALIASED_BYTES: usize = 16 << 20;

/// Rewrites each document of a YAML stream as a line of JSON, with aliases and merge keys expanded.
pub(super) fn to_json(yaml: &str) -> Result<String, String> {
    // The parser's own size limits are meant for configuration files and would refuse a cluster's dump.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_total_scalar_bytes: 2 * yaml.len() + MAX_ALIASED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        // `no`, `007` and `1_0` are label values here, and must keep their spelling.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents: Vec<Json> =
        serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| explain(&error))?;
    Ok(documents.into_iter().map(|document| document.0).reduce(|all, next| all + "\n" + &next).unwrap_or_default())
}

fn explain(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};
    match error {
        AliasError { error, .. } => explain(error),
        Budget { breach: BudgetBreach::Depth { .. }, location } => {
            format!("YAML is nested deeper than the limit of {MAX_DEPTH} at line {}", location.line())
        }
        // The other budgets left in force are those on anchors.
        Budget { location, .. } | AliasReplayLimitExceeded { location, .. } => format!(
            "YAML aliases expand beyond the limit of {MAX_ALIASED_VALUES} values or {} MiB at line {}",
            MAX_ALIASED_BYTES >> 20,
            location.line()
        ),
        _ => format!("not valid YAML: {}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
    }
}

struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Vec::new();
        Append(&mut json).deserialize(deserializer)?;
        String::from_utf8(json).map(Json).map_err(Error::custom)
    }
}

/// Appends one value to a buffer as it is parsed, without building a tree.
struct Append<'a>(&'a mut Vec<u8>);

impl Append<'_> {
    fn scalar<E: Error>(self, value: impl serde::Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Append(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(key) = entries.next_key::<String>()? {
            Append(self.0).scalar(key)?;
            self.0.push(b':');
            entries.next_value_seed(Append(self.0))?;
            self.0.push(b',');
        }
        self.close(b'}');
        Ok(())
    }
}
