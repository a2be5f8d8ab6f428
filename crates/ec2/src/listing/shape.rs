//! An instance type as EC2 describes it, and the labels and resources that Karpenter gives it.

use serde::{Deserialize, Serialize};
use tenon_model::{InstanceType, Labels, keys};

use super::sizing::efa_only;
use super::{Overhead, burst};
use crate::keys::{CATEGORY, HYPERVISOR, SIZE, WINDOWS_BUILD};
use crate::spec::Family;
use crate::{Class, PlacementGroup};

/// What `DescribeInstanceTypes` says of a type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Shape {
    /// Its name, such as `m7i-flex.large`.
    pub name: String,
    /// `amd64` or `arm64`.
    pub arch: String,
    /// Default vCPUs.
    pub vcpus: i64,
    /// Advertised memory.
    pub memory_mib: i64,
    /// The maker of its CPU, such as `Intel`.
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
    /// Size of all local disks, NVMe or not, in decimal gigabytes.
    pub local_disk_gb: Option<u32>,
    /// Interfaces on each network card.
    pub network_cards: Vec<i64>,
    /// Whether it supports the Elastic Network Adapter.
    pub ena: bool,
    /// Whether it supports Nitro Enclaves.
    pub nitro_enclaves: bool,
    /// Whether it can host virtual machines.
    pub nested_virtualization: bool,
    /// The kinds of placement group that it can join.
    pub placement_strategies: Vec<String>,
    /// How many EBS volumes it can attach, the root volume included, with one network interface.
    pub ebs_attachments: Option<u32>,
    /// Whether those attachments are for volumes alone, and not shared with network interfaces.
    pub dedicated_attachments: bool,
    /// Whether it is not sold on demand.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_on_demand: bool,
    /// Its inference accelerators, if they are not Neuron devices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerators: Option<Accelerators>,
}

/// The accelerators of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accelerators {
    /// Their model.
    pub name: String,
    /// Their maker.
    pub manufacturer: String,
    /// How many.
    pub count: i64,
}

/// The GPUs of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Gpus {
    /// Their model, such as `A10G`.
    pub name: String,
    /// Their maker, such as `NVIDIA`.
    pub manufacturer: String,
    /// Whole GPUs.
    pub count: i64,
    /// Memory of each.
    pub memory_mib: u32,
}

/// The AWS Neuron devices of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NeuronDevices {
    /// Their model, such as `Inferentia2`.
    pub name: String,
    /// How many.
    pub count: i64,
    /// Cores of each.
    pub cores: i64,
}

impl Shape {
    /// The node that it becomes under a class, without region or offerings.
    pub fn describe(&self, class: &Class, overhead: &Overhead) -> InstanceType {
        let (capacity, (family, size)) = (self.capacity(class, overhead), self.family_and_size());
        let kubelet_settings = class.kubelet.results(self.variables(capacity.pods));
        InstanceType {
            name: self.name.as_str().into(),
            labels: self.labels(class.spec.sized_family()),
            allocatable: self.allocatable(class, &class.kubelet.clone().with(&kubelet_settings), &capacity),
            kubelet_settings,
            capacity,
            burst: burst::terms(family, size, class.spec.sized_family()),
            attach_limits: [("ebs.csi.aws.com".into(), self.attachable_volumes(class))].into(),
            offerings: vec![],
        }
    }

    /// Whether it can be launched with the class's settings, in its placement group.
    pub fn suits(&self, class: &Class, placement: Option<&PlacementGroup>) -> bool {
        let (spec, interfaces) = (&class.spec, &class.spec.network_interfaces);
        let boots = match spec.sized_family() {
            Family::Al2023 => self.family_and_size().0 != "a1",
            family => family.windows().is_none() || self.arch == "amd64",
        };
        let has_slot = |card: i32, device: i32| self.network_cards.get(card as usize) > Some(&device.into());
        let connects = self.ena
            && interfaces.iter().all(|interface| has_slot(interface.network_card_index, interface.device_index))
            && efa_only(class, None) <= self.efa_interfaces
            && i64::from(spec.ip_prefix_count.unwrap_or(0)) < self.addresses_per_interface;
        let joins = |strategy: &str| self.placement_strategies.iter().any(|own| own == strategy);
        boots
            && (interfaces.is_empty() || connects)
            && (spec.connection_tracking.is_none() || self.hypervisor == "nitro")
            && (spec.cpu_options.nested_virtualization.as_deref() != Some("enabled") || self.nested_virtualization)
            && placement.is_none_or(|group| joins(&group.strategy))
    }

    fn family_and_size(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or((&self.name, ""))
    }

    fn labels(&self, image: Family) -> Labels {
        let (family, size) = self.family_and_size();
        let (category, generation) = category_and_generation(family);
        let mut labels = Labels::from_iter([
            (keys::INSTANCE_TYPE, self.name.as_str()),
            (keys::ARCH, &self.arch),
            (keys::OS, if image.windows().is_some() { "windows" } else { "linux" }),
            ("karpenter.k8s.aws/nitro-sandbox", if self.nitro_enclaves { "true" } else { "false" }),
            (CATEGORY, category),
            (HYPERVISOR, &self.hypervisor),
            (SIZE, size),
        ]);
        image.windows().into_iter().for_each(|(_, build)| labels.insert(WINDOWS_BUILD, build));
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
        let neuron = self.neuron.iter().map(|it| (&*it.name, "aws", it.count));
        for (name, maker, count) in
            self.accelerators.iter().map(|it| (&*it.name, &*it.manufacturer, it.count)).chain(neuron)
        {
            set("accelerator-name", &name);
            set("accelerator-manufacturer", &maker);
            set("accelerator-count", &count);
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
