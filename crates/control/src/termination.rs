//! The end of a deleted machine, in Karpenter's order: taint, drain, detach, terminate, release.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Claim, Key, Kind, Name, Node, Phase, Pod, SignedDuration, Taint, Timestamp};

use crate::machines::{claim_target, edit_claim, edit_node, has_finalizer, node_target};
use crate::outbox::{Errand, about, back_off};
use crate::{Action, ClaimEdit, Controller, NodeEdit, Outcome, Target};

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Lets pods that were bound just before the taint show up.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);
/// A pod this far past its deletion time has no kubelet left to stop it.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);
const POLL: SignedDuration = SignedDuration::from_secs(5);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Progress {
    since: Timestamp,
    /// Failures so far, and when to try next.
    evictions: BTreeMap<Key, (u32, Timestamp)>,
    instance_gone: bool,
}

impl Controller {
    /// The next write for a machine whose node or claim has been deleted.
    pub(crate) fn terminate(&mut self, id: &Name, claim: Option<&Arc<Claim>>, node: Option<&Node>) -> Option<Action> {
        if let Some(claim) = claim.filter(|claim| claim.deleted_at.is_none()) {
            return Some(Action::DeleteClaim(claim_target(claim)));
        }
        let node = node.filter(|node| has_finalizer(&node.finalizers) || claim.is_some_and(|c| c.is("Registered")));
        let is_inhabited = |node: &Node| self.cluster.pods_on(&node.name).any(|pod| pod.needs_home());
        if node.is_some_and(is_inhabited) && self.machines.memo(id).termination.is_none() {
            self.provisioning.open_batch(self.now);
        }
        let instance_gone = self.progress(id).instance_gone;
        if let Some(node) = node.filter(|_| !claim.is_some_and(|claim| claim.is("InstanceTerminating"))) {
            let mut edit = self.marks(id, node, true);
            if node.labels.get(EXCLUDE_FROM_LOAD_BALANCERS).is_none() {
                edit.labels.insert(EXCLUDE_FROM_LOAD_BALANCERS, "karpenter");
            }
            if let Some(action) = edit_node(node, edit) {
                return Some(action);
            }
            // Without the finalizer, deleting the Node would take its pods with it.
            if node.deleted_at.is_none() {
                let hold =
                    NodeEdit { finalizer: (!has_finalizer(&node.finalizers)).then_some(true), ..Default::default() };
                return edit_node(node, hold).or(Some(Action::DeleteNode(node_target(node))));
            }
            if let Some((condition, reason)) = self.drain(id, node) {
                let claim = claim.filter(|claim| !claim.conditions.contains_key(condition))?;
                let conditions = vec![self.condition(condition, None, reason)];
                return edit_claim(claim, ClaimEdit { conditions, ..ClaimEdit::default() });
            }
            let until = self.progress(id).since + SHORTEST_DRAIN;
            if self.now < until {
                self.machines.touch_at(id, until);
                return None;
            }
            if let Some(claim) = claim {
                let conditions = ["Drained", "VolumesDetached", "InstanceTerminating"].map(|kind| self.achieved(kind));
                return edit_claim(claim, ClaimEdit { conditions: conditions.into(), ..ClaimEdit::default() });
            }
        }
        if let Some(claim) = claim.filter(|_| !instance_gone) {
            return Some(Action::Terminate(claim.clone()));
        }
        if let Some(node) = node.filter(|node| has_finalizer(&node.finalizers)) {
            return edit_node(node, NodeEdit { finalizer: Some(false), ..NodeEdit::default() });
        }
        let claim = claim.filter(|claim| has_finalizer(&claim.finalizers))?;
        edit_claim(claim, ClaimEdit { finalizer: Some(false), ..ClaimEdit::default() })
    }

    /// Evicts the current wave. Returns the condition that is not met yet, and why.
    fn drain(&mut self, id: &Name, node: &Node) -> Option<(&'static str, &'static str)> {
        let now = self.now;
        let awaited: Vec<Arc<Pod>> = self.cluster.pods_on(&node.name).filter(|p| is_awaited(p, now)).cloned().collect();
        let wave = |pod: &Pod| (pod.shape.critical, pod.is_owned_by("DaemonSet"));
        let first = awaited.iter().map(|pod| wave(pod)).min();
        for pod in awaited.iter().filter(|pod| Some(wave(pod)) == first && pod.is_active() && !pod.is_protected(now)) {
            let (_, next) = self.progress(id).evictions.entry(pod.key.clone()).or_default();
            if *next <= now {
                *next = Timestamp::MAX;
                let target = Target::new(pod.key.clone(), &pod.uid);
                self.out.send(Errand::Drain(id.clone(), pod.key.clone()), Action::Evict(target));
            }
        }
        let unmet = match first {
            Some(_) => ("Drained", "Draining"),
            None if self.has_attached_volumes(node) => ("VolumesDetached", "AwaitingVolumeDetachment"),
            None => return None,
        };
        // On a grid, so that many wake-ups share one timer.
        let next_poll = (now.as_second() / POLL.as_secs() + 1) * POLL.as_secs();
        self.machines.touch_at(id, Timestamp::from_second(next_poll).unwrap_or(Timestamp::MAX));
        Some(unmet)
    }

    /// The volumes of pods that a drain leaves in place never detach.
    fn has_attached_volumes(&self, node: &Node) -> bool {
        let volume_of = |pod: &Pod, claim: &Name| {
            self.cluster.volume_claims.get(&Key::new(pod.key.namespace.clone(), claim.clone()))?.volume.clone()
        };
        let staying = self.cluster.pods_on(&node.name).filter(|pod| pod.phase != Phase::Finished);
        let kept: Vec<Name> =
            staying.flat_map(|pod| pod.volume_claims.iter().filter_map(|claim| volume_of(pod, claim))).collect();
        let attached = self.cluster.volume_attachments.values().filter(|attachment| attachment.node == node.name);
        attached.filter_map(|attachment| attachment.volume.as_ref()).any(|volume| !kept.contains(volume))
    }

    pub(crate) fn finish_drain_eviction(&mut self, id: &Name, pod: Key, outcome: &Outcome) {
        let (now, fault) = (self.now, outcome.fault());
        let (failures, next) = self.progress(id).evictions.entry(pod.clone()).or_default();
        *failures += u32::from(fault.is_some());
        // After a success the watch needs a moment to show it. A namesake that comes later is evicted in its turn.
        *next = now + fault.map_or(LONGEST_RETRY, |_| back_off(FIRST_RETRY, *failures, LONGEST_RETRY));
        let (is_first, next) = (*failures == 1, *next);
        self.machines.touch_at(id, next);
        if let Some(why) = fault.filter(|_| is_first) {
            self.out.warn("FailedDraining", Some((Kind::Pod, pod)), format!("it holds up the deletion of {id}: {why}"));
        }
    }

    pub(crate) fn finish_terminate(&mut self, id: &Name, outcome: Outcome) {
        self.machines.memo(id).writing = None;
        self.machines.touch(id);
        match (outcome.fault(), &outcome) {
            (Some(why), _) => self.retry_later(id, why),
            (None, Outcome::Gone) => {
                self.progress(id).instance_gone = true;
                self.out.info("Terminated", about(Kind::Claim, id), "its instance is gone".to_owned());
            }
            (None, _) => self.machines.memo(id).not_before = self.now + POLL,
        }
    }

    fn progress(&mut self, id: &Name) -> &mut Progress {
        let fresh = Progress { since: self.now, evictions: BTreeMap::new(), instance_gone: false };
        self.machines.memo(id).termination.get_or_insert(fresh)
    }
}

/// Whether a drain waits for the pod to go.
pub(crate) fn is_awaited(pod: &Pod, now: Timestamp) -> bool {
    pod.phase != Phase::Finished
        && !pod.is_owned_by("Node")
        && !pod.shape.placement.tolerates(&Taint::disrupted())
        && pod.deleted_at.is_none_or(|at| at.duration_until(now) <= STUCK_AFTER)
}
