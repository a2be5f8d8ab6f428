//! Counts evictions, so that `maxEvictionsPerMinute` and `maxMovesPerReplicaPerDay` hold across restarts.
//!
//! An eviction costs no write. The stored record of its step names the pod beforehand, and is trimmed whenever the
//! counts are stored. So after a crash, the recorded pods that have left their node are the evictions not counted yet.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tenon_model::{DisruptionReason, Key, Name, Pod, Timestamp, Workload, keys};

use crate::evictions::EVICTION_LAG;
use crate::slots::{Holder, StepId};
use crate::state::{StepRecord, pod_key};
use crate::steps::Step;
use crate::{Controller, Outcome};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// Keeps the state well inside the size that etcd allows an object.
const MOST_STORED_ENTRIES: usize = 8_000;
/// No pool evicts more pods of a workload in an hour, so a stored count above this is not Tenon's.
const MOST_MOVES: u32 = 1_000_000;

/// A short name for a workload that is the same in every release. Two that collide only share their allowance.
pub(crate) type WorkloadId = u32;

pub(crate) fn workload_id(pod: &Pod) -> WorkloadId {
    let (Workload { namespace, kind, name }, mut hasher) = (pod.workload(), fnv::FnvHasher::default());
    [kind, "/", namespace, "/", name].iter().for_each(|part| hasher.write(part.as_bytes()));
    (hasher.finish() ^ (hasher.finish() >> 32)) as u32
}

/// Evictions by the Unix time from which they no longer count, and by workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct MoveLedger(BTreeMap<i64, BTreeMap<WorkloadId, u32>>);

impl MoveLedger {
    fn count(&mut self, workload: WorkloadId, now: Timestamp) {
        self.0.retain(|end, _| *end > now.as_second());
        let end = (now.as_second().div_euclid(HOUR) + 1) * HOUR + DAY;
        *self.0.entry(end).or_default().entry(workload).or_default() += 1;
    }

    /// As much as a state has room for. The largest counts matter most, and then the latest.
    pub fn abridged(self: &Arc<Self>) -> Arc<Self> {
        if self.0.values().map(BTreeMap::len).sum::<usize>() <= MOST_STORED_ENTRIES {
            return self.clone();
        }
        let entries = self.0.iter().flat_map(|(end, hour)| hour.iter().map(move |(workload, n)| (*n, *end, *workload)));
        let (mut entries, mut kept) = (entries.collect::<Vec<_>>(), Self::default());
        entries.sort_unstable();
        for (moves, end, workload) in entries.into_iter().rev().take(MOST_STORED_ENTRIES) {
            kept.0.entry(end).or_default().insert(workload, moves);
        }
        Arc::new(kept)
    }

    /// Whether Tenon could have counted this by `latest`.
    pub fn is_plausible(&self, latest: Timestamp) -> bool {
        let is_in_range = |end: &i64| (0..=latest.as_second() + HOUR + DAY).contains(end);
        self.0.iter().all(|(end, hour)| is_in_range(end) && hour.values().all(|moves| *moves <= MOST_MOVES))
    }

    fn uncount(&mut self, workload: WorkloadId) {
        if let Some(moves) = self.0.values_mut().rev().find_map(|hour| hour.get_mut(&workload).filter(|n| **n > 0)) {
            *moves -= 1;
        }
    }

    /// Those that still count.
    pub fn total(&self, now: Timestamp) -> u32 {
        self.hours(now).flat_map(|(_, moves)| moves.values().copied()).fold(0, u32::saturating_add)
    }

    fn hours(&self, now: Timestamp) -> impl Iterator<Item = (&i64, &BTreeMap<WorkloadId, u32>)> {
        self.0.range(now.as_second() + 1..)
    }
}

/// The evictions that are counted, and not known to have happened, by pod.
#[derive(Debug, Default)]
pub(crate) struct Attempts(BTreeMap<Key, Attempt>);

#[derive(Debug)]
struct Attempt {
    pool: Name,
    uid: Name,
    workload: WorkloadId,
    at: Timestamp,
    /// Whether it is among the pool's moves under steady demand.
    is_steady: bool,
    /// When it ended without a clear answer.
    failed_at: Option<Timestamp>,
}

/// Of one workload.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// Made in the last day, or due in a running step.
    moves: u32,
    replicas: u32,
}

impl Controller {
    /// Writes the step's launches and remaining moves into its pool's state.
    pub(crate) fn record_step(&mut self, id: StepId) {
        let Some(Step { source, pool, launches, ceilings, node, price, .. }) = self.steps.get(id).cloned() else {
            return;
        };
        let due = self.slots.held_by(Holder::Step(id)).map(|(_, slot)| slot).filter(|slot| self.is_yet_to_go(slot));
        let (moves, workloads) = due.map(|s| ((s.pod.key.to_string(), s.to.clone()), workload_id(&s.pod))).unzip();
        let (price, ceilings) = (price.0, ceilings.iter().map(|ceiling| ceiling.0).collect());
        let record = StepRecord { node, price, launches, ceilings, moves, workloads };
        self.pace(&pool).state.steps.insert(source, Arc::new(record));
    }

    /// Whether the pod may be evicted as far as the stored state goes. If not, it is being stored.
    pub(crate) fn is_recorded(&mut self, id: StepId, step: &Step, pod: &Pod) -> bool {
        let (pace, name) = (self.pace(&step.pool), pod.key.to_string());
        let names = |steps: &BTreeMap<Name, Arc<StepRecord>>| {
            steps.get(&step.source).is_some_and(|record| record.moves.iter().any(|(known, _)| *known == name))
        };
        let (is_entered, is_stored) = (names(&pace.state.steps), names(&pace.saved.steps));
        if !is_entered {
            self.record_step(id);
        }
        is_entered && is_stored
    }

    /// The pod's eviction is being asked for. It counts until it is known not to have happened.
    pub(crate) fn count_eviction(&mut self, pool: &Name, pod: &Pod) {
        let now = self.now;
        self.uncount_eviction(&pod.key);
        self.siblings.note_eviction(pod, Some(Timestamp::MAX));
        let is_steady = self.demands.get(pool).is_none_or(|demand| demand.swing.latest().is_none());
        let (pace, workload) = (self.pace(pool), workload_id(pod));
        pace.count_eviction(now);
        if is_steady {
            pace.steady_moves.count(workload, now);
        }
        Arc::make_mut(&mut pace.moves).count(workload, now);
        pace.counted.insert(pod.key.to_string());
        let attempt =
            Attempt { pool: pool.clone(), uid: pod.uid.clone(), workload, at: now, is_steady, failed_at: None };
        self.steps.attempts.0.insert(pod.key.clone(), attempt);
    }

    pub(crate) fn confirm_eviction(&mut self, pod: &Pod) {
        self.steps.attempts.0.remove(&pod.key);
    }

    /// The eviction was denied, or got no clear answer.
    pub(crate) fn doubt_eviction(&mut self, pod: &Pod, outcome: &Outcome) {
        let may_have_happened = matches!(outcome, Outcome::Failed(_));
        self.siblings.note_eviction(pod, may_have_happened.then(|| self.now + EVICTION_LAG));
        match self.steps.attempts.0.get_mut(&pod.key) {
            Some(attempt) if may_have_happened => attempt.failed_at = Some(self.now),
            _ => self.uncount_eviction(&pod.key),
        }
    }

    /// Lets the watch decide the evictions that got no clear answer.
    pub(crate) fn settle_attempts(&mut self) {
        let mut denied = Vec::new();
        self.steps.attempts.0.retain(|key, attempt| {
            let runs = self.cluster.pod(key).is_some_and(|pod| pod.uid == attempt.uid && pod.is_active());
            if runs && !self.is_blind && attempt.failed_at.is_some_and(|at| at + EVICTION_LAG <= self.now) {
                denied.push(key.clone());
            }
            runs
        });
        denied.iter().for_each(|key| self.uncount_eviction(key));
    }

    fn uncount_eviction(&mut self, pod: &Key) {
        let Some(Attempt { pool, workload, at, is_steady, .. }) = self.steps.attempts.0.remove(pod) else { return };
        let pace = self.pace(&pool);
        pace.uncount_eviction(at);
        if is_steady {
            pace.steady_moves.uncount(workload);
        }
        Arc::make_mut(&mut pace.moves).uncount(workload);
        pace.counted.remove(&pod.to_string());
    }

    /// Counts what an earlier run evicted after it last stored its state.
    pub(crate) fn count_unstored_evictions(&mut self, pool: &Name, source: &Name, record: &StepRecord) {
        let (now, node) = (self.now, self.name_of(source));
        for (at, (name, _)) in record.moves.iter().enumerate() {
            let pod = self.cluster.pod(&pod_key(name));
            if !pod.is_some_and(|pod| pod.is_active() && pod.node.as_ref() == Some(&node)) {
                let pace = self.pace(pool);
                pace.count_eviction(now);
                record.workloads.get(at).iter().for_each(|id| Arc::make_mut(&mut pace.moves).count(**id, now));
                pace.counted.insert(name.clone());
            }
        }
    }

    /// Why the step, with its slots booked, would move some workload too often.
    pub(crate) fn excess_moves(&self, id: StepId) -> Option<String> {
        let pool = &self.steps.get(id).filter(|step| step.reason != DisruptionReason::Drifted)?.pool;
        let own = || self.slots.held_by(Holder::Step(id)).map(|(_, slot)| &slot.pod);
        let most = self.settings(pool).max_moves_per_replica_per_day;
        let usage = self.move_usage(Some(id));
        let is_over = |usage: &Usage| usage.moves > usage.replicas.saturating_mul(most);
        let pod = own().find(|pod| usage.get(&workload_id(pod)).is_some_and(is_over))?;
        Some(format!("{} has used up its maxMovesPerReplicaPerDay of {most}", pod.workload()))
    }

    /// The nodes to keep so that any plan stays within every workload's allowance, and when that next grows. The
    /// allowance goes to the nodes with the fewest pods, which are the likeliest to be drained.
    pub(crate) fn nodes_out_of_moves(&self) -> (BTreeSet<Name>, Option<Timestamp>) {
        let mut usage = self.move_usage(None);
        let mut held = BTreeSet::new();
        let mut nodes = Vec::new();
        for node in self.cluster.nodes().values().filter(|_| !usage.is_empty()) {
            let id = self.id_of(&node.name);
            let Some(pool) = node.labels.get(keys::NODE_POOL).filter(|_| !self.steps.has_source(&id)) else { continue };
            let pods = self.cluster.pods_on(&node.name).filter(|pod| pod.needs_home());
            let mut workloads: Vec<WorkloadId> = pods.map(|pod| workload_id(pod)).collect();
            workloads.sort_unstable();
            nodes.push((workloads, id, self.settings(pool).max_moves_per_replica_per_day));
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
        let ends = self.paces.values().filter_map(|pace| pace.moves.hours(self.now).next());
        let end = ends.map(|(end, _)| *end).min().filter(|_| !held.is_empty());
        (held, end.and_then(|end| Timestamp::from_second(end).ok()))
    }

    /// Of the workloads that have moved, or that running steps or `starting` are about to move.
    fn move_usage(&self, starting: Option<StepId>) -> FxHashMap<WorkloadId, Usage> {
        let mut usage: FxHashMap<WorkloadId, Usage> = FxHashMap::default();
        for (workload, moves) in self.paces.values().flat_map(|pace| pace.moves.hours(self.now)).flat_map(|(_, h)| h) {
            let own = usage.entry(*workload).or_default();
            own.moves = (own.moves + moves).min(MOST_MOVES);
        }
        let steps = self.steps.running().map(|(id, _)| id).filter(|id| Some(*id) != starting).chain(starting);
        for (_, slot) in steps.flat_map(|id| self.slots.held_by(Holder::Step(id))) {
            usage.entry(workload_id(&slot.pod)).or_default().moves += u32::from(self.is_yet_to_go(slot));
        }
        if usage.is_empty() {
            return usage;
        }
        for pod in self.cluster.pods().filter(|pod| pod.is_active()) {
            if let Some(own) = usage.get_mut(&workload_id(pod)) {
                own.replicas += 1;
            }
        }
        usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_ledger_is_stored_with_its_largest_counts() {
        let (mut ledger, now) = (MoveLedger::default(), Timestamp::UNIX_EPOCH);
        (0..50_000).chain([7, 7]).for_each(|workload| ledger.count(workload, now));
        let stored = Arc::new(ledger).abridged();
        let counts: Vec<_> = stored.hours(now).flat_map(|(_, hour)| hour).collect();
        assert_eq!((counts.len(), counts[0]), (MOST_STORED_ENTRIES, (&7, &3)));
    }
}
