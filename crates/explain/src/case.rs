//! The planner's input, owned, so that it can be changed and planned again.

use std::sync::Arc;

use tenon_model::{
    Catalog, Cluster, DisruptionRules, Hold, Key, Kind, Machine, Name, Node, NodePool, Object, Plan, Pod, Request,
    Resources, Settings,
};

/// All that a plan depends on.
#[derive(Clone, Debug)]
pub struct Case {
    /// The cluster.
    pub cluster: Cluster,
    /// What it can launch.
    pub catalog: Arc<Catalog>,
    /// What the planner is asked.
    pub request: Request,
}

impl Case {
    /// The case for a provider's catalog, under the cluster's terms and with its devices counted.
    pub fn new(mut cluster: Cluster, catalog: &Catalog, request: Request) -> Self {
        let mut catalog = catalog.in_force(&cluster);
        tenon_devices::count(&mut cluster, &mut catalog);
        Self { cluster, catalog: Arc::new(catalog), request }
    }

    /// Its plan.
    pub fn plan(&self) -> Plan {
        tenon_planner::plan(&self.cluster, &self.catalog, &self.request)
    }

    pub(crate) fn settings_of(&self, machine: &Machine) -> Settings {
        self.cluster.settings(machine.pool.map_or("", |pool| &pool.name), &self.request.overrides)
    }

    /// What forbids the node's removal, as far as that can be told without a plan.
    pub(crate) fn rule_hold(&self, node: &str) -> Option<Hold> {
        let machine = self.cluster.machine(node).filter(|machine| !machine.is_deleting())?;
        DisruptionRules::new(&self.cluster, self.request.now).hold(&machine, &self.settings_of(&machine))
    }

    /// Changes these pods, and returns those that differ afterwards.
    pub(crate) fn edit_pods(&mut self, keys: impl IntoIterator<Item = Key>, edit: impl Fn(&mut Pod)) -> Vec<Key> {
        let changes = |key: &Key| {
            let changed = self.cluster.pod(key).and_then(|pod| edited(pod, &edit));
            changed.map(|pod| self.cluster.apply(Object::Pod(pod))).is_some()
        };
        keys.into_iter().filter(changes).collect()
    }

    /// Changes these nodes, and returns those that differ afterwards.
    pub(crate) fn edit_nodes(&mut self, names: &[Name], edit: impl Fn(&mut Node)) -> Vec<Name> {
        let changes = |name: &&Name| {
            let changed = self.cluster.nodes().get(*name).and_then(|node| edited(node, &edit));
            changed.map(|node| self.cluster.apply(Object::Node(node))).is_some()
        };
        names.iter().filter(changes).cloned().collect()
    }

    /// Changes these pools, and returns those that differ afterwards.
    pub(crate) fn edit_pools(&mut self, names: &[Name], edit: impl Fn(&mut NodePool)) -> Vec<Name> {
        let changes = |name: &&Name| {
            let changed = self.cluster.pools.get(*name).and_then(|pool| edited(pool, &edit));
            changed.map(|pool| self.cluster.apply(Object::Pool(pool))).is_some()
        };
        names.iter().filter(changes).cloned().collect()
    }

    pub(crate) fn pool_names(&self) -> Vec<Name> {
        self.cluster.pools.keys().cloned().collect()
    }

    /// What the machines of a pool count against its limits.
    pub(crate) fn usage(&self, pool: &Name) -> Resources {
        let machines = self.cluster.machines().into_iter().filter(|machine| !machine.is_deleting());
        let own = machines.filter(|machine| machine.pool.is_some_and(|own| own.name == *pool));
        own.map(|machine| NodePool::usage_of(&machine.capacity)).collect::<Vec<_>>().iter().sum()
    }

    /// Takes a machine out of the cluster, with the pods that are still on it.
    pub(crate) fn remove_machine(&mut self, name: &Name) {
        let claim = self.cluster.machine(name).and_then(|machine| machine.claim).map(|claim| claim.name.clone());
        let pods: Vec<Key> = self.cluster.pods_on(name).map(|pod| pod.key.clone()).collect();
        pods.iter().for_each(|pod| self.cluster.remove(Kind::Pod, pod));
        claim.into_iter().for_each(|claim| self.cluster.remove(Kind::Claim, &Key::new("", claim)));
        self.cluster.remove(Kind::Node, &Key::new("", name.clone()));
    }
}

fn edited<T: Clone + PartialEq>(old: &Arc<T>, edit: impl Fn(&mut T)) -> Option<Arc<T>> {
    let mut new = T::clone(old);
    edit(&mut new);
    (new != **old).then(|| Arc::new(new))
}
