//! The kinds of object that Tenon reads.

use tenon_model::{Key, Kind};

use crate::wire::{self, Named};

/// A kind of object, as the API server serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// What it is in the model.
    pub kind: Kind,
    /// Its `kind`.
    pub kind_name: &'static str,
    /// Its group and version, such as `apps/v1`.
    pub api_version: &'static str,
    /// Its name in URLs.
    pub plural: &'static str,
    /// Whether its objects have a namespace.
    pub namespaced: bool,
    /// Whether it is a custom resource, which a cluster may lack.
    pub optional: bool,
    /// Whether the control loop gets its objects straight from a watch, whatever the provider.
    pub watched: bool,
    /// Whether it is a node class whose settings its provider reads and checks.
    pub read_by_provider: bool,
    /// Whether a plan is still of use to someone who may not list it.
    pub supplementary: bool,
    /// Whether the control loop is safe without it, if it may not list it.
    pub dispensable: bool,
    /// The earlier kind without whose objects this one is of no interest.
    pub needed_by: Option<Kind>,
}

const DRA: &str = "resource.k8s.io/v1";

/// Every kind that Tenon reads. Pods come last, so that a listing in this order misses no pod of a node that it saw.
pub const RESOURCES: [Resource; 29] = [
    Resource::new(Kind::Pool, "NodePool", "karpenter.sh/v1", "nodepools").custom(),
    Resource::new(Kind::Claim, "NodeClaim", "karpenter.sh/v1", "nodeclaims").custom(),
    Resource::new(Kind::NodeClass, "KWOKNodeClass", "karpenter.kwok.sh/v1alpha1", "kwoknodeclasses")
        .custom()
        .unwatched(),
    Resource::new(Kind::Policy, "NodePoolPolicy", "tenon.sh/v1alpha1", "nodepoolpolicies").custom(),
    Resource::extra(Kind::NodeClass, "EC2NodeClass", "karpenter.k8s.aws/v1", "ec2nodeclasses").for_provider(),
    Resource::extra(Kind::Overlay, "NodeOverlay", "karpenter.sh/v1alpha1", "nodeoverlays"),
    Resource::extra(Kind::Agreement, "PriceAgreement", "tenon.sh/v1alpha1", "priceagreements"),
    Resource::extra(Kind::PoolState, "NodePoolState", "tenon.sh/v1alpha1", "nodepoolstates").unwatched(),
    Resource::extra(Kind::Buffer, "CapacityBuffer", "autoscaling.x-k8s.io/v1beta1", "capacitybuffers")
        .in_namespaces()
        .unwatched(),
    Resource::new(Kind::PodTemplate, "PodTemplate", "v1", "podtemplates").in_namespaces().only_for(Kind::Buffer),
    Resource::new(Kind::Namespace, "Namespace", "v1", "namespaces"),
    Resource::new(Kind::Node, "Node", "v1", "nodes"),
    Resource::new(Kind::DaemonSet, "DaemonSet", "apps/v1", "daemonsets").in_namespaces(),
    Resource::new(Kind::Deployment, "Deployment", "apps/v1", "deployments").in_namespaces(),
    Resource::new(Kind::StatefulSet, "StatefulSet", "apps/v1", "statefulsets").in_namespaces().dispensable(),
    Resource::new(Kind::Job, "Job", "batch/v1", "jobs").in_namespaces().dispensable(),
    Resource::new(Kind::CronJob, "CronJob", "batch/v1", "cronjobs").in_namespaces().dispensable(),
    Resource::extra(Kind::Vpa, "VerticalPodAutoscaler", "autoscaling.k8s.io/v1", "verticalpodautoscalers")
        .in_namespaces()
        .dispensable(),
    Resource::new(Kind::Pdb, "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets").in_namespaces(),
    Resource::new(Kind::StorageClass, "StorageClass", "storage.k8s.io/v1", "storageclasses"),
    Resource::new(Kind::CsiNode, "CSINode", "storage.k8s.io/v1", "csinodes"),
    Resource::new(Kind::VolumeAttachment, "VolumeAttachment", "storage.k8s.io/v1", "volumeattachments"),
    Resource::new(Kind::PersistentVolume, "PersistentVolume", "v1", "persistentvolumes"),
    Resource::new(Kind::VolumeClaim, "PersistentVolumeClaim", "v1", "persistentvolumeclaims").in_namespaces(),
    Resource::extra(Kind::DeviceClass, "DeviceClass", DRA, "deviceclasses").dispensable(),
    Resource::extra(Kind::ResourceSlice, "ResourceSlice", DRA, "resourceslices").dispensable(),
    Resource::extra(Kind::ResourceClaimTemplate, "ResourceClaimTemplate", DRA, "resourceclaimtemplates")
        .in_namespaces()
        .dispensable(),
    Resource::extra(Kind::ResourceClaim, "ResourceClaim", DRA, "resourceclaims").in_namespaces().dispensable(),
    Resource::new(Kind::Pod, "Pod", "v1", "pods").in_namespaces(),
];

impl Resource {
    /// The key of one of its objects, even of one that does not decode.
    pub fn key_of(&self, json: &str) -> Option<Key> {
        key_of(json, self.namespaced)
    }

    /// What messages call one of its objects.
    pub(crate) fn describe(&self, json: &str) -> String {
        describe(self.kind_name, json, self.namespaced)
    }

    const fn new(kind: Kind, kind_name: &'static str, api_version: &'static str, plural: &'static str) -> Self {
        Self {
            kind,
            kind_name,
            api_version,
            plural,
            namespaced: false,
            optional: false,
            watched: true,
            read_by_provider: false,
            supplementary: false,
            dispensable: false,
            needed_by: None,
        }
    }

    const fn extra(kind: Kind, kind_name: &'static str, api_version: &'static str, plural: &'static str) -> Self {
        Self { supplementary: true, ..Self::new(kind, kind_name, api_version, plural).custom() }
    }

    const fn dispensable(self) -> Self {
        Self { supplementary: true, dispensable: true, ..self }
    }

    const fn unwatched(self) -> Self {
        Self { watched: false, ..self }
    }

    const fn for_provider(self) -> Self {
        Self { read_by_provider: true, ..self.unwatched() }
    }

    const fn only_for(self, user: Kind) -> Self {
        Self { needed_by: Some(user), supplementary: true, ..self.unwatched() }
    }

    const fn custom(self) -> Self {
        Self { optional: true, ..self }
    }

    const fn in_namespaces(self) -> Self {
        Self { namespaced: true, ..self }
    }
}

/// An object's kind and, if it can be read, its key.
pub(crate) fn describe(kind: &str, json: &str, namespaced: bool) -> String {
    key_of(json, namespaced).map_or_else(|| kind.to_owned(), |key| format!("{kind} {key}"))
}

fn key_of(json: &str, namespaced: bool) -> Option<Key> {
    let identity = wire::parse::<Named>(json).ok()?.metadata;
    let namespace = if namespaced { identity.namespace.or(wire::DEFAULT_NAMESPACE) } else { "" };
    Some(Key::new(namespace, identity.name.or(&identity.generate_name))).filter(|key| !key.name.is_empty())
}
