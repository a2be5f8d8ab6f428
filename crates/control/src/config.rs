//! How the loop is set up.

use std::sync::Arc;

use tenon_model::{DefaultSpread, Name, Pod, SettingsPatch, SignedDuration};

/// The loop's settings that are not in the cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// How pods are aimed at the nodes planned for them.
    pub steering: Steering,
    /// Tenon's own namespace, whose pods are never steered.
    pub namespace: Name,
    /// Group and kind of the provider's node class. Pools and claims of any other are left alone.
    pub node_class: (Name, Name),
    /// Whether Karpenter goes on launching, replacing and terminating the nodes, of any class, and the loop only
    /// consolidates the pools that are entrusted to it.
    pub beside_karpenter: bool,
    /// Settings that beat every policy.
    pub overrides: SettingsPatch,
    /// A batch of pending pods closes after this long without a new one.
    pub batch_idle: SignedDuration,
    /// A batch of pending pods closes after this long in any case.
    pub batch_max: SignedDuration,
    /// False if Karpenter's feature gate `SpotToSpotConsolidation` is explicitly so.
    pub spot_to_spot: bool,
    /// Karpenter's other feature gates.
    pub gates: Gates,
    /// The provider's rules for unhealthy nodes.
    pub repair_rules: Vec<RepairRule>,
    /// Karpenter's `LEGACY_NODE_REPAIR`: an unhealthy node goes at once, whatever budgets say.
    pub legacy_node_repair: bool,
    /// Whether a node whose offering the catalog lacks has drifted.
    pub catalog_is_complete: bool,
    /// Karpenter's `PREFERENCE_POLICY=Ignore`.
    pub ignores_preferences: bool,
    /// Karpenter's `MIN_VALUES_POLICY=BestEffort`.
    pub relaxes_min_values: bool,
    /// kube-scheduler's default spread constraints, from Karpenter's `SCHEDULER_CONFIG`.
    pub default_spreads: Vec<DefaultSpread>,
    /// Whether to plan and report, and ask for no other action.
    pub dry_run: bool,
    /// Seeds the names of NodeClaims. It should differ from one start to the next.
    pub seed: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            steering: Steering::default(),
            namespace: "tenon".into(),
            node_class: ("karpenter.kwok.sh".into(), "KWOKNodeClass".into()),
            beside_karpenter: false,
            overrides: SettingsPatch::default(),
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            spot_to_spot: true,
            gates: Gates::default(),
            repair_rules: [Some(false), None].map(|status| RepairRule::new("Ready", status, 10)).into(),
            legacy_node_repair: false,
            catalog_is_complete: false,
            ignores_preferences: false,
            relaxes_min_values: false,
            default_spreads: Vec::new(),
            dry_run: false,
            seed: 0,
        }
    }
}

/// Karpenter's feature gates. One that only lets a user's objects take effect is on unless it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gates {
    /// `NodeRepair`.
    pub node_repair: bool,
    /// `ReservedCapacity`.
    pub reserved_capacity: bool,
    /// `NodeOverlay`.
    pub node_overlay: bool,
    /// `StaticCapacity`.
    pub static_capacity: bool,
    /// `CapacityBuffer`.
    pub capacity_buffer: bool,
    /// `TerminateFirstDrift`.
    pub terminate_first_drift: bool,
    /// `TerminateFirstRepair`.
    pub terminate_first_repair: bool,
    /// `PodDeletionCostManagement`.
    pub pod_deletion_cost_management: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            node_repair: false,
            reserved_capacity: true,
            node_overlay: true,
            static_capacity: true,
            capacity_buffer: true,
            terminate_first_drift: false,
            terminate_first_repair: false,
            pod_deletion_cost_management: false,
        }
    }
}

impl Gates {
    /// Where Karpenter has written deletion costs, they say nothing of what an eviction costs.
    pub fn weigh(self, pod: &mut Arc<Pod>) {
        if self.pod_deletion_cost_management && pod.deletion_cost.is_some() {
            Arc::make_mut(pod).disruption_cost.get_or_insert(0);
        }
    }
}

/// A node is unhealthy while a condition has this status, and is replaced once that has lasted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepairRule {
    /// The condition's type.
    pub condition: Name,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    /// How long it is put up with.
    pub toleration: SignedDuration,
    /// How long the drain of such a node may take.
    pub drain_limit: SignedDuration,
}

impl RepairRule {
    /// A rule that waits so many minutes.
    pub fn new(condition: &str, status: Option<bool>, minutes: i64) -> Self {
        Self {
            condition: condition.into(),
            status,
            toleration: SignedDuration::from_mins(minutes),
            drain_limit: SignedDuration::from_mins(10),
        }
    }
}

/// How pods are aimed at the nodes planned for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Steering {
    /// Not at all: only drains that suit kube-scheduler's own choices are planned.
    Off,
    /// As [`Steering::Nominate`], and as [`Steering::Affinity`] once kube-scheduler has shown that it follows no
    /// nomination.
    #[default]
    Auto,
    /// By preferred node affinity.
    Affinity,
    /// By affinity, and by a scheduling gate that holds the pod until it is nominated to its node.
    Nominate,
}
