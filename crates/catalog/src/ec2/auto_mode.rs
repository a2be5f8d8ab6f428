//! EKS Auto Mode: EC2's types under other labels, for a fee.

use std::sync::Arc;

use tenon_ec2::keys::{HYPERVISOR, SIZE};
use tenon_model::{Catalog, Cluster, InstanceType, Labels, Money, NodePool, ON_DEMAND, Types};

/// The group of its node class, and the domain of its labels.
pub const AUTO_MODE: &str = "eks.amazonaws.com";
pub(crate) const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
/// The fee as a share of the on-demand price. Spot nodes pay as much.
const FEE: f64 = 0.12;
const MOST_PODS: i64 = 110;
const TOO_SMALL: [&str; 3] = ["nano", "micro", "small"];

/// Gives the pools of Auto Mode their view of the types. Returns a note if there are any.
pub(super) fn add_pools(catalog: &mut Catalog, cluster: &Cluster) -> Option<String> {
    let mut pools = cluster.pools.values().filter(|pool| is_auto(pool)).peekable();
    pools.peek()?;
    let types: Types = catalog.types.iter().map(|(name, kind)| (name.clone(), Arc::new(managed(kind)))).collect();
    catalog.by_pool.extend(pools.map(|pool| (pool.name.clone(), types.clone())));
    Some(format!(" Auto Mode's fee is taken as {:.0}% of the on-demand price.", FEE * 100.0))
}

pub(super) fn is_auto(pool: &NodePool) -> bool {
    *pool.node_class.group == *AUTO_MODE
}

fn managed(listed: &InstanceType) -> InstanceType {
    let is_supported = listed.capacity.cpu > 1000
        && !listed.labels.has(HYPERVISOR, "xen")
        && !TOO_SMALL.iter().any(|size| listed.labels.has(SIZE, size));
    let on_demand = listed.offerings.iter().find(|offering| *offering.capacity_type == *ON_DEMAND);
    let fee = on_demand.map_or(Money::ZERO, |offering| offering.price.hourly.times(FEE));
    let renamed = listed.labels.iter().map(|(key, value)| (key.replace("karpenter.k8s.aws", AUTO_MODE), value.clone()));
    let mut kind = InstanceType { labels: Labels::from_iter(renamed), ..listed.clone() };
    kind.labels.insert(COMPUTE_TYPE, "auto");
    for resources in [&mut kind.capacity, &mut kind.allocatable] {
        resources.pods = resources.pods.min(MOST_PODS);
    }
    for offering in &mut kind.offerings {
        offering.price.hourly += fee;
        offering.available &= is_supported;
    }
    kind
}
