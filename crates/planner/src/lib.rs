//! Plans provisioning and consolidation for a whole cluster.
//!
//! [`plan`] is a pure function. It reduces the cluster to classes of pods and sites for them, prices the pods, which
//! also yields the lower bound, searches for a cheap end state, and replays the way there pod by pod. Its effort is
//! counted in probes, never in time, so the same input gives the same plan on any machine.

mod bound;
mod problem;
mod reasons;
mod search;
mod steps;
mod summary;
mod tally;

use std::collections::BTreeMap;

use tenon_model::{Catalog, Cluster, Name, Plan, Pod, Request};

use crate::bound::Pricing;
use crate::problem::{Problem, SiteId};
use crate::search::{Solution, Task, Verdict};
use crate::steps::{Obstacle, Outline};

/// How often the search may rework a solution whose steps do not all run. After that they are only left out.
const REVISIONS: usize = 3;

/// Finds room for the pending pods, and the cheapest fleet that is worth its evictions.
pub fn plan(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let sets = cluster.daemons();
    let daemons: Vec<Pod> = sets.iter().map(|set| set.pod(&Name::default())).collect();
    let problem = Problem::new(cluster, catalog, request, &sets, &daemons);
    let consolidates = problem.drainable().next().is_some();

    // Provisioning alone settles which pending pods get a node. No drain may then cost one of them its place.
    let task = Task::provisioning(&problem);
    let mut pricing = bound::price(&problem, &task.homeless, false);
    let baseline = search::solve(&task, &pricing, None, if consolidates { 0.25 } else { 1.0 });
    let (baseline, _) = search::finish(&task, &pricing.guides[0], &baseline);
    let (baseline, provisioning) = runnable(&problem, baseline);
    let housed = baseline.pods_by_class(&problem);
    if consolidates || housed != task.homeless {
        pricing = bound::price(&problem, &housed, consolidates);
    }
    let (outline, verdicts) = match consolidates {
        true => consolidate(Task::consolidation(&problem, housed), &pricing, &baseline, provisioning),
        false => (provisioning, BTreeMap::new()),
    };
    summary::summarize(&outline, &verdicts, pricing.lower_bound)
}

/// A provisioning solution cut down to the pods that its step can place, and that step.
fn runnable<'p>(problem: &'p Problem<'p>, mut solution: Solution) -> (Solution, Outline<'p>) {
    loop {
        let outline = steps::sequence(problem, &solution, &BTreeMap::new());
        if outline.housed() == solution.bins.iter().map(|bin| bin.pods.len()).sum() {
            return (solution, outline);
        }
        solution.bins = outline.bins;
    }
}

/// The steps of the best solution that can be carried out, or `provisioning` if that is better.
fn consolidate<'p>(
    mut task: Task<'p>,
    pricing: &Pricing,
    baseline: &Solution,
    mut provisioning: Outline<'p>,
) -> (Outline<'p>, BTreeMap<SiteId, Verdict>) {
    let (problem, values) = (task.problem, &pricing.guides[0]);
    let (mut solution, mut verdicts) =
        search::finish(&task, values, &search::solve(&task, pricing, Some(baseline), 1.0));
    let mut skipped = BTreeMap::new();
    for round in 0.. {
        let mut outline = steps::sequence(problem, &solution, &skipped);
        let mut setbacks = std::mem::take(&mut outline.obstacles);
        if problem.request.steering {
            setbacks.extend(outline.unprofitable().into_iter().map(|site| (site, Obstacle::NotWorthIt)));
        }
        let is_final = setbacks.is_empty() || !problem.request.steering;
        skipped.append(&mut setbacks);
        if is_final {
            if outline.housed() == provisioning.housed() && outline.gain() >= provisioning.gain() {
                provisioning = outline;
            }
            break;
        }
        if round >= REVISIONS {
            continue;
        }
        let limits_bind = task.frees_limits && skipped.values().any(|obstacle| matches!(obstacle, Obstacle::Launch(_)));
        let revised = if limits_bind && round == REVISIONS - 1 {
            task.frees_limits = false;
            Some(search::solve(&task, pricing, Some(baseline), 0.5))
        } else {
            skipped.keys().for_each(|&site| task.may_drain[site] = false);
            search::revise(&task, values, &solution)
        };
        if let Some(revised) = revised {
            (solution, verdicts) = search::finish(&task, values, &revised);
        }
    }
    provisioning.obstacles = skipped;
    (provisioning, verdicts.into_iter().collect())
}
