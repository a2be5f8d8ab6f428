//! The loop's surface. Each concern extends [`Controller`] in a module of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Catalog, Cluster, Key, Name, Pod, Timestamp};

use crate::consolidation::Consolidation;
use crate::gates::Gate;
use crate::machines::Machines;
use crate::outbox::{Errand, Outbox};
use crate::pace::{Pace, PdbLedger};
use crate::provisioning::Provisioning;
use crate::slots::Slots;
use crate::steering::Webhook;
use crate::steps::Steps;
use crate::{Action, Aim, Config, Event, Notice, Outcome, Ticket};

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
    pub(crate) gates: BTreeMap<Key, Gate>,
    /// Machines launched for a step that no longer needs them.
    pub(crate) spares: BTreeSet<Name>,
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
            gates: BTreeMap::new(),
            spares: BTreeSet::new(),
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
            Event::Catalog(catalog) => {
                self.catalog = catalog;
                self.observe_new_terms();
            }
            Event::Restored(pool, state) if !self.synced => drop(self.paces.insert(pool, Pace::restored(state))),
            Event::Synced if !self.synced => {
                self.synced = true;
                self.resume_steps();
            }
            Event::Restored(..) | Event::Synced => {}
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
        self.tend_gates();
        self.tend_steps();
        self.tend_batches();
        self.tend_machines();
        self.provision();
        self.consolidate();
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<(Ticket, Action)> {
        self.out.actions.pop_front()
    }

    /// The next thing to log.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.out.notices.pop_front()
    }

    /// When to call [`advance`](Self::advance) if no event comes first.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.out.alarm
    }

    /// Starts nothing new from now on, and asks to lift every gate. The driver runs those actions, then exits.
    pub fn shut_down(&mut self) {
        self.stopping = true;
        self.lift_all_gates();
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
            Errand::Start(id) if matches!(outcome, Outcome::Gone) => {
                self.finish_machine_write(&id, Outcome::Refused("something that it needs does not exist".to_owned()));
            }
            Errand::Machine(id) | Errand::Start(id) => self.finish_machine_write(&id, outcome),
            Errand::Terminate(id) => self.finish_terminate(&id, outcome),
            Errand::Drain(id, pod) => self.finish_drain_eviction(&id, pod, &outcome),
            Errand::Move(slot, pdb) => self.finish_eviction(slot, pdb, &outcome),
            Errand::Tolerate(slot) => self.finish_toleration(slot, &outcome),
            Errand::Nominate(pod) => self.finish_nomination(&pod),
            Errand::LiftGate(pod) => self.finish_lift(&pod, &outcome),
            Errand::Probe => self.finish_probe(&outcome),
            Errand::Save(pool, state) => self.finish_save(&pool, state, &outcome),
        }
    }
}
