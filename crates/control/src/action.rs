//! What the loop asks of a driver.

use std::sync::Arc;

use tenon_model::{
    Catalog, Claim, Cluster, Condition, Key, Kind, Labels, Name, Node, NodePool, Pod, PoolStatus, Request, Resources,
    SignedDuration, Taint, Timestamp, Uid,
};

use crate::ids::global;
use crate::{Instance, NodePoolState};

/// Ties an action to its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(crate) u64);

/// One object, and no later one of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Namespace and name.
    pub key: Key,
    /// The precondition of every write.
    pub uid: Uid,
}

impl Target {
    pub(crate) fn pod(pod: &Pod) -> Self {
        Self { key: pod.key.clone(), uid: pod.uid.clone() }
    }

    pub(crate) fn node(node: &Node) -> Self {
        Self { key: global(&node.name), uid: node.uid.clone() }
    }

    pub(crate) fn claim(claim: &Claim) -> Self {
        Self { key: global(&claim.name), uid: claim.uid.clone() }
    }
}

/// Work for the driver. Each is safe to repeat, may run beside any other, and ends in exactly one
/// [`Event::Finished`](crate::Event::Finished). Any may end as `Gone`, `Refused` or `Failed`; the loop does the
/// retrying.
/// Its [`Outcome`](crate::Outcome) holds the answer that it names here, or else nothing.
#[derive(Clone, Debug)]
pub enum Action {
    /// Run the planner, without holding up events or another plan: the `Plan`.
    Plan {
        /// The cluster to plan on.
        cluster: Box<Cluster>,
        /// What can be launched.
        catalog: Arc<Catalog>,
        /// What to plan.
        request: Box<Request>,
    },
    /// Create a NodeClaim: the `Object`, also if one of this name exists already.
    CreateClaim {
        /// Its name, labels, annotations, finalizers and spec.
        claim: Arc<Claim>,
        /// Its owner, which also gives `expireAfter` and `terminationGracePeriod`.
        pool: Arc<NodePool>,
    },
    /// Do as [`Action::CreateClaim`] does, as a dry run: `Done` if the roles and admission allow it.
    TryClaim(Arc<Claim>, Arc<NodePool>),
    /// Change a NodeClaim: the `Object`, or `Gone` once the last finalizer has released it.
    EditClaim(Target, Box<ClaimEdit>),
    /// Delete a NodeClaim: the `Object` while a finalizer holds it, or else `Gone`.
    DeleteClaim(Target),
    /// Change a Node: the `Object`, or `Gone` once the last finalizer has released it.
    EditNode(Target, Box<NodeEdit>),
    /// Delete a Node: the `Object` while a finalizer holds it, or else `Gone`.
    DeleteNode(Target),
    /// Start the claim's instance, or find the one that an earlier call started: the `Instance`, or `Blocked` for lack
    /// of capacity. Its Node appears with the claim's taints, its startup taints and `karpenter.sh/unregistered`.
    Launch(Arc<Claim>),
    /// Stop the claim's instance, even if the claim never got its provider ID: `Done` while it stops, then `Gone`.
    Terminate(Arc<Claim>),
    /// List every instance that the provider runs for this cluster: their IDs and launch times, or `Failed` if the list
    /// may be partial.
    ListInstances,
    /// Stop the instance with this provider ID, which no claim accounts for: `Done` or `Gone`.
    Collect(Name),
    /// List the pods that are bound to this node, from the API server and not from a watch: their UIDs.
    ListPods(Name),
    /// Change a NodePool.
    EditPool(Target, Box<PoolEdit>),
    /// Delete a pod with this grace period, whatever protects it.
    DeletePod(Target, SignedDuration),
    /// Evict a pod through the Eviction API: `Done` or `Blocked`.
    Evict(Target),
    /// Release a pod from its ReplicaSet, which then starts a replacement. In one write: the label `pod-template-hash`,
    /// which has this value, becomes `tenon.sh/released`, and the owner stops being the controller.
    Release(Target, Name),
    /// Undo [`Action::Release`] for a pod that had this hash.
    Readopt(Target, Name),
    /// Create a pod that holds room on a node: `Done`, also if one of this name exists already. It is labelled
    /// `tenon.sh/placeholder`, has the Node as its controller, tolerates every taint, has a high priority and never
    /// preempts. kube-scheduler binds it.
    CreatePlaceholder {
        /// Its name, in Tenon's namespace.
        pod: Key,
        /// The only node that it accepts.
        node: Target,
        /// What it requests, with its own pod slot.
        requests: Resources,
    },
    /// Delete a placeholder, at once.
    DeletePlaceholder(Target),
    /// Add to a pending pod a toleration of exactly this taint: key, value and effect.
    Tolerate(Target, Taint),
    /// Do as [`Action::Tolerate`] does to any pod, as a dry run: `Done` if admission allows the edit.
    TryTolerating(Target, Taint),
    /// Set a pod's `controller.kubernetes.io/pod-deletion-cost` and `tenon.sh/shedding-rank` to this value, or remove
    /// both. A deletion cost that is not Tenon's stays as it is.
    Rank(Target, Option<i32>),
    /// Set a pod's `status.nominatedNodeName` to this node.
    Nominate(Target, Name),
    /// Clear a pod's `status.nominatedNodeName`, if that is still this node.
    Withdraw(Target, Name),
    /// Remove Tenon's scheduling gate from a pod.
    LiftGate(Target),
    /// Delete a pod only if the API server still holds it with that gate: `Done`, or `Gone` if it does not.
    DeleteGatedPod(Target),
    /// Create a pod as a dry run: `Done` if the API server called the webhook for it.
    ProbeWebhook,
    /// Create or replace this pool's NodePoolState.
    SaveState(Arc<NodePool>, Box<NodePoolState>),
}

/// Changes to a Node, to be merged into whatever is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeEdit {
    /// Labels to set.
    pub labels: Labels,
    /// Labels to remove, by key.
    pub remove_labels: Vec<Name>,
    /// Annotations to set.
    pub annotations: Labels,
    /// Taints to add, unless one of the same key and effect is there.
    pub add_taints: Vec<Taint>,
    /// Taints to remove, by key and effect.
    pub remove_taints: Vec<Taint>,
    /// Whether to add or remove the finalizer `karpenter.sh/termination`.
    pub finalizer: Option<bool>,
    /// Whether to add or remove Tenon's own `karpenter.sh/do-not-disrupt`. A user's stays as it is.
    pub holds_off_karpenter: Option<bool>,
    /// The NodeClaim to add as an owner, with `blockOwnerDeletion`.
    pub owner: Option<Target>,
}

/// Changes to a NodeClaim, to be merged into whatever is stored: the metadata first, then the status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimEdit {
    /// Labels to set.
    pub labels: Labels,
    /// Annotations to set.
    pub annotations: Labels,
    /// Whether to add or remove the finalizer `karpenter.sh/termination`.
    pub finalizer: Option<bool>,
    /// Gives `status.providerID`, `status.imageID`, `status.capacity` and `status.allocatable`.
    pub instance: Option<Instance>,
    /// `status.nodeName`.
    pub node_name: Option<Name>,
    /// `status.lastPodEventTime`.
    pub last_pod_event: Option<Timestamp>,
    /// Conditions to set or, with `None`, to remove, by type.
    pub conditions: Vec<(Name, Option<Condition>)>,
}

/// Changes to a NodePool, to be merged into whatever is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolEdit {
    /// Annotations to set.
    pub annotations: Labels,
    /// Its whole status. `status.nodes` repeats the resource `nodes`.
    pub status: Option<PoolStatus>,
}

/// How the webhook changes a new pod. Values are those of the node label `tenon.sh/target`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aim {
    /// The value to prefer, in a node affinity term of weight 100. A pod that has no slot gets none.
    pub target: Option<Name>,
    /// If there are any, the values of a second term, of weight 1: for when kube-scheduler's sample lacks the target.
    pub fallbacks: Vec<Name>,
    /// Whether to add the scheduling gate `tenon.sh/steering`.
    pub gate: bool,
    /// Whether its topology spread is to leave out released pods, such as the one that it replaces.
    pub ignores_released: bool,
    /// Tenon's `PreferNoSchedule` taints that it is to tolerate, since they would outweigh its own preferences.
    pub tolerates: Vec<Taint>,
}

/// Something that an operator should be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether something is wrong.
    pub warning: bool,
    /// One word, as in a Kubernetes event.
    pub reason: &'static str,
    /// The object that it is about.
    pub subject: Option<(Kind, Key)>,
    /// What happened, and why.
    pub message: String,
}
