//! Random pods, as Kubernetes JSON.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng as Rng;
use serde_json::{Value, json};
use tenon_model::keys;
use tenon_testbed::manifests::namespaced;

use crate::group::{GPU, Group, NAMESPACES, NODES, VOLUMES, ZONES, pick, pin};

const APPS: [&str; 3] = ["web", "db", "cache"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Adds one kind of constraint to a pod.
type Rule = fn(&Group, &mut Value, &mut Rng);

pub const RULES: [(&str, Rule); 13] = [
    ("init containers and sidecars", init_containers),
    ("overhead and pod-level requests", pod_resources),
    ("node selectors", node_selector),
    ("node affinity", node_affinity),
    ("tolerations", tolerations),
    ("host ports", host_ports),
    ("spread", spread),
    ("spread policies", spread_with_policies),
    ("pod affinity", pod_affinity),
    ("pod anti-affinity", pod_anti_affinity),
    ("bound claims", bound_claims),
    ("unbound claims", unbound_claim),
    ("inline disks", inline_disk),
];

/// A pod that fits one node or none.
pub struct Probe {
    pub pod: Value,
    pub node: String,
    pub rules: Vec<&'static str>,
    pub unbound_claim: Option<String>,
}

impl Probe {
    pub fn new(group: &mut Group, rng: &mut Rng) -> Self {
        group.probes += 1;
        let node = group.name("node", rng.random_range(0..NODES));
        let mut pod = plain(&group.name("probe", group.probes), rng);
        set_request(&mut pod, &pin(&node), "1");
        if rng.random_bool(0.7) {
            pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        }
        let count = pick(rng, &[1, 1, 1, 2]);
        let rules: Vec<_> = RULES.sample(rng, count).collect();
        rules.iter().for_each(|(_, rule)| rule(group, &mut pod, rng));
        let claim = pod.pointer("/spec/volumes/0/persistentVolumeClaim/claimName");
        let unbound_claim = group.unbound_claims.iter().find(|name| claim.is_some_and(|c| c == *name)).cloned();
        Self { pod, node, rules: rules.into_iter().map(|(name, _)| *name).collect(), unbound_claim }
    }
}

/// A pod that is created on its node, whatever the filters would say.
pub fn running(group: &Group, at: usize, rng: &mut Rng) -> Value {
    let mut pod = plain(&group.name("pod", at), rng);
    pod["spec"]["nodeName"] = group.name("node", rng.random_range(0..NODES)).into();
    set_request(&mut pod, "cpu", pick(rng, &["100m", "0.25", "500m"]));
    let rules: [(Rule, f64); 4] =
        [(host_ports, 0.3), (bound_claims, 0.2), (inline_disk, 0.15), (pod_anti_affinity, 0.03)];
    for (rule, chance) in rules {
        if rng.random_bool(chance) {
            rule(group, &mut pod, rng);
        }
    }
    pod
}

/// A pod that kube-scheduler can bind once it knows the group's last nodes.
pub fn sentinel(group: &Group) -> Value {
    let spec = json!({
        "containers": [{"name": "main", "image": "pause"}],
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [
            {"matchExpressions": [{"key": group.key("host"), "operator": "Exists"}]},
        ]}}},
    });
    namespaced("v1", "Pod", "default", "sentinel", json!({"spec": spec}))
}

fn plain(name: &str, rng: &mut Rng) -> Value {
    let namespace = if rng.random_bool(0.75) { NAMESPACES[0] } else { pick(rng, &NAMESPACES[1..]) };
    let labels = json!({"app": pick(rng, &APPS), "revision": pick(rng, &["1", "2"])});
    let body = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "pause"}]}});
    namespaced("v1", "Pod", namespace, name, body)
}

/// Sets only the limit, which the API server copies.
fn set_request(pod: &mut Value, resource: &str, amount: &str) {
    pod["spec"]["containers"][0]["resources"]["limits"][resource] = amount.into();
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn one_or_two(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> Value) -> Value {
    (0..pick(rng, &[1, 1, 2])).map(|_| make(rng)).collect()
}

fn init_containers(_: &Group, pod: &mut Value, rng: &mut Rng) {
    set_request(pod, "memory", pick(rng, &["512Mi", "1G", "1.5Gi"]));
    for at in 0..rng.random_range(1..=3) {
        let requests = json!({"memory": pick(rng, &["512Mi", "1Gi", "2Gi", "3Gi"])});
        let mut container =
            json!({"name": format!("init-{at}"), "image": "pause", "resources": {"requests": requests}});
        container["restartPolicy"] = pick(rng, &[Value::Null, "Always".into()]);
        push(&mut pod["spec"]["initContainers"], container);
    }
}

fn pod_resources(_: &Group, pod: &mut Value, rng: &mut Rng) {
    set_request(pod, "cpu", pick(rng, &["100m", "1"]));
    if rng.random_bool(0.5) {
        pod["spec"]["runtimeClassName"] = "sandbox".into();
    }
    if rng.random_bool(0.5) {
        pod["spec"]["resources"] = json!({"requests": {"cpu": pick(rng, &["1", "2", "3.5"])}, "limits": {"cpu": "8"}});
    }
    if rng.random_bool(0.2) {
        set_request(pod, GPU, "1");
    }
}

fn node_selector(_: &Group, pod: &mut Value, rng: &mut Rng) {
    pod["spec"]["nodeSelector"] = json!({"disk": pick(rng, &["ssd", "hdd"])});
}

fn node_affinity(group: &Group, pod: &mut Value, rng: &mut Rng) {
    let expression = |rng: &mut Rng| match rng.random_range(0..4) {
        0 => json!({"key": keys::ZONE, "operator": pick(rng, &["In", "NotIn"]), "values": [pick(rng, &ZONES), "b"]}),
        1 => json!({"key": "disk", "operator": "NotIn", "values": ["hdd"]}),
        2 => json!({"key": "disk", "operator": pick(rng, &["Exists", "DoesNotExist"])}),
        _ => json!({"key": "cores", "operator": pick(rng, &["Gt", "Lt"]), "values": [pick(rng, &["4", "8", "10"])]}),
    };
    let terms = one_or_two(rng, |rng| match rng.random_range(0..8) {
        0 => json!({}),
        1 => {
            let (operator, node) = (pick(rng, &["In", "NotIn"]), group.name("node", rng.random_range(0..NODES)));
            json!({"matchFields": [{"key": "metadata.name", "operator": operator, "values": [node]}]})
        }
        _ => json!({"matchExpressions": one_or_two(rng, expression)}),
    });
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
}

fn tolerations(_: &Group, pod: &mut Value, rng: &mut Rng) {
    let choices = [
        json!({"key": "dedicated"}),
        json!({"key": "dedicated", "value": "batch"}),
        json!({"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}),
        json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}),
        json!({"key": keys::UNSCHEDULABLE, "operator": "Exists"}),
    ];
    pod["spec"]["tolerations"] = one_or_two(rng, |rng| pick(rng, &choices));
}

fn host_ports(_: &Group, pod: &mut Value, rng: &mut Rng) {
    let (protocol, ip) = (pick(rng, &["TCP", "TCP", "UDP"]), pick(rng, &["", "0.0.0.0", "10.0.0.1", "10.0.0.2"]));
    let ports = json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol, "hostIP": ip}]);
    let init = |policy: Value| json!({"name": "proxy", "image": "pause", "ports": ports, "restartPolicy": policy});
    match rng.random_range(0..6) {
        0 => push(&mut pod["spec"]["initContainers"], init(Value::Null)),
        1 => push(&mut pod["spec"]["initContainers"], init("Always".into())),
        2 => {
            pod["spec"]["hostNetwork"] = true.into();
            pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80}]);
        }
        _ => pod["spec"]["containers"][0]["ports"] = ports.clone(),
    }
}

fn selector(rng: &mut Rng, app: &Value) -> Value {
    match rng.random_range(0..12) {
        0 => Value::Null,
        1 => json!({}),
        2 | 3 => {
            json!({"matchExpressions": [{"key": "app", "operator": pick(rng, &["In", "NotIn"]), "values": &APPS[..2]}]})
        }
        4 | 5 => json!({"matchLabels": {"app": pick(rng, &APPS)}}),
        _ => json!({"matchLabels": {"app": app}}),
    }
}

fn spread(group: &Group, pod: &mut Value, rng: &mut Rng) {
    let count = pick(rng, &[1, 1, 2]);
    let constraint = |level: &&str| {
        let is_hard = rng.random_bool(0.95);
        let mut constraint = json!({
            "topologyKey": group.key(level),
            "maxSkew": pick(rng, &[1, 1, 1, 2]),
            "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": selector(rng, &pod["metadata"]["labels"]["app"]),
        });
        if is_hard && rng.random_bool(0.3) {
            constraint["minDomains"] = rng.random_range(2..=4).into();
        }
        if constraint["labelSelector"].is_object() && rng.random_bool(0.25) {
            constraint["matchLabelKeys"] = json!(["revision", "absent"]);
        }
        constraint
    };
    let levels = if count == 1 { &["zone"][..] } else { &["host", "rack"] };
    pod["spec"]["topologySpreadConstraints"] = levels.iter().map(constraint).collect();
}

fn spread_with_policies(group: &Group, pod: &mut Value, rng: &mut Rng) {
    let policies = [Value::Null, "Honor".into(), "Ignore".into()];
    pod["spec"]["topologySpreadConstraints"] = json!([{
        "topologyKey": group.key(pick(rng, &["zone", "host"])),
        "maxSkew": pick(rng, &[1, 2]),
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        "nodeAffinityPolicy": pick(rng, &policies),
        "nodeTaintsPolicy": pick(rng, &policies),
    }]);
    pod["spec"]["tolerations"] = Value::Null;
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": [term]});
}

fn pod_affinity(group: &Group, pod: &mut Value, rng: &mut Rng) {
    pod["spec"]["affinity"]["podAffinity"][REQUIRED] = terms(group, pod, rng);
}

fn pod_anti_affinity(group: &Group, pod: &mut Value, rng: &mut Rng) {
    pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED] = terms(group, pod, rng);
}

fn terms(group: &Group, pod: &Value, rng: &mut Rng) -> Value {
    one_or_two(rng, |rng| {
        let key = group.key(pick(rng, &["zone", "host", "host", "rack"]));
        let mut term = json!({"topologyKey": key, "labelSelector": selector(rng, &pod["metadata"]["labels"]["app"])});
        if rng.random_bool(0.25) {
            term["namespaces"] = json!([pick(rng, &NAMESPACES)]);
        }
        if rng.random_bool(0.25) {
            let team = json!({"matchLabels": {"team": pick(rng, &["red", "blue"])}});
            term["namespaceSelector"] = pick(rng, &[json!({}), team.clone(), team]);
        }
        if term["labelSelector"].is_object() && rng.random_bool(0.3) {
            term[pick(rng, &["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"]);
        }
        term
    })
}

fn mount(pod: &mut Value, claims: &[String]) {
    let volume = |claim: &String| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    pod["metadata"]["namespace"] = NAMESPACES[0].into();
    pod["spec"]["volumes"] = claims.iter().map(volume).collect();
}

fn bound_claims(group: &Group, pod: &mut Value, rng: &mut Rng) {
    let (claims, count): (Vec<_>, _) = ((0..VOLUMES).map(|at| group.name("disk", at)).collect(), pick(rng, &[1, 1, 2]));
    mount(pod, &claims.sample(rng, count).cloned().collect::<Vec<_>>());
}

fn unbound_claim(group: &Group, pod: &mut Value, rng: &mut Rng) {
    let claims = [&group.unbound_claims[..], &group.unbound_claims, &["waiting".into(), "missing".into()]].concat();
    mount(pod, &[pick(rng, &claims)]);
}

fn inline_disk(_: &Group, pod: &mut Value, rng: &mut Rng) {
    let disk = json!({"targetPortal": "10.0.0.9:3260", "iqn": "iqn.2026-01.com.example:disk", "lun": 0, "readOnly": rng.random_bool(0.6)});
    push(&mut pod["spec"]["volumes"], json!({"name": "inline", "iscsi": disk}));
}
