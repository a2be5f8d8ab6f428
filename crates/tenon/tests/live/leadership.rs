//! One writer at a time: beside Karpenter, between replicas, and when the Lease is lost.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon_testbed::manifests::{self, MEDIUM};
use tenon_testbed::paths::{CLAIMS, LEASE, WEBHOOKS};
use tenon_testbed::{Delays, Tenon, World, free_port, items_at, name_of, path_of, text_at};

use crate::consolidation::{REPLICAS, oversize, watch_budgets_until};

const KARPENTER: &str = "karpenter-6d5f8c-x2k9p_0b1c";
const SECRET: &str = "/api/v1/namespaces/tenon/secrets/tenon-webhook";
const REPLICA_NAMES: [&str; 2] = ["tenon-a", "tenon-b"];

#[test]
fn runs_dry_beside_karpenter_takes_over_by_its_lease_and_fails_over() {
    let world = World::start(Delays::default());
    oversize(&world);
    let elsewhere = world.create(&karpenters_lease("kube-system"));
    refuses_to_run_beside_karpenter(&world);
    a_dry_run_reports_and_writes_nothing(&world);
    world.delete(&path_of(&elsewhere));

    world.create(&karpenters_lease("tenon"));
    hold_leases_that_only_look_like_karpenters(&world);
    let (mut replicas, port) = stand_by(&world);
    world.patch(LEASE, &json!({"spec": {"holderIdentity": ""}}));
    let first = leader(&world);
    world.delete(&path_of(&manifests::pause()));
    watch_budgets_until(&world, "one medium node is left", || world.fleet() == [MEDIUM.name]);
    assert!(world.serving("web").iter().all(|pod| pod["spec"]["affinity"].to_string().contains("tenon.sh/target")));
    assert_eq!(registration(&world)["service"]["port"], port[first]);
    assert_eq!(world.count_changes("create nodeclaims"), 1);
    assert_eq!(replicas[first].metric(&["karpenter_nodepools_usage", "\"nodes\""]), Some(1.0));
    assert_eq!(replicas[1 - first].metric(&["karpenter_nodepools_usage"]), None, "sums over replicas stay right");

    let authority = world.get(SECRET).unwrap()["data"].take();
    drop(replicas.remove(first));
    let last_renewal = time_of(&world, "renewTime");
    world.deploy(&manifests::deployment("late", 6));
    assert_eq!(leader(&world), 1 - first);
    let gap = time_of(&world, "acquireTime").duration_since(last_renewal);
    assert!(gap >= SignedDuration::from_secs(15), "the Lease was taken after {gap:#}");
    println!("the standby led {gap:#} after the last renewal");
    world.wait_until("the webhook is the new leader's", || registration(&world)["service"]["port"] == port[1 - first]);
    assert_eq!(world.get(SECRET).unwrap()["data"], authority);
    assert_eq!(world.get(LEASE).unwrap()["metadata"]["labels"]["team"], "platform", "a renewal keeps others' fields");

    a_karpenter_that_comes_back_elsewhere_pauses_tenon(&world, replicas.remove(0));
}

fn refuses_to_run_beside_karpenter(world: &World) {
    let message = world.refusal(&[]);
    assert!(message.contains(KARPENTER) && message.contains("--leader-election-namespace kube-system"), "{message}");
    let message = world.refusal(&["--leader-election-namespace=kube-system", "--disable-leader-election"]);
    assert!(message.contains("with leader election on"), "{message}");
}

fn a_dry_run_reports_and_writes_nothing(world: &World) {
    let mut stray = manifests::gated_pod("stray");
    stray["spec"]["nodeSelector"] = json!({"team": "nobody"});
    let leftovers = [world.create(&stray), world.create(&manifests::policy(json!({})))];
    let tenon = world.run_tenon(&["--dry-run"]);

    world.wait_until("every node is reported", || world.count_in_log("WouldDisrupt") >= 4);
    world.wait_until("the saving is exported", || tenon.metric(&["tenon_plan_saving_dollars_per_hour"]) > Some(0.0));

    assert_eq!(tenon.metric(&["karpenter_nodepools_usage"]), None, "Karpenter's dashboards would count double");
    world.stop(tenon);
    assert_eq!(world.writes(), [Value::Null; 0]);
    leftovers.iter().for_each(|object| world.delete(&path_of(object)));
}

fn hold_leases_that_only_look_like_karpenters(world: &World) {
    let mut companions = karpenters_lease("kube-system");
    companions["metadata"]["name"] = "karpenter-cost-exporter-lock".into();
    world.create(&companions);
    world.create(&karpenters_lease("default"));
}

/// Starts two replicas as the chart would, while Karpenter leads. Also gives their webhook ports.
fn stand_by(world: &World) -> (Vec<Tenon>, [u16; 2]) {
    let ports = [free_port(), free_port()];
    let start = |(name, port): (&str, u16)| world.run_replica(name, &[&format!("--webhook-port={port}")]);
    let replicas = REPLICA_NAMES.into_iter().zip(ports).map(start).collect();

    world.create(&manifests::gated_pod("caught"));
    world.wait_until("a standby has lifted the gate", || world.serving("caught").len() == 1);

    assert!(world.changes().iter().all(|change| change == "patch pods caught"), "{:?}", world.changes());
    world.delete("/api/v1/namespaces/default/pods/caught?gracePeriodSeconds=0");
    world.create(&manifests::pause());
    (replicas, ports)
}

fn a_karpenter_that_comes_back_elsewhere_pauses_tenon(world: &World, tenon: Tenon) {
    let has_rival = || tenon.metric(&["tenon_rival"]) == Some(1.0);
    assert!(!has_rival());

    let lease = world.create(&karpenters_lease("kube-system"));

    world.wait_until("Tenon has noticed", has_rival);
    assert!(world.log().contains("Karpenter leads on the Lease kube-system/karpenter-leader-election"));
    world.create(&manifests::calm_pool("urgent", json!({})));
    world.deploy(&manifests::tenant("urgent", 1));
    assert!(has_rival() && world.count_in_log("OtherAutoscaler") == 1);
    world.delete(&path_of(&lease));
    world.wait_until("Tenon goes on", || !has_rival());
    world.stop_and_check_tidy(tenon);
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_mid_step_and_goes_on_once_it_can() {
    let mut world = World::start(Delays { pod_start: Duration::from_secs(1), ..Delays::default() });
    oversize(&world);
    let proxy = world.proxy(&world.account);
    world.account = proxy.kubeconfig();
    let evictions = proxy.hold_replies(|request| request.contains("/eviction"));
    let tenon = world.run_tenon(&[]);
    world.wait_until("a drain has begun", || evictions.has_caught());

    let renewals = proxy.hold_requests(|request| request.contains(LEASE));
    world.wait_for_log("lost the Lease", 0);
    let before = proxy.requests().len();
    drop(evictions);
    world.create(&manifests::tenant("late", 1));
    world.create(&manifests::calm_pool("late", json!({})));
    world.wait_for_log("read the cluster", 1);
    world.wait_for_log("cannot contend for the Lease", 0);

    let writes: Vec<_> = proxy.requests().into_iter().skip(before).filter(|it| !it.starts_with("GET")).collect();
    assert_eq!(
        writes,
        ["PATCH /api/v1/namespaces/tenon/pods/tenon-0?fieldManager=tenon"],
        "it only leaves the Service"
    );
    assert!(world.evictions_of("web") < REPLICAS && world.of_pool(CLAIMS, "late").is_empty());

    drop(renewals);
    let evicted = world.evictions_of("web");
    world.wait_until("the drain goes on", || world.evictions_of("web") > evicted);
    world.bed.restart_api_server();

    watch_budgets_until(&world, "one node is left in each pool", || world.fleet().len() == 2);
    world.wait_until("the late pod runs", || world.serving("late").len() == 1);
    assert_eq!(world.of_pool(CLAIMS, "late").len(), 1);
    world.stop_and_check_tidy(tenon);
}

/// Which replica holds the Lease, once its pod alone is labelled and the webhook is registered for it.
fn leader(world: &World) -> usize {
    world.wait_for("a replica leads", || {
        let holder = text_at(&world.get(LEASE).unwrap(), "/spec/holderIdentity");
        let labelled = world.list("/api/v1/namespaces/tenon/pods?labelSelector=tenon.sh/leader=true");
        let [pod] = &labelled[..] else { return None };
        let leader = REPLICA_NAMES.iter().position(|name| *name == name_of(pod) && holder.contains(name))?;
        (!world.list(WEBHOOKS).is_empty()).then_some(leader)
    })
}

fn registration(world: &World) -> Value {
    items_at(&world.list(WEBHOOKS)[0], "/webhooks")[0]["clientConfig"].clone()
}

fn time_of(world: &World, field: &str) -> Timestamp {
    text_at(&world.get(LEASE).unwrap(), &format!("/spec/{field}")).parse().unwrap()
}

/// It lasts for the whole test without a renewal.
fn karpenters_lease(namespace: &str) -> Value {
    let mut lease = manifests::karpenters_lease(namespace, KARPENTER);
    lease["metadata"]["labels"] = json!({"team": "platform"});
    lease
}
