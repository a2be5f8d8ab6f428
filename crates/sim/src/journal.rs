//! What happened, one thing at a time.

use tenon_control::Notice;
use tenon_model::{Key, Labels, Name, SignedDuration};

/// A line of the journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The time since the start.
    pub at: SignedDuration,
    /// What happened.
    pub record: Record,
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Record {
    /// Tenon evicted a pod.
    Evicted(Departure),
    /// Tenon released a pod from its ReplicaSet. It runs on until it is evicted or handed back.
    Released(Departure),
    /// A node joined.
    Launched {
        /// Its name.
        node: Name,
        /// Its labels.
        labels: Labels,
    },
    /// A node went.
    Removed {
        /// Its name.
        node: Name,
        /// How old it was, if that is known.
        age: Option<SignedDuration>,
        /// Why.
        cause: RemovalCause,
    },
    /// All of a Deployment's replicas are of its new version, and ready.
    RolledOut(Key),
    /// Tenon said something.
    Notice(Notice),
}

/// A pod that leaves its node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Departure {
    /// The pod.
    pub pod: Key,
    /// Its Deployment or other controller; the pod itself if it has none, or belongs to its node.
    pub workload: Key,
    /// The node.
    pub node: Name,
}

/// Why a node went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemovalCause {
    /// Tenon chose to remove it.
    Voluntary,
    /// The cloud took its instance back.
    Interrupted,
    /// The timeline deleted it, or it was being deleted at the start.
    Deleted,
}
