//! The loop's surface. Each concern extends [`Controller`] in a module of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Catalog, Cluster, Name, Pod, Timestamp};

use crate::collection::Collection;
use crate::consolidation::Consolidation;
use crate::gates::Gating;
use crate::machines::Machines;
use crate::market::Market;
use crate::nominations::Nominations;
use crate::outbox::{Errand, Outbox};
use crate::pace::{Pace, PdbLedger};
use crate::placeholders::Placeholders;
use crate::pools::Pools;
use crate::protections::Protections;
use crate::provisioning::Provisioning;
use crate::siblings::Siblings;
use crate::sizes::Sizes;
use crate::slots::Slots;
use crate::stabilization::Demands;
use crate::steering::Webhook;
use crate::steps::Steps;
use crate::surges::Surges;
use crate::suspension::Suspension;
use crate::trials::Trials;
use crate::{Action, Aim, Config, Event, Fact, Notice, Outcome, Ticket};

/// The control loop.
///
/// A driver passes in all the events that it has with [`handle`](Self::handle), calls [`advance`](Self::advance),
/// empties [`poll_action`](Self::poll_action) and [`poll_notice`](Self::poll_notice), and sleeps until the next event
/// or [`deadline`](Self::deadline). Time never goes backwards.
#[derive(Debug)]
pub struct Controller {
    pub(crate) config: Config,
    pub(crate) now: Timestamp,
    pub(crate) cluster: Cluster,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) out: Outbox,
    pub(crate) machines: Machines,
    pub(crate) slots: Slots,
    pub(crate) provisioning: Provisioning,
    pub(crate) consolidation: Consolidation,
    pub(crate) steps: Steps,
    pub(crate) paces: BTreeMap<Name, Pace>,
    pub(crate) pdbs: PdbLedger,
    pub(crate) webhook: Webhook,
    pub(crate) gating: Gating,
    pub(crate) nominations: Nominations,
    pub(crate) trials: Trials,
    pub(crate) sizes: Sizes,
    pub(crate) demands: Demands,
    pub(crate) market: Market,
    pub(crate) placeholders: Placeholders,
    pub(crate) protections: Protections,
    pub(crate) surges: Surges,
    pub(crate) siblings: Siblings,
    /// Machines launched for a step that no longer needs them.
    pub(crate) spares: BTreeSet<Name>,
    pub(crate) pools: Pools,
    pub(crate) collection: Collection,
    pub(crate) suspension: Suspension,
    /// Whether the suspension has a cause.
    pub(crate) is_paused: bool,
    /// Whether its picture of the cluster may be out of date.
    pub(crate) is_blind: bool,
    pub(crate) synced: bool,
    stopping: bool,
}

impl Controller {
    /// A loop that knows nothing yet.
    pub fn new(config: Config) -> Self {
        Self {
            now: Timestamp::UNIX_EPOCH,
            cluster: Cluster::default(),
            catalog: Arc::default(),
            out: Outbox::default(),
            machines: Machines::default(),
            slots: Slots::default(),
            provisioning: Provisioning::default(),
            consolidation: Consolidation::default(),
            steps: Steps::default(),
            paces: BTreeMap::new(),
            pdbs: PdbLedger::default(),
            webhook: Webhook::default(),
            gating: Gating::default(),
            nominations: Nominations::default(),
            trials: Trials::default(),
            sizes: Sizes::default(),
            demands: Demands::new(),
            market: Market::default(),
            placeholders: Placeholders::default(),
            protections: Protections::default(),
            surges: Surges::default(),
            siblings: Siblings::default(),
            spares: BTreeSet::new(),
            pools: Pools::default(),
            collection: Collection::default(),
            suspension: Suspension::default(),
            is_paused: false,
            is_blind: false,
            synced: false,
            stopping: false,
            config,
        }
    }

    /// Takes note of an event.
    pub fn handle(&mut self, now: Timestamp, event: Event) {
        self.now = now;
        match event {
            Event::Applied(object) => self.observe(object),
            Event::Removed(kind, key) => self.observe_removal(kind, &key),
            Event::Catalog(catalog) => self.observe_catalog(catalog),
            Event::Interrupted(provider_id) => self.observe_interruption(&provider_id),
            Event::Restored(pool, state) if !self.synced => self.restore(pool, *state),
            Event::Synced if !self.synced => {
                self.synced = true;
                self.observe_new_terms();
                if !self.config.dry_run {
                    self.resume_steps();
                }
                self.learn_from_fleet();
            }
            Event::Restored(..) | Event::Synced => {}
            Event::Warned(warning) => self.observe_warning(&warning),
            Event::Drifted(claim, drift) => self.observe_provider_drift(&claim, drift),
            Event::OutOfStock(offerings) => self.run_out_of(offerings),
            Event::Paused(is_paused) => self.set_paused(is_paused),
            Event::Rival(has_rival) => self.set_rival(has_rival),
            Event::Stale(is_stale) => self.set_blind(is_stale),
            Event::Finished(ticket, outcome) => self.finish(ticket, outcome),
        }
    }

    /// Answers the webhook for a pod that is being created, other than as a dry run. It needs no name or UID yet.
    pub fn admit(&mut self, now: Timestamp, pod: &Pod) -> Option<Aim> {
        self.now = now;
        if self.stopping { None } else { self.aim(pod) }
    }

    /// Makes the decisions that are due.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
        self.out.alarm = None;
        if !self.synced || self.stopping {
            return;
        }
        if self.config.dry_run {
            self.tend_market();
            return self.rehearse();
        }
        self.tend_gates();
        self.tend_market();
        self.tend_collection();
        self.tend_pools();
        self.tend_demand();
        self.tend_surges();
        self.tend_steps();
        self.try_booked_workloads();
        self.withdraw_stale_nominations();
        self.tend_batches();
        self.tend_machines();
        self.tend_placeholders();
        self.tend_protections();
        self.provision();
        self.consolidate();
        self.save_states();
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<(Ticket, Action)> {
        self.out.actions.pop_front()
    }

    /// The next thing to log.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.out.notices.pop_front()
    }

    /// The next thing to count.
    pub fn poll_fact(&mut self) -> Option<Fact> {
        self.out.facts.pop_front()
    }

    /// What plans may launch, and at what price.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// When to call [`advance`](Self::advance) if no event comes first.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.out.alarm
    }

    /// Starts nothing new from now on, and asks to lift every gate and hand back every released pod. The driver runs
    /// those actions, then exits.
    pub fn shut_down(&mut self) {
        self.stopping = true;
        if self.config.dry_run {
            return;
        }
        self.lift_all_gates();
        self.hand_back_all();
    }

    /// The cluster as the loop knows it.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    fn finish(&mut self, ticket: Ticket, outcome: Outcome) {
        let Some(errand) = self.out.redeem(ticket) else { return };
        match errand {
            Errand::Provision => self.finish_provisioning(outcome),
            Errand::Consolidate => self.finish_consolidation(outcome),
            Errand::Start(id) => self.finish_start(&id, outcome),
            Errand::Machine(id) => self.finish_machine_write(&id, outcome),
            Errand::Census(id) => self.finish_census(&id, outcome),
            Errand::ListInstances => self.finish_listing(outcome),
            Errand::Collect(provider_id) => self.finish_collecting(&provider_id, &outcome),
            Errand::Pool(pool) => self.finish_pool_write(&pool, &outcome),
            Errand::Terminate(id) => self.finish_terminate(&id, outcome),
            Errand::Drain(id, pod) => self.finish_drain_eviction(&id, pod, &outcome),
            Errand::Move(slot, pdb) => self.finish_eviction(slot, pdb, &outcome),
            Errand::Tolerate(slot) => self.finish_toleration(slot, &outcome),
            Errand::Nominate(pod) => self.finish_nomination(&pod),
            Errand::LiftGate(pod) => self.finish_lift(&pod, &outcome),
            Errand::Discard(pod) => self.finish_discarding(&pod, &outcome),
            Errand::Trial(owner, pod) => self.finish_trial(owner, pod, &outcome),
            Errand::Withdraw => {}
            Errand::Surge(pod, write) => self.finish_surge_write(&pod, write, &outcome),
            Errand::Placeholder(node, was_creation) => self.finish_placeholder_write(node, was_creation, &outcome),
            Errand::Probe => self.finish_probe(&outcome),
            Errand::Save(pool, state) => self.finish_save(&pool, *state, &outcome),
        }
    }
}
