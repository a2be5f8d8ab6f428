//! Owns the control loop: feeds it what happens, and hands its actions to the executor. It decides nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_control::{Action, Aim, Controller, Event, Notice, Ticket};
use tenon_model::{Key, Kind, Pod, Timestamp};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::actions::Executor;
use crate::health::Readiness;

/// A full inbox holds the watches back, which bounds memory.
const INBOX_SIZE: usize = 1024;
/// Events that come closer together than this share one round of decisions.
const ROUND: Duration = Duration::from_millis(50);
/// Timers run on the monotonic clock and deadlines on the wall clock, so they are compared this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(crate) enum Message {
    Event(Event),
    /// Whatever the loop knows of this kind now, and is not mentioned before the listing ends, has vanished.
    ListingStarted(Kind),
    ListingEnded(Kind),
    /// The object exists, but its new version cannot be used.
    Unreadable(Kind, Key),
    /// The webhook waits for this pod's aim.
    Admit(Arc<Pod>, oneshot::Sender<Option<Aim>>),
}

#[derive(Clone)]
pub(crate) struct Inbox(mpsc::Sender<Message>);

impl Inbox {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Message>) {
        let (sender, receiver) = mpsc::channel(INBOX_SIZE);
        (Self(sender), receiver)
    }

    pub(crate) async fn send(&self, message: Message) {
        // Nobody listens once the process is about to exit.
        let _ = self.0.send(message).await;
    }
}

pub(crate) struct Driver {
    controller: Controller,
    executor: Executor,
    messages: mpsc::Receiver<Message>,
    readiness: Readiness,
    never_listed: BTreeSet<Kind>,
    /// For each listing under way, the known objects that it has not shown yet.
    unlisted: BTreeMap<Kind, BTreeSet<Key>>,
    /// Actions under way that change something.
    writes: BTreeSet<Ticket>,
    now: Timestamp,
    last_round: Instant,
    next_round: Instant,
}

impl Driver {
    pub(crate) fn new(
        controller: Controller,
        executor: Executor,
        messages: mpsc::Receiver<Message>,
        kinds: BTreeSet<Kind>,
        readiness: Readiness,
    ) -> Self {
        Self {
            controller,
            executor,
            messages,
            readiness,
            never_listed: kinds,
            unlisted: BTreeMap::new(),
            writes: BTreeSet::new(),
            now: Timestamp::now(),
            last_round: Instant::now(),
            next_round: Instant::now(),
        }
    }

    /// Runs the loop until `end` is ready.
    pub(crate) async fn run_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        loop {
            tokio::select! {
                value = &mut end => return value,
                () = self.turn() => {}
            }
        }
    }

    /// Has the loop start nothing new.
    pub(crate) fn shut_down(&mut self) {
        self.readiness.set(false);
        self.controller.shut_down();
        self.decide();
    }

    /// Runs the loop until no write is under way.
    pub(crate) async fn finish_writes(&mut self) {
        self.decide();
        while !self.writes.is_empty() {
            self.turn().await;
            self.decide();
        }
    }

    async fn turn(&mut self) {
        if let Ok(Some(message)) = timeout_at(self.next_round, self.messages.recv()).await {
            self.receive(message);
            self.next_round = self.next_round.min(self.last_round + ROUND);
        }
        if Instant::now() >= self.next_round {
            self.decide();
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Event(event) => self.handle(event),
            Message::ListingStarted(kind) => {
                self.unlisted.insert(kind, self.controller.cluster().keys(kind).into_iter().collect());
            }
            Message::ListingEnded(kind) => self.end_listing(kind),
            Message::Unreadable(kind, key) => self.mark_listed(kind, &key),
            Message::Admit(pod, reply) if !reply.is_closed() => {
                let now = self.clock();
                let _ = reply.send(self.controller.admit(now, &pod));
            }
            // The pod was admitted as it is, and must not use up a slot.
            Message::Admit(..) => {}
        }
    }

    fn handle(&mut self, event: Event) {
        match &event {
            Event::Applied(object) if !self.unlisted.is_empty() => {
                let (kind, key) = object.id();
                self.mark_listed(kind, &key);
            }
            Event::Finished(ticket, _) => drop(self.writes.remove(ticket)),
            _ => {}
        }
        let now = self.clock();
        self.controller.handle(now, event);
    }

    fn mark_listed(&mut self, kind: Kind, key: &Key) {
        if let Some(keys) = self.unlisted.get_mut(&kind) {
            keys.remove(key);
        }
    }

    fn end_listing(&mut self, kind: Kind) {
        for key in self.unlisted.remove(&kind).unwrap_or_default() {
            self.handle(Event::Removed(kind, key));
        }
        if self.never_listed.remove(&kind) && self.never_listed.is_empty() {
            let cluster = self.controller.cluster();
            tracing::info!(nodes = cluster.nodes().len(), pods = cluster.pods().count(), "read the cluster");
            self.executor.resume(cluster);
            self.handle(Event::Synced);
            self.readiness.set(true);
        }
    }

    fn decide(&mut self) {
        let now = self.clock();
        self.controller.advance(now);
        while let Some((ticket, action)) = self.controller.poll_action() {
            if !matches!(action, Action::Plan { .. } | Action::ProbeWebhook) {
                self.writes.insert(ticket);
            }
            self.executor.start(ticket, action, self.controller.cluster());
        }
        while let Some(notice) = self.controller.poll_notice() {
            log(notice);
        }
        let until = |deadline: Timestamp| deadline.duration_since(Timestamp::now()).try_into().unwrap_or(ROUND);
        self.last_round = Instant::now();
        self.next_round =
            self.last_round + self.controller.deadline().map_or(LONGEST_SLEEP, until).clamp(ROUND, LONGEST_SLEEP);
    }

    /// The wall clock, held still while it is set back.
    fn clock(&mut self) -> Timestamp {
        self.now = self.now.max(Timestamp::now());
        self.now
    }
}

fn log(Notice { warning, reason, subject, message }: Notice) {
    let kind = subject.as_ref().map(|(kind, _)| tracing::field::debug(kind));
    let object = subject.as_ref().map(|(_, key)| tracing::field::display(key));
    if warning {
        tracing::warn!(reason, kind, object, "{message}");
    } else {
        tracing::info!(reason, kind, object, "{message}");
    }
}
