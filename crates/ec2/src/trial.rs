//! The launches by which a class is tried out. An account's policies may allow only the types, tenancy and subnets that
//! its pools use, so a class is sound if any of them would succeed.

use std::sync::Arc;

use tenon_model::keys::{CAPACITY_TYPE, NODE_POOL};
use tenon_model::{Catalog, Claim, NodePool, ON_DEMAND, Requirement, Timestamp};

use crate::{ClusterInfo, LaunchSpec, Order, Resolved, Stock, keys};

/// Each costs two calls.
const MOST_TRIALS: usize = 60;

/// One type in one subnet.
#[derive(Clone, Debug)]
pub struct Trial {
    /// What a claim of the pool would ask for.
    pub launch_spec: Arc<LaunchSpec>,
    /// Its one choice.
    pub order: Order,
    /// The subnet.
    pub subnet: String,
}

/// The trials for a class with these pools: of each its cheapest, its middle and its dearest type, in every subnet.
pub fn trials(
    resolved: &Arc<Resolved>,
    pools: &[Arc<NodePool>],
    cluster_info: &Arc<ClusterInfo>,
    catalog: &Catalog,
) -> Vec<Trial> {
    let mut any = NodePool { name: "dry-run".into(), ..NodePool::default() };
    any.node_class.name = resolved.class.name.clone();
    any.requirements.push(Requirement::equals(CAPACITY_TYPE, ON_DEMAND).into());
    let of_pool = |pool: &NodePool| trials_of(pool, resolved, cluster_info, catalog);
    let mut ranked: Vec<(usize, Trial)> = pools.iter().flat_map(|pool| of_pool(pool)).collect();
    if ranked.is_empty() {
        ranked = of_pool(&any);
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, trial)| trial).take(MOST_TRIALS).collect()
}

/// The ranks vary the type and the subnet alike, since either may be what is refused.
fn trials_of(
    pool: &NodePool,
    resolved: &Arc<Resolved>,
    cluster_info: &Arc<ClusterInfo>,
    catalog: &Catalog,
) -> Vec<(usize, Trial)> {
    let mut labels = pool.labels.clone();
    labels.insert(NODE_POOL, pool.name.clone());
    labels.insert(keys::CLASS, resolved.class.name.clone());
    let open = pool.open_labels(catalog);
    let requirements = pool.requirements.iter().filter(|it| !open.contains(&it.requirement.key)).cloned().collect();
    let claim = Claim { labels, requirements, taints: pool.taints.clone(), ..Claim::default() };
    let launch_spec =
        Arc::new(LaunchSpec::new(Arc::new(claim), resolved.clone(), cluster_info.clone(), catalog.types_for(pool)));
    let Some(order) = launch_spec.order(&Stock::default(), Timestamp::UNIX_EPOCH) else { return Vec::new() };
    let last = order.choices.len() - 1;
    let mut kinds = [0, last / 2, last].map(|at| &order.choices[at].kind.name).to_vec();
    kinds.dedup();
    let mut trials = Vec::new();
    for (by_kind, kind) in kinds.into_iter().enumerate() {
        for (by_subnet, subnet) in resolved.class.status.subnets.iter().enumerate() {
            let choice = order.choices.iter().find(|it| it.kind.name == *kind && *it.offering.zone == *subnet.zone);
            let order = choice.map(|choice| Order { choices: vec![choice.clone()], ..order.clone() });
            let trial = order.map(|order| Trial { launch_spec: launch_spec.clone(), order, subnet: subnet.id.clone() });
            trials.extend(trial.map(|trial| (by_kind + by_subnet, trial)));
        }
    }
    trials
}
