//! New revisions of a Deployment, and how its replicas pass from the old ones to the new.

use std::sync::Arc;

use tenon_model::{Amount, Deployment, Name, Object, Owner, Pod, PodShape, Strategy, keys};

use super::{PodSet, Workload, WorkloadId};
use crate::world::World;

/// The hash of a Deployment that the input has yet to apply.
pub const FIRST_HASH: &str = "first";
const HASH_LENGTH: usize = 10;

impl World {
    pub(in crate::world) fn roll_out(&mut self, id: WorkloadId, cpu: f64, memory: f64) {
        let revision = self.new_uid();
        self.edit_workload(id, |workload| {
            let Some(mut template) = workload.sets.last().map(|set| Pod::clone(&set.template)) else { return };
            let old = template.revision().cloned();
            under_replica_set(&mut template, &workload.key.name, &revision[..HASH_LENGTH]);
            let (new, shape) = (template.revision().cloned(), Arc::make_mut(&mut template.shape));
            let times = |amount: i64, factor: f64| ((amount as f64 * factor).round() as i64).max(amount.min(1));
            shape.requests.cpu = times(shape.requests.cpu, cpu);
            shape.requests.memory = times(shape.requests.memory, memory);
            shape.containers = Default::default();
            if let Some((old, new)) = old.zip(new) {
                follow_revision(shape, &old, &new);
            }
            workload.sets.push(PodSet::new(Arc::new(template)));
        });
        // The object's template is now out of date, and each pod is as large as its ReplicaSet would make it again.
        let declared = self.workloads.all.get(&id).and_then(|workload| self.cluster.deployments.get(&workload.key));
        if let Some(old) = declared.filter(|deployment| deployment.template.is_some()) {
            self.store(Object::Deployment(Arc::new(Deployment { template: None, ..Deployment::clone(old) })));
        }
    }
}

impl Workload {
    /// Takes one step of sharing the replicas out among the sets. Returns whether anything changed.
    pub(super) fn apportion(&mut self) -> bool {
        let before: Vec<u32> = self.sets.iter().map(|set| set.replicas).collect();
        let (replicas, Some((new, old))) = (self.replicas, self.sets.split_last_mut()) else { return false };
        match self.strategy {
            _ if old.is_empty() => new.replicas = replicas,
            Strategy::Recreate => {
                old.iter_mut().for_each(|set| set.replicas = 0);
                new.replicas = if old.iter().all(PodSet::is_gone) { replicas } else { 0 };
            }
            Strategy::RollingUpdate { max_surge, max_unavailable } => {
                let surge = max_surge.of(replicas);
                let unavailable = rounded_down(max_unavailable, replicas).max(u32::from(surge == 0));
                let total = before.iter().copied().fold(0, u32::saturating_add);
                new.replicas =
                    replicas.min(new.replicas.saturating_add(replicas.saturating_add(surge).saturating_sub(total)));
                retire(old, new.available(), replicas.saturating_sub(unavailable));
            }
        }
        !self.sets.iter().map(|set| set.replicas).eq(before)
    }

    /// Drops the old sets that have no pods left. True once, when the last has gone and the new one is ready.
    pub(super) fn finish_rollout(&mut self) -> bool {
        self.is_rolling |= self.sets.len() > 1;
        let Some(new) = self.sets.pop() else { return false };
        self.sets.retain(|set| !set.is_gone());
        let is_done = self.is_rolling && self.sets.is_empty() && new.ready >= self.replicas;
        self.sets.push(new);
        self.is_rolling &= !is_done;
        is_done
    }
}

impl PodSet {
    fn available(&self) -> u32 {
        self.ready.min(self.replicas)
    }

    fn is_gone(&self) -> bool {
        self.replicas == 0 && self.active.is_empty() && self.stopping == 0
    }
}

/// Shrinks the old sets as far as leaves `least` pods: first by those that are not ready, which costs nothing.
fn retire(old: &mut [PodSet], new_available: u32, least: u32) {
    let mut spare = (old.iter().map(|set| set.replicas).sum::<u32>() + new_available).saturating_sub(least);
    for set in old.iter_mut() {
        let cut = spare.min(set.replicas - set.available());
        (set.replicas, spare) = (set.replicas - cut, spare - cut);
    }
    let mut spare = (old.iter().map(PodSet::available).sum::<u32>() + new_available).saturating_sub(least);
    for set in old {
        let cut = spare.min(set.replicas);
        (set.replicas, spare) = (set.replicas - cut, spare - cut);
    }
}

fn rounded_down(amount: Amount, total: u32) -> u32 {
    match amount {
        Amount::Pods(pods) => pods,
        Amount::Percent(percent) => percent.saturating_mul(total) / 100,
    }
}

/// Makes a pod one of the Deployment's revision with this hash.
pub fn under_replica_set(pod: &mut Pod, deployment: &str, hash: &str) {
    let name = Name::from(format!("{deployment}-{hash}"));
    Arc::make_mut(&mut pod.labels).insert(keys::POD_TEMPLATE_HASH, hash);
    pod.owner = Some(Owner { kind: "ReplicaSet".into(), uid: format!("{}/{name}", pod.key.namespace).into(), name });
}

/// `matchLabelKeys` puts a pod's own revision into its selectors.
fn follow_revision(shape: &mut PodShape, old: &Name, new: &Name) {
    let soft = &mut shape.preferences;
    let spreads = shape.spreads.iter_mut().chain(&mut soft.spreads).map(|spread| &mut spread.selector);
    let wishes = soft.affinity.iter_mut().chain(&mut soft.anti_affinity).map(|wish| &mut wish.term);
    let terms = shape.affinity.iter_mut().chain(&mut shape.anti_affinity).chain(wishes).map(|term| &mut term.selector);
    let requirements = spreads.chain(terms).flatten().flat_map(|selector| &mut selector.0);
    let hashes = requirements.filter(|wanted| *wanted.key == *keys::POD_TEMPLATE_HASH).flat_map(|r| &mut r.values);
    hashes.filter(|hash| *hash == old).for_each(|hash| *hash = new.clone());
}
