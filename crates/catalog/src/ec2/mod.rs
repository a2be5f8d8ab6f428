//! Amazon EC2: Karpenter's view of an instance type, and the embedded catalog.

mod data;
mod kubelet;
mod location;
mod shape;

use data::{Offer, PriceList};
pub use kubelet::{KubeletSettings, Threshold};
use location::Zone;
pub use shape::{Gpus, NeuronDevices, Shape};
use tenon_model::{Catalog, Cluster, InstanceType, Labels, Money, Offering, Price, keys};

use crate::{ON_DEMAND, SPOT, runs_a_type_of};

pub(crate) const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub(crate) const HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
pub(crate) const SIZE: &str = "karpenter.k8s.aws/instance-size";
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

const DEFAULT_REGION: &str = "us-east-1";
/// Spot prices change by the hour and have no offline source, so this share of the on-demand price stands in.
const SPOT_SHARE: f64 = 0.4;

/// The EC2 catalog of a region that the cluster does not name itself, and a note on where its prices are from.
/// Fails, with the cause, if the region has no prices or the cluster is in another.
pub fn for_region(cluster: &Cluster, region: &str) -> Result<(Catalog, String), String> {
    let list = PriceList::embedded();
    let known: Vec<&str> = list.region_names().collect();
    match location::region(cluster) {
        Some(own) if own != region => Err(format!("the nodes or NodePools are in {own:?}, not {region:?}")),
        None if !known.contains(&region) => Err(format!("{region:?} is not one of {}", known.join(", "))),
        _ => Ok(catalog(cluster, &list, region)),
    }
}

pub(crate) fn for_cluster(cluster: &Cluster) -> (Catalog, String) {
    catalog(cluster, &PriceList::embedded(), location::region(cluster).unwrap_or(DEFAULT_REGION))
}

fn catalog(cluster: &Cluster, list: &PriceList<'static>, region_name: &str) -> (Catalog, String) {
    let listed = list.region(region_name);
    let is_listed = listed.is_some();
    let region = listed.or_else(|| list.region(DEFAULT_REGION)).expect("the default region is embedded");
    let own_zones = if is_listed { Vec::new() } else { location::unlisted_zones(cluster) };
    let zones = if own_zones.is_empty() { location::zones(cluster, &region.zones) } else { own_zones };

    let (shapes, kubelet) = (data::shapes(), KubeletSettings::default());
    let sold = region.offers.iter().filter_map(|offer| {
        let shape = shapes.get(offer.instance_type)?;
        let mut kind =
            InstanceType { offerings: offerings(shape, offer, &zones, is_listed), ..shape.describe(&kubelet) };
        kind.labels.insert(keys::REGION, region_name);
        Some(kind)
    });

    let date = list.date;
    let source = if is_listed {
        format!("Prices are EC2's list prices for {region_name} of {date}")
    } else {
        format!("There are no prices for {region_name}, so EC2's for {DEFAULT_REGION} of {date} stand in")
    };
    let mut note = format!("{source}; spot is taken as {:.0}% of on-demand.", SPOT_SHARE * 100.0);
    if zones.iter().any(|zone| !zone.in_use) {
        let used: Vec<&str> = zones.iter().filter(|zone| zone.in_use).map(|zone| &*zone.name).collect();
        note += &format!(" Launches stay in the zones that the cluster uses: {}.", used.join(", "));
    }
    (sold.collect(), note)
}

/// Whether the cluster is on AWS, or has a NodePool that is meant for it.
pub(crate) fn hosts(cluster: &Cluster, catalog: &Catalog) -> bool {
    cluster.pools.values().any(|pool| pool.node_class.group.ends_with("aws"))
        || cluster.nodes().values().any(|node| node.provider_id.as_ref().is_some_and(|id| id.starts_with("aws://")))
        || runs_a_type_of(cluster, catalog)
}

fn offerings(shape: &Shape, offer: &Offer, zones: &[Zone], is_listed: bool) -> Vec<Offering> {
    let hourly = Money::from_dollars(offer.dollars);
    let on_demand = (ON_DEMAND, Price { hourly, estimated: offer.is_repaired() || !is_listed });
    let spot = shape.spot.then(|| (SPOT, Price { hourly: hourly.times(SPOT_SHARE), estimated: true }));
    let mut offerings = Vec::new();
    for zone in zones.iter().filter(|zone| zone.in_use) {
        for (capacity_type, price) in [on_demand].into_iter().chain(spot) {
            offerings.push(Offering {
                zone: zone.name.clone(),
                capacity_type: capacity_type.into(),
                labels: Labels::from_iter(zone.id.clone().map(|id| (ZONE_ID, id))),
                price,
                available: zone.position.is_none_or(|position| offer.is_in(position)),
            });
        }
    }
    offerings
}
