//! When to ask for a consolidation plan, and how its steps join the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Kind, Launch, Name, Node, Plan, SignedDuration, Timestamp, keys};

use crate::outbox::{Errand, about};
use crate::projection::Purpose;
use crate::slots::{Holder, Slot, Stage};
use crate::steps::Step;
use crate::{Action, Controller, Outcome};

/// The least time between plans.
const INTERVAL: SignedDuration = SignedDuration::from_secs(15);
/// The same while steps run, unless one has failed.
const BUSY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
const REPORT_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// A node that a plan has filled is not drained for this long, unless demand falls, so that no pod moves twice.
const SETTLING: SignedDuration = SignedDuration::from_mins(30);
/// A plan lapses when this many of its steps have failed,
const MOST_FAILURES: u32 = 3;
/// or when the number of pods has changed by this percentage, and by at least so many.
const MOST_DRIFT: (usize, usize) = (5, 10);

#[derive(Debug, Default)]
pub(crate) struct Consolidation {
    /// Whether the cluster has changed since the last plan was asked for.
    pub stale: bool,
    /// When something that held a node in the last plan ends.
    revisit: Option<Timestamp>,
    planning: Option<Asked>,
    last_plan: Option<Timestamp>,
    not_before: Timestamp,
    next_report: Timestamp,
    report_is_stale: bool,
    failures: u32,
    pods_planned_for: usize,
    drift: isize,
    filled: BTreeMap<Name, Timestamp>,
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

    fn revisit_by(&mut self, at: Timestamp) {
        self.revisit = Some(self.revisit.map_or(at, |known| known.min(at)));
    }
}

impl Controller {
    /// Asks for a plan if the last one is used up and there is reason to expect another.
    pub(crate) fn consolidate(&mut self) {
        let (now, own) = (self.now, &mut self.consolidation);
        own.stale |= own.revisit.take_if(|at| self.out.is_due(now, *at)).is_some();
        own.report_is_stale |= own.stale;
        if own.planning.is_some() {
            return;
        }
        let is_running = self.steps.running().next().is_some();
        let interval = if is_running && own.failures == 0 { BUSY_INTERVAL } else { INTERVAL };
        let next_plan = own.last_plan.map_or(now, |last| last + interval).max(own.not_before);
        let to_act = own.stale && !self.steps.has_queued() && self.out.is_due(now, next_plan);
        let observes = self.cluster.pools.keys().any(|pool| self.is_observed(pool));
        let own = &self.consolidation;
        let to_report = observes && own.report_is_stale && !to_act && self.out.is_due(now, own.next_report);
        if (to_act || to_report) && self.knows_steering() {
            self.ask_for_plan(if to_act { Asked::ToAct } else { Asked::ToReport });
        }
    }

    fn ask_for_plan(&mut self, asked: Asked) {
        let (now, mut request) = (self.now, self.request());
        let own = &mut self.consolidation;
        if asked == Asked::ToAct {
            (own.stale, own.revisit, own.last_plan, own.failures, own.drift) = (false, None, Some(now), 0, 0);
            self.pdbs.prune(now);
            self.steps.poke();
            request.busy = self.busy_machines();
            let is_candidate = |node: &&Arc<Node>| node.labels.get(keys::NODE_POOL).is_some();
            if self.cluster.nodes().values().filter(is_candidate).all(|node| request.busy.contains(&node.name)) {
                // A report may be due as well.
                return self.out.wake_at(now);
            }
        } else {
            (own.report_is_stale, own.next_report) = (false, now + REPORT_INTERVAL);
        }
        self.consolidation.planning = Some(asked);
        let cluster = Box::new(self.project(Purpose::Consolidation));
        self.out.send(Errand::Consolidate, Action::Plan { cluster, catalog: self.catalog.clone(), request });
    }

    /// The machines that the next plan must keep. Sets the time to plan again when the first of them is free.
    fn busy_machines(&mut self) -> BTreeSet<Name> {
        let now = self.now;
        self.consolidation.filled.retain(|_, at| *at + SETTLING > now);
        let mut ends: Vec<Timestamp> =
            self.consolidation.filled.values().map(|at| *at + SETTLING).max().into_iter().collect();
        let mut busy: BTreeSet<Name> = self.consolidation.filled.keys().cloned().collect();
        let mut stopped = BTreeSet::new();
        for pool in self.cluster.pools.keys().cloned().collect::<Vec<_>>() {
            let halt = self.halted_until(&pool);
            ends.extend(halt);
            if halt.is_some() || self.is_observed(&pool) {
                stopped.insert(pool);
            }
        }
        for (id, back_off) in self.paces.values().flat_map(|pace| &pace.state.avoided) {
            if let Some(end) = back_off.pending(now) {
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
            (Some(Asked::ToAct), Outcome::Planned(plan)) => self.enqueue(&plan),
            (Some(Asked::ToReport), Outcome::Planned(plan)) => self.report(&plan),
            (_, Outcome::Planned(_)) => {}
            (_, outcome) => {
                self.consolidation.revisit_by(self.now + BUSY_INTERVAL);
                self.out.warn("PlanFailed", None, outcome.fault().unwrap_or("no plan").to_owned());
            }
        }
    }

    fn report(&mut self, plan: &Plan) {
        for step in &plan.steps {
            let Some(drain) = step.drain.as_ref().filter(|drain| self.is_observed(&drain.pool)) else { continue };
            let (price, pods) = (drain.price.hourly.dollars(), step.moves.len());
            let message = format!("in the mode Active it would be removed (${price:.3}/h), moving {pods} pods");
            self.out.info("WouldDisrupt", about(Kind::Node, &drain.node), message);
        }
    }

    fn enqueue(&mut self, plan: &Plan) {
        if let Some(at) = plan.kept.iter().filter_map(|kept| kept.hold.until).min() {
            self.consolidation.revisit_by(at);
        }
        self.consolidation.pods_planned_for = plan.pods;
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
        let mut ids = BTreeMap::new();
        for (position, planned) in plan.steps.iter().enumerate() {
            let Some(drain) = &planned.drain else { continue };
            let source = self.id_of(&drain.node);
            let mut step = Step::new(source.clone(), drain.pool.clone(), drain.reason, self.now);
            step.after = planned.after.iter().filter_map(|position| ids.get(position).copied()).collect();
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
        let (before, after, pods) = (plan.cost.before.dollars(), plan.cost.after.dollars(), plan.evictions());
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
        own.filled.clear();
        own.planning = own.planning.map(|_| Asked::InVain);
    }

    /// A plan made while the source is avoided would fill it, so a short back-off is waited out.
    pub(crate) fn count_failed_step(&mut self, avoided_until: Option<Timestamp>) {
        if let Some(end) = avoided_until.filter(|end| *end <= self.now + BUSY_INTERVAL) {
            self.consolidation.not_before = end.max(self.consolidation.not_before);
        }
        self.consolidation.stale = true;
        self.consolidation.failures += 1;
        if self.consolidation.failures >= MOST_FAILURES {
            self.drop_queued_steps();
        }
    }

    /// A pod that no plan had foreseen came to the machine, or left it.
    pub(crate) fn observe_demand(&mut self, machine: &Name, came: bool) {
        let own = &mut self.consolidation;
        own.stale = true;
        own.drift += if came { 1 } else { -1 };
        if !came {
            own.filled.remove(machine);
        }
        let most = (own.pods_planned_for * MOST_DRIFT.0 / 100).max(MOST_DRIFT.1);
        if own.drift.unsigned_abs() > most && self.steps.has_queued() {
            self.drop_queued_steps();
        }
    }

    /// Unsteered pods land where kube-scheduler likes, which says nothing about a node being worth keeping.
    pub(crate) fn mark_filled(&mut self, machine: &Name) {
        let was_to_go = self.paces.values().any(|pace| pace.state.avoided.contains_key(machine));
        if self.is_steering() && !self.steps.has_source(machine) && !was_to_go {
            self.consolidation.filled.insert(machine.clone(), self.now);
        }
    }

    /// Has the machine labelled, so that pods can be aimed at it.
    pub(crate) fn make_target(&mut self, id: &Name) {
        if self.is_steering() && self.is_alive(id) && !std::mem::replace(&mut self.machines.memo(id).is_target, true) {
            self.machines.touch(id);
        }
    }
}
