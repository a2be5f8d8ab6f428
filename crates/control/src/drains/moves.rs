//! A moving pod, through all its stages.
//!
//! ```text
//!          book           evict          pair            land            ready
//! Planned ─────► Booked ───────► Open ───────► Pending ───────► Landed ───────► (no slot)
//!                   ▲  refused    │ ▲  gate stuck │
//!                   └─────────────┘ └─────────────┘
//! ```
//!
//! A pod that starts first is released from its ReplicaSet where others are evicted, and is evicted at the end. A pod
//! that stays too long in a stage is given up, which is a [`Setback`] for its step.

use std::sync::Arc;

use tenon_check::Replay;
use tenon_model::{Key, Pod, keys};

use super::Peers;
use super::ledger::Ledger;
use super::order::{self, Manner};
use super::pdbs::PdbLedger;
use super::returns::{Returns, Standing, is_delayed, is_unschedulable};
use super::steps::{Step, Steps};
use super::surges::{Progress, Surge, Surges};
use crate::bookings::repair::{is_sound, relieve, repair};
use crate::bookings::{Bookings, Holder, Slot, Stage, could_replace};
use crate::ids::{MachineId, PoolName, SlotId, StepId, about_pod};
use crate::move_counts::workload_id;
use crate::outbox::{Purpose, SurgeWrite};
use crate::retry::BackOff;
use crate::state::StepRecord;
use crate::turns::report_eviction;
use crate::view::View;
use crate::{Action, Aim, Fact, Outcome, Target};

/// Evicted pods without a bound replacement. More would only queue up in the control plane, missing all the while.
const MOST_AIRBORNE: usize = 24;
/// Evicted pods without a ready replacement, unless a quarter of a minute's rate is more.
const MOST_UNREADY: usize = 100;
const RETRY: BackOff = BackOff::seconds(2, 10);

/// What moves keep beside their slots. Each part is private to its own file.
#[derive(Debug, Default)]
pub(super) struct Moves {
    pub surges: Surges,
    pub ledger: Ledger,
    pub pdbs: PdbLedger,
    pub returns: Returns,
}

/// What a move that has gone wrong means for the steps.
#[must_use]
pub(super) enum Setback {
    Undo(StepId, String),
    /// This replacement has not become ready, so its pool stops.
    Unready(PoolName, Key, String),
}

impl Moves {
    /// `Planned` to `Booked`, for all of the step's slots.
    pub fn book(bookings: &mut Bookings, step: StepId) {
        let planned: Vec<SlotId> = bookings.unevicted(step).map(|(id, _)| id).collect();
        planned.into_iter().for_each(|id| bookings.update(id, |slot| slot.stage = Stage::Booked));
    }

    /// Has up to `allowed` of the `booked` slots' pods leave, or says why the step must not go on.
    pub fn start(
        &mut self,
        peers: &mut Peers,
        steps: &mut Steps,
        step: (StepId, &Step),
        booked: &[SlotId],
        mut allowed: usize,
    ) -> Result<(), String> {
        if let Some(group) = order::group(peers.view, peers.bookings, step.0, booked) {
            for id in group {
                allowed -= usize::from(allowed > 0 && self.evict(peers, steps, step, id, Manner::Evict)?);
            }
            return Ok(());
        }
        let mut absences = order::absences(peers.bookings, peers.view.now());
        for (id, pod) in order::next(peers, step.0, booked) {
            if allowed == 0 {
                break;
            }
            let absent = absences.entry(workload_id(&pod)).or_default();
            let manner = order::manner(peers, steps, &self.surges, step, &pod.key, *absent)?;
            if manner != Manner::Wait && self.evict(peers, steps, step, id, manner)? {
                (allowed, absent.count) = (allowed - 1, absent.count + 1);
            }
        }
        Ok(())
    }

    /// `Booked` to `Open`, if nothing holds the pod. Returns whether it has been asked to leave.
    fn evict(
        &mut self,
        peers: &mut Peers,
        steps: &mut Steps,
        (step_id, step): (StepId, &Step),
        id: SlotId,
        manner: Manner,
    ) -> Result<bool, String> {
        let (view, cluster, now) = (peers.view, peers.view.cluster(), peers.view.now());
        let slot = peers.bookings.get(id).filter(|slot| slot.checked && slot.retry.due() <= now);
        let Some((slot, pod)) = slot.and_then(|slot| Some((slot, cluster.pod(&slot.pod.key)?))) else {
            return Ok(false);
        };
        if cluster.is_protected(pod, step.reason, now) {
            return if step.overrules_pods(view) {
                Ok(false)
            } else {
                Err(format!("{} may not be disrupted", pod.key))
            };
        }
        let pdb = slot.pdb.as_ref().and_then(|key| cluster.pdbs.get(key));
        let pdb = pdb.filter(|pdb| pdb.charges(pod) && manner == Manner::Evict);
        let is_spent = |allowed: u32, key: &Key| allowed as usize <= self.pdbs.unseen(key, now);
        if pdb.is_some_and(|pdb| pdb.disruptions_allowed.is_some_and(|allowed| is_spent(allowed, &pdb.key))) {
            return Ok(false);
        }
        let to = slot.to.clone();
        if !peers.seating().is_sound(slot) {
            let is_repaired = repair(view, peers.fleet, peers.bookings, id);
            return if is_repaired { Ok(false) } else { Err(format!("{} has lost its room on {to}", pod.key)) };
        }
        if !peers.steering.prepare(view, peers.fleet, &to) || !self.ensure_recorded(peers, step_id, step, pod) {
            return Ok(false);
        }
        if manner == Manner::Evict {
            pdb.iter().for_each(|pdb| self.pdbs.ask(&pdb.key, now));
            self.count_eviction(peers, &step.pool, pod);
            peers.out.send(Purpose::Move(id, pdb.map(|pdb| pdb.key.clone())), Action::Evict(Target::pod(pod)));
        } else {
            let Some(surge) = self.surges.propose(view, pod, id, step_id, step) else { return Ok(false) };
            if !make_way(peers, id, pod).inspect_err(|why| self.fail_surge(peers, steps, &surge, why)).unwrap_or(false)
            {
                return Ok(false);
            }
            self.surges.begin(peers.out, surge);
        }
        steps.update(step_id, |step| {
            step.evicted += 1;
            step.departed.insert(pod.uid.clone());
        });
        peers.bookings.update(id, |slot| {
            (slot.pod, slot.stage, slot.since, slot.aimed) = (pod.clone(), Stage::Open, now, false);
        });
        Ok(true)
    }

    /// Back to `Booked`, if the eviction did not go through.
    pub fn finish_eviction(
        &mut self,
        peers: &mut Peers,
        steps: &mut Steps,
        id: SlotId,
        pdb: Option<Key>,
        outcome: &Outcome,
    ) -> Option<Setback> {
        let (view, now) = (peers.view, peers.view.now());
        pdb.into_iter().for_each(|pdb| self.pdbs.answer(pdb, now));
        let slot = peers.bookings.get(id)?.clone();
        let (step, pod) = (slot.step()?, &slot.pod);
        let is_running = view.cluster().pod(&pod.key).is_some_and(|known| known.uid == pod.uid && known.is_active());
        let Some(why) = outcome.fault().filter(|_| is_running) else {
            self.ledger.confirm(&pod.key);
            steps.renew(step, now);
            steps.get(step).inspect(|step| report_eviction(peers.out, &step.pool, &pod.key, Some(step.reason)));
            if pod.owner.is_none() {
                peers.bookings.remove(id);
            }
            return None;
        };
        steps.recall(step, pod);
        self.doubt_eviction(peers, pod, matches!(outcome, Outcome::Failed(_)));
        peers.bookings.update(id, |slot| {
            slot.stage = Stage::Booked;
            slot.retry.fail(now, RETRY);
        });
        // Any pod that took the slot meanwhile was not this one's replacement.
        if let Stage::Pending(key) = &slot.stage {
            peers.pending.track(view, key, peers.bookings.id_for(key).is_some());
        }
        if steps.get(step).is_none() {
            peers.bookings.remove(id);
        }
        let is_refused = matches!(outcome, Outcome::Refused(_));
        is_refused.then(|| Setback::Undo(step, format!("the eviction of {} was refused: {why}", pod.key)))
    }

    /// Answers the webhook for a pod that may be the replacement of an `Open` slot's.
    pub fn aim(&mut self, peers: &mut Peers, steps: &mut Steps, pod: &Pod) -> Result<Option<Aim>, Setback> {
        let open = peers.bookings.open_to(pod).filter(|(_, slot)| !slot.aimed);
        let Some((id, _)) = open.min_by_key(|(_, slot)| unlikeness(peers.view, slot, pod)) else { return Ok(None) };
        peers.steering.note_webhook_call(peers.view);
        peers.bookings.update(id, |slot| slot.aimed = true);
        let is_usable = fit(peers, steps, id, pod)?;
        let Some(slot) = peers.bookings.get(id) else { return Ok(None) };
        let ignores_released = self.surges.is_running(&slot.pod.key);
        if !is_usable {
            return Ok(Some(Aim { ignores_released, ..Aim::default() }));
        }
        let aim = peers.steering.aim(peers.view, peers.seating(), &slot.pod, pod, &slot.to);
        peers.bookings.update(id, |slot| slot.gated = aim.as_ref().is_some_and(|aim| aim.gate));
        Ok(aim.map(|aim| Aim { ignores_released, ..aim }))
    }

    /// `Open` to `Pending`: takes a new pod for a replacement. Pods appear in about the order of their admission.
    pub fn pair(&mut self, peers: &mut Peers, steps: &mut Steps, pod: &Pod) -> Option<Setback> {
        let rank = |slot: &Slot| (slot.pod.key != pod.key, !slot.aimed, unlikeness(peers.view, slot, pod));
        let (id, slot) = peers.bookings.open_to(pod).min_by_key(|(_, slot)| rank(slot))?;
        // A later webhook may have enlarged it, or Tenon's may not have been asked.
        let is_larger = !pod.shape.requests.fits(&peers.bookings.needs(peers.view, &slot.pod));
        let setback = is_larger.then(|| fit(peers, steps, id, pod).err()).flatten();
        peers
            .bookings
            .update(id, |slot| (slot.stage, slot.since) = (Stage::Pending(pod.key.clone()), peers.view.now()));
        self.surges.pair(id, &pod.key);
        setback
    }

    /// `Pending` back to `Open`: the replacement is being deleted, since its gate cannot be lifted.
    pub fn unpair(peers: &mut Peers, replacement: &Key) {
        if let Some((id, _)) = peers.bookings.awaiting(replacement) {
            peers.bookings.update(id, |slot| {
                (slot.stage, slot.since, slot.aimed, slot.gated) = (Stage::Open, peers.view.now(), false, false);
            });
        }
    }

    /// Follows a change of the pod that a slot is for. Returns whether a plan had foreseen it.
    pub fn follow(peers: &mut Peers, steps: &mut Steps, key: &Key, pod: Option<&Pod>) -> bool {
        let Some((id, slot)) = peers.bookings.id_for(key).zip(peers.bookings.slot_for(key)) else { return false };
        steps.wake();
        match (&slot.stage, pod.filter(|pod| pod.is_active())) {
            (Stage::Open, _) => peers.bookings.update(id, |slot| slot.since = peers.view.now()),
            (_, None) => {
                peers.bookings.remove(id);
                return false;
            }
            (Stage::Pending(_), Some(pod)) => land(peers, id, pod),
            (Stage::Landed(_), Some(pod)) if pod.ready => drop(peers.bookings.remove(id)),
            _ => {}
        }
        true
    }

    /// How each evicted pod's return stands. Where one has landed elsewhere than planned, the steps with pods whose
    /// place depends on its are checked again.
    pub fn review(&mut self, peers: &mut Peers, steps: &mut Steps) -> Vec<(SlotId, Standing)> {
        let (view, mut standings, mut misses) = (peers.view, Vec::new(), Vec::new());
        for (id, slot) in peers.bookings.evicted() {
            slot.pdb.iter().for_each(|pdb| self.pdbs.keep_in_use(pdb, view.now()));
            standings.push((id, self.returns.standing(view, slot)));
            let landed = view.cluster().pod(slot.followed()).filter(|_| matches!(slot.stage, Stage::Landed(_)));
            let host = landed.and_then(|pod| view.host_of(pod)).filter(|host| *host != slot.to);
            misses.extend(host.map(|host| (id, slot.pod.clone(), host)));
        }
        for (id, landed, host) in misses {
            peers.bookings.update(id, |slot| slot.to = host);
            let depends =
                |step| peers.bookings.unevicted(step).any(|(_, it)| order::depends_on(view, &it.pod, &landed));
            let sources = steps.running().filter(|(id, _)| depends(*id)).map(|(_, step)| step.source.clone());
            sources.collect::<Vec<_>>().iter().for_each(|source| steps.doubt(source));
        }
        self.returns.begin_review();
        standings
    }

    /// Waits for a pod that is late, and gives up one that is overdue.
    pub fn judge(&mut self, peers: &mut Peers, steps: &mut Steps, id: SlotId, standing: Standing) -> Option<Setback> {
        let (view, now) = (peers.view, peers.view.now());
        let slot = peers.bookings.get(id).filter(|_| standing != Standing::InTime)?.clone();
        let (key, pool) = (slot.followed(), slot.step().and_then(|id| steps.get(id)).map(|step| step.pool.clone()));
        match standing {
            Standing::InTime => {}
            Standing::HeldUp => peers.bookings.update(id, |slot| slot.since = now),
            Standing::Late => self.returns.wait_for(peers.out, &slot, &pool?),
            Standing::Overdue => {
                if let Some(surge) = self.surges.unreplaced(view, key).filter(|_| slot.stage == Stage::Open) {
                    let why = format!("no replacement was made beside {key}, as when a ResourceQuota is full");
                    return self.follow_surge(peers, steps, (surge, Progress::Impossible(why)));
                }
                peers.bookings.give_up(view, peers.pending, id);
                let after = format!("{} minutes after it was moved", slot.since.duration_until(now).as_mins());
                match pool {
                    _ if slot.stage == Stage::Open => steps.update(slot.step()?, |step| step.lapsed += 1),
                    _ if is_unschedulable(view, &slot) => {
                        return Some(Setback::Undo(slot.step()?, format!("no node takes the replacement {key}")));
                    }
                    Some(pool) => {
                        return Some(Setback::Unready(pool, key.clone(), format!("{key} is not ready {after}")));
                    }
                    None => peers.out.warn("NotReady", about_pod(key), after),
                }
            }
        }
        None
    }

    pub fn tend_surge(&mut self, peers: &mut Peers, steps: &mut Steps, pod: &Key) -> Option<Setback> {
        let progress = self.surges.tend(peers.view, peers.out, peers.bookings, steps, pod)?;
        self.follow_surge(peers, steps, progress)
    }

    pub fn finish_surge_write(
        &mut self,
        peers: &mut Peers,
        steps: &mut Steps,
        pod: &Key,
        write: SurgeWrite,
        outcome: &Outcome,
    ) -> Option<Setback> {
        let progress = self.surges.finish(peers.view, peers.out, pod, write, outcome)?;
        self.follow_surge(peers, steps, progress)
    }

    /// If a surge is impossible and the node must go, the pod is `Booked` again and takes its turn to be evicted.
    fn follow_surge(
        &mut self,
        peers: &mut Peers,
        steps: &mut Steps,
        (surge, progress): (Surge, Progress),
    ) -> Option<Setback> {
        let (pod, now) = (&surge.old, peers.view.now());
        let undone = match progress {
            Progress::Evicting => {
                self.count_eviction(peers, &surge.pool, pod);
                return None;
            }
            Progress::Evicted => {
                self.ledger.confirm(&pod.key);
                report_eviction(peers.out, &surge.pool, &pod.key, Some(surge.reason));
                steps.renew(surge.step, now);
                return None;
            }
            Progress::NotEvicted { may_have_happened, refusal } => {
                self.doubt_eviction(peers, pod, may_have_happened);
                Some(refusal?)
            }
            Progress::CalledOff(why) => Some(why),
            Progress::Impossible(why) => {
                self.fail_surge(peers, steps, &surge, &why);
                steps.get(surge.step).is_none_or(Step::is_for_saving).then_some(why)
            }
        };
        self.surges.hand_back(&pod.key);
        peers.out.wake_at(now);
        if undone.is_some() {
            peers.bookings.remove(surge.slot);
        } else {
            peers.bookings.update(surge.slot, |slot| slot.stage = Stage::Booked);
            steps.recall(surge.step, pod);
        }
        undone.map(|why| Setback::Undo(surge.step, why))
    }

    fn fail_surge(&mut self, peers: &mut Peers, steps: &mut Steps, surge: &Surge, why: &str) {
        self.surges.note_failure(peers.out, surge, why, peers.view.now());
        // A PodDisruptionBudget may have allowed the move only with a surge.
        steps.update(surge.step, |step| step.doubted = true);
        if surge.reason.saves_money() {
            steps.drop_plan(peers);
        }
    }

    /// Writes the step's launches and remaining moves into its pool's state.
    pub fn record(&mut self, bookings: &Bookings, id: StepId, step: &Step) {
        let due = self.due(bookings, id).map(|it| ((it.pod.key.to_string(), it.to.0.clone()), workload_id(&it.pod)));
        let (moves, workloads) = due.unzip();
        let launches = step.launches.iter().map(|launch| launch.0.clone()).collect();
        let ceilings = step.ceilings.iter().map(|ceiling| ceiling.0).collect();
        let record = StepRecord {
            node: step.node.clone(),
            relief: step.is_relief,
            price: step.price.0,
            launches,
            ceilings,
            moves,
            workloads,
        };
        self.ledger.set_record(&step.pool, &step.source, Some(record));
    }

    /// Has the step's record name the pod. Returns whether the stored one does, so that the pod may be evicted.
    fn ensure_recorded(&mut self, peers: &Peers, id: StepId, step: &Step, pod: &Pod) -> bool {
        let name = pod.key.to_string();
        let names = |record: &Arc<StepRecord>| record.moves.iter().any(|(known, _)| *known == name);
        let is_entered = self.ledger.record(&step.pool, &step.source).is_some_and(names);
        if !is_entered {
            self.record(peers.bookings, id, step);
        }
        is_entered && peers.store.record(&step.pool, &step.source).is_some_and(names)
    }

    fn count_eviction(&mut self, peers: &mut Peers, pool: &PoolName, pod: &Pod) {
        peers.turns.note_eviction(peers.view, pod);
        self.ledger.count(pool, pod, peers.view.now());
    }

    fn doubt_eviction(&mut self, peers: &mut Peers, pod: &Pod, may_have_happened: bool) {
        peers.turns.note_refusal(pod, may_have_happened, peers.view.now());
        self.ledger.doubt(&pod.key, may_have_happened, peers.view.now());
    }

    /// The step's slots whose pods have yet to be evicted.
    pub fn due<'a>(&'a self, bookings: &'a Bookings, step: StepId) -> impl Iterator<Item = &'a Slot> {
        bookings.of_step(step).filter(|slot| !slot.is_evicted() || self.surges.is_due(&slot.pod.key))
    }

    /// How many of the pool's pods may be asked to leave now.
    pub fn allowed(&self, view: &View, bookings: &Bookings, pool: &PoolName) -> usize {
        if self.returns.holds(pool) {
            return 0;
        }
        let (now, rate) = (view.now(), self.ledger.rate(view, pool));
        let airborne = bookings.evicted().filter(|(_, slot)| slot.is_airborne() && !is_delayed(slot, now)).count();
        rate.saturating_sub(self.ledger.evicted_last_minute(pool, now) + self.surges.count_due(pool))
            .min(MOST_AIRBORNE.saturating_sub(airborne))
            .min(MOST_UNREADY.max(rate / 4).saturating_sub(bookings.evicted().count()))
    }
}

/// `Pending` to `Landed`, once the replacement has a node.
fn land(peers: &mut Peers, id: SlotId, pod: &Pod) {
    let Some((host, slot)) = peers.view.host_of(pod).zip(peers.bookings.get(id).cloned()) else { return };
    let Slot { to: mut planned, pod: old, gated, .. } = slot;
    // Where siblings are interchangeable, taking another's slot is no miss: the workload ends up as planned.
    let is_twin = |slot: &Slot| slot.is_airborne() && slot.pod.shape == old.shape && could_replace(&old, &slot.pod);
    let twin = peers.bookings.inbound(&host).find(|(_, slot)| is_twin(slot)).map(|(id, _)| id);
    if let Some(twin) = twin.filter(|_| planned != host) {
        peers.bookings.update(twin, |slot| {
            std::mem::swap(&mut slot.to, &mut planned);
            slot.is_joined = false;
        });
    }
    peers.bookings.update(id, |slot| (slot.stage, slot.since) = (Stage::Landed(pod.key.clone()), peers.view.now()));
    // A pod that was not ready before says nothing about the move.
    if pod.ready || !old.ready {
        peers.bookings.remove(id);
    }
    peers.steering.count_landing(peers.view, peers.out, gated, planned == host);
    peers.out.count(Fact::Landed { as_planned: planned == host });
    if planned != host {
        relieve(peers.view, peers.fleet, peers.bookings, &host, &planned);
    }
}

/// Mends the slot for the replacement as it has turned out. Returns whether to send it there.
fn fit(peers: &mut Peers, steps: &mut Steps, id: SlotId, pod: &Pod) -> Result<bool, Setback> {
    let Some(Slot { pod: old, to, holder, .. }) = peers.bookings.get(id).cloned() else { return Ok(false) };
    let is_larger = peers.bookings.learn_size(peers.view, &old, pod, peers.view.now());
    if is_larger {
        // The later steps were planned without that.
        steps.doubt_all();
    }
    if is_sound(peers.view, peers.fleet, peers.bookings, id) || repair(peers.view, peers.fleet, peers.bookings, id) {
        return Ok(true);
    }
    if !is_larger {
        // The room may only be promised to pods that have not moved yet.
        return Ok(peers.bookings.get(id).is_some_and(|slot| !peers.seating().is_crowded(slot)));
    }
    steps.drop_plan(peers);
    peers.bookings.remove(id);
    let Holder::Step(step) = holder else { return Ok(false) };
    Err(Setback::Undo(step, format!("the replacement for {} is larger than its room on {to}", old.key)))
}

/// Plans count on the old pod being gone. The webhook hides it from the replacement's spread, but without the
/// webhook, or by its anti-affinity, it may turn the replacement away. Returns whether the slot can be used now.
fn make_way(peers: &mut Peers, id: SlotId, pod: &Pod) -> Result<bool, String> {
    let Some(to) = peers.bookings.get(id).map(|slot| slot.to.clone()) else { return Ok(false) };
    if (pod.shape.spreads.is_empty() || peers.steering.reaches(peers.view, pod))
        && pod.shape.anti_affinity.iter().all(|term| &*term.topology_key == keys::HOSTNAME)
    {
        return Ok(true);
    }
    let replay = Replay::new(peers.view.cluster());
    let takes = |id: &MachineId| replay.verdict(pod, &peers.view.name_of(id)).is_ok();
    let found = [to.clone()].into_iter().chain(peers.seating().anywhere(pod)).find(takes);
    let other = found.ok_or_else(|| format!("no node takes a replacement for {} while it runs", pod.key))?;
    if other != to {
        peers.bookings.update(id, |slot| slot.to = other.clone());
        relieve(peers.view, peers.fleet, peers.bookings, &other, &to);
    }
    Ok(peers.steering.prepare(peers.view, peers.fleet, &other))
}

/// Orders the slots that a pod could fill, the likeliest first. An eviction that has not shown yet may be refused.
fn unlikeness(view: &View, slot: &Slot, pod: &Pod) -> impl Ord + use<> {
    let is_there = |known: &Arc<Pod>| known.uid == slot.pod.uid && known.is_active() && known.owner.is_some();
    let is_unconfirmed = view.cluster().pod(&slot.pod.key).is_some_and(is_there);
    (slot.pod.key != pod.key, slot.pod.shape != pod.shape, slot.pod.labels != pod.labels, is_unconfirmed)
}
