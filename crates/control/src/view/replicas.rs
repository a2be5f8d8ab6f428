//! The pods of each workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Phase, Pod, Timestamp};

use crate::move_counts::{WorkloadId, workload_id};

#[derive(Debug, Default)]
pub(crate) struct Replicas(FxHashMap<WorkloadId, Workload>);

#[derive(Debug, Default)]
struct Workload {
    pods: BTreeMap<Key, Arc<Pod>>,
    lost_at: Option<Timestamp>,
}

impl Replicas {
    pub(super) fn observe(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>, now: Timestamp) {
        let [old, new] = [old, new].map(|pod| pod.filter(|pod| is_replica(pod)).map(|pod| (workload_id(pod), pod)));
        if let Some((id, pod)) = old
            && let Some(workload) = self.0.get_mut(&id)
        {
            if pod.needs_home() && !new.is_some_and(|(_, pod)| pod.needs_home()) {
                workload.lost_at = Some(now);
            }
            if new.is_none_or(|(new, _)| new != id) {
                workload.pods.remove(&pod.key);
                if workload.pods.is_empty() {
                    self.0.remove(&id);
                }
            }
        }
        if let Some((id, pod)) = new {
            self.0.entry(id).or_default().pods.insert(pod.key.clone(), pod.clone());
        }
    }

    /// The other pods of the pod's workload, terminating ones included.
    pub fn beside<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pod>> {
        let all = self.0.get(&workload_id(pod)).into_iter().flat_map(|workload| workload.pods.values());
        all.filter(|other| other.key != pod.key && other.workload() == pod.workload())
    }

    /// The other active pods of the pod's workload.
    pub fn siblings<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.beside(pod).filter(|other| other.is_active())
    }

    /// When a pod of this one's workload last went, so that its controller had another to make.
    pub fn last_loss(&self, pod: &Pod) -> Option<Timestamp> {
        self.0.get(&workload_id(pod))?.lost_at
    }
}

/// Whether the pod is one of a workload that serves. A Job's pods serve no one.
pub(crate) fn is_replica(pod: &Pod) -> bool {
    pod.owner.is_some() && !pod.is_node_bound() && !pod.shape.runs_once && pod.phase != Phase::Finished
}
