//! Drives the real control loop.

use std::collections::BTreeMap;

use tenon_control::{Action, Aim, Controller, Event, NodePoolState, Outcome, Ticket};
use tenon_model::{Name, Pod, SignedDuration, Timestamp};

use super::agenda::{Life, Task};
use super::{World, start};
use crate::Record;

/// A loop that asks to be woken at once must still let the clock move.
const TICK: SignedDuration = SignedDuration::from_millis(1);

#[derive(Default)]
pub struct Tenon {
    /// `None` while Tenon is down.
    controller: Option<Controller>,
    life: Life,
    has_news: bool,
    is_paused: bool,
    /// Until when its watches show nothing.
    blind_until: Timestamp,
    requests: u64,
    pub deadline: Option<Timestamp>,
    /// As JSON, so that a restart gets only what the API server would keep.
    states: BTreeMap<Name, String>,
}

impl World {
    /// Kills the loop, and starts another on what the cluster holds.
    pub(super) fn start_tenon(&mut self, loses_requests: bool) {
        // A request arrives sooner than a new process can list the cluster, or never.
        self.tenon.controller = None;
        self.agenda.take_requests().into_iter().filter(|_| !loses_requests).for_each(|request| self.perform(request));
        (self.tenon.life, self.tenon.blind_until) = (self.tenon.life + 1, Timestamp::MIN);
        let mut config = self.options.tenon.clone();
        config.seed = self.options.seed.rotate_left(32) ^ self.tenon.life;
        self.tenon.controller = Some(Controller::new(config));
        let restored =
            |(pool, json): (&Name, &String)| Some(Event::Restored(pool.clone(), serde_json::from_str(json).ok()?));
        let events: Vec<Event> = (start::objects(&self.cluster).map(Event::Applied))
            .chain(self.tenon.states.iter().filter_map(restored))
            .chain([Event::Catalog(self.market.catalog.clone()), Event::Paused(self.tenon.is_paused), Event::Synced])
            .chain(self.cloud.doomed().filter(|_| !self.options.tenon.beside_karpenter).map(Event::Interrupted))
            .collect();
        events.into_iter().for_each(|event| self.tell(self.tenon.life, event));
    }

    /// Sends an event down the watch.
    pub(super) fn publish(&mut self, event: Event) {
        if self.tenon.controller.is_some() {
            let outage = self.now.duration_until(self.tenon.blind_until.max(self.now));
            self.after(outage + self.options.delays.watch, Task::Tell(self.tenon.life, Box::new(event)));
        }
    }

    pub(super) fn set_paused(&mut self, is_paused: bool) {
        self.tenon.is_paused = is_paused;
        self.publish(Event::Paused(is_paused));
    }

    pub(super) fn break_watch(&mut self, length: SignedDuration) {
        if self.tenon.blind_until + self.options.delays.watch + TICK < self.now {
            self.publish(Event::Stale(true));
            self.tenon.blind_until = self.now + length;
            let mended = Task::Tell(self.tenon.life, Box::new(Event::Stale(false)));
            self.after(length + self.options.delays.watch + TICK, mended);
        }
    }

    pub(super) fn tell(&mut self, life: Life, event: Event) {
        if let Some(controller) = self.tenon.controller.as_mut().filter(|_| life == self.tenon.life) {
            controller.handle(self.now, event);
            self.tenon.has_news = true;
        }
    }

    /// Calls the webhooks.
    pub(super) fn admit(&mut self, pod: &mut Pod) -> Option<Aim> {
        self.faults.mutate.iter_mut().for_each(|mutate| mutate(pod));
        let controller = self.tenon.controller.as_mut().filter(|_| !self.faults.webhook_is_unreachable)?;
        self.tenon.has_news = true;
        controller.admit(self.now, pod)
    }

    /// Lets the loop decide, if it has heard anything or its deadline has come.
    pub(super) fn run_tenon(&mut self) {
        let is_due = std::mem::take(&mut self.tenon.has_news) || self.tenon.deadline.is_some_and(|at| at <= self.now);
        let Some(controller) = self.tenon.controller.as_mut().filter(|_| is_due) else { return };
        controller.advance(self.now);
        self.tenon.deadline = controller.deadline().map(|at| at.max(self.now + TICK));
        let notices: Vec<_> = std::iter::from_fn(|| controller.poll_notice()).collect();
        while controller.poll_fact().is_some() {}
        let actions: Vec<_> = std::iter::from_fn(|| controller.poll_action()).collect();
        notices.into_iter().for_each(|notice| self.note(|| Record::Notice(notice)));
        for (ticket, action) in actions {
            let delays = self.options.delays;
            let delay = if matches!(action, Action::Plan { .. }) { delays.plan } else { delays.request };
            self.after(delay.max(TICK), Task::Serve(ticket, Box::new(action)));
        }
    }

    pub(super) fn serve(&mut self, ticket: Ticket, action: Action) {
        let intercepted = self.faults.intercept.as_mut().and_then(|hook| hook(self.now, &self.cluster, &action));
        self.tenon.requests += 1;
        let is_lost =
            self.tenon.requests.is_multiple_of(self.faults.loses_every_reply) && !matches!(action, Action::Plan { .. });
        let outcome = intercepted.unwrap_or_else(|| self.carry_out(action));
        let outcome = if is_lost { Outcome::Failed("the reply was lost".to_owned()) } else { outcome };
        self.tell(self.tenon.life, Event::Finished(ticket, outcome));
    }

    pub(super) fn save_state(&mut self, pool: &Name, state: &NodePoolState) -> Outcome {
        match serde_json::to_string(state) {
            Ok(json) => {
                self.tenon.states.insert(pool.clone(), json);
                Outcome::Done(())
            }
            Err(error) => Outcome::Refused(error.to_string()),
        }
    }
}
