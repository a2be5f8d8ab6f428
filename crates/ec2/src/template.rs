//! What goes into a launch template.

use serde::Serialize;
use tenon_model::Resources;

use crate::order::EFA;
use crate::spec::{BlockDevice, ConnectionTracking, Ebs, Family, MetadataOptions, Spec};
use crate::user_data::Boot;
use crate::{Choice, LaunchSpec, Market, Order, Problem, Tags, canonical, digest, keys};

/// The contents of a launch template.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Template {
    /// The AMI.
    pub image: String,
    /// The user data, as text.
    pub user_data: String,
    /// The instance profile's name.
    pub profile: String,
    /// The security groups of every interface.
    pub groups: Vec<String>,
    /// The network interfaces.
    pub interfaces: Vec<Interface>,
    /// The disks, where they are not the AMI's.
    pub disks: Vec<BlockDevice>,
    /// The metadata service.
    pub metadata: MetadataOptions,
    /// Whether CloudWatch samples each minute.
    pub monitoring: bool,
    /// `enabled` or `disabled`.
    pub nested_virtualization: Option<String>,
    /// Whether Nitro Enclaves are on.
    pub enclave: bool,
    /// `default` or `dedicated`.
    pub tenancy: String,
    /// The placement group's ID.
    pub placement_group: Option<String>,
    /// The partition within it.
    pub partition: Option<i32>,
    /// Whether the instance stays out of reservations other than its own.
    pub targets_reservations: bool,
    /// The reservation to launch into.
    pub reservation: Option<String>,
    /// EC2's name for a market that a template must name.
    pub market_type: Option<&'static str>,
    /// Whether there is a spot request to tag.
    pub is_spot: bool,
    /// The tags of the template, the interfaces and the spot request.
    pub tags: Tags,
}

/// A network interface of a [`Template`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Interface {
    /// The network card, unless it is the default one.
    pub card: Option<i32>,
    /// The device index.
    pub device: i32,
    /// `interface`, `efa` or `efa-only`.
    pub kind: Option<String>,
    /// Whether it has a public IPv4 address, unless the subnet decides.
    pub public_address: Option<bool>,
    /// IPv4 prefixes.
    pub ipv4_prefixes: Option<i32>,
    /// IPv6 prefixes.
    pub ipv6_prefixes: Option<i32>,
    /// Whether it has an IPv6 address.
    pub ipv6: bool,
    /// Its idle timeouts.
    pub tracking: Option<ConnectionTracking>,
}

impl Template {
    /// How the name of every launch template starts, Karpenter's too.
    pub const PREFIX: &str = "karpenter.k8s.aws/";

    /// Its name, which stands for its contents.
    pub fn name(&self) -> String {
        format!("{}{}", Self::PREFIX, digest([canonical(self)]))
    }
}

impl LaunchSpec {
    /// The templates that an order needs, each with the positions of the choices that use it.
    pub fn templates(&self, order: &Order) -> Result<Vec<(Template, Vec<usize>)>, Problem> {
        let mut groups: Vec<(_, Vec<usize>)> = Vec::new();
        for (at, choice) in order.choices.iter().enumerate() {
            let key = self.template_key(choice);
            match groups.iter_mut().find(|(known, _)| *known == key) {
                Some((_, positions)) => positions.push(at),
                None => groups.push((key, vec![at])),
            }
        }
        groups.into_iter().map(|(_, at)| Ok((self.template(&order.choices[at[0]], order.market)?, at))).collect()
    }

    /// Equal for the choices that one template serves.
    pub(crate) fn template_key<'a>(&'a self, choice: &'a Choice) -> impl Ord + use<'a> {
        let image = self.resolved.class.status.image_for(&choice.kind.labels).map(|ami| &ami.id);
        (image, choice.kind.capacity.pods, self.adapters(choice), choice.reservation(), &choice.kind.kubelet_settings)
    }

    /// The capacity and allocatable of the instance. It has only the adapters that it is given.
    pub fn resources_of(&self, choice: &Choice) -> [Resources; 2] {
        let mut both = [&choice.kind.capacity, &choice.kind.allocatable].map(Resources::without_devices);
        if !self.wants_efa() && self.resolved.class.spec.network_interfaces.is_empty() {
            both.iter_mut().for_each(|resources| resources.set(EFA, 0));
        }
        both
    }

    fn template(&self, choice: &Choice, market: Market) -> Result<Template, Problem> {
        let (class, cluster_info) = (&self.resolved.class, &*self.cluster_info);
        let (spec, status) = (&class.spec, &class.status);
        let no_image = || Problem::new("AMINotFound", format!("no AMI suits {}", choice.kind.name));
        let image = status.image_for(&choice.kind.labels).ok_or_else(no_image)?;
        let (labels, taints, max_pods) = (self.kubelet_labels(choice), self.taints(), choice.kind.capacity.pods);
        let kubelet_results = choice.kind.kubelet_settings.clone();
        Ok(Template {
            image: image.id.clone(),
            user_data: Boot { spec, cluster_info, image_name: &image.name, labels, taints, max_pods, kubelet_results }
                .user_data()?,
            profile: status.instance_profile.clone().unwrap_or_default(),
            groups: status.security_groups.iter().map(|group| group.id.clone()).collect(),
            interfaces: interfaces(spec, cluster_info.is_ipv6(), self.adapters(choice)),
            disks: disks(spec),
            metadata: spec.metadata_options.clone(),
            monitoring: spec.detailed_monitoring.unwrap_or(false),
            nested_virtualization: spec.cpu_options.nested_virtualization.clone(),
            enclave: self.wants_enclave(),
            tenancy: choice.kind.labels.get(keys::TENANCY).map_or("default", |tenancy| tenancy).to_owned(),
            placement_group: self.resolved.placement.as_ref().map(|group| group.id.to_string()),
            partition: choice.partition(),
            targets_reservations: cluster_info.targets_reservations,
            reservation: choice.reservation().map(str::to_owned),
            market_type: match market {
                Market::Block => Some("capacity-block"),
                Market::Interruptible => Some("interruptible-capacity-reservation"),
                Market::Reserved | Market::Spot | Market::OnDemand => None,
            },
            is_spot: market == Market::Spot,
            tags: cluster_info.launch_tags(class, self.pool()),
        })
    }

    /// A node has Elastic Fabric Adapters only if its pods ask for one, and then all that the type allows.
    fn adapters(&self, choice: &Choice) -> i32 {
        if self.wants_efa() { choice.kind.capacity.get(EFA) as i32 } else { 0 }
    }
}

fn interfaces(spec: &Spec, ipv6: bool, adapters: i32) -> Vec<Interface> {
    let plain = Interface {
        public_address: spec.associate_public_ip_address,
        ipv4_prefixes: spec.ip_prefix_count.filter(|_| !ipv6),
        ipv6_prefixes: spec.ip_prefix_count.filter(|_| ipv6),
        ipv6,
        tracking: spec.connection_tracking.clone(),
        ..Interface::default()
    };
    let placed = |card, device, kind: &str| {
        let rest = if kind == "efa-only" { Interface::default() } else { plain.clone() };
        Interface { card: Some(card), device, kind: Some(kind.to_owned()), ..rest }
    };
    match (&spec.network_interfaces[..], adapters) {
        ([], 0) => vec![plain.clone()],
        ([], _) => (0..adapters).map(|card| placed(card, card.min(1), "efa")).collect(),
        (listed, _) => {
            listed.iter().map(|it| placed(it.network_card_index, it.device_index, &it.interface_type)).collect()
        }
    }
}

fn disks(spec: &Spec) -> Vec<BlockDevice> {
    let defaults: &[(&str, &str)] = match spec.family() {
        _ if !spec.block_device_mappings.is_empty() => return spec.block_device_mappings.clone(),
        Family::Custom => &[],
        Family::Al2 | Family::Al2023 => &[("/dev/xvda", "20Gi")],
        Family::Bottlerocket => &[("/dev/xvda", "6Gi"), ("/dev/xvdb", "20Gi")],
        Family::Windows2019 | Family::Windows2022 | Family::Windows2025 => &[("/dev/sda1", "50Gi")],
    };
    let disk = |&(name, size): &(&str, &str)| {
        let (volume_size, volume_type) = (Some(size.into()), Some("gp3".into()));
        let ebs = Ebs { encrypted: Some(true), volume_size, volume_type, ..Ebs::default() };
        BlockDevice { device_name: name.into(), root_volume: false, ebs: Some(ebs) }
    };
    defaults.iter().map(disk).collect()
}
