//! What the chart's admission policies leave of the rights that its roles give.

use serde_json::{Value, json};
use tenon_testbed::helm::NAMESPACE;
use tenon_testbed::manifests;
use tenon_testbed::paths::WEBHOOKS;
use tenon_testbed::{Refusal, World, path_of};

const ACCOUNT: &str = "system:serviceaccount:autoscaling:tenon";

pub fn tenon_may_write_only_what_it_needs(world: &World) {
    pods_keep_all_but_tenons_own_marks(world);
    only_placeholders_are_created(world);
    the_webhook_sees_only_new_pods(world);
}

fn pods_keep_all_but_tenons_own_marks(world: &World) {
    let owner = |kind: &str, controller: bool| json!([{"apiVersion": "example.com/v1", "kind": kind, "name": "web-5d9", "uid": "1", "controller": controller}]);
    let mut pod = manifests::bare_pod("theirs");
    pod["metadata"]["labels"]["pod-template-hash"] = "5d9".into();
    pod["metadata"]["ownerReferences"] = owner("ReplicaSet", true);
    pod["spec"]["schedulingGates"] = json!([{"name": "tenon.sh/steering"}, {"name": "quota"}]);
    let pod = world.create(&pod);
    let path = path_of(&pod);
    let edit = |part: &str, patch: &Value| world.call_as(ACCOUNT, "PATCH", &format!("{path}{part}?dryRun=All"), patch);
    let tolerating = |key: &str| {
        let mut tolerations = pod["spec"]["tolerations"].as_array().unwrap().clone();
        tolerations.push(json!({"key": key, "operator": "Exists"}));
        json!({"spec": {"tolerations": tolerations}})
    };
    let release = |hash: &str, owners: Value| {
        let labels = json!({"pod-template-hash": null, "tenon.sh/released": hash});
        json!({"metadata": {"labels": labels, "ownerReferences": owners}})
    };
    let mut containers = pod["spec"]["containers"].clone();
    containers[0]["image"] = "other".into();
    let image = json!({"spec": {"containers": containers}});
    world.wait_until("the policy on edits is in force", || is_refused(edit("", &image), "in a pod's spec"));

    for (part, patch) in [
        ("", tolerating("tenon.sh/awaiting-pods")),
        ("", json!({"spec": {"schedulingGates": [{"name": "quota"}]}})),
        ("", release("5d9", owner("ReplicaSet", false))),
        ("/status", json!({"status": {"nominatedNodeName": "wasted"}})),
    ] {
        edit(part, &patch).unwrap();
    }
    for (part, patch, words) in [
        ("", json!({"spec": {"nodeSelector": {"team": "other"}}}), "in a pod's spec"),
        ("", tolerating("dedicated"), "tolerations of its own"),
        ("", json!({"spec": {"schedulingGates": null}}), "its own scheduling gate"),
        ("", json!({"metadata": {"labels": {"app": null}}}), "labels only"),
        ("", json!({"metadata": {"labels": {"tenon.sh/leader": "true"}}}), "labels only"),
        ("", release("7c4", owner("ReplicaSet", false)), "labels only"),
        ("", release("5d9", owner("Job", false)), "owners only"),
        ("", json!({"metadata": {"ownerReferences": null}}), "owners only"),
        ("", json!({"metadata": {"annotations": {"note": "new"}}}), "no annotation of a pod"),
        ("", json!({"metadata": {"annotations": {tenon_model::keys::DELETION_COST: "-5"}}}), "no annotation of a pod"),
        ("", json!({"metadata": {"finalizers": ["example.com/hold"]}}), "finalizers"),
        ("/status", json!({"status": {"podIP": "192.0.2.1"}}), "in a pod's status"),
        ("/status", json!({"metadata": {"labels": {"app": "other"}}}), "labels only"),
    ] {
        assert!(is_refused(edit(part, &patch), words), "{patch}: {:?}", edit(part, &patch));
    }
    world.patch(&path, &image);
    world.delete(&path);
}

fn only_placeholders_are_created(world: &World) {
    let container = json!({
        "name": "pause", "image": "registry.k8s.io/pause:3.10",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let placeholder = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "room", "labels": {"tenon.sh/placeholder": "true"}},
        "spec": {
            "containers": [container], "priorityClassName": "tenon-placeholder", "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    });
    let create = |parent: &str, field: &str, value: &Value| {
        let mut pod = placeholder.clone();
        pod.pointer_mut(parent).unwrap()[field] = value.clone();
        world.call_as(ACCOUNT, "POST", &format!("/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All"), &pod)
    };
    // As in kube-system, nothing else stands in the way.
    let enforce = |level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        world.patch(&format!("/api/v1/namespaces/{NAMESPACE}"), &json!({"metadata": {"labels": labels}}));
    };
    enforce("privileged");
    world.wait_until("the policy on creation is in force", || {
        is_refused(create("/spec", "hostPID", &json!(true)), "no privilege")
    });
    let main = "/spec/containers/0";
    for (parent, field, value, words) in [
        (main, "securityContext", json!({"allowPrivilegeEscalation": true}), "no privilege"),
        ("/spec/containers/0/securityContext", "capabilities", json!({"add": ["SYS_PTRACE"]}), "no privilege"),
        ("/spec/securityContext", "runAsNonRoot", json!(false), "no privilege"),
        (main, "image", json!("other"), "placeholderImage"),
        (main, "command", json!(["other"]), "placeholderImage"),
        (main, "envFrom", json!([{"secretRef": {"name": "theirs"}}]), "no volume, token or Secret"),
        ("/spec", "volumes", json!([{"name": "a", "secret": {"secretName": "theirs"}}]), "no volume, token or Secret"),
        ("/spec", "serviceAccountName", json!("theirs"), "no volume, token or Secret"),
        ("/spec", "priorityClassName", json!("system-node-critical"), "only placeholders"),
        ("/metadata", "labels", json!({}), "only placeholders"),
    ] {
        assert!(is_refused(create(parent, field, &value), words), "{field}: {:?}", create(parent, field, &value));
    }
    create("/metadata", "name", &json!("room")).unwrap();
    let mut probe = manifests::replica_pod(NAMESPACE, "probe");
    probe["metadata"]["labels"] = json!({"tenon.sh/probe": "true"});
    let in_earnest = world.call_as(ACCOUNT, "POST", &format!("/api/v1/namespaces/{NAMESPACE}/pods"), &probe);
    assert!(is_refused(in_earnest, "only placeholders"));
    enforce("restricted");
}

fn the_webhook_sees_only_new_pods(world: &World) {
    let rule = |operation: &str, resource: &str| json!([{"operations": [operation], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}]);
    let outside = |names: &[&str]| json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names}]});
    let service = |namespace: &str, name: &str| json!({"service": {"namespace": namespace, "name": name}});
    let hook = json!({
        "name": "steer.tenon.sh", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
        "timeoutSeconds": 2, "rules": rule("CREATE", "pods"), "clientConfig": service(NAMESPACE, "tenon-webhook"),
        "namespaceSelector": outside(&["kube-system", NAMESPACE]),
    });
    let path = format!("{WEBHOOKS}/tenon");
    let empty = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "tenon"},
    });
    world.create(&empty);
    let register = |field: &str, value: &Value| {
        let mut hook = hook.clone();
        hook[field] = value.clone();
        world.call_as(ACCOUNT, "PATCH", &format!("{path}?dryRun=All"), &json!({"webhooks": [hook]}))
    };
    world.wait_until("a hook on Secrets is refused", || {
        is_refused(register("rules", &rule("CREATE", "secrets")), "only the creation of pods")
    });
    for (field, value, words) in [
        ("rules", rule("UPDATE", "pods"), "only the creation of pods"),
        ("clientConfig", json!({"url": "https://127.0.0.1:1"}), "its own Service"),
        ("clientConfig", service("default", "tenon-webhook"), "its own Service"),
        ("clientConfig", service(NAMESPACE, "other"), "its own Service"),
        ("failurePolicy", json!("Fail"), "fail open"),
        ("timeoutSeconds", json!(30), "fail open"),
        ("namespaceSelector", outside(&[NAMESPACE]), "no pod of kube-system"),
        ("namespaceSelector", json!({}), "no pod of kube-system"),
    ] {
        assert!(is_refused(register(field, &value), words), "{value}: {:?}", register(field, &value));
    }
    register("timeoutSeconds", &json!(1)).unwrap();
    world.delete(&path);
}

fn is_refused(answer: Result<Value, Refusal>, words: &str) -> bool {
    answer
        .is_err_and(|refusal| refusal.message.contains("ValidatingAdmissionPolicy") && refusal.message.contains(words))
}
