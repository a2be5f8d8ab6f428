//! What a pool's requirements and limits leave it to launch.

use std::collections::BTreeSet;

use tenon_api::Fault;
use tenon_model::{Labels, NodePool, NodeTemplate, Operator, PoolRequirement, Requirement, SPOT, keys, standard_key};

use super::labels::{PLACES, ZONE_ID, is_well_known};
use super::market::IndexedCatalog;
use super::{Found, amount, requirement_field};
use crate::Rule;
use crate::spelling::{counted, listed, suggestion};

/// With fewer types, or fewer pairs of type and zone, one shortage takes much of a spot fleet at once.
const FEWEST_SPOT_TYPES: usize = 5;
const FEWEST_SPOT_POOLS: usize = 15;
/// Values that a node class brings about, so that no catalog lists them.
const BY_CLASS: [(&str, &str); 3] =
    [(keys::OS, "windows"), (keys::CAPACITY_TYPE, "reserved"), (tenon_ec2::keys::TENANCY, "dedicated")];
/// Each value of these keys names instance types, so one that the other requirements exclude is a mistake.
const TYPE_KEYS: [&str; 2] = [keys::INSTANCE_TYPE, FAMILY];
const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const OWN_RESOURCES: [&str; 5] = ["cpu", "memory", "ephemeral-storage", "pods", "nodes"];
const REQUIREMENTS: &str = "spec.template.spec.requirements";

pub(super) fn check(pool: &NodePool, indexed: &IndexedCatalog) -> Found {
    let mut found = unmatched_values(pool, indexed);
    found.extend(idle_limits(pool));
    let judged = judged_part(pool, indexed);
    let templates = judged.templates(&indexed.catalog, &Labels::default());
    let obstacle = contradiction(pool, indexed)
        .or_else(|| templates.is_empty().then(|| conflict(pool, judged.clone(), indexed)))
        .or_else(|| too_small_limit(pool, &templates))
        .or_else(|| unmet_min_values(pool, &judged, &templates));
    match obstacle {
        Some(fault) => found.push((Rule::LaunchesNothing, fault)),
        None => found.extend(excluded_values(pool, indexed, &templates).into_iter().chain(few_spot_pools(&templates))),
    }
    found
}

/// The pool with only the requirements and labels that the catalog can answer for.
fn judged_part(pool: &NodePool, indexed: &IndexedCatalog) -> NodePool {
    let is_judged = |wanted: &Requirement| {
        let key = standard_key(&wanted.key);
        let Some(known) = indexed.values.get(key) else { return false };
        let is_beyond = |value: &str| {
            BY_CLASS.contains(&(key, value)) || may_be_a_place(key, value) || may_be_new(key, value, indexed)
        };
        wanted.operator != Operator::In || !wanted.values.iter().any(|value| !known.contains(value) && is_beyond(value))
    };
    let labels = pool.labels.iter().map(|(key, value)| (key.clone(), value.clone()));
    NodePool {
        requirements: pool.requirements.iter().filter(|wanted| is_judged(&wanted.requirement)).cloned().collect(),
        labels: labels.filter(|(key, value)| is_judged(&Requirement::equals(key.clone(), value.clone()))).collect(),
        replicas: None,
        deleted_at: None,
        ..pool.clone()
    }
}

/// Accounts differ in their zones' letters, and catalogs list no Local Zones, so a likely name gets the benefit of doubt.
fn may_be_a_place(key: &str, value: &str) -> bool {
    match value.as_bytes() {
        _ if key == ZONE_ID => value.contains("-az"),
        [.., b'-', b'1'..=b'9', b'a'..=b'f'] => key == keys::ZONE,
        [.., b'-', b'1'..=b'9'] => PLACES.contains(&key),
        _ => false,
    }
}

/// Whether the value names a family that the catalog lacks, and that may be real: a variant of a generation that it has,
/// or of a later one.
fn may_be_new(key: &str, value: &str, indexed: &IndexedCatalog) -> bool {
    let family = value.split('.').next().unwrap_or_default();
    let numbered = family.trim_start_matches(|c: char| c.is_ascii_lowercase());
    let (category, variant) =
        (&family[..family.len() - numbered.len()], numbered.trim_start_matches(|c: char| c.is_ascii_digit()));
    let Ok(generation) = numbered[..numbered.len() - variant.len()].parse::<u32>() else { return false };
    let Some(families) = indexed.values.get(FAMILY).filter(|_| TYPE_KEYS.contains(&key)) else { return false };
    let has_generation = |number: u32| families.iter().any(|known| known.starts_with(&format!("{category}{number}")));
    let is_plausible = has_generation(generation) || !has_generation(generation.saturating_add(2));
    !category.is_empty() && !variant.is_empty() && !families.contains(family) && is_plausible
}

fn unmatched_values(pool: &NodePool, indexed: &IndexedCatalog) -> Found {
    let mut found = Vec::new();
    for (at, wanted) in requirements(pool).filter(|(_, it)| matches!(it.operator, Operator::In | Operator::NotIn)) {
        let key = standard_key(&wanted.key);
        let Some(known) = indexed.values.get(key) else { continue };
        for (index, value) in wanted.values.iter().enumerate() {
            // A zone's ID and a Local Zone say nothing of the region whose catalog this is.
            let is_elsewhere = may_be_a_place(key, value) && (key != keys::ZONE || value.matches('-').count() > 3);
            if known.contains(value) || BY_CLASS.contains(&(key, value)) || is_elsewhere {
                continue;
            }
            let things = if key == keys::ZONE {
                "zone"
            } else if key == keys::CAPACITY_TYPE {
                "capacity type"
            } else {
                "instance type"
            };
            let effect = if wanted.operator == Operator::NotIn { ", so it excludes nothing" } else { "" };
            let guess = match may_be_new(key, value, indexed) {
                true => "; the catalog may lack it, or it is not sold in this region".to_owned(),
                false => suggestion(value, known.iter().map(|name| &**name)),
            };
            // The nodes decide the catalog's region, which is news to someone who checks two clusters at once.
            let region = indexed.values.get(keys::REGION).and_then(BTreeSet::first).filter(|_| key == keys::ZONE);
            let region = region.map(|region| format!(" for {region}")).unwrap_or_default();
            let message = format!("{value:?} matches no {things} in the catalog{region}{effect}{guess}");
            found.push((
                Rule::UnmatchedValue,
                Fault::new(format_args!("{}.values[{index}]", requirement_field(at)), message),
            ));
        }
    }
    found
}

fn excluded_values(pool: &NodePool, indexed: &IndexedCatalog, templates: &[NodeTemplate]) -> Found {
    let naming =
        requirements(pool).filter(|(_, it)| it.operator == Operator::In && TYPE_KEYS.contains(&standard_key(&it.key)));
    let found = naming.filter_map(|(at, wanted)| {
        let key = standard_key(&wanted.key);
        let allowed: BTreeSet<_> = templates.iter().filter_map(|template| template.labels.get(key)).collect();
        let known = indexed.values.get(key)?;
        let excluded: Vec<_> = wanted.values.iter().filter(|it| known.contains(*it) && !allowed.contains(it)).collect();
        let message = format!("the other requirements rule out {}", listed(&excluded, "and"));
        (!excluded.is_empty())
            .then(|| (Rule::UnmatchedValue, Fault::new(format_args!("{}.values", requirement_field(at)), message)))
    });
    found.collect()
}

/// A label of the pool's own, for which its requirements leave no value.
fn contradiction(pool: &NodePool, indexed: &IndexedCatalog) -> Option<Fault> {
    let mut own = requirements(pool).filter(|(_, it)| !is_well_known(&it.key) && !indexed.values.contains_key(&it.key));
    own.find_map(|(at, wanted)| {
        let all: Vec<_> = requirements(pool).map(|(_, it)| it).filter(|it| it.key == wanted.key).collect();
        let is_possible = |value: Option<&str>| all.iter().all(|it| it.accepts(value));
        let label = pool.labels.get(&wanted.key);
        let has_value = match (label, wanted.operator) {
            (Some(value), _) => is_possible(Some(value)),
            (None, Operator::In) => wanted.values.iter().any(|value| is_possible(Some(value))),
            (None, Operator::DoesNotExist) => is_possible(None),
            (None, _) => true,
        };
        let labelled = label.map(|value| format!("the label {}={value}", wanted.key));
        let parts: Vec<String> = all.iter().map(ToString::to_string).chain(labelled).collect();
        (!has_value)
            .then(|| Fault::new(requirement_field(at), format_args!("no node can have {}", listed(&parts, "and"))))
    })
}

/// Names requirements that no offering meets together, though it would without any one of them.
fn conflict(pool: &NodePool, mut judged: NodePool, indexed: &IndexedCatalog) -> Fault {
    let labels = std::mem::take(&mut judged.labels);
    judged
        .requirements
        .extend(labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()).into()));
    let allows_any = |pool: &NodePool| {
        let mut offered =
            indexed.catalog.types.values().flat_map(|kind| kind.offerings.iter().map(move |it| (kind, it)));
        offered.any(|(kind, it)| it.available && NodeTemplate::new(pool, kind, it, &Labels::default()).is_some())
    };
    for at in (0..judged.requirements.len()).rev() {
        let without = judged.requirements.remove(at);
        if allows_any(&judged) {
            judged.requirements.insert(at, without);
        }
    }
    let needed: Vec<_> = judged.requirements.iter().map(|wanted| &wanted.requirement).collect();
    let field = judged.requirements.last().map_or(REQUIREMENTS.into(), |last| field_of(pool, last));
    match needed[..] {
        [] => Fault::new(field, "the catalog has no available offering"),
        _ => Fault::new(field, format_args!("no instance type is offered with {}", listed(&needed, "and"))),
    }
}

/// Any resource but Kubernetes' own has a domain, and overlays and drivers may add those.
fn idle_limits(pool: &NodePool) -> impl Iterator<Item = (Rule, Fault)> {
    let is_own = |name: &str| OWN_RESOURCES.contains(&name) || name.starts_with("hugepages-");
    pool.limits.keys().filter(move |name| !name.contains('/') && !is_own(name)).map(|name| {
        let guess = match name.to_lowercase().starts_with("gpu") {
            true => "; a GPU is nvidia.com/gpu or amd.com/gpu".to_owned(),
            false => suggestion(name, OWN_RESOURCES.into_iter()),
        };
        let message = format!("no node has a resource {name:?}, so this limits nothing{guess}");
        (Rule::UnmatchedValue, Fault::new(format_args!("spec.limits.{name}"), message))
    })
}

/// A limit of zero is a way to switch a pool off, and another rule's concern.
fn too_small_limit(pool: &NodePool, templates: &[NodeTemplate]) -> Option<Fault> {
    pool.limits.iter().find_map(|(name, &limit)| {
        let least = templates.iter().map(|template| template.instance_type.capacity.get(name)).min()?;
        let [limit_text, least_text] = [limit, least].map(|size| amount(name, size));
        let message =
            format!("{limit_text} is less than the {least_text} of the smallest instance type that is allowed");
        (limit < least && (limit > 0 || name.contains('/')))
            .then(|| Fault::new(format_args!("spec.limits.{name}"), message))
    })
}

fn unmet_min_values(pool: &NodePool, judged: &NodePool, templates: &[NodeTemplate]) -> Option<Fault> {
    let unmet = judged.unmet_min_values(templates.iter().map(|template| &template.labels))?;
    let values: BTreeSet<_> = templates.iter().filter_map(|it| it.labels.get(&unmet.requirement.key)).collect();
    let message =
        format!("the requirements leave only {} of {}", counted(values.len(), "value"), unmet.requirement.key);
    Some(Fault::new(format_args!("{}.minValues", field_of(pool, unmet)), message))
}

fn few_spot_pools(templates: &[NodeTemplate]) -> Option<(Rule, Fault)> {
    let spot = templates.iter().filter(|template| *template.offering.capacity_type == *SPOT);
    let pools: BTreeSet<_> = spot.map(|template| (&template.instance_type.name, &template.offering.zone)).collect();
    let (types, zones): (BTreeSet<_>, BTreeSet<_>) = pools.iter().copied().unzip();
    let message = format!(
        "spot has {} in {}, which make {}; allow at least {FEWEST_SPOT_TYPES} types and {FEWEST_SPOT_POOLS} pools, \
         or one shortage takes many nodes at once",
        counted(types.len(), "instance type"),
        counted(zones.len(), "zone"),
        counted(pools.len(), "spot pool"),
    );
    let is_narrow = !pools.is_empty() && (types.len() < FEWEST_SPOT_TYPES || pools.len() < FEWEST_SPOT_POOLS);
    is_narrow.then(|| (Rule::FewSpotPools, Fault::new(REQUIREMENTS, message)))
}

fn requirements(pool: &NodePool) -> impl Iterator<Item = (usize, &Requirement)> {
    pool.requirements.iter().map(|wanted| &wanted.requirement).enumerate()
}

/// The field of a requirement. One that the pool does not list stands for a label.
fn field_of(pool: &NodePool, wanted: &PoolRequirement) -> String {
    let as_label = || format!("spec.template.metadata.labels.{}", wanted.requirement.key);
    pool.requirements.iter().position(|listed| listed == wanted).map_or_else(as_label, requirement_field)
}
