//! Evicts a step's pods as fast as is safe.

use rustc_hash::FxHashMap;
use tenon_model::{DisruptionReason, Key, Kind, Name, Pod, SignedDuration, Spread, Timestamp, keys};

use crate::groups::{needs, starts_afresh};
use crate::moves::{WorkloadId, workload_id};
use crate::outbox::{Errand, back_off};
use crate::returns::REPLACEMENT_TIMEOUT;
use crate::siblings::{is_hopeless, is_replica, may_be_starting};
use crate::slots::{Holder, Slot, SlotId, Stage, StepId};
use crate::steps::Step;
use crate::{Action, Controller, Fact, Outcome, Target};

/// Evicted pods without a bound replacement. More would only queue up in the control plane, missing all the while.
const MOST_AIRBORNE: usize = 24;
/// Evicted pods without a ready replacement, unless a quarter of a minute's rate is more.
const MOST_UNREADY: usize = 100;
/// Re-aimed slots wait this long for company before the checker is asked.
const RECHECK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// With fewer pods than this landing as planned for each that does not, steering is unreliable.
const HITS_PER_MISS: usize = 10;
/// How long the last ready replica waits for a sibling that no step has moved.
const SIBLING_PATIENCE: SignedDuration = SignedDuration::from_mins(20);
/// An eviction without a clear answer has not happened, if the watch still shows the pod running after this long.
pub(crate) const EVICTION_LAG: SignedDuration = SignedDuration::from_secs(30);

/// How a pod leaves, now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Manner {
    Evict,
    /// Start before stop.
    Release,
    /// Not before a sibling is ready.
    Wait,
}

/// The replicas of one workload that are evicted and not ready again.
#[derive(Clone, Copy, Debug, Default)]
struct Absent {
    count: usize,
    /// Whether any of them is more than an eviction that keeps being refused.
    is_under_way: bool,
}

type Absences = FxHashMap<WorkloadId, Absent>;

impl Controller {
    pub(crate) fn evict_for(&mut self, id: StepId, step: &Step) -> Result<(), String> {
        // Evicted pods have time limits of their own.
        if self.slots.held_by(Holder::Step(id)).any(|(_, slot)| is_under_way(slot, self.now)) {
            self.steps.update(id, |step| step.since = self.now);
        }
        if self.surges.hands_back_any(self.cluster.pods_on(&step.node)) {
            return Ok(());
        }
        let due = |slot: &Slot| slot.stage == Stage::Booked && slot.pod.is_moved_by_drain();
        let mut allowed = self.evictions_allowed(&step.pool);
        let slots = || self.slots.held_by(Holder::Step(id)).filter(|(_, slot)| due(slot));
        // Waiting for the pace is no fault.
        let is_paced = allowed == 0 && slots().next().is_some();
        if is_paced && !step.doubted {
            self.steps.update(id, |step| step.since = self.now);
            return Ok(());
        }
        let waited = step.checked_at + RECHECK_INTERVAL <= self.now || slots().all(|(_, slot)| !slot.checked);
        let (is_repaired, booked) =
            (slots().any(|(_, slot)| !slot.checked), slots().map(|(id, _)| id).collect::<Vec<_>>());
        if !booked.is_empty() && !self.knows_steering() {
            return Ok(());
        }
        if step.doubted || (is_repaired && waited) {
            self.revalidate(id)?;
        }
        if booked.is_empty() {
            return Ok(());
        }
        if let Some(group) = self.group_leaving(id, &booked) {
            for slot in group {
                allowed -= usize::from(allowed > 0 && self.try_evicting(slot, id, step, Manner::Evict)?);
            }
            return Ok(());
        }

        let mut absences = self.absences();
        let mut ahead: Vec<_> =
            self.slots.evicted().filter(|(_, s)| s.is_airborne()).map(|(_, s)| s.pod.clone()).collect();
        ahead.retain(|pod| is_ordered(pod));
        // A pod whose place depends on other workloads moves alone within its step, as the checker played it.
        let airborne = || self.slots.held_by(Holder::Step(id)).filter(|(_, slot)| slot.is_airborne());
        let is_quiet = airborne().next().is_none();
        if airborne().any(|(_, slot)| depends_on_others(&slot.pod)) {
            return Ok(());
        }
        // Where steering often misses, the pods that overtook a waiting one would take its room.
        let tally = self.webhook.tally;
        let keeps_order = self.is_steering() && tally.misses * HITS_PER_MISS > tally.hits;
        for (position, slot_id) in booked.into_iter().enumerate() {
            let Some(pod) = self.slots.get(slot_id).filter(|_| allowed > 0).map(|slot| slot.pod.clone()) else { break };
            let is_next = !ahead.iter().any(|other| must_follow(&pod, other))
                && (!depends_on_others(&pod) || (position == 0 && is_quiet));
            if is_next {
                let absent = absences.entry(workload_id(&pod)).or_default();
                let manner = self.manner_of(&pod.key, id, step, *absent)?;
                if manner != Manner::Wait && self.try_evicting(slot_id, id, step, manner)? {
                    (allowed, absent.count) = (allowed - 1, absent.count + 1);
                }
            }
            if depends_on_others(&pod) || (!is_next && keeps_order) {
                break;
            }
            if is_ordered(&pod) {
                ahead.push(pod);
            }
        }
        Ok(())
    }

    /// The slots that must be evicted together, if it is their turn: kube-scheduler takes none of the replacements
    /// while one of the pods is left.
    fn group_leaving(&self, id: StepId, booked: &[SlotId]) -> Option<Vec<SlotId>> {
        let airborne = self.slots.held_by(Holder::Step(id)).map(|(_, slot)| slot).find(|slot| slot.is_airborne());
        let first = airborne.or_else(|| self.slots.get(*booked.first()?))?;
        let is_mate = |id: &SlotId| self.slots.get(*id).is_some_and(|slot| needs(&self.cluster, &first.pod, &slot.pod));
        starts_afresh(&self.cluster, &first.pod, &self.name_of(&first.to))
            .then(|| booked.iter().copied().filter(is_mate).collect())
    }

    /// A replacement has landed elsewhere than planned. The pods whose place depends on its are checked again.
    pub(crate) fn follow_miss(&mut self, id: SlotId, machine: Name) {
        self.slots.update(id, |slot| slot.to = machine);
        let Some(landed) = self.slots.get(id).map(|slot| &slot.pod) else { return };
        let depends = |slot: &Slot| {
            !slot.is_evicted() && (must_follow(&slot.pod, landed) || needs(&self.cluster, &slot.pod, landed))
        };
        let concerned =
            self.steps.running().filter(|(id, _)| self.slots.held_by(Holder::Step(*id)).any(|(_, slot)| depends(slot)));
        for source in concerned.map(|(_, step)| step.source.clone()).collect::<Vec<_>>() {
            self.steps.doubt(&source);
        }
    }

    fn absences(&self) -> Absences {
        let mut absences = Absences::default();
        for (_, slot) in self.slots.evicted() {
            let absent = absences.entry(workload_id(&slot.pod)).or_default();
            absent.count += 1;
            absent.is_under_way |= is_under_way(slot, self.now);
        }
        absences
    }

    /// Siblings move in turn, whichever step or pool has them: about half at a time, and never all that are ready.
    fn manner_of(&mut self, key: &Key, id: StepId, step: &Step, absent: Absent) -> Result<Manner, String> {
        let Some(pod) = self.cluster.pod(key).cloned() else { return Ok(Manner::Evict) };
        let (settings, now) = (self.settings(&step.pool), self.now);
        if !pod.ready {
            // While none of its workload is ready, a pod that is starting is about to be the only one.
            let is_needed =
                is_replica(&pod) && may_be_starting(&pod, now) && self.siblings.serving(&pod, now).next().is_none();
            if is_needed {
                self.steps.update(id, |step| step.since = now);
            }
            return Ok(if is_needed { Manner::Wait } else { Manner::Evict });
        }
        let serving = self.siblings.serving(&pod, now).take(absent.count.max(1)).count();
        let is_out_of_turn = is_replica(&pod) && serving < absent.count;
        // Unless it is set, start before stop is only for a pod that has no sibling to wait for.
        let may_surge = settings.start_before_stop.unwrap_or(serving == 0 && !is_out_of_turn);
        if may_surge && self.starts_first(&pod, &settings, step.reason)? {
            return Ok(Manner::Release);
        }
        let is_hopeless = |pod: &Pod| is_hopeless(&self.provisioning, pod, now);
        let since = self.siblings.awaited_since(&pod, now, is_hopeless);
        let awaits_sibling = since.is_some_and(|since| since.duration_until(now) < SIBLING_PATIENCE);
        // Waiting for a sibling is no fault, as long as that wait has an end.
        if if is_out_of_turn { absent.is_under_way } else { awaits_sibling } {
            self.steps.update(id, |step| step.since = now);
        }
        Ok(if is_out_of_turn || awaits_sibling { Manner::Wait } else { Manner::Evict })
    }

    fn evictions_allowed(&mut self, pool: &Name) -> usize {
        if self.steps.slow_starts.holds(pool) {
            return 0;
        }
        let (settings, now) = (self.settings(pool), self.now);
        let unready = self.slots.evicted().count();
        let airborne = self.slots.evicted().filter(|(_, slot)| slot.is_airborne() && !is_delayed(slot, now)).count();
        let released = self.surges.due(pool).count();
        let pace = self.pace(pool);
        let most_unready = MOST_UNREADY.max(settings.evictions_per_minute(pace.pods) as usize / 4);
        let by_rate = pace.evictions_left(&settings, now).saturating_sub(released);
        by_rate.min(MOST_AIRBORNE.saturating_sub(airborne)).min(most_unready.saturating_sub(unready))
    }

    fn try_evicting(&mut self, id: SlotId, step_id: StepId, step: &Step, manner: Manner) -> Result<bool, String> {
        let Some(slot) = self.slots.get(id).filter(|slot| slot.checked && slot.not_before <= self.now) else {
            return Ok(false);
        };
        let Some(pod) = self.cluster.pod(&slot.pod.key).cloned() else { return Ok(false) };
        if self.cluster.is_protected(&pod, step.reason, self.now) {
            return self
                .overrules_pods(step_id)
                .then_some(false)
                .ok_or_else(|| format!("{} may not be disrupted", pod.key));
        }
        let starts_first = manner == Manner::Release;
        let pdb = slot.pdb.as_ref().and_then(|key| self.cluster.pdbs.get(key));
        let pdb = pdb.filter(|pdb| pdb.charges(&pod) && !starts_first);
        let is_spent = |allowed: u32, key: &Key| allowed as usize <= self.pdbs.unseen(key, self.now);
        if pdb.is_some_and(|pdb| pdb.disruptions_allowed.is_some_and(|allowed| is_spent(allowed, &pdb.key))) {
            return Ok(false);
        }
        let (pdb, to, now) = (pdb.map(|pdb| pdb.key.clone()), slot.to.clone(), self.now);
        if !self.is_slot_sound(id) {
            return self.repair(id).then_some(false).ok_or_else(|| format!("{} has lost its room on {to}", pod.key));
        }
        if !self.awaits_pods(&to) || !self.is_recorded(step_id, step, &pod) {
            return Ok(false);
        }
        if !starts_first {
            pdb.iter().for_each(|pdb| self.pdbs.ask(pdb, now));
            self.count_eviction(&step.pool, &pod);
            self.out.send(Errand::Move(id, pdb), Action::Evict(Target::new(pod.key.clone(), &pod.uid)));
        } else if !self.try_releasing(id, step_id, &pod) {
            return Ok(false);
        }
        self.steps.update(step_id, |step| {
            step.evicted += 1;
            step.departed.insert(pod.uid.clone());
        });
        self.slots.update(id, |slot| (slot.pod, slot.stage, slot.since, slot.aimed) = (pod, Stage::Open, now, false));
        Ok(true)
    }

    pub(crate) fn finish_eviction(&mut self, id: SlotId, pdb: Option<Key>, outcome: &Outcome) {
        pdb.into_iter().for_each(|pdb| self.pdbs.answer(pdb, self.now));
        let Some(Slot { holder: Holder::Step(step), pod, .. }) = self.slots.get(id).cloned() else { return };
        let is_running = self.cluster.pod(&pod.key).is_some_and(|known| known.uid == pod.uid && known.is_active());
        let Some(why) = outcome.fault().filter(|_| is_running) else {
            self.confirm_eviction(&pod);
            self.steps.update(step, |step| step.since = self.now);
            if let Some((pool, reason)) = self.steps.get(step).map(|step| (step.pool.clone(), step.reason)) {
                self.note_eviction(pool, pod.key.clone(), Some(reason));
            }
            if pod.owner.is_none() {
                self.slots.remove(id);
            }
            return;
        };
        // Any pod that took the slot meanwhile was not this one's replacement.
        let (slot, now) = (self.slots.get(id).cloned(), self.now);
        self.steps.update(step, |step| {
            step.evicted = step.evicted.saturating_sub(1);
            step.departed.remove(&pod.uid);
        });
        self.doubt_eviction(&pod, outcome);
        self.slots.update(id, |slot| {
            slot.failures += 1;
            (slot.stage, slot.not_before) = (Stage::Booked, now + back_off(FIRST_RETRY, slot.failures, LONGEST_RETRY));
        });
        if let Some(Stage::Pending(key)) = slot.map(|slot| slot.stage) {
            self.track_pending(&key, self.cluster.pod(&key).cloned().as_ref());
        }
        if self.steps.get(step).is_none() {
            self.slots.remove(id);
        } else if matches!(outcome, Outcome::Refused(_)) {
            self.undo_step(step, &format!("the eviction of {} was refused: {why}", pod.key));
        }
    }

    /// Tells of an eviction that went through. `reason` is its step's, if it has one.
    pub(crate) fn note_eviction(&mut self, pool: Name, pod: Key, reason: Option<DisruptionReason>) {
        let message = reason.map_or("its node is being deleted", DisruptionReason::as_str).to_owned();
        self.out.info("Evicted", Some((Kind::Pod, pod)), message);
        self.out.facts.push_back(Fact::Evicted { pool, reason });
    }
}

/// Whether the slot's pod is evicted and its controller is in no hurry to replace it.
fn is_delayed(slot: &Slot, now: Timestamp) -> bool {
    slot.stage == Stage::Open && slot.since.duration_until(now) >= REPLACEMENT_TIMEOUT
}

/// Whether the slot's pod has left, or is asked to for the first time.
fn is_under_way(slot: &Slot, now: Timestamp) -> bool {
    slot.is_evicted() && (slot.stage != Stage::Open || slot.failures == 0 || is_delayed(slot, now))
}

fn is_ordered(pod: &Pod) -> bool {
    !pod.shape.spreads.is_empty()
}

/// Spread is judged at each binding, against the emptiest domain of that moment. With a second pod of the group in the
/// air, that could be the second one's, and the first would be turned away from its slot.
fn must_follow(pod: &Pod, earlier: &Pod) -> bool {
    let counts = |spreads: &[Spread], other: &Pod| {
        spreads.iter().any(|spread| spread.counted().is_some_and(|selector| selector.matches(&other.labels)))
    };
    pod.key.namespace == earlier.key.namespace
        && (counts(&earlier.shape.spreads, pod) || counts(&pod.shape.spreads, earlier))
}

fn depends_on_others(pod: &Pod) -> bool {
    !pod.shape.affinity.is_empty() || pod.shape.anti_affinity.iter().any(|term| &*term.topology_key != keys::HOSTNAME)
}
