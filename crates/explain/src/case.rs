//! The planner's input, owned, so that it can be changed and planned again.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_control::PAUSE;
use tenon_model::{
    BudgetUse, Catalog, Cluster, DisruptionReason, DisruptionRules, Hold, KeptReason, Key, Kind, Machine, Mode, Name,
    Node, NodePool, Object, Pdb, Plan, Pod, Request, Resources, Settings, SignedDuration, keys,
};

use crate::history::History;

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

    /// Its plan, which drains no node that the loop would only observe.
    pub fn plan(&self) -> Plan {
        let (mut request, mut observed) = (self.request.clone(), BTreeMap::new());
        let idle: BTreeMap<_, _> =
            self.cluster.pools.keys().filter_map(|it| Some((it, self.why_observed(it)?))).collect();
        for node in self.cluster.nodes().values() {
            observed.extend(node.labels.get(keys::NODE_POOL).and_then(|pool| Some((&node.name, idle.get(pool)?))));
        }
        request.busy.extend(observed.keys().map(|node| Name::clone(node)));
        let mut plan = tenon_planner::plan(&self.cluster, &self.catalog, &request);
        for kept in plan.kept.iter_mut().filter(|kept| kept.hold.reason == KeptReason::Busy) {
            observed.get(&kept.node).into_iter().for_each(|why| kept.hold = Hold::new(KeptReason::Observed, **why));
        }
        plan.in_full(&self.catalog)
    }

    /// Takes the steps that the loop has begun for done, so that a plan goes on from where they end.
    pub fn finish_steps(&mut self) {
        let history = History::of(&self.cluster);
        let drains: Vec<_> = history.states.values().flat_map(|state| state.drains()).collect();
        if drains.is_empty() {
            return;
        }
        let starting = self.cluster.machines().into_iter().filter(|it| !it.is_initialized() && !it.is_deleting());
        let starting: Vec<Node> = starting.map(|machine| booted(&machine)).collect();
        starting.into_iter().for_each(|node| self.cluster.apply(Object::Node(Arc::new(node))));
        let name_of = |cluster: &Cluster, id: &Name| cluster.machine(id).map(|machine| machine.name.clone());
        for (source, moves) in drains {
            let Some(source) = name_of(&self.cluster, source) else { continue };
            for (pod, to) in moves {
                let Some(to) = name_of(&self.cluster, to) else { continue };
                let is_there =
                    self.cluster.pod(&pod).is_some_and(|it| it.is_active() && it.node.as_ref() == Some(&source));
                self.edit_pods(is_there.then_some(pod), |pod| pod.node = Some(to.clone()));
            }
            let now = self.request.now;
            self.edit_nodes(&[source], |node| node.deleted_at = node.deleted_at.or(Some(now)));
        }
    }

    /// Ends the waits that merely put a saving off, and gives back what nodes that are leaving take of any budget.
    pub(crate) fn end_waits(&mut self) {
        let (now, machines) = (self.request.now, self.cluster.machines());
        let is_mid_wave = machines.iter().any(Machine::is_deleting);
        let unused = BudgetUse { total: machines.len() as u32, ..BudgetUse::default() };
        self.request.overrides.min_node_lifetime = Some(SignedDuration::ZERO);
        self.edit_pools(&self.pool_names(), |pool| {
            pool.consolidate_after = pool.consolidate_after.map(|_| SignedDuration::ZERO);
            if is_mid_wave && pool.allowed_disruptions(DisruptionReason::Underutilized, unused, now) > 0 {
                pool.budgets.clear();
            }
        });
        let (rules, mut guarded) = (DisruptionRules::new(&self.cluster, now), BTreeMap::<Key, (&Pdb, u32)>::new());
        for pdb in self.cluster.pods().filter(|pod| is_mid_wave && pod.is_active()).flat_map(|pod| rules.pdbs_of(pod)) {
            guarded.entry(pdb.key.clone()).or_insert((pdb, 0)).1 += 1;
        }
        let whole =
            |(pdb, pods): (&Pdb, u32)| Pdb { disruptions_allowed: Some(pdb.allowance(pods, pods)), ..pdb.clone() };
        let pdbs: Vec<Pdb> = guarded.into_values().map(whole).collect();
        pdbs.into_iter().for_each(|pdb| self.cluster.apply(Object::Pdb(Arc::new(pdb))));
    }

    /// Why the loop drains nothing in the pool, unless the request asks what it would do if it were active.
    pub(crate) fn why_observed(&self, pool: &Name) -> Option<&'static str> {
        match self.cluster.settings(pool, &self.request.overrides).mode {
            Mode::Observe => Some("its pool is in the mode Observe"),
            _ if self.request.overrides.mode.is_some() => None,
            _ => self.cluster.pool_states.contains_key(PAUSE).then_some("Tenon is paused"),
        }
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

/// A starting machine's node, as it will be once it is ready.
fn booted(machine: &Machine) -> Node {
    let known = machine.node.cloned().unwrap_or_default();
    Node {
        name: machine.name.clone(),
        provider_id: known.provider_id.clone().or_else(|| machine.claim?.provider_id.clone()),
        labels: machine.labels.clone().into_owned(),
        taints: machine.taints.clone(),
        capacity: machine.capacity.clone(),
        allocatable: machine.allocatable.clone(),
        ready: true,
        ..known
    }
}

fn edited<T: Clone + PartialEq>(old: &Arc<T>, edit: impl Fn(&mut T)) -> Option<Arc<T>> {
    let mut new = T::clone(old);
    edit(&mut new);
    (new != **old).then(|| Arc::new(new))
}
