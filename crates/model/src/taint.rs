//! Taints and tolerations.

use std::fmt;

use crate::{Name, keys};

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// They are not scheduled there.
    NoSchedule,
    /// They are scheduled there last.
    PreferNoSchedule,
    /// They are not scheduled there, and are evicted.
    NoExecute,
}

/// A node's taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    /// Its key.
    pub key: Name,
    /// Its value; empty if it has none.
    pub value: Name,
    /// Its effect.
    pub effect: Effect,
}

impl Taint {
    /// A taint without a value.
    pub fn new(key: impl Into<Name>, effect: Effect) -> Self {
        Self { key: key.into(), value: Name::default(), effect }
    }

    /// The taint of a node that is about to be drained.
    pub fn disrupted() -> Self {
        Self::new(keys::DISRUPTED, Effect::NoSchedule)
    }

    /// The taint of a node that Tenon drains beside Karpenter.
    pub fn draining() -> Self {
        Self::new(keys::DRAINING, Effect::NoSchedule)
    }

    /// Whether it is either of those.
    pub fn is_for_drain(&self) -> bool {
        [keys::DISRUPTED, keys::DRAINING].contains(&&*self.key)
    }

    /// Whether it filters, rather than scores.
    pub fn is_hard(&self) -> bool {
        self.effect != Effect::PreferNoSchedule
    }

    /// Whether Kubernetes or a cloud puts it on every starting node and takes it off again.
    pub fn is_transient(&self) -> bool {
        match &*self.key {
            "node.kubernetes.io/not-ready" | keys::UNREGISTERED => true,
            "node.kubernetes.io/unreachable" | "node.cloudprovider.kubernetes.io/uninitialized" => {
                self.effect == Effect::NoSchedule
            }
            key => key.starts_with("readiness.k8s.io/"),
        }
    }

    /// Whether both have one key and effect, which is what identifies a taint on a node.
    pub fn is_same(&self, other: &Taint) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// A pod's toleration. `None` accepts anything in that place.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    /// The taint's key.
    pub key: Option<Name>,
    /// The taint's value, which may be empty; `None` for the operator `Exists`.
    pub value: Option<Name>,
    /// The taint's effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    /// Whether it covers `taint`.
    pub fn covers(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}
