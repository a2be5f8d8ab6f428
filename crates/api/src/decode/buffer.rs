//! CapacityBuffers, and the templates that give their pods a shape.

use std::sync::Arc;

use tenon_model::{Buffer, BufferSource, BufferSpec, Kind, Pod, PodTemplate};

use super::Interner;
use super::amounts::Amounts;
use super::metadata::Metadata;
use super::workload::Template;
use crate::allow_list;
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, objects};

objects! {
    struct WireBuffer<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        pod_template_ref: Option<Reference<'a>>,
        scalable_ref: Option<Reference<'a>>,
        replicas: Option<u32>,
        percentage: Option<u32>,
        limits: Raw<'a>,
    }

    struct Reference<'a> {
        api_group: Text<'a>,
        kind: Text<'a>,
        name: Text<'a>,
    }

    /// A PodTemplate or a workload.
    struct WireSource<'a> {
        metadata: Metadata<'a>,
        template: Raw<'a>,
        spec: WorkloadSpec<'a>,
    }

    struct WorkloadSpec<'a> {
        replicas: Option<u32>,
        template: Raw<'a>,
    }
}

pub(super) fn buffer(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Buffer, Fault> {
    let WireBuffer { metadata, spec } = wire::parse(json)?;
    let amounts = Amounts::parse(spec.limits).at("spec.limits")?;
    let limits = amounts.in_units().map(|limit| limit.map(|(name, amount)| (interner.name(name), amount)));
    let limits = limits.collect::<Result<_, _>>().at("spec.limits")?;
    let source = spec.source().at("spec")?;
    warnings.extend(allow_list::unknown_spec_fields(Kind::Buffer, json));
    let spec = BufferSpec { source, replicas: spec.replicas, percentage: spec.percentage, limits };
    Ok(Buffer { key: metadata.key(interner)?, spec, ..Buffer::default() })
}

impl Spec<'_> {
    fn source(&self) -> Result<Option<BufferSource>, Fault> {
        let (kind, name) = match (&self.pod_template_ref, &self.scalable_ref) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(Fault::new("scalableRef", "cannot stand beside a podTemplateRef")),
            (Some(_), None) if self.replicas.is_none() && self.limits.json().is_none() => {
                return Err(Fault::new("replicas", "missing; a podTemplateRef needs replicas or limits"));
            }
            (Some(template), None) => ("PodTemplate".to_owned(), template.name.required().at("podTemplateRef.name")?),
            (None, Some(Reference { api_group, kind, name })) => {
                let (group, kind) = (api_group.or("apps"), kind.required().at("scalableRef.kind")?);
                let is_built_in = group == "apps" && kind != "PodTemplate";
                let kind = if is_built_in { kind.to_owned() } else { format!("{kind}.{group}") };
                (kind, name.required().at("scalableRef.name")?)
            }
        };
        Ok(Some(BufferSource { kind: kind.into(), name: name.into() }))
    }
}

pub(super) fn pod_template(
    json: &str,
    interner: &mut Interner,
    warnings: &mut Vec<Fault>,
) -> Result<PodTemplate, Fault> {
    let WireSource { metadata, .. } = wire::parse(json)?;
    let pod = source("PodTemplate", json, interner).map_err(|fault| warnings.push(fault.so("no buffer can use it")));
    Ok(PodTemplate { key: metadata.key(interner)?, pod: pod.ok().map(|(pod, _)| Arc::new(pod)) })
}

/// The template of a PodTemplate or workload, and how many replicas it has.
pub(super) fn source(kind: &str, json: &str, interner: &mut Interner) -> Result<(Pod, u32), Fault> {
    let WireSource { metadata, template, spec } = wire::parse(json)?;
    let (field, template, replicas) = match kind {
        "PodTemplate" => ("template", template, 0),
        _ => ("spec.template", spec.template, spec.replicas.unwrap_or(1)),
    };
    template.json().ok_or_else(|| Fault::new(field, "missing"))?;
    let (key, template) = (metadata.key(interner)?, template.parse::<Template>().at(field)?);
    Ok((template.pod_at(field, kind, &key, interner)?, replicas))
}
