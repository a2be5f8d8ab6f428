//! Jobs, whose pods run for a time and finish.

use std::sync::Arc;

use tenon_control::Target;
use tenon_model::{Kind, Owner, Pod, SignedDuration};

use super::{JOB, PodSet, Workloads};
use crate::Job;
use crate::world::World;

impl Workloads {
    pub fn running_time_of(&self, pod: &Pod) -> Option<SignedDuration> {
        self.all.get(&self.of(pod)?)?.runs_for
    }
}

impl World {
    pub(in crate::world) fn create_job(&mut self, Job { mut template, pods, runs_for }: Job) {
        let name = format!("{}-j{}", template.key.name, self.next_serial()).into();
        template.owner = Some(Owner { kind: JOB.into(), name, uid: self.new_uid() });
        let id = self.workload_for(&template);
        self.edit_workload(id, |job| {
            (job.replicas, job.runs_for) = (pods, Some(runs_for));
            job.sets.push(PodSet::new(Arc::new(template)));
        });
    }

    /// A finished pod holds nothing, so it is not kept.
    pub(in crate::world) fn finish_job_pod(&mut self, target: &Target) {
        if self.find_pod(target).is_some_and(|pod| pod.is_active()) {
            self.dismiss(&target.key);
            self.erase(Kind::Pod, &target.key);
        }
    }
}
