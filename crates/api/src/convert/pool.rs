//! A v1beta1 NodePool, and what it shares with a Provisioner.

use serde_json::{Value, json};

use super::fields::{Fields, quote, quote_number};
use super::{CLASS, Draft, NODE_TEMPLATE};
use crate::error::{At, Fault};

const AWS_GROUP: &str = "karpenter.k8s.aws";
const DO_NOT_CONSOLIDATE: &str = "karpenter.sh/do-not-consolidate";
const STRINGS: [&str; 6] = [
    "template.metadata.labels.*",
    "template.metadata.annotations.*",
    "template.spec.requirements.*.values.*",
    "template.spec.taints.*.value",
    "template.spec.startupTaints.*.value",
    "disruption.budgets.*.nodes",
];

pub(super) const FORCEFUL_EXPIRY: &str = "expiry is forceful in v1: an expired node is drained at once, outside the \
    budgets and before a replacement is ready. Never turns it off";

/// The parts of a v1 NodePool's spec.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) spec: Fields,
    pub(super) template: Fields,
    pub(super) node_metadata: Fields,
    pub(super) node: Fields,
    pub(super) disruption: Fields,
}

pub(super) fn convert(mut spec: Fields, draft: &mut Draft) -> Result<(), Fault> {
    let mut disruption = spec.take_fields("disruption").at("spec")?;
    let mut template = spec.take_fields("template").at("spec")?;
    let node_metadata = template.take_fields("metadata").at("spec.template")?;
    let mut node = template.take_fields("spec").at("spec.template")?;

    let class = node.take_fields("nodeClassRef").at("spec.template.spec")?;
    node.set("nodeClassRef", class_ref(class).at("spec.template.spec.nodeClassRef")?);
    draft.kubelet = Some(("spec.template.spec.kubelet", node.take_fields("kubelet").at("spec.template.spec")?));
    // The schema allowed it only empty.
    node.0.retain(|name, value| name != "resources" || *value != json!({}));

    let expire_after = disruption.take("expireAfter").unwrap_or_else(|| {
        draft.note("spec.disruption.expireAfter", "the default of 720h is written out");
        "720h".into()
    });
    if expire_after != "Never" {
        draft.note("spec.disruption.expireAfter", FORCEFUL_EXPIRY);
    }
    node.set("expireAfter", expire_after);
    draft.moved("spec.template.spec.expireAfter", "spec.disruption.expireAfter");
    consolidation(&mut disruption, draft).at("spec.disruption")?;
    if !disruption.has("budgets") {
        draft.note("spec.disruption.budgets", "the default of 10% is written out; before v0.34 there was no budget");
    }
    Parts { spec, template, node_metadata, node, disruption }.assemble("spec.template.metadata", draft);
    Ok(())
}

fn consolidation(disruption: &mut Fields, draft: &mut Draft) -> Result<(), Fault> {
    let policy = disruption.take_text("consolidationPolicy")?;
    match policy.as_deref().unwrap_or("WhenUnderutilized") {
        "WhenUnderutilized" => {
            disruption.set("consolidationPolicy", "WhenEmptyOrUnderutilized");
            let text = match disruption.0.get("consolidateAfter").and_then(Value::as_str) {
                None => "WhenUnderutilized is WhenEmptyOrUnderutilized with consolidateAfter: 0s in v1",
                Some("Never") => "WhenUnderutilized is WhenEmptyOrUnderutilized in v1; Never still turns it off",
                Some(_) => "WhenUnderutilized is WhenEmptyOrUnderutilized in v1, where consolidateAfter now delays it",
            };
            draft.note("spec.disruption.consolidationPolicy", text);
        }
        "WhenEmpty" if !disruption.has("consolidateAfter") => {
            return Err(Fault::new("consolidateAfter", "missing, though the policy is WhenEmpty"));
        }
        other => disruption.set("consolidationPolicy", other),
    }
    disruption.0.entry("consolidateAfter").or_insert("0s".into());
    Ok(())
}

/// v1 requires the group and kind, where the older versions assumed the provider's own.
pub(super) fn class_ref(mut class: Fields) -> Result<Fields, Fault> {
    if !class.has("name") {
        return Err(Fault::new("name", "missing"));
    }
    let api_version = class.take_text("apiVersion")?;
    let group = api_version.as_deref().and_then(|text| text.split('/').next()).unwrap_or(AWS_GROUP);
    class.0.entry("group").or_insert(group.into());
    let kind = class.take_text("kind")?.filter(|kind| kind != NODE_TEMPLATE.1);
    class.set("kind", kind.as_deref().unwrap_or(CLASS.1));
    class.mend(&["name"], quote);
    Ok(class)
}

impl Parts {
    /// `metadata` is the original's field that holds the nodes' annotations.
    pub(super) fn assemble(self, metadata: &str, draft: &mut Draft) {
        let Self { mut spec, mut template, mut node_metadata, mut node, mut disruption } = self;
        if let Some(Value::Object(annotations)) = node_metadata.0.get_mut("annotations")
            && let Some(value) = annotations.remove(DO_NOT_CONSOLIDATE)
        {
            annotations.entry(tenon_model::keys::DO_NOT_DISRUPT).or_insert(value);
            let text = "becomes karpenter.sh/do-not-disrupt, which also holds a drifted node";
            draft.note(format_args!("{metadata}.annotations.{DO_NOT_CONSOLIDATE}"), text);
        }
        node.0.entry("requirements").or_insert(json!([]));
        disruption.0.entry("budgets").or_insert(json!([{"nodes": "10%"}]));
        template.set_unless_empty("metadata", node_metadata);
        template.set("spec", node);
        spec.set("template", template);
        spec.set("disruption", disruption);
        spec.mend(&STRINGS, quote);
        spec.mend(&["limits.*"], quote_number);
        draft.set_spec(spec);
    }
}
