//! What Tenon intends for each machine: to launch it, mark it, drain it or delete it. The lifecycle does the writing.

mod agenda;
pub(crate) mod claims;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    BudgetUse, Claim, DisruptionReason, Effect, Launch, Name, Node, NodePool, NodeTemplate, Resources, SignedDuration,
    Taint, Timestamp, Uid, keys,
};

use self::agenda::Agenda;
use crate::ids::{MachineId, PoolName};
use crate::market::Market;
use crate::outbox::{Outbox, Purpose};
use crate::view::View;
use crate::view::karpenter::Share;
use crate::{Action, Fact, Outcome};

/// How long the watch may take to show a taint whose write got no reply.
const TAINT_LAG: SignedDuration = SignedDuration::from_secs(30);
/// A listing of a node's pods counts for this long, and is repeated no sooner.
const LISTING_LASTS: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_LABEL_VALUE: usize = 63;

/// A restart loses all of it. The steps are then resumed from their records, and the rest is decided again.
#[derive(Debug, Default)]
pub(crate) struct Fleet {
    /// The plan's launches that no step has made yet.
    planned: BTreeMap<MachineId, Launch>,
    /// The claims that the API server does not have yet.
    orders: BTreeMap<MachineId, Arc<Claim>>,
    /// The orders that wait until their step is recorded.
    withheld: BTreeSet<MachineId>,
    /// The machines that steps remove. Each has the step's reason once it is to have the drain's taint.
    sources: BTreeMap<MachineId, Option<DisruptionReason>>,
    /// The sources that give up pods for their headroom. They count against the budgets, with no taint to show it.
    relieving: BTreeSet<MachineId>,
    /// The sources of steps that ended while their taint was being written, and until when that may yet show up.
    unseen_taints: BTreeMap<MachineId, Timestamp>,
    /// The machines that are worth removing, and how firmly new pods are kept off each.
    pins: BTreeMap<MachineId, Effect>,
    /// The machines that demand does not need now, and that new pods are to avoid.
    surplus: BTreeSet<MachineId>,
    /// The new machines that are kept for the pods of their batch.
    held: BTreeSet<MachineId>,
    /// The machines that need the label by which pods are steered.
    targets: BTreeSet<MachineId>,
    deletions: BTreeMap<MachineId, Deletion>,
    /// `None` while the listing is awaited.
    listings: BTreeMap<MachineId, Option<Listing>>,
    agenda: Agenda,
    /// Whether no node is to have a `PreferNoSchedule` taint of Tenon's.
    withholds_hints: bool,
    budgets: RefCell<BTreeMap<PoolName, (BudgetUse, Share)>>,
    revision: u64,
    claims_named: u64,
}

/// When a listing of a machine's pods came, and what it had.
type Listing = (Timestamp, Outcome<Vec<Uid>>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Deletion {
    /// None of the machine's pods is waited for.
    pub is_urgent: bool,
    /// The provider no longer lists the machine's instance.
    pub is_lost: bool,
}

impl Fleet {
    /// The machine's node or claim has come, changed or gone.
    pub fn observe(&mut self, view: &View, id: &MachineId) {
        self.note_change(id);
        if view.claim(id).is_some() {
            self.orders.remove(id);
        }
    }

    /// The machine has neither node nor claim any more.
    pub fn forget(&mut self, id: &MachineId) {
        self.agenda.forget(id);
        self.targets.remove(id);
        self.deletions.remove(id);
        self.listings.remove(id);
    }

    /// A name that no machine has. Choosing it here makes creating the claim safe to repeat.
    pub fn name_claim(&mut self, view: &View, pool: &Name) -> MachineId {
        loop {
            self.claims_named += 1;
            let name = claims::name(pool, view.config().seed, self.claims_named);
            if !view.cluster().claims().contains_key(&name) && !view.cluster().nodes().contains_key(&name) {
                return MachineId(name);
            }
        }
    }

    /// Names a launch that a step will make, so that room can be booked on it.
    pub fn plan_launch(&mut self, view: &View, launch: &Launch) -> MachineId {
        let id = self.name_claim(view, &launch.pool);
        self.planned.insert(id.clone(), Launch { name: id.0.clone(), ..launch.clone() });
        id
    }

    pub fn drop_planned_launches(&mut self) {
        self.planned.clear();
    }

    /// Has the claim created. `reason` is Karpenter's label for its purpose.
    pub fn order(&mut self, out: &mut Outbox, claim: Claim, reason: &'static str) {
        let id = MachineId::of(&claim);
        out.count(Fact::ClaimCreated { pool: PoolName::among(&claim.labels).unwrap_or_default().0, reason });
        self.planned.remove(&id);
        self.note_change(&id);
        self.orders.insert(id, Arc::new(claim));
    }

    /// Keeps the order from being created, or lets it be.
    pub fn withhold(&mut self, id: &MachineId, is_withheld: bool) {
        let _ = if is_withheld { self.withheld.insert(id.clone()) } else { self.withheld.remove(id) };
        self.touch(id);
    }

    pub fn cancel_order(&mut self, id: &MachineId) {
        self.orders.remove(id);
        self.note_change(id);
    }

    /// A step will remove the machine, so new pods are to avoid it.
    pub fn mark_leaving_soon(&mut self, id: &MachineId) {
        self.sources.insert(id.clone(), None);
        self.touch(id);
    }

    /// The machine is to have the drain's taint.
    pub fn mark_draining(&mut self, id: &MachineId, reason: DisruptionReason) {
        self.sources.insert(id.clone(), Some(reason));
        self.budgets.get_mut().clear();
        self.touch(id);
    }

    pub fn mark_relieving(&mut self, id: &MachineId) {
        self.relieving.insert(id.clone());
        self.budgets.get_mut().clear();
    }

    /// The machine's step has ended. `is_tainting` if the taint has been asked for, and not seen.
    pub fn unmark(&mut self, id: &MachineId, is_tainting: bool, now: Timestamp) {
        self.sources.remove(id);
        let is_tainting = !self.relieving.remove(id) && is_tainting;
        self.unseen_taints.extend(is_tainting.then(|| (id.clone(), now + TAINT_LAG)));
        self.budgets.get_mut().clear();
        self.touch(id);
    }

    pub fn expire_unseen_taints(&mut self, out: &mut Outbox, now: Timestamp) {
        if self.unseen_taints.extract_if(.., |_, until| out.poll(now, *until)).count() > 0 {
            self.budgets.get_mut().clear();
        }
    }

    pub fn pin(&mut self, id: &MachineId, effect: Option<Effect>) {
        let before = self.pins.remove(id);
        self.pins.extend(effect.map(|effect| (id.clone(), effect)));
        if before != effect {
            self.touch(id);
        }
    }

    pub fn set_surplus(&mut self, surplus: BTreeSet<MachineId>) {
        self.surplus.symmetric_difference(&surplus).for_each(|id| self.agenda.add(id));
        self.surplus = surplus;
    }

    pub fn withhold_hints(&mut self, view: &View, withholds: bool) {
        if std::mem::replace(&mut self.withholds_hints, withholds) != withholds {
            self.touch_claims(view);
        }
    }

    /// Something besides a machine has changed that may bear on who uses the budgets.
    pub fn recount_budgets(&mut self) {
        self.budgets.get_mut().clear();
    }

    pub fn hold(&mut self, id: &MachineId) {
        self.held.insert(id.clone());
    }

    /// Lets any pod onto the machine. Returns whether it was held.
    pub fn open(&mut self, id: &MachineId) -> bool {
        let was_held = self.held.remove(id);
        if was_held {
            self.touch(id);
        }
        was_held
    }

    /// Has the machine labelled and rid of the taint for surplus, so that pods can be aimed at it.
    pub fn make_target(&mut self, view: &View, id: &MachineId) {
        if self.surplus.remove(id) {
            self.touch(id);
        }
        if self.is_alive(view, id) && self.targets.insert(id.clone()) {
            self.touch(id);
        }
    }

    /// Has the machine deleted. `reason` is Karpenter's label for the cause.
    pub fn delete(&mut self, view: &View, out: &mut Outbox, id: &MachineId, reason: &'static str) -> &mut Deletion {
        if !self.is_leaving(view, id) && view.claim(id).is_some() {
            out.count(Fact::ClaimDisrupted { claim: id.0.clone(), reason });
        }
        self.note_change(id);
        self.deletions.entry(id.clone()).or_default()
    }

    /// Asks the API server whether a lagging watch hides any of the machine's pods. Returns whether it has just said
    /// no.
    pub fn confirm_pods(&mut self, view: &View, out: &mut Outbox, id: &MachineId) -> bool {
        match self.listings.get(id) {
            Some(None) => false,
            Some(Some((at, outcome))) if view.now() < *at + LISTING_LASTS => {
                self.agenda.add_at(id, *at + LISTING_LASTS);
                let is_known = |uid: &Uid| view.pods_on(id).any(|pod| pod.uid == *uid);
                matches!(outcome, Outcome::Done(uids) if uids.iter().all(is_known))
            }
            _ => {
                self.listings.insert(id.clone(), None);
                out.send(Purpose::ListPods(id.clone()), Action::ListPods(view.name_of(id)));
                false
            }
        }
    }

    pub fn finish_listing(&mut self, id: &MachineId, outcome: Outcome<Vec<Uid>>, now: Timestamp) {
        self.listings.insert(id.clone(), Some((now, outcome)));
        self.touch(id);
    }

    /// Has the lifecycle look at the machine.
    pub fn touch(&mut self, id: &MachineId) {
        self.agenda.add(id);
    }

    pub fn touch_at(&mut self, id: &MachineId, at: Timestamp) {
        self.agenda.add_at(id, at);
    }

    pub fn touch_claims(&mut self, view: &View) {
        let ids = view.cluster().claims().values().chain(self.orders.values());
        ids.for_each(|claim| self.agenda.add(&MachineId::of(claim)));
    }

    /// Has the lifecycle look at the machine at `at`, unless that has come. Returns whether it has.
    pub fn poll(&mut self, id: &MachineId, now: Timestamp, at: Timestamp) -> bool {
        if now < at {
            self.touch_at(id, at);
        }
        now >= at
    }

    /// Takes the next machine that the lifecycle is to look at.
    pub fn next_due(&mut self, out: &mut Outbox, now: Timestamp) -> Option<MachineId> {
        self.agenda.next(out, now)
    }

    /// Grows whenever a machine is ordered, changes or is to be deleted.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn planned(&self, id: &MachineId) -> Option<&Launch> {
        self.planned.get(id)
    }

    pub fn ordered(&self, id: &MachineId) -> Option<&Arc<Claim>> {
        self.orders.get(id)
    }

    pub fn is_withheld(&self, id: &MachineId) -> bool {
        self.withheld.contains(id)
    }

    /// The machine's claim, or the one that is ordered for it.
    pub fn claim<'a>(&'a self, view: &'a View, id: &MachineId) -> Option<&'a Arc<Claim>> {
        view.claim(id).or_else(|| self.ordered(id))
    }

    /// All claims, with those that are ordered.
    pub fn claims<'a>(&'a self, view: &'a View) -> impl Iterator<Item = &'a Arc<Claim>> {
        view.cluster().claims().values().chain(self.orders.values())
    }

    pub fn claims_of<'a>(&'a self, view: &'a View, pool: &PoolName) -> impl Iterator<Item = &'a Arc<Claim>> {
        self.claims(view).filter(|claim| pool.owns(&claim.labels))
    }

    pub fn is_source(&self, id: &MachineId) -> bool {
        self.sources.contains_key(id)
    }

    /// Why a step drains the machine, from its taint on.
    pub fn drain_reason(&self, id: &MachineId) -> Option<DisruptionReason> {
        *self.sources.get(id)?
    }

    pub fn is_draining(&self, id: &MachineId) -> bool {
        self.drain_reason(id).is_some()
    }

    pub fn pin_of(&self, id: &MachineId) -> Option<Effect> {
        self.pins.get(id).copied()
    }

    pub fn is_surplus(&self, id: &MachineId) -> bool {
        self.surplus.contains(id)
    }

    pub fn withholds_hints(&self) -> bool {
        self.withholds_hints
    }

    pub fn is_held(&self, id: &MachineId) -> bool {
        self.held.contains(id)
    }

    pub fn is_target(&self, id: &MachineId) -> bool {
        self.targets.contains(id)
    }

    pub fn deletion(&self, id: &MachineId) -> Option<Deletion> {
        self.deletions.get(id).copied()
    }

    /// Whether the machine is being deleted, or is about to be.
    pub fn is_leaving(&self, view: &View, id: &MachineId) -> bool {
        self.deletions.contains_key(id) || view.is_deleted(id)
    }

    /// Whether the machine is there, or on its way, to stay.
    pub fn is_alive(&self, view: &View, id: &MachineId) -> bool {
        let is_starting = self.claim(view, id).is_some_and(|claim| !claim.is("Registered"));
        (is_starting || view.node(id).is_some()) && !self.is_leaving(view, id)
    }

    /// Whether a destination is neither there to stay nor yet to be launched.
    pub fn is_lost(&self, view: &View, id: &MachineId) -> bool {
        !self.is_alive(view, id) && !self.planned.contains_key(id)
    }

    /// On top of the model's count come the taints and deletions that are under way, and nodes that still exist while
    /// their instance stops.
    pub fn budget_use(&self, view: &View, pool: &PoolName) -> BudgetUse {
        self.budget_users(view, pool).0
    }

    pub fn karpenters_share(&self, view: &View, pool: &PoolName) -> Share {
        self.budget_users(view, pool).1
    }

    fn budget_users(&self, view: &View, pool: &PoolName) -> (BudgetUse, Share) {
        *self.budgets.borrow_mut().entry(pool.clone()).or_insert_with(|| {
            let mut nodes = BudgetUse::default();
            for node in view.nodes_of(pool) {
                let Some(machine) = view.cluster().machine(&node.name) else { continue };
                let (id, before) = (view.id_of_node(node), nodes);
                nodes.count(&machine);
                let is_disturbed =
                    self.is_draining(&id) || self.relieving.contains(&id) || self.unseen_taints.contains_key(&id);
                if machine.is_initialized() && (is_disturbed || self.is_leaving(view, &id)) {
                    (nodes.used, nodes.unready) = (before.used + 1, before.unready);
                }
            }
            (nodes, Share::of(view, pool, |id| self.is_draining(id) || self.deletions.contains_key(id)))
        })
    }

    /// Why the last of the launches cannot be made now, after the others. Plans leave the `replaced` machines out of
    /// the limits. Karpenter does not, and would launch nothing for pending pods while a pool is over them.
    pub fn launch_obstacle(
        &self,
        view: &View,
        market: &Market,
        launches: &[Launch],
        replaced: &BTreeSet<&MachineId>,
    ) -> Option<String> {
        let template = |launch: &Launch| launch.template(&launch.choice, view.cluster(), market.catalog());
        let launch = launches.last()?;
        let offered = template(launch).filter(|template| market.launches().can_launch(view, template.pool));
        let Some(NodeTemplate { pool, .. }) = offered else {
            return Some(format!("NodePool {} no longer offers {}", launch.pool, launch.choice.instance_type));
        };
        // If the pool's nodes turn out to publish nothing, only one launch is wasted.
        for driver in market.devices().unproven(launch) {
            let is_trial = |claim: &&Arc<Claim>| {
                !claim.is("Initialized")
                    && self.is_alive(view, &MachineId::of(claim))
                    && claim.requested_drivers().any(|it| *it == **driver)
            };
            if let Some(trial) = self.claims_of(view, &PoolName::of(pool)).find(is_trial) {
                return Some(format!("{} has yet to show that {driver} publishes devices in this pool", trial.name));
            }
        }
        if pool.limits.is_empty() {
            return None;
        }
        let mut usage = Resources::default();
        for claim in self.claims_of(view, &PoolName::of(pool)) {
            let id = MachineId::of(claim);
            let expected = || Some(market.expected_node(view, claim)?.instance_type.capacity.clone());
            let capacity = view.machine(&id).map(|machine| machine.capacity).or_else(expected);
            let is_replaced = replaced.contains(&id) && !view.config().beside_karpenter;
            if let Some(capacity) = capacity.filter(|_| !self.is_leaving(view, &id) && !is_replaced) {
                usage += &NodePool::usage_of(&capacity);
            }
        }
        for template in launches.iter().filter(|other| other.pool == pool.name).filter_map(template) {
            usage += &NodePool::usage_of(&template.instance_type.capacity);
        }
        pool.exceeded_limit(&usage).map(|limit| format!("NodePool {} would exceed its limit on {limit}", pool.name))
    }

    fn note_change(&mut self, id: &MachineId) {
        self.revision += 1;
        self.budgets.get_mut().clear();
        self.touch(id);
    }
}

/// The taint that only the pods planned for this new machine get to tolerate.
pub(crate) fn awaiting_taint(id: &MachineId) -> Taint {
    Taint { value: id.0.clone(), ..Taint::new(keys::AWAITING_PODS, Effect::NoSchedule) }
}

/// The node's value of the steering label.
pub(crate) fn target_value(id: &MachineId, node: &Node) -> Name {
    if id.0.len() <= LONGEST_LABEL_VALUE { id.0.clone() } else { Name::from(&*node.uid) }
}
