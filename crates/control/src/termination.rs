//! The end of a deleted machine, in Karpenter's order: taint, drain, detach, terminate, release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Claim, Key, Kind, Labels, Name, Node, Phase, Pod, SignedDuration, Taint, Timestamp, keys};

use crate::evacuation::Evacuation;
use crate::machines::{claim_target, edit_claim, edit_node, has_finalizer, node_target};
use crate::outbox::{Errand, about, back_off};
use crate::{Action, ClaimEdit, Controller, NodeEdit, Outcome, Target};

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Karpenter's value of that label. Any other is not a drain's.
const EXCLUDED_BY: &str = "karpenter";
/// Lets pods that were bound just before the taint show up.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);
/// A pod this far past its deletion time has no kubelet left to stop it.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// The default of `terminationGracePeriodSeconds`.
pub(crate) const USUAL_GRACE: SignedDuration = SignedDuration::from_secs(30);
/// With none, a StatefulSet could start the pod again while it still runs.
const SHORTEST_GRACE: SignedDuration = SignedDuration::from_secs(1);
const POLL: SignedDuration = SignedDuration::from_secs(5);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Progress {
    since: Timestamp,
    /// Failures so far, and when to try next.
    evictions: BTreeMap<Key, (u32, Timestamp)>,
    /// The UIDs of the pods that were deleted for the deadline.
    deleted: BTreeSet<Name>,
    pub evacuation: Evacuation,
    instance_gone: bool,
}

impl Controller {
    /// The next write for a machine whose node or claim has been deleted.
    pub(crate) fn terminate(&mut self, id: &Name, claim: Option<&Arc<Claim>>, node: Option<&Node>) -> Option<Action> {
        if let Some(claim) = claim.filter(|claim| claim.deleted_at.is_none()) {
            return Some(Action::DeleteClaim(claim_target(claim)));
        }
        if let Some(action) = claim.and_then(|claim| self.set_deadline(claim)) {
            return Some(action);
        }
        let deadline = claim.and_then(|claim| claim.deadline());
        let node = node.filter(|node| has_finalizer(&node.finalizers) || claim.is_some_and(|c| c.is("Registered")));
        let is_inhabited = |node: &Node| self.cluster.pods_on(&node.name).any(|pod| pod.needs_home());
        if node.is_some_and(is_inhabited) && self.machines.memo(id).termination.is_none() {
            self.provisioning.open_batch(self.now);
        }
        let instance_gone = self.progress(id).instance_gone;
        if let Some(node) = node.filter(|_| !claim.is_some_and(|claim| claim.is("InstanceTerminating"))) {
            if let Some(action) = edit_node(node, self.marks(id, node, true)) {
                return Some(action);
            }
            // Without the finalizer, deleting the Node would take its pods with it.
            if node.deleted_at.is_none() {
                let hold =
                    NodeEdit { finalizer: (!has_finalizer(&node.finalizers)).then_some(true), ..Default::default() };
                return edit_node(node, hold).or(Some(Action::DeleteNode(node_target(node))));
            }
            // Without an instance no pod runs, and no kubelet is left to stop one.
            if !self.machines.memo(id).is_lost {
                if let Some((condition, reason)) = self.drain(id, node, deadline) {
                    let claim = claim.filter(|claim| !claim.conditions.contains_key(condition))?;
                    if condition == "VolumesDetached" {
                        self.out.info(
                            reason,
                            about(Kind::Node, &node.name),
                            "its volumes are still attached".to_owned(),
                        );
                    }
                    let conditions = vec![self.condition(condition, None, reason)];
                    return edit_claim(claim, ClaimEdit { conditions, ..ClaimEdit::default() });
                }
                let (now, until) = (self.now, self.progress(id).since + SHORTEST_DRAIN);
                if !self.machines.is_due(id, now, until) || !self.knows_all_pods(id) {
                    return None;
                }
            }
            if let Some(claim) = claim {
                let mut conditions = ["Drained", "VolumesDetached", "InstanceTerminating"].map(|it| self.achieved(it));
                if deadline.is_some() && self.has_attached_volumes(node) {
                    conditions[1] = self.condition("VolumesDetached", Some(false), "TerminationGracePeriodElapsed");
                }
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

    /// Writes when the claim's pods must be gone, unless an earlier time stands there.
    pub(crate) fn set_deadline(&mut self, claim: &Claim) -> Option<Action> {
        let by_grace = || claim.deleted_at?.checked_add(claim.termination_grace_period?).ok();
        let deadline = match (self.machines.memo(&claim.name).is_urgent, claim.deadline()) {
            (true, known) if known.is_none_or(|known| known > self.now) => self.now,
            (_, None) => by_grace()?,
            _ => return None,
        };
        let written = Timestamp::from_second(deadline.as_second()).ok()?.to_string();
        let message = format!("its pods are deleted by {written}, whatever protects them");
        self.out.warn("TerminationGracePeriodExpiring", about(Kind::Claim, &claim.name), message);
        let annotations = Labels::from_iter([(keys::TERMINATION_DEADLINE, written)]);
        edit_claim(claim, ClaimEdit { annotations, ..ClaimEdit::default() })
    }

    /// Evicts the current wave. Returns the condition that is not met yet, and why.
    fn drain(&mut self, id: &Name, node: &Node, deadline: Option<Timestamp>) -> Option<(&'static str, &'static str)> {
        let now = self.now;
        let awaited = self.awaited_on(node);
        let wave = |pod: &Pod| (pod.shape.critical, pod.is_owned_by("DaemonSet"));
        let first = awaited.iter().map(|pod| wave(pod)).min();
        self.guide_groups(id, &awaited);
        for pod in &awaited {
            let target = Target::new(pod.key.clone(), &pod.uid);
            let action = match deadline.filter(|deadline| self.is_overdue(id, pod, *deadline)) {
                Some(deadline) => Action::DeletePod(target, now.duration_until(deadline).max(SHORTEST_GRACE)),
                None if Some(wave(pod)) == first && pod.is_active() && self.may_leave(id, node, pod) => {
                    Action::Evict(target)
                }
                None => continue,
            };
            let progress = self.progress(id);
            let (_, next) = progress.evictions.entry(pod.key.clone()).or_default();
            // The first deletion does not wait out the back-off of refused evictions.
            let is_first_deletion = matches!(action, Action::DeletePod(..)) && !progress.deleted.contains(&pod.uid);
            if *next <= now || (is_first_deletion && *next < Timestamp::MAX) {
                *next = Timestamp::MAX;
                if is_first_deletion {
                    progress.deleted.insert(pod.uid.clone());
                    let message = format!("it is deleted, since the grace period of {} runs out", node.name);
                    self.out.warn("Disrupted", Some((Kind::Pod, pod.key.clone())), message);
                }
                self.note_departure(id, pod);
                self.out.send(Errand::Drain(id.clone(), pod.key.clone()), action);
            }
        }
        let may_wait = deadline.is_none_or(|deadline| now < deadline);
        let unmet = match first {
            Some(_) => ("Drained", "Draining"),
            None if may_wait && self.has_attached_volumes(node) => ("VolumesDetached", "AwaitingVolumeDetachment"),
            None => return None,
        };
        // On a grid, so that many wake-ups share one timer.
        let next_poll = (now.as_second() / POLL.as_secs() + 1) * POLL.as_secs();
        self.machines.touch_at(id, Timestamp::from_second(next_poll).unwrap_or(Timestamp::MAX));
        Some(unmet)
    }

    /// Whether the pod must be deleted now to be gone by the deadline.
    fn is_overdue(&mut self, id: &Name, pod: &Pod, deadline: Timestamp) -> bool {
        let start = deadline.checked_sub(pod.termination_grace.unwrap_or(USUAL_GRACE)).unwrap_or(Timestamp::MIN);
        pod.deleted_at.is_none_or(|end| end > deadline.max(self.now) + SHORTEST_GRACE)
            && self.machines.is_due(id, self.now, start)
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
        if fault.is_some() {
            self.call_off_departure(&pod, outcome);
        }
        let (failures, next) = self.progress(id).evictions.entry(pod.clone()).or_default();
        *failures += u32::from(fault.is_some());
        // After a success the watch needs a moment to show it. A namesake that comes later is evicted in its turn.
        *next = now + fault.map_or(LONGEST_RETRY, |_| back_off(FIRST_RETRY, *failures, LONGEST_RETRY));
        let (is_first, next) = (*failures == 1, *next);
        self.machines.touch_at(id, next);
        let pool = self.cluster.claims().get(id).and_then(|claim| claim.labels.get(keys::NODE_POOL));
        if let Some(pool) = pool.filter(|_| matches!(outcome, Outcome::Done)).cloned() {
            self.note_eviction(pool, pod, None);
        } else if let Some(why) = fault.filter(|_| is_first) {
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

    pub(crate) fn progress(&mut self, id: &Name) -> &mut Progress {
        let fresh = Progress {
            since: self.now,
            evictions: BTreeMap::new(),
            deleted: BTreeSet::new(),
            evacuation: Evacuation::default(),
            instance_gone: false,
        };
        self.machines.memo(id).termination.get_or_insert(fresh)
    }
}

/// Takes a node out of load balancers along with the drain's taint, and puts it back once that is gone, whoever lifts it.
pub(crate) fn mark_for_load_balancers(node: &Node, is_drained: bool, edit: &mut NodeEdit) {
    let is_tainted = node.taints.contains(&Taint::disrupted()) && !edit.remove_taints.contains(&Taint::disrupted());
    let is_managed = node.labels.get(keys::NODE_POOL).is_some();
    match node.labels.get(EXCLUDE_FROM_LOAD_BALANCERS) {
        None if is_drained => edit.labels.insert(EXCLUDE_FROM_LOAD_BALANCERS, EXCLUDED_BY),
        Some(by) if **by == *EXCLUDED_BY && is_managed && !is_drained && !is_tainted && node.deleted_at.is_none() => {
            edit.remove_labels.push(EXCLUDE_FROM_LOAD_BALANCERS.into());
        }
        _ => {}
    }
}

/// Whether the pod has been deleted, and its kubelet may still be stopping it.
pub(crate) fn is_stopping(pod: &Pod, now: Timestamp) -> bool {
    pod.phase != Phase::Finished && pod.deleted_at.is_some_and(|at| at.duration_until(now) <= STUCK_AFTER)
}
