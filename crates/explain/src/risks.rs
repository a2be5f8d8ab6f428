//! What a plan does to availability, on the way and in the end.

mod layout;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;
use tenon_model::{Cluster, DisruptionRules, Name, Plan, Pod, Request, Workload};

use self::layout::Layout;
use crate::restart::gap_cause;

/// The risks of a plan. Lists are in name order.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Risks {
    /// The workloads that have no ready pod for a while.
    pub gaps: Vec<Gap>,
    /// The pods that restart and have a volume, or are a StatefulSet's.
    pub stateful_pods_moved: Vec<String>,
    /// The pods that are evicted although they run once.
    pub work_cut_short: Vec<String>,
    /// The workloads that end on one node or in one zone, and began in several.
    pub spread_lost: Vec<Gathering>,
    /// The node with the most pods, daemons aside.
    pub most_pods_on_one_node: Shift<Busiest>,
    /// What the loss of each zone would take down.
    pub zones: Vec<ZoneLoss>,
}

/// Something now, and after the plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Shift<T> {
    /// Now.
    pub before: T,
    /// After the plan.
    pub after: T,
}

/// A workload that restarts with a gap.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gap {
    /// Its kind, namespace and name.
    pub workload: String,
    /// Why no replacement is ready first.
    pub cause: String,
}

/// A workload that is gathered.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gathering {
    /// Its kind, namespace and name.
    pub workload: String,
    /// On how many nodes it runs.
    pub nodes: Shift<usize>,
    /// In how many zones.
    pub zones: Shift<usize>,
}

/// The node with the most pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Busiest {
    /// Its name, unless no node has a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    /// How many it has.
    pub pods: usize,
}

/// What the loss of a zone would take down.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ZoneLoss {
    /// The zone.
    pub zone: Name,
    /// Now, and after the plan.
    #[serde(flatten)]
    pub loss: Shift<Exposure>,
}

/// What one zone holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    /// Its nodes.
    pub nodes: usize,
    /// Their pods, daemons aside.
    pub pods: usize,
    /// The workloads that have no pod elsewhere, but for those that run once.
    pub workloads_down: Vec<String>,
    /// How many of those have several replicas.
    pub replicated_down: usize,
}

impl Risks {
    /// Those of a plan that was made for this cluster and request.
    pub fn of(cluster: &Cluster, plan: &Plan, request: &Request) -> Self {
        let (before, after) = (Layout::before(cluster), Layout::after(cluster, plan));
        let moved = plan.moves().filter(|moved| moved.from.is_some()).filter_map(|moved| cluster.pod(&moved.pod));
        let moved: Vec<&Pod> = moved.map(|pod| &**pod).collect();
        let names = |is_meant: fn(&Pod) -> bool| {
            let pods = moved.iter().filter(|pod| is_meant(pod));
            Vec::from_iter(pods.map(|pod| pod.key.to_string()).collect::<BTreeSet<_>>())
        };
        Self {
            gaps: gaps(&moved, cluster, plan, request),
            stateful_pods_moved: names(|pod| pod.has_volume() || pod.is_owned_by("StatefulSet")),
            work_cut_short: names(|pod| pod.shape.runs_once),
            spread_lost: spread_lost(&before, &after),
            most_pods_on_one_node: Shift { before: before.busiest(), after: after.busiest() },
            zones: zones(&before, &after),
        }
    }
}

fn gaps(moved: &[&Pod], cluster: &Cluster, plan: &Plan, request: &Request) -> Vec<Gap> {
    let rules = DisruptionRules::new(cluster, request.now);
    let serves = |pod: &Pod| pod.ready && pod.is_active() && !pod.shape.runs_once;
    let settings: HashMap<_, _> =
        cluster.pools.keys().map(|pool| (pool, cluster.settings(pool, &request.overrides))).collect();
    let drains = plan.steps.iter().filter_map(|step| step.drain.as_ref());
    let drained: HashMap<&Name, _> = drains.filter_map(|it| Some((&it.node, settings.get(&it.pool)?))).collect();
    // The pods of a node that is being deleted do not wait for one another.
    let mut doomed: HashMap<Workload, u32> = HashMap::new();
    let leaving: HashSet<&Name> = plan.leaving.iter().map(|leaving| &leaving.node).collect();
    let displaced = leaving.iter().flat_map(|node| cluster.pods_on(node)).filter(|pod| serves(pod) && pod.needs_home());
    let displaced: Vec<&Pod> = displaced.map(|pod| &**pod).collect();
    displaced.iter().for_each(|pod| *doomed.entry(pod.workload()).or_default() += 1);

    let lost = displaced.iter().filter(|pod| doomed[&pod.workload()] > rules.ready_siblings(pod));
    let lost = lost.map(|pod| (pod.workload().to_string(), "its node is being deleted".to_owned()));
    let restarted = moved.iter().filter_map(|pod| {
        let settings = drained.get(pod.node.as_ref()?).filter(|settings| rules.leaves_gap(pod, settings))?;
        Some((pod.workload().to_string(), gap_cause(pod, cluster, settings)))
    });
    let causes: BTreeMap<String, String> = lost.chain(restarted).collect();
    causes.into_iter().map(|(workload, cause)| Gap { workload, cause }).collect()
}

fn spread_lost(before: &Layout, after: &Layout) -> Vec<Gathering> {
    let gathered = after.workloads().filter_map(|(workload, now)| {
        let was = before.reach_of(workload)?;
        let nodes = Shift { before: was.nodes.len(), after: now.nodes.len() };
        let zones = Shift { before: was.zones.len(), after: now.zones.len() };
        let is_gathered = [&nodes, &zones].iter().any(|count| count.before > 1 && count.after == 1);
        is_gathered.then(|| Gathering { workload: workload.to_string(), nodes, zones })
    });
    let mut gathered: Vec<Gathering> = gathered.collect();
    gathered.sort_by(|a, b| a.workload.cmp(&b.workload));
    gathered
}

fn zones(before: &Layout, after: &Layout) -> Vec<ZoneLoss> {
    let (mut before, mut after) = (before.exposures(), after.exposures());
    let zones: BTreeSet<&Name> = before.keys().chain(after.keys()).copied().collect();
    let loss = |zone: &Name| {
        let [before, after] = [&mut before, &mut after].map(|exposures| exposures.remove(zone).unwrap_or_default());
        ZoneLoss { zone: zone.clone(), loss: Shift { before, after } }
    };
    zones.into_iter().map(loss).collect()
}
