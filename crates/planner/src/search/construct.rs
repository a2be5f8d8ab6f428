//! Builds a whole solution in one sweep.

use std::cmp::Reverse;
use std::collections::VecDeque;

use tenon_model::Money;

use super::Status;
use super::constraints::Latitude;
use super::fill::Style;
use super::state::State;
use crate::bound::Pattern;
use crate::problem::{ClassId, SiteId};

/// How many nodes' worth of pods wait at a time. More gives each fill more choice; fewer ties each drain to fewer
/// launches, so that those can start just in time.
const WINDOW: f64 = 30.0;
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
        let mut doomed = self.fill_machines(recipe);
        if !recipe.patterns.is_empty() {
            doomed.drain(..).for_each(|site| self.drain(site));
            self.launch_patterns(recipe.patterns);
        }
        let mut stuck = Vec::new();
        loop {
            self.drain_some(&mut doomed);
            if !self.launch_next(recipe.style, &mut stuck) {
                let Some(site) = doomed.pop_front() else { break };
                self.drain(site);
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
                let usual = std::mem::replace(&mut self.latitude, Latitude { gathers, ..Latitude::FULL });
                self.place_anywhere(style);
                self.latitude = usual;
            }
            let mut is_valid = !self.keep_sources_of_stranded();
            for group in self.broken_groups() {
                is_valid = false;
                let was_strict = std::mem::replace(&mut self.watch.strict[group], true);
                for &class in &self.task.members[group] {
                    while let Some(&host) = self.hosts[class].last() {
                        self.lift(host, class);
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
        self.watch.strict.fill(false);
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
    fn fill_machines(&mut self, recipe: Recipe) -> VecDeque<SiteId> {
        let problem = self.problem;
        let (open, mut fixed): (Vec<SiteId>, Vec<SiteId>) = (0..problem.machines)
            .filter(|&site| self.takes_pods(site))
            .partition(|&site| self.task.may_drain[site] && self.task.could_empty(site));
        let (mut overdue, mut open): (Vec<SiteId>, Vec<SiteId>) =
            open.into_iter().partition(|&site| problem.sites[site].overdue > 0);
        overdue.sort_by_key(|&site| Reverse(problem.sites[site].overdue));
        // Room that is paid for anyway is used first, so that the other machines can empty.
        fixed.sort_by_key(|&site| problem.sites[site].paid == Money::ZERO);
        let saving = |site: SiteId| (problem.sites[site].cost - problem.sites[site].hurdle).dollars();
        let spare = |site: SiteId| recipe.spare.get(site).map_or(self.slack(site), |spare| spare.min(self.slack(site)));
        let spare: Vec<f64> = (0..problem.machines).map(spare).collect();
        let rates: Vec<f64> =
            (0..problem.machines).map(|site| saving(site) / (self.carried[site] + spare[site] + 1e-12)).collect();
        // Of two equally good machines, the emptier is the cheaper to drain.
        let rank = |site: SiteId| rates[site] - 0.05 * self.carried[site] / (self.cost_of(site) + 1e-9);
        open.sort_by(|&a, &b| rank(a).total_cmp(&rank(b)));
        let (mut doomed, open): (VecDeque<SiteId>, VecDeque<SiteId>) =
            open.into_iter().partition(|&site| rates[site] > recipe.launch_rate);
        doomed.extend(overdue.into_iter().rev());
        doomed.make_contiguous().reverse();
        let mut open: VecDeque<SiteId> = fixed.iter().copied().chain(open).collect();
        let mut room_left: f64 = open.iter().map(|&site| spare[site]).sum();

        let mut is_fixed = vec![false; problem.machines];
        fixed.into_iter().for_each(|site| is_fixed[site] = true);
        let mut retried = None;
        while let Some(site) = open.pop_front() {
            self.drain_some(&mut doomed);
            // Room that would otherwise stay empty is worth draining even a good machine for.
            while let Some(&worst) = open.back().filter(|&&worst| doomed.is_empty() && !is_fixed[worst]) {
                let is_wanted = self.waiting.value < WINDOW * self.cost_of(site);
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
            room_left -= spare[site];
            let (mark, at_best) = (self.mark(), self.carried[site] + spare[site]);
            self.fill(site, recipe.style);
            let is_clogged = !self.task.may_fail
                && at_best - self.carried[site] > SHORTFALL * self.cost_of(site)
                && self.waiting.value > PLENTY * self.cost_of(site);
            if is_clogged && retried.replace(site) != Some(site) {
                self.undo_to(mark);
                self.clear_clog(recipe.style);
                room_left += spare[site];
                open.push_front(site);
                continue;
            }
            if !is_fixed[site] && saving(site) > recipe.launch_rate * self.carried[site] {
                self.undo_to(mark);
                if self.waiting.value < self.cost_of(site) { self.drain(site) } else { doomed.push_back(site) }
            }
            self.commit();
        }
        doomed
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

    fn drain_some(&mut self, doomed: &mut VecDeque<SiteId>) {
        while let Some(&site) = doomed.front().filter(|&&site| self.waiting.value < WINDOW * self.cost_of(site)) {
            doomed.pop_front();
            self.drain(site);
        }
    }

    fn launch_patterns(&mut self, patterns: &[Pattern]) {
        let problem = self.problem;
        for pattern in patterns {
            let is_heaviest = |&(good, _): &(usize, f64)| {
                self.task.offers[good].first().map(|&offer| problem.weight_of(offer))
                    == Some(problem.weight_of(pattern.offer))
            };

            let nodes = if pattern.pods.iter().all(is_heaviest) { (pattern.nodes + 1e-6) as usize } else { 0 };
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
        let mut goods = pattern.pods.iter().flat_map(|&(good, count)| (0..count as usize).map(move |_| good));
        goods.all(|good| {
            let fits = self.problem.reaches(good, pattern.offer)
                && crate::problem::fits(&self.problem.goods[good].request, &self.free[bin]);
            let class = (fits && self.waiting.of_good(good) > 0).then(|| self.best_class(bin, good)).flatten();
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
        let drained = self.task.sources[class].iter().filter(|&&site| self.bins[site].status == Status::Drained);
        let latest = drained.max_by_key(|&&site| (Reverse(self.problem.sites[site].overdue), self.bins[site].since));
        latest.map(|&site| self.undrain(site)).is_some()
    }
}
