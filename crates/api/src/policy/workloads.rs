//! A NodePoolPolicy's `workloads`.

use serde::Deserialize;
use serde_json::{Map, Value};
use tenon_model::{LabelSelector, Name, Operator, Requirement, WorkloadRule};

use super::spec::{fields, names, scalar};
use crate::error::{At, Fault};
use crate::wire::{Text, each};
use crate::{decode, setting};

const EXAMPLE: &str = "{namespaces: [db], protection: DoNotConsolidate}";
const FIELDS: [&str; 6] = ["namespaces", "namespaceSelector", "selector", "ownerKinds", "evictionCost", "protection"];
const BUILT_IN_KINDS: [&str; 7] =
    ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "CronJob", "Pod"];
/// Every pod is compared with every rule.
pub(crate) const MAX_RULES: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
// A misspelt condition that was pruned would widen the rule. Kept, it makes the spec invalid.
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("x-kubernetes-preserve-unknown-fields" = true)))]
pub(crate) struct Rule {
    /// Namespaces by name. All if empty.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    namespaces: Value,
    /// A label selector for the pod's namespace.
    #[cfg_attr(test, schemars(with = "crate::crds::Fields"))]
    namespace_selector: Value,
    /// A label selector for the pod.
    #[cfg_attr(test, schemars(with = "crate::crds::Fields"))]
    selector: Value,
    /// Such as Deployment, StatefulSet, Job or CronJob; Pod for no owner. All if empty.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    owner_kinds: Value,
    /// Dollars per pod restarted. The pod's own annotation comes first.
    #[cfg_attr(test, schemars(with = "crate::crds::Dollars"))]
    eviction_cost: Value,
    /// DoNotDisrupt holds consolidation and drift, DoNotConsolidate only the first. SafeToEvict frees Jobs, pods
    /// without an owner and those marked not safe to evict.
    #[cfg_attr(test, schemars(with = "crate::crds::Protection"))]
    protection: Value,
}

/// The rules of a list.
pub(super) fn read(list: &Value) -> Result<Vec<WorkloadRule>, Fault> {
    match list {
        Value::Null => Ok(Vec::new()),
        Value::Array(rules) if rules.len() > MAX_RULES => {
            Err(Fault::because(format_args!("has {} rules; the limit is {MAX_RULES}", rules.len())))
        }
        Value::Array(rules) => each("", rules, rule),
        _ => Err(Fault::because(format_args!("expected a list such as [{EXAMPLE}]"))),
    }
}

fn rule(value: &Value) -> Result<WorkloadRule, Fault> {
    let stated = fields(value, EXAMPLE)?.ok_or_else(|| Fault::because(format_args!("empty; write {EXAMPLE}")))?;
    refuse_unknown(stated, &FIELDS)?;
    let stated = Rule::deserialize(value).map_err(Fault::because)?;
    let cost = |text: String| setting::dollars(&text).map_err(Fault::because);
    let protection = |text: String| Text::from(&*text).one_of(&setting::PROTECTIONS);
    let rule = WorkloadRule {
        namespaces: checked(&stated.namespaces, namespace).at("namespaces")?,
        namespace_selector: selector(&stated.namespace_selector).at("namespaceSelector")?,
        selector: selector(&stated.selector).at("selector")?,
        owner_kinds: checked(&stated.owner_kinds, kind).at("ownerKinds")?,
        eviction_cost: scalar(&stated.eviction_cost).and_then(|it| it.map(cost).transpose()).at("evictionCost")?,
        protection: scalar(&stated.protection).and_then(|it| it.map(protection).transpose()).at("protection")?,
    };
    if rule.eviction_cost.is_none() && rule.protection.is_none() {
        return Err(Fault::because("sets nothing; give evictionCost or protection"));
    }
    Ok(rule)
}

/// A condition that was ignored would widen the rule, so a field that is not known is a fault.
fn refuse_unknown(stated: &Map<String, Value>, known: &[&str]) -> Result<(), Fault> {
    let unknown = stated.keys().find(|name| !known.contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err(Fault::new(name, format_args!("not one of {}", known.join(", ")))))
}

fn selector(value: &Value) -> Result<LabelSelector, Fault> {
    let Some(stated) = fields(value, "{matchLabels: {app: web}}")? else { return Ok(LabelSelector::default()) };
    refuse_unknown(stated, &["matchLabels", "matchExpressions"])?;
    let selector = decode::policy_selector(&value.to_string())?;
    let expressions = value["matchExpressions"].as_array().map_or(&[][..], Vec::as_slice);
    each("matchExpressions", expressions, |expression| {
        expression.as_object().map_or(Ok(()), |stated| refuse_unknown(stated, &["key", "operator", "values"]))
    })?;
    selector.0.iter().try_for_each(|requirement| can_tell_pods_apart(requirement).map_err(Fault::because))?;
    Ok(selector)
}

/// The API server checks the selectors of its own kinds, but not these. One that is malformed selects all or nothing.
fn can_tell_pods_apart(Requirement { key, operator, values }: &Requirement) -> Result<(), String> {
    let is_plain = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    if !key.splitn(2, '/').all(|part| !part.is_empty() && is_plain(part)) {
        return Err(format!("{key:?} is not the key of a label"));
    }
    if let Some(value) = values.iter().find(|value| !is_plain(value)) {
        return Err(format!("{key}: {value:?} is not the value of a label"));
    }
    match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
        (true, true) => Err(format!("{key}: {operator:?} needs a value")),
        (false, false) => Err(format!("{key}: {operator:?} takes no values")),
        _ => Ok(()),
    }
}

fn checked(list: &Value, check: fn(&str) -> Result<(), String>) -> Result<Vec<Name>, Fault> {
    each("", &names(list)?, |name| check(name).map(|()| name.clone()).map_err(Fault::because))
}

fn namespace(name: &str) -> Result<(), String> {
    let is_name = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    let refuse = || format!("{name:?} is not the name of a namespace; to select many, use namespaceSelector");
    is_name.then_some(()).ok_or_else(refuse)
}

/// A kind that no pod can have would leave its pods unprotected in silence.
fn kind(name: &str) -> Result<(), String> {
    let is_like = |known: &str| [name, name.trim_end_matches('s')].iter().any(|it| it.eq_ignore_ascii_case(known));
    match BUILT_IN_KINDS.into_iter().find(|known| is_like(known)) {
        Some(known) if known != name => Err(format!("{name:?} is spelled {known}")),
        _ if is_like("DaemonSet") || name == "Node" => Err(format!("the pods of a {name} go with their node")),
        _ if name.starts_with(|it: char| it.is_ascii_uppercase())
            && name.chars().all(|it| it.is_ascii_alphanumeric()) =>
        {
            Ok(())
        }
        _ => Err(format!("{name:?} is not a kind such as StatefulSet")),
    }
}
