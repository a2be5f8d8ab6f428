//! What kube-scheduler's plugins read: the nodes, and the pods on them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tenon_model::{Cluster, Key, Name};

use super::{Host, HostId, Population, Resident};

#[derive(Debug, Default)]
pub(crate) struct Snapshot<'a> {
    /// For namespaces and volumes.
    pub cluster: Cow<'a, Cluster>,
    pub population: Population,
    /// Removed hosts stay here, so that an ID never changes.
    pub(super) hosts: Vec<Host<'a>>,
    pub(super) by_name: FxHashMap<Name, HostId>,
    pub(super) by_label: FxHashMap<Name, BTreeMap<Name, BTreeSet<HostId>>>,
}

impl<'a> Snapshot<'a> {
    /// A snapshot without nodes.
    pub fn of(cluster: Cow<'a, Cluster>) -> Self {
        Self { cluster, ..Self::default() }
    }

    pub fn host(&self, id: HostId) -> &Host<'a> {
        &self.hosts[id]
    }

    pub fn host_named(&self, name: &str) -> Option<&Host<'a>> {
        self.by_name.get(name).map(|id| &self.hosts[*id])
    }

    /// The nodes that exist, oldest first.
    pub fn hosts(&self) -> impl Iterator<Item = &Host<'a>> {
        let hosts = self.hosts.iter().enumerate();
        hosts.filter(|(id, host)| self.by_name.get(&host.name) == Some(id)).map(|(_, host)| host)
    }

    /// The values of a node label, each with the nodes that have it.
    pub fn domains(&self, key: &str) -> impl Iterator<Item = (&Name, &BTreeSet<HostId>)> {
        self.by_label.get(key).into_iter().flatten()
    }

    pub fn add(&mut self, host: Host<'a>) -> HostId {
        let id = self.hosts.len();
        self.hosts.push(host);
        self.list(id);
        id
    }

    pub fn list(&mut self, id: HostId) {
        let host = &self.hosts[id];
        self.by_name.insert(host.name.clone(), id);
        for (key, value) in host.labels.iter() {
            self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default().insert(id);
        }
    }

    pub fn unlist(&mut self, id: HostId) {
        let host = &self.hosts[id];
        self.by_name.remove(&host.name);
        for (key, value) in host.labels.iter() {
            let Some(domains) = self.by_label.get_mut(key) else { continue };
            if domains.get_mut(value).is_some_and(|hosts| hosts.remove(&id) && hosts.is_empty()) {
                domains.remove(value);
            }
        }
    }

    pub fn enter(&mut self, id: HostId, resident: Resident) {
        self.population.count(id, &resident, 1);
        self.hosts[id].admit(resident);
    }

    pub fn leave(&mut self, id: HostId, pod: &Key) -> Option<Resident> {
        let resident = self.hosts[id].release(pod)?;
        self.population.count(id, &resident, -1);
        Some(resident)
    }
}
