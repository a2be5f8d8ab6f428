//! What a scrape shows after known events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_control::{Conclusion, Decision, Event, Fact, Outcome};
use tenon_fixtures::{Fixture, NOW, catalog, key, launch, minutes_ago, node, pod, pool};
use tenon_metrics::{Metrics, Options};
use tenon_model::{
    BudgetSize, Cluster, Cost, DisruptionReason, Drain, Key, Kind, Money, Move, Phase, Plan, Price, SignedDuration,
    Step, Timestamp, keys,
};

/// A process's metrics, and the cluster that its loop holds.
struct Process {
    metrics: Metrics,
    cluster: Cluster,
}

impl Process {
    fn start(options: Options, is_leading: bool, objects: impl Fixture) -> Self {
        let mut process = Self { metrics: Metrics::new(minutes_ago(1), options), cluster: Cluster::default() };
        process.metrics.set_leading(is_leading);
        process.send(Event::Catalog(Arc::new(catalog())));
        process.apply(objects);
        process.send(Event::Synced);
        process
    }

    fn leader(objects: impl Fixture) -> Self {
        Self::start(Options { provider: "kwok".into(), ..Options::default() }, true, objects)
    }

    fn send(&mut self, event: Event) {
        self.metrics.observe(NOW, &event, &self.cluster);
        match event {
            Event::Applied(object) => self.cluster.apply(object),
            Event::Removed(kind, key) => self.cluster.remove(kind, &key),
            _ => {}
        }
    }

    fn apply(&mut self, objects: impl Fixture) {
        objects.objects().into_iter().for_each(|object| self.send(Event::Applied(object)));
    }

    fn record(&self, fact: Fact) {
        self.metrics.record(NOW, &fact, &self.cluster);
    }

    fn scrape(&self) -> Scrape {
        self.scrape_at(NOW)
    }

    /// Checks what Prometheus insists on: one heading for each metric, and no series twice.
    fn scrape_at(&self, now: Timestamp) -> Scrape {
        let (mut headings, mut samples) = (BTreeSet::new(), BTreeMap::new());
        for line in self.metrics.render(now, self.cluster.clone()).lines() {
            if line.starts_with('#') {
                assert!(headings.insert(line.to_owned()), "{line}");
            } else {
                let (series, value) = line.rsplit_once(' ').unwrap();
                assert_eq!(samples.insert(series.to_owned(), value.parse::<f64>().unwrap()), None, "{line}");
            }
        }
        Scrape(samples)
    }
}

struct Scrape(BTreeMap<String, f64>);

impl Scrape {
    /// Each line is a metric's name, some of its labels and the value of the one series that has them.
    #[track_caller]
    fn shows(&self, lines: &str) {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let words: Vec<_> = line.split(' ').collect();
            let [name, labels @ .., wanted] = words.as_slice() else { panic!("{line}") };
            let labels: Vec<_> = labels.iter().map(|label| label.replace('=', "=\"") + "\"").collect();
            let found = self.0.iter().filter(|(series, _)| {
                let parts: Vec<_> = series.split(['{', ',', '}']).collect();
                parts[0] == *name && labels.iter().all(|label| parts.contains(&label.as_str()))
            });
            let found: Vec<_> = found.collect();
            let wanted: f64 = wanted.parse().unwrap();
            assert!(matches!(found[..], [(_, value)] if (value - wanted).abs() < 1e-9), "{line}: {found:?}");
        }
    }

    fn mentions(&self, text: &str) -> bool {
        self.0.keys().any(|series| series.contains(text))
    }
}

fn fleet() -> Vec<tenon_model::Object> {
    let types = catalog().types;
    [
        pool("default").limit("cpu", 16_000).limit("nvidia.com/gpu", 2).budget(BudgetSize::Percent(60)).objects(),
        node("n1", &types["large"]).label("karpenter.k8s.aws/instance-family", "m6i").objects(),
        node("n2", &types["small"]).zone("b").taint(keys::DISRUPTED).objects(),
        node("own", &types["small"]).unmanaged().objects(),
        pod("web-1").cpu(1500).on("n1").objects(),
        pod("agent-1").cpu(300).owned_by("DaemonSet").on("n1").objects(),
        pod("web-2").objects(),
    ]
    .concat()
}

#[test]
fn gauges_describe_the_cluster_in_karpenters_terms() {
    Process::leader(fleet()).scrape().shows(
        "karpenter_nodes_allocatable node_name=n1 resource_type=cpu nodepool=default zone=a instance_family=m6i 8
         karpenter_nodes_allocatable node_name=own resource_type=memory managed=false 4294967296
         karpenter_nodes_total_pod_requests node_name=n1 resource_type=cpu instance_type=large arch=amd64 1.8
         karpenter_nodes_total_daemon_requests node_name=n1 resource_type=pods capacity_type=on-demand 1
         karpenter_nodes_current_lifetime_seconds node_name=n2 86400
         karpenter_nodepools_usage nodepool=default resource_type=cpu 10
         karpenter_nodepools_usage resource_type=nodes 2
         karpenter_nodepools_usage resource_type=nvidia.com/gpu 0
         karpenter_nodepools_limit resource_type=cpu 16
         karpenter_nodepools_allowed_disruptions reason=empty 2
         karpenter_nodepools_nodes_consuming_budgets reason=empty 1
         karpenter_nodepools_cost_total nodepool=default 0.46
         karpenter_cluster_utilization_percent resource_type=cpu 15
         karpenter_cluster_state_node_count 3
         karpenter_pods_state name=web-1 node=n1 zone=a owner=/apis/apps/v1/namespaces/apps/replicasets/web 1
         karpenter_pods_state name=web-2 phase=Pending scheduled=false managed=false 1
         karpenter_pods_unbound_time_seconds 3600
         karpenter_scheduler_queue_depth 1
         karpenter_cloudprovider_instance_type_offering_price_estimate instance_type=medium zone=c 0.19
         operator_nodeclaim_status_condition_count name=n1-claim type=Ready status=True 1
         tenon_cost_dollars_per_hour nodepool=default 0.46
         tenon_oldest_pending_pod_seconds 3600
         tenon_leader 1",
    );
}

#[test]
fn a_node_is_counted_once_as_it_comes_and_goes_and_leaves_no_series() {
    let mut process = Process::leader(fleet());
    assert!(!process.scrape().mentions("nodes_created_total"), "the first listing is no news");
    let new = node("n3", &catalog().types["small"]).zone("c");
    process.apply(new.clone());
    process.apply(new.with(|node| node.deleted_at = Some(minutes_ago(2))));
    // The loop may learn from its own write that the node is gone, before the watch says so.
    process.cluster.remove(Kind::Node, &Key::new("", "n3"));
    for _ in 0..2 {
        process.send(Event::Removed(Kind::Node, Key::new("", "n3")));
        process.send(Event::Removed(Kind::Claim, Key::new("", "n3-claim")));
    }
    let scrape = process.scrape();
    scrape.shows(
        "karpenter_nodes_created_total nodepool=default zone=c 1
         karpenter_nodes_terminated_total nodepool=default zone=c 1
         karpenter_nodeclaims_terminated_total capacity_type=on-demand 1
         karpenter_nodes_termination_duration_seconds quantile=0.5 120
         karpenter_nodes_lifetime_duration_seconds_bucket le=43200 0
         karpenter_nodes_lifetime_duration_seconds_bucket le=86400 1
         karpenter_nodes_lifetime_duration_seconds_bucket le=+Inf 1",
    );
    assert!(!scrape.mentions("n3"));

    process.send(Event::Stale(true));
    process.cluster.remove(Kind::Node, &Key::new("", "n2"));
    process.scrape_at(NOW + SignedDuration::from_secs(7)).shows(
        "tenon_stale 1
         karpenter_cluster_state_synced 0
         karpenter_cluster_state_unsynced_time_seconds 7",
    );
    process.send(Event::Stale(false));
    process.scrape().shows("karpenter_nodes_terminated_total zone=b 1\ntenon_stale 0");
    process.send(Event::Removed(Kind::Pool, Key::new("", "default")));
    assert!(!process.scrape().mentions("nodes_terminated_total"));
}

#[test]
fn a_summary_has_the_quantiles_of_ten_minutes_and_the_count_of_all_time() {
    let mut process = Process::leader(fleet());
    for age in 1..=100 {
        let pending =
            pod(&format!("job-{age}")).with(|pod| pod.created_at = Some(NOW - SignedDuration::from_secs(age)));
        let running = pending.clone().on("n1").with(|pod| pod.phase = Phase::Running);
        process.apply(vec![pending, running.clone(), running]);
    }
    process.scrape().shows(
        "karpenter_pods_startup_duration_seconds quantile=0 1
         karpenter_pods_startup_duration_seconds quantile=0.5 50
         karpenter_pods_startup_duration_seconds quantile=0.99 99
         karpenter_pods_startup_duration_seconds quantile=1 100
         karpenter_pods_bound_duration_seconds_sum 5050",
    );
    let later = process.scrape_at(NOW + SignedDuration::from_mins(10));
    later.shows("karpenter_pods_startup_duration_seconds_count 100");
    assert!(later.0[r#"karpenter_pods_startup_duration_seconds{quantile="1"}"#].is_nan());
}

#[test]
fn each_metric_has_karpenters_type() {
    let mut process = Process::leader(fleet());
    process.apply(pod("web-2").on("n1").with(|pod| pod.phase = Phase::Running));
    let text = process.metrics.render(NOW, process.cluster.clone());
    for heading in [
        "tenon_steps_total counter",
        "karpenter_nodepools_cost_total gauge",
        "karpenter_build_info gauge",
        "karpenter_pods_bound_duration_seconds histogram",
        "karpenter_pods_startup_duration_seconds summary",
    ] {
        assert!(text.contains(&format!("\n# TYPE {heading}\n")), "{heading}");
    }
    let declared = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    assert_eq!(declared.filter(|name| !tenon_metrics::names().any(|it| it == *name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn facts_and_actions_are_counted() {
    let process = Process::leader(fleet());
    let step = Decision {
        pool: "default".into(),
        launches: vec!["new".into()],
        reason: "Underutilized".into(),
        planned_saving: Money::from_dollars(0.25),
        ..Decision::default()
    };
    let done = Conclusion { realised_saving: Money::from_dollars(0.2), ..Conclusion::default() };
    let undone = Conclusion { undone: Some("no capacity".into()), ..Conclusion::default() };
    for outcome in [done, undone] {
        process.record(Fact::Decided(Arc::new(step.clone())));
        process.record(Fact::Concluded(Arc::new(Decision { outcome: Some(outcome), ..step.clone() })));
    }
    process.record(Fact::ClaimDisrupted { claim: "n1-claim".into(), reason: "underutilized" });
    process.record(Fact::Evicted { pool: "default".into(), reason: None });
    [true, true, false].into_iter().for_each(|as_planned| process.record(Fact::Landed { as_planned }));
    for action in ["Launch", "Launch", "Evict"] {
        process.metrics.started(action);
    }
    for action in ["Launch", "Evict"] {
        process.metrics.finished(action, &Outcome::Blocked(String::new()), Duration::from_millis(100));
    }
    process.metrics.message_received("spot_interrupted", Some(Duration::from_secs(3)));
    process.scrape().shows(
        "karpenter_voluntary_disruption_decisions_total decision=replace consolidation_type=single 2
         karpenter_voluntary_disruption_queue_failures_total reason=underutilized 1
         karpenter_nodeclaims_disrupted_total consolidation_policy=when_empty_or_underutilized nodepool=default 1
         karpenter_cloudprovider_errors_total method=Create provider=kwok error=InsufficientCapacityError 1
         karpenter_pods_eviction_requests_total code=429 1
         karpenter_interruption_received_messages_total message_type=spot_interrupted 1
         controller_runtime_reconcile_time_seconds_bucket controller=Launch le=0.1 1
         controller_runtime_reconcile_errors_total controller=Evict 0
         workqueue_depth name=Launch 1
         tenon_steps_total reason=underutilized result=undone 1
         tenon_steps_planned_saving_dollars_per_hour 0.5
         tenon_steps_realised_saving_dollars_per_hour 0.2
         tenon_evictions_total reason=termination 1
         tenon_evictions_total reason=drifted 0
         tenon_steered_pods_total result=hit 2",
    );
}

#[test]
fn a_dry_run_shows_its_plan_and_nothing_that_karpenter_exports() {
    let process = Process::start(Options { dry_run: true, ..Options::default() }, false, fleet());
    let drain = Drain {
        node: "n1".into(),
        pool: "default".into(),
        instance_type: None,
        reason: DisruptionReason::Underutilized,
        price: Price::default(),
    };
    let step = Step {
        launches: vec![launch("new", &catalog().types["small"])],
        drain: Some(drain),
        moves: vec![Move { pod: key("web-1"), from: Some("n1".into()), to: "new".into() }],
        ..Step::default()
    };
    let [before, after, lower_bound] = [0.56, 0.3, 0.28].map(Money::from_dollars);
    let cost = Cost { before, after, lower_bound, estimated: false };
    process.record(Fact::Planned(Arc::new(Plan { steps: vec![step], cost, ..Plan::default() })));
    let scrape = process.scrape();
    scrape.shows(
        "tenon_dry_run 1
         tenon_leader 0
         tenon_plan_saving_dollars_per_hour 0.26
         tenon_floor_dollars_per_hour 0.28
         tenon_plan_removals nodepool=default reason=underutilized 1
         tenon_plan_launches 1
         tenon_plan_evictions 1",
    );
    assert!(!scrape.mentions("karpenter_"));
}

#[test]
fn a_standby_says_only_that_it_is_one() {
    let mut process = Process::start(Options::default(), false, fleet());
    process.apply(node("n3", &catalog().types["small"]));
    let scrape = process.scrape();
    let names: Vec<_> = scrape.0.keys().filter_map(|series| series.split('{').next()).collect();
    assert_eq!(names, ["leader_election_master_status", "tenon_build_info", "tenon_dry_run", "tenon_leader"]);
    process.metrics.set_leading(true);
    process.scrape().shows("karpenter_cluster_state_node_count 4");
    assert!(!process.scrape().mentions("nodes_created_total"), "the earlier leader has counted it");
}

#[test]
fn series_of_single_objects_can_be_left_out() {
    let scrape = Process::start(Options { hides_cluster_state: true, ..Options::default() }, true, fleet()).scrape();
    assert!(!scrape.mentions("n1") && !scrape.mentions("web"));
    scrape.shows("karpenter_nodepools_usage resource_type=cpu 10");
}

#[test]
fn odd_names_and_labels_cannot_break_a_scrape() {
    let odd = node("n", &catalog().types["small"])
        .label("karpenter.k8s.aws/zone", "other")
        .label("karpenter.k8s.aws/9", "digit")
        .label("karpenter.k8s.aws/a.b", "dot")
        .label("karpenter.kwok.sh/resource-type", "taken");
    let scrape = Process::leader([odd.objects(), pod("web-1").owned_by("a\"b\\c\nd").objects()].concat()).scrape();
    scrape.shows("karpenter_nodes_allocatable zone=a a_b=dot resource_type=cpu 2");
    assert!(scrape.mentions(r#"/a\"b\\c\nds/web""#));
    assert!(["other", "digit", "taken"].iter().all(|value| !scrape.mentions(value)));
}

#[test]
fn the_manual_lists_every_metric() {
    let manual = include_str!("../../../docs/metrics.md");
    let mut listed = BTreeSet::new();
    for row in manual.lines().filter(|line| line.starts_with('|')) {
        let words: Vec<_> = row.split('`').skip(1).step_by(2).collect();
        let prefix = words.first().filter(|word| word.ends_with('_')).unwrap_or(&"");
        listed.extend(words.iter().map(|word| format!("{prefix}{word}")));
    }
    assert_eq!(tenon_metrics::names().filter(|name| !listed.contains(*name)).collect::<Vec<_>>(), [""; 0]);
}
