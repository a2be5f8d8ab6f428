//! What keeps pools from cheaper machines.

use std::collections::BTreeMap;

use tenon_model::{Catalog, Labels, Money, Name, NodePool, NodeTemplate, Operator, SPOT, keys};

use crate::names::about;
use crate::{Case, Study};

/// For a rough price per size, this many bytes of memory count as much as a millicore.
const BYTES_PER_MILLICORE: f64 = 8.0 * 1024.0 * 1024.0;

/// A kind of machine that pools often leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    /// Spot capacity.
    Spot,
    /// The architecture arm64.
    Arm64,
}

/// Something that pools could do without.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Restriction {
    Without(Allowance),
    /// The requirements on this label.
    Requirement(Name),
    Limits,
    Weights,
}

impl Allowance {
    fn label(self) -> (&'static str, &'static str) {
        match self {
            Self::Spot => (keys::CAPACITY_TYPE, SPOT),
            Self::Arm64 => (keys::ARCH, "arm64"),
        }
    }

    /// As a label spells it.
    pub fn as_str(self) -> &'static str {
        self.label().1
    }

    /// Widens every pool that leaves it out, and says which, unless none does.
    pub(crate) fn grant(self, case: &mut Case) -> Option<String> {
        let (key, value) = self.label();
        let pools = case.edit_pools(&case.pool_names(), |pool| {
            if pool.labels.get(key).is_some_and(|own| **own != *value) {
                pool.labels.remove(key);
                // Its nodes have not drifted for that.
                pool.stamp = None;
            }
            let rules = pool.requirements.iter_mut().map(|wanted| &mut wanted.requirement);
            for rule in rules.filter(|rule| standard(&rule.key) == key && !rule.accepts(Some(value))) {
                match rule.operator {
                    Operator::In => rule.values.push(value.into()),
                    _ => rule.values.retain(|other| **other != *value),
                }
            }
        });
        about(&pools, |pools| format!("Allow {value} in NodePool {pools}"))
    }
}

impl Restriction {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Without(allowance) => allowance.as_str().to_owned(),
            Self::Requirement(key) => key.to_string(),
            Self::Limits => "limits".to_owned(),
            Self::Weights => "weight".to_owned(),
        }
    }

    /// Takes it out of every pool, and says so, unless none has it.
    pub(crate) fn lift(&self, case: &mut Case) -> Option<String> {
        let mut edit = |what: &str, edit: &dyn Fn(&mut NodePool)| {
            let pools = case.edit_pools(&case.pool_names(), edit);
            about(&pools, |pools| format!("Remove {what} from NodePool {pools}"))
        };
        match self {
            Self::Requirement(key) => edit(&format!("the requirement on {key}"), &|pool| {
                pool.requirements.retain(|wanted| standard(&wanted.requirement.key) != &**key);
            }),
            Self::Limits => edit("the limits", &|pool| pool.limits.clear()),
            Self::Weights => edit("the weight", &|pool| pool.weight = 0),
            Self::Without(allowance) => allowance.grant(case),
        }
    }

    /// The one that alone keeps an offering with these labels out of the pool.
    fn excluding(pool: &NodePool, open: &[Name], labels: &Labels) -> Option<Self> {
        let rules = pool.requirements.iter().map(|wanted| &wanted.requirement).filter(|it| !open.contains(&it.key));
        let mut unmet = rules.filter(|rule| !rule.matches(labels)).map(|rule| standard(&rule.key));
        let key = unmet.next()?;
        let allowance = [Allowance::Spot, Allowance::Arm64].into_iter().find(|it| it.label().0 == key);
        match allowance {
            _ if key == keys::OS || unmet.any(|other| other != key) => None,
            Some(allowance) => labels.has(key, allowance.as_str()).then_some(Self::Without(allowance)),
            None => Some(Self::Requirement(key.into())),
        }
    }
}

impl Study {
    /// The restrictions that keep something out, the most promising first by the cheapest machine that each excludes.
    pub(crate) fn restrictions(&self) -> Vec<Restriction> {
        let (cluster, catalog) = (&self.case.cluster, &*self.case.catalog);
        let mut spent: BTreeMap<Name, Money> = BTreeMap::new();
        for node in self.fleet().into_iter().filter(|node| node.after.is_some()) {
            *spent.entry(node.node_pool.unwrap_or_default()).or_default() += node.hourly_cost;
        }
        let mut promise: BTreeMap<Restriction, f64> = BTreeMap::new();
        for (pool, spent) in spent.iter().filter_map(|(name, spent)| Some((cluster.pools.get(name)?, spent))) {
            let (unrestricted, open, none) = (unrestricted(pool), pool.open_labels(catalog), Labels::default());
            let mut best: BTreeMap<Restriction, f64> = BTreeMap::new();
            for node in every_template(&unrestricted, catalog, &none).filter(|node| node.offering.available) {
                if let Some(restriction) = Restriction::excluding(pool, &open, &node.labels) {
                    let best = best.entry(restriction).or_default();
                    *best = best.max(size_per_dollar(&node));
                }
            }
            best.into_iter().for_each(|(it, size)| *promise.entry(it).or_default() += size * spent.dollars());
        }
        let mut ranked = Vec::from_iter(promise);
        // Spot and arm64 are what operators ask about, so a short list must have them.
        let is_other = |restriction: &Restriction| !matches!(restriction, Restriction::Without(_));
        ranked.sort_by(|a, b| is_other(&a.0).cmp(&is_other(&b.0)).then(b.1.total_cmp(&a.1)));
        let pools = || cluster.pools.values();
        let has_weights = pools().zip(pools().skip(1)).any(|(a, b)| a.weight != b.weight);
        let limits = pools().any(|pool| !pool.limits.is_empty()).then_some(Restriction::Limits);
        ranked.into_iter().map(|(it, _)| it).chain(has_weights.then_some(Restriction::Weights)).chain(limits).collect()
    }
}

/// The pool without its requirements.
pub(crate) fn unrestricted(pool: &NodePool) -> NodePool {
    NodePool { requirements: Vec::new(), ..pool.clone() }
}

/// Unlike [`NodePool::templates`], also the offerings that are not available, and those of a static pool.
pub(crate) fn every_template<'a>(
    pool: &'a NodePool,
    catalog: &'a Catalog,
    chosen: &'a Labels,
) -> impl Iterator<Item = NodeTemplate<'a>> {
    catalog.types_for(pool).values().flat_map(move |kind| {
        kind.offerings.iter().filter_map(move |offering| NodeTemplate::new(pool, kind, offering, chosen))
    })
}

fn size_per_dollar(node: &NodeTemplate) -> f64 {
    let room = &node.instance_type.allocatable;
    (room.cpu as f64 + room.memory as f64 / BYTES_PER_MILLICORE) / node.offering.price.hourly.dollars().max(1e-6)
}

fn standard(key: &str) -> &str {
    keys::ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, standard)| standard)
}
