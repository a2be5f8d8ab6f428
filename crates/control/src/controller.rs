//! The loop's surface: routes each event to the owners that it concerns, and runs the stages in their order.

use std::sync::Arc;

use tenon_model::{Catalog, Cluster, Kind, Money, Object, Plan, Pod, SignedDuration, Timestamp};

use crate::bookings::Bookings;
use crate::books::Books;
use crate::collection::{self, Collection};
use crate::consolidator::Consolidator;
use crate::demand::Demand;
use crate::drains::{Cause, Drains};
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName};
use crate::lifecycle::{Finding, Lifecycle, health};
use crate::market::Market;
use crate::outbox::{Outbox, Purpose};
use crate::peers::peers;
use crate::pending::Pending;
use crate::placeholders::Placeholders;
use crate::pools::Pools;
use crate::protections::Protections;
use crate::provisioner::{self, Batches};
use crate::replanner::{Goal, Replanner};
use crate::shedding::Shedding;
use crate::steering::PodSteering;
use crate::store::Store;
use crate::trust::Trust;
use crate::turns::Turns;
use crate::view::{Change, View};
use crate::{Action, Aim, Answer, Config, Event, Fact, NodePoolState, Notice, Outcome, Ticket};

/// Claims that drift together are marked one by one. A plan made meanwhile would fill the unmarked ones.
const MARKING_TIME: SignedDuration = SignedDuration::from_secs(5);

/// The control loop.
///
/// A driver passes in all the events that it has with [`handle`](Self::handle), calls [`advance`](Self::advance),
/// empties [`poll_action`](Self::poll_action) and [`poll_notice`](Self::poll_notice), and sleeps until the next event
/// or [`deadline`](Self::deadline). Time never goes backwards.
#[derive(Debug, Default)]
pub struct Controller {
    view: View,
    out: Outbox,
    store: Store,
    replanner: Replanner,
    pending: Pending,
    turns: Turns,
    protections: Protections,
    market: Market,
    books: Books,
    demand: Demand,
    fleet: Fleet,
    trust: Trust,
    bookings: Bookings,
    steering: PodSteering,
    shedding: Shedding,
    collection: Collection,
    placeholders: Placeholders,
    drains: Drains,
    lifecycle: Lifecycle,
    pools: Pools,
    batches: Batches,
    consolidator: Consolidator,
}

impl Controller {
    /// A loop that knows nothing yet.
    pub fn new(config: Config) -> Self {
        Self { view: View::new(config), ..Self::default() }
    }

    /// Makes the decisions that are due.
    pub fn advance(&mut self, now: Timestamp) {
        self.view.set_time(now);
        self.out.clear_deadline();
        if !self.view.is_synced() {
            return;
        }
        if self.view.is_shutting_down() {
            return self.hand_back_to_karpenter();
        }
        // What time alone has changed comes first, since every later stage reads it.
        self.market.tend(&self.view, &mut self.out, &mut self.replanner, &mut self.pending);
        self.recount_devices();
        self.demand.tend(&self.view, &mut self.out, &self.market, &mut self.replanner);
        if self.view.config().dry_run {
            return self.consolidator.rehearse(peers!(self, consolidator));
        }
        // A gated pod cannot start, so no write comes before its gate.
        self.steering.tend_gates(&self.view, &mut self.out, &self.bookings);
        // Machines that are lost, or that a static pool lacks, are known before the steps count on any.
        self.end_rests();
        if self.view.config().beside_karpenter {
            self.trust.tend(&self.view, &mut self.out, &mut self.fleet);
        } else {
            self.collection.tend(&mut self.out, now);
            self.pools.tend(peers!(self, pools));
        }
        // Work that is under way goes on. It books room, and says what it wants of machines.
        self.drains.tend(peers!(self, drains));
        self.steering.follow_bookings(&self.view, &mut self.out, &mut self.bookings);
        self.batches.tend(peers!(self, provisioner));
        self.shedding.tend(peers!(self, shedding));
        // Those wishes become writes.
        self.tend_machines();
        self.placeholders.tend(&self.view, &mut self.out, &self.fleet, &self.bookings);
        self.protections.tend(&self.view, &mut self.out);
        // New plans start from all of the above, and pending pods come before savings.
        provisioner::ask(peers!(self, provisioner));
        if self.consolidator.tend(peers!(self, consolidator)) {
            self.drains.wake();
        }
        // The state goes last, so that one write has all that this round decided.
        self.books.tend(&self.view, &mut self.out, &self.market);
        self.save_states();
    }

    /// Takes note of an event.
    pub fn handle(&mut self, now: Timestamp, event: Event) {
        self.view.set_time(now);
        match event {
            Event::Applied(object) => self.apply(object),
            Event::Removed(kind, key) => {
                self.market.devices_mut().observe(&self.view, kind);
                self.change(|view| view.remove(kind, &key));
            }
            Event::Catalog(catalog) => {
                if self.market.observe_catalog(&self.view, catalog) {
                    self.follow_terms();
                }
            }
            Event::Restored(pool, state) if !self.view.is_synced() => self.restore(&PoolName(pool), *state),
            Event::Synced if !self.view.is_synced() => self.take_charge(),
            Event::Restored(..) | Event::Synced => {}
            Event::Interrupted(provider_id) => health::heed_interruption(peers!(self, lifecycle), &provider_id),
            Event::Warned(warning) => {
                if let Some((id, drift)) = health::heed_warning(peers!(self, lifecycle), &warning) {
                    self.lifecycle.observe_drift(&mut self.fleet, &id, Some(drift));
                }
            }
            Event::Drifted(claim, drift) => self.lifecycle.observe_drift(&mut self.fleet, &MachineId(claim), drift),
            Event::OutOfStock(offerings) => {
                self.market.run_out_of(&self.view, offerings);
                self.pending.reconsider(&self.view);
            }
            Event::Paused(is_paused) => self.suspend(Some(is_paused), None),
            Event::Rival(has_rival) => self.suspend(None, Some(has_rival)),
            Event::Stale(is_stale) => {
                if self.view.set_stale(is_stale) && !is_stale {
                    self.drains.doubt_all();
                    self.drains.wake();
                    self.pending.refill_buffers(&self.view);
                    self.review_all();
                }
            }
            Event::Finished(ticket, outcome) => {
                if let Some(purpose) = self.out.redeem(ticket) {
                    self.finish(purpose, outcome);
                }
            }
        }
    }

    /// Answers the webhook for a pod that is being created, other than as a dry run. It needs no name or UID yet.
    pub fn admit(&mut self, now: Timestamp, pod: &Pod) -> Option<Aim> {
        self.view.set_time(now);
        let counted = self.market.devices().tally().shape_of(pod).map(|shape| Pod { shape, ..pod.clone() });
        let pod = counted.as_ref().unwrap_or(pod);
        if self.view.is_shutting_down() { None } else { self.drains.admit(peers!(self, drains), pod) }
    }

    /// Starts nothing new from now on, and asks to lift every gate and hand back every released pod. Beside
    /// Karpenter, it undoes its steps too. The driver runs those actions, then exits.
    pub fn shut_down(&mut self) {
        self.view.set_stopping();
        if self.view.config().beside_karpenter {
            self.follow_terms();
        }
        if !self.view.config().dry_run {
            self.steering.gates_mut().lift_all(&mut self.out);
            self.drains.hand_back_all(&mut self.out);
        }
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<(Ticket, Action)> {
        self.out.next_action()
    }

    /// The next thing to log.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.out.next_notice()
    }

    /// The next thing to count.
    pub fn poll_fact(&mut self) -> Option<Fact> {
        self.out.next_fact()
    }

    /// When to call [`advance`](Self::advance) if no event comes first.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.out.deadline()
    }

    /// What plans may launch, and at what price.
    pub fn catalog(&self) -> &Arc<Catalog> {
        self.market.catalog()
    }

    /// The cluster as the API server has shown it.
    pub fn cluster(&self) -> &Cluster {
        self.view.cluster()
    }

    /// Gives an action's outcome, as that action's type, to the owner that asked for it.
    fn finish(&mut self, purpose: Purpose, outcome: Outcome<Answer>) {
        let (view, out, now) = (&self.view, &mut self.out, self.view.now());
        match purpose {
            Purpose::Provision => {
                let plan = plan_of(out, outcome.unpacked());
                plan.iter().for_each(|plan| provisioner::carry_out(peers!(self, provisioner), &mut self.batches, plan));
                self.pending.finish_plan(&mut self.out, plan.as_deref(), now);
            }
            Purpose::Consolidate => {
                let plan = plan_of(out, outcome.unpacked());
                self.drains.wake();
                if let Some((plan, goal)) = plan.as_ref().zip(self.consolidator.whole_goal(&self.replanner)) {
                    self.books.observe_plan(&self.view, &self.market, plan, goal == Goal::Report);
                }
                if let Some(plan) = self.consolidator.finish(peers!(self, consolidator), plan) {
                    self.drains.enqueue(peers!(self, drains), &plan);
                }
            }
            Purpose::CreateClaim(id) => {
                let finding = self.lifecycle.finish_creation(peers!(self, lifecycle), &id, outcome.unpacked());
                self.follow_finding(&id, finding);
            }
            Purpose::Launch(id) => {
                let finding = self.lifecycle.finish_launch(peers!(self, lifecycle), &id, outcome.unpacked());
                self.follow_finding(&id, finding);
            }
            Purpose::Write(id) => {
                let finding = self.lifecycle.finish_write(peers!(self, lifecycle), &id, outcome.unpacked());
                self.follow_finding(&id, finding);
            }
            Purpose::Terminate(id) => {
                self.lifecycle.finish_termination(peers!(self, lifecycle), &id, &outcome.unpacked())
            }
            Purpose::Evacuate(id, pod) => {
                let (outcome, is_daemon) =
                    (outcome.unpacked(), view.cluster().pod(&pod).is_some_and(|it| it.is_node_bound()));
                if let Some(pool) = view.claim(&id).and_then(|claim| PoolName::among(&claim.labels)) {
                    self.books.book(
                        &pool,
                        (matches!(outcome, Outcome::Done(())) && !is_daemon).into(),
                        Money::ZERO,
                        now,
                    );
                }
                self.lifecycle.finish_eviction(peers!(self, lifecycle), &id, &pod, &outcome);
            }
            Purpose::ListPods(id) => {
                self.fleet.finish_listing(&id, outcome.unpacked(), now);
                self.drains.wake();
            }
            Purpose::Move(slot, pdb) => {
                self.drains.finish_eviction(peers!(self, drains), slot, pdb, &outcome.unpacked())
            }
            Purpose::Surge(pod, write) => {
                self.drains.finish_surge_write(peers!(self, drains), &pod, write, &outcome.unpacked());
            }
            Purpose::Tolerate(slot) => {
                self.batches.finish_toleration(peers!(self, provisioner), slot, &outcome.unpacked())
            }
            Purpose::Nominate(pod) => self.steering.gates_mut().finish_nomination(&pod, now),
            Purpose::Withdraw => {}
            Purpose::LiftGate(pod) => {
                if self.steering.gates_mut().finish_lift(view, out, &pod, &outcome.unpacked()) {
                    self.drains.unpair(peers!(self, drains), &pod);
                }
            }
            Purpose::DeleteGatedPod(pod) => {
                if !self.steering.gates_mut().finish_deletion(out, &pod, &outcome.unpacked(), now) {
                    self.drains.pair_again(peers!(self, drains), &pod);
                }
            }
            Purpose::Trial(owner, pod) => self.steering.finish_trial(out, owner, &pod, &outcome.unpacked()),
            Purpose::Rank(pod) => self.shedding.finish(out, &pod, &outcome.unpacked(), now),
            Purpose::Probe => {
                self.drains.wake();
                if self.steering.finish_probe(view, out, &outcome.unpacked()) {
                    self.drains.drop_plan(peers!(self, drains));
                    self.drains.doubt_all();
                    self.shedding.note_change();
                }
            }
            Purpose::Placeholder(node, was_creation) => {
                self.placeholders.finish(view, out, node, was_creation, &outcome.unpacked());
            }
            Purpose::ListInstances => self.collection.finish_listing(view, out, &mut self.fleet, outcome.unpacked()),
            Purpose::Collect(provider_id) => collection::report(out, &provider_id, &outcome.unpacked()),
            Purpose::EditPool(pool) => self.pools.finish(out, &pool, &outcome.unpacked(), now),
            Purpose::TryClaim(pool) => {
                if self.trust.finish(view, out, &mut self.market, &pool, &outcome.unpacked()) {
                    self.drains.drop_plan(peers!(self, drains));
                }
            }
            Purpose::Save(pool) => {
                self.store.finish(out, &pool, &outcome.unpacked(), now);
                self.drains.wake();
            }
        }
    }

    fn apply(&mut self, object: Object) {
        // A watch may skip the removal of a pod whose name another has taken.
        if let Object::Pod(pod) = &object
            && self.view.cluster().pod(&pod.key).is_some_and(|old| old.uid != pod.uid)
        {
            self.change(|view| view.remove(Kind::Pod, &pod.key));
        }
        let object = self.market.devices_mut().admit(&self.view, object);
        self.change(|view| view.apply(object));
    }

    /// Brings pods' requests, machines' room and the catalog in line with the devices.
    fn recount_devices(&mut self) {
        let Some(has_new_offers) = self.market.recount_devices(&self.view) else { return };
        let recounted = self.market.devices().tally().recounted(self.view.cluster());
        if has_new_offers || !recounted.is_empty() {
            self.pending.reconsider(&self.view);
            self.replanner.invalidate();
        }
        recounted.into_iter().for_each(|object| self.change(|view| view.apply(object)));
        let room = self.market.devices().tally().room(self.view.cluster());
        self.view.set_device_room(room).iter().for_each(|id| self.follow_machine(id, true));
        self.pools.review_soon();
    }

    /// Changes the view, and tells the owners what that means for them.
    fn change(&mut self, change: impl FnOnce(&mut View) -> Change) {
        match change(&mut self.view) {
            Change::Nothing => {}
            Change::Pod(old, new) => self.follow_pod(old.as_ref(), new.as_ref()),
            Change::Node { id, bears_on_plans } => self.follow_machine(&id, bears_on_plans),
            Change::Claim { id, bears_on_plans, has_new_drift } => {
                self.follow_machine(&id, bears_on_plans);
                if has_new_drift {
                    self.drains.drop_plan(peers!(self, drains));
                    self.replanner.wait_until(self.view.now() + MARKING_TIME);
                }
            }
            Change::Removal(ids) => {
                self.pending.refill_buffers(&self.view);
                ids.iter().for_each(|id| self.follow_machine(id, true));
            }
            Change::Terms => self.follow_terms(),
            Change::PoolStatus { has_new_verdict: true } if self.view.config().beside_karpenter => self.follow_terms(),
            Change::PoolStatus { .. } => self.pools.review_soon(),
            Change::Pdb { key, has_reopened } => {
                if has_reopened && !self.drains.uses_pdb(&key, self.view.now()) {
                    self.replanner.note_reopened_pdb();
                }
                self.drains.wake();
            }
            Change::Scale { deployment, from, to } => {
                self.demand.observe_scale(&deployment, from.min(to), self.view.now());
                self.shedding.note_change();
            }
            Change::Obstacles => self.replanner.invalidate(),
        }
    }

    fn follow_machine(&mut self, id: &MachineId, bears_on_plans: bool) {
        if bears_on_plans {
            self.replanner.invalidate();
            self.books.review_soon();
        }
        self.fleet.observe(&self.view, id);
        self.bookings.observe(id);
        self.shedding.note_change();
        self.placeholders.touch(&self.view.name_of(id));
        self.drains.wake();
        // A replica that stands by never looks at its machines, so it must not keep those that are gone.
        if !self.view.is_synced() && !self.view.exists(id) {
            self.lifecycle.forget(&mut self.fleet, id);
        }
    }

    fn follow_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(pod) = new.or(old) else { return };
        let (key, host) = (&pod.key, self.view.host_of(pod));
        host.iter().for_each(|id| self.bookings.observe(id));
        // Slots come first, since a pod that has one is neither waiting for a plan nor new demand.
        let cause = self.drains.observe_pod(peers!(self, drains), old, new);
        let view = &self.view;
        self.batches.observe_pod(view, &mut self.bookings, pod);
        self.pending.track(view, key, self.bookings.id_for(key).is_some());
        self.steering.observe_pod(view, key, new.map(Arc::as_ref));
        self.protections.observe(key, old, new);
        self.placeholders.observe_pod(pod);
        if new.is_none() {
            self.turns.forget(pod);
        }
        if new.is_some_and(|pod| pod.is_stranded_daemon()) && !old.is_some_and(|pod| pod.is_stranded_daemon()) {
            self.replanner.invalidate();
            self.pools.review_soon();
        }
        let Some(id) = host.filter(|_| view.is_synced()) else { return };
        let [was_here, is_here] = [old, new].map(|pod| pod.filter(|pod| pod.is_active() && pod.node.is_some()));
        let came_or_went = was_here.map(|pod| &pod.node) != is_here.map(|pod| &pod.node);
        let differs = |differ: fn(&Pod, &Pod) -> bool| old.zip(new).is_some_and(|(old, new)| differ(old, new));
        let is_reprotected = differs(|old, new| old.protection != new.protection);
        let is_readopted = differs(|old, new| old.released_from().is_some() && new.released_from().is_none());
        if is_reprotected || is_readopted || (came_or_went && is_here.is_some()) {
            self.drains.doubt(&id);
        }
        if is_reprotected || (came_or_went && pod.protection != Default::default()) {
            self.fleet.recount_budgets();
        }
        if is_reprotected {
            self.replanner.invalidate();
        }
        if differs(|old, new| old.deletion_cost != new.deletion_cost) {
            self.shedding.note_change();
        }
        self.lifecycle.observe_pod(view, &mut self.fleet, &id, came_or_went && !pod.is_node_bound());
        if pod.is_node_bound() {
            return;
        }
        // A pod that is resized in place leaves in its old size, and comes in its new one.
        if cause != Cause::Move && (came_or_went || differs(|old, new| old.shape.requests != new.shape.requests)) {
            was_here.inspect(|pod| self.demand.observe(view, pod, false));
            is_here.inspect(|pod| self.demand.observe(view, pod, true));
        }
        if came_or_went {
            self.pending.refill_buffers(view);
            self.shedding.note_change();
        }
        if came_or_went && cause == Cause::Unforeseen {
            self.replanner.note_change(self.consolidator.observe_pod(view, &id, pod, is_here.is_some()));
            self.drains.count_unforeseen_pod(peers!(self, drains), is_here.is_some());
        }
    }

    /// What may be launched, or on what terms, has changed: plans made before no longer hold.
    fn follow_terms(&mut self) {
        self.drains.drop_plan(peers!(self, drains));
        self.pending.reconsider(&self.view);
        if self.view.is_synced() {
            self.market.restock(&self.view);
            self.demand.follow_pools(&self.view, &mut self.out);
            self.trust.follow_pools(&self.view, &mut self.out, &self.market);
            self.fleet.recount_budgets();
            self.drains.wake();
            self.placeholders.review(&self.view);
            self.review_all();
        }
    }

    fn follow_finding(&mut self, id: &MachineId, finding: Option<Finding>) {
        match finding {
            None => {}
            Some(Finding::Stored(object)) => self.apply(object),
            Some(Finding::Gone(kind)) => self.change(|view| view.bury(kind, id)),
            Some(Finding::Refused(why)) => self.drains.undo_steps_needing(peers!(self, drains), id, &why),
            Some(Finding::Cancelled) => self.change(|_| Change::Removal(vec![id.clone()])),
            Some(Finding::Expiring) => {
                self.drains.drop_plan(peers!(self, drains));
                self.pools.review_soon();
            }
            Some(Finding::Provisioned) => {
                if let Some((claim, pool)) = self.view.claim(id).and_then(|it| Some((it, PoolName::among(&it.labels)?)))
                {
                    self.demand.note_launch(&self.view, &pool, &claim.capacity);
                }
            }
            Some(Finding::Progress) => self.drains.wake(),
        }
    }

    /// Has every claim and pool looked at again.
    fn review_all(&mut self) {
        self.fleet.touch_claims(&self.view);
        self.books.review_soon();
        self.pools.review_soon();
        self.shedding.note_change();
    }

    /// An operator or a rival stops voluntary disruption, or lets it go on. A pause lifts the taints too.
    fn suspend(&mut self, by_operator: Option<bool>, by_rival: Option<bool>) {
        let was_paused = self.view.is_paused();
        if by_operator.is_some_and(|is_paused| !self.view.set_paused(is_paused) && is_paused) {
            self.out.info("Paused", None, "no node is disrupted voluntarily until `tenon resume`");
        }
        if by_rival.is_some_and(|has_rival| self.view.set_rival(has_rival) != has_rival) {
            if self.view.has_rival() {
                let message = "another autoscaler leads, so no node is disrupted voluntarily until it stops";
                self.out.warn("OtherAutoscaler", None, message);
            }
            self.review_all();
        }
        if self.view.is_paused() != was_paused {
            self.drains.drop_plan(peers!(self, drains));
            self.drains.wake();
            self.pools.review_soon();
            self.shedding.note_change();
            if was_paused {
                self.out.info("Resumed", None, "voluntary disruption goes on");
            } else {
                self.consolidator.unpin_all(&mut self.fleet);
            }
        }
    }

    fn end_rests(&mut self) {
        if self.market.launches_mut().end_rests(&mut self.out, self.view.now()) {
            self.pending.reconsider(&self.view);
            self.replanner.invalidate();
            self.pools.review_soon();
        }
    }

    fn tend_machines(&mut self) {
        while let Some(id) = self.fleet.next_due(&mut self.out, self.view.now()) {
            let finding = self.lifecycle.tend(peers!(self, lifecycle), &id);
            self.follow_finding(&id, finding);
        }
    }

    /// No successor may come to finish the steps, and Karpenter would leave their marks for good.
    fn hand_back_to_karpenter(&mut self) {
        if self.view.config().beside_karpenter && !self.view.config().dry_run {
            self.drains.tend(peers!(self, drains));
            self.tend_machines();
            self.save_states();
        }
    }

    /// The cluster has been read, so what an earlier run left can be taken up.
    fn take_charge(&mut self) {
        self.view.set_synced();
        self.follow_terms();
        self.recount_devices();
        if !self.view.config().dry_run {
            self.drains.resume(peers!(self, drains));
        }
        let cluster = self.view.cluster();
        for claim in cluster.claims().values().filter(|claim| claim.is("Initialized")) {
            cluster.node_of(claim).inspect(|node| self.market.learn_from(&self.view, &mut self.out, claim, node));
        }
    }

    fn restore(&mut self, pool: &PoolName, stored: NodePoolState) {
        let state = self.store.restore(&mut self.out, pool, stored, self.view.now());
        self.market.restore(pool, &state);
        self.books.restore(pool, &state);
        self.demand.restore(pool, &state);
        self.drains.restore(pool, &state);
    }

    fn state_of(&self, pool: &PoolName) -> NodePoolState {
        let mut state = NodePoolState::default();
        self.market.save_into(pool, &mut state);
        self.books.save_into(pool, &mut state);
        self.demand.save_into(pool, &mut state);
        self.drains.save_into(pool, &mut state);
        state.beside_karpenter = self.view.config().beside_karpenter && state.ledger.is_some();
        state
    }

    fn save_states(&mut self) {
        self.store.forget_lost_pools(&self.view);
        self.market.forget_lost_pools(&self.view);
        self.drains.forget_lost_pools(&self.view);
        for spec in self.view.served_pools() {
            let (pool, state) = (PoolName::of(spec), self.state_of(&PoolName::of(spec)));
            if self.store.poll(&mut self.out, &pool, &state, self.view.now()) {
                // The ledger gets a step's evictions in the write that takes them off its record, so a crash loses none.
                let (restarts, saving) = self.drains.settle(&self.view, &pool);
                self.books.book(&pool, restarts, saving, self.view.now());
                let state = self.state_of(&pool);
                self.store.save(&mut self.out, spec, state);
            }
        }
    }
}

fn plan_of(out: &mut Outbox, outcome: Outcome<Box<Plan>>) -> Option<Arc<Plan>> {
    if let Outcome::Done(plan) = outcome {
        return Some(plan.into());
    }
    out.warn("PlanFailed", None, outcome.fault().unwrap_or("no plan"));
    None
}
