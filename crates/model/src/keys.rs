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

/// Label: which revision of a Deployment a pod is of. Its ReplicaSet selects by it.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// Label: the pod is released from its ReplicaSet. The value is its former `pod-template-hash`.
pub const RELEASED: &str = "tenon.sh/released";
/// Label, with the value `true`: the pod holds the headroom of the Node that owns it.
pub const PLACEHOLDER: &str = "tenon.sh/placeholder";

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
/// Annotation: the heavier NodePool that was out of capacity when this claim was made.
pub const STAND_IN_FOR: &str = "tenon.sh/stand-in-for";
/// Annotation: the instance type that the plan counts on, among those that this claim allows.
pub const FIRST_CHOICE: &str = "tenon.sh/first-choice";
/// Annotation: the claim of a static pool that this one was made to replace.
pub const REPLACES: &str = "tenon.sh/replaces";
/// Annotation: Tenon made this claim for Karpenter to launch.
pub const BESIDE_KARPENTER: &str = "tenon.sh/beside-karpenter";
/// Annotation: this node's [`DO_NOT_DISRUPT`] is Tenon's, and keeps Karpenter off it while it is drained.
pub const HOLDS_OFF_KARPENTER: &str = "tenon.sh/holds-off-karpenter";
/// Annotation: the hash of a pool's template, on the pool and on each claim as of its creation.
pub const POOL_HASH: &str = "karpenter.sh/nodepool-hash";
/// Annotation: how that hash was computed. Only hashes of one version compare.
pub const POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// Annotation: when the pods of a deleted claim are gone, whatever protects them.
pub const TERMINATION_DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
/// Annotation: whether the claim's `minValues` are lower than its pool's.
pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";

/// Taint (`NoSchedule`): the node is about to be drained.
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
/// Taint (`NoSchedule`): as [`DISRUPTED`], beside a Karpenter, which would remove that one.
pub const DRAINING: &str = "tenon.sh/draining";
/// Taint (`NoExecute`): the node has not joined its claim yet.
pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
/// Taint (`NoSchedule`) that a cordon stands for.
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// Taint (`PreferNoSchedule`): a later step drains the node.
pub const LEAVING_SOON: &str = "tenon.sh/leaving-soon";
/// Taint (`PreferNoSchedule`): the node would go if its pods could.
pub const PINNED: &str = "tenon.sh/pinned";
/// Taint (`PreferNoSchedule`): demand does not need the node now, and it will empty if no pod comes.
pub const SURPLUS: &str = "tenon.sh/surplus";
/// The keys of Tenon's `PreferNoSchedule` taints.
pub const HINTS: [&str; 3] = [LEAVING_SOON, PINNED, SURPLUS];
/// Taint (`NoSchedule`): a new node waits until the pods planned for it are aimed at it.
pub const AWAITING_PODS: &str = "tenon.sh/awaiting-pods";

/// Annotation: a ReplicaSet that shrinks deletes the pods with the lowest value first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Annotation: Tenon's copy of the deletion cost that it wrote. A cost that differs from it is the user's.
pub const SHEDDING_RANK: &str = "tenon.sh/shedding-rank";

/// Finalizer on managed nodes and claims.
pub const TERMINATION: &str = "karpenter.sh/termination";

/// Node label that a steered pod prefers. Planning ignores affinity terms on it.
pub const STEERING_TARGET: &str = "tenon.sh/target";
/// Scheduling gate that holds a pod until its nomination is written.
pub const STEERING_GATE: &str = "tenon.sh/steering";

/// Annotation: how much evicting this pod weighs, in place of [`DELETION_COST`].
pub const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";
/// Annotation: this node, or this claim's, is not replaced for being unhealthy.
pub const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";
/// Annotation: the DRA drivers that must publish devices before this claim is initialized, with commas between them.
pub const REQUESTED_DRA_DRIVERS: &str = "karpenter.sh/requested-dra-drivers";
/// Taint: traffic has been shifted away from the node's zone.
pub const IMPAIRED_ZONE: &str = "eks-arc-zonal-shift/impaired-zone";
/// How the name of a resource begins that counts DRA's devices.
pub const DEVICES: &str = "devices.tenon.sh/";
