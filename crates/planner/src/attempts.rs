//! Plans on the best terms first, and again on others for as long as a pod or a limit calls for that.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Catalog, Cluster, Name, NodePool, Plan, Request, Resources};

use crate::problem::{HostId, Movable, Problem, Reserved, Terms};
use crate::search::{self, Solution, Task, Verdict};
use crate::steps::{self, Draft, Obstacle, Order};
use crate::{bound, consolidation, summary, with_problem};

/// After so many rounds of concessions, the pods that still have no node give up all their preferences.
const MOST_CONCESSIONS: u32 = 6;

/// The terms of one attempt, and how far the attempts have got.
#[derive(Clone, Default)]
struct Attempt {
    terms: Terms,
    concessions: u32,
    trial: TrialWithoutPreferences,
}

/// The question whether more pods get a node if none keeps a preference, as when limits are short.
#[derive(Clone, Copy, Default, PartialEq)]
enum TrialWithoutPreferences {
    #[default]
    NotAsked,
    /// So many got one with their preferences.
    Asked(usize),
    Answered,
}

/// The plan for the cluster's pods. A pool's limits count only if the plan without them would reach them.
pub fn plan_pods(cluster: &Cluster, catalog: &Catalog, request: &Request, reserved: &Reserved) -> Plan {
    let with_limits = |limited| Attempt { terms: Terms { limited, ..Terms::default() }, ..Attempt::default() };
    let limited = || cluster.pools.values().filter(|pool| !pool.limits.is_empty());
    let usage = if limited().next().is_some() { usage_today(cluster) } else { BTreeMap::new() };
    let is_full = |pool: &NodePool| {
        let used = usage.get(&pool.name).cloned().unwrap_or_default();
        pool.limits.iter().any(|(resource, limit)| used.get(resource) >= *limit)
    };
    let mut attempt = with_limits(limited().filter(|pool| is_full(pool)).map(|pool| pool.name.clone()).collect());
    let mut is_first = true;
    loop {
        let plan =
            match with_problem(cluster, catalog, request, reserved, &attempt.terms, |problem| solve(problem, &attempt))
            {
                Ok(plan) => plan,
                Err(next) => {
                    attempt = *next;
                    continue;
                }
            };
        let unheeded = limited().filter(|pool| !attempt.terms.limited.contains(&pool.name));
        let reached = unheeded.filter(|pool| reaches_limits(&plan, pool, usage.get(&pool.name), cluster, catalog));
        let mut pools: BTreeSet<Name> = reached.map(|pool| pool.name.clone()).collect();
        if pools.is_empty() {
            return plan;
        }
        // What one pool cannot take may fill the next, and so on through all.
        pools.extend(limited().filter(|_| !is_first).map(|pool| pool.name.clone()));
        pools.append(&mut attempt.terms.limited);
        (attempt, is_first) = (with_limits(pools), false);
    }
}

/// What each pool's machines count against its limits.
fn usage_today(cluster: &Cluster) -> BTreeMap<Name, Resources> {
    let mut usage: BTreeMap<Name, Resources> = BTreeMap::new();
    for machine in cluster.machines().iter().filter(|machine| !machine.is_deleting()) {
        if let Some(pool) = machine.pool {
            *usage.entry(pool.name.clone()).or_default() += &NodePool::usage_of(&machine.capacity);
        }
    }
    usage
}

/// Whether the pool would pass a limit if all its launches ran at once, each as the largest of its options.
fn reaches_limits(
    plan: &Plan,
    pool: &NodePool,
    today: Option<&Resources>,
    cluster: &Cluster,
    catalog: &Catalog,
) -> bool {
    let (mut usage, types) = (today.cloned().unwrap_or_default(), catalog.types_for(&cluster.pools[&pool.name]));
    plan.launches().filter(|launch| launch.pool == pool.name).any(|launch| {
        let mut largest = Resources::default();
        launch.options().filter_map(|it| types.get(&it.instance_type)).for_each(|it| largest.raise_to(&it.capacity));
        usage += &NodePool::usage_of(&largest);
        pool.exceeded_limit(&usage).is_some()
    })
}

/// The plan, or the attempt that must be made instead.
fn solve(problem: &Problem, attempt: &Attempt) -> Result<Plan, Box<Attempt>> {
    let consolidates = problem.hosts[..problem.machines].iter().any(|host| host.hold.is_none() || host.is_pinned);

    // Provisioning alone settles which pending pods get a node. No drain may then cost one of them its place.
    let task = Task::provisioning(problem);
    let mut pricing = bound::price(problem, &task.homeless, false);
    let baseline = search::solve(&task, &pricing, None, if consolidates { 0.25 } else { 1.0 });
    let (baseline, _) = search::finish(&task, &pricing.guides[0], &baseline);
    let (baseline, provisioning) = runnable(problem, baseline);
    if let Some(next) = attempt.for_unhoused(&task, &provisioning) {
        return Err(Box::new(next));
    }

    let housed = baseline.pods_by_class(problem);
    if consolidates || housed != task.homeless {
        pricing = bound::price(problem, &housed, consolidates);
    }
    let (draft, verdicts) = match consolidates {
        true => consolidation::consolidate(&pricing, &baseline, provisioning),
        false => (provisioning, BTreeMap::new()),
    };
    match attempt.for_overdue(&draft, &verdicts) {
        Some(next) => Err(Box::new(next)),
        None => Ok(summary::summarize(&draft, &verdicts, pricing.lower_bound)),
    }
}

/// A provisioning solution cut down to the pods that its step can place, and that step.
fn runnable<'p>(problem: &'p Problem<'p>, mut solution: Solution) -> (Solution, Draft<'p>) {
    loop {
        let draft = steps::sequence(problem, &solution, &BTreeMap::new(), Order::Free);
        if draft.housed() == solution.bins.iter().map(|bin| bin.pods.len()).sum() {
            return (solution, draft);
        }
        solution.bins = draft.bins;
    }
}

impl Attempt {
    /// Pods without a node give up their preferences, then take a node that must be replaced, and then have all others
    /// give up theirs.
    fn for_unhoused(&self, task: &Task, provisioning: &Draft) -> Option<Attempt> {
        let (problem, housed, mut next) = (task.problem, provisioning.housed(), self.clone());
        match self.trial {
            TrialWithoutPreferences::NotAsked => {}
            TrialWithoutPreferences::Asked(before) if housed <= before => {
                (next.terms.concedes_everything, next.trial) = (false, TrialWithoutPreferences::Answered);
                return Some(next);
            }
            _ => return None,
        }
        if let Some(next) = self.conceding(problem, provisioning.unhoused()) {
            return Some(next);
        }
        if self.terms.last_resort.is_empty() {
            let mut known = BTreeMap::new();
            let left = provisioning.unhoused();
            let left =
                left.filter(|movable| *known.entry(movable.class).or_insert_with(|| problem.fits_retiring(movable)));
            next.terms.last_resort = left.map(|movable| std::ptr::from_ref(movable.pod)).collect();
            if !next.terms.last_resort.is_empty() {
                return Some(next);
            }
        }
        let is_short = housed < task.homeless.iter().sum::<u32>() as usize;
        let could_concede = problem.homeless.iter().any(|it| problem.classes[it.class].next_concession.is_some());
        (next.terms.concedes_everything, next.trial) = (true, TrialWithoutPreferences::Asked(housed));
        (is_short && could_concede).then_some(next)
    }

    /// If no machine that must be replaced can be, the pods that keep them give up a preference.
    fn for_overdue(&self, draft: &Draft, verdicts: &BTreeMap<HostId, Verdict>) -> Option<Attempt> {
        let problem = draft.problem;
        let is_due = |host: &HostId| !matches!(draft.obstacles.get(host), Some(Obstacle::Budget));
        let in_the_way = problem.overdue().filter(|host| draft.gain().0 == 0 && is_due(host)).flat_map(|host| {
            // A pod that has given up all it can may have lost its room to one that has not.
            let stranded = match verdicts.get(&host) {
                Some(&Verdict::Stranded(class)) => problem.classes[class].next_concession.map(|_| class),
                _ => None,
            };
            problem.hosts[host]
                .movables
                .iter()
                .filter(move |movable| stranded.is_none_or(|class| class == movable.class))
        });
        self.conceding(problem, in_the_way)
    }

    /// The attempt in which each of these pods gives up one more thing, if any can.
    fn conceding<'m>(&self, problem: &Problem, pods: impl Iterator<Item = &'m Movable<'m>>) -> Option<Attempt> {
        let further = pods.filter_map(|movable| {
            let next = problem.classes[movable.class].next_concession?;
            let is_late = self.concessions >= MOST_CONCESSIONS;
            Some((std::ptr::from_ref(movable.pod), if is_late { crate::problem::Concession::EVERYTHING } else { next }))
        });
        let further: Vec<_> = further.collect();
        if further.is_empty() {
            return None;
        }
        let mut next = Attempt { concessions: self.concessions + 1, ..self.clone() };
        next.terms.concessions.extend(further);
        // Each round could leave out other pods than the last.
        if self.concessions > MOST_CONCESSIONS {
            (next.terms.concedes_everything, next.trial) = (true, TrialWithoutPreferences::Answered);
        }
        Some(next)
    }
}
