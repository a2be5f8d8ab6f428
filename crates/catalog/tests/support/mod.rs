use std::sync::Arc;

use tenon_model::{Cluster, Node, Object, Resources};

/// A ready node with 2 CPUs and 8 GiB.
pub fn node(name: &str, labels: &[(&str, &str)]) -> Node {
    let capacity = Resources::new(2000, 8 << 30, 110);
    let labels = labels.iter().copied().collect();
    Node { name: name.into(), labels, allocatable: capacity.clone(), capacity, ready: true, ..Node::default() }
}

pub fn cluster(nodes: impl IntoIterator<Item = Node>) -> Cluster {
    nodes.into_iter().map(|node| Object::Node(Arc::new(node))).collect()
}
