//! What a driver tells the loop.

use std::sync::Arc;

use tenon_model::{Catalog, Drift, Key, Kind, Labels, Name, Object, OfferingId, Plan, Resources, Timestamp};

use crate::{NodePoolState, Ticket};

/// Something that happened outside.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An object was listed, added or changed. Watches may lag behind the loop's own writes and behind each other.
    Applied(Object),
    /// An object is gone, or a fresh listing lacks it.
    Removed(Kind, Key),
    /// What the provider offers, at the start and whenever it changes.
    Catalog(Arc<Catalog>),
    /// The stored state of this pool. It counts only before [`Event::Synced`].
    Restored(Name, Box<NodePoolState>),
    /// Every kind has been listed once, and the catalog and stored states are in. The loop does nothing before.
    Synced,
    /// The provider is about to take back the spot instance with this provider ID.
    Interrupted(Name),
    /// The provider has other news of an instance.
    Warned(Warning),
    /// The provider has found that the claim of this name differs from its node class, or no longer does.
    Drifted(Name, Option<Drift>),
    /// The provider found no capacity for these offerings, perhaps in a launch that succeeded with another.
    OutOfStock(Vec<OfferingId>),
    /// Whether an operator has paused voluntary disruption.
    Paused(bool),
    /// Whether another autoscaler is at work on the same nodes. Pending pods still get nodes then.
    Rival(bool),
    /// Whether the picture of the cluster may be out of date, as while a watch is broken. Nothing voluntary happens then.
    Stale(bool),
    /// An action has ended.
    Finished(Ticket, Outcome),
}

/// Bad news of an instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The instance.
    pub provider_id: Name,
    /// Karpenter's label for it in metrics, such as `scheduled_change`.
    pub kind: &'static str,
    /// The reason of the event, such as `InstanceUnhealthy`.
    pub reason: &'static str,
    /// What to do.
    pub urgency: Urgency,
}

/// What a [`Warning`] calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Only an event.
    Note,
    /// Replace the node within the budgets, as if it had drifted.
    Replace,
    /// Delete its claim.
    Delete,
    /// Delete its claim, and wait for no pod.
    DeleteNow,
}

/// How an action ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It took effect, now or earlier.
    Done,
    /// It took effect, and this is the Node or NodeClaim as the API server now holds it.
    Stored(Object),
    /// The provider runs this instance for the claim.
    Launched(Instance),
    /// The provider IDs of its instances, and when each was launched.
    Listed(Vec<(Name, Timestamp)>),
    /// The UIDs of a node's pods.
    Occupants(Vec<Name>),
    /// The planner's answer.
    Planned(Box<Plan>),
    /// The object or instance does not exist, or another has taken its name.
    Gone,
    /// Not now: a PodDisruptionBudget forbids the eviction, or the provider has no capacity for the claim.
    Blocked(String),
    /// The request was rejected, and would be again.
    Refused(String),
    /// A passing fault. The action may or may not have taken effect.
    Failed(String),
}

/// A machine that a provider has started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// What its Node will have as `spec.providerID`.
    pub provider_id: Name,
    /// The labels of its type and offering.
    pub labels: Labels,
    /// Annotations for its claim.
    pub annotations: Labels,
    /// The image that it runs.
    pub image_id: Option<Name>,
    /// Its predicted capacity.
    pub capacity: Resources,
    /// Its predicted allocatable.
    pub allocatable: Resources,
}
