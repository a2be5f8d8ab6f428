//! Keeps room for CapacityBuffers.
//!
//! A buffer is so many virtual pods. They are seated on the room that real pods leave, and then planned like any other:
//! those that have no seat cause launches, and those on a drained node move with its pods.

mod pods;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{BufferRoom, Catalog, Cluster, KeptReason, Key, Kind, Name, Object, Phase, Plan, Pod, Request};

pub use self::pods::is_virtual;
use self::pods::{VirtualPods, buffer_of};
use crate::problem::{HostId, Terms};
use crate::search::{self, Task};
use crate::{bound, plan_pods, with_problem};

/// The node of each virtual pod that has one.
type Seats = BTreeMap<Key, Name>;

/// The plan for a cluster that has buffers.
pub fn plan(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let buffers: Vec<VirtualPods> = cluster.buffers.values().map(|buffer| VirtualPods::of(buffer, cluster)).collect();
    let mut provisioning = request.clone();
    provisioning.consolidate = false;

    let mut settled = cluster.clone();
    if cluster.unbound_pods().any(|pod| pod.is_pending()) || cluster.machines().iter().any(|it| it.is_deleting()) {
        make_moves(&mut settled, &plan_pods(cluster, catalog, &provisioning));
    }
    let seats = seat(settled, &buffers, catalog, &provisioning);
    let mut seated = cluster.clone();
    add_pods(&mut seated, &buffers, &seats);

    let mut cautious = request.clone();
    loop {
        let mut plan = plan_pods(&seated, catalog, &cautious);
        take_out_pods(&mut plan, cluster, &seats);
        // Room that the next plan would not find again would be launched anew, so half the drains are given up for it.
        let voluntary = plan.steps.iter().filter(|step| step.retirement.is_none()).flat_map(|step| &step.drain);
        let voluntary: Vec<&Name> = voluntary.map(|drain| &drain.node).collect();
        let kept: u32 = plan.buffers.iter().flat_map(|room| room.hosts.values()).sum();
        if voluntary.is_empty()
            || seat(carried_out(cluster, catalog, &plan), &buffers, catalog, &provisioning).len() >= kept as usize
        {
            let spared = |node: &Name| cautious.busy.contains(node) && !request.busy.contains(node);
            for kept in plan.kept.iter_mut().filter(|kept| spared(&kept.node)) {
                kept.hold.reason = KeptReason::NoRoom;
                kept.hold.message = "without it, the room of CapacityBuffers would be too scattered to find".to_owned();
            }
            return plan;
        }
        cautious.busy.extend(voluntary[voluntary.len() / 2..].iter().map(|&node| node.clone()));
    }
}

/// Seats the buffers on the machines with the most pods first, so that empty ones stay free to go.
fn seat(mut cluster: Cluster, buffers: &[VirtualPods], catalog: &Catalog, request: &Request) -> Seats {
    add_pods(&mut cluster, buffers, &Seats::new());
    with_problem(&cluster, catalog, request, &Terms { seats_buffers: true, ..Terms::default() }, |problem| {
        let mut order: Vec<HostId> = (0..problem.machines).collect();
        order.sort_by_cached_key(|&at| {
            let host = &problem.hosts[at];
            let tenants = host.machine().iter().flat_map(|it| &it.pods).filter(|pod| pod.needs_home()).count();
            (host.retirement.is_some(), Reverse(tenants), Reverse(host.paid))
        });
        let task = Task::provisioning(problem);
        let solution = search::seat(&task, &bound::price(problem, &task.homeless, false).guides[0], &order);
        let mut nodes = vec![Vec::new(); problem.classes.len()];
        for bin in &solution.bins {
            let name = problem.hosts[bin.host].machine().map(|machine| machine.name);
            bin.pods.iter().for_each(|&class| nodes[class].extend(name));
        }
        problem
            .homeless
            .iter()
            .filter_map(|movable| Some((movable.pod.key.clone(), nodes[movable.class].pop()?.clone())))
            .collect()
    })
}

fn add_pods(cluster: &mut Cluster, buffers: &[VirtualPods], seats: &Seats) {
    let pods = buffers.iter().flat_map(|buffer| buffer.pods(|pod| seats.get(pod).cloned()));
    pods.for_each(|pod| cluster.apply(Object::Pod(Arc::new(pod))));
}

/// Makes those of the plan's moves whose destination exists.
fn make_moves(cluster: &mut Cluster, plan: &Plan) {
    for planned in plan.moves() {
        let exists = cluster.nodes().contains_key(&planned.to) || cluster.claims().contains_key(&planned.to);
        if let Some(pod) = cluster.pod(&planned.pod).filter(|_| exists) {
            let node = Some(planned.to.clone());
            let moved = Pod { node, nominated_node: None, deleted_at: None, phase: Phase::Running, ..Pod::clone(pod) };
            cluster.apply(Object::Pod(Arc::new(moved)));
        }
    }
}

/// The cluster after the plan's last step.
fn carried_out(cluster: &Cluster, catalog: &Catalog, plan: &Plan) -> Cluster {
    let mut after = cluster.clone();
    for launch in plan.launches() {
        if let Some(template) = launch.template(&launch.choice, cluster, catalog) {
            after.apply(Object::Node(Arc::new(template.node(&launch.name))));
        }
    }
    make_moves(&mut after, plan);
    for drain in plan.steps.iter().flat_map(|step| &step.drain) {
        after.remove(Kind::Node, &Key::new("", drain.node.clone()));
    }
    after
}

/// Turns what the plan says of virtual pods into what it says of their buffers.
fn take_out_pods(plan: &mut Plan, cluster: &Cluster, seats: &Seats) {
    let wanted = cluster.buffers.values().filter(|buffer| buffer.count > 0);
    let mut rooms: BTreeMap<Key, BufferRoom> = wanted
        .map(|it| (it.key.clone(), BufferRoom { buffer: it.key.clone(), missing: it.count, ..BufferRoom::default() }))
        .collect();
    plan.pods -= rooms.values().map(|room| room.missing as usize).sum::<usize>();
    let (mut today, mut in_the_end) = (seats.clone(), seats.clone());
    for step in &mut plan.steps {
        for planned in step.moves.extract_if(.., |planned| buffer_of(&planned.pod).is_some()) {
            if step.drain.is_some() {
                plan.changes[step.change].evictions -= 1;
            } else if step.launches.iter().all(|launch| launch.name != planned.to) {
                today.insert(planned.pod.clone(), planned.to.clone());
            }
            step.reserves.push(planned.to.clone());
            in_the_end.insert(planned.pod, planned.to);
        }
        step.reserves.sort();
        step.reserves.dedup();
    }
    let mut tenants = BTreeMap::new();
    for (pod, node) in in_the_end {
        if let Some(room) = buffer_of(&pod).and_then(|buffer| rooms.get_mut(&buffer)) {
            room.missing -= u32::from(today.contains_key(&pod));
            *room.hosts.entry(node.clone()).or_default() += 1;
            tenants.insert(node, room.buffer.clone());
        }
    }
    for entry in plan.unschedulable.extract_if(.., |entry| buffer_of(&entry.pod).is_some()) {
        if let Some(room) = buffer_of(&entry.pod).and_then(|buffer| rooms.get_mut(&buffer)) {
            (room.homeless, room.message) = (room.homeless + 1, Some(entry.message));
        }
    }
    for kept in plan.kept.iter_mut().filter(|kept| cluster.pods_on(&kept.node).all(|pod| !pod.needs_home())) {
        if let Some(buffer) = tenants.get(&kept.node) {
            kept.hold.message += &format!("; it holds room for CapacityBuffer {buffer}");
        }
    }
    plan.buffers = rooms.into_values().collect();
}
