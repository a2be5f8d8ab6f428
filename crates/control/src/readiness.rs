//! What a registered node must show before it counts as initialized.

use std::collections::BTreeSet;

use tenon_model::{Claim, Name, Node, Pod, SignedDuration, Taint, keys};

use crate::Controller;
use crate::failures::INITIALIZATION_TIMEOUT;

/// A CSI driver that has not registered this long after its node is up may not run there at all.
const DRIVER_PATIENCE: SignedDuration = SignedDuration::from_mins(2);
const DRIVER_POLL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug)]
pub(crate) enum Awaited {
    Readiness,
    StartupTaint(Taint),
    TransientTaint(Taint),
    /// Until it is in the CSINode, kube-scheduler sees no attach limit, and binds pods whose volumes cannot attach.
    Driver(Name),
    Resource(String),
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
        }
    }
}

impl Controller {
    /// Whether the node is to be marked as initialized now.
    pub(crate) fn has_just_started(&mut self, claim: &Claim, node: &Node) -> bool {
        let (id, now) = (&claim.name, self.now);
        let is_starting = !claim.is("Initialized") && !node.labels.has(keys::INITIALIZED, "true");
        let up_since = &mut self.machines.memo(id).up_since;
        *up_since = (is_starting && awaited_boot(claim, node).is_none()).then(|| up_since.unwrap_or(now));
        if up_since.is_none() {
            return false;
        }
        match self.awaited_by(claim, node) {
            None => return true,
            Some(Awaited::Driver(_)) => self.machines.touch_at(id, now + DRIVER_POLL),
            // A node that runs other pods is of use without the resource, and plans must stop counting on that.
            Some(_) if self.is_inhabited(node) => {
                let deadline = claim.created_at.and_then(|at| at.checked_add(INITIALIZATION_TIMEOUT).ok());
                return deadline.is_some_and(|at| self.machines.is_due(id, now, at));
            }
            Some(_) => {}
        }
        false
    }

    pub(crate) fn awaited_by(&self, claim: &Claim, node: &Node) -> Option<Awaited> {
        // A pod that was bound though the node does not list its resource gets that through DRA.
        let is_served = |name: &str| {
            node.allocatable.get(name) > 0
                || self.cluster.pods_on(&node.name).any(|pod| pod.needs_home() && pod.shape.requests.get(name) > 0)
        };
        let resource = || claim.requests.iter().find(|(name, _)| !is_served(name)).map(|(name, _)| name.to_owned());
        awaited_boot(claim, node)
            .or_else(|| self.awaited_driver(&claim.name, node).map(Awaited::Driver))
            .or_else(|| resource().map(Awaited::Resource))
    }

    /// Whether the machine is starting, and would be initialized if its node listed everything that was requested.
    pub(crate) fn lacks_only_a_resource(&self, id: &Name) -> bool {
        let claim = self.machines.up_since(id).and_then(|_| self.cluster.claims().get(id));
        let awaited = claim.and_then(|claim| self.awaited_by(claim, self.node_of(id)?));
        matches!(awaited, Some(Awaited::Resource(_)))
    }

    pub(crate) fn is_inhabited(&self, node: &Node) -> bool {
        self.cluster.pods_on(&node.name).any(|pod| pod.needs_home())
    }

    /// The drivers of the pod's volumes that state an attach limit on some node.
    pub(crate) fn limited_drivers(&self, pod: &Pod) -> BTreeSet<Name> {
        let is_limited = |driver: &Name| self.cluster.csi_nodes.values().any(|node| node.limits.contains_key(driver));
        self.cluster.attachments_of(pod).into_iter().map(|(driver, _)| driver).filter(is_limited).collect()
    }

    fn awaited_driver(&self, id: &Name, node: &Node) -> Option<Name> {
        if self.machines.up_since(id).is_some_and(|since| since + DRIVER_PATIENCE <= self.now) {
            return None;
        }
        let own = self.cluster.csi_nodes.get(&node.name);
        let mut needed = self.slots.inbound(id).flat_map(|(_, slot)| self.limited_drivers(&slot.pod));
        needed.find(|driver| own.is_none_or(|own| !own.limits.contains_key(driver)))
    }
}

fn awaited_boot(claim: &Claim, node: &Node) -> Option<Awaited> {
    if !node.ready {
        return Some(Awaited::Readiness);
    }
    let is_startup = |taint: &&Taint| claim.startup_taints.iter().any(|startup| startup.is_same(taint));
    let transient = || node.taints.iter().find(|taint| taint.is_transient()).cloned().map(Awaited::TransientTaint);
    node.taints.iter().find(is_startup).cloned().map(Awaited::StartupTaint).or_else(transient)
}
