//! A plain checker for plans and their steps.
//!
//! It shares the model's rules with the planner, and none of its search. It plays a step pod by pod on a [`Replay`] of
//! the cluster, and asks kube-scheduler's filters at every binding.

mod buffers;
mod checker;
mod costs;
mod fault;
mod focus;
mod launch;
mod plan;
mod plugins;
mod preferences;
mod refusal;
mod replay;
mod seat;
mod unsteered;
mod waves;

pub use checker::check_step;
pub use fault::{Fault, LaunchFault};
pub use plan::check_plan;
pub use refusal::Refusal;
pub use replay::{Checkpoint, Replay, Scheduler};
pub use seat::takes_beside;
pub use unsteered::{Landing, replay_unsteered};
