//! Moves pods off the nodes that are fuller than their headroom allows.
//!
//! Their pods are planned as if they were pending, with those nodes closed. Each node's moves are then one step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    BudgetUse, Catalog, Cluster, DisruptionReason, DisruptionRules, Drain, Launch, Machine, Move, Name, Object, Phase,
    Plan, Pod, Request, Step, Taint, keys,
};

use crate::reservations;

/// A relief counts against the budgets for this reason.
const REASON: DisruptionReason = DisruptionReason::Underutilized;

/// Adds one wave of reliefs to a plan that has no step, and notes on the nodes that are too full.
pub fn relieve(cluster: &Cluster, catalog: &Catalog, request: &Request, plan: &mut Plan) {
    let settings: BTreeMap<&Name, _> =
        cluster.pools.keys().map(|it| (it, cluster.settings(it, &request.overrides))).collect();
    if !request.consolidate || settings.values().all(|it| it.headroom.0.is_empty()) {
        return;
    }
    let (rules, machines) = (DisruptionRules::new(cluster, request.now), cluster.machines());
    let mut uses: BTreeMap<&Name, BudgetUse> = BTreeMap::new();
    machines
        .iter()
        .filter_map(|it| Some((it, it.pool?)))
        .for_each(|(it, pool)| uses.entry(&pool.name).or_default().count(it));
    let kept: BTreeSet<&Name> = plan.kept.iter().filter(|it| it.retirement.is_none()).map(|it| &it.node).collect();
    let (mut wave, mut mended, mut stuck) = (Vec::new(), Vec::new(), Vec::new());
    for (machine, pool) in machines.iter().filter(|it| kept.contains(it.name)).filter_map(|it| Some((it, it.pool?))) {
        let pods = match rules.relief(machine, &settings[&pool.name]) {
            Some(pods) if pods.is_empty() => continue,
            Some(pods) if rules.node_hold(machine).is_none() => pods,
            _ => {
                stuck.push(machine.name);
                continue;
            }
        };
        mended.push(pods.len());
        let nodes = uses.entry(&pool.name).or_default();
        if plan.steps.is_empty()
            && !request.busy.contains(machine.name)
            && pool.allowed_disruptions(REASON, *nodes, request.now) > 0
        {
            nodes.used += 1;
            wave.push((machine, pods));
        }
    }
    if !mended.is_empty() {
        let (nodes, pods) = (mended.len(), mended.iter().sum::<usize>());
        plan.notes.push(format!(
            "Nodes that stay and lack their headroom: {nodes}. Pods that `tenon run` then moves off them: {pods}"
        ));
    }
    if let Some(first) = stuck.first() {
        plan.notes.push(format!(
            "Nodes that lack their headroom, and whose pods may not move: {}, such as {first}",
            stuck.len()
        ));
    }
    plan.reliefs = steps(cluster, catalog, request, &wave);
}

fn steps(cluster: &Cluster, catalog: &Catalog, request: &Request, wave: &[(&Machine, Vec<&Pod>)]) -> Vec<Step> {
    if wave.is_empty() {
        return Vec::new();
    }
    let (mut lifted, mut provisioning) = (cluster.clone(), request.clone());
    (provisioning.consolidate, provisioning.reserved) = (false, Vec::new());
    for (machine, pods) in wave {
        let Some(mut node) = machine.node.cloned() else { continue };
        node.taints.push(Taint::disrupted());
        lifted.apply(Object::Node(Arc::new(node)));
        for pod in pods {
            let mut pending =
                Pod { node: None, phase: Phase::Pending, ready: false, unschedulable: true, ..Pod::clone(pod) };
            Arc::make_mut(&mut pending.shape).requests = cluster.replacement_requests(pod);
            lifted.apply(Object::Pod(Arc::new(pending)));
        }
    }
    let placed = reservations::plan(&lifted, catalog, &provisioning);
    // A pod that fits no node beside its headroom would be moved from one launch to the next for ever.
    let is_too_full = |launch: &&Launch| {
        launch.template(&launch.choice, cluster, catalog).is_none_or(|template| {
            let (room, mut wanted) = (&template.instance_type.allocatable, launch.requests.clone());
            wanted += &cluster.settings(&launch.pool, &request.overrides).headroom.on(room);
            !wanted.fits(room)
        })
    };
    let unfit: BTreeSet<&Name> = placed.launches().filter(is_too_full).map(|launch| &launch.name).collect();
    let seats: BTreeMap<_, _> =
        placed.moves().filter(|it| !unfit.contains(&it.to)).map(|it| (&it.pod, &it.to)).collect();
    let mut launches: BTreeMap<&Name, &Launch> = placed.launches().map(|launch| (&launch.name, launch)).collect();
    let step = |(machine, pods): &(&Machine, Vec<&Pod>)| {
        let to_move = |pod: &&Pod| {
            Some(Move { pod: pod.key.clone(), from: pod.node.clone(), to: (*seats.get(&pod.key)?).clone() })
        };
        let moves: Vec<Move> = pods.iter().map(to_move).collect::<Option<_>>()?;
        let drain = Drain {
            node: machine.name.clone(),
            pool: machine.pool?.name.clone(),
            instance_type: machine.labels.well_known(keys::INSTANCE_TYPE).cloned(),
            reason: REASON,
            price: catalog.price_of(&machine.labels, &machine.capacity),
        };
        let launches = moves.iter().filter_map(|planned| launches.remove(&planned.to)).cloned().collect();
        Some(Step { wave: 1, launches, drain: Some(drain), is_relief: true, moves, ..Step::default() })
    };
    wave.iter().filter_map(step).collect()
}
