//! The objects that the tests are made of.

use serde_json::{Value, json};
use tenon_fake_aws::{CLUSTER, NODE_ROLE};

use crate::aws::instance_of;

/// The label that names a node's pool.
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
/// The label that names a node's instance type.
pub const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
/// The label that says whether a node is spot, on demand or reserved.
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// The taint of a node that is being drained.
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
/// The same, when Tenon drains it beside Karpenter.
pub const DRAINING: &str = "tenon.sh/draining";
/// The finalizer of managed nodes and claims.
pub const FINALIZER: &str = "karpenter.sh/termination";

/// An instance type. The medium one is the cheapest by the core.
#[derive(Clone, Copy)]
pub struct Size {
    /// The instance type's name.
    pub name: &'static str,
    pub(crate) cores: u32,
    /// Dollars an hour.
    pub price: f64,
}

/// Two cores.
pub const SMALL: Size = Size { name: "small", cores: 2, price: 0.15 };
/// Eight cores.
pub const MEDIUM: Size = Size { name: "medium", cores: 8, price: 0.3 };
/// Sixteen cores.
pub const LARGE: Size = Size { name: "large", cores: 16, price: 0.9 };

pub(crate) const SIZES: [Size; 3] = [SMALL, MEDIUM, LARGE];

impl Size {
    fn resources(self) -> Value {
        json!({"cpu": self.cores.to_string(), "memory": format!("{}Gi", self.cores * 4), "pods": "110"})
    }
}

/// Any object: `body`, with this type and name.
pub fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    body["metadata"]["name"] = name.into();
    body
}

/// Like [`object`], in a namespace.
pub fn namespaced(api_version: &str, kind: &str, namespace: &str, name: &str, mut body: Value) -> Value {
    body["metadata"]["namespace"] = namespace.into();
    object(api_version, kind, name, body)
}

/// A namespace with these labels.
pub fn namespace(name: &str, labels: Value) -> Value {
    object("v1", "Namespace", name, json!({"metadata": {"labels": labels}}))
}

/// A namespace that admits only restricted pods.
pub fn restricted_namespace(name: &str) -> Value {
    namespace(name, json!({"pod-security.kubernetes.io/enforce": "restricted"}))
}

/// The kwok provider's catalog.
pub fn instance_types() -> Value {
    let sold = [one_of(CAPACITY_TYPE, "on-demand"), one_of("topology.kubernetes.io/zone", "zone-a")];
    let describe = |size: Size| {
        json!({
            "name": size.name, "architecture": "amd64", "operatingSystems": ["linux"], "resources": size.resources(),
            "offerings": [{"Price": size.price, "Available": true, "Requirements": sold}],
        })
    };
    SIZES.map(describe).into()
}

/// A requirement of one value.
pub fn one_of(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

/// The kwok provider's node class.
pub fn node_class() -> Value {
    object("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "default", json!({"spec": {}}))
}

/// A class for AL2023, with these fields of its spec replaced.
pub fn ec2_class(name: &str, changes: Value) -> Value {
    let found = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
    let mut spec = json!({
        "amiSelectorTerms": [{"alias": "al2023@latest"}], "role": NODE_ROLE,
        "subnetSelectorTerms": found, "securityGroupSelectorTerms": found,
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object("karpenter.k8s.aws/v1", "EC2NodeClass", name, json!({"spec": spec}))
}

/// A pool of [`node_class`] that may disrupt two nodes at once.
pub fn pool(name: &str) -> Value {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    pool_of(name, class, &[one_of("kubernetes.io/arch", "amd64")], 2)
}

/// A pool of the [`ec2_class`] with the same name. `budget` is how many of its nodes may be disrupted at once.
pub fn ec2_pool(name: &str, types: &[&str], capacity_types: &[&str], budget: u32) -> Value {
    let requirements = [(TYPE_LABEL, types), (CAPACITY_TYPE, capacity_types)]
        .map(|(key, all)| json!({"key": key, "operator": "In", "values": all}));
    pool_of(name, json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name}), &requirements, budget)
}

fn pool_of(name: &str, class: Value, requirements: &[Value], budget: u32) -> Value {
    let spec = json!({
        "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
        "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": budget.to_string()}]},
    });
    object("karpenter.sh/v1", "NodePool", name, json!({"spec": spec}))
}

/// The Node that the kubelet of a claim's EC2 instance registers.
pub fn ec2_node(claim: &Value) -> Value {
    let (name, status) = (format!("ip-{}", instance_of(claim)), &claim["status"]);
    let body = json!({
        "metadata": {"labels": {"kubernetes.io/hostname": name}},
        "spec": {"providerID": status["providerID"], "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]},
        "status": {"capacity": status["capacity"], "allocatable": status["allocatable"]},
    });
    object("v1", "Node", &name, body)
}

/// A claim as Karpenter leaves it once its node has long been ready.
pub fn settled_claim(name: &str, size: Size, pool: &Value) -> Value {
    let labels = json!({
        POOL_LABEL: pool["metadata"]["name"], TYPE_LABEL: size.name,
        CAPACITY_TYPE: "on-demand", "topology.kubernetes.io/zone": "zone-a",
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

/// An owner reference to a stored object.
pub fn reference_to(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true,
    })
}

/// A Deployment whose pods ask for half a core each.
pub fn deployment(app: &str, replicas: usize) -> Value {
    deployment_requesting(app, replicas, json!({"cpu": "500m", "memory": "256Mi"}))
}

/// A Deployment whose pods each fill the cores of an `m5.large`.
pub fn large_deployment(app: &str, replicas: usize) -> Value {
    deployment_requesting(app, replicas, json!({"cpu": "1500m"}))
}

fn deployment_requesting(app: &str, replicas: usize, requests: Value) -> Value {
    let container = json!({"name": app, "image": app, "resources": {"requests": requests}});
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template});
    namespaced("apps/v1", "Deployment", "default", app, json!({"spec": spec}))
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
    namespaced("v1", "Pod", "default", name, deployment(name, 1)["spec"]["template"].take())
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
    let spec = json!({
        "containers": [{"name": "tenon", "image": "tenon", "securityContext": security}],
        "schedulingGates": [{"name": "example.com/never"}],
    });
    namespaced("v1", "Pod", namespace, name, json!({"spec": spec}))
}

/// No kube-proxy runs here, so the Service is only a name for loopback. The API server still checks the certificate.
pub fn webhook_service(namespace: &str, host: &str) -> Value {
    let spec = json!({"type": "ExternalName", "externalName": host});
    namespaced("v1", "Service", namespace, "tenon-webhook", json!({"spec": spec}))
}

/// While it exists, nothing voluntary happens.
pub fn pause() -> Value {
    object("tenon.sh/v1alpha1", "NodePoolState", "pause.tenon.sh", json!({}))
}

/// Karpenter's Lease, which lasts for the whole test without a renewal.
pub fn karpenters_lease(namespace: &str, holder: &str) -> Value {
    let now = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600, "acquireTime": now, "renewTime": now});
    namespaced("coordination.k8s.io/v1", "Lease", namespace, "karpenter-leader-election", json!({"spec": spec}))
}

/// A PodDisruptionBudget for the pods of a [`deployment`].
pub fn disruption_budget(app: &str, max_unavailable: usize) -> Value {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}});
    namespaced("policy/v1", "PodDisruptionBudget", "default", app, json!({"spec": spec}))
}

/// An admission policy and its binding, which refuse the requests for which a CEL expression holds.
pub fn prohibition(name: &str, operation: &str, resource: &str, expression: &str) -> [Value; 2] {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let check = json!({"expression": format!("!({expression})"), "message": "this pod stays", "reason": "Forbidden"});
    [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ]
    .map(|(kind, spec)| object("admissionregistration.k8s.io/v1", kind, name, json!({"spec": spec})))
}

/// The NodePoolPolicy `default`.
pub fn policy(spec: Value) -> Value {
    object("tenon.sh/v1alpha1", "NodePoolPolicy", "default", json!({"spec": spec}))
}

fn managed_metadata(name: &str, labels: &Value, owner: &Value) -> Value {
    json!({"name": name, "labels": labels, "finalizers": [FINALIZER], "ownerReferences": [reference_to(owner)]})
}

pub(crate) fn long_true(condition: &str) -> Value {
    let since = "2020-01-01T00:00:00Z";
    json!({"type": condition, "status": "True", "reason": condition, "message": "", "lastTransitionTime": since})
}
