//! The machines that were launched for a step which no longer needs them.

use std::collections::BTreeSet;

use tenon_model::DisruptionReason;

use super::Peers;
use super::decisions::Decisions;
use super::pace::Pace;
use crate::ids::{MachineId, PoolName};

#[derive(Debug, Default)]
pub(super) struct Spares(BTreeSet<MachineId>);

impl Spares {
    pub fn add(&mut self, machine: &MachineId) {
        self.0.insert(machine.clone());
    }

    pub fn has(&self, machine: &MachineId) -> bool {
        self.0.contains(machine)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Deletes those that got no pod, unless another step has slots on them.
    pub fn remove_unused(&mut self, peers: &mut Peers, pace: &Pace, decisions: &mut Decisions) {
        self.0.retain(|id| {
            let Peers { view, fleet, bookings, replanner, .. } = peers;
            let is_unused = !view.is_inhabited(&view.name_of(id)) && !fleet.is_leaving(view, id);
            let Some(claim) = fleet.claim(view, id).filter(|_| is_unused) else { return false };
            let Some(pool) = PoolName::among(&claim.labels) else { return false };
            // No plan will judge a node of a pool that has been handed back.
            let is_abandoned = view.is_left_to_karpenter(&pool);
            if bookings.has_inbound(id) || fleet.is_source(id) || (replanner.is_planning() && !is_abandoned) {
                return true;
            }
            // A node that runs has its `minNodeLifetime`, and is then for a plan to judge.
            let age = claim.provider_id.as_ref().and(claim.created_at).map(|born| born.duration_until(view.now()));
            if !is_abandoned && age.is_some_and(|age| age < view.settings(&pool).min_node_lifetime) {
                replanner.invalidate();
                return false;
            }
            let has_budget = || !view.is_paused() && pace.budget(view, fleet, &pool, DisruptionReason::Empty).left > 0;
            if !view.is_initialized(id) || has_budget() {
                decisions.refund(peers, id);
                peers.fleet.delete(peers.view, peers.out, id, "unused");
                peers.out.info("Unused", id.subject(), "no step needs this launch any more");
            }
            true
        });
    }
}
