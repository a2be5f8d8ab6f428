//! Keeps the room that is reserved for CapacityBuffers and for recent demand.
//!
//! It is seated on what real pods leave free, and then planned like a pod that costs nothing to move. A buffer's room
//! that finds no seat causes launches. Recent demand that finds none only fills what is left.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::{
    Catalog, Cluster, KeptReason, Key, Kind, Name, Object, Phase, Plan, Pod, Request, ReservedRoom, Resources,
    RoomPurpose,
};

use crate::problem::{ClassId, HostId, Problem, Reserved, Terms, fits};
use crate::search::{self, Task};
use crate::tally::Location;
use crate::{bound, plan_pods, with_problem};

/// Recent demand that finds no seat is cut into so many pieces for each pod.
const PIECES_PER_POD: i64 = 4;

/// Gives some of a problem's reserved room a machine, trying the machines in this order.
type Seating = fn(&Problem, &[HostId]) -> Vec<(ClassId, HostId)>;

/// The plan for the cluster's pods and the reserved room.
pub fn plan(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let is_trend = |room: &ReservedRoom| matches!(room.purpose, RoomPurpose::Trend(_));
    let (mut trend, rooms): (Vec<_>, Vec<_>) = request.reserved_room(cluster).into_iter().partition(is_trend);
    let plan = plan_with(cluster, catalog, request, &rooms);
    // Where the trend's room would take a launch of its own, half as much is tried.
    while !trend.is_empty() && plan.launches().next().is_some() {
        let roomier = plan_with(cluster, catalog, request, &[&rooms[..], &trend].concat());
        if roomier.launches().count() <= plan.launches().count() && roomier.moves().count() == plan.moves().count() {
            return roomier;
        }
        trend.truncate(trend.len() / 2);
    }
    plan
}

fn plan_with(cluster: &Cluster, catalog: &Catalog, request: &Request, rooms: &[ReservedRoom]) -> Plan {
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
        let short = reserved.take_unseated_recent_demand();
        let fillers = Vec::from_iter(short.iter().filter_map(|(pool, sum)| filler(cluster, pool, sum)));
        if !fillers.is_empty() {
            reserved = seat(reserved.with(&Vec::from_iter(&fillers)), &settled, catalog, &provisioning, by_first_fit);
            reserved.take_unseated_recent_demand();
        }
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

/// A pool that lacks room for its recent demand has none to spare. So what found no seat is cut small enough to fill
/// the scraps on its nodes, which a tighter packing would otherwise give up, only for them to be launched again.
fn filler(cluster: &Cluster, pool: &Name, unseated: &Resources) -> Option<ReservedRoom> {
    let count = unseated.pods.max(1) * PIECES_PER_POD;
    let piece = Resources::new(unseated.cpu / count, unseated.memory / count, 0);
    let spec = cluster.pools.get(pool).filter(|_| !piece.is_empty())?;
    Some(ReservedRoom::for_recent_demand(spec, None, piece, u32::try_from(count).ok()?))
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

/// A pool's demand goes to the machines of its own pool, the largest pods first.
fn by_first_fit(problem: &Problem, order: &[HostId]) -> Vec<(ClassId, HostId)> {
    let (mut tally, mut seats) = (problem.tally_today(&problem.hard), Vec::new());
    let mut free: Vec<Vec<i64>> = problem.hosts.iter().map(|host| host.room.clone()).collect();
    let mut classes: Vec<ClassId> = problem.homeless.iter().map(|it| it.class).collect();
    classes.sort_by_key(|&class| (Reverse(problem.request_of(class)), class));
    for alike in classes.chunk_by(|a, b| a == b) {
        let (class, request, end) = (alike[0], problem.request_of(alike[0]), seats.len() + alike.len());
        let Some(pool) = problem.classes[class].purpose.and_then(RoomPurpose::pool) else { continue };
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
