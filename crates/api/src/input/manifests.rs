//! The pods of workloads that have not been applied yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_model::{Cluster, Key, Labels, Name, Object, Owner, Pod, SelectorIndex, VolumeClaim};

use crate::InputError;
use crate::decode::Workload;
use crate::error::Fault;

const MAX_PODS: u64 = 1_000_000;

/// Workloads, each with its source.
#[derive(Clone, Debug, Default)]
pub(super) struct Manifests {
    workloads: BTreeMap<(&'static str, Key), (Name, Arc<Workload>)>,
    /// The StorageClass of a claim template that names none.
    pub(super) default_class: Option<Name>,
}

impl Manifests {
    pub(super) fn add(&mut self, source: &Name, workload: Workload, warnings: &mut Vec<String>) {
        let id = (workload.kind, workload.key.clone());
        let replaced = self.workloads.insert(id, (source.clone(), Arc::new(workload)));
        // The other kinds are also among the cluster's objects, and get their warning.
        if let Some((earlier, old)) = replaced.filter(|(_, old)| old.kind == "ReplicaSet") {
            warnings.push(format!("{source}: {} {} replaces the earlier one in {earlier}", old.kind, old.key));
        }
    }

    /// Adds the pending pods of each workload, unless the input may already hold its pods.
    pub(super) fn add_pods(&self, cluster: &mut Cluster, warnings: &mut Vec<String>) -> Result<(), InputError> {
        // StatefulSets go first, since their pods' names are not a matter of choice.
        let workloads: Vec<&(Name, Arc<Workload>)> = self.workloads.values().rev().collect();
        let existing = existing_pods(&workloads, cluster);
        let mut total = 0;
        for ((source, workload), existing) in workloads.into_iter().zip(existing) {
            let object = format!("{} {}", workload.kind, workload.key);
            if let Some(pod) = existing {
                warnings.push(format!("{source}: {object}: seems to run already, as pod {pod}; it adds no pods"));
                if workload.kind == "Deployment" && pod.namespace != workload.key.namespace {
                    cluster.deployments.remove(&workload.key);
                }
                continue;
            }
            let claims = workload.template.volume_claims.len() + workload.own_claims.len();
            total += u64::from(workload.replicas) * (1 + claims as u64);
            if total > MAX_PODS {
                let fault =
                    Fault::new("spec", format_args!("manifests may add at most {MAX_PODS} pods and claims in all"));
                return Err(InputError::in_object(object, fault).of_file(source));
            }
            self.add_replicas(workload, cluster);
        }
        Ok(())
    }

    fn add_replicas(&self, workload: &Workload, cluster: &mut Cluster) {
        let Key { namespace, name } = &workload.key;
        let owner = Owner { kind: workload.kind.into(), name: name.clone(), uid: Default::default() };
        let keys = (0u64..).map(|ordinal| Key::new(namespace.clone(), format!("{name}-{ordinal}")));
        let free: Vec<Key> = keys.filter(|key| cluster.pod(key).is_none()).take(workload.replicas as usize).collect();
        for key in free {
            let mut volume_claims = workload.template.volume_claims.clone();
            for template in &workload.own_claims {
                let claim = VolumeClaim {
                    key: Key::new(namespace.clone(), template.key.name.replace("{}", &key.name)),
                    storage_class: template.storage_class.clone().or_else(|| self.default_class.clone()),
                    ..template.clone()
                };
                volume_claims.push(claim.key.name.clone());
                cluster.volume_claims.entry(claim.key.clone()).or_insert_with(|| Arc::new(claim));
            }
            let pod = Pod { key, volume_claims, owner: Some(owner.clone()), ..workload.template.clone() };
            cluster.apply(Object::Pod(Arc::new(pod)));
        }
    }
}

/// For each workload, a pod that may be its own. A manifest without a namespace could have been applied to any.
fn existing_pods(workloads: &[&(Name, Arc<Workload>)], cluster: &Cluster) -> Vec<Option<Key>> {
    let mut existing = vec![None; workloads.len()];
    if workloads.is_empty() {
        return existing;
    }
    let mut index = SelectorIndex::default();
    workloads.iter().for_each(|(_, workload)| index.push(&workload.selector));
    let mut seen: FxHashSet<(&Name, &Labels)> = FxHashSet::default();
    let owned = cluster.pods().filter(|pod| pod.owner.is_some() && pod.is_active());
    for pod in owned.filter(|pod| seen.insert((&pod.key.namespace, &pod.labels))) {
        for at in index.matching(&pod.labels) {
            let workload = &workloads[at].1;
            if workload.any_namespace || workload.key.namespace == pod.key.namespace {
                existing[at].get_or_insert_with(|| pod.key.clone());
            }
        }
    }
    existing
}
