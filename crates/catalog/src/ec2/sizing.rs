//! What a node has, and how much of it the kubelet leaves to pods.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tenon_model::{AmiFamily, Ec2Class, Resources, Threshold};

use super::{Shape, data};
use crate::{EPHEMERAL_STORAGE, GIB, MIB};

/// Millicores from, to, and the ten-thousandths of them that are reserved.
const CPU_RESERVATION: [(i64, i64, i64); 4] =
    [(0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, i64::MAX, 25)];
/// Graviton keeps this much memory from the kernel.
const ARM_RESERVED_MIB: i64 = 64;
const WINDOWS_PODS: i64 = 110;
/// The EBS CSI driver's limits: on every Xen type, and on a type that it has no figure for.
const XEN_ATTACHMENTS: u32 = 39;
const USUAL_ATTACHMENTS: u32 = 27;

/// What the operator assumes of every node, whatever its class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overhead {
    /// The share of the memory that the hypervisor and the kernel take: `VM_MEMORY_OVERHEAD_PERCENT`.
    pub vm_memory_share: f64,
    /// Network interfaces that carry no pods: `RESERVED_ENIS`.
    pub reserved_interfaces: i64,
}

impl Default for Overhead {
    fn default() -> Self {
        Self { vm_memory_share: 0.075, reserved_interfaces: 0 }
    }
}

/// Reads `VM_MEMORY_OVERHEAD_PERCENT`, which despite its name is a fraction.
pub fn parse_memory_share(text: &str) -> Result<f64, String> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim_end().parse().map(|percent: f64| percent / 100.0),
        None => text.trim().parse(),
    };
    let share = share.ok().filter(|share| (0.0..1.0).contains(share));
    share.ok_or_else(|| format!("{text:?} is not a fraction from 0 to below 1, such as 0.075 for 7.5%"))
}

impl Shape {
    pub(super) fn capacity(&self, class: &Ec2Class, overhead: &Overhead) -> Resources {
        static POD_INTERFACES: LazyLock<BTreeMap<String, i64>> = LazyLock::new(data::pod_interfaces);
        let mib = self.memory_mib - if self.arch == "arm64" { ARM_RESERVED_MIB } else { 0 };
        let usable_mib = (mib - (mib as f64 * overhead.vm_memory_share).ceil() as i64).max(0);
        let mut capacity = Resources::new(self.vcpus * 1000, usable_mib * MIB, self.pods(class, overhead));
        capacity.set(EPHEMERAL_STORAGE, self.disk_bytes(class));
        capacity.set("vpc.amazonaws.com/pod-eni", POD_INTERFACES.get(&self.name).copied().unwrap_or(0));
        let adapters = if class.interfaces.is_empty() { self.efa_interfaces } else { efa_only(class, None) };
        capacity.set("vpc.amazonaws.com/efa", adapters);
        if class.family.windows_build().is_some() {
            capacity.set("vpc.amazonaws.com/PrivateIPv4Address", (self.addresses_per_interface - 1).max(0));
        }
        if let Some(gpus) = &self.gpus {
            match gpus.manufacturer.as_str() {
                "NVIDIA" => capacity.set("nvidia.com/gpu", gpus.count),
                "AMD" => capacity.set("amd.com/gpu", gpus.count),
                "Habana" => capacity.set("habana.ai/gaudi", gpus.count),
                _ => {}
            }
        }
        if let Some(devices) = &self.neuron {
            capacity.set("aws.amazon.com/neuron", devices.count);
            capacity.set("aws.amazon.com/neuroncore", devices.count * devices.cores);
        }
        capacity
    }

    pub(super) fn allocatable(&self, class: &Ec2Class, capacity: &Resources) -> Resources {
        let cpu =
            CPU_RESERVATION.iter().map(|&(from, to, share)| (capacity.cpu.clamp(from, to) - from) * share / 10_000);
        let pods = match class.family {
            // Amazon Linux reserves by the pods that the addresses allow, whatever `maxPods` says.
            AmiFamily::Al2 | AmiFamily::Al2023 | AmiFamily::Custom => self.addressable_pods(class, 0),
            _ => capacity.pods,
        };
        let mut reserved = Resources::new(cpu.sum(), (255 + 11 * pods) * MIB, 0);
        reserved.set(EPHEMERAL_STORAGE, GIB);
        let kubelet = &class.kubelet;
        kubelet.kube_reserved.iter().for_each(|(name, amount)| reserved.set(name, *amount));
        reserved += &kubelet.system_reserved.iter().map(|(name, amount)| (name, *amount)).collect();
        let thresholds = [
            ("memory", kubelet.memory_threshold.unwrap_or(Threshold::Bytes(100 * MIB))),
            (EPHEMERAL_STORAGE, kubelet.disk_threshold.unwrap_or(Threshold::Percent(10.0))),
        ];
        reserved += &thresholds.map(|(name, limit)| (name, limit.of(capacity.get(name)))).into_iter().collect();
        capacity.beyond(&reserved)
    }

    /// What the EBS CSI driver reports once the VPC CNI has attached every network interface that it can.
    pub(super) fn attachable_volumes(&self, class: &Ec2Class) -> u32 {
        let is_xen = self.hypervisor == "xen";
        let attachments = if is_xen { XEN_ATTACHMENTS } else { self.ebs_attachments.unwrap_or(USUAL_ATTACHMENTS) };
        let further_interfaces = if is_xen || self.dedicated_attachments { 0 } else { self.network_interfaces - 1 };
        let data_disks = class.disks.iter().filter(|disk| !["/dev/xvda", "/dev/sda1"].contains(&&*disk.device));
        let disks = 1 + data_disks.count().max(usize::from(class.family == AmiFamily::Bottlerocket));
        (i64::from(attachments) - further_interfaces - disks as i64).max(1) as u32
    }

    fn pods(&self, class: &Ec2Class, overhead: &Overhead) -> i64 {
        let pods = class.kubelet.max_pods.unwrap_or_else(|| match class.family.windows_build() {
            Some(_) => WINDOWS_PODS,
            None => self.addressable_pods(class, overhead.reserved_interfaces),
        });
        let per_core = class.kubelet.pods_per_core.filter(|each| *each > 0 && class.family != AmiFamily::Bottlerocket);
        per_core.map_or(pods, |each| pods.min(each.saturating_mul(self.vcpus)))
    }

    /// How many pods the VPC CNI has addresses for. Each interface keeps one, and two pods use the host's.
    fn addressable_pods(&self, class: &Ec2Class, reserved_interfaces: i64) -> i64 {
        match self.network_interfaces - reserved_interfaces - efa_only(class, Some(0)) {
            ..=0 => 0,
            usable => usable * (self.addresses_per_interface - 1) + 2,
        }
    }

    fn disk_bytes(&self, class: &Ec2Class) -> i64 {
        let (device, default) = match class.family {
            AmiFamily::Al2 | AmiFamily::Al2023 => (Some("/dev/xvda"), 20 * GIB),
            AmiFamily::Bottlerocket => (Some("/dev/xvdb"), 20 * GIB),
            AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => (Some("/dev/sda1"), 50 * GIB),
            AmiFamily::Custom => (None, 20 * GIB),
        };
        let local = self.local_disk_gb.filter(|_| class.uses_instance_store).map(|gb| i64::from(gb) * 1_000_000_000);
        let root = class.disks.iter().find(|disk| disk.is_root);
        let data = device.map_or(class.disks.last(), |device| class.disks.iter().find(|disk| *disk.device == *device));
        local.or_else(|| root?.bytes).or_else(|| data?.bytes).unwrap_or(default)
    }
}

/// The class's interfaces without an address, on one card or on all.
pub(super) fn efa_only(class: &Ec2Class, card: Option<u32>) -> i64 {
    class.interfaces.iter().filter(|it| it.is_efa && card.is_none_or(|card| it.card == card)).count() as i64
}
