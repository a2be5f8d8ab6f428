//! The labels that a cloud sets, and keys that only look like them.

use tenon_api::Fault;
use tenon_catalog::ec2::AUTO_MODE;
use tenon_catalog::is_of_another_cloud;
use tenon_model::{NodePool, keys, standard_key};

use super::{Found, requirement_field};
use crate::Rule;
use crate::spelling::suggestion;

pub(super) const AWS_DOMAIN: &str = "karpenter.k8s.aws";
pub(super) const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub(super) const PLACES: [&str; 3] = [keys::REGION, keys::ZONE, ZONE_ID];

const STANDARD: [&str; 8] = [
    keys::ARCH,
    keys::OS,
    keys::INSTANCE_TYPE,
    keys::CAPACITY_TYPE,
    keys::REGION,
    keys::ZONE,
    ZONE_ID,
    tenon_ec2::keys::WINDOWS_BUILD,
];
/// The well-known labels under [`AWS_DOMAIN`].
const OF_AWS: &str = "ec2nodeclass nitro-sandbox placement-group-id placement-group-partition
    capacity-reservation-id capacity-reservation-type capacity-reservation-interruptible
    instance-category instance-family instance-generation instance-size instance-hypervisor instance-tenancy
    instance-cpu instance-cpu-manufacturer instance-cpu-sustained-clock-speed-mhz instance-memory instance-local-nvme
    instance-ebs-bandwidth instance-network-bandwidth instance-encryption-in-transit-supported instance-capability-flex
    instance-gpu-name instance-gpu-manufacturer instance-gpu-count instance-gpu-memory
    instance-accelerator-name instance-accelerator-manufacturer instance-accelerator-count";
/// A label of one's own would not be under a domain with these in it.
const PLATFORM_DOMAINS: [&str; 4] = ["kubernetes", "k8s", "karpenter", "amazonaws"];

/// Whether a cloud sets the label, rather than the pool.
pub(super) fn is_well_known(key: &str) -> bool {
    STANDARD.contains(&standard_key(key))
        || split(key).0 == AWS_DOMAIN
        || key.starts_with("eks.amazonaws.com/instance-")
}

pub(super) fn unknown(pool: &NodePool) -> Found {
    let mut known: Vec<String> = STANDARD.map(str::to_owned).into();
    let own = &*pool.node_class.group;
    let is_for_aws = [AWS_DOMAIN, AUTO_MODE].contains(&own);
    known.extend(OF_AWS.split_whitespace().filter(|_| is_for_aws).map(|name| format!("{own}/{name}")));
    known.extend(["compute-type", "nodeclass"].iter().filter(|_| own == AUTO_MODE).map(|name| format!("{own}/{name}")));
    let found = pool.requirements.iter().enumerate().filter_map(|(at, wanted)| {
        let key = standard_key(&wanted.requirement.key);
        let (domain, name) = split(key);
        let is_platforms = PLATFORM_DOMAINS.iter().any(|mark| domain.contains(mark)) || name.starts_with("instance-");
        let is_suspect = is_for_aws || name == "instance-type" || (domain == AWS_DOMAIN && is_of_another_cloud(pool));
        if known.iter().any(|known| known == key) || !is_platforms || !is_suspect {
            return None;
        }
        let guess = match known.iter().find(|known| split(known).1 == name) {
            Some(namesake) => format!("; did you mean {namesake}?"),
            None => suggestion(key, known.iter().map(String::as_str)),
        };
        let (rule, message) = match domain {
            AWS_DOMAIN if own == AWS_DOMAIN => {
                (Rule::Schema, format!("{key} is none of the labels that AWS nodes have{guess}"))
            }
            _ if domain == AWS_DOMAIN || domain == own => {
                (Rule::UnknownLabel, format!("{key} is no label that Tenon knows this pool's nodes to have{guess}"))
            }
            _ if guess.is_empty() => return None,
            _ => {
                (Rule::UnknownLabel, format!("{key} only labels nodes, and does not restrict what is launched{guess}"))
            }
        };
        Some((rule, Fault::new(format_args!("{}.key", requirement_field(at)), message)))
    });
    found.collect()
}

fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}
