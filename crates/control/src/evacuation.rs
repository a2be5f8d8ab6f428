//! When and whither the pods of a deleted node leave it.
//!
//! No step guards such a drain, and the node goes in any case. So each wait for a pod's sake has an end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    DisruptionReason, DisruptionRules, Key, Kind, Name, Node, Pod, SPOT, SignedDuration, Timestamp, keys,
};

use crate::evictions::EVICTION_LAG;
use crate::groups::{needs, starts_afresh};
use crate::siblings::is_hopeless;
use crate::slots::{Holder, Slot, Stage};
use crate::termination::{USUAL_GRACE, is_stopping};
use crate::{Controller, Outcome};

/// How long after a node's deletion its pods may wait for a sibling, or for their new node.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// If the provider may be taking the instance back, they are gone by then: its two minutes' notice, less a margin.
const NOTICE: SignedDuration = SignedDuration::from_secs(105);
/// Holds the slots of pods that leave a deleted node. No step has this number.
const NO_STEP: Holder = Holder::Step(0);

/// Of one deleted machine.
#[derive(Debug, Default)]
pub(crate) struct Evacuation {
    /// Where the latest plan has room for each pod.
    destinations: BTreeMap<Key, Name>,
    /// The pods that kube-scheduler, left to itself, might place where they or their company cannot stay.
    guided: BTreeSet<Key>,
    /// The pods that have been reported for holding up the deletion.
    reported: BTreeSet<Key>,
}

impl Controller {
    /// A plan has found these machines for pods of nodes that are being deleted.
    pub(crate) fn plan_evacuation(&mut self, moves: Vec<(Key, Name)>) {
        for (pod, to) in moves {
            let source = self.cluster.pod(&pod).and_then(|pod| pod.node.as_ref()).map(|node| self.id_of(node));
            let Some(source) = source else { continue };
            if let Some(progress) = &mut self.machines.memo(&source).termination {
                progress.evacuation.destinations.insert(pod, to);
            }
            self.machines.touch(&source);
        }
    }

    /// The pods that must be gone before the node is. Those that tolerate the drain's taint go with the node, unless a
    /// PodDisruptionBudget guards them and they have not come since the deletion.
    pub(crate) fn awaited_on(&self, node: &Node) -> Vec<Arc<Pod>> {
        let is_guarded = |pod: &Pod| !DisruptionRules::new(&self.cluster, self.now).pdbs_of(pod).is_empty();
        let is_awaited = |pod: &&Arc<Pod>| match (pod.is_active(), pod.tolerates_drain()) {
            (true, false) => !pod.is_owned_by("Node"),
            (true, true) => !pod.is_node_bound() && pod.created_at < node.deleted_at && is_guarded(pod),
            (false, false) => !pod.is_owned_by("Node") && is_stopping(pod, self.now),
            (false, true) => !pod.is_node_bound() && is_stopping(pod, self.now),
        };
        self.cluster.pods_on(&node.name).filter(is_awaited).cloned().collect()
    }

    /// Finds the pods that must be aimed at their destinations: those tied by affinity, and those that could come back.
    pub(crate) fn guide_groups(&mut self, id: &Name, pods: &[Arc<Pod>]) {
        let needy: Vec<&Arc<Pod>> =
            pods.iter().filter(|pod| pod.needs_home() && !pod.shape.affinity.is_empty()).collect();
        let is_tied = |pod: &Pod| needy.iter().any(|other| other.key == pod.key || needs(&self.cluster, other, pod));
        let guided = pods.iter().filter(|pod| pod.needs_home() && (pod.tolerates_drain() || is_tied(pod)));
        let guided: Vec<Key> = guided.map(|pod| pod.key.clone()).collect();
        self.progress(id).evacuation.guided.extend(guided);
    }

    /// Whether the pod is evicted now.
    pub(crate) fn may_leave(&mut self, id: &Name, node: &Node, pod: &Pod) -> bool {
        if let Some(why) = self.reason_to_stay(id, pod) {
            if self.progress(id).evacuation.reported.insert(pod.key.clone()) {
                let message = format!("it holds up the deletion of {id}: {why}");
                self.out.warn("FailedDraining", Some((Kind::Pod, pod.key.clone())), message);
            }
            return false;
        }
        if !node.ready || pod.is_node_bound() || self.is_out_of_time(id, node, pod) {
            return true;
        }
        let own = &self.progress(id).evacuation;
        if own.guided.contains(&pod.key) {
            let Some(to) = own.destinations.get(&pod.key).cloned().filter(|to| self.awaits_pods(to)) else {
                return false;
            };
            if starts_afresh(&self.cluster, pod, &self.name_of(&to)) {
                return true;
            }
            let goes_first = |other: &Arc<Pod>| {
                (other.is_active()
                    && !other.is_node_bound()
                    && !self.cluster.is_protected(other, DisruptionReason::Drifted, self.now))
                    && needs(&self.cluster, pod, other)
                    && !needs(&self.cluster, other, pod)
            };
            if self.cluster.pods_on(&node.name).any(goes_first) {
                return false;
            }
        }
        let now = self.now;
        self.siblings.awaited_since(pod, now, |pod| is_hopeless(&self.provisioning, pod, now)).is_none()
    }

    /// A step removes a node only when it has seen no unfinished work on it, but a binding may have been under way.
    fn reason_to_stay(&self, id: &Name, pod: &Pod) -> Option<&'static str> {
        if self.cluster.is_protected(pod, DisruptionReason::Drifted, self.now) {
            return Some("it may not be disrupted");
        }
        let claim = self.cluster.claims().get(id).filter(|claim| claim.is("DisruptionReason"))?;
        let patience = self.settings(claim.labels.get(keys::NODE_POOL)?).job_drift_timeout;
        let is_in_time = claim.deleted_at?.duration_until(self.now) < patience
            && claim.expires_at().is_none_or(|end| self.now < end);
        let is_overruled = claim.overrules_pods();
        (is_in_time && !is_overruled && self.cluster.runs_to_completion(pod)).then_some("it cannot resume its work")
    }

    fn is_out_of_time(&mut self, id: &Name, node: &Node, pod: &Pod) -> bool {
        let is_retired = self
            .cluster
            .claims()
            .get(id)
            .is_some_and(|claim| claim.is("Drifted") || claim.expires_at().is_some_and(|end| end <= self.now));
        let may_be_taken =
            node.labels.has(keys::CAPACITY_TYPE, SPOT) || (self.machines.is_condemned(id) && !is_retired);
        let grace = pod.termination_grace.unwrap_or(USUAL_GRACE).clamp(SignedDuration::ZERO, NOTICE);
        let patience = if may_be_taken { NOTICE - grace } else { PATIENCE };
        let end = node.deleted_at.and_then(|at| at.checked_add(patience).ok());
        end.is_none_or(|end| self.machines.is_due(id, self.now, end))
    }

    /// The pod is being asked to leave. A guided one gets a slot, at which its replacement is aimed.
    pub(crate) fn note_departure(&mut self, id: &Name, pod: &Arc<Pod>) {
        self.siblings.note_eviction(pod, Some(Timestamp::MAX));
        let own = &self.progress(id).evacuation;
        let to = own.destinations.get(&pod.key).filter(|_| own.guided.contains(&pod.key)).cloned();
        if let Some(to) = to.filter(|to| pod.is_active() && pod.owner.is_some() && self.node_of(to).is_some()) {
            self.slots.add(Slot::new(pod.clone(), to, NO_STEP, Stage::Open, self.now));
            self.steps.poke();
        }
    }

    /// The pod's eviction was denied, or got no clear answer.
    pub(crate) fn call_off_departure(&mut self, key: &Key, outcome: &Outcome) {
        let Some(pod) = self.cluster.pod(key).filter(|pod| pod.is_active()).cloned() else { return };
        self.siblings.note_eviction(&pod, matches!(outcome, Outcome::Failed(_)).then(|| self.now + EVICTION_LAG));
        let is_own = |slot: &Slot| slot.holder == NO_STEP && slot.stage == Stage::Open;
        if let Some(slot) = self.slots.of_pod(key).filter(|id| self.slots.get(*id).is_some_and(is_own)) {
            self.slots.remove(slot);
        }
    }
}
