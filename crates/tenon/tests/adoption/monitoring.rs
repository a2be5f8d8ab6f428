//! Real Prometheus scrapes a real Tenon, and runs the chart's alert rules and the dashboard's queries.
//!
//! `TENON_TEST_DASHBOARDS` may name a folder of more dashboards, such as Karpenter's own, whose queries must have data.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::helm::render;
use tenon_testbed::manifests::{self, LARGE};
use tenon_testbed::{Delays, World, free_port, items_at, of_kind};

use crate::prometheus::{Prometheus, serve};

/// A Tenon with which everything is wrong, and gets worse with each scrape.
fn ailing(scrape: usize) -> String {
    let many = scrape * 100;
    format!(
        r#"tenon_leader 0
tenon_dry_run 0
tenon_stale 1
tenon_paused 1
tenon_rival 1
tenon_oldest_pending_pod_seconds 1000
tenon_oldest_gated_pod_seconds 100
tenon_oldest_deleting_node_seconds 4000
tenon_steps_total{{nodepool="a",reason="empty",result="undone"}} {many}
tenon_steered_pods_total{{result="miss"}} {many}
tenon_steered_pods_total{{result="hit"}} {scrape}
karpenter_cloudprovider_errors_total{{method="Create"}} {many}
karpenter_nodepools_usage{{nodepool="a",resource_type="cpu"}} 95
karpenter_nodepools_limit{{nodepool="a",resource_type="cpu"}} 100
"#
    )
}

#[test]
fn prometheus_answers_the_dashboard_and_alerts_only_on_trouble() {
    let rendered = render("prometheusRule.enabled=true,dashboard.enabled=true");
    let mut rules = of_kind(&rendered, "PrometheusRule")[0]["spec"].clone();
    rules["groups"][0]["rules"].as_array_mut().unwrap().iter_mut().for_each(|rule| rule["for"] = "0s".into());
    let world = World::for_chart(Delays { node_boot: Duration::from_secs(1), ..Delays::default() });
    let [leader_port, standby_port, ailing_port] = [(); 3].map(|()| free_port());
    let targets = [("real", leader_port), ("real", standby_port), ("ailing", ailing_port)];
    let prometheus = Prometheus::start(&world.folder(), &targets, &rules);
    serve(ailing_port, ailing);

    world.install_chart("crds.karpenter=true,replicas=0").unwrap();
    add_wasteful_fleet(&world);
    let firing = |selector: &str| -> BTreeSet<String> {
        let alerts = prometheus.query(&format!("ALERTS{{alertstate='firing'{selector}}}"));
        alerts.iter().map(|alert| alert["metric"]["alertname"].to_string()).collect()
    };
    let all = items_at(&rules, "/groups/0/rules").iter().map(|rule| rule["alert"].to_string()).collect();
    world.wait_until("every alert fires", || firing("") == all);

    let leader = world.run_deployed(leader_port);
    world.wait_until("it leads", || leader.gauge("tenon_leader") == Some(1.0));
    let _standby = world.run_deployed(standby_port);
    for expression in [
        "sum(up{cluster='real'}) == 2",
        "sum(karpenter_nodes_terminated_total{nodepool='default', zone='zone-a'}) == 1",
        "sum(karpenter_nodes_created_total) == 1",
        "sum(karpenter_nodeclaims_disrupted_total{reason='underutilized'}) == 1",
        "sum(karpenter_voluntary_disruption_decisions_total{decision='replace'}) == 1",
        "sum(tenon_steps_total{cluster='real', result='done'}) == 1",
        "sum(tenon_evictions_total{reason='underutilized'}) == 2",
        "sum(tenon_steered_pods_total{cluster='real'}) == 2",
        // A large node that is pinned, and a small one for the other large one.
        "abs(sum(tenon_cost_dollars_per_hour) - 1.05) < 0.001",
        "abs(sum(tenon_steps_realised_saving_dollars_per_hour) - 0.75) < 0.001",
        "sum(tenon_saving_blocked_dollars_per_hour{reason='DoNotDisrupt'}) > 0",
        "count(karpenter_nodes_allocatable{resource_type='cpu'}) == 2",
        "sum(karpenter_pods_state{phase='Running'}) == 3",
        "karpenter_nodes_termination_duration_seconds{quantile='0.5'} >= 0",
    ] {
        world.wait_until(expression, || prometheus.holds(expression));
    }

    let own = of_kind(&rendered, "ConfigMap")[0]["data"]["tenon.json"].as_str().unwrap().to_owned();
    let folder = std::env::var_os("TENON_TEST_DASHBOARDS").map(|folder| fs::read_dir(folder).unwrap());
    let others = folder.into_iter().flatten().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    for dashboard in others.chain([own]) {
        let queries = queries(&serde_json::from_str(&dashboard).unwrap());
        assert!(queries.len() > 10);
        queries.iter().for_each(|query| world.wait_until(query, || prometheus.holds(query)));
    }
    world.wait_until("no alert is about the real Tenon", || firing(", cluster!='ailing'").is_empty());
    assert!(prometheus.holds("max(max_over_time(scrape_samples_scraped{cluster='real'}[1h])) > 100"));
    let complaints = fs::read_to_string(world.folder().join("prometheus.log")).unwrap();
    assert!(
        !complaints.contains("Evaluating rule failed") && !complaints.contains("Error on ingesting"),
        "{complaints}"
    );
    assert!(!world.log().contains("forbidden"), "{}", world.log());
    assert_eq!(world.forbidden_writes(), [Value::Null; 0]);
}

/// Two large nodes: one with two small pods, and one that is pinned and closed to them.
fn add_wasteful_fleet(world: &World) {
    world.create(&manifests::node_class());
    let mut pool = manifests::pool("default");
    pool["spec"]["limits"] = json!({"cpu": "1000", "memory": "4Ti"});
    let pool = world.create(&pool);
    world.add_node("pinned", LARGE, &pool);
    let mut batch = manifests::deployment("batch", 1);
    batch["spec"]["template"]["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    world.deploy(&batch);
    world.patch("/api/v1/nodes/pinned", &json!({"spec": {"unschedulable": true}}));
    world.add_node("wasted", LARGE, &pool);
    world.deploy(&manifests::deployment("web", 2));
}

/// Every query of a dashboard that is about the autoscaler, with its variables filled in.
fn queries(part: &Value) -> Vec<String> {
    let values =
        [("$__rate_interval", "1m"), ("$cluster", "real"), ("$controller", "Evict"), ("$distribution_filter", "zone")];
    let any = ["$nodepool", "$arch", "$capacity_type", "$instance_type", "$zone"].map(|name| (name, ".*"));
    match (part["expr"].as_str(), part) {
        (Some(query), _) if query.contains("node_time_seconds") => Vec::new(),
        (Some(query), _) => {
            vec![values.iter().chain(&any).fold(query.to_owned(), |query, (name, value)| query.replace(name, value))]
        }
        (None, Value::Object(fields)) => fields.values().flat_map(queries).collect(),
        (None, Value::Array(items)) => items.iter().flat_map(queries).collect(),
        _ => Vec::new(),
    }
}
