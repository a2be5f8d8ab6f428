//! How full the planned fleet is.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{
    Catalog, Cluster, Crowding, DaemonSet, HeadroomCost, Launch, Load, Money, Name, NodeLoad, Plan, PodShape, Price,
    Request, Resources,
};

const FULLEST_SHOWN: usize = 5;
/// The headroom whose cost is estimated.
const SHARE: f64 = 0.05;
const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// A node as the plan leaves it.
struct PlannedNode<'a> {
    name: &'a Name,
    /// `None` if Tenon does not manage it.
    pool: Option<&'a Name>,
    price: Money,
    allocatable: Resources,
    /// Its daemons, and the pods that it has already.
    staying: Vec<&'a PodShape>,
    arriving: Vec<&'a PodShape>,
}

pub fn crowding(cluster: &Cluster, catalog: &Catalog, request: &Request, plan: &Plan) -> Crowding {
    let daemons = cluster.daemons();
    let kept = plan.kept.iter().filter_map(|kept| PlannedNode::kept(&kept.node, kept.price, cluster, &daemons));
    let launched = plan.launches().filter_map(|launch| PlannedNode::launched(launch, cluster, catalog, &daemons));
    let mut nodes: BTreeMap<&Name, PlannedNode> = kept.chain(launched).map(|node| (node.name, node)).collect();
    for moved in plan.moves() {
        if let Some((node, pod)) = nodes.get_mut(&moved.to).zip(cluster.pod(&moved.pod)) {
            node.arriving.push(&pod.shape);
        }
    }
    let nodes: Vec<PlannedNode> = nodes.into_values().filter(|node| node.allocatable.cpu > 0).collect();
    let loads: Vec<NodeLoad> = nodes.iter().map(PlannedNode::load).collect();
    let lacks_headroom = |pool: &&Name| cluster.settings(pool, &request.overrides).headroom.0.is_empty();
    let open: BTreeSet<&Name> = cluster.pools.keys().filter(lacks_headroom).collect();
    Crowding { headroom: headroom_cost(&nodes, &loads, &open), fullest: fullest(loads) }
}

/// A tight plan has many nodes at the same whole percentage. Of those, the most overcommitted say the most.
fn fullest(mut loads: Vec<NodeLoad>) -> Vec<NodeLoad> {
    let rank = |load: &NodeLoad| ((fullness(load) * 100.0).round(), load.cpu.limits.max(load.memory.limits));
    loads.retain(|load| load.pods > 0);
    loads.sort_by(|a, b| rank(b).0.total_cmp(&rank(a).0).then(rank(b).1.total_cmp(&rank(a).1)));
    loads.truncate(FULLEST_SHOWN);
    loads
}

/// What lies above the ceiling needs room elsewhere, at the price of its own node. Pods are treated as a fluid.
/// Only the `open` pools count, which have no headroom yet.
fn headroom_cost(nodes: &[PlannedNode], loads: &[NodeLoad], open: &BTreeSet<&Name>) -> HeadroomCost {
    let ceiling = 1.0 - SHARE;
    let mut cost = HeadroomCost { share: SHARE, ..HeadroomCost::default() };
    for (node, load) in nodes.iter().zip(loads).filter(|(node, _)| node.pool.is_some_and(|pool| open.contains(pool))) {
        let before = RESOURCES.map(|resource| node.load_of(resource, node.staying.iter().copied()).requests);
        let excess_over = |[cpu, memory]: [f64; 2]| {
            let excess = (load.cpu.requests - cpu.max(ceiling)).max(load.memory.requests - memory.max(ceiling));
            node.price.times(excess.max(0.0) / ceiling)
        };
        cost.tight_nodes += usize::from(fullness(load) > ceiling);
        cost.hourly += excess_over(before);
        cost.hourly_in_the_end += excess_over([ceiling; 2]);
    }
    cost
}

fn fullness(load: &NodeLoad) -> f64 {
    load.cpu.requests.max(load.memory.requests)
}

impl<'a> PlannedNode<'a> {
    fn kept(name: &'a Name, price: Price, cluster: &'a Cluster, daemons: &'a [DaemonSet]) -> Option<Self> {
        let machine = cluster.machine(name)?;
        let present = machine.pods.iter().filter(|pod| pod.is_active() && !pod.is_placeholder()).map(|pod| &*pod.shape);
        let due = daemons.iter().filter(|set| set.is_missing_from(&machine)).map(|set| &*set.shape);
        Some(Self {
            name,
            pool: machine.pool.map(|pool| &pool.name),
            price: price.hourly,
            staying: present.chain(due).collect(),
            arriving: Vec::new(),
            allocatable: machine.allocatable,
        })
    }

    fn launched(launch: &'a Launch, cluster: &Cluster, catalog: &Catalog, daemons: &'a [DaemonSet]) -> Option<Self> {
        let template = launch.template(&launch.choice, cluster, catalog)?;
        let due = daemons.iter().filter(|set| set.runs_on(template.name(), &template.labels, &template.pool.taints));
        Some(Self {
            name: &launch.name,
            pool: Some(&launch.pool),
            price: launch.choice.price.hourly,
            allocatable: template.instance_type.allocatable.clone(),
            staying: due.map(|set| &*set.shape).collect(),
            arriving: Vec::new(),
        })
    }

    fn load(&self) -> NodeLoad {
        let pods = || self.staying.iter().chain(&self.arriving).copied();
        let [cpu, memory] = RESOURCES.map(|resource| self.load_of(resource, pods()));
        NodeLoad { node: self.name.clone(), pods: pods().count(), cpu, memory }
    }

    fn load_of(&self, resource: &str, pods: impl Iterator<Item = &'a PodShape>) -> Load {
        let (mut requests, mut limits, mut unlimited_pods) = (0.0, 0.0, 0);
        for pod in pods {
            let (request, limit) = (pod.requests.get(resource), pod.limits.get(resource));
            requests += request as f64;
            limits += limit.max(request) as f64;
            unlimited_pods += usize::from(limit == 0);
        }
        let whole = self.allocatable.get(resource).max(1) as f64;
        Load { requests: requests / whole, limits: limits / whole, unlimited_pods }
    }
}
