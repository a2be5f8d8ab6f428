//! What a node has, and how much of it the kubelet leaves to pods.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tenon_api::{parse_millis, parse_units};
use tenon_model::Resources;

use super::{Shape, data};
use crate::Class;
use crate::formula::Variables;
use crate::kubelet::{Amounts, Kubelet, threshold};
use crate::spec::{BlockDevice, Family};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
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
    pub(super) fn capacity(&self, class: &Class, overhead: &Overhead) -> Resources {
        static POD_INTERFACES: LazyLock<BTreeMap<String, i64>> = LazyLock::new(data::pod_interfaces);
        let mib = self.memory_mib - if self.arch == "arm64" { ARM_RESERVED_MIB } else { 0 };
        let usable_mib = (mib - (mib as f64 * overhead.vm_memory_share).ceil() as i64).max(0);
        let mut capacity = Resources::new(self.vcpus * 1000, usable_mib * MIB, self.pods(class, overhead));
        capacity.set(EPHEMERAL_STORAGE, self.disk_bytes(class));
        capacity.set("vpc.amazonaws.com/pod-eni", POD_INTERFACES.get(&self.name).copied().unwrap_or(0));
        let adapters =
            if class.spec.network_interfaces.is_empty() { self.efa_interfaces } else { efa_only(class, None) };
        capacity.set("vpc.amazonaws.com/efa", adapters);
        if class.spec.sized_family().windows().is_some() {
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

    pub(super) fn allocatable(&self, class: &Class, kubelet: &Kubelet, capacity: &Resources) -> Resources {
        let cpu =
            CPU_RESERVATION.iter().map(|&(from, to, share)| (capacity.cpu.clamp(from, to) - from) * share / 10_000);
        let pods = match class.spec.sized_family() {
            // Amazon Linux reserves by the pods that the addresses allow, whatever `maxPods` says.
            Family::Al2 | Family::Al2023 | Family::Custom => self.addressable_pods(class, 0),
            _ => capacity.pods,
        };
        let mut reserved = Resources::new(cpu.sum(), (255 + 11 * pods) * MIB, 0);
        reserved.set(EPHEMERAL_STORAGE, GIB);
        in_units(&kubelet.kube_reserved).for_each(|(name, amount)| reserved.set(name, amount));
        reserved += &in_units(&kubelet.system_reserved).collect();
        let signals = [("memory", "memory.available", "100Mi"), (EPHEMERAL_STORAGE, "nodefs.available", "10%")];
        let kept_free = signals.into_iter().filter_map(|(name, signal, default)| {
            let limit = kubelet.eviction_hard.get(signal).map_or(default, String::as_str);
            Some((name, threshold(limit, capacity.get(name))?))
        });
        reserved += &kept_free.collect();
        capacity.beyond(&reserved)
    }

    /// What the EBS CSI driver reports once the VPC CNI has attached every network interface that it can.
    pub(super) fn attachable_volumes(&self, class: &Class) -> u32 {
        let is_xen = self.hypervisor == "xen";
        let attachments = if is_xen { XEN_ATTACHMENTS } else { self.ebs_attachments.unwrap_or(USUAL_ATTACHMENTS) };
        let further_interfaces = if is_xen || self.dedicated_attachments { 0 } else { self.network_interfaces - 1 };
        let data_disks = class
            .spec
            .block_device_mappings
            .iter()
            .filter(|disk| !["/dev/xvda", "/dev/sda1"].contains(&&*disk.device_name));
        let disks = 1 + data_disks.count().max(usize::from(class.spec.sized_family() == Family::Bottlerocket));
        (i64::from(attachments) - further_interfaces - disks as i64).max(1) as u32
    }

    pub(super) fn variables(&self, max_pods: i64) -> Variables<'_> {
        let (default_enis, ips_per_eni) = (self.network_interfaces, self.addresses_per_interface);
        Variables {
            instance_type: &self.name,
            vcpus: self.vcpus,
            memory_mib: self.memory_mib,
            default_enis,
            ips_per_eni,
            max_pods,
        }
    }

    fn pods(&self, class: &Class, overhead: &Overhead) -> i64 {
        let usual = match class.spec.sized_family().windows() {
            Some(_) => WINDOWS_PODS,
            None => self.addressable_pods(class, overhead.reserved_interfaces),
        };
        let by_formula = || class.kubelet.max_pods_formula.as_ref()?.count(self.variables(usual));
        let pods = class.kubelet.max_pods.map(i64::from).or_else(by_formula).unwrap_or(usual);
        let per_core =
            class.kubelet.pods_per_core.filter(|each| *each > 0 && class.spec.sized_family() != Family::Bottlerocket);
        per_core.map_or(pods, |each| pods.min(i64::from(each).saturating_mul(self.vcpus)))
    }

    /// How many pods the VPC CNI has addresses for. Each interface keeps one, and two pods use the host's.
    fn addressable_pods(&self, class: &Class, reserved_interfaces: i64) -> i64 {
        match self.network_interfaces - reserved_interfaces - efa_only(class, Some(0)) {
            ..=0 => 0,
            usable => usable * (self.addresses_per_interface - 1) + 2,
        }
    }

    fn disk_bytes(&self, class: &Class) -> i64 {
        let (device, default) = match class.spec.sized_family() {
            Family::Al2 | Family::Al2023 => (Some("/dev/xvda"), 20 * GIB),
            Family::Bottlerocket => (Some("/dev/xvdb"), 20 * GIB),
            Family::Windows2019 | Family::Windows2022 | Family::Windows2025 => (Some("/dev/sda1"), 50 * GIB),
            Family::Custom => (None, 20 * GIB),
        };
        let local = self
            .local_disk_gb
            .filter(|_| class.spec.instance_store_policy.is_some())
            .map(|gb| i64::from(gb) * 1_000_000_000);
        let disks = &class.spec.block_device_mappings;
        let root = disks.iter().find(|disk| disk.root_volume);
        let data = device.map_or(disks.last(), |device| disks.iter().find(|disk| disk.device_name == device));
        let size = |disk: Option<&BlockDevice>| disk?.ebs.as_ref()?.bytes();
        local.or_else(|| size(root)).or_else(|| size(data)).unwrap_or(default)
    }
}

/// The class's interfaces without an address, on one card or on all.
pub(super) fn efa_only(class: &Class, card: Option<i32>) -> i64 {
    let adapters = class.spec.network_interfaces.iter().filter(|it| it.is_efa_only());
    adapters.filter(|it| card.is_none_or(|card| it.network_card_index == card)).count() as i64
}

/// Reserved quantities in the units of [`Resources`].
fn in_units(amounts: &Amounts) -> impl Iterator<Item = (&str, i64)> {
    let parse = |name, text| if name == "cpu" { parse_millis(text) } else { parse_units(text) };
    amounts.iter().filter_map(move |(name, text)| Some((name.as_str(), parse(name, text).ok()?)))
}
