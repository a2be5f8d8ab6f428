//! What EC2 sells in one region, and the catalog that node classes make of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{
    Catalog, Ec2Class, InstanceType, Labels, Money, Name, ON_DEMAND, Offering, Prepaid, Price, RESERVED, Reservation,
    SPOT, Types, Zone, keys,
};

use super::{Overhead, SPOT_SHARE, Shape, ZONE_ID};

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
}

/// One type of a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Listed {
    /// What it is.
    pub shape: Shape,
    /// The names of the zones that offer it.
    pub zones: Vec<Name>,
    /// Dollars per hour. Without them it is not offered.
    pub on_demand: Option<f64>,
    /// Whether that price is derived rather than quoted.
    #[serde(default)]
    pub estimated: bool,
    /// Dollars per hour, by zone. Without any, a share of the on-demand price stands in.
    #[serde(default)]
    pub spot: BTreeMap<Name, f64>,
}

impl Listing {
    /// The types as each class makes them, and as a class without settings does. What a class rules out stays listed,
    /// to price the nodes that run, but is not available.
    pub fn catalog<'a>(&self, classes: impl IntoIterator<Item = &'a Ec2Class>, overhead: &Overhead) -> Catalog {
        let mut catalog = Catalog { types: self.types_of(&Ec2Class::default(), overhead), ..Catalog::default() };
        for class in classes {
            let mut types = self.types_of(class, overhead);
            // Most classes leave most types as they are.
            for (own, plain) in types.values_mut().zip(catalog.types.values()).filter(|(own, plain)| **own == **plain) {
                *own = plain.clone();
            }
            catalog.by_class.insert(class.name.clone(), types);
            let size = |id: &Name| (id.clone(), self.reservations.get(id).copied().unwrap_or(0));
            catalog.quotas.extend(class.reservations.iter().map(|reservation| size(&reservation.id)));
        }
        catalog
    }

    fn types_of(&self, class: &Ec2Class, overhead: &Overhead) -> Types {
        let region = Name::from(&*self.region);
        let zones: Vec<(&Zone, Labels)> =
            self.zones.iter().map(|zone| (zone, Labels::from_iter(zone.id.clone().map(|id| (ZONE_ID, id))))).collect();
        let describe = |listed: &Listed| {
            let mut kind = listed.shape.describe(class, overhead);
            kind.labels.insert(keys::REGION, region.clone());
            let is_usable = listed.shape.suits(class) && has_image(class, &kind);
            for (zone, labels) in &zones {
                let is_reached = class.zones.is_empty() || class.zones.iter().any(|own| own.name == zone.name);
                let is_offered = is_usable && is_reached && listed.zones.contains(&zone.name);
                kind.offerings.extend(listed.offerings(class, &zone.name, labels, is_offered));
            }
            place(class, &mut kind);
            (kind.name.clone(), Arc::new(kind))
        };
        self.types.iter().map(describe).collect()
    }
}

impl Listed {
    fn offerings(&self, class: &Ec2Class, zone: &Name, labels: &Labels, is_offered: bool) -> Vec<Offering> {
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
            available: is_offered && (quoted.is_some() || self.spot.is_empty()),
            ..on_demand.clone()
        });
        let held = class.reservations.iter().filter(|it| it.zone == *zone && *it.instance_type == *self.shape.name);
        let reserved: Vec<Offering> = held.map(|reservation| reserved(reservation, on_demand.clone())).collect();
        [on_demand].into_iter().chain(spot).chain(reserved).collect()
    }
}

/// A reservation is billed at the on-demand price, used or not.
fn reserved(reservation: &Reservation, mut offering: Offering) -> Offering {
    let mut set = |name: &str, value: &str| {
        offering.labels.insert(format!("karpenter.k8s.aws/capacity-reservation-{name}"), value);
    };
    set("id", &reservation.id);
    set("type", if reservation.is_block { "capacity-block" } else { "default" });
    set("interruptible", &reservation.interruptible.to_string());
    Offering {
        capacity_type: RESERVED.into(),
        prepaid: Some(Prepaid { quota: reservation.id.clone(), uses: 1 }),
        available: offering.available && !reservation.expiring,
        ..offering
    }
}

fn has_image(class: &Ec2Class, kind: &InstanceType) -> bool {
    class.images.is_empty() || class.images.iter().any(|image| image.iter().all(|wanted| wanted.matches(&kind.labels)))
}

/// Labels the type with the class's placement group, and offers it in each partition.
fn place(class: &Ec2Class, kind: &mut InstanceType) {
    let Some(group) = &class.placement_group else { return };
    kind.labels.insert("karpenter.k8s.aws/placement-group-id", group.id.clone());
    let in_partitions = |offering: &Offering| {
        let offerings = std::iter::repeat(offering.clone()).zip(1..=group.partitions);
        offerings.map(|(mut offering, partition)| {
            offering.labels.insert("karpenter.k8s.aws/placement-group-partition", partition.to_string());
            offering
        })
    };
    if group.partitions > 0 {
        kind.offerings = kind.offerings.iter().flat_map(in_partitions).collect();
    }
}
