//! Keeps the room that is reserved for CapacityBuffers and for recent demand.
//!
//! It is seated on what real pods leave free, and then planned like a pod that costs nothing to move. A buffer's room
//! that finds no seat causes launches. Recent demand that finds none is dropped.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::{Catalog, Cluster, KeptReason, Key, Kind, Name, Object, Phase, Plan, Pod, Request, RoomPurpose};

use crate::problem::{ClassId, HostId, Problem, Reserved, Terms, fits};
use crate::search::{self, Task};
use crate::tally::Location;
use crate::{bound, plan_pods, with_problem};

/// Gives some of a problem's reserved room a machine, trying the machines in this order.
type Seating = fn(&Problem, &[HostId]) -> Vec<(ClassId, HostId)>;

/// The plan for the cluster's pods and the reserved room.
pub fn plan(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let rooms = request.reserved_room(cluster);
    if rooms.is_empty() {
        return plan_pods(cluster, catalog, request, &Reserved::default());
    }
    let (buffers, recent): (Vec<_>, Vec<_>) = rooms.iter().partition(|it| matches!(it.purpose, RoomPurpose::Buffer(_)));
    let mut provisioning = request.clone();
    provisioning.consolidate = false;
    let mut settled = Cow::Borrowed(cluster);
    if cluster.unbound_pods().any(|pod| pod.is_pending()) || cluster.machines().iter().any(|it| it.is_deleting()) {
        make_moves(settled.to_mut(), &plan_pods(cluster, catalog, &provisioning, &Reserved::default()));
    }
    let seat_buffers =
        |cluster: &Cluster| seat(Reserved::default().with(&buffers), cluster, catalog, &provisioning, by_search);
    let mut reserved = if buffers.is_empty() { Reserved::default() } else { seat_buffers(&settled) };
    if !recent.is_empty() {
        reserved = seat(reserved.with(&recent), &settled, catalog, &provisioning, by_first_fit);
        reserved.drop_unseated_demand();
    }

    let mut cautious = request.clone();
    loop {
        let mut plan = plan_pods(cluster, catalog, &cautious, &reserved);
        // Room that the next plan would not find again would be launched anew, so half the drains are given up for it.
        let voluntary = plan.steps.iter().filter(|step| step.retirement.is_none()).flat_map(|step| &step.drain);
        let voluntary: Vec<&Name> = voluntary.map(|drain| &drain.node).collect();
        let kept: u32 = plan.buffers.iter().flat_map(|room| room.hosts.values()).sum();
        let found = || seat_buffers(&carried_out(cluster, catalog, &plan)).pods.iter().flat_map(|it| &it.node).count();
        if voluntary.is_empty() || kept == 0 || found() >= kept as usize {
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

/// Seats room on the machines with the most pods first, so that empty ones stay free to go.
fn seat(mut reserved: Reserved, cluster: &Cluster, catalog: &Catalog, request: &Request, seating: Seating) -> Reserved {
    let terms = Terms { only_seats_room: true, ..Terms::default() };
    let seats: Vec<(usize, Name)> = with_problem(cluster, catalog, request, &reserved, &terms, |problem| {
        let mut order: Vec<HostId> = (0..problem.machines).collect();
        order.sort_by_cached_key(|&at| {
            let host = &problem.hosts[at];
            let tenants = host.machine().iter().flat_map(|it| &it.pods).filter(|pod| pod.needs_home()).count();
            (host.retirement.is_some(), Reverse(tenants), Reverse(host.paid))
        });
        let mut unseated = vec![Vec::new(); problem.classes.len()];
        problem.homeless.iter().for_each(|it| unseated[it.class].extend(reserved.position_of(it.pod)));
        let seat = |(class, host): (ClassId, HostId)| Some((unseated[class].pop()?, problem.hosts[host].name().into()));
        seating(problem, &order).into_iter().filter_map(seat).collect()
    });
    seats.into_iter().for_each(|(at, node)| reserved.pods[at].node = Some(node));
    reserved
}

/// Buffers are worth a search, since what it misses is launched.
fn by_search(problem: &Problem, order: &[HostId]) -> Vec<(ClassId, HostId)> {
    let task = Task::provisioning(problem);
    let solution = search::seat(&task, &bound::price(problem, &task.homeless, false).guides[0], order);
    solution.bins.iter().flat_map(|bin| bin.pods.iter().map(|&class| (class, bin.host))).collect()
}

/// Recent demand goes to the machines of its own pool, the largest pods first.
fn by_first_fit(problem: &Problem, order: &[HostId]) -> Vec<(ClassId, HostId)> {
    let (mut tally, mut seats) = (problem.tally_today(&problem.hard), Vec::new());
    let mut free: Vec<Vec<i64>> = problem.hosts.iter().map(|host| host.room.clone()).collect();
    let mut classes: Vec<ClassId> = problem.homeless.iter().map(|it| it.class).collect();
    classes.sort_by_key(|&class| (Reverse(problem.request_of(class)), class));
    for alike in classes.chunk_by(|a, b| a == b) {
        let (class, request, end) = (alike[0], problem.request_of(alike[0]), seats.len() + alike.len());
        let Some(RoomPurpose::RecentDemand(pool)) = problem.classes[class].purpose else { continue };
        let pool = problem.pools.iter().position(|it| it.spec.name == *pool);
        for &host in order.iter().filter(|&&host| pool.is_some() && problem.hosts[host].pool == pool) {
            let (location, is_allowed) =
                (Location { host, bin: host }, problem.allows(problem.classes[class].profile, host));
            while seats.len() < end
                && is_allowed
                && fits(request, &free[host])
                && tally.objection(class, location).is_none()
            {
                free[host].iter_mut().zip(request).for_each(|(free, size)| *free -= size);
                tally.count_resident(class, location, 1);
                seats.push((class, host));
            }
        }
    }
    seats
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
    let mut after = crate::statics::with_nodes(cluster, catalog, plan.launches());
    make_moves(&mut after, plan);
    for drain in plan.steps.iter().flat_map(|step| &step.drain) {
        after.remove(Kind::Node, &Key::new("", drain.node.clone()));
    }
    after
}
