//! Nodes boot, and pods start and stop.

use std::sync::Arc;

use tenon_control::Target;
use tenon_model::{Key, Kind, Name, Node, Object, Phase, Pod, SignedDuration, Taint, Timestamp, keys};

use super::World;
use super::agenda::Task;
use super::store::{global, target};

/// The default of `terminationGracePeriodSeconds`.
const USUAL_GRACE: SignedDuration = SignedDuration::from_secs(30);

impl World {
    /// Makes the node ready, and lets its agents lift their taints.
    pub(super) fn boot(&mut self, name: &Name) {
        let Some(node) = self.cluster.nodes().get(name).filter(|node| self.cloud.runs(node)) else { return };
        // The claim may not have its provider ID yet.
        let claim = self
            .cluster
            .claim_of(node)
            .or(self.cluster.claims().get(name))
            .filter(|_| !self.faults.startup_taints_stay);
        let is_lifted = |taint: &Taint| {
            (taint.is_transient() && *taint.key != *keys::UNREGISTERED)
                || claim.is_some_and(|claim| claim.startup_taints.iter().any(|startup| startup.is_same(taint)))
        };
        let taints = node.taints.iter().filter(|taint| !is_lifted(taint)).cloned().collect();
        self.store(Object::Node(Arc::new(Node { ready: true, taints, ..Node::clone(node) })));
    }

    pub(super) fn track_on_kubelet(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let delays = self.options.delays;
        match (old, new) {
            (_, Some(pod)) if pod.deleted_at.is_some() && old.is_none_or(|old| old.deleted_at.is_none()) => {
                self.after(delays.pod_stop, Task::RemovePod(target(pod)));
            }
            (_, Some(pod))
                if pod.node.is_some() && pod.phase == Phase::Pending && old.is_none_or(|old| old.node.is_none()) =>
            {
                self.after(delays.pod_start, Task::StartPod(target(pod)));
            }
            (Some(pod), None) => {
                let Some(node) = &pod.node else { return };
                self.detach_volumes(pod, node);
                if pod.is_owned_by("DaemonSet") {
                    self.run_daemons_soon(node);
                }
            }
            _ => {}
        }
    }

    pub(super) fn start_pod(&mut self, target: &Target) {
        let Some(pod) = self.find_pod(target).filter(|pod| pod.is_active()) else { return };
        let (now, ready) = (self.now, !self.faults.pods_stay_unready);
        self.change_pod(&pod, |pod| {
            (pod.phase, pod.ready) = (Phase::Running, ready);
            pod.started_at.get_or_insert(now);
        });
        if let Some(length) = self.workloads.running_time_of(&pod) {
            self.after(length, Task::FinishPod(target.clone()));
        }
    }

    /// Begins a graceful deletion. A pod that states no grace period gets as long as it needs.
    pub(super) fn delete_pod(&mut self, pod: &Pod) {
        let grace = pod.termination_grace.unwrap_or(USUAL_GRACE.max(self.options.delays.pod_stop));
        self.delete_pod_within(pod, grace);
    }

    /// A second deletion can only shorten the grace period. A pod without a node has nothing to stop.
    pub(super) fn delete_pod_within(&mut self, pod: &Pod, grace: SignedDuration) {
        let end = self.now.checked_add(grace.max(SignedDuration::ZERO)).unwrap_or(Timestamp::MAX);
        if pod.node.is_none() {
            self.erase(Kind::Pod, &pod.key);
        } else if pod.deleted_at.is_none_or(|known| end < known) {
            self.change_pod(pod, |pod| pod.deleted_at = Some(end));
            if grace < self.options.delays.pod_stop {
                self.after(self.now.duration_until(end), Task::RemovePod(target(pod)));
            }
        }
    }

    pub(super) fn remove_pod(&mut self, target: &Target) {
        if self.find_pod(target).is_some() {
            self.erase(Kind::Pod, &target.key);
        }
    }

    /// The machine is gone, and with it whatever ran there or waited for it alone.
    pub(super) fn lose_pods_of(&mut self, node: &Name) {
        let waiting = self.cluster.unbound_pods().filter(|pod| super::daemons::is_meant_for(pod, node));
        for pod in self.cluster.pods_on(node).chain(waiting).cloned().collect::<Vec<_>>() {
            self.meter.totals.pods_lost_with_node += u64::from(pod.is_active() && !pod.is_node_bound());
            self.erase(Kind::Pod, &pod.key);
        }
    }

    fn detach_volumes(&mut self, pod: &Pod, node: &Name) {
        let is_shared = |claim: &Name| {
            let mut neighbours = self.cluster.pods_on(node).filter(|other| other.key.namespace == pod.key.namespace);
            neighbours.any(|other| other.phase != Phase::Finished && other.volume_claims.contains(claim))
        };
        let claims = pod.volume_claims.iter().filter(|claim| !is_shared(claim));
        let claims = claims
            .filter_map(|name| self.cluster.volume_claims.get(&Key::new(pod.key.namespace.clone(), name.clone())));
        let attachments = claims.flat_map(|claim| {
            self.cluster.volume_attachments.values().filter(|held| held.node == *node && held.volume == claim.volume)
        });
        for key in attachments.map(|attachment| global(&attachment.name)).collect::<Vec<_>>() {
            self.erase(Kind::VolumeAttachment, &key);
        }
    }
}
