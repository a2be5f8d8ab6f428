//! A snapshot that follows a changing cluster, as kube-scheduler's cache does.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::Rng;
use rustc_hash::FxHashMap;
use tenon_model::{Key, Kind, Name, Node, Object, Phase, Pod, Resources, keys, score};

use super::{Host, HostId, Resident, Snapshot};
use crate::plugins::{self, Filters};

/// Fewer entries than this are not worth a rebuild.
const TIDY_FROM: usize = 1000;

/// kube-scheduler's choice of a node. Unlike a [`Replay`](crate::Replay), it sees nodes as they are and holds no room for daemons.
///
/// A node must come before the pods that are bound to it.
#[derive(Debug, Default)]
pub struct Scheduler {
    /// Its cluster holds only what the filters look up: namespaces and volumes.
    snapshot: Snapshot<'static>,
    homes: FxHashMap<Key, Name>,
    nominees: BTreeMap<Key, Arc<Pod>>,
    /// The nodes with their zones interleaved; empty when that has to be worked out again.
    order: Vec<HostId>,
    /// Where the last search stopped.
    next: usize,
    entries_when_tidy: usize,
}

impl Scheduler {
    /// Takes note of a new or changed object.
    pub fn apply(&mut self, object: &Object) {
        match object {
            Object::Pod(pod) => self.apply_pod(pod),
            Object::Node(node) => self.apply_node(node),
            Object::Namespace(..)
            | Object::VolumeClaim(_)
            | Object::PersistentVolume(_)
            | Object::StorageClass(_)
            | Object::CsiNode(_) => self.snapshot.cluster.to_mut().apply(object.clone()),
            _ => {}
        }
    }

    /// Forgets an object.
    pub fn remove(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Pod => self.remove_pod(key),
            Kind::Node => self.remove_node(&key.name),
            _ => self.snapshot.cluster.to_mut().remove(kind, key),
        }
        if self.entries() > TIDY_FROM.max(2 * self.entries_when_tidy) {
            self.tidy();
        }
    }

    /// The node for a pod that is on none: its nominated one, or else the best of a sample.
    pub fn choose(&mut self, pod: &Pod, rng: &mut impl Rng) -> Option<Name> {
        if self.order.is_empty() {
            self.order = self.interleaved();
        }
        let (filters, reserved) = (Filters::on(&self.snapshot, pod), self.reserved_against(pod));
        let is_feasible = |host: &&Host| {
            filters.pass(host) && reserved.get(&host.name).is_none_or(|requests| requests.fits(&host.room))
        };
        let nominated = pod.nominated_node.as_ref().and_then(|node| self.snapshot.host_named(node));
        if let Some(host) = nominated.filter(is_feasible) {
            return Some(host.name.clone());
        }
        let (count, mut searched) = (self.order.len(), 0);
        let hosts = (0..count).map(|step| self.snapshot.host(self.order[(self.next + step) % count]));
        let sample = hosts.inspect(|_| searched += 1).filter(is_feasible).take(score::sample_size(count));
        let choice = plugins::best(&self.snapshot, pod, &sample.collect::<Vec<_>>(), rng);
        self.next = (self.next + searched) % count.max(1);
        choice
    }

    /// By node, what the pod would request together with the nominated pods that it may not displace.
    fn reserved_against(&self, pod: &Pod) -> FxHashMap<&Name, Resources> {
        let mut reserved = FxHashMap::default();
        for other in self.nominees.values().filter(|o| o.key != pod.key && o.shape.priority >= pod.shape.priority) {
            if let Some(node) = &other.nominated_node {
                *reserved.entry(node).or_insert_with(|| pod.shape.requests.clone()) += &other.shape.requests;
            }
        }
        reserved
    }

    fn interleaved(&self) -> Vec<HostId> {
        let mut seen: FxHashMap<Option<&Name>, usize> = FxHashMap::default();
        let mut order: Vec<HostId> = self.snapshot.by_name.values().copied().collect();
        order.sort_unstable();
        order.sort_by_cached_key(|id| {
            let zone = self.snapshot.host(*id).labels.well_known(keys::ZONE);
            (*seen.entry(zone).and_modify(|earlier| *earlier += 1).or_default(), zone)
        });
        order
    }

    fn apply_pod(&mut self, pod: &Arc<Pod>) {
        self.remove_pod(&pod.key);
        match pod.node.as_ref().filter(|_| pod.phase != Phase::Finished) {
            Some(node) => {
                let Some(&id) = self.snapshot.by_name.get(node) else { return };
                self.snapshot.enter(id, Resident { pod: pod.clone(), is_terminating: pod.deleted_at.is_some() });
                self.homes.insert(pod.key.clone(), node.clone());
            }
            None if pod.nominated_node.is_some() && pod.is_active() => {
                self.nominees.insert(pod.key.clone(), pod.clone());
            }
            None => {}
        }
    }

    fn remove_pod(&mut self, key: &Key) {
        self.nominees.remove(key);
        if let Some(&id) = self.homes.remove(key).and_then(|node| self.snapshot.by_name.get(&node)) {
            self.snapshot.leave(id, key);
        }
    }

    fn apply_node(&mut self, node: &Node) {
        let Some(&id) = self.snapshot.by_name.get(&node.name) else {
            self.snapshot.add(Host::current(node));
            return self.order.clear();
        };
        self.snapshot.unlist(id);
        let old = std::mem::replace(&mut self.snapshot.hosts[id], Host::current(node));
        old.residents.into_iter().for_each(|resident| self.snapshot.hosts[id].admit(resident));
        self.snapshot.list(id);
    }

    fn remove_node(&mut self, name: &Name) {
        let Some(&id) = self.snapshot.by_name.get(name) else { return };
        let pods: Vec<Key> = self.snapshot.host(id).pods().map(|pod| pod.key.clone()).collect();
        pods.iter().for_each(|pod| self.remove_pod(pod));
        self.snapshot.unlist(id);
        self.order.clear();
    }

    fn entries(&self) -> usize {
        self.snapshot.hosts.len() + self.snapshot.population.entries()
    }

    /// A snapshot never forgets a node or a set of labels, so a long run has to start a fresh one now and then.
    fn tidy(&mut self) {
        let Snapshot { cluster, hosts, by_name, .. } = std::mem::take(&mut self.snapshot);
        self.snapshot.cluster = cluster;
        for (_, mut host) in hosts.into_iter().enumerate().filter(|(id, host)| by_name.get(&host.name) == Some(id)) {
            let residents = std::mem::take(&mut host.residents);
            let id = self.snapshot.add(Host { room: host.allocatable.clone(), ..host });
            residents.into_iter().for_each(|resident| self.snapshot.enter(id, resident));
        }
        self.order.clear();
        self.entries_when_tidy = self.entries();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;
    use tenon_fixtures::{Fixture, catalog, key, node, pod};

    use super::*;

    fn add(scheduler: &mut Scheduler, fixture: impl Fixture) {
        fixture.objects().iter().for_each(|object| scheduler.apply(object));
    }

    /// With so many small nodes, named by their numbers.
    fn scheduler(nodes: usize) -> (Scheduler, ChaCha8Rng) {
        let (mut scheduler, small) = (Scheduler::default(), &catalog().types["small"]);
        (0..nodes).for_each(|number| add(&mut scheduler, node(&number.to_string(), small)));
        (scheduler, ChaCha8Rng::seed_from_u64(0))
    }

    #[test]
    fn each_search_samples_the_nodes_after_the_last() {
        let (mut scheduler, mut rng) = scheduler(200);
        let mut half = || scheduler.choose(&pod("web-0").build(), &mut rng).unwrap().parse::<usize>().unwrap() / 100;
        assert_eq!([(); 6].map(|()| half()), [0, 1, 0, 1, 0, 1]);
    }

    #[test]
    fn a_nomination_beats_the_scores_and_holds_its_room_against_equals() {
        let (mut scheduler, mut rng) = scheduler(2);
        let nominee = pod("web-0").cpu(900).with(|pod| pod.nominated_node = Some("1".into()));
        add(&mut scheduler, vec![pod("db-0").cpu(1000).on("1"), nominee.clone()]);
        assert_eq!(scheduler.choose(&nominee.build(), &mut rng).as_deref(), Some("1"));
        let rival = pod("api-0").cpu(500).select(keys::HOSTNAME, "1");
        assert_eq!(scheduler.choose(&rival.clone().build(), &mut rng), None);
        assert!(scheduler.choose(&rival.shape(|shape| shape.priority = 1).build(), &mut rng).is_some());
    }

    #[test]
    fn pods_that_came_and_went_leave_nothing_behind() {
        let (mut scheduler, mut rng) = scheduler(3);
        add(&mut scheduler, vec![pod("db-0").avoid("web", keys::HOSTNAME).on("0"), pod("big-0").cpu(2000).on("1")]);
        for name in (0..5 * TIDY_FROM).map(|number| format!("job{number}-0")) {
            add(&mut scheduler, pod(&name).on("2"));
            scheduler.remove(Kind::Pod, &key(&name));
        }
        assert!(scheduler.entries() <= TIDY_FROM);
        let choices: BTreeSet<_> = (0..20).map(|_| scheduler.choose(&pod("web-0").build(), &mut rng)).collect();
        assert_eq!(choices, [Some("2".into())].into());
    }
}
