//! Claims that never get a working node. Their pool then launches nothing for a while, and other pools take its pods.

use tenon_model::{Claim, DisruptionReason, Kind, Name, Node, SignedDuration};

use crate::outbox::{about, back_off};
use crate::slots::Holder;
use crate::state::BackOff;
use crate::steps::Step;
use crate::{Controller, Outcome};

const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// Only for a node that runs no workload, and that pending pods wait for or that never offers what it was launched for.
pub(crate) const INITIALIZATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(5);

impl Controller {
    /// The creation of a claim, or its launch, has ended.
    pub(crate) fn finish_start(&mut self, id: &Name, outcome: Outcome) {
        let outcome = match outcome {
            Outcome::Gone => Outcome::Refused("something that it needs does not exist".to_owned()),
            outcome => outcome,
        };
        let claim = self.cluster.claims().get(id).filter(|claim| claim.provider_id.is_none()).cloned();
        match (&outcome, claim) {
            (Outcome::Blocked(why), Some(claim)) => {
                self.out.warn("InsufficientCapacityError", about(Kind::Claim, id), why.clone());
                // Otherwise the next plan would ask for the same again.
                if !self.observe_stock_out(id) {
                    self.back_off_pool_of(&claim, why);
                }
                self.condemn(id, "insufficient_capacity");
            }
            (Outcome::Refused(why), Some(claim)) => {
                self.back_off_pool_of(&claim, why);
                self.condemn(id, "nodeclass_not_ready");
            }
            (Outcome::Failed(why), Some(claim)) if !claim.uid.is_empty() => {
                self.machines.memo(id).launch_fault = Some(why.as_str().into());
            }
            _ => {}
        }
        self.finish_machine_write(id, outcome);
    }

    /// Deletes the claim once it is certain that it will never have a working node.
    pub(crate) fn watch_start(&mut self, claim: &Claim, node: Option<&Node>) {
        let id = &claim.name;
        let (timeout, reason, why) = match (claim.is("Registered"), node) {
            (true, None) => {
                self.out.warn("ClaimFailed", about(Kind::Claim, id), "its node is gone".to_owned());
                return self.condemn(id, "garbage_collected");
            }
            (false, None) if claim.provider_id.is_none() => {
                (LAUNCH_TIMEOUT, "launch_timeout", "it did not launch within 5 minutes")
            }
            (false, None) => (REGISTRATION_TIMEOUT, "registration_timeout", "no node registered within 15 minutes"),
            (_, Some(node)) if !claim.is("Initialized") && self.is_only_waited_for(id, node) => {
                (INITIALIZATION_TIMEOUT, "initialization_timeout", "pods have waited 30 minutes for its node to start")
            }
            (_, Some(node)) if self.lacks_only_a_resource(id) && !self.is_inhabited(node) => (
                INITIALIZATION_TIMEOUT,
                "initialization_timeout",
                "its node lacks a requested resource after 30 minutes",
            ),
            _ => return,
        };
        let deadline = claim.created_at.and_then(|at| at.checked_add(timeout).ok());
        if deadline.is_some_and(|at| self.machines.is_due(id, self.now, at)) {
            self.out.warn("ClaimFailed", about(Kind::Claim, id), why.to_owned());
            self.pool_of(claim).cloned().into_iter().for_each(|pool| self.pools.note_launch(&pool.name, false));
            self.note_failed_start(claim);
            self.back_off_pool_of(claim, why);
            self.condemn(id, reason);
        }
    }

    pub(crate) fn note_registration(&mut self, claim: &Claim) {
        if let Some(pool) = self.pool_of(claim).cloned() {
            self.pools.note_launch(&pool.name, true);
            self.pace(&pool.name).state.launch_back_off = BackOff::default();
        }
    }

    /// A step is undone. If its node must go, the next one tries other offerings than those that did not start.
    pub(crate) fn avoid_slow_launches(&mut self, step: &Step) {
        let claims = step.launches.iter().filter_map(|claim| self.cluster.claims().get(claim));
        let is_late = |claim: &Claim| claim.created_at.is_some_and(|at| at + LAUNCH_TIMEOUT <= self.now);
        let slow = claims.filter(|claim| !claim.is("Initialized") && is_late(claim));
        let slow: Vec<_> = slow.filter(|_| step.reason == DisruptionReason::Drifted).cloned().collect();
        slow.iter().for_each(|claim| self.note_failed_start(claim));
    }

    fn is_only_waited_for(&self, id: &Name, node: &Node) -> bool {
        self.slots.inbound(id).any(|(_, slot)| matches!(slot.holder, Holder::Batch(_))) && !self.is_inhabited(node)
    }

    /// A step that fails backs off by itself, and must not keep pending pods from the pool.
    fn back_off_pool_of(&mut self, claim: &Claim, why: &str) {
        let is_for_step = self.spares.contains(&claim.name)
            || self.steps.running().any(|(_, step)| step.launches.contains(&claim.name));
        let Some(pool) = self.pool_of(claim).filter(|_| !is_for_step).map(|pool| pool.name.clone()) else { return };
        let (now, own) = (self.now, &mut self.paces.entry(pool.clone()).or_default().state.launch_back_off);
        if own.pending(now).is_none() {
            own.failures = own.failures.saturating_add(1);
            let pause = back_off(FIRST_BACK_OFF, own.failures, LONGEST_BACK_OFF);
            own.until = Some(now + pause);
            self.out.warn("LaunchesFailing", about(Kind::Pool, &pool), format!("it rests for {pause:#}: {why}"));
        }
    }

    /// Lets pools launch again whose rest is over.
    pub(crate) fn end_back_offs(&mut self) {
        let backed_off = self.paces.values_mut().map(|pace| &mut pace.state.launch_back_off.until);
        if backed_off.filter_map(|until| until.take_if(|at| self.out.is_due(self.now, *at))).count() > 0 {
            self.reconsider_hopeless_pods();
            (self.consolidation.stale, self.pools.is_dirty) = (true, true);
        }
    }
}
