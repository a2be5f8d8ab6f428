//! Ruin and recreate: undoes a few nodes' part of the solution, redoes it, and keeps the result if it is better.

use rand::RngExt;
use tenon_model::Money;

use super::Status;
use super::constraints::Relaxations;
use super::fill::Style;
use super::state::State;

/// A small problem has few different ruins, and needs no more than this many for each of its nodes.
const TRIALS_PER_NODE: usize = 400;
/// Nodes beside the ruined ones whose slack a trial may use.
const BYSTANDERS: usize = 8;
/// What a trial costs beside its edits, in probes.
const TRIAL_WORK: u64 = 100;
/// How many random nodes compete to be the first that is ruined, to be kept after all, and to be a bystander.
const ENTRANTS_TO_RUIN: usize = 24;
const ENTRANTS_TO_KEEP: usize = 4;
const ENTRANTS_TO_STAND_BY: usize = 6;

impl State<'_> {
    /// Improves a valid state until `work` is spent or its cost is `good_enough`.
    pub fn improve(&mut self, work: u64, good_enough: Money) {
        let has_room = |&host: &usize| self.task.may_drain[host] || self.takes_pods(host) && self.slack(host) > 0.0;
        let machines: Vec<usize> = (0..self.problem.machines).filter(has_room).collect();
        let in_play = |&bin: &usize| self.task.may_drain.get(bin) != Some(&false) || !self.bins[bin].pods.is_empty();
        let trials = TRIALS_PER_NODE * (0..self.bins.len()).filter(in_play).count();
        let end = self.work + work;
        for _ in 0..trials {
            if self.work >= end
                || (self.waiting.is_empty() && self.score.overdue == 0 && self.score.cost <= good_enough)
            {
                return;
            }
            self.work += TRIAL_WORK;
            let (before, concentration) = (self.score, self.concentration);
            let style = self.random_style();
            let vacated = self.ruin(&machines);
            let is_pressing = before.unplaced > 0 || self.score.overdue < before.overdue;
            let limit = if is_pressing { Money(i64::MAX) } else { before.cost };
            self.relaxations = self.random_relaxations();
            self.recreate(&vacated, style, limit);
            self.relaxations = Relaxations::default();
            let is_better =
                self.score < before || (self.score == before && self.concentration >= concentration - 1e-12);
            if is_better && self.is_valid() { self.commit() } else { self.undo_to(0) }
        }
    }

    /// Fills the bins in order, launches for the rest unless that passes `limit`, and shrinks what it can.
    pub fn recreate(&mut self, bins: &[usize], style: Style, limit: Money) {
        for &bin in bins {
            if self.is_open(bin) && !self.waiting.is_empty() {
                self.fill(bin, style);
            }
        }
        bins.iter().for_each(|&bin| self.shrink(bin));
        self.launch_for_all(style, limit);
    }

    fn random_relaxations(&mut self) -> Relaxations {
        let mut rarely = || self.random.random_ratio(1, 4);
        Relaxations { gathers: rarely(), splits_groups: rarely(), changes_zone: rarely() }
    }

    fn random_style(&mut self) -> Style {
        let mut one_of = |choices: &[f64]| choices[self.random.random_range(0..choices.len())];
        Style {
            noise: one_of(&[0.02, 0.05, 0.15, 0.5]),
            backlog: 0.0,
            bulk: one_of(&[0.1, 0.3, 0.6, 1.5]),
            retries: one_of(&[0.0, 3.0, 8.0]) as usize,
            trials: one_of(&[1.0, 2.0, 3.0]) as usize,
            thrifty: one_of(&[0.0, 1.0, 1.0]) > 0.0 || self.waiting.is_empty(),
            ..Style::STEADY
        }
    }

    /// Returns the bins to fill again: machines first, so that slack gathers on launches, which can shrink.
    fn ruin(&mut self, machines: &[usize]) -> Vec<usize> {
        let mut vacated = Vec::new();
        let undrains = if self.random.random_ratio(1, 4) { self.random.random_range(1..=2) } else { 0 };
        for _ in 0..undrains {
            let worth =
                |state: &Self, bin: usize| (state.carried[bin] + state.slack(bin)) / (state.cost_of(bin) + 1e-9);
            if let Some(bin) = self.tournament(machines, ENTRANTS_TO_KEEP, |state, bin| {
                (state.bins[bin].status == Status::Drained && state.problem.hosts[bin].overdue == 0)
                    .then(|| worth(state, bin))
            }) {
                vacated.extend(self.undrain(bin));
                vacated.push(bin);
            }
        }
        let drain_odds = [0.0, 0.0, 0.3, 1.0][self.random.random_range(0..4)];
        let most = if self.random.random_ratio(1, 4) { 8 } else { 4 };
        for nth in 0..self.random.random_range(1..=most) {
            let entrants = if nth == 0 { ENTRANTS_TO_RUIN } else { [1, 3, 12][self.random.random_range(0..3)] };
            let Some(bin) = self.tournament(machines, entrants, |state, bin| {
                let can_change = state.task.may_drain.get(bin) == Some(&true) && drain_odds > 0.0;
                (state.is_open(bin) && (can_change || !state.bins[bin].pods.is_empty())).then(|| state.waste(bin))
            }) else {
                continue;
            };
            match self.bins[bin].status {
                Status::Launched if self.random.random_ratio(3, 4) => self.dissolve(bin),
                Status::Kept if self.task.may_drain[bin] && self.random.random_bool(drain_odds) => self.drain(bin),
                _ => {
                    self.lift_all(bin);
                    vacated.push(bin);
                }
            }
        }
        let mut bins = Vec::new();
        for _ in 0..BYSTANDERS {
            bins.extend(
                self.tournament(machines, ENTRANTS_TO_STAND_BY, |state, bin| {
                    state.is_open(bin).then(|| state.slack(bin))
                }),
            );
        }
        bins.retain(|bin| !vacated.contains(bin));
        bins.extend(vacated);
        bins.sort_by_key(|&bin| self.bins[bin].status == Status::Launched);
        bins.dedup();
        bins
    }

    /// Dollars per hour that the bin costs beyond the value that it carries.
    fn waste(&self, bin: usize) -> f64 {
        match self.task.may_drain.get(bin) {
            Some(false) => self.slack(bin),
            _ => self.cost_of(bin) - self.carried[bin],
        }
    }

    /// The best of some random bins, among those that have a merit.
    fn tournament(
        &mut self,
        machines: &[usize],
        entrants: usize,
        merit: impl Fn(&Self, usize) -> Option<f64>,
    ) -> Option<usize> {
        let (first_launch, launches) = (self.problem.machines, self.bins.len() - self.problem.machines);
        let population = machines.len() + launches;
        let (mut best, mut entered) = ((f64::MIN, None), 0);
        let entrants = entrants.min(population.div_ceil(3));
        for _ in 0..entrants * 8 {
            let at = self.random.random_range(0..population);
            let bin = machines.get(at).copied().unwrap_or_else(|| first_launch + at - machines.len());
            self.work += 2;
            let Some(merit) = merit(self, bin) else { continue };
            if merit > best.0 {
                best = (merit, Some(bin));
            }
            entered += 1;
            if entered == entrants {
                break;
            }
        }
        best.1
    }
}
