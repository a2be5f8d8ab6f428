//! What EC2 sells in one region, and the catalog that node classes make of it.

mod burst;
mod data;
mod embedded;
mod saved;
mod shape;
mod sizing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{
    Catalog, InstanceType, Labels, Money, Name, ON_DEMAND, Offering, Prepaid, Price, RESERVED, SPOT, Types,
};

pub use self::shape::{Accelerators, Gpus, NeuronDevices, Shape};
pub use self::sizing::{Overhead, parse_memory_share};
use crate::{Class, PlacementGroup, Reservation, Resolved, keys};

/// The region whose prices stand in where there are none.
pub const DEFAULT_REGION: &str = "us-east-1";
/// Spot prices change by the hour and have no offline source, so this share of the on-demand price stands in.
pub const SPOT_SHARE: f64 = 0.4;

/// An availability zone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Zone {
    /// What the account calls it.
    pub name: Name,
    /// What every account calls it.
    pub id: Option<Name>,
}

/// What EC2 sells in one region.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// The region.
    pub region: String,
    /// The day of its prices, such as `2026-01-05`.
    pub date: String,
    /// Its zones, under the account's names.
    pub zones: Vec<Zone>,
    /// Its types.
    pub types: Vec<Listed>,
    /// By ID, how many instances each capacity reservation holds for the cluster: those free, and those that it runs.
    pub reservations: BTreeMap<Name, i64>,
    /// The IDs of the zones that traffic has been shifted away from.
    pub shifted: BTreeSet<Name>,
}

/// One type of a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Listed {
    /// What it is.
    pub shape: Shape,
    /// The names of the zones that offer it.
    pub zones: Vec<Name>,
    /// The price on demand, in dollars per hour. Without one it is not offered.
    pub on_demand: Option<f64>,
    /// Whether that price is derived rather than quoted.
    #[serde(default)]
    pub estimated: bool,
    /// The spot prices by zone. If no type has any, a share of the on-demand price stands in.
    #[serde(default)]
    pub spot: BTreeMap<Name, f64>,
}

impl Listing {
    /// The types as each class makes them, and as a class without settings does. What a class rules out stays listed,
    /// to price the nodes that run, but is not available.
    pub fn catalog<'a>(&self, classes: impl IntoIterator<Item = &'a Resolved>, overhead: &Overhead) -> Catalog {
        let mut catalog = Catalog { types: self.types_of(&Resolved::default(), overhead), ..Catalog::default() };
        catalog.impaired_zones =
            self.zones.iter().filter(|zone| self.is_shifted(zone)).map(|it| it.name.clone()).collect();
        for resolved @ Resolved { class, .. } in classes {
            let mut types = self.types_of(resolved, overhead);
            // Most classes leave most types as they are.
            for (own, plain) in types.values_mut().zip(catalog.types.values()).filter(|(own, plain)| **own == **plain) {
                *own = plain.clone();
            }
            catalog.by_class.insert(class.name.clone(), types);
            let size = |id: &str| (id.into(), self.reservations.get(id).copied().unwrap_or(0));
            catalog.quotas.extend(class.status.capacity_reservations.iter().map(|reservation| size(&reservation.id)));
        }
        catalog
    }

    fn is_shifted(&self, zone: &Zone) -> bool {
        zone.id.as_ref().is_some_and(|id| self.shifted.contains(id))
    }

    fn types_of(&self, Resolved { class, placement }: &Resolved, overhead: &Overhead) -> Types {
        let region = Name::from(&*self.region);
        let zones: Vec<(&Zone, Labels)> = self
            .zones
            .iter()
            .map(|zone| (zone, Labels::from_iter(zone.id.clone().map(|id| (keys::ZONE_ID, id)))))
            .collect();
        let reached: Vec<Zone> = class.zones().collect();
        let has_spot_quotes = self.types.iter().any(|listed| !listed.spot.is_empty());
        let describe = |listed: &Listed| {
            let mut kind = listed.shape.describe(class, overhead);
            kind.labels.insert(tenon_model::keys::REGION, region.clone());
            let has_image = class.status.amis.is_empty() || class.status.image_for(&kind.labels).is_some();
            let is_usable = has_image && listed.shape.suits(class, placement.as_ref());
            for (zone, labels) in &zones {
                let is_reached = reached.is_empty() || reached.iter().any(|own| own.name == zone.name);
                let is_offered = is_usable && is_reached && listed.zones.contains(&zone.name) && !self.is_shifted(zone);
                kind.offerings.extend(listed.offerings(class, &zone.name, labels, is_offered, has_spot_quotes));
            }
            placement.iter().for_each(|group| place(group, &mut kind));
            (kind.name.clone(), Arc::new(kind))
        };
        self.types.iter().map(describe).collect()
    }
}

impl Listed {
    fn offerings(
        &self,
        class: &Class,
        zone: &Name,
        labels: &Labels,
        is_offered: bool,
        has_spot_quotes: bool,
    ) -> Vec<Offering> {
        let Some(hourly) = self.on_demand.map(Money::from_dollars) else { return Vec::new() };
        let on_demand = Offering {
            zone: zone.clone(),
            capacity_type: ON_DEMAND.into(),
            labels: labels.clone(),
            price: Price { hourly, estimated: self.estimated },
            prepaid: None,
            available: is_offered,
        };
        let quoted =
            self.spot.get(zone).map(|dollars| Price { hourly: Money::from_dollars(*dollars), estimated: false });
        let spot = self.shape.spot.then(|| Offering {
            capacity_type: SPOT.into(),
            price: quoted.unwrap_or(Price { hourly: hourly.times(SPOT_SHARE), estimated: true }),
            available: is_offered && (quoted.is_some() || !has_spot_quotes),
            ..on_demand.clone()
        });
        let selected = class.status.capacity_reservations.iter();
        let held = selected.filter(|it| *it.availability_zone == **zone && it.instance_type == self.shape.name);
        let reserved: Vec<Offering> = held.map(|reservation| reserved(reservation, on_demand.clone())).collect();
        let on_demand = Offering { available: is_offered && !self.shape.lacks_on_demand, ..on_demand };
        [on_demand].into_iter().chain(spot).chain(reserved).collect()
    }
}

/// A reservation is billed at the on-demand price, used or not.
fn reserved(reservation: &Reservation, mut offering: Offering) -> Offering {
    let mut set = |name: &str, value: &str| {
        offering.labels.insert(format!("karpenter.k8s.aws/capacity-reservation-{name}"), value);
    };
    set("id", &reservation.id);
    set("type", if reservation.is_block() { "capacity-block" } else { "default" });
    set("interruptible", &reservation.interruptible.to_string());
    Offering {
        capacity_type: RESERVED.into(),
        prepaid: Some(Prepaid { quota: reservation.id.as_str().into(), uses: 1 }),
        available: offering.available && reservation.state != "expiring",
        ..offering
    }
}

/// Labels the type with a placement group, and offers it in each partition.
fn place(group: &PlacementGroup, kind: &mut InstanceType) {
    kind.labels.insert(keys::PLACEMENT_GROUP, group.id.clone());
    let in_partitions = |offering: &Offering| {
        let offerings = std::iter::repeat(offering.clone()).zip(1..=group.partitions);
        offerings.map(|(mut offering, partition)| {
            offering.labels.insert(keys::PARTITION, partition.to_string());
            offering
        })
    };
    if group.partitions > 0 {
        kind.offerings = kind.offerings.iter().flat_map(in_partitions).collect();
    }
}
