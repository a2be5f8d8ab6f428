//! A ReplicaSet lets go of a pod whose labels no longer match, and adopts one whose labels do.

use std::sync::Arc;

use tenon_control::Outcome;
use tenon_model::{Name, Pod, keys};

use super::PodSet;
use crate::Record;
use crate::world::World;

impl World {
    pub(in crate::world) fn release(&mut self, pod: &Pod, hash: Name) -> Outcome {
        if pod.released_from().is_some() {
            return Outcome::Done(());
        }
        if !pod.labels.has(keys::POD_TEMPLATE_HASH, &hash) {
            return Outcome::Refused(format!("the pod's {} is not {hash}", keys::POD_TEMPLATE_HASH));
        }
        self.note_departure(pod, Record::Released);
        self.change_pod(pod, |pod| {
            relabel(pod, keys::POD_TEMPLATE_HASH, keys::RELEASED, hash);
            pod.owner = None;
        });
        Outcome::Done(())
    }

    pub(in crate::world) fn readopt(&mut self, pod: &Pod, hash: Name) -> Outcome {
        if pod.released_from().is_none() {
            return Outcome::Done(());
        }
        let mut adopted = pod.clone();
        relabel(&mut adopted, keys::RELEASED, keys::POD_TEMPLATE_HASH, hash);
        let selects =
            |set: &&PodSet| set.template.key.namespace == pod.key.namespace && set.template.labels == adopted.labels;
        let home = self.workloads.all.iter().find_map(|(id, known)| Some((*id, known.sets.iter().find(selects)?)));
        match home.map(|(id, set)| (id, set.template.owner.clone())) {
            Some((id, owner)) => {
                if self.workloads.members.insert(pod.key.clone(), id).is_none() {
                    self.edit_workload(id, |workload| workload.count(pod, 1));
                }
                self.change_pod(&adopted, |pod| pod.owner = owner);
            }
            // A rollout has left its ReplicaSet with no replicas.
            None => self.delete_pod(&adopted),
        }
        Outcome::Done(())
    }
}

fn relabel(pod: &mut Pod, from: &str, to: &str, hash: Name) {
    let labels = Arc::make_mut(&mut pod.labels);
    labels.remove(from);
    labels.insert(to, hash);
}
