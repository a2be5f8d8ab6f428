//! The plan for a pool's base: the nodes that stay however demand swings.
//!
//! Two savings outlast the swings, so they are expected to last as long again as the pool has been watched: the same
//! room at a lower price, and taking the few steady pods off a node that they keep from emptying.

use std::sync::Arc;

use tenon_model::{Cluster, Node, NodePool, Object, Request, ReservedRoom, Resources};

use super::rule::size;
use crate::ids::PoolName;
use crate::view::View;

/// The room that a well-used node keeps is counted in such parts of a mean pod.
const PIECES_PER_POD: i64 = 4;

/// Narrows a request to those two savings. `surplus` is the pool's room beyond what its window holds.
pub(super) fn narrow(view: &View, pool: &NodePool, mut surplus: f64, cluster: &mut Cluster, request: &mut Request) {
    let (name, rules) = (PoolName::of(pool), view.rules());
    let demand: Resources = view.pods_of(&name).map(|pod| &pod.shape.requests).sum();
    let parts = demand.pods.max(1) * PIECES_PER_POD;
    let (piece, mut pieces) = (Resources::new(demand.cpu / parts, demand.memory / parts, 0), 0);
    for node in cluster.nodes().values().filter(|node| name.owns(&node.labels)).cloned().collect::<Vec<_>>() {
        let used: Resources = cluster.pods_on(&node.name).map(|pod| &pod.shape.requests).sum();
        let mut allocatable = node.allocatable.clone();
        view.cluster().device_room.get(&node.name).inspect(|room| allocatable.raise_to(room));
        let free = allocatable.beyond(&used);
        let is_idle = free.cpu > used.cpu && free.memory > used.memory;
        let is_passing = request.prospects.nodes.contains_key(&node.name) || !view.is_inhabited(&node.name);
        let must_go = view.cluster().machine(&node.name).is_some_and(|machine| rules.retirement(&machine).is_some());
        let stays = must_go || (is_idle && (is_passing || size(&free) > surplus));
        if stays {
            request.busy.insert(node.name.clone());
        }
        if stays || is_passing {
            // A steady pod would hold it for good.
            cluster.apply(Object::Node(Arc::new(Node { cordoned: true, ..Node::clone(&node) })));
        } else if is_idle {
            surplus -= size(&free);
        } else {
            pieces += piece.iter().map(|(resource, amount)| free.get(resource) / amount).min().unwrap_or(0);
        }
    }
    // Pods that are far smaller than their nodes need no more pieces than there are of them.
    let count = u32::try_from(pieces.min(parts)).unwrap_or(u32::MAX);
    request.reserved.push(ReservedRoom::for_recent_demand(pool, None, piece, count));
}
