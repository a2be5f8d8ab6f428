//! Plans provisioning and consolidation for a whole cluster.
//!
//! [`plan`] is a pure function. It reduces the cluster to classes of pods and sites for them, prices the pods, which
//! also yields the lower bound, searches for a cheap end state, and replays the way there pod by pod. Its effort is
//! counted in probes, never in time, so the same input gives the same plan on any machine.

mod blocked;
mod bound;
mod buffers;
mod consolidation;
mod crowding;
mod problem;
mod reasons;
mod search;
mod steps;
mod summary;
mod tally;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Catalog, Cluster, Key, Name, Plan, Pod, Request};

use crate::problem::{Errand, Problem};
use crate::search::{Solution, Task};
use crate::steps::{Order, Outline};

/// Finds room for pending pods and CapacityBuffers, replaces the nodes that must go, and finds the cheapest fleet that
/// is worth its evictions.
pub fn plan(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let cluster = &*request.scheduling.applied_to(cluster);
    let mut plan = match cluster.buffers.values().any(|buffer| buffer.count > 0) {
        true => buffers::plan(cluster, catalog, request),
        false => plan_pods(cluster, catalog, request),
    };
    if request.crowding {
        plan.crowding = Some(crowding::crowding(cluster, catalog, request, &plan));
    }
    plan
}

/// The plan for the cluster's pods. Only those that find no other place are offered the nodes that must be replaced.
fn plan_pods(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let mut desperate = BTreeSet::new();
    loop {
        let is_last = !desperate.is_empty();
        match with_problem(cluster, catalog, request, &Errand::Plan { desperate }, |problem| solve(problem, is_last)) {
            Ok(plan) => return plan,
            Err(pods) => desperate = pods,
        }
    }
}

fn with_problem<T>(
    cluster: &Cluster,
    catalog: &Catalog,
    request: &Request,
    errand: &Errand,
    work: impl FnOnce(&Problem) -> T,
) -> T {
    let sets = cluster.daemons();
    let daemons: Vec<Pod> = sets.iter().map(|set| set.pod(&Name::default())).collect();
    work(&Problem::new(cluster, catalog, request, &sets, &daemons, errand))
}

/// The plan or, unless this try `is_last`, the pods that only a node that must be replaced has room for.
fn solve(problem: &Problem, is_last: bool) -> Result<Plan, BTreeSet<Key>> {
    let consolidates = problem.sites[..problem.machines].iter().any(|site| site.hold.is_none() || site.is_pinned);

    // Provisioning alone settles which pending pods get a node. No drain may then cost one of them its place.
    let task = Task::provisioning(problem);
    let mut pricing = bound::price(problem, &task.homeless, false);
    let baseline = search::solve(&task, &pricing, None, if consolidates { 0.25 } else { 1.0 });
    let (baseline, _) = search::finish(&task, &pricing.guides[0], &baseline);
    let (baseline, provisioning) = runnable(problem, baseline);
    if !is_last {
        let mut known = BTreeMap::new();
        let left = provisioning.unhoused();
        let left = left.filter(|mover| *known.entry(mover.class).or_insert_with(|| problem.fits_retiring(mover)));
        let desperate: BTreeSet<Key> = left.map(|mover| mover.pod.key.clone()).collect();
        if !desperate.is_empty() {
            return Err(desperate);
        }
    }
    let housed = baseline.pods_by_class(problem);
    if consolidates || housed != task.homeless {
        pricing = bound::price(problem, &housed, consolidates);
    }
    let (outline, verdicts) = match consolidates {
        true => consolidation::consolidate(&pricing, &baseline, provisioning),
        false => (provisioning, BTreeMap::new()),
    };
    Ok(summary::summarize(&outline, &verdicts, pricing.lower_bound))
}

/// A provisioning solution cut down to the pods that its step can place, and that step.
fn runnable<'p>(problem: &'p Problem<'p>, mut solution: Solution) -> (Solution, Outline<'p>) {
    loop {
        let outline = steps::sequence(problem, &solution, &BTreeMap::new(), Order::Free);
        if outline.housed() == solution.bins.iter().map(|bin| bin.pods.len()).sum() {
            return (solution, outline);
        }
        solution.bins = outline.bins;
    }
}
