//! The workloads that pods belong to.

use std::sync::Arc;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::{Amount, Cluster, Cron, Key, Name, Pod, Uid, keys};

/// Labels that tell one revision of a workload's pods from the next: a Deployment's, an Argo Rollout's, a StatefulSet's.
const REVISION_LABELS: [&str; 3] = [keys::POD_TEMPLATE_HASH, "rollouts-pod-template-hash", "controller-revision-hash"];

/// A rollout that has made no pod for this long is stuck or paused: Kubernetes' default progress deadline.
const ROLLOUT_PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// A pod's name begins with that of its workload, or with at least so many bytes of it.
const LONGEST_NAME_PREFIX: usize = 50;

/// A Deployment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    /// Namespace and name.
    pub key: Key,
    /// `spec.replicas`.
    pub replicas: u32,
    /// How it replaces its pods.
    pub strategy: Strategy,
    /// `spec.minReadySeconds`.
    pub min_ready: SignedDuration,
    /// Its template as a pending pod without name or owner, unless that could not be read.
    pub template: Option<Arc<Pod>>,
    /// Whether some of its pods are of an earlier template, from which their ReplicaSet would make them again.
    pub has_old_pods: bool,
}

/// A StatefulSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatefulSet {
    /// Namespace and name.
    pub key: Key,
    /// Its template as a pending pod without name or owner, unless that could not be read.
    pub template: Option<Arc<Pod>>,
    /// The earlier revision at which a `partition` keeps some of its pods.
    pub kept_revision: Option<Name>,
}

/// A Job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// Namespace and name.
    pub key: Key,
    /// Its UID; empty in a manifest.
    pub uid: Uid,
    /// The kind of its own controller, such as `CronJob`.
    pub owner_kind: Option<Name>,
    /// Whether its `podFailurePolicy` does not count an eviction as a failure.
    pub ignores_disruption: bool,
}

/// When a CronJob runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CronSchedule {
    /// Namespace and name.
    pub key: Key,
    /// Its schedule and time zone, unless Tenon cannot read them.
    pub schedule: Option<(Cron, TimeZone)>,
    /// `spec.suspend`.
    pub is_suspended: bool,
}

impl CronSchedule {
    /// Its first run after `moment`, if that is known.
    pub fn next_after(&self, moment: Timestamp) -> Option<Timestamp> {
        let (cron, zone) = self.schedule.as_ref().filter(|_| !self.is_suspended)?;
        let on_the_wall = cron.next_after(Offset::UTC.to_timestamp(zone.to_datetime(moment)).ok()?)?;
        zone.to_timestamp(Offset::UTC.to_datetime(on_the_wall)).ok()
    }
}

/// How a Deployment replaces its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// All old ones stop first.
    Recreate,
    /// A few at a time.
    RollingUpdate {
        /// `maxSurge`. A share rounds up.
        max_surge: Amount,
        /// `maxUnavailable`. A share rounds down.
        max_unavailable: Amount,
    },
}

impl Default for Strategy {
    fn default() -> Self {
        Self::RollingUpdate { max_surge: Amount::Percent(25), max_unavailable: Amount::Percent(25) }
    }
}

impl Deployment {
    /// How many pods it may run beyond its replicas.
    pub fn surge(&self) -> u32 {
        match self.strategy {
            Strategy::Recreate => 0,
            Strategy::RollingUpdate { max_surge, .. } => max_surge.of(self.replicas),
        }
    }
}

/// What a pod is a replica of, through all its revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload<'a> {
    /// Its namespace.
    pub namespace: &'a str,
    /// `Deployment` for the pods of a Deployment's ReplicaSets, or else the kind of the controller.
    pub kind: &'a str,
    /// Its name.
    pub name: &'a str,
}

impl Workload<'_> {
    /// How the names of its pods begin, if its controller names them as Kubernetes' own do.
    pub(crate) fn pod_prefix(&self) -> String {
        let prefix = &self.name[..self.name.floor_char_boundary(LONGEST_NAME_PREFIX)];
        if prefix == self.name { format!("{prefix}-") } else { prefix.to_owned() }
    }
}

impl std::fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Pod {
    /// Its workload. A pod without a controller is its own.
    pub fn workload(&self) -> Workload<'_> {
        let namespace = &*self.key.namespace;
        let Some(owner) = &self.owner else { return Workload { namespace, kind: "Pod", name: &self.key.name } };
        // A ReplicaSet is named after its owner and its revision.
        let parent = |label| owner.name.strip_suffix(&**self.labels.get(label)?)?.strip_suffix('-');
        let parents = ["Deployment", "Rollout"].into_iter().zip(REVISION_LABELS);
        let mut parents = parents.filter(|_| &*owner.kind == "ReplicaSet");
        let parent = parents.find_map(|(kind, label)| Some((kind, parent(label)?)));
        let (kind, name) = parent.unwrap_or((&owner.kind, &owner.name));
        Workload { namespace, kind, name }
    }

    /// The revision of its workload's template that it was made from.
    pub fn revision(&self) -> Option<&Name> {
        REVISION_LABELS.iter().find_map(|label| self.labels.get(label))
    }

    /// Its former `pod-template-hash`, if Tenon has released it from its ReplicaSet so that its replacement starts.
    pub fn released_from(&self) -> Option<&Name> {
        self.owner.is_none().then(|| self.labels.get(keys::RELEASED)).flatten()
    }
}

impl Cluster {
    /// If the workload runs several revisions and is still making pods, when that stops counting as a rollout.
    pub fn rollout_end(&self, workload: Workload, now: Timestamp) -> Option<Timestamp> {
        let prefix = workload.pod_prefix();
        let named = self.pods_named(workload.namespace, &prefix).filter(|pod| pod.is_active());
        let own = named.filter(|pod| pod.workload() == workload);
        let mut revisions = own.clone().filter_map(|pod| pod.revision());
        let first = revisions.next()?;
        revisions.find(|revision| *revision != first)?;
        own.filter_map(|pod| pod.created_at?.checked_add(ROLLOUT_PATIENCE).ok()).max().filter(|end| *end > now)
    }

    /// The Job that owns the pod. Other projects call a kind of theirs `Job` too, so the UID must agree.
    pub fn job_of(&self, pod: &Pod) -> Option<&Job> {
        let owner = pod.owner.as_ref().filter(|owner| &*owner.kind == "Job")?;
        let job = self.jobs.get(&Key::new(pod.key.namespace.clone(), owner.name.clone()))?;
        (job.uid.is_empty() || job.uid == owner.uid).then_some(job)
    }

    /// The pod's Deployment, if the pod serves and its replacement could run beside it.
    pub fn surging_deployment(&self, pod: &Pod) -> Option<&Deployment> {
        let Workload { namespace, kind: "Deployment", name } = pod.workload() else { return None };
        let deployment = self.deployments.get(&Key::new(namespace, name))?;
        // Each pod gets its own claim for a generic ephemeral volume.
        let is_shareable = |claim: &Name| {
            claim.strip_prefix(&*pod.key.name).is_some_and(|volume| volume.starts_with('-'))
                || self.volume_claims.get(&Key::new(namespace, claim.clone())).is_some_and(|claim| claim.many_nodes)
        };
        // Its siblings may hold every other zone.
        let needs_own_domain = pod.shape.anti_affinity.iter().any(|term| {
            &*term.topology_key != keys::HOSTNAME
                && term.matches(&pod.key, &pod.labels, &self.namespace_labels(&pod.key.namespace))
        });
        let can_surge = deployment.surge() > 0
            && pod.ready
            && pod.is_active()
            && pod.shape.inline_disks.is_empty()
            && pod.volume_claims.iter().all(is_shareable)
            && !(needs_own_domain && deployment.replicas > 1);
        can_surge.then_some(deployment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cron_job_runs_by_the_clock_of_its_time_zone() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let job = CronSchedule { schedule: Some(("30 9 * * *".parse().unwrap(), berlin)), ..CronSchedule::default() };
        let next = |after: &str| job.next_after(after.parse().unwrap()).unwrap().to_string();
        assert_eq!(next("2026-01-05T08:00:00Z"), "2026-01-05T08:30:00Z");
        assert_eq!(next("2026-03-28T08:30:00Z"), "2026-03-29T07:30:00Z");
    }
}
