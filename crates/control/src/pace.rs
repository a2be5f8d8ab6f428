//! How fast a pool may be disrupted: budgets, the rate of evictions, slow start and back-off.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{BudgetUse, DisruptionReason, Key, Kind, Mode, Name, Settings, SignedDuration, Timestamp, keys};

use crate::moves::MoveLedger;
use crate::outbox::{Errand, about, back_off};
use crate::state::{StepRecord, pod_key};
use crate::{Action, Controller, NodePoolState, Outcome};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
/// Stored evictions are dated to the end of a period of so many seconds.
const EVICTION_GRAIN: i64 = 5;
/// No rate limit is higher, so a stored count above this is not Tenon's.
pub(crate) const MOST_STORED_EVICTIONS: usize = 1_000_000;
const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_secs(30);
pub(crate) const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_hours(1);
/// See [`Pace::spare`].
pub(crate) const SPARED: SignedDuration = SignedDuration::from_hours(24);
const FIRST_SAVE_RETRY: SignedDuration = SignedDuration::from_secs(1);
/// A state is written whole, so a large one rests for a millisecond after a write for each pod that its steps name.
const SAVE_PAUSE: SignedDuration = SignedDuration::from_millis(1);
/// A state remembers the undone steps of only so many machines.
const MOST_AVOIDED: usize = 500;
/// After this long without a step, a pool starts slowly again.
const COOLING: SignedDuration = SignedDuration::from_mins(10);
/// How long a PodDisruptionBudget's status may take to show an eviction.
const PDB_LAG: SignedDuration = SignedDuration::from_secs(2);
/// For this long after a moved pod was last missing, a closed PodDisruptionBudget is taken to be Tenon's own doing.
const PDB_RECOVERY: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Pace {
    pub state: NodePoolState,
    pub saved: NodePoolState,
    saving: bool,
    save_failures: u32,
    next_save: Timestamp,
    /// Those of the last minute.
    evictions: VecDeque<Timestamp>,
    /// Those of the last day.
    pub moves: Arc<MoveLedger>,
    /// Those of them that were made under steady demand. A restart forgets these, which errs on the calm side.
    pub steady_moves: MoveLedger,
    /// The pods whose evictions are in those counts, and not yet in the state's.
    pub counted: BTreeSet<String>,
    /// The pool's pods when they were last counted.
    pub pods: u32,
    last_step: Option<Timestamp>,
    /// The pool's size before the running steps launched anything, so that replacements do not widen its budget.
    size: Option<u32>,
}

impl Pace {
    /// `state` is what holds of the `saved` one.
    pub fn restored(saved: NodePoolState, mut state: NodePoolState) -> Self {
        state.window = state.window.max(1);
        let evictions = state.evictions.iter().flat_map(|&(by, count)| std::iter::repeat_n(by, count as usize));
        let (evictions, moves) = (evictions.collect(), state.moves.clone());
        Self { state, saved, evictions, moves, ..Self::default() }
    }

    /// Brings the state's counts up to date, and takes the pods that they now include out of its steps.
    fn settle_counts(&mut self, now: Timestamp) {
        let period_end = |at: &Timestamp| {
            let second = at.as_second() + i64::from(at.subsec_nanosecond() > 0);
            second + (-second).rem_euclid(EVICTION_GRAIN)
        };
        let recent = self.evictions.iter().filter(|at| **at + MINUTE > now);
        let ends: Vec<Timestamp> = recent.filter_map(|at| Timestamp::from_second(period_end(at)).ok()).collect();
        self.state.evictions = ends.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect();
        self.state.moves = self.moves.abridged();
        let counted = std::mem::take(&mut self.counted);
        for record in self.state.steps.values_mut().filter(|r| r.moves.iter().any(|(pod, _)| counted.contains(pod))) {
            let left = record.moves.iter().zip(&record.workloads).filter(|((pod, _), _)| !counted.contains(pod));
            let (moves, workloads) = left.map(|(planned, workload)| (planned.clone(), *workload)).unzip();
            *record = Arc::new(StepRecord { moves, workloads, ..StepRecord::clone(record) });
        }
    }

    /// Evictions that the rate limit allows now.
    pub fn evictions_left(&mut self, settings: &Settings, now: Timestamp) -> usize {
        while self.evictions.front().is_some_and(|at| *at + MINUTE <= now) {
            self.evictions.pop_front();
        }
        (settings.evictions_per_minute(self.pods) as usize).saturating_sub(self.evictions.len())
    }

    pub fn count_eviction(&mut self, now: Timestamp) {
        let at = self.evictions.partition_point(|earlier| *earlier <= now);
        self.evictions.insert(at, now);
    }

    /// Takes back the eviction that was counted at this time.
    pub fn uncount_eviction(&mut self, at: Timestamp) {
        if let Ok(position) = self.evictions.binary_search(&at) {
            self.evictions.remove(position);
        }
    }

    pub fn begin_step(&mut self, now: Timestamp) {
        if self.state.steps.is_empty() && self.last_step.is_none_or(|last| last + COOLING <= now) {
            self.state.window = 1;
        }
    }

    pub fn end_step(&mut self, source: &Name, now: Timestamp) {
        self.state.steps.remove(source);
        self.last_step = Some(now);
        self.size = self.size.filter(|_| !self.state.steps.is_empty());
    }

    /// A step's pods have all come back. One more for each doubles the window with every round.
    pub fn widen(&mut self) {
        self.state.window = self.state.window.saturating_add(1);
        self.state.back_off = Default::default();
    }

    pub fn halt(&mut self, now: Timestamp) {
        let failures = self.state.back_off.failures.saturating_add(1);
        self.state.window = 1;
        self.state.back_off.failures = failures;
        self.state.back_off.until = Some(now + back_off(FIRST_BACK_OFF, failures, LONGEST_BACK_OFF));
    }

    /// Draining the machine has restarted a pod for nothing, and would again, so it is not consolidated for a day.
    pub fn spare(&mut self, machine: &Name, now: Timestamp) {
        self.state.avoided.entry(machine.clone()).or_default().until = Some(now + SPARED);
    }

    /// Leaves a machine alone for a while. A first failure that touched nothing only calls for a new plan.
    pub fn avoid(&mut self, machine: &Name, had_begun: bool, now: Timestamp) -> Option<Timestamp> {
        let record = self.state.avoided.entry(machine.clone()).or_default();
        record.failures = record.failures.saturating_add(1);
        if had_begun || record.failures > 1 {
            record.until = record.until.max(Some(now + back_off(FIRST_BACK_OFF, record.failures, LONGEST_BACK_OFF)));
        }
        let until = record.until;
        if self.state.avoided.len() > MOST_AVOIDED {
            let others = self.state.avoided.iter().filter(|(id, _)| *id != machine);
            let oldest = others.min_by_key(|(_, record)| record.until).map(|(id, _)| id.clone());
            oldest.and_then(|id| self.state.avoided.remove(&id));
        }
        until
    }
}

/// The evictions that each PodDisruptionBudget's status may not show yet.
#[derive(Debug, Default)]
pub(crate) struct PdbLedger(FxHashMap<Key, Account>);

#[derive(Debug, Default)]
struct Account {
    asked: usize,
    answered: Vec<Timestamp>,
    last_used: Timestamp,
}

impl PdbLedger {
    pub fn unseen(&self, pdb: &Key, now: Timestamp) -> usize {
        let recent = |account: &Account| account.answered.iter().filter(|at| **at + PDB_LAG > now).count();
        self.0.get(pdb).map_or(0, |account| account.asked + recent(account))
    }

    pub fn ask(&mut self, pdb: &Key, now: Timestamp) {
        self.keep_in_use(pdb, now);
        self.0.entry(pdb.clone()).or_default().asked += 1;
    }

    pub fn answer(&mut self, pdb: Key, now: Timestamp) {
        let account = self.0.entry(pdb).or_default();
        account.asked = account.asked.saturating_sub(1);
        account.answered.retain(|at| *at + PDB_LAG > now);
        account.answered.push(now);
    }

    pub fn keep_in_use(&mut self, pdb: &Key, now: Timestamp) {
        self.0.entry(pdb.clone()).or_default().last_used = now;
    }

    pub fn is_in_use(&self, pdb: &Key, now: Timestamp) -> bool {
        self.0.get(pdb).is_some_and(|account| account.last_used + PDB_RECOVERY > now)
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.0.retain(|_, account| account.asked > 0 || account.last_used + PDB_RECOVERY > now);
    }
}

impl Controller {
    pub(crate) fn pace(&mut self, pool: &Name) -> &mut Pace {
        self.paces.entry(pool.clone()).or_default()
    }

    pub(crate) fn settings(&self, pool: &str) -> Settings {
        self.cluster.settings(pool, &self.config.overrides)
    }

    pub(crate) fn is_observed(&self, pool: &str) -> bool {
        self.settings(pool).mode == Mode::Observe
    }

    /// Until when, at least, the pool is stopped because moved pods did not come back.
    pub(crate) fn halted_until(&mut self, pool: &Name) -> Option<Timestamp> {
        let state = &mut self.paces.get_mut(pool)?.state;
        let is_unready = |name: &String| self.cluster.pod(&pod_key(name)).is_some_and(|p| p.is_active() && !p.ready);
        state.unready_pods.retain(is_unready);
        state.back_off.pending(self.now).or((!state.unready_pods.is_empty()).then(|| self.now + MINUTE))
    }

    /// How many nodes the pool's budgets allow to be disrupted: in all, and on top of those that are.
    pub(crate) fn budget(&mut self, pool: &Name, reason: DisruptionReason) -> (u32, u32) {
        let Some(spec) = self.cluster.pools.get(pool).cloned() else { return (0, 0) };
        let nodes = self.steps.budgets.get(pool).copied().unwrap_or_else(|| self.count_budget_use(pool));
        self.steps.budgets.insert(pool.clone(), nodes);
        let pace = self.pace(pool);
        if !pace.state.steps.is_empty() {
            pace.size.get_or_insert(nodes.total);
        }
        let total = pace.size.map_or(nodes.total, |size| size.min(nodes.total));
        let allowed = |used| spec.allowed_disruptions(reason, BudgetUse { used, total }, self.now);
        (allowed(0), allowed(nodes.used))
    }

    /// On top of the model's count come the taints and deletions that are under way, and nodes that still exist while
    /// their instance stops.
    fn count_budget_use(&self, pool: &Name) -> BudgetUse {
        let mut nodes = BudgetUse::default();
        for node in self.cluster.nodes().values().filter(|node| node.labels.has(keys::NODE_POOL, pool)) {
            let Some(machine) = self.cluster.machine(&node.name) else { continue };
            let (id, before) = (self.id_of(&node.name), nodes.used);
            nodes.count(&machine);
            if nodes.used == before
                && machine.is_initialized()
                && (self.steps.may_have_tainted(&id) || self.is_leaving(&id))
            {
                nodes.used += 1;
            }
        }
        nodes
    }

    /// Writes the states that have changed.
    pub(crate) fn save_states(&mut self) {
        self.paces.retain(|name, pace| pace.saving || self.cluster.pools.contains_key(name));
        for (name, pace) in &mut self.paces {
            let Some(pool) = self.cluster.pools.get(name) else { continue };
            if !pace.saving && pace.state != pace.saved && self.out.is_due(self.now, pace.next_save) {
                let exists =
                    |id: &Name| self.cluster.claims().contains_key(id) || self.cluster.nodes().contains_key(id);
                pace.state.avoided.retain(|id, _| exists(id));
                pace.settle_counts(self.now);
                pace.saving = true;
                let state = pace.state.clone();
                self.out
                    .send(Errand::Save(name.clone(), Box::new(state.clone())), Action::SaveState(pool.clone(), state));
            }
        }
    }

    pub(crate) fn finish_save(&mut self, pool: &Name, state: NodePoolState, outcome: &Outcome) {
        let now = self.now;
        self.steps.poke();
        let pace = self.pace(pool);
        pace.saving = false;
        if matches!(outcome, Outcome::Done) {
            let pods: usize = state.steps.values().map(|record| record.moves.len()).sum();
            pace.next_save = now + SAVE_PAUSE * i32::try_from(pods).unwrap_or(i32::MAX);
            (pace.saved, pace.save_failures) = (state, 0);
            return;
        }
        pace.save_failures += 1;
        pace.next_save = now + back_off(FIRST_SAVE_RETRY, pace.save_failures, MINUTE);
        let why = outcome.fault().unwrap_or("the NodePoolState CRD is not installed");
        let message = format!("no step can begin until the pool's state is stored: {why}");
        self.out.warn("StateNotSaved", about(Kind::Pool, pool), message);
    }
}
