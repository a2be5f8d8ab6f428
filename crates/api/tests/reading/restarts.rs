//! What bears on evicting a pod, and on how it comes back. Each also holds in a snapshot.

use serde_json::{Value, json};
use tenon_api::{RESOURCES, redact};
use tenon_model::{Cluster, Key};

use crate::{cluster, load};

fn object(kind: &str, name: &str, fields: &str) -> Value {
    let resource = RESOURCES.iter().find(|resource| resource.kind_name == kind).unwrap();
    let mut object: Value = serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap();
    (object["apiVersion"], object["kind"]) = (resource.api_version.into(), kind.into());
    (object["metadata"]["name"], object["metadata"]["uid"]) = (name.into(), name.into());
    object
}

fn owned_pod(kind: &str, owner: &str, fields: &str) -> Value {
    let mut pod = object("Pod", "p", fields);
    pod["metadata"]["labels"] =
        json!({if kind == "ReplicaSet" { "pod-template-hash" } else { "controller-revision-hash" }: "v1"});
    pod["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": owner, "uid": owner, "controller": true}]);
    pod
}

#[track_caller]
fn read(objects: &[Value]) -> Cluster {
    let resource = |object: &Value| RESOURCES.iter().find(|it| object["kind"] == it.kind_name).unwrap();
    let snapshot: String = objects.iter().map(|it| redact(resource(it), &it.to_string()).unwrap()).collect();
    let whole = cluster(&objects.iter().map(Value::to_string).collect::<String>());
    assert_eq!(cluster(&snapshot), whole);
    whole
}

fn runs_to_completion(objects: &[Value]) -> bool {
    let cluster = read(objects);
    cluster.runs_to_completion(cluster.pods().next().unwrap())
}

#[test]
fn a_pod_runs_once_by_its_restart_policy_or_as_a_jobs() {
    let pod = |kind, policy: &str| owned_pod(kind, "w", &format!("spec: {{containers: [{{}}], {policy}}}"));
    let policies = ["", "restartPolicy: Always", "restartPolicy: OnFailure", "restartPolicy: Never"];
    assert_eq!(policies.map(|policy| runs_to_completion(&[pod("Workflow", policy)])), [false, false, true, true]);
    assert!(runs_to_completion(&[pod("Job", "")]));
}

#[test]
fn a_job_ignores_a_disruption_only_if_no_earlier_rule_takes_it_for_a_failure() {
    let ignore = "{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}";
    let fail = |codes: &str| format!("{{action: FailJob, onExitCodes: {{{codes}}}}}");
    for (rules, is_ignored) in [
        (ignore.to_owned(), true),
        (format!("{}, {ignore}", fail("operator: In, values: [42]")), true),
        (format!("{ignore}, {}", fail("operator: NotIn, values: [0]")), true),
        (format!("{}, {ignore}", fail("operator: NotIn, values: [0]")), false),
        (format!("{}, {ignore}", fail("operator: In, values: [143]")), false),
        (ignore.replace("Ignore", "Count"), false),
        (ignore.replace("True", "False"), false),
        (String::new(), false),
    ] {
        let job = object("Job", "w", &format!("spec: {{podFailurePolicy: {{rules: [{rules}]}}}}"));
        assert_eq!(
            runs_to_completion(&[job, owned_pod("Job", "w", "spec: {containers: [{}]}")]),
            !is_ignored,
            "{rules}"
        );
    }
    let odd = load(&object("Job", "w", "spec: {podFailurePolicy: {rules: Ignore}}").to_string()).warnings;
    assert!(odd[0].starts_with("in: Job default/w: spec.podFailurePolicy.rules: "), "{odd:?}");
}

#[test]
fn a_budget_whose_sync_failed_allows_nothing_though_its_status_lags() {
    let allowed = |reason: &str| {
        let status = format!("disruptionsAllowed: 0, conditions: [{{type: DisruptionAllowed, reason: {reason}}}]");
        let fields = format!("metadata: {{generation: 1}}, spec: {{maxUnavailable: 1}}, status: {{{status}}}");
        let pdb = read(&[object("PodDisruptionBudget", "b", &fields)]).pdbs[&Key::new("default", "b")].clone();
        (pdb.disruptions_allowed, pdb.allowance(2, 2))
    };
    assert_eq!(["SyncFailed", "InsufficientPods"].map(allowed), [(Some(0), 0), (None, 1)]);
}

fn containers(millicores: &[(&str, i64)]) -> String {
    let container = |(name, cpu): &(&str, i64)| format!("{{name: {name}, resources: {{requests: {{cpu: {cpu}m}}}}}}");
    format!("containers: [{}]", millicores.iter().map(container).collect::<Vec<_>>().join(", "))
}

fn comes_back_with(objects: &[Value]) -> i64 {
    let cluster = read(objects);
    cluster.replacement_requests(cluster.pods().next().unwrap()).cpu
}

#[test]
fn a_replacement_has_its_templates_requests_and_what_admission_adds() {
    let template = format!("spec: {{template: {{spec: {{{}}}}}}}", containers(&[("app", 3000)]));
    let deployment = |status: &str| object("Deployment", "w", &format!("{template}, status: {{{status}}}"));
    let pod = |own: &[(&str, i64)]| owned_pod("ReplicaSet", "w-v1", &format!("spec: {{{}}}", containers(own)));
    let settled = || deployment("replicas: 2, updatedReplicas: 2");
    assert_eq!(comes_back_with(&[settled(), pod(&[("app", 500)])]), 3000);
    assert_eq!(comes_back_with(&[settled(), pod(&[("app", 500), ("proxy", 100)])]), 3100);
    assert_eq!(comes_back_with(&[settled(), pod(&[("app", 4000)])]), 4000);
    assert_eq!(comes_back_with(&[deployment("replicas: 2"), pod(&[("app", 500)])]), 500);
}

#[test]
fn a_stateful_pod_comes_back_at_the_new_size_unless_a_partition_keeps_it() {
    let under = |strategy: &str| {
        let spec = format!("updateStrategy: {{{strategy}}}, template: {{spec: {{{}}}}}", containers(&[("app", 3000)]));
        let set = object(
            "StatefulSet",
            "w",
            &format!("spec: {{{spec}}}, status: {{currentRevision: v1, updateRevision: v2}}"),
        );
        comes_back_with(&[set, owned_pod("StatefulSet", "w", &format!("spec: {{{}}}", containers(&[("app", 500)])))])
    };
    assert_eq!(
        ["type: OnDelete", "rollingUpdate: {partition: 0}", "rollingUpdate: {partition: 2}"].map(under),
        [3000, 3000, 500]
    );
}

#[test]
fn a_pod_whose_resize_was_refused_comes_back_at_the_size_of_its_spec() {
    let status = "conditions: [{type: PodResizePending, reason: Infeasible}],
        containerStatuses: [{name: app, resources: {requests: {cpu: 500m}}}]";
    let pod = [owned_pod("Widget", "w", &format!("spec: {{{}}}, status: {{{status}}}", containers(&[("app", 3000)])))];
    assert_eq!((read(&pod).pods().next().unwrap().shape.requests.cpu, comes_back_with(&pod)), (500, 3000));
}

#[test]
fn a_replacement_has_the_target_of_its_vertical_autoscaler_within_its_policy() {
    let under = |workload: &str, spec: &str| {
        let status = "recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 3}}]}";
        let fields =
            format!("spec: {{targetRef: {{kind: Deployment, name: {workload}}}, {spec}}}, status: {{{status}}}");
        let pod =
            owned_pod("ReplicaSet", "w-v1", &format!("spec: {{{}}}", containers(&[("app", 500), ("proxy", 100)])));
        comes_back_with(&[object("VerticalPodAutoscaler", "v", &fields), pod])
    };
    let in_mode = |mode| under("w", &format!("updatePolicy: {{updateMode: {mode}}}"));
    assert_eq!([under("w", ""), under("other", ""), in_mode("Initial"), in_mode("'Off'")], [3100, 600, 3100, 600]);
    for (policies, millicores) in [
        ("{containerName: '*', maxAllowed: {cpu: 2}}", 2100),
        ("{containerName: '*', maxAllowed: {cpu: 2}}, {containerName: app, minAllowed: {cpu: 4}}", 4100),
        ("{containerName: app, maxAllowed: {cpu: 100m}}", 600),
        ("{containerName: app, mode: Off}", 600),
        ("{containerName: app, controlledResources: [memory]}", 600),
        ("{containerName: proxy, mode: Off}", 3100),
    ] {
        assert_eq!(
            under("w", &format!("resourcePolicy: {{containerPolicies: [{policies}]}}")),
            millicores,
            "{policies}"
        );
    }
}
