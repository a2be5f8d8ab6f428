//! Turns an end state into steps that are legal one after another, and fit the budgets.

mod accounts;
mod assign;
mod changes;
mod dependencies;
mod launches;
mod replay;
mod spot;
mod unsteered;
mod waves;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tenon_model::Money;

pub use self::changes::{Outline, PROVISIONING_LEEWAY};
pub use self::launches::MOST_TYPES;
pub use self::replay::Obstacle;
use self::replay::{Deed, Replay};
pub use self::spot::SpotRule;
use self::unsteered::Scheduler;
use self::waves::Waves;
use crate::problem::{Mover, Problem, Site, SiteId};
use crate::search::{Bin, Solution, Status};

/// How often a step is tried. Other steps may clear its way in between.
const TRIES: u8 = 3;
/// Divided by the drains that are left, this is how many of them compete to be next.
const LOOKAHEAD_WORK: usize = 20_000;

/// A step, in the planner's numbers.
pub struct Stage<'p> {
    pub source: Option<SiteId>,
    pub wave: u32,
    pub launches: Vec<usize>,
    pub moves: Vec<(Mover<'p>, usize)>,
    /// The pools' usage with the launches up and the source gone.
    pub usage: Vec<Vec<i64>>,
    /// What its moves add to the cost of burstable nodes.
    pub surcharge: Money,
}

impl Stage<'_> {
    /// The pools' usage once this launch is up, and the stage's later ones are not.
    fn usage_at(&self, problem: &Problem, bins: &[Bin], launch: usize) -> Vec<Vec<i64>> {
        let mut usage = self.usage.clone();
        let later = self.launches.iter().rev().take_while(|&&bin| bin != launch);
        later.for_each(|&bin| problem.charge(&mut usage, bins[bin].site, -1));
        usage
    }
}

/// How far the steps may depart from the order in which a solution came about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// So that the bill falls early, and pods stay in their topology domains.
    Free,
    /// Not at all, since each drain's launches fit the limits only after the drains before it.
    AsFound,
}

/// The steps that lead towards a solution, leaving out the drains in `skipped`.
pub fn sequence<'p>(
    problem: &'p Problem<'p>,
    solution: &Solution,
    skipped: &BTreeMap<SiteId, Obstacle>,
    order: Order,
) -> Outline<'p> {
    let tally = problem.tally_today(&problem.hard);
    let trips = assign::assign(problem, solution, &tally, order);
    let mut by_source: BTreeMap<Option<SiteId>, Vec<usize>> = BTreeMap::new();
    for (at, trip) in trips.iter().enumerate() {
        let source = trip.mover.from.map(|(site, _)| site).filter(|&site| !problem.sites[site].is_deleting());
        by_source.entry(source).or_default().push(at);
    }
    // The largest and most constrained go first, while the cluster has the most room for them.
    let difficulty = |trip: usize| {
        let class = trips[trip].mover.class;
        Reverse((problem.request_of(class)[0], problem.request_of(class)[1], problem.hard.links[class].len()))
    };
    by_source.values_mut().for_each(|own| own.sort_by_key(|&trip| difficulty(trip)));

    let mut sequencer = Sequencer {
        replay: Replay::new(problem, solution.bins.clone(), tally, trips),
        waves: Waves::new(problem),
        stages: Vec::new(),
        obstacles: BTreeMap::new(),
    };
    sequencer.replay.provision(&by_source.remove(&None).unwrap_or_default());
    sequencer.close_stage(None);
    let drained = (0..problem.machines)
        .filter(|site| solution.bins[*site].status == Status::Drained && !skipped.contains_key(site));
    // Replacements go before what only saves money, but an empty node need not wait for those that have no deadline.
    let has_overdue = problem.overdue().next().is_some();
    let rank = |site: &Site| Reverse(site.overdue.max(i64::from(has_overdue && site.movers.is_empty())));
    let source = |site: SiteId| {
        let trips = by_source.remove(&Some(site)).unwrap_or_default();
        Source { site, rank: rank(&problem.sites[site]), trips, tries: 0 }
    };
    let mut sources: Vec<Source> = drained.map(source).collect();
    sources.sort_by_key(|source| (source.rank, solution.bins[source.site].since));
    sequencer.drain_all(sources, order);
    Outline::new(problem, sequencer.replay.bins, sequencer.stages, sequencer.obstacles)
}

/// A machine that is yet to be drained.
struct Source {
    site: SiteId,
    rank: Reverse<i64>,
    trips: Vec<usize>,
    tries: u8,
}

struct Sequencer<'p> {
    replay: Replay<'p>,
    waves: Waves<'p>,
    stages: Vec<Stage<'p>>,
    obstacles: BTreeMap<SiteId, Obstacle>,
}

impl<'p> Sequencer<'p> {
    fn drain_all(&mut self, mut sources: Vec<Source>, order: Order) {
        let problem = self.replay.problem;
        let mut scheduler = (!problem.request.steering).then(|| Scheduler::new(&self.replay, &self.stages, &sources));
        while let Some(at) = self.next_source(&sources, scheduler.is_none() && order == Order::Free) {
            let Source { site, trips, tries, .. } = &mut sources[at];
            self.replay.tally.set_tainted(problem, *site, true);
            let outcome = match &mut scheduler {
                _ if !self.waves.admits(*site) => Err(Obstacle::Budget),
                Some(scheduler) => scheduler.drain(&mut self.replay, *site, trips),
                None => self.replay.drain(*site, trips),
            };
            match outcome {
                Ok(()) => {
                    self.replay.remove(*site);
                    self.waves.count_drain(*site);
                    self.close_stage(Some(*site));
                    self.obstacles.remove(site);
                    sources.remove(at);
                }
                Err(obstacle) => {
                    self.replay.tally.set_tainted(problem, *site, false);
                    self.obstacles.insert(*site, obstacle);
                    *tries += 1;
                    if *tries == TRIES || scheduler.is_some() {
                        sources.remove(at);
                    }
                }
            }
        }
    }

    /// The source that lowers the bill most, among those that the wave has room for. A full wave gives way to the next.
    fn next_source(&mut self, sources: &[Source], by_saving: bool) -> Option<usize> {
        let (replay, fewest) = (&self.replay, sources.iter().map(|source| source.tries).min()?);
        let net_cost = |source: &Source| {
            let mut launches: Vec<usize> = source.trips.iter().map(|&trip| replay.trips[trip].bin).collect();
            launches.retain(|&bin| !replay.is_up[bin]);
            launches.sort_unstable();
            launches.dedup();
            let cost = |bin: usize| replay.problem.sites[replay.bins[bin].site].cost;
            launches.into_iter().map(cost).sum::<Money>() - cost(source.site)
        };
        // Unsteered steps are cut off where the saving peaks, so none that merely saves may come before a replacement.
        let may_pass = |source: &Source| by_saving || source.rank.0 > 0 || sources[0].rank.0 == 0;
        let due = || sources.iter().enumerate().filter(|(_, source)| source.tries == fewest && may_pass(source));
        // Neighbours in the search's order share launches, so the best next step is among the first few.
        let admitted = due().filter(|(_, source)| self.waves.admits(source.site)).take(if by_saving {
            (LOOKAHEAD_WORK / sources.len()).max(8)
        } else {
            1
        });
        if let Some((at, _)) = admitted.min_by_key(|(_, source)| (source.rank, net_cost(source))) {
            return Some(at);
        }
        if due().any(|(_, source)| self.waves.is_busy(source.site)) {
            self.waves.advance();
            return self.next_source(sources, by_saving);
        }
        due().next().map(|(at, _)| at)
    }

    fn close_stage(&mut self, source: Option<SiteId>) {
        let wave = if source.is_some() { self.waves.current } else { 0 };
        let (usage, surcharge) = (self.replay.usage.clone(), Money::ZERO);
        let mut stage = Stage { source, wave, launches: Vec::new(), moves: Vec::new(), usage, surcharge };
        for deed in self.replay.deeds.drain(..) {
            match deed {
                Deed::Launch(bin) => stage.launches.push(bin),
                Deed::Move(mover, bin) => stage.moves.push((mover, bin)),
            }
        }
        stage.launches.iter().for_each(|&bin| self.waves.count_launch(self.replay.bins[bin].site));
        if source.is_some() || !stage.moves.is_empty() || !stage.launches.is_empty() {
            self.stages.push(stage);
        }
    }
}
