//! Finds or launches room for the pods that kube-scheduler cannot place, and brings them there.
//!
//! Beside Karpenter, it launches only the room that is due by the clock.

mod batches;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Key, Move, Name, Plan};

pub(crate) use self::batches::Batches;
use crate::Action;
use crate::bookings::Bookings;
use crate::demand::Demand;
use crate::drains::{Drains, Projection, Scope};
use crate::fleet::{Fleet, claims};
use crate::ids::{MachineId, PoolName, about_pod};
use crate::lifecycle::{Lifecycle, limited_drivers};
use crate::market::Market;
use crate::outbox::{Outbox, Purpose};
use crate::pending::Pending;
use crate::steering::{PodSteering, may_edit};
use crate::view::View;

pub(crate) struct Peers<'a> {
    pub view: &'a View,
    pub market: &'a Market,
    pub steering: &'a PodSteering,
    pub drains: &'a Drains,
    pub out: &'a mut Outbox,
    pub pending: &'a mut Pending,
    pub demand: &'a mut Demand,
    pub fleet: &'a mut Fleet,
    pub bookings: &'a mut Bookings,
    pub lifecycle: &'a mut Lifecycle,
}

/// Asks for a plan when a batch of pending pods closes.
pub(crate) fn ask(Peers { view, market, steering, drains, out, pending, demand, fleet, bookings, .. }: &mut Peers) {
    if demand.has_forecast() && !view.is_stale() {
        pending.open_batch_once(view.now());
    }
    if !pending.poll(view, out) {
        return;
    }
    let is_evacuated =
        |id: MachineId| fleet.is_leaving(view, &id) && !fleet.is_source(&id) && view.is_inhabited(&view.name_of(&id));
    let is_evacuated = |id| !view.config().beside_karpenter && is_evacuated(id);
    // A buffer is not worth a launch on a stale view.
    let refills = (view.has_buffers() || demand.has_forecast()) && !view.is_stale();
    if pending.is_empty() && !refills && !view.cluster().claims().values().any(|it| is_evacuated(MachineId::of(it))) {
        return;
    }
    pending.begin_plan(view, |pod| bookings.id_for(pod).is_some());
    let mut request = steering.request(view);
    (request.consolidate, request.outlooks) = (false, market.outlooks(view, false));
    demand.add_coming(view, &mut request);
    let cluster = Box::new(drains.project(&Projection { view, pending, market, fleet, bookings }, Scope::Provisioning));
    out.send(
        Purpose::Provision,
        Action::Plan { catalog: market.catalog_for(&cluster), cluster, request: request.into() },
    );
}

/// Launches what is still needed and allowed, and books the room.
pub(crate) fn carry_out(peers: &mut Peers, batches: &mut Batches, plan: &Plan) {
    let (view, steps) = (peers.view, || plan.steps.iter().filter(|step| step.drain.is_none()));
    let is_needed = |planned: &&Move| planned.from.is_some() || peers.pending.is_waiting(&planned.pod);
    let is_alone = !view.config().beside_karpenter;
    let moves: Vec<&Move> = steps().filter(|_| is_alone).flat_map(|step| &step.moves).filter(is_needed).collect();
    let reserves = steps().flat_map(|step| &step.reserves);
    let wanted: BTreeSet<&Name> = moves.iter().map(|planned| &planned.to).chain(reserves).collect();
    let (mut launched, replaced) = (BTreeMap::new(), peers.drains.sources());
    for launch in steps().flat_map(|step| &step.launches).filter(|launch| wanted.contains(&launch.name)) {
        if let Some(why) = peers.fleet.launch_obstacle(view, peers.market, std::slice::from_ref(launch), &replaced) {
            peers.out.warn("LaunchDropped", PoolName(launch.pool.clone()).subject(), why);
        } else if let Some(claim) =
            claims::for_launch(view, peers.market, peers.fleet.name_claim(view, &launch.pool), launch)
        {
            launched.insert(&launch.name, MachineId::of(&claim));
            let is_for_evacuees = moves.iter().any(|it| it.to == launch.name && it.from.is_some());
            if let Some(node) = peers.market.expected_node(view, &claim).filter(|_| !is_for_evacuees) {
                peers.demand.note_launch(view, &PoolName(launch.pool.clone()), &node.instance_type.capacity);
            }
            peers.fleet.order(peers.out, claim, "provisioned");
        }
    }
    let destination = |planned: &Move| launched.get(&planned.to).cloned().unwrap_or_else(|| view.id_of(&planned.to));
    let (evacuees, pending): (Vec<&Move>, Vec<&Move>) = moves.iter().partition(|planned| planned.from.is_some());
    let seats = pending.iter().filter_map(|planned| Some((view.cluster().pod(&planned.pod)?, destination(planned))));
    let seats: Vec<_> = seats.filter(|(_, to)| peers.fleet.is_alive(view, to)).collect();
    let evacuees: Vec<(&Key, MachineId)> = evacuees.iter().map(|it| (&it.pod, destination(it))).collect();
    evacuees.iter().for_each(|(pod, to)| peers.lifecycle.plan_evacuation(view, peers.fleet, pod, to.clone()));
    for (pod, to) in &seats {
        peers.out.info("Nominated", about_pod(&pod.key), format!("it should be scheduled on {to}"));
    }
    if !launched.is_empty() {
        peers.out.info("Provisioning", None, format!("{} new nodes for {} pods", launched.len(), moves.len()));
    }
    // A single launch needs no steering, unless its pods must wait until it says how many volumes it attaches.
    let is_worth_holding = |id: &MachineId| {
        launched.len() > 1 || seats.iter().any(|(pod, to)| to == id && !limited_drivers(view, pod).is_empty())
    };
    // The pods that a buffer is for could come at any time.
    let held =
        launched.values().filter(|id| is_alone && !view.has_buffers() && is_worth_holding(id)).cloned().collect();
    batches.begin(peers, &seats, held);
    // Pods that a drain has yet to evict could not be let onto a held node, nor those that Tenon does not edit.
    let unsteered = seats.iter().filter(|(pod, _)| !may_edit(view, pod)).map(|(_, to)| to);
    for machine in evacuees.iter().map(|(_, to)| to).chain(unsteered) {
        peers.fleet.open(machine);
    }
}
