//! The past as a timeline for today's cluster, which has the constraints that no series shows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tenon_api::CronJob;
use tenon_model::{Cluster, Key, Resources};

use crate::Past;
use crate::coverage::end_after;
use crate::demand::Curve;
use crate::past::{Owner, PodLife, REQUESTS};
use crate::prometheus::STEP;

/// A timeline takes no factor beyond this, or its inverse.
const LARGEST_FACTOR: f64 = 10.0;

/// What can be replayed.
#[derive(Clone, Debug, PartialEq)]
pub struct Replay {
    /// A timeline, as JSON.
    pub timeline: String,
    /// The share of the requested CPU-hours that it leaves out, if requests are known.
    pub unreplayed_share: Option<f64>,
    /// The workloads that had those, and that the cluster no longer has. The largest comes first.
    pub unreplayed: Vec<String>,
}

type Entry = (i64, Value);

impl Past {
    /// What workloads wanted, and not the lives of their pods, which would bring the old autoscaler's evictions along.
    pub fn replay(&self, cluster: &Cluster, cron_jobs: &[CronJob]) -> Replay {
        let running = cluster.pods().filter(|pod| pod.is_active()).map(|pod| pod.workload());
        let mut today: BTreeSet<Owner> = running.map(|it| (it.kind.into(), Key::new(it.namespace, it.name))).collect();
        let declared = cluster.deployments.values().filter(|it| it.template.is_some());
        today.extend(declared.map(|it| ("Deployment".into(), it.key.clone())));
        let (mut entries, mut all_hours, mut lost) = (Vec::new(), 0.0, Vec::new());
        for (workload, sets) in self.workloads() {
            let cpu = |set: &Owner| self.requests.get(set).map_or(0.0, |requests| requests.cpu as f64);
            let hours: f64 = sets.iter().map(|(set, curve)| cpu(set) * curve.pod_hours(&self.span)).sum();
            all_hours += hours;
            if today.contains(&workload)
                && ["Deployment", "Rollout", "ReplicaSet", "StatefulSet"].contains(&&*workload.0)
            {
                entries.extend(self.rollouts(&workload, &sets).into_iter().chain(self.scalings(&workload, &sets)));
            } else {
                lost.push((hours, format!("{} {}", workload.0, workload.1)));
            }
        }
        let (jobs, job_hours) = self.jobs(cluster, cron_jobs);
        entries.extend([(self.span.start, json!({"kind": "endJobs"}))].into_iter().chain(jobs));
        entries.sort_by_key(|(at, _)| *at);
        let line = |(at, mut entry): Entry| {
            entry["at"] = (at - self.span.start).max(0).into();
            entry.to_string()
        };
        lost.sort_by(|a, b| b.0.total_cmp(&a.0));
        let share =
            lost.iter().fold(0.0, |sum, (hours, _)| sum + hours) / f64::max(all_hours + job_hours, f64::MIN_POSITIVE);
        Replay {
            timeline: format!("[\n{}\n]\n", entries.into_iter().map(line).collect::<Vec<_>>().join(",\n")),
            unreplayed_share: (!self.missing.contains(&REQUESTS)).then_some(share),
            unreplayed: lost.into_iter().map(|(_, name)| name).collect(),
        }
    }

    /// Each workload, with the sets that have owned its pods.
    fn workloads(&self) -> BTreeMap<Owner, Vec<(Owner, &Curve)>> {
        let mut workloads: BTreeMap<Owner, Vec<_>> =
            self.deployments.0.keys().map(|key| (("Deployment".into(), key.clone()), Vec::new())).collect();
        for (kind, curves) in [("ReplicaSet", &self.replica_sets), ("StatefulSet", &self.stateful_sets)] {
            for (key, curve) in &curves.0 {
                let set: Owner = (kind.into(), key.clone());
                let stem = key.name.rsplit_once('-').map(|(stem, _)| Key::new(key.namespace.clone(), stem));
                let by_name = stem.filter(|it| kind == "ReplicaSet" && self.deployments.0.contains_key(it));
                let parent = self.parents.get(&set).cloned().or(by_name.map(|key| ("Deployment".into(), key)));
                workloads.entry(parent.unwrap_or_else(|| set.clone())).or_default().push((set, curve));
            }
        }
        workloads
    }

    fn scalings(&self, (kind, key): &Owner, sets: &[(Owner, &Curve)]) -> Vec<Entry> {
        let own = self.deployments.0.get(key).filter(|_| &**kind == "Deployment").cloned();
        let curve = own.unwrap_or_else(|| Curve::sum(sets.iter().map(|(_, curve)| *curve)));
        let later = curve.0.iter().copied().filter(|(at, _)| *at > self.span.start);
        let counts = [(self.span.start, curve.at(self.span.start))].into_iter().chain(later);
        counts.map(|(at, replicas)| (at, json!({"deployment": key.to_string(), "replicas": replicas}))).collect()
    }

    /// Today's pods are of the last set, so the first entry takes their requests back to those of the first.
    fn rollouts(&self, (kind, key): &Owner, sets: &[(Owner, &Curve)]) -> Vec<Entry> {
        let mut starts: Vec<(i64, &Owner)> =
            sets.iter().flat_map(|(set, curve)| curve.starts().map(move |at| (at, set))).collect();
        starts.sort();
        starts.dedup_by_key(|(_, set)| *set);
        let Some((&(_, first), &(_, last))) = starts.first().zip(starts.last()).filter(|_| &**kind == "Deployment")
        else {
            return Vec::new();
        };
        let factors = |from: &Owner, to: &Owner| {
            ["cpu", "memory"].map(|name| {
                match [from, to].map(|set| self.requests.get(set).map_or(0, |it| it.get(name))) {
                    [0, _] | [_, 0] => 1.0,
                    [from, to] => (to as f64 / from as f64).clamp(1.0 / LARGEST_FACTOR, LARGEST_FACTOR),
                }
            })
        };
        let back = Some((self.span.start, factors(last, first))).filter(|(_, factors)| *factors != [1.0; 2]);
        let later = starts.array_windows().map(|[(_, from), (at, to)]| (*at, factors(from, to)));
        let entry = |[cpu, memory]: [f64; 2]| json!({"kind": "rollout", "deployment": key.to_string(), "cpu": cpu, "memory": memory});
        back.into_iter().chain(later).map(|(at, factors)| (at, entry(factors))).collect()
    }

    /// The pods of other owners as Jobs, alike ones together, and their millicore-hours.
    fn jobs(&self, cluster: &Cluster, cron_jobs: &[CronJob]) -> (Vec<Entry>, f64) {
        let known: BTreeSet<&Key> = cron_jobs.iter().map(|job| &job.key).collect();
        let (mut jobs, mut hours) = (BTreeMap::new(), 0.0);
        for PodLife { key, owner, created, started, completed, last_seen, requests } in self.pods.values() {
            let at = created.unwrap_or(*last_seen).max(self.span.start);
            let length = completed.unwrap_or_else(|| end_after(*last_seen, &self.gaps)) - started.unwrap_or(at).max(at);
            hours += requests.cpu as f64 * length.max(0) as f64 / 3600.0;
            // One that runs for good is in the cluster already.
            if length > 0 && cluster.pod(key).is_none_or(|pod| pod.shape.runs_once) {
                let cron_job = self.parents.get(owner).map(|(_, key)| key).filter(|key| known.contains(key));
                let name = cron_job.unwrap_or(if ["", "<none>"].contains(&&*owner.0) { key } else { &owner.1 });
                let size = cron_job.is_none().then_some(requests).map(|it: &Resources| (it.cpu, it.memory));
                let length = ((length + STEP / 2) / STEP).max(1) * STEP;
                *jobs.entry((at / STEP * STEP, name, length, size)).or_insert(0) += 1;
            }
        }
        let entries = jobs.into_iter().map(|((at, name, length, size), pods)| {
            let mut entry =
                json!({"kind": "job", "name": name.to_string(), "runsFor": format!("{length}s"), "pods": pods});
            if let Some((cpu, memory)) = size {
                (entry["cpu"], entry["memory"]) = (format!("{cpu}m").into(), memory.into());
            }
            (at, entry)
        });
        (entries.collect(), hours)
    }
}
