//! The objects that the tests are made of.

use serde_json::{Value, json};

pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const FINALIZER: &str = "karpenter.sh/termination";

/// An instance type. The medium one is the cheapest by the core.
#[derive(Clone, Copy)]
pub struct Size {
    pub name: &'static str,
    cores: u32,
    price: f64,
}

pub const SMALL: Size = Size { name: "small", cores: 2, price: 0.15 };
pub const MEDIUM: Size = Size { name: "medium", cores: 8, price: 0.3 };
pub const LARGE: Size = Size { name: "large", cores: 16, price: 0.9 };

impl Size {
    fn resources(self) -> Value {
        json!({"cpu": self.cores.to_string(), "memory": format!("{}Gi", self.cores * 4), "pods": "110"})
    }
}

pub fn instance_types() -> Value {
    let sold = [one_of("karpenter.sh/capacity-type", "on-demand"), one_of("topology.kubernetes.io/zone", "zone-a")];
    let describe = |size: Size| {
        json!({
            "name": size.name, "architecture": "amd64", "operatingSystems": ["linux"], "resources": size.resources(),
            "offerings": [{"Price": size.price, "Available": true, "Requirements": sold}],
        })
    };
    [SMALL, MEDIUM, LARGE].map(describe).into()
}

pub fn one_of(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

pub fn node_class() -> Value {
    json!({
        "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"},
        "spec": {},
    })
}

/// A pool that may disrupt two nodes at once.
pub fn pool(name: &str) -> Value {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {
            "template": {"spec": {"nodeClassRef": class, "requirements": [one_of("kubernetes.io/arch", "amd64")]}},
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "2"}]},
        },
    })
}

/// A claim as Karpenter leaves it once its node has long been ready.
pub fn settled_claim(name: &str, size: Size, pool: &Value) -> Value {
    let labels = json!({
        POOL_LABEL: pool["metadata"]["name"], TYPE_LABEL: size.name,
        "karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "zone-a",
        "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "karpenter.kwok.sh/kwoknodeclass": "default",
    });
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": managed_metadata(name, &labels, pool),
        "spec": pool["spec"]["template"]["spec"],
        "status": {
            "providerID": format!("kwok://{name}"), "nodeName": name,
            "capacity": size.resources(), "allocatable": size.resources(),
            "conditions": (["Launched", "Registered", "Initialized", "Ready"].map(long_true)),
        },
    })
}

/// The node of a stored [`settled_claim`].
pub fn settled_node(claim: &Value) -> Value {
    let (name, status) = (&claim["metadata"]["name"], &claim["status"]);
    let mut labels = claim["metadata"]["labels"].clone();
    labels["kubernetes.io/hostname"] = name.clone();
    labels["karpenter.sh/registered"] = "true".into();
    labels["karpenter.sh/initialized"] = "true".into();
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": managed_metadata(name.as_str().unwrap(), &labels, claim),
        "spec": {"providerID": status["providerID"]},
        "status": {
            "capacity": status["capacity"], "allocatable": status["allocatable"], "conditions": [long_true("Ready")],
        },
    })
}

pub fn reference_to(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true,
    })
}

/// A Deployment whose pods ask for half a core each.
pub fn deployment(app: &str, replicas: usize) -> Value {
    let container = json!({"name": app, "image": app, "resources": {"requests": {"cpu": "500m", "memory": "256Mi"}}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app, "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": app}},
            "template": {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}},
        },
    })
}

/// A Deployment that runs only in the pool of its own name, so that several stories can share a control plane.
pub fn tenant(name: &str, replicas: usize) -> Value {
    let mut deployment = deployment(name, replicas);
    deployment["spec"]["template"]["spec"]["nodeSelector"] = json!({POOL_LABEL: name});
    deployment
}

/// A pool that is never consolidated, with these settings in its template.
pub fn calm_pool(name: &str, settings: Value) -> Value {
    let mut pool = pool(name);
    pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
    pool["spec"]["template"]["spec"].as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    pool
}

/// A pod with no owner.
pub fn bare_pod(name: &str) -> Value {
    let mut pod = deployment(name, 1)["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    (pod["metadata"]["name"], pod["metadata"]["namespace"]) = (name.into(), "default".into());
    pod
}

/// A pod that must not be disrupted, bound to a node.
pub fn protected_pod(name: &str, node: &str) -> Value {
    let mut pod = bare_pod(name);
    pod["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    pod["spec"]["nodeName"] = node.into();
    pod
}

/// A pod that the webhook has gated. A kill cannot be timed to fall between a gate and its lifting.
pub fn gated_pod(name: &str) -> Value {
    let mut pod = bare_pod(name);
    pod["spec"]["schedulingGates"] = json!([{"name": "tenon.sh/steering"}]);
    pod
}

/// It stands for the pod that a replica of Tenon runs in, and stays off the nodes.
pub fn replica_pod(namespace: &str, name: &str) -> Value {
    let security = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "containers": [{"name": "tenon", "image": "tenon", "securityContext": security}],
            "schedulingGates": [{"name": "example.com/never"}],
        },
    })
}

/// No kube-proxy runs here, so the Service is only a name for loopback. The API server still checks the certificate.
pub fn webhook_service(namespace: &str, host: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "tenon-webhook", "namespace": namespace},
        "spec": {"type": "ExternalName", "externalName": host},
    })
}

/// While it exists, nothing voluntary happens.
pub fn pause() -> Value {
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePoolState", "metadata": {"name": "pause.tenon.sh"}})
}

pub fn disruption_budget(app: &str, max_unavailable: usize) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app, "namespace": "default"},
        "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}},
    })
}

/// An admission policy and its binding, which refuse the requests for which a CEL expression holds.
pub fn prohibition(name: &str, operation: &str, resource: &str, expression: &str) -> [Value; 2] {
    let rule = json!({"apiGroups": [""], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let check = json!({"expression": format!("!({expression})"), "message": "this pod stays", "reason": "Forbidden"});
    [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ]
    .map(|(kind, spec)| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))
}

pub fn policy(spec: Value) -> Value {
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePoolPolicy", "metadata": {"name": "default"}, "spec": spec})
}

fn managed_metadata(name: &str, labels: &Value, owner: &Value) -> Value {
    json!({"name": name, "labels": labels, "finalizers": [FINALIZER], "ownerReferences": [reference_to(owner)]})
}

fn long_true(condition: &str) -> Value {
    let since = "2020-01-01T00:00:00Z";
    json!({"type": condition, "status": "True", "reason": condition, "message": "", "lastTransitionTime": since})
}
