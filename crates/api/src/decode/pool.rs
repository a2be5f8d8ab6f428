//! NodePools, with Karpenter's defaults and validation.

use tenon_model::{
    Amount, Budget, BudgetSize, ConsolidationPolicy, DisruptionReason, Kind, NodePool, PoolStatus, Schedule,
    SignedDuration, Stamp, UnknownSetting, keys,
};

use super::Interner;
use super::amounts::{Amounts, resources};
use super::metadata::{Condition, Metadata, conditions};
use super::node::ClaimSpec;
use super::novelty::Novelties;
use super::selector::OPERATORS;
use super::taint::taints;
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, each, objects};
use crate::{allow_list, parse_duration, setting};

const MAX_BUDGETS: usize = 50;
const MAX_REQUIREMENTS: usize = 100;
const POLICIES: [(&str, ConsolidationPolicy); 4] = [
    ("", ConsolidationPolicy::WhenEmptyOrUnderutilized),
    ("WhenEmptyOrUnderutilized", ConsolidationPolicy::WhenEmptyOrUnderutilized),
    ("WhenEmpty", ConsolidationPolicy::WhenEmpty),
    ("Balanced", ConsolidationPolicy::Balanced),
];
objects! {
    struct WirePool<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    struct Status<'a> {
        resources: Raw<'a>,
        node_class_observed_generation: i64,
        conditions: Vec<Condition<'a>>,
    }

    struct Spec<'a> {
        template: Option<Template<'a>>,
        disruption: Disruption<'a>,
        limits: Raw<'a>,
        weight: Option<u32>,
        replicas: Option<u32>,
    }

    struct Template<'a> {
        metadata: Metadata<'a>,
        spec: ClaimSpec<'a>,
    }

    struct Disruption<'a> {
        consolidation_policy: Text<'a>,
        consolidate_after: Text<'a>,
        budgets: Option<Vec<WireBudget<'a>>>,
    }

    struct WireBudget<'a> {
        nodes: Text<'a>,
        schedule: Text<'a>,
        duration: Text<'a>,
        reasons: Vec<Text<'a>>,
    }
}

pub(super) fn pool(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<NodePool, Fault> {
    let WirePool { metadata, spec, status } = wire::parse(json)?;
    let name = metadata.name(interner)?;
    let template = spec.template.as_ref().ok_or_else(|| Fault::new("spec.template", "missing"))?;
    let mut novelties = Novelties::new(!metadata.uid.is_empty());
    let limits = Amounts::parse(spec.limits).at("spec.limits")?;
    let limits = limits.in_units().map(|limit| limit.map(|(name, amount)| (interner.name(name), amount)));
    let mut pool = NodePool {
        name,
        uid: (*metadata.uid).into(),
        limits: limits.collect::<Result<_, _>>().at("spec.limits")?,
        weight: spec.weight.unwrap_or(0),
        replicas: spec.replicas,
        stamp: Stamp::of(&interner.labels(metadata.annotations).at("metadata.annotations")?),
        status: PoolStatus {
            resources: resources(status.resources).at("status.resources")?,
            class_generation: status.node_class_observed_generation,
            conditions: conditions(&status.conditions, interner)?,
        },
        deleted_at: metadata.deleted_at()?,
        ..from_template(template, interner, &mut novelties).at("spec.template")?
    };
    if let Some(weight) = spec.weight.filter(|weight| metadata.uid.is_empty() && !(1..=100).contains(weight)) {
        return Err(Fault::new("spec.weight", format_args!("{weight} is not from 1 to 100")));
    }
    set_disruption(&spec.disruption, &mut pool, &mut novelties).at("spec.disruption")?;
    for field in allow_list::unread_spec_fields(Kind::Pool, json) {
        novelties.add_field(&field);
    }
    pool.unknown_settings = novelties.finish(warnings);
    Ok(pool)
}

fn from_template(
    Template { metadata, spec }: &Template,
    interner: &mut Interner,
    novelties: &mut Novelties,
) -> Result<NodePool, Fault> {
    at_most(MAX_REQUIREMENTS, spec.requirements.len()).at("spec.requirements")?;
    let requirements = each("spec.requirements", &spec.requirements, |requirement| {
        let (field, holds) = ("spec.template.spec.requirements", UnknownSetting::of_nodes("".into()).holds);
        if novelties.is_new_word(&format!("{field}.operator"), &requirement.operator, &OPERATORS, &holds) {
            return Ok(None);
        }
        let read = unrestricted(&requirement.key).at("key").and_then(|()| requirement.of_pool(interner));
        novelties.excuse(field, read, &holds)
    })?;
    let pool = NodePool {
        lifetimes: spec.lifetimes()?,
        labels: metadata.labels(interner)?,
        annotations: interner.labels(metadata.annotations).at("metadata.annotations")?,
        node_class: spec.node_class_ref.convert(interner),
        requirements: requirements.into_iter().flatten().collect(),
        taints: taints("spec.taints", &spec.taints, interner)?,
        startup_taints: taints("spec.startupTaints", &spec.startup_taints, interner)?,
        expire_after: interner.given(&spec.expire_after),
        termination_grace_period: interner.given(&spec.termination_grace_period),
        ..NodePool::default()
    };
    let labels = pool.labels.iter().try_for_each(|(key, _)| unrestricted(key)).at("metadata.labels");
    novelties.excuse("spec.template", labels, &[])?;
    Ok(pool)
}

fn unrestricted(key: &str) -> Result<(), Fault> {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_karpenters = domain == "karpenter.sh" || domain.ends_with(".karpenter.sh");
    if key == keys::HOSTNAME || (is_karpenters && key != keys::CAPACITY_TYPE) {
        return Err(Fault::because(format_args!("a NodePool may not set the label {key}")));
    }
    Ok(())
}

fn set_disruption(disruption: &Disruption, pool: &mut NodePool, novelties: &mut Novelties) -> Result<(), Fault> {
    let (field, consolidation) = ("spec.disruption", [DisruptionReason::Empty, DisruptionReason::Underutilized]);
    let policy = &disruption.consolidation_policy;
    // The word of v1beta1 is no novelty.
    if *policy == "WhenUnderutilized"
        || !novelties.is_new_word("spec.disruption.consolidationPolicy", policy, &POLICIES, &consolidation)
    {
        pool.consolidation = policy.one_of(&POLICIES).at("consolidationPolicy")?;
    }
    let quiet = duration_or_never(&disruption.consolidate_after).at("consolidateAfter");
    pool.consolidate_after = novelties.excuse(field, quiet, &consolidation)?.unwrap_or(pool.consolidate_after);
    if let Some(budgets) = &disruption.budgets {
        novelties.excuse(field, at_most(MAX_BUDGETS, budgets.len()).at("budgets"), &[])?;
        let read = each("budgets", budgets, |listed| {
            let reasons = reasons(listed, novelties)?;
            let covered = reasons.clone().unwrap_or_else(|| DisruptionReason::ALL.into());
            novelties.excuse("spec.disruption.budgets", budget(listed, reasons), &covered)
        })?;
        pool.budgets = read.into_iter().flatten().collect();
    }
    Ok(())
}

/// A reason that Tenon does not know is for disruption that it does not do.
fn reasons(budget: &WireBudget, novelties: &mut Novelties) -> Result<Option<Vec<DisruptionReason>>, Fault> {
    let known = DisruptionReason::ALL.map(|reason| (reason.as_str(), reason));
    let reasons = each("reasons", &budget.reasons, |reason| {
        let is_new = novelties.is_new_word("spec.disruption.budgets.reasons", reason, &known, &[]);
        (!is_new).then(|| reason.one_of(&known)).transpose()
    })?;
    Ok((!reasons.is_empty()).then(|| reasons.into_iter().flatten().collect()))
}

fn budget(budget: &WireBudget, reasons: Option<Vec<DisruptionReason>>) -> Result<Budget, Fault> {
    let nodes = match setting::amount(budget.nodes.or("10%")).map_err(|cause| Fault::new("nodes", cause))? {
        Amount::Pods(nodes) => BudgetSize::Nodes(nodes),
        Amount::Percent(percent) => BudgetSize::Percent(percent),
    };
    let schedule = match (budget.schedule.given(), budget.duration.given()) {
        (None, None) => None,
        (Some(cron), Some(duration)) => Some(Schedule {
            cron: cron.parse().map_err(|cause| Fault::new("schedule", cause))?,
            duration: parse_duration(duration).at("duration")?,
        }),
        (Some(_), None) => return Err(Fault::new("duration", "missing, though there is a schedule")),
        (None, Some(_)) => return Err(Fault::new("schedule", "missing, though there is a duration")),
    };
    Ok(Budget { nodes, schedule, reasons })
}

pub(super) fn duration_or_never(text: &Text) -> Result<Option<SignedDuration>, Fault> {
    match text.or("0s") {
        "Never" => Ok(None),
        text => parse_duration(text).map(Some).map_err(|error| Fault::because(format_args!("{error}, nor Never"))),
    }
}

fn at_most(limit: usize, count: usize) -> Result<(), Fault> {
    if count > limit {
        Err(Fault::because(format_args!("{count} entries, but at most {limit} are allowed")))
    } else {
        Ok(())
    }
}
