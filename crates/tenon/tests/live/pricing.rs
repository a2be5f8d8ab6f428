//! Overlays, buffers, reservations and price agreements on one control plane.

use std::fs;

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, CAPACITY_TYPE, namespaced, object, one_of};
use tenon_testbed::paths::{NODES, PODS};
use tenon_testbed::{Delays, Tenon, World, items_at, name_of, path_of, text_at};

const FLAGS: [&str; 2] = ["--min-node-lifetime", "0s"];

#[test]
fn terms_and_buffers_take_effect_and_say_so_in_their_status() {
    let world = World::start(Delays::default());
    slips_are_rejected(&world);
    world.create(&manifests::pool("default"));
    let tenon = overlays_are_judged_but_not_in_a_dry_run(&world);
    let tenon = a_buffer_keeps_its_room_through_a_restart(&world, tenon);
    world.stop(tenon);
    let tenon = what_is_paid_for_is_filled_first(&world);
    world.stop_and_check_tidy(tenon);
}

fn slips_are_rejected(world: &World) {
    let accepts = |object: Value| {
        let collection = path_of(&object).rsplit_once('/').unwrap().0.to_owned();
        let reply = world.call("POST", &format!("{collection}?dryRun=All"), &object);
        reply.inspect_err(|refusal| assert_eq!(refusal.code, 422, "{}", refusal.message)).is_ok()
    };
    assert!(accepts(overlay("o", json!({"priceAdjustment": "-100%", "weight": 10000}))));
    assert!(!accepts(overlay("o", json!({"priceAdjustment": "-101%"}))));
    assert!(!accepts(overlay("o", json!({"price": "1", "priceAdjustment": "+1"}))));
    assert!(!accepts(overlay("o", json!({"capacity": {"cpu": 1}}))));
    assert!(!accepts(buffer(json!({"podTemplateRef": {"name": "a"}}))));

    let planned = |plan: Value| accepts(agreement(json!({"savingsPlans": [plan]})));
    assert!(planned(json!({"hourlyCommitment": 1.5, "discount": "27%"})));
    assert!(!planned(json!({"hourlyCommitment": "1,5", "discount": "27%"})));
    assert!(!planned(json!({"hourlyCommitment": "1.5", "discount": 27})));
    assert!(!planned(
        json!({"hourlyCommitment": 1, "discount": "1%", "requirements": [one_of(manifests::POOL_LABEL, "a")]})
    ));

    let class = |field: &str, value: Value| {
        let mut spec = json!({
            "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"name": "nodes"}],
        });
        spec[field] = value;
        accepts(object("karpenter.k8s.aws/v1", "EC2NodeClass", "c", json!({"spec": spec})))
    };
    let efa = json!({"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"});
    let primary = json!({"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"});
    assert!(class("amiFamily", json!("AL2023")) && class("amiFamily", json!("Custom")));
    assert!(class("networkInterfaces", json!([primary, efa])) && class("kubelet", json!({"maxPods": 110})));
    assert!(!class("networkInterfaces", json!([efa])) && !class("networkInterfaces", json!([primary, primary])));
    assert!(!class("amiFamily", json!("Bottlerocket")) && !class("amiSelectorTerms", json!([{"id": "ami-1"}])));
    assert!(!class("instanceProfile", json!("nodes")) && !class("tags", json!({"karpenter.sh/nodepool": "a"})));
    assert!(!class("blockDeviceMappings", json!([{"ebs": {"volumeSize": "100GB"}}])));
}

fn overlays_are_judged_but_not_in_a_dry_run(world: &World) -> Tenon {
    let fuse = |name| path_of(&world.create(&overlay(name, json!({"capacity": {"example.com/fuse": 4}}))));
    let (first, second) = (fuse("a"), fuse("b"));
    let spare = path_of(&world.create(&buffer(json!({"podTemplateRef": {"name": "absent"}, "replicas": 3}))));
    let dry = world.run_tenon(&["--dry-run"]);
    world.wait_until("the dry run acts", || world.log().contains("acting on the cluster"));
    world.stop(dry);
    assert_eq!(world.writes(), [Value::Null; 0]);

    let tenon = world.run_tenon(&FLAGS);
    await_reason(world, &first, "ValidationSucceeded", "Conflict");
    await_reason(world, &second, "Ready", "Ready");
    world.patch(&first, &json!({"spec": {"weight": 2}}));
    await_reason(world, &first, "Ready", "Ready");
    await_reason(world, &spare, "ReadyForProvisioning", "PodTemplateNotFound");
    await_reason(world, &spare, "Provisioning", "NotReadyForProvisioning");
    tenon
}

fn a_buffer_keeps_its_room_through_a_restart(world: &World, tenon: Tenon) -> Tenon {
    // Only the overlay gives nodes this resource.
    let resources = json!({"requests": {"cpu": "2"}, "limits": {"example.com/fuse": 1}});
    let pod = json!({"containers": [{"name": "spare", "image": "spare", "resources": resources}]});
    let metadata = json!({"name": "spare", "namespace": "default"});
    world.create(&json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": {"spec": pod}}));
    let path = path_of(&buffer(Value::Null));
    world.patch(&path, &json!({"spec": {"podTemplateRef": {"name": "spare"}}}));
    let status = await_reason(world, &path, "Provisioning", "FitsExistingCapacity");
    assert_eq!((&status["replicas"], &status["podTemplateRef"]["name"]), (&json!(3), &json!("spare")));
    let is_initialized = |node: &Value| node["metadata"]["labels"]["karpenter.sh/initialized"] == "true";
    let node = world.wait_for("its node is ready", || world.list(NODES).into_iter().find(is_initialized));
    assert_eq!(node["status"]["allocatable"]["example.com/fuse"], "4");

    let mut command = world.command(&["plan", "--instance-types=instance-types.json", "--output=json"]);
    // Tenon's own account reads the templates that buffers name, and may not list them all.
    let warnings = String::from_utf8(command.args(FLAGS).output().unwrap().stderr).unwrap();
    assert!(warnings.contains("may not list podtemplates") && warnings.contains("keeps no room"), "{warnings}");
    let output = command.env("KUBECONFIG", world.kubeconfig()).output().unwrap();
    let plan: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&plan["remove"], &plan["launch"]), (&json!([]), &json!([])));

    let status_writes =
        || ["nodeoverlays", "capacitybuffers"].map(|it| world.count_changes(&format!("patch {it}/status")));
    let before = status_writes();
    world.stop(tenon);
    // Once this one has gone for being empty, the buffer's node has been judged too.
    world.add_node("idle", manifests::LARGE, &world.get(&path_of(&manifests::pool("default"))).unwrap());
    let tenon = world.run_tenon(&FLAGS);
    world.wait_until("the idle node is gone", || world.get(&format!("{NODES}/idle")).is_none());
    assert_eq!(world.list(NODES).iter().map(name_of).collect::<Vec<_>>(), [name_of(&node)]);
    assert_eq!(status_writes(), before);

    // A workload is not watched, but read again in time.
    let web = path_of(&world.create(&manifests::deployment("web", 0)));
    let by_workload = json!({"scalableRef": {"kind": "Deployment", "name": "web"}, "percentage": 50, "podTemplateRef": null, "replicas": null});
    world.patch(&path, &json!({"spec": by_workload}));
    assert_eq!(await_reason(world, &path, "Provisioning", "BufferEmpty")["podTemplateRef"], Value::Null);
    world.wait_until("the room is given up", || world.list(NODES).is_empty());
    world.patch(&web, &json!({"spec": {"replicas": 3}}));
    world.wait_until("the buffer follows", || world.get(&path).unwrap()["status"]["replicas"] == 2);
    world.delete(&path);
    world.delete(&web);
    world.wait_until("the nodes are gone", || world.list(NODES).is_empty());
    tenon
}

/// A reservation and a Reserved Instance hold all the pods, though both are of types that are dearer by the core.
fn what_is_paid_for_is_filled_first(world: &World) -> Tenon {
    let mut types = manifests::instance_types();
    let terms = [one_of(CAPACITY_TYPE, "reserved"), one_of("topology.kubernetes.io/zone", "zone-a")];
    let reserved = json!({"Price": 0.15, "ReservationCapacity": 1, "Requirements": terms});
    types[0]["offerings"].as_array_mut().unwrap().push(reserved);
    fs::write(world.folder().join("instance-types.json"), types.to_string()).unwrap();
    world.create(&agreement(json!({"reservedInstances": [{"instanceType": "large", "count": 1}]})));
    world.create(&manifests::deployment("shop", 34));
    let is_waiting = |pod: &Value| text_at(pod, "/status/conditions/0/reason") == "Unschedulable";
    world.wait_until("all wait", || world.list(PODS).iter().filter(|pod| is_waiting(pod)).count() == 34);
    let tenon = world.run_tenon(&FLAGS);
    world.wait_until("all run", || world.serving("shop").len() == 34);
    assert_eq!(world.fleet(), ["large", "small"]);
    assert_eq!(world.list(&format!("{NODES}?labelSelector={CAPACITY_TYPE}=reserved")).len(), 1);
    tenon
}

/// Waits until the condition has this reason, for the object's present generation, and gives the status.
fn await_reason(world: &World, path: &str, condition: &str, reason: &str) -> Value {
    world.wait_for(&format!("{path} has {condition}: {reason}"), || {
        let object = world.get(path)?;
        let found = items_at(&object, "/status/conditions").iter().find(|found| found["type"] == condition)?;
        let is_current = found["observedGeneration"] == object["metadata"]["generation"];
        (is_current && found["reason"] == reason).then(|| object["status"].clone())
    })
}

fn overlay(name: &str, mut spec: Value) -> Value {
    spec["requirements"] = json!([one_of(manifests::POOL_LABEL, "default")]);
    object("karpenter.sh/v1alpha1", "NodeOverlay", name, json!({"spec": spec}))
}

fn agreement(spec: Value) -> Value {
    object("tenon.sh/v1alpha1", "PriceAgreement", "acme", json!({"spec": spec}))
}

fn buffer(spec: Value) -> Value {
    namespaced("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "default", "spare", json!({"spec": spec}))
}
