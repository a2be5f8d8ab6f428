//! The order in which nodes are to empty, and what follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Name, Node, Pod, Resources, Timestamp};

use super::spread::{Replicas, would_gather_unsteered};
use crate::bookings::Bookings;
use crate::demand::Elastic;
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName};
use crate::move_counts::workload_id;
use crate::steering::may_steer;
use crate::view::View;

/// The ranks of nodes that have only elastic pods lie this far below those of the others.
const TIER: i32 = 1 << 30;
/// Nodes that are born in the same minute are told apart by so many values, lest they be thinned evenly.
const TIES: i64 = 256;
/// Minutes are counted from the start of 2025, and start over after eight years.
const EPOCH: i64 = 1_735_689_600;

/// The nodes whose pods are mostly elastic, the first to empty first.
pub(super) struct Order<'a>(Vec<Place<'a>>);

struct Place<'a> {
    /// Its pods' deletion cost. That follows from the node's birth, so the coming and going of others rewrites no pod.
    rank: i32,
    id: MachineId,
    pool: PoolName,
    node: &'a Node,
    pods: Vec<&'a Arc<Pod>>,
}

impl<'a> Order<'a> {
    /// Nodes without a steady pod come first, and within each tier the newest: they were launched for the top of demand.
    pub fn of(view: &'a View, elastic: &Elastic, fleet: &Fleet, pools: impl Iterator<Item = PoolName>) -> Self {
        let mut places = Vec::new();
        for pool in pools.filter(|pool| !elastic.is_empty() && view.pool(pool).is_some_and(|it| !it.is_static())) {
            for node in view.nodes_of(&pool) {
                let pods: Vec<_> = view.cluster().pods_on(&node.name).filter(|it| it.needs_home()).collect();
                let steady = pods.iter().filter(|pod| elastic.is_steady(pod)).count();
                let id = view.id_of_node(node);
                let Some(born) = view.claim(&id).and_then(|claim| claim.created_at) else { continue };
                if steady * 2 <= pods.len() && view.is_initialized(&id) && !fleet.is_leaving(view, &id) {
                    let rank = -youth(born, &node.name) - if steady == 0 { TIER } else { 0 };
                    places.push(Place { rank, id, pool: pool.clone(), node, pods });
                }
            }
        }
        places.sort_by_key(|place| (place.rank, &place.node.name));
        Self(places)
    }

    /// The deletion cost of each pod that is to have one.
    pub fn ranks(&self, view: &'a View, elastic: &Elastic) -> FxHashMap<&'a Key, i32> {
        let (mut ranks, mut workloads) = (FxHashMap::default(), FxHashMap::default());
        for place in &self.0 {
            for pod in place.pods.iter().filter(|pod| may_steer(view, pod) && elastic.low(pod).is_some()) {
                let replicas = workloads.entry(workload_id(pod)).or_insert_with(|| Replicas::of(view, pod));
                if replicas.as_mut().is_some_and(|replicas| replicas.shed(place.node)) {
                    ranks.insert(&pod.key, place.rank);
                }
            }
        }
        ranks
    }

    /// The nodes that would lose most of their pods if workloads fell to their recent lows, or were rolled out again.
    /// Each is expected to take as long again as has passed since its time here.
    pub fn passing(&self, view: &View, elastic: &Elastic) -> BTreeMap<Name, Timestamp> {
        let mut above_low = FxHashMap::default();
        let mut goes = |pod: &Pod| {
            let Some(low) = elastic.low(pod) else { return pod.shape.runs_once };
            let left = above_low
                .entry(workload_id(pod))
                .or_insert_with(|| view.replicas().siblings(pod).count() as i64 + 1 - i64::from(low));
            *left -= 1;
            *left >= 0
        };
        let mut waited_since = |pod: &Pod| {
            let by_rollout = || Some(pod.created_at?.min(view.now() - elastic.rollout_interval(pod)?));
            if goes(pod) { pod.created_at } else { by_rollout() }
        };
        let oldest = |place: &Place| {
            let going: Vec<_> = place.pods.iter().filter_map(|pod| waited_since(pod)).collect();
            let since = going.iter().min().filter(|_| going.len() * 2 > place.pods.len())?;
            Some((place.node.name.clone(), *since))
        };
        self.0.iter().filter_map(oldest).collect()
    }

    /// The first nodes of each pool, as far as the others have room for their pods and one more.
    pub fn surplus(&self, view: &View, bookings: &Bookings) -> BTreeSet<MachineId> {
        let mut surplus = BTreeSet::new();
        for pool in self.0.iter().map(|place| &place.pool).collect::<BTreeSet<_>>() {
            let own = || self.0.iter().filter(|place| place.pool == *pool);
            let all: Resources = own().flat_map(|place| &place.pods).map(|pod| &pod.shape.requests).sum();
            let all = if all.pods > 0 { all } else { view.pods_of(pool).map(|pod| &pod.shape.requests).sum() };
            let places_on = |id: &MachineId| {
                let free = bookings.room(view, id).unbooked;
                let times = all.iter().map(|(name, amount)| free.get(name).saturating_mul(all.pods) / amount);
                times.min().unwrap_or(0).max(0)
            };
            let mut free: i64 = view.nodes_of(pool).map(|node| places_on(&view.id_of_node(node))).sum();
            let mut avoided = BTreeSet::new();
            for place in own().filter(|place| !bookings.has_inbound(&place.id)) {
                free -= places_on(&place.id) + place.pods.len() as i64;
                if free <= 0 {
                    break;
                }
                avoided.insert(place.id.clone());
            }
            if !would_gather_unsteered(view, bookings, pool, &avoided) {
                surplus.append(&mut avoided);
            }
        }
        surplus
    }
}

/// From 1 to [`TIER`]: the later the node was born, the more.
fn youth(born: Timestamp, node: &str) -> i32 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(node.as_bytes());
    let minutes = (born.as_second() - EPOCH) / 60;
    (minutes * TIES + (hasher.finish() % TIES as u64) as i64).rem_euclid(TIER.into()) as i32 + 1
}
