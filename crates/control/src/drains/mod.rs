//! Runs a plan's steps. `phases.rs` takes each step through its phases, and `moves.rs` each pod through its stages.

mod decisions;
mod intake;
mod ledger;
mod moves;
mod order;
mod pace;
mod pdbs;
mod peers;
mod phases;
mod projection;
mod returns;
mod revalidation;
mod spares;
mod steps;
mod surges;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Cluster, Key, Plan, Pod, Timestamp};

use self::decisions::Decisions;
use self::moves::Moves;
use self::pace::Pace;
pub(crate) use self::peers::Peers;
use self::phases::Phases;
pub(crate) use self::projection::{Projection, Scope};
use self::spares::Spares;
use self::steps::Steps;
use crate::bookings::{Bookings, Seating, Slot};
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName, SlotId};
use crate::outbox::{Outbox, SurgeWrite};
use crate::view::View;
use crate::{Aim, NodePoolState, Outcome};

#[derive(Debug, Default)]
pub(crate) struct Drains {
    steps: Steps,
    moves: Moves,
    pace: Pace,
    decisions: Decisions,
    spares: Spares,
}

/// What a pod's change has to do with the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Unforeseen,
    /// The pod has a slot, as a pending one does.
    Booking,
    /// The pod is being moved, or replaces one that is.
    Move,
}

impl Drains {
    pub fn enqueue(&mut self, peers: &mut Peers, plan: &Plan) {
        intake::enqueue(peers, &mut self.steps, plan);
    }

    /// Takes up the steps that an earlier run recorded.
    pub fn resume(&mut self, peers: &mut Peers) {
        for pool in self.moves.ledger.pools() {
            self.moves.ledger.count_pods(peers.view, &pool);
            let records: Vec<_> = self.moves.ledger.records(&pool).map(|(id, record)| (id, record.clone())).collect();
            records.into_iter().for_each(|(source, record)| self.phases(peers).resume(&pool, source, &record));
        }
    }

    pub fn tend(&mut self, peers: &mut Peers) {
        let (view, now) = (peers.view, peers.view.now());
        for pod in self.moves.surges.pods() {
            let setback = self.moves.tend_surge(peers, &mut self.steps, &pod);
            self.phases(peers).suffer(setback);
        }
        peers.fleet.expire_unseen_taints(peers.out, now);
        self.pace.forget_ready_pods(view);
        self.moves.ledger.review_attempts(view);
        for pool in self.moves.returns.end_waits(view) {
            self.pace.end_halt(&pool);
            peers.replanner.invalidate();
        }
        let is_active = self.steps.has_running() || peers.bookings.evicted().next().is_some();
        let is_waiting = self.steps.has_queued() || !self.spares.is_empty();
        if view.is_paused() {
            self.phases(peers).abandon();
        }
        if self.steps.begin_tick(peers.out, now, is_active, is_waiting) {
            // Running steps keep their taints while the view is stale, and are checked again afterwards.
            if !view.is_stale() {
                self.phases(peers).tick();
            }
            peers.out.wake_at(self.steps.next_tick());
        }
    }

    /// Answers the webhook for a pod that is being created.
    pub fn admit(&mut self, peers: &mut Peers, pod: &Pod) -> Option<Aim> {
        if !peers.steering.reaches(peers.view, pod) || pod.node.is_some() {
            return None;
        }
        let aim = self.moves.aim(peers, &mut self.steps, pod);
        let mut aim =
            aim.map_err(|setback| self.phases(peers).suffer(Some(setback))).ok().flatten().unwrap_or_default();
        // With those taints tolerated, an aim by affinity alone would have the leaving nodes to beat as well.
        if aim.target.is_none() || aim.gate {
            let seating = Seating::new(peers.view, peers.fleet, peers.bookings);
            aim.tolerates = peers.steering.tolerations(peers.view, peers.out, seating, pod);
        }
        (aim != Aim::default()).then_some(aim)
    }

    pub fn observe_pod(&mut self, peers: &mut Peers, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) -> Cause {
        let Some(pod) = new.or(old) else { return Cause::Unforeseen };
        let is_active = new.is_some_and(|pod| pod.is_active());
        if is_active && old.is_none() {
            let setback = self.moves.pair(peers, &mut self.steps, pod);
            self.phases(peers).suffer(setback);
        }
        // A replacement that has landed is a pod like any other when it goes.
        let is_move = peers.bookings.slot_for(&pod.key).is_some_and(Slot::is_airborne)
            || self.moves.surges.is_running(&pod.key)
            || self.steps.has_evicted(pod);
        if let Some(host) = peers.view.host_of(pod).filter(|_| is_active && old.is_none_or(|old| old.node.is_none())) {
            peers.bookings.note_arrival(pod, &host);
        }
        let was_booked = Moves::follow(peers, &mut self.steps, &pod.key, new.map(Arc::as_ref));
        self.moves.surges.observe(&pod.key, new);
        match (is_move, was_booked) {
            (true, _) => Cause::Move,
            (false, true) => Cause::Booking,
            (false, false) => Cause::Unforeseen,
        }
    }

    /// A gated replacement is being deleted, so its slot waits for another.
    pub fn unpair(&mut self, peers: &mut Peers, replacement: &Key) {
        Moves::unpair(peers, replacement);
    }

    /// The gated pod was not deleted and is the replacement after all, as when a lift that seemed to fail has worked.
    pub fn pair_again(&mut self, peers: &mut Peers, key: &Key) {
        let is_unpaired = peers.bookings.awaiting(key).is_none();
        if let Some(pod) = peers.view.cluster().pod(key).filter(|pod| pod.is_active() && is_unpaired) {
            let setback = self.moves.pair(peers, &mut self.steps, pod);
            self.phases(peers).suffer(setback);
            Moves::follow(peers, &mut self.steps, key, Some(pod));
        }
    }

    pub fn finish_eviction(&mut self, peers: &mut Peers, slot: SlotId, pdb: Option<Key>, outcome: &Outcome) {
        let setback = self.moves.finish_eviction(peers, &mut self.steps, slot, pdb, outcome);
        self.phases(peers).suffer(setback);
    }

    pub fn finish_surge_write(&mut self, peers: &mut Peers, pod: &Key, write: SurgeWrite, outcome: &Outcome) {
        let setback = self.moves.finish_surge_write(peers, &mut self.steps, pod, write, outcome);
        self.phases(peers).suffer(setback);
    }

    /// A write to the machine was refused, so the steps that drain or fill it cannot go on.
    pub fn undo_steps_needing(&mut self, peers: &mut Peers, machine: &MachineId, why: &str) {
        let fills = |id| peers.bookings.inbound(machine).any(|(_, slot)| slot.step() == Some(id));
        for id in self.steps.running_where(|id, step| step.source == *machine || fills(id)) {
            self.phases(peers).undo(id, &format!("{machine}: {why}"));
        }
    }

    /// Forgets the steps that have not begun and the plan that is being made, and has another made.
    pub fn drop_plan(&mut self, peers: &mut Peers) {
        self.steps.drop_plan(peers);
    }

    /// A pod that no plan had foreseen came to a node, or left it. After too many of those the plan lapses.
    pub fn count_unforeseen_pod(&mut self, peers: &mut Peers, came: bool) {
        if peers.replanner.count_pod(came) && self.steps.has_queued() {
            peers.replanner.invalidate();
            self.steps.drop_queued(peers);
        }
    }

    /// Has the checker judge the machine's step again.
    pub fn doubt(&mut self, source: &MachineId) {
        self.steps.doubt(source);
    }

    pub fn doubt_all(&mut self) {
        self.steps.doubt_all();
    }

    /// Something has happened that a step may be waiting for.
    pub fn wake(&mut self) {
        self.steps.wake();
    }

    pub fn hand_back_all(&mut self, out: &mut Outbox) {
        self.moves.surges.hand_back_all(out);
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.pace.restore(pool, state);
        self.decisions.restore(pool, state);
        self.moves.ledger.restore(pool, state);
        self.moves.surges.restore(pool, state);
    }

    /// The pool's state is about to be written, so it takes along what is not worth a write of its own.
    /// Returns the evictions and the hourly saving since the last time.
    pub fn settle(&mut self, view: &View, pool: &PoolName) -> (i32, tenon_model::Money) {
        self.pace.forget_lost_machines(view, pool);
        (self.moves.ledger.settle(pool, view.now()), self.decisions.take_unbooked(pool))
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        self.pace.save_into(pool, state);
        self.decisions.save_into(pool, state);
        self.moves.ledger.save_into(pool, state);
        self.moves.surges.save_into(pool, state);
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.pace.forget_lost_pools(view);
        self.decisions.forget_lost_pools(view);
        self.moves.ledger.forget_lost_pools(view);
        self.moves.surges.forget_lost_pools(view);
        self.moves.pdbs.prune(view.now());
    }

    pub fn project(&self, basis: &Projection, scope: Scope) -> Cluster {
        basis.of(&self.steps, &self.moves, scope)
    }

    pub fn pace(&self) -> &Pace {
        &self.pace
    }

    pub fn has_running(&self) -> bool {
        self.steps.has_running()
    }

    pub fn has_queued(&self) -> bool {
        self.steps.has_queued()
    }

    /// The machines that running steps remove.
    pub fn sources(&self) -> BTreeSet<&MachineId> {
        self.steps.running().filter(|(_, step)| !step.is_relief).map(|(_, step)| &step.source).collect()
    }

    /// Whether the machine was launched for a step.
    pub fn has_launched(&self, machine: &MachineId) -> bool {
        self.spares.has(machine) || self.steps.running().any(|(_, step)| step.launches.contains(machine))
    }

    /// Whether moves have lately used the PodDisruptionBudget.
    pub fn uses_pdb(&self, pdb: &Key, now: Timestamp) -> bool {
        self.moves.pdbs.is_in_use(pdb, now)
    }

    /// Each pool's launches of the last day that only saved money, and when the first of them stops counting.
    pub fn launches(&self, now: Timestamp) -> impl Iterator<Item = (&PoolName, u32, Timestamp)> {
        self.moves.ledger.launches(now)
    }

    /// The machines whose pods may not be moved to save money, and when that first changes.
    pub fn immovable(
        &self,
        view: &View,
        fleet: &Fleet,
        bookings: &Bookings,
    ) -> (BTreeSet<MachineId>, Option<Timestamp>) {
        let due = self.steps.running().flat_map(|(id, _)| self.moves.due(bookings, id)).map(|slot| &*slot.pod);
        let (mut machines, more_moves) = self.moves.ledger.out_of_moves(view, fleet, due);
        let (unable_to_surge, next_surge) = self.moves.surges.machines_held(view);
        machines.extend(unable_to_surge);
        machines.extend(self.steps.running().filter(|(_, step)| step.is_relief).map(|(_, step)| step.source.clone()));
        (machines, more_moves.into_iter().chain(next_surge).min())
    }

    fn phases<'a, 'p>(&'a mut self, peers: &'a mut Peers<'p>) -> Phases<'a, 'p> {
        let Self { steps, moves, pace, decisions, spares } = self;
        Phases { steps, moves, pace, decisions, spares, peers }
    }
}
