//! The way in, from a cluster as Karpenter has it: preflight, a dry run, the take-over, a pause and its end.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::{free_port, items_at};

use crate::helm::{NAMESPACE, documents, result};
use crate::objects::{self, LARGE};
use crate::site::{DEFINITIONS, NODES, STATES, Site, names};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/karpenter-leader-election";
const SAME_LEASE: &str = "leaderElection.namespace=kube-system";

#[test]
fn karpenter_is_replaced_in_three_steps() {
    let site = Site::start(Duration::from_secs(1));
    assert!(site.tenon(&["preflight"]).unwrap().contains("--set crds.karpenter=true"));
    assert!(site.tenon(&["pause"]).unwrap_err().contains("no Tenon runs on it"));
    install_karpenters_definitions(&site, json!({}));
    add_karpenters_fleet(&site);
    preflight_insists_that_the_definitions_stay(&site);

    let clash = site.install("crds.karpenter=true").unwrap_err();
    assert!(clash.contains("cannot be imported"), "{clash}");
    site.install(&format!("dryRun=true,{SAME_LEASE}")).unwrap();
    let writes = site.writes().len();
    let dry = site.start_replica(free_port());
    site.wait_until("the dry run has a plan", || dry.gauge("tenon_plan_saving_dollars_per_hour") > Some(0.5));
    assert_eq!((dry.gauge("tenon_dry_run"), dry.gauge("karpenter_cluster_state_node_count")), (Some(1.0), None));
    drop(dry);
    assert_eq!(site.writes().len(), writes);

    site.install(SAME_LEASE).unwrap();
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    site.wait_until("the replicas pass the restricted standard", || site.list(&pods).len() >= 2);
    let pause = site.command(&["pause", "--reason", "moving \u{1b}[2Jhouse"]).output().unwrap();
    assert!(pause.status.success() && String::from_utf8_lossy(&pause.stderr).contains("does not stop Karpenter"));
    assert!(site.tenon(&["pause"]).unwrap().contains(r"(moving \u{1b}[2Jhouse)"));
    let tenon = site.start_replica(free_port());
    assert_eq!(tenon.gauge("tenon_leader"), Some(0.0));

    site.patch(LEASE, &json!({"spec": {"holderIdentity": ""}}));
    result(site.helm(&["uninstall", "karpenter-crd"]).output()).unwrap();
    site.wait_until("Tenon leads", || {
        tenon.gauge("tenon_leader") == Some(1.0) && tenon.gauge("tenon_paused") == Some(1.0)
    });
    site.wait_until("preflight finds Tenon at work", || {
        let report = site.tenon(&["preflight"]).unwrap();
        ["Tenon holds the Lease", "reaches Tenon's webhook", "is paused since"]
            .iter()
            .all(|words| report.contains(words))
    });

    // More than the two nodes can hold.
    let mut hungry = objects::deployment("hungry", 3);
    hungry["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "10".into();
    site.deploy(&hungry);
    let nodes = site.list(NODES);
    assert!(nodes.len() == 3 && ["current", "outdated"].iter().all(|name| names(&nodes).contains(name)));
    assert!(site.list(STATES).iter().all(|state| items_at(state, "/state/decisions").is_empty()));

    assert!(site.tenon(&["resume"]).unwrap().starts_with("Resumed"));
    assert_eq!(site.tenon(&["resume"]).unwrap(), "Tenon is not paused.\n");
    site.wait_until("the drifted node is replaced", || !names(&site.list(NODES)).contains(&"outdated"));
    assert!(!site.log().contains("forbidden"), "{}", site.log());
}

fn preflight_insists_that_the_definitions_stay(site: &Site) {
    let writes = site.writes().len();
    let report = site.tenon(&["preflight"]).unwrap_err();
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
    assert_eq!(site.writes().len(), writes);

    let keep = json!({"helm.sh/resource-policy": "keep"});
    for name in names(&site.list(DEFINITIONS)) {
        site.patch(&format!("{DEFINITIONS}/{name}"), &json!({"metadata": {"annotations": keep}}));
    }
    assert!(site.tenon(&["preflight"]).unwrap_err().contains("Annotating with kubectl is not enough"));
    install_karpenters_definitions(site, keep);
    let report: Value = serde_json::from_str(&site.tenon(&["preflight", "-o", "json"]).unwrap()).unwrap();
    assert_eq!(report["safe"], true);
    assert!(!items_at(&report, "/risks/zones").is_empty(), "{report}");
    assert!(items_at(&report, "/findings").iter().any(|it| it["check"] == "ownership" && it["level"] == "ok"));
}

/// As Karpenter's chart of definitions does: by templates, which an uninstall deletes.
fn install_karpenters_definitions(site: &Site, annotations: Value) {
    let chart = site.folder().join("karpenter-crd");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: karpenter-crd, version: 1.0.0}").unwrap();
    for (at, mut definition) in documents(&site.tenon(&["crds"]).unwrap()).into_iter().enumerate() {
        if definition["spec"]["group"].as_str().unwrap().starts_with("karpenter.") {
            definition["metadata"]["annotations"] = annotations.clone();
            fs::write(chart.join(format!("templates/{at}.json")), format!("{definition:#}")).unwrap();
        }
    }
    result(site.helm(&["upgrade", "--install", "karpenter-crd"]).arg(chart).output()).unwrap();
    site.wait_for_definitions();
}

fn add_karpenters_fleet(site: &Site) {
    let stamp = |hash| json!({"karpenter.sh/nodepool-hash": hash, "karpenter.sh/nodepool-hash-version": "v3"});
    site.create(&objects::node_class());
    let mut pool = objects::pool("default");
    pool["metadata"]["annotations"] = stamp("2");
    let pool = site.create(&pool);
    site.add_node("current", LARGE, &pool, &stamp("2"));
    site.add_node("outdated", LARGE, &pool, &stamp("1"));
    site.deploy(&objects::deployment("web", 2));
    site.create(&json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"namespace": "kube-system", "name": "karpenter-leader-election"},
        "spec": {
            "holderIdentity": "karpenter-0_1234", "leaseDurationSeconds": 3600,
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        },
    }));
}
