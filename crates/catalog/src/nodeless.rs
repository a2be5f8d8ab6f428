//! An input that has pods but no nodes.

use std::sync::Arc;

use tenon_model::{Cluster, Object, Phase, Placement, Pod, Requirement, keys, standard_key};

/// If the cluster has no node, makes its running pods pending, so that the plan shows the fleet that they need.
/// Returns a note that says so.
pub fn unbind_nodeless_pods(cluster: &mut Cluster) -> Option<String> {
    if !cluster.nodes().is_empty() {
        return None;
    }
    let running: Vec<Arc<Pod>> = cluster.pods().filter(|pod| pod.node.is_some() && pod.needs_home()).cloned().collect();
    let mut relaxed = false;
    for pod in &running {
        let mut pod = Pod { node: None, phase: Phase::Pending, ready: false, unschedulable: true, ..Pod::clone(pod) };
        // The pod ran, so some node had the labels that it wants. Only a NodePool could say which new nodes do.
        let placement = without_custom_labels(pod.shape.placement.clone());
        if cluster.pools.is_empty() && placement != pod.shape.placement {
            Arc::make_mut(&mut pod.shape).placement = placement;
            relaxed = true;
        }
        cluster.apply(Object::Pod(Arc::new(pod)));
    }
    let how = if relaxed { ", ignoring selectors on custom node labels" } else { "" };
    let advice = "Add the nodes to see what the cluster costs now.";
    (!running.is_empty()).then(|| format!("The input has no nodes, so its pods are planned as pending{how}. {advice}"))
}

fn without_custom_labels(mut placement: Placement) -> Placement {
    let is_standard = |wanted: &Requirement| {
        let key = standard_key(&wanted.key);
        [keys::ARCH, keys::OS, keys::INSTANCE_TYPE, keys::CAPACITY_TYPE, keys::ZONE].contains(&key)
            || key.starts_with("karpenter.k8s.aws/instance-")
    };
    placement.node_selector.0.retain(is_standard);
    for term in placement.node_affinity.iter_mut().flat_map(|affinity| &mut affinity.0) {
        term.labels.retain(is_standard);
    }
    // A term with nothing left to ask accepts every node.
    placement.node_affinity.take_if(|affinity| affinity.0.iter().any(|term| term.labels.is_empty()));
    placement
}
