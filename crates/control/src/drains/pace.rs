//! How many nodes of a pool may be disrupted at once: budgets, slow start, and back-off after failures.

use std::collections::BTreeMap;

use tenon_model::{BudgetUse, DisruptionReason, Key, Name, SignedDuration, Timestamp};

use crate::NodePoolState;
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName};
use crate::retry::{BackOff, Retry};
use crate::state::{LONGEST_AVOIDANCE, pod_key};
use crate::view::View;

const BACK_OFF: BackOff = BackOff::seconds(30, 3600);
/// How often a pool that waits for an unready pod is planned for.
const UNREADY_RECHECK: SignedDuration = SignedDuration::from_mins(1);
/// One unready pod is enough to hold a pool, so its state names no more than these.
const MOST_UNREADY_PODS: usize = 100;
/// A state remembers the undone steps of only so many machines.
const MOST_AVOIDED: usize = 500;
/// After this long without a step, a pool starts slowly again.
const COOLING: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct Pace(BTreeMap<PoolName, PoolPace>);

#[derive(Debug, Default)]
struct PoolPace {
    /// Slow start: how many nodes with pods may be drained at once, beyond the first.
    widened: u32,
    halt: Retry,
    unready_pods: Vec<String>,
    /// The machines whose steps were undone, as the state names them.
    avoided: BTreeMap<Name, Retry>,
    last_step: Option<Timestamp>,
    /// The pool's size before the running steps launched anything, so that replacements do not widen its budget.
    size: Option<u32>,
}

/// How many nodes a pool's budgets allow to be disrupted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowance {
    /// How many may be Tenon's.
    pub in_all: u32,
    /// How many more may be disrupted beside those that are.
    pub left: u32,
    /// Whether a Karpenter beside it needs room that Tenon's drains take up.
    pub is_overdrawn: bool,
}

impl Pace {
    /// A step begins, or is resumed.
    pub(super) fn fix_size(&mut self, view: &View, fleet: &Fleet, pool: &PoolName) {
        self.of(pool).size.get_or_insert_with(|| fleet.budget_use(view, pool).total);
    }

    /// A step begins while none runs. After a quiet time, the pool starts slowly again.
    pub(super) fn begin_wave(&mut self, pool: &PoolName, now: Timestamp) {
        let pace = self.of(pool);
        if pace.last_step.is_none_or(|last| last + COOLING <= now) {
            pace.widened = 0;
        }
    }

    pub(super) fn end_step(&mut self, pool: &PoolName, others_run: bool, now: Timestamp) {
        let pace = self.of(pool);
        (pace.last_step, pace.size) = (Some(now), pace.size.filter(|_| others_run));
    }

    /// A step's pods have all come back. One more for each doubles the window with every round.
    pub(super) fn widen(&mut self, pool: &PoolName) {
        let pace = self.of(pool);
        (pace.widened, pace.halt) = (pace.widened.saturating_add(1), Retry::default());
    }

    /// Stops the pool for a while. Returns whether it was not stopped already.
    pub(super) fn halt(&mut self, pool: &PoolName, now: Timestamp) -> bool {
        let pace = self.of(pool);
        let is_news = pace.halt.pending(now).is_none();
        if is_news {
            pace.widened = 0;
            pace.halt.fail(now, BACK_OFF);
        }
        is_news
    }

    pub(super) fn end_halt(&mut self, pool: &PoolName) {
        self.of(pool).halt = Retry::default();
    }

    /// Holds the pool until the moved pod is ready, or gone.
    pub(super) fn wait_for(&mut self, pool: &PoolName, pod: &Key) {
        let unready = &mut self.of(pool).unready_pods;
        unready.extend((unready.len() < MOST_UNREADY_PODS).then(|| pod.to_string()));
    }

    pub(super) fn forget_ready_pods(&mut self, view: &View) {
        self.0.values_mut().for_each(|pace| pace.unready_pods.retain(|pod| is_unready(view, pod)));
    }

    /// Draining the machine has restarted a pod for nothing, and would again, so it is not consolidated for a day.
    pub(super) fn spare(&mut self, pool: &PoolName, machine: &MachineId, now: Timestamp) {
        self.of(pool).avoided.entry(machine.0.clone()).or_default().until = Some(now + LONGEST_AVOIDANCE);
    }

    /// Leaves a machine alone until the time returned. A first failure that touched nothing only calls for a new plan.
    pub(super) fn avoid(
        &mut self,
        pool: &PoolName,
        machine: &MachineId,
        had_begun: bool,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let avoided = &mut self.of(pool).avoided;
        let retry = avoided.entry(machine.0.clone()).or_default();
        let before = retry.until;
        retry.fail(now, BACK_OFF);
        retry.until = before.max(retry.until.filter(|_| had_begun || retry.failures > 1));
        let until = retry.until;
        if avoided.len() > MOST_AVOIDED {
            let others = avoided.iter().filter(|(id, _)| **id != machine.0);
            let oldest = others.min_by_key(|(_, retry)| retry.until).map(|(id, _)| id.clone());
            oldest.and_then(|id| avoided.remove(&id));
        }
        until
    }

    pub(super) fn forget_lost_machines(&mut self, view: &View, pool: &PoolName) {
        let exists = |id: &Name| view.cluster().claims().contains_key(id) || view.cluster().nodes().contains_key(id);
        self.of(pool).avoided.retain(|id, _| exists(id));
    }

    pub(super) fn forget_lost_pools(&mut self, view: &View) {
        self.0.retain(|pool, _| view.pool(pool).is_some());
    }

    pub(super) fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        let pace = self.of(pool);
        (pace.widened, pace.halt) = (state.window.saturating_sub(1), state.back_off);
        (pace.unready_pods, pace.avoided) = (state.unready_pods.clone(), state.avoided.clone());
    }

    pub(super) fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        let Some(pace) = self.0.get(pool) else { return };
        (state.window, state.back_off) = (self.window(pool), pace.halt);
        (state.unready_pods, state.avoided) = (pace.unready_pods.clone(), pace.avoided.clone());
    }

    /// How many nodes with pods may be drained at once.
    pub(super) fn window(&self, pool: &PoolName) -> u32 {
        self.0.get(pool).map_or(1, |pace| pace.widened.saturating_add(1))
    }

    /// How often the machine's steps have failed.
    pub(super) fn failures(&self, pool: &PoolName, machine: &MachineId) -> u32 {
        self.0.get(pool).and_then(|pace| pace.avoided.get(&machine.0)).map_or(0, |retry| retry.failures)
    }

    /// The machines that are left alone, and until when. One that `must_go` is spared only for an ordinary back-off.
    pub fn avoided(&self, now: Timestamp, must_go: impl Fn(&MachineId) -> bool) -> Vec<(MachineId, Timestamp)> {
        let all = self.0.values().flat_map(|pace| &pace.avoided);
        let pending = all.filter_map(|(id, retry)| Some((MachineId(id.clone()), retry.pending(now)?)));
        pending.filter(|(id, end)| *end <= now + BACK_OFF.longest || !must_go(id)).collect()
    }

    /// Until when, at least, the pool is stopped because moved pods did not come back.
    pub fn halted_until(&self, view: &View, pool: &PoolName) -> Option<Timestamp> {
        let (pace, now) = (self.0.get(pool)?, view.now());
        pace.halt.pending(now).or(pace
            .unready_pods
            .iter()
            .any(|pod| is_unready(view, pod))
            .then(|| now + UNREADY_RECHECK))
    }

    pub fn budget(&self, view: &View, fleet: &Fleet, pool: &PoolName, reason: DisruptionReason) -> Allowance {
        let Some(spec) = view.pool(pool) else { return Allowance::default() };
        let nodes = fleet.budget_use(view, pool);
        let total = self.0.get(pool).and_then(|pace| pace.size).map_or(nodes.total, |size| size.min(nodes.total));
        let allowed = |reason, used| {
            spec.allowed_disruptions(reason, BudgetUse { used, total, unready: nodes.unready.min(used) }, view.now())
        };
        let karpenter = fleet.karpenters_share(view, pool);
        let due = karpenter.due.min(allowed(DisruptionReason::Drifted, 0));
        // Whatever Karpenter starts must fit the budgets for drift together with Tenon's drains.
        let room =
            |used| allowed(reason, used).min(if due > 0 { allowed(DisruptionReason::Drifted, used) } else { u32::MAX });
        let used = nodes.used + due;
        let is_overdrawn = karpenter.taken + due > 0 && room(used.saturating_sub(1)) == 0;
        Allowance { in_all: room(karpenter.taken + due), left: room(used), is_overdrawn }
    }

    fn of(&mut self, pool: &PoolName) -> &mut PoolPace {
        self.0.entry(pool.clone()).or_default()
    }
}

fn is_unready(view: &View, pod: &str) -> bool {
    view.cluster().pod(&pod_key(pod)).is_some_and(|pod| pod.is_active() && !pod.ready)
}
