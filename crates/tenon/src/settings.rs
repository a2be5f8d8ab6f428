//! The flags that override NodePoolPolicies.

use tenon_api::setting;
use tenon_model::{Amount, Mode, Money, SettingsPatch, SignedDuration};

#[derive(Debug, clap::Args)]
#[group(id = "settings")]
#[command(next_help_heading = "Settings (each overrides every NodePoolPolicy)")]
pub struct Args {
    /// The cost of restarting one pod [default: 0.05]
    #[arg(long, value_name = "DOLLARS", value_parser = setting::dollars)]
    eviction_cost: Option<Money>,
    /// The one-off cost of a fresh node, such as its image pulls [default: 0]
    #[arg(long, value_name = "DOLLARS", value_parser = setting::dollars)]
    launch_cost: Option<Money>,
    /// The cost of a node-hour on top of its price, such as licences [default: 0]
    #[arg(long, value_name = "DOLLARS", value_parser = setting::dollars)]
    node_cost: Option<Money>,
    /// A change must repay its one-off costs within this time [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = setting::positive_duration)]
    payback: Option<SignedDuration>,
    /// A change must save this much of the price of the nodes it replaces [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = setting::share)]
    min_saving: Option<f64>,
    /// A younger node is not consolidated [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = setting::duration)]
    min_node_lifetime: Option<SignedDuration>,
    /// The pace of evictions, as a number or a percentage of the pool's pods [default: 10%]
    #[arg(long, value_name = "AMOUNT", value_parser = setting::amount)]
    max_evictions_per_minute: Option<Amount>,
    /// Active, or Observe to have disruption only reported [default: Active]
    #[arg(long, value_name = "MODE", value_parser = setting::mode)]
    mode: Option<Mode>,
}

impl Args {
    pub fn patch(&self) -> SettingsPatch {
        SettingsPatch {
            mode: self.mode,
            eviction_cost: self.eviction_cost,
            launch_cost: self.launch_cost,
            node_cost: self.node_cost,
            payback: self.payback,
            min_saving: self.min_saving,
            min_node_lifetime: self.min_node_lifetime,
            max_evictions_per_minute: self.max_evictions_per_minute,
        }
    }
}
