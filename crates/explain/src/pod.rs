//! Why a pod waits, moves or stays.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_api::{format_bytes, format_millis};
use tenon_model::{DisruptionRules, Money, Pod, Resources, Timestamp};

use crate::history::History;
use crate::names::resolve;
use crate::restart::cost_reasons;
use crate::{Fate, NearMiss, NodeSummary, NotFound, PoolFit, Rule, Study};

/// All that is known of a pod.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodExplanation {
    /// As `namespace/name`.
    pub name: String,
    /// What it is a replica of.
    pub workload: String,
    /// What it requests, as quantities by resource.
    pub requests: BTreeMap<String, String>,
    /// What its replacement will request, if that is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement_requests: Option<BTreeMap<String, String>>,
    /// What the plan does with it.
    pub fate: PodFate,
    /// Why it gets no node, or else why it may not be evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When that ends by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Its node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeSummary>,
    /// The node that the plan gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<NodeSummary>,
    /// What a plan charges for restarting it.
    #[serde(serialize_with = "crate::dollars")]
    pub eviction_dollars: Money,
    /// Why that is not simply the pool's `evictionCost`.
    pub eviction_cost_reasons: Vec<String>,
    /// Whether its replacement would be ready before it stops.
    pub starts_first: bool,
    /// How many evictions each PodDisruptionBudget that selects it allows.
    pub disruption_budgets: BTreeMap<String, u32>,
    /// If it holds its node, the rules that do.
    pub rules: Vec<Rule>,
    /// If it gets no node, what each pool lacks.
    pub pools: Vec<PoolFit>,
    /// The nearest of the pools' misses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest_miss: Option<NearMiss>,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

/// What a plan does with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum PodFate {
    /// It gets no node.
    Pending,
    /// It is pending, and gets one.
    Placed,
    /// It is evicted, and its replacement has room.
    Moved,
    /// It stays where it is.
    Stays,
    /// It needs no other node: it has finished, is terminating, or belongs to a node that goes.
    Ends,
}

impl Study {
    /// Explains the pod that is `namespace/name`, or that alone has this name.
    pub fn pod(&self, name: &str) -> Result<PodExplanation, NotFound> {
        let history = &History::of(&self.case.cluster);
        let cluster = &self.case.cluster;
        let pods: Vec<&Pod> = cluster.pods().map(|pod| &**pod).collect();
        let key = resolve("pod", name, pods.iter().map(|pod| &pod.key))?;
        let pod = pods[pods.partition_point(|pod| pod.key < *key)];

        let rules = DisruptionRules::new(cluster, self.case.request.now);
        let node = pod.node.as_ref().and_then(|node| self.summary(node));
        let moved = self.plan.moves().find(|moved| moved.pod == *key);
        let waiting = self.plan.unschedulable.iter().find(|waiting| waiting.pod == *key);
        let fate = match moved {
            Some(moved) if moved.from.is_some() => PodFate::Moved,
            Some(_) => PodFate::Placed,
            None if waiting.is_some() || (pod.node.is_none() && pod.is_active()) => PodFate::Pending,
            None if !pod.is_active() || node.as_ref().is_some_and(|node| node.fate == Fate::Removed) => PodFate::Ends,
            None => PodFate::Stays,
        };
        let hold = rules.pod_hold(pod).filter(|_| fate == PodFate::Stays);
        let kept = self.plan.kept.iter().find(|kept| hold.is_some() && Some(&kept.node) == pod.node.as_ref());
        let of_daemon = (fate == PodFate::Pending && pod.is_node_bound())
            .then(|| "the pod belongs to one node, so no other node would help it".to_owned());
        let pools = if waiting.is_some() { self.pool_fits(pod) } else { Vec::new() };
        let pool = node.as_ref().and_then(|node| node.node_pool.as_deref());
        let settings = cluster.settings(pool.unwrap_or_default(), &self.case.request.overrides);
        let replacement = Some(cluster.replacement_requests(pod)).filter(|it| *it != pod.shape.requests);
        let unsteered = (!pod.shape.is_steerable()).then(|| match &pod.shape.scheduler {
            Some(scheduler) => {
                format!("The scheduler {scheduler} places it, so Tenon makes room but does not steer it.")
            }
            None => "It is scheduled with a group, so Tenon makes room but does not steer it.".to_owned(),
        });
        let pdbs = rules.pdbs_of(pod).into_iter().map(|pdb| (pdb.key.to_string(), rules.allowance(pdb)));
        Ok(PodExplanation {
            name: key.to_string(),
            workload: pod.workload().to_string(),
            requests: quantities(&pod.shape.requests),
            replacement_requests: replacement.as_ref().filter(|_| pod.node.is_some()).map(quantities),
            fate,
            until: hold.as_ref().and_then(|hold| hold.until),
            message: waiting.map(|waiting| waiting.message.clone()).or(of_daemon).or(hold.map(|hold| hold.message)),
            destination: moved.and_then(|moved| self.summary(&moved.to)),
            eviction_dollars: rules.eviction_cost(pod, &settings),
            eviction_cost_reasons: cost_reasons(pod, cluster, &rules, &settings),
            starts_first: rules.starts_first(pod, &settings),
            disruption_budgets: pdbs.collect(),
            rules: kept.map_or_else(Vec::new, |kept| self.rules_holding(&kept.node, &kept.hold)),
            nearest_miss: pools.iter().filter_map(|fit| fit.nearest.clone()).min_by_key(NearMiss::distance),
            pools,
            notes: unsteered.into_iter().chain(self.notes_for(pool, history)).collect(),
            node,
        })
    }
}

fn quantities(requests: &Resources) -> BTreeMap<String, String> {
    let requests = requests.iter().filter(|(resource, _)| *resource != "pods");
    requests.map(|(resource, amount)| (resource.to_owned(), quantity(resource, amount))).collect()
}

/// An amount of a resource as a manifest would spell it.
pub(crate) fn quantity(resource: &str, amount: i64) -> String {
    match resource {
        "cpu" => format_millis(amount),
        "memory" | "ephemeral-storage" => format_bytes(amount),
        _ => amount.to_string(),
    }
}
