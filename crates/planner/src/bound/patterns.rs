//! Column generation: values and node loads for pods that are large enough for their fit to matter.

use std::collections::BTreeMap;

use super::knapsack::how_many_fit;
use super::simplex::Simplex;
use super::{Demand, PROOF_EFFORT, Values};
use crate::problem::{HostId, Problem, ProfileId, fits};

/// Beyond this many profiles, similar ones share a row of the master problem.
const MOST_ROWS: usize = 200;
/// Effort in all, and at most so much for each pod.
const WORK: u64 = 60_000_000;
const WORK_PER_POD: u64 = 20_000;
/// A routine plan's branches for each offer, and its work for each pod.
const ROUTINE: (u64, u64) = (2_000, 2_000);
/// Branches spent on an offer that has once had too many loads to search.
const REDUCED_EFFORT: u64 = 20_000;
/// Column generation stops when the bound is this close to the cost of the loads.
const CLOSE_ENOUGH: f64 = 1.003;
/// A load must be worth this much more than its node to enter.
const MARGIN: f64 = 1.001;

/// A load, and how many nodes of an offer carry it in the relaxed optimum.
#[derive(Clone)]
pub struct Pattern {
    pub offer: HostId,
    /// Fractions stand in where an offer has too many loads to prove anything about whole pods.
    pub pods: Vec<(ProfileId, f64)>,
    pub nodes: f64,
}

/// Improves on `start`. Returns values to prove a bound with, and the loads of whole pods that come nearest to it.
pub fn generate(problem: &Problem, demand: &Demand, start: &Values) -> (Values, Vec<Pattern>) {
    let patterns: Vec<Pattern> = demand.profiles().filter_map(|profile| alone(problem, demand, profile)).collect();
    let profiles: Vec<ProfileId> = patterns.iter().map(|pattern| pattern.pods[0].0).collect();
    let mut master = Master::new(problem, demand, rows(problem, &profiles, start), patterns);
    let (effort, per_pod) = if problem.request.is_routine { ROUTINE } else { (PROOF_EFFORT, WORK_PER_POD) };
    let efforts = vec![effort; demand.flat.len()];
    let mut pricer = Pricer { problem, demand, profiles, values: start.clone(), efforts, relaxes: false, work: 0 };
    let mut best = (0.0, start.clone());
    let work = WORK.min(per_pod * demand.counts.iter().sum::<i64>() as u64);

    master.improve(&mut pricer, &mut best, work / 2);
    let whole = master.in_use().map(|(pattern, nodes)| Pattern { nodes, ..pattern.clone() }).collect();
    pricer.relaxes = true;
    master.improve(&mut pricer, &mut best, work);
    (best.1, whole)
}

/// The cheapest way to cover the demand with the loads known so far.
struct Master {
    simplex: Simplex,
    /// Each profile's row, and its weight there.
    rows: BTreeMap<ProfileId, (usize, f64)>,
    /// The simplex's column of the first pattern.
    first: usize,
    patterns: Vec<Pattern>,
}

impl Master {
    fn new(
        problem: &Problem,
        demand: &Demand,
        rows: BTreeMap<ProfileId, (usize, f64)>,
        patterns: Vec<Pattern>,
    ) -> Self {
        let mut wanted = vec![0.0; rows.values().map(|(row, _)| row + 1).max().unwrap_or(0)];
        rows.iter().for_each(|(&profile, &(row, weight))| wanted[row] += weight * demand.counts[profile] as f64);
        let dearest = patterns.iter().map(|p| problem.hosts[p.offer].price.hourly.dollars()).fold(1.0, f64::max);
        let (first, unit_costs) = (2 * wanted.len(), vec![2.0 * dearest; wanted.len()]);
        let mut master = Self { simplex: Simplex::covering(wanted, unit_costs), rows, first, patterns: Vec::new() };
        master.add(problem, patterns);
        master
    }

    fn add(&mut self, problem: &Problem, patterns: Vec<Pattern>) {
        for pattern in patterns {
            let entries =
                pattern.pods.iter().map(|(profile, count)| (self.rows[profile].0, self.rows[profile].1 * count));
            self.simplex.add(problem.hosts[pattern.offer].price.hourly.dollars(), entries.collect());
            self.patterns.push(pattern);
        }
    }

    fn in_use(&self) -> impl Iterator<Item = (&Pattern, f64)> {
        self.simplex
            .solution()
            .filter_map(|(column, nodes)| Some((&self.patterns[column.checked_sub(self.first)?], nodes)))
    }

    /// Adds loads until none helps or the pricer has done `work`. Keeps the values with the best bound in `best`.
    fn improve(&mut self, pricer: &mut Pricer, best: &mut (f64, Values), work: u64) {
        loop {
            pricer.work += self.simplex.solve(4 * self.first);
            for (&profile, &(row, weight)) in &self.rows {
                pricer.values.profiles[profile] = self.simplex.duals()[row].max(0.0) * weight;
            }
            let mut found: Vec<Pattern> = self.in_use().filter_map(|(pattern, _)| pricer.neighbour(pattern)).collect();
            if found.len() * 16 < self.first || pricer.work >= work {
                let bound = self.simplex.cost() / pricer.search(&mut found);
                if bound > best.0 {
                    *best = (bound, pricer.values.clone());
                }
            }
            if found.is_empty() || pricer.work >= work || best.0 * CLOSE_ENOUGH >= self.simplex.cost() {
                return;
            }
            self.add(pricer.problem, found);
        }
    }
}

/// The cheapest way to run a profile by itself.
fn alone(problem: &Problem, demand: &Demand, profile: ProfileId) -> Option<Pattern> {
    let offers = demand.flat.iter().filter(|&&offer| problem.could_hold(profile, offer));
    let load = |&offer: &HostId| {
        let count = how_many_fit(&problem.profiles[profile].request, &problem.hosts[offer].room);
        (offer, count.min(demand.most_per_node[profile]) as f64)
    };
    let each = |&(offer, count): &(HostId, f64)| problem.hosts[offer].price.hourly.dollars() / count;
    let (offer, count) = offers.map(load).min_by(|a, b| each(a).total_cmp(&each(b)))?;
    Some(Pattern { offer, pods: vec![(profile, count)], nodes: 0.0 })
}

/// Looks for loads that are worth more than their node.
struct Pricer<'p> {
    problem: &'p Problem<'p>,
    demand: &'p Demand,
    /// The profiles that suit some offer.
    profiles: Vec<ProfileId>,
    values: Values,
    /// The branches that each offer of a flat price may take.
    efforts: Vec<u64>,
    /// Whether loads of divisible pods may stand in where a search does not finish.
    relaxes: bool,
    work: u64,
}

impl Pricer<'_> {
    /// A better load that differs by one pod. That is far cheaper than a search, and yields many loads in a round.
    fn neighbour(&mut self, pattern: &Pattern) -> Option<Pattern> {
        let (problem, values) = (self.problem, &self.values.profiles);
        if pattern.pods.iter().any(|(_, count)| count.fract() != 0.0) {
            return None;
        }
        let host = &problem.hosts[pattern.offer];
        let shift = |room: &mut [i64], profile: ProfileId, pods: i64| {
            room.iter_mut().zip(&problem.profiles[profile].request).for_each(|(room, size)| *room += pods * size);
        };
        let mut free = host.room.clone();
        pattern.pods.iter().for_each(|&(profile, count)| shift(&mut free, profile, -count as i64));
        let count_of =
            |profile: ProfileId| pattern.pods.iter().filter(|pod| pod.0 == profile).map(|pod| pod.1).sum::<f64>();
        let value: f64 = pattern.pods.iter().map(|&(profile, count)| values[profile] * count).sum();
        let mut best = (host.price.hourly.dollars() * MARGIN - value, None);
        for out in [None].into_iter().chain(pattern.pods.iter().map(|&(profile, _)| Some(profile))) {
            let mut room = free.clone();
            out.iter().for_each(|&profile| shift(&mut room, profile, 1));
            self.work += self.profiles.len() as u64 / 4;
            for &profile in &self.profiles {
                let gain = values[profile] - out.map_or(0.0, |out| values[out]);
                if gain > best.0
                    && fits(&problem.profiles[profile].request, &room)
                    && problem.reaches(profile, pattern.offer)
                    && count_of(profile) < self.demand.most_per_node[profile] as f64
                {
                    best = (gain, Some((out, profile)));
                }
            }
        }
        let (out, into) = best.1?;
        let mut pods: BTreeMap<ProfileId, f64> = pattern.pods.iter().copied().collect();
        *pods.entry(into).or_default() += 1.0;
        out.iter().for_each(|&profile| *pods.entry(profile).or_default() -= 1.0);
        Some(Pattern { offer: pattern.offer, pods: pods.into_iter().filter(|pod| pod.1 > 0.0).collect(), nodes: 0.0 })
    }

    /// Searches every offer, and returns the most that any could carry for each dollar.
    fn search(&mut self, found: &mut Vec<Pattern>) -> f64 {
        let mut overvalued: f64 = 1.0;
        for (&offer, effort) in self.demand.flat.iter().zip(&mut self.efforts) {
            let price = self.problem.hosts[offer].price.hourly.dollars();
            let load = self.demand.best_load(
                self.problem,
                &self.values,
                offer,
                price * MARGIN,
                if self.relaxes && *effort <= REDUCED_EFFORT { 0 } else { *effort },
            );
            self.work += load.work;
            overvalued = overvalued.max(load.ceiling / price);
            if load.work >= *effort {
                *effort = REDUCED_EFFORT.min(*effort);
            }
            if load.value > price * MARGIN {
                let pods = load.pods.into_iter().map(|(profile, count)| (profile, count as f64)).collect();
                found.push(Pattern { offer, pods, nodes: 0.0 });
            } else if self.relaxes && load.ceiling > price * MARGIN * MARGIN && !load.relaxed.is_empty() {
                found.push(Pattern { offer, pods: load.relaxed, nodes: 0.0 });
            }
        }
        overvalued
    }
}

/// Each profile's row, and its weight there. Profiles that share a row keep the ratio of their starting values.
fn rows(problem: &Problem, profiles: &[ProfileId], start: &Values) -> BTreeMap<ProfileId, (usize, f64)> {
    let mut ordered = profiles.to_vec();
    let reach = |profile: ProfileId| problem.profiles[profile].reach;
    ordered.sort_by(|&a, &b| reach(a).cmp(&reach(b)).then(start.profiles[b].total_cmp(&start.profiles[a])));
    let mut rows = BTreeMap::new();
    for (row, shared) in ordered.chunks(profiles.len().div_ceil(MOST_ROWS).max(1)).enumerate() {
        let largest = shared.iter().map(|&profile| start.profiles[profile]).fold(0.0, f64::max);
        let weight = |profile: ProfileId| if largest > 0.0 { start.profiles[profile] / largest } else { 1.0 };
        rows.extend(shared.iter().map(|&profile| (profile, (row, weight(profile)))));
    }
    rows
}
