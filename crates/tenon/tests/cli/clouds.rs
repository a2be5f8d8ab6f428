//! Pools of clouds and Karpenters for which Tenon has no credentials.

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, LARGE, TYPE_LABEL, one_of};
use tenon_testbed::program::{json_of, tenon};
use tenon_testbed::{items_at, text_at};

use super::{cost, plan};

const EC2: [&str; 2] = ["karpenter.k8s.aws", "EC2NodeClass"];
const AUTO_MODE: [&str; 2] = ["eks.amazonaws.com", "NodeClass"];
const AKS: [&str; 2] = ["karpenter.azure.com", "AKSNodeClass"];
const ZONE: &str = "topology.kubernetes.io/zone";

fn pool([group, kind]: [&str; 2], requirements: &[Value]) -> Value {
    let mut pool = manifests::pool("default");
    let spec = &mut pool["spec"]["template"]["spec"];
    spec["nodeClassRef"] = json!({"group": group, "kind": kind, "name": "default"});
    spec["requirements"] = [requirements, &[one_of(manifests::CAPACITY_TYPE, "on-demand")]].concat().into();
    pool
}

/// A node with its claim, and a pod that asks for so many cores.
fn machine(pool: &Value, name: &str, [cores, used]: [u32; 2], labels: Value) -> [Value; 3] {
    let mut pool = pool.clone();
    pool["metadata"]["uid"] = "pool".into();
    let mut claim = manifests::settled_claim(name, LARGE, &pool);
    claim["metadata"]["uid"] = name.into();
    claim["metadata"]["labels"].as_object_mut().unwrap().extend(labels.as_object().unwrap().clone());
    let size = json!({"cpu": cores, "memory": format!("{}Gi", cores * 4), "pods": 50});
    (claim["status"]["capacity"], claim["status"]["allocatable"]) = (size.clone(), size);
    let mut pod = manifests::bare_pod(name);
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true}]);
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = used.into();
    (pod["spec"]["nodeName"], pod["status"]) =
        (name.into(), json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
    [manifests::settled_node(&claim), claim, pod]
}

fn stream(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn launched(plan: &Value, field: &str) -> Vec<String> {
    items_at(plan, "/launch").iter().map(|launch| text_at(launch, &format!("/{field}"))).collect()
}

#[test]
fn auto_mode_has_its_own_labels_and_a_fee() {
    let planned = |class: [&str; 2]| {
        let wanted = [("family", "r6i"), ("cpu", "2")]
            .map(|(key, value)| one_of(&format!("{}/instance-{key}", class[0]), value));
        plan(&["-"], &stream(&[pool(class, &wanted), manifests::deployment("web", 1)]))
    };
    let (managed, plain) = (planned(AUTO_MODE), planned(EC2));
    assert_eq!(launched(&managed, "instanceType"), ["r6i.large"]);
    assert!((cost(&managed, "after") / cost(&plain, "after") - 1.12).abs() < 1e-3);
}

#[test]
fn a_requirement_that_cannot_be_evaluated_launches_nothing_and_is_named() {
    let key = "eks.amazonaws.com/instance-colour";
    let input = stream(&[pool(AUTO_MODE, &[one_of(key, "red")]), manifests::deployment("web", 1)]);
    let plan = plan(&["-"], &input);
    assert!(launched(&plan, "instanceType").is_empty() && plan.to_string().contains(key), "{plan}");
    assert!(tenon(&["check", "-"], &input).stdout.contains(key));
}

#[test]
fn a_cloud_without_a_catalog_gets_no_ec2_launch() {
    let input = stream(&[pool(AKS, &[]), manifests::deployment("web", 1)]);
    let plan = plan(&["-"], &input);
    assert!(launched(&plan, "instanceType").is_empty());
    for said in [plan.to_string(), tenon(&["check", "-"], &input).stderr] {
        assert!(said.contains("no catalog for the AKSNodeClass of NodePool default"), "{said}");
    }
}

#[test]
fn a_storage_drivers_zone_label_and_a_local_zone_are_learned_from_nodes() {
    let (key, local) = ("topology.disk.csi.azure.com/zone", "us-west-2-lax-1a");
    for (class, labels, (wanted, zone)) in [
        (AKS, json!({TYPE_LABEL: "Standard_D4s_v5", ZONE: "westeurope-2", key: "westeurope-2"}), (key, "westeurope-2")),
        (
            EC2,
            json!({TYPE_LABEL: "m5.xlarge", ZONE: local, "topology.kubernetes.io/region": "us-west-2"}),
            (ZONE, local),
        ),
    ] {
        let (pool, mut pending) = (pool(class, &[]), manifests::large_deployment("web", 1));
        pending["spec"]["template"]["spec"]["nodeSelector"] = json!({wanted: zone});
        let input = stream(&[&machine(&pool, "full", [4, 3], labels)[..], &[pool, pending]].concat());
        let plan = plan(&["-"], &input);
        assert!(
            launched(&plan, "zone").contains(&zone.into()) && items_at(&plan, "/unschedulable").is_empty(),
            "{plan}"
        );
    }
}

#[test]
fn each_clouds_fleet_is_simulated_beside_its_karpenter() {
    let gcp = ["karpenter.k8s.gcp", "GCENodeClass"];
    for (class, kind) in [(AUTO_MODE, "m5.2xlarge"), (AKS, "Standard_D8s_v5"), (gcp, "n2-standard-8")] {
        let mut pool = pool(class, &[]);
        pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
        let machines =
            ["a", "b"].map(|name| machine(&pool, name, [8, 3], json!({TYPE_LABEL: kind, ZONE: "us-east-1a"})));
        let input =
            stream(&[machines.as_flattened(), &[pool, manifests::policy(json!({"nodePools": ["default"]}))]].concat());
        let run = json_of(&["simulate", "-", "--beside-karpenter", "--for", "2h"], &input);
        assert!(run["costAfter"].as_f64() <= run["costBefore"].as_f64().map(|before| before / 2.0), "{kind}");
        assert_eq!([&run["missingAtEnd"], &run["podsLostWithNode"]], [0, 0], "{kind}");
    }
}

#[test]
fn at_guessed_prices_a_family_shrinks_but_is_not_swapped() {
    let pool = pool(AKS, &[]);
    let of = |family: &str, cores: u32, used| {
        let name = format!("Standard_{family}{cores}s_v5");
        let labels = json!({TYPE_LABEL: name, "karpenter.azure.com/sku-family": family});
        machine(&pool, &format!("{}{cores}", family.to_lowercase()), [cores, used], labels)
    };
    let planned =
        |small: [Value; 3]| plan(&["-"], &stream(&[&of("D", 32, 3)[..], &small, std::slice::from_ref(&pool)].concat()));
    // The protected node only shows a type.
    let protect = |mut machine: [Value; 3]| {
        machine[0]["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
        machine
    };

    assert_eq!(launched(&planned(protect(of("D", 4, 4))), "instanceType"), ["Standard_D4s_v5"]);
    let other = planned(protect(of("F", 4, 4)));
    assert!(launched(&other, "instanceType").is_empty(), "{other}");
    assert!(items_at(&other, "/kept").iter().any(|kept| kept["reason"] == "GuessedPrice"), "{other}");
    assert_eq!(items_at(&planned(protect(of("F", 8, 4))), "/remove").len(), 1, "a removal needs no price");
}
