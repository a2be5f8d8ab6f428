//! How Tenon and a Karpenter that runs beside it divide the pools.

use std::sync::Arc;

use crate::{Cluster, NodePool, SignedDuration};

impl Cluster {
    /// Whether the pool is Tenon's to consolidate. `consolidateAfter: Never` stops Karpenter, but may be meant for any
    /// autoscaler, so a policy must name the pool too.
    pub fn is_entrusted(&self, pool: &NodePool) -> bool {
        self.has_policy_naming(pool) && pool.consolidate_after.is_none() && !pool.is_static()
    }

    /// Whether a policy lists the pool, rather than applying to all.
    pub fn has_policy_naming(&self, pool: &NodePool) -> bool {
        self.policies.values().any(|policy| policy.pools.contains(&pool.name))
    }

    /// Lifts the `Never` that is meant for Karpenter alone.
    pub fn open_entrusted_pools(&mut self) {
        let entrusted = self.pools.values().filter(|pool| self.is_entrusted(pool));
        for pool in entrusted.cloned().collect::<Vec<_>>() {
            let open = NodePool { consolidate_after: Some(SignedDuration::ZERO), ..NodePool::clone(&pool) };
            self.pools.insert(pool.name.clone(), Arc::new(open));
        }
    }
}
