//! The flags that override NodePoolPolicies, and Karpenter's flags that change how Tenon decides.

use std::sync::Arc;

use clap::ValueEnum;
use tenon_api::setting;
use tenon_control::{Config, Gates};
use tenon_model::{
    Amount, Catalog, Cluster, DefaultSpread, Headroom, Mode, Money, Request, SchedulingPolicy, SettingsPatch,
    SignedDuration,
};

#[derive(Debug, clap::Args)]
#[group(id = "settings")]
#[command(next_help_heading = "Settings (each overrides every NodePoolPolicy)")]
pub struct Args {
    /// The cost of restarting one pod [default: 0.05]
    #[arg(long, value_name = "DOLLARS", allow_hyphen_values = true, value_parser = setting::dollars)]
    eviction_cost: Option<Money>,
    /// The one-off cost of a fresh node, such as its image pulls [default: 0.05]
    #[arg(long, value_name = "DOLLARS", allow_hyphen_values = true, value_parser = setting::dollars)]
    launch_cost: Option<Money>,
    /// The cost of a minute that a pod waits for a node [default: 0.01]
    #[arg(long, value_name = "DOLLARS", allow_hyphen_values = true, value_parser = setting::dollars)]
    wait_cost: Option<Money>,
    /// The cost of a node-hour on top of its price, such as licences [default: 0]
    #[arg(long, value_name = "DOLLARS", allow_hyphen_values = true, value_parser = setting::dollars)]
    node_cost: Option<Money>,
    /// A change must repay its one-off costs within this time [default: 24h]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::positive_duration)]
    payback: Option<SignedDuration>,
    /// A change must save this much of the price of the nodes it replaces [default: 5%]
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true, value_parser = setting::share)]
    min_saving: Option<f64>,
    /// Capacity goes only if it was surplus for at least this long; `plan` assumes that it was [default: 5m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::duration)]
    stabilization_window: Option<SignedDuration>,
    /// A younger node is not consolidated [default: 10m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::duration)]
    min_node_lifetime: Option<SignedDuration>,
    /// The pace of evictions, as a number or a percentage of the pool's pods [default: 10%]
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true, value_parser = setting::amount)]
    max_evictions_per_minute: Option<Amount>,
    /// A workload's consolidation evictions in a rolling day, over its replicas [default: no limit]
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true, value_parser = setting::count)]
    max_moves_per_replica_per_day: Option<u32>,
    /// A pool's launches that only save money, in a rolling day [default: no limit]
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true, value_parser = setting::count)]
    max_launches_per_day: Option<u32>,
    /// Evict a Deployment's pod only once its replacement is ready [default: only its last ready pod]
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = setting::switch)]
    start_before_stop: Option<bool>,
    /// How long a drifted node waits for pods that run to completion, such as a Job's [default: 24h]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::duration)]
    job_drift_timeout: Option<SignedDuration>,
    /// The hourly cost of gathering a workload on one node, or in one zone [default: 0.01]
    #[arg(long, value_name = "DOLLARS", allow_hyphen_values = true, value_parser = setting::dollars)]
    spread_cost: Option<Money>,
    /// Room to keep free on each node: 5% for both CPU and memory, or cpu=5%,memory=2Gi [default: 0]
    #[arg(long, value_name = "AMOUNTS", allow_hyphen_values = true, value_parser = setting::headroom)]
    headroom: Option<Headroom>,
    /// Active, or Observe to have disruption only reported [default: Active]
    #[arg(long, value_name = "MODE", value_parser = setting::mode)]
    mode: Option<Mode>,
    /// Karpenter's feature gates. NodeRepair, PodDeletionCostManagement and TerminateFirst's two are off unless set, the rest on
    #[arg(long, value_name = "GATE=BOOL,...", env = "FEATURE_GATES", value_parser = feature_gates)]
    feature_gates: Option<FeatureGates>,
    /// Under NodeRepair, delete an unhealthy node at once, whatever budgets say
    #[arg(long, env = "LEGACY_NODE_REPAIR")]
    legacy_node_repair: bool,
    /// Whether pods' soft constraints count [default: Respect]
    #[arg(long, value_name = "POLICY", env = "PREFERENCE_POLICY", ignore_case = true)]
    preference_policy: Option<PreferencePolicy>,
    /// Whether a launch may fall short of a NodePool's minValues [default: Strict]
    #[arg(long, value_name = "POLICY", env = "MIN_VALUES_POLICY", ignore_case = true)]
    min_values_policy: Option<MinValuesPolicy>,
    /// YAML or JSON with kube-scheduler's podTopologySpread.defaultConstraints
    #[arg(long, value_name = "TEXT", env = "SCHEDULER_CONFIG", value_parser = default_spreads)]
    scheduler_config: Option<Arc<[DefaultSpread]>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct FeatureGates {
    spot_to_spot: bool,
    others: Gates,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "verbatim")]
enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "verbatim")]
enum MinValuesPolicy {
    Strict,
    BestEffort,
}

impl Default for FeatureGates {
    fn default() -> Self {
        Self { spot_to_spot: true, others: Gates::default() }
    }
}

impl Args {
    /// Sets up the control loop.
    pub fn configure(&self, config: &mut Config) {
        let (gates, scheduling) = (self.feature_gates.unwrap_or_default(), self.scheduling());
        config.legacy_node_repair = self.legacy_node_repair;
        (config.overrides, config.spot_to_spot, config.gates) = (self.patch(), self.spot_to_spot(), gates.others);
        config.ignores_preferences = scheduling.ignores_preferences;
        config.relaxes_min_values = scheduling.relaxes_min_values;
        config.default_spreads = scheduling.default_spreads;
    }

    /// Sets up a single plan. What a gate turns off is taken out of its input.
    pub fn apply(&self, request: &mut Request, cluster: &mut Cluster, catalog: &mut Catalog) {
        let FeatureGates { spot_to_spot, others } = self.feature_gates.unwrap_or_default();
        (request.overrides, request.spot_to_spot, request.scheduling) = (self.patch(), spot_to_spot, self.scheduling());
        request.resizes_static_pools = others.static_capacity;
        cluster.overlays.retain(|_, _| others.node_overlay);
        cluster.buffers.retain(|_, _| others.capacity_buffer);
        for mut pod in cluster.pods().filter(|pod| pod.deletion_cost.is_some()).cloned().collect::<Vec<_>>() {
            others.weigh(&mut pod);
            cluster.apply(tenon_model::Object::Pod(pod));
        }
        if !others.reserved_capacity {
            let kinds = catalog.views_mut().flat_map(|types| types.values_mut());
            let offerings = kinds.flat_map(|kind| &mut Arc::make_mut(kind).offerings);
            offerings.for_each(|offering| offering.available &= &*offering.capacity_type != "reserved");
        }
    }

    pub fn spot_to_spot(&self) -> bool {
        self.feature_gates.unwrap_or_default().spot_to_spot
    }

    fn scheduling(&self) -> SchedulingPolicy {
        SchedulingPolicy {
            ignores_preferences: self.preference_policy == Some(PreferencePolicy::Ignore),
            relaxes_min_values: self.min_values_policy == Some(MinValuesPolicy::BestEffort),
            default_spreads: self.scheduler_config.as_deref().unwrap_or_default().to_vec(),
        }
    }

    pub fn patch(&self) -> SettingsPatch {
        SettingsPatch {
            mode: self.mode,
            eviction_cost: self.eviction_cost,
            launch_cost: self.launch_cost,
            wait_cost: self.wait_cost,
            max_launches_per_day: self.max_launches_per_day,
            node_cost: self.node_cost,
            payback: self.payback,
            min_saving: self.min_saving,
            min_node_lifetime: self.min_node_lifetime,
            max_evictions_per_minute: self.max_evictions_per_minute,
            stabilization_window: self.stabilization_window,
            max_moves_per_replica_per_day: self.max_moves_per_replica_per_day,
            start_before_stop: self.start_before_stop,
            job_drift_timeout: self.job_drift_timeout,
            spread_cost: self.spread_cost,
            headroom: self.headroom.clone(),
        }
    }
}

fn default_spreads(text: &str) -> Result<Arc<[DefaultSpread]>, String> {
    tenon_live::default_spreads(text).map(Into::into).map_err(|cause| format!("{cause:#}"))
}

/// The last mention of a gate counts, in the spellings that Go reads. Unknown gates are ignored, as by Karpenter.
fn feature_gates(text: &str) -> Result<FeatureGates, String> {
    let mut gates = FeatureGates::default();
    for gate in text.split(',').map(str::trim).filter(|gate| !gate.is_empty()) {
        let refuse = || format!("{gate:?} is not a gate and true or false, as in SpotToSpotConsolidation=false");
        let (name, value) = gate.split_once('=').ok_or_else(refuse)?;
        let switch = match &*name.trim().to_ascii_lowercase() {
            "spottospotconsolidation" => &mut gates.spot_to_spot,
            "noderepair" => &mut gates.others.node_repair,
            "reservedcapacity" => &mut gates.others.reserved_capacity,
            "nodeoverlay" => &mut gates.others.node_overlay,
            "staticcapacity" => &mut gates.others.static_capacity,
            "capacitybuffer" => &mut gates.others.capacity_buffer,
            "terminatefirstdrift" => &mut gates.others.terminate_first_drift,
            "terminatefirstrepair" => &mut gates.others.terminate_first_repair,
            "poddeletioncostmanagement" => &mut gates.others.pod_deletion_cost_management,
            _ => continue,
        };
        *switch = match &*value.trim().to_ascii_lowercase() {
            "1" | "t" | "true" => true,
            "0" | "f" | "false" => false,
            _ => return Err(refuse()),
        };
    }
    Ok(gates)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_explicit_false_turns_spot_to_spot_off() {
        let spot_to_spot = |text| feature_gates(text).map(|gates| gates.spot_to_spot);
        for gates in ["", "NodeRepair=false", "SpotToSpotConsolidation=false,SpotToSpotConsolidation=true"] {
            assert_eq!(spot_to_spot(gates), Ok(true), "{gates}");
        }
        for gates in ["SpotToSpotConsolidation=false", "NodeOverlay=true, SpotToSpotConsolidation = False,"] {
            assert_eq!(spot_to_spot(gates), Ok(false), "{gates}");
        }
        assert!(spot_to_spot("SpotToSpotConsolidation").is_err());
    }

    #[test]
    fn each_gate_has_its_own_switch() {
        let switches = |text: &str| {
            let it = feature_gates(text).unwrap().others;
            [!it.node_repair, it.reserved_capacity, it.node_overlay, it.static_capacity, it.capacity_buffer]
        };
        assert_eq!(switches("Unheard=maybe"), [true; 5]);
        let flipped =
            ["NodeRepair=1", "ReservedCapacity=f", "NodeOverlay=0", "StaticCapacity=F", "CapacityBuffer=false"];
        for (at, gate) in flipped.into_iter().enumerate() {
            assert_eq!(switches(gate), [0, 1, 2, 3, 4].map(|other| other != at), "{gate}");
        }
    }
}
