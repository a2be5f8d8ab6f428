//! Room that a plan keeps for pods that do not exist.

use std::fmt;
use std::sync::Arc;

use crate::{
    Buffer, Cluster, Key, LabelSelector, Labels, Name, NodePool, Placement, Pod, PodShape, Request, Requirement,
    Resources, Toleration, keys,
};

/// Room for so many like pods. It moves for free, and is never a move, an eviction or a disruption.
#[derive(Clone, Debug, PartialEq)]
pub struct ReservedRoom {
    /// What it is kept for.
    pub purpose: RoomPurpose,
    /// The pods' namespace.
    pub namespace: Name,
    /// The pods' labels.
    pub labels: Arc<Labels>,
    /// What each pod asks of a node.
    pub shape: Arc<PodShape>,
    /// How many pods.
    pub count: u32,
}

/// What room is kept for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RoomPurpose {
    /// This CapacityBuffer. Room that the cluster lacks is launched.
    Buffer(Key),
    /// Demand that has left this pool and may come back. Only the room that the pool still has is kept.
    RecentDemand(Name),
    /// Pods that are due in this pool by the clock. Room that it lacks is launched.
    Forecast(Name),
    /// Pods that will come to this pool if it goes on growing. Their room may enlarge a launch, but adds none.
    Trend(Name),
}

impl RoomPurpose {
    /// The pool whose demand it is, unless it is a buffer.
    pub fn pool(&self) -> Option<&Name> {
        match self {
            Self::Buffer(_) => None,
            Self::RecentDemand(pool) | Self::Forecast(pool) | Self::Trend(pool) => Some(pool),
        }
    }
}

impl fmt::Display for RoomPurpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer(buffer) => write!(f, "CapacityBuffer {buffer}"),
            Self::RecentDemand(pool) => write!(f, "the recent demand of NodePool {pool}"),
            Self::Forecast(pool) | Self::Trend(pool) => write!(f, "the coming demand of NodePool {pool}"),
        }
    }
}

impl ReservedRoom {
    /// Room for `count` times these requests, which have left the pool with pods like `departed`, or with unknown ones.
    pub fn for_recent_demand(pool: &NodePool, departed: Option<&Pod>, requests: Resources, count: u32) -> Self {
        let placement = departed.map_or_else(|| anywhere_in(pool), |pod| pod.shape.placement.clone());
        let mut shape = PodShape { requests, placement, ..PodShape::default() };
        // What is left of a pod that came back in another size claims no node of its own.
        if let Some(whole) = departed.map(|pod| &pod.shape).filter(|_| shape.requests.pods > 0) {
            shape.host_ports.clone_from(&whole.host_ports);
            shape
                .anti_affinity
                .extend(whole.anti_affinity.iter().filter(|it| &*it.topology_key == keys::HOSTNAME).cloned());
        }
        // Only its own anti-affinity needs its labels.
        let labels = departed.filter(|_| !shape.anti_affinity.is_empty()).map(|pod| pod.labels.clone());
        Self {
            purpose: RoomPurpose::RecentDemand(pool.name.clone()),
            namespace: departed.map(|pod| pod.key.namespace.clone()).unwrap_or_default(),
            labels: labels.unwrap_or_default(),
            shape: Arc::new(shape),
            count,
        }
    }

    /// The template's pods spread among themselves, and prefer nothing.
    fn for_buffer(buffer: &Buffer, cluster: &Cluster) -> Self {
        let (labels, namespace) = (buffer.labels.clone(), cluster.namespace_labels(&buffer.key.namespace));
        let mut shape = PodShape { preferences: Default::default(), ..PodShape::clone(&buffer.shape) };
        shape.spreads.retain(|spread| spread.counted().is_some_and(|selector| selector.matches(&labels)));
        // With no replica running, there would be nothing to stay near.
        shape.affinity.retain(|term| !term.matches(&buffer.key, &labels, &namespace));
        let (purpose, namespace) = (RoomPurpose::Buffer(buffer.key.clone()), buffer.key.namespace.clone());
        Self { purpose, namespace, labels, shape: Arc::new(shape), count: buffer.count }
    }
}

impl Request {
    /// All the room that the plan keeps: that of the cluster's CapacityBuffers, then [`Request::reserved`].
    pub fn reserved_room(&self, cluster: &Cluster) -> Vec<ReservedRoom> {
        let buffers = cluster.buffers.values().map(|buffer| ReservedRoom::for_buffer(buffer, cluster));
        buffers.chain(self.reserved.iter().cloned()).filter(|room| room.count > 0).collect()
    }
}

fn anywhere_in(pool: &NodePool) -> Placement {
    let tolerations = pool.taints.iter().map(|taint| Toleration { key: Some(taint.key.clone()), ..Default::default() });
    let node_selector = LabelSelector(vec![Requirement::equals(keys::NODE_POOL, pool.name.clone())]);
    Placement { node_selector, node_affinity: None, tolerations: tolerations.collect() }
}
