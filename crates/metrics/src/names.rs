//! Every metric's name, type and labels.

use Shape::{Counter, Gauge, Histogram, Summary};

/// Bounds in seconds: from a request to a long drain.
const SHORT: &[f64] =
    &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];
/// Bounds in seconds: from five minutes to thirty days.
const LONG: &[f64] =
    &[300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 21_600.0, 43_200.0, 86_400.0, 259_200.0, 604_800.0, 2_592_000.0];

#[derive(Debug)]
pub(crate) struct Metric {
    pub name: &'static str,
    pub shape: Shape,
    /// The labels of its series in the ledger. One of a single node or pod brings its own.
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

#[derive(Debug)]
pub(crate) enum Shape {
    Counter,
    Gauge,
    Histogram(&'static [f64]),
    Summary,
}

impl Metric {
    pub(crate) fn bounds(&self) -> &'static [f64] {
        if let Histogram(bounds) = self.shape { bounds } else { &[] }
    }

    /// Whether a standby and a dry run export it too.
    pub(crate) fn is_for_every_replica(&self) -> bool {
        self.name.starts_with("tenon_") || self.name == MASTER_STATUS.name
    }
}

macro_rules! metrics {
    ($($id:ident: $name:literal, $shape:expr, [$($label:ident),*], $help:literal;)*) => {
        $(pub(crate) static $id: Metric =
            Metric { name: $name, shape: $shape, labels: &[$(stringify!($label)),*], help: $help };)*
        pub(crate) static ALL: &[&Metric] = &[$(&$id),*];
    };
}

metrics! {
    BUILD: "tenon_build_info", Gauge, [version, provider], "Always 1.";
    LEADER: "tenon_leader", Gauge, [], "Whether this replica changes the cluster.";
    DRY_RUN: "tenon_dry_run", Gauge, [], "Whether this replica only plans and reports.";
    PAUSED: "tenon_paused", Gauge, [], "Whether voluntary disruption is paused.";
    RIVAL: "tenon_rival", Gauge, [], "Whether a second autoscaler leads, which stops voluntary disruption.";
    STALE: "tenon_stale", Gauge, [], "Whether the view of the cluster may be out of date.";
    COST: "tenon_cost_dollars_per_hour", Gauge, [nodepool, capacity_type], "The price of the nodes that run.";
    NODES: "tenon_nodes", Gauge, [nodepool, capacity_type], "Nodes that run or start.";
    PENDING_AGE: "tenon_oldest_pending_pod_seconds", Gauge, [], "The age of the oldest pod that no node takes.";
    GATED_AGE: "tenon_oldest_gated_pod_seconds", Gauge, [], "The age of the oldest pod at Tenon's scheduling gate.";
    DELETING_AGE: "tenon_oldest_deleting_node_seconds", Gauge, [], "How long the slowest deletion has taken so far.";

    PLAN_TIME: "tenon_plan_timestamp_seconds", Gauge, [], "When the latest plan for the whole cluster came.";
    FLOOR: "tenon_floor_dollars_per_hour", Gauge, [], "No fleet that keeps the held nodes costs less.";
    PLAN_COST: "tenon_plan_cost_dollars_per_hour", Gauge, [], "The price of the fleet after the latest plan.";
    PLAN_SAVING: "tenon_plan_saving_dollars_per_hour", Gauge, [], "What the latest plan saves.";
    OBSERVED_SAVING: "tenon_observed_saving_dollars_per_hour", Gauge, [nodepool], "What Tenon would save in a pool that it only observes.";
    PLAN_REMOVALS: "tenon_plan_removals", Gauge, [nodepool, reason], "Nodes that the latest plan removes.";
    PLAN_LAUNCHES: "tenon_plan_launches", Gauge, [nodepool], "Nodes that the latest plan launches.";
    PLAN_EVICTIONS: "tenon_plan_evictions", Gauge, [nodepool], "Pods that the latest plan restarts.";
    WINDOW: "tenon_window_seconds", Gauge, [nodepool], "The time whose peak demand the pool keeps room for.";
    LIFETIME: "tenon_saving_lifetime_seconds", Gauge, [nodepool], "How long a saving is expected to last.";
    WINDOW_COST: "tenon_window_cost_dollars_per_day", Gauge, [nodepool, window_seconds],
        "What a window would have cost in idle room, launches and waiting pods.";
    KEPT: "tenon_nodes_kept", Gauge, [reason], "Nodes that the latest plan keeps.";
    BLOCKED: "tenon_saving_blocked_dollars_per_hour", Gauge, [reason], "An estimate of what lifting a rule would save.";

    STEPS: "tenon_steps_total", Counter, [nodepool, reason, result], "Steps that have ended.";
    PLANNED_SAVING: "tenon_steps_planned_saving_dollars_per_hour", Gauge, [nodepool], "The sum over ended steps.";
    REALISED_SAVING: "tenon_steps_realised_saving_dollars_per_hour", Gauge, [nodepool], "The sum over ended steps.";
    EVICTIONS: "tenon_evictions_total", Counter, [nodepool, reason], "Pods evicted.";
    STEERED: "tenon_steered_pods_total", Counter, [result], "Steered pods, by whether they landed as planned.";
    CLOUD_REQUEST_TIME: "tenon_cloud_request_duration_seconds", Histogram(SHORT), [operation], "Requests to the cloud.";
    CLOUD_TRIAL: "tenon_cloud_trial_allowed", Gauge, [nodeclass, action, code],
        "In a dry run, whether the cloud would allow an action.";
    CLOUD_REQUEST_ERRORS: "tenon_cloud_request_errors_total", Counter, [operation, code], "Failed requests.";

    KARPENTER_BUILD: "karpenter_build_info", Gauge, [version], "Always 1.";
    MASTER_STATUS: "leader_election_master_status", Gauge, [], "Whether this replica leads.";
    SYNCED: "karpenter_cluster_state_synced", Gauge, [], "Whether the view of the cluster is current.";
    UNSYNCED_TIME: "karpenter_cluster_state_unsynced_time_seconds", Gauge, [], "How long the view has been stale.";
    NODE_COUNT: "karpenter_cluster_state_node_count", Gauge, [], "Nodes, and launched claims that have none yet.";
    UTILIZATION: "karpenter_cluster_utilization_percent", Gauge, [resource_type], "Requests over allocatable.";

    ALLOCATABLE: "karpenter_nodes_allocatable", Gauge, [], "What pods can use of a node.";
    POD_REQUESTS: "karpenter_nodes_total_pod_requests", Gauge, [], "Requests of a node's pods, daemons included.";
    DAEMON_REQUESTS: "karpenter_nodes_total_daemon_requests", Gauge, [], "Requests of a node's DaemonSet pods.";
    OVERHEAD: "karpenter_nodes_system_overhead", Gauge, [], "A node's capacity less its allocatable.";
    NODE_AGE: "karpenter_nodes_current_lifetime_seconds", Gauge, [], "A node's age.";
    NODES_CREATED: "karpenter_nodes_created_total", Counter, [nodepool, zone], "Nodes that have registered.";
    NODES_TERMINATED: "karpenter_nodes_terminated_total", Counter, [nodepool, zone], "Nodes that have gone.";
    NODES_DRAINED: "karpenter_nodes_drained_total", Counter, [nodepool], "Nodes whose drain has ended.";
    NODE_LIFETIME: "karpenter_nodes_lifetime_duration_seconds", Histogram(LONG), [nodepool], "Ages of nodes as they go.";
    NODE_TERMINATION: "karpenter_nodes_termination_duration_seconds", Summary, [nodepool], "From deleted to gone.";

    CLAIMS_CREATED: "karpenter_nodeclaims_created_total", Counter, [nodepool, reason], "NodeClaims made.";
    CLAIMS_TERMINATED: "karpenter_nodeclaims_terminated_total", Counter, [nodepool, capacity_type, zone],
        "NodeClaims that have gone.";
    CLAIMS_DISRUPTED: "karpenter_nodeclaims_disrupted_total", Counter,
        [nodepool, reason, capacity_type, consolidation_policy, termination_mode], "NodeClaims that Tenon deleted.";
    CLAIMS_UNHEALTHY: "karpenter_nodeclaims_unhealthy_disrupted_total", Counter, [nodepool, capacity_type, image_id],
        "NodeClaims that node repair deleted.";
    CLAIM_TERMINATION: "karpenter_nodeclaims_termination_duration_seconds", Histogram(SHORT), [nodepool],
        "From deleted to gone.";
    INSTANCE_TERMINATION: "karpenter_nodeclaims_instance_termination_duration_seconds", Histogram(SHORT), [nodepool],
        "From terminating the instance to the claim being gone.";
    CLAIM_CONDITIONS: "operator_nodeclaim_status_condition_count", Gauge, [], "1 for each condition of a NodeClaim.";

    USAGE: "karpenter_nodepools_usage", Gauge, [nodepool, resource_type], "What a pool's nodes count against limits.";
    LIMIT: "karpenter_nodepools_limit", Gauge, [nodepool, resource_type], "A pool's limits.";
    ALLOWED: "karpenter_nodepools_allowed_disruptions", Gauge, [nodepool, reason], "The size of the tightest budget.";
    CONSUMING: "karpenter_nodepools_nodes_consuming_budgets", Gauge, [nodepool, reason], "Nodes that count against it.";
    POOL_COST: "karpenter_nodepools_cost_total", Gauge, [nodepool], "The hourly price of a pool's nodes.";
    POOL_CONDITIONS: "operator_nodepool_status_condition_count", Gauge, [], "1 for each condition of a NodePool.";

    POD_STATE: "karpenter_pods_state", Gauge, [], "1 for each pod.";
    POD_UNBOUND: "karpenter_pods_unbound_time_seconds", Gauge, [], "The age of a pod that has no node.";
    POD_UNSTARTED: "karpenter_pods_unstarted_time_seconds", Gauge, [], "The age of a pod that does not run yet.";
    POD_BOUND: "karpenter_pods_bound_duration_seconds", Histogram(SHORT), [], "From created to bound.";
    POD_STARTUP: "karpenter_pods_startup_duration_seconds", Summary, [], "From created to running.";
    PODS_DRAINED: "karpenter_pods_drained_total", Counter, [reason], "Pods evicted.";
    EVICTION_REQUESTS: "karpenter_pods_eviction_requests_total", Counter, [code], "Evictions asked for.";

    SCHEDULING_TIME: "karpenter_scheduler_scheduling_duration_seconds", Histogram(SHORT), [controller], "Planning.";
    WAITING_PODS: "karpenter_scheduler_queue_depth", Gauge, [controller], "Pods that kube-scheduler cannot place.";
    UNSCHEDULABLE: "karpenter_scheduler_unschedulable_pods_count", Gauge, [controller], "Pods that fit no pool.";

    DECISIONS: "karpenter_voluntary_disruption_decisions_total", Counter, [decision, reason, consolidation_type],
        "Steps begun.";
    POOL_DECISIONS: "karpenter_voluntary_disruption_decisions_by_nodepool_total", Counter,
        [nodepool, decision, reason, consolidation_type], "Steps begun.";
    QUEUE_FAILURES: "karpenter_voluntary_disruption_queue_failures_total", Counter,
        [decision, reason, consolidation_type], "Steps undone.";
    ELIGIBLE: "karpenter_voluntary_disruption_eligible_nodes", Gauge, [reason], "Nodes that the latest plan removes.";
    EVALUATION_TIME: "karpenter_voluntary_disruption_decision_evaluation_duration_seconds", Histogram(SHORT), [],
        "Planning the whole cluster.";

    MESSAGES_RECEIVED: "karpenter_interruption_received_messages_total", Counter, [message_type], "Messages read.";
    MESSAGES_DELETED: "karpenter_interruption_deleted_messages_total", Counter, [], "Messages deleted.";
    MESSAGE_WAIT: "karpenter_interruption_message_queue_duration_seconds", Histogram(SHORT), [], "Time in the queue.";

    PROVIDER_TIME: "karpenter_cloudprovider_duration_seconds", Histogram(SHORT), [method, provider],
        "Launching, terminating and listing instances.";
    PROVIDER_ERRORS: "karpenter_cloudprovider_errors_total", Counter, [method, provider, error], "Failed calls.";
    OFFERING_AVAILABLE: "karpenter_cloudprovider_instance_type_offering_available", Gauge, [],
        "Whether the provider sells an offering.";
    OFFERING_PRICE: "karpenter_cloudprovider_instance_type_offering_price_estimate", Gauge, [],
        "An offering's hourly price.";
    TYPE_CORES: "karpenter_cloudprovider_instance_type_cpu_cores", Gauge, [], "An instance type's cores.";
    TYPE_MEMORY: "karpenter_cloudprovider_instance_type_memory_bytes", Gauge, [], "An instance type's memory.";

    ACTIONS: "controller_runtime_reconcile_total", Counter, [controller, result], "Actions that have ended.";
    ACTION_ERRORS: "controller_runtime_reconcile_errors_total", Counter, [controller], "Failed actions.";
    ACTION_TIME: "controller_runtime_reconcile_time_seconds", Histogram(SHORT), [controller], "How long actions took.";
    QUEUE_DEPTH: "workqueue_depth", Gauge, [name], "Actions that wait or run.";
}
