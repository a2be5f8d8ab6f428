//! Nodes that must come or go whatever they cost. The stories run side by side, each in a pool of its own.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, LARGE, MEDIUM, SMALL, TYPE_LABEL};
use tenon_testbed::paths::{CLAIMS, NODES, PODS};
use tenon_testbed::{
    Delays, NEVER_READY, World, has_taint, is_condition_true, is_terminating, name_of, path_of, text_at,
};

use crate::races::{CILIUM, untaint};
use crate::workloads;

#[test]
fn each_pool_gets_its_due_while_others_are_stuck() {
    let world = World::start(Delays::default());
    let stuck = a_budget_that_never_opens_and_a_replacement_that_never_boots(&world);
    workloads::start_a_job(&world);
    add_mortal_nodes(&world);
    let tenon = world.run_tenon(&[]);

    let stories = [
        a_changed_template_rolls_the_pool,
        a_static_pool_keeps_its_size,
        a_grace_period_ends_a_blocked_drain,
        three_nodes_under_one_budget_expire_together,
        cilium_starts_before_placeholders_and_pods,
        workloads::a_pod_of_another_scheduler_gets_a_node,
        workloads::the_job_finishes_and_then_its_node_goes,
        workloads::a_full_quota_does_not_hold_a_drifted_node,
        workloads::a_pod_whose_gate_may_not_be_lifted_is_made_again,
    ];
    std::thread::scope(|scope| stories.iter().for_each(|story| drop(scope.spawn(|| story(&world)))));

    stuck();
    world.stop(tenon);
}

/// Sets both up, and gives the check that neither has cost a pod.
fn a_budget_that_never_opens_and_a_replacement_that_never_boots(world: &World) -> impl Fn() {
    world.add_node("guarded", LARGE, &world.create(&manifests::pool("guarded")));
    world.deploy(&manifests::tenant("guarded", 2));
    world.create(&manifests::disruption_budget("guarded", 0));
    let mut pool = manifests::pool("unborn");
    pool["spec"]["template"]["metadata"] = json!({"labels": {NEVER_READY: "true"}});
    world.add_node("unborn", LARGE, &world.create(&pool));
    world.deploy(&manifests::tenant("unborn", 2));
    move || {
        world.wait_until("a replacement was launched", || world.of_pool(NODES, "unborn").len() == 2);
        assert_eq!(world.of_pool(CLAIMS, "guarded").len(), 1, "nothing is launched for pods that cannot move");
        for name in ["guarded", "unborn"] {
            let node = world.get(&format!("{NODES}/{name}")).unwrap();
            assert!(!has_taint(&node, DISRUPTED) && !is_terminating(&node), "{node}");
            assert_eq!((world.evictions_of(name), world.serving(name).len()), (0, 2));
        }
    }
}

fn add_mortal_nodes(world: &World) {
    let pool = world.create(&manifests::calm_pool("graceful", json!({"terminationGracePeriod": "12s"})));
    world.add_node("graceful", SMALL, &pool);

    // No budget lets them go early, so the hard deadline takes all three at once.
    let mut pool = manifests::calm_pool("expiring", json!({}));
    pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "0"}]);
    let mut pool = world.create(&pool);
    let mut apart = manifests::tenant("expiring", 3);
    apart["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    world.create(&manifests::disruption_budget("expiring", 1));
    pool["spec"]["template"]["spec"]["expireAfter"] = "15s".into();
    (1..=3).for_each(|number| world.add_node(&format!("old-{number}"), SMALL, &pool));
    world.deploy(&apart);
}

fn a_changed_template_rolls_the_pool(world: &World) {
    let settings = json!({"expireAfter": "Never", "terminationGracePeriod": "90m0s"});
    let pool = path_of(&world.create(&manifests::calm_pool("rolling", settings.clone())));
    world.deploy(&manifests::tenant("rolling", 3));
    world.create(&manifests::disruption_budget("rolling", 1));
    let old = world.of_pool(CLAIMS, "rolling").remove(0);
    for field in ["expireAfter", "terminationGracePeriod"] {
        assert_eq!(old["spec"][field], settings[field], "to the letter, or Karpenter could not write the claim back");
    }

    world.patch(&pool, &json!({"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}}));

    let mut has_drifted = false;
    world.wait_until("the old node is gone", || {
        assert!(world.serving("rolling").len() >= 2);
        let claim = world.get(&path_of(&old));
        has_drifted |= claim.as_ref().is_some_and(|claim| is_condition_true(claim, "Drifted"));
        claim.is_none() && world.serving("rolling").len() == 3
    });
    assert!(has_drifted);
    let nodes = world.of_pool(NODES, "rolling");
    assert_eq!(nodes.iter().map(|node| text_at(node, "/metadata/labels/release")).collect::<Vec<_>>(), ["2"]);
    assert_eq!(world.evictions_of("rolling"), 3, "each pod moves once");
}

fn a_static_pool_keeps_its_size(world: &World) {
    let mut pool = manifests::pool("fixed");
    pool["spec"]["replicas"] = 3.into();
    let pool = path_of(&world.create(&pool));
    let has_size = |size: usize| {
        let claims = world.of_pool(CLAIMS, "fixed");
        let is_serving = |claim: &Value| is_condition_true(claim, "Ready") && !is_terminating(claim);
        claims.len() == size && claims.iter().all(is_serving) && world.get(&pool).unwrap()["status"]["nodes"] == size
    };
    world.wait_until("three empty nodes run", || has_size(3));

    world.delete(&path_of(&world.of_pool(CLAIMS, "fixed")[0]));
    world.wait_until("the deleted one is made up for", || has_size(3));
    world.patch(&format!("{pool}/scale"), &json!({"spec": {"replicas": 1}}));
    world.wait_until("one is left", || has_size(1));

    assert_eq!(world.count_changes("create nodeclaims fixed-"), 4);
}

fn a_grace_period_ends_a_blocked_drain(world: &World) {
    let mut pod = manifests::protected_pod("stubborn", "graceful");
    pod["spec"]["terminationGracePeriodSeconds"] = 4.into();
    world.create(&pod);
    world.wait_until("the pod runs", || world.serving("stubborn").len() == 1);
    let claim = format!("{CLAIMS}/graceful");

    world.delete(&claim);

    let deadline: jiff::Timestamp = world.wait_for("the deadline is on the claim", || {
        world.get(&claim)?["metadata"]["annotations"]["karpenter.sh/nodeclaim-termination-timestamp"]
            .as_str()?
            .parse()
            .ok()
    });
    world.wait_until("the claim is gone", || world.get(&claim).is_none());
    let writes = world.writes();
    let write = writes.iter().find(|write| write["objectRef"]["name"] == "stubborn").unwrap();
    assert_eq!(write["verb"], "delete");
    assert!((1..=4).contains(&write["requestObject"]["gracePeriodSeconds"].as_u64().unwrap()), "{write}");
    let deleted: jiff::Timestamp = text_at(write, "/requestReceivedTimestamp").parse().unwrap();
    assert!(deadline.duration_since(deleted).as_secs() <= 4, "the pod was protected for as long as it could be");
}

fn three_nodes_under_one_budget_expire_together(world: &World) {
    world.wait_until("all three are gone", || {
        let serving = world.serving("expiring").len();
        assert!(serving >= 2, "only {serving} replicas are serving");
        serving == 3 && !world.of_pool(CLAIMS, "expiring").iter().any(|claim| name_of(claim).starts_with("old-"))
    });

    assert_eq!((world.of_pool(NODES, "expiring").len(), world.evictions_of("expiring") <= 3), (3, true));
}

fn cilium_starts_before_placeholders_and_pods(world: &World) {
    let taint = json!({"key": CILIUM, "value": "true", "effect": "NoExecute"});
    let settings = json!({"startupTaints": [taint], "requirements": [manifests::one_of(TYPE_LABEL, MEDIUM.name)]});
    world.create(&manifests::policy(json!({"nodePools": ["cilium"], "headroom": {"perNode": {"cpu": "1"}}})));
    let mut deployment = manifests::tenant("cilium", 6);
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2".into();
    world.create(&deployment);
    let pods = format!("{PODS}?labelSelector=app=cilium");
    world.wait_until("the pods are pending", || world.list(&pods).len() == 6);
    world.create(&manifests::calm_pool("cilium", settings));
    let claims_are =
        |condition| world.of_pool(CLAIMS, "cilium").iter().filter(|it| is_condition_true(it, condition)).count();
    world.wait_until("two nodes are registered", || claims_are("Registered") == 2);
    assert_eq!((claims_are("Initialized"), world.serving("cilium").len()), (0, 0));

    world.wait_until("the agents are up", || world.of_pool(NODES, "cilium").iter().all(|node| untaint(world, node)));

    world.wait_until("each node has its placeholder and three pods", || {
        let placeholders = world.list(&format!("{PODS}?labelSelector=tenon.sh/placeholder"));
        let is_whole = |pod: &&Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1";
        placeholders.iter().filter(is_whole).filter(|pod| is_condition_true(pod, "Ready")).count() == 2
            && world.serving("cilium").len() == 6
    });
    assert_eq!((world.count_changes("create nodeclaims cilium-"), world.evictions_of("cilium")), (2, 0));
    assert!(world.count_changes("patch pods cilium-") >= 6, "the pods were steered");
}
