//! Timelines and series, through the public API.

mod autoscalers;
mod kinds;
mod series;
mod timelines;

use tenon_api::Input;
use tenon_model::SignedDuration;
use tenon_scenario::{Compiled, Context};
use tenon_sim::Incident;

const INPUTS: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {replicas: 2, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: queue, namespace: shop}
spec: {replicas: 0, template: {spec: {containers: [{name: main}]}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue, namespace: mail}
spec: {template: {spec: {containers: [{name: main}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: shop}
spec:
  schedule: '*/10 * * * *'
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  jobTemplate: {spec: {parallelism: 3, template: {spec: {containers: [{resources: {requests: {cpu: 2}}}]}}}}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
";

/// Gives `play` an hour, from noon, of the cluster above.
fn on_stage<T>(play: impl FnOnce(&Context) -> T) -> T {
    let mut input = Input::default();
    input.add_text("inputs", INPUTS).unwrap();
    let cron_jobs = input.cron_jobs();
    play(&Context {
        cluster: &input.finish().unwrap().cluster,
        catalog: &tenon_fixtures::catalog(),
        cron_jobs: &cron_jobs,
        start: "2026-01-05T12:00:00Z".parse().unwrap(),
        length: SignedDuration::from_hours(1),
    })
}

/// Compiles a timeline called `t`, for which every series is `series`.
fn compile(timeline: &str, series: &str) -> Result<Compiled, String> {
    on_stage(|context| {
        tenon_scenario::compile("t", timeline, context, &|_| Ok(series.into())).map_err(|e| e.to_string())
    })
}

/// The second and the replicas of each scaling.
#[track_caller]
fn scalings(timeline: &str, series: &str) -> Vec<(i64, u32)> {
    scalings_of(&compile(timeline, series).unwrap_or_else(|error| panic!("{error}\n{timeline}\n{series}")))
}

fn scalings_of(compiled: &Compiled) -> Vec<(i64, u32)> {
    let scaling = |(at, incident): &(SignedDuration, Incident)| match incident {
        Incident::Scale { replicas, .. } => (at.as_secs(), *replicas),
        other => panic!("{other:?} is no scaling"),
    };
    compiled.timeline.incidents().iter().map(scaling).collect()
}

#[track_caller]
fn assert_refused(timeline: &str, series: &str, expected: &str) {
    let message = compile(timeline, series).expect_err(expected);
    assert!(message.starts_with(expected), "{message}\ndoes not begin with\n{expected}");
}
