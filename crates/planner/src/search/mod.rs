//! Finds a cheap end state: which machines go, what is launched, and how many pods of each class go where.

mod company;
mod constraints;
mod construct;
mod fill;
mod gathering;
mod improve;
mod launch;
mod prefer;
mod state;
mod task;
mod turns;
mod verdicts;
mod waiting;
mod zones;

use tenon_model::{KeptReason, Money};

use self::construct::Recipe;
use self::fill::Style;
pub use self::state::Score;
use self::state::State;
pub use self::task::Task;
pub use self::verdicts::Verdict;
use crate::bound::{Pricing, Values};
use crate::problem::{ClassId, HostId, Problem};

/// Independent searches, of which the best wins. Their number does not follow the cores, so neither does the plan.
const PARALLEL_RUNS: u64 = 2;
/// A run's effort, in probes, for each pod that it may place. Small problems get more for each, up to a base amount.
const WORK_PER_POD: f64 = 200.0;
const BASE_WORK_PER_POD: f64 = 40_000.0;
const BASE_WORK: f64 = 6_500_000.0;
/// A routine plan reaches the base amount only with more pods.
const ROUTINE_WORK_PER_POD: f64 = 3_000.0;
const LEAST_ROUTINE_WORK: f64 = 1_500_000.0;
/// Mending a solution after some of its drains are taken back gets this share of a search's work.
const REVISION_WORK: f64 = 0.125;
/// Work for parting replicas further: at least, and for each placed pod.
const SPREADING_WORK: (u64, u64) = (1_000_000, 300);
/// A run's best start is chosen among so many constructions, each with its own seed.
const CONSTRUCTIONS: u64 = 8;
/// Hurdles below this share of the nodes' cost hardly count.
const NEGLIGIBLE_HURDLE: f64 = 0.005;
/// Searches that differ only in their seed end this far apart, so a smaller difference is no reason for more restarts.
const NEARLY_AS_GOOD: f64 = 1.005;
/// A construction keeps a machine that costs up to this much more for what it carries than the best launch does. Few
/// launches fill as well as that one, so a drain would gain no more than the search's noise.
const KEEP_MARGIN: f64 = 1.025;
/// The search stops this close to the lower bound.
const GOOD_ENOUGH: f64 = 1.001;

/// An end state.
#[derive(Clone)]
pub struct Solution {
    /// The machines under their host numbers, then launches.
    pub bins: Vec<Bin>,
    pub score: Score,
}

impl Solution {
    /// How many pods of each class it places.
    pub fn pods_by_class(&self, problem: &Problem) -> Vec<u32> {
        let mut counts = vec![0; problem.classes.len()];
        self.bins.iter().flat_map(|bin| &bin.pods).for_each(|&class| counts[class] += 1);
        counts
    }
}

/// A machine or launch in a solution.
#[derive(Clone)]
pub struct Bin {
    pub host: HostId,
    pub status: Status,
    /// The class of each pod that it gains.
    pub pods: Vec<ClassId>,
    /// When the search drained or launched it. Neighbours in this order tend to exchange pods.
    pub since: u32,
}

/// What becomes of a bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Kept,
    Drained,
    /// It was being deleted already.
    Leaving,
    Launched,
    /// A launch that was taken back.
    Closed,
}

/// The best solution found. `fallback` is a valid one, unless the task may leave pods without a place.
pub fn solve(task: &Task, pricing: &Pricing, fallback: Option<&Solution>, effort: f64) -> Solution {
    solve_within(task, pricing, fallback, work_for(task, effort))
}

/// Like [`solve`], but a brief search that would restart pods is followed by a full one. A poor packing is paid for in
/// restarts twice: now, and when a later plan mends it.
pub fn solve_before_moving(task: &Task, pricing: &Pricing, baseline: &Solution) -> Solution {
    let (solution, full) = (solve(task, pricing, Some(baseline), 1.0), work_from(task, BASE_WORK) as u64);
    let restarts = |bin: &Bin| bin.status == Status::Drained && task.problem.hosts[bin.host].restarts() > 0;
    if work_for(task, 1.0) > full / 2 || !solution.bins.iter().any(restarts) {
        return solution;
    }
    solve_within(task, pricing, Some(&solution), full)
}

fn solve_within(task: &Task, pricing: &Pricing, fallback: Option<&Solution>, work: u64) -> Solution {
    let unchanged = || State::new(task, &pricing.guides[0], 0).solution();
    if task.homeless.iter().all(|&pods| pods == 0) && !task.may_drain.contains(&true) {
        return unchanged();
    }
    let run = |seed: u64| {
        let mut state = best_start(task, pricing, fallback, seed, work / 2);
        state.improve(work.saturating_sub(state.work), pricing.lower_bound.times(GOOD_ENOUGH));
        state.solution()
    };
    let solutions: Vec<Solution> = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..PARALLEL_RUNS)
            .map(|seed| (seed, (task.problem.request.threads > 1).then(|| scope.spawn(move || run(seed)))))
            .collect();
        let finish = |(seed, helper): (u64, Option<std::thread::ScopedJoinHandle<Solution>>)| match helper {
            Some(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => run(seed),
        };
        [run(0)].into_iter().chain(helpers.into_iter().map(finish)).collect()
    });
    fewest_restarts(solutions, |solution| solution.score).unwrap_or_else(unchanged)
}

/// Among the results that are nearly as good as the best, the one that is best if its restarts count twice.
fn fewest_restarts<T>(results: Vec<T>, score: impl Fn(&T) -> Score) -> Option<T> {
    let best = results.iter().map(&score).min()?;
    let nearly = Score { cost: best.cost.times(NEARLY_AS_GOOD), restarts: i64::MAX, ..best };
    let near = results.into_iter().filter(|it| score(it) <= nearly.max(best));
    near.min_by_key(|it| (score(it).cost + score(it).hurdles, score(it)))
}

/// Places the task's pods on the machines, the first in `order` first, and searches only if some are left over.
pub fn seat(task: &Task, values: &Values, order: &[HostId]) -> Solution {
    let mut state = State::new(task, values, 0);
    state.recreate(order, Style::STEADY, Money(i64::MAX));
    if !state.repair(Style::STEADY) {
        state = State::new(task, values, 0);
    }
    state.improve(work_for(task, 1.0), Money(i64::MAX));
    state.solution()
}

/// The machines that only unfinished work holds, that take pods in the solution, and that would be worth removing even so.
pub fn worth_closing(task: &Task, values: &Values, solution: &Solution) -> Vec<HostId> {
    let takes_pods = |&host: &HostId| {
        let own = &task.problem.hosts[host];
        own.is_pinned
            && own.hold.as_ref().is_some_and(|hold| hold.reason == KeptReason::RunsToCompletion)
            && !solution.bins[host].pods.is_empty()
    };
    let mut taking: Vec<HostId> = (0..task.problem.machines).filter(takes_pods).collect();
    if !taking.is_empty() {
        let mut state = State::new(task, values, 0);
        state.restore(solution);
        let open = state.by_slack();
        taking.retain(|&host| state.is_worth_removing(host, &open));
    }
    taking
}

/// Takes back the drains that the task no longer allows, and mends the rest.
pub fn revise(task: &Task, values: &Values, solution: &Solution) -> Option<Solution> {
    let mut state = State::new(task, values, 0);
    state.restore(solution);
    for host in (0..task.problem.machines).filter(|&host| !task.may_drain[host]) {
        if state.bins[host].status == Status::Drained {
            state.undrain(host);
        }
    }
    state.repair(Style::STEADY).then(|| {
        state.improve(work_for(task, REVISION_WORK), Money::ZERO);
        state.solution()
    })
}

/// Drains these machines in turns, each within the limits that those before it leave, and says why any stay.
pub fn drain_in_turn(
    task: &Task,
    values: &Values,
    start: &Solution,
    hosts: &[HostId],
) -> (Solution, Vec<(HostId, Verdict)>) {
    let mut state = State::new(task, values, 0);
    state.restore(start);
    let verdicts = state.drain_in_turns(hosts);
    (state.solution(), verdicts)
}

/// Evens out zones and replicas, and says why the machines that could go stay.
pub fn finish(task: &Task, values: &Values, solution: &Solution) -> (Solution, Vec<(HostId, Verdict)>) {
    let mut state = State::new(task, values, 0);
    state.restore(solution);
    let verdicts = state.judge_machines();
    let placed: usize = state.bins.iter().map(|bin| bin.pods.len()).sum();
    if placed > 0 {
        state.honour_preferences(SPREADING_WORK.0 + SPREADING_WORK.1 * placed as u64);
        zones::even_out(&mut state);
    }
    (state.solution(), verdicts)
}

fn work_for(task: &Task, effort: f64) -> u64 {
    let routine = (ROUTINE_WORK_PER_POD * pods_of(task)).clamp(LEAST_ROUTINE_WORK, BASE_WORK);
    (effort * work_from(task, if task.problem.request.is_routine { routine } else { BASE_WORK })) as u64
}

fn work_from(task: &Task, base: f64) -> f64 {
    base.min(BASE_WORK_PER_POD * pods_of(task)).max(WORK_PER_POD * pods_of(task))
}

fn pods_of(task: &Task) -> f64 {
    1.0 + task.supply.iter().sum::<f64>()
}

/// What launches are first expected to cost per dollar of value: the best costs about one. Where drains cost next
/// to nothing, the guess errs low: draining more gives every fill more pods to choose from.
fn first_launch_rate(task: &Task, seed: u64) -> f64 {
    let drainable =
        || (0..task.problem.machines).filter(|&host| task.may_drain[host]).map(|at| &task.problem.hosts[at]);
    let hurdles: Money = drainable().map(|host| host.hurdle).sum();
    let costs: Money = drainable().map(|host| host.cost).sum();
    if hurdles < costs.times(NEGLIGIBLE_HURDLE) { 1.0 - 0.01 * (seed % PARALLEL_RUNS) as f64 } else { KEEP_MARGIN }
}

/// The best of several constructions. It has done the work of them all.
fn best_start<'t>(
    task: &'t Task,
    pricing: &'t Pricing,
    fallback: Option<&Solution>,
    seed: u64,
    work: u64,
) -> State<'t> {
    let mut best = State::new(task, &pricing.guides[0], seed);
    fallback.iter().for_each(|solution| best.restore(solution));
    let (mut spent, mut launch_rate, mut better) = (0, first_launch_rate(task, seed), Vec::<State>::new());
    for round in 0..CONSTRUCTIONS {
        let turn = round * PARALLEL_RUNS + seed;
        let values = &pricing.guides[pricing.guides.len() - 1 - (turn / 2) as usize % pricing.guides.len()];
        let style = Style {
            backlog: [0.09, 0.045, 0.15][turn as usize % 3],
            bulk: [0.09, 0.18][(turn / 3) as usize % 2],
            thrifty: round != 1 || better.last().unwrap_or(&best).waiting.is_empty(),
            ..Style::STEADY
        };
        let patterns = if turn.is_multiple_of(2) { &pricing.patterns[..] } else { &[] };
        let mut state = State::new(task, values, turn);
        let is_valid = state.construct(Recipe { style, launch_rate, spare: &pricing.spare, patterns });
        spent += state.work;
        let launches = (task.problem.machines..state.bins.len()).filter(|&bin| state.is_open(bin));
        // The mean rate would follow the luck of the last, half-empty launches, and the number of drains with it.
        let best_rate = launches.map(|bin| state.cost_of(bin) / state.carried[bin]).fold(f64::INFINITY, f64::min);
        launch_rate = if best_rate.is_finite() { best_rate * KEEP_MARGIN } else { launch_rate * 1.1 };
        let cost_of_one = state.work;
        if is_valid && state.score < best.score {
            better.push(state);
        }
        if spent + cost_of_one > work || cost_of_one == 0 {
            break;
        }
    }
    let mut best = fewest_restarts(better, |state| state.score).unwrap_or(best);
    best.work = spent;
    best
}
