//! Fits a step to the cluster as it is now, and asks the checker.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_check::{Fault, Replay, check_step, replay_unsteered};
use tenon_model::{
    Cluster, DisruptionReason, DisruptionRules, Drain, Kind, Launch, Move, Name, Pod, Price, Taint, keys,
};

use crate::Controller;
use crate::projection::Purpose;
use crate::slots::{Holder, Slot, SlotId, Stage, StepId};
use crate::steps::Phase;

/// kube-scheduler breaks ties at random, so an unsteered step must work out this many times.
const UNSTEERED_REPLAYS: u64 = 3;
/// The drain of a node that must go is undone only so many times for a pod that comes back to it.
const MOST_RETURNS: u32 = 2;

impl Controller {
    /// Returns the launches that the step needs and that do not exist yet, or why it must not go on.
    pub(crate) fn revalidate(&mut self, id: StepId) -> Result<Vec<Launch>, String> {
        let is_new = self.steps.get(id).is_some_and(|step| step.phase == Phase::Queued);
        self.leave_returned_pods(id)?;
        if (self.cover_source(id, is_new)? || is_new)
            && let Some(why) = self.excess_moves(id)
        {
            return Err(why);
        }
        for slot in self.booked(id) {
            if !self.is_slot_sound(slot) {
                self.repair(slot);
            }
        }
        let (mut future, request) = (self.project(Purpose::Check(id)), self.request());
        self.rule_out_failed_surges(&mut future);
        let (mut step, catalog) = (self.spell_out(id)?, self.catalog_for(&future));
        let mut verdict = check_step(&future, &catalog, &request, &step);
        if matches!(verdict, Err(Fault::Refused { .. })) {
            self.mend(id, &future, &step);
            step = self.spell_out(id)?;
            verdict = check_step(&future, &catalog, &request, &step);
        }
        verdict.map_err(|fault| fault.to_string())?;
        for seed in (0..UNSTEERED_REPLAYS).filter(|_| !request.steering) {
            let landings = replay_unsteered(&future, &catalog, &step, seed).map_err(|fault| fault.to_string())?;
            if let Some(lost) = landings.iter().find(|landing| landing.node.is_none()) {
                return Err(format!("left to itself, kube-scheduler might find no node for {}", lost.pod));
            }
        }
        let rules = DisruptionRules::new(&future, self.now);
        for slot in self.booked(id) {
            self.slots.update(slot, |slot| {
                (slot.checked, slot.pdb) = (true, rules.pdbs_of(&slot.pod).first().map(|pdb| pdb.key.clone()));
            });
        }
        self.steps.update(id, |step| (step.doubted, step.checked_at) = (false, self.now));
        Ok(step.launches)
    }

    fn booked(&self, step: StepId) -> Vec<SlotId> {
        self.slots.held_by(Holder::Step(step)).filter(|(_, slot)| !slot.is_evicted()).map(|(id, _)| id).collect()
    }

    /// A pod that tolerates the drain's taint may come to the source while that is drained, and would again if it were
    /// evicted. It goes with the node where that does no harm, or where the node must go and other tries have failed.
    fn leave_returned_pods(&mut self, id: StepId) -> Result<(), String> {
        let Some(step) = self.steps.get(id).filter(|step| step.phase == Phase::Evicting) else { return Ok(()) };
        let (rules, now) = (DisruptionRules::new(&self.cluster, self.now), self.now);
        let has_returned = |pod: &&Arc<Pod>| {
            let slot = self.slots.of_pod(&pod.key).and_then(|slot| self.slots.get(slot));
            (pod.tolerates_drain() && pod.is_moved_by_drain() && !step.departed.contains(&pod.uid))
                && slot.is_none_or(|slot| matches!(slot.stage, Stage::Landed(_)))
                && !self.cluster.is_protected(pod, step.reason, now)
                && !self.cluster.runs_to_completion(pod)
        };
        let returned: Vec<Arc<Pod>> = self.cluster.pods_on(&step.node).filter(has_returned).cloned().collect();
        let tries = self.paces.get(&step.pool).and_then(|pace| pace.state.avoided.get(&step.source));
        let must_go = step.reason == DisruptionReason::Drifted && tries.is_some_and(|it| it.failures >= MOST_RETURNS);
        let is_needed = |pod: &&Arc<Pod>| {
            !rules.pdbs_of(pod).is_empty() || !self.siblings.serving(pod, now).any(|sibling| sibling.node != pod.node)
        };
        if let Some(pod) = returned.iter().find(is_needed).filter(|_| !must_go) {
            let (pool, source) = (step.pool.clone(), step.source.clone());
            if step.reason != DisruptionReason::Drifted {
                self.pace(&pool).spare(&source, now);
            }
            return Err(format!("{} tolerates {}, and came to the node", pod.key, keys::DISRUPTED));
        }
        for pod in returned {
            let message = format!("it tolerates {}, and goes with its node", keys::DISRUPTED);
            self.out.warn("NotMoved", Some((Kind::Pod, pod.key.clone())), message);
            self.steps.update(id, |step| step.departed.extend([pod.uid.clone()]));
        }
        Ok(())
    }

    /// Gives a slot to each pod that has come to the source since the plan was made. Returns whether any has.
    fn cover_source(&mut self, id: StepId, is_new: bool) -> Result<bool, String> {
        let Some((source, reason)) = self.steps.get(id).map(|step| (step.source.clone(), step.reason)) else {
            return Ok(false);
        };
        let is_covered = |pod: &Pod| {
            let slot = self.slots.of_pod(&pod.key).and_then(|slot| self.slots.get(slot));
            slot.is_some_and(|slot| slot.holder == Holder::Step(id) || slot.stage == Stage::Open)
                || self.surges.is_running(&pod.key)
                || self.steps.has_evicted(pod)
        };
        let pods = self.cluster.pods_on(&self.name_of(&source)).filter(|pod| pod.needs_home() && !is_covered(pod));
        let mut newcomers: Vec<Arc<Pod>> = pods.cloned().collect();
        newcomers.sort_by_key(|pod| std::cmp::Reverse((pod.shape.requests.cpu, pod.shape.requests.memory)));
        let has_newcomers = !newcomers.is_empty();
        for pod in newcomers {
            if self.cluster.is_protected(&pod, reason, self.now) && !self.overrules_pods(id) {
                return Err(format!("{} may not be disrupted", pod.key));
            }
            if self.cluster.runs_to_completion(&pod) && reason != DisruptionReason::Drifted {
                return Err(format!("{} cannot resume its work", pod.key));
            }
            let to = self
                .launch_awaiting(id, &pod)
                .or_else(|| self.find_room(&pod, &source))
                .or_else(|| self.rooms_anywhere(&pod).into_iter().next());
            let to = to.ok_or_else(|| format!("no node has room for {}", pod.key))?;
            // A StatefulSet's pod that is stopping, as when an earlier run evicted it, needs its room until it is back.
            let stage = if pod.is_active() || is_new { Stage::Booked } else { Stage::Open };
            if stage == Stage::Open {
                self.steps.update(id, |step| step.departed.extend([pod.uid.clone()]));
            }
            self.slots.add(Slot::new(pod, to, Holder::Step(id), stage, self.now));
        }
        Ok(has_newcomers)
    }

    /// The step's launch that was most likely meant for a pod that has been evicted already.
    fn launch_awaiting(&mut self, id: StepId, pod: &Pod) -> Option<Name> {
        let (launches, requests) = (self.steps.get(id).filter(|_| !pod.is_active())?.launches.clone(), self.needs(pod));
        launches.into_iter().find(|to| requests.fits(&self.room(to).unbooked) && self.suits(to, pod))
    }

    /// What is left of the step, as the checker takes it.
    fn spell_out(&self, id: StepId) -> Result<tenon_model::Step, String> {
        let (own, node) =
            self.steps.get(id).and_then(|own| Some((own, self.node_of(&own.source)?))).ok_or("it is gone")?;
        let slots = || self.slots.held_by(Holder::Step(id)).map(|(_, slot)| slot).filter(|slot| !slot.is_evicted());
        let destinations: BTreeSet<&Name> = slots().map(|slot| &slot.to).chain(&own.reserves).collect();
        let to_move =
            |slot: &Slot| Move { pod: slot.pod.key.clone(), from: Some(node.name.clone()), to: self.name_of(&slot.to) };
        let drain = Drain {
            node: node.name.clone(),
            pool: own.pool.clone(),
            instance_type: node.labels.get(keys::INSTANCE_TYPE).cloned(),
            reason: own.reason,
            price: Price::default(),
        };
        Ok(tenon_model::Step {
            launches: destinations.into_iter().filter_map(|to| self.steps.launches.get(to)).cloned().collect(),
            drain: Some(drain),
            moves: slots().map(to_move).collect(),
            ..Default::default()
        })
    }

    /// Plays the step, and sends each pod that its destination refuses to the best machine that takes it.
    fn mend(&mut self, id: StepId, future: &Cluster, step: &tenon_model::Step) {
        let mut replay = Replay::new(future);
        for launch in &step.launches {
            if let Some(template) = launch.template(&launch.choice, future, &self.catalog) {
                replay.launch(template.node(&launch.name));
            }
        }
        let Some(source) = step.drain.as_ref().map(|drain| &drain.node) else { return };
        replay.taint(source, Taint::disrupted());
        for (slot, planned) in self.booked(id).into_iter().zip(&step.moves) {
            let Some(pod) = future.pod(&planned.pod) else { continue };
            replay.evict(&pod.key, source);
            let mut to = planned.to.clone();
            if replay.verdict(pod, &to).is_err() {
                let mut candidates = self.rooms_anywhere(pod).into_iter();
                let Some(other) = candidates.find(|id| replay.verdict(pod, &self.name_of(id)).is_ok()) else { return };
                self.redirect(slot, &other);
                to = self.name_of(&other);
            }
            replay.bind(&pod.key, &to);
        }
    }
}
