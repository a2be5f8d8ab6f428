//! Jobs, whose pods run for a time and finish.

use std::sync::Arc;

use tenon_control::Target;
use tenon_model::{Kind, Owner, Phase, Pod, SignedDuration};

use super::{JOB, PodSet, WorkloadId, Workloads};
use crate::Job;
use crate::world::World;
use crate::world::agenda::Task;

/// The Job controller waits this long after a failure, doubled for each further one since a pod last finished,
const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_secs(10);
/// up to this.
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(10);

impl Workloads {
    pub fn running_time_of(&self, pod: &Pod) -> Option<SignedDuration> {
        self.all.get(&self.of(pod)?)?.runs_for
    }
}

impl World {
    pub(in crate::world) fn create_job(&mut self, Job { mut template, pods, runs_for }: Job) {
        let name = format!("{}-j{}", template.key.name, self.next_serial()).into();
        Arc::make_mut(&mut template.shape).runs_once = true;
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
            if let Some(job) = self.workloads.members.get(&target.key).and_then(|id| self.workloads.all.get_mut(id)) {
                job.failures = 0;
            }
            self.dismiss(&target.key);
            self.erase(Kind::Pod, &target.key);
        }
    }

    /// A pod that runs once has been evicted, or lost with its node.
    pub(super) fn cut_short(&mut self, id: WorkloadId, pod: &Pod) {
        self.meter.totals.job_pods_cut_short += u64::from(pod.phase == Phase::Running);
        let Some(job) = self.workloads.all.get_mut(&id).filter(|workload| *workload.kind == *JOB) else { return };
        let back_off = (FIRST_BACK_OFF * (1 << job.failures.min(6))).min(LONGEST_BACK_OFF);
        (job.failures, job.rests_until) = (job.failures.saturating_add(1), self.now + back_off);
        self.after(back_off, Task::ResumeJob(id));
    }

    pub(in crate::world) fn resume_job(&mut self, id: WorkloadId) {
        self.edit_workload(id, |_| {});
    }
}
