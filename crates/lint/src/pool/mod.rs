//! NodePools that are valid, but cannot be what was meant.

mod budgets;
mod labels;
mod launches;
mod market;
mod windows;

use std::collections::BTreeMap;

use tenon_api::{Fault, format_bytes, format_duration, format_millis, parse_millis, parse_units};
use tenon_model::{Name, NodePool, Object, Resources, SignedDuration, keys};

use self::market::CatalogCache;
pub use self::market::Market;
use crate::subject::Subject;
use crate::{Finding, Rule};

const SHORTEST_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// What one kind of check found in a pool.
type Found = Vec<(Rule, Fault)>;

pub(crate) fn check(subjects: &[Subject], market: &Market) -> Vec<Finding> {
    let nodes = subjects.iter().filter_map(|subject| match &subject.reading.object {
        Some(Object::Node(node)) => Some(node),
        _ => None,
    });
    let mut usage: BTreeMap<&Name, Resources> = BTreeMap::new();
    for node in nodes.clone().filter(|node| node.deleted_at.is_none()) {
        if let Some(pool) = node.labels.get(keys::NODE_POOL) {
            *usage.entry(pool).or_default() += &NodePool::usage_of(&node.capacity);
        }
    }
    let mut catalogs = CatalogCache::new(market, nodes);
    let mut findings = Vec::new();
    for subject in subjects {
        let Some(Object::Pool(pool)) = &subject.reading.object else { continue };
        let mut found = budgets::check(pool);
        found.extend(lifetime(pool));
        found.extend(limits(pool, usage.get(&pool.name), subject));
        found.extend(labels::unknown(pool));
        found.extend(catalogs.for_pool(pool).into_iter().flat_map(|indexed| launches::check(pool, indexed)));
        findings.extend(found.iter().filter_map(|(rule, fault)| subject.finding(*rule, fault.field(), fault.cause())));
    }
    findings
}

/// A note on each pool whose requirements no catalog can be held against.
pub(crate) fn unchecked(subjects: &[Subject], market: &Market) -> Vec<String> {
    let note = |subject: &Subject| match (&subject.reading.object, market) {
        (Some(Object::Pool(pool)), Market::Ec2) if tenon_catalog::is_of_another_cloud(pool) => Some(format!(
            "there is no catalog for the {} of NodePool {}, so what it can launch is not checked. Give --instance-types",
            pool.node_class.kind, pool.name
        )),
        _ => None,
    };
    subjects.iter().filter_map(note).collect()
}

fn requirement_field(at: usize) -> String {
    format!("spec.template.spec.requirements[{at}]")
}

fn lifetime(pool: &NodePool) -> Option<(Rule, Fault)> {
    let lifetime = pool.lifetimes.expire_after?;
    let (field, consequence) = match pool.consolidate_after {
        _ if lifetime < SHORTEST_LIFETIME => {
            ("template.spec.expireAfter", "which restarts every pod as often, whatever the budgets")
        }
        Some(wait) if wait >= lifetime => ("disruption.consolidateAfter", "before they could ever be consolidated"),
        _ => return None,
    };
    let message = format!("nodes expire after {}, {consequence}", format_duration(lifetime));
    Some((Rule::ShortLifetime, Fault::new(format_args!("spec.{field}"), message)))
}

/// The use is that of the input's nodes or, without any, that of the pool's status.
fn limits(pool: &NodePool, usage: Option<&Resources>, subject: &Subject) -> Found {
    let written = subject.document.value().unwrap_or_default();
    let in_status = |name: &str| {
        let text = written["status"]["resources"][name].to_string();
        if name == "cpu" { parse_millis(text.trim_matches('"')).ok() } else { parse_units(text.trim_matches('"')).ok() }
    };
    let found = pool.limits.iter().filter_map(|(name, &limit)| {
        let used = usage.map(|usage| usage.get(name)).or_else(|| in_status(name)).unwrap_or(0);
        let message = match used {
            _ if used > limit => format!("{} is less than the {} in use", amount(name, limit), amount(name, used)),
            0 if limit == 0 && ["cpu", "memory", "nodes"].contains(&&**name) => "is 0".to_owned(),
            _ if used == limit && limit > 0 && !pool.is_static() => format!("all {} are in use", amount(name, limit)),
            _ => return None,
        };
        let message = format!("{message}, so the pool cannot launch a node, not even a replacement");
        Some((Rule::LimitBelowUse, Fault::new(format_args!("spec.limits.{name}"), message)))
    });
    found.collect()
}

fn amount(resource: &str, amount: i64) -> String {
    match resource {
        "cpu" => format_millis(amount),
        "memory" | "ephemeral-storage" => format_bytes(amount),
        _ => amount.to_string(),
    }
}
