//! Brings each node and claim to the state that the rest of the loop wants, one write at a time.
//!
//! A machine's *id* is its claim's name, which is known before any node exists, or else its node's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    Claim, Drift, Effect, KeptReason, Kind, Name, Node, NodeClassRef, NodePool, Object, SignedDuration, Taint,
    Timestamp, keys,
};

use crate::census::Census;
use crate::outbox::{Errand, about, back_off, global};
use crate::{Action, ClaimEdit, Controller, Fact, NodeEdit, Outcome, Target};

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
    /// The earliest time at which it asked to be looked at again.
    timer: Option<Timestamp>,
    /// Its claim is to be deleted.
    pub condemned: bool,
    /// None of its pods is waited for.
    pub is_urgent: bool,
    /// The provider no longer lists its instance.
    pub is_lost: bool,
    /// Why its last launch failed.
    pub launch_fault: Option<Name>,
    /// What the provider has said of its drift, if anything.
    pub provider_drift: Option<Option<Drift>>,
    /// Whether plans have been told that it expires soon.
    pub is_expiring: bool,
    /// Why the last plan could not remove it.
    pub blocker: Option<KeptReason>,
    /// Whether it has been said that its static pool's limit keeps it from being replaced.
    pub lacks_room_to_replace: bool,
    pub census: Census,
    /// Pods are steered to it, so it needs the label.
    pub is_target: bool,
    /// Its node's disruption taint is this process's, and not another autoscaler's.
    owns_taint: bool,
    /// Since when its starting node has been ready and free of startup taints.
    pub up_since: Option<Timestamp>,
    pub pod_event: Option<Timestamp>,
    pub termination: Option<crate::termination::Progress>,
}

impl Machines {
    pub fn touch(&mut self, id: &Name) {
        self.dirty.insert(id.clone());
    }

    /// Only the earliest time is kept, since each look at a machine asks anew for the later ones.
    pub fn touch_at(&mut self, id: &Name, at: Timestamp) {
        let timer = &mut self.memo(id).timer;
        if timer.is_none_or(|known| at < known) {
            if let Some(later) = timer.replace(at) {
                self.timers.remove(&(later, id.clone()));
            }
            self.timers.insert((at, id.clone()));
        }
    }

    /// Whether `at` has come. If not, the machine is looked at again then.
    pub fn is_due(&mut self, id: &Name, now: Timestamp, at: Timestamp) -> bool {
        if now < at {
            self.touch_at(id, at);
        }
        now >= at
    }

    pub fn forget(&mut self, id: &Name) {
        self.dirty.remove(id);
        if let Some(at) = self.memos.remove(id).and_then(|memo| memo.timer) {
            self.timers.remove(&(at, id.clone()));
        }
    }

    pub fn memo(&mut self, id: &Name) -> &mut Memo {
        self.memos.entry(id.clone()).or_default()
    }

    pub fn is_condemned(&self, id: &Name) -> bool {
        self.memos.get(id).is_some_and(|memo| memo.condemned)
    }

    pub fn up_since(&self, id: &Name) -> Option<Timestamp> {
        self.memos.get(id)?.up_since
    }

    pub fn observe_pod(&mut self, id: &Name) {
        if self.memos.get(id).is_some_and(|memo| memo.termination.is_some() || memo.up_since.is_some()) {
            self.touch(id);
        }
    }
}

impl Controller {
    pub(crate) fn tend_machines(&mut self) {
        while self.machines.timers.first().is_some_and(|(at, _)| *at <= self.now)
            && let Some((_, id)) = self.machines.timers.pop_first()
        {
            self.machines.memo(&id).timer = None;
            self.machines.dirty.insert(id);
        }
        while let Some(id) = self.machines.dirty.pop_first() {
            self.tend_machine(&id);
        }
        if let Some((at, _)) = self.machines.timers.first() {
            self.out.wake_at(*at);
        }
    }

    /// Has the machine deleted. `reason` is Karpenter's label for the cause.
    pub(crate) fn condemn(&mut self, id: &Name, reason: &'static str) {
        if !self.is_leaving(id) && self.cluster.claims().get(id).is_some_and(|claim| !claim.uid.is_empty()) {
            self.out.facts.push_back(Fact::ClaimDisrupted { claim: id.clone(), reason });
        }
        self.machines.memo(id).condemned = true;
        self.machines.touch(id);
        self.steps.budgets.clear();
        self.pools.is_dirty = true;
    }

    /// Has every claim looked at again.
    pub(crate) fn touch_claims(&mut self) {
        self.machines.dirty.extend(self.cluster.claims().keys().cloned());
    }

    fn tend_machine(&mut self, id: &Name) {
        let (claim, node) = (self.cluster.claims().get(id).cloned(), self.node_of(id).cloned());
        let memo = self.machines.memo(id);
        if memo.writing.is_some() {
            return;
        }
        if claim.is_none() && node.is_none() {
            self.machines.forget(id);
            return self.steps.poke();
        }
        if let Some(at) = Some(memo.not_before).filter(|at| *at > self.now) {
            return self.machines.touch_at(id, at);
        }
        let deleted = claim.as_ref().is_some_and(|claim| claim.deleted_at.is_some())
            || node.as_ref().is_some_and(|node| node.deleted_at.is_some());
        let action = match (&claim, &node) {
            (None, Some(node)) if !deleted && self.machines.is_condemned(id) => {
                Some(Action::DeleteNode(node_target(node)))
            }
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
                self.observe_choice(id, &instance.labels);
                match self.cluster.claims().get(id).cloned() {
                    Some(claim) => {
                        let action = self.record_launch(&claim, instance);
                        self.write(id, action);
                    }
                    None => self.collect(instance.provider_id),
                }
            }
            Outcome::Gone => self.bury(kind, id),
            Outcome::Blocked(why) | Outcome::Refused(why) => {
                self.retry_later(id, &why);
                self.undo_steps_needing(id, &why);
            }
            Outcome::Failed(why) => self.retry_later(id, &why),
            Outcome::Done | Outcome::Listed(_) | Outcome::Occupants(_) | Outcome::Planned(_) => {}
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
        let is_tainted = node.taints.iter().any(|taint| taint.is_same(&Taint::disrupted()));
        let memo = self.machines.memo(id);
        memo.owns_taint = drained || (memo.owns_taint && is_tainted);
        let is_rivals = is_tainted && !memo.owns_taint && self.suspension.has_rival();
        let wanted = [
            (Taint::disrupted(), drained || is_rivals),
            (Taint::new(keys::LEAVING_SOON, Effect::PreferNoSchedule), !drained && self.steps.has_source(id)),
            (Taint::new(keys::PINNED, Effect::PreferNoSchedule), !drained && self.consolidation.is_pinned(id)),
            (Taint::new(keys::PINNED, Effect::NoSchedule), !drained && self.consolidation.is_closed(id)),
            (awaiting_taint(id), self.keeps_holding(id)),
        ];
        for (taint, wanted) in wanted.into_iter().filter(|_| managed) {
            match (node.taints.iter().any(|known| known.is_same(&taint)), wanted) {
                (false, true) => edit.add_taints.push(taint),
                (true, false) => edit.remove_taints.push(taint),
                _ => {}
            }
        }
        crate::termination::mark_for_load_balancers(node, managed && drained, &mut edit);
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

    /// The pool of a claim, if it exists.
    pub(crate) fn pool_of(&self, claim: &Claim) -> Option<&Arc<NodePool>> {
        self.cluster.pools.get(claim.labels.get(keys::NODE_POOL)?)
    }

    pub(crate) fn serves(&self, class: &NodeClassRef) -> bool {
        (&class.group, &class.kind) == (&self.config.node_class.0, &self.config.node_class.1)
    }

    pub(crate) fn manages(&self, id: &Name) -> bool {
        let (group, kind) = self.config.node_class.clone();
        let class_label = || NodeClassRef { group, kind, name: Name::default() }.label_key();
        match self.cluster.claims().get(id) {
            Some(claim) => self.serves(&claim.node_class),
            None => self.node_of(id).is_some_and(|node| node.labels.get(&class_label()).is_some()),
        }
    }
}

pub(crate) fn is_own_taint(taint: &Taint) -> bool {
    [keys::DISRUPTED, keys::LEAVING_SOON, keys::PINNED, keys::AWAITING_PODS].contains(&&*taint.key)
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
