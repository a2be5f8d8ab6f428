//! From manifests to what a node holds and costs.

mod classes;
mod commitments;
mod overlays;
mod saved;

use tenon_api::{Input, Loaded};
use tenon_model::{Cluster, Offering, Types};

fn try_load(documents: &[String]) -> Result<Loaded, String> {
    let mut input = Input::default().checking_classes(tenon_catalog::ignored_in);
    input.add_text("in", &documents.join("\n---\n")).and_then(|()| input.finish()).map_err(|error| error.to_string())
}

/// Reads documents whose fields must give no warning.
#[track_caller]
fn cluster(documents: &[String]) -> Cluster {
    let Loaded { cluster, warnings, .. } = try_load(documents).unwrap();
    assert!(!warnings.iter().any(|warning| warning.starts_with("in: ")), "{warnings:?}");
    cluster
}

fn object(api_version: &str, kind: &str, name: &str, fields: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\n{fields}")
}

fn class(name: &str, fields: &str) -> String {
    object("karpenter.k8s.aws/v1", "EC2NodeClass", name, fields)
}

/// A pool of the class `default`.
fn pool(name: &str, labels: &str, requirements: &str) -> String {
    let class = "{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}";
    let spec = format!("{{nodeClassRef: {class}, requirements: [{requirements}]}}");
    let template = format!("{{metadata: {{labels: {{{labels}}}}}, spec: {spec}}}");
    object("karpenter.sh/v1", "NodePool", name, &format!("spec: {{template: {template}}}"))
}

/// A node in us-east-1a, and a pod that requests so many cores on it. Further labels follow the capacity type.
fn node(name: &str, instance_type: &str, capacity_type: &str, cores: u32) -> String {
    format!(
        "apiVersion: v1\nkind: Node\nmetadata:\n  name: {name}\n  labels: {{topology.kubernetes.io/zone: us-east-1a, \
         node.kubernetes.io/instance-type: {instance_type}, karpenter.sh/capacity-type: {capacity_type}}}\n---\n\
         apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\n\
         spec: {{nodeName: {name}, containers: [{{name: c, resources: {{requests: {{cpu: {cores}}}}}}}]}}"
    )
}

fn is(key: &str, value: &str) -> String {
    format!("{{key: {key}, operator: In, values: [{value}]}}")
}

/// The first offering in us-east-1a.
#[track_caller]
fn offering<'a>(types: &'a Types, name: &str, capacity_type: &str) -> &'a Offering {
    let mut offerings = types[name].offerings.iter();
    offerings.find(|offering| (&*offering.zone, &*offering.capacity_type) == ("us-east-1a", capacity_type)).unwrap()
}

#[track_caller]
fn dollars(types: &Types, name: &str, capacity_type: &str) -> f64 {
    offering(types, name, capacity_type).price.hourly.dollars()
}
