//! What can be launched, and at what price.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Labels, Money, Name, NodePool, Resources, SPOT, keys};

/// The capacity type that is paid by the second, at the list price.
pub const ON_DEMAND: &str = "on-demand";
/// The capacity type of a node in a capacity reservation.
pub const RESERVED: &str = "reserved";
/// The most dollars per hour that a catalog may ask. It keeps the cost of a large fleet within [`Money`].
pub const MAX_PRICE: f64 = 100_000.0;

/// How many types of the nearest shape an estimate takes the median of.
const ESTIMATE_NEIGHBOURS: usize = 9;

/// What a provider sells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// The types, wherever no pool or node class has its own view of them.
    pub types: Types,
    /// The types as a node class makes them, by its name.
    pub by_class: BTreeMap<Name, Types>,
    /// The types as a pool sees them, by its name. These beat those of its class.
    pub by_pool: BTreeMap<Name, Types>,
    /// What is left of each reservation and commitment, in the units of [`Prepaid::uses`].
    pub quotas: BTreeMap<Name, i64>,
    /// By machine, the part of its price that is spent whether or not it runs.
    pub paid_for: BTreeMap<Name, Money>,
    /// What the reservations and commitments cost an hour, used or not.
    pub committed: Money,
    /// Whether its estimates are mere guesses, on which no voluntary change may rest.
    pub has_guesses: bool,
    /// The zones that traffic has been shifted away from. Their offerings are not available.
    pub impaired_zones: BTreeSet<Name>,
    /// The pools that draw on capacity of their own, so that their shortages say nothing of other pools.
    pub secluded_pools: BTreeSet<Name>,
}

/// Instance types by name.
pub type Types = BTreeMap<Name, Arc<InstanceType>>;

/// A reservation or commitment that an offering draws on. While it lasts, a launch costs nothing more. After that, a
/// `reserved` offering cannot be launched, and any other costs its price.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepaid {
    /// Its key in [`Catalog::quotas`].
    pub quota: Name,
    /// How much of it one node takes.
    pub uses: i64,
}

/// The terms of a type whose CPU costs extra above a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    /// The millicores that the price includes.
    pub baseline: i64,
    /// The hourly price of each core above them.
    pub per_core: Money,
}

impl Burst {
    /// What so many millicores cost each hour, on top of the price.
    pub fn surcharge(&self, millicores: i64) -> Money {
        self.per_core.times((millicores - self.baseline).max(0) as f64 / 1e3)
    }
}

/// A kind of machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceType {
    /// Its name.
    pub name: Name,
    /// Labels of every node of this type: instance type, architecture, operating system and the provider's own.
    pub labels: Labels,
    /// What pool limits count.
    pub capacity: Resources,
    /// What pods can use.
    pub allocatable: Resources,
    /// Its terms, if it is burstable.
    pub burst: Option<Burst>,
    /// How many volumes each CSI driver can attach to it, for the drivers whose limit the provider knows.
    pub attach_limits: BTreeMap<Name, u32>,
    /// The settings that its provider works out for this type's kubelet.
    pub kubelet_settings: Labels,
    /// Where and how it is sold.
    pub offerings: Vec<Offering>,
}

impl InstanceType {
    /// The value that the provider gives this label on a node of one of the type's offerings.
    pub fn label<'a>(&'a self, offering: &'a Offering, key: &str) -> Option<&'a Name> {
        match standard_key(key) {
            keys::ZONE => Some(&offering.zone),
            keys::CAPACITY_TYPE => Some(&offering.capacity_type),
            key => offering.labels.get(key).or_else(|| self.labels.get(key)),
        }
    }
}

/// An instance type in one zone under one capacity type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offering {
    /// The zone.
    pub zone: Name,
    /// `on-demand`, `spot` or `reserved`.
    pub capacity_type: Name,
    /// Further labels that depend on the offering, such as a zone's ID.
    pub labels: Labels,
    /// Its price.
    pub price: Price,
    /// What is already paid for that it would use.
    pub prepaid: Option<Prepaid>,
    /// Whether it can be launched. If not, it still prices the nodes that run.
    pub available: bool,
}

/// Dollars per hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Price {
    /// The amount.
    pub hourly: Money,
    /// Whether it is derived rather than quoted.
    pub estimated: bool,
}

impl FromIterator<InstanceType> for Catalog {
    fn from_iter<I: IntoIterator<Item = InstanceType>>(types: I) -> Self {
        Self { types: types.into_iter().map(|kind| (kind.name.clone(), Arc::new(kind))).collect(), ..Self::default() }
    }
}

impl Catalog {
    /// The types that a pool launches from.
    pub fn types_for(&self, pool: &NodePool) -> &Types {
        self.by_pool.get(&pool.name).or_else(|| self.by_class.get(&pool.node_class.name)).unwrap_or(&self.types)
    }

    /// Every view of the types, for a change that holds in all of them.
    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut Types> {
        std::iter::once(&mut self.types).chain(self.by_class.values_mut()).chain(self.by_pool.values_mut())
    }

    /// Whether a node with these labels is in a zone that traffic has been shifted away from.
    pub fn is_impaired(&self, labels: &Labels) -> bool {
        labels.well_known(keys::ZONE).is_some_and(|zone| self.impaired_zones.contains(zone))
    }

    /// What a node with these labels runs as.
    pub fn offering_of(&self, labels: &Labels) -> Option<(&Arc<InstanceType>, &Offering)> {
        self.position_of(labels).map(|(kind, at)| (kind, &kind.offerings[at]))
    }

    /// The price of a running node. One that is not listed is estimated from the types of the nearest shape.
    pub fn price_of(&self, labels: &Labels, capacity: &Resources) -> Price {
        if let Some((_, offering)) = self.offering_of(labels) {
            return offering.price;
        }
        let capacity_type = capacity_type_of(labels);
        let sold = self.type_of(labels).into_iter().flat_map(|kind| &kind.offerings);
        let elsewhere = sold.filter(|o| *o.capacity_type == *capacity_type).map(|o| o.price.hourly).min();
        Price { hourly: elsewhere.unwrap_or_else(|| self.estimate(capacity, capacity_type)), estimated: true }
    }

    pub(crate) fn position_of(&self, labels: &Labels) -> Option<(&Arc<InstanceType>, usize)> {
        let (kind, zone) = (self.type_of(labels)?, labels.well_known(keys::ZONE)?);
        let find = |capacity_type: &str, must_agree: bool| {
            kind.offerings.iter().position(|offering| {
                let agrees = |(key, value): (&Name, &Name)| labels.get(key).is_none_or(|own| own == value);
                (&offering.zone, &*offering.capacity_type) == (zone, capacity_type)
                    && (!must_agree || offering.labels.iter().all(agrees))
            })
        };
        let own = capacity_type_of(labels);
        // A node whose reservation has ended is billed on demand.
        let billed = if own == RESERVED { ON_DEMAND } else { own };
        Some((kind, find(own, true).or_else(|| find(billed, false))?))
    }

    /// A node's type, in the view of its pool or class.
    pub(crate) fn type_of(&self, labels: &Labels) -> Option<&Arc<InstanceType>> {
        let name = labels.well_known(keys::INSTANCE_TYPE)?;
        let of_pool = labels.get(keys::NODE_POOL).and_then(|pool| self.by_pool.get(pool));
        let classes = labels.iter().filter(|(key, _)| key.ends_with("nodeclass"));
        let of_class = classes.filter_map(|(_, class)| self.by_class.get(class));
        of_pool.into_iter().chain(of_class).chain([&self.types]).find_map(|types| types.get(name))
    }

    fn estimate(&self, capacity: &Resources, capacity_type: &str) -> Money {
        let ratio = |a: i64, b: i64| a.max(1) as f64 / b.max(1) as f64;
        let apart = |a: i64, b: i64| ratio(a, b).max(ratio(b, a));
        let neighbour = |kind: &Arc<InstanceType>| {
            let offering =
                kind.offerings.iter().min_by_key(|o| (*o.capacity_type != *capacity_type, o.price.hourly))?;
            let distance: f64 = ["cpu", "memory", "nvidia.com/gpu"]
                .map(|name| apart(capacity.get(name) + 1, kind.capacity.get(name) + 1))
                .iter()
                .product();
            Some((distance, offering.price.hourly.times(ratio(capacity.cpu, kind.capacity.cpu))))
        };
        let mut nearest: Vec<(f64, Money)> = self.types.values().filter_map(neighbour).collect();
        nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
        nearest.truncate(ESTIMATE_NEIGHBOURS);
        nearest.sort_by_key(|(_, price)| *price);
        nearest.get(nearest.len() / 2).map_or(Money::ZERO, |(_, price)| *price)
    }
}

/// How a node is paid for. EKS node groups say so in a label of their own.
pub fn capacity_type_of(labels: &Labels) -> &str {
    let eks = if labels.has("eks.amazonaws.com/capacityType", "SPOT") { SPOT } else { ON_DEMAND };
    labels.get(keys::CAPACITY_TYPE).map_or(eks, |value| value)
}

/// The name of an instance type with so many cores, without its size: alike for types that differ in nothing else.
pub fn family_of(instance_type: &str, cores: i64) -> String {
    let (cores, words) = (cores.to_string(), || instance_type.split(['-', '_']));
    match instance_type.split_once('.') {
        Some((family, _)) => family.to_owned(),
        None if words().any(|word| word == cores) => {
            words().filter(|word| *word != cores).collect::<Vec<_>>().join("-")
        }
        None => instance_type.replacen(&cores, "", 1),
    }
}

/// The key that an alias stands for, or else the key itself.
pub fn standard_key(key: &str) -> &str {
    keys::ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, standard)| standard)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_what_each_clouds_names_have_besides_the_size() {
        for (small, large, other) in [
            ("m5.large", "m5.2xlarge", "m5a.large"),
            ("Standard_D2s_v2", "Standard_D8s_v2", "Standard_D2as_v2"),
            ("n2-standard-2", "n2-standard-8", "n2-highmem-2"),
            ("c-2x-amd64-linux", "c-8x-amd64-linux", "c-2x-arm64-linux"),
        ] {
            assert_eq!(family_of(small, 2), family_of(large, 8));
            assert_ne!(family_of(small, 2), family_of(other, 2));
        }
    }
}
