//! What a driver tells the loop.

use std::sync::Arc;

use tenon_model::{Catalog, Drift, Key, Kind, Name, Object, OfferingId};

use crate::{Answer, NodePoolState, Outcome, Ticket};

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
    /// Whether the picture of the cluster may be out of date, as while a watch is broken. Nothing voluntary happens
    /// then.
    Stale(bool),
    /// An action has ended.
    Finished(Ticket, Outcome<Answer>),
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
