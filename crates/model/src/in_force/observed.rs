//! The memory that running nodes show, where that is more than the catalog predicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Catalog, Cluster, Name, keys};

impl Catalog {
    /// The prediction errs low, so without this a pod would fit its node and no other of the same type.
    pub(super) fn raise_memory(&mut self, cluster: &Cluster) {
        // By node class and type: the least allocatable and capacity among the nodes.
        let mut shown: BTreeMap<&Name, BTreeMap<&Name, (i64, i64)>> = BTreeMap::new();
        for node in cluster.nodes().values().filter(|node| node.ready) {
            let pool = node.labels.get(keys::NODE_POOL).and_then(|pool| cluster.pools.get(pool));
            let Some((pool, kind)) = pool.zip(node.labels.well_known(keys::INSTANCE_TYPE)) else { continue };
            if cluster.claim_of(node).is_none_or(|it| !it.is("Drifted") && it.node_class == pool.node_class) {
                let own = (node.allocatable.memory, node.capacity.memory);
                let least = shown.entry(&pool.node_class.name).or_default().entry(kind).or_insert(own);
                *least = own.min(*least);
            }
        }
        for pool in cluster.pools.values() {
            let listed = self.types_for(pool);
            let raised = shown.get(&pool.node_class.name).into_iter().flatten().filter_map(|(&name, &shown)| {
                let mut kind = listed.get(name).filter(|kind| kind.allocatable.memory < shown.0)?.clone();
                let edited = Arc::make_mut(&mut kind);
                (edited.allocatable.memory, edited.capacity.memory) = (shown.0, shown.1.max(edited.capacity.memory));
                Some((name.clone(), kind))
            });
            let raised: Vec<_> = raised.collect();
            if !raised.is_empty() {
                self.by_pool.insert(pool.name.clone(), listed.clone().into_iter().chain(raised).collect());
            }
        }
    }
}
