//! What can be launched, and at what price.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Labels, Money, Name, Resources, keys};

/// How many types of the nearest shape an estimate takes the median of.
const ESTIMATE_NEIGHBOURS: usize = 9;

/// Instance types by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// The types.
    pub types: BTreeMap<Name, Arc<InstanceType>>,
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
    /// Where and how it is sold.
    pub offerings: Vec<Offering>,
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
        Self { types: types.into_iter().map(|kind| (kind.name.clone(), Arc::new(kind))).collect() }
    }
}

impl Catalog {
    /// The price of a running node. One that is not listed is estimated from the types of the nearest shape.
    pub fn price_of(&self, labels: &Labels, capacity: &Resources) -> Price {
        let label = |key: &str| labels.well_known(key);
        let eks_spot = labels.has("eks.amazonaws.com/capacityType", "SPOT");
        let capacity_type = label(keys::CAPACITY_TYPE).map_or(if eks_spot { "spot" } else { "on-demand" }, |v| v);
        let listed = label(keys::INSTANCE_TYPE).and_then(|name| self.types.get(name));
        let sold = listed.iter().flat_map(|kind| &kind.offerings).filter(|o| *o.capacity_type == *capacity_type);
        if let Some(offering) = sold.clone().find(|offering| Some(&offering.zone) == label(keys::ZONE)) {
            return offering.price;
        }
        let elsewhere = sold.map(|offering| offering.price.hourly).min();
        Price { hourly: elsewhere.unwrap_or_else(|| self.estimate(capacity, capacity_type)), estimated: true }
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
