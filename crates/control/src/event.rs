//! What a driver tells the loop.

use std::sync::Arc;

use tenon_model::{Catalog, Key, Kind, Labels, Name, Object, Plan, Resources};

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
    Restored(Name, NodePoolState),
    /// Every kind has been listed once, and the catalog and stored states are in. The loop does nothing before.
    Synced,
    /// An action has ended.
    Finished(Ticket, Outcome),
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
    /// Its predicted capacity.
    pub capacity: Resources,
    /// Its predicted allocatable.
    pub allocatable: Resources,
}
