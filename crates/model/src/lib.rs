//! The cluster as Tenon sees it, the rules that govern it, and the plan.
//!
//! Nothing here knows a wire format, a clock or a network. Each rule is written once, and serves the planner, the
//! checker and the control loop alike.

mod budget;
mod catalog;
mod cluster;
mod cron;
mod daemon;
mod disruption;
pub mod keys;
mod labels;
mod machine;
mod money;
mod node;
mod pdb;
mod plan;
mod pod;
mod pool;
mod resources;
pub mod score;
mod selector;
mod selector_index;
mod settings;
mod shape;
mod taint;
mod template;
mod volume;

pub use budget::{Budget, BudgetSize, BudgetUse, DisruptionReason, Schedule};
pub use catalog::{Catalog, InstanceType, Offering, Price};
pub use cluster::{Cluster, Key, Kind, Object};
pub use cron::Cron;
pub use daemon::DaemonSet;
pub use disruption::{DisruptionRules, Hold, KeptReason};
pub use jiff::{SignedDuration, Timestamp};
pub use labels::{Labels, Name};
pub use machine::Machine;
pub use money::Money;
pub use node::{Claim, Condition, Node, NodeClass, NodeClassRef};
pub use pdb::{Amount, Pdb};
pub use plan::{Change, Cost, Drain, Kept, Launch, LaunchOption, Leaving, Move, Plan, Request, Step, Unschedulable};
pub use pod::{Owner, Phase, Pod, Protection};
pub use pool::{ConsolidationPolicy, NodePool, PoolRequirement};
pub use resources::Resources;
pub use selector::{LabelSelector, NodeSelector, NodeSelectorTerm, Operator, Requirement};
pub use selector_index::SelectorIndex;
pub use settings::{Mode, Policy, Settings, SettingsPatch};
pub use shape::{AffinityTerm, HostPort, InlineDisk, Placement, PodShape, Preferences, Spread, Weighted};
pub use taint::{Effect, Taint, Toleration};
pub use template::NodeTemplate;
pub use volume::*;
