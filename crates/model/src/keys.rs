//! Well-known keys of labels, annotations, taints and finalizers.

/// Label: the node's own topology domain.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Label: availability zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// Label: region.
pub const REGION: &str = "topology.kubernetes.io/region";
/// Label: instance type.
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// Label: CPU architecture.
pub const ARCH: &str = "kubernetes.io/arch";
/// Label: operating system.
pub const OS: &str = "kubernetes.io/os";
/// Label: `on-demand`, `spot` or `reserved`.
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// Label: the NodePool of a node or claim.
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
/// Label: the node has joined its claim.
pub const REGISTERED: &str = "karpenter.sh/registered";
/// Label: the node has been ready for pods.
pub const INITIALIZED: &str = "karpenter.sh/initialized";

/// Older labels that nodes still carry, each with the label whose value it repeats.
pub const ALIASES: [(&str, &str); 6] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("topology.ebs.csi.aws.com/zone", ZONE),
];

/// Annotation: no voluntary disruption of this pod or node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Annotation: Cluster Autoscaler's word on evicting a pod.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Annotation: dollars that restarting this pod costs.
pub const EVICTION_COST: &str = "tenon.sh/eviction-cost";

/// Taint (`NoSchedule`): the node is about to be drained.
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
/// Taint (`NoExecute`): the node has not joined its claim yet.
pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
/// Taint (`NoSchedule`) that a cordon stands for.
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// Taint (`PreferNoSchedule`): a later step drains the node.
pub const LEAVING_SOON: &str = "tenon.sh/leaving-soon";
/// Taint (`NoSchedule`): a new node waits until the pods planned for it are aimed at it.
pub const AWAITING_PODS: &str = "tenon.sh/awaiting-pods";

/// Finalizer on managed nodes and claims.
pub const TERMINATION: &str = "karpenter.sh/termination";

/// Node label that a steered pod prefers. Planning ignores affinity terms on it.
pub const STEERING_TARGET: &str = "tenon.sh/target";
/// Scheduling gate that holds a pod until its nomination is written.
pub const STEERING_GATE: &str = "tenon.sh/steering";
