//! Where a claim may find a volume if its StorageClass provisions none: an agent publishes each node's disks.

use std::collections::BTreeMap;

use crate::{
    Cluster, Name, Node, NodeSelector, NodeSelectorTerm, Operator, PersistentVolume, Pod, Requirement, VolumeClaim,
    keys,
};

impl Cluster {
    /// The nodes that have a free volume for the claim, and those that may yet bring one; `None` if any node will do.
    ///
    /// A node that came after the pod counts as its room until all its volumes are taken. So one that never gets a
    /// volume that fits is launched only once.
    pub(crate) fn local_reach(&self, claim: &VolumeClaim, pod: &Pod) -> Option<NodeSelector> {
        let mut terms = Vec::new();
        let mut is_used_up: BTreeMap<&Name, bool> = BTreeMap::new();
        for volume in self.volumes.values().filter(|volume| volume.storage_class == claim.storage_class) {
            let is_free = volume.claim.as_ref().is_none_or(|holder| *holder == claim.key);
            if is_free && volume.size >= claim.size {
                terms.extend(volume.node_affinity.as_ref()?.0.iter().cloned());
            }
            hosts_of(volume).for_each(|host| *is_used_up.entry(host).or_insert(true) &= !is_free);
        }
        let is_spent = |node: &Node| {
            let is_starting = self.claim_of(node).is_some_and(|claim| !claim.is("Initialized"));
            let came_first = node.created_at.zip(pod.created_at).is_some_and(|(node, pod)| node <= pod);
            let host = node.labels.get(keys::HOSTNAME).unwrap_or(&node.name);
            (came_first && !is_starting) || is_used_up.get(host) == Some(&true)
        };
        let spent = self.nodes().values().filter(|node| is_spent(node)).map(|node| node.name.clone());
        let names = vec![Requirement::new("metadata.name", Operator::NotIn, spent)];
        terms.push(NodeSelectorTerm { labels: Vec::new(), names });
        Some(NodeSelector(terms))
    }
}

fn hosts_of(volume: &PersistentVolume) -> impl Iterator<Item = &Name> {
    let terms = volume.node_affinity.iter().flat_map(|affinity| &affinity.0);
    let wanted = terms.flat_map(|term| term.labels.iter().chain(&term.names));
    let names_hosts =
        |it: &&Requirement| it.operator == Operator::In && [keys::HOSTNAME, "metadata.name"].contains(&&*it.key);
    wanted.filter(names_hosts).flat_map(|it| &it.values)
}
