//! When and whither the pods of a deleted node leave it.
//!
//! No step guards such a drain, and the node goes in any case. So each wait for a pod's sake has an end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{DisruptionReason, Key, Node, Pod, SPOT, SignedDuration, Timestamp, Uid, keys};

use super::Peers;
use crate::bookings::{Holder, Slot, Stage};
use crate::ids::{MachineId, PoolName, about_pod};
use crate::outbox::Purpose;
use crate::retry::{BackOff, Retry};
use crate::turns::report_eviction;
use crate::view::View;
use crate::view::groups::{needs, starts_afresh};
use crate::{Action, Outcome, Target};

/// How long after a node's deletion its pods may wait for a sibling, or for their new node.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// If the provider may be taking the instance back, they are gone by then: its two minutes' notice, less a margin.
const NOTICE: SignedDuration = SignedDuration::from_secs(105);
/// The default of `terminationGracePeriodSeconds`.
const USUAL_GRACE: SignedDuration = SignedDuration::from_secs(30);
/// With no grace at all, a StatefulSet could start the pod again while it still runs.
const SHORTEST_GRACE: SignedDuration = SignedDuration::from_secs(1);
pub(super) const POLL: SignedDuration = SignedDuration::from_secs(5);
const RETRY: BackOff = BackOff::seconds(1, 10);

/// The drain of one deleted machine.
#[derive(Debug, Default)]
pub(crate) struct Evacuation {
    /// Where the latest plan has room for each pod.
    destinations: BTreeMap<Key, MachineId>,
    /// The pods that kube-scheduler, left to itself, might place where they or their company cannot stay.
    guided: BTreeSet<Key>,
    /// The pods that have been reported for holding up the deletion.
    reported: BTreeSet<Key>,
    /// While an eviction is under way, its retry is never due.
    evictions: BTreeMap<Key, Retry>,
    /// The pods that were deleted for the deadline.
    deleted: BTreeSet<Uid>,
}

impl Evacuation {
    pub fn plan(&mut self, pod: &Key, to: MachineId) {
        self.destinations.insert(pod.clone(), to);
    }

    /// Evicts the current wave, and deletes the pods that the deadline calls for. Returns whether any is left.
    pub fn evict(&mut self, peers: &mut Peers, id: &MachineId, node: &Node, deadline: Option<Timestamp>) -> bool {
        let (view, now, awaited) = (peers.view, peers.view.now(), awaited_on(peers.view, node));
        let wave = |pod: &Pod| (pod.shape.critical, pod.is_owned_by("DaemonSet"));
        let first = awaited.iter().map(|pod| wave(pod)).min();
        // Pods that affinity ties together, and those that could come back, must be aimed at their destinations.
        let needy: Vec<_> = awaited.iter().filter(|pod| pod.needs_home() && !pod.shape.affinity.is_empty()).collect();
        let is_tied = |pod: &Pod| needy.iter().any(|other| other.key == pod.key || needs(view.cluster(), other, pod));
        let guided = awaited.iter().filter(|pod| pod.needs_home() && (pod.tolerates_drain() || is_tied(pod)));
        self.guided.extend(guided.map(|pod| pod.key.clone()));
        for &pod in &awaited {
            let action = match deadline.filter(|deadline| poll_deadline(peers, id, pod, *deadline)) {
                Some(deadline) => Action::DeletePod(Target::pod(pod), now.duration_until(deadline).max(SHORTEST_GRACE)),
                None if Some(wave(pod)) == first && pod.is_active() && self.let_leave(peers, id, node, pod) => {
                    Action::Evict(Target::pod(pod))
                }
                None => continue,
            };
            let retry = self.evictions.entry(pod.key.clone()).or_default();
            // The first deletion does not wait out the back-off of refused evictions.
            let is_first_deletion = matches!(action, Action::DeletePod(..)) && !self.deleted.contains(&pod.uid);
            if retry.due() <= now || (is_first_deletion && retry.due() < Timestamp::MAX) {
                retry.until = Some(Timestamp::MAX);
                if is_first_deletion {
                    self.deleted.insert(pod.uid.clone());
                    let message = format!("it is deleted, since the grace period of {} runs out", node.name);
                    peers.out.warn("Disrupted", about_pod(&pod.key), message);
                }
                self.note_departure(peers, pod);
                peers.out.send(Purpose::Evacuate(id.clone(), pod.key.clone()), action);
            }
        }
        first.is_some()
    }

    pub fn finish(&mut self, peers: &mut Peers, id: &MachineId, key: &Key, outcome: &Outcome) {
        let (view, now, retry) = (peers.view, peers.view.now(), self.evictions.entry(key.clone()).or_default());
        let Some(why) = outcome.fault() else {
            // The watch needs a moment to show it. A namesake that comes later is evicted in its turn.
            retry.until = Some(now + RETRY.longest);
            peers.fleet.touch_at(id, retry.due());
            let pool = view.claim(id).and_then(|claim| PoolName::among(&claim.labels));
            if let (Some(pool), Outcome::Done(())) = (pool, outcome) {
                report_eviction(peers.out, &pool, key, None);
            }
            return;
        };
        if let Some(pod) = view.cluster().pod(key).filter(|pod| pod.is_active()) {
            peers.turns.note_refusal(pod, matches!(outcome, Outcome::Failed(_)), now);
            let is_own = |slot: &Slot| slot.holder == Holder::Evacuation && slot.stage == Stage::Open;
            if let Some(slot) = peers.bookings.id_for(key).filter(|_| peers.bookings.slot_for(key).is_some_and(is_own))
            {
                peers.bookings.remove(slot);
            }
        }
        retry.fail(now, RETRY);
        peers.fleet.touch_at(id, retry.due());
        if retry.failures == 1 {
            peers.out.warn("FailedDraining", about_pod(key), format!("it holds up the deletion of {id}: {why}"));
        }
    }

    /// Has the pod wait for what it needs. Returns whether it is evicted now.
    fn let_leave(&mut self, peers: &mut Peers, id: &MachineId, node: &Node, pod: &Pod) -> bool {
        let (view, cluster) = (peers.view, peers.view.cluster());
        if let Some(why) = reason_to_stay(view, id, pod) {
            if self.reported.insert(pod.key.clone()) {
                peers.out.warn(
                    "FailedDraining",
                    about_pod(&pod.key),
                    format!("it holds up the deletion of {id}: {why}"),
                );
            }
            return false;
        }
        if !node.ready || pod.is_node_bound() || poll_patience(peers, id, node, pod) {
            return true;
        }
        if self.guided.contains(&pod.key) {
            let Some(to) = self.destinations.get(&pod.key).filter(|to| peers.steering.prepare(view, peers.fleet, to))
            else {
                return false;
            };
            if starts_afresh(cluster, pod, &view.name_of(to)) {
                return true;
            }
            let goes_first = |other: &Arc<Pod>| {
                (other.is_active()
                    && !other.is_node_bound()
                    && !cluster.is_protected(other, DisruptionReason::Drifted, view.now()))
                    && needs(cluster, pod, other)
                    && !needs(cluster, other, pod)
            };
            if cluster.pods_on(&node.name).any(goes_first) {
                return false;
            }
        }
        peers.turns.wait_for_sibling(view, peers.pending, pod).is_none()
    }

    /// The pod is being asked to leave. A guided one gets a slot, at which its replacement is aimed.
    fn note_departure(&self, Peers { view, turns, bookings, .. }: &mut Peers, pod: &Arc<Pod>) {
        turns.note_eviction(view, pod);
        let to = self.destinations.get(&pod.key).filter(|_| self.guided.contains(&pod.key));
        if let Some(to) = to.filter(|to| pod.is_active() && pod.owner.is_some() && view.node(to).is_some()) {
            bookings.add(Slot::new(pod.clone(), to.clone(), Holder::Evacuation, Stage::Open, view.now()));
        }
    }
}

/// The pods that must be gone before the node is. Those that tolerate the drain's taint go with the node, unless a
/// PodDisruptionBudget guards them and they have not come since the deletion.
fn awaited_on<'a>(view: &'a View, node: &Node) -> Vec<&'a Arc<Pod>> {
    let is_guarded = |pod: &Pod| !view.rules().pdbs_of(pod).is_empty();
    let is_awaited = |pod: &&Arc<Pod>| match (pod.is_active(), pod.tolerates_drain()) {
        (true, false) => !pod.is_owned_by("Node"),
        (true, true) => !pod.is_node_bound() && pod.created_at < node.deleted_at && is_guarded(pod),
        (false, false) => !pod.is_owned_by("Node") && view.is_stopping(pod),
        (false, true) => !pod.is_node_bound() && view.is_stopping(pod),
    };
    view.cluster().pods_on(&node.name).filter(is_awaited).collect()
}

/// A step removes a node only when it has seen no unfinished work on it, but a binding may have been under way.
fn reason_to_stay(view: &View, id: &MachineId, pod: &Pod) -> Option<&'static str> {
    let now = view.now();
    if view.cluster().is_protected(pod, DisruptionReason::Drifted, now) {
        return Some("it may not be disrupted");
    }
    let claim = view.claim(id).filter(|claim| claim.is("DisruptionReason") && !claim.overrules_pods())?;
    let patience = view.settings(&PoolName::among(&claim.labels)?).job_drift_timeout;
    let is_in_time = claim.deleted_at?.duration_until(now) < patience && claim.expires_at().is_none_or(|end| now < end);
    (is_in_time && view.cluster().runs_to_completion(pod)).then_some("it cannot resume its work")
}

/// Whether the pod must be deleted now to be gone by the deadline.
fn poll_deadline(peers: &mut Peers, id: &MachineId, pod: &Pod, deadline: Timestamp) -> bool {
    let start = deadline.checked_sub(pod.termination_grace.unwrap_or(USUAL_GRACE)).unwrap_or(Timestamp::MIN);
    pod.deleted_at.is_none_or(|end| end > deadline.max(peers.view.now()) + SHORTEST_GRACE) && peers.poll(id, start)
}

/// Whether the pod has waited for as long as it may.
fn poll_patience(peers: &mut Peers, id: &MachineId, node: &Node, pod: &Pod) -> bool {
    let is_expired = |end: Timestamp| end <= peers.view.now();
    let is_retired = peers.view.claim(id).is_some_and(|it| it.is("Drifted") || it.expires_at().is_some_and(is_expired));
    let may_be_taken =
        node.labels.has(keys::CAPACITY_TYPE, SPOT) || (peers.fleet.deletion(id).is_some() && !is_retired);
    let grace = pod.termination_grace.unwrap_or(USUAL_GRACE).clamp(SignedDuration::ZERO, NOTICE);
    let patience = if may_be_taken { NOTICE - grace } else { PATIENCE };
    node.deleted_at.and_then(|at| at.checked_add(patience).ok()).is_none_or(|end| peers.poll(id, end))
}
