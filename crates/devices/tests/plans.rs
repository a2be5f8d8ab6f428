//! What manifests with claims come to, as resources.

use tenon_api::Input;
use tenon_fixtures::instance_type;
use tenon_model::{Catalog, Cluster, PodShape};

const BASE: &str = r#"
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {template: {spec: {}}}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {}}
---
apiVersion: v1
kind: Pod
metadata: {name: train}
spec: {containers: [{name: c}], resourceClaims: [{name: a, resourceClaimTemplateName: t}]}
"#;

fn counted(devices: &str, more: &str) -> (Cluster, Catalog) {
    let template = "apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: t}";
    let mut input = Input::default();
    input
        .add_text("in", &format!("{BASE}---\n{{{template}, spec: {{spec: {{devices: {{{devices}}}}}}}}}\n{more}"))
        .unwrap();
    let mut cluster = input.finish().unwrap().cluster;
    let gpus = |(name, memory): (&str, &str)| {
        let mut kind = instance_type(name, 8, 32, 1.0);
        kind.capacity.set("nvidia.com/gpu", 2);
        kind.labels.insert("karpenter.k8s.aws/instance-gpu-name", name);
        kind.labels.insert("karpenter.k8s.aws/instance-gpu-memory", memory);
        kind
    };
    let mut catalog =
        [("t4", "16384"), ("l4", "22888")].map(gpus).into_iter().chain([instance_type("plain", 8, 32, 0.3)]).collect();
    tenon_devices::count(&mut cluster, &mut catalog);
    (cluster, catalog)
}

fn shape(cluster: &Cluster) -> &PodShape {
    &cluster.pods().next().unwrap().shape
}

/// The types that hold the pod.
fn fitting(devices: &str, more: &str) -> Vec<String> {
    let (cluster, catalog) = counted(devices, more);
    assert_eq!(shape(&cluster).unmodelled, None);
    let types = catalog.types_for(&cluster.pools["p"]).values();
    types.filter(|kind| shape(&cluster).requests.fits(&kind.allocatable)).map(|kind| kind.name.to_string()).collect()
}

fn gpus(count: u32, condition: &str) -> String {
    format!("deviceClassName: gpu, count: {count}, selectors: [{{cel: {{expression: \"{condition}\"}}}}]")
}

fn exactly(count: u32, condition: &str) -> String {
    format!("requests: [{{name: a, exactly: {{{}}}}}]", gpus(count, condition))
}

fn node(kind: &str) -> String {
    let labels = format!("{{karpenter.sh/nodepool: p, node.kubernetes.io/instance-type: {kind}}}");
    format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: node, labels: {labels}}}, status: {{conditions: [{{type: Ready, status: 'True'}}]}}}}\n"
    )
}

fn slice(place: &str, device: &str) -> String {
    let spec = format!(
        "driver: fpga.io, {place}, pool: {{name: node, resourceSliceCount: 1}}, devices: [{{name: d, {device}}}]"
    );
    format!("---\n{{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {{name: s}}, spec: {{{spec}}}}}\n")
}

#[test]
fn the_catalogs_gpus_stand_in_until_a_node_shows_better() {
    assert_eq!(fitting(&exactly(2, "true"), ""), ["l4", "t4"]);
    assert_eq!(
        fitting(&exactly(1, "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('20Gi'))"), ""),
        ["l4"]
    );
    assert_eq!(fitting(&exactly(3, "true"), ""), [""; 0]);
    assert_eq!(fitting(&exactly(1, "true"), &node("t4")), [""; 0], "its node publishes nothing");
    assert_eq!(
        fitting(&exactly(1, "device.driver == 'fpga.io'"), &(node("plain") + &slice("nodeName: node", ""))),
        ["plain"]
    );
}

#[test]
fn a_launch_is_for_the_first_alternative_that_a_pool_can_meet() {
    let named = |name: &str| {
        format!(
            "{{name: {name}, {}}}",
            gpus(1, &format!("device.attributes['gpu.nvidia.com'].architecture.startsWith('{name}')"))
        )
    };
    let request =
        format!("requests: [{{name: a, firstAvailable: [{}]}}]", ["Hopper", "Turing", "Ada"].map(named).join(", "));
    assert_eq!(fitting(&request, ""), ["t4"]);
}

#[test]
fn what_is_not_modelled_says_why() {
    let any = exactly(1, "true");
    for (devices, more, cause) in [
        (format!("{any}, constraints: [{{matchAttribute: a.io/b}}]"), String::new(), "with constraints"),
        (any.replace("count: 1", "allocationMode: All"), String::new(), "allocationMode"),
        (any.replace(": gpu", ": tpu"), String::new(), "missing DeviceClass tpu"),
        (
            exactly(1, "device.attributes['fpga.io'].tier == 1"),
            slice("nodeName: node", ""),
            "selector that fails on device d",
        ),
        (any.clone(), slice("allNodes: true", ""), "not in one node"),
        (any.clone(), slice("nodeName: node", "consumesCounters: [{}]"), "share counters"),
        (exactly(2, "true"), slice("nodeName: node", "allowMultipleAllocations: true"), "shares of several"),
    ] {
        let said = shape(&counted(&devices, &more).0).unmodelled.clone();
        assert!(said.as_ref().is_some_and(|said| said.contains(cause)), "{cause}: {said:?}");
    }
}
