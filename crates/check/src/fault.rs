//! What can be wrong with a step or a plan.

use tenon_model::{Hold, Key, Money, Name};

use crate::Refusal;

/// Why a step or a plan must not be carried out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each has its message")]
pub enum Fault {
    #[error("node {0} does not exist")]
    UnknownNode(Name),
    #[error("node {node} must stay: {}", hold.message)]
    Held { node: Name, hold: Hold },
    #[error("node {0} is drained as empty, but is not")]
    NotEmpty(Name),
    #[error("node {0} is drained to be replaced, but need not be")]
    NotRetiring(Name),
    #[error("{pod} needs a home, and has no move off {node}")]
    LeftBehind { pod: Key, node: Name },
    #[error("{0} does not exist, or needs no node")]
    UnknownPod(Key),
    #[error("{0} is not where its move starts")]
    WrongSource(Key),
    #[error("{pod} is moved off {node}, which is not being drained")]
    NeedlessMove { pod: Key, node: Name },
    #[error("{pod} is moved to {node}, which is being drained or still starting")]
    UnfitDestination { pod: Key, node: Name },
    #[error("{pod} cannot go to {node}: {refusal}")]
    Refused { pod: Key, node: Name, refusal: Refusal },
    #[error("moving {pod} to {node} would make one of its preferences worse")]
    PreferenceBroken { pod: Key, node: Name },
    #[error("launch {launch}: {fault}")]
    Launch { launch: Name, fault: LaunchFault },
    #[error("the budgets of NodePool {pool} allow {allowed} disruptions, and wave {wave} needs more")]
    OverBudget { pool: Name, wave: u32, allowed: u32 },
    #[error("step {step} {problem}")]
    Misordered { step: usize, problem: &'static str },
    #[error("{0} needs a node, and is neither placed nor listed as unschedulable")]
    PodUnaccounted(Key),
    #[error("{0} is listed as unschedulable, but is placed, listed twice or in no need of a node")]
    WronglyListed(Key),
    #[error("node {node} is drained, leaving or kept {times} times")]
    NodeUnaccounted { node: Name, times: usize },
    #[error("{node} does not have the room stated for CapacityBuffer {buffer}: {refusal}")]
    NoBufferRoom { buffer: Key, node: Name, refusal: Refusal },
    #[error("the {field} stated for {subject} is wrong")]
    Misstated { subject: String, field: &'static str },
    #[error("the lower bound ${}/h is above the cost ${}/h", bound.dollars(), after.dollars())]
    BoundAboveCost { bound: Money, after: Money },
}

/// Why a node must not be launched. An option is named as `type/zone/capacity type`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each has its message")]
pub enum LaunchFault {
    #[error("its name is taken")]
    NameTaken,
    #[error("NodePool {0} is missing, static or being deleted, or its node class is not ready")]
    UnusablePool(Name),
    #[error("its pool does not leave the label {0} open")]
    ClosedLabel(Name),
    #[error("{0} is not available, or not allowed in its pool")]
    NotOffered(String),
    #[error("{0} costs more than the price ceiling")]
    AboveCeiling(String),
    #[error("its options have too few values of {0} for minValues")]
    MinValues(Name),
    #[error("{option} takes its pool over the limit on {resource}")]
    OverLimit { option: String, resource: Name },
    #[error("{option} needs more than is left of {quota}")]
    QuotaSpent { option: String, quota: Name },
    #[error("the alternative {option} does not take {pod}: {refusal}")]
    UnfitAlternative { option: String, pod: Key, refusal: Refusal },
    #[error("the alternative {option} lies in another {key}, which {pod} depends on")]
    OtherDomain { option: String, pod: Key, key: Name },
}
