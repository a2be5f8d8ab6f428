//! Use beside requests: which nodes a plan overloads, and what right-sized requests would save.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use tenon_model::{Key, Machine, Money, Name, Phase, Pod, Workload};

use crate::restrictions::BYTES_PER_MILLICORE;
use crate::{Outcome, Study};

const RESOURCES: [&str; 2] = ["cpu", "memory"];
/// A right-sized request is its use times this, as by VPA and KRR,
const MARGIN: f64 = 1.15;
/// and at least KRR's least.
const LEAST: [i64; 2] = [10, 100_000_000];
/// A request that is so near to the right one is left alone.
const TOLERANCE: f64 = 0.1;
const MOST_CAUSES: usize = 3;

/// Millicores and bytes, each if it is known.
pub type Use = [Option<i64>; 2];

/// What pods have used.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// By pod, also for those that are gone: the highest daily 95th percentile of CPU, and the peak of memory.
    pub pods: BTreeMap<Key, Use>,
    /// The pods that have been killed for lack of memory.
    pub killed: BTreeSet<Key>,
    /// The workloads that an HPA scales on their utilization of a resource.
    pub autoscaled: BTreeSet<(Key, Name)>,
    /// What is missing or partial.
    pub notes: Vec<String>,
}

/// What use says of a plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sizing {
    /// The nodes whose pods would use more than they have, if all peaked together. The worst comes first.
    pub overloaded: Vec<Overload>,
    /// By resource, the share of each node that would have to stay free to prevent that.
    pub headroom: BTreeMap<&'static str, f64>,
    /// The plan's end.
    pub as_is: Outcome,
    /// The end of a plan with the right-sized requests.
    pub resized: Outcome,
    /// The workloads whose requests would change, the largest saving first.
    pub workloads: Vec<Resize>,
    /// What is missing, partial or left alone.
    pub notes: Vec<String>,
}

/// A node after the plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Overload {
    /// Its name.
    pub node: Name,
    /// What it lacks.
    pub resource: &'static str,
    /// Its pods' use, as a share of its allocatable.
    pub share: f64,
    /// The workloads that use the most beyond their requests there.
    pub causes: Vec<String>,
}

/// A workload's right size, for one pod. CPU is in millicores, and memory in bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    /// The workload.
    pub workload: String,
    /// How many pods it has.
    pub pods: usize,
    /// The CPU requested, and the right amount.
    pub cpu: [i64; 2],
    /// The same for memory.
    pub memory: [i64; 2],
    /// Its share of the replan's saving, by what it frees or takes.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_saving: Money,
}

/// A workload of today.
#[derive(Default)]
struct Profile<'a> {
    pods: Vec<&'a Pod>,
    /// The most of any of its pods, present or past.
    peak: Use,
    was_killed: bool,
}

impl Study {
    /// Sets the use beside the plan, and plans again with right-sized requests.
    pub fn sizing(&self, usage: &Usage) -> Sizing {
        let (profiles, mut notes) = (self.profiles(usage), usage.notes.clone());
        let unmeasured = profiles.values().filter(|it| it.peak.contains(&None)).count();
        notes.extend((unmeasured > 0).then(|| {
            format!("{unmeasured} of {} workloads lack a measurement, and count at their requests.", profiles.len())
        }));
        let (mut overloaded, mut headroom) = (Vec::new(), BTreeMap::new());
        for machine in self.settled().cluster.machines() {
            for (overload, needed) in (0..RESOURCES.len()).filter_map(|at| overload(&machine, at, usage, &profiles)) {
                headroom.entry(overload.resource).and_modify(|most| *most = needed.max(*most)).or_insert(needed);
                overloaded.push(overload);
            }
        }
        overloaded.sort_by(|a, b| b.share.total_cmp(&a.share));
        let (mut case, mut workloads) = (self.case.clone(), Vec::new());
        case.request.crowding = false;
        for (workload, profile) in &profiles {
            let Some(resize) = profile.resize(workload, usage, &mut notes) else { continue };
            // A rollout makes the pods anew, and no template or VPA then has the last word on their size.
            case.edit_pods(profile.pods.iter().map(|pod| pod.key.clone()), |pod| {
                let requests = &mut Arc::make_mut(&mut pod.shape).requests;
                (requests.cpu, requests.memory) = (resize.cpu[1], resize.memory[1]);
                (pod.node, pod.phase, pod.ready, pod.unschedulable) = (None, Phase::Pending, false, true);
            });
            let key = Key::new(workload.namespace, workload.name);
            case.cluster.deployments.get_mut(&key).into_iter().for_each(|it| Arc::make_mut(it).template = None);
            case.cluster.stateful_sets.get_mut(&key).into_iter().for_each(|it| Arc::make_mut(it).template = None);
            workloads.push(resize);
        }
        let as_is = Outcome::of(&self.plan);
        let resized = if workloads.is_empty() { as_is } else { Outcome::of(&case.plan()) };
        share_out(as_is.hourly_cost - resized.hourly_cost, &mut workloads);
        Sizing { overloaded, headroom, as_is, resized, workloads, notes }
    }

    fn profiles<'a>(&'a self, usage: &Usage) -> BTreeMap<Workload<'a>, Profile<'a>> {
        let (cluster, mut profiles) = (&self.case.cluster, BTreeMap::<Workload, Profile>::new());
        for pod in cluster.pods().filter(|pod| pod.is_active() && !pod.is_placeholder()) {
            profiles.entry(pod.workload()).or_default().pods.push(pod);
        }
        let named: BTreeMap<_, _> = profiles.keys().map(|it| ((it.namespace, it.name), *it)).collect();
        for (key, used) in &usage.pods {
            // A pod's name is its workload's, with one or two words after it.
            let stems = key.name.rmatch_indices('-').take(2).map(|(at, _)| &key.name[..at]);
            let by_name = || stems.filter_map(|stem| named.get(&(&*key.namespace, stem)).copied()).next();
            let workload = cluster.pod(key).map(|pod| pod.workload()).or_else(by_name);
            if let Some(profile) = workload.and_then(|it| profiles.get_mut(&it)) {
                profile.peak = [0, 1].map(|at| profile.peak[at].max(used[at]));
                profile.was_killed |= usage.killed.contains(key);
            }
        }
        profiles
    }
}

impl Profile<'_> {
    fn resize(&self, workload: &Workload, usage: &Usage, notes: &mut Vec<String>) -> Option<Resize> {
        let sample = self.pods.first().filter(|pod| pod.needs_home() && pod.owner.is_some() && !pod.shape.runs_once)?;
        let [cpu, memory] = [0, 1].map(|at| {
            let (resource, requested) = (RESOURCES[at], sample.shape.requests.get(RESOURCES[at]));
            let right = self.peak[at].map_or(requested, |used| LEAST[at].max((used as f64 * MARGIN) as i64));
            if right.abs_diff(requested) as f64 <= TOLERANCE * requested as f64 {
                return [requested; 2];
            }
            let is_autoscaled =
                usage.autoscaled.contains(&(Key::new(workload.namespace, workload.name), resource.into()));
            let obstacle = match is_autoscaled {
                true => Some("an HPA scales it on that, and would change its replicas instead"),
                false => {
                    (self.was_killed && resource == "memory" && right < requested).then_some("it has run out of that")
                }
            };
            notes.extend(obstacle.map(|why| format!("The {resource} of {workload} is left alone: {why}.")));
            [requested, if obstacle.is_some() { requested } else { right }]
        });
        let resize =
            Resize { workload: workload.to_string(), pods: self.pods.len(), cpu, memory, hourly_saving: Money::ZERO };
        (cpu[0] != cpu[1] || memory[0] != memory[1]).then_some(resize)
    }
}

/// The machine's overload in one resource, and the headroom under which such pods would have fitted.
fn overload(
    machine: &Machine,
    at: usize,
    usage: &Usage,
    profiles: &BTreeMap<Workload, Profile>,
) -> Option<(Overload, f64)> {
    let (resource, mut excess) = (RESOURCES[at], BTreeMap::<Workload, i64>::new());
    let (mut requested, mut used) = (0.0, 0.0);
    for pod in machine.pods.iter().filter(|pod| pod.is_active() && !pod.is_placeholder()) {
        let request = pod.shape.requests.get(resource);
        let own = usage.pods.get(&pod.key).and_then(|it| it[at]);
        let amount = own.or_else(|| profiles.get(&pod.workload())?.peak[at]).unwrap_or(request);
        (requested, used) = (requested + request as f64, used + amount as f64);
        excess
            .entry(pod.workload())
            .and_modify(|it| *it = it.saturating_add(amount - request))
            .or_insert(amount - request);
    }
    let share = used / Some(machine.allocatable.get(resource)).filter(|room| *room > 0)? as f64;
    let mut causes: Vec<_> = excess.into_iter().filter(|(_, excess)| *excess > 0).collect();
    causes.sort_by_key(|(_, excess)| -excess);
    let causes = causes.iter().take(MOST_CAUSES).map(|(workload, _)| workload.to_string()).collect();
    let overload = Overload { node: machine.name.clone(), resource, share, causes };
    (share > 1.0).then(|| (overload, (100.0 * (1.0 - requested / used)).ceil() / 100.0))
}

fn share_out(saving: Money, workloads: &mut [Resize]) {
    let freed = |it: &Resize| {
        it.pods as f64 * ((it.cpu[0] - it.cpu[1]) as f64 + (it.memory[0] - it.memory[1]) as f64 / BYTES_PER_MILLICORE)
    };
    // Those that pull the other way get none, so that no share is larger than the whole.
    let part = |it: &Resize| (freed(it) * saving.0.signum() as f64).max(0.0);
    let all: f64 = workloads.iter().map(part).sum();
    workloads.iter_mut().for_each(|it| it.hourly_saving = saving.times(part(it) / all.max(f64::MIN_POSITIVE)));
    workloads.sort_by(|a, b| freed(b).total_cmp(&freed(a)));
}
