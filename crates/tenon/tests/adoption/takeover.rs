//! The way in, from a cluster as Karpenter has it: preflight, a dry run, the take-over, a pause and its end.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::helm::NAMESPACE;
use tenon_testbed::manifests::{self, LARGE};
use tenon_testbed::paths::{DEFINITIONS, NODES, STATES};
use tenon_testbed::program::result;
use tenon_testbed::{Delays, World, documents, free_port, items_at, names};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/karpenter-leader-election";
const SAME_LEASE: &str = "leaderElection.namespace=kube-system";

#[test]
fn karpenter_is_replaced_in_three_steps() {
    let world = World::for_chart(Delays { node_boot: Duration::from_secs(1), ..Delays::default() });
    assert!(world.tenon(&["preflight"]).unwrap().contains("--set crds.karpenter=true"));
    assert!(world.tenon(&["pause"]).unwrap_err().contains("no Tenon runs on it"));
    install_karpenters_definitions(&world, json!({}));
    add_karpenters_fleet(&world);
    preflight_insists_that_the_definitions_stay(&world);

    let clash = world.install_chart("crds.karpenter=true").unwrap_err();
    assert!(clash.contains("cannot be imported"), "{clash}");
    world.install_chart(&format!("dryRun=true,{SAME_LEASE}")).unwrap();
    let writes = world.writes().len();
    let dry = world.run_deployed(free_port());
    world.wait_until("the dry run has a plan", || dry.gauge("tenon_plan_saving_dollars_per_hour") > Some(0.5));
    assert_eq!((dry.gauge("tenon_dry_run"), dry.gauge("karpenter_cluster_state_node_count")), (Some(1.0), None));
    drop(dry);
    assert_eq!(world.writes().len(), writes);

    world.install_chart(SAME_LEASE).unwrap();
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    world.wait_until("the replicas pass the restricted standard", || world.list(&pods).len() >= 2);
    let pause = world.command(&["pause", "--reason", "moving \u{1b}[2Jhouse"]).output().unwrap();
    assert!(pause.status.success() && String::from_utf8_lossy(&pause.stderr).contains("does not stop Karpenter"));
    assert!(world.tenon(&["pause"]).unwrap().contains(r"(moving \u{1b}[2Jhouse)"));
    let tenon = world.run_deployed(free_port());
    assert_eq!(tenon.gauge("tenon_leader"), Some(0.0));

    world.patch(LEASE, &json!({"spec": {"holderIdentity": ""}}));
    result(world.helm(&["uninstall", "karpenter-crd"]).output()).unwrap();
    world.wait_until("Tenon leads", || {
        tenon.gauge("tenon_leader") == Some(1.0) && tenon.gauge("tenon_paused") == Some(1.0)
    });
    world.wait_until("preflight finds Tenon at work", || {
        let report = world.tenon(&["preflight"]).unwrap();
        ["Tenon holds the Lease", "reaches Tenon's webhook", "is paused since"]
            .iter()
            .all(|words| report.contains(words))
    });

    // More than the two nodes can hold.
    let mut hungry = manifests::deployment("hungry", 3);
    hungry["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "10".into();
    world.deploy(&hungry);
    let nodes = world.list(NODES);
    assert!(nodes.len() == 3 && ["current", "outdated"].iter().all(|name| names(&nodes).contains(name)));
    assert!(world.list(STATES).iter().all(|state| items_at(state, "/state/decisions").is_empty()));

    assert!(world.tenon(&["resume"]).unwrap().starts_with("Resumed"));
    assert_eq!(world.tenon(&["resume"]).unwrap(), "Tenon is not paused.\n");
    world.wait_until("the drifted node is replaced", || !names(&world.list(NODES)).contains(&"outdated"));
    assert!(!world.log().contains("forbidden"), "{}", world.log());
}

fn preflight_insists_that_the_definitions_stay(world: &World) {
    let writes = world.writes().len();
    let report = world.tenon(&["preflight"]).unwrap_err();
    for words in [
        "uninstalling the Helm release autoscaling/karpenter-crd would delete nodepools.karpenter.sh",
        "Karpenter holds the Lease kube-system/karpenter-leader-election",
        "--set leaderElection.namespace=kube-system",
        "1 of 2 nodes would be replaced for drift, within the budgets: outdated",
        "Tenon models every pod's constraints",
        "Most pods on one node: ",
        "Taking over is not safe yet.",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    assert_eq!(world.writes().len(), writes);

    let keep = json!({"helm.sh/resource-policy": "keep"});
    for name in names(&world.list(DEFINITIONS)) {
        world.patch(&format!("{DEFINITIONS}/{name}"), &json!({"metadata": {"annotations": keep}}));
    }
    assert!(world.tenon(&["preflight"]).unwrap_err().contains("Annotating with kubectl is not enough"));
    install_karpenters_definitions(world, keep);
    let report: Value = serde_json::from_str(&world.tenon(&["preflight", "-o", "json"]).unwrap()).unwrap();
    assert_eq!(report["safe"], true);
    assert!(!items_at(&report, "/risks/zones").is_empty(), "{report}");
    assert!(items_at(&report, "/findings").iter().any(|it| it["check"] == "ownership" && it["level"] == "ok"));
}

/// As Karpenter's chart of definitions does: by templates, which an uninstall deletes.
fn install_karpenters_definitions(world: &World, annotations: Value) {
    let chart = world.folder().join("karpenter-crd");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: karpenter-crd, version: 1.0.0}").unwrap();
    for (at, mut definition) in documents(&world.tenon(&["crds"]).unwrap()).into_iter().enumerate() {
        if definition["spec"]["group"].as_str().unwrap().starts_with("karpenter.") {
            definition["metadata"]["annotations"] = annotations.clone();
            fs::write(chart.join(format!("templates/{at}.json")), format!("{definition:#}")).unwrap();
        }
    }
    result(world.helm(&["upgrade", "--install", "karpenter-crd"]).arg(chart).output()).unwrap();
    world.wait_for_definitions();
}

fn add_karpenters_fleet(world: &World) {
    let stamp = |hash| json!({"karpenter.sh/nodepool-hash": hash, "karpenter.sh/nodepool-hash-version": "v3"});
    world.create(&manifests::node_class());
    let mut pool = manifests::pool("default");
    pool["metadata"]["annotations"] = stamp("2");
    let pool = world.create(&pool);
    world.add_annotated_node("current", LARGE, &pool, &stamp("2"));
    world.add_annotated_node("outdated", LARGE, &pool, &stamp("1"));
    world.deploy(&manifests::deployment("web", 2));
    world.create(&manifests::karpenters_lease("kube-system", "karpenter-0_1234"));
}
