//! Tries to drain each machine that stays, and so learns why it does.

use std::collections::BTreeSet;

use tenon_model::Money;

use super::Status;
use super::constraints::Relaxations;
use super::fill::Style;
use super::state::State;
use crate::problem::{ClassId, HostId};

/// How many of the nodes with most slack a first try may use.
const ROOMIEST: usize = 12;

/// What came of trying to drain a machine.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// A pod of this class found no place.
    Stranded(ClassId),
    /// Its pods found places only by breaking a rule between pods.
    BreaksTopology,
    /// Its pods found places, which would save this much an hour, or cost if negative.
    Saves(Money),
    /// It would save this much, and be worth it, but for a workload that it gathers.
    Gathers(Money),
    /// It would save this much, and be worth it, but for the preferences of a pod of this class.
    BreaksPreference(ClassId, Money),
}

impl State<'_> {
    /// The verdict on each drainable or pinned machine that stays and takes no pod. One that may be drained, and turns
    /// out worth it, is.
    pub fn judge_machines(&mut self) -> Vec<(HostId, Verdict)> {
        let is_tried = |&host: &HostId| self.task.may_drain[host] || self.problem.hosts[host].is_pinned;
        self.judge(&Vec::from_iter((0..self.problem.machines).filter(is_tried)))
    }

    /// The same for these machines, in this order.
    pub fn judge(&mut self, hosts: &[HostId]) -> Vec<(HostId, Verdict)> {
        let open = self.by_slack();
        let mut verdicts = Vec::new();
        for &host in hosts {
            if self.bins[host].status == Status::Kept && self.bins[host].pods.is_empty() {
                verdicts.extend(self.verdict(host, &open).map(|verdict| (host, verdict)));
            }
        }
        verdicts
    }

    /// Whether a machine would be worth draining although it has taken pods, which would then restart again.
    pub fn is_worth_removing(&mut self, host: HostId, open: &[usize]) -> bool {
        let before = self.score;
        let settings = self.problem.hosts[host].pool.map(|pool| &self.problem.pools[pool].settings);
        let taken = self.bins[host].pods.iter().filter(|&&class| self.problem.is_real(class)).count();
        let restarts = settings.map_or(Money::ZERO, |it| it.hourly(it.eviction_cost.times(taken as f64)));
        let is_worth_it = self.try_drain(host, open, false).is_ok() && self.score.cost + restarts < before.cost;
        self.undo_to(0);
        is_worth_it
    }

    /// `None` if the machine is drained.
    fn verdict(&mut self, host: HostId, open: &[usize]) -> Option<Verdict> {
        let (problem, before, gathered) = (self.problem, self.score, self.gathering_cost(host));
        let (own, may_drain) = (&problem.hosts[host], self.task.may_drain[host]);
        let classes = || own.movables.iter().map(|movable| movable.class);
        let has_ties = |class: ClassId| {
            problem.classes[class].workload.is_some() || problem.hard.affinities(class).next().is_some()
        };
        let saving = |state: &Self| before.cost - state.score.cost + own.hurdle;
        let mut verdict = Verdict::BreaksTopology;
        for relaxations in
            [Relaxations::default()].into_iter().chain(classes().any(has_ties).then_some(Relaxations::FULL))
        {
            self.relaxations = relaxations;
            let outcome = self.try_drain(host, open, false);
            self.relaxations = Relaxations::default();
            let price = self.gathering_cost(host) - gathered;
            verdict = match (outcome, verdict) {
                (Ok(()), _) if self.score < before && may_drain => {
                    self.commit();
                    return None;
                }
                (Ok(()), _) if may_drain && price > Money::ZERO && self.score.cost - price < before.cost => {
                    Verdict::Gathers(saving(self) + price)
                }
                // A machine that is only tried must be worth removing at that price too.
                (Ok(()), known) => {
                    let saving = saving(self) + if may_drain { price } else { Money::ZERO };
                    Verdict::Saves(if let Verdict::Saves(known) = known { known.max(saving) } else { saving })
                }
                (Err(_), Verdict::Saves(_)) => verdict,
                (Err(failure), _) => failure,
            };
            self.undo_to(0);
        }
        let with_preferences = classes().find(|&class| problem.classes[class].indifferent.is_some());
        if let Some(class) = with_preferences.filter(|_| may_drain && !matches!(verdict, Verdict::Gathers(_))) {
            self.relaxations = Relaxations::FULL;
            verdict = match (self.try_drain(host, open, true), verdict) {
                (Ok(()), _) if self.score.cost < before.cost || own.overdue > 0 => {
                    Verdict::BreaksPreference(class, saving(self))
                }
                (_, Verdict::Saves(_)) => verdict,
                (Ok(()), _) => Verdict::Saves(saving(self)),
                (Err(failure), _) => failure,
            };
            self.relaxations = Relaxations::default();
            self.undo_to(0);
        }
        Some(verdict)
    }

    /// Drains the machine and places its pods, which may be `indifferent` to their preferences.
    fn try_drain(&mut self, host: HostId, open: &[usize], indifferent: bool) -> Result<(), Verdict> {
        let (problem, style) = (self.problem, Style { retries: 0, backlog: 0.0, ..Style::STEADY });
        self.drain(host);
        for movable in problem.hosts[host].movables.iter().filter(|_| indifferent) {
            problem.classes[movable.class].indifferent.iter().for_each(|&class| self.recast(movable.class, class));
        }
        let drained = self.mark();
        self.recreate(&open[..open.len().min(ROOMIEST)], style, Money(i64::MAX));
        if !self.waiting.is_empty() {
            self.recreate(open, style, Money(i64::MAX));
        }
        // Limits may leave room for one launch only, which must then suit the pod that was left over.
        let left_over = self.waiting.classes().next();
        if let Some(class) = left_over.filter(|_| problem.hosts[host].overdue > 0) {
            self.undo_to(drained);
            self.launch_for(class, Style { thrifty: false, ..style });
            self.recreate(open, style, Money(i64::MAX));
        }
        if let Some(class) = self.waiting.classes().next() {
            return Err(Verdict::Stranded(class));
        }
        let counts = |&group: &usize| !(indifferent && problem.hard.groups[group].rule.is_preference());
        if self.broken_groups().iter().any(counts) { Err(Verdict::BreaksTopology) } else { Ok(()) }
    }

    /// What the gathering of the machine's workloads costs.
    fn gathering_cost(&self, host: HostId) -> Money {
        let movables = self.problem.hosts[host].movables.iter();
        let workloads: BTreeSet<_> =
            movables.filter_map(|movable| self.problem.classes[movable.class].workload).collect();
        workloads.into_iter().map(|workload| self.gathering.cost_of(workload)).sum()
    }

    /// The open bins, the roomiest first.
    pub fn by_slack(&self) -> Vec<usize> {
        let open = (0..self.bins.len()).filter(|&bin| self.is_open(bin));
        let mut open: Vec<(f64, usize)> = open.map(|bin| (self.slack(bin), bin)).collect();
        open.sort_by(|a, b| b.0.total_cmp(&a.0));
        open.into_iter().map(|(_, bin)| bin).collect()
    }
}
