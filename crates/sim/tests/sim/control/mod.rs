//! The control loop's cases.

mod beside;
mod collection;
mod consolidation;
mod devices;
mod drift;
mod expiry;
mod faults;
mod groups;
mod health;
mod jobs;
mod large;
mod launches;
mod ledger;
mod pools;
mod provisioning;
mod record;
mod siblings;
mod slowness;
mod state;
mod statics;
mod steering;
mod suspension;
mod termination;
mod terms;

use std::sync::Arc;

use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Claim, Cluster, ConsolidationPolicy, NodePool, Object, keys};

/// Twelve large nodes that are a quarter full, in a pool with this budget. Three would do.
fn sparse_cluster(budget: u32) -> Cluster {
    let (mut cluster, catalog) = (cluster![pool("default").budget(BudgetSize::Nodes(budget))], catalog());
    for index in 0..12 {
        let name = format!("n{index}");
        node(&name, &catalog.types["large"]).zone(["a", "b", "c"][index % 3]).add_to(&mut cluster);
        pod(&format!("web-{index}")).cpu(1000).spread(keys::ZONE, 1).on(&name).add_to(&mut cluster);
        pod(&format!("api-{index}")).cpu(500).on(&name).add_to(&mut cluster);
        pod(&format!("job{index}-0")).cpu(400).on(&name).add_to(&mut cluster);
    }
    cluster
}

/// So many small nodes that their pods fill, in a pool with this budget. Only empty ones are consolidated.
fn full_cluster(nodes: usize, budget: u32) -> Cluster {
    let steady = pool("default").with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty);
    let mut cluster = cluster![steady.budget(BudgetSize::Nodes(budget))];
    for index in 0..nodes {
        let name = format!("n{index}");
        node(&name, &catalog().types["small"]).add_to(&mut cluster);
        pod(&format!("web-{index}")).cpu(1900).on(&name).add_to(&mut cluster);
    }
    cluster
}

/// Changes every claim.
fn with_claims(mut cluster: Cluster, change: impl Fn(&mut Claim)) -> Cluster {
    for mut claim in cluster.claims().values().cloned().collect::<Vec<_>>() {
        change(Arc::make_mut(&mut claim));
        cluster.apply(Object::Claim(claim));
    }
    cluster
}

fn with_pool(mut cluster: Cluster, change: impl FnOnce(&mut NodePool)) -> Cluster {
    change(Arc::make_mut(cluster.pools.get_mut("default").expect("a pool")));
    cluster
}
