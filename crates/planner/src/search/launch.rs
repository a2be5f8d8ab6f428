//! Chooses what to launch for the pods that wait.

use rand::RngExt;
use tenon_model::Money;

use super::Status;
use super::fill::Style;
use super::state::State;
use crate::problem::{ClassId, HostId, ProfileId};

/// How much an offer's likeness to all waiting pods counts beside its trial fill. Without it, skewed offers would use
/// up the pods that suit them and leave a rest that suits none.
const LIKENESS: f64 = 0.1;

impl State<'_> {
    /// Launches one node for the hardest waiting pod that is not in `stuck`, and adds to that those it finds none for.
    pub fn launch_next(&mut self, style: Style, stuck: &mut Vec<bool>) -> bool {
        stuck.resize(self.problem.classes.len(), false);
        while let Some(seed) = self.hardest(style, stuck) {
            if self.launch_for(seed, style) {
                return true;
            }
            stuck[seed] = true;
        }
        false
    }

    /// Gives a launch the cheapest offer that holds its pods, or takes it back if it has none.
    pub fn shrink(&mut self, bin: usize) {
        if self.bins[bin].status != Status::Launched {
            return;
        }
        if self.bins[bin].pods.is_empty() {
            self.dissolve(bin);
        } else if let Some(offer) = self.cheaper_offer(bin) {
            self.resize(bin, offer);
        }
    }

    fn cheaper_offer(&mut self, bin: usize) -> Option<HostId> {
        let (problem, current, pods) = (self.problem, self.bins[bin].host, &self.bins[bin].pods);
        let offers = &self.task.offers[problem.classes[*pods.first()?].profile];
        self.work += (2 * pods.len() + offers.len() / 2) as u64;
        let stands_in = problem.stand_in_test(current, pods);
        let cost = problem.cost_with(current, pods);
        let is_better = |&offer: &HostId| {
            problem.hosts[offer].cost < cost
                && problem.footprints[offer] == problem.footprints[current]
                && stands_in(offer)
                && problem.weight_of(offer) == problem.weight_of(current)
                && problem.is_within_limits(&self.usage, offer, Some(current))
                && problem.hosts[offer]
                    .pool
                    .is_none_or(|pool| Some(pool) == problem.hosts[current].pool || !problem.pools[pool].has_min_values)
        };
        let mut better = offers.iter().copied().filter(is_better);
        if !problem.has_burst {
            return better.next();
        }
        let mut best = (cost, None);
        for offer in better {
            if problem.hosts[offer].cost >= best.0 {
                break;
            }
            best = best.min((problem.cost_with(offer, pods), Some(offer)));
        }
        best.1
    }

    /// The most urgent class; then the one with the most value for the number of offers that suit it.
    fn hardest(&mut self, style: Style, stuck: &[bool]) -> Option<ClassId> {
        let mut best = (0, f64::MIN, None);
        self.work += 2 * self.waiting.profiles().len() as u64;
        for &profile in self.waiting.profiles().iter().filter(|&&profile| !self.task.offers[profile].is_empty()) {
            let hardness = self.values.profiles[profile] / self.task.offers[profile].len() as f64;
            let hardness = hardness * (1.0 + 4.0 * style.noise * self.random.random::<f64>());
            let open = self.waiting.classes_of(profile).iter().filter(|&&class| !stuck[class]);
            for &class in open.take(if self.task.may_fail { 16 } else { 1 }) {
                if (self.task.urgency[class], hardness) > (best.0, best.1) {
                    best = (self.task.urgency[class], hardness, Some(class));
                }
            }
        }
        best.2
    }

    /// Tries the pools from the heaviest down.
    pub fn launch_for(&mut self, seed: ClassId, style: Style) -> bool {
        let (problem, task) = (self.problem, self.task);
        let offers = &task.offers[problem.classes[seed].profile];
        let style = Style { heaviest: offers.first().map_or(0, |&offer| problem.weight_of(offer)), ..style };
        for tier in offers.chunk_by(|&a, &b| problem.weight_of(a) == problem.weight_of(b)) {
            if let Some((offer, pods)) = self.best_trial(seed, tier, style) {
                let bin = self.launch(offer);
                pods.into_iter().for_each(|class| self.place(bin, class));
                self.tighten(bin, 1, style);
                self.shrink(bin);
                // Room that is paid for anyway may go to pods of heavier pools.
                self.top_up(bin, Style { heaviest: u32::MAX, ..style });
                return true;
            }
        }
        false
    }

    /// Fills the most promising offers on trial, and returns the best with its pods.
    fn best_trial(&mut self, seed: ClassId, offers: &[HostId], style: Style) -> Option<(HostId, Vec<ClassId>)> {
        let (problem, profile) = (self.problem, self.problem.classes[seed].profile);
        self.work += 6 * offers.len() as u64;
        let mut ranked = Vec::with_capacity(offers.len());
        for &offer in offers.iter().filter(|&&offer| problem.is_within_limits(&self.usage, offer, None)) {
            let (at_best, as_mixed) = self.promise(offer, profile);
            let host = &problem.hosts[offer];
            let surcharge = if problem.has_burst { self.likely_surcharge(offer) } else { Money::ZERO };
            let price = if style.thrifty { (host.cost + surcharge).dollars() + 1e-9 } else { 1.0 };
            let chance = 1.0 + style.noise * self.random.random::<f64>();
            ranked.push(((0.7 * at_best + 0.3 * as_mixed) / price * chance, as_mixed / price, offer));
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.2.cmp(&b.2)));

        let (mut best, mut tried) = ((f64::MIN, None), Vec::<HostId>::new());
        for (_, likeness, offer) in ranked {
            let is_twin = |&other: &HostId| {
                let (a, b) = (&problem.hosts[offer], &problem.hosts[other]);
                a.room == b.room && a.cost >= b.cost && (b.burst.is_none() || a.burst == b.burst)
            };
            if tried.iter().any(is_twin) {
                continue;
            }
            let mark = self.mark();
            let bin = self.launch(offer);
            if self.admits(bin, seed) && self.place_with_company(bin, seed) {
                self.top_up(bin, style);
                let offer_needed = self.cheaper_offer(bin).unwrap_or(offer);
                let cost = problem.cost_with(offer_needed, &self.bins[bin].pods);
                let price = if style.thrifty { cost.dollars() + 1e-9 } else { 1.0 };
                let merit = (1.0 - LIKENESS) * self.carried[bin] / price + LIKENESS * likeness;
                let merit = merit * (1.0 + 0.25 * style.noise * self.random.random::<f64>());
                if merit > best.0 {
                    best = (merit, Some((offer, self.bins[bin].pods.clone())));
                }
                tried.push(offer);
            }
            self.undo_to(mark);
            if tried.len() == style.trials {
                break;
            }
        }
        best.1
    }

    /// What the offer would cost on top with an even mix of the waiting pods.
    fn likely_surcharge(&self, offer: HostId) -> Money {
        let (host, demand) = (&self.problem.hosts[offer], &self.waiting.demand);
        let shares = host.room.iter().zip(demand).filter(|(room, demand)| **room > 0 && **demand > 0.0);
        host.surcharge((demand[0] * shares.map(|(&room, demand)| room as f64 / demand).fold(1.0, f64::min)) as i64)
    }

    /// The price of the resources that waiting pods could use on an offer: with a free choice of pods, and with the
    /// seed and an even mix of the rest.
    fn promise(&self, offer: HostId, seed: ProfileId) -> (f64, f64) {
        let (room, seed) = (&self.problem.hosts[offer].room, &self.problem.profiles[seed].request);
        let amounts = || {
            let sizes = room.iter().zip(seed).zip(&self.waiting.demand).filter(|((room, _), _)| **room > 0);
            sizes.map(|((&room, &seed), &demand)| (room as f64, seed as f64, demand))
        };
        let shares =
            amounts().filter(|(_, seed, demand)| demand > seed).map(|(room, seed, all)| (room - seed) / (all - seed));
        let share = shares.fold(1.0, f64::min);
        let prices = self.values.prices.iter().zip(room).filter(|(_, room)| **room > 0);
        amounts().zip(prices).fold((0.0, 0.0), |(at_best, as_mixed), ((room, seed, demand), (price, _))| {
            (at_best + price * room.min(demand), as_mixed + price * (seed + share * (demand - seed)))
        })
    }
}
