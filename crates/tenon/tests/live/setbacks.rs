//! Refusals, vanishing objects, crashes and lost watches.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, LARGE, MEDIUM, SMALL};
use tenon_testbed::paths::{CLAIMS, NODES};
use tenon_testbed::{Delays, World, is_condition_true, name_of, path_of, text_at};

use crate::consolidation::{REPLICAS, oversize, watch_budgets_until};

const NOMINATION: &str = "/status/nominatedNodeName";

#[test]
fn a_refused_eviction_undoes_its_step_and_no_other() {
    let world = World::start(Delays::default());
    let pool = oversize(&world);
    world.add_node("stubborn", LARGE, &pool);
    world.deploy_on("stubborn", &manifests::deployment("stubborn", 1));
    let pod = name_of(&world.serving("stubborn")[0]);
    forbid_evicting(&world, &pod);
    let tenon = world.run_tenon(&[]);

    let was_refused = || {
        let is_refusal = |write: &Value| write["objectRef"]["name"] == pod && write["responseStatus"]["code"] == 403;
        world.writes().iter().any(is_refusal)
    };
    watch_budgets_until(&world, "the other large nodes are gone", || {
        was_refused() && !world.list(NODES).iter().any(|node| name_of(node).starts_with("large-"))
    });

    world.stop_and_check_tidy(tenon);
    assert_eq!(world.serving("stubborn").iter().map(name_of).collect::<Vec<_>>(), [pod]);
    assert!(world.log().contains("this pod stays"), "the log gives the cause");
}

#[test]
fn a_replacement_that_vanishes_is_made_again_and_no_pod_moves_twice() {
    let world = World::start(Delays { node_boot: Duration::from_secs(5), ..Delays::default() });
    oversize(&world);
    let tenon = world.run_tenon(&[]);

    let first = world.wait_for("a replacement is launched", || launched_replacement(&world));
    world.delete(&path_of(&first));

    watch_budgets_until(&world, "one medium node is left", || world.fleet() == [MEDIUM.name]);
    assert_eq!(world.get(&path_of(&first)), None);
    assert_eq!(world.count_changes("create pods/eviction"), REPLICAS, "each pod moves once");
    world.stop_and_check_tidy(tenon);
}

#[test]
fn killed_during_a_launch_and_again_during_a_drain_it_finishes_and_leaks_nothing() {
    let world = World::start(Delays { pod_start: Duration::from_secs(1), ..Delays::default() });
    world.patch(&path_of(&manifests::node_class()), &json!({"spec": {"nodeRegistrationDelay": "5s"}}));
    oversize(&world);
    let run = || world.run_tenon(&["--steering", "nominate"]);

    let tenon = run();
    world.wait_for("a replacement is launched", || launched_replacement(&world));
    drop(tenon);
    assert_eq!(world.count_changes("create nodes"), 0, "the Node waits for its delay");

    let tenon = run();
    world.wait_until("a drain has begun", || world.count_changes("create pods/eviction") > 0);
    drop(tenon);
    assert!(world.count_changes("create pods/eviction") < REPLICAS);

    let tenon = run();
    watch_budgets_until(&world, "one medium node is left", || world.fleet() == [MEDIUM.name]);
    assert_eq!(world.count_changes("create nodes"), 1);
    assert!(world.count_changes("patch pods/status") > 0, "pods were nominated");
    world.stop_and_check_tidy(tenon);
}

#[test]
fn nomination_lifts_its_gates_and_those_that_a_kill_left() {
    let world = World::start(Delays::default());
    oversize(&world);
    let tenon = world.run_tenon(&["--steering", "nominate"]);
    watch_budgets_until(&world, "one medium node is left", || world.fleet() == [MEDIUM.name]);
    let lifts = world.writes().into_iter().filter(|write| write["requestObject"]["spec"]["schedulingGates"].is_array());
    assert!(lifts.count() >= REPLICAS, "each replacement was held at the gate");
    assert!(world.count_changes("patch pods/status") > 0, "pods were nominated");
    let is_trial = |write: &Value| write["verb"] == "patch" && text_at(write, "/requestURI").contains("dryRun");
    assert!(world.writes().iter().any(|write| is_trial(write) && write["responseStatus"]["code"] == 200));

    let nominee = nominate_in_vain(&world);
    world.wait_until("the nomination is withdrawn", || text_at(&world.get(&nominee).unwrap(), NOMINATION).is_empty());
    world.delete(&nominee);
    let stuck = gate_for_good(&world);
    world.wait_until("the pod whose gate stays is deleted", || world.get(&stuck).is_none());
    drop(tenon);

    world.create(&manifests::gated_pod("caught"));
    let tenon = world.run_tenon(&["--steering", "off"]);

    world.wait_until("the pod runs", || world.serving("caught").len() == 1);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn what_vanishes_while_the_watches_are_down_is_noticed_and_acted_on_once_all_are_back() {
    let mut world = World::start(Delays::default());
    world.add_node("only", SMALL, &world.create(&manifests::pool("default")));
    let pod = path_of(&world.create(&manifests::protected_pod("job", "only")));
    let proxy = world.proxy(&world.account);
    world.account = proxy.kubeconfig();
    // A Lease would run out meanwhile, and Tenon would start over rather than mend its watches.
    let tenon = world.run_tenon(&["--disable-leader-election"]);
    let knows_the_pod = || tenon.metric(&["karpenter_pods_state", "\"job\""]).is_some();
    world.wait_until("Tenon acts", knows_the_pod);

    let everything = proxy.hold_requests(|_| true);
    let budgets = proxy.hold_requests(|request| request.contains("poddisruptionbudgets"));
    // This write takes the store past the version that Tenon's watch would resume from.
    world.create(&manifests::policy(json!({})));
    world.bed.restart_api_server();
    world.delete(&format!("{pod}?gracePeriodSeconds=0"));
    drop(everything);

    world.wait_until("Tenon misses the pod", || !knows_the_pod());
    world.create(&manifests::calm_pool("urgent", json!({})));
    world.deploy(&manifests::tenant("urgent", 1));
    assert_eq!(tenon.metric(&["tenon_stale"]), Some(1.0));
    assert!(!world.writes().iter().any(|write| write["requestObject"].to_string().contains(DISRUPTED)));

    drop(budgets);
    world.wait_until("the empty node is gone", || world.of_pool(NODES, "default").is_empty());
    world.stop_and_check_tidy(tenon);
}

fn launched_replacement(world: &World) -> Option<Value> {
    let is_new = |claim: &Value| name_of(claim).starts_with("default-") && is_condition_true(claim, "Launched");
    world.list(CLAIMS).into_iter().find(is_new)
}

/// Makes a pod that fits nowhere and never preempts, with a nomination. Returns its path.
fn nominate_in_vain(world: &World) -> String {
    world.create(&json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "polite"},
        "value": 0, "preemptionPolicy": "Never",
    }));
    let mut pod = manifests::bare_pod("nominee");
    (pod["spec"]["priorityClassName"], pod["spec"]["nodeSelector"]) = ("polite".into(), json!({"disk": "none"}));
    let pods = "/api/v1/namespaces/default/pods";
    let path = path_of(&world.wait_for("its class is known", || world.call("POST", pods, &pod).ok()));
    let node = name_of(&world.list(NODES)[0]);
    world.patch(&format!("{path}/status"), &json!({"status": {"nominatedNodeName": node}}));
    path
}

/// Makes an owned pod with Tenon's gate, which admission lets nobody edit. Returns its path.
fn gate_for_good(world: &World) -> String {
    for object in manifests::prohibition("frozen", "UPDATE", "pods", "request.name.startsWith('frozen')") {
        world.create(&object);
    }
    let (mut witness, edit) = (manifests::bare_pod("frozen-witness"), json!({"metadata": {"labels": {"a": "b"}}}));
    witness["spec"]["schedulerName"] = "nobody".into();
    let witness = path_of(&world.create(&witness));
    world.wait_until("the policy is in force", || {
        world.call("PATCH", &format!("{witness}?dryRun=All"), &edit).is_err_and(|it| it.code == 403)
    });
    world.delete(&format!("{witness}?gracePeriodSeconds=0"));
    let owner = world.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "operator", "namespace": "default"},
    }));
    let mut pod = manifests::gated_pod("frozen");
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": owner["metadata"]["uid"], "controller": true,
    }]);
    path_of(&world.create(&pod))
}

fn forbid_evicting(world: &World, pod: &str) {
    for object in manifests::prohibition("stay", "CREATE", "pods/eviction", &format!("request.name == '{pod}'")) {
        world.create(&object);
    }
    let path = format!("/api/v1/namespaces/default/pods/{pod}/eviction?dryRun=All");
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    world.wait_until("the policy is in force", || world.call("POST", &path, &eviction).is_err_and(|it| it.code == 403));
}
