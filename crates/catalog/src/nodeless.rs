//! An input that has pods but no nodes.

use std::sync::Arc;

use tenon_model::{Cluster, Object, Phase, Pod};

/// If the cluster has no node, makes its running pods pending, so that the plan shows the fleet that they need.
/// Returns a note that says so.
pub fn unbind_nodeless_pods(cluster: &mut Cluster) -> Option<String> {
    if !cluster.nodes().is_empty() {
        return None;
    }
    let bound = cluster.pods().filter(|pod| pod.node.is_some() && pod.needs_home());
    let pending = |pod: &Arc<Pod>| Pod {
        node: None,
        phase: Phase::Pending,
        ready: false,
        unschedulable: true,
        ..Pod::clone(pod)
    };
    let pods: Vec<Pod> = bound.map(pending).collect();
    let note = "The input has no nodes, so its pods are planned as if they were pending. Add the nodes to see what \
                the cluster costs now.";
    let note = (!pods.is_empty()).then(|| note.to_owned());
    pods.into_iter().for_each(|pod| cluster.apply(Object::Pod(Arc::new(pod))));
    note
}
