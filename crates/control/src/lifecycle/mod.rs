//! Brings each node and claim to what the fleet intends, one write at a time. Nothing else writes to them.

mod beside;
mod drift;
mod edits;
mod evacuation;
pub(crate) mod health;
mod marks;
mod peers;
mod readiness;
mod start;
mod status;
mod termination;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Claim, Drift, Key, Kind, Node, Object, keys};

use self::drift::DriftWatch;
use self::edits::{edit_claim, edit_node, has_finalizer};
use self::marks::Marks;
pub(crate) use self::peers::Peers;
pub(crate) use self::readiness::limited_drivers;
use self::start::Start;
use self::status::Status;
use self::termination::Termination;
use crate::bookings::Bookings;
use crate::fleet::Fleet;
use crate::ids::MachineId;
use crate::outbox::{Outbox, Purpose};
use crate::retry::{BackOff, Retry};
use crate::view::View;
use crate::{Action, ClaimEdit, Instance, Outcome, Steering, Target, collection};

const RETRY: BackOff = BackOff::seconds(1, 60);

#[derive(Debug, Default)]
pub(crate) struct Lifecycle(BTreeMap<MachineId, Record>);

/// What the lifecycle knows of a machine beyond its objects. A restart may lose all of it.
#[derive(Debug, Default)]
struct Record {
    /// The kind of object that an action is under way for.
    writing: Option<Kind>,
    retry: Retry,
    start: Start,
    marks: Marks,
    status: Status,
    drift: DriftWatch,
    termination: Option<Termination>,
    beside: beside::Progress,
}

/// What the lifecycle has found, and others must know.
#[derive(Debug)]
pub(crate) enum Finding {
    /// The API server holds this now.
    Stored(Object),
    /// The machine's object of this kind does not exist.
    Gone(Kind),
    /// A write was refused for this reason.
    Refused(String),
    /// The machine's claim will not be created.
    Cancelled,
    /// The machine is to be replaced from now on, ahead of its expiry.
    Expiring,
    /// Karpenter has launched the machine for pending pods.
    Provisioned,
    /// Something has happened that a step may be waiting for.
    Progress,
}

impl Lifecycle {
    /// Makes the machine's next write, if one is due.
    pub fn tend(&mut self, peers: &mut Peers, id: &MachineId) -> Option<Finding> {
        let (view, record) = (peers.view, self.0.entry(id.clone()).or_default());
        let (claim, node, order) = (view.claim(id), view.node(id), peers.fleet.ordered(id).cloned());
        if record.writing.is_some() {
            return None;
        }
        if claim.is_none() && node.is_none() && order.is_none() {
            record.beside.end(peers, id);
            self.forget(peers.fleet, id);
            return Some(Finding::Progress);
        }
        if !peers.poll(id, record.retry.due()) {
            return None;
        }
        let (is_doomed, is_managed) = (peers.fleet.deletion(id).is_some(), view.manages(id));
        let mut finding = None;
        let action = match (order, claim, node) {
            (Some(claim), ..) => {
                let Some(pool) = view.pool_of(&claim).filter(|_| !is_doomed).cloned() else {
                    peers.fleet.cancel_order(id);
                    return Some(Finding::Cancelled);
                };
                (!peers.fleet.is_withheld(id)).then_some(Action::CreateClaim { claim, pool })
            }
            _ if view.config().beside_karpenter => {
                finding = claim.and_then(|claim| record.beside.follow(peers, claim, node.map(Arc::as_ref)));
                beside::next_write(peers, &mut record.marks, id)
            }
            (_, None, Some(node)) if is_doomed && !view.is_deleted(id) => Some(Action::DeleteNode(Target::node(node))),
            _ if is_managed && view.is_deleted(id) => {
                let evicted = peers.bookings.evicted().count();
                let action = claim.and_then(|claim| termination::prepare(peers, claim)).or_else(|| {
                    let termination = record.termination.get_or_insert_with(|| Termination::begin(peers, id));
                    termination.next_write(peers, &mut record.marks, id)
                });
                finding = (peers.bookings.evicted().count() > evicted).then_some(Finding::Progress);
                action
            }
            (_, Some(claim), _) if is_managed => {
                finding = record.drift.watch_expiry(peers, claim).then_some(Finding::Expiring);
                record.next_write(peers, claim, node.map(Arc::as_ref))
            }
            _ => node.and_then(|node| edit_node(node, record.marks.edit(peers, id, node, is_managed))),
        };
        action.into_iter().for_each(|action| record.write(peers.out, id, action));
        finding
    }

    pub fn forget(&mut self, fleet: &mut Fleet, id: &MachineId) {
        self.0.remove(id);
        fleet.forget(id);
    }

    pub fn finish_creation(&mut self, peers: &mut Peers, id: &MachineId, outcome: Outcome<Object>) -> Option<Finding> {
        let outcome = self.of(id).start.judge(peers, id, outcome);
        self.finish_write(peers, id, outcome)
    }

    pub fn finish_launch(&mut self, peers: &mut Peers, id: &MachineId, outcome: Outcome<Instance>) -> Option<Finding> {
        let record = self.of(id);
        let outcome = record.start.judge(peers, id, outcome);
        let finding = record.finish(peers, id, &outcome);
        match (outcome, peers.view.claim(id)) {
            (Outcome::Done(instance), Some(claim)) => {
                let action = start::record_launch(peers, claim, instance);
                record.write(peers.out, id, action);
            }
            (Outcome::Done(instance), None) => collection::collect(peers.out, &instance.provider_id),
            _ => {}
        }
        finding
    }

    pub fn finish_write(&mut self, peers: &mut Peers, id: &MachineId, outcome: Outcome<Object>) -> Option<Finding> {
        let finding = self.of(id).finish(peers, id, &outcome);
        let Outcome::Done(object) = outcome else { return finding };
        // An answer can arrive after the watch has shown the object's deletion, and must not bring it back.
        let is_known = match &object {
            Object::Node(node) => peers.view.cluster().nodes().get(&node.name).is_some_and(|old| old.uid == node.uid),
            Object::Claim(claim) => {
                peers.fleet.ordered(id).is_some() || peers.view.claim(id).is_some_and(|old| old.uid == claim.uid)
            }
            _ => false,
        };
        is_known.then_some(Finding::Stored(object))
    }

    pub fn finish_termination(&mut self, peers: &mut Peers, id: &MachineId, outcome: &Outcome) {
        let record = self.of(id);
        record.writing = None;
        peers.fleet.touch(id);
        match (outcome, outcome.fault()) {
            (_, Some(why)) => record.fail(peers, id, why),
            (Outcome::Gone, _) => record.termination.iter_mut().for_each(|it| it.note_instance_gone(peers.out, id)),
            _ => record.retry.until = Some(peers.view.now() + evacuation::POLL),
        }
    }

    pub fn finish_eviction(&mut self, peers: &mut Peers, id: &MachineId, pod: &Key, outcome: &Outcome) {
        let termination = self.of(id).termination.get_or_insert_with(|| Termination::begin(peers, id));
        termination.evacuation().finish(peers, id, pod, outcome);
    }

    /// A plan has found this machine for a pod of a node that is being deleted.
    pub fn plan_evacuation(&mut self, view: &View, fleet: &mut Fleet, pod: &Key, to: MachineId) {
        let Some(source) = view.cluster().pod(pod).and_then(|pod| view.host_of(pod)) else { return };
        self.of(&source).termination.iter_mut().for_each(|it| it.evacuation().plan(pod, to.clone()));
        fleet.touch(&source);
    }

    /// What the provider says of the claim's drift.
    pub fn observe_drift(&mut self, fleet: &mut Fleet, id: &MachineId, drift: Option<Drift>) {
        if self.of(id).drift.observe(drift) {
            fleet.touch(id);
        }
    }

    /// A pod on the machine has changed. `came_or_went` is false for daemons.
    pub fn observe_pod(&mut self, view: &View, fleet: &mut Fleet, id: &MachineId, came_or_went: bool) {
        let is_pod_event =
            came_or_went && !view.config().beside_karpenter && status::follows_pod_events(view, fleet, id);
        if is_pod_event {
            self.of(id).status.note_pod_event(view.now());
        }
        if is_pod_event || self.0.get(id).is_some_and(|it| it.termination.is_some() || it.start.up_since().is_some()) {
            fleet.touch(id);
        }
    }

    /// Whether the machine is starting, and would be initialized if its node listed everything that was requested.
    pub fn lacks_only_a_resource(&self, view: &View, bookings: &Bookings, id: &MachineId) -> bool {
        self.0.get(id).is_some_and(|record| record.start.lacks_only_a_resource(view, bookings, id))
    }

    fn of(&mut self, id: &MachineId) -> &mut Record {
        self.0.entry(id.clone()).or_default()
    }
}

impl Record {
    /// The next write for a claim that is not being deleted: launch, registration, initialization, and then its status.
    fn next_write(&mut self, peers: &mut Peers, claim: &Arc<Claim>, node: Option<&Node>) -> Option<Action> {
        let (view, id) = (peers.view, &MachineId::of(claim));
        if !view.is_stale() && peers.fleet.deletion(id).is_none() {
            self.start.watch(peers, claim, node);
            if let Some(mark) = node.and_then(|node| health::watch(peers, claim, node)) {
                return Some(mark);
            }
        }
        if peers.fleet.deletion(id).is_some() {
            return termination::set_deadline(peers, claim).or(Some(Action::DeleteClaim(Target::claim(claim))));
        }
        if !has_finalizer(&claim.finalizers) {
            return edit_claim(claim, ClaimEdit { finalizer: Some(true), ..ClaimEdit::default() });
        }
        if claim.provider_id.is_none() {
            return self.start.launch(peers, claim);
        }
        let Some(node) = node else { return edit_claim(claim, self.drift.judge(peers, claim)) };
        if !claim.is("Registered") {
            if view.config().steering != Steering::Off && !node.labels.has(keys::REGISTERED, "true") {
                peers.fleet.make_target(view, id);
            }
            return start::register(peers, &mut self.marks, claim, node);
        }
        let mut marks = self.marks.edit(peers, id, node, true);
        if self.start.finish(peers, claim, node) {
            marks.labels.insert(keys::INITIALIZED, "true");
        }
        edit_node(node, marks).or_else(|| {
            let mut edit = self.drift.judge(peers, claim);
            self.status.add_to(&mut edit, peers, claim, node, self.start.up_since());
            edit_claim(claim, edit)
        })
    }

    fn write(&mut self, out: &mut Outbox, id: &MachineId, action: Action) {
        let on_node = matches!(action, Action::EditNode(..) | Action::DeleteNode(_));
        self.writing = Some(if on_node { Kind::Node } else { Kind::Claim });
        let purpose = match action {
            Action::CreateClaim { .. } => Purpose::CreateClaim,
            Action::Launch(_) => Purpose::Launch,
            Action::Terminate(_) => Purpose::Terminate,
            _ => Purpose::Write,
        };
        out.send(purpose(id.clone()), action);
    }

    fn finish<T>(&mut self, peers: &mut Peers, id: &MachineId, outcome: &Outcome<T>) -> Option<Finding> {
        let kind = self.writing.take()?;
        peers.fleet.touch(id);
        match outcome.fault() {
            Some(why) => self.fail(peers, id, why),
            None => self.retry.failures = 0,
        }
        match outcome {
            Outcome::Gone => Some(Finding::Gone(kind)),
            Outcome::Blocked(why) | Outcome::Refused(why) => Some(Finding::Refused(why.clone())),
            Outcome::Done(_) | Outcome::Failed(_) => None,
        }
    }

    fn fail(&mut self, peers: &mut Peers, id: &MachineId, why: &str) {
        self.retry.fail(peers.view.now(), RETRY);
        peers.out.warn("WriteFailed", id.subject(), why);
    }
}
