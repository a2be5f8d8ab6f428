//! What is free on each host.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tenon_model::{DaemonSet, Name, Pod};

use super::dimensions::UNLIMITED;
use super::{HostId, Problem};

impl<'a> Problem<'a> {
    /// The pods that hold room on each host: bound ones, daemons that are due, and nominees.
    pub(super) fn occupants(&self, sets: &[DaemonSet], daemons: &'a [Pod]) -> Vec<Vec<&'a Pod>> {
        let occupants = self.hosts.iter().map(|host| {
            let is_due = |set: &DaemonSet| match host.machine() {
                Some(machine) => set.is_missing_from(machine),
                None => set.runs_on(host.name(), host.labels(), host.taints()),
            };
            let due = sets.iter().zip(daemons).filter(|(set, _)| is_due(set)).map(|(_, pod)| pod);
            host.pods().chain(due).collect()
        });
        let mut occupants: Vec<Vec<&Pod>> = occupants.collect();
        for pod in self.cluster.unbound_pods().filter(|pod| pod.is_pending()) {
            self.nominated_host(pod).iter().for_each(|&host| occupants[host].push(pod));
        }
        occupants
    }

    pub(super) fn measure_rooms(&mut self, occupants: &[Vec<&'a Pod>]) {
        let cluster = self.cluster;
        let mut lingering: FxHashMap<&str, Vec<&(Name, Name)>> = FxHashMap::default();
        for held in cluster.volume_attachments.values() {
            let volume = held.volume.as_ref().and_then(|name| cluster.volumes.get(name));
            lingering.entry(&held.node).or_default().extend(volume.and_then(|volume| volume.attachment.as_ref()));
        }
        let mut is_overfull = Vec::with_capacity(self.hosts.len());
        for (at, pods) in occupants.iter().enumerate() {
            let host = &self.hosts[at];
            let mut free = host.allocatable().clone();
            let mut attached: BTreeSet<(Name, Name)> =
                lingering.get(host.name()).into_iter().flatten().map(|&held| held.clone()).collect();
            for pod in pods {
                free -= &pod.shape.requests;
                attached.extend(cluster.attachments_of(pod));
            }
            is_overfull.push(free.iter().any(|(_, amount)| amount < 0));
            free -= &self.missing_headroom(host);
            self.hosts[at].room = self.dimensions.vector(&free, |driver| {
                let own = cluster.csi_nodes.get(host.name()).and_then(|node| node.limits.get(driver).copied());
                let limit = own.or_else(|| match host.template() {
                    Some(template) => self.attach_limits.of_type(template.instance_type, driver),
                    None => self.attach_limits.of_node(host.labels(), driver),
                });
                let used = attached.iter().filter(|(known, _)| known == driver).count() as i64;
                limit.map_or(UNLIMITED, |limit| i64::from(limit) - used)
            });
        }
        // An offer that cannot run its daemons is of no use, unless none of its pool can: pods still need nodes.
        for offers in self.pools.iter().map(|pool| &pool.offers) {
            let overfull: Vec<HostId> = offers.iter().copied().filter(|&offer| is_overfull[offer]).collect();
            if overfull.len() < offers.len() {
                overfull.into_iter().for_each(|offer| self.hosts[offer].room.fill(0));
            }
        }
    }
}
