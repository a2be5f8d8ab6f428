//! Actions, notices and facts on their way out, and when the loop wants to be called again.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Name, Timestamp};

use crate::ids::{MachineId, PoolName, SlotId, Subject};
use crate::{Action, Fact, Notice, Ticket};

/// What an action is for, which says who gets its outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Provision,
    Consolidate,
    CreateClaim(MachineId),
    Launch(MachineId),
    /// An edit or deletion of the machine's node or claim.
    Write(MachineId),
    Terminate(MachineId),
    ListPods(MachineId),
    /// An eviction or deletion from a machine that is being deleted.
    Evacuate(MachineId, Key),
    /// An eviction in a step, and the PodDisruptionBudget that it is charged to.
    Move(SlotId, Option<Key>),
    /// A write to a pod that is released from its ReplicaSet, or is to be.
    Surge(Key, SurgeWrite),
    Tolerate(SlotId),
    Nominate(Key),
    /// The watch shows whether it worked.
    Withdraw,
    LiftGate(Key),
    DeleteGatedPod(Key),
    /// A dry run for this controller, on this pod.
    Trial(Key, Key),
    Probe,
    Rank(Key),
    /// The creation of this node's placeholder, or else its deletion.
    Placeholder(Name, bool),
    ListInstances,
    Collect(Name),
    EditPool(PoolName),
    TryClaim(PoolName),
    Save(PoolName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SurgeWrite {
    Release,
    Evict,
    Readopt,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    actions: VecDeque<(Ticket, Action)>,
    notices: VecDeque<Notice>,
    facts: VecDeque<Fact>,
    purposes: FxHashMap<Ticket, Purpose>,
    issued: u64,
    deadline: Option<Timestamp>,
}

impl Outbox {
    pub fn send(&mut self, purpose: Purpose, action: Action) {
        self.issued += 1;
        self.purposes.insert(Ticket(self.issued), purpose);
        self.actions.push_back((Ticket(self.issued), action));
    }

    pub fn info(&mut self, reason: &'static str, subject: Subject, message: impl Into<String>) {
        self.notices.push_back(Notice { warning: false, reason, subject, message: message.into() });
    }

    pub fn warn(&mut self, reason: &'static str, subject: Subject, message: impl Into<String>) {
        self.notices.push_back(Notice { warning: true, reason, subject, message: message.into() });
    }

    pub fn count(&mut self, fact: Fact) {
        self.facts.push_back(fact);
    }

    /// Has the driver call again at `at`, unless that has come. Returns whether it has.
    pub fn poll(&mut self, now: Timestamp, at: Timestamp) -> bool {
        if now < at {
            self.wake_at(at);
        }
        now >= at
    }

    pub fn wake_at(&mut self, at: Timestamp) {
        self.deadline = Some(self.deadline.map_or(at, |known| known.min(at)));
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.deadline
    }

    pub fn clear_deadline(&mut self) {
        self.deadline = None;
    }

    pub fn redeem(&mut self, ticket: Ticket) -> Option<Purpose> {
        self.purposes.remove(&ticket)
    }

    pub fn next_action(&mut self) -> Option<(Ticket, Action)> {
        self.actions.pop_front()
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn next_fact(&mut self) -> Option<Fact> {
        self.facts.pop_front()
    }
}
