//! A Karpenter that runs beside Tenon. It launches, replaces and terminates nodes, and consolidates none.
//!
//! Its packing is the planner's. All else follows Karpenter's own rules, which know nothing of Tenon.

mod claims;
mod provisioning;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    BudgetUse, DisruptionReason, Effect, Machine, Name, Node, NodePool, Object, SignedDuration, Stamp, Taint, Timestamp,
};

use super::World;
use super::agenda::Task;

const PASS: SignedDuration = SignedDuration::from_secs(1);
const DISRUPTION_PASS: SignedDuration = SignedDuration::from_secs(10);
const HASH_VERSION: &str = "v3";

#[derive(Default)]
pub struct Karpenter {
    /// When its next pass is.
    due: Option<Timestamp>,
    next_disruption: Timestamp,
    next_provisioning: Timestamp,
    /// The drifted claims that it is replacing, each with its replacements.
    commands: BTreeMap<Name, Vec<Name>>,
}

impl World {
    /// It has run for a while, so its pools and claims have their hashes.
    pub(super) fn start_karpenter(&mut self) {
        if self.options.tenon.beside_karpenter {
            self.stamp_pools();
            self.tend_claims();
        }
    }

    /// Something has changed that Karpenter watches.
    pub(super) fn wake_karpenter(&mut self, after: SignedDuration) {
        let at = self.now.checked_add(after.max(PASS)).unwrap_or(Timestamp::MAX);
        if self.options.tenon.beside_karpenter && self.karpenter.due.is_none_or(|due| at < due) {
            self.karpenter.due = Some(at);
            self.agenda.push(at, Task::RunKarpenter);
        }
    }

    pub(super) fn run_karpenter(&mut self) {
        if self.karpenter.due.take_if(|due| *due <= self.now).is_none() {
            return;
        }
        self.stamp_pools();
        self.tend_claims();
        // One claim without an instance stops everything else.
        if self.cluster.claims().values().any(|claim| claim.provider_id.is_none() && claim.deleted_at.is_none()) {
            return self.wake_karpenter(PASS);
        }
        self.provision();
        let is_needed = self.cluster.claims().values().any(|claim| claim.is("Drifted"))
            || self.cluster.nodes().values().any(|node| node.taints.contains(&Taint::disrupted()));
        if is_needed && self.karpenter.next_disruption <= self.now {
            self.karpenter.next_disruption = self.now + DISRUPTION_PASS;
            self.replace_drifted();
        }
        if is_needed {
            self.wake_karpenter(self.now.duration_until(self.karpenter.next_disruption));
        }
    }

    fn stamp_pools(&mut self) {
        for pool in self.cluster.pools.values().cloned().collect::<Vec<_>>() {
            let stamp = Some(Stamp { version: HASH_VERSION.into(), ..pool.fresh_stamp() });
            if pool.stamp != stamp {
                self.store(Object::Pool(Arc::new(NodePool { stamp, ..NodePool::clone(&pool) })));
            }
        }
    }

    fn replace_drifted(&mut self) {
        for (old, replacements) in std::mem::take(&mut self.karpenter.commands) {
            let claims =
                replacements.iter().map(|name| self.cluster.claims().get(name).filter(|it| it.deleted_at.is_none()));
            match claims.map(|claim| Some(claim?.is("Initialized"))).collect::<Option<Vec<bool>>>() {
                Some(ready) if ready.contains(&false) => drop(self.karpenter.commands.insert(old, replacements)),
                Some(_) => self.delete_claim(&old),
                None => {}
            }
        }
        // Its taint comes off every node that is not its own business, whoever set it.
        let machines = self.cluster.machines();
        let strays = machines.iter().filter(|it| it.is_disrupted() && !it.is_deleting() && !self.is_commanded(it));
        for name in strays.map(|machine| machine.name.clone()).collect::<Vec<_>>() {
            self.set_disrupted(&name, false);
        }
        let machines = self.cluster.machines();
        let next = machines.iter().find(|machine| self.may_replace(machine, &machines));
        let Some((node, claim)) = next.and_then(|it| Some((it.name.clone(), it.claim?.name.clone()))) else { return };
        if let Some(replacements) = self.launch_for(Some(&claim)) {
            self.set_disrupted(&node, true);
            self.karpenter.commands.insert(claim, replacements);
        }
    }

    fn may_replace(&self, machine: &Machine, all: &[Machine]) -> bool {
        let (Some(claim), Some(node), Some(pool)) = (machine.claim, machine.node, machine.pool) else { return false };
        let is_blocked = || {
            machine.pods.iter().any(|pod| pod.delays_termination(self.now) || self.budget_refusal(pod).is_some())
                && claim.termination_grace_period.is_none()
        };
        // Tenon's drains count for nothing here.
        let has_budget = || {
            let own = || all.iter().filter(|it| it.is_initialized() && it.pool.is_some_and(|it| it.name == pool.name));
            let used = own().filter(|it| !it.is_ready() || it.is_deleting() || self.is_commanded(it)).count() as u32;
            pool.allowed_disruptions(
                DisruptionReason::Drifted,
                BudgetUse { total: own().count() as u32, used, unready: 0 },
                self.now,
            ) > 0
        };
        (claim.is("Drifted") && machine.is_initialized() && !machine.is_deleting() && !self.is_commanded(machine))
            && !(node.do_not_disrupt || node.holds_off_karpenter || is_blocked())
            && has_budget()
    }

    fn is_commanded(&self, machine: &Machine) -> bool {
        machine.claim.is_some_and(|claim| self.karpenter.commands.contains_key(&claim.name))
    }

    fn set_disrupted(&mut self, node: &Name, is_disrupted: bool) {
        self.update_node(node, |node| {
            node.taints.retain(|taint| *taint != Taint::disrupted());
            node.taints.extend(is_disrupted.then(Taint::disrupted));
        });
    }

    /// Stores the node if the change is one.
    fn update_node(&mut self, name: &Name, change: impl FnOnce(&mut Node)) {
        let Some(old) = self.cluster.nodes().get(name) else { return };
        let mut node = Node::clone(old);
        change(&mut node);
        if node != **old {
            self.store_unless(node.deleted_at.is_some() && node.finalizers.is_empty(), Object::Node(Arc::new(node)));
        }
    }
}

/// What Karpenter makes of another's taint: a soft one keeps pods off as a hard one does.
fn as_karpenter_sees(taint: &Taint) -> Taint {
    let key = taint.key.replace("tenon.sh/", "other.example/").into();
    Taint { key, effect: if taint.is_hard() { taint.effect } else { Effect::NoSchedule }, ..taint.clone() }
}
