//! A machine whose life Karpenter runs. Tenon follows the start of a claim that it made, and deletes what it drained.

use std::sync::Arc;

use tenon_model::{Claim, Node};

use super::edits::edit_node;
use super::marks::Marks;
use super::{Finding, Peers};
use crate::fleet::claims::LAUNCH_TIMEOUT;
use crate::ids::{MachineId, PoolName};
use crate::view::karpenter::is_tenons;
use crate::{Action, Target};

/// The reason of every condition that Karpenter has not judged yet.
const UNJUDGED: &str = "AwaitingReconciliation";

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// A claim of Tenon's as it was last seen, until its node is initialized.
    starting: Option<Arc<Claim>>,
    is_launched: bool,
    is_initialized: bool,
}

impl Progress {
    pub fn follow(&mut self, peers: &mut Peers, claim: &Arc<Claim>, node: Option<&Node>) -> Option<Finding> {
        let (view, id) = (peers.view, &MachineId::of(claim));
        if claim.deleted_at.is_some() {
            self.end(peers, id);
            return None;
        }
        let is_news = claim.provider_id.is_some() && !std::mem::replace(&mut self.is_launched, true);
        if let Some(asked) = self.starting.as_ref().filter(|_| is_news) {
            peers.market.note_choice(view, asked, &claim.labels);
        }
        if let Some(node) =
            node.filter(|_| claim.is("Initialized") && !std::mem::replace(&mut self.is_initialized, true))
        {
            peers.market.learn_from(view, peers.out, claim, node);
            let pool = self.starting.as_ref().and(PoolName::among(&claim.labels));
            pool.into_iter().for_each(|pool| peers.market.launches_mut().count(pool, true));
        }
        self.starting = (is_tenons(claim) && !self.is_initialized).then(|| claim.clone());
        if let Some(why) = self.starting.as_ref().and_then(|claim| launch_fault(peers, claim)) {
            self.give_up(peers, &why);
            peers.fleet.delete(view, peers.out, id, "launch_failed");
        }
        let is_for_pods = || view.cluster().unbound_pods().any(|pod| view.is_unschedulable(pod));
        (is_news && !self.is_initialized && !is_tenons(claim) && is_for_pods()).then_some(Finding::Provisioned)
    }

    /// The claim is being deleted, or is gone. Karpenter does that to one that finds no capacity or gets no node.
    pub fn end(&mut self, peers: &mut Peers, id: &MachineId) {
        if peers.fleet.deletion(id).is_none() {
            self.give_up(peers, "it was deleted before its node was ready");
        }
    }

    /// Otherwise the next plan would ask for the same again.
    fn give_up(&mut self, Peers { view, out, market, pending, .. }: &mut Peers, why: &str) {
        let Some(claim) = self.starting.take() else { return };
        out.warn("ClaimFailed", MachineId::of(&claim).subject(), why);
        if claim.provider_id.is_some() {
            market.note_failed_start(view, pending, &claim);
        } else if !market.note_stock_out(view, &claim) || !claim.conditions.contains_key("Launched") {
            let pool = PoolName::among(&claim.labels).unwrap_or_default();
            market.launches_mut().back_off(out, &pool, why, view.now());
        }
    }
}

pub(super) fn next_write(peers: &mut Peers, marks: &mut Marks, id: &MachineId) -> Option<Action> {
    let view = peers.view;
    match view.claim(id).filter(|_| peers.fleet.deletion(id).is_some()) {
        _ if view.is_deleted(id) => None,
        Some(claim) => Some(Action::DeleteClaim(Target::claim(claim))),
        None => view.node(id).and_then(|node| edit_node(node, marks.edit(peers, id, node, true))),
    }
}

/// While one claim lacks its instance, Karpenter provisions for no pod. So Tenon's get no second try.
fn launch_fault(peers: &mut Peers, claim: &Claim) -> Option<String> {
    if claim.provider_id.is_some() {
        return None;
    }
    let judged = claim.conditions.get("Launched").filter(|it| it.status != Some(true) && *it.reason != *UNJUDGED);
    let reported = judged.map(|it| format!("Karpenter could not launch it: {}: {}", it.reason, it.message));
    let is_late = claim.created_at.is_some_and(|at| peers.poll(&MachineId::of(claim), at + LAUNCH_TIMEOUT));
    reported.or_else(|| is_late.then(|| "Karpenter did not launch it within 5 minutes".to_owned()))
}
