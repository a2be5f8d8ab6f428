//! What a Karpenter that runs beside the loop is doing, or is about to do.

use tenon_model::{Claim, Node, Taint, keys};

use super::View;
use crate::ids::{MachineId, PoolName};

/// A pool's nodes that Karpenter disrupts. It does not count Tenon's drains, so Tenon leaves it its share of the budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Share {
    /// Those that it has tainted or deleted.
    pub taken: u32,
    /// Those that have drifted, and that it may take at any moment.
    pub due: u32,
    /// Whether it is finding room for the pods of drifted nodes, or will.
    pub is_rolling: bool,
}

impl Share {
    pub fn of(view: &View, pool: &PoolName, is_tenons: impl Fn(&MachineId) -> bool) -> Self {
        let mut share = Self::default();
        for claim in view.claims_of(pool).filter(|_| view.config().beside_karpenter) {
            let id = MachineId::of(claim);
            let Some(node) = view.node(&id).filter(|_| view.is_initialized(&id) && !is_tenons(&id)) else { continue };
            let is_due = has_drifted(view, claim) && !is_protected(view, claim, node);
            share.is_rolling |= is_due;
            if view.is_deleted(&id) || node.taints.contains(&Taint::disrupted()) {
                share.taken += 1;
            } else {
                share.due += u32::from(is_due);
            }
        }
        share
    }
}

/// Why no step may drain or fill the machine, if it is Karpenter's.
pub(crate) fn claim_on(view: &View, id: &MachineId) -> Option<&'static str> {
    if !view.config().beside_karpenter {
        return None;
    }
    let (claim, node) = (view.claim(id), view.node(id));
    let pool = PoolName::among(claim.map(|claim| &claim.labels).or(node.map(|node| &node.labels))?)?;
    let claim = match claim {
        _ if view.is_observed(&pool) => return Some("its pool is Karpenter's to consolidate"),
        Some(claim) => claim,
        None => return Some("Karpenter has no NodeClaim for it"),
    };
    if has_drifted(view, claim) || claim.retires_at().is_some_and(|start| start <= view.now()) {
        return Some("Karpenter is to replace it");
    }
    if !claim.is("Initialized") && !is_tenons(claim) {
        return Some("Karpenter has launched it for other pods");
    }
    let is_tainted = node.is_some_and(|node| node.taints.contains(&Taint::disrupted()));
    (is_tainted && !view.is_deleted(id)).then_some("Karpenter is disrupting it")
}

/// Whether Tenon made the claim for Karpenter to launch.
pub(crate) fn is_tenons(claim: &Claim) -> bool {
    claim.annotations.get(keys::BESIDE_KARPENTER).is_some()
}

/// The hashes show an edit of the template before Karpenter has marked each claim.
fn has_drifted(view: &View, claim: &Claim) -> bool {
    let pool = view.pool_of(claim).filter(|_| claim.is("Launched"));
    claim.is("Drifted") || pool.is_some_and(|pool| pool.drift_of(claim, pool.stamp.as_ref()).is_some())
}

fn is_protected(view: &View, claim: &Claim, node: &Node) -> bool {
    let by_pods = || view.cluster().pods_on(&node.name).any(|pod| pod.delays_termination(view.now()));
    node.do_not_disrupt || (claim.termination_grace_period.is_none() && by_pods())
}
