//! Amazon EC2 without an account: the embedded prices, or those that `tenon catalog` saved.

mod auto_mode;
mod local_zones;
mod location;

use tenon_api::{Fault, InputError};
use tenon_ec2::{Class, DEFAULT_REGION, Resolved, SPOT_SHARE};
pub use tenon_ec2::{Listing, Overhead, Shape, parse_memory_share};
use tenon_model::{Cluster, NodeClass, NodePool};

pub use self::auto_mode::AUTO_MODE;
pub(crate) use self::auto_mode::COMPUTE_TYPE;
use crate::{Offer, Provider, types_in_use};

/// EC2 with the embedded prices.
#[derive(Clone, Debug, Default)]
pub struct Embedded {
    /// The region, in place of the cluster's.
    pub region: Option<String>,
    /// What every node loses.
    pub overhead: Overhead,
}

/// EC2 with the prices of a file.
pub(crate) struct Saved {
    pub file: String,
    pub listing: Listing,
    pub overhead: Overhead,
}

impl Provider for Embedded {
    fn hosts(&self, cluster: &Cluster) -> bool {
        let runs_listed_type = || {
            let listing = Listing::embedded(location::region(cluster).as_deref().unwrap_or(DEFAULT_REGION), &[]);
            let used = types_in_use(cluster);
            listing.types.iter().any(|listed| used.contains(&*listed.shape.name))
        };
        cluster.pools.values().any(|pool| launches_on_ec2(pool))
            || cluster.nodes().values().any(|node| node.provider_id.as_ref().is_some_and(|id| id.starts_with("aws://")))
            || runs_listed_type()
    }

    fn offer(&self, cluster: &Cluster) -> Result<Offer, InputError> {
        let (own, listed) = (location::region(cluster), Listing::embedded_regions());
        let region = self.region.as_deref().or(own.as_deref()).unwrap_or(DEFAULT_REGION);
        let is_listed = listed.contains(&region);
        if own.is_none() && !is_listed {
            return Err(InputError::in_file("--region", format!("{region:?} is not one of {}", listed.join(", "))));
        }
        require_region("--region", own.as_deref(), region)?;
        let known = if is_listed { location::known_zones(cluster) } else { location::named_zones(cluster) };
        let listing = Listing::embedded(region, &known);
        let source = if is_listed {
            format!("Prices are EC2's list prices for {region} of {}", listing.date)
        } else {
            format!("There are no prices for {region}, so EC2's for {DEFAULT_REGION} of {} stand in", listing.date)
        };
        Ok(in_cluster(listing, cluster, &self.overhead, source))
    }

    fn ignored_in(&self, class: &NodeClass) -> Vec<Fault> {
        let problems = Class::of(class).into_iter().flat_map(|class| class.ignored());
        problems.map(|problem| Fault::new(problem.field, problem.cause).so("it is ignored")).collect()
    }
}

impl Provider for Saved {
    fn offer(&self, cluster: &Cluster) -> Result<Offer, InputError> {
        let mut listing = self.listing.clone();
        require_region(&self.file, location::region(cluster).as_deref(), &listing.region)?;
        listing.fill_prices();
        let source = format!("Prices are EC2's for {}, as saved on {}", listing.region, listing.date);
        Ok(in_cluster(listing, cluster, &self.overhead, source))
    }
}

pub(crate) fn launches_on_ec2(pool: &NodePool) -> bool {
    pool.node_class.group.ends_with("aws") || auto_mode::is_auto(pool)
}

fn require_region(source: &str, own: Option<&str>, region: &str) -> Result<(), InputError> {
    let refuse = |own| InputError::in_file(source, format!("the nodes or NodePools are in {own:?}, not {region:?}"));
    own.filter(|own| *own != region).map(refuse).map_or(Ok(()), Err)
}

/// The cluster's EC2NodeClasses. Only AWS could tell their placement groups.
pub fn classes(cluster: &Cluster) -> Vec<Resolved> {
    cluster.node_classes.values().filter_map(Class::of).map(|class| Resolved { class, placement: None }).collect()
}

fn in_cluster(mut listing: Listing, cluster: &Cluster, overhead: &Overhead, mut note: String) -> Offer {
    if listing.types.iter().all(|listed| listed.spot.is_empty()) {
        note += &format!("; spot is taken as {:.0}% of on-demand", SPOT_SHARE * 100.0);
    }
    note += ".";
    let used = location::in_use(cluster, &listing.zones);
    if used.len() < listing.zones.len() {
        let names: Vec<&str> = used.iter().map(|zone| &*zone.name).collect();
        note += &format!(" Launches stay in the zones that the cluster uses: {}.", names.join(", "));
    }
    let listed = std::mem::replace(&mut listing.zones, used);
    let mut catalog = listing.catalog(&classes(cluster), overhead);
    tenon_ec2::dedicate(&mut catalog, cluster.pools.values());
    note.extend(auto_mode::add_pools(&mut catalog, cluster));
    local_zones::add_shown(&mut catalog, cluster, |name| listed.iter().any(|zone| zone.name == *name));
    (catalog, note)
}
