//! CapacityBuffers in files.

use tenon_api::Input;
use tenon_model::{Buffer, Key};

const TEMPLATE: &str =
    "{metadata: {labels: {app: web}}, spec: {containers: [{name: c, resources: {requests: {cpu: 2}}}]}}";
const BY_TEMPLATE: &str = "podTemplateRef: {name: web}";

/// The buffer with this spec, beside a template and two workloads of 10 replicas, and its warning.
fn resolved(spec: &str) -> Result<(Buffer, Option<String>), String> {
    let object = |version: &str, kind: &str, fields: String| {
        format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: web, namespace: shop}}\n{fields}\n")
    };
    let workload = |kind| object("apps/v1", kind, format!("spec: {{replicas: 10, template: {TEMPLATE}}}"));
    let text = [
        object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", format!("spec: {{{spec}}}")),
        object("v1", "PodTemplate", format!("template: {TEMPLATE}")),
        workload("Deployment"),
        workload("StatefulSet"),
    ];
    let mut input = Input::default();
    let loaded = input.add_text("in", &text.concat()).and_then(|()| input.finish());
    let mut cluster = loaded.map_err(|error| error.to_string())?.cluster;
    let warning = cluster.resolve_buffers().pop();
    Ok((Buffer::clone(&cluster.buffers[&Key::new("shop", "web")]), warning))
}

#[test]
fn the_count_is_the_larger_wish_within_the_limits() {
    let (deployment, set) =
        ("scalableRef: {apiGroup: apps, kind: Deployment, name: web}", "scalableRef: {kind: StatefulSet, name: web}");
    let cases = [
        (BY_TEMPLATE, "replicas: 3", 3),
        (BY_TEMPLATE, "limits: {cpu: 9, memory: 1Mi}", 4),
        (BY_TEMPLATE, "limits: {memory: 1Gi}", 0),
        (BY_TEMPLATE, "replicas: 0, limits: {cpu: 9}", 0),
        (BY_TEMPLATE, "replicas: 2000000000, limits: {cpu: 9}", 4),
        (deployment, "percentage: 21", 3),
        (deployment, "percentage: 21, replicas: 5", 5),
        (deployment, "percentage: 200, replicas: 5, limits: {cpu: 15}", 7),
        (set, "percentage: 50", 5),
    ];
    for (source, size, count) in cases {
        let (buffer, warning) = resolved(&format!("{source}, {size}")).unwrap();
        assert_eq!((buffer.count, warning), (count, None), "{source}, {size}");
        assert!(buffer.shape.requests.cpu == 2000 && buffer.labels.has("app", "web"));
    }
}

#[test]
fn one_that_cannot_be_resolved_keeps_no_room_and_says_why() {
    let cases = [
        ("replicas: 1", "it has neither"),
        ("replicas: 1, podTemplateRef: {name: gone}", "PodTemplate gone is not in the input"),
        (
            "replicas: 1, scalableRef: {apiGroup: argoproj.io, kind: Rollout, name: web}",
            "Rollout.argoproj.io web is not a",
        ),
        ("replicas: 10001, podTemplateRef: {name: web}", "it asks for 10001 pods, but the limit is 10000"),
    ];
    for (spec, cause) in cases {
        let (buffer, warning) = resolved(spec).unwrap();
        assert!(warning.as_ref().unwrap().starts_with(&format!("CapacityBuffer shop/web: {cause}")), "{warning:?}");
        assert_eq!(buffer.count, 0);
    }
}

#[test]
fn what_the_api_server_would_refuse_is_refused() {
    let cases = [
        ("", "replicas: missing"),
        ("replicas: -1", "replicas: "),
        ("limits: {cpu: many}", "limits.cpu: "),
        ("replicas: 1, scalableRef: {kind: Deployment, name: web}", "scalableRef: cannot"),
    ];
    for (fields, start) in cases {
        let error = resolved(&format!("{BY_TEMPLATE}, {fields}")).unwrap_err();
        assert!(error.starts_with(&format!("in: CapacityBuffer shop/web: spec.{start}")), "{error}");
    }
}
