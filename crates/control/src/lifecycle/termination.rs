//! The end of a deleted machine, in Karpenter's order: taint, drain, detach, terminate, release.

use tenon_model::{Claim, Key, Labels, Name, Node, Phase, Pod, SignedDuration, Timestamp, keys};

use super::Peers;
use super::edits::{achieved, condition, edit_claim, edit_node, has_finalizer, set_conditions};
use super::evacuation::{Evacuation, POLL};
use super::marks::Marks;
use crate::ids::{MachineId, about_node};
use crate::outbox::Outbox;
use crate::view::View;
use crate::{Action, ClaimEdit, NodeEdit, Target};

/// A drain lasts this long at least, so that pods which were bound just before the taint show up.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug)]
pub(super) struct Termination {
    since: Timestamp,
    evacuation: Evacuation,
    is_instance_gone: bool,
}

impl Termination {
    /// The machine's pods get room elsewhere from the next provisioning plan.
    pub fn begin(Peers { view, pending, .. }: &mut Peers, id: &MachineId) -> Self {
        if own_node(view, id).is_some_and(|node| view.is_inhabited(&node.name)) {
            pending.open_batch(view.now());
        }
        Self { since: view.now(), evacuation: Evacuation::default(), is_instance_gone: false }
    }

    pub fn next_write(&mut self, peers: &mut Peers, marks: &mut Marks, id: &MachineId) -> Option<Action> {
        let (claim, node) = (peers.view.claim(id), own_node(peers.view, id));
        if let Some(node) = node.filter(|_| !claim.is_some_and(|claim| claim.is("InstanceTerminating"))) {
            if let Some(action) = edit_node(node, marks.edit(peers, id, node, true)) {
                return Some(action);
            }
            // Without the finalizer, deleting the Node would take its pods with it.
            if node.deleted_at.is_none() {
                let hold =
                    NodeEdit { finalizer: (!has_finalizer(&node.finalizers)).then_some(true), ..Default::default() };
                return edit_node(node, hold).or(Some(Action::DeleteNode(Target::node(node))));
            }
            let (view, deadline) = (peers.view, claim.and_then(|claim| claim.deadline()));
            // Without an instance no pod runs, and no kubelet is left to stop one.
            if !peers.fleet.deletion(id).is_some_and(|deletion| deletion.is_lost) {
                if let Some((kind, reason)) = self.drain(peers, id, node, deadline) {
                    let claim = claim.filter(|claim| !claim.conditions.contains_key(kind))?;
                    if kind == "VolumesDetached" {
                        peers.out.info(reason, about_node(&node.name), "its volumes are still attached");
                    }
                    return set_conditions(claim, [condition(view, kind, None, reason, "")]);
                }
                if !peers.poll(id, self.since + SHORTEST_DRAIN) || !peers.fleet.confirm_pods(view, peers.out, id) {
                    return None;
                }
            }
            if let Some(claim) = claim {
                let mut conditions = ["Drained", "VolumesDetached", "InstanceTerminating"].map(|it| achieved(view, it));
                if deadline.is_some() && has_attached_volumes(view, node) {
                    conditions[1] =
                        condition(view, "VolumesDetached", Some(false), "TerminationGracePeriodElapsed", "");
                }
                return set_conditions(claim, conditions);
            }
        }
        if let Some(claim) = claim.filter(|_| !self.is_instance_gone) {
            return Some(Action::Terminate(claim.clone()));
        }
        if let Some(node) = node.filter(|node| has_finalizer(&node.finalizers)) {
            return edit_node(node, NodeEdit { finalizer: Some(false), ..NodeEdit::default() });
        }
        let claim = claim.filter(|claim| has_finalizer(&claim.finalizers))?;
        edit_claim(claim, ClaimEdit { finalizer: Some(false), ..ClaimEdit::default() })
    }

    pub fn note_instance_gone(&mut self, out: &mut Outbox, id: &MachineId) {
        self.is_instance_gone = true;
        out.info("Terminated", id.subject(), "its instance is gone");
    }

    pub fn evacuation(&mut self) -> &mut Evacuation {
        &mut self.evacuation
    }

    /// Evicts the pods whose turn it is. Returns the condition that is not met yet, and why.
    fn drain(
        &mut self,
        peers: &mut Peers,
        id: &MachineId,
        node: &Node,
        deadline: Option<Timestamp>,
    ) -> Option<(&'static str, &'static str)> {
        let now = peers.view.now();
        let unmet = if self.evacuation.evict(peers, id, node, deadline) {
            ("Drained", "Draining")
        } else if deadline.is_none_or(|deadline| now < deadline) && has_attached_volumes(peers.view, node) {
            ("VolumesDetached", "AwaitingVolumeDetachment")
        } else {
            return None;
        };
        // Polls lie on a grid, so that many share one wake-up.
        let next_poll = (now.as_second() / POLL.as_secs() + 1) * POLL.as_secs();
        peers.fleet.touch_at(id, Timestamp::from_second(next_poll).unwrap_or(Timestamp::MAX));
        Some(unmet)
    }
}

/// The write that must come before a machine's termination begins: its claim's deletion, and then its deadline.
pub(super) fn prepare(peers: &mut Peers, claim: &Claim) -> Option<Action> {
    if claim.deleted_at.is_none() {
        Some(Action::DeleteClaim(Target::claim(claim)))
    } else {
        set_deadline(peers, claim)
    }
}

/// Writes when the claim's pods must be gone, unless an earlier time stands there.
pub(super) fn set_deadline(Peers { view, out, fleet, .. }: &mut Peers, claim: &Claim) -> Option<Action> {
    let (id, now) = (MachineId::of(claim), view.now());
    let by_grace = || claim.deleted_at?.checked_add(claim.termination_grace_period?).ok();
    let deadline = match (fleet.deletion(&id).is_some_and(|deletion| deletion.is_urgent), claim.deadline()) {
        (true, known) if known.is_none_or(|known| known > now) => now,
        (_, None) => by_grace().into_iter().chain(super::health::drain_deadline(view, claim)).min()?,
        _ => return None,
    };
    let written = Timestamp::from_second(deadline.as_second()).ok()?.to_string();
    let message = format!("its pods are deleted by {written}, whatever protects them");
    out.warn("TerminationGracePeriodExpiring", id.subject(), message);
    let annotations = Labels::from_iter([(keys::TERMINATION_DEADLINE, written)]);
    edit_claim(claim, ClaimEdit { annotations, ..ClaimEdit::default() })
}

/// The machine's node, unless that never became Tenon's to drain.
fn own_node<'a>(view: &'a View, id: &MachineId) -> Option<&'a Node> {
    let is_registered = view.claim(id).is_some_and(|claim| claim.is("Registered"));
    view.node(id).map(|node| &**node).filter(|node| has_finalizer(&node.finalizers) || is_registered)
}

/// The volumes of pods that a drain leaves in place never detach.
fn has_attached_volumes(view: &View, node: &Node) -> bool {
    let cluster = view.cluster();
    let volume_of = |pod: &Pod, claim: &Name| {
        cluster.volume_claims.get(&Key::new(pod.key.namespace.clone(), claim.clone()))?.volume.clone()
    };
    let staying = cluster.pods_on(&node.name).filter(|pod| pod.phase != Phase::Finished);
    let kept: Vec<Name> =
        staying.flat_map(|pod| pod.volume_claims.iter().filter_map(|claim| volume_of(pod, claim))).collect();
    let attached = cluster.volume_attachments.values().filter(|attachment| attachment.node == node.name);
    attached.filter_map(|attachment| attachment.volume.as_ref()).any(|volume| !kept.contains(volume))
}
