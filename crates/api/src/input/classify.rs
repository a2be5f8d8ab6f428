//! What to do with an object, by its `apiVersion` and `kind`.

use crate::convert::OLD;
use crate::error::Fault;
use crate::{RESOURCES, Resource};

/// What older releases of Karpenter recorded about each machine.
const OLD_CLAIMS: [(&str, &str); 2] = [("karpenter.sh/v1alpha5", "Machine"), ("karpenter.sh/v1beta1", "NodeClaim")];

pub(super) enum Class {
    Read(&'static Resource),
    /// A workload, which may stand for pods that do not exist yet.
    Workload(&'static str),
    /// An object that must be converted to v1.
    Old,
    /// An object that is ignored, with this consequence.
    Unread(&'static str),
    Irrelevant,
}

pub(super) fn classify(api_version: &str, kind: &str) -> Result<Class, Fault> {
    let group = group_of(api_version);
    if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Fault::new("kind", format_args!("{kind:?} may hold only ASCII letters, digits and hyphens")));
    }
    if OLD.contains(&(api_version, kind)) {
        return Ok(Class::Old);
    }
    if OLD_CLAIMS.contains(&(api_version, kind)) {
        return Ok(Class::Unread("before v1, Tenon goes by their nodes alone"));
    }
    let is = |known_version, known_kind| is_meant(api_version, kind, known_version, known_kind);
    for resource in RESOURCES.iter().rev() {
        if is(resource.api_version, resource.kind_name)? {
            if group == "resource.k8s.io" && api_version != resource.api_version {
                return Ok(Class::Unread("Tenon reads only resource.k8s.io/v1"));
            }
            // The fields that Tenon reads are the same in every version of the other built-in kinds and of a VPA.
            let is_readable =
                !resource.optional || kind == "VerticalPodAutoscaler" || api_version == resource.api_version;
            return if is_readable { Ok(Class::Read(resource)) } else { Err(unsupported(api_version, resource)) };
        }
    }
    if is("apps/v1", "ReplicaSet")? {
        return Ok(Class::Workload("ReplicaSet"));
    }
    for (version, old) in OLD {
        if is(version, old)? {
            return Err(Fault::new("apiVersion", format_args!("{api_version:?} is wrong; a {old} has {version}")));
        }
    }
    let is_ours = ["karpenter.sh", "karpenter.k8s.aws", "tenon.sh"].contains(&group);
    Ok(if is_ours { Class::Unread("Tenon knows no such kind") } else { Class::Irrelevant })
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
