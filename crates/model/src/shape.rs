//! Everything in a pod's spec that scheduling reads.

use crate::{
    DeviceClaim, Key, LabelSelector, Labels, Name, NodeSelector, NodeSelectorTerm, Resources, Taint, Toleration,
};

/// What a pod asks of a node. Replicas share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodShape {
    /// Effective requests, with one pod slot.
    pub requests: Resources,
    /// Effective limits of CPU and memory; zero where some container has none. Scheduling ignores them.
    pub limits: Resources,
    /// What the spec requests for each container that keeps running, by name. The overhead has no name.
    pub containers: Vec<(Name, Resources)>,
    /// Which nodes it accepts.
    pub placement: Placement,
    /// Host ports of containers and sidecars.
    pub host_ports: Vec<HostPort>,
    /// Its `resourceClaims`. It is unmodelled until their devices have been counted into its requests.
    pub device_claims: Vec<DeviceClaim>,
    /// Cloud disks named in the spec itself.
    pub inline_disks: Vec<InlineDisk>,
    /// `DoNotSchedule` spread constraints.
    pub spreads: Vec<Spread>,
    /// Required pod affinity.
    pub affinity: Vec<AffinityTerm>,
    /// Required pod anti-affinity.
    pub anti_affinity: Vec<AffinityTerm>,
    /// Constraints that only score.
    pub preferences: Preferences,
    /// `spec.priority`.
    pub priority: i32,
    /// Whether the priority class is `system-cluster-critical` or `system-node-critical`.
    pub critical: bool,
    /// Whether `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// Whether `restartPolicy` is other than `Always`: its work ends, and an eviction loses it.
    pub runs_once: bool,
    /// `schedulerName`, unless that is the default scheduler.
    pub scheduler: Option<Name>,
    /// Whether it is scheduled together with a group of pods.
    pub grouped: bool,
    /// A constraint that Tenon does not model, as the end of the sentence "the pod …", such as "has a numeric toleration".
    pub unmodelled: Option<Name>,
}

impl PodShape {
    /// Whether it may be gated or nominated: the default scheduler places it, and on its own.
    pub fn is_steerable(&self) -> bool {
        self.scheduler.is_none() && !self.grouped
    }

    /// Whether the two can never share a node, for a host port or a disk.
    pub fn clashes_with(&self, other: &PodShape) -> bool {
        self.host_ports.iter().any(|port| other.host_ports.iter().any(|taken| port.clashes_with(taken)))
            || self.inline_disks.iter().any(|disk| other.inline_disks.iter().any(|taken| disk.clashes_with(taken)))
    }
}

/// A pod's demands on a node's labels and taints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    /// `nodeSelector`.
    pub node_selector: LabelSelector,
    /// Required node affinity.
    pub node_affinity: Option<NodeSelector>,
    /// Tolerations.
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// Whether the node selector and the required node affinity accept the node.
    pub fn selects(&self, node_name: &str, labels: &Labels) -> bool {
        self.node_selector.matches(labels)
            && self.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(node_name, labels))
    }

    /// Whether some toleration covers `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    /// The first of `taints` that keeps the pod away.
    pub fn repelled_by<'t>(&self, taints: &'t [Taint]) -> Option<&'t Taint> {
        taints.iter().find(|taint| taint.is_hard() && !self.tolerates(taint))
    }

    /// Whether labels and taints both let the pod onto the node.
    pub fn admits(&self, node_name: &str, labels: &Labels, taints: &[Taint]) -> bool {
        self.selects(node_name, labels) && self.repelled_by(taints).is_none()
    }
}

/// A port on the node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// Its number.
    pub port: u16,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: Name,
    /// The address bound; `None` for all of them (`0.0.0.0`).
    pub ip: Option<Name>,
}

impl HostPort {
    /// Whether one node cannot serve both.
    pub fn clashes_with(&self, other: &HostPort) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

/// An inline EBS, GCE PD, iSCSI or RBD volume.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineDisk {
    /// The kind of disk and its identity.
    pub id: Name,
    /// Whether other such uses may share the node: read-only, and not EBS.
    pub shareable: bool,
}

impl InlineDisk {
    /// Whether one node cannot serve both.
    pub fn clashes_with(&self, other: &InlineDisk) -> bool {
        self.id == other.id && !(self.shareable && other.shareable)
    }
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// The node label whose values are the domains.
    pub topology_key: Name,
    /// How far a domain may exceed the emptiest.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as 0.
    pub min_domains: u32,
    /// The pods of the same namespace that count, `matchLabelKeys` merged in.
    pub selector: Option<LabelSelector>,
    /// `nodeAffinityPolicy: Honor`, the default.
    pub honors_affinity: bool,
    /// `nodeTaintsPolicy: Honor`.
    pub honors_taints: bool,
}

impl Spread {
    /// The selector of the pods that count. kube-scheduler counts none for an empty one.
    pub fn counted(&self) -> Option<&LabelSelector> {
        self.selector.as_ref().filter(|selector| !selector.0.is_empty())
    }

    /// Whether the node makes a domain for a pod with this placement, whose constraints of this kind are `siblings`.
    pub fn covers(
        &self,
        placement: &Placement,
        siblings: &[Spread],
        node_name: &str,
        labels: &Labels,
        taints: &[Taint],
    ) -> bool {
        siblings.iter().all(|sibling| labels.get(&sibling.topology_key).is_some())
            && (!self.honors_affinity || placement.selects(node_name, labels))
            && (!self.honors_taints || placement.repelled_by(taints).is_none())
    }
}

/// A term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffinityTerm {
    /// The node label whose values are the domains.
    pub topology_key: Name,
    /// The pods meant, `matchLabelKeys` and `mismatchLabelKeys` merged in.
    pub selector: Option<LabelSelector>,
    /// Namespaces by name. Holds the owner's own if the term gave neither names nor a selector.
    pub namespaces: Vec<Name>,
    /// Further namespaces, by their labels.
    pub namespace_selector: Option<LabelSelector>,
}

impl AffinityTerm {
    /// Whether the term reaches into this namespace.
    pub fn reaches(&self, namespace: &str, namespace_labels: &Labels) -> bool {
        self.namespaces.iter().any(|known| **known == *namespace)
            || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(namespace_labels))
    }

    /// Whether the term means this pod.
    pub fn matches(&self, pod: &Key, labels: &Labels, namespace_labels: &Labels) -> bool {
        self.reaches(&pod.namespace, namespace_labels) && self.selector.as_ref().is_some_and(|s| s.matches(labels))
    }
}

/// A preference and how much it counts, from 1 to 100.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weighted<T> {
    /// Its weight.
    pub weight: i32,
    /// What is preferred.
    pub term: T,
}

/// A pod's soft constraints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Preferences {
    /// Preferred node affinity, without Tenon's own steering terms.
    pub nodes: Vec<Weighted<NodeSelectorTerm>>,
    /// Preferred pod affinity.
    pub affinity: Vec<Weighted<AffinityTerm>>,
    /// Preferred pod anti-affinity.
    pub anti_affinity: Vec<Weighted<AffinityTerm>>,
    /// `ScheduleAnyway` spread constraints.
    pub spreads: Vec<Spread>,
}
