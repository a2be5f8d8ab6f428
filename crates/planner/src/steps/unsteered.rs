//! Without steering, pods go where kube-scheduler's scores send them. This replays that, and launches as needed.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;
use tenon_model::score::{self, Candidate};

use super::replay::{Deed, Obstacle, Replay};
use super::{Source, Stage};
use crate::problem::topology::Rule;
use crate::problem::{ClassId, Mover, Problem, SiteId, fits};
use crate::search::{Bin, Status};
use crate::tally::{Spot, Tally};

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
    choosy: FxHashMap<usize, (Vec<Vec<i64>>, Vec<ClassId>)>,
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
            free: replay.bins.iter().map(|bin| problem.sites[bin.site].room.clone()).collect(),
            is_source: vec![false; replay.bins.len()],
            soft: problem.tally_today(&problem.soft),
            replicas: FxHashMap::default(),
            choosy: FxHashMap::default(),
            demand: vec![0.0; problem.dimensions.count()],
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            cursor: 0,
        };
        for (bin, site) in problem.sites[..problem.machines].iter().enumerate() {
            site.residents.iter().for_each(|&class| *scheduler.replicas.entry((class, bin)).or_default() += 1);
        }
        for (stage, &bin) in done.iter().flat_map(|stage| stage.launches.iter().map(move |bin| (stage, bin))) {
            if problem.sites[replay.bins[bin].site].pool.is_some_and(|pool| problem.pools[pool].wants_choice) {
                scheduler.choosy.insert(bin, (stage.usage_at(problem, &replay.bins, bin), Vec::new()));
            }
        }
        done.iter()
            .flat_map(|stage| &stage.moves)
            .for_each(|&(mover, bin)| scheduler.count(mover, replay.spot(bin), 1));
        for source in sources {
            scheduler.is_source[source.site] = true;
            scheduler.count_demand(source.site, 1.0);
        }
        scheduler
    }

    /// Moves all of a source's pods, or none.
    pub fn drain(&mut self, replay: &mut Replay<'p>, source: SiteId, trips: &[usize]) -> Result<(), Obstacle> {
        let movers: Vec<Mover> = trips.iter().map(|&trip| replay.trips[trip].mover).collect();
        let (mut launches, mut passed) = (Vec::new(), 0);
        let outcome = loop {
            let up = launches.iter().try_for_each(|&bin| replay.bring_up(bin, Some(source)));
            let stuck = movers.iter().copied().find(|&mover| up.is_err() || !self.schedule(replay, mover));
            let disappointed = replay.disappointed(source).filter(|_| stuck.is_none());
            let stuck = stuck.or_else(|| movers.iter().copied().find(|mover| Some(mover.class) == disappointed));
            passed = if stuck.is_none() { passed + 1 } else { 0 };
            if passed == TIE_BREAKS {
                break Ok(());
            }
            let launch =
                stuck.filter(|_| launches.len() < MOST_LAUNCHES).and_then(|pod| self.launch_for(replay, pod, source));
            self.take_back(replay);
            match (stuck, launch) {
                (Some(mover), None) if disappointed.is_some() => break Err(Obstacle::Preference(mover.class)),
                (Some(mover), None) => break Err(Obstacle::Unsteered(mover.class)),
                _ => launches.extend(launch),
            }
        };
        self.count_demand(source, -1.0);
        self.is_source[source] = false;
        outcome
    }

    fn schedule(&mut self, replay: &mut Replay<'p>, mover: Mover<'p>) -> bool {
        let (problem, bins) = (self.problem, replay.bins.len());
        let good = problem.classes[mover.class].good;
        let sample = score::sample_size(replay.is_up.iter().filter(|is_up| **is_up).count());
        let mut feasible = Vec::new();
        replay.count_departure(mover, 1);
        for _ in 0..bins {
            self.cursor = (self.cursor + 1) % bins;
            let (bin, spot) = (self.cursor, replay.spot(self.cursor));
            if replay.is_up[bin]
                && !self.is_source[bin]
                && fits(&problem.goods[good].request, &self.free[bin])
                && problem.allows(good, spot.site)
                && replay.tally.objection(mover.class, spot).is_none()
                && self.keeps_choice(spot, mover.class)
            {
                feasible.push(spot);
                if feasible.len() == sample {
                    break;
                }
            }
        }
        replay.count_departure(mover, -1);
        let candidates: Vec<Candidate> =
            feasible.iter().map(|&spot| self.candidate(mover.class, spot, feasible.len())).collect();
        let ranked = score::totals(&candidates).into_iter().zip(feasible);
        let best = ranked.max_by_key(|&(total, _)| (total, self.random.random::<u32>())).map(|(_, spot)| spot);
        best.filter(|spot| replay.try_move(mover, spot.bin)).map(|spot| self.count(mover, spot, 1)).is_some()
    }

    fn keeps_choice(&self, spot: Spot, class: ClassId) -> bool {
        let choosy = self.choosy.get(&spot.bin);
        choosy.is_none_or(|(usage, pods)| self.problem.has_choice(usage, spot.site, &[pods, &[class][..]].concat()))
    }

    fn candidate(&self, class: ClassId, spot: Spot, feasible: usize) -> Candidate {
        let (problem, site) = (self.problem, &self.problem.sites[spot.site]);
        let (shape, request) = (&problem.classes[class].pod.shape, problem.request_of(class));
        let allocatable = [site.allocatable().cpu, site.allocatable().memory];
        let mut candidate = Candidate {
            allocatable,
            requested: [0, 1].map(|at| allocatable[at] - self.free[spot.bin][at] + request[at]),
            untolerated: site.avoided_taints(shape),
            node_preference: site.preference(shape),
            pod_preference: 0,
            spread: Some(0.0),
        };
        if shape.spreads.is_empty() && shape.preferences.spreads.is_empty() {
            let siblings = self.replicas.get(&(class, spot.bin)).map_or(0, |&count| count.max(0) as u32);
            let [by_node, by_zone] = DEFAULT_SKEWS;
            candidate.spread =
                Some(score::spread_term(siblings, feasible, by_node) + score::spread_term(0, 1, by_zone));
        }
        for link in problem.soft.links[class].iter().filter(|link| link.owns) {
            let group = &problem.soft.groups[link.group];
            let count =
                self.soft.domain(link.group, spot).map(|domain| self.soft.at(link.group, domain).matches.max(0));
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
    fn launch_for(&mut self, replay: &mut Replay<'p>, mover: Mover, source: SiteId) -> Option<usize> {
        let (problem, good) = (self.problem, self.problem.classes[mover.class].good);
        let rate = |offer: SiteId| {
            let site = &problem.sites[offer];
            let shares = site.room.iter().zip(&self.demand).filter(|(room, demand)| **room > 0 && **demand > 0.0);
            let share = shares.map(|(&room, demand)| room as f64 / demand).fold(1.0, f64::min);
            (site.cost + site.surcharge((share * self.demand[0]) as i64)).dollars() / share
        };
        // Any pod may land there, so a launch that keeps a choice of types open is made only if it must be.
        let is_plain = |offer: SiteId| problem.sites[offer].pool.is_some_and(|pool| !problem.pools[pool].wants_choice);
        let usage = replay.usage_without(Some(source));
        let usage_with = |offer: SiteId| {
            let mut usage = usage.clone();
            problem.charge(&mut usage, offer, 1);
            usage
        };
        let is_needed =
            |offer| problem.sites[source].overdue > 0 && problem.has_choice(&usage_with(offer), offer, &[mover.class]);
        let mut offers: Vec<SiteId> = problem
            .useful_offers
            .iter()
            .copied()
            .filter(|&offer| {
                problem.suits(good, offer)
                    && (is_plain(offer) || is_needed(offer))
                    && problem.is_within_limits(&replay.usage, offer, Some(source))
            })
            .collect();
        offers.sort_by(|&a, &b| problem.weight_of(b).cmp(&problem.weight_of(a)).then(rate(a).total_cmp(&rate(b))));

        let bin = replay.bins.len();
        replay.bins.push(Bin { site: *offers.first()?, status: Status::Launched, pods: Vec::new(), since: 0 });
        replay.is_up.push(false);
        self.is_source.push(false);
        let offer = offers.into_iter().find(|&offer| {
            replay.bins[bin].site = offer;
            replay.count_launch(bin, 1);
            let is_legal = replay.is_legal(mover, bin);
            replay.count_launch(bin, -1);
            is_legal
        });
        self.free.push(problem.sites[replay.bins[bin].site].room.clone());
        self.choosy.extend(offer.filter(|&offer| !is_plain(offer)).map(|offer| (bin, (usage_with(offer), Vec::new()))));
        offer.map(|_| bin)
    }

    fn take_back(&mut self, replay: &mut Replay<'p>) {
        for deed in &replay.deeds {
            if let Deed::Move(mover, bin) = *deed {
                self.count(mover, replay.spot(bin), -1);
            }
        }
        replay.take_back();
    }

    fn count(&mut self, mover: Mover, to: Spot, sign: i32) {
        let request = self.problem.request_of(mover.class);
        self.free[to.bin].iter_mut().zip(request).for_each(|(free, size)| *free -= i64::from(sign) * size);
        self.soft.count_resident(mover.class, to, sign);
        *self.replicas.entry((mover.class, to.bin)).or_default() += sign;
        if let Some((_, pods)) = self.choosy.get_mut(&to.bin) {
            // Moves are taken back all together, and are the latest on their node.
            if sign > 0 { pods.push(mover.class) } else { pods.truncate(pods.len() - 1) }
        }
        if let Some((site, class)) = mover.from {
            self.soft.count_resident(class, Spot { site, bin: site }, -sign);
        }
    }

    fn count_demand(&mut self, source: SiteId, sign: f64) {
        for mover in &self.problem.sites[source].movers {
            self.demand
                .iter_mut()
                .zip(self.problem.request_of(mover.class))
                .for_each(|(sum, &size)| *sum += sign * size as f64);
        }
    }
}
