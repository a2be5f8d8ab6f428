//! How many ready pods each workload has.

use std::cell::{OnceCell, RefCell};

use rustc_hash::FxHashMap;

use crate::{Cluster, Pod, Workload};

/// Counts as it is asked, so that one question about a large cluster is cheap, and so are many.
#[derive(Debug, Default)]
pub(crate) struct ReadyReplicas<'a> {
    /// The counts of the workloads whose pods can be looked up by name.
    by_name: RefCell<FxHashMap<Workload<'a>, u32>>,
    all: OnceCell<FxHashMap<Workload<'a>, u32>>,
}

impl<'a> ReadyReplicas<'a> {
    /// How many other pods of this pod's workload are ready, and not terminating.
    pub(crate) fn beside(&self, pod: &Pod, cluster: &'a Cluster) -> u32 {
        if pod.owner.is_none() { 0 } else { self.count(pod, cluster).saturating_sub(serves(pod).into()) }
    }

    fn count(&self, pod: &Pod, cluster: &'a Cluster) -> u32 {
        let workload = pod.workload();
        if let Some(count) = look_up(&self.by_name.borrow(), workload) {
            return count;
        }
        let prefix = workload.pod_prefix();
        if !pod.key.name.starts_with(&prefix) {
            return look_up(self.all.get_or_init(|| count_all(cluster)), workload).unwrap_or(0);
        }
        let mut own = cluster.pods_named(workload.namespace, &prefix).filter(|it| it.workload() == workload).peekable();
        let Some(&first) = own.peek() else { return 0 };
        let count = own.filter(|pod| serves(pod)).count() as u32;
        self.by_name.borrow_mut().insert(first.workload(), count);
        count
    }
}

fn look_up<'w>(counts: &FxHashMap<Workload<'w>, u32>, workload: Workload<'w>) -> Option<u32> {
    counts.get(&workload).copied()
}

fn count_all(cluster: &Cluster) -> FxHashMap<Workload<'_>, u32> {
    let mut counts = FxHashMap::default();
    cluster.pods().filter(|pod| serves(pod)).for_each(|pod| *counts.entry(pod.workload()).or_default() += 1);
    counts
}

fn serves(pod: &Pod) -> bool {
    pod.ready && pod.is_active()
}
