//! Reads the template or workload that a buffer names.

use std::sync::Arc;

use serde_json::Value;
use tenon_api::Decoder;
use tenon_model::{Buffer, BufferSource, Kind, Object};

use crate::conditions::Verdict;
use crate::feeds::Feeder;

pub(super) struct Resolved {
    pub(super) buffer: Arc<Buffer>,
    /// The name and generation of its PodTemplate, if it has one.
    pub(super) template: Option<(String, i64)>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    NotFound(BufferSource),
    Invalid(String),
    /// The source may well exist, so what was last read of it still holds.
    Unreachable {
        cause: String,
        is_final: bool,
    },
}

impl Failure {
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable { is_final: false, .. })
    }

    pub(super) fn verdict(&self) -> Verdict {
        match self {
            Self::NotFound(source) => {
                let reason = if &*source.kind == "PodTemplate" { "PodTemplateNotFound" } else { "ScalableRefNotFound" };
                Verdict::no(reason, format!("there is no {source} in this namespace"))
            }
            Self::Invalid(cause) | Self::Unreachable { cause, .. } => Verdict::no("ResolutionFailed", cause),
        }
    }
}

pub(super) async fn resolve(feeder: &Feeder, json: &str) -> Result<Resolved, Failure> {
    let invalid = |error: tenon_api::InputError| Failure::Invalid(error.to_string());
    let Object::Buffer(buffer) = feeder.decoder.decode(Kind::Buffer, json).map_err(invalid)? else {
        unreachable!("a kind decodes to its own objects")
    };
    let source = buffer.spec.usable_source().map_err(Failure::Invalid)?;
    let not_found = || Failure::NotFound(source.clone());
    let found = feeder.client.find(&path(&buffer.key.namespace, source).ok_or_else(not_found)?).await;
    let found = found.map_err(|error| Failure::Unreachable {
        cause: format!("cannot read {source}: {error}"),
        is_final: error.is_final(),
    });
    let json = found?.ok_or_else(not_found)?;
    let (pod, replicas) = Decoder::default().template(&source.kind, &json).map_err(invalid)?;
    let generation = || serde_json::from_str::<Value>(&json).ok()?["metadata"]["generation"].as_i64();
    Ok(Resolved {
        buffer: Arc::new(buffer.resolved(&pod, replicas).map_err(Failure::Invalid)?),
        template: (&*source.kind == "PodTemplate").then(|| (source.name.to_string(), generation().unwrap_or(0))),
    })
}

/// The name is a user's text. One that no object could have must not become part of a URL.
fn path(namespace: &str, BufferSource { kind, name }: &BufferSource) -> Option<String> {
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= 253
        && name.chars().all(|each| each.is_ascii_alphanumeric() || ['-', '.'].contains(&each));
    let group = if &**kind == "PodTemplate" { "api/v1" } else { "apis/apps/v1" };
    is_name.then(|| format!("/{group}/namespaces/{namespace}/{}s/{name}", kind.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_possible_name_is_asked_for() {
        let path = |kind: &str, name: &str| path("shop", &BufferSource { kind: kind.into(), name: name.into() });
        assert_eq!(path("PodTemplate", "a.b-1").unwrap(), "/api/v1/namespaces/shop/podtemplates/a.b-1");
        assert_eq!(path("StatefulSet", "db").unwrap(), "/apis/apps/v1/namespaces/shop/statefulsets/db");
        for name in ["", "..", "web/scale", "web?watch=1", "web%2f", "we b", &"a".repeat(254)] {
            assert_eq!(path("Deployment", name), None, "{name}");
        }
    }
}
