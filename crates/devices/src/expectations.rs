//! Which devices the nodes of each pool will have: what its nodes have published, or else those of other pools, or else
//! what the catalog suggests. A driver that has stayed silent in a pool is not expected there.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use tenon_model::{Catalog, Cluster, Device, InstanceType, Name, Node, NodePool, keys};

use crate::assumed;

/// A pool remembers no more devices of types that no longer run. This bounds the size of its state.
pub(crate) const MOST_DEVICES: usize = 256;

/// Devices by their driver.
pub(crate) type ByDriver = BTreeMap<Name, Vec<Arc<Device>>>;

/// What a pool remembers of devices while it has no node to show them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolDevices {
    /// By instance type and driver, the manifests of the devices of the newest node.
    published: BTreeMap<Name, BTreeMap<Name, Vec<Name>>>,
    /// The drivers that a launch waited for in vain, each with a hash of the setup under which it did.
    silent: BTreeMap<Name, Name>,
}

impl PoolDevices {
    /// Whether it remembers nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What is known of every pool's devices.
#[derive(Debug, Default)]
pub struct Expectations(BTreeMap<Name, Known>);

#[derive(Debug, Default)]
struct Known {
    /// By instance type.
    published: BTreeMap<Name, ByDriver>,
    silent: BTreeMap<Name, Name>,
    /// The drivers that its running nodes publish, and those that one of them should and does not.
    running: BTreeSet<Name>,
    missing: BTreeSet<Name>,
}

impl Expectations {
    /// Takes in what the cluster's nodes publish, and what they do not.
    pub fn learn(&mut self, cluster: &Cluster, catalog: &Catalog) {
        self.0.retain(|pool, _| cluster.pools.contains_key(pool));
        let mut on_nodes: BTreeMap<&Name, ByDriver> = BTreeMap::new();
        for slices in cluster.device_pools().filter(|slices| slices.len() >= slices[0].slice_count) {
            for (node, slice) in slices.into_iter().filter_map(|slice| Some((slice.node.as_ref()?, slice))) {
                let own = on_nodes.entry(node).or_default().entry(slice.driver.clone()).or_default();
                own.extend(slice.devices.iter().cloned());
            }
        }
        let mut nodes: Vec<&Node> = cluster.nodes().values().map(|node| &**node).collect();
        nodes.sort_by_key(|node| node.created_at);
        let in_pool = |pool: &NodePool| {
            let own = nodes.iter().filter(|node| node.labels.has(keys::NODE_POOL, &pool.name));
            own.filter_map(|node| Some((*node, node.labels.well_known(keys::INSTANCE_TYPE)?))).collect::<Vec<_>>()
        };
        for pool in cluster.pools.values() {
            let shown = in_pool(pool).into_iter().filter_map(|(node, kind)| Some((kind, on_nodes.get(&node.name)?)));
            self.0.entry(pool.name.clone()).or_default().learn(shown.collect(), &setup_of(pool, cluster));
        }
        for pool in cluster.pools.values() {
            let is_up = |node: &Node| node.ready && cluster.machine(&node.name).is_some_and(|it| it.is_initialized());
            let running: BTreeSet<&Name> = in_pool(pool).into_iter().filter(|it| is_up(it.0)).map(|it| it.1).collect();
            let kinds = running.into_iter().filter_map(|kind| catalog.types_for(pool).get(kind));
            let expected = kinds.flat_map(|kind| self.of(&pool.name, kind)).map(|(driver, _)| driver);
            let missing = expected.filter(|driver| !self.is_proven(&pool.name, driver)).collect();
            self.0.entry(pool.name.clone()).or_default().missing = missing;
        }
    }

    /// A node of the pool was launched for the driver's devices, and never published any.
    pub fn note_silence(&mut self, cluster: &Cluster, pool: &NodePool, driver: &str) {
        let known = self.0.entry(pool.name.clone()).or_default();
        if !known.running.contains(driver) {
            known.published.values_mut().for_each(|drivers| drop(drivers.remove(driver)));
            known.silent.insert(driver.into(), setup_of(pool, cluster));
        }
    }

    /// Whether some node of the pool has published devices of the driver.
    pub fn is_proven(&self, pool: &str, driver: &str) -> bool {
        self.0.get(pool).is_some_and(|known| known.published.values().any(|drivers| drivers.contains_key(driver)))
    }

    /// The drivers whose devices the pool's nodes should publish, and do not.
    pub fn silent_drivers(&self, pool: &str) -> impl Iterator<Item = &Name> {
        self.0.get(pool).into_iter().flat_map(|known| known.silent.keys().chain(&known.missing))
    }

    /// What the pool is to remember.
    pub fn save(&self, pool: &str) -> PoolDevices {
        let Some(known) = self.0.get(pool) else { return PoolDevices::default() };
        let manifests = |(driver, devices): (&Name, &Vec<Arc<Device>>)| {
            (driver.clone(), devices.iter().map(|device| device.manifest.clone()).collect())
        };
        let published = known.published.iter().map(|(kind, it)| (kind.clone(), it.iter().map(manifests).collect()));
        PoolDevices { published: published.collect(), silent: known.silent.clone() }
    }

    /// Takes in what the pool remembered.
    pub fn restore(&mut self, pool: &Name, stored: &PoolDevices) {
        let read = |(driver, manifests): (&Name, &Vec<Name>)| {
            let devices = manifests.iter().filter_map(|json| tenon_api::read_device(driver, json).ok());
            (driver.clone(), devices.map(Arc::new).collect())
        };
        let published = stored.published.iter().map(|(kind, it)| (kind.clone(), it.iter().map(read).collect()));
        self.0.insert(
            pool.clone(),
            Known { published: published.collect(), silent: stored.silent.clone(), ..Known::default() },
        );
    }

    /// The devices that a node of this type will have in the pool, by driver, and whether they are only assumed.
    pub(crate) fn of(&self, pool: &str, kind: &InstanceType) -> BTreeMap<Name, (Vec<Arc<Device>>, bool)> {
        let gpus = assumed::devices_of(kind);
        let mut expected: BTreeMap<_, _> =
            gpus.first().map(|gpu| (gpu.driver.clone(), (gpus.clone(), true))).into_iter().collect();
        for drivers in self.0.values().chain(self.0.get(pool)).filter_map(|known| known.published.get(&kind.name)) {
            expected.extend(drivers.iter().map(|(driver, devices)| (driver.clone(), (devices.clone(), false))));
        }
        self.silent_drivers(pool).for_each(|driver| drop(expected.remove(driver)));
        expected
    }
}

impl Known {
    /// `shown` has each node's type and devices, the oldest node first.
    fn learn(&mut self, shown: Vec<(&Name, &ByDriver)>, setup: &Name) {
        self.running = shown.iter().flat_map(|(_, drivers)| drivers.keys().cloned()).collect();
        self.missing.clear();
        self.silent.retain(|driver, then| then == setup && !self.running.contains(driver));
        for (kind, drivers) in &shown {
            self.published.entry((*kind).clone()).or_default().extend(ByDriver::clone(drivers));
        }
        let mut kept = 0;
        self.published.retain(|kind, drivers| {
            let is_running = shown.iter().any(|(running, _)| *running == kind);
            kept += if is_running { 0 } else { drivers.values().map(Vec::len).sum() };
            !drivers.is_empty() && (is_running || kept <= MOST_DEVICES)
        });
    }
}

/// Changes when a driver might run on the pool's nodes where it did not before.
fn setup_of(pool: &NodePool, cluster: &Cluster) -> Name {
    let class = cluster.node_classes.get(&pool.node_class.name).map(|class| class.generation);
    let daemons: Vec<_> = cluster.daemon_sets.values().map(|set| (&set.key, &set.shape.placement)).collect();
    FxBuildHasher.hash_one((pool.fresh_stamp().hash, class, daemons)).to_string().into()
}
