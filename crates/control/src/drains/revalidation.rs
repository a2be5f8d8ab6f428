//! Fits a step to the cluster as it is now, and asks the checker.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_check::{Fault, Replay, check_step, replay_unsteered};
use tenon_model::{Cluster, DisruptionRules, Drain, Launch, Move, Pod, Price, Taint, keys};

use super::Peers;
use super::moves::Moves;
use super::pace::Pace;
use super::projection::{Projection, Scope};
use super::steps::{Phase, Step, Steps};
use crate::bookings::repair::{is_sound, repair};
use crate::bookings::{Holder, Slot, Stage};
use crate::ids::{MachineId, SlotId, StepId, about_pod};

/// kube-scheduler breaks ties at random, so an unsteered step must work out this many times.
const UNSTEERED_REPLAYS: u64 = 3;
/// The drain of a node that must go is undone only so many times for a pod that comes back to it.
const MOST_RETURNS: u32 = 2;

/// Returns the launches that the step needs and that do not exist yet, or why it must not go on.
pub(super) fn revalidate(
    peers: &mut Peers,
    steps: &mut Steps,
    moves: &Moves,
    pace: &mut Pace,
    id: StepId,
) -> Result<Vec<Launch>, String> {
    let (view, mut step) = (peers.view, steps.get(id).ok_or("it is gone")?.clone());
    let is_new = step.phase == Phase::Queued;
    if step.phase == Phase::Evicting && !step.is_relief {
        step.departed.extend(returned_pods(peers, pace, &step)?.iter().map(|pod| pod.uid.clone()));
    }
    steps.update(id, |own| own.departed = step.departed.clone());
    let has_newcomers = !step.is_relief && book_newcomers(peers, steps, moves, id, &step)?;
    if (has_newcomers || is_new) && step.is_for_saving() {
        let all = steps.running().map(|(id, _)| id).chain(is_new.then_some(id));
        let due = all.flat_map(|id| moves.due(peers.bookings, id)).map(|slot| &*slot.pod);
        let own = peers.bookings.of_step(id).map(|slot| &*slot.pod);
        moves.ledger.excess(view, &step.pool, own, due).map_or(Ok(()), Err)?;
    }
    let booked: Vec<SlotId> = peers.bookings.unevicted(id).map(|(slot, _)| slot).collect();
    for &slot in &booked {
        if !is_sound(view, peers.fleet, peers.bookings, slot) {
            repair(view, peers.fleet, peers.bookings, slot);
        }
    }
    let Peers { pending, market, fleet, bookings, .. } = &*peers;
    let future = Projection { view, pending, market, fleet, bookings }.of(steps, moves, Scope::Check(id));
    let (request, catalog) = (peers.steering.request(view), peers.market.catalog_for(&future));
    let mut left = remainder(peers, id, &step)?;
    let mut verdict = check_step(&future, &catalog, &request, &left);
    if matches!(verdict, Err(Fault::Refused { .. })) {
        reseat_refused(peers, &future, &left, &booked);
        left = remainder(peers, id, &step)?;
        verdict = check_step(&future, &catalog, &request, &left);
    }
    verdict.map_err(|fault| fault.to_string())?;
    for seed in (0..UNSTEERED_REPLAYS).filter(|_| !request.steering) {
        let landings = replay_unsteered(&future, &catalog, &left, seed).map_err(|fault| fault.to_string())?;
        if let Some(lost) = landings.iter().find(|landing| landing.node.is_none()) {
            return Err(format!("left to itself, kube-scheduler might find no node for {}", lost.pod));
        }
    }
    let rules = DisruptionRules::new(&future, view.now());
    for slot in booked {
        peers.bookings.update(slot, |slot| {
            (slot.checked, slot.pdb) = (true, rules.pdbs_of(&slot.pod).first().map(|pdb| pdb.key.clone()));
        });
    }
    steps.update(id, |step| (step.doubted, step.checked_at) = (false, view.now()));
    Ok(left.launches)
}

/// A pod that tolerates the drain's taint may come to the source while that is drained, and would again if it were
/// evicted. It goes with the node where that does no harm, or where the node must go and other tries have failed.
fn returned_pods<'a>(peers: &mut Peers<'a>, pace: &mut Pace, step: &Step) -> Result<Vec<&'a Arc<Pod>>, String> {
    let (view, cluster, rules) = (peers.view, peers.view.cluster(), peers.view.rules());
    let has_returned = |pod: &&Arc<Pod>| {
        (pod.tolerates_drain() && pod.is_moved_by_drain() && !step.departed.contains(&pod.uid))
            && peers.bookings.slot_for(&pod.key).is_none_or(|slot| matches!(slot.stage, Stage::Landed(_)))
            && !cluster.is_protected(pod, step.reason, view.now())
            && !cluster.runs_to_completion(pod)
    };
    let returned: Vec<&Arc<Pod>> = cluster.pods_on(&step.node).filter(has_returned).collect();
    let must_go = !step.is_for_saving() && pace.failures(&step.pool, &step.source) >= MOST_RETURNS;
    let is_needed = |pod: &Pod| {
        !rules.pdbs_of(pod).is_empty() || !peers.turns.serving(view, pod).any(|sibling| sibling.node != pod.node)
    };
    if let Some(pod) = returned.iter().find(|pod| !must_go && is_needed(pod)) {
        if step.is_for_saving() {
            pace.spare(&step.pool, &step.source, view.now());
        }
        return Err(format!("{} tolerates {}, and came to the node", pod.key, keys::DISRUPTED));
    }
    for pod in &returned {
        let message = format!("it tolerates {}, and goes with its node", keys::DISRUPTED);
        peers.out.warn("NotMoved", about_pod(&pod.key), message);
    }
    Ok(returned)
}

/// Gives a slot to each pod that has come to the source since the plan was made. Returns whether any has.
fn book_newcomers(
    peers: &mut Peers,
    steps: &mut Steps,
    moves: &Moves,
    id: StepId,
    step: &Step,
) -> Result<bool, String> {
    let (view, cluster) = (peers.view, peers.view.cluster());
    let is_covered = |pod: &Pod| {
        let slot = peers.bookings.slot_for(&pod.key);
        slot.is_some_and(|slot| slot.step() == Some(id) || slot.stage == Stage::Open)
            || moves.surges.is_running(&pod.key)
            || steps.has_evicted(pod)
    };
    let mut newcomers: Vec<_> = view.pods_on(&step.source).filter(|pod| pod.needs_home() && !is_covered(pod)).collect();
    newcomers.sort_by_key(|pod| std::cmp::Reverse((pod.shape.requests.cpu, pod.shape.requests.memory)));
    for &pod in &newcomers {
        if cluster.is_protected(pod, step.reason, view.now()) && !step.overrules_pods(view) {
            return Err(format!("{} may not be disrupted", pod.key));
        }
        if cluster.runs_to_completion(pod) && step.is_for_saving() {
            return Err(format!("{} cannot resume its work", pod.key));
        }
        // A pod that has been evicted already was most likely meant for one of the step's launches.
        let (seating, requests) = (peers.seating(), peers.bookings.needs(view, pod));
        let awaits = |to: &&MachineId| requests.fits(&peers.bookings.room(view, to).unbooked) && seating.suits(to, pod);
        let to = (step.launches.iter().filter(|_| !pod.is_active()).find(awaits).cloned())
            .or_else(|| seating.best_near(pod, &step.source))
            .or_else(|| seating.anywhere(pod).next())
            .ok_or_else(|| format!("no node has room for {}", pod.key))?;
        // A StatefulSet's pod that is stopping, as when an earlier run evicted it, needs its room until it is back.
        let stage = if pod.is_active() || step.phase == Phase::Queued { Stage::Booked } else { Stage::Open };
        if stage == Stage::Open {
            steps.update(id, |step| step.departed.extend([pod.uid.clone()]));
        }
        peers.bookings.add(Slot::new(pod.clone(), to, Holder::Step(id), stage, view.now()));
    }
    Ok(!newcomers.is_empty())
}

/// What is left of the step, as the checker takes it.
fn remainder(peers: &Peers, id: StepId, step: &Step) -> Result<tenon_model::Step, String> {
    let node = peers.view.node(&step.source).ok_or("it is gone")?;
    let slots = || peers.bookings.unevicted(id).map(|(_, slot)| slot);
    let destinations: BTreeSet<&MachineId> = slots().map(|slot| &slot.to).chain(&step.reserves).collect();
    let to_move = |slot: &Slot| Move {
        pod: slot.pod.key.clone(),
        from: Some(node.name.clone()),
        to: peers.view.name_of(&slot.to),
    };
    let drain = Drain {
        node: node.name.clone(),
        pool: step.pool.0.clone(),
        instance_type: node.labels.get(keys::INSTANCE_TYPE).cloned(),
        reason: step.reason,
        price: Price::default(),
    };
    Ok(tenon_model::Step {
        launches: destinations.into_iter().filter_map(|to| peers.fleet.planned(to)).cloned().collect(),
        drain: Some(drain),
        is_relief: step.is_relief,
        moves: slots().map(to_move).collect(),
        ..Default::default()
    })
}

/// Plays the step, and sends each pod that its destination refuses to the best machine that takes it.
fn reseat_refused(peers: &mut Peers, future: &Cluster, step: &tenon_model::Step, booked: &[SlotId]) {
    let (view, mut replay) = (peers.view, Replay::new(future));
    for launch in &step.launches {
        if let Some(template) = launch.template(&launch.choice, future, peers.market.catalog()) {
            replay.launch(template.node(&launch.name));
        }
    }
    let Some(source) = step.drain.as_ref().map(|drain| &drain.node) else { return };
    replay.taint(source, Taint::disrupted());
    for (&slot, planned) in booked.iter().zip(&step.moves) {
        let Some(pod) = future.pod(&planned.pod) else { continue };
        replay.evict(&pod.key, source);
        let mut to = planned.to.clone();
        if replay.verdict(pod, &to).is_err() {
            let Some(other) = peers.seating().anywhere(pod).find(|id| replay.verdict(pod, &view.name_of(id)).is_ok())
            else {
                return;
            };
            peers.bookings.redirect(slot, &other);
            to = view.name_of(&other);
        }
        replay.bind(&pod.key, &to);
    }
}
