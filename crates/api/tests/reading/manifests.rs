use tenon_model::Key;

use crate::{EVERYTHING, cluster, load, pod_names, refusal};

fn workload(kind: &str, metadata: &str, spec: &str) -> String {
    let group = if kind == "Job" { "batch" } else { "apps" };
    let template = "{metadata: {labels: {app: web}}, spec: {containers: [{resources: {limits: {cpu: 2}}}]}}";
    format!(
        "---\napiVersion: {group}/v1\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{template: {template}, {spec}}}\n"
    )
}

#[test]
fn a_workload_that_was_never_applied_adds_pending_pods() {
    let count = |kind, spec| cluster(&workload(kind, "name: w", spec)).pods().filter(|pod| pod.is_pending()).count();
    assert_eq!(count("Deployment", ""), 1);
    assert_eq!(count("Deployment", "replicas: 0"), 0);
    assert_eq!(count("ReplicaSet", "replicas: 3"), 3);
    assert_eq!(count("Job", "completions: 9"), 1);
    assert_eq!(count("Job", "parallelism: 5, completions: 2"), 2);
    assert_eq!(count("Job", "parallelism: 5, suspend: true"), 0);
    assert_eq!(cluster(&workload("Job", "generateName: w-", "")).pods().next().unwrap().shape.requests.cpu, 2000);
}

#[test]
fn workloads_of_one_name_keep_all_their_pods() {
    let cluster = cluster(&(workload("Deployment", "name: w", "") + &workload("StatefulSet", "name: w", "")));
    assert_eq!(pod_names(&cluster), ["default/w-0", "default/w-1"]);
    assert!(cluster.pod(&Key::new("default", "w-0")).unwrap().is_owned_by("StatefulSet"));
}

#[test]
fn a_workload_that_may_run_already_adds_none() {
    assert_eq!(cluster(&workload("Deployment", "name: w, uid: u", "replicas: 3")).pods().count(), 0);
    let added = |metadata| {
        let loaded = load(&format!("{EVERYTHING}{}", workload("Deployment", metadata, "")));
        (loaded.cluster.pods().count() - cluster(EVERYTHING).pods().count(), loaded.warnings.join(""))
    };
    let warning = |key| format!("in: Deployment {key}: seems to run already, as pod shop/web-1; it adds no pods");
    assert_eq!(added("name: w, namespace: shop"), (0, warning("shop/w")));
    assert_eq!(added("name: w"), (0, warning("default/w")));
    assert_eq!(added("name: w, namespace: other"), (1, String::new()));
}

#[test]
fn claim_templates_become_claims_of_the_default_class() {
    let spec = "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}}]";
    let cluster = cluster(&format!("{EVERYTHING}{}", workload("StatefulSet", "name: db, namespace: x", spec)));
    assert_eq!(cluster.pod(&Key::new("x", "db-1")).unwrap().volume_claims, ["data-db-1".into()]);
    assert_eq!(cluster.volume_claims[&Key::new("x", "data-db-1")].storage_class.as_deref(), Some("gp3"));
}

#[test]
fn too_many_replicas_are_refused() {
    let message = refusal(&workload("Deployment", "name: w", "replicas: 2000000000"));
    assert_eq!(message, "in: Deployment default/w: spec: manifests may add at most 1000000 pods and claims in all");
}
