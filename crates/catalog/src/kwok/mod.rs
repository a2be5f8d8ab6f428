//! The instance types of Karpenter's kwok provider.

mod field;
mod file;

pub(crate) use file::from_json;
use tenon_api::{InputError, format_bytes, format_millis};
use tenon_model::{Catalog, Cluster, InstanceType, Labels, Money, ON_DEMAND, Offering, Price, Resources, SPOT, keys};

use crate::{Offer, Provider, types_in_use};

const GIB: i64 = 1 << 30;
const RESERVED_MILLICORES: i64 = 100;
const RESERVED_MEMORY: i64 = 10 << 20;

/// kwok without a file.
pub(crate) struct BuiltIn;

/// kwok with the types of a file.
pub(crate) struct Listed(pub Catalog);

impl Provider for BuiltIn {
    fn hosts(&self, cluster: &Cluster) -> bool {
        let listed = built_in().types;
        types_in_use(cluster).into_iter().any(|name| listed.contains_key(name))
    }

    fn offer(&self, _: &Cluster) -> Result<Offer, InputError> {
        Ok((built_in(), "Instance types and prices are those built into the kwok provider.".to_owned()))
    }
}

impl Provider for Listed {
    fn offer(&self, _: &Cluster) -> Result<Offer, InputError> {
        Ok((self.0.clone(), String::new()))
    }
}

/// Reads an instance-types file. `file` names it in errors.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Catalog, InputError> {
    from_json(file, &crate::json(file, bytes)?)
}

/// The 144 types that the provider offers without a file. Their price is linear in CPU and memory.
pub fn built_in() -> Catalog {
    let mut types = Vec::new();
    for (family, gib_per_core) in [("c", 2), ("s", 4), ("m", 8)] {
        for cores in [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256] {
            let mut capacity = Resources::new(cores * 1000, cores * gib_per_core * GIB, (cores * 16).min(1024));
            capacity.set("ephemeral-storage", 20 * GIB);
            let offerings = linear_offerings(&capacity);
            for (arch, os) in [("amd64", "linux"), ("amd64", "windows"), ("arm64", "linux"), ("arm64", "windows")] {
                let platform = Labels::from_iter([(keys::ARCH, arch), (keys::OS, os)]);
                let (name, memory) = (format!("{family}-{cores}x-{arch}-{os}"), format_bytes(capacity.memory));
                types.push(instance_type(&name, platform, capacity.clone(), &memory, offerings.clone()));
            }
        }
    }
    types.into_iter().collect()
}

fn linear_offerings(capacity: &Resources) -> Vec<Offering> {
    let on_demand = 0.025 * capacity.cpu as f64 / 1e3 + 0.001 * capacity.memory as f64 / 1e9;
    let in_zone = |zone: char| {
        [(ON_DEMAND, 1.0), (SPOT, 0.7)].map(|(capacity_type, share)| Offering {
            zone: format!("test-zone-{zone}").into(),
            capacity_type: capacity_type.into(),
            labels: Labels::default(),
            price: Price { hourly: Money::from_dollars(on_demand * share), estimated: false },
            prepaid: None,
            available: true,
        })
    };
    ('a'..='d').flat_map(in_zone).collect()
}

/// A type with the provider's labels and overhead. `memory` is the capacity as its label spells it.
fn instance_type(
    name: &str,
    mut labels: Labels,
    capacity: Resources,
    memory: &str,
    offerings: Vec<Offering>,
) -> InstanceType {
    let cpu = format_millis(capacity.cpu);
    labels.insert(keys::INSTANCE_TYPE, name);
    labels.insert("karpenter.kwok.sh/instance-family", family(name));
    labels.insert("karpenter.kwok.sh/instance-size", aws_size(name).unwrap_or(&cpu));
    labels.insert("karpenter.kwok.sh/instance-cpu", cpu);
    labels.insert("karpenter.kwok.sh/instance-memory", memory);
    let mut allocatable = capacity.clone();
    allocatable.cpu = (capacity.cpu - RESERVED_MILLICORES).max(0);
    allocatable.memory = (capacity.memory - RESERVED_MEMORY).max(0);
    InstanceType { name: name.into(), labels, capacity, allocatable, offerings, ..InstanceType::default() }
}

/// The name up to its first `.` or `-`, or else its first letter.
fn family(name: &str) -> &str {
    &name[..name.find(['.', '-']).unwrap_or_else(|| name.ceil_char_boundary(1))]
}

fn aws_size(name: &str) -> Option<&str> {
    let (_, size) = name.split_once('.').filter(|(family, _)| !family.contains('-'))?;
    let is_multiple = size.trim_start_matches(|c: char| c.is_ascii_digit()) == "xlarge";
    (is_multiple || ["nano", "micro", "small", "medium", "large", "metal"].contains(&size)).then_some(size)
}
