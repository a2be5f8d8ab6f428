//! Ways in which the cluster can be made to misbehave.

use tenon_control::{Action, Answer, Outcome};
use tenon_model::{Cluster, Name, Pod, Timestamp};

use crate::Offerings;

/// Sees each of Tenon's requests as it arrives. An outcome answers it in place of the API server, cloud or planner.
pub type Interceptor = Box<dyn FnMut(Timestamp, &Cluster, &Action) -> Option<Outcome<Answer>>>;

/// Changes each new pod before Tenon's webhook sees it.
pub type Mutator = Box<dyn FnMut(&mut Pod)>;

/// What goes wrong for now. By default, nothing.
#[derive(Default)]
#[non_exhaustive]
pub struct Faults {
    /// Pods start, but never become ready.
    pub pods_stay_unready: bool,
    /// A ResourceQuota lets no workload have more pods than replicas, stopping and released ones included.
    pub quotas_are_full: bool,
    /// No agent removes a new node's startup taints.
    pub startup_taints_stay: bool,
    /// The API server cannot call the webhook.
    pub webhook_is_unreachable: bool,
    /// kube-scheduler is too busy to say which pods it cannot place.
    pub scheduler_is_behind: bool,
    /// kube-scheduler ignores the preferred node of every so-manyth steered pod; of none if 0.
    pub overlooks_every: u64,
    /// Instances of these offerings launch, and never join the cluster.
    pub never_register: Option<Offerings>,
    /// A Karpenter beside Tenon gets an error from the cloud for every launch.
    pub launches_fail: bool,
    /// New nodes have only this share of the allocatable memory that the catalog promises.
    pub memory_share: Option<f64>,
    /// New nodes never list this resource, as when its device plugin is missing.
    pub unlisted_resource: Option<Name>,
    /// New nodes get no CSINode, as when their drivers have not started.
    pub drivers_are_late: bool,
    /// Every so-manyth request takes effect, and is answered with a failure; none if 0.
    pub loses_every_reply: u64,
    /// See [`Mutator`].
    pub mutate: Option<Mutator>,
    /// See [`Interceptor`].
    pub intercept: Option<Interceptor>,
}
