//! Watches that evicted pods come back, however slowly they stop and start.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tenon_model::{Key, Kind, Name, Pod, SignedDuration, Timestamp, keys};

use crate::Controller;
use crate::moves::{WorkloadId, workload_id};
use crate::slots::{Holder, Slot, SlotId, Stage};
use crate::termination::is_stopping;

/// After the old pod is gone, how long a ReplicaSet may take to make its replacement.
pub(crate) const REPLACEMENT_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);
/// The same for other controllers. A Job backs off for up to 10 minutes, and a StatefulSet waits for earlier ordinals.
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
/// One such pod is enough to hold a pool, so its state names no more than these.
const MOST_UNREADY_PODS: usize = 100;

/// The moved pods that are late, and the workloads whose pods have turned out to be slow.
#[derive(Debug, Default)]
pub(crate) struct SlowStarts {
    /// Each late pod's pool, and since when it has had a node.
    late: BTreeMap<Key, (Name, Timestamp)>,
    /// How long a workload's last late pod took, and when that was.
    known: FxHashMap<WorkloadId, (SignedDuration, Timestamp)>,
    /// The pools that move no further pod while they wait for a late one.
    waiting: BTreeSet<Name>,
}

impl SlowStarts {
    pub fn holds(&self, pool: &Name) -> bool {
        self.waiting.contains(pool)
    }

    /// How long the pod's replacement may take before it is late.
    fn allowance(&self, pod: &Pod) -> SignedDuration {
        self.known.get(&workload_id(pod)).map_or(USUAL_START, |(took, _)| USUAL_START.max(*took * 2))
    }
}

/// How an evicted pod's return stands.
enum Standing {
    InTime,
    /// The old pod is stopping, and may be in the replacement's way.
    HeldUp,
    Late,
    Overdue,
}

impl Controller {
    /// Deals with replacements that are late or overdue.
    pub(crate) fn review_evicted_pods(&mut self) {
        let (mut standings, mut misses) = (Vec::new(), Vec::new());
        for (id, slot) in self.slots.evicted() {
            slot.pdb.iter().for_each(|pdb| self.pdbs.keep_in_use(pdb, self.now));
            standings.push((id, self.standing(slot)));
            let landed = self.cluster.pod(slot.followed()).filter(|_| matches!(slot.stage, Stage::Landed(_)));
            let machine = landed.and_then(|pod| pod.node.as_ref()).map(|node| self.id_of(node));
            misses.extend(machine.filter(|machine| *machine != slot.to).map(|machine| (id, machine)));
        }
        misses.into_iter().for_each(|(id, machine)| self.follow_miss(id, machine));
        self.steps.slow_starts.waiting.clear();
        for (id, standing) in standings {
            match standing {
                Standing::InTime => {}
                Standing::HeldUp => self.slots.update(id, |slot| slot.since = self.now),
                Standing::Late => self.wait_for(id),
                Standing::Overdue => self.give_up_on(id),
            }
        }
    }

    fn standing(&self, slot: &Slot) -> Standing {
        let age = slot.since.duration_until(self.now);
        let old =
            self.cluster.pod(&slot.pod.key).filter(|pod| pod.uid == slot.pod.uid && pod.released_from().is_none());
        let is_stopping = old.is_some_and(|pod| is_stopping(pod, self.now));
        let allowed = match &slot.stage {
            // A StatefulSet waits for the name to be free, and a Job may wait too.
            Stage::Open if is_stopping => return Standing::InTime,
            Stage::Open if old.is_some() => USUAL_START,
            Stage::Open if slot.pod.is_owned_by("ReplicaSet") => REPLACEMENT_TIMEOUT,
            Stage::Open => SLOW_REPLACEMENT_TIMEOUT,
            Stage::Pending(_) if is_stopping && may_block_replacement(&slot.pod) => return Standing::HeldUp,
            Stage::Pending(key) if self.is_unschedulable(key) => UNSCHEDULABLE_TIMEOUT,
            Stage::Landed(_) if is_stopping && slot.pod.has_volume() => return Standing::HeldUp,
            Stage::Landed(_) => {
                let usual = self.steps.slow_starts.allowance(&slot.pod);
                if (usual..usual * LATE_STARTS).contains(&age) {
                    return Standing::Late;
                }
                usual * LATE_STARTS
            }
            _ => USUAL_START,
        };
        if age >= allowed { Standing::Overdue } else { Standing::InTime }
    }

    fn is_unschedulable(&self, pod: &Key) -> bool {
        self.cluster.pod(pod).is_some_and(|pod| pod.unschedulable)
    }

    /// Holds the pool's steps where they are, with their launches.
    fn wait_for(&mut self, id: SlotId) {
        let Some(slot @ Slot { holder: Holder::Step(step), .. }) = self.slots.get(id) else { return };
        let Some(pool) = self.steps.get(*step).map(|step| step.pool.clone()) else { return };
        let (key, own) = (slot.followed(), &mut self.steps.slow_starts);
        if own.late.insert(key.clone(), (pool.clone(), slot.since)).is_none() {
            let message = format!("no further pod of NodePool {pool} is moved until it is ready");
            self.out.info("SlowStart", Some((Kind::Pod, key.clone())), message);
        }
        own.waiting.insert(pool);
    }

    fn give_up_on(&mut self, id: SlotId) {
        let Some(slot) = self.slots.get(id).cloned() else { return };
        if slot.stage == Stage::Open && self.give_up_unreplaced_surge(&slot.pod.key) {
            return;
        }
        self.release(id);
        let Holder::Step(step) = slot.holder else { return };
        let (key, pool) = (slot.followed(), self.steps.get(step).map(|step| step.pool.clone()));
        let after = format!("{} minutes after it was moved", slot.since.duration_until(self.now).as_mins());
        match (&slot.stage, pool) {
            (Stage::Open, _) => self.steps.update(step, |step| step.lapsed += 1),
            (Stage::Pending(_), _) if self.is_unschedulable(key) => {
                self.undo_step(step, &format!("no node takes the replacement {key}"))
            }
            (_, Some(pool)) => {
                let unready = &mut self.pace(&pool).state.unready_pods;
                if unready.len() < MOST_UNREADY_PODS {
                    unready.push(key.to_string());
                }
                self.halt(&pool, &format!("{key} is not ready {after}"));
            }
            (_, None) => self.out.warn("NotReady", Some((Kind::Pod, key.clone())), after),
        }
    }

    /// A late pod that becomes ready was only slow. Its pool goes on, and gives its siblings more time.
    pub(crate) fn review_late_pods(&mut self) {
        let (now, own) = (self.now, &mut self.steps.slow_starts);
        let running = |key: &Key| self.cluster.pod(key).filter(|pod| pod.is_active());
        for (key, (pool, since)) in own.late.extract_if(.., |key, _| running(key).is_none_or(|pod| pod.ready)) {
            own.waiting.remove(&pool);
            let Some(pod) = running(&key) else { continue };
            own.known.retain(|_, (_, at)| at.duration_until(now) < MEMORY);
            own.known.insert(workload_id(pod), (since.duration_until(now).min(SLOWEST_START), now));
            if let Some(pace) = self.paces.get_mut(&pool) {
                pace.state.back_off = Default::default();
            }
            self.consolidation.stale = true;
        }
    }
}

/// A pod holds its volumes, and counts in affinity, until it is gone.
fn may_block_replacement(pod: &Pod) -> bool {
    pod.has_volume()
        || !pod.shape.affinity.is_empty()
        || pod.shape.anti_affinity.iter().any(|term| &*term.topology_key != keys::HOSTNAME)
}
