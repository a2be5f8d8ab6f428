//! A step, through all its phases, and how it is undone.
//!
//! ```text
//! Queued ─► Recording ─► Launching ─► Tainting ─► Tainted ─► Evicting ─► Removing
//!           its record   destinations the taint   late       all pods    the source is gone,
//!           is stored    are ready    shows       pods show  have nodes  the pods are ready
//! ```
//!
//! Before `Removing`, any obstacle undoes the step: the taint is lifted, and the pods that are left stay. A relief keeps
//! its source in service, so it sets no hard taint and ends with `Evicting`.

use std::collections::BTreeSet;

use tenon_model::{DisruptionReason, Launch, Money, Pod, SignedDuration};

use super::decisions::{Decisions, saving};
use super::moves::{Moves, Setback};
use super::pace::Pace;
use super::returns::is_under_way;
use super::revalidation::revalidate;
use super::spares::Spares;
use super::steps::{Phase, Step, Steps};
use super::{Peers, intake};
use crate::bookings::{Slot, Stage};
use crate::fleet::claims::{self, LAUNCH_TIMEOUT};
use crate::ids::{MachineId, PoolName, SlotId, StepId, about_node};
use crate::state::{StepRecord, pod_key};
use crate::view::karpenter;

/// Each start takes a run of the checker, during which the webhook waits.
const MOST_STARTS_PER_TICK: usize = 4;
/// No step begins while the rate limit needs this many minutes for the evictions that are already due.
const BACKLOG_MINUTES: usize = 2;
/// No step begins while a pool's running steps have so many pods yet to evict, which is more than a control plane moves
/// while a node boots. The pool's state names each of them.
const MOST_BACKLOG: usize = 1_500;
/// The state also has a record and a decision for each running step, of which a pool has no more than these.
const MOST_RUNNING: usize = 250;
/// A step that gets nowhere for this long is undone.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// A step may wait this long while its destinations start. Metal and Windows take long, and a claim may take 15 minutes
/// to register.
const BOOT_PATIENCE: SignedDuration = SignedDuration::from_mins(30);
/// How often a step that waits for its turn confirms that it waits for nothing else.
const READY_RECHECK: SignedDuration = SignedDuration::from_mins(1);
/// A drain in which no pod has moved for this long has only protected pods left.
const STANDSTILL: SignedDuration = SignedDuration::from_secs(30);
const CHECK_LASTS: SignedDuration = SignedDuration::from_secs(5);
/// kube-scheduler may bind a pod just after the taint, and the watch may show it later still.
const TAINT_SETTLING: SignedDuration = SignedDuration::from_secs(2);
/// Re-aimed slots wait this long for company before the checker is asked.
const RECHECK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

/// The parts of [`Drains`](super::Drains), with its peers, for as long as it works on the steps.
pub(super) struct Phases<'a, 'p> {
    pub steps: &'a mut Steps,
    pub moves: &'a mut Moves,
    pub pace: &'a mut Pace,
    pub decisions: &'a mut Decisions,
    pub spares: &'a mut Spares,
    pub peers: &'a mut Peers<'p>,
}

impl Phases<'_, '_> {
    /// Takes each running step as far as it can go, and begins the next ones.
    pub fn tick(&mut self) {
        for (slot, standing) in self.moves.review(self.peers, self.steps) {
            let setback = self.moves.judge(self.peers, self.steps, slot, standing);
            self.suffer(setback);
        }
        self.make_way_for_karpenter();
        // Thousands of slots share far fewer machines, so those are looked at once for all steps.
        let lost: Vec<MachineId> = self.peers.bookings.targets().filter(|to| self.is_lost(to)).cloned().collect();
        for id in self.steps.running_where(|_, _| true) {
            if let Err(why) = self.run(id, &lost) {
                self.undo(id, &why);
            }
        }
        self.begin_queued();
        self.spares.remove_unused(self.peers, self.pace, self.decisions);
    }

    /// Undoes the steps on machines that have become Karpenter's, and the latest of those that leave it no budget.
    fn make_way_for_karpenter(&mut self) {
        let view = self.peers.view;
        let at_stake = |_, step: &Step| view.config().beside_karpenter && step.phase != Phase::Removing;
        for id in self.steps.running_where(at_stake).into_iter().rev() {
            let Some(step) = self.steps.get(id) else { continue };
            let is_overdrawn = || self.pace.budget(view, self.peers.fleet, &step.pool, step.reason).is_overdrawn;
            let by_budget =
                || (step.phase >= Phase::Tainting && is_overdrawn()).then(|| "Karpenter needs the budget".into());
            if let Some(why) = self.taken_by_karpenter(id, step).or_else(by_budget) {
                self.undo(id, &why);
            }
        }
    }

    fn taken_by_karpenter(&self, id: StepId, step: &Step) -> Option<String> {
        let destinations = self.peers.bookings.unevicted(id).map(|(_, slot)| &slot.to).chain(&step.reserves);
        let machines: BTreeSet<&MachineId> = destinations.chain([&step.source]).collect();
        machines.into_iter().find_map(|it| Some(format!("{it}: {}", karpenter::claim_on(self.peers.view, it)?)))
    }

    fn begin_queued(&mut self) {
        let (mut full, mut begun) = (BTreeSet::new(), 0);
        for id in self.steps.queued() {
            let is_free = |step: &&Step| step.after.iter().all(|earlier| self.steps.get(*earlier).is_none());
            let Some(step) = self.steps.get(id).filter(is_free) else { continue };
            let budget = (step.pool.clone(), step.reason);
            if full.contains(&budget) || !self.has_room_ahead(&step.pool, step.reason) {
                full.insert(budget);
                continue;
            }
            if let Err(why) = self.begin(id) {
                self.undo(id, &why);
            }
            begun += 1;
            if begun == MOST_STARTS_PER_TICK {
                break;
            }
        }
    }

    /// `Queued` to `Recording`: books the step's room, has it checked and recorded, and orders its claims.
    fn begin(&mut self, id: StepId) -> Result<(), String> {
        let (view, now) = (self.peers.view, self.peers.view.now());
        // Whatever room is left elsewhere was not meant for these pods, and they might have to leave it again.
        if let Some(slot) = self.peers.bookings.of_step(id).find(|slot| self.is_lost(&slot.to)) {
            return Err(format!("its destination {} is gone, or being deleted", slot.to));
        }
        self.steps.get(id).and_then(|step| self.taken_by_karpenter(id, step)).map_or(Ok(()), Err)?;
        Moves::book(self.peers.bookings, id);
        let launches = revalidate(self.peers, self.steps, self.moves, self.pace, id)?;
        let mut step = self.steps.get(id).ok_or("it is gone")?.clone();
        let all = self.steps.running().map(|(_, step)| step).chain([&step]);
        let replaced = all.filter(|step| !step.is_relief).map(|step| &step.source).collect();
        let obstacle = |last| self.peers.fleet.launch_obstacle(view, self.peers.market, &launches[..=last], &replaced);
        if let Some((at, why)) = (0..launches.len()).find_map(|at| Some((at, obstacle(at)?))) {
            // Plans count on the room that the source frees under a limit, so the next one is to launch nothing.
            if view.config().beside_karpenter {
                self.peers.market.launches_mut().back_off(
                    self.peers.out,
                    &PoolName(launches[at].pool.clone()),
                    &why,
                    now,
                );
            }
            return Err(why);
        }
        if step.is_for_saving() && !step.is_relief {
            self.moves.ledger.admit_launches(view, &step.pool, launches.len())?;
        }
        self.moves.ledger.count_pods(view, &step.pool);
        if !self.steps.runs_in(&step.pool) {
            self.pace.begin_wave(&step.pool, now);
        }
        self.pace.fix_size(view, self.peers.fleet, &step.pool);
        let ceiling =
            |launch: &Launch| launch.options().map(|it| it.price.hourly).fold(launch.price_ceiling, Money::max);
        step.launches = launches.iter().map(|launch| MachineId(launch.name.clone())).collect();
        (step.ceilings, step.node) = (launches.iter().map(ceiling).collect(), view.name_of(&step.source));
        let pods = self.peers.bookings.of_step(id).count();
        self.decisions.record(self.peers, &step, &launches, pods);
        self.moves.record(self.peers.bookings, id, &step);
        for (machine, launch) in step.launches.iter().zip(&launches) {
            let claim =
                claims::for_launch(view, self.peers.market, machine.clone(), launch).ok_or("its pool is gone")?;
            self.peers.fleet.order(self.peers.out, claim, step.reason.label());
            // A claim that no stored step knows of would be left behind by a crash.
            self.peers.fleet.withhold(machine, true);
        }
        self.steps.update(id, |own| *own = step);
        self.steps.enter(id, Phase::Recording, now);
        Ok(())
    }

    /// Takes up a step that an earlier run recorded. It is checked again before it touches a pod.
    pub fn resume(&mut self, pool: &PoolName, source: MachineId, record: &StepRecord) {
        let (view, node) = (self.peers.view, self.peers.view.name_of(&source));
        self.moves.ledger.count_unstored(view, pool, &node, record);
        let step = intake::recorded_step(view, pool, source, record);
        let Some(machine) = view.machine(&step.source).filter(|_| !self.peers.fleet.is_leaving(view, &step.source))
        else {
            self.decisions.conclude(self.peers, &step, None);
            step.launches.iter().for_each(|launch| self.spares.add(launch));
            return self.end(&step);
        };
        self.pace.fix_size(view, self.peers.fleet, pool);
        let id = self.steps.add(self.peers.fleet, step.clone());
        self.enter(
            id,
            &step,
            if machine.taints.contains(&view.drain_taint()) { Phase::Tainting } else { Phase::Launching },
        );
        intake::rebook(self.peers, id, &node, record);
        self.moves.record(self.peers.bookings, id, &step);
        // The pods that the earlier run evicted last may still be using up their budgets.
        let namespaces: BTreeSet<_> = record.moves.iter().map(|(name, _)| pod_key(name).namespace).collect();
        for pdb in view.cluster().pdbs.values().filter(|pdb| namespaces.contains(&pdb.key.namespace)) {
            if pdb.disruptions_allowed == Some(0) {
                self.moves.pdbs.keep_in_use(&pdb.key, view.now());
            }
        }
    }

    /// Takes a running step to its next phase, if it has what it waits for. `lost` are the destinations that are gone.
    fn run(&mut self, id: StepId, lost: &[MachineId]) -> Result<(), String> {
        let Some(step) = &self.steps.get(id).cloned() else { return Ok(()) };
        let (view, now) = (self.peers.view, self.peers.view.now());
        if step.phase != Phase::Removing {
            self.obstacle(step).map_or(Ok(()), Err)?;
            if let Some(why) = self.overpriced_launch(step) {
                self.steps.drop_plan(self.peers);
                return Err(why);
            }
            self.lost_destination(id, lost).or_else(|| self.time_out(id, step)).map_or(Ok(()), Err)?;
        }
        match step.phase {
            Phase::Queued => {}
            Phase::Recording => {
                let (pool, source) = (&step.pool, &step.source);
                if self.peers.store.record(pool, source) == self.moves.ledger.record(pool, source) {
                    self.enter(id, step, Phase::Launching);
                    for claim in &step.launches {
                        let message = format!("no pod leaves {} until it is ready", step.node);
                        self.peers.out.info("DisruptionWaitingReadiness", claim.subject(), message);
                    }
                }
            }
            Phase::Launching => {
                let has_turn = self.has_turn(step);
                if (has_turn || step.since + READY_RECHECK <= now) && self.prepare_destinations(id, step) {
                    // Waiting for its turn is no fault.
                    if has_turn { self.enter(id, step, Phase::Tainting) } else { self.steps.renew(id, now) }
                }
            }
            Phase::Tainting => {
                if step.is_relief
                    || view.node(&step.source).is_some_and(|node| node.taints.contains(&view.drain_taint()))
                {
                    self.enter(id, step, Phase::Tainted);
                }
            }
            Phase::Tainted => {
                if step.since + TAINT_SETTLING <= now
                    && self.prepare_destinations(id, step)
                    && self.peers.steering.prove(view, self.peers.out)
                {
                    // A step that needed no launch and no turn has only just been checked, with its taint in mind.
                    if step.doubted || step.checked_at + CHECK_LASTS < now {
                        revalidate(self.peers, self.steps, self.moves, self.pace, id)?;
                    }
                    let message =
                        format!("{}: moving {} pods", step.reason.as_str(), self.peers.bookings.of_step(id).count());
                    self.peers.out.info("Draining", about_node(&view.name_of(&step.source)), message);
                    self.enter(id, step, Phase::Evicting);
                }
            }
            Phase::Evicting => {
                self.evict(id, step)?;
                if step.is_relief {
                    if self.is_relieved(id) {
                        self.finish(id, &self.steps.get(id).unwrap_or(step).clone());
                    }
                } else if self.is_drained(id) && self.peers.fleet.confirm_pods(view, self.peers.out, &step.source) {
                    self.peers.out.info("DisruptionTerminating", about_node(&step.node), step.reason.as_str());
                    self.peers.bookings.cancel(id);
                    self.peers.fleet.delete(view, self.peers.out, &step.source, step.reason.label());
                    self.enter(id, step, Phase::Removing);
                }
            }
            Phase::Removing => {
                // A deletion that hangs goes on counting against the budget, and need not hold up later steps.
                let is_gone = !view.exists(&step.source) || step.since + PATIENCE <= now;
                if is_gone && !self.peers.bookings.of_step(id).any(Slot::is_evicted) {
                    self.finish(id, step);
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, id: StepId, step: &Step, phase: Phase) {
        self.steps.enter(id, phase, self.peers.view.now());
        step.launches.iter().for_each(|launch| self.peers.fleet.withhold(launch, false));
        if phase >= Phase::Tainting && step.is_relief {
            self.peers.fleet.mark_relieving(&step.source);
        } else if phase >= Phase::Tainting {
            self.peers.fleet.mark_draining(&step.source, step.reason);
        }
    }

    /// Has the step's pods leave, as fast as is safe.
    fn evict(&mut self, id: StepId, step: &Step) -> Result<(), String> {
        let (view, now) = (self.peers.view, self.peers.view.now());
        // Evicted pods have time limits of their own.
        if self.peers.bookings.of_step(id).any(|slot| is_under_way(slot, now)) {
            self.steps.renew(id, now);
        }
        if self.moves.surges.hands_back_on(view, &step.node) {
            return Ok(());
        }
        let is_due = |slot: &Slot| slot.stage == Stage::Booked && slot.pod.is_moved_by_drain();
        let due = || self.peers.bookings.unevicted(id).filter(|(_, slot)| is_due(slot));
        let booked: Vec<SlotId> = due().map(|(id, _)| id).collect();
        let (unchecked, allowed) = (
            due().filter(|(_, slot)| !slot.checked).count(),
            self.moves.allowed(view, self.peers.bookings, &step.pool),
        );
        if allowed == 0 && !booked.is_empty() && !step.doubted {
            // Waiting for the pace is no fault.
            self.steps.renew(id, now);
            return Ok(());
        }
        if !booked.is_empty() && !self.peers.steering.prove(view, self.peers.out) {
            return Ok(());
        }
        if step.doubted || (unchecked > 0 && (unchecked == booked.len() || step.checked_at + RECHECK_INTERVAL <= now)) {
            revalidate(self.peers, self.steps, self.moves, self.pace, id)?;
        }
        if booked.is_empty() { Ok(()) } else { self.moves.start(self.peers, self.steps, (id, step), &booked, allowed) }
    }

    fn finish(&mut self, id: StepId, step: &Step) {
        let (realised, planned) = self.decisions.conclude(self.peers, step, None).unwrap_or_default();
        self.close(id);
        if !self.steps.has_running() {
            self.peers.replanner.invalidate();
        }
        if step.lapsed > 1 && step.lapsed * 2 > step.evicted {
            let why =
                format!("{} of the {} pods evicted from {} were not replaced", step.lapsed, step.evicted, step.source);
            return self.halt(&step.pool, &why);
        }
        if step.evicted > step.lapsed && self.pace.halted_until(self.peers.view, &step.pool).is_none() {
            self.pace.widen(&step.pool);
        }
        let ((hits, misses), repairs) = (self.peers.steering.landings(), self.peers.bookings.redirections());
        let (realised, planned, landed) = (saving(realised), saving(planned), hits + misses);
        let message = format!(
            "{} pods moved, {realised} (planned: {planned}); so far {hits} of {landed} landed as \
             planned, {repairs} slots re-aimed",
            step.evicted
        );
        self.peers.out.info(if step.is_relief { "Relieved" } else { "Removed" }, step.source.subject(), message);
    }

    pub fn suffer(&mut self, setback: Option<Setback>) {
        match setback {
            Some(Setback::Undo(id, why)) => self.undo(id, &why),
            Some(Setback::Unready(pool, pod, why)) => {
                self.pace.wait_for(&pool, &pod);
                self.halt(&pool, &why);
            }
            None => {}
        }
    }

    /// Lifts the taint, gives back the room and leaves the source alone for a while.
    pub fn undo(&mut self, id: StepId, why: &str) {
        let can_be_undone = self.steps.get(id).is_some_and(|step| step.phase != Phase::Removing);
        let Some(step) = can_be_undone.then(|| self.close(id)).flatten() else { return };
        let (view, now, had_begun) = (self.peers.view, self.peers.view.now(), step.phase != Phase::Queued);
        let avoided_until = self.pace.avoid(&step.pool, &step.source, had_begun, now);
        let subject = about_node(&view.name_of(&step.source));
        if step.is_for_saving() {
            self.peers.out.info("ConsolidationRejected", subject.clone(), why);
        }
        if had_begun {
            self.decisions.conclude(self.peers, &step, Some(why));
            self.peers.out.warn("StepUndone", subject, why);
        } else {
            self.peers.out.info("StepSkipped", subject, why);
        }
        // If the node must go, the next step tries other offerings than those that did not start.
        for claim in step.launches.iter().filter_map(|id| view.claim(id)).filter(|_| !step.is_for_saving()) {
            if !claim.is("Initialized") && claim.created_at.is_some_and(|at| at + LAUNCH_TIMEOUT <= now) {
                self.peers.market.note_failed_start(view, self.peers.pending, claim);
            }
        }
        if self.peers.replanner.count_failure(avoided_until, now) {
            self.steps.drop_queued(self.peers);
        }
    }

    /// Undoes the running steps for a pause. That is no fault of theirs, so nothing backs off.
    pub fn abandon(&mut self) {
        for id in self.steps.running_where(|_, step| step.phase != Phase::Removing) {
            let Some(step) = self.close(id) else { continue };
            let why = "voluntary disruption is paused";
            self.decisions.conclude(self.peers, &step, Some(why));
            self.peers.out.info("StepUndone", about_node(&step.node), why);
        }
    }

    /// Stops disrupting a pool whose moved pods do not come back.
    fn halt(&mut self, pool: &PoolName, why: &str) {
        if self.pace.halt(pool, self.peers.view.now()) {
            self.peers.out.warn("DisruptionStopped", pool.subject(), why);
        }
        self.steps.running_where(|_, step| step.pool == *pool).into_iter().for_each(|id| self.undo(id, why));
        self.steps.drop_queued(self.peers);
        self.peers.replanner.invalidate();
    }

    fn close(&mut self, id: StepId) -> Option<Step> {
        let step = self.steps.remove(self.peers, id)?;
        if step.phase != Phase::Queued {
            self.end(&step);
        }
        for launch in &step.launches {
            self.peers.fleet.withhold(launch, false);
            if step.phase == Phase::Recording {
                self.peers.fleet.delete(self.peers.view, self.peers.out, launch, "unused");
            }
            if step.phase != Phase::Removing || !step.reserves.contains(launch) {
                self.spares.add(launch);
            }
        }
        Some(step)
    }

    fn end(&mut self, step: &Step) {
        self.moves.ledger.set_record(&step.pool, &step.source, None);
        self.pace.end_step(&step.pool, self.steps.runs_in(&step.pool), self.peers.view.now());
    }

    /// Has the destinations labelled, and returns whether pods can be sent to all of them.
    fn prepare_destinations(&mut self, id: StepId, step: &Step) -> bool {
        let destinations = self.destinations(id, step);
        let Peers { view, fleet, steering, .. } = self.peers;
        destinations.iter().filter(|to| !steering.prepare(view, fleet, to)).count() == 0
    }

    fn destinations(&self, id: StepId, step: &Step) -> BTreeSet<MachineId> {
        let reserves = step.reserves.iter().filter(|to| self.peers.fleet.is_alive(self.peers.view, to));
        reserves.chain(self.peers.bookings.of_step(id).map(|slot| &slot.to)).cloned().collect()
    }

    /// Whether one more step may launch its nodes, so that they have booted when its turn comes.
    fn has_room_ahead(&self, pool: &PoolName, reason: DisruptionReason) -> bool {
        let Peers { view, fleet, bookings, .. } = &*self.peers;
        let allowed = self.pace.budget(view, fleet, pool, reason).in_all;
        if allowed == 0 || self.pace.halted_until(view, pool).is_some() || self.moves.returns.holds(pool) {
            return false;
        }
        let records = || self.moves.ledger.records(pool).map(|(_, record)| record.moves.len());
        if records().count() >= MOST_RUNNING
            || (records().sum::<usize>() >= MOST_BACKLOG && reason != DisruptionReason::Empty)
        {
            return false;
        }
        let own = || self.steps.running().filter(|(_, step)| step.pool == *pool && step.reason == reason);
        let waiting = own().filter(|(_, step)| step.phase < Phase::Tainting).count();
        if reason == DisruptionReason::Empty {
            return waiting < allowed as usize;
        }
        let backlog = own().flat_map(|(id, _)| bookings.unevicted(id)).count();
        waiting < self.pace.window(pool).min(allowed.div_ceil(2)) as usize
            && backlog < self.moves.ledger.rate(view, pool) * BACKLOG_MINUTES
    }

    /// Whether the budget and slow start allow one more drain. Empty nodes restart no pod, and need no slow start.
    fn has_turn(&self, step: &Step) -> bool {
        let moves_pods = |step: &Step| step.reason != DisruptionReason::Empty;
        let own = self.steps.running().filter(|(_, other)| other.pool == step.pool && other.phase >= Phase::Tainting);
        let draining = own.filter(|(_, other)| moves_pods(other)).count();
        let window = if self.moves.returns.holds(&step.pool) { 0 } else { self.pace.window(&step.pool) };
        (!moves_pods(step) || draining < window as usize)
            && self.pace.budget(self.peers.view, self.peers.fleet, &step.pool, step.reason).left > 0
    }

    /// Whether the source may be deleted. Until every replacement has a node, it is the way back.
    fn is_drained(&self, id: StepId) -> bool {
        let (view, slots) = (self.peers.view, || self.peers.bookings.of_step(id));
        let Some(step) = self.steps.get(id).filter(|step| !step.doubted) else { return false };
        // A pod that tolerates the taint and has come back counts as departed, and goes with the node.
        let is_back = |pod: &Pod| {
            pod.tolerates_drain() && step.departed.contains(&pod.uid) && !self.moves.surges.is_running(&pod.key)
        };
        let is_vacated = view.node(&step.source).is_some()
            && !slots().any(Slot::is_airborne)
            && !view.pods_on(&step.source).any(|pod| pod.is_active() && !pod.is_node_bound() && !is_back(pod));
        // Once all pods have moved that will, the grace period may begin for the others.
        is_vacated
            || (step.overrules_pods(view) && step.since + STANDSTILL <= view.now() && !slots().any(Slot::is_evicted))
    }

    /// Whether every pod has moved and is ready, and has left its room to the placeholder.
    fn is_relieved(&self, id: StepId) -> bool {
        let (view, Some(step)) = (self.peers.view, self.steps.get(id)) else { return false };
        let lingers = |pod: &Pod| step.departed.contains(&pod.uid) && (pod.is_active() || view.is_stopping(pod));
        self.peers.bookings.of_step(id).next().is_none() && !view.pods_on(&step.source).any(|pod| lingers(pod))
    }

    fn obstacle(&self, step: &Step) -> Option<String> {
        let Peers { view, fleet, .. } = &*self.peers;
        if !fleet.is_alive(view, &step.source) {
            return Some("it is gone, or being deleted".to_owned());
        }
        if view.is_observed(&step.pool) {
            return Some("its pool is in the mode Observe".to_owned());
        }
        if step.phase < Phase::Tainting && self.pace.budget(view, fleet, &step.pool, step.reason).in_all == 0 {
            return Some("its pool's budget has closed".to_owned());
        }
        let reserve = step.reserves.iter().find(|to| step.phase < Phase::Evicting && self.is_lost(to))?;
        Some(format!("its replacement {reserve} is gone, or being deleted"))
    }

    /// The provider picks among a launch's options, at prices that may have moved since the plan.
    fn overpriced_launch(&self, step: &Step) -> Option<String> {
        let is_at_stake = step.phase == Phase::Launching && step.is_for_saving();
        step.launches.iter().zip(&step.ceilings).filter(|_| is_at_stake).find_map(|(claim, ceiling)| {
            let price = self.peers.market.price_of(self.peers.view, claim).filter(|price| price > ceiling)?;
            let (price, most) = (price.dollars(), ceiling.dollars());
            Some(format!("{claim} costs ${price:.3}/h, and the step pays only up to ${most:.3}/h"))
        })
    }

    fn lost_destination(&self, id: StepId, lost: &[MachineId]) -> Option<String> {
        let mut doomed = lost.iter().flat_map(|to| self.peers.bookings.inbound(to));
        let (_, slot) = doomed.find(|(_, slot)| slot.step() == Some(id) && !slot.is_evicted())?;
        Some(format!("its destination {} is gone, or being deleted", slot.to))
    }

    fn time_out(&self, id: StepId, step: &Step) -> Option<String> {
        let (view, waited) = (self.peers.view, step.since.duration_until(self.peers.view.now()));
        if waited < PATIENCE {
            return None;
        }
        let awaited = match step.phase {
            Phase::Recording => "its pool's state to be stored",
            Phase::Launching | Phase::Tainted => "its destinations to be ready",
            Phase::Tainting => "its taint",
            _ => "its pods to be allowed to leave",
        };
        // A machine that is starting, or has only just started, is given the time that it needs.
        let is_starting = |to: &MachineId| {
            let since = view.claim(to).and_then(|claim| claim.since("Initialized"));
            !view.is_initialized(to) || since.is_some_and(|at| at.duration_until(view.now()) < READY_RECHECK)
        };
        let is_booting = step.phase < Phase::Evicting && self.destinations(id, step).iter().any(is_starting);
        let patience = if is_booting { BOOT_PATIENCE } else { PATIENCE };
        (waited >= patience).then(|| format!("it waited {} minutes for {awaited}", patience.as_mins()))
    }

    fn is_lost(&self, machine: &MachineId) -> bool {
        self.peers.fleet.is_lost(self.peers.view, machine)
    }
}
