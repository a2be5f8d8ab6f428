//! Pods.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::{Key, Labels, Money, Name, PodShape, Taint, Uid};

/// A pod, as far as scheduling and disruption read it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Namespace and name.
    pub key: Key,
    /// Its UID; empty in a manifest.
    pub uid: Uid,
    /// Its labels.
    pub labels: Arc<Labels>,
    /// What it asks of a node.
    pub shape: Arc<PodShape>,
    /// Its PersistentVolumeClaims by name, those of generic ephemeral volumes (`<pod>-<volume>`) included.
    pub volume_claims: Vec<Name>,
    /// Its controller. A mirror pod's is the Node.
    pub owner: Option<Owner>,
    /// The node that it is bound to.
    pub node: Option<Name>,
    /// `status.nominatedNodeName`.
    pub nominated_node: Option<Name>,
    /// Its scheduling gates.
    pub gates: Vec<Name>,
    /// Its phase.
    pub phase: Phase,
    /// Whether the condition `Ready` is true.
    pub ready: bool,
    /// Whether kube-scheduler has tried it and found no node.
    pub unschedulable: bool,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// `status.startTime`.
    pub started_at: Option<Timestamp>,
    /// `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
    /// `terminationGracePeriodSeconds`, if it is stated.
    pub termination_grace: Option<SignedDuration>,
    /// What its annotations say about evicting it.
    pub protection: Protection,
    /// The annotation `controller.kubernetes.io/pod-deletion-cost`, unless Tenon wrote it.
    pub deletion_cost: Option<i32>,
    /// The annotation `karpenter.sh/disruption-cost`.
    pub disruption_cost: Option<i32>,
    /// The value that Tenon last gave `pod-deletion-cost`.
    pub shedding_rank: Option<i32>,
    /// Dollars that a restart costs, if an annotation overrides the policy.
    pub eviction_cost: Option<Money>,
    /// Why the object could not be read whole. Such a pod pins its node, and the node takes no further pod.
    pub defect: Option<Name>,
}

/// The controller of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// Its kind.
    pub kind: Name,
    /// Its name, in the pod's namespace.
    pub name: Name,
    /// Its UID.
    pub uid: Uid,
}

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Not started.
    #[default]
    Pending,
    /// Running, or unknown.
    Running,
    /// Succeeded or failed: it holds nothing.
    Finished,
}

/// What a pod's annotations say about evicting it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protection {
    /// Nothing.
    #[default]
    None,
    /// `karpenter.sh/do-not-disrupt: "true"`.
    DoNotDisrupt,
    /// `karpenter.sh/do-not-disrupt` with a duration, counted from the pod's start.
    DoNotDisruptFor(SignedDuration),
    /// `cluster-autoscaler.kubernetes.io/safe-to-evict: "false"`.
    NotSafeToEvict,
    /// Both `karpenter.sh/do-not-disrupt` with this duration, and `safe-to-evict: "false"`.
    NotSafeToEvictAfter(SignedDuration),
    /// `cluster-autoscaler.kubernetes.io/safe-to-evict: "true"`: it may go even if nothing recreates it.
    SafeToEvict,
    /// `karpenter.sh/do-not-disrupt` with a value that protects nothing, though it may be meant to.
    Invalid,
}

impl Pod {
    /// Whether its controller is of this kind.
    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| *owner.kind == *kind)
    }

    /// Whether it belongs to its node, and goes with it: a DaemonSet's pod or a static one.
    pub fn is_node_bound(&self) -> bool {
        self.is_owned_by("DaemonSet") || self.is_owned_by("Node")
    }

    /// Whether it is neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        self.phase != Phase::Finished && self.deleted_at.is_none()
    }

    /// Whether it needs another node if its own goes. A StatefulSet replaces a terminating pod only once it is gone.
    pub fn needs_home(&self) -> bool {
        let returns = self.phase != Phase::Finished && self.is_owned_by("StatefulSet") && self.node.is_some();
        !self.is_node_bound() && (self.is_active() || returns)
    }

    /// Whether it mounts a PersistentVolumeClaim or a cloud disk.
    pub fn has_volume(&self) -> bool {
        !self.volume_claims.is_empty() || !self.shape.inline_disks.is_empty()
    }

    /// The node on which kube-scheduler holds room for it. One that may not preempt keeps a nomination that has failed.
    pub fn nominee(&self) -> Option<&Name> {
        self.nominated_node.as_ref().filter(|_| !(self.unschedulable && self.shape.never_preempts))
    }

    /// Whether it adds to a service's availability: it does not end by itself, and is not free to evict.
    pub fn serves(&self) -> bool {
        self.needs_home() && !self.shape.runs_once && self.eviction_cost != Some(Money::ZERO)
    }

    /// Whether it waits for a node.
    pub fn is_pending(&self) -> bool {
        self.node.is_none() && self.needs_home()
    }

    /// Whether it may be scheduled onto a node that is being drained.
    pub fn tolerates_drain(&self) -> bool {
        self.shape.placement.tolerates(&Taint::disrupted())
    }

    /// Whether every drain evicts it. One that tolerates the drain's taint could come straight back.
    pub fn is_evicted_by_drain(&self) -> bool {
        self.is_active() && !self.is_owned_by("Node") && !self.tolerates_drain()
    }

    /// Whether a voluntary drain evicts it. That has room for it elsewhere, whatever it tolerates.
    pub fn is_moved_by_drain(&self) -> bool {
        self.is_evicted_by_drain() || (self.is_active() && !self.is_node_bound())
    }

    /// Whether an annotation forbids evicting it at `now` to save money. [`crate::Cluster::is_protected`] also knows
    /// the policies.
    pub fn is_protected(&self, now: Timestamp) -> bool {
        self.delays_termination(now) || self.is_unsafe_to_evict()
    }

    /// Whether `karpenter.sh/do-not-disrupt` is in force at `now`. Only that holds drift, and a node's deletion.
    pub fn delays_termination(&self, now: Timestamp) -> bool {
        let is_timed = || self.timed_protection().is_some() && self.protected_until().is_none_or(|end| now < end);
        self.is_active() && (self.protection == Protection::DoNotDisrupt || is_timed())
    }

    /// Whether `safe-to-evict: "false"` applies. Cluster Autoscaler does not read it on the node's own pods.
    pub(crate) fn is_unsafe_to_evict(&self) -> bool {
        matches!(self.protection, Protection::NotSafeToEvict | Protection::NotSafeToEvictAfter(_))
            && self.is_active()
            && !self.is_node_bound()
    }

    /// When a timed protection ends, once the pod has started.
    pub fn protected_until(&self) -> Option<Timestamp> {
        self.started_at?.checked_add(self.timed_protection()?).ok()
    }

    fn timed_protection(&self) -> Option<SignedDuration> {
        match self.protection {
            Protection::DoNotDisruptFor(duration) | Protection::NotSafeToEvictAfter(duration) => Some(duration),
            _ => None,
        }
    }

    /// How much evicting it hurts, 1 being an ordinary pod: Karpenter's pod cost, not below 0.
    pub fn disruption_weight(&self) -> f64 {
        let cost = self.disruption_cost.or(self.deletion_cost).unwrap_or(0);
        let weight = 1.0 + f64::from(cost) / 134_217_728.0 + f64::from(self.shape.priority) / 33_554_432.0;
        weight.clamp(0.0, 10.0)
    }
}
