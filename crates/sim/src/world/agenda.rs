//! What is due when.

use std::collections::{BTreeMap, VecDeque};

use tenon_control::{Action, Event, Target, Ticket};
use tenon_model::{Name, SignedDuration, Timestamp};

use super::workloads::WorkloadId;

/// Tells one run of Tenon's process from the next.
pub type Life = u64;

pub enum Task {
    Tell(Life, Box<Event>),
    Serve(Ticket, Box<Action>),
    Reconcile,
    Schedule,
    RunDaemons(Name),
    /// By provider ID.
    Register(Name),
    Boot(Name),
    StartPod(Target),
    FinishPod(Target),
    RemovePod(Target),
    /// Its back-off is over.
    ResumeJob(WorkloadId),
    /// By provider ID.
    Reclaim(Name),
    InterruptByChance,
    MovePrices,
    RunKarpenter,
}

/// Tasks of one moment keep their order.
#[derive(Default)]
pub struct Agenda(BTreeMap<Timestamp, VecDeque<Task>>);

impl Agenda {
    pub fn push(&mut self, at: Timestamp, task: Task) {
        self.0.entry(at).or_default().push_back(task);
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.0.keys().next().copied()
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Task> {
        let mut moment = self.0.first_entry().filter(|moment| *moment.key() <= now)?;
        let task = moment.get_mut().pop_front();
        if moment.get().is_empty() {
            moment.remove();
        }
        task
    }

    /// Takes off the requests that Tenon has sent, in the order in which they would arrive.
    pub fn take_requests(&mut self) -> Vec<Task> {
        let mut requests = Vec::new();
        self.0.retain(|_, tasks| {
            let (taken, left): (VecDeque<_>, _) = tasks.drain(..).partition(|task| matches!(task, Task::Serve(..)));
            requests.extend(taken);
            *tasks = left;
            !tasks.is_empty()
        });
        requests
    }
}

/// A token bucket.
pub struct RateLimit {
    interval: SignedDuration,
    /// How far the work done may run ahead of the clock.
    lead: SignedDuration,
    paid_until: Timestamp,
}

impl RateLimit {
    pub fn new(per_second: f64, burst: u32) -> Self {
        let interval = SignedDuration::from_secs_f64(1.0 / per_second);
        let lead = interval.saturating_mul(i32::try_from(burst.saturating_sub(1)).unwrap_or(i32::MAX));
        Self { interval, lead, paid_until: Timestamp::MIN }
    }

    /// Takes a token, or says how long until there is one.
    pub fn take(&mut self, now: Timestamp) -> Result<(), SignedDuration> {
        let from = self.paid_until.max(now);
        let wait = from.duration_since(now) - self.lead;
        if wait.is_positive() {
            return Err(wait);
        }
        self.paid_until = from.checked_add(self.interval).unwrap_or(Timestamp::MAX);
        Ok(())
    }
}
