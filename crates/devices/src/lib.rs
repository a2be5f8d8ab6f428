//! Counts the devices of Dynamic Resource Allocation as resources, so that plans, the checker and the control loop need
//! no rule for them.
//!
//! [`Expectations`] says which devices a pool's nodes will have. A [`Tally`] of those, and of what the cluster's pods
//! claim, gives each pod further requests, and each machine and instance type further room.

mod assumed;
mod dimensions;
mod expectations;
mod selector;
mod supply;
mod tally;

use std::sync::Arc;

use tenon_model::{Catalog, Cluster, Node, Object, Pod, PodShape, Resources, keys};

pub use self::expectations::{Expectations, PoolDevices};
pub use self::selector::Selectors;
pub use self::tally::Tally;

/// Counts the devices of a cluster that does not change, and adds those of launches to its catalog.
pub fn count(cluster: &mut Cluster, catalog: &mut Catalog) -> Tally {
    let mut expectations = Expectations::default();
    expectations.learn(cluster, catalog);
    let tally = Tally::new(cluster, catalog, &expectations, &mut Selectors::default());
    tally.recounted(cluster).into_iter().for_each(|object| cluster.apply(object));
    cluster.device_room = tally.room(cluster);
    tally.offer(cluster, catalog);
    tally
}

/// Turns devices into extended resources for good, for a simulated cluster, in which no driver runs.
pub fn count_as_extended_resources(cluster: &mut Cluster, catalog: &mut Catalog) {
    let tally = count(cluster, catalog);
    if tally.is_empty() {
        return;
    }
    let rename = |amounts: &Resources| -> Resources {
        amounts.iter().map(|(name, amount)| (name.replace(keys::DEVICES, "dra.tenon.sh/"), amount)).collect()
    };
    let plain = |pod: &Pod| {
        let counted = tally.shape_of(pod)?;
        let shape =
            PodShape { requests: rename(&counted.requests), device_claims: Vec::new(), ..PodShape::clone(&counted) };
        Some(Arc::new(Pod { shape: Arc::new(shape), ..pod.clone() }))
    };
    let pods: Vec<_> = cluster.pods().filter_map(|pod| plain(pod)).collect();
    pods.into_iter().for_each(|pod| cluster.apply(Object::Pod(pod)));
    let deployments = cluster.deployments.values_mut().map(|it| &mut Arc::make_mut(it).template);
    let sets = cluster.stateful_sets.values_mut().map(|it| &mut Arc::make_mut(it).template);
    for template in deployments.chain(sets).flatten() {
        *template = plain(template).unwrap_or_else(|| template.clone());
    }
    for buffer in cluster.buffers.values_mut() {
        let shape = Arc::make_mut(&mut Arc::make_mut(buffer).shape);
        (shape.requests, shape.device_claims) = (rename(&shape.requests), Vec::new());
    }
    for (name, room) in std::mem::take(&mut cluster.device_room) {
        let Some(mut node) = cluster.nodes().get(&name).map(|node| Node::clone(node)) else { continue };
        node.allocatable.raise_to(&rename(&room));
        cluster.apply(Object::Node(Arc::new(node)));
    }
    for kind in catalog.by_pool.values_mut().flat_map(|types| types.values_mut()) {
        Arc::make_mut(kind).allocatable = rename(&kind.allocatable);
    }
    cluster.device_classes.clear();
}
