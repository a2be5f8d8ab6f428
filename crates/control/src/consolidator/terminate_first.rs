//! Deletes a node that must be replaced before its replacement is launched, where only the node itself is in the way:
//! in a full capacity reservation, or in a static pool at its limit. Never for a launch that has failed.

use tenon_model::{Kept, KeptReason, Labels, Machine, NodePool, RESERVED, RetirementCause, keys};

use super::Peers;
use crate::ids::{MachineId, PoolName};

pub(super) fn delete_blockers(peers: &mut Peers, kept: &[Kept]) {
    let (view, gates) = (peers.view, peers.view.config().gates);
    let is_allowed = |cause: &RetirementCause| match cause {
        RetirementCause::Drifted => gates.terminate_first_drift,
        RetirementCause::Unhealthy => gates.terminate_first_repair,
        _ => false,
    };
    let due = kept.iter().filter_map(|it| Some((it, it.retirement.as_ref().map(|it| it.cause).filter(is_allowed)?)));
    let due = due.filter_map(|(kept, cause)| {
        let machine = view.cluster().machine(&kept.node)?;
        let pool = machine.pool.filter(|pool| is_at_rest(peers, pool) && is_in_own_way(peers, kept, &machine, pool))?;
        Some((view.id_of(&kept.node), PoolName::of(pool), cause.reason()))
    });
    for (id, pool, reason) in due.collect::<Vec<_>>() {
        if peers.drains.pace().budget(view, peers.fleet, &pool, reason).left > 0 {
            peers.out.info("TerminatingFirst", id.subject(), "its replacement has no room until it is gone");
            peers.fleet.delete(view, peers.out, &id, reason.label());
        }
    }
}

/// Whether all that the last round took has been made good.
fn is_at_rest(Peers { view, market, fleet, pending, .. }: &Peers, pool: &NodePool) -> bool {
    let name = PoolName::of(pool);
    let mut claims = fleet.claims_of(view, &name);
    let is_whole =
        pool.replicas.map_or(pending.is_empty(), |replicas| fleet.claims_of(view, &name).count() >= replicas as usize);
    !(view.config().beside_karpenter || view.is_paused() || view.is_stale() || view.is_observed(&name))
        && market.launches().can_launch(view, pool)
        && is_whole
        && claims.all(|claim| claim.is("Initialized") && !fleet.is_leaving(view, &MachineId::of(claim)))
}

fn is_in_own_way(Peers { market, .. }: &Peers, kept: &Kept, machine: &Machine, pool: &NodePool) -> bool {
    let catalog = market.catalog();
    let launches = NodePool { replicas: None, ..pool.clone() };
    let launches = launches.templates(catalog, &Labels::default());
    match kept.hold.reason {
        KeptReason::StaticPool => {
            !launches.is_empty()
                && pool
                    .limits
                    .get("nodes")
                    .zip(pool.replicas)
                    .is_some_and(|(limit, replicas)| *limit <= replicas.into())
        }
        KeptReason::NoRoom if machine.labels.has(keys::CAPACITY_TYPE, RESERVED) => {
            let Some(own) = catalog.offering_of(&machine.labels).and_then(|(_, it)| it.prepaid.as_ref()) else {
                return false;
            };
            let mut same = launches.iter().filter(|node| node.offering.prepaid.as_ref() == Some(own));
            let pods = || machine.pods.iter().filter(|pod| pod.needs_home());
            catalog.quotas.get(&own.quota).is_none_or(|left| *left < own.uses)
                && same
                    .any(|node| pods().all(|pod| pod.shape.placement.admits(node.name(), &node.labels, &pool.taints)))
        }
        _ => false,
    }
}
