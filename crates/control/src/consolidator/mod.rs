//! Asks for consolidation plans, and follows what the last one said of the nodes that stay.

mod pins;
mod reports;
mod terminate_first;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{
    DisruptionReason, Kept, KeptReason, Money, Name, Plan, Pod, Request, SignedDuration, Timestamp, keys,
};

use self::pins::Pins;
use self::reports::Blockers;
use crate::bookings::Bookings;
use crate::demand::{Demand, Sights};
use crate::drains::{Drains, Projection, Scope};
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName};
use crate::market::Market;
use crate::outbox::{Outbox, Purpose};
use crate::pending::Pending;
use crate::replanner::{Goal, IDLE_INTERVAL, Replanner};
use crate::shedding::Shedding;
use crate::steering::PodSteering;
use crate::view::{View, karpenter};
use crate::{Action, Fact};

/// While demand moves, the pools' bases get a plan of their own this often.
const BASE_REVIEW_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

pub(crate) struct Peers<'a> {
    pub view: &'a View,
    pub market: &'a Market,
    pub bookings: &'a Bookings,
    pub shedding: &'a Shedding,
    pub drains: &'a Drains,
    pub out: &'a mut Outbox,
    pub replanner: &'a mut Replanner,
    pub pending: &'a mut Pending,
    pub demand: &'a mut Demand,
    pub fleet: &'a mut Fleet,
    pub steering: &'a mut PodSteering,
}

#[derive(Debug, Default)]
pub(crate) struct Consolidator {
    pins: Pins,
    blockers: Blockers,
    /// The machines that the last plan kept for work that cannot resume, at a cost.
    await_work: BTreeSet<MachineId>,
    /// What the plan that is being made is after.
    sights: Sights,
    /// Whether the next plan is for the pools' bases, since the last found no surplus, and when one may be again.
    is_base_due: bool,
    next_base_review: Timestamp,
}

impl Consolidator {
    /// Asks for a plan if one is due. Returns whether it has looked for steps to take.
    pub fn tend(&mut self, peers: &mut Peers) -> bool {
        let view = peers.view;
        self.pins.review(view, peers.out, peers.fleet, peers.pending);
        let goal = peers.replanner.poll(view, peers.out, peers.drains.has_running(), peers.drains.has_queued());
        let Some(goal) = goal.filter(|_| peers.steering.prove(view, peers.out)) else { return false };
        peers.replanner.begin(goal, view.now());
        let mut request = peers.steering.request(view);
        if goal == Goal::Act {
            request.busy = busy_machines(peers);
            let mut candidates =
                view.cluster().nodes().values().filter(|node| node.labels.get(keys::NODE_POOL).is_some());
            if candidates.all(|node| request.busy.contains(&node.name)) {
                peers.replanner.cancel();
                self.unpin_all(peers.fleet);
                // A report may be due as well.
                peers.out.wake_at(view.now());
                return true;
            }
        }
        let is_base_review = goal == Goal::Act && std::mem::take(&mut self.is_base_due) && !peers.drains.has_running();
        self.sights = if is_base_review { Sights::Base } else { Sights::Surplus };
        ask(peers, if goal == Goal::Act { Scope::Consolidation } else { Scope::Report }, self.sights, request);
        goal == Goal::Act
    }

    /// In a dry run: plans the whole cluster, pending pods included, when it has changed.
    pub fn rehearse(&self, peers: &mut Peers) {
        if peers.replanner.begin_dry_run(peers.view, peers.out, peers.pending.has_arrivals()) {
            peers.pending.close_batch();
            let scope = if peers.view.config().beside_karpenter { Scope::Report } else { Scope::Provisioning };
            ask(peers, scope, Sights::Surplus, peers.steering.request(peers.view));
        }
    }

    /// The planner has answered, or with `None` has failed. Returns the plan if its steps are to be taken.
    pub fn finish(&mut self, peers: &mut Peers, plan: Option<Arc<Plan>>) -> Option<Arc<Plan>> {
        let Peers { view, drains, out, replanner, demand, fleet, .. } = peers;
        let (goal, plan) = replanner.finish(plan.as_deref(), view.now()).zip(plan)?;
        if self.sights == Sights::Base {
            // This plan leaves most nodes out, so it cannot say why they stay. What called for it may call for more.
            self.next_base_review = view.now() + BASE_REVIEW_INTERVAL;
            replanner.invalidate();
            return (!plan.steps.is_empty()).then_some(plan);
        }
        out.count(Fact::Planned(plan.clone()));
        if goal == Goal::Report {
            reports::report(view, out, &plan);
            return None;
        }
        if !view.pool_names().any(|pool| view.is_observed(&pool)) {
            out.count(Fact::Observed(Default::default()));
        }
        let is_idle = plan.steps.is_empty() && !drains.has_running();
        self.is_base_due = is_idle && self.next_base_review <= view.now() && demand.is_unsettled(view);
        if self.is_base_due {
            replanner.invalidate();
        }
        self.blockers.report(view, out, &plan);
        self.pins.follow(view, out, fleet, replanner, &plan.kept);
        let awaits_work = |kept: &&Kept| {
            kept.hold.reason == KeptReason::RunsToCompletion
                && (kept.retirement.is_some() || kept.blocked_saving > Money::ZERO)
        };
        self.await_work = plan.kept.iter().filter(awaits_work).map(|kept| view.id_of(&kept.node)).collect();
        terminate_first::delete_blockers(peers, &plan.kept);
        Some(plan)
    }

    /// What the plan that is being made is for, if it is for all the nodes.
    pub fn whole_goal(&self, replanner: &Replanner) -> Option<Goal> {
        replanner.goal().filter(|_| self.sights != Sights::Base)
    }

    pub fn unpin_all(&mut self, fleet: &mut Fleet) {
        self.pins.clear(fleet);
    }

    /// A pod that no plan had foreseen came to the machine, or left it. Returns whether that calls for a plan.
    pub fn observe_pod(&mut self, view: &View, machine: &MachineId, pod: &Pod, came: bool) -> bool {
        if came {
            view.cluster().runs_to_completion(pod) && self.pins.observe_work(machine, view.now())
        } else {
            self.pins.has(machine) || (pod.shape.runs_once && self.await_work.contains(machine))
        }
    }
}

fn ask(
    Peers { view, market, bookings, shedding, drains, out, replanner, pending, demand, fleet, .. }: &mut Peers,
    scope: Scope,
    sights: Sights,
    mut request: Request,
) {
    let mut cluster = Box::new(drains.project(&Projection { view, pending, market, fleet, bookings }, scope));
    request.outlooks = market.outlooks(view, true);
    request.prospects.nodes = shedding.lifetimes(view.now());
    if let Some(wait) = next_revision(view, &request) {
        replanner.revisit_by(view.now() + wait);
    }
    demand.add_kept(view, market, sights, &mut cluster, &mut request);
    for (pool, launches, end) in drains.launches(view.now()) {
        request.launches_made.insert(pool.0.clone(), launches);
        view.settings(pool).max_launches_per_day.inspect(|_| replanner.revisit_by(end));
    }
    out.send(
        Purpose::Consolidate,
        Action::Plan { catalog: market.voluntary_catalog_for(view, &cluster), cluster, request: request.into() },
    );
}

/// How soon some node's lifetime will have doubled, or reached its `payback`. It grows as long as the node does not empty.
fn next_revision(view: &View, request: &Request) -> Option<SignedDuration> {
    let wait = |(node, lifetime): (&Name, &SignedDuration)| {
        let left = view.settings(&PoolName::among(&view.cluster().nodes().get(node)?.labels)?).payback - *lifetime;
        left.is_positive().then(|| left.min(IDLE_INTERVAL.max(*lifetime)))
    };
    request.prospects.nodes.iter().filter_map(wait).min()
}

/// The machines that the next plan must keep. Has another plan made when the first of them is free.
fn busy_machines(Peers { view, market, bookings, drains, replanner, demand, fleet, .. }: &mut Peers) -> BTreeSet<Name> {
    let (mut busy, end) = drains.immovable(view, fleet, bookings);
    let mut ends: Vec<Timestamp> = end.into_iter().chain(market.next_change(view.now())).collect();
    let rules = view.rules();
    let must_go = |id: &MachineId| view.machine(id).is_some_and(|machine| rules.retirement(&machine).is_some());
    busy.retain(|id| !must_go(id));
    for (id, end) in drains.pace().avoided(view.now(), must_go) {
        ends.push(end);
        busy.insert(id);
    }
    let mut stopped = BTreeSet::new();
    for pool in view.pool_names() {
        let halt = drains.pace().halted_until(view, &pool).max(demand.stabilizing_until(view, &pool));
        ends.extend(halt);
        let is_closed = |reason| drains.pace().budget(view, fleet, &pool, reason).in_all == 0;
        let is_rolled = fleet.karpenters_share(view, &pool).is_rolling && is_closed(DisruptionReason::Underutilized);
        let is_untried = view.config().beside_karpenter && market.launches().permission(&pool).is_none();
        ends.extend(is_rolled.then(|| view.now() + IDLE_INTERVAL));
        stopped.extend((halt.is_some() || view.is_observed(&pool) || is_rolled || is_untried).then_some(pool));
    }
    ends.into_iter().for_each(|at| replanner.revisit_by(at));
    // A projection has every starting machine ready, so it would let a static pool's node go before its replacement is.
    let starting = fleet.claims(view).filter(|claim| !claim.is("Initialized"));
    busy.extend(starting.filter_map(|claim| claim.annotations.get(keys::REPLACES)).cloned().map(MachineId));
    let nodes = view.cluster().nodes().values().map(|node| (view.id_of_node(node), &node.labels));
    for (id, labels) in nodes.chain(fleet.claims(view).map(|claim| (MachineId::of(claim), &claim.labels))) {
        let is_stopped = PoolName::among(labels).is_some_and(|pool| stopped.contains(&pool));
        let is_karpenters = karpenter::claim_on(view, &id).is_some();
        if is_stopped
            || is_karpenters
            || market.catalog().is_impaired(labels)
            || !view.is_initialized(&id)
            || bookings.has_inbound(&id)
        {
            busy.insert(id);
        }
    }
    busy.iter().map(|id| view.name_of(id)).collect()
}
