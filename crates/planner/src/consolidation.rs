//! Searches for drains, and keeps those whose steps can be carried out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::bound::Pricing;
use crate::problem::{Problem, SiteId};
use crate::search::{self, Solution, Task, Verdict};
use crate::steps::{self, Obstacle, Order, Outline};

/// How often the search may rework a solution whose steps do not all run. After that they are only left out.
const REVISIONS: usize = 3;
const LEAST_EFFORT: f64 = 0.25;
/// If no machine that must be replaced could be, so many of them are tried each on its own.
const LONE_TRIES: usize = 8;

type Obstacles = BTreeMap<SiteId, Obstacle>;
type Verdicts = BTreeMap<SiteId, Verdict>;

/// The steps of the best solution that can be carried out, or `provisioning` if that is better.
pub fn consolidate<'p>(pricing: &Pricing, baseline: &Solution, provisioning: Outline<'p>) -> (Outline<'p>, Verdicts) {
    let problem = provisioning.problem;
    let mut task = Task::consolidation(problem, baseline.pods_by_class(problem));
    let frees_limits = task.frees_limits;
    let (mut outline, mut verdicts) = search_and_revise(&mut task, pricing, baseline, provisioning);

    // The search judges only the end state. That may count on room under a limit that no order of steps frees in time,
    // or on pods that need each other changing zones at once.
    let any = |is: fn(&Obstacle) -> bool| outline.obstacles.values().any(is);
    let lacks_room = frees_limits && any(|obstacle| matches!(obstacle, Obstacle::Launch(_)));
    let is_tangled = task.has_home.contains(&true) && any(|obstacle| matches!(obstacle, Obstacle::Topology(_)));
    if lacks_room || is_tangled {
        let (mut task, mut obstacles) = (Task::consolidation(problem, task.homeless), outline.obstacles.clone());
        (task.frees_limits, task.may_roam) = (frees_limits && !lacks_room, !is_tangled);
        let (cautious, judged) = search_and_revise(&mut task, pricing, baseline, outline);
        outline = cautious;
        verdicts.extend(judged);
        obstacles.append(&mut outline.obstacles);
        outline.obstacles = obstacles;
        // A pool that has no room at all can still replace one node at a time.
        if lacks_room && outline.drained().next().is_none() {
            let sites = Vec::from_iter(problem.drainable());
            drain_in_turn(pricing, baseline, &sites, Order::AsFound, &mut outline, &mut verdicts);
        }
    }

    let mut overdue = Vec::from_iter(problem.overdue());
    overdue.sort_by_key(|&site| Reverse(problem.sites[site].overdue));
    let stuck = |outline: &Outline| -> Vec<SiteId> {
        let drained: BTreeSet<SiteId> = outline.drained().collect();
        let is_hopeful = |site: &SiteId| !matches!(outline.obstacles.get(site), Some(Obstacle::Budget));
        let left =
            overdue.iter().copied().filter(|site| !drained.contains(site) && outline.bins[*site].pods.is_empty());
        left.filter(is_hopeful).collect()
    };

    // The search judges only the end state. Where limits or spread bar the way there, smaller changes may still pass.
    let left = stuck(&outline);
    if !left.is_empty() {
        let end = Solution { bins: outline.end_state(), score: baseline.score };
        drain_in_turn(pricing, &end, &left, Order::Free, &mut outline, &mut verdicts);
    }
    if !stuck(&outline).is_empty() {
        drain_in_turn(pricing, baseline, &overdue, Order::AsFound, &mut outline, &mut verdicts);
    }
    let mut left = stuck(&outline);
    left.retain(|site| outline.obstacles.contains_key(site));
    for site in left.into_iter().take(LONE_TRIES) {
        if outline.gain().0 == 0 {
            drain_in_turn(pricing, baseline, &[site], Order::Free, &mut outline, &mut verdicts);
        }
    }
    (outline, verdicts)
}

fn search_and_revise<'p>(
    task: &mut Task<'p>,
    pricing: &Pricing,
    baseline: &Solution,
    mut best: Outline<'p>,
) -> (Outline<'p>, Verdicts) {
    let (problem, values) = (best.problem, &pricing.guides[0]);
    // A pod that has nowhere else to go keeps even a machine that must be replaced.
    problem.overdue().for_each(|site| task.may_drain[site] = baseline.bins[site].pods.is_empty());
    // Where demand swings only large savings count, and those are quickly found.
    let pools = problem.drainable().filter_map(|site| problem.sites[site].pool);
    let effort = pools.map(|pool| 1.0 / problem.haste(problem.pools[pool].spec)).fold(LEAST_EFFORT, f64::max);
    let mut found = search::solve_before_moving(task, pricing, baseline, effort);
    // A pending pod takes such a machine's room whatever is planned.
    let overfed = search::overfed(task, values, &found).into_iter().filter(|&site| baseline.bins[site].pods.is_empty());
    overfed.for_each(|site| task.is_closed[site] = true);
    if task.is_closed.contains(&true) {
        found = search::solve_before_moving(task, pricing, baseline, effort);
    }
    let (mut solution, mut verdicts) = search::finish(task, values, &found);
    let mut skipped = Obstacles::new();
    for round in 0.. {
        if let Some(outline) = try_out(problem, &solution, &mut skipped, Order::Free) {
            if outline.housed() == best.housed() && outline.gain() >= best.gain() {
                best = outline;
            }
            break;
        }
        if round >= REVISIONS || !problem.request.steering {
            continue;
        }
        skipped.keys().for_each(|&site| task.may_drain[site] = false);
        if let Some(revised) = search::revise(task, values, &solution) {
            (solution, verdicts) = search::finish(task, values, &revised);
        }
    }
    best.obstacles = skipped;
    (best, verdicts.into_iter().collect())
}

/// Drains these machines one after another, going on from `start`. The steps replace `best` if they achieve more.
fn drain_in_turn<'p>(
    pricing: &Pricing,
    start: &Solution,
    sites: &[SiteId],
    order: Order,
    best: &mut Outline<'p>,
    verdicts: &mut Verdicts,
) {
    let problem = best.problem;
    let mut housed = vec![0; problem.classes.len()];
    let provisioning = best.stages.iter().filter(|stage| stage.source.is_none());
    provisioning.flat_map(|stage| &stage.moves).for_each(|(mover, _)| housed[mover.class] += 1);
    let mut task = Task::consolidation(problem, housed);
    task.frees_limits = true;
    let (solution, judged) = search::drain_in_turn(&task, &pricing.guides[0], start, sites);
    verdicts.extend(judged);

    let mut skipped = Obstacles::new();
    let outline = loop {
        if let Some(outline) = try_out(problem, &solution, &mut skipped, order) {
            break outline;
        }
    };
    let mut obstacles = std::mem::take(&mut best.obstacles);
    let is_first_saving = best.drained().next().is_none() && outline.gain() > best.gain();
    if outline.housed() == best.housed() && (outline.gain().0 > best.gain().0 || is_first_saving) {
        obstacles.extend(best.drained().map(|site| (site, Obstacle::Later)));
        *best = outline;
    }
    obstacles.append(&mut skipped);
    best.obstacles = obstacles;
}

/// The solution's steps without the `skipped` drains. `None` if further drains have had to join those.
fn try_out<'p>(
    problem: &'p Problem<'p>,
    solution: &Solution,
    skipped: &mut Obstacles,
    order: Order,
) -> Option<Outline<'p>> {
    let mut outline = steps::sequence(problem, solution, skipped, order);
    let mut forbidden = outline.apply_spot_rules();
    forbidden.extend(outline.needless_returns());
    let mut setbacks = std::mem::take(&mut outline.obstacles);
    if problem.request.steering {
        setbacks.extend(outline.unprofitable());
    }
    let is_final = forbidden.is_empty() && (setbacks.is_empty() || !problem.request.steering);
    skipped.append(&mut setbacks);
    skipped.append(&mut forbidden);
    is_final.then_some(outline)
}
