//! Who the bill is for.

use std::collections::BTreeMap;

use tenon_model::{Money, Name, Resources};

use crate::Case;

/// A namespace's part of the hourly bill. The parts add up to the whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spending {
    /// Its name, which is empty for the nodes on which nothing is requested.
    pub namespace: Name,
    /// The shares of their nodes that its pods request: the mean of CPU and memory, or the GPUs if that is more.
    pub requested: Money,
    /// What no pod requests of those nodes, shared out in the same proportion.
    pub idle: Money,
}

impl Case {
    /// The dearest namespace first.
    pub fn spending(&self) -> Vec<Spending> {
        let mut all: BTreeMap<Name, Spending> = BTreeMap::new();
        for (node, price) in self.catalog.bills(&self.cluster) {
            let share = |requests: &Resources| {
                let of = |name| requests.get(name) as f64 / node.allocatable.get(name).max(1) as f64;
                f64::midpoint(of("cpu"), of("memory")).max(of("nvidia.com/gpu"))
            };
            let pods = self.cluster.pods_on(&node.name).filter(|pod| pod.is_active() && !pod.is_placeholder());
            let mut shares: Vec<_> = pods.map(|pod| (pod.key.namespace.clone(), share(&pod.shape.requests))).collect();
            let used: f64 = shares.iter().map(|(_, share)| share).sum();
            if used == 0.0 {
                all.entry(Name::default()).or_default().idle += price.hourly;
                shares.clear();
            }
            for (namespace, share) in shares {
                let (requested, own) = (price.hourly.times(share / used.max(1.0)), all.entry(namespace).or_default());
                own.requested += requested;
                own.idle += price.hourly.times(share / used) - requested;
            }
        }
        let mut all: Vec<_> = all.into_iter().map(|(namespace, spending)| Spending { namespace, ..spending }).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.requested + it.idle));
        all
    }
}
