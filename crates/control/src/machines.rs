//! Brings each node and claim to the state that the rest of the loop wants, one write at a time.
//!
//! A machine's *id* is its claim's name, which is known before any node exists, or else its node's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Claim, Effect, Kind, Name, Node, NodeClassRef, Object, SignedDuration, Taint, Timestamp, keys};

use crate::outbox::{Errand, about, back_off, global};
use crate::{Action, ClaimEdit, Controller, NodeEdit, Outcome, Target};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_LABEL_VALUE: usize = 63;

#[derive(Debug, Default)]
pub(crate) struct Machines {
    dirty: BTreeSet<Name>,
    timers: BTreeSet<(Timestamp, Name)>,
    memos: BTreeMap<Name, Memo>,
    /// The UIDs of objects that are gone, though their watch has yet to say so.
    pub buried: BTreeMap<(Kind, Name), Name>,
    pub claims_named: u64,
}

/// What the loop knows of a machine beyond its objects. A restart may lose all of it.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    /// The kind of object that an action is under way for.
    pub writing: Option<Kind>,
    pub failures: u32,
    pub not_before: Timestamp,
    /// Its claim is to be deleted.
    pub condemned: bool,
    /// Pods are steered to it, so it needs the label.
    pub is_target: bool,
    pub pod_event: Option<Timestamp>,
    pub termination: Option<crate::termination::Progress>,
}

impl Machines {
    pub fn touch(&mut self, id: &Name) {
        self.dirty.insert(id.clone());
    }

    pub fn touch_at(&mut self, id: &Name, at: Timestamp) {
        self.timers.insert((at, id.clone()));
    }

    pub fn memo(&mut self, id: &Name) -> &mut Memo {
        self.memos.entry(id.clone()).or_default()
    }

    pub fn is_condemned(&self, id: &Name) -> bool {
        self.memos.get(id).is_some_and(|memo| memo.condemned)
    }

    pub fn condemn(&mut self, id: &Name) {
        self.memo(id).condemned = true;
        self.touch(id);
    }

    pub fn observe_pod(&mut self, id: &Name) {
        if self.memos.get(id).is_some_and(|memo| memo.termination.is_some()) {
            self.touch(id);
        }
    }
}

impl Controller {
    pub(crate) fn tend_machines(&mut self) {
        while self.machines.timers.first().is_some_and(|(at, _)| *at <= self.now) {
            self.machines.dirty.extend(self.machines.timers.pop_first().map(|(_, id)| id));
        }
        while let Some(id) = self.machines.dirty.pop_first() {
            self.tend_machine(&id);
        }
        if let Some((at, _)) = self.machines.timers.first() {
            self.out.wake_at(*at);
        }
    }

    fn tend_machine(&mut self, id: &Name) {
        let (claim, node) = (self.cluster.claims().get(id).cloned(), self.node_of(id).cloned());
        let memo = self.machines.memo(id);
        if memo.writing.is_some() {
            return;
        }
        if claim.is_none() && node.is_none() {
            self.machines.memos.remove(id);
            return self.steps.poke();
        }
        if let Some(at) = Some(memo.not_before).filter(|at| *at > self.now) {
            return self.machines.touch_at(id, at);
        }
        let deleted = claim.as_ref().is_some_and(|claim| claim.deleted_at.is_some())
            || node.as_ref().is_some_and(|node| node.deleted_at.is_some());
        let action = match (&claim, &node) {
            _ if !self.manages(id) => node.and_then(|node| edit_node(&node, self.marks(id, &node, false))),
            _ if deleted => self.terminate(id, claim.as_ref(), node.as_deref()),
            (Some(claim), _) => self.keep_claim(claim, node.as_deref()),
            (None, _) => node.and_then(|node| edit_node(&node, self.marks(id, &node, true))),
        };
        if let Some(action) = action {
            self.write(id, action);
        }
    }

    fn write(&mut self, id: &Name, action: Action) {
        let on_node = matches!(action, Action::EditNode(..) | Action::DeleteNode(_));
        self.machines.memo(id).writing = Some(if on_node { Kind::Node } else { Kind::Claim });
        let errand = match action {
            Action::CreateClaim { .. } | Action::Launch(_) => Errand::Start,
            Action::Terminate(_) => Errand::Terminate,
            _ => Errand::Machine,
        };
        self.out.send(errand(id.clone()), action);
    }

    pub(crate) fn finish_machine_write(&mut self, id: &Name, outcome: Outcome) {
        let Some(kind) = self.machines.memo(id).writing.take() else { return };
        self.machines.touch(id);
        if outcome.fault().is_none() {
            self.machines.memo(id).failures = 0;
        }
        match outcome {
            Outcome::Stored(object) => self.observe_own_write(object),
            Outcome::Launched(instance) => {
                if let Some(action) = self.record_launch(id, instance) {
                    self.write(id, action);
                }
            }
            Outcome::Gone => self.bury(kind, id),
            Outcome::Blocked(why) | Outcome::Refused(why) => {
                self.retry_later(id, &why);
                self.give_up_on(id, &why);
            }
            Outcome::Failed(why) => self.retry_later(id, &why),
            Outcome::Done | Outcome::Planned(_) => {}
        }
    }

    /// Drops an object that a write found gone, ahead of the watch.
    fn bury(&mut self, kind: Kind, id: &Name) {
        let claim = self.cluster.claims().get(id).map(|claim| claim_target(claim));
        let object = if kind == Kind::Claim { claim } else { self.node_of(id).map(|node| node_target(node)) };
        if let Some(Target { key, uid }) = object {
            self.forget(kind, &key);
            self.machines.buried.insert((kind, key.name), uid);
        }
    }

    pub(crate) fn retry_later(&mut self, id: &Name, why: &str) {
        let memo = self.machines.memo(id);
        memo.failures += 1;
        memo.not_before = self.now + back_off(FIRST_RETRY, memo.failures, LONGEST_RETRY);
        self.out.warn("WriteFailed", about(Kind::Claim, id), why.to_owned());
    }

    /// The API server or the provider will not do what the machine needs.
    fn give_up_on(&mut self, id: &Name, why: &str) {
        self.undo_steps_needing(id, why);
        if self.cluster.claims().get(id).is_some_and(|claim| claim.provider_id.is_none()) {
            self.machines.condemn(id);
            self.provisioning.back_off(self.now);
        }
    }

    /// An answer can arrive after the watch has shown the object's deletion, and must not bring it back.
    fn observe_own_write(&mut self, object: Object) {
        let known = match &object {
            Object::Node(node) => self.cluster.nodes().get(&node.name).is_some_and(|old| old.uid == node.uid),
            Object::Claim(claim) => {
                self.cluster.claims().get(&claim.name).is_some_and(|old| old.uid.is_empty() || old.uid == claim.uid)
            }
            _ => false,
        };
        if known {
            self.observe(object);
        }
    }

    /// Sets Tenon's taints and label as steps and batches want them, which also clears what a crash left behind.
    pub(crate) fn marks(&mut self, id: &Name, node: &Node, managed: bool) -> NodeEdit {
        let mut edit = NodeEdit::default();
        let value = target_value(id, node);
        if self.machines.memo(id).is_target && !node.labels.has(keys::STEERING_TARGET, &value) {
            edit.labels.insert(keys::STEERING_TARGET, value);
        }
        let drained = self.steps.drains(id) || self.is_leaving(id);
        let wanted = [
            (Taint::disrupted(), drained),
            (Taint::new(keys::LEAVING_SOON, Effect::PreferNoSchedule), !drained && self.steps.has_source(id)),
            (awaiting_taint(id), self.provisioning.holds(id)),
        ];
        for (taint, wanted) in wanted.into_iter().filter(|_| managed) {
            match (node.taints.iter().any(|known| known.is_same(&taint)), wanted) {
                (false, true) => edit.add_taints.push(taint),
                (true, false) => edit.remove_taints.push(taint),
                _ => {}
            }
        }
        edit
    }

    pub(crate) fn id_of(&self, machine: &Name) -> Name {
        let claim = self.cluster.nodes().get(machine).and_then(|node| self.cluster.claim_of(node));
        claim.map_or(machine, |claim| &claim.name).clone()
    }

    pub(crate) fn node_of(&self, id: &Name) -> Option<&Arc<Node>> {
        match self.cluster.claims().get(id) {
            Some(claim) => self.cluster.node_of(claim),
            None => self.cluster.nodes().get(id).filter(|node| self.cluster.claim_of(node).is_none()),
        }
    }

    /// Whether the machine is being deleted, or is about to be.
    pub(crate) fn is_leaving(&self, id: &Name) -> bool {
        self.machines.is_condemned(id)
            || self.cluster.claims().get(id).is_some_and(|claim| claim.deleted_at.is_some())
            || self.node_of(id).is_some_and(|node| node.deleted_at.is_some())
    }

    /// Whether the machine is there, or on its way, to stay.
    pub(crate) fn is_alive(&self, id: &Name) -> bool {
        let starting = self.cluster.claims().get(id).is_some_and(|claim| !claim.is("Registered"));
        (starting || self.node_of(id).is_some()) && !self.is_leaving(id)
    }

    /// Whether the machine has finished starting.
    pub(crate) fn is_initialized(&self, id: &Name) -> bool {
        self.cluster.claims().get(id).is_none_or(|claim| claim.is("Initialized")) && self.node_of(id).is_some()
    }

    pub(crate) fn serves(&self, class: &NodeClassRef) -> bool {
        (&class.group, &class.kind) == (&self.config.node_class.0, &self.config.node_class.1)
    }

    fn manages(&self, id: &Name) -> bool {
        let (group, kind) = self.config.node_class.clone();
        let class_label = || NodeClassRef { group, kind, name: Name::default() }.label_key();
        match self.cluster.claims().get(id) {
            Some(claim) => self.serves(&claim.node_class),
            None => self.node_of(id).is_some_and(|node| node.labels.get(&class_label()).is_some()),
        }
    }
}

pub(crate) fn is_own_taint(taint: &Taint) -> bool {
    [keys::DISRUPTED, keys::LEAVING_SOON, keys::AWAITING_PODS].contains(&&*taint.key)
}

/// The taint that only the pods planned for this new machine get to tolerate.
pub(crate) fn awaiting_taint(id: &Name) -> Taint {
    Taint { value: id.clone(), ..Taint::new(keys::AWAITING_PODS, Effect::NoSchedule) }
}

/// The node's value of the steering label.
pub(crate) fn target_value(id: &Name, node: &Node) -> Name {
    if id.len() <= LONGEST_LABEL_VALUE { id.clone() } else { node.uid.clone() }
}

pub(crate) fn has_finalizer(finalizers: &[Name]) -> bool {
    finalizers.iter().any(|finalizer| &**finalizer == keys::TERMINATION)
}

pub(crate) fn claim_target(claim: &Claim) -> Target {
    Target::new(global(&claim.name), &claim.uid)
}

pub(crate) fn node_target(node: &Node) -> Target {
    Target::new(global(&node.name), &node.uid)
}

/// The action for an edit, unless that changes nothing.
pub(crate) fn edit_node(node: &Node, edit: NodeEdit) -> Option<Action> {
    (edit != NodeEdit::default()).then(|| Action::EditNode(node_target(node), Box::new(edit)))
}

/// The action for an edit, unless that changes nothing.
pub(crate) fn edit_claim(claim: &Claim, edit: ClaimEdit) -> Option<Action> {
    (edit != ClaimEdit::default()).then(|| Action::EditClaim(claim_target(claim), Box::new(edit)))
}
