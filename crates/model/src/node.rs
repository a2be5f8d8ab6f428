//! Nodes, and the NodeClaims and node classes behind them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{Labels, Name, PoolRequirement, Resources, Taint, Uid, keys};

/// A Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: Uid,
    /// Its `resourceVersion`, for writes that replace a list.
    pub version: Name,
    /// `spec.providerID`, which joins it to its claim.
    pub provider_id: Option<Name>,
    /// Its labels.
    pub labels: Labels,
    /// Its taints.
    pub taints: Vec<Taint>,
    /// Its finalizers.
    pub finalizers: Vec<Name>,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    /// `status.capacity`.
    pub capacity: Resources,
    /// `status.allocatable`.
    pub allocatable: Resources,
    /// Whether the condition `Ready` is true.
    pub ready: bool,
    /// `status.conditions` by type, without their messages.
    pub conditions: BTreeMap<Name, Condition>,
    /// Whether its user has annotated it `karpenter.sh/do-not-disrupt: "true"`.
    pub do_not_disrupt: bool,
    /// Whether Tenon has, for the time of a drain.
    pub holds_off_karpenter: bool,
    /// Whether it is annotated `karpenter.sh/do-not-repair: "true"`.
    pub do_not_repair: bool,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
}

/// A NodeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: Uid,
    /// Its `resourceVersion`, for writes that replace a list.
    pub version: Name,
    /// Its labels, which name its pool.
    pub labels: Labels,
    /// Its annotations, without kubectl's last applied configuration.
    pub annotations: Labels,
    /// Its finalizers.
    pub finalizers: Vec<Name>,
    /// `spec.nodeClassRef`.
    pub node_class: NodeClassRef,
    /// `spec.requirements`.
    pub requirements: Vec<PoolRequirement>,
    /// `spec.resources.requests`.
    pub requests: Resources,
    /// `spec.taints`.
    pub taints: Vec<Taint>,
    /// `spec.startupTaints`.
    pub startup_taints: Vec<Taint>,
    /// `spec.expireAfter`; `None` is `Never`.
    pub expire_after: Option<SignedDuration>,
    /// `spec.terminationGracePeriod`.
    pub termination_grace_period: Option<SignedDuration>,
    /// `status.imageID`.
    pub image_id: Option<Name>,
    /// `status.providerID`.
    pub provider_id: Option<Name>,
    /// `status.nodeName`.
    pub node_name: Option<Name>,
    /// `status.capacity`.
    pub capacity: Resources,
    /// `status.allocatable`.
    pub allocatable: Resources,
    /// `status.conditions`, by type.
    pub conditions: BTreeMap<Name, Condition>,
    /// `status.lastPodEventTime`.
    pub last_pod_event: Option<Timestamp>,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
}

impl Claim {
    /// Whether the condition of this type is true.
    pub fn is(&self, condition: &str) -> bool {
        self.conditions.get(condition).is_some_and(|condition| condition.status == Some(true))
    }

    /// Since when the condition of this type has been true.
    pub fn since(&self, condition: &str) -> Option<Timestamp> {
        self.conditions.get(condition).filter(|condition| condition.status == Some(true))?.since
    }

    /// The start of the wait that `consolidateAfter` sets.
    pub fn quiet_since(&self) -> Option<Timestamp> {
        self.last_pod_event.or_else(|| self.since("Initialized"))
    }

    /// When its pods must be gone, if it is being deleted under a deadline.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.annotations.get(keys::TERMINATION_DEADLINE)?.parse().ok()
    }

    /// When it is deleted, whatever its pods and budgets say.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.created_at?.checked_add(self.expire_after?).ok()
    }
}

/// A status condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    /// Its reason.
    pub reason: Name,
    /// Its message.
    pub message: Name,
    /// `lastTransitionTime`.
    pub since: Option<Timestamp>,
}

/// Which node class a pool or claim uses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeClassRef {
    /// Its API group.
    pub group: Name,
    /// Its kind.
    pub kind: Name,
    /// Its name.
    pub name: Name,
}

impl NodeClassRef {
    /// The key of the label that names the class on claims and nodes.
    pub fn label_key(&self) -> String {
        format!("{}/{}", self.group, self.kind.to_lowercase())
    }
}

/// A node class, as far as it is the same for every provider.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeClass {
    /// Its name.
    pub name: Name,
    /// `metadata.generation`.
    pub generation: i64,
    /// Whether nodes can be launched from it.
    pub ready: bool,
    /// The fields that Tenon does not know, and launches nodes without.
    pub unknown_fields: Vec<Name>,
    /// How long after a launch the Node appears.
    pub registration_delay: SignedDuration,
    /// The object as JSON, if it has settings that only its provider understands.
    pub manifest: Option<Name>,
}
