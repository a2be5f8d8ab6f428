//! Tenon's own settings, and the NodePoolPolicies that change them.

use jiff::SignedDuration;

use crate::{Amount, Cluster, Headroom, Money, Name, WorkloadRule};

/// A pool is allowed at least this many evictions a minute when its rate is a percentage.
const LEAST_EVICTIONS_PER_MINUTE: u32 = 20;

/// Declares the settings once, with their defaults, and the patch that has each as an option. Those after the
/// semicolon are unset by default.
macro_rules! settings {
    (
        $($(#[$doc:meta])+ $field:ident: $type:ty = $default:expr),+;
        $($(#[$unset_doc:meta])+ $unset:ident: $unset_type:ty,)+
    ) => {
        /// The settings in force for one pool.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $($(#[$doc])+ pub $field: $type,)+
            $($(#[$unset_doc])+ pub $unset: Option<$unset_type>,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)+ $($unset: None,)+ }
            }
        }

        /// The settings that a policy or the command line states.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct SettingsPatch {
            $($(#[$doc])+ pub $field: Option<$type>,)+
            $($(#[$unset_doc])+ pub $unset: Option<$unset_type>,)+
        }

        impl SettingsPatch {
            /// What this states, and for the rest what `fallback` does.
            pub fn or(&self, fallback: &SettingsPatch) -> SettingsPatch {
                Self {
                    $($field: self.$field.as_ref().or(fallback.$field.as_ref()).cloned(),)+
                    $($unset: self.$unset.or(fallback.$unset),)+
                }
            }
        }

        impl Settings {
            fn apply(&mut self, patch: &SettingsPatch) {
                $(if let Some(value) = &patch.$field {
                    self.$field.clone_from(value);
                })+
                $(self.$unset = patch.$unset.or(self.$unset);)+
            }
        }
    };
}

settings! {
    /// Whether voluntary disruption is carried out or only reported.
    mode: Mode = Mode::Active,
    /// Dollars per pod restarted.
    eviction_cost: Money = Money::from_dollars(0.05),
    /// Dollars per fresh node.
    launch_cost: Money = Money::from_dollars(0.05),
    /// Dollars for each minute that a pod waits for a node.
    wait_cost: Money = Money::from_dollars(0.01),
    /// Dollars per node-hour on top of the price.
    node_cost: Money = Money::ZERO,
    /// A change must repay its one-off costs within this time. Positive.
    payback: SignedDuration = SignedDuration::from_hours(24),
    /// A change must save this fraction, from 0 to 1, of the price of the nodes that it replaces.
    min_saving: f64 = 0.05,
    /// Capacity goes only if it was surplus for this long. The control loop may wait longer.
    stabilization_window: SignedDuration = SignedDuration::from_mins(5),
    /// A younger node is not consolidated.
    min_node_lifetime: SignedDuration = SignedDuration::from_mins(10),
    /// The rate of voluntary evictions.
    max_evictions_per_minute: Amount = Amount::Percent(10),
    /// How long after a node has drifted its pods that run to completion may hold it.
    job_drift_timeout: SignedDuration = SignedDuration::from_hours(24),
    /// Dollars per hour for a workload that is gathered from several nodes on one, or from several zones in one.
    spread_cost: Money = Money::from_dollars(0.01),
    /// The room to keep free on each node.
    headroom: Headroom = Headroom::default();
    /// Whether a Deployment's pod is evicted only once its replacement is ready. Unset, its last ready pod is.
    start_before_stop: bool,
    /// A workload's voluntary evictions in a rolling day, over its replicas.
    max_moves_per_replica_per_day: u32,
    /// A pool's launches that only save money, in a rolling day.
    max_launches_per_day: u32,
}

/// Whether Tenon disrupts a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It does.
    Active,
    /// It provisions, and only reports voluntary disruption.
    Observe,
}

impl Settings {
    /// The hourly saving that repays `one_off` dollars just in time.
    pub fn hourly(&self, one_off: Money) -> Money {
        crate::prospects::spread(one_off, self.payback)
    }

    /// Evictions allowed in a minute, in a pool that runs `pods` pods.
    pub fn evictions_per_minute(&self, pods: u32) -> u32 {
        match self.max_evictions_per_minute {
            Amount::Pods(rate) => rate,
            Amount::Percent(0) => 0,
            share => share.of(pods).max(LEAST_EVICTIONS_PER_MINUTE),
        }
    }
}

/// A NodePoolPolicy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Its name.
    pub name: Name,
    /// The pools that it is for; empty is all.
    pub pools: Vec<Name>,
    /// What it sets.
    pub settings: SettingsPatch,
    /// What it sets for the workloads that it selects.
    pub workloads: Vec<WorkloadRule>,
}

impl Cluster {
    /// The settings of a pool. Field by field, `overrides` beat a policy that names the pool, which beats one that
    /// does not; among equals the first name wins.
    pub fn settings(&self, pool: &str, overrides: &SettingsPatch) -> Settings {
        let general = self.policies.values().rev().filter(|policy| policy.pools.is_empty());
        let named = self.policies.values().rev().filter(|policy| policy.pools.iter().any(|name| **name == *pool));
        let mut settings = Settings::default();
        general.chain(named).for_each(|policy| settings.apply(&policy.settings));
        settings.apply(overrides);
        settings
    }
}
