//! Writes the plan: its steps, what stays and why, and the sums.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{BufferRoom, Cost, Kept, Key, Leaving, Money, Name, Plan, RoomPurpose, Unschedulable};

use crate::blocked::SavingEstimator;
use crate::problem::HostId;
use crate::search::Verdict;
use crate::steps::Draft;

/// The plan for a draft. `verdicts` say why the search kept the machines that no rule holds.
pub fn summarize(draft: &Draft, verdicts: &BTreeMap<HostId, Verdict>, lower_bound: Money) -> Plan {
    let problem = draft.problem;
    let (steps, changes) = draft.write();
    let mut plan = Plan { steps, changes, notes: problem.notes.clone(), ..Plan::default() };
    plan.pods = problem.cluster.pods().filter(|pod| pod.needs_home()).count();

    let (mut buffers, seats) = reserved_room(draft);
    let mut messages = FxHashMap::default();
    let unhoused = draft.unhoused().map(|movable| {
        (movable.pod, messages.entry(movable.class).or_insert_with(|| problem.why_homeless(movable.class)).clone())
    });
    for (pod, message) in unhoused.chain(problem.refused.iter().cloned()) {
        match problem.reserved.purpose_of(pod) {
            Some(RoomPurpose::Buffer(key)) => drop(buffers.entry(key).and_modify(|room| room.message = Some(message))),
            Some(_) => {}
            None => plan.unschedulable.push(Unschedulable { pod: pod.key.clone(), message }),
        }
    }
    plan.buffers = buffers.into_values().collect();
    plan.unschedulable.sort_by(|a, b| a.pod.cmp(&b.pod));

    let (drained, estimator) = (draft.drained().collect::<FxHashSet<HostId>>(), SavingEstimator::new(problem));
    let mut fleet: Vec<usize> = draft.stages.iter().flat_map(|stage| &stage.launches).copied().collect();
    for (at, host) in problem.hosts[..problem.machines].iter().enumerate().filter(|(at, _)| !drained.contains(at)) {
        let Some(machine) = host.machine() else { continue };
        let (node, price, gains) = (machine.name.clone(), host.price, &draft.bins[at].pods);
        if machine.is_deleting() && !machine.pods.iter().any(|pod| pod.delays_termination(problem.request.now)) {
            plan.leaving.push(Leaving { node, price });
            continue;
        }
        let (obstacle, verdict) = (draft.obstacles.get(&at).copied(), verdicts.get(&at).copied());
        let mut hold = host.hold.clone().unwrap_or_else(|| problem.why_kept(at, gains, obstacle, verdict));
        let retirement = host.retirement.clone().filter(|_| !machine.is_deleting());
        if let Some(retirement) = &retirement {
            hold.message += &format!("; it should go, since {}", retirement.message);
        }
        if let Some(purpose) = seats.get(&node).filter(|_| !machine.pods.iter().any(|pod| pod.needs_home())) {
            hold.message += &format!("; it holds room for {purpose}");
        }
        let would_go = matches!(verdict, Some(Verdict::Saves(saving)) if saving > host.hurdle || retirement.is_some());
        let worth_removing = host.is_pinned && would_go && gains.is_empty();
        let blocked_saving = estimator.blocked(at, hold.reason, verdict, gains);
        plan.kept.push(Kept { node, price, hold, worth_removing, blocked_saving, retirement });
        fleet.push(at);
    }
    add_up(draft, &fleet, lower_bound, &mut plan);
    plan
}

/// Where the last step leaves the room of each buffer, and what each node then holds room for.
fn reserved_room<'p>(draft: &Draft<'p>) -> (BTreeMap<&'p Key, BufferRoom>, BTreeMap<Name, &'p RoomPurpose>) {
    let (problem, names) = (draft.problem, draft.names());
    let moves = draft.stages.iter().flat_map(|stage| &stage.moves);
    let moved: FxHashMap<usize, usize> =
        moves.filter_map(|&(movable, bin)| Some((problem.reserved.position_of(movable.pod)?, bin))).collect();
    let (mut buffers, mut seats) = (BTreeMap::new(), BTreeMap::new());
    for (at, (pod, purpose)) in problem.reserved.iter().enumerate() {
        let bin = moved.get(&at).copied();
        let seat = bin.map(|bin| &names[bin]).or(pod.node.as_ref());
        seats.extend(seat.map(|node| (node.clone(), purpose)));
        let RoomPurpose::Buffer(key) = purpose else { continue };
        let room = buffers.entry(key).or_insert_with(|| BufferRoom { buffer: key.clone(), ..BufferRoom::default() });
        room.missing += u32::from(pod.node.is_none() && bin.is_none_or(|bin| bin >= problem.machines));
        match seat {
            Some(node) => *room.hosts.entry(node.clone()).or_default() += 1,
            None => room.homeless += 1,
        }
    }
    (buffers, seats)
}

/// `fleet` is the bins that run after the last step.
fn add_up(draft: &Draft, fleet: &[usize], lower_bound: Money, plan: &mut Plan) {
    let hosts = &draft.problem.hosts;
    let before = || hosts[..draft.problem.machines].iter();
    let after = || fleet.iter().map(|&bin| &hosts[draft.bins[bin].host]);
    let surcharges: Money = fleet.iter().map(|&bin| draft.billed_surcharge(bin)).sum();
    plan.cost = Cost {
        before: before().map(|host| host.billed()).sum(),
        after: after().map(|host| host.billed()).sum::<Money>() + surcharges,
        lower_bound,
        estimated: before().chain(after()).any(|host| host.price.estimated),
    };

    let paid: [Money; 2] = [before().map(|host| host.paid).sum(), after().map(|host| host.paid).sum()];
    let listed: [Money; 2] = [before().map(|it| it.price.hourly).sum(), after().map(|it| it.price.hourly).sum()];
    let credits = [plan.cost.before + paid[0] - listed[0], plan.cost.after + paid[1] - listed[1]];
    if credits != [Money::ZERO; 2] {
        let [before, after] = credits.map(Money::dollars);
        let what = "the CPU credits that requests above the baseline of burstable nodes would burn";
        plan.notes.push(format!("Costs include {what}: ${before:.4}/h now, and ${after:.4}/h after the plan"));
    }
}
