//! Coming and going beside Karpenter, and handing a cluster back to it.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::helm::NAMESPACE;
use tenon_testbed::manifests::{self, DRAINING, LARGE};
use tenon_testbed::paths::{CLAIMS, NODES, WEBHOOKS};
use tenon_testbed::program::{output_of, result};
use tenon_testbed::{Delays, World, free_port, has_taint, items_at, name_of, names, path_of, text_at};

use crate::cleanup::{marks, uninstall};

const REPLICAS: usize = 12;

#[test]
fn one_value_and_two_edits_let_tenon_in_and_neither_its_death_nor_an_uninstall_leaves_a_mark() {
    let world = World::for_chart(Delays { pod_start: Duration::from_secs(2), ..Delays::default() });
    world.install_chart("provider=karpenter,crds.karpenter=true,replicas=0").unwrap();
    world.create(&manifests::node_class());
    world.add_node("wasted", LARGE, &world.create(&manifests::pool("default")));
    world.deploy(&manifests::deployment("web", REPLICAS));
    world.create(&manifests::disruption_budget("web", 1));
    world.create(&manifests::karpenters_lease("kube-system", "karpenter-0_1234"));
    make_the_edits_that_preflight_prints(&world);
    let _karpenter = world.run_karpenter();
    let is_draining = || world.list(NODES).iter().any(|node| has_taint(node, DRAINING));

    let tenon = world.run_deployed(free_port());
    world.wait_until("a node is being drained", is_draining);
    assert_eq!(run_watchdog(&world), "Tenon is at work.\n");
    drop(tenon);
    world.wait_until("the watchdog has cleaned up", || run_watchdog(&world).contains(DRAINING));
    assert_is_karpenters_again(&world);

    let tenon = world.run_deployed(free_port());
    world.wait_until("a node is being drained again", is_draining);
    drop(tenon);
    uninstall(&world);
    assert_is_karpenters_again(&world);
    let is_probe = |write: &Value| text_at(write, "/requestURI").contains("/pods?dryRun");
    assert!(world.forbidden_writes().iter().all(is_probe), "{:?}", world.forbidden_writes());
}

#[test]
fn a_hand_back_while_nodes_boot_launches_none_twice() {
    let world = World::for_chart(Delays { node_boot: Duration::from_secs(12), ..Delays::default() });
    world.install_chart("crds.karpenter=true,replicas=0").unwrap();
    world.create(&manifests::node_class());
    world.create(&manifests::calm_pool("default", json!({})));
    let mut hungry = manifests::deployment("web", 0);
    hungry["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "10".into();
    let deployment = path_of(&world.create(&hungry));
    let mut claims = BTreeSet::new();

    for round in 1..=5 {
        let wanted = 2 * round;
        let tenon = world.run_deployed(free_port());
        world.patch(&deployment, &json!({"spec": {"replicas": wanted}}));
        // Odd rounds stop once Tenon holds the nodes for their pods, and even ones before that.
        world.wait_until("two nodes boot", || {
            let nodes = world.list(NODES);
            nodes.len() == wanted && (round % 2 == 0 || nodes.iter().any(|it| has_taint(it, "tenon.sh/awaiting-pods")))
        });
        world.terminate(tenon);
        world.output_of(&["cleanup"]);
        let _karpenter = world.run_karpenter();
        world.wait_until("Karpenter has seen the nodes through their start", || {
            claims.extend(world.list(CLAIMS).iter().map(name_of));
            let is_initialized = |node: &Value| node["metadata"]["labels"]["karpenter.sh/initialized"] == "true";
            world.serving("web").len() == wanted && world.list(NODES).iter().all(is_initialized)
        });
        assert_eq!((claims.len(), marks(&world), world.list(WEBHOOKS).len()), (wanted, Vec::new(), 0), "{claims:?}");
    }
    uninstall(&world);
    assert_eq!(world.list(NODES).len(), 10);
}

fn make_the_edits_that_preflight_prints(world: &World) {
    let preflight = || world.output_of(&["preflight", "--beside-karpenter", "--instance-types=instance-types.json"]);
    let report = preflight();
    for words in
        ["Karpenter holds the Lease", "passes as a dry run", "default is only observed", "Not proved: that the API"]
    {
        assert!(report.contains(words), "{words}: {report}");
    }
    let edits: Vec<_> =
        report.lines().filter_map(|line| line.split_once("→ ").filter(|_| line.contains("kubectl"))).collect();
    assert_eq!(edits.len(), 2, "{report}");
    for (_, edit) in edits {
        output_of(
            Command::new("sh").args(["-c", edit]).env("KUBECONFIG", world.kubeconfig()).env("HOME", world.folder()),
        );
    }
    assert!(preflight().contains("default is entrusted to Tenon"));
}

/// Runs the CronJob's container with its own rights, and less patience.
fn run_watchdog(world: &World) -> String {
    let watchdog = world.get(&format!("/apis/batch/v1/namespaces/{NAMESPACE}/cronjobs/tenon-watchdog")).unwrap();
    let mut job = watchdog["spec"]["jobTemplate"].clone();
    let flag = job.pointer_mut("/spec/template/spec/containers/0/args/1").unwrap();
    assert_eq!(std::mem::replace(flag, "--if-abandoned=1s".into()), "--if-abandoned=1m");
    result(world.container_of(&job).output()).unwrap()
}

fn assert_is_karpenters_again(world: &World) {
    world.wait_until("every replica serves, and every node has one", || {
        let (pods, nodes) = (world.serving("web"), world.list(NODES));
        let hosts_one = |name: &&str| pods.iter().any(|pod| pod["spec"]["nodeName"] == *name);
        pods.len() == REPLICAS && names(&nodes).iter().all(hosts_one) && world.list(CLAIMS).len() == nodes.len()
    });
    assert_eq!((marks(world), world.list(WEBHOOKS).len()), (Vec::new(), 0));
    for node in world.list(NODES) {
        assert!(items_at(&node, "/spec/taints").is_empty(), "{node}");
        assert!(node["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].is_null(), "{node}");
    }
}
