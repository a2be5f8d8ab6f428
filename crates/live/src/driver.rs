//! Owns the control loop: feeds it what happens, and hands its actions to the executor. It decides nothing.
//!
//! On standby the loop is fed all the same, but is not told that it is in sync, and so does nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tenon_control::{Action, Aim, Controller, Event, Ticket};
use tenon_model::{Cluster, Key, Kind, Object, Pod, Timestamp};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::actions::Executor;
use crate::buffers::Rooms;
use crate::health::Readiness;
use crate::logs;
use crate::overlays::Overlays;
use crate::policies::Policies;
use crate::recorder::Recorder;
use crate::standby::GateKeeper;
use crate::view::{Feed, View};

/// A full inbox holds the watches back, which bounds memory.
const INBOX_SIZE: usize = 1024;
/// Events that come closer together than this share one round of decisions.
const ROUND: Duration = Duration::from_millis(50);
/// Timers run on the monotonic clock and deadlines on the wall clock, so they are compared this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

#[allow(clippy::large_enum_variant, reason = "nearly every message is an event")]
pub(crate) enum Message {
    Event(Event),
    /// Whatever the loop knows of this kind now, and is not mentioned before the listing ends, has vanished.
    ListingStarted(Kind),
    ListingEnded(Feed),
    /// The feed's watch has broken, and will try again.
    Broken(Feed),
    Resumed(Feed),
    /// A NodePoolPolicy as JSON, since what it has in force depends on its earlier versions.
    Policy(String),
    /// The object exists, but its new version cannot be used.
    Unreadable(Kind, Key),
    /// The webhook waits for this pod's aim.
    Admit(Arc<Pod>, oneshot::Sender<Option<Aim>>),
    /// A scrape waits for a copy of the cluster.
    Copy(oneshot::Sender<Cluster>),
    /// This process leads or runs dry, and these are the stored states.
    TakeCharge(Vec<Event>),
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

/// What the driver works with.
pub(crate) struct Parts {
    pub(crate) controller: Controller,
    pub(crate) executor: Executor,
    pub(crate) policies: Policies,
    /// Beside Karpenter, the overlays' status is its to write.
    pub(crate) overlays: Option<Overlays>,
    pub(crate) rooms: Rooms,
    pub(crate) view: View,
    pub(crate) messages: mpsc::Receiver<Message>,
    /// The events of the provider, and of whatever else has a task of its own.
    pub(crate) events: mpsc::UnboundedReceiver<Event>,
    pub(crate) readiness: Readiness,
    /// Has the claims listed anew.
    pub(crate) relist_claims: watch::Sender<()>,
    /// A dry run has no recorder and no gate keeper.
    pub(crate) recorder: Option<Recorder>,
    pub(crate) gate_keeper: Option<GateKeeper>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Reading,
    Standby,
    /// This process leads, and waits for a current picture.
    Elected,
    Acting,
}

pub(crate) struct Driver {
    parts: Parts,
    role: Role,
    /// What the loop was last told.
    is_stale: bool,
    /// Actions under way that change something.
    writes: BTreeSet<Ticket>,
    now: Timestamp,
    last_round: Instant,
    next_round: Instant,
}

impl Driver {
    pub(crate) fn new(parts: Parts) -> Self {
        let mut driver = Self {
            parts,
            role: Role::Reading,
            is_stale: false,
            writes: BTreeSet::new(),
            now: Timestamp::now(),
            last_round: Instant::now(),
            next_round: Instant::now(),
        };
        driver.handle(Event::Catalog(driver.parts.executor.provider.catalog()));
        while let Ok(event) = driver.parts.events.try_recv() {
            driver.receive(Message::Event(event));
        }
        driver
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
        self.parts.readiness.set(false);
        self.parts.controller.shut_down();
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
        let message = tokio::select! {
            biased;
            Some(event) = self.parts.events.recv() => Some(Message::Event(event)),
            Some(message) = self.parts.messages.recv() => Some(message),
            () = sleep_until(self.next_round) => None,
        };
        if let Some(message) = message {
            self.receive(message);
            self.next_round = self.next_round.min(self.last_round + ROUND);
        }
        if Instant::now() >= self.next_round {
            self.decide();
        }
    }

    fn receive(&mut self, message: Message) {
        self.inform_webhook(&message);
        let Parts { controller, view, policies, .. } = &mut self.parts;
        match message {
            Message::Event(Event::Stale(is_stale)) => view.set_broken(Feed::Provider, is_stale),
            Message::Event(event) => self.handle(event),
            Message::ListingStarted(kind) => view.start_listing(kind, controller.cluster().keys(kind)),
            Message::ListingEnded(feed) => {
                view.end_listing(feed).into_iter().for_each(|(kind, key)| self.handle(Event::Removed(kind, key)));
            }
            Message::Broken(feed) => view.set_broken(feed, true),
            Message::Resumed(feed) => view.set_broken(feed, false),
            Message::Policy(json) => {
                if let Some(policy) = policies.read(&json) {
                    self.handle(Event::Applied(Object::Policy(policy.into())));
                }
            }
            Message::Unreadable(kind, key) => view.mark_listed(kind, &key),
            Message::Admit(pod, reply) if !reply.is_closed() && self.role == Role::Acting => {
                let now = self.clock();
                let _ = reply.send(self.parts.controller.admit(now, &pod));
            }
            // The pod is admitted as it is, and must not use up a slot.
            Message::Admit(..) => {}
            Message::Copy(reply) => drop(reply.send(controller.cluster().clone())),
            Message::TakeCharge(states) => {
                // The watch may not have shown the last leader's last claims, whose pods would get a second node.
                view.await_listing(Feed::Objects(Kind::Claim));
                self.parts.relist_claims.send_replace(());
                self.role = Role::Elected;
                states.into_iter().for_each(|event| self.handle(event));
            }
        }
    }

    /// Tells the webhook of calls and new pods. A pod without a call means that the API server does not reach it.
    fn inform_webhook(&self, message: &Message) {
        let Some(webhook) = self.parts.executor.webhook.as_ref().filter(|_| self.role == Role::Acting) else { return };
        let is_new = |pod: &Pod| self.parts.controller.cluster().pod(&pod.key).is_none_or(|known| known.uid != pod.uid);
        match message {
            Message::Admit(..) => webhook.note_call(),
            Message::Event(Event::Applied(Object::Pod(pod))) if is_new(pod) => webhook.note_pod(pod),
            _ => {}
        }
    }

    fn handle(&mut self, event: Event) {
        let now = self.clock();
        let Parts { controller, executor, policies, overlays, rooms, view, gate_keeper, .. } = &mut self.parts;
        policies.notice(&event);
        overlays.iter_mut().for_each(|overlays| overlays.notice(&event));
        rooms.notice(&event);
        gate_keeper.iter_mut().for_each(|keeper| keeper.notice(&event));
        if let Event::Applied(Object::Claim(_) | Object::Node(_) | Object::Pool(_))
        | Event::Removed(Kind::Claim | Kind::Node | Kind::Pool, _) = &event
        {
            executor.provider.observe(&event);
        }
        match &event {
            Event::Applied(object) if view.is_listing() => {
                let (kind, key) = object.id();
                view.mark_listed(kind, &key);
            }
            Event::Finished(ticket, _) => drop(self.writes.remove(ticket)),
            _ => {}
        }
        executor.metrics.observe(now, &event, controller.cluster());
        controller.handle(now, event);
    }

    fn decide(&mut self) {
        self.follow_view();
        self.act();
        let Parts { controller, policies, overlays, recorder, gate_keeper, .. } = &mut self.parts;
        if self.role == Role::Acting && recorder.is_some() {
            policies.report(controller.cluster(), self.now);
            overlays.iter_mut().for_each(|it| it.report(controller.cluster(), controller.catalog(), self.now));
        }
        let until = |deadline: Timestamp| deadline.duration_since(Timestamp::now()).try_into().unwrap_or(ROUND);
        self.last_round = Instant::now();
        let due = self.last_round + controller.deadline().map_or(LONGEST_SLEEP, until).clamp(ROUND, LONGEST_SLEEP);
        self.next_round = gate_keeper.as_mut().and_then(GateKeeper::tend).map_or(due, |gate_due| gate_due.min(due));
    }

    fn follow_view(&mut self) {
        let (is_complete, is_stale) = (self.parts.view.is_complete(), self.parts.view.is_stale());
        if std::mem::replace(&mut self.is_stale, is_stale) != is_stale {
            self.handle(Event::Stale(is_stale));
        }
        let cluster = self.parts.controller.cluster();
        match self.role {
            Role::Reading if is_complete => {
                tracing::info!(nodes = cluster.nodes().len(), pods = cluster.pods().count(), "read the cluster");
                self.role = Role::Standby;
                self.parts.readiness.set(true);
            }
            Role::Elected if is_complete => {
                tracing::info!("acting on the cluster");
                self.parts.executor.provider.resume(cluster);
                (self.role, self.parts.gate_keeper) = (Role::Acting, None);
                self.handle(Event::Synced);
            }
            _ => {}
        }
    }

    fn act(&mut self) {
        let now = self.clock();
        let Parts { controller, executor, recorder, .. } = &mut self.parts;
        controller.advance(now);
        while let Some((ticket, action)) = controller.poll_action() {
            if !matches!(
                action,
                Action::Plan { .. } | Action::ProbeWebhook | Action::ListInstances | Action::ListPods(_)
            ) {
                self.writes.insert(ticket);
            }
            executor.start(ticket, action, controller.cluster());
        }
        while let Some(notice) = controller.poll_notice() {
            logs::notice(&notice);
            if let Some(recorder) = recorder.as_mut().filter(|_| self.role == Role::Acting) {
                recorder.record(&notice, controller.cluster(), now);
            }
        }
        while let Some(fact) = controller.poll_fact() {
            executor.metrics.record(now, &fact, controller.cluster());
        }
    }

    /// The wall clock, held still while it is set back.
    fn clock(&mut self) -> Timestamp {
        self.now = self.now.max(Timestamp::now());
        self.now
    }
}
