//! What a run came to.

use serde::Serialize;

/// The result of a run. Money is dollars per hour, and times are seconds since the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// How long it ran.
    pub seconds: u64,
    /// The price of the nodes at the start.
    pub cost_before: f64,
    /// The price of the nodes at the end.
    pub cost_after: f64,
    /// Their price over the whole run.
    pub cost_mean: f64,
    /// The planner's lower bound for the cluster at the start.
    pub floor: f64,
    /// The planner's lower bound for the cluster at the end.
    pub floor_after: f64,
    /// When the cost first was halfway down to the floor.
    pub seconds_to_half_the_saving: Option<u64>,
    /// When the cost first was 80% of the way down to the floor.
    pub seconds_to_80_percent_of_the_saving: Option<u64>,
    /// When no replica was missing for the first time.
    pub seconds_to_all_ready: Option<u64>,
    /// Nodes at the start.
    pub nodes_before: u64,
    /// Nodes at the end.
    pub nodes_after: u64,
    /// Nodes that joined.
    pub nodes_launched: u64,
    /// Nodes that Tenon chose to remove.
    pub nodes_removed: u64,
    /// Instances that the cloud took back.
    pub interruptions: u64,
    /// Pods made in place of one that was evicted, released or lost. Scaling, rollouts and new Jobs make none.
    pub pod_restarts: u64,
    /// Replicas that were wanted but not ready, summed over time.
    pub missing_replica_seconds: u64,
    /// Workloads that wanted replicas and had none ready, summed over time.
    pub outage_seconds: u64,
    /// Those workloads as `namespace/name`, each with its seconds, the longest first.
    pub outages: Vec<(String, u64)>,
    /// Replicas that are wanted but not ready at the end.
    pub missing_at_end: u64,
    /// Their workloads, as `namespace/name` and in that order.
    pub workloads_missing_at_end: Vec<String>,
    /// The most nodes that had the drain's taint at once.
    pub most_nodes_draining: u64,
    /// Pods, other than daemons, that were still on a node when it went.
    pub pods_lost_with_node: u64,
    /// Running pods of Jobs and other owners whose pods run once, that were evicted or lost.
    pub job_pods_cut_short: u64,
    /// The highest share of a node's CPU that is requested at the end, among those with a pod made during the run.
    /// Placeholders for headroom do not count.
    pub fullest_node_cpu: f64,
    /// When the last pod restarted.
    pub seconds_to_last_restart: Option<u64>,
    /// When the last node joined.
    pub seconds_to_last_launch: Option<u64>,
    /// When the last rollout finished.
    pub seconds_to_last_rollout: Option<u64>,
    /// The run in at most 288 equal stretches.
    pub series: Vec<Point>,
}

/// One stretch of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Point {
    /// When it ends.
    pub at: u64,
    /// The mean price of the nodes.
    pub cost: f64,
    /// Nodes at its end.
    pub nodes: u64,
    /// Pods that restarted in it.
    pub restarts: u64,
    /// Nodes that joined in it.
    pub launches: u64,
    /// The most replicas that were missing at once.
    pub missing: u64,
}
