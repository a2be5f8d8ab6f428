//! The plan's steps, queued and running.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{DisruptionReason, Money, Name, Pod, SignedDuration, Timestamp, Uid};

use super::Peers;
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName, StepId};
use crate::outbox::Outbox;
use crate::view::View;

/// Steps are looked at no more often than this, however many events come.
const SHORTEST_TICK: SignedDuration = SignedDuration::from_millis(500);
/// Steps are looked at this often while any runs.
const TICK: SignedDuration = SignedDuration::from_secs(1);
/// Steps are looked at this often while they only wait for a budget's schedule.
const IDLE_TICK: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug)]
pub(super) struct Step {
    /// The machine that it drains.
    pub source: MachineId,
    pub pool: PoolName,
    pub reason: DisruptionReason,
    /// Whether that machine stays, and gives up only the pods that eat into its headroom.
    pub is_relief: bool,
    pub after: Vec<StepId>,
    pub phase: Phase,
    /// When the phase began, or last got anywhere.
    pub since: Timestamp,
    /// The claims made for it.
    pub launches: Vec<MachineId>,
    /// Whether its source has changed since the checker passed it.
    pub doubted: bool,
    pub checked_at: Timestamp,
    pub evicted: usize,
    /// Evicted pods that nothing replaced.
    pub lapsed: usize,
    /// The UIDs of the pods that it has asked to leave. A replacement may be seen to land before its pod is seen to go.
    pub departed: BTreeSet<Uid>,
    /// Launches that the plan fills only with reserved room. They are needed all the same.
    pub reserves: Vec<MachineId>,
    /// The hourly price of its source.
    pub price: Money,
    /// The most that each of its launches may cost.
    pub ceilings: Vec<Money>,
    /// Its source's Node, once it has begun.
    pub node: Name,
    /// Why the plan chose its source.
    pub why: String,
}

/// How far a step has come. `phases.rs` takes it from one phase to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Queued,
    /// The step waits until the pool's state has it.
    Recording,
    /// The step waits until its destinations are ready, and the budget has room.
    Launching,
    /// The step waits until the source has its taint.
    Tainting,
    /// The step waits until the pods that were bound just before the taint have shown up.
    Tainted,
    /// The step waits until every pod's replacement has a node.
    Evicting,
    /// The step waits until the source is gone and the replacements are ready.
    Removing,
}

impl Step {
    pub fn new(source: MachineId, pool: PoolName, reason: DisruptionReason, now: Timestamp) -> Self {
        let (after, launches, phase) = (Vec::new(), Vec::new(), Phase::Queued);
        Self {
            source,
            pool,
            reason,
            is_relief: false,
            after,
            phase,
            since: now,
            launches,
            doubted: true,
            checked_at: now,
            evicted: 0,
            lapsed: 0,
            departed: BTreeSet::new(),
            reserves: Vec::new(),
            price: Money::ZERO,
            ceilings: Vec::new(),
            node: Name::default(),
            why: String::new(),
        }
    }

    pub fn is_for_saving(&self) -> bool {
        self.reason.saves_money()
    }

    /// Whether its source has a `terminationGracePeriod` for the pods that may not be evicted.
    pub fn overrules_pods(&self, view: &View) -> bool {
        !self.is_for_saving() && view.claim(&self.source).is_some_and(|claim| claim.overrules_pods())
    }
}

#[derive(Debug, Default)]
pub(super) struct Steps {
    all: BTreeMap<StepId, Step>,
    running: BTreeSet<StepId>,
    by_source: BTreeMap<MachineId, StepId>,
    added: u64,
    is_woken: bool,
    last_tick: Timestamp,
}

impl Steps {
    pub fn add(&mut self, fleet: &mut Fleet, step: Step) -> StepId {
        self.added += 1;
        let id = StepId(self.added);
        fleet.mark_leaving_soon(&step.source);
        self.by_source.insert(step.source.clone(), id);
        self.all.insert(id, step);
        id
    }

    /// Takes the marks off the step's source, and gives back its room. Evicted pods keep theirs until they are back.
    pub fn remove(&mut self, peers: &mut Peers, id: StepId) -> Option<Step> {
        let step = self.all.remove(&id)?;
        self.by_source.remove(&step.source);
        self.running.remove(&id);
        self.wake();
        peers.fleet.unmark(&step.source, step.phase == Phase::Tainting, peers.view.now());
        peers.bookings.cancel(id);
        if self.all.is_empty() {
            peers.fleet.drop_planned_launches();
        }
        Some(step)
    }

    /// Forgets the steps that have not begun.
    pub fn drop_queued(&mut self, peers: &mut Peers) {
        self.queued().into_iter().for_each(|id| drop(self.remove(peers, id)));
        peers.fleet.drop_planned_launches();
    }

    /// Forgets the steps that have not begun and the plan that is being made, and has another made.
    pub fn drop_plan(&mut self, peers: &mut Peers) {
        self.drop_queued(peers);
        peers.replanner.void();
    }

    pub fn enter(&mut self, id: StepId, phase: Phase, now: Timestamp) {
        self.update(id, |step| (step.phase, step.since) = (phase, now));
        self.running.insert(id);
        self.wake();
    }

    pub fn update(&mut self, id: StepId, change: impl FnOnce(&mut Step)) {
        self.all.entry(id).and_modify(change);
    }

    /// The step has got somewhere, or waits for something that is no fault.
    pub fn renew(&mut self, id: StepId, now: Timestamp) {
        self.update(id, |step| step.since = now);
    }

    /// The pod that the step has asked to leave stays after all.
    pub fn recall(&mut self, id: StepId, pod: &Pod) {
        self.update(id, |step| {
            step.evicted = step.evicted.saturating_sub(1);
            step.departed.remove(&pod.uid);
        });
    }

    /// Has the checker judge the machine's step again.
    pub fn doubt(&mut self, source: &MachineId) {
        if let Some(&id) = self.by_source.get(source) {
            self.update(id, |step| step.doubted = true);
            self.wake();
        }
    }

    pub fn doubt_all(&mut self) {
        self.all.values_mut().for_each(|step| step.doubted = true);
    }

    /// Something has happened that a step may be waiting for.
    pub fn wake(&mut self) {
        self.is_woken = true;
    }

    /// Begins a look at the steps if one is due, and returns whether it has.
    pub fn begin_tick(&mut self, out: &mut Outbox, now: Timestamp, is_active: bool, is_waiting: bool) -> bool {
        let pause = [(self.is_woken, SHORTEST_TICK), (is_active, TICK)].into_iter().find(|(applies, _)| *applies);
        let is_due = (is_active || is_waiting) && out.poll(now, self.last_tick + pause.map_or(IDLE_TICK, |it| it.1));
        if is_due {
            (self.is_woken, self.last_tick) = (false, now);
        }
        is_due
    }

    pub fn next_tick(&self) -> Timestamp {
        self.last_tick + if self.is_woken { SHORTEST_TICK } else { TICK }
    }

    pub fn get(&self, id: StepId) -> Option<&Step> {
        self.all.get(&id)
    }

    /// The steps that have begun, oldest first.
    pub fn running(&self) -> impl Iterator<Item = (StepId, &Step)> {
        self.running.iter().map(|id| (*id, &self.all[id]))
    }

    pub fn running_where(&self, is_meant: impl Fn(StepId, &Step) -> bool) -> Vec<StepId> {
        self.running().filter(|(id, step)| is_meant(*id, step)).map(|(id, _)| id).collect()
    }

    pub fn runs_in(&self, pool: &PoolName) -> bool {
        self.running().any(|(_, step)| step.pool == *pool)
    }

    pub fn queued(&self) -> Vec<StepId> {
        self.all.keys().filter(|id| !self.running.contains(id)).copied().collect()
    }

    pub fn has_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn has_queued(&self) -> bool {
        self.all.len() > self.running.len()
    }

    pub fn has_evicted(&self, pod: &Pod) -> bool {
        self.running().any(|(_, step)| step.departed.contains(&pod.uid))
    }
}
