//! Why a node does not take a pod.

use tenon_model::{Name, Taint};

/// The verdict of a filter that failed. Each message speaks of the pod as "it".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// No such node exists, or no longer.
    #[error("the node does not exist")]
    NoSuchNode,
    /// The node is not ready, is being deleted, or runs a pod that could not be read.
    #[error("the node takes no pods")]
    Closed,
    /// Tenon cannot tell where the pod may run.
    #[error("it {0}")]
    Unmodelled(String),
    /// A taint, or the cordon that it stands for.
    #[error("it does not tolerate {0}")]
    Taint(Taint),
    /// The node selector or the required node affinity.
    #[error("its node selector or affinity excludes the node")]
    NodeAffinity,
    /// This host port is taken.
    #[error("host port {0} is taken")]
    HostPort(u16),
    /// Too little is left of this resource.
    #[error("too little {0} is left")]
    Insufficient(Name),
    /// No node can serve one of its claims.
    #[error("it {0}")]
    UnusableClaim(String),
    /// One of its volumes cannot be reached from the node.
    #[error("one of its volumes is out of the node's reach")]
    VolumeTopology,
    /// Another pod uses this inline disk or `ReadWriteOncePod` claim.
    #[error("another pod uses {0}")]
    VolumeInUse(Name),
    /// This CSI driver can attach no more.
    #[error("{0} can attach no more volumes")]
    AttachLimit(Name),
    /// The spread constraint over this key.
    #[error("it would break its spread over {0}")]
    Spread(Name),
    /// Its required affinity over this key.
    #[error("no pod that it needs shares its {0}")]
    PodAffinity(Name),
    /// Its required anti-affinity over this key.
    #[error("a pod that it avoids shares its {0}")]
    PodAntiAffinity(Name),
    /// Another pod's required anti-affinity over this key.
    #[error("a pod that avoids it shares its {0}")]
    Shunned(Name),
}
