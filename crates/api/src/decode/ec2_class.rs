//! EC2NodeClasses, as far as they decide what a node can hold. A value that cannot be used is left at its default.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{AmiFamily, Disk, Ec2Class, Interface, KubeletSettings, Name, Reservation, Threshold, Zone};

use super::Interner;
use super::metadata::{Condition, Metadata, truth_of};
use super::observed::ready_generation;
use super::selector::Expression;
use crate::error::{At, Fault};
use crate::wire::{self, Number, Raw, Text, each, objects};
use crate::{parse_millis, parse_units, setting};

const FAMILIES: [(&str, AmiFamily); 7] = [
    ("AL2", AmiFamily::Al2),
    ("AL2023", AmiFamily::Al2023),
    ("Bottlerocket", AmiFamily::Bottlerocket),
    ("Custom", AmiFamily::Custom),
    ("Windows2019", AmiFamily::Windows2019),
    ("Windows2022", AmiFamily::Windows2022),
    ("Windows2025", AmiFamily::Windows2025),
];

type Numbers<'a> = BTreeMap<Text<'a>, Option<Number<'a>>>;

objects! {
    struct WireClass<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    struct Spec<'a> {
        ami_family: Text<'a>,
        ami_selector_terms: Vec<ImageTerm<'a>>,
        kubelet: Kubelet<'a>,
        block_device_mappings: Vec<Mapping<'a>>,
        instance_store_policy: Text<'a>,
        network_interfaces: Vec<WireInterface<'a>>,
        ip_prefix_count: u32,
        connection_tracking: Raw<'a>,
        cpu_options: CpuOptions<'a>,
    }

    struct ImageTerm<'a> {
        alias: Text<'a>,
    }

    struct Kubelet<'a> {
        max_pods: Text<'a>,
        pods_per_core: Text<'a>,
        kube_reserved: Numbers<'a>,
        system_reserved: Numbers<'a>,
        eviction_hard: Signals<'a>,
    }

    struct Signals<'a> {
        #[serde(rename = "memory.available")]
        memory: Number<'a>,
        #[serde(rename = "nodefs.available")]
        disk: Number<'a>,
    }

    struct Mapping<'a> {
        device_name: Text<'a>,
        root_volume: bool,
        ebs: Ebs<'a>,
    }

    struct Ebs<'a> {
        volume_size: Number<'a>,
    }

    struct WireInterface<'a> {
        network_card_index: u32,
        device_index: u32,
        interface_type: Text<'a>,
    }

    struct CpuOptions<'a> {
        nested_virtualization: Text<'a>,
    }

    struct Status<'a> {
        conditions: Vec<Condition<'a>>,
        subnets: Vec<Subnet<'a>>,
        amis: Vec<Image<'a>>,
        capacity_reservations: Vec<WireReservation<'a>>,
    }

    struct Subnet<'a> {
        zone: Text<'a>,
        #[serde(rename = "zoneID")]
        zone_id: Text<'a>,
    }

    struct Image<'a> {
        requirements: Vec<Expression<'a>>,
    }

    struct WireReservation<'a> {
        id: Text<'a>,
        availability_zone: Text<'a>,
        instance_type: Text<'a>,
        reservation_type: Text<'a>,
        interruptible: bool,
        state: Text<'a>,
    }
}

/// Turns faults into warnings.
struct Lenient<'w>(&'w mut Vec<Fault>);

impl Lenient<'_> {
    fn read<T>(
        &mut self,
        field: impl std::fmt::Display,
        text: &Text,
        convert: impl FnOnce(&str) -> Result<T, Fault>,
    ) -> Option<T> {
        let converted = convert(text.given()?.trim()).at(format_args!("spec.{field}"));
        converted.map_err(|fault| self.0.push(fault.so("it is ignored"))).ok()
    }
}

pub(super) fn class(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Ec2Class, Fault> {
    let WireClass { metadata, spec, status } = wire::parse(json)?;
    let lenient = &mut Lenient(warnings);
    let is_current = ready_generation(json).is_none_or(|seen| seen >= metadata.generation);
    let ready = truth_of(&status.conditions, "Ready").map_or(metadata.uid.is_empty(), |ready| ready && is_current);
    let zones: BTreeSet<Zone> = status.subnets.iter().filter_map(|subnet| subnet.zone(interner)).collect();
    let images = each("status.amis", &status.amis, |image| {
        each("requirements", &image.requirements, |listed| Ok(listed.of_claim(interner)?.requirement))
    })?;
    let policy = &spec.instance_store_policy;
    Ok(Ec2Class {
        name: metadata.name(interner)?,
        generation: metadata.generation,
        ready: ready && metadata.deleted_at()?.is_none(),
        family: spec.family(lenient),
        kubelet: spec.kubelet.convert(lenient),
        disks: spec.block_device_mappings.iter().enumerate().map(|(at, disk)| disk.convert(at, lenient)).collect(),
        uses_instance_store: lenient.read("instanceStorePolicy", policy, |_| policy.one_of(&[("RAID0", ())])).is_some(),
        interfaces: spec.network_interfaces.iter().map(WireInterface::convert).collect(),
        ip_prefixes: spec.ip_prefix_count.into(),
        tracks_connections: spec.connection_tracking.json().is_some(),
        nests_virtualization: spec.cpu_options.nested_virtualization == "enabled",
        zones: zones.into_iter().collect(),
        images,
        reservations: status.capacity_reservations.iter().map(|listed| listed.convert(interner)).collect(),
        placement_group: None,
    })
}

impl Spec<'_> {
    fn family(&self, lenient: &mut Lenient) -> AmiFamily {
        let of_alias = |alias: &str| {
            let name = alias.split_once('@').map_or(alias, |(name, _)| name);
            let found = FAMILIES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            found.map(|(_, family)| *family).ok_or_else(|| Fault::because(format_args!("{name:?} is no AMI family")))
        };
        let stated = lenient.read("amiFamily", &self.ami_family, |_| self.ami_family.one_of(&FAMILIES));
        let mut terms = self.ami_selector_terms.iter().enumerate();
        let implied = || {
            terms.find_map(|(at, term)| lenient.read(format!("amiSelectorTerms[{at}].alias"), &term.alias, of_alias))
        };
        stated.or_else(implied).unwrap_or_default()
    }
}

impl Kubelet<'_> {
    fn convert(&self, lenient: &mut Lenient) -> KubeletSettings {
        let count = |text: &str| setting::count(text).map(i64::from).map_err(Fault::because);
        let Signals { memory, disk } = &self.eviction_hard;
        KubeletSettings {
            max_pods: lenient.read("kubelet.maxPods", &self.max_pods, count),
            pods_per_core: lenient.read("kubelet.podsPerCore", &self.pods_per_core, count),
            kube_reserved: reserved("kubeReserved", &self.kube_reserved, lenient),
            system_reserved: reserved("systemReserved", &self.system_reserved, lenient),
            memory_threshold: lenient.read("kubelet.evictionHard.memory.available", memory, threshold),
            disk_threshold: lenient.read("kubelet.evictionHard.nodefs.available", disk, threshold),
        }
    }
}

fn reserved(field: &str, amounts: &Numbers, lenient: &mut Lenient) -> BTreeMap<Name, i64> {
    let mut reserved = BTreeMap::new();
    for (name, amount) in amounts.iter().filter_map(|(name, amount)| Some((&**name, amount.as_ref()?))) {
        let parse = if name == "cpu" { parse_millis } else { parse_units };
        let amount = lenient.read(format_args!("kubelet.{field}.{name}"), amount, |text| Ok(parse(text)?));
        reserved.extend(amount.map(|amount| (name.into(), amount)));
    }
    reserved
}

fn threshold(text: &str) -> Result<Threshold, Fault> {
    let Some(number) = text.strip_suffix('%') else { return Ok(Threshold::Bytes(parse_units(text)?)) };
    let percent = number.trim_end().parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(Threshold::Percent).ok_or_else(|| Fault::because(format_args!("{text:?} is not from 0% to 100%")))
}

impl Mapping<'_> {
    fn convert(&self, at: usize, lenient: &mut Lenient) -> Disk {
        let size = |text: &str| match parse_units(text)? {
            // A bare 100 was meant as gigabytes.
            ..1_000_000_000 => Err(Fault::because(format_args!("{text:?} is not a size such as 100Gi"))),
            bytes => Ok(bytes),
        };
        let bytes = lenient.read(format_args!("blockDeviceMappings[{at}].ebs.volumeSize"), &self.ebs.volume_size, size);
        Disk { device: Name::from(&*self.device_name), is_root: self.root_volume, bytes }
    }
}

impl WireInterface<'_> {
    fn convert(&self) -> Interface {
        Interface {
            card: self.network_card_index,
            device: self.device_index,
            is_efa: self.interface_type == "efa-only",
        }
    }
}

impl Subnet<'_> {
    fn zone(&self, interner: &mut Interner) -> Option<Zone> {
        Some(Zone { name: interner.given(&self.zone)?, id: interner.given(&self.zone_id) })
    }
}

impl WireReservation<'_> {
    fn convert(&self, interner: &mut Interner) -> Reservation {
        Reservation {
            id: interner.name(&self.id),
            zone: interner.name(&self.availability_zone),
            instance_type: interner.name(&self.instance_type),
            is_block: self.reservation_type == "capacity-block",
            interruptible: self.interruptible,
            expiring: self.state == "expiring",
        }
    }
}
