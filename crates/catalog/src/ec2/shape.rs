//! An instance type as EC2 describes it, and the labels and resources that Karpenter gives it.

use serde::Deserialize;
use tenon_model::{InstanceType, Labels, Resources, keys};

use super::{CATEGORY, HYPERVISOR, KubeletSettings, SIZE};
use crate::{EPHEMERAL_STORAGE, MIB};

/// Graviton keeps this much memory from the kernel.
const ARM_RESERVED_MIB: i64 = 64;
/// What the hypervisor and kernel are assumed to take, in thousandths of the memory.
const VM_OVERHEAD_PER_MILLE: i64 = 75;

/// What `DescribeInstanceTypes` says of a type.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Shape {
    /// Such as `m7i-flex.large`.
    pub name: String,
    /// `amd64` or `arm64`.
    pub arch: String,
    /// Default vCPUs.
    pub vcpus: i64,
    /// Advertised memory.
    pub memory_mib: i64,
    /// Such as `Intel`.
    pub cpu_manufacturer: String,
    /// Sustained clock speed.
    pub clock_mhz: u32,
    /// `nitro` or `xen`; empty on bare metal.
    pub hypervisor: String,
    /// Whether it is sold as spot.
    pub spot: bool,
    /// Interfaces on the default network card.
    pub network_interfaces: i64,
    /// IPv4 addresses on each.
    pub addresses_per_interface: i64,
    /// Elastic Fabric Adapters.
    pub efa_interfaces: i64,
    /// Baseline bandwidth of all network cards.
    pub network_mbps: u32,
    /// Whether traffic between instances is encrypted.
    pub encrypts_in_transit: bool,
    /// Peak EBS bandwidth, if the type is always EBS-optimized.
    pub ebs_mbps: Option<u32>,
    /// Size of all local NVMe disks, in decimal gigabytes.
    pub local_nvme_gb: Option<u32>,
    /// Its GPUs.
    pub gpus: Option<Gpus>,
    /// Its Inferentia or Trainium chips.
    pub neuron: Option<NeuronDevices>,
}

/// The GPUs of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Gpus {
    /// Such as `A10G`.
    pub name: String,
    /// Such as `NVIDIA`.
    pub manufacturer: String,
    /// Whole GPUs.
    pub count: i64,
    /// Memory of each.
    pub memory_mib: u32,
}

/// The AWS Neuron devices of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct NeuronDevices {
    /// Such as `Inferentia2`.
    pub name: String,
    /// How many.
    pub count: i64,
    /// Cores of each.
    pub cores: i64,
}

impl Shape {
    /// The Amazon Linux node that it becomes under these settings, without region or offerings.
    pub fn describe(&self, kubelet: &KubeletSettings) -> InstanceType {
        let capacity = self.capacity(kubelet);
        let allocatable = kubelet.allocatable(self, &capacity);
        InstanceType {
            name: self.name.as_str().into(),
            labels: self.labels(),
            capacity,
            allocatable,
            offerings: vec![],
        }
    }

    /// How many pods the VPC CNI has addresses for. Each interface keeps one, and two pods use the host's.
    pub(super) fn addressable_pods(&self, reserved_interfaces: i64) -> i64 {
        match self.network_interfaces - reserved_interfaces {
            ..=0 => 0,
            usable => usable * (self.addresses_per_interface - 1) + 2,
        }
    }

    fn capacity(&self, kubelet: &KubeletSettings) -> Resources {
        let mib = self.memory_mib - if self.arch == "arm64" { ARM_RESERVED_MIB } else { 0 };
        let usable_mib = mib * (1000 - VM_OVERHEAD_PER_MILLE) / 1000;
        let mut capacity = Resources::new(self.vcpus * 1000, usable_mib * MIB, kubelet.pods(self));
        capacity.set(EPHEMERAL_STORAGE, kubelet.disk_bytes);
        capacity.set("vpc.amazonaws.com/efa", self.efa_interfaces);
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

    fn labels(&self) -> Labels {
        let (family, size) = self.name.split_once('.').unwrap_or((&self.name, ""));
        let (category, generation) = category_and_generation(family);
        let mut labels = Labels::from_iter([
            (keys::INSTANCE_TYPE, self.name.as_str()),
            (keys::ARCH, &self.arch),
            (keys::OS, "linux"),
            (CATEGORY, category),
            (HYPERVISOR, &self.hypervisor),
            (SIZE, size),
        ]);
        let mut set = |name: &str, value: &dyn ToString| {
            let value = value.to_string().to_lowercase().replace(' ', "-");
            labels.insert(format!("karpenter.k8s.aws/instance-{name}"), value);
        };
        set("family", &family);
        set("generation", &generation);
        set("capability-flex", &family.contains("-flex"));
        set("cpu", &self.vcpus);
        set("cpu-manufacturer", &self.cpu_manufacturer);
        set("cpu-sustained-clock-speed-mhz", &self.clock_mhz);
        set("memory", &self.memory_mib);
        set("network-bandwidth", &self.network_mbps);
        set("encryption-in-transit-supported", &self.encrypts_in_transit);
        set("tenancy", &"default");
        self.ebs_mbps.iter().for_each(|mbps| set("ebs-bandwidth", mbps));
        self.local_nvme_gb.iter().for_each(|gb| set("local-nvme", gb));
        if let Some(gpus) = &self.gpus {
            set("gpu-name", &gpus.name);
            set("gpu-manufacturer", &gpus.manufacturer);
            set("gpu-count", &gpus.count);
            set("gpu-memory", &gpus.memory_mib);
        }
        if let Some(devices) = &self.neuron {
            set("accelerator-name", &devices.name);
            set("accelerator-manufacturer", &"aws");
            set("accelerator-count", &devices.count);
        }
        labels
    }
}

/// `m` and `7` of `m7i-flex`; `u` and `1` of `u-6tb1`, whose memory stands between the two.
fn category_and_generation(family: &str) -> (&str, &str) {
    let (category, rest) = family.split_at(family.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(family.len()));
    let rest = rest.strip_prefix('-').and_then(|rest| rest.split_once("tb")).map_or(rest, |(_, rest)| rest);
    (category, rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default())
}
