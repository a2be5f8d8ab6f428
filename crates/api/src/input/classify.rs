//! What to do with an object, by its `apiVersion` and `kind`.

use crate::error::Fault;
use crate::{RESOURCES, Resource};

const WORKLOADS: [(&str, &str); 4] =
    [("apps/v1", "Deployment"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job")];

/// Kinds that bear on Karpenter's decisions but not on Tenon's, and what the plan assumes instead.
const UNREAD: [(&str, &str, &str); 3] = [
    ("karpenter.k8s.aws", "EC2NodeClass", "new nodes are sized with the default kubelet and disk settings"),
    ("karpenter.sh", "NodeOverlay", "the catalog's prices and capacities apply unchanged"),
    ("autoscaling.x-k8s.io", "CapacityBuffer", "the plan keeps no spare room"),
];

const RETIRED: [(&str, &str); 3] =
    [("karpenter.sh", "Provisioner"), ("karpenter.sh", "Machine"), ("karpenter.k8s.aws", "AWSNodeTemplate")];

pub(super) enum Class {
    Read(&'static Resource),
    /// May stand for pods that do not exist yet.
    Workload(&'static str),
    /// Is ignored, with this consequence.
    Unread(&'static str),
    Irrelevant,
}

pub(super) fn classify(api_version: &str, kind: &str) -> Result<Class, Fault> {
    let group = group_of(api_version);
    if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Fault::new("kind", format_args!("{kind:?} may hold only ASCII letters, digits and hyphens")));
    }
    let is = |known_version, known_kind| is_meant(api_version, kind, known_version, known_kind);
    for resource in RESOURCES.iter().rev() {
        if is(resource.api_version, resource.kind_name)? {
            // The fields that Tenon reads are the same in every version of the built-in kinds.
            let is_readable = !resource.optional || api_version == resource.api_version;
            return if is_readable { Ok(Class::Read(resource)) } else { Err(unsupported(api_version, resource)) };
        }
    }
    for (version, workload) in WORKLOADS {
        if is(version, workload)? {
            return Ok(Class::Workload(workload));
        }
    }
    if RETIRED.contains(&(group, kind)) {
        let cause = format!("{api_version} is not supported; convert it to Karpenter's v1 NodePool and node class");
        return Err(Fault::new("apiVersion", cause));
    }
    let unread = UNREAD.iter().find(|(known_group, known_kind, _)| (group, kind) == (*known_group, *known_kind));
    Ok(match unread {
        Some((_, _, consequence)) => Class::Unread(consequence),
        None if ["karpenter.sh", "tenon.sh"].contains(&group) && kind != "NodePoolState" => {
            Class::Unread("Tenon knows no such kind")
        }
        None => Class::Irrelevant,
    })
}

/// Whether the object is of the known type. A near miss is an error, lest the object be skipped in silence.
fn is_meant(api_version: &str, kind: &str, known_version: &str, known_kind: &str) -> Result<bool, Fault> {
    let (group, known_group) = (group_of(api_version), group_of(known_version));
    // Other projects have kinds called Node and NodePool too. Their groups always hold a dot.
    if !kind.eq_ignore_ascii_case(known_kind) || (group != known_group && group.contains('.')) {
        return Ok(false);
    }
    if api_version.is_empty() || group != known_group {
        let found = if api_version.is_empty() { "missing".to_owned() } else { format!("{api_version:?} is wrong") };
        return Err(Fault::new("apiVersion", format_args!("{found}; a {known_kind} has {known_version}")));
    }
    if kind != known_kind {
        return Err(Fault::new("kind", format_args!("{kind:?} is spelled {known_kind}")));
    }
    Ok(true)
}

fn unsupported(api_version: &str, resource: &Resource) -> Fault {
    Fault::new("apiVersion", format_args!("{api_version} is not supported; convert it to {}", resource.api_version))
}

fn group_of(api_version: &str) -> &str {
    match api_version.split_once('/') {
        Some(("extensions", _)) => "apps",
        Some((group, _)) => group,
        None => "",
    }
}
