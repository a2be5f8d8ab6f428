//! Without steering, pods go where kube-scheduler's scores send them. This replays that, and launches as needed.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;
use tenon_model::score::{self, Candidate};

use super::replay::{Action, Obstacle, Replay};
use super::{Source, Stage};
use crate::problem::topology::Rule;
use crate::problem::{ClassId, HostId, Movable, Problem, fits};
use crate::search::{Bin, Status};
use crate::tally::{Location, Tally};

/// A step must succeed under this many tie-breaks.
const TIE_BREAKS: usize = 3;
/// Launches that one step may add.
const MOST_LAUNCHES: usize = 4;
/// `maxSkew` of kube-scheduler's default spread over nodes, and over zones.
const DEFAULT_SKEWS: [u32; 2] = [3, 5];

/// What scoring needs beyond the replay's own counters.
pub struct Scheduler<'p> {
    problem: &'p Problem<'p>,
    free: Vec<Vec<i64>>,
    /// A later step's source is tainted `PreferNoSchedule`. A pod that had to go there would move twice.
    is_source: Vec<bool>,
    soft: Tally<'p>,
    replicas: FxHashMap<(ClassId, usize), i32>,
    /// For each launch in a pool with `minValues`: the pools' usage once it is up, and the pods that it has got.
    with_min_values: FxHashMap<usize, (Vec<Vec<i64>>, Vec<ClassId>)>,
    /// Requests of the pods that are yet to move.
    demand: Vec<f64>,
    random: Xoshiro256PlusPlus,
    /// Where kube-scheduler's next search starts.
    cursor: usize,
}

impl<'p> Scheduler<'p> {
    pub fn new(replay: &Replay<'p>, done: &[Stage<'p>], sources: &[Source]) -> Self {
        let problem = replay.problem;
        let mut scheduler = Self {
            problem,
            free: replay.bins.iter().map(|bin| problem.hosts[bin.host].room.clone()).collect(),
            is_source: vec![false; replay.bins.len()],
            soft: problem.tally_today(&problem.soft),
            replicas: FxHashMap::default(),
            with_min_values: FxHashMap::default(),
            demand: vec![0.0; problem.dimensions.count()],
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            cursor: 0,
        };
        for (bin, host) in problem.hosts[..problem.machines].iter().enumerate() {
            host.residents.iter().for_each(|&class| *scheduler.replicas.entry((class, bin)).or_default() += 1);
        }
        for (stage, &bin) in done.iter().flat_map(|stage| stage.launches.iter().map(move |bin| (stage, bin))) {
            if problem.hosts[replay.bins[bin].host].pool.is_some_and(|pool| problem.pools[pool].has_min_values) {
                scheduler.with_min_values.insert(bin, (stage.usage_at(problem, &replay.bins, bin), Vec::new()));
            }
        }
        done.iter()
            .flat_map(|stage| &stage.moves)
            .for_each(|&(movable, bin)| scheduler.count(movable, replay.location(bin), 1));
        for source in sources {
            scheduler.is_source[source.host] = true;
            scheduler.count_demand(source.host, 1.0);
        }
        scheduler
    }

    /// Moves all of a source's pods, or none.
    pub fn drain(&mut self, replay: &mut Replay<'p>, source: HostId, assignments: &[usize]) -> Result<(), Obstacle> {
        let movables: Vec<Movable> =
            assignments.iter().map(|&assignment| replay.assignments[assignment].movable).collect();
        let (mut launches, mut passed) = (Vec::new(), 0);
        let outcome = loop {
            let up = launches.iter().try_for_each(|&bin| replay.bring_up(bin, Some(source)));
            let stuck = movables.iter().copied().find(|&movable| up.is_err() || !self.schedule(replay, movable));
            let broken_preference = replay.broken_preference(source).filter(|_| stuck.is_none());
            let stuck =
                stuck.or_else(|| movables.iter().copied().find(|movable| Some(movable.class) == broken_preference));
            passed = if stuck.is_none() { passed + 1 } else { 0 };
            if passed == TIE_BREAKS {
                break Ok(());
            }
            let launch =
                stuck.filter(|_| launches.len() < MOST_LAUNCHES).and_then(|pod| self.launch_for(replay, pod, source));
            self.take_back(replay);
            match (stuck, launch) {
                (Some(movable), None) if broken_preference.is_some() => break Err(Obstacle::Preference(movable.class)),
                (Some(movable), None) => break Err(Obstacle::Unsteered(movable.class)),
                _ => launches.extend(launch),
            }
        };
        self.count_demand(source, -1.0);
        self.is_source[source] = false;
        outcome
    }

    fn schedule(&mut self, replay: &mut Replay<'p>, movable: Movable<'p>) -> bool {
        let (problem, bins) = (self.problem, replay.bins.len());
        let profile = problem.classes[movable.class].profile;
        let sample = score::sample_size(replay.is_up.iter().filter(|is_up| **is_up).count());
        let mut feasible = Vec::new();
        replay.count_departure(movable, 1);
        for _ in 0..bins {
            self.cursor = (self.cursor + 1) % bins;
            let (bin, location) = (self.cursor, replay.location(self.cursor));
            if replay.is_up[bin]
                && !self.is_source[bin]
                && fits(&problem.profiles[profile].request, &self.free[bin])
                && problem.allows(profile, location.host)
                && replay.tally.objection(movable.class, location).is_none()
                && self.keeps_choice(location, movable.class)
            {
                feasible.push(location);
                if feasible.len() == sample {
                    break;
                }
            }
        }
        replay.count_departure(movable, -1);
        let candidates: Vec<Candidate> =
            feasible.iter().map(|&location| self.candidate(movable.class, location, feasible.len())).collect();
        let ranked = score::totals(&candidates).into_iter().zip(feasible);
        let best = ranked.max_by_key(|&(total, _)| (total, self.random.random::<u32>())).map(|(_, location)| location);
        best.filter(|location| replay.try_move(movable, location.bin))
            .map(|location| self.count(movable, location, 1))
            .is_some()
    }

    fn keeps_choice(&self, location: Location, class: ClassId) -> bool {
        let with_min_values = self.with_min_values.get(&location.bin);
        with_min_values
            .is_none_or(|(usage, pods)| self.problem.has_choice(usage, location.host, &[pods, &[class][..]].concat()))
    }

    fn candidate(&self, class: ClassId, location: Location, feasible: usize) -> Candidate {
        let (problem, host) = (self.problem, &self.problem.hosts[location.host]);
        let (shape, request) = (&problem.classes[class].pod.shape, problem.request_of(class));
        let allocatable = [host.allocatable().cpu, host.allocatable().memory];
        let mut candidate = Candidate {
            allocatable,
            requested: [0, 1].map(|at| allocatable[at] - self.free[location.bin][at] + request[at]),
            untolerated: host.avoided_taints(shape),
            node_preference: host.preference(shape),
            pod_preference: 0,
            spread: Some(0.0),
        };
        if shape.spreads.is_empty() && shape.preferences.spreads.is_empty() {
            let siblings = self.replicas.get(&(class, location.bin)).map_or(0, |&count| count.max(0) as u32);
            let [by_node, by_zone] = DEFAULT_SKEWS;
            candidate.spread =
                Some(score::spread_term(siblings, feasible, by_node) + score::spread_term(0, 1, by_zone));
        }
        for link in problem.soft.links[class].iter().filter(|link| link.owns) {
            let group = &problem.soft.groups[link.group];
            let count =
                self.soft.domain(link.group, location).map(|domain| self.soft.at(link.group, domain).matches.max(0));
            match group.rule {
                Rule::Spread { max_skew, .. } | Rule::Even { max_skew } => {
                    let scope = &problem.soft.scopes[group.scope];
                    let domains = if scope.per_node { feasible } else { scope.domains };
                    let term = count.map(|count| score::spread_term(count as u32, domains, max_skew));
                    candidate.spread = candidate.spread.zip(term).map(|(sum, term)| sum + term);
                }
                Rule::Apart { weight } => candidate.pod_preference -= i64::from(weight * count.unwrap_or(0)),
                Rule::Together { weight } => candidate.pod_preference += i64::from(weight * count.unwrap_or(0)),
            }
        }
        candidate
    }

    /// A new bin for a pod that found no node. kube-scheduler will send it an even mix of the pods to come, so it is
    /// the offer that holds that mix for least.
    fn launch_for(&mut self, replay: &mut Replay<'p>, movable: Movable, source: HostId) -> Option<usize> {
        let (problem, profile) = (self.problem, self.problem.classes[movable.class].profile);
        let rate = |offer: HostId| {
            let host = &problem.hosts[offer];
            let shares = host.room.iter().zip(&self.demand).filter(|(room, demand)| **room > 0 && **demand > 0.0);
            let share = shares.map(|(&room, demand)| room as f64 / demand).fold(1.0, f64::min);
            (host.cost + host.surcharge((share * self.demand[0]) as i64)).dollars() / share
        };
        // Any pod may land there, so a launch that keeps a choice of types open is made only if it must be.
        let is_plain =
            |offer: HostId| problem.hosts[offer].pool.is_some_and(|pool| !problem.pools[pool].has_min_values);
        let usage = replay.usage_without(Some(source));
        let usage_with = |offer: HostId| {
            let mut usage = usage.clone();
            problem.charge(&mut usage, offer, 1);
            usage
        };
        let is_needed = |offer| {
            problem.hosts[source].overdue > 0 && problem.has_choice(&usage_with(offer), offer, &[movable.class])
        };
        let mut offers: Vec<HostId> = problem
            .useful_offers
            .iter()
            .copied()
            .filter(|&offer| {
                problem.suits(profile, offer)
                    && (is_plain(offer) || is_needed(offer))
                    && problem.is_within_limits(&replay.usage, offer, Some(source))
            })
            .collect();
        offers.sort_by(|&a, &b| problem.weight_of(b).cmp(&problem.weight_of(a)).then(rate(a).total_cmp(&rate(b))));

        let bin = replay.bins.len();
        replay.bins.push(Bin { host: *offers.first()?, status: Status::Launched, pods: Vec::new(), since: 0 });
        replay.is_up.push(false);
        self.is_source.push(false);
        let offer = offers.into_iter().find(|&offer| {
            replay.bins[bin].host = offer;
            replay.count_launch(bin, 1);
            let is_legal = replay.is_legal(movable, bin);
            replay.count_launch(bin, -1);
            is_legal
        });
        self.free.push(problem.hosts[replay.bins[bin].host].room.clone());
        self.with_min_values
            .extend(offer.filter(|&offer| !is_plain(offer)).map(|offer| (bin, (usage_with(offer), Vec::new()))));
        offer.map(|_| bin)
    }

    fn take_back(&mut self, replay: &mut Replay<'p>) {
        for action in &replay.actions {
            if let Action::Move(movable, bin) = *action {
                self.count(movable, replay.location(bin), -1);
            }
        }
        replay.take_back();
    }

    fn count(&mut self, movable: Movable, to: Location, sign: i32) {
        let request = self.problem.request_of(movable.class);
        self.free[to.bin].iter_mut().zip(request).for_each(|(free, size)| *free -= i64::from(sign) * size);
        self.soft.count_resident(movable.class, to, sign);
        *self.replicas.entry((movable.class, to.bin)).or_default() += sign;
        if let Some((_, pods)) = self.with_min_values.get_mut(&to.bin) {
            // Moves are taken back all together, and are the latest on their node.
            if sign > 0 { pods.push(movable.class) } else { pods.truncate(pods.len() - 1) }
        }
        if let Some((host, class)) = movable.from {
            self.soft.count_resident(class, Location { host, bin: host }, -sign);
        }
    }

    fn count_demand(&mut self, source: HostId, sign: f64) {
        for movable in &self.problem.hosts[source].movables {
            self.demand
                .iter_mut()
                .zip(self.problem.request_of(movable.class))
                .for_each(|(sum, &size)| *sum += sign * size as f64);
        }
    }
}
