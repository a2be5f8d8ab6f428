//! Inputs that hold only a part of a cluster.

use tenon_model::Cluster;

/// The namespaces that `kubectl cluster-info dump` covers by default.
const DUMPED_NAMESPACES: [&str; 2] = ["kube-system", "default"];

/// Warns if the nodes may look emptier than they are.
pub(super) fn missing_pods(cluster: &Cluster, has_dump: bool) -> Option<String> {
    if cluster.nodes().is_empty() {
        return None;
    }
    if cluster.pods().next().is_none() {
        return Some("the input has nodes but no pods, so every node looks empty".to_owned());
    }
    let is_partial = has_dump && cluster.pods().all(|pod| DUMPED_NAMESPACES.contains(&&*pod.key.namespace));
    is_partial.then(|| {
        "the dump has pods of kube-system and default only; if there are others, dump with --all-namespaces".to_owned()
    })
}

/// Warns of the pods that are bound to none of the input's nodes, if it has any.
pub(super) fn missing_nodes(cluster: &Cluster) -> Option<String> {
    cluster.nodes().first_key_value()?;
    // Counting touches no pod, and settles the usual case.
    let housed: usize = cluster.nodes().keys().map(|node| cluster.pods_on(node).count()).sum();
    if housed + cluster.unbound_pods().count() == cluster.pods().count() {
        return None;
    }
    let is_missing = |node| !cluster.nodes().contains_key(node);
    let mut orphans = cluster.pods().filter(|pod| pod.node.as_ref().is_some_and(is_missing) && pod.needs_home());
    let first = orphans.next()?;
    let pods = match orphans.count() {
        0 => format!("pod {} is", first.key),
        more => format!("pod {} and {more} more are", first.key),
    };
    Some(format!("{pods} bound to a node that is not in the input, and left out of the plan"))
}
