//! The nodes that static pools lack. They are planned as if they ran, and then written as launches.

use std::sync::Arc;

use tenon_model::{
    Catalog, Change, Cluster, Labels, Launch, LaunchOption, Money, Name, NodePool, NodeTemplate, Object, Plan,
    Resources, Step,
};

/// Pools that lack more are filled over several plans.
const MOST_LAUNCHES: usize = 5_000;

/// The cheapest node that holds its daemons, for each replica that a static pool lacks within its limit.
pub fn missing(cluster: &Cluster, catalog: &Catalog) -> Vec<Launch> {
    let can_launch = |pool: &NodePool| {
        pool.deleted_at.is_none() && cluster.node_classes.get(&pool.node_class.name).is_none_or(|class| class.ready)
    };
    let names = (1..).map(|number| Name::from(format!("new-{number}")));
    let mut names = names.filter(|name| !cluster.nodes().contains_key(name) && !cluster.claims().contains_key(name));
    let mut launches = Vec::new();
    for pool in cluster.pools.values().filter(|pool| pool.is_static() && can_launch(pool)) {
        let machines = cluster.machines();
        let own = machines.iter().filter(|machine| machine.pool.is_some_and(|own| own.name == pool.name));
        let alive = own.clone().filter(|machine| !machine.is_deleting()).count();
        let room = pool.limits.get("nodes").map_or(usize::MAX, |limit| (*limit as usize).saturating_sub(own.count()));
        let lacking = (pool.replicas.unwrap_or(0) as usize).saturating_sub(alive).min(room).min(MOST_LAUNCHES);
        let Some(launch) = cheapest(pool, cluster, catalog) else { continue };
        launches.extend(names.by_ref().take(lacking).map(|name| Launch { name, ..launch.clone() }));
    }
    launches
}

/// The cluster with the launches' nodes and daemons.
pub fn with_nodes<'l>(cluster: &Cluster, catalog: &Catalog, launches: impl IntoIterator<Item = &'l Launch>) -> Cluster {
    let (mut filled, daemons) = (cluster.clone(), cluster.daemons());
    for launch in launches {
        let Some(template) = launch.template(&launch.choice, cluster, catalog) else { continue };
        let node = template.node(&launch.name);
        let due = daemons.iter().filter(|set| set.runs_on(&node.name, &node.labels, &node.taints));
        due.for_each(|set| filled.apply(Object::Pod(Arc::new(set.pod(&node.name)))));
        filled.apply(Object::Node(Arc::new(node)));
    }
    filled
}

/// Turns a plan for [`with_nodes`] into one for the cluster itself.
pub fn launch_first(plan: &mut Plan, mut launches: Vec<Launch>, cluster: &Cluster, catalog: &Catalog) {
    let mut change = Change::default();
    for launch in &mut launches {
        let burst = launch.template(&launch.choice, cluster, catalog).and_then(|it| it.instance_type.burst);
        let price = launch.choice.price.hourly;
        let bill = |requests: &Resources| price + burst.map_or(Money::ZERO, |burst| burst.surcharge(requests.cpu));
        plan.cost.before -= bill(&launch.requests);
        for pod in plan.moves().filter(|it| it.to == launch.name).filter_map(|it| cluster.pod(&it.pod)) {
            launch.requests += &pod.shape.requests;
        }
        change.launched += bill(&launch.requests);
    }
    plan.kept.retain(|kept| cluster.nodes().contains_key(&kept.node) || cluster.claims().contains_key(&kept.node));
    plan.steps.iter_mut().flat_map(|step| &mut step.after).for_each(|earlier| *earlier += 1);
    plan.steps.insert(0, Step { change: plan.changes.len(), launches, ..Step::default() });
    plan.changes.push(change);
}

fn cheapest(pool: &NodePool, cluster: &Cluster, catalog: &Catalog) -> Option<Launch> {
    let first_value = |key: Name| {
        let own = || pool.requirements.iter().map(|wanted| &wanted.requirement).filter(|wanted| wanted.key == key);
        let mut values = own().flat_map(|wanted| &wanted.values);
        let value = values.find(|value| own().all(|wanted| wanted.accepts(Some(value))))?.clone();
        Some((key, value))
    };
    let (labels, daemons): (Labels, _) =
        (pool.open_labels(catalog).into_iter().filter_map(first_value).collect(), cluster.daemons());
    let offered = catalog.types_for(pool).values().flat_map(|kind| kind.offerings.iter().map(move |it| (kind, it)));
    let mut offered: Vec<_> = offered.filter(|(_, offering)| offering.available && !offering.needs_quota()).collect();
    offered.sort_by_key(|(_, offering)| offering.price.hourly);
    offered.into_iter().find_map(|(kind, offering)| {
        let template = NodeTemplate::new(pool, kind, offering, &labels)?;
        let due = daemons.iter().filter(|set| set.runs_on(template.name(), &template.labels, &pool.taints));
        let requests: Resources = due.map(|set| &set.shape.requests).sum();
        requests.fits(&kind.allocatable).then(|| Launch {
            name: Name::default(),
            pool: pool.name.clone(),
            labels: labels.clone(),
            choice: LaunchOption {
                instance_type: kind.name.clone(),
                zone: offering.zone.clone(),
                capacity_type: offering.capacity_type.clone(),
                price: offering.price,
                prepaid: None,
            },
            alternatives: Vec::new(),
            price_ceiling: offering.price.hourly,
            requests,
            relaxed_min_values: Default::default(),
        })
    })
}
