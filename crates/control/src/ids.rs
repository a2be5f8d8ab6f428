//! The names of things that must not be mistaken for each other. A node's name is a plain [`Name`], as in the model.

use std::fmt;

use tenon_model::{Claim, Key, Kind, Labels, Name, NodePool, Pod, keys};

/// Numbers slots in the order of their plan.
pub(crate) type SlotId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId(pub u64);

/// What a notice is about.
pub(crate) type Subject = Option<(Kind, Key)>;

/// A machine goes by its claim's name, which is known before any node exists, or else by its node's.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MachineId(pub Name);

impl MachineId {
    pub fn of(claim: &Claim) -> Self {
        Self(claim.name.clone())
    }

    pub fn subject(&self) -> Subject {
        Some((Kind::Claim, global(&self.0)))
    }
}

impl fmt::Display for MachineId {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(to)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PoolName(pub Name);

impl PoolName {
    pub fn of(pool: &NodePool) -> Self {
        Self(pool.name.clone())
    }

    /// The pool of the node or claim with these labels.
    pub fn among(labels: &Labels) -> Option<Self> {
        labels.get(keys::NODE_POOL).cloned().map(Self)
    }

    pub fn owns(&self, labels: &Labels) -> bool {
        labels.has(keys::NODE_POOL, &self.0)
    }

    pub fn subject(&self) -> Subject {
        Some((Kind::Pool, global(&self.0)))
    }
}

impl fmt::Display for PoolName {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(to)
    }
}

pub(crate) fn about_node(node: &Name) -> Subject {
    Some((Kind::Node, global(node)))
}

pub(crate) fn about_pod(pod: &Key) -> Subject {
    Some((Kind::Pod, pod.clone()))
}

/// The key of an object that has no namespace.
pub(crate) fn global(name: &Name) -> Key {
    Key::new(Name::default(), name.clone())
}

/// The key of the pod's controller.
pub(crate) fn owner_key(pod: &Pod) -> Option<Key> {
    Some(Key::new(pod.key.namespace.clone(), pod.owner.as_ref()?.name.clone()))
}
