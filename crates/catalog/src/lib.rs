//! Instance types and their prices, and what a cluster that never ran Karpenter needs in order to be planned.

mod default_pool;
pub mod ec2;
pub mod kwok;
mod nodeless;
mod observed;

pub use default_pool::add_default_pool;
pub use ec2::for_region;
pub use nodeless::unbind_nodeless_pods;
use tenon_model::{Catalog, Cluster, Labels, Name, keys};

/// The catalog for a cluster that comes without one, and a note that tells the reader where its prices are from.
///
/// That is EC2's in the cluster's region, unless the nodes show that the cluster runs on kwok or on another cloud.
pub fn for_cluster(cluster: &Cluster) -> (Catalog, String) {
    let (catalog, note) = ec2::for_cluster(cluster);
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
    let mut types = cluster.nodes().values().filter_map(|node| label(&node.labels, keys::INSTANCE_TYPE));
    types.any(|name| catalog.types.contains_key(name))
}

/// The value of a well-known label, which old nodes have only under an alias.
fn label<'a>(labels: &'a Labels, key: &str) -> Option<&'a Name> {
    let mut aliases = keys::ALIASES.iter().filter(|(_, standard)| *standard == key);
    labels.get(key).or_else(|| aliases.find_map(|(alias, _)| labels.get(alias)))
}

/// The key that an alias stands for, or else the key itself.
fn standard_key(key: &str) -> &str {
    keys::ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, standard)| standard)
}

/// How a node is paid for. EKS node groups say so in a label of their own.
fn capacity_type(labels: &Labels) -> &str {
    let eks = if labels.has("eks.amazonaws.com/capacityType", "SPOT") { SPOT } else { ON_DEMAND };
    labels.get(keys::CAPACITY_TYPE).map_or(eks, |value| value)
}

const ON_DEMAND: &str = "on-demand";
const SPOT: &str = "spot";
const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
