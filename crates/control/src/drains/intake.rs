//! Where steps come from: a plan, or the records of an earlier run.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Change, DisruptionReason, Money, Name, Plan};

use super::Peers;
use super::steps::{Step, Steps};
use crate::bookings::{Holder, Slot, Stage};
use crate::ids::{MachineId, PoolName, StepId};
use crate::state::{StepRecord, pod_key};
use crate::view::View;

/// Queues the plan's steps, each with a slot for every pod that it moves.
pub(super) fn enqueue(peers: &mut Peers, steps: &mut Steps, plan: &Plan) {
    let (view, now) = (peers.view, peers.view.now());
    let all = if plan.reliefs.is_empty() { &plan.steps } else { &plan.reliefs };
    let (moves, launches) = (all.iter().flat_map(|step| &step.moves), all.iter().flat_map(|step| &step.launches));
    let drains = all.iter().filter(|step| step.drain.is_some()).count();
    if drains == 0 {
        return;
    }
    let claims: BTreeMap<&Name, MachineId> =
        launches.map(|launch| (&launch.name, peers.fleet.plan_launch(view, launch))).collect();
    let inhabited: BTreeSet<&Name> = moves.clone().map(|planned| &planned.to).collect();
    let mut ids = BTreeMap::new();
    for (position, planned) in all.iter().enumerate() {
        let Some(drain) = &planned.drain else { continue };
        let launches = planned.reserves.iter().filter(|to| !inhabited.contains(to));
        let reserves: BTreeSet<&MachineId> = launches.filter_map(|to| claims.get(to)).collect();
        let step = Step {
            after: planned.after.iter().filter_map(|position| ids.get(position).copied()).collect(),
            reserves: reserves.into_iter().cloned().collect(),
            is_relief: planned.is_relief,
            price: if planned.is_relief { Money::ZERO } else { drain.price.hourly },
            why: motive(view, planned, plan.changes.get(planned.change)),
            ..Step::new(view.id_of(&drain.node), PoolName(drain.pool.clone()), drain.reason, now)
        };
        let id = steps.add(peers.fleet, step);
        ids.insert(position, id);
        for planned in &planned.moves {
            let Some(pod) = view.cluster().pod(&planned.pod).filter(|pod| pod.node == planned.from) else { continue };
            let to = claims.get(&planned.to).cloned().unwrap_or_else(|| view.id_of(&planned.to));
            if pod.needs_home() && peers.bookings.id_for(&pod.key).is_none() {
                peers.steering.make_target(view, peers.fleet, &to);
                peers.bookings.add(Slot::new(pod.clone(), to, Holder::Step(id), Stage::Planned, now));
            }
        }
    }
    let (before, after, pods) = (plan.cost.before.dollars(), plan.cost.after.dollars(), moves.count());
    let launches = claims.len();
    if !plan.reliefs.is_empty() {
        return peers.out.info(
            "Relieving",
            None,
            format!("{drains} nodes lack their headroom: launch {launches}, move {pods} pods"),
        );
    }
    let message =
        format!("${before:.2}/h to ${after:.2}/h: remove {drains} nodes, launch {launches}, move {pods} pods");
    peers.out.info("Consolidating", None, message);
}

/// Why a plan drains this node.
fn motive(view: &View, step: &tenon_model::Step, change: Option<&Change>) -> String {
    if let Some(retirement) = &step.retirement {
        return retirement.message.clone();
    }
    if step.is_relief {
        return "it is fuller than its headroom allows".to_owned();
    }
    let machine = step.drain.as_ref().and_then(|drain| view.cluster().machine(&drain.node));
    let Some(machine) = machine else { return String::new() };
    let Some(Change { removed, launched, evictions, .. }) = change.filter(|_| !machine.is_empty()) else {
        return "it runs no workload".to_owned();
    };
    let (share, removed, launched) =
        (100 * machine.busy_millicores() / machine.allocatable.cpu.max(1), removed.dollars(), launched.dollars());
    format!(
        "{share}% of its CPU is requested, and it is part of a change that replaces ${removed:.3}/h with \
             ${launched:.3}/h for {evictions} restarts"
    )
}

/// The step that an earlier run recorded.
pub(super) fn recorded_step(view: &View, pool: &PoolName, source: MachineId, record: &StepRecord) -> Step {
    let reason = view.machine(&source).map_or(DisruptionReason::Empty, |machine| view.rules().reason(&machine));
    let reason = if record.relief { DisruptionReason::Underutilized } else { reason };
    Step {
        launches: record.launches.iter().cloned().map(MachineId).collect(),
        ceilings: record.ceilings.iter().copied().map(Money).collect(),
        node: record.node.clone(),
        is_relief: record.relief,
        price: Money(record.price),
        ..Step::new(source, pool.clone(), reason, view.now())
    }
}

/// Books the room of the recorded pods that are still on the node.
pub(super) fn rebook(peers: &mut Peers, id: StepId, node: &Name, record: &StepRecord) {
    let view = peers.view;
    for (name, to) in record.moves.iter().map(|(name, to)| (name, MachineId(to.clone()))) {
        let pod = view.cluster().pod(&pod_key(name)).filter(|pod| pod.is_active() && pod.node.as_ref() == Some(node));
        if let Some(pod) = pod.filter(|pod| peers.fleet.is_alive(view, &to) && pod.released_from().is_none()) {
            peers.bookings.add(Slot::new(pod.clone(), to, Holder::Step(id), Stage::Booked, view.now()));
        }
    }
}
