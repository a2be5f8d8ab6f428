use std::sync::Arc;

use tenon_api::{Decoder, RESOURCES, Resource};
use tenon_model::{Kind, LabelSelector, Object, Operator, Pod, PodShape, Protection, Requirement, SignedDuration};

use crate::{cluster, load, pod, pod_manifest, refusal};

/// A container that requests this much CPU.
fn asks(cpu: &str) -> String {
    format!("{{name: c{cpu}, resources: {{requests: {{cpu: {cpu}}}}}}}")
}

fn sidecar(cpu: &str) -> String {
    asks(cpu).replace("{name", "{restartPolicy: Always, name")
}

#[track_caller]
fn millicores(spec: &str, status: &str) -> i64 {
    pod(&format!("spec: {{{spec}}}\nstatus: {{{status}}}")).shape.requests.cpu
}

fn shape(spec: &str) -> Arc<PodShape> {
    pod(&format!("spec: {{containers: [{{name: c}}], {spec}}}")).shape
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    let with_init = |init: [String; 2]| {
        millicores(&format!("containers: [{}, {}], initContainers: [{}]", asks("1"), asks("0.5"), init.join(",")), "")
    };
    assert_eq!(with_init([asks("1"), asks("4")]), 4000);
    assert_eq!(with_init([sidecar("2"), asks("4")]), 6000);
    assert_eq!(with_init([asks("4"), sidecar("2")]), 4000);
    assert_eq!(with_init([asks("3"), sidecar("2")]), 3500);
}

#[test]
fn pod_level_requests_replace_the_sum_and_overhead_adds() {
    let with = |more: &str| millicores(&format!("containers: [{}], {more}", asks("1")), "");
    assert_eq!(with("resources: {requests: {cpu: 3}}, overhead: {cpu: 250m}"), 3250);
    assert_eq!(with("resources: {requests: {memory: 1Gi}}"), 1000);
    assert_eq!(with("resources: {limits: {cpu: 3}}"), 1000);
    assert_eq!(millicores("containers: [{name: c}], resources: {limits: {cpu: 3}}", ""), 3000);
}

#[test]
fn a_limit_stands_in_for_a_missing_request_only() {
    let requests = &pod("spec: {containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 2, memory: 1k}}}]}");
    assert_eq!((requests.shape.requests.cpu, requests.shape.requests.memory), (0, 1000));
}

#[test]
fn bytes_are_rounded_after_the_sum() {
    let half = "{resources: {requests: {memory: 500m}}}";
    assert_eq!(pod(&format!("spec: {{containers: [{half}, {half}, {half}]}}")).shape.requests.memory, 2);
}

#[test]
fn a_resize_holds_the_most_unless_it_is_infeasible() {
    let spec = format!("containers: [{}]", asks("4"));
    let granted = |actual, allocated| {
        format!("containerStatuses: [{{name: c4, resources: {actual}, allocatedResources: {{cpu: {allocated}}}}}]")
    };
    let pending = |reason| format!(", conditions: [{{type: PodResizePending, status: 'True', reason: {reason}}}]");
    assert_eq!(millicores(&spec, &granted("{requests: {cpu: 6}}", 5)), 6000);
    assert_eq!(millicores(&spec, &granted("{requests: {cpu: 1}}", 5)), 5000);
    assert_eq!(millicores(&spec, &granted("null", 5)), 4000);
    assert_eq!(millicores(&spec, &(granted("{requests: {cpu: 1}}", 2) + &pending("Deferred"))), 4000);
    assert_eq!(millicores(&spec, &(granted("{requests: {cpu: 1}}", 2) + &pending("Infeasible"))), 2000);
    assert_eq!(millicores(&(spec + ", resources: {requests: {cpu: 5}}"), "resources: {requests: {cpu: 7}}"), 7000);
}

#[test]
fn host_ports_are_those_of_containers_and_sidecars() {
    let ports = |network: bool| {
        let spec = format!(
            "spec:
              hostNetwork: {network}
              initContainers: [{{ports: [{{hostPort: 1}}]}}, {{restartPolicy: Always, ports: [{{hostPort: 2}}]}}]
              containers: [{{ports: [{{containerPort: 3}}, {{hostPort: 4, hostIP: 0.0.0.0}}]}}]"
        );
        let ports = pod(&spec).shape.host_ports.clone();
        assert!(ports.iter().all(|port| port.ip.is_none() && &*port.protocol == "TCP"));
        ports.iter().map(|port| port.port).collect::<Vec<_>>()
    };
    assert_eq!(ports(false), [2, 4]);
    assert_eq!(ports(true), [2, 3, 4]);
}

#[test]
fn label_keys_take_the_pods_own_values() {
    let term = |fields: &str| {
        let required = format!("requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: z, {fields}}}]");
        shape(&format!("affinity: {{podAffinity: {{{required}}}}}")).affinity[0].clone()
    };
    let only = |operator| Some(LabelSelector(vec![Requirement::new("app", operator, ["web"])]));
    assert_eq!(term("labelSelector: {}, matchLabelKeys: [app, absent]").selector, only(Operator::In));
    assert_eq!(term("labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [app]").selector, only(Operator::In));
    assert_eq!(term("labelSelector: {}, mismatchLabelKeys: [app]").selector, only(Operator::NotIn));
    assert_eq!(term("matchLabelKeys: [app]").selector, None);
    assert_eq!(term("labelSelector: {}").namespaces, ["default".into()]);
    assert_eq!(term("namespaceSelector: {}").namespaces, []);

    let spread = "topologyKey: z, maxSkew: 2, labelSelector: {}, matchLabelKeys: [app], whenUnsatisfiable";
    let both = shape(&format!(
        "topologySpreadConstraints: [{{{spread}: DoNotSchedule}}, {{{spread}: ScheduleAnyway, nodeTaintsPolicy: Honor}}]"
    ));
    let ([hard], [soft]) = (&both.spreads[..], &both.preferences.spreads[..]) else { panic!("{both:?}") };
    assert_eq!(hard.selector, only(Operator::In));
    assert_eq!(
        (hard.min_domains, hard.honors_affinity, hard.honors_taints, soft.honors_taints),
        (1, true, false, true)
    );
}

#[test]
fn steering_leaves_no_trace_in_the_shape() {
    let preferring = |key: &str| {
        let term = format!("{{weight: 100, preference: {{matchExpressions: [{{key: {key}, operator: Exists}}]}}}}");
        shape(&format!("affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"))
    };
    assert_eq!(preferring("tenon.sh/target"), shape(""));
    assert_eq!(preferring("team").preferences.nodes.len(), 1);
    assert_eq!(shape("tolerations: [{key: tenon.sh/awaiting-pods, value: node-1}]"), shape(""));
}

#[test]
fn what_is_not_modelled_is_named() {
    let unmodelled = |spec| shape(spec).unmodelled.as_deref().map(str::to_owned);
    assert_eq!(unmodelled("schedulerName: default-scheduler, resourceClaims: []"), None);
    assert_eq!(unmodelled("schedulerName: volcano, workloadRef: {name: gang}"), None);
    assert_eq!(shape("schedulerName: volcano").scheduler.as_deref(), Some("volcano"));
    let specs = ["schedulerName: default-scheduler", "schedulerName: volcano", "workloadRef: {name: gang}"];
    assert_eq!(specs.map(|spec| shape(spec).is_steerable()), [true, false, false]);
    assert_eq!(unmodelled("resourceClaims: [{name: gpu}]").unwrap(), "has DRA claims");
    assert_eq!(unmodelled("tolerations: [{key: sla, operator: Gt, value: 9}]").unwrap(), "has a numeric toleration");
}

#[test]
fn annotations_protect_or_warn() {
    let annotated = |annotations: &str| {
        let metadata = format!("{{name: p, annotations: {{{annotations}}}}}");
        let loaded = load(&format!("apiVersion: v1\nkind: Pod\nmetadata: {metadata}\nspec: {{containers: [{{}}]}}"));
        (loaded.cluster.pods().next().unwrap().protection, loaded.warnings.len())
    };
    let (karpenter, autoscaler) = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict");
    let hour = Protection::DoNotDisruptFor(SignedDuration::from_hours(1));
    assert_eq!(annotated(&format!("{karpenter}: true, {autoscaler}: 'true'")), (Protection::DoNotDisrupt, 0));
    assert_eq!(annotated(&format!("{karpenter}: 1h, {autoscaler}: 'true'")), (hour, 0));
    let both = Protection::NotSafeToEvictAfter(SignedDuration::from_hours(1));
    assert_eq!(annotated(&format!("{karpenter}: 1h, {autoscaler}: 'false'")), (both, 0));
    assert_eq!(annotated(&format!("{karpenter}: 'false', {autoscaler}: 'true'")), (Protection::SafeToEvict, 0));
    assert_eq!(annotated(&format!("{karpenter}: yes, tenon.sh/eviction-cost: $5")), (Protection::Invalid, 2));
}

#[test]
fn a_malformed_pod_stays_on_its_node_with_a_warning() {
    let mistakes = [
        ("containers: [{resources: {requests: {cpu: lots}}}]", "spec.containers[0].resources.requests.cpu: \"lots\""),
        ("containers: [{ports: [{hostPort: 70000}]}]", "spec.containers[0].ports[0].hostPort: invalid value"),
        ("containers: 3", "spec.containers: invalid type"),
        ("containers: []", "spec.containers: missing"),
        ("containers: [{}], affinity: [{nodeAffinity: {}}]", "spec.affinity: invalid type: sequence"),
        ("containers: [{}], tolerations: [{key: a, effect: Never}]", "spec.tolerations[0].effect: \"Never\""),
    ];
    for (spec, defect) in mistakes {
        let loaded = load(&pod_manifest(&format!("spec: {{nodeName: node-1, {spec}}}")));
        let pod = loaded.cluster.pods_on(&"node-1".into()).next().unwrap();
        let found = pod.defect.as_deref().unwrap();
        assert!(found.starts_with(defect), "{found}");
        assert!(pod.labels.has("app", "web"));
        assert_eq!(loaded.warnings, [format!("in: Pod default/p: {found}; node node-1 is left as it is")]);
    }
}

#[test]
fn a_pod_whose_node_cannot_be_told_is_refused() {
    let message = refusal(&pod_manifest("spec: {nodeName: [node-1], containers: [{}]}"));
    assert_eq!(message, "in: Pod default/p: spec.nodeName: invalid type: sequence, expected a string");
}

#[test]
fn terms_depend_on_the_namespace_and_labels_of_each_pod() {
    let spec = "spec: {containers: [{}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                [{topologyKey: z, labelSelector: {}, matchLabelKeys: [app]}]}}}";
    let first = pod_manifest(spec);
    let others = [
        first.replace("name: p", "name: q, namespace: x"),
        first.replace("p, labels: {app: web", "r, labels: {app: db"),
    ];
    let cluster = cluster(&format!("{first}---\n{}", others.join("---\n")));
    let terms = cluster.pods().map(|pod| &pod.shape.anti_affinity[0]);
    let read: Vec<_> = terms.map(|t| format!("{} {}", t.namespaces[0], t.selector.as_ref().unwrap().0[0])).collect();
    assert_eq!(read, ["default app=web", "default app=db", "x app=web"]);
}

fn decode_replica(decoder: &mut Decoder, name: &str, cpu: &str) -> Arc<Pod> {
    let pods: &Resource = RESOURCES.iter().find(|resource| resource.kind == Kind::Pod).unwrap();
    let json = format!(
        r#"{{"metadata": {{"name": "{name}", "labels": {{"app": "web"}}}}, "spec": {{"nodeName": "node-{name}",
            "volumes": [{{"name": "token-{name}"}}], "containers": [{{"resources": {{"requests": {{"cpu": "{cpu}"}}}}}}]}}}}"#
    );
    let Object::Pod(pod) = decoder.decode(pods, &json).unwrap().object else { panic!("not a pod") };
    pod
}

#[test]
fn replicas_share_memory_until_the_last_is_gone() {
    let mut decoder = Decoder::default();
    let first = decode_replica(&mut decoder, "a", "1");
    decoder.forget_unused();
    let second = decode_replica(&mut decoder, "b", "1000m");
    assert!(Arc::ptr_eq(&first.shape, &second.shape) && Arc::ptr_eq(&first.labels, &second.labels));

    let (shape, labels) = (Arc::downgrade(&first.shape), Arc::downgrade(&first.labels));
    let name = Arc::downgrade(first.labels.get("app").unwrap());
    drop((first, second));
    decoder.forget_unused();
    assert_eq!([shape.strong_count(), labels.strong_count(), name.strong_count()], [0; 3]);
}
