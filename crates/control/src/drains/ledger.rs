//! Counts evictions and launches, so that the limits of a minute and of a day hold across restarts.
//!
//! An eviction costs no write. The stored record of its step names the pod beforehand, and is trimmed whenever the
//! counts are stored. So after a crash, the recorded pods that have left their node are the evictions not counted yet.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Name, Pod, SignedDuration, Timestamp, Uid};

use crate::NodePoolState;
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName};
use crate::move_counts::{MOST_MOVES, MoveCounts, WorkloadId, workload_id};
use crate::state::{StepRecord, pod_key};
use crate::turns::EVICTION_LAG;
use crate::view::View;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
/// Stored evictions are dated to the end of a period of so many seconds.
const EVICTION_GRAIN: i64 = 5;
/// Launches are counted by the hour as evictions are, and all under this one entry.
const NO_WORKLOAD: WorkloadId = 0;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pools: BTreeMap<PoolName, Account>,
    /// The evictions that are counted, and not known to have happened, by pod.
    attempts: BTreeMap<Key, Attempt>,
}

#[derive(Debug, Default)]
struct Account {
    /// The evictions of the last minute, and perhaps older ones.
    recent: VecDeque<Timestamp>,
    /// The evictions of the last day.
    moves: Arc<MoveCounts>,
    /// The launches of the last day that only saved money.
    launches: Arc<MoveCounts>,
    /// The counts as the pool's state has them.
    settled: (Vec<(Timestamp, u32)>, Arc<MoveCounts>),
    /// The pods whose evictions are counted, and not yet settled.
    unsettled: BTreeSet<String>,
    /// How many evictions have been counted since the last settlement, less those taken back.
    unbooked: i32,
    /// The running steps, by source.
    records: BTreeMap<Name, Arc<StepRecord>>,
    /// The pool's pods when they were last counted.
    pods: u32,
}

#[derive(Debug)]
struct Attempt {
    pool: PoolName,
    uid: Uid,
    workload: WorkloadId,
    at: Timestamp,
    /// When it ended without a clear answer.
    failed_at: Option<Timestamp>,
}

/// How much of its allowance a workload has used.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// Made in the last day, or due in a running step.
    moves: u32,
    replicas: u32,
}

impl Ledger {
    /// The pod's eviction is being asked for. It counts until it is known not to have happened.
    pub(super) fn count(&mut self, pool: &PoolName, pod: &Pod, now: Timestamp) {
        self.uncount(&pod.key);
        let (account, workload) = (self.of(pool), workload_id(pod));
        account.count(pod.key.to_string(), Some(workload), now);
        let attempt = Attempt { pool: pool.clone(), uid: pod.uid.clone(), workload, at: now, failed_at: None };
        self.attempts.insert(pod.key.clone(), attempt);
    }

    pub(super) fn confirm(&mut self, pod: &Key) {
        self.attempts.remove(pod);
    }

    /// The eviction was denied, or got no clear answer.
    pub(super) fn doubt(&mut self, pod: &Key, may_have_happened: bool, now: Timestamp) {
        match self.attempts.get_mut(pod) {
            Some(attempt) if may_have_happened => attempt.failed_at = Some(now),
            _ => self.uncount(pod),
        }
    }

    /// Lets the watch decide the evictions that got no clear answer.
    pub(super) fn review_attempts(&mut self, view: &View) {
        let runs = |key: &Key, uid: &Uid| view.cluster().pod(key).is_some_and(|pod| pod.uid == *uid && pod.is_active());
        self.attempts.retain(|key, attempt| runs(key, &attempt.uid));
        let is_denied = |attempt: &Attempt| attempt.failed_at.is_some_and(|at| at + EVICTION_LAG <= view.now());
        let denied = self.attempts.iter().filter(|(_, attempt)| !view.is_stale() && is_denied(attempt));
        denied.map(|(key, _)| key.clone()).collect::<Vec<_>>().iter().for_each(|key| self.uncount(key));
    }

    /// Counts what an earlier run evicted from the node after it last stored its state.
    pub(super) fn count_unstored(&mut self, view: &View, pool: &PoolName, node: &Name, record: &StepRecord) {
        for (at, (name, _)) in record.moves.iter().enumerate() {
            let pod = view.cluster().pod(&pod_key(name));
            if !pod.is_some_and(|pod| pod.is_active() && pod.node.as_ref() == Some(node)) {
                self.of(pool).count(name.clone(), record.workloads.get(at).copied(), view.now());
            }
        }
    }

    /// Takes the size of the pool, by which its rate of evictions goes.
    pub(super) fn count_pods(&mut self, view: &View, pool: &PoolName) {
        self.of(pool).pods = u32::try_from(view.pods_of(pool).count()).unwrap_or(u32::MAX);
    }

    pub(super) fn set_record(&mut self, pool: &PoolName, source: &MachineId, record: Option<StepRecord>) {
        let records = &mut self.of(pool).records;
        records.remove(&source.0);
        records.extend(record.map(|record| (source.0.clone(), Arc::new(record))));
    }

    /// Brings the counts for the pool's state up to date, and takes the pods that they now include out of its records.
    /// Returns how many evictions that adds.
    pub(super) fn settle(&mut self, pool: &PoolName, now: Timestamp) -> i32 {
        let period_end = |at: &Timestamp| {
            let second = at.as_second() + i64::from(at.subsec_nanosecond() > 0);
            second + (-second).rem_euclid(EVICTION_GRAIN)
        };
        let account = self.of(pool);
        let ends = account.last_minute(now).filter_map(|at| Timestamp::from_second(period_end(at)).ok());
        let ends: Vec<Timestamp> = ends.collect();
        let evictions = ends.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect();
        account.settled = (evictions, account.moves.abridged());
        let counted = std::mem::take(&mut account.unsettled);
        for record in account.records.values_mut().filter(|it| it.moves.iter().any(|(pod, _)| counted.contains(pod))) {
            let left = record.moves.iter().zip(&record.workloads).filter(|((pod, _), _)| !counted.contains(pod));
            let (moves, workloads) = left.map(|(planned, workload)| (planned.clone(), *workload)).unzip();
            *record = Arc::new(StepRecord { moves, workloads, ..StepRecord::clone(record) });
        }
        std::mem::take(&mut account.unbooked)
    }

    pub(super) fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        let recent = state.evictions.iter().flat_map(|&(by, count)| std::iter::repeat_n(by, count as usize));
        *self.of(pool) = Account {
            recent: recent.collect(),
            moves: state.moves.clone(),
            launches: state.launches.clone(),
            settled: (state.evictions.clone(), state.moves.clone()),
            records: state.steps.clone(),
            ..Account::default()
        };
    }

    pub(super) fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        if let Some(account) = self.pools.get(pool) {
            ((state.evictions, state.moves), state.steps) = (account.settled.clone(), account.records.clone());
            state.launches = account.launches.clone();
        }
    }

    pub(super) fn forget_lost_pools(&mut self, view: &View) {
        self.pools.retain(|pool, _| view.pool(pool).is_some());
    }

    pub(super) fn record(&self, pool: &PoolName, source: &MachineId) -> Option<&Arc<StepRecord>> {
        self.pools.get(pool)?.records.get(&source.0)
    }

    pub(super) fn records(&self, pool: &PoolName) -> impl Iterator<Item = (MachineId, &Arc<StepRecord>)> {
        let records = self.pools.get(pool).into_iter().flat_map(|account| &account.records);
        records.map(|(source, record)| (MachineId(source.clone()), record))
    }

    pub(super) fn pools(&self) -> Vec<PoolName> {
        self.pools.keys().cloned().collect()
    }

    /// How many evictions a minute the pool may make.
    pub(super) fn rate(&self, view: &View, pool: &PoolName) -> usize {
        view.settings(pool).evictions_per_minute(self.pools.get(pool).map_or(0, |account| account.pods)) as usize
    }

    pub(super) fn evicted_last_minute(&self, pool: &PoolName, now: Timestamp) -> usize {
        self.pools.get(pool).map_or(0, |account| account.last_minute(now).len())
    }

    /// Counts the launches of a step that only saves money, or says why it may not make them. The count is stored with
    /// the step's record, before any claim is created.
    pub(super) fn admit_launches(&mut self, view: &View, pool: &PoolName, launches: usize) -> Result<(), String> {
        let (made, most) = (&mut self.of(pool).launches, view.settings(pool).max_launches_per_day);
        if let Some(most) = most.filter(|most| launches > most.saturating_sub(made.total(view.now())) as usize) {
            return Err(format!("NodePool {pool} has used up its maxLaunchesPerDay of {most}"));
        }
        (0..launches).for_each(|_| Arc::make_mut(made).count(NO_WORKLOAD, view.now()));
        Ok(())
    }

    /// Each pool's launches of the last day that only saved money, and when the first of them stops counting.
    pub(super) fn launches(&self, now: Timestamp) -> impl Iterator<Item = (&PoolName, u32, Timestamp)> {
        self.pools.iter().filter_map(move |(pool, account)| {
            let end = Timestamp::from_second(*account.launches.hours(now).next()?.0).ok()?;
            Some((pool, account.launches.total(now), end))
        })
    }

    /// Why moving these pods of the pool would move some workload too often. They are among the `due` ones.
    pub(super) fn excess<'a>(
        &self,
        view: &View,
        pool: &PoolName,
        mut pods: impl Iterator<Item = &'a Pod>,
        due: impl Iterator<Item = &'a Pod>,
    ) -> Option<String> {
        let (most, usage) = (view.settings(pool).max_moves_per_replica_per_day?, self.usage(view, due));
        let is_over = |usage: &Usage| usage.moves > usage.replicas.saturating_mul(most);
        let pod = pods.find(|pod| usage.get(&workload_id(pod)).is_some_and(is_over))?;
        Some(format!("{} has used up its maxMovesPerReplicaPerDay of {most}", pod.workload()))
    }

    /// The nodes to keep so that any plan stays within every workload's allowance, and when that next grows. The
    /// allowance goes to the nodes with the fewest pods, which are the likeliest to be drained.
    pub(super) fn out_of_moves<'a>(
        &self,
        view: &View,
        fleet: &Fleet,
        due: impl Iterator<Item = &'a Pod>,
    ) -> (BTreeSet<MachineId>, Option<Timestamp>) {
        if view.pool_names().all(|pool| view.settings(&pool).max_moves_per_replica_per_day.is_none()) {
            return (BTreeSet::new(), None);
        }
        let (mut usage, mut held, mut nodes) = (self.usage(view, due), BTreeSet::new(), Vec::new());
        for node in view.cluster().nodes().values().filter(|_| !usage.is_empty()) {
            let id = view.id_of_node(node);
            let Some(pool) = PoolName::among(&node.labels).filter(|_| !fleet.is_source(&id)) else { continue };
            let most = view.settings(&pool).max_moves_per_replica_per_day.unwrap_or(u32::MAX);
            let pods = view.cluster().pods_on(&node.name).filter(|pod| pod.needs_home());
            let mut workloads: Vec<WorkloadId> = pods.map(|pod| workload_id(pod)).collect();
            workloads.sort_unstable();
            nodes.push((workloads, id, most));
        }
        nodes.sort_by_key(|(workloads, ..)| workloads.len());
        for (workloads, id, most) in nodes {
            let fits = |same: &[WorkloadId]| {
                usage.get(&same[0]).is_none_or(|own| own.moves + same.len() as u32 <= own.replicas.saturating_mul(most))
            };
            if workloads.chunk_by(|a, b| a == b).all(fits) {
                for workload in workloads {
                    usage.entry(workload).and_modify(|own| own.moves += 1);
                }
            } else {
                held.insert(id);
            }
        }
        let ends = self.pools.values().filter_map(|account| account.moves.hours(view.now()).next());
        let end = ends.map(|(end, _)| *end).min().filter(|_| !held.is_empty());
        (held, end.and_then(|end| Timestamp::from_second(end).ok()))
    }

    /// The usage of the workloads that have moved, or whose pods are `due` to.
    fn usage<'a>(&self, view: &View, due: impl Iterator<Item = &'a Pod>) -> FxHashMap<WorkloadId, Usage> {
        let mut usage: FxHashMap<WorkloadId, Usage> = FxHashMap::default();
        for (workload, moves) in
            self.pools.values().flat_map(|it| it.moves.hours(view.now())).flat_map(|(_, hour)| hour)
        {
            let own = usage.entry(*workload).or_default();
            own.moves = (own.moves + moves).min(MOST_MOVES);
        }
        due.for_each(|pod| usage.entry(workload_id(pod)).or_default().moves += 1);
        if !usage.is_empty() {
            for pod in view.cluster().pods().filter(|pod| pod.is_active()) {
                usage.entry(workload_id(pod)).and_modify(|own| own.replicas += 1);
            }
        }
        usage
    }

    fn uncount(&mut self, pod: &Key) {
        let Some(Attempt { pool, workload, at, .. }) = self.attempts.remove(pod) else { return };
        let account = self.of(&pool);
        if let Ok(position) = account.recent.binary_search(&at) {
            account.recent.remove(position);
        }
        Arc::make_mut(&mut account.moves).uncount(workload);
        account.unsettled.remove(&pod.to_string());
        account.unbooked -= 1;
    }

    fn of(&mut self, pool: &PoolName) -> &mut Account {
        self.pools.entry(pool.clone()).or_default()
    }
}

impl Account {
    fn count(&mut self, pod: String, workload: Option<WorkloadId>, now: Timestamp) {
        while self.recent.pop_front_if(|at| *at + MINUTE <= now).is_some() {}
        self.recent.insert(self.recent.partition_point(|earlier| *earlier <= now), now);
        workload.into_iter().for_each(|workload| Arc::make_mut(&mut self.moves).count(workload, now));
        self.unsettled.insert(pod);
        self.unbooked += 1;
    }

    fn last_minute(&self, now: Timestamp) -> impl ExactSizeIterator<Item = &Timestamp> {
        self.recent.range(self.recent.partition_point(|at| *at + MINUTE <= now)..)
    }
}
