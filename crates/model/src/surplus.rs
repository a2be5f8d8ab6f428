//! The claims that a static pool has beyond its replicas.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Claim, Cluster, DisruptionReason, Object, Pod, keys};

impl Cluster {
    /// Those of a static pool's claims that go. In Karpenter's order: the unlaunched, the empty, those that disrupt
    /// least, and last those with protected pods or unfinished work.
    pub fn surplus_among<'c>(
        &self,
        mut claims: Vec<&'c Arc<Claim>>,
        replicas: usize,
        now: Timestamp,
    ) -> Vec<&'c Arc<Claim>> {
        claims.sort_by_cached_key(|claim| {
            let node = self.node_of(claim);
            let pods = || node.into_iter().flat_map(|node| self.pods_on(&node.name)).filter(|pod| pod.is_active());
            let is_precious = |pod: &Pod| {
                self.is_protected(pod, DisruptionReason::Underutilized, now) || self.runs_to_completion(pod)
            };
            let is_protected = node.is_some_and(|node| node.do_not_disrupt) || pods().any(|pod| is_precious(pod));
            let weight: f64 = pods().filter(|pod| pod.needs_home()).map(|pod| pod.disruption_weight()).sum();
            let life = claim.expires_at().zip(claim.expire_after);
            let left = life.map_or(1.0, |(end, whole)| now.duration_until(end).as_secs_f64() / whole.as_secs_f64());
            (claim.provider_id.is_some(), is_protected, (weight * left * 1e3) as i64)
        });
        claims.truncate(claims.len().saturating_sub(replicas));
        claims
    }

    /// The cluster with the surplus of every static pool being deleted.
    pub fn without_static_surplus(&self, now: Timestamp) -> Cow<'_, Cluster> {
        let mut shrunk = Cow::Borrowed(self);
        for (pool, replicas) in self.pools.values().filter_map(|pool| Some((&pool.name, pool.replicas?))) {
            // A replacement is no replica until the claim that it replaces goes.
            let replaces = |claim: &Claim| claim.annotations.get(keys::REPLACES).and_then(|old| self.claims().get(old));
            let counts = |claim: &&Arc<Claim>| {
                claim.labels.has(keys::NODE_POOL, pool)
                    && claim.deleted_at.is_none()
                    && replaces(claim).is_none_or(|old| old.deleted_at.is_some())
            };
            for claim in self.surplus_among(self.claims().values().filter(counts).collect(), replicas as usize, now) {
                shrunk.to_mut().apply(Object::Claim(Arc::new(Claim { deleted_at: Some(now), ..Claim::clone(claim) })));
            }
        }
        shrunk
    }
}
