use tenon_model::{Key, Money, Protection, SignedDuration};
use tenon_scenario::Context;
use tenon_sim::{Incident, Job, NewPrice, Offerings, Victims};

use crate::{assert_refused, compile, on_stage};

#[track_caller]
fn incident(fields: &str) -> Incident {
    let compiled = compile(&format!("- {{at: 5m, {fields}}}"), "").unwrap();
    let [(at, incident)] = compiled.timeline.incidents() else { panic!("expected one incident") };
    assert_eq!(at.as_secs(), 300);
    incident.clone()
}

/// The minute of each Job, and the first Job.
fn jobs(fields: &str) -> (Vec<i64>, Job) {
    let timeline = compile(&format!("- {{kind: cronJob, {fields}}}"), "").unwrap().timeline;
    let Incident::Job(first) = &timeline.incidents()[0].1 else { panic!("expected a Job") };
    (timeline.incidents().iter().map(|(at, _)| at.as_mins()).collect(), Job::clone(first))
}

#[test]
fn a_rollout_is_of_one_deployment_or_of_all() {
    assert!(matches!(
        incident("kind: rollout, cpu: 70%"),
        Incident::Rollout { deployment: None, cpu: 0.7, memory: 1.0 }
    ));
    let one = incident("kind: rollout, deployment: web, memory: 0.5");
    assert!(matches!(one, Incident::Rollout { deployment: Some(name), cpu: 1.0, memory: 0.5 } if &*name == "shop/web"));
}

#[test]
fn the_cloud_runs_out_interrupts_and_changes_prices() {
    let zone = tenon_fixtures::ZONES[0];
    let in_zone = Offerings { zone: Some(zone.into()), ..Offerings::default() };
    let stock_out = incident(&format!("kind: stock-out, zone: {zone}, for: 1h"));
    assert!(
        matches!(stock_out, Incident::StockOut { offerings, length } if offerings == in_zone && length.as_mins() == 60)
    );

    let victims = |fields: &str| match incident(&format!("kind: interruption, {fields}")) {
        Incident::Interruption(victims) => victims,
        other => panic!("{other:?}"),
    };
    assert_eq!(victims("node: node-1"), Victims::Node("node-1".into()));
    assert_eq!(victims(&format!("zone: {zone}, count: 3")), Victims::Spot(in_zone, 3));

    assert!(matches!(incident("kind: price, times: 120%"), Incident::Price { price: NewPrice::Times(1.2), .. }));
    let fixed = incident("kind: price, hourly: 0.25");
    assert!(matches!(fixed, Incident::Price { price: NewPrice::Hourly(Money(250_000_000)), .. }));
    assert!(matches!(incident("kind: restart"), Incident::Restart { .. }));
}

#[test]
fn a_cron_job_of_the_inputs_keeps_its_schedule_pods_and_concurrency_policy() {
    let (minutes, job) = jobs("name: report, runsFor: 15m");
    assert_eq!(minutes, [0, 20, 40]);
    assert_eq!((job.template.key, job.template.shape.requests.cpu, job.pods), (Key::new("shop", "report"), 2000, 3));
    assert_eq!(jobs("name: report, runsFor: 1m, at: 30m, schedule: '*/15 * * * *'").0, [30, 45]);
    let warnings = compile("- {kind: cronJob, name: report, runsFor: 1m}", "").unwrap().warnings;
    assert_eq!(
        warnings,
        ["t: line 1: name: CronJob shop/report has the time zone Europe/Paris; its schedule is read as UTC"]
    );
}

#[test]
fn a_cron_job_can_be_described_in_place() {
    let (minutes, job) =
        jobs("name: etl, schedule: '5,10 12 * * *', runsFor: 1h, pods: 2, cpu: 500m, memory: 1Gi, doNotDisrupt: true");
    assert_eq!((minutes, job.pods, job.runs_for), (vec![5, 10], 2, SignedDuration::from_hours(1)));
    assert_eq!((job.template.shape.requests.cpu, job.template.shape.requests.memory), (500, 1 << 30));
    assert_eq!((job.template.key, job.template.protection), (Key::new("default", "etl"), Protection::DoNotDisrupt));
}

#[test]
fn too_many_events_are_refused() {
    let flapping = "- {kind: hpa, deployment: web, series: s, target: 1, max: 2, stabilization: 0, repeat: true}\n\
        - {kind: hpa, deployment: mail/queue, series: s, target: 1, max: 2, stabilization: 0, repeat: true}";
    let error = on_stage(|context| {
        let context = Context { length: SignedDuration::from_hours(90 * 24), ..*context };
        tenon_scenario::compile("t", flapping, &context, &|_| Ok("0,1\n15,2".into())).map(drop).unwrap_err()
    });
    assert_eq!(error.to_string(), "t: line 2: brings the run beyond the limit of 1000000 events");
}

#[test]
fn what_would_do_nothing_or_something_else_is_refused() {
    for (fields, cause) in [
        ("kind: rollout, cpu: 70", "cpu: \"70\" is not a percentage such as 70%"),
        ("kind: rollout, deployment: mail/queue", "deployment: mail/queue is a StatefulSet"),
        ("kind: rollout, deployment: ''", "deployment: is empty"),
        ("kind: stockOut, for: 1h, zone: mars-1a", "zone: \"mars-1a\" leaves none of the catalog's offerings"),
        ("kind: stockOut", "for: missing"),
        ("kind: interruption, node: node-2", "node: the inputs have no node \"node-2\""),
        ("kind: interruption, node: node-1, count: 2", "count: cannot go with node"),
        ("kind: price, times: 2, hourly: 1", "times: give either this or hourly"),
        ("kind: cronJob, name: etl, runsFor: 1m", "name: the inputs have no CronJob \"etl\", only shop/report; to"),
        ("kind: cronJob, name: report", "runsFor: missing"),
        ("kind: cronJob, name: etl, cpu: 1, runsFor: 1m, schedule: daily", "schedule: expected five fields"),
    ] {
        assert_refused(&format!("- {{at: 1, {fields}}}"), "", &format!("t: line 1: {cause}"));
    }
}
