//! `tenon history` and `plan --prometheus` against a real Prometheus.

mod exporter;

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::mpsc;

use serde_json::{Value, json};
use tenon_model::{SignedDuration, Timestamp};
use tenon_sim::{Options, Scenario, Simulation};
use tenon_testbed::program::{json_of, tenon};
use tenon_testbed::{Chromium, free_port};

use crate::exporter::Prometheus;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cluster.yaml");
const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const POOL: &str = "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}
";

fn deployment(name: &str, replicas: u32, cpu: &str, memory: &str) -> String {
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": cpu, "memory": memory}}}]});
    let spec = json!({"replicas": replicas, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
    )
}

/// The midnight so many days before the last.
fn days_ago(days: i64) -> Timestamp {
    Timestamp::from_second((Timestamp::now().as_second() / 86_400 - days) * 86_400).unwrap()
}

/// Runs the manifests through the timeline, and has two exporters record that, but for the minutes that are `unscraped`.
fn live_through(
    manifests: &str,
    timeline: &Value,
    days: i64,
    prometheus: &mut Prometheus,
    unscraped: fn(i64) -> bool,
) -> Simulation {
    let mut input = tenon_api::Input::default();
    input.add_text("manifests", manifests).unwrap();
    let (cluster, start, length) = (input.finish().unwrap().cluster, days_ago(days), MINUTE * 1440 * days as i32);
    let catalog = tenon_catalog::provider_of(&cluster, Default::default()).offer(&cluster).unwrap().0;
    let context = tenon_scenario::Context { cluster: &cluster, catalog: &catalog, cron_jobs: &[], start, length };
    let timeline =
        tenon_scenario::compile("timeline", &timeline.to_string(), &context, &|_| unreachable!()).unwrap().timeline;
    let mut scenario = Scenario::new(cluster, catalog);
    scenario.timeline = timeline;
    let mut simulation = Simulation::new(scenario, Options::new(start, length)).unwrap();
    for minute in 1..=length.as_mins() {
        simulation.run_for(MINUTE);
        let exporters = if minute / 720 % 4 == 1 { &["a", "b"][..] } else { &["a"] };
        for exporter in exporters.iter().filter(|_| !unscraped(minute)) {
            prometheus.scrape(simulation.now(), exporter, simulation.cluster());
        }
        if minute % 30 == 0 {
            prometheus.flush();
        }
    }
    simulation
}

#[track_caller]
fn assert_near(found: &Value, wanted: f64, tolerance: f64) {
    let error = found.as_f64().unwrap() / wanted - 1.0;
    println!("{found} against {wanted:.3}: {:+.2}%", 100.0 * error);
    assert!(error.abs() <= tolerance, "{found} is not within {tolerance} of {wanted}");
}

#[test]
fn a_simulated_week_with_gaps_and_a_doubled_exporter_replays_to_its_own_bill() {
    let manifests =
        |web_cpu| format!("{POOL}{}{}", deployment("web", 4, web_cpu, "2Gi"), deployment("api", 3, "500m", "3Gi"));
    let mut timeline = vec![
        json!({"at": "3d5h", "kind": "rollout", "deployment": "web", "cpu": 0.5}),
        json!({"kind": "cronJob", "name": "report", "schedule": "0 2 * * *", "runsFor": "50m", "pods": 3, "cpu": 2, "memory": "4Gi"}),
    ];
    let curve = [4, 4, 8, 14, 18, 12, 9, 5].into_iter().cycle().take(56).enumerate();
    timeline.extend(
        curve.map(
            |(at, replicas)| json!({"at": at * 10_800 + 1234, "deployment": "web", "replicas": replicas + at / 8}),
        ),
    );
    // So few samples make it refuse the first queries.
    let mut prometheus = Prometheus::start(&["--query.max-samples=4000"]);
    let original = live_through(&manifests("1500m"), &timeline.into(), 7, &mut prometheus, |minute| {
        (700..725).contains(&(minute % 2500))
    });
    let (original, folder) = (original.summary(), tempfile::tempdir().unwrap());
    let (saved, now) = (folder.path().join("week.json").display().to_string(), days_ago(0).to_string());
    let history = ["history", "-", "--prometheus", &prometheus.url, "--now", &now];

    let report = json_of(&[&history[..], &["--save-timeline", &saved]].concat(), &manifests("750m"));

    let bill = original.cost_mean * 168.0;
    assert_near(&report["past"]["dollars"], bill, 0.01);
    assert_near(&report["replayDollars"], bill, 0.03);
    assert_near(&report["past"]["launches"], original.nodes_launched as f64, 0.1);
    assert_near(&report["past"]["restarts"], original.pod_restarts as f64, 0.25);
    assert!((0.6 * bill..bill).contains(&report["floorDollars"].as_f64().unwrap()), "{}", report["floorDollars"]);
    assert_eq!(
        [&report["gapSeconds"], &report["unreplayedShare"], &report["missingSeries"]],
        [&json!(4 * 26 * 60), &json!(0.0), &json!([])]
    );
    let again = json_of(&["simulate", "-", "--timeline", &saved, "--for=7d", "-q"], &manifests("750m"));
    assert_near(&again["costMean"], original.cost_mean, 0.03);

    let day = |format| {
        tenon(
            &[&history[..], &["--since=1d", format]].concat(),
            format!("{POOL}{}", deployment("web", 4, "750m", "2Gi")),
        )
    };
    let text = day("-o=text").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["These 24h cost ", "could not be replayed. The cluster no longer has Deployment default/api"] {
        assert!(text.contains(words), "{words}: {text}");
    }
    let mut browser = Chromium::start();
    browser.open(day("-o=html").stdout.as_bytes());
    browser.assert_legible("history");
}

#[test]
fn use_beside_requests_names_overloads_and_savings_and_minds_an_hpa() {
    let workloads = [("hog", 6.0, 900.0), ("idler", 0.05, 200.0), ("scaled", 0.05, 950.0)];
    let manifests: String = workloads.iter().map(|(name, ..)| deployment(name, 8, "1", "1Gi")).collect();
    let (mut prometheus, start) = (Prometheus::start(&[]), days_ago(0) - MINUTE * 60);
    for (minute, (name, cores, mebibytes)) in (0..=60).flat_map(|minute| workloads.map(|it| (minute, it))) {
        let (at, pod) = (start + MINUTE * minute, format!("{name}-5d4f8-abcde"));
        let labels = [("namespace", "default"), ("pod", &pod), ("container", "main")];
        prometheus.record(at, "container_cpu_usage_seconds_total", &labels, cores * 60.0 * f64::from(minute));
        prometheus.record(at, "container_memory_working_set_bytes", &labels, mebibytes * 1_048_576.0);
        let hpa = [
            ("namespace", "default"),
            ("horizontalpodautoscaler", "h"),
            ("scaletargetref_name", "scaled"),
            ("metric_name", "cpu"),
            ("metric_target_type", "utilization"),
        ];
        if name == "scaled" {
            ["kube_horizontalpodautoscaler_info", "kube_horizontalpodautoscaler_spec_target_metric"]
                .iter()
                .for_each(|it| prometheus.record(at, it, &hpa, 1.0));
        }
    }
    prometheus.flush();
    let now = days_ago(0).to_string();
    let plan = |manifests: &str, format| {
        tenon(&["plan", "-", "--prometheus", &prometheus.url, "--now", &now, format], format!("{POOL}{manifests}"))
            .stdout
    };
    let sizing = |manifests: &str| serde_json::from_str::<Value>(&plan(manifests, "-o=json")).unwrap()["sizing"].take();

    let all = sizing(&manifests);
    assert_eq!(all["overloaded"][0]["causes"], json!(["Deployment default/hog"]));
    assert!(all["headroom"]["cpu"].as_f64() > Some(0.4) && all["headroom"]["memory"].is_null(), "{all}");
    let changes = all["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["workload"].clone(), it["cpu"][1].as_i64().unwrap() / 10));
    assert_eq!(
        json!(Vec::from_iter(changes)),
        json!([["Deployment default/idler", 5], ["Deployment default/hog", 689]])
    );
    assert!(all["notes"].to_string().contains("The cpu of Deployment default/scaled is left alone: an HPA"), "{all}");

    let idle = sizing(&deployment("idler", 40, "1", "1Gi"));
    let [before, after] = ["asIs", "resized"].map(|it| idle[it]["hourlyCost"].as_f64().unwrap());
    assert_near(&idle["workloads"][0]["hourlySaving"], before - after, 1e-6);
    assert!(after < before / 3.0 && idle["overloaded"] == json!([]), "{idle}");
    assert!(plan(&manifests, "-o=text").contains("passes its capacity"));
}

/// A server that gives every request this answer, and hands on its head.
fn answering(status: &'static str, body: String) -> (String, mpsc::Receiver<String>) {
    let (listener, (heads, received)) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), mpsc::channel());
    let url = format!("http://{}/prefix", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = heads
                .send(BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect());
            write!(stream, "HTTP/1.0 {status}\r\n\r\n{body}").unwrap();
        }
    });
    (url, received)
}

#[test]
fn whatever_keeps_the_past_from_being_read_is_named() {
    let (empty, token) = (Prometheus::start(&[]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&token, "\u{feff}secret\r\n").unwrap();
    let (guarded, heads) = answering("401 Unauthorized", "no".into());
    let refusal = json!({"status": "error", "error": "query processing would load too many samples"});
    for (url, words) in [
        (format!("http://127.0.0.1:{}", free_port()), "it cannot be reached: Connection refused"),
        (guarded, "it refuses the credentials (HTTP 401)"),
        (answering("200 OK", "<html>".into()).0, "no Prometheus API answers there"),
        (answering("422 Unprocessable", refusal.to_string()).0, "too many samples"),
        (empty.url.clone(), "kube-state-metrics is not scraped"),
    ] {
        let access = [
            "--prometheus-header=X-Scope-OrgID: shop",
            r#"--prometheus-label=cluster=a"} or b"#,
            "--prometheus-token-file",
        ];
        let outcome = tenon(
            &[&["history", EXAMPLE, "--prometheus", &url], &access[..], &[token.path().to_str().unwrap()]].concat(),
            "",
        );
        assert!(
            outcome.status == Some(1) && outcome.stdout.is_empty() && outcome.stderr.contains(words),
            "{words}: {}",
            outcome.stderr
        );
    }
    let head: String = heads.recv().unwrap();
    assert!(
        ["GET /prefix/api/v1/query?", "x-scope-orgid: shop", "authorization: Bearer secret"]
            .iter()
            .all(|it| head.contains(it)),
        "{head}"
    );
    let outcome = tenon(&["plan", EXAMPLE, "--prometheus", &empty.url], "");
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("cAdvisor is not scraped"), "{}", outcome.stderr);
}

#[test]
fn a_partial_answer_is_said_to_be_one() {
    let end = days_ago(0).as_second();
    let points = Vec::from_iter((end - 3600..=end).step_by(60).map(|at| json!([at, at.to_string()])));
    let result = json!([{"metric": {}, "value": [end, "1"], "values": points}]);
    let answer = json!({"status": "success", "data": {"result": result}, "warnings": ["store eu-1 is down"]});
    let (url, _) = answering("200 OK", answer.to_string());
    let outcome =
        tenon(&["history", EXAMPLE, "--prometheus", &url, "--since=1h", "--now", &days_ago(0).to_string()], "");
    for words in ["has warned of partial answers", "store eu-1 is down"] {
        assert!(outcome.stdout.contains(words), "{}{}", outcome.stdout, outcome.stderr);
    }
}
