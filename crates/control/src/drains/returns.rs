//! How long an evicted pod may take to come back, however slowly it stops and starts.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tenon_model::{Key, Pod, SignedDuration, Timestamp, keys};

use crate::bookings::{Slot, Stage};
use crate::ids::{PoolName, about_pod};
use crate::move_counts::{WorkloadId, workload_id};
use crate::outbox::Outbox;
use crate::view::View;

/// After the old pod is gone, how long a ReplicaSet may take to make its replacement.
pub(crate) const REPLACEMENT_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);
/// How long other controllers may take. A Job backs off for up to 10 minutes, and a StatefulSet waits for earlier
/// ordinals.
const SLOW_REPLACEMENT_TIMEOUT: SignedDuration = SignedDuration::from_mins(11);
/// How long a replacement may be unschedulable.
const UNSCHEDULABLE_TIMEOUT: SignedDuration = SignedDuration::from_secs(20);
/// A replacement that is not ready after this long is late, unless its workload is known to be slow.
const USUAL_START: SignedDuration = SignedDuration::from_mins(5);
/// A late pod is given up after so many times that.
const LATE_STARTS: i32 = 4;
/// A start that took longer than this was held up by a fault, and teaches nothing more.
const SLOWEST_START: SignedDuration = SignedDuration::from_hours(1);
/// How long a workload is remembered as slow.
const MEMORY: SignedDuration = SignedDuration::from_hours(24);

/// The moved pods that are late, and the workloads whose pods have turned out to be slow.
#[derive(Debug, Default)]
pub(super) struct Returns {
    /// Each late pod's pool, and since when it has had a node.
    late: BTreeMap<Key, (PoolName, Timestamp)>,
    /// How long a workload's last late pod took, and when that was.
    slow: FxHashMap<WorkloadId, (SignedDuration, Timestamp)>,
    /// The pools that move no further pod while they wait for a late one.
    waiting: BTreeSet<PoolName>,
}

/// How an evicted pod's return stands.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Standing {
    InTime,
    /// The old pod is stopping, and may be in the replacement's way.
    HeldUp,
    Late,
    Overdue,
}

impl Returns {
    /// Each review says anew which pools wait.
    pub fn begin_review(&mut self) {
        self.waiting.clear();
    }

    /// Holds the pool's steps where they are, with their launches.
    pub fn wait_for(&mut self, out: &mut Outbox, slot: &Slot, pool: &PoolName) {
        if self.late.insert(slot.followed().clone(), (pool.clone(), slot.since)).is_none() {
            let message = format!("no further pod of NodePool {pool} is moved until it is ready");
            out.info("SlowStart", about_pod(slot.followed()), message);
        }
        self.waiting.insert(pool.clone());
    }

    /// A late pod that becomes ready was only slow, and its siblings get more time. Returns the pools of such pods.
    pub fn end_waits(&mut self, view: &View) -> Vec<PoolName> {
        let (now, mut pools) = (view.now(), Vec::new());
        let running = |key: &Key| view.cluster().pod(key).filter(|pod| pod.is_active());
        for (key, (pool, since)) in self.late.extract_if(.., |key, _| running(key).is_none_or(|pod| pod.ready)) {
            self.waiting.remove(&pool);
            let Some(pod) = running(&key) else { continue };
            self.slow.retain(|_, (_, at)| at.duration_until(now) < MEMORY);
            self.slow.insert(workload_id(pod), (since.duration_until(now).min(SLOWEST_START), now));
            pools.push(pool);
        }
        pools
    }

    pub fn holds(&self, pool: &PoolName) -> bool {
        self.waiting.contains(pool)
    }

    pub fn standing(&self, view: &View, slot: &Slot) -> Standing {
        let age = slot.since.duration_until(view.now());
        let old =
            view.cluster().pod(&slot.pod.key).filter(|pod| pod.uid == slot.pod.uid && pod.released_from().is_none());
        let is_stopping = old.is_some_and(|pod| view.is_stopping(pod));
        let allowed = match &slot.stage {
            // A StatefulSet waits for the name to be free, and a Job may wait too.
            Stage::Open if is_stopping => return Standing::InTime,
            Stage::Open if old.is_some() => USUAL_START,
            Stage::Open if slot.pod.is_owned_by("ReplicaSet") => REPLACEMENT_TIMEOUT,
            Stage::Open => SLOW_REPLACEMENT_TIMEOUT,
            Stage::Pending(_) if is_stopping && may_block_replacement(&slot.pod) => return Standing::HeldUp,
            Stage::Pending(_) if is_unschedulable(view, slot) => UNSCHEDULABLE_TIMEOUT,
            Stage::Landed(_) if is_stopping && slot.pod.has_volume() => return Standing::HeldUp,
            Stage::Landed(_) => {
                let slow = self.slow.get(&workload_id(&slot.pod));
                let usual = slow.map_or(USUAL_START, |(took, _)| USUAL_START.max(*took * 2));
                if (usual..usual * LATE_STARTS).contains(&age) {
                    return Standing::Late;
                }
                usual * LATE_STARTS
            }
            _ => USUAL_START,
        };
        if age >= allowed { Standing::Overdue } else { Standing::InTime }
    }
}

/// Whether no node takes the slot's replacement.
pub(super) fn is_unschedulable(view: &View, slot: &Slot) -> bool {
    matches!(&slot.stage, Stage::Pending(key) if view.cluster().pod(key).is_some_and(|pod| pod.unschedulable))
}

/// Whether the slot's pod is evicted and its controller is in no hurry to replace it.
pub(super) fn is_delayed(slot: &Slot, now: Timestamp) -> bool {
    slot.stage == Stage::Open && slot.since.duration_until(now) >= REPLACEMENT_TIMEOUT
}

/// Whether the slot's pod has left, or is asked to for the first time.
pub(super) fn is_under_way(slot: &Slot, now: Timestamp) -> bool {
    slot.is_evicted() && (slot.stage != Stage::Open || slot.retry.failures == 0 || is_delayed(slot, now))
}

/// A pod holds its volumes, and counts in affinity, until it is gone.
fn may_block_replacement(pod: &Pod) -> bool {
    pod.has_volume()
        || !pod.shape.affinity.is_empty()
        || pod.shape.anti_affinity.iter().any(|term| &*term.topology_key != keys::HOSTNAME)
}
