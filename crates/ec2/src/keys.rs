//! Keys of the labels, annotations, tags and finalizers that only AWS has.

/// Label and tag: the EC2NodeClass.
pub const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
/// Label: the letters that a type's name begins with.
pub const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
/// Label: `nitro` or `xen`.
pub const HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
/// Label: such as `xlarge`.
pub const SIZE: &str = "karpenter.k8s.aws/instance-size";
/// Label: what every account calls a zone.
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// Label: how many GPUs a type has.
pub const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
/// Label: how many Neuron devices a type has.
pub const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";
/// Label: `default` or `dedicated`.
pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
/// Label: the Windows release.
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
/// Label: the capacity reservation that a node runs in.
pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
/// Label: `default` or `capacity-block`.
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
/// Label: whether the reservation's owner may take it back.
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
/// Label: the placement group.
pub const PLACEMENT_GROUP: &str = "karpenter.k8s.aws/placement-group-id";
/// Label: the partition within it.
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
/// Label: the kubelet registers the claim's taints itself.
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";

/// Annotation: the hash of a class, on the class and on each claim as of its launch.
pub const HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
/// Annotation: how that hash was computed.
pub const HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
/// Annotation: the instance profile that a claim was launched with.
pub const PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";
/// Annotations, both `true` once a claim's instance has the tags that follow registration.
pub const TAGGED: [&str; 2] = ["karpenter.k8s.aws/tagged", "compatibility.karpenter.k8s.aws/cluster-name-tagged"];
/// Annotation: the instance type that a claim was planned with.
pub const FIRST_CHOICE: &str = "tenon.sh/first-choice";
/// Annotation: how long a new AMI waits before this class uses it.
pub const AMI_WAIT: &str = "tenon.sh/ami-wait";
/// Annotation: the AMIs that are waiting, and since when.
pub const WAITING_AMIS: &str = "tenon.sh/waiting-amis";

/// Tag: the cluster.
pub const CLUSTER_TAG: &str = "eks:eks-cluster-name";
/// Tag, completed by the cluster's name.
pub const OWNER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
/// Tag: the claim of an instance that has registered.
pub const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";
/// Tag: a digest of how the instance was set up. It could serve any claim that asks for the same.
pub const SETUP_TAG: &str = "tenon.sh/setup";

/// Finalizer on EC2NodeClasses.
pub const FINALIZER: &str = "karpenter.k8s.aws/termination";
