//! Keeps deletion costs and the taint for surplus from harming a workload's spread. A ReplicaSet heeds a cost before
//! it thins its fullest node.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Name, Node, Pod, is_less_even, keys, replicas_per_host};

use crate::bookings::Bookings;
use crate::ids::{MachineId, PoolName};
use crate::move_counts::workload_id;
use crate::steering::may_steer;
use crate::view::View;

/// Where a workload's replicas are, as they are shed one by one.
pub(super) struct Replicas<'a>(Vec<Topology<'a>>);

struct Topology<'a> {
    key: &'a str,
    /// What the workload states. Without that, it only must not end up in one domain.
    max_skew: Option<u32>,
    counts: BTreeMap<Option<&'a Name>, u32>,
}

impl<'a> Replicas<'a> {
    /// `None` if the workload's user has given any of its pods a deletion cost, and so decides the order.
    pub fn of(view: &'a View, pod: &'a Pod) -> Option<Self> {
        let all = || view.replicas().siblings(pod).map(|other| &**other).chain([pod]);
        let (shape, soft) = (&pod.shape, &pod.shape.preferences);
        let spreads = shape.spreads.iter().chain(&soft.spreads).map(|it| (&*it.topology_key, Some(it.max_skew)));
        let apart = soft.anti_affinity.iter().map(|wish| (&*wish.term.topology_key, Some(1)));
        let topology = |(key, max_skew)| {
            let mut counts = BTreeMap::new();
            let nodes = all().filter_map(|pod| view.cluster().nodes().get(pod.node.as_ref()?));
            nodes.for_each(|node| *counts.entry(domain(node, key)).or_default() += 1);
            Topology { key, max_skew, counts }
        };
        let topologies = spreads.chain(apart).chain([(keys::HOSTNAME, None), (keys::ZONE, None)]).map(topology);
        all().all(|pod| pod.deletion_cost.is_none()).then(|| Self(topologies.collect()))
    }

    /// Takes a replica off the node, unless that would harm the spread of the rest. Returns whether it has.
    pub fn shed(&mut self, node: &'a Node) -> bool {
        let is_harmless = self.0.iter().all(|topology| topology.can_spare(node));
        for Topology { key, counts, .. } in self.0.iter_mut().filter(|_| is_harmless) {
            counts.entry(domain(node, key)).and_modify(|count| *count = count.saturating_sub(1));
        }
        is_harmless
    }
}

impl Topology<'_> {
    fn can_spare(&self, node: &Node) -> bool {
        let own = domain(node, self.key);
        let counts = self.counts.iter().map(|(at, count)| [*count, count.saturating_sub(u32::from(*at == own))]);
        let side = |at: usize| counts.clone().map(move |count| count[at]);
        match self.max_skew {
            None => side(1).filter(|count| *count > 0).count() >= side(0).filter(|count| *count > 0).count().min(2),
            Some(max_skew) if self.key == keys::HOSTNAME => {
                let most = side(1).max().unwrap_or(0);
                most <= replicas_per_host(max_skew, side(1).sum())
                    || self.counts.get(&own).is_some_and(|it| *it >= most)
            }
            Some(max_skew) => !is_less_even(max_skew, counts),
        }
    }
}

/// Whether avoiding these machines could gather a workload that the webhook never sees, such as the cluster's DNS. Each
/// zone that has a node for its next pod, away from its siblings, must keep one that is not avoided.
pub(super) fn would_gather_unsteered(
    view: &View,
    bookings: &Bookings,
    pool: &PoolName,
    avoided: &BTreeSet<MachineId>,
) -> bool {
    let mut seen = BTreeSet::new();
    let mut unsteered = view.pods_of(pool).filter(|pod| !may_steer(view, pod) && seen.insert(workload_id(pod)));
    !avoided.is_empty()
        && unsteered.any(|pod| {
            let taken: BTreeSet<&Name> = view.replicas().siblings(pod).chain([pod]).flat_map(|it| &it.node).collect();
            let mut has_open_node = BTreeMap::new();
            for node in view.nodes_of(pool).filter(|node| !taken.contains(&node.name)) {
                let id = view.id_of_node(node);
                if pod.shape.requests.fits(&bookings.room(view, &id).unbooked) {
                    *has_open_node.entry(domain(node, keys::ZONE)).or_insert(false) |= !avoided.contains(&id);
                }
            }
            has_open_node.values().any(|has| !has)
        })
}

fn domain<'a>(node: &'a Node, key: &str) -> Option<&'a Name> {
    if key == keys::HOSTNAME { Some(&node.name) } else { node.labels.get(key) }
}
