//! Builds a whole solution in one sweep.

use std::cmp::Reverse;
use std::collections::VecDeque;

use tenon_model::Money;

use super::Status;
use super::constraints::Relaxations;
use super::fill::Style;
use super::state::State;
use crate::bound::Pattern;
use crate::problem::{ClassId, HostId};

/// How many nodes' worth of pods wait at a time. More gives each fill more choice; fewer ties each drain to fewer
/// launches, so that those can start just in time.
const WINDOW: f64 = 30.0;
/// At least so many pods wait, since small nodes hold too few to choose from.
const LEAST_WINDOW_PODS: i32 = 5_000;
/// Of two machines that are equally good for their price, the emptier is the cheaper to drain. Fullness counts this much.
const FULLNESS_WEIGHT: f64 = 0.05;
/// A machine that falls this share of its price short of its best fill, while so many nodes' worth of pods wait, shows
/// that the window is clogged with pods of the wrong shape.
const SHORTFALL: f64 = 0.01;
const PLENTY: f64 = 4.0;
/// A launch that clears such pods away may cost this much per dollar of value.
const CLEARING_RATE: f64 = 1.01;
/// How often a repair may go round.
const REPAIR_ROUNDS: usize = 8;

/// One way to build a solution.
#[derive(Clone, Copy)]
pub struct Recipe<'r> {
    pub style: Style,
    /// What launches are expected to cost per dollar of value. A machine that does worse is drained.
    pub launch_rate: f64,
    /// By machine, the most value that its spare room can take.
    pub spare: &'r [f64],
    /// Loads to launch as they are, as far as their pods wait.
    pub patterns: &'r [Pattern],
}

impl State<'_> {
    /// Keeps and fills the best machines, drains the worst, and launches for the rest. False if it finds no valid end.
    pub fn construct(&mut self, recipe: Recipe) -> bool {
        let mut to_drain = self.fill_machines(recipe);
        if !recipe.patterns.is_empty() {
            to_drain.drain(..).for_each(|host| self.drain(host));
            self.launch_patterns(recipe.patterns);
        }
        let mut stuck = Vec::new();
        loop {
            self.drain_some(&mut to_drain);
            if !self.launch_next(recipe.style, &mut stuck) {
                let Some(host) = to_drain.pop_front() else { break };
                self.drain(host);
            }
            self.commit();
        }
        self.repair(recipe.style)
    }

    /// Places what waits, and takes drains back until every rule holds. False if it finds no valid end.
    pub fn repair(&mut self, style: Style) -> bool {
        for round in 0.. {
            if round < REPAIR_ROUNDS {
                self.place_anywhere(style);
            }
            if round < REPAIR_ROUNDS && !self.waiting.is_empty() {
                // Only a pod that has no node to stay on is worth a gathered workload.
                let gathers = self.task.may_fail || self.problem.overdue().next().is_some();
                let usual = std::mem::replace(&mut self.relaxations, Relaxations { gathers, ..Relaxations::FULL });
                self.place_anywhere(style);
                self.relaxations = usual;
            }
            let mut is_valid = !self.keep_sources_of_stranded();
            for group in self.broken_groups() {
                is_valid = false;
                let was_strict = std::mem::replace(&mut self.violations.strict[group], true);
                for &class in &self.task.members[group] {
                    while let Some(&holder) = self.bins_of[class].last() {
                        self.lift(holder, class);
                    }
                    if was_strict {
                        while self.keep_a_source_of(class) {}
                    }
                }
            }
            (self.problem.machines..self.bins.len()).for_each(|bin| self.shrink(bin));
            if round > 2 * REPAIR_ROUNDS || (is_valid && self.broken_groups().is_empty()) {
                break;
            }
        }
        self.violations.strict.fill(false);
        self.commit();
        self.is_valid()
    }

    /// Whether every rule holds, and every pod that must have a place has one.
    pub fn is_valid(&mut self) -> bool {
        (self.task.may_fail || self.waiting.is_empty()) && self.broken_groups().is_empty()
    }

    /// Launches until nothing waits, nothing more can be placed, or the cost passes `limit`.
    pub fn launch_for_all(&mut self, style: Style, limit: Money) {
        let mut stuck = Vec::new();
        loop {
            let before = self.score.unplaced;
            while !self.waiting.is_empty() && self.score.cost <= limit && self.launch_next(style, &mut stuck) {}
            // A pod may have been stuck only until others were placed.
            if self.waiting.is_empty() || self.score.cost > limit || self.score.unplaced == before {
                return;
            }
            stuck.fill(false);
        }
    }

    /// Goes through the machines from the best to the worst, and returns those that are yet to be drained.
    fn fill_machines(&mut self, recipe: Recipe) -> VecDeque<HostId> {
        let problem = self.problem;
        let (open, mut fixed): (Vec<HostId>, Vec<HostId>) = (0..problem.machines)
            .filter(|&host| self.takes_pods(host))
            .partition(|&host| self.task.may_drain[host] && self.task.could_empty(host));
        let (mut overdue, mut open): (Vec<HostId>, Vec<HostId>) =
            open.into_iter().partition(|&host| problem.hosts[host].overdue > 0);
        overdue.sort_by_key(|&host| Reverse(problem.hosts[host].overdue));
        // Room that is paid for anyway is used first, so that the other machines can empty.
        fixed.sort_by_key(|&host| problem.hosts[host].paid == Money::ZERO);
        let saving = |host: HostId| (problem.hosts[host].cost - problem.hosts[host].hurdle).dollars();
        let spare = |host: HostId| recipe.spare.get(host).map_or(self.slack(host), |spare| spare.min(self.slack(host)));
        let spare: Vec<f64> = (0..problem.machines).map(spare).collect();
        let rates: Vec<f64> =
            (0..problem.machines).map(|host| saving(host) / (self.carried[host] + spare[host] + 1e-12)).collect();
        let rank = |host: HostId| rates[host] - FULLNESS_WEIGHT * self.carried[host] / (self.cost_of(host) + 1e-9);
        open.sort_by(|&a, &b| rank(a).total_cmp(&rank(b)));
        let (mut to_drain, open): (VecDeque<HostId>, VecDeque<HostId>) =
            open.into_iter().partition(|&host| rates[host] > recipe.launch_rate);
        to_drain.extend(overdue.into_iter().rev());
        to_drain.make_contiguous().reverse();
        let mut open: VecDeque<HostId> = fixed.iter().copied().chain(open).collect();
        let mut room_left: f64 = open.iter().map(|&host| spare[host]).sum();

        let mut is_fixed = vec![false; problem.machines];
        fixed.into_iter().for_each(|host| is_fixed[host] = true);
        let mut retried = None;
        while let Some(host) = open.pop_front() {
            self.drain_some(&mut to_drain);
            // Room that would otherwise stay empty is worth draining even a good machine for.
            while let Some(&worst) = open.back().filter(|&&worst| to_drain.is_empty() && !is_fixed[worst]) {
                let is_wanted = self.wants_more_pods(host);
                if !is_wanted
                    || saving(worst) <= 0.0
                    || self.waiting.value + self.carried[worst] > room_left - spare[worst]
                {
                    break;
                }
                room_left -= spare[worst];
                open.pop_back();
                self.drain(worst);
            }
            room_left -= spare[host];
            let (mark, at_best) = (self.mark(), self.carried[host] + spare[host]);
            self.fill(host, recipe.style);
            let is_clogged = !self.task.may_fail
                && at_best - self.carried[host] > SHORTFALL * self.cost_of(host)
                && self.waiting.value > PLENTY * self.cost_of(host);
            if is_clogged && retried.replace(host) != Some(host) {
                self.undo_to(mark);
                self.clear_clog(recipe.style);
                room_left += spare[host];
                open.push_front(host);
                continue;
            }
            if !is_fixed[host] && saving(host) > recipe.launch_rate * self.carried[host] {
                self.undo_to(mark);
                if self.waiting.value < self.cost_of(host) { self.drain(host) } else { to_drain.push_back(host) }
            }
            self.commit();
        }
        to_drain
    }

    /// Launches a node for the pods that the machines have passed over, if they fill it well.
    fn clear_clog(&mut self, style: Style) {
        let (mark, cost, waiting) = (self.mark(), self.score.cost, self.waiting.value);
        self.launch_next(style, &mut Vec::new());
        if (self.score.cost - cost).dollars() > CLEARING_RATE * (waiting - self.waiting.value) {
            self.undo_to(mark);
        }
        self.commit();
    }

    /// Whether too few pods wait for a good fill of this machine.
    fn wants_more_pods(&self, host: HostId) -> bool {
        self.waiting.value < WINDOW * self.cost_of(host) || self.waiting.pods < LEAST_WINDOW_PODS
    }

    fn drain_some(&mut self, to_drain: &mut VecDeque<HostId>) {
        while let Some(&host) = to_drain.front().filter(|&&host| self.wants_more_pods(host)) {
            to_drain.pop_front();
            self.drain(host);
        }
    }

    fn launch_patterns(&mut self, patterns: &[Pattern]) {
        let problem = self.problem;
        for pattern in patterns {
            // The patterns are the whole problem's, and a task may have fewer offers.
            let is_on_offer = |&(profile, _): &(usize, f64)| {
                let offers = &self.task.offers[profile];
                offers.contains(&pattern.offer) && problem.weight_of(offers[0]) == problem.weight_of(pattern.offer)
            };
            let nodes = if pattern.pods.iter().all(is_on_offer) { (pattern.nodes + 1e-6) as usize } else { 0 };
            for _ in 0..nodes {
                let mark = self.mark();
                if !self.launch_pattern(pattern) {
                    self.undo_to(mark);
                    break;
                }
            }
            self.commit();
        }
    }

    fn launch_pattern(&mut self, pattern: &Pattern) -> bool {
        if !self.problem.is_within_limits(&self.usage, pattern.offer, None) {
            return false;
        }
        let bin = self.launch(pattern.offer);
        let mut profiles = pattern.pods.iter().flat_map(|&(profile, count)| (0..count as usize).map(move |_| profile));
        profiles.all(|profile| {
            let fits = self.problem.reaches(profile, pattern.offer)
                && crate::problem::fits(&self.problem.profiles[profile].request, &self.free[bin]);
            let class = (fits && self.waiting.of_profile(profile) > 0).then(|| self.best_class(bin, profile)).flatten();
            class.is_some_and(|class| self.place_with_company(bin, class))
        })
    }

    /// Offers waiting pods every open node, and launches for the rest.
    fn place_anywhere(&mut self, style: Style) {
        for _ in 0..REPAIR_ROUNDS * 4 {
            let before = self.score.unplaced;
            for bin in 0..self.bins.len() {
                if self.is_open(bin) && !self.waiting.is_empty() {
                    self.top_up(bin, style);
                }
            }
            if self.waiting.is_empty() || self.score.unplaced == before {
                break;
            }
        }
        self.launch_for_all(style, Money(i64::MAX));
    }

    /// Takes back the drains whose pods found no place. True if there were any.
    fn keep_sources_of_stranded(&mut self) -> bool {
        let mut any = false;
        for class in self.waiting.classes().collect::<Vec<_>>() {
            while self.waiting.of_class(class) > 0 && self.keep_a_source_of(class) {
                any = true;
            }
        }
        any
    }

    fn keep_a_source_of(&mut self, class: ClassId) -> bool {
        let drained = self.task.sources[class].iter().filter(|&&host| self.bins[host].status == Status::Drained);
        let latest = drained.max_by_key(|&&host| (Reverse(self.problem.hosts[host].overdue), self.bins[host].since));
        latest.map(|&host| self.undrain(host)).is_some()
    }
}
