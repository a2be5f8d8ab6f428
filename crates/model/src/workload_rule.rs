//! What NodePoolPolicies say of the workloads that they select.

use crate::{Cluster, LabelSelector, Money, Name, Pod, Policy, Protection, keys};

/// An entry of a policy's `workloads`. It selects the pods that meet all of its conditions; an empty one is met.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadRule {
    /// Namespaces by name.
    pub namespaces: Vec<Name>,
    /// The labels of the namespace.
    pub namespace_selector: LabelSelector,
    /// The labels of the pod.
    pub selector: LabelSelector,
    /// The kind of the pod's controller or of that one's, such as `Deployment` or `CronJob`; `Pod` for none.
    pub owner_kinds: Vec<Name>,
    /// Dollars that a restart costs, unless the pod's annotation says.
    pub eviction_cost: Option<Money>,
    /// What stands in for the pod's `safe-to-evict`: `DoNotDisrupt`, `NotSafeToEvict` or `SafeToEvict`.
    pub protection: Option<Protection>,
}

impl WorkloadRule {
    /// Whether it selects the pod. A node's own pods go with the node, and are never selected.
    pub fn selects(&self, pod: &Pod, cluster: &Cluster) -> bool {
        let is_kind = |kind: &Name| {
            pod.is_owned_by(kind)
                || pod.workload().kind == &**kind
                || cluster.job_of(pod).is_some_and(|job| job.owner_kind.as_ref() == Some(kind))
        };
        let namespace = &pod.key.namespace;
        !pod.is_node_bound()
            && (self.namespaces.is_empty() || self.namespaces.contains(namespace))
            && self.selector.matches(&pod.labels)
            && (self.owner_kinds.is_empty() || self.owner_kinds.iter().any(is_kind))
            && (self.namespace_selector.0.is_empty()
                || self.namespace_selector.matches(&cluster.namespace_labels(namespace)))
    }
}

impl Cluster {
    /// What the first rule that selects the pod and has this field says, with its policy and its position there.
    /// Policies rank as for settings: those that name the pool of the pod's node come first.
    pub fn ruling<T>(&self, pod: &Pod, field: impl Fn(&WorkloadRule) -> Option<T>) -> Option<(T, &Policy, usize)> {
        let policies = self.policies.values().filter(|policy| !policy.workloads.is_empty());
        let pool = || self.nodes().get(pod.node.as_ref()?)?.labels.get(keys::NODE_POOL);
        let is_named =
            |policy: &&Policy| !policy.pools.is_empty() && pool().is_some_and(|it| policy.pools.contains(it));
        let mut ranked = policies.clone().filter(is_named).chain(policies.filter(|policy| policy.pools.is_empty()));
        ranked.find_map(|policy| {
            let mut rules = policy.workloads.iter().enumerate();
            rules.find_map(|(at, rule)| field(rule).filter(|_| rule.selects(pod, self)).map(|it| (it, policy, at)))
        })
    }
}
