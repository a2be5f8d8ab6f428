//! Resources as positions in a vector.

use std::collections::BTreeSet;

use tenon_model::{AttachLimits, Cluster, Name, Resources};

use super::Reserved;

/// Room in a dimension that has no limit.
pub const UNLIMITED: i64 = 1 << 40;

/// The resources that some pod requests, then the CSI drivers that have attach limits.
pub struct Dimensions {
    /// CPU and memory come first.
    pub resources: Vec<Name>,
    pub drivers: Vec<Name>,
}

impl Dimensions {
    pub fn of(cluster: &Cluster, reserved: &Reserved, limits: &AttachLimits) -> Self {
        let common = ["cpu", "memory", "pods"];
        let templates = cluster.deployments.values().map(|it| &it.template);
        let templates = templates.chain(cluster.stateful_sets.values().map(|it| &it.template)).flatten();
        let pods =
            cluster.pods().filter(|pod| pod.needs_home()).chain(templates).map(|pod| &**pod).chain(&reserved.pods);
        let requested = pods.flat_map(|pod| pod.shape.requests.iter());
        let others: BTreeSet<&str> = requested.map(|(name, _)| name).filter(|name| !common.contains(name)).collect();
        Self {
            resources: common.into_iter().chain(others).map(Name::from).collect(),
            drivers: limits.drivers.iter().copied().cloned().collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.resources.len() + self.drivers.len()
    }

    /// The amounts, then `per_driver` of each driver. Nothing is negative.
    pub fn vector(&self, amounts: &Resources, per_driver: impl FnMut(&Name) -> i64) -> Vec<i64> {
        let resources = self.resources.iter().map(|name| amounts.get(name));
        resources.chain(self.drivers.iter().map(per_driver)).map(|amount| amount.max(0)).collect()
    }
}

/// Whether `request` fits into `room`.
pub fn fits(request: &[i64], room: &[i64]) -> bool {
    request.iter().zip(room).all(|(request, room)| request <= room)
}
