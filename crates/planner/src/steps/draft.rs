//! The steps that have been replayed, and how they are written out.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use tenon_model::{Change, Drain, Money, Move, Name, Pod, Step, keys};

use super::Stage;
use super::replay::Obstacle;
use crate::problem::{HostId, Movable, Problem};
use crate::search::{Bin, Status};

/// How much dearer than planned a launch may turn out: when pods are waiting for it, and at most otherwise.
pub const PROVISIONING_LEEWAY: f64 = 1.0;
pub(super) const CONSOLIDATION_LEEWAY: f64 = 0.25;

/// Steps that have been replayed.
pub struct Draft<'p> {
    pub problem: &'p Problem<'p>,
    /// The bins, with the pods that the stages really bring them.
    pub bins: Vec<Bin>,
    pub stages: Vec<Stage<'p>>,
    /// The drains that could not be made.
    pub obstacles: BTreeMap<HostId, Obstacle>,
}

impl<'p> Draft<'p> {
    pub(super) fn new(
        problem: &'p Problem<'p>,
        bins: Vec<Bin>,
        stages: Vec<Stage<'p>>,
        obstacles: BTreeMap<HostId, Obstacle>,
    ) -> Self {
        let mut draft = Self { problem, bins, stages, obstacles };
        draft.settle_quotas();
        draft.charge_surcharges();
        if !problem.request.steering {
            draft.stop_at_best();
        }
        draft.bins.iter_mut().for_each(|bin| bin.pods.clear());
        for &(movable, bin) in draft.stages.iter().flat_map(|stage| &stage.moves) {
            draft.bins[bin].pods.push(movable.class);
        }
        draft
    }

    /// How pressing the replacements are that its steps make, and what they take off the objective.
    pub fn gain(&self) -> (i64, Money) {
        let retired = self.drained().map(|host| self.problem.hosts[host].overdue).sum();
        (retired, self.stages.iter().map(|stage| self.gain_of(stage)).sum())
    }

    pub fn drained(&self) -> impl Iterator<Item = HostId> {
        self.stages.iter().filter_map(|stage| stage.source)
    }

    /// The bins as the last step leaves them.
    pub fn end_state(&self) -> Vec<Bin> {
        let mut bins = self.bins.clone();
        bins.iter_mut().filter(|bin| bin.status == Status::Drained).for_each(|bin| bin.status = Status::Kept);
        self.drained().for_each(|host| bins[host].status = Status::Drained);
        bins
    }

    /// How many homeless pods get a place.
    pub fn housed(&self) -> usize {
        self.stages.iter().filter(|stage| stage.source.is_none()).map(|stage| stage.moves.len()).sum()
    }

    /// The homeless pods that get none.
    pub fn unhoused(&self) -> impl Iterator<Item = &'p Movable<'p>> {
        let provisioning = self.stages.iter().filter(|stage| stage.source.is_none());
        let housed: FxHashSet<*const Pod> =
            provisioning.flat_map(|stage| &stage.moves).map(|(movable, _)| std::ptr::from_ref(movable.pod)).collect();
        self.problem.homeless.iter().filter(move |movable| !housed.contains(&std::ptr::from_ref(movable.pod)))
    }

    /// The steps and changes of the plan.
    pub fn write(&self) -> (Vec<Step>, Vec<Change>) {
        let (changes, accounts) = self.accounts();
        let names = self.names();
        let step = |((stage, after), &change): ((&Stage, Vec<usize>), &usize)| {
            let leeway = match stage.source {
                None => PROVISIONING_LEEWAY,
                Some(_) if self.retires(stage) => CONSOLIDATION_LEEWAY,
                Some(_) => accounts[change].leeway(),
            };
            let launch = |&bin: &usize| self.launch(bin, names[bin].clone(), &self.options(bin, stage, Some(leeway)));
            let (real, room): (Vec<_>, Vec<_>) = stage.moves.iter().partition(|(it, _)| self.problem.is_real(it.class));
            let reserves: BTreeSet<&Name> = room.into_iter().map(|&(_, bin)| &names[bin]).collect();
            let moves = real.into_iter().map(|&(movable, bin): &(Movable, usize)| Move {
                pod: movable.pod.key.clone(),
                from: movable.pod.node.clone(),
                to: names[bin].clone(),
            });
            Step {
                change,
                wave: stage.wave,
                after,
                launches: stage.launches.iter().filter_map(launch).collect(),
                drain: stage.source.and_then(|host| self.drain(host)),
                is_relief: false,
                retirement: stage.source.and_then(|host| self.problem.hosts[host].retirement.clone()),
                moves: moves.collect(),
                reserves: reserves.into_iter().cloned().collect(),
            }
        };
        let steps = self.stages.iter().zip(self.dependencies()).zip(&changes).map(step).collect();
        (steps, accounts.into_iter().map(|account| account.change).collect())
    }

    /// Unsteered steps use whatever room there is, so the last ones may not repay the launch that they needed.
    fn stop_at_best(&mut self) {
        let (mut gain, mut best) = (Money::ZERO, (Money::ZERO, self.stages.partition_point(|s| s.source.is_none())));
        for (at, stage) in self.stages.iter().enumerate().skip(best.1) {
            gain += self.gain_of(stage);
            if gain > best.0 || self.retires(stage) {
                best = (gain, at + 1);
            }
        }
        let dropped = self.stages.drain(best.1..).filter_map(|stage| stage.source);
        self.obstacles.extend(dropped.map(|host| (host, Obstacle::NotWorthIt)));
    }

    /// The name of each bin. Launches are numbered in step order.
    pub fn names(&self) -> Vec<Name> {
        let (problem, cluster) = (self.problem, self.problem.cluster);
        let own = |bin: &Bin| problem.hosts[bin.host].machine().map(|machine| machine.name.clone()).unwrap_or_default();
        let mut names: Vec<Name> = self.bins.iter().map(own).collect();
        let fresh = (1..).map(|number| Name::from(format!("new-{number}")));
        let fresh = fresh.filter(|name| !cluster.nodes().contains_key(name) && !cluster.claims().contains_key(name));
        self.stages.iter().flat_map(|stage| &stage.launches).zip(fresh).for_each(|(&bin, name)| names[bin] = name);
        names
    }

    fn drain(&self, host: HostId) -> Option<Drain> {
        let (host, machine) = (&self.problem.hosts[host], self.problem.hosts[host].machine()?);
        Some(Drain {
            node: machine.name.clone(),
            pool: machine.pool?.name.clone(),
            instance_type: host.labels().well_known(keys::INSTANCE_TYPE).cloned(),
            reason: host.reason(),
            price: host.price,
        })
    }
}
