//! How much of a node the kubelet leaves to pods.

use std::collections::BTreeMap;

use tenon_model::{Name, Resources};

use super::Shape;
use crate::{EPHEMERAL_STORAGE, GIB, MIB};

/// Millicores from, to, and the ten-thousandths of them that are reserved.
const CPU_RESERVATION: [(i64, i64, i64); 4] =
    [(0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, i64::MAX, 25)];

/// The settings that bear on a node's resources. `Default` is an EC2NodeClass that sets none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KubeletSettings {
    /// `maxPods`. Without it, the node's addresses are the limit.
    pub max_pods: Option<i64>,
    /// `podsPerCore`.
    pub pods_per_core: Option<i64>,
    /// Network interfaces that carry no pods.
    pub reserved_interfaces: i64,
    /// Size of the disk that holds ephemeral storage.
    pub disk_bytes: i64,
    /// `kubeReserved`, in the units of [`Resources`]. Each entry replaces the default for its resource.
    pub kube_reserved: BTreeMap<Name, i64>,
    /// `systemReserved`.
    pub system_reserved: Resources,
    /// `evictionHard` for `memory.available`.
    pub memory_threshold: Threshold,
    /// `evictionHard` for `nodefs.available`.
    pub disk_threshold: Threshold,
}

/// The free space below which the kubelet evicts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// So many bytes.
    Bytes(i64),
    /// This share of the capacity. 100 turns eviction off.
    Percent(f64),
}

impl Default for KubeletSettings {
    fn default() -> Self {
        Self {
            max_pods: None,
            pods_per_core: None,
            reserved_interfaces: 0,
            disk_bytes: 20 * GIB,
            kube_reserved: BTreeMap::new(),
            system_reserved: Resources::default(),
            memory_threshold: Threshold::Bytes(100 * MIB),
            disk_threshold: Threshold::Percent(10.0),
        }
    }
}

impl KubeletSettings {
    pub(super) fn pods(&self, shape: &Shape) -> i64 {
        let pods = self.max_pods.unwrap_or_else(|| shape.addressable_pods(self.reserved_interfaces));
        self.pods_per_core.filter(|each| *each > 0).map_or(pods, |each| pods.min(each.saturating_mul(shape.vcpus)))
    }

    pub(super) fn allocatable(&self, shape: &Shape, capacity: &Resources) -> Resources {
        let cpu =
            CPU_RESERVATION.iter().map(|&(from, to, share)| (capacity.cpu.clamp(from, to) - from) * share / 10_000);
        // Amazon Linux reserves by the pods that the addresses allow, whatever `maxPods` says.
        let mut reserved = Resources::new(cpu.sum(), (255 + 11 * shape.addressable_pods(0)) * MIB, 0);
        reserved.set(EPHEMERAL_STORAGE, GIB);
        self.kube_reserved.iter().for_each(|(name, amount)| reserved.set(name, *amount));
        reserved += &self.system_reserved;
        let thresholds = [("memory", self.memory_threshold), (EPHEMERAL_STORAGE, self.disk_threshold)];
        reserved += &thresholds.map(|(name, limit)| (name, limit.of(capacity.get(name)))).into_iter().collect();
        capacity.iter().map(|(name, amount)| (name, (amount - reserved.get(name)).max(0))).collect()
    }
}

impl Threshold {
    fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(100.0) => 0,
            Self::Percent(share) => (capacity as f64 * share / 100.0).ceil() as i64,
        }
    }
}
