//! The catalog of a running cluster: EC2's listing, as its classes, pools and nodes shape it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::keys::INSTANCE_TYPE;
use tenon_model::{Catalog, Claim, Name, Node, NodePool, Types};

use crate::{ClusterInfo, Listing, Overhead, Resolved, keys};

/// The memory that real nodes have turned out to have, which beats the estimate.
#[derive(Clone, Debug, Default)]
pub struct Measurements {
    /// The least capacity and allocatable seen, by class hash, image and instance type.
    memory: BTreeMap<[Name; 3], (i64, i64)>,
}

impl Measurements {
    /// Takes note of a claim's node. Returns whether that changes the catalog.
    pub fn observe(&mut self, claim: &Claim, node: &Node) -> bool {
        let key = [claim.annotations.get(keys::HASH), claim.image_id.as_ref(), claim.labels.get(INSTANCE_TYPE)];
        let ([Some(hash), Some(image), Some(kind)], 1..) = (key, node.allocatable.memory) else { return false };
        let least = self.memory.entry([hash, image, kind].map(Name::clone)).or_insert((i64::MAX, i64::MAX));
        let earlier = *least;
        *least = (earlier.0.min(node.capacity.memory), earlier.1.min(node.allocatable.memory));
        *least != earlier
    }

    fn apply(&self, types: &mut Types, resolved: &Resolved, cluster_info: &ClusterInfo) {
        let stamp = resolved.class.stamp(cluster_info);
        for ([hash, image, name], (capacity, allocatable)) in &self.memory {
            let Some(kind) = types.get_mut(name).filter(|_| stamp.has(keys::HASH, hash)) else { continue };
            if resolved.class.status.image_for(&kind.labels).is_some_and(|ami| *ami.id == **image) {
                let kind = Arc::make_mut(kind);
                (kind.capacity.memory, kind.allocatable.memory) = (*capacity, *allocatable);
            }
        }
    }
}

/// What each class can launch.
pub fn catalog(
    listing: &Listing,
    classes: &[Arc<Resolved>],
    pools: &[Arc<NodePool>],
    measurements: &Measurements,
    cluster_info: &ClusterInfo,
    overhead: &Overhead,
) -> Catalog {
    let mut catalog = listing.catalog(classes.iter().map(|resolved| &**resolved), overhead);
    for resolved in classes {
        if let Some(types) = catalog.by_class.get_mut(&resolved.class.name) {
            measurements.apply(types, resolved, cluster_info);
        }
    }
    dedicate(&mut catalog, pools);
    let is_placed =
        |pool: &NodePool| classes.iter().any(|it| it.class.name == pool.node_class.name && it.placement.is_some());
    let secluded = pools.iter().filter(|pool| pool_is_dedicated(pool) || is_placed(pool));
    // A running cluster is not changed for a saving that rests on an estimate.
    Catalog { secluded_pools: secluded.map(|pool| pool.name.clone()).collect(), has_guesses: true, ..catalog }
}

/// Gives the pools that rule out shared hardware their types. EC2 sells each with either tenancy, and lists the default.
pub fn dedicate<'a>(catalog: &mut Catalog, pools: impl IntoIterator<Item = &'a Arc<NodePool>>) {
    for pool in pools.into_iter().filter(|pool| pool_is_dedicated(pool)) {
        let mut types = catalog.types_for(pool).clone();
        types.values_mut().for_each(|kind| Arc::make_mut(kind).labels.insert(keys::TENANCY, "dedicated"));
        catalog.by_pool.insert(pool.name.clone(), types);
    }
}

/// Whether the pool rules out shared hardware.
fn pool_is_dedicated(pool: &NodePool) -> bool {
    let mut asked = pool.requirements.iter().map(|it| &it.requirement).filter(|it| &*it.key == keys::TENANCY);
    pool.labels.has(keys::TENANCY, "dedicated") || asked.any(|it| !it.accepts(Some("default")))
}
