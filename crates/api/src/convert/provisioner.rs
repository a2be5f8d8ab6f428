//! A v1alpha5 Provisioner.

use serde_json::{Map, Value, json};
use tenon_model::{SignedDuration, keys};

use super::fields::{Fields, unquote_boolean};
use super::pool::{FORCEFUL_EXPIRY, Parts, class_ref};
use super::{CLASS, Draft, Identity, NODE_TEMPLATE, OLD_CLASS, Original, class, name_of, type_of};
use crate::error::{At, Fault};
use crate::format_duration;

const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
const TYPE_KEYS: &[&str] = &[keys::INSTANCE_TYPE, FAMILY, CATEGORY, GENERATION];

/// What the AWS provider's webhook added to a Provisioner that had no requirement on any of the first keys.
const DEFAULTS: [(&[&str], &str, &str, &[&str]); 5] = [
    (&[keys::OS], keys::OS, "In", &["linux"]),
    (&[keys::ARCH], keys::ARCH, "In", &["amd64"]),
    (&[keys::CAPACITY_TYPE], keys::CAPACITY_TYPE, "In", &["on-demand"]),
    (TYPE_KEYS, CATEGORY, "In", &["c", "m", "r"]),
    (TYPE_KEYS, GENERATION, "Gt", &["2"]),
];

const MOVES: [(&str, &str); 4] = [
    ("spec.template.spec.nodeClassRef", "spec.providerRef"),
    ("spec.template.spec", "spec"),
    ("spec.template.metadata", "spec"),
    ("spec.limits", "spec.limits.resources"),
];

const NOTES: [(&str, &str); 3] = [
    ("", "v1 paces disruption with budgets, which v1alpha5 lacked; its default of 10% of the nodes is written out"),
    ("", "drift was off by default and is always on in v1: nodes are replaced when their pool, class or AMI changes"),
    (
        "",
        "nodes are labelled karpenter.sh/nodepool, not karpenter.sh/provisioner-name, and pods need \
         karpenter.sh/do-not-disrupt for karpenter.sh/do-not-evict; `tenon check` finds the old keys in workloads",
    ),
];

/// The NodePool and, for an inline provider, its node class.
pub(super) fn convert(
    mut old: Fields,
    mut draft: Draft,
    originals: &[Original],
    identity: &Identity,
) -> Result<Vec<Draft>, Fault> {
    let mut parts = Parts::default();
    let class = node_class(&mut old, &mut parts, &draft, originals, identity)?;
    fill(&mut old, &mut parts, &mut draft).at("spec")?;
    old.names().for_each(|name| draft.gap(format_args!("spec.{name}"), "not a field of a Provisioner"));
    MOVES.into_iter().for_each(|(new, old)| draft.moved(new, old));
    NOTES.into_iter().for_each(|(field, text)| draft.note(field, text));
    parts.assemble("spec", &mut draft);
    Ok([draft].into_iter().chain(class).collect())
}

fn fill(old: &mut Fields, parts: &mut Parts, draft: &mut Draft) -> Result<(), Fault> {
    old.hand_over(&["labels", "annotations"], &mut parts.node_metadata);
    old.hand_over(&["taints", "startupTaints"], &mut parts.node);
    old.hand_over(&["weight"], &mut parts.spec);
    parts.node.set("requirements", with_defaults(old.take_list("requirements")?, draft));
    draft.kubelet = Some(("spec.kubeletConfiguration", old.take_fields("kubeletConfiguration")?));

    let mut limits = old.take_fields("limits")?;
    parts.spec.set_unless_empty("limits", limits.take_fields("resources").at("limits")?);
    limits.names().for_each(|name| draft.gap(format_args!("spec.limits.{name}"), "belongs under limits.resources"));

    let expire_after = seconds(old, "ttlSecondsUntilExpired")?;
    let never = "absent means never, which is written out since v1 would expire nodes after 720h";
    draft.note("spec.ttlSecondsUntilExpired", if expire_after.is_some() { FORCEFUL_EXPIRY } else { never });
    draft.rebuilt("spec.template.spec.expireAfter", "spec.ttlSecondsUntilExpired");
    parts.node.set("expireAfter", expire_after.as_deref().unwrap_or("Never"));

    let (policy, after) = consolidation(old, draft)?;
    parts.disruption.set("consolidationPolicy", policy);
    parts.disruption.set("consolidateAfter", after);
    Ok(())
}

fn consolidation(old: &mut Fields, draft: &mut Draft) -> Result<(&'static str, String), Fault> {
    let mut consolidation = old.take_fields("consolidation")?;
    consolidation.mend(&["enabled"], unquote_boolean);
    let enabled = consolidation.take("enabled").map_or(Some(false), |enabled| enabled.as_bool());
    consolidation.names().for_each(|name| draft.gap(format_args!("spec.consolidation.{name}"), "unknown field"));
    match (enabled, seconds(old, "ttlSecondsAfterEmpty")?) {
        (None, _) => Err(Fault::new("consolidation.enabled", "expected true or false")),
        (Some(true), Some(_)) => {
            Err(Fault::new("ttlSecondsAfterEmpty", "cannot be set while consolidation is enabled"))
        }
        (Some(true), None) => Ok(("WhenEmptyOrUnderutilized", "0s".into())),
        (Some(false), Some(after)) => Ok(("WhenEmpty", after)),
        (Some(false), None) => {
            let text = "without it or ttlSecondsAfterEmpty even empty nodes stay, so consolidateAfter is Never";
            draft.note("spec.consolidation", text);
            Ok(("WhenEmpty", "Never".into()))
        }
    }
}

fn seconds(old: &mut Fields, name: &str) -> Result<Option<String>, Fault> {
    let duration = |value: Value| {
        let seconds = value.as_u64().or_else(|| value.as_str()?.parse().ok()).and_then(|it| u32::try_from(it).ok());
        let seconds = seconds.ok_or_else(|| Fault::new(name, format_args!("{value} is not a number of seconds")))?;
        Ok(format_duration(SignedDuration::from_secs(seconds.into())))
    };
    old.take(name).map(duration).transpose()
}

fn with_defaults(mut requirements: Vec<Value>, draft: &mut Draft) -> Vec<Value> {
    let standard = |key| keys::ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, standard)| *standard);
    let stated: Vec<&str> = requirements.iter().filter_map(|wanted| wanted["key"].as_str()).map(standard).collect();
    let missing: Vec<_> =
        DEFAULTS.iter().filter(|(unless, ..)| !unless.iter().any(|key| stated.contains(key))).collect();
    if !missing.is_empty() {
        let spelled =
            missing.iter().map(|(_, key, operator, values)| format!("{key} {operator} {}", values.join(", ")));
        let spelled = spelled.collect::<Vec<_>>().join("; ");
        draft.note("spec.requirements", format_args!("v1 adds no defaults, so these are written out: {spelled}"));
    }
    requirements.extend(
        missing.iter().map(|(_, key, operator, values)| json!({"key": key, "operator": operator, "values": values})),
    );
    requirements
}

fn node_class(
    old: &mut Fields,
    parts: &mut Parts,
    pool: &Draft,
    originals: &[Original],
    identity: &Identity,
) -> Result<Option<Draft>, Fault> {
    if old.has("provider") == old.has("providerRef") {
        return Err(Fault::new("spec", "needs either provider or providerRef"));
    }
    let mut reference = old.take_fields("providerRef").at("spec")?;
    let mut class = None;
    if old.has("provider") {
        let mut classes =
            originals.iter().filter(|other| [CLASS, OLD_CLASS, NODE_TEMPLATE].contains(&type_of(other.object)));
        let is_taken = classes.any(|other| name_of(other.object) == pool.name());
        let name = if is_taken { format!("{}-provider", pool.name()) } else { pool.name().to_owned() };
        let mut provider = old.take_fields("provider").at("spec")?;
        provider.hand_over(&["apiVersion", "kind"], &mut Fields::default());
        let mut draft =
            Draft::new(pool.converted.origin, CLASS, Map::from_iter([("name".into(), name.clone().into())]));
        draft.note("spec.provider", format_args!("v1 has no inline provider, so it becomes the EC2NodeClass {name}"));
        class::from_node_template(provider, "spec.provider", &mut draft, identity)?;
        reference.set("name", name);
        class = Some(draft);
    }
    parts.node.set("nodeClassRef", class_ref(reference).at("spec.providerRef")?);
    Ok(class)
}
