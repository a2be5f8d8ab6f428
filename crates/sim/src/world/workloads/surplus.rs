//! Which pods a controller deletes when it has too many.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Cluster, Name, Phase, Pod, Timestamp};

use super::{PodSet, STATEFUL_SET, Workload};

impl Workload {
    pub(super) fn surplus(&self, cluster: &Cluster, now: Timestamp) -> Vec<Arc<Pod>> {
        let mut surplus = Vec::new();
        for set in self.sets.iter().filter(|set| set.active.len() > set.replicas as usize) {
            let mut pods: Vec<&Arc<Pod>> = pods_of(set, cluster).collect();
            if *self.kind == *STATEFUL_SET {
                pods.sort_by_key(|pod| Reverse((pod.key.name.len(), &pod.key.name)));
            } else {
                let crowds = self.pods_by_node(cluster);
                pods.sort_by_cached_key(|pod| rank(pod, &crowds, now));
            }
            surplus.extend(pods.into_iter().take(set.active.len() - set.replicas as usize).cloned());
        }
        surplus
    }

    fn pods_by_node<'a>(&'a self, cluster: &'a Cluster) -> FxHashMap<&'a Name, u32> {
        let mut counts = FxHashMap::default();
        for node in self.sets.iter().flat_map(|set| pods_of(set, cluster)).filter_map(|pod| pod.node.as_ref()) {
            *counts.entry(node).or_default() += 1;
        }
        counts
    }
}

fn pods_of<'a>(set: &'a PodSet, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Pod>> {
    set.active.iter().filter_map(|key| cluster.pod(key))
}

/// The ReplicaSet controller's order. Ages count as equal within a power of two, and then the UID decides.
fn rank(pod: &Pod, crowds: &FxHashMap<&Name, u32>, now: Timestamp) -> impl Ord + use<> {
    let crowd = pod.node.as_ref().and_then(|node| crowds.get(node)).copied();
    let since = pod.started_at.filter(|_| pod.ready).or(pod.created_at);
    let age = since.and_then(|since| now.duration_since(since).as_nanos().checked_ilog2());
    (
        pod.node.is_some(),
        pod.phase != Phase::Pending,
        pod.ready,
        pod.deletion_cost.or(pod.shedding_rank).unwrap_or(0),
        Reverse(crowd),
        age,
        pod.uid.clone(),
    )
}
