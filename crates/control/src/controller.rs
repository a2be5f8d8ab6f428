//! The loop's surface.

use tenon_model::{Cluster, Pod, Timestamp};

use crate::{Action, Aim, Config, Event, Notice, Ticket};

/// The control loop.
///
/// A driver passes in all the events that it has with [`handle`](Self::handle), calls [`advance`](Self::advance),
/// empties [`poll_action`](Self::poll_action) and [`poll_notice`](Self::poll_notice), and sleeps until the next event
/// or [`deadline`](Self::deadline). Time never goes backwards.
#[derive(Debug)]
pub struct Controller {
    cluster: Cluster,
}

impl Controller {
    /// A loop that knows nothing yet.
    pub fn new(_config: Config) -> Self {
        Self { cluster: Cluster::default() }
    }

    /// Takes note of an event.
    pub fn handle(&mut self, _now: Timestamp, _event: Event) {}

    /// Answers the webhook for a pod that is being created, other than as a dry run. It needs no name or UID yet.
    pub fn admit(&mut self, _now: Timestamp, _pod: &Pod) -> Option<Aim> {
        None
    }

    /// Makes the decisions that are due.
    pub fn advance(&mut self, _now: Timestamp) {}

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<(Ticket, Action)> {
        None
    }

    /// The next thing to log.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        None
    }

    /// When to call [`advance`](Self::advance) if no event comes first.
    pub fn deadline(&self) -> Option<Timestamp> {
        None
    }

    /// Starts nothing new from now on, and asks to lift every gate. The driver runs those actions, then exits.
    pub fn shut_down(&mut self) {}

    /// The cluster as the loop knows it.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }
}
