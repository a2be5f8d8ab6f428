//! Amazon EC2: Karpenter's view of an instance type, and the embedded catalog.

mod burst;
mod data;
mod embedded;
mod listing;
mod location;
mod saved;
mod shape;
mod sizing;

use data::PriceList;
pub use listing::{Listed, Listing};
pub use shape::{Gpus, NeuronDevices, Shape};
pub use sizing::{Overhead, parse_memory_share};
use tenon_api::{Decoded, Decoder, InputError, RESOURCES};
use tenon_model::{Catalog, Cluster, Ec2Class, Kind, Object};

use crate::runs_a_type_of;

pub(crate) const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub(crate) const HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
pub(crate) const SIZE: &str = "karpenter.k8s.aws/instance-size";
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

const DEFAULT_REGION: &str = "us-east-1";
/// Spot prices change by the hour and have no offline source, so this share of the on-demand price stands in.
const SPOT_SHARE: f64 = 0.4;

/// Reads an EC2NodeClass. Each value that it has to ignore gives a warning, as `object: field: cause`.
pub fn class_from_json(json: &str) -> Result<(Ec2Class, Vec<String>), InputError> {
    let resource = RESOURCES.iter().find(|resource| resource.kind == Kind::Ec2Class).expect("it is a known kind");
    match Decoder::default().decode(resource, json)? {
        Decoded { object: Object::Ec2Class(class), warnings } => Ok((Ec2Class::clone(&class), warnings)),
        _ => unreachable!("a resource decodes to its own kind"),
    }
}

/// Fails, with the cause, if the region has no prices or the cluster is in another.
pub(crate) fn check_region(cluster: &Cluster, region: &str) -> Result<(), String> {
    let known: Vec<&str> = PriceList::embedded().region_names().collect();
    match location::region(cluster) {
        None if !known.contains(&region) => Err(format!("{region:?} is not one of {}", known.join(", "))),
        _ => require_region(cluster, region),
    }
}

fn require_region(cluster: &Cluster, region: &str) -> Result<(), String> {
    let other = location::region(cluster).filter(|own| *own != region);
    other.map_or(Ok(()), |own| Err(format!("the nodes or NodePools are in {own:?}, not {region:?}")))
}

/// The embedded catalog of this region or else the cluster's, and a note on where its prices are from.
pub(crate) fn embedded(cluster: &Cluster, region: Option<&str>, overhead: &Overhead) -> (Catalog, String) {
    let region = region.or_else(|| location::region(cluster)).unwrap_or(DEFAULT_REGION);
    let is_listed = PriceList::embedded().region_names().any(|name| name == region);
    let known = if is_listed { location::known_zones(cluster) } else { location::named_zones(cluster) };
    let listing = Listing::embedded(region, &known);
    let source = if is_listed {
        format!("Prices are EC2's list prices for {region} of {}", listing.date)
    } else {
        format!("There are no prices for {region}, so EC2's for {DEFAULT_REGION} of {} stand in", listing.date)
    };
    in_cluster(listing, cluster, overhead, source)
}

/// The catalog of a saved listing, and a note on where its prices are from. Fails if it is of another region.
pub(crate) fn saved(listing: &Listing, cluster: &Cluster, overhead: &Overhead) -> Result<(Catalog, String), String> {
    require_region(cluster, &listing.region)?;
    let mut listing = listing.clone();
    listing.fill_prices();
    let source = format!("Prices are EC2's for {}, as saved on {}", listing.region, listing.date);
    Ok(in_cluster(listing, cluster, overhead, source))
}

fn in_cluster(mut listing: Listing, cluster: &Cluster, overhead: &Overhead, mut note: String) -> (Catalog, String) {
    if listing.types.iter().all(|listed| listed.spot.is_empty()) {
        note += &format!("; spot is taken as {:.0}% of on-demand", SPOT_SHARE * 100.0);
    }
    note += ".";
    let used = location::in_use(cluster, &listing.zones);
    if used.len() < listing.zones.len() {
        let names: Vec<&str> = used.iter().map(|zone| &*zone.name).collect();
        note += &format!(" Launches stay in the zones that the cluster uses: {}.", names.join(", "));
    }
    listing.zones = used;
    (listing.catalog(cluster.ec2_classes.values().map(|class| &**class), overhead), note)
}

/// Whether the cluster is on AWS, or has a NodePool that is meant for it.
pub(crate) fn hosts(cluster: &Cluster, catalog: &Catalog) -> bool {
    cluster.pools.values().any(|pool| pool.node_class.group.ends_with("aws"))
        || cluster.nodes().values().any(|node| node.provider_id.as_ref().is_some_and(|id| id.starts_with("aws://")))
        || runs_a_type_of(cluster, catalog)
}
