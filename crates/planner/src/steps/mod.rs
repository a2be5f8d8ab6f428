//! Turns an end state into steps that are legal one after another, and fit the budgets.

mod accounts;
mod assign;
mod dependencies;
mod draft;
mod guesses;
mod launches;
mod replay;
mod spot;
mod unsteered;
mod waves;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tenon_model::Money;

pub use self::draft::{Draft, PROVISIONING_LEEWAY};
pub use self::launches::MOST_TYPES;
pub use self::replay::Obstacle;
use self::replay::{Action, Replay};
pub use self::spot::SpotRule;
use self::unsteered::Scheduler;
use self::waves::Waves;
use crate::problem::{Host, HostId, Movable, Problem};
use crate::search::{Bin, Solution, Status};

/// How often a step is tried. Other steps may clear its way in between.
const TRIES: u8 = 3;
/// Divided by the drains that are left, this is how many of them compete to be next.
const LOOKAHEAD_WORK: usize = 20_000;

/// A step, in the planner's numbers.
pub struct Stage<'p> {
    pub source: Option<HostId>,
    pub wave: u32,
    pub launches: Vec<usize>,
    pub moves: Vec<(Movable<'p>, usize)>,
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
        later.for_each(|&bin| problem.charge(&mut usage, bins[bin].host, -1));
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
    skipped: &BTreeMap<HostId, Obstacle>,
    order: Order,
) -> Draft<'p> {
    let tally = problem.tally_today(&problem.hard);
    let assignments = assign::assign(problem, solution, &tally, order);
    let mut by_source: BTreeMap<Option<HostId>, Vec<usize>> = BTreeMap::new();
    for (at, assignment) in assignments.iter().enumerate() {
        let source = assignment.movable.from.map(|(host, _)| host).filter(|&host| !problem.hosts[host].is_deleting());
        by_source.entry(source).or_default().push(at);
    }
    // The largest and most constrained go first, while the cluster has the most room for them.
    let difficulty = |assignment: usize| {
        let class = assignments[assignment].movable.class;
        Reverse((problem.request_of(class)[0], problem.request_of(class)[1], problem.hard.links[class].len()))
    };
    by_source.values_mut().for_each(|own| own.sort_by_key(|&assignment| difficulty(assignment)));

    let mut sequencer = Sequencer {
        replay: Replay::new(problem, solution.bins.clone(), tally, assignments),
        waves: Waves::new(problem),
        stages: Vec::new(),
        obstacles: BTreeMap::new(),
        launches_left: (0..problem.pools.len()).map(|pool| problem.launches_left(pool)).collect(),
    };
    sequencer.replay.provision(&by_source.remove(&None).unwrap_or_default());
    sequencer.close_stage(None);
    let drained = (0..problem.machines)
        .filter(|host| solution.bins[*host].status == Status::Drained && !skipped.contains_key(host));
    // Replacements go before what only saves money, but an empty node need not wait for those that have no deadline.
    let has_overdue = problem.overdue().next().is_some();
    let rank = |host: &Host| Reverse(host.overdue.max(i64::from(has_overdue && host.movables.is_empty())));
    let source = |host: HostId| {
        let assignments = by_source.remove(&Some(host)).unwrap_or_default();
        Source { host, rank: rank(&problem.hosts[host]), assignments, tries: 0 }
    };
    let mut sources: Vec<Source> = drained.map(source).collect();
    sources.sort_by_key(|source| (source.rank, solution.bins[source.host].since));
    sequencer.drain_all(sources, order);
    Draft::new(problem, sequencer.replay.bins, sequencer.stages, sequencer.obstacles)
}

/// A machine that is yet to be drained.
struct Source {
    host: HostId,
    rank: Reverse<i64>,
    assignments: Vec<usize>,
    tries: u8,
}

struct Sequencer<'p> {
    replay: Replay<'p>,
    waves: Waves<'p>,
    stages: Vec<Stage<'p>>,
    obstacles: BTreeMap<HostId, Obstacle>,
    /// By pool, how many more launches may only save money.
    launches_left: Vec<u32>,
}

impl<'p> Sequencer<'p> {
    fn drain_all(&mut self, mut sources: Vec<Source>, order: Order) {
        let problem = self.replay.problem;
        let mut scheduler = (!problem.request.steering).then(|| Scheduler::new(&self.replay, &self.stages, &sources));
        while let Some(at) = self.next_source(&sources, scheduler.is_none() && order == Order::Free) {
            let Source { host, assignments, tries, .. } = &mut sources[at];
            self.replay.tally.set_tainted(problem, *host, true);
            let outcome = match &mut scheduler {
                _ if !self.waves.admits(*host) => Err(Obstacle::Budget),
                Some(scheduler) => scheduler.drain(&mut self.replay, *host, assignments),
                None => self.replay.drain(*host, assignments),
            };
            match outcome.and_then(|()| self.count_launches(*host, assignments)) {
                Ok(()) => {
                    self.replay.remove(*host);
                    self.waves.count_drain(*host);
                    self.close_stage(Some(*host));
                    self.obstacles.remove(host);
                    sources.remove(at);
                }
                Err(obstacle) => {
                    self.replay.tally.set_tainted(problem, *host, false);
                    self.obstacles.insert(*host, obstacle);
                    *tries += 1;
                    if *tries == TRIES || scheduler.is_some() {
                        sources.remove(at);
                    }
                }
            }
        }
    }

    /// Counts the launches of the step at hand, or takes it back if they only save money and are too many.
    fn count_launches(&mut self, source: HostId, assignments: &[usize]) -> Result<(), Obstacle> {
        let (replay, mut left) = (&mut self.replay, self.launches_left.clone());
        let pool_of = |action: &Action| match action {
            Action::Launch(bin) => replay.problem.hosts[replay.bins[*bin].host].pool,
            Action::Move(..) => None,
        };
        let mut pools = replay.actions.iter().filter(|_| replay.problem.hosts[source].overdue == 0).filter_map(pool_of);
        if let Some(pool) = pools.find(|&pool| left[pool].checked_sub(1).map(|rest| left[pool] = rest).is_none()) {
            replay.take_back();
            assignments.iter().for_each(|&assignment| replay.assignments[assignment].done = false);
            return Err(Obstacle::LaunchLimit(pool));
        }
        self.launches_left = left;
        Ok(())
    }

    /// The source that lowers the bill most, among those that the wave has room for. A full wave gives way to the next.
    fn next_source(&mut self, sources: &[Source], by_saving: bool) -> Option<usize> {
        let (replay, fewest) = (&self.replay, sources.iter().map(|source| source.tries).min()?);
        let net_cost = |source: &Source| {
            let mut launches: Vec<usize> =
                source.assignments.iter().map(|&assignment| replay.assignments[assignment].bin).collect();
            launches.retain(|&bin| !replay.is_up[bin]);
            launches.sort_unstable();
            launches.dedup();
            let cost = |bin: usize| replay.problem.hosts[replay.bins[bin].host].cost;
            launches.into_iter().map(cost).sum::<Money>() - cost(source.host)
        };
        // Unsteered steps are cut off where the saving peaks, so none that merely saves may come before a replacement.
        let may_pass = |source: &Source| by_saving || source.rank.0 > 0 || sources[0].rank.0 == 0;
        let due = || sources.iter().enumerate().filter(|(_, source)| source.tries == fewest && may_pass(source));
        // Neighbours in the search's order share launches, so the best next step is among the first few.
        let admitted = due().filter(|(_, source)| self.waves.admits(source.host)).take(if by_saving {
            (LOOKAHEAD_WORK / sources.len()).max(8)
        } else {
            1
        });
        if let Some((at, _)) = admitted.min_by_key(|(_, source)| (source.rank, net_cost(source))) {
            return Some(at);
        }
        if due().any(|(_, source)| self.waves.is_busy(source.host)) {
            self.waves.advance();
            return self.next_source(sources, by_saving);
        }
        due().next().map(|(at, _)| at)
    }

    fn close_stage(&mut self, source: Option<HostId>) {
        let wave = if source.is_some() { self.waves.current } else { 0 };
        let (usage, surcharge) = (self.replay.usage.clone(), Money::ZERO);
        let mut stage = Stage { source, wave, launches: Vec::new(), moves: Vec::new(), usage, surcharge };
        for action in self.replay.actions.drain(..) {
            match action {
                Action::Launch(bin) => stage.launches.push(bin),
                Action::Move(movable, bin) => stage.moves.push((movable, bin)),
            }
        }
        stage.launches.iter().for_each(|&bin| self.waves.count_launch(self.replay.bins[bin].host));
        if source.is_some() || !stage.moves.is_empty() || !stage.launches.is_empty() {
            self.stages.push(stage);
        }
    }
}
