//! The replicas of each workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Pod, Timestamp};

use crate::moves::{WorkloadId, workload_id};

#[derive(Debug, Default)]
pub(crate) struct Siblings(FxHashMap<WorkloadId, BTreeMap<Key, Arc<Pod>>>);

impl Siblings {
    pub fn observe(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>, _now: Timestamp) {
        if let Some(pod) = old {
            let id = workload_id(pod);
            if self.0.get_mut(&id).is_some_and(|pods| pods.remove(&pod.key).is_some() && pods.is_empty()) {
                self.0.remove(&id);
            }
        }
        if let Some(pod) = new {
            self.0.entry(workload_id(pod)).or_default().insert(pod.key.clone(), pod.clone());
        }
    }
}
