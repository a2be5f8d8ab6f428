//! Whether a claim's instance is still what its class would launch.

use std::collections::BTreeSet;

use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use tenon_model::{Claim, Drift, RESERVED, Timestamp, Types};

use crate::{ClusterInfo, Instance, Resolved, keys};

/// How a claim compares with its class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is what the class would launch.
    Current,
    /// It differs.
    Drifted(Drift),
    /// Too little is known, so the last verdict stands.
    Unknown,
}

/// Compares a launched claim with its class. `listed` are the types, if EC2 itself has listed them.
///
/// A class that is not ready gives no verdict: nothing could replace the node.
pub fn drift_of(
    claim: &Claim,
    instance: Option<&Instance>,
    resolved: &Resolved,
    cluster_info: &ClusterInfo,
    listed: Option<&Types>,
    now: Timestamp,
) -> Verdict {
    if !resolved.is_ready() {
        return Verdict::Unknown;
    }
    let (name, status) = (&resolved.class.name, &resolved.class.status);
    let drifted = |reason: &str, message: String| Verdict::Drifted(Drift { reason: reason.into(), message });
    let label = |key: &str| claim.labels.get(key).map_or("", |value| value);

    let kind = listed.and_then(|types| types.get(label(INSTANCE_TYPE)));
    if let Some(drift) = listed.and_then(|types| claim.unlisted(types, now)) {
        return Verdict::Drifted(drift);
    }
    if resolved.class.has_changed_since(claim, cluster_info) {
        return drifted("NodeClassDrift", format!("EC2NodeClass {name} has changed"));
    }
    let labels = kind.map_or(&claim.labels, |kind| &kind.labels);
    match (claim.image_id.as_deref(), status.image_for(labels)) {
        (Some(old), Some(new)) if old != new.id => {
            return drifted(
                "AMIDrift",
                format!("it runs {old}, and EC2NodeClass {name} now has {} ({})", new.id, new.name),
            );
        }
        (Some(old), None) if kind.is_some() => {
            return drifted("AMIDrift", format!("it runs {old}, and EC2NodeClass {name} has no AMI for its type"));
        }
        _ => {}
    }

    let Some(instance) = instance else { return Verdict::Unknown };
    let groups: BTreeSet<String> = status.security_groups.iter().map(|group| group.id.clone()).collect();
    // EC2 lists no groups and no subnet for an instance that is on its way in or out.
    if !instance.groups.is_empty() && instance.groups != groups {
        let list = |ids: &BTreeSet<String>| ids.iter().cloned().collect::<Vec<_>>().join(", ");
        let message = format!("it has {}, and EC2NodeClass {name} selects {}", list(&instance.groups), list(&groups));
        return drifted("SecurityGroupDrift", message);
    }
    if !instance.subnet.is_empty() && status.subnets.iter().all(|subnet| subnet.id != instance.subnet) {
        let message = format!("EC2NodeClass {name} no longer selects {} in {}", instance.subnet, label(ZONE));
        return drifted("SubnetDrift", message);
    }
    let reservation = instance.reservation.as_ref().filter(|_| label(CAPACITY_TYPE) == RESERVED);
    if let Some(id) = reservation.filter(|id| status.capacity_reservations.iter().all(|known| known.id != **id))
        && cluster_info.targets_reservations
    {
        return drifted("CapacityReservationDrift", format!("EC2NodeClass {name} no longer selects {id}"));
    }
    if label(keys::PLACEMENT_GROUP) != resolved.placement.as_ref().map_or("", |group| &group.id) {
        return drifted("PlacementGroupDrift", format!("EC2NodeClass {name} selects another placement group"));
    }
    Verdict::Current
}
