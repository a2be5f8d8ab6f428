//! Sums over the machines of each pool, and of the cluster.

use std::collections::BTreeMap;

use tenon_model::{BudgetUse, Catalog, Cluster, DisruptionReason, Machine, NodePool, Resources, Timestamp, keys};

use super::{measure, measures};
use crate::ledger::Ledger;
use crate::{label, names};

/// What Karpenter reports where no budget applies.
const UNLIMITED: u32 = i32::MAX as u32;

pub(super) fn add(ledger: &mut Ledger, machines: &[Machine], cluster: &Cluster, catalog: &Catalog, now: Timestamp) {
    let mut pools: BTreeMap<&str, (Resources, BudgetUse)> = BTreeMap::new();
    let bills: BTreeMap<_, _> = catalog.bills(cluster).map(|(node, price)| (&node.name, price)).collect();
    for machine in machines {
        let labels = [keys::NODE_POOL, keys::CAPACITY_TYPE].map(|key| label(&machine.labels, key));
        let listed = || catalog.price_of(&machine.labels, &machine.capacity);
        let price = bills.get(machine.name).copied().unwrap_or_else(listed).hourly.dollars();
        ledger.count(&names::NODES, labels);
        ledger.add(&names::COST, labels, price);
        let Some(pool) = machine.pool else { continue };
        ledger.add(&names::POOL_COST, [&pool.name], price);
        let (usage, budget_use) = pools.entry(&pool.name).or_default();
        budget_use.count(machine);
        if !machine.is_deleting() {
            *usage += &NodePool::usage_of(&machine.capacity);
        }
    }
    for pool in cluster.pools.values() {
        let (usage, budget_use) = pools.remove(&*pool.name).unwrap_or_default();
        add_limits(ledger, pool, &usage);
        add_budgets(ledger, pool, budget_use, now);
    }
    add_cluster(ledger, machines);
}

fn add_limits(ledger: &mut Ledger, pool: &NodePool, usage: &Resources) {
    ledger.add(&names::POOL_COST, [&pool.name], 0.0);
    let always = ["cpu", "memory", "nodes"].into_iter().chain(pool.limits.keys().map(|name| &**name));
    for (resource, amount) in always.map(|name| measure(name, 0)).chain(measures(usage)) {
        ledger.add(&names::USAGE, [&pool.name, &resource], amount);
    }
    for (resource, amount) in pool.limits.iter().map(|(name, limit)| measure(name, *limit)) {
        ledger.add(&names::LIMIT, [&pool.name, &resource], amount);
    }
}

fn add_budgets(ledger: &mut Ledger, pool: &NodePool, nodes: BudgetUse, now: Timestamp) {
    for reason in DisruptionReason::ALL {
        let allowed = pool.allowed_disruptions(reason, BudgetUse { used: 0, ..nodes }, now).min(UNLIMITED);
        ledger.add(&names::ALLOWED, [&pool.name, reason.label()], allowed.into());
        ledger.add(&names::CONSUMING, [&pool.name, reason.label()], nodes.used.into());
    }
}

fn add_cluster(ledger: &mut Ledger, machines: &[Machine]) {
    ledger.add(&names::NODE_COUNT, [], machines.len() as f64);
    let running = machines.iter().filter(|machine| machine.node.is_some());
    let allocatable: Resources = running.clone().map(|machine| &machine.allocatable).sum();
    let requests: Resources = running.flat_map(|machine| &machine.pods).map(|pod| &pod.shape.requests).sum();
    for (name, amount) in allocatable.iter() {
        ledger.add(&names::UTILIZATION, [&measure(name, 0).0], 100.0 * requests.get(name) as f64 / amount as f64);
    }
}
