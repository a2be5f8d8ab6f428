//! The steps of the plan, queued and running, and the window that slides over them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{BudgetUse, DisruptionReason, Launch, Money, Name, Pod, SignedDuration, Timestamp, keys};

use crate::Controller;
use crate::moves::Attempts;
use crate::returns::SlowStarts;
use crate::slots::{Holder, Stage, StepId};

/// Steps are looked at no more often than this, however many events come,
const SHORTEST_TICK: SignedDuration = SignedDuration::from_millis(500);
/// and at least this often while any runs,
const TICK: SignedDuration = SignedDuration::from_secs(1);
/// or this often while they only wait for a budget's schedule.
const IDLE_TICK: SignedDuration = SignedDuration::from_secs(15);
/// How long the watch may take to show a taint whose write got no reply.
const TAINT_LAG: SignedDuration = SignedDuration::from_secs(30);
/// Each takes a run of the checker, during which the webhook waits.
const MOST_STARTS_PER_TICK: usize = 4;
/// No step begins while the rate limit needs this many minutes for the evictions that are already due.
const BACKLOG_MINUTES: usize = 2;
/// Nor while a pool's running steps have so many pods yet to evict, which is more than a control plane moves while a
/// node boots. The pool's state names each of them.
const MOST_BACKLOG: usize = 1_500;
/// The state also has a record and a decision for each running step, of which a pool has no more than these.
const MOST_RUNNING: usize = 250;

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// The id of the machine that it drains.
    pub source: Name,
    pub pool: Name,
    pub reason: DisruptionReason,
    pub after: Vec<StepId>,
    pub phase: Phase,
    /// When the phase began, or last got anywhere.
    pub since: Timestamp,
    /// The claims made for it.
    pub launches: Vec<Name>,
    /// Whether its source has changed since the checker passed it.
    pub doubted: bool,
    pub checked_at: Timestamp,
    pub evicted: usize,
    /// Evicted pods that nothing replaced.
    pub lapsed: usize,
    /// The UIDs of the pods that it has asked to leave. A replacement may be seen to land before its pod is seen to go.
    pub departed: BTreeSet<Name>,
    /// Launches that the plan fills only with ghosts or a buffer's room. They are needed all the same.
    pub reserves: Vec<Name>,
    /// Of its source.
    pub price: Money,
    /// The most that each of its launches may cost.
    pub ceilings: Vec<Money>,
    /// Its source's Node, once it has begun.
    pub node: Name,
    /// Why the plan chose its source.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Queued,
    /// Until the pool's state has it.
    Recording,
    /// Until its destinations are ready, and the budget has room.
    Launching,
    /// Until the source has its taint.
    Tainting,
    /// Until the pods that were bound just before the taint have shown up.
    Tainted,
    /// Until every pod's replacement has a node.
    Evicting,
    /// Until the source is gone and the replacements are ready.
    Removing,
}

impl Step {
    pub fn new(source: Name, pool: Name, reason: DisruptionReason, now: Timestamp) -> Self {
        let (after, launches, phase) = (Vec::new(), Vec::new(), Phase::Queued);
        Self {
            source,
            pool,
            reason,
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
}

#[derive(Debug, Default)]
pub(crate) struct Steps {
    all: BTreeMap<StepId, Step>,
    running: BTreeSet<StepId>,
    by_source: BTreeMap<Name, StepId>,
    /// The plan's launches that no step has made yet, by the name of their claim.
    pub launches: BTreeMap<Name, Launch>,
    /// By pool, until a machine changes.
    pub budgets: BTreeMap<Name, BudgetUse>,
    pub attempts: Attempts,
    pub slow_starts: SlowStarts,
    /// The sources of steps that ended while their taint was being written, and until when that may yet show up.
    unseen_taints: BTreeMap<Name, Timestamp>,
    added: StepId,
    poked: bool,
    last_tick: Timestamp,
}

impl Steps {
    pub fn add(&mut self, step: Step) -> StepId {
        self.added += 1;
        self.by_source.insert(step.source.clone(), self.added);
        self.all.insert(self.added, step);
        self.added
    }

    pub fn remove(&mut self, id: StepId, now: Timestamp) -> Option<Step> {
        let step = self.all.remove(&id)?;
        if step.phase == Phase::Tainting {
            self.unseen_taints.insert(step.source.clone(), now + TAINT_LAG);
        }
        self.by_source.remove(&step.source);
        self.running.remove(&id);
        self.budgets.clear();
        self.poke();
        if self.all.is_empty() {
            self.launches.clear();
        }
        Some(step)
    }

    pub fn get(&self, id: StepId) -> Option<&Step> {
        self.all.get(&id)
    }

    pub fn update(&mut self, id: StepId, change: impl FnOnce(&mut Step)) {
        self.all.entry(id).and_modify(change);
    }

    pub fn enter(&mut self, id: StepId, phase: Phase, now: Timestamp) {
        self.update(id, |step| (step.phase, step.since) = (phase, now));
        self.running.insert(id);
        self.budgets.clear();
        self.poke();
    }

    /// Oldest first.
    pub fn running(&self) -> impl Iterator<Item = (StepId, &Step)> {
        self.running.iter().map(|id| (*id, &self.all[id]))
    }

    pub fn queued(&self) -> Vec<StepId> {
        self.all.keys().filter(|id| !self.running.contains(id)).copied().collect()
    }

    pub fn has_queued(&self) -> bool {
        self.all.len() > self.running.len()
    }

    pub fn has_source(&self, machine: &Name) -> bool {
        self.by_source.contains_key(machine)
    }

    /// Why the machine is being drained, from its taint on.
    pub fn reason_for(&self, machine: &Name) -> Option<DisruptionReason> {
        let step = &self.all[self.by_source.get(machine)?];
        (step.phase >= Phase::Tainting).then_some(step.reason)
    }

    pub fn drains(&self, machine: &Name) -> bool {
        self.reason_for(machine).is_some()
    }

    pub fn may_have_tainted(&self, machine: &Name) -> bool {
        self.drains(machine) || self.unseen_taints.contains_key(machine)
    }

    pub fn has_evicted(&self, pod: &Pod) -> bool {
        self.running().any(|(_, step)| step.departed.contains(&pod.uid))
    }

    pub fn has_unrecorded_launch(&self, claim: &Name) -> bool {
        self.running().any(|(_, step)| step.phase == Phase::Recording && step.launches.contains(claim))
    }

    pub fn doubt(&mut self, source: &Name) {
        if let Some(&id) = self.by_source.get(source) {
            self.update(id, |step| step.doubted = true);
            self.poke();
        }
    }

    pub fn doubt_all(&mut self) {
        self.all.values_mut().for_each(|step| step.doubted = true);
    }

    /// Something has happened that a step may be waiting for.
    pub fn poke(&mut self) {
        self.poked = true;
    }
}

impl Controller {
    pub(crate) fn tend_steps(&mut self) {
        if self.steps.unseen_taints.extract_if(.., |_, until| self.out.is_due(self.now, *until)).count() > 0 {
            self.steps.budgets.clear();
        }
        self.settle_attempts();
        self.review_late_pods();
        let is_active = !self.steps.running.is_empty() || self.slots.evicted().next().is_some();
        let is_waiting = !self.steps.all.is_empty() || !self.spares.is_empty();
        let pause = [(self.steps.poked, SHORTEST_TICK), (is_active, TICK), (is_waiting, IDLE_TICK)];
        if self.is_paused {
            self.abandon_steps();
        }
        if let Some((_, pause)) = pause.into_iter().find(|(applies, _)| *applies && (is_active || is_waiting))
            && self.out.is_due(self.now, self.steps.last_tick + pause)
        {
            (self.steps.poked, self.steps.last_tick) = (false, self.now);
            if self.is_blind {
                return self.out.wake_at(self.now + TICK);
            }
            self.review_evicted_pods();
            // Thousands of slots share far fewer machines, so those are looked at once for all steps.
            let lost: Vec<Name> = self.slots.targets().filter(|to| self.is_lost(to)).cloned().collect();
            for id in self.steps.running.clone() {
                self.run_step(id, &lost);
            }
            self.start_steps();
            self.remove_spares();
            self.out.wake_at(self.now + if self.steps.poked { SHORTEST_TICK } else { TICK });
        }
    }

    /// Whether a destination is neither there to stay nor yet to be launched.
    pub(crate) fn is_lost(&self, to: &Name) -> bool {
        !self.is_alive(to) && !self.steps.launches.contains_key(to)
    }

    fn start_steps(&mut self) {
        let mut full: BTreeSet<(Name, DisruptionReason)> = BTreeSet::new();
        let mut started = 0;
        for id in self.steps.queued() {
            let is_free = |step: &&Step| step.after.iter().all(|earlier| self.steps.get(*earlier).is_none());
            let Some(lane) = self.steps.get(id).filter(is_free).map(|step| (step.pool.clone(), step.reason)) else {
                continue;
            };
            if full.contains(&lane) || !self.has_room_ahead(&lane.0, lane.1) {
                full.insert(lane);
                continue;
            }
            if let Err(why) = self.start_step(id) {
                self.undo_step(id, &why);
            }
            started += 1;
            if started == MOST_STARTS_PER_TICK {
                break;
            }
        }
    }

    /// Whether one more step may launch its nodes, so that they have booted when its turn comes.
    fn has_room_ahead(&mut self, pool: &Name, reason: DisruptionReason) -> bool {
        let (allowed, _) = self.budget(pool, reason);
        if allowed == 0 || self.halted_until(pool).is_some() || self.steps.slow_starts.holds(pool) {
            return false;
        }
        let records = &self.pace(pool).state.steps;
        let recorded: usize = records.values().map(|record| record.moves.len()).sum();
        if records.len() >= MOST_RUNNING || (recorded >= MOST_BACKLOG && reason != DisruptionReason::Empty) {
            return false;
        }
        let own = || self.steps.running().filter(|(_, step)| step.pool == *pool && step.reason == reason);
        let waiting = own().filter(|(_, step)| step.phase < Phase::Tainting).count();
        if reason == DisruptionReason::Empty {
            return waiting < allowed as usize;
        }
        let slots = own().flat_map(|(id, _)| self.slots.held_by(Holder::Step(id)));
        let backlog = slots.filter(|(_, slot)| !slot.is_evicted()).count();
        let (settings, pace) = (self.settings(pool), self.pace(pool));
        let rate = settings.evictions_per_minute(pace.pods) as usize;
        waiting < pace.state.window.min(allowed.div_ceil(2)) as usize && backlog < rate * BACKLOG_MINUTES
    }

    /// Books the step's room, has it checked and recorded, and enters the claims that it needs.
    fn start_step(&mut self, id: StepId) -> Result<(), String> {
        // Whatever room is left elsewhere was not meant for these pods, and they might have to leave it again.
        if let Some(to) = self.slots.held_by(Holder::Step(id)).map(|(_, slot)| &slot.to).find(|to| self.is_lost(to)) {
            return Err(format!("its destination {to} is gone, or being deleted"));
        }
        let planned: Vec<_> = self.slots.held_by(Holder::Step(id)).map(|(slot, _)| slot).collect();
        planned.into_iter().for_each(|slot| self.slots.update(slot, |slot| slot.stage = Stage::Booked));
        let launches = self.revalidate(id)?;
        if let Some(why) = (0..launches.len()).find_map(|at| self.launch_obstacle(&launches[at], &launches[..at])) {
            return Err(why);
        }
        let Some((pool, reason)) = self.steps.get(id).map(|it| (it.pool.clone(), it.reason)) else { return Ok(()) };
        let (names, now) = (launches.iter().map(|launch| launch.name.clone()).collect(), self.now);
        self.count_pods(&pool);
        self.pace(&pool).begin_step(now);
        let ceiling =
            |launch: &Launch| launch.options().map(|it| it.price.hourly).fold(launch.price_ceiling, Money::max);
        self.steps.update(id, |step| (step.launches, step.ceilings) = (names, launches.iter().map(ceiling).collect()));
        self.record_decision(id, &launches);
        self.record_step(id);
        self.steps.enter(id, Phase::Recording, now);
        for launch in &launches {
            self.steps.launches.remove(&launch.name);
            self.enter_claim(launch, label(reason));
        }
        Ok(())
    }

    /// Daemons aside.
    pub(crate) fn pods_of(&self, pool: &Name) -> impl Iterator<Item = &Arc<Pod>> {
        let nodes = self.cluster.nodes().values().filter(move |node| node.labels.has(keys::NODE_POOL, pool));
        nodes.flat_map(|node| self.cluster.pods_on(&node.name)).filter(|pod| pod.needs_home())
    }

    pub(crate) fn count_pods(&mut self, pool: &Name) {
        let pods = self.pods_of(pool).count();
        self.pace(pool).pods = u32::try_from(pods).unwrap_or(u32::MAX);
    }
}

/// What Karpenter's metrics call a reason.
pub(crate) fn label(reason: DisruptionReason) -> &'static str {
    match reason {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Underutilized => "underutilized",
        DisruptionReason::Drifted => "drifted",
    }
}
