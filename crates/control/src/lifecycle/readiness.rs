//! What a registered node must show before it counts as initialized.

use std::collections::BTreeSet;

use tenon_model::{Claim, Name, Node, Pod, SignedDuration, Taint, Timestamp};

use crate::bookings::Bookings;
use crate::ids::MachineId;
use crate::market::devices::unpublished;
use crate::view::View;

/// A CSI driver that has not registered this long after its node is up may not run there at all.
const DRIVER_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug)]
pub(super) enum Awaited {
    Readiness,
    StartupTaint(Taint),
    TransientTaint(Taint),
    /// Until it is in the CSINode, kube-scheduler sees no attach limit, and binds pods whose volumes cannot attach.
    Driver(Name),
    Resource(String),
    /// The DRA drivers that have published no devices.
    Devices(String),
}

impl Awaited {
    /// The reason of the claim's condition, and its message.
    pub fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Readiness => ("NodeNotReady", "its node is not ready".to_owned()),
            Self::StartupTaint(taint) => ("StartupTaintsExist", format!("its node still has the taint {taint}")),
            Self::TransientTaint(taint) => {
                ("KnownEphemeralTaintsExist", format!("its node still has the taint {taint}"))
            }
            Self::Driver(driver) => ("DriverNotRegistered", format!("its CSINode does not list {driver} yet")),
            Self::Resource(name) => ("ResourceNotRegistered", format!("its node does not offer {name} yet")),
            Self::Devices(drivers) => {
                ("DRADriverPoolsNotPublished", format!("its node has no devices of {drivers} yet"))
            }
        }
    }
}

/// `up_since` is when the node finished booting.
pub(super) fn awaited(
    view: &View,
    bookings: &Bookings,
    claim: &Claim,
    node: &Node,
    up_since: Option<Timestamp>,
) -> Option<Awaited> {
    let driver = || {
        let own = view.cluster().csi_nodes.get(&node.name);
        let mut needed = bookings.inbound(&MachineId::of(claim)).flat_map(|(_, slot)| limited_drivers(view, &slot.pod));
        needed.find(|driver| own.is_none_or(|own| !own.limits.contains_key(driver))).map(Awaited::Driver)
    };
    // A pod that was bound though the node does not list its resource gets that through DRA.
    let is_served = |name: &str| {
        node.allocatable.get(name) > 0
            || view.cluster().pods_on(&node.name).any(|pod| pod.needs_home() && pod.shape.requests.get(name) > 0)
    };
    let resource = || claim.requests.iter().find(|(name, _)| !is_served(name)).map(|(name, _)| name.to_owned());
    awaited_boot(claim, node)
        .or_else(|| up_since.is_none_or(|since| view.now() < since + DRIVER_PATIENCE).then(driver).flatten())
        .or_else(|| resource().map(Awaited::Resource))
        .or_else(|| Some(unpublished(view, claim).join(", ")).filter(|it| !it.is_empty()).map(Awaited::Devices))
}

/// The drivers of the pod's volumes that state an attach limit on some node.
pub(crate) fn limited_drivers(view: &View, pod: &Pod) -> BTreeSet<Name> {
    let is_limited = |driver: &Name| view.cluster().csi_nodes.values().any(|node| node.limits.contains_key(driver));
    view.cluster().attachments_of(pod).into_iter().map(|(driver, _)| driver).filter(is_limited).collect()
}

pub(super) fn awaited_boot(claim: &Claim, node: &Node) -> Option<Awaited> {
    if !node.ready {
        return Some(Awaited::Readiness);
    }
    let is_startup = |taint: &&Taint| claim.startup_taints.iter().any(|startup| startup.is_same(taint));
    let transient = || node.taints.iter().find(|taint| taint.is_transient()).cloned().map(Awaited::TransientTaint);
    node.taints.iter().find(is_startup).cloned().map(Awaited::StartupTaint).or_else(transient)
}
