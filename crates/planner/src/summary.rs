//! Writes the plan: its steps, what stays and why, and the sums.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Cost, Kept, Key, Leaving, Money, Plan, Unschedulable};

use crate::problem::SiteId;
use crate::search::Verdict;
use crate::steps::Outline;

/// The plan for an outline. `verdicts` say why the search kept the machines that no rule holds.
pub fn summarize(outline: &Outline, verdicts: &BTreeMap<SiteId, Verdict>, lower_bound: Money) -> Plan {
    let problem = outline.problem;
    let (steps, changes) = outline.write();
    let mut plan = Plan { steps, changes, notes: problem.notes.clone(), ..Plan::default() };
    plan.pods = problem.cluster.pods().filter(|pod| pod.needs_home()).count();

    let provisioning = outline.stages.iter().filter(|stage| stage.source.is_none());
    let housed: FxHashSet<&Key> =
        provisioning.flat_map(|stage| &stage.moves).map(|(mover, _)| &mover.pod.key).collect();
    let mut messages = FxHashMap::default();
    for mover in problem.homeless.iter().filter(|mover| !housed.contains(&mover.pod.key)) {
        let message = messages.entry(mover.class).or_insert_with(|| problem.why_homeless(mover.class)).clone();
        plan.unschedulable.push(Unschedulable { pod: mover.pod.key.clone(), message });
    }
    let refused =
        problem.refused.iter().map(|(pod, message)| Unschedulable { pod: pod.key.clone(), message: message.clone() });
    plan.unschedulable.extend(refused);
    plan.unschedulable.sort_by(|a, b| a.pod.cmp(&b.pod));

    let drained: FxHashSet<SiteId> = outline.stages.iter().filter_map(|stage| stage.source).collect();
    for (at, site) in problem.sites[..problem.machines].iter().enumerate().filter(|(at, _)| !drained.contains(at)) {
        let Some(machine) = site.machine() else { continue };
        let (node, price) = (machine.name.clone(), site.price);
        if machine.is_deleting() && !machine.pods.iter().any(|pod| pod.is_protected(problem.request.now)) {
            plan.leaving.push(Leaving { node, price });
            continue;
        }
        let (obstacle, verdict) = (outline.obstacles.get(&at).copied(), verdicts.get(&at).copied());
        let hold =
            site.hold.clone().unwrap_or_else(|| problem.why_kept(at, outline.bins[at].pods.len(), obstacle, verdict));
        plan.kept.push(Kept { node, price, hold });
    }

    let before = problem.sites[..problem.machines].iter().map(|site| site.price);
    let after = plan.kept.iter().map(|kept| kept.price).chain(plan.launches().map(|launch| launch.choice.price));
    let after: Vec<_> = after.collect();
    plan.cost = Cost {
        before: before.clone().map(|price| price.hourly).sum(),
        after: after.iter().map(|price| price.hourly).sum(),
        lower_bound,
        estimated: before.chain(after).any(|price| price.estimated),
    };
    plan
}
