//! EC2NodeClasses, as far as they decide what a node can hold and where it can be launched.

use std::collections::BTreeMap;

use crate::{Name, NodeClass, Requirement};

/// An EC2NodeClass. `Default` is one that sets nothing, and has no status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ec2Class {
    /// Its name.
    pub name: Name,
    /// `metadata.generation`.
    pub generation: i64,
    /// Whether nodes can be launched from it. A manifest that has not been applied is taken to be ready.
    pub ready: bool,
    /// `amiFamily`, or that of its alias.
    pub family: AmiFamily,
    /// `kubelet`.
    pub kubelet: KubeletSettings,
    /// `blockDeviceMappings`.
    pub disks: Vec<Disk>,
    /// Whether `instanceStorePolicy` is `RAID0`.
    pub uses_instance_store: bool,
    /// `networkInterfaces`.
    pub interfaces: Vec<Interface>,
    /// `ipPrefixCount`.
    pub ip_prefixes: i64,
    /// Whether it has `connectionTracking`.
    pub tracks_connections: bool,
    /// Whether `cpuOptions.nestedVirtualization` is enabled.
    pub nests_virtualization: bool,
    /// The zones of its subnets. Empty if they are not known.
    pub zones: Vec<Zone>,
    /// What each of its AMIs asks of an instance type. Empty if they are not known.
    pub images: Vec<Vec<Requirement>>,
    /// The capacity reservations that it selects.
    pub reservations: Vec<Reservation>,
    /// Its placement group. The status does not say, so only the provider knows.
    pub placement_group: Option<PlacementGroup>,
}

impl Ec2Class {
    /// What it has in common with the classes of other providers.
    pub fn common(&self) -> NodeClass {
        NodeClass { name: self.name.clone(), generation: self.generation, ready: self.ready, ..NodeClass::default() }
    }
}

/// The kind of image that nodes boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its family")]
pub enum AmiFamily {
    Al2,
    #[default]
    Al2023,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

impl AmiFamily {
    /// The label `node.kubernetes.io/windows-build`, of a Windows family.
    pub fn windows_build(self) -> Option<&'static str> {
        match self {
            Self::Windows2019 => Some("10.0.17763"),
            Self::Windows2022 => Some("10.0.20348"),
            Self::Windows2025 => Some("10.0.26100"),
            Self::Al2 | Self::Al2023 | Self::Bottlerocket | Self::Custom => None,
        }
    }
}

/// The kubelet's settings that bear on a node's resources. What is not set has its family's default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeletSettings {
    /// `maxPods`.
    pub max_pods: Option<i64>,
    /// `podsPerCore`.
    pub pods_per_core: Option<i64>,
    /// `kubeReserved`, in the units of [`crate::Resources`]. Each entry replaces the default for its resource.
    pub kube_reserved: BTreeMap<Name, i64>,
    /// `systemReserved`.
    pub system_reserved: BTreeMap<Name, i64>,
    /// `evictionHard` for `memory.available`.
    pub memory_threshold: Option<Threshold>,
    /// `evictionHard` for `nodefs.available`.
    pub disk_threshold: Option<Threshold>,
}

/// The free space below which the kubelet evicts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// So many bytes.
    Bytes(i64),
    /// This share of the capacity. 100 turns eviction off.
    Percent(f64),
}

impl Threshold {
    /// In bytes, of a resource with this capacity.
    pub fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(100.0) => 0,
            Self::Percent(share) => (capacity as f64 * share / 100.0).ceil() as i64,
        }
    }
}

/// A block device mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    /// Such as `/dev/xvda`.
    pub device: Name,
    /// `rootVolume`: whether it holds the kubelet's directory.
    pub is_root: bool,
    /// Its size, unless a snapshot decides that.
    pub bytes: Option<i64>,
}

/// A network interface that every node gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    /// `networkCardIndex`.
    pub card: u32,
    /// `deviceIndex`.
    pub device: u32,
    /// Whether it is `efa-only`, and so has no address.
    pub is_efa: bool,
}

/// An availability zone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zone {
    /// What the account calls it.
    pub name: Name,
    /// What every account calls it.
    pub id: Option<Name>,
}

/// A capacity reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reservation {
    /// Such as `cr-0123`.
    pub id: Name,
    /// The name of its zone.
    pub zone: Name,
    /// The type that it holds.
    pub instance_type: Name,
    /// Whether it is a capacity block.
    pub is_block: bool,
    /// Whether its owner may take it back.
    pub interruptible: bool,
    /// Whether it is about to end, and takes no further launch.
    pub expiring: bool,
}

/// A placement group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlacementGroup {
    /// Such as `pg-0123`.
    pub id: Name,
    /// `cluster`, `partition` or `spread`.
    pub strategy: Name,
    /// How many partitions it has, if any.
    pub partitions: u32,
}
