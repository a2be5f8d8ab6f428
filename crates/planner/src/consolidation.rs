//! Searches for drains, and keeps those whose steps can be carried out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::Money;

use crate::bound::Pricing;
use crate::problem::{Family, Host, HostId, Problem};
use crate::search::{self, Solution, Status, Task, Verdict};
use crate::steps::{self, Draft, Obstacle, Order};

/// How often the search may rework a solution whose steps do not all run. After that they are only left out.
const REVISIONS: usize = 3;
/// If no machine that must be replaced could be, so many of them are tried each on its own.
const LONE_TRIES: usize = 8;

type Obstacles = BTreeMap<HostId, Obstacle>;
type Verdicts = BTreeMap<HostId, Verdict>;

/// The steps of the best solution that can be carried out, or `provisioning` if that is better.
pub fn consolidate<'p>(pricing: &Pricing, baseline: &Solution, provisioning: Draft<'p>) -> (Draft<'p>, Verdicts) {
    let problem = provisioning.problem;
    let mut task = Task::consolidation(problem, baseline.pods_by_class(problem));
    let frees_limits = task.frees_limits;
    let (mut draft, mut verdicts) = search_and_revise(&mut task, pricing, baseline, provisioning);
    let closed = Vec::from_iter((0..problem.machines).filter(|&host| task.is_closed[host]));

    // The search judges only the end state. That may count on room under a limit that no order of steps frees in time,
    // or on pods that need each other changing zones at once.
    let any = |is: fn(&Obstacle) -> bool| draft.obstacles.values().any(is);
    let lacks_room = frees_limits && any(|obstacle| matches!(obstacle, Obstacle::Launch(_)));
    let is_tangled = task.has_home.contains(&true) && any(|obstacle| matches!(obstacle, Obstacle::Topology(_)));
    if lacks_room || is_tangled {
        let (mut task, mut obstacles) = (Task::consolidation(problem, task.homeless), draft.obstacles.clone());
        (task.frees_limits, task.may_change_zone) = (frees_limits && !lacks_room, !is_tangled);
        let (cautious, judged) = search_and_revise(&mut task, pricing, baseline, draft);
        draft = cautious;
        verdicts.extend(judged);
        obstacles.append(&mut draft.obstacles);
        draft.obstacles = obstacles;
        // A pool that has no room at all can still replace one node at a time.
        if lacks_room && draft.drained().next().is_none() {
            let hosts = Vec::from_iter(problem.drainable());
            drain_in_turn(pricing, &[], baseline, &hosts, Order::AsFound, &mut draft, &mut verdicts);
        }
    }

    // Where launches have run out, the nodes that stay may still have room for the pods of some others.
    let spent =
        draft.obstacles.values().filter_map(|it| if let Obstacle::LaunchLimit(pool) = it { Some(*pool) } else { None });
    let spent: BTreeSet<usize> = spent.collect();
    if !spent.is_empty() {
        let (mut task, mut obstacles) =
            (Task::consolidation(problem, baseline.pods_by_class(problem)), draft.obstacles.clone());
        let is_open = |offer: &HostId| problem.hosts[*offer].pool.is_some_and(|pool| !spent.contains(&pool));
        if task.homeless.iter().all(|&pods| pods == 0) {
            task.offers.iter_mut().for_each(|offers| offers.retain(is_open));
            draft = search_and_revise(&mut task, pricing, baseline, draft).0;
            obstacles.append(&mut draft.obstacles);
            draft.obstacles = obstacles;
        }
    }

    draft = within_families(pricing, baseline, draft);

    let mut overdue = Vec::from_iter(problem.overdue());
    overdue.sort_by_key(|&host| Reverse(problem.hosts[host].overdue));
    let stuck = |draft: &Draft| -> Vec<HostId> {
        let drained: BTreeSet<HostId> = draft.drained().collect();
        let is_hopeful = |host: &HostId| !matches!(draft.obstacles.get(host), Some(Obstacle::Budget));
        let left = overdue.iter().copied().filter(|host| !drained.contains(host) && draft.bins[*host].pods.is_empty());
        left.filter(is_hopeful).collect()
    };

    // The search judges only the end state. Where limits or spread bar the way there, smaller changes may still pass.
    // So may the drain of a machine that was given the dear launch of another with like pods.
    let misled = draft.obstacles.iter().filter(|(_, obstacle)| matches!(obstacle, Obstacle::NotWorthIt));
    let misled = misled.map(|(&host, _)| host).filter(|&host| draft.drained().all(|other| other != host));
    let left = [stuck(&draft), misled.take(LONE_TRIES).collect()].concat();
    if !left.is_empty() {
        let end = Solution { bins: draft.end_state(), score: baseline.score };
        drain_in_turn(pricing, &[], &end, &left, Order::Free, &mut draft, &mut verdicts);
    }
    if !stuck(&draft).is_empty() {
        drain_in_turn(pricing, &[], baseline, &overdue, Order::AsFound, &mut draft, &mut verdicts);
    }
    let mut left = stuck(&draft);
    left.retain(|host| draft.obstacles.contains_key(host));
    for host in left.into_iter().take(LONE_TRIES) {
        if draft.gain().0 == 0 {
            drain_in_turn(pricing, &[], baseline, &[host], Order::Free, &mut draft, &mut verdicts);
        }
    }

    // A machine has not been judged if the search gave it a part in steps that could not be carried out.
    let end = Solution { bins: draft.end_state(), score: baseline.score };
    let is_idle = |host: &HostId| end.bins[*host].status == Status::Kept && end.bins[*host].pods.is_empty();
    let is_unjudged = |host: &HostId| !verdicts.contains_key(host) && !draft.obstacles.contains_key(host);
    let unjudged = Vec::from_iter(problem.drainable().filter(is_idle).filter(is_unjudged));
    if !unjudged.is_empty() && problem.request.steering {
        drain_in_turn(pricing, &closed, &end, &unjudged, Order::Free, &mut draft, &mut verdicts);
    }
    (draft, verdicts)
}

/// Where the search has swapped families on a guess, it tries again with no guessed launch, and within each family.
fn within_families<'p>(pricing: &Pricing, baseline: &Solution, mut best: Draft<'p>) -> Draft<'p> {
    let (problem, hosts, mut obstacles) = (best.problem, &best.problem.hosts, best.obstacles.clone());
    let misled = obstacles.iter().filter(|(_, obstacle)| matches!(obstacle, Obstacle::Guess));
    let mut spent: BTreeMap<Family, Money> = BTreeMap::new();
    misled.for_each(|(&host, _)| *spent.entry(hosts[host].family()).or_default() += hosts[host].cost);
    if spent.is_empty() || baseline.pods_by_class(problem).iter().any(|&pods| pods > 0) {
        return best;
    }
    let mut families = Vec::from_iter(spent.keys());
    families.sort_by_key(|family| Reverse(spent[*family]));
    for family in [None].into_iter().chain(families.into_iter().take(LONE_TRIES).map(Some)) {
        let mut task = Task::consolidation(problem, baseline.pods_by_class(problem));
        let is_kin = |host: &Host| family.is_none_or(|family| host.family() == *family);
        let is_open = |offer: &Host| if family.is_some() { is_kin(offer) } else { !offer.price.estimated };
        task.offers.iter_mut().for_each(|offers| offers.retain(|&offer| is_open(&hosts[offer])));
        (0..problem.machines).for_each(|host| task.may_drain[host] &= is_kin(&hosts[host]));
        best = search_and_revise(&mut task, pricing, baseline, best).0;
    }
    best.obstacles.append(&mut obstacles);
    best
}

fn search_and_revise<'p>(
    task: &mut Task<'p>,
    pricing: &Pricing,
    baseline: &Solution,
    mut best: Draft<'p>,
) -> (Draft<'p>, Verdicts) {
    let (problem, values) = (best.problem, &pricing.guides[0]);
    // A pod that has nowhere else to go keeps even a machine that must be replaced.
    problem.overdue().for_each(|host| task.may_drain[host] = baseline.bins[host].pods.is_empty());
    let mut found = search::solve_before_moving(task, pricing, baseline);
    // A pending pod takes such a machine's room whatever is planned.
    let worth_closing =
        search::worth_closing(task, values, &found).into_iter().filter(|&host| baseline.bins[host].pods.is_empty());
    worth_closing.for_each(|host| task.is_closed[host] = true);
    if task.is_closed.contains(&true) {
        found = search::solve_before_moving(task, pricing, baseline);
    }
    let (mut solution, mut verdicts) = search::finish(task, values, &found);
    let mut skipped = Obstacles::new();
    for round in 0.. {
        if let Some(draft) = try_out(problem, &solution, &mut skipped, Order::Free) {
            if draft.housed() == best.housed() && draft.gain() >= best.gain() {
                best = draft;
            }
            break;
        }
        if round >= REVISIONS || !problem.request.steering {
            continue;
        }
        skipped.keys().for_each(|&host| task.may_drain[host] = false);
        if let Some(revised) = search::revise(task, values, &solution) {
            (solution, verdicts) = search::finish(task, values, &revised);
        }
    }
    best.obstacles = skipped;
    (best, verdicts.into_iter().collect())
}

/// Drains these machines one after another, going on from `start`, onto any but the `closed` ones. The steps replace
/// `best` if they achieve more.
fn drain_in_turn<'p>(
    pricing: &Pricing,
    closed: &[HostId],
    start: &Solution,
    hosts: &[HostId],
    order: Order,
    best: &mut Draft<'p>,
    verdicts: &mut Verdicts,
) {
    let problem = best.problem;
    let mut housed = vec![0; problem.classes.len()];
    let provisioning = best.stages.iter().filter(|stage| stage.source.is_none());
    provisioning.flat_map(|stage| &stage.moves).for_each(|(movable, _)| housed[movable.class] += 1);
    let mut task = Task::draining(problem, housed, |_| true);
    task.frees_limits = true;
    closed.iter().for_each(|&host| task.is_closed[host] = true);
    let (solution, judged) = search::drain_in_turn(&task, &pricing.guides[0], start, hosts);
    verdicts.extend(judged);

    let mut skipped = Obstacles::new();
    let draft = loop {
        if let Some(draft) = try_out(problem, &solution, &mut skipped, order) {
            break draft;
        }
    };
    let mut obstacles = std::mem::take(&mut best.obstacles);
    let drained: BTreeSet<HostId> = draft.drained().collect();
    let saves_more = best.drained().all(|host| drained.contains(&host)) && draft.gain() > best.gain();
    if draft.housed() == best.housed() && (draft.gain().0 > best.gain().0 || saves_more) {
        obstacles.extend(best.drained().filter(|host| !drained.contains(host)).map(|host| (host, Obstacle::Later)));
        *best = draft;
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
) -> Option<Draft<'p>> {
    let mut draft = steps::sequence(problem, solution, skipped, order);
    let mut forbidden = draft.apply_spot_rules();
    forbidden.extend(draft.needless_returns());
    forbidden.extend(draft.guesswork());
    let mut setbacks = std::mem::take(&mut draft.obstacles);
    if problem.request.steering {
        setbacks.extend(draft.unprofitable());
    }
    let is_final = forbidden.is_empty() && (setbacks.is_empty() || !problem.request.steering);
    skipped.append(&mut setbacks);
    skipped.append(&mut forbidden);
    is_final.then_some(draft)
}
