//! Reading objects and files, through the public API.

mod formats;
mod later_karpenter;
mod manifests;
mod objects;
mod old_versions;
mod pods;
mod refusals;
mod restarts;
mod snapshot;
mod workloads;

use tenon_api::{Input, InputError, Loaded};
use tenon_model::{Cluster, Pod};

const EVERYTHING: &str = include_str!("../data/everything.yaml");

fn try_load(text: &str) -> Result<Loaded, InputError> {
    let mut input = Input::default();
    input.add_text("in", text)?;
    input.finish()
}

fn load(text: &str) -> Loaded {
    try_load(text).unwrap()
}

/// Reads a text that must give no warning.
#[track_caller]
fn cluster(text: &str) -> Cluster {
    let Loaded { cluster, warnings } = load(text);
    assert_eq!(warnings, [""; 0]);
    cluster
}

#[track_caller]
fn refusal(text: &str) -> String {
    try_load(text).unwrap_err().to_string()
}

/// The manifest of pod `default/p`, labelled `app=web`, with these further top-level fields.
fn pod_manifest(fields: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p, labels: {{app: web}}}}\n{fields}\n")
}

#[track_caller]
fn pod(fields: &str) -> Pod {
    Pod::clone(cluster(&pod_manifest(fields)).pods().next().unwrap())
}

fn pod_names(cluster: &Cluster) -> Vec<String> {
    cluster.pods().map(|pod| pod.key.to_string()).collect()
}
