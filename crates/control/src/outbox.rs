//! Actions and notices on their way out, and what each open ticket is for.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Kind, Name, SignedDuration, Timestamp};

use crate::slots::SlotId;
use crate::surges::SurgeWrite;
use crate::{Action, Fact, NodePoolState, Notice, Outcome, Target, Ticket};

/// Why an action was issued, which says who gets its outcome.
#[derive(Clone, Debug)]
pub(crate) enum Errand {
    Provision,
    Consolidate,
    /// A write to a machine's node or claim.
    Machine(Name),
    /// The creation of a claim, or its launch.
    Start(Name),
    Terminate(Name),
    /// An eviction or deletion from a machine that is being deleted.
    Drain(Name, Key),
    /// An eviction in a step, and the PodDisruptionBudget that it is charged to.
    Move(SlotId, Option<Key>),
    Tolerate(SlotId),
    Nominate(Key),
    /// The watch shows whether it worked.
    Withdraw,
    LiftGate(Key),
    /// The deletion of a pod whose gate cannot be lifted.
    Discard(Key),
    /// A dry run for this controller, on this pod.
    Trial(Key, Key),
    /// A write to a pod that is released from its ReplicaSet, or is to be.
    Surge(Key, SurgeWrite),
    /// The creation of this node's placeholder, or else its deletion.
    Placeholder(Name, bool),
    Probe,
    /// A listing of this machine's pods.
    Census(Name),
    ListInstances,
    Collect(Name),
    Pool(Name),
    Save(Name, Box<NodePoolState>),
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub actions: VecDeque<(Ticket, Action)>,
    pub notices: VecDeque<Notice>,
    pub facts: VecDeque<Fact>,
    pub alarm: Option<Timestamp>,
    errands: FxHashMap<Ticket, Errand>,
    issued: u64,
}

impl Outbox {
    pub fn send(&mut self, errand: Errand, action: Action) {
        self.issued += 1;
        self.errands.insert(Ticket(self.issued), errand);
        self.actions.push_back((Ticket(self.issued), action));
    }

    pub fn redeem(&mut self, ticket: Ticket) -> Option<Errand> {
        self.errands.remove(&ticket)
    }

    pub fn info(&mut self, reason: &'static str, subject: Option<(Kind, Key)>, message: String) {
        self.notices.push_back(Notice { warning: false, reason, subject, message });
    }

    pub fn warn(&mut self, reason: &'static str, subject: Option<(Kind, Key)>, message: String) {
        self.notices.push_back(Notice { warning: true, reason, subject, message });
    }

    /// Whether `at` has come. If not, the driver is asked to call again then.
    pub fn is_due(&mut self, now: Timestamp, at: Timestamp) -> bool {
        if now < at {
            self.wake_at(at);
        }
        now >= at
    }

    pub fn wake_at(&mut self, at: Timestamp) {
        self.alarm = Some(self.alarm.map_or(at, |alarm| alarm.min(at)));
    }
}

/// The subject of a notice about a cluster-scoped object.
pub(crate) fn about(kind: Kind, name: &Name) -> Option<(Kind, Key)> {
    Some((kind, global(name)))
}

pub(crate) fn global(name: &Name) -> Key {
    Key::new(Name::default(), name.clone())
}

/// `first`, doubled for every failure after the first, up to `most`.
pub(crate) fn back_off(first: SignedDuration, failures: u32, most: SignedDuration) -> SignedDuration {
    (first * (1 << failures.saturating_sub(1).min(16))).min(most)
}

impl Target {
    pub(crate) fn new(key: Key, uid: &Name) -> Self {
        Self { key, uid: uid.clone() }
    }
}

impl Outcome {
    /// Why the action did not take effect, if it did not.
    pub(crate) fn fault(&self) -> Option<&str> {
        match self {
            Outcome::Blocked(why) | Outcome::Refused(why) | Outcome::Failed(why) => Some(why),
            _ => None,
        }
    }
}
