//! Evicts a step's pods as fast as is safe, and watches that they come back.

use std::sync::Arc;

use tenon_model::{DisruptionReason, Key, Kind, Name, Pod, SignedDuration, Spread, keys};

use crate::outbox::{Errand, back_off};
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
/// After the old pod is gone, how long its replacement may take to appear,
const REPLACEMENT_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);
/// may be unschedulable,
const UNSCHEDULABLE_TIMEOUT: SignedDuration = SignedDuration::from_secs(20);
/// and may take to become ready.
const READY_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

impl Controller {
    pub(crate) fn evict_for(&mut self, id: StepId, step: &Step) -> Result<(), String> {
        let due = |slot: &Slot| slot.stage == Stage::Booked && slot.pod.is_evicted_by_drain();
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

        let mut ahead: Vec<_> =
            self.slots.evicted().filter(|(_, s)| s.is_airborne()).map(|(_, s)| s.pod.clone()).collect();
        ahead.retain(|pod| is_ordered(pod));
        // A pod whose place depends on other workloads moves alone within its step, as the checker played it.
        let airborne = || self.slots.held_by(Holder::Step(id)).filter(|(_, slot)| slot.is_airborne());
        let is_quiet = airborne().next().is_none();
        if airborne().any(|(_, slot)| depends_on_others(&slot.pod)) {
            return Ok(());
        }
        for (position, slot_id) in booked.into_iter().enumerate() {
            let Some(pod) = self.slots.get(slot_id).filter(|_| allowed > 0).map(|slot| slot.pod.clone()) else { break };
            let is_next = !ahead.iter().any(|other| must_follow(&pod, other))
                && (!depends_on_others(&pod) || (position == 0 && is_quiet));
            if is_next && self.try_evicting(slot_id, id, step)? {
                allowed -= 1;
            }
            if depends_on_others(&pod) {
                break;
            }
            if is_ordered(&pod) {
                ahead.push(pod);
            }
        }
        Ok(())
    }

    fn evictions_allowed(&mut self, pool: &Name) -> usize {
        let (settings, now) = (self.settings(pool), self.now);
        let unready = self.slots.evicted().count();
        let airborne = self.slots.evicted().filter(|(_, slot)| slot.is_airborne()).count();
        let released = self.surges.due(pool).count();
        let pace = self.pace(pool);
        let most_unready = MOST_UNREADY.max(settings.evictions_per_minute(pace.pods) as usize / 4);
        let by_rate = pace.evictions_left(&settings, now).saturating_sub(released);
        by_rate.min(MOST_AIRBORNE.saturating_sub(airborne)).min(most_unready.saturating_sub(unready))
    }

    fn try_evicting(&mut self, id: SlotId, step_id: StepId, step: &Step) -> Result<bool, String> {
        let Some(slot) = self.slots.get(id).filter(|slot| slot.checked && slot.not_before <= self.now) else {
            return Ok(false);
        };
        let Some(pod) = self.cluster.pod(&slot.pod.key).cloned() else { return Ok(false) };
        if pod.is_protected(self.now) {
            return self
                .overrules_pods(step_id)
                .then_some(false)
                .ok_or_else(|| format!("{} may not be disrupted", pod.key));
        }
        let starts_first = self.starts_first(&pod, &step.pool);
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
        } else if !self.try_releasing(id, step_id, &pod)? {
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
        let was_denied = !matches!(outcome, Outcome::Failed(_));
        if let Some(pool) = self.steps.get(step).filter(|_| was_denied).map(|step| step.pool.clone()) {
            self.uncount_eviction(&pool, &pod);
        }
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

    /// Deals with replacements that are overdue.
    pub(crate) fn review_evicted_pods(&mut self) {
        let mut overdue = Vec::new();
        for (id, slot) in self.slots.evicted() {
            slot.pdb.iter().for_each(|pdb| self.pdbs.keep_in_use(pdb, self.now));
            let age = slot.since.duration_until(self.now);
            // The old pod holds its volumes, its anti-affinity and, in a StatefulSet, its name.
            let is_old = |pod: &Arc<Pod>| pod.uid == slot.pod.uid && pod.released_from().is_none();
            let lingers = || self.cluster.pod(&slot.pod.key).is_some_and(is_old);
            let is_stuck = |key| self.cluster.pod(key).is_some_and(|pod| pod.unschedulable);
            let is_overdue = match &slot.stage {
                Stage::Open => age >= if lingers() { READY_TIMEOUT } else { REPLACEMENT_TIMEOUT },
                Stage::Pending(key) if age >= UNSCHEDULABLE_TIMEOUT && is_stuck(key) && !lingers() => true,
                _ => age >= READY_TIMEOUT,
            };
            overdue.extend(is_overdue.then(|| (id, slot.clone(), is_stuck(slot.followed()))));
        }
        for (id, slot, is_stuck) in overdue {
            self.release(id);
            let Holder::Step(step) = slot.holder else { continue };
            let (key, pool) = (slot.followed(), self.steps.get(step).map(|step| step.pool.clone()));
            match (&slot.stage, pool) {
                (Stage::Open, _) => self.steps.update(step, |step| step.lapsed += 1),
                (Stage::Pending(_), _) if is_stuck => {
                    self.undo_step(step, &format!("no node takes the replacement {key}"))
                }
                (_, Some(pool)) => {
                    self.pace(&pool).state.unready_pods.push(key.to_string());
                    self.halt(&pool, &format!("{key} is not ready 5 minutes after it was moved"));
                }
                (_, None) => {
                    self.out.warn("NotReady", Some((Kind::Pod, key.clone())), "5 minutes after it was moved".to_owned())
                }
            }
        }
    }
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
