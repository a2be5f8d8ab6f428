//! A deleted claim takes its node away in Karpenter's order.

use serde_json::json;
use tenon_testbed::manifests::{self, DISRUPTED, MEDIUM};
use tenon_testbed::paths::{CLAIMS, NODES, PODS};
use tenon_testbed::{Delays, World, has_taint, is_terminating, name_of, text_at};

#[test]
fn a_deleted_claim_is_drained_in_waves_and_waits_for_a_disruption_budget() {
    let world = World::start(Delays::default());
    let mut pool = manifests::pool("default");
    pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
    world.add_node("old", MEDIUM, &world.create(&pool));
    let mut daemon = manifests::deployment("agent", 1);
    daemon["kind"] = "DaemonSet".into();
    daemon["spec"].as_object_mut().unwrap().remove("replicas");
    world.create(&daemon);
    let mut critical = manifests::deployment("dns", 1);
    critical["spec"]["template"]["spec"]["priorityClassName"] = "system-cluster-critical".into();
    critical["metadata"]["namespace"] = "kube-system".into();
    world.deploy(&critical);
    world.deploy(&manifests::deployment("web", 2));
    world.wait_until("the daemon runs", || world.serving("agent").len() == 1);
    let budget = world.create(&manifests::disruption_budget("web", 0));
    let pods = world.list(PODS);
    let tenon = world.run_tenon(&[]);

    world.delete(&format!("{CLAIMS}/old"));

    let refusals = || world.writes().iter().filter(|write| write["responseStatus"]["code"] == 429).count();
    world.wait_until("evictions have been refused and tried again", || refusals() >= 3);
    let node = world.get(&format!("{NODES}/old")).unwrap();
    assert!(has_taint(&node, DISRUPTED) && is_terminating(&node), "{node}");
    assert_eq!(node["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"], "karpenter");
    assert_eq!(world.count_changes("create pods/eviction"), 0, "later waves wait for the first");

    world.patch(&tenon_testbed::path_of(&budget), &json!({"spec": {"maxUnavailable": 1}}));

    world.wait_until("the claim is gone", || world.get(&format!("{CLAIMS}/old")).is_none());
    let step = |change: &String| match change.rsplit_once(' ')? {
        ("create pods/eviction", name) => {
            Some(text_at(pods.iter().find(|pod| name_of(pod) == name)?, "/metadata/labels/app"))
        }
        ("patch nodes", "old") => Some("node".into()),
        ("patch nodeclaims", "old") => Some("claim".into()),
        _ => None,
    };
    let steps = world.wait_for("the last write is on record", || {
        let steps: Vec<_> = world.changes().iter().filter_map(step).collect();
        (steps.last()? == "claim").then_some(steps)
    });
    assert_eq!(steps[steps.len() - 7..], ["node", "web", "web", "agent", "dns", "node", "claim"]);
    world.wait_until("the pods run elsewhere", || world.serving("web").len() == 2 && world.serving("dns").len() == 1);
    world.stop_and_check_tidy(tenon);
}
