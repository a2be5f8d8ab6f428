//! Reasons to leave a node or pod running.

use jiff::Timestamp;

/// Why a plan keeps a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KeptReason {
    /// No NodePool owns it.
    Unmanaged,
    /// Its pool has a fixed number of replicas.
    StaticPool,
    /// It is still starting.
    NotInitialized,
    /// It is being deleted, and something holds that up.
    Deleting,
    /// An annotation on it or on one of its pods, or a policy that protects one of them.
    DoNotDisrupt,
    /// A PodDisruptionBudget allows no eviction, or several select one pod.
    PodDisruptionBudget,
    /// One of its pods does work that cannot resume, and is left to finish.
    RunsToCompletion,
    /// Nothing would recreate one of its pods.
    UnownedPod,
    /// One of its pods has a constraint that Tenon does not model.
    UnmodelledPod,
    /// One of its pods could not be read.
    MalformedPod,
    /// Its pool's consolidation policy.
    ConsolidationPolicy,
    /// Its pool's `consolidateAfter`.
    ConsolidateAfter,
    /// It is younger than `minNodeLifetime`.
    MinNodeLifetime,
    /// Its pool's disruption budget allows nothing now.
    Budget,
    /// The caller asked to leave it alone, or a pod is nominated to it.
    Busy,
    /// One of its pods has nowhere else to go.
    NoRoom,
    /// Replacing it would save too little to repay the restarts.
    NotWorthIt,
    /// It takes pods from elsewhere.
    Destination,
    /// Nothing cheaper was found for its pods.
    Cheapest,
    /// One of its pods belongs to a workload that is being rolled out.
    Rollout,
    /// Moving its pods would exceed `maxMovesPerReplicaPerDay`.
    MoveLimit,
    /// A rule for spot nodes forbids its replacement.
    SpotRules,
    /// Moving its pods would make one of their stated preferences worse.
    Preference,
    /// Gathering one of its workloads on one node or in one zone costs more than it saves.
    Spread,
    /// Replacing it would exceed `maxLaunchesPerDay`.
    LaunchLimit,
    /// Its replacement is cheaper only by a guessed price.
    GuessedPrice,
    /// Its pool or class has a setting that Tenon does not know, and that may forbid this.
    UnknownSetting,
    /// Traffic has been shifted away from its zone.
    ImpairedZone,
    /// Its pool is in the mode `Observe`, or Tenon is paused.
    Observed,
}

impl KeptReason {
    /// Its name in output.
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// Whether it stands in the way of a saving, rather than there being none to have.
    pub fn is_blocker(self) -> bool {
        !matches!(self, Self::NotWorthIt | Self::Destination | Self::Cheapest)
    }
}

/// A reason to leave a node or pod running.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// The rule.
    pub reason: KeptReason,
    /// The rule applied to this case, naming the objects.
    pub message: String,
    /// When it ends by itself, if that is known.
    pub until: Option<Timestamp>,
}

impl Hold {
    /// A hold with no known end.
    pub fn new(reason: KeptReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), until: None }
    }

    pub(crate) fn timed(reason: KeptReason, message: String, until: Timestamp) -> Self {
        Self { reason, message: format!("{message} until {until}"), until: Some(until) }
    }
}
