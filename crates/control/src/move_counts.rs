//! A day's evictions by workload, or its launches, as a pool's state stores them.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Pod, Timestamp, Workload};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// Keeps the state well inside the size that etcd allows an object.
const MOST_STORED_ENTRIES: usize = 8_000;
/// No pool evicts more pods of a workload in an hour, so a stored count above this is not Tenon's.
pub(crate) const MOST_MOVES: u32 = 1_000_000;

/// A short name for a workload that is the same in every release. Two that collide only share their allowance.
pub(crate) type WorkloadId = u32;

pub(crate) fn workload_id(pod: &Pod) -> WorkloadId {
    id_of(pod.workload())
}

pub(crate) fn id_of(Workload { namespace, kind, name }: Workload) -> WorkloadId {
    let mut hasher = fnv::FnvHasher::default();
    [kind, "/", namespace, "/", name].iter().for_each(|part| hasher.write(part.as_bytes()));
    (hasher.finish() ^ (hasher.finish() >> 32)) as u32
}

/// Evictions by the Unix time from which they no longer count, and by workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct MoveCounts(BTreeMap<i64, BTreeMap<WorkloadId, u32>>);

impl MoveCounts {
    pub fn count(&mut self, workload: WorkloadId, now: Timestamp) {
        self.0.retain(|end, _| *end > now.as_second());
        let end = (now.as_second().div_euclid(HOUR) + 1) * HOUR + DAY;
        *self.0.entry(end).or_default().entry(workload).or_default() += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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

    pub fn uncount(&mut self, workload: WorkloadId) {
        if let Some(moves) = self.0.values_mut().rev().find_map(|hour| hour.get_mut(&workload).filter(|n| **n > 0)) {
            *moves -= 1;
        }
    }

    /// How many evictions still count.
    pub fn total(&self, now: Timestamp) -> u32 {
        self.hours(now).flat_map(|(_, moves)| moves.values().copied()).fold(0, u32::saturating_add)
    }

    pub fn hours(&self, now: Timestamp) -> impl Iterator<Item = (&i64, &BTreeMap<WorkloadId, u32>)> {
        self.0.range(now.as_second() + 1..)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_ledger_is_stored_with_its_largest_counts() {
        let (mut ledger, now) = (MoveCounts::default(), Timestamp::UNIX_EPOCH);
        (0..50_000).chain([7, 7]).for_each(|workload| ledger.count(workload, now));
        let stored = Arc::new(ledger).abridged();
        let counts: Vec<_> = stored.hours(now).flat_map(|(_, hour)| hour).collect();
        assert_eq!((counts.len(), counts[0]), (MOST_STORED_ENTRIES, (&7, &3)));
    }
}
