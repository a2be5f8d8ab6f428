//! Pods that a required affinity ties together.

use tenon_model::{AffinityTerm, Cluster, Name, Pod};

/// Whether the pod's required affinity asks for the other's company.
pub(crate) fn needs(cluster: &Cluster, pod: &Pod, other: &Pod) -> bool {
    pod.shape.affinity.iter().any(|term| selects(cluster, term, other))
}

/// Whether the pod's replacement would be the first of its kind near the node `to`. kube-scheduler allows that only
/// once all the others are gone, so they must leave together.
pub(crate) fn starts_afresh(cluster: &Cluster, pod: &Pod, to: &Name) -> bool {
    let terms = &pod.shape.affinity;
    let has_company = |term: &AffinityTerm| {
        let Some(domain) = cluster.nodes().get(to).and_then(|node| node.labels.get(&term.topology_key)) else {
            return false;
        };
        let near = cluster.nodes().values().filter(|node| node.labels.has(&term.topology_key, domain));
        near.flat_map(|node| cluster.pods_on(&node.name))
            .any(|other| other.is_active() && selects(cluster, term, other))
    };
    terms.iter().all(|term| selects(cluster, term, pod)) && !terms.iter().all(has_company)
}

fn selects(cluster: &Cluster, term: &AffinityTerm, pod: &Pod) -> bool {
    term.matches(&pod.key, &pod.labels, &cluster.namespace_labels(&pod.key.namespace))
}
