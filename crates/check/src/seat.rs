//! Asks kube-scheduler's filters about one node alone, which needs no replay of the cluster.

use std::borrow::Cow;
use std::sync::Arc;

use tenon_model::{Cluster, Node, Pod, keys};

use crate::plugins::Filters;
use crate::replay::{Host, Resident, Snapshot};

/// Whether the node takes the pod beside these others. Room is the caller's to judge, and so are the pod's spread and
/// affinity, which depend on other nodes.
pub fn takes_beside<'a>(cluster: &Cluster, pod: &Pod, node: &Node, others: impl Iterator<Item = &'a Arc<Pod>>) -> bool {
    let mut host = Host::current(node);
    // A node that is held for its batch opens by itself.
    host.taints.retain(|taint| &*taint.key != keys::AWAITING_PODS);
    let mut snapshot = Snapshot::of(Cow::Borrowed(cluster));
    let id = snapshot.add(host);
    others.for_each(|other| snapshot.enter(id, Resident { pod: other.clone(), is_terminating: false }));
    let mut local = pod.clone();
    let shape = Arc::make_mut(&mut local.shape);
    (shape.requests, shape.spreads, shape.affinity) = Default::default();
    Filters::on(&snapshot, &local).pass(snapshot.host(id))
}
