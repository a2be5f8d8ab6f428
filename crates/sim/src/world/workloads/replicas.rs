//! Brings each set to its number of pods, as fast as the control plane can.

use std::sync::Arc;

use tenon_model::{Key, Name, Object, Phase, Pod, SignedDuration, Toleration, keys};

use super::{DEPLOYMENT, JOB, PodSet, STATEFUL_SET, WorkloadId};
use crate::Record;
use crate::world::World;
use crate::world::agenda::Task;

impl World {
    pub(in crate::world) fn reconcile_workloads(&mut self) {
        for id in std::mem::take(&mut self.workloads.dirty) {
            self.reconcile(id);
        }
        let wait = self.create_pods().err();
        self.workloads.is_due = wait.is_some() || !self.workloads.dirty.is_empty();
        if self.workloads.is_due {
            self.after(wait.unwrap_or_default().max(self.options.delays.reaction), Task::Reconcile);
        }
    }

    fn reconcile(&mut self, id: WorkloadId) {
        let own = &mut self.workloads;
        let Some(workload) = own.all.get_mut(&id) else { return };
        if workload.apportion() {
            own.dirty.insert(id);
        }
        workload.sets.iter_mut().for_each(|set| set.lost.truncate(set.shortfall()));
        if workload.sets.iter().any(|set| set.shortfall() > 0) && !std::mem::replace(&mut workload.is_in_line, true) {
            own.line.push_back(id);
        }
        let (key, surplus) = (workload.key.clone(), workload.surplus(&self.cluster, self.now));
        if workload.finish_rollout() && *workload.kind == *DEPLOYMENT {
            self.meter.count_rollout();
            self.note(|| Record::RolledOut(key));
        } else if *workload.kind == *JOB && workload.replicas == 0 && surplus.is_empty() {
            own.ids.remove(&(key.name, key.namespace, workload.kind.clone()));
            own.all.remove(&id);
        }
        surplus.iter().for_each(|pod| self.delete_pod(pod));
    }

    /// Serves the workloads in line, or says how long until it can go on.
    fn create_pods(&mut self) -> Result<(), SignedDuration> {
        while let Some(&id) = self.workloads.line.front() {
            let Some((position, pod)) = self.next_pod(id) else {
                self.workloads.all.entry(id).and_modify(|workload| workload.is_in_line = false);
                self.workloads.line.pop_front();
                continue;
            };
            self.workloads.limit.take(self.now)?;
            let set = self.workloads.all.get_mut(&id).map(|workload| &mut workload.sets[position]);
            if set.and_then(|set| set.lost.pop_front()).is_some() {
                self.meter.count_restart();
            }
            self.workloads.members.insert(pod.key.clone(), id);
            self.create_pod(pod);
        }
        Ok(())
    }

    /// The next pod that the workload needs, and the position of its set. A replacement is a copy of the pod that was lost.
    fn next_pod(&mut self, id: WorkloadId) -> Option<(usize, Pod)> {
        let serial = self.next_serial();
        let workload = self.workloads.all.get(&id).filter(|workload| workload.rests_until <= self.now)?;
        if self.faults.quotas_are_full && workload.pods >= workload.replicas {
            return None;
        }
        let (position, set) = workload.sets.iter().enumerate().find(|(_, set)| set.shortfall() > 0)?;
        let mut pod = Pod::clone(set.lost.front().unwrap_or(&set.template));
        let owner = &set.template.owner.as_ref()?.name;
        if *workload.kind != *STATEFUL_SET {
            pod.key = first_free(&pod.key, owner, serial, |key| self.cluster.pod(key).is_some())?;
        } else if set.lost.is_empty() {
            self.give_next_ordinal(set, owner, &mut pod)?;
        }
        // A StatefulSet waits for the namesake to go.
        self.cluster.pod(&pod.key).is_none().then_some((position, pod))
    }

    /// Claims that are named after the pod follow its name, if such claims exist.
    fn give_next_ordinal(&self, set: &PodSet, owner: &str, pod: &mut Pod) -> Option<()> {
        let key = first_free(&pod.key, owner, 0, |key| set.active.contains(key))?;
        let rename = |claim: &Name| match claim.strip_suffix(&*pod.key.name) {
            Some(prefix) => Some(Name::from(format!("{prefix}{}", key.name)))
                .filter(|name| self.cluster.volume_claims.contains_key(&Key::new(key.namespace.clone(), name.clone()))),
            None => Some(claim.clone()),
        };
        pod.volume_claims = pod.volume_claims.iter().filter_map(rename).collect();
        pod.key = key;
        Some(())
    }

    fn create_pod(&mut self, mut pod: Pod) {
        (pod.uid, pod.created_at, pod.started_at, pod.deleted_at) = (self.new_uid(), Some(self.now), None, None);
        (pod.node, pod.nominated_node, pod.phase, pod.ready, pod.unschedulable) =
            (None, None, Phase::Pending, false, false);
        pod.shedding_rank = None;
        pod.gates.retain(|gate| &**gate != keys::STEERING_GATE);
        let is_tenons = |toleration: &Toleration| toleration.key.as_deref() == Some(keys::AWAITING_PODS);
        if pod.shape.placement.tolerations.iter().any(is_tenons) {
            Arc::make_mut(&mut pod.shape).placement.tolerations.retain(|toleration| !is_tenons(toleration));
        }
        if let Some(aim) = self.admit(&mut pod) {
            pod.gates.extend(aim.gate.then(|| keys::STEERING_GATE.into()));
            self.steer(&pod.key, aim);
        }
        self.store(Object::Pod(Arc::new(pod)));
    }
}

/// `<owner>-<number>` in the sibling's namespace, with the lowest number from `from` up that is not taken.
fn first_free(sibling: &Key, owner: &str, from: u64, is_taken: impl Fn(&Key) -> bool) -> Option<Key> {
    (from..u64::MAX)
        .map(|number| Key::new(sibling.namespace.clone(), format!("{owner}-{number}")))
        .find(|key| !is_taken(key))
}
