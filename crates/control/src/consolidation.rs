//! When to ask for a consolidation plan, and how its steps join the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    Change, DisruptionRules, Kept, KeptReason, Launch, Money, Move, Name, Node, Plan, Pod, SignedDuration, Timestamp,
    keys,
};

use crate::outbox::Errand;
use crate::pace::LONGEST_BACK_OFF;
use crate::pins::Pins;
use crate::projection::Purpose;
use crate::slots::{Holder, Slot, Stage};
use crate::steps::Step;
use crate::{Controller, Fact, Outcome};

/// The least time between plans.
const INTERVAL: SignedDuration = SignedDuration::from_secs(15);
/// The same while steps run, unless one has failed.
const BUSY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// The same if only a few pods have come and gone.
const IDLE_INTERVAL: SignedDuration = SignedDuration::from_mins(15);
const REPORT_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// A plan lapses when this many of its steps have failed,
const MOST_FAILURES: u32 = 3;
/// or when the number of pods has changed by this percentage, and by at least so many.
const MOST_CHANGE: (usize, usize) = (5, 10);

#[derive(Debug, Default)]
pub(crate) struct Consolidation {
    /// Whether the cluster has changed since the last plan was asked for.
    pub stale: bool,
    /// Whether it has in a way that is unlikely to let a node go.
    is_dated: bool,
    /// Whether a PodDisruptionBudget held a node in the last plan.
    waits_for_pdbs: bool,
    /// The machines that would go if their pods could.
    pub pins: Pins,
    /// Those that the last plan kept for work that cannot resume, at a cost.
    await_work: BTreeSet<Name>,
    /// When something that held a node in the last plan ends.
    revisit: Option<Timestamp>,
    planning: Option<Asked>,
    last_plan: Option<Timestamp>,
    not_before: Timestamp,
    next_report: Timestamp,
    report_is_stale: bool,
    failures: u32,
    pods_planned_for: usize,
    pods_gained: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Asked {
    ToAct,
    /// For pools in the mode `Observe`.
    ToReport,
    /// On terms that have changed since.
    InVain,
}

impl Consolidation {
    pub fn is_planning(&self) -> bool {
        self.planning.is_some()
    }

    pub fn is_pinned(&self, machine: &Name) -> bool {
        self.pins.has(machine)
    }

    pub fn is_closed(&self, machine: &Name) -> bool {
        self.pins.is_closed(machine)
    }

    pub fn has_planned_since(&self, at: Timestamp) -> bool {
        self.last_plan.is_some_and(|last| last >= at)
    }

    pub fn observe_change(&mut self, is_notable: bool) {
        self.stale |= is_notable;
        self.is_dated = true;
    }

    /// A PodDisruptionBudget that allowed no eviction allows one again.
    pub fn observe_reopening(&mut self) {
        self.observe_change(self.waits_for_pdbs);
    }

    pub fn wait_until(&mut self, at: Timestamp) {
        self.not_before = self.not_before.max(at);
    }

    pub fn revisit_by(&mut self, at: Timestamp) {
        self.revisit = Some(self.revisit.map_or(at, |known| known.min(at)));
    }
}

impl Controller {
    /// Asks for a plan if the last one is used up and there is reason to expect another.
    pub(crate) fn consolidate(&mut self) {
        self.review_closed_nodes();
        let (now, own) = (self.now, &mut self.consolidation);
        own.stale |= own.revisit.take_if(|at| self.out.is_due(now, *at)).is_some();
        own.stale |= own.is_dated && own.last_plan.is_none_or(|last| self.out.is_due(now, last + IDLE_INTERVAL));
        own.report_is_stale |= own.stale;
        if own.planning.is_some() || self.is_blind {
            return;
        }
        let is_running = self.steps.running().next().is_some();
        let interval = if is_running && own.failures == 0 { BUSY_INTERVAL } else { INTERVAL };
        let next_plan = own.last_plan.map_or(now, |last| last + interval).max(own.not_before);
        let to_act = own.stale && !self.is_paused && !self.steps.has_queued() && self.out.is_due(now, next_plan);
        let observes = self.cluster.pools.keys().any(|pool| self.is_observed(pool)) && !self.is_paused;
        let own = &self.consolidation;
        let to_report = observes && own.report_is_stale && !to_act && self.out.is_due(now, own.next_report);
        if (to_act || to_report) && self.knows_steering() {
            self.ask_for_plan(if to_act { Asked::ToAct } else { Asked::ToReport });
        }
    }

    /// In a dry run: plans the whole cluster, pending pods included, when it has changed.
    pub(crate) fn rehearse(&mut self) {
        let (now, own) = (self.now, &mut self.consolidation);
        own.stale |= own.revisit.take_if(|at| self.out.is_due(now, *at)).is_some();
        let has_changed = own.stale || own.is_dated || self.provisioning.has_arrivals();
        if !has_changed || own.planning.is_some() || self.is_blind || !self.out.is_due(now, own.next_report) {
            return;
        }
        (own.stale, own.is_dated, own.next_report) = (false, false, now + BUSY_INTERVAL);
        own.planning = Some(Asked::ToReport);
        self.provisioning.close_batch();
        self.ask_planner(Errand::Consolidate, self.project(Purpose::Provisioning), self.request());
    }

    fn ask_for_plan(&mut self, asked: Asked) {
        let (now, mut request) = (self.now, self.request());
        request.outlooks = self.outlooks(true);
        let own = &mut self.consolidation;
        if asked == Asked::ToAct {
            (own.stale, own.revisit, own.last_plan, own.failures, own.pods_gained) = (false, None, Some(now), 0, 0);
            own.is_dated = false;
            self.pdbs.prune(now);
            self.steps.poke();
            request.busy = self.busy_machines();
            let is_candidate = |node: &&Arc<Node>| node.labels.get(keys::NODE_POOL).is_some();
            if self.cluster.nodes().values().filter(is_candidate).all(|node| request.busy.contains(&node.name)) {
                self.mark_pinned(&[]);
                // A report may be due as well.
                return self.out.wake_at(now);
            }
        } else {
            (own.report_is_stale, own.next_report) = (false, now + REPORT_INTERVAL);
        }
        self.consolidation.planning = Some(asked);
        let mut cluster = self.project(Purpose::Consolidation);
        self.rule_out_failed_surges(&mut cluster);
        self.add_history(&mut cluster, &mut request);
        self.ask_planner(Errand::Consolidate, cluster, request);
    }

    /// The machines that the next plan must keep. Sets the time to plan again when the first of them is free.
    fn busy_machines(&mut self) -> BTreeSet<Name> {
        let now = self.now;
        let (mut busy, more_moves) = self.nodes_out_of_moves();
        let (unable_to_surge, next_surge) = self.machines_unable_to_surge();
        busy.extend(unable_to_surge);
        let mut ends: Vec<Timestamp> =
            more_moves.into_iter().chain(next_surge).chain(self.market.next_change(now)).collect();
        let mut stopped = BTreeSet::new();
        for pool in self.cluster.pools.keys().cloned().collect::<Vec<_>>() {
            let halt = self.halted_until(&pool).max(self.stabilizing_until(&pool));
            ends.extend(halt);
            if halt.is_some() || self.is_observed(&pool) {
                stopped.insert(pool);
            }
        }
        let rules = DisruptionRules::new(&self.cluster, now);
        let must_go = |id: &Name| self.cluster.machine(id).is_some_and(|machine| rules.retirement(&machine).is_some());
        busy.retain(|id| !must_go(id));
        for (id, back_off) in self.paces.values().flat_map(|pace| &pace.state.avoided) {
            // A machine that must go is not spared as long as one that would only save money.
            if let Some(end) = back_off.pending(now).filter(|end| *end <= now + LONGEST_BACK_OFF || !must_go(id)) {
                ends.push(end);
                busy.insert(id.clone());
            }
        }
        ends.into_iter().for_each(|at| self.consolidation.revisit_by(at));
        let nodes = self.cluster.nodes().values().map(|node| (self.id_of(&node.name), &node.labels));
        let claims = self.cluster.claims().values().map(|claim| (claim.name.clone(), &claim.labels));
        for (id, labels) in nodes.chain(claims) {
            let is_stopped = labels.get(keys::NODE_POOL).is_some_and(|pool| stopped.contains(pool));
            if is_stopped || !self.is_initialized(&id) || self.slots.inbound(&id).next().is_some() {
                busy.insert(id);
            }
        }
        busy.iter().map(|id| self.name_of(id)).collect()
    }

    pub(crate) fn finish_consolidation(&mut self, outcome: Outcome) {
        self.steps.poke();
        match (self.consolidation.planning.take(), outcome) {
            (Some(asked @ (Asked::ToAct | Asked::ToReport)), Outcome::Planned(plan)) => {
                if let Some(at) = plan.kept.iter().filter_map(|kept| kept.hold.until).min() {
                    self.consolidation.revisit_by(at);
                }
                if asked == Asked::ToAct {
                    self.enqueue(&plan);
                } else {
                    self.report(&plan);
                }
                self.out.facts.push_back(Fact::Planned(plan.into()));
            }
            (_, Outcome::Planned(_)) => {}
            (_, outcome) => {
                self.consolidation.revisit_by(self.now + BUSY_INTERVAL);
                self.out.warn("PlanFailed", None, outcome.fault().unwrap_or("no plan").to_owned());
            }
        }
    }

    fn enqueue(&mut self, plan: &Plan) {
        self.report_blockers(plan);
        self.consolidation.pods_planned_for = plan.pods;
        self.consolidation.waits_for_pdbs =
            plan.kept.iter().any(|kept| kept.hold.reason == KeptReason::PodDisruptionBudget);
        self.mark_pinned(&plan.kept);
        let awaits_work = |kept: &&Kept| {
            kept.hold.reason == KeptReason::RunsToCompletion
                && (kept.retirement.is_some() || kept.blocked_saving > Money::ZERO)
        };
        self.consolidation.await_work = plan.kept.iter().filter(awaits_work).map(|it| self.id_of(&it.node)).collect();
        let drains = plan.steps.iter().filter(|step| step.drain.is_some()).count();
        if drains == 0 {
            return;
        }
        let mut claims: BTreeMap<&Name, Name> = BTreeMap::new();
        for planned in plan.launches() {
            let launch = Launch { name: self.name_claim(&planned.pool), ..planned.clone() };
            claims.insert(&planned.name, launch.name.clone());
            self.steps.launches.insert(launch.name.clone(), launch);
        }
        let is_real = |planned: &&Move| self.cluster.pod(&planned.pod).is_some();
        let real: Vec<&Move> = plan.moves().filter(is_real).collect();
        // The plan's evictions include the moves of ghosts, which restart nothing.
        let mut changes: Vec<Change> = plan.changes.iter().map(|it| Change { evictions: 0, ..it.clone() }).collect();
        for step in plan.steps.iter().filter(|step| step.drain.is_some()) {
            if let Some(change) = changes.get_mut(step.change) {
                change.evictions += step.moves.iter().filter(is_real).count();
            }
        }
        let inhabited: BTreeSet<&Name> = real.iter().map(|planned| &planned.to).collect();
        let mut ids = BTreeMap::new();
        for (position, planned) in plan.steps.iter().enumerate() {
            let Some(drain) = &planned.drain else { continue };
            let source = self.id_of(&drain.node);
            let mut step = Step::new(source.clone(), drain.pool.clone(), drain.reason, self.now);
            step.after = planned.after.iter().filter_map(|position| ids.get(position).copied()).collect();
            (step.price, step.why) = (drain.price.hourly, self.motive(planned, changes.get(planned.change)));
            let launches = planned.moves.iter().map(|planned| &planned.to).filter(|to| !inhabited.contains(to));
            let launches = launches.chain(&planned.reserves);
            step.reserves =
                launches.filter_map(|to| claims.get(to).cloned()).collect::<BTreeSet<_>>().into_iter().collect();
            let id = self.steps.add(step);
            ids.insert(position, id);
            self.machines.touch(&source);
            for planned in &planned.moves {
                let Some(pod) = self.cluster.pod(&planned.pod).filter(|pod| pod.node == planned.from) else { continue };
                let to = claims.get(&planned.to).cloned().unwrap_or_else(|| self.id_of(&planned.to));
                if pod.needs_home() && self.slots.of_pod(&pod.key).is_none() {
                    self.slots.add(Slot::new(pod.clone(), to.clone(), Holder::Step(id), Stage::Planned, self.now));
                    self.make_target(&to);
                }
            }
        }
        let (before, after, pods) = (plan.cost.before.dollars(), plan.cost.after.dollars(), real.len());
        let launches = claims.len();
        let message =
            format!("${before:.2}/h to ${after:.2}/h: remove {drains} nodes, launch {launches}, move {pods} pods");
        self.out.info("Consolidating", None, message);
    }

    /// Forgets the steps that have not begun, and plans again.
    pub(crate) fn drop_plan(&mut self) {
        self.drop_queued_steps();
        let own = &mut self.consolidation;
        own.stale = true;
        own.planning = own.planning.map(|_| Asked::InVain);
    }

    /// A plan made while the source is avoided would fill it, so a short back-off is waited out.
    pub(crate) fn count_failed_step(&mut self, avoided_until: Option<Timestamp>) {
        if let Some(end) = avoided_until.filter(|end| *end <= self.now + BUSY_INTERVAL) {
            self.consolidation.wait_until(end);
        }
        self.consolidation.stale = true;
        self.consolidation.failures += 1;
        if self.consolidation.failures >= MOST_FAILURES {
            self.drop_queued_steps();
        }
    }

    /// A pod that no plan had foreseen came to the machine, or left it.
    pub(crate) fn observe_newcomer(&mut self, machine: &Name, pod: &Pod, came: bool) {
        let own = &mut self.consolidation;
        let is_freed = !came && (own.is_pinned(machine) || (pod.shape.runs_once && own.await_work.contains(machine)));
        let is_breached = came && self.cluster.runs_to_completion(pod) && own.pins.observe_work(machine, self.now);
        own.observe_change(is_freed || is_breached);
        own.pods_gained += if came { 1 } else { -1 };
        let most = (own.pods_planned_for * MOST_CHANGE.0 / 100).max(MOST_CHANGE.1);
        if own.pods_gained.unsigned_abs() > most && self.steps.has_queued() {
            own.stale = true;
            self.drop_queued_steps();
        }
    }

    /// Has the machine labelled, so that pods can be aimed at it.
    pub(crate) fn make_target(&mut self, id: &Name) {
        if self.is_steering() && self.is_alive(id) && !std::mem::replace(&mut self.machines.memo(id).is_target, true) {
            self.machines.touch(id);
        }
    }
}
