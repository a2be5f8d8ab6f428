//! A settled fleet changes hands, and can change back.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, FINALIZER, MEDIUM};
use tenon_testbed::paths::{CLAIMS, NODES, POOLS};
use tenon_testbed::{
    Delays, Relay, Tenon, World, free_port, has_taint, is_condition_true, items_at, name_of, path_of, text_at,
};

const PODS: &str = "/api/v1/namespaces/default/pods";
const HASH: &str = "karpenter.sh/nodepool-hash";
const VERSION: &str = "karpenter.sh/nodepool-hash-version";
const KARPENTERS_HASH: &str = "12393960163388511505";

#[test]
fn nothing_restarts_the_objects_stay_karpenters_and_idling_writes_only_the_lease() {
    let world = World::start(Delays::default());
    let pool = world.create(&manifests::pool("default"));
    stamp(&world, &pool, KARPENTERS_HASH);
    for name in ["first", "second"] {
        world.add_node(name, MEDIUM, &pool);
        stamp(&world, &world.get(&format!("{CLAIMS}/{name}")).unwrap(), KARPENTERS_HASH);
    }
    let mut web = manifests::deployment("web", 4);
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3500m".into();
    world.deploy(&web);
    // Karpenter was stopped just as it had picked this node.
    world.patch(&format!("{NODES}/second"), &json!({"spec": {"taints": [{"key": DISRUPTED, "effect": "NoSchedule"}]}}));
    let (claims, pods) = (world.list(CLAIMS), uids(&world, PODS));
    let (port, service) = (free_port(), manifests::webhook_service("tenon", Relay::HOST));
    let (network, port_flag) = (Relay::start(port), format!("--webhook-port={port}"));
    world.patch(&path_of(&service), &service);

    let tenon = world.run_tenon(&[&port_flag]);

    let pool = world.wait_for("the pool is stamped and has a status", || {
        world.list(POOLS).pop().filter(|pool| annotation(pool, VERSION) != "v3" && pool["status"]["nodes"] == 2)
    });
    world.wait_until("the leftover taint is gone", || !world.list(NODES).iter().any(|node| has_taint(node, DISRUPTED)));
    assert!(is_condition_true(&pool, "Ready"), "{pool}");
    assert_eq!(pool["status"]["resources"]["cpu"], "16");
    let stamps: Vec<_> = world
        .changes()
        .into_iter()
        .filter(|it| it.starts_with("patch nodeclaims ") || it == "patch nodepools default")
        .collect();
    assert_eq!(stamps.last().unwrap(), "patch nodepools default", "the pool is stamped last");
    idling_writes_only_the_lease(&world, &tenon);

    assert_eq!(uids(&world, PODS), pods);
    for (before, after) in claims.iter().zip(world.list(CLAIMS)) {
        assert_eq!(
            [HASH, VERSION].map(|key| annotation(&after, key)),
            [HASH, VERSION].map(|key| annotation(&pool, key))
        );
        assert!(!is_condition_true(&after, "Drifted"), "{after}");
        for pointer in ["/spec", "/metadata/uid", "/metadata/labels", "/metadata/ownerReferences", "/status/providerID"]
        {
            assert_eq!(after.pointer(pointer), before.pointer(pointer));
        }
        assert_eq!(after["metadata"]["finalizers"], json!([FINALIZER]));
        let times = |claim: &Value| {
            let conditions = items_at(claim, "/status/conditions").iter().take(4);
            conditions.map(|it| json!([it["type"], it["status"], it["lastTransitionTime"]])).collect::<Vec<_>>()
        };
        assert_eq!(times(&after), times(before));
    }

    a_pod_that_fits_nowhere_gets_one_event(&world);
    a_webhook_that_is_cut_off_soon_slows_nobody(&world, &network);
    world.stop_and_check_tidy(tenon);
    a_claim_that_had_drifted_under_karpenter_is_replaced_without_a_webhook(&world, &port_flag);
}

fn idling_writes_only_the_lease(world: &World, tenon: &Tenon) {
    let renewals = || world.count_changes("update leases");
    let wait_for_renewals = |count| {
        let before = renewals();
        world.wait_until("the Lease is renewed", || renewals() >= before + count);
    };
    world.wait_until("a plan has been made", || world.count_in_log("PlanConsolidation") > 0);
    wait_for_renewals(2);
    let settled = world.writes().len();

    wait_for_renewals(8);

    assert_eq!(world.writes()[settled..].iter().find(|write| write["objectRef"]["resource"] != "leases"), None);
    assert_eq!(tenon.metric(&["leader_election_master_status"]), Some(1.0));
    assert_eq!(tenon.metric(&["karpenter_nodepools_usage", "\"cpu\""]), Some(16.0));
}

fn a_pod_that_fits_nowhere_gets_one_event(world: &World) {
    let mut pod = manifests::bare_pod("lost");
    pod["spec"]["nodeSelector"] = json!({"team": "nobody"});
    let pod = world.create(&pod);
    let uid = text_at(&pod, "/metadata/uid");
    let own = format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid={uid},source=karpenter");

    let event = world.wait_for("the pod has an Event", || world.list(&own).pop());

    assert_eq!([&event["type"], &event["reason"]], ["Warning", "FailedScheduling"]);
    assert!(text_at(&event, "/message").contains("team"), "{event}");
    assert!(world.log().contains(r#""Pod":{"name":"lost","namespace":"default"}"#));
    world.delete(&path_of(&pod));
}

/// During a pause, in which the loop has no reason to probe.
fn a_webhook_that_is_cut_off_soon_slows_nobody(world: &World, network: &Relay) {
    assert_eq!(world.hooks(), ["steer.tenon.sh", "probe.tenon.sh"]);
    let pause = world.create(&manifests::pause());
    let mut pod = manifests::bare_pod("owned");
    pod["metadata"]["ownerReferences"] = json!([manifests::reference_to(&pause)]);
    pod["metadata"]["ownerReferences"][0]["controller"] = true.into();
    pod["spec"]["nodeSelector"] = json!({"team": "nobody"});
    let is_slow = |query: &str| {
        let start = Instant::now();
        world.call("POST", &format!("{PODS}{query}"), &pod).unwrap();
        start.elapsed() >= Duration::from_secs(2)
    };

    network.cut();

    assert!(is_slow(""), "the first pod waits for the webhook");
    world.delete(&path_of(&pod));
    world.wait_until("only probes are sent to the webhook", || world.hooks() == ["probe.tenon.sh"]);
    world.wait_until("pods are created without delay", || !is_slow("?dryRun=All"));
    world.delete(&path_of(&pause));
}

/// As after a hand-back, in which the template was changed and Karpenter had replaced one node of the two.
fn a_claim_that_had_drifted_under_karpenter_is_replaced_without_a_webhook(world: &World, port_flag: &str) {
    stamp(world, &manifests::pool("default"), KARPENTERS_HASH);
    world.list(CLAIMS).iter().zip([KARPENTERS_HASH, "42"]).for_each(|(claim, hash)| stamp(world, claim, hash));

    let before = world.writes().len();
    let has_said = world.count_in_log("SteeringOff");

    let tenon = world.run_tenon(&[port_flag]);

    world.wait_until("only the drifted node is replaced", || {
        let names: Vec<_> = world.list(NODES).iter().map(name_of).collect();
        matches!(&names[..], [new, old] if new.starts_with("default-") && old == "first")
            && world.serving("web").len() == 4
    });
    assert_eq!((world.count_in_log("SteeringOff") - has_said, world.evictions_of("web")), (1, 2));
    let registers = |hook| world.writes()[before..].iter().any(|it| it["requestObject"].to_string().contains(hook));
    assert_eq!(["probe.tenon.sh", "steer.tenon.sh"].map(registers), [true, false]);
    world.stop_and_check_tidy(tenon);
}

/// Gives a pool or claim a hash as Karpenter writes it.
fn stamp(world: &World, object: &Value, hash: &str) {
    world.patch(&path_of(object), &json!({"metadata": {"annotations": {HASH: hash, VERSION: "v3"}}}));
}

fn annotation(object: &Value, key: &str) -> String {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default().to_owned()
}

fn uids(world: &World, collection: &str) -> Vec<String> {
    world.list(collection).iter().map(|object| text_at(object, "/metadata/uid")).collect()
}
