//! Why a node, pod or pool is as it is, and what a change would do.
//!
//! A [`Study`] is a [`Case`] and its plan. Whatever it says of a saving comes from changing the case and planning
//! again. Like the planner it does no I/O, and its answers are data for `tenon-report` to show.

mod budgets;
mod case;
mod effect;
mod fleet;
mod history;
mod lift;
mod misses;
mod names;
mod node;
mod pod;
mod pool;
mod ranking;
mod restart;
mod restrictions;
mod risks;
mod rules;
mod settle;
mod sizing;
mod spending;
mod status;
mod study;
mod what_if;

pub use budgets::{BudgetState, Permit, Window};
pub use case::Case;
pub use effect::{Effect, Outcome};
pub use fleet::{Fate, Fill, NodeSummary};
pub use history::runs_beside_karpenter;
pub use misses::{NearMiss, PoolFit};
pub use names::NotFound;
pub use node::{ChangeSummary, NodeExplanation, PodMove};
pub use pod::{PodExplanation, PodFate};
pub use pool::{Learning, Limit, PoolExplanation, Setting, Share, WindowCost, WorkloadSetting};
pub use ranking::{Obstacle, ObstacleKind, Ranking, default_replans};
pub use restrictions::Allowance;
pub use risks::{Busiest, Exposure, Gap, Gathering, Risks, Shift, ZoneLoss};
pub use rules::{Replan, Rule};
pub use sizing::{Overload, Resize, Sizing, Usage, Use};
pub use spending::Spending;
pub use status::{NextStep, PoolStatus, Prospect, Status};
pub use study::Study;
pub use tenon_control::{Conclusion, Day, Decision, LEDGER_DAYS};
pub use what_if::{Change, WhatIf, what_if};

fn dollars<S: serde::Serializer>(money: &tenon_model::Money, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(money.dollars())
}
