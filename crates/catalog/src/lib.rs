//! Instance types and their prices, and what a cluster that never ran Karpenter needs in order to be planned.

mod default_pool;
pub mod ec2;
mod file;
pub mod kwok;
mod nodeless;
mod observed;

pub use default_pool::add_default_pool;
use ec2::Overhead;
pub use file::{CatalogFile, FileError};
pub use nodeless::unbind_nodeless_pods;
use tenon_model::{Catalog, Cluster, keys};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// Dollars per hour. It keeps the cost of a large fleet within `Money`.
const MAX_PRICE: f64 = 100_000.0;

/// The catalog for a cluster that comes without one, and a note that tells the reader where its prices are from.
///
/// That is EC2's in the region given. Without one it is EC2's in the cluster's region, unless the nodes show that the
/// cluster runs on kwok or on another cloud. Fails, with the cause, if the region has no prices or the cluster is in
/// another.
pub fn for_cluster_with(
    cluster: &Cluster,
    region: Option<&str>,
    overhead: &Overhead,
) -> Result<(Catalog, String), String> {
    match region {
        Some(region) => ec2::check_region(cluster, region).map(|()| ec2::embedded(cluster, Some(region), overhead)),
        None => Ok(inferred(cluster, overhead)),
    }
}

/// [`for_cluster_with`] no region and the default overhead.
pub fn for_cluster(cluster: &Cluster) -> (Catalog, String) {
    inferred(cluster, &Overhead::default())
}

/// [`for_cluster_with`] this region and the default overhead.
pub fn for_region(cluster: &Cluster, region: &str) -> Result<(Catalog, String), String> {
    for_cluster_with(cluster, Some(region), &Overhead::default())
}

fn inferred(cluster: &Cluster, overhead: &Overhead) -> (Catalog, String) {
    let (catalog, note) = ec2::embedded(cluster, None, overhead);
    if ec2::hosts(cluster, &catalog) {
        return (catalog, note);
    }
    let simulated = kwok::built_in();
    if runs_a_type_of(cluster, &simulated) {
        return (simulated, "Instance types and prices are those built into the kwok provider.".to_owned());
    }
    observed::catalog(cluster, &catalog).unwrap_or((catalog, note))
}

fn runs_a_type_of(cluster: &Cluster, catalog: &Catalog) -> bool {
    let mut types = cluster.nodes().values().filter_map(|node| node.labels.well_known(keys::INSTANCE_TYPE));
    types.any(|name| catalog.types.contains_key(name))
}
