//! One running step, from its record to the end of its source, and how it is undone.

use tenon_model::{DisruptionReason, Kind, Name, Pod, SignedDuration, Taint, keys};

use crate::Controller;
use crate::outbox::about;
use crate::record::saving;
use crate::slots::{Holder, StepId};
use crate::steps::{Phase, Step, label};

/// A step that gets nowhere for this long is undone.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// The same while its destinations start. Metal and Windows take long, and a claim may take 15 minutes to register.
const BOOT_PATIENCE: SignedDuration = SignedDuration::from_mins(30);
/// How often a step that waits for its turn confirms that it waits for nothing else.
const READY_RECHECK: SignedDuration = SignedDuration::from_mins(1);
/// A drain in which no pod has moved for this long has only protected pods left.
const STANDSTILL: SignedDuration = SignedDuration::from_secs(30);
const CHECK_LASTS: SignedDuration = SignedDuration::from_secs(5);
/// kube-scheduler may bind a pod just after the taint, and the watch may show it later still.
const TAINT_SETTLING: SignedDuration = SignedDuration::from_secs(2);

impl Controller {
    /// `lost` are the destinations that are gone or being deleted.
    pub(crate) fn run_step(&mut self, id: StepId, lost: &[Name]) {
        let Some(step) = self.steps.get(id).cloned() else { return };
        if step.phase == Phase::Removing {
            return self.finish_step(id, &step);
        }
        match self.obstacle(id, &step, lost).map_or_else(|| self.next_phase(id, &step), Err) {
            Ok(Some(phase)) => {
                self.steps.enter(id, phase, self.now);
                for claim in step.launches.iter().filter(|_| phase == Phase::Launching) {
                    let message = format!("no pod leaves {} until it is ready", step.node);
                    self.out.info("DisruptionWaitingReadiness", about(Kind::Claim, claim), message);
                }
                [&step.source].into_iter().chain(&step.launches).for_each(|machine| self.machines.touch(machine));
            }
            Ok(None) => {}
            Err(why) => self.undo_step(id, &why),
        }
    }

    /// Why the step cannot go on, if so.
    fn obstacle(&mut self, id: StepId, step: &Step, lost: &[Name]) -> Option<String> {
        if !self.is_alive(&step.source) {
            return Some("it is gone, or being deleted".to_owned());
        }
        if self.is_observed(&step.pool) {
            return Some("its pool is in the mode Observe".to_owned());
        }
        if step.phase < Phase::Tainting && self.budget(&step.pool, step.reason).0 == 0 {
            return Some("its pool's budget has closed".to_owned());
        }
        if let Some(reserve) = step.reserves.iter().find(|to| step.phase < Phase::Evicting && self.is_lost(to)) {
            return Some(format!("its replacement {reserve} is gone, or being deleted"));
        }
        if let Some(why) = self.overpriced_launch(step) {
            self.drop_plan();
            return Some(why);
        }
        let mut doomed = lost.iter().flat_map(|to| self.slots.inbound(to));
        if let Some((_, slot)) = doomed.find(|(_, slot)| slot.holder == Holder::Step(id) && !slot.is_evicted()) {
            return Some(format!("its destination {} is gone, or being deleted", slot.to));
        }
        let awaited = match step.phase {
            Phase::Recording => "its pool's state to be stored",
            Phase::Launching | Phase::Tainted => "its destinations to be ready",
            Phase::Tainting => "its taint",
            _ => "its pods to be allowed to leave",
        };
        if step.since + PATIENCE > self.now {
            return None;
        }
        // A machine that is starting, or has only just started, is given the time that it needs.
        let is_starting = |to: &Name| {
            let since = self.cluster.claims().get(to).and_then(|claim| claim.since("Initialized"));
            !self.is_initialized(to) || since.is_some_and(|at| at.duration_until(self.now) < READY_RECHECK)
        };
        let is_booting = step.phase < Phase::Evicting && self.destinations(id).iter().any(is_starting);
        let patience = if is_booting { BOOT_PATIENCE } else { PATIENCE };
        (step.since + patience <= self.now).then(|| format!("it waited {} minutes for {awaited}", patience.as_mins()))
    }

    /// The provider picks among a launch's options, at prices that may have moved since the plan.
    fn overpriced_launch(&self, step: &Step) -> Option<String> {
        let is_for_saving = step.phase == Phase::Launching && step.reason != DisruptionReason::Drifted;
        step.launches.iter().zip(&step.ceilings).filter(|_| is_for_saving).find_map(|(claim, ceiling)| {
            let (price, most) = (self.price_of(claim).filter(|price| price > ceiling)?.dollars(), ceiling.dollars());
            Some(format!("{claim} costs ${price:.3}/h, and the step pays only up to ${most:.3}/h"))
        })
    }

    fn next_phase(&mut self, id: StepId, step: &Step) -> Result<Option<Phase>, String> {
        let next = match step.phase {
            Phase::Recording => {
                let pace = self.pace(&step.pool);
                (pace.saved.steps.get(&step.source) == pace.state.steps.get(&step.source)).then_some(Phase::Launching)
            }
            Phase::Launching => {
                let has_turn = self.has_turn(step);
                let is_ready = (has_turn || step.since + READY_RECHECK <= self.now) && self.has_destinations(id);
                if is_ready {
                    // Waiting for its turn is no fault.
                    self.steps.update(id, |step| step.since = self.now);
                }
                (is_ready && has_turn).then_some(Phase::Tainting)
            }
            Phase::Tainting => self
                .node_of(&step.source)
                .filter(|node| node.taints.contains(&Taint::disrupted()))
                .map(|_| Phase::Tainted),
            Phase::Tainted
                if step.since + TAINT_SETTLING <= self.now && self.has_destinations(id) && self.knows_steering() =>
            {
                // A step that needed no launch and no turn has only just been checked, with its taint in mind.
                if step.doubted || step.checked_at + CHECK_LASTS < self.now {
                    self.revalidate(id)?;
                }
                let pods = self.slots.held_by(Holder::Step(id)).count();
                let message = format!("{}: moving {pods} pods", step.reason.as_str());
                self.out.info("Draining", about(Kind::Node, &self.name_of(&step.source)), message);
                Some(Phase::Evicting)
            }
            Phase::Evicting => {
                self.evict_for(id, step)?;
                let is_over = self.is_vacated(id) || self.is_left_to_deadline(id);
                (is_over && self.knows_all_pods(&step.source)).then(|| {
                    let subject = about(Kind::Node, &step.node);
                    self.out.info("DisruptionTerminating", subject, step.reason.as_str().to_owned());
                    self.slots.remove_where(Holder::Step(id), |slot| !slot.is_evicted());
                    self.condemn(&step.source, label(step.reason));
                    if step.reason != DisruptionReason::Drifted {
                        self.note_removal(&step.pool, step.price, step.evicted);
                    }
                    Phase::Removing
                })
            }
            _ => None,
        };
        Ok(next)
    }

    fn has_destinations(&mut self, id: StepId) -> bool {
        self.destinations(id).iter().filter(|to| !self.awaits_pods(to)).count() == 0
    }

    fn destinations(&self, id: StepId) -> Vec<Name> {
        let reserves = self.steps.get(id).into_iter().flat_map(|step| &step.reserves);
        let mut destinations: Vec<Name> = reserves.filter(|to| self.is_alive(to)).cloned().collect();
        destinations.extend(self.slots.held_by(Holder::Step(id)).map(|(_, slot)| slot.to.clone()));
        destinations.sort();
        destinations.dedup();
        destinations
    }

    /// Whether pods can be sent to the machine now. Has it labelled if that is what is missing.
    pub(crate) fn awaits_pods(&mut self, id: &Name) -> bool {
        self.make_target(id);
        self.is_initialized(id)
            && self.node_of(id).is_some_and(|node| {
                node.taints.iter().all(|taint| &*taint.key != keys::AWAITING_PODS)
                    && (!self.is_steering() || node.labels.get(keys::STEERING_TARGET).is_some())
            })
    }

    /// Whether the budget and slow start allow one more drain. Empty nodes restart no pod, and need no slow start.
    fn has_turn(&mut self, step: &Step) -> bool {
        let moves_pods = |step: &Step| step.reason != DisruptionReason::Empty;
        let own = self.steps.running().filter(|(_, other)| other.pool == step.pool && other.phase >= Phase::Tainting);
        let draining = own.filter(|(_, other)| moves_pods(other)).count();
        let window = if self.steps.slow_starts.holds(&step.pool) { 0 } else { self.pace(&step.pool).state.window };
        (!moves_pods(step) || draining < window as usize) && self.budget(&step.pool, step.reason).1 > 0
    }

    /// Until every replacement has a node, the source is the way back.
    fn is_vacated(&self, id: StepId) -> bool {
        let Some(step) = self.steps.get(id).filter(|step| !step.doubted) else { return false };
        let Some(node) = self.node_of(&step.source) else { return false };
        // A pod that tolerates the taint and has come back counts as departed, and goes with the node.
        let is_back =
            |pod: &Pod| pod.tolerates_drain() && step.departed.contains(&pod.uid) && !self.surges.is_running(&pod.key);
        !self.slots.held_by(Holder::Step(id)).any(|(_, slot)| slot.is_airborne())
            && !self.cluster.pods_on(&node.name).any(|pod| pod.is_active() && !pod.is_node_bound() && !is_back(pod))
    }

    /// Whether the step's source has a `terminationGracePeriod` for the pods that may not be evicted.
    pub(crate) fn overrules_pods(&self, id: StepId) -> bool {
        let step = self.steps.get(id).filter(|step| step.reason == DisruptionReason::Drifted);
        step.and_then(|step| self.cluster.claims().get(&step.source)).is_some_and(|claim| claim.overrules_pods())
    }

    /// Whether all pods have moved that will, so that the grace period may begin for the others.
    fn is_left_to_deadline(&self, id: StepId) -> bool {
        self.overrules_pods(id)
            && self.steps.get(id).is_some_and(|step| !step.doubted && step.since + STANDSTILL <= self.now)
            && !self.slots.held_by(Holder::Step(id)).any(|(_, slot)| slot.is_evicted())
    }

    fn finish_step(&mut self, id: StepId, step: &Step) {
        let remains = self.node_of(&step.source).is_some() || self.cluster.claims().contains_key(&step.source);
        // A deletion that hangs goes on counting against the budget, and need not hold up the steps after this one.
        if (remains && step.since + PATIENCE > self.now)
            || self.slots.held_by(Holder::Step(id)).any(|(_, s)| s.is_evicted())
        {
            return;
        }
        let decision = self.conclude(step, None);
        self.close_step(id);
        self.consolidation.stale |= self.steps.running().next().is_none();
        if step.lapsed > 1 && step.lapsed * 2 > step.evicted {
            let why =
                format!("{} of the {} pods evicted from {} were not replaced", step.lapsed, step.evicted, step.source);
            return self.halt(&step.pool, &why);
        }
        if step.evicted > step.lapsed && self.halted_until(&step.pool).is_none() {
            self.pace(&step.pool).widen();
        }
        let tally = self.webhook.tally;
        let (hits, landed, repairs) = (tally.hits, tally.hits + tally.misses, tally.repairs);
        let savings = decision.and_then(|it| Some((it.outcome.as_ref()?.realised_saving, it.planned_saving)));
        let (realised, planned) = savings.unwrap_or_default();
        let (realised, planned) = (saving(realised), saving(planned));
        let message = format!(
            "{} pods moved, {realised} (planned: {planned}); so far {hits} of {landed} landed as \
             planned, {repairs} slots re-aimed",
            step.evicted
        );
        self.out.info("Removed", about(Kind::Claim, &step.source), message);
    }

    /// Lifts the taint, gives back the room and leaves the source alone for a while.
    pub(crate) fn undo_step(&mut self, id: StepId, why: &str) {
        if self.steps.get(id).is_some_and(|step| step.phase == Phase::Removing) {
            return;
        }
        let Some(step) = self.close_step(id) else { return };
        let (had_begun, now) = (step.phase != Phase::Queued, self.now);
        let avoided_until = self.pace(&step.pool).avoid(&step.source, had_begun, now);
        let subject = about(Kind::Node, &self.name_of(&step.source));
        if step.reason != DisruptionReason::Drifted {
            self.out.info("ConsolidationRejected", subject.clone(), why.to_owned());
        }
        if had_begun {
            self.conclude(&step, Some(why));
            self.avoid_slow_launches(&step);
            self.out.warn("StepUndone", subject, why.to_owned());
        } else {
            self.out.info("StepSkipped", subject, why.to_owned());
        }
        self.count_failed_step(avoided_until);
    }

    /// Undoes the running steps for a pause. That is no fault of theirs, so nothing backs off.
    pub(crate) fn abandon_steps(&mut self) {
        let begun = self.steps.running().filter(|(_, step)| step.phase != Phase::Removing);
        for id in begun.map(|(id, _)| id).collect::<Vec<_>>() {
            let Some(step) = self.close_step(id) else { continue };
            let why = "voluntary disruption is paused";
            self.conclude(&step, Some(why));
            self.out.info("StepUndone", about(Kind::Node, &step.node), why.to_owned());
        }
    }

    pub(crate) fn undo_steps_needing(&mut self, machine: &Name, why: &str) {
        let inbound: Vec<Holder> = self.slots.inbound(machine).map(|(_, slot)| slot.holder).collect();
        let needs = |id, step: &Step| step.source == *machine || inbound.contains(&Holder::Step(id));
        let ids: Vec<StepId> = self.steps.running().filter(|(id, step)| needs(*id, step)).map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.undo_step(id, &format!("{machine}: {why}")));
    }

    /// Stops disrupting a pool whose moved pods do not come back.
    pub(crate) fn halt(&mut self, pool: &Name, why: &str) {
        let now = self.now;
        if self.pace(pool).state.back_off.pending(now).is_none() {
            self.pace(pool).halt(now);
            self.out.warn("DisruptionStopped", about(Kind::Pool, pool), why.to_owned());
        }
        let own: Vec<StepId> = self.steps.running().filter(|(_, step)| step.pool == *pool).map(|(id, _)| id).collect();
        own.into_iter().for_each(|id| self.undo_step(id, why));
        self.drop_queued_steps();
        self.consolidation.stale = true;
    }

    pub(crate) fn drop_queued_steps(&mut self) {
        self.steps.queued().into_iter().for_each(|id| drop(self.close_step(id)));
        self.steps.launches.clear();
    }

    /// Pods that are already evicted keep their slots until they are back.
    fn close_step(&mut self, id: StepId) -> Option<Step> {
        let (step, now) = (self.steps.remove(id, self.now)?, self.now);
        self.slots.remove_where(Holder::Step(id), |slot| !slot.is_evicted());
        if step.phase != Phase::Queued {
            self.pace(&step.pool).end_step(&step.source, now);
        }
        [&step.source].into_iter().chain(&step.launches).for_each(|machine| self.machines.touch(machine));
        if step.phase == Phase::Recording {
            step.launches.iter().for_each(|claim| self.condemn(claim, "unused"));
        }
        let is_spare = |launch: &&Name| step.phase != Phase::Removing || !step.reserves.contains(launch);
        self.spares.extend(step.launches.iter().filter(is_spare).cloned());
        Some(step)
    }

    /// Deletes the launches that got no pod, unless another step has slots on them.
    pub(crate) fn remove_spares(&mut self) {
        for id in self.spares.clone() {
            let is_used = self.cluster.pods_on(&self.name_of(&id)).any(|pod| pod.needs_home());
            let pool = self.cluster.claims().get(&id).and_then(|claim| claim.labels.get(keys::NODE_POOL)).cloned();
            let Some(pool) = pool.filter(|_| !is_used && !self.is_leaving(&id)) else {
                self.spares.remove(&id);
                continue;
            };
            let is_wanted = self.slots.inbound(&id).next().is_some() || self.steps.has_source(&id);
            if is_wanted || self.consolidation.is_planning() {
                continue;
            }
            // A node that runs has its `minNodeLifetime`, and is then for a plan to judge.
            let born =
                self.cluster.claims().get(&id).filter(|claim| claim.provider_id.is_some()).and_then(|c| c.created_at);
            if born.is_some_and(|born| born.duration_until(self.now) < self.settings(&pool).min_node_lifetime) {
                self.spares.remove(&id);
                self.consolidation.stale = true;
                continue;
            }
            if !self.is_initialized(&id) || (!self.is_paused && self.budget(&pool, DisruptionReason::Empty).1 > 0) {
                self.condemn(&id, "unused");
                self.out.info("Unused", about(Kind::Claim, &id), "no step needs this launch any more".to_owned());
            }
        }
    }
}
