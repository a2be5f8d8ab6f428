//! Plays steps on a replay, and stops at the first thing that is not allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    BudgetUse, Catalog, Cluster, DisruptionReason, DisruptionRules, Drain, Hold, KeptReason, Key, Machine, Move, Name,
    NodePool, Pod, Request, Resources, Step, Taint,
};

use crate::focus::Focus;
use crate::{Fault, Refusal, Replay};

/// Checks one step against the cluster as it is now.
///
/// `step.launches` are the nodes that its moves need and that do not exist yet. To check it again once they do, leave
/// them out and let the moves name the real machines. The pool's budget is checked until the source is tainted, from
/// when on it counts against that budget itself.
pub fn check_step(cluster: &Cluster, catalog: &Catalog, request: &Request, step: &Step) -> Result<(), Fault> {
    let cluster = request.scheduling.applied_to(cluster);
    let mut checker = Checker::new(&cluster, catalog, request, Some(Focus::of(step, &cluster)));
    checker.run(step)?;
    step.launches.iter().try_for_each(|launch| checker.check_alternatives(launch))?;
    let Some(drain) = &step.drain else { return Ok(()) };
    let source = checker.machines.get(&drain.node);
    let Some((source, pool)) = source.filter(|source| !source.is_disrupted()).and_then(|s| Some((s, s.pool?))) else {
        return Ok(());
    };
    let mut nodes = BudgetUse::default();
    checker.machines_of(pool).for_each(|machine| nodes.count(machine));
    match pool.allowed_disruptions(checker.reason(source, drain), nodes, request.now) {
        0 => Err(Fault::OverBudget { pool: pool.name.clone(), wave: step.wave, allowed: 0 }),
        _ => Ok(()),
    }
}

pub(crate) struct Checker<'a> {
    pub cluster: &'a Cluster,
    pub catalog: &'a Catalog,
    pub request: &'a Request,
    pub rules: DisruptionRules<'a>,
    /// The machines before any step.
    pub machines: BTreeMap<&'a Name, Machine<'a>>,
    pub replay: Replay<'a>,
    /// What counts against each pool's limits.
    pub usage: BTreeMap<&'a Name, Resources>,
    /// What is left of each reservation and commitment, with what the machines that must be replaced will leave.
    pub quotas: BTreeMap<Name, i64>,
    pub moved: BTreeSet<&'a Key>,
}

impl<'a> Checker<'a> {
    /// With a focus, it is good for that one step only.
    pub fn new(cluster: &'a Cluster, catalog: &'a Catalog, request: &'a Request, focus: Option<Focus>) -> Self {
        let machines = cluster.machines();
        let mut usage: BTreeMap<&Name, Resources> = BTreeMap::new();
        for machine in machines.iter().filter(|machine| !machine.is_deleting()) {
            if let Some(pool) = machine.pool {
                *usage.entry(&pool.name).or_default() += &NodePool::usage_of(&machine.capacity);
            }
        }
        let (rules, mut quotas) = (DisruptionRules::new(cluster, request.now), catalog.quotas.clone());
        for machine in &machines {
            if let Some(freed) = catalog.commitment_freed_by(machine).filter(|_| rules.retirement(machine).is_some()) {
                quotas.entry(freed.quota).and_modify(|left| *left += freed.uses);
            }
        }
        Self {
            cluster,
            catalog,
            request,
            rules,
            replay: Replay::of_machines(cluster, &machines, focus),
            machines: machines.into_iter().map(|machine| (machine.name, machine)).collect(),
            usage,
            quotas,
            moved: BTreeSet::new(),
        }
    }

    pub fn run(&mut self, step: &Step) -> Result<(), Fault> {
        let source = step.drain.as_ref().map(|drain| &drain.node);
        match &step.drain {
            Some(drain) if step.is_relief => self.start_relief(drain, &step.moves)?,
            Some(drain) => self.start_drain(drain)?,
            None => {}
        }
        step.launches.iter().try_for_each(|launch| self.launch(launch))?;
        let must_go = step.drain.as_ref().is_none_or(|drain| !drain.reason.saves_money());
        for (at, planned) in step.moves.iter().enumerate() {
            self.make_move(planned, source, if must_go { &step.moves[at + 1..] } else { &[] })?;
        }
        if let Some(source) = source.filter(|_| !must_go && !self.request.scheduling.ignores_preferences) {
            self.check_preferences(source, &step.moves)?;
        }
        if let Some(node) = step.reserves.iter().find(|node| self.replay.host_named(node).is_none()) {
            return Err(Fault::UnknownNode(node.clone()));
        }
        source.filter(|_| !step.is_relief).map_or(Ok(()), |node| self.finish_drain(node))
    }

    pub fn machines_of(&self, pool: &NodePool) -> impl Iterator<Item = &Machine<'a>> {
        self.machines.values().filter(|machine| machine.pool.is_some_and(|own| own.name == pool.name))
    }

    /// The reason under which the drain counts against budgets. A machine that only holds reserved room is not empty.
    pub fn reason(&self, machine: &Machine, drain: &Drain) -> DisruptionReason {
        match self.rules.reason(machine) {
            DisruptionReason::Empty if !self.request.reserved_room(self.cluster).is_empty() => drain.reason,
            reason => reason,
        }
    }

    fn start_drain(&mut self, drain: &Drain) -> Result<(), Fault> {
        let node = &drain.node;
        let unknown = || Fault::UnknownNode(node.clone());
        let machine = self.machines.get(node).ok_or_else(unknown)?;
        let host = self.replay.host_named(node).ok_or_else(unknown)?;
        let settings = self.cluster.settings(machine.pool.map_or("", |pool| &pool.name), &self.request.overrides);
        let by_newcomer =
            || host.pods().filter(|pod| self.moved.contains(&pod.key)).find_map(|p| self.rules.pod_hold(p));
        let busy = || self.request.busy.contains(node).then(|| Hold::new(KeptReason::Busy, "it is busy"));
        if let Some(hold) = self.rules.hold(machine, &settings).or_else(by_newcomer).or_else(busy) {
            return Err(Fault::Held { node: node.clone(), hold });
        }
        if drain.reason == DisruptionReason::Empty && !machine.is_empty() {
            return Err(Fault::NotEmpty(node.clone()));
        }
        // A drain that has begun is finished, although the first evictions may have given a daemon its room.
        let is_unfounded = || !machine.is_disrupted() && self.rules.retirement(machine).is_none();
        if !drain.reason.saves_money() && is_unfounded() {
            return Err(Fault::NotRetiring(node.clone()));
        }
        if let Some(usage) = machine.pool.and_then(|pool| self.usage.get_mut(&pool.name)) {
            *usage -= &NodePool::usage_of(&machine.capacity);
        }
        self.replay.taint(node, Taint::disrupted());
        Ok(())
    }

    /// Only the pods that move need be free to.
    fn start_relief(&self, drain: &Drain, moves: &[Move]) -> Result<(), Fault> {
        let machine = self.machines.get(&drain.node).ok_or_else(|| Fault::UnknownNode(drain.node.clone()))?;
        let settings = self.cluster.settings(&drain.pool, &self.request.overrides);
        let mut pods = moves.iter().filter_map(|planned| self.cluster.pod(&planned.pod));
        let hold =
            self.rules.node_hold(machine).or_else(|| pods.find_map(|pod| self.rules.relief_hold(pod, &settings)));
        hold.map_or(Ok(()), |hold| Err(Fault::Held { node: drain.node.clone(), hold }))
    }

    /// The pods of the `later` moves may leave the same node together with this one.
    fn make_move(&mut self, planned: &Move, source: Option<&Name>, later: &[Move]) -> Result<(), Fault> {
        let Move { pod: key, from, to } = planned;
        let pod = self.cluster.pod(key).filter(|pod| pod.needs_home()).ok_or_else(|| Fault::UnknownPod(key.clone()))?;
        let is_first_move = self.moved.insert(&pod.key);
        let was_there = self.replay.vacate(planned) && (from.is_some() || is_first_move);
        if !was_there {
            return Err(Fault::WrongSource(key.clone()));
        }
        let is_drained = from.is_some() && from.as_ref() == source;
        if let Some(node) = from.as_ref().filter(|_| !is_drained)
            && !self.machines.get(node).is_some_and(Machine::is_deleting)
        {
            return Err(Fault::NeedlessMove { pod: key.clone(), node: node.clone() });
        }
        if Some(to) == source || (is_drained && self.replay.host_named(to).is_some_and(|host| !host.is_initialized)) {
            return Err(Fault::UnfitDestination { pod: key.clone(), node: to.clone() });
        }
        let pod = replacement(self.cluster, pod);
        let mut verdict = self.replay.verdict(&pod, to);
        // Pods that need each other can only start anew once all of them are gone.
        if matches!(verdict, Err(Refusal::PodAffinity(_))) && from.is_some() {
            let checkpoint = self.replay.checkpoint();
            let namespace = |other: &Pod| self.cluster.namespace_labels(&other.key.namespace);
            let is_company = |other: &Pod| {
                pod.shape.affinity.iter().all(|it| it.matches(&other.key, &other.labels, &namespace(other)))
            };
            for other in later.iter().filter(|other| other.from == *from) {
                if self.cluster.pod(&other.pod).is_some_and(|other| is_company(other)) {
                    self.replay.vacate(other);
                }
            }
            verdict = self.replay.verdict(&pod, to);
            self.replay.rollback(checkpoint);
        }
        verdict.map_err(|refusal| Fault::Refused { pod: key.clone(), node: to.clone(), refusal })?;
        self.replay.bind_as(pod, to);
        Ok(())
    }

    fn finish_drain(&mut self, node: &Name) -> Result<(), Fault> {
        let left = self.replay.host_named(node).into_iter().flat_map(|host| host.pods()).filter(|pod| pod.needs_home());
        if let Some(pod) = left.map(|pod| &pod.key).min() {
            return Err(Fault::LeftBehind { pod: pod.clone(), node: node.clone() });
        }
        self.replay.remove(node);
        Ok(())
    }
}

/// The pod as it comes back, which may be larger than it is.
pub(crate) fn replacement(cluster: &Cluster, pod: &Arc<Pod>) -> Arc<Pod> {
    let (mut replacement, requests) = (pod.clone(), cluster.replacement_requests(pod));
    if pod.node.is_some() && requests != pod.shape.requests {
        Arc::make_mut(&mut Arc::make_mut(&mut replacement).shape).requests = requests;
    }
    replacement
}

impl Replay<'_> {
    /// Frees the room that a move's pod has or is nominated to. False if it is not where the move starts.
    pub(crate) fn vacate(&mut self, planned: &Move) -> bool {
        if let Some(node) = &planned.from {
            return self.evict(&planned.pod, node);
        }
        let Some(pod) = self.cluster.pod(&planned.pod) else { return false };
        if let Some(node) = &pod.nominated_node {
            self.evict(&pod.key, node);
        }
        pod.node.is_none()
    }
}
