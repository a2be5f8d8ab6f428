//! Groups of nodes with their volumes and running pods.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tenon_model::keys;
use tenon_testbed::manifests::{self, namespaced, object};
use tenon_testbed::{Testbed, path_of};

use crate::pods;

pub const NAMESPACES: [&str; 3] = ["apps", "jobs", "tools"];
pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const GPU: &str = "example.com/gpu";
pub const NODES: usize = 4;
/// The first is `ReadWriteOncePod`, and the last has zone labels where the others have node affinity.
pub const VOLUMES: usize = 6;
const DRIVER: &str = "disk.csi.example.com";
const RUNNING_PODS: usize = 10;

/// Nodes with topology keys of their own, so that no probe bears on one in another group.
pub struct Group {
    number: usize,
    pub probes: usize,
    pub unbound_claims: Vec<String>,
}

impl Group {
    pub fn new(number: usize) -> Self {
        Self { number, probes: 0, unbound_claims: (0..2).map(|at| format!("w{number}-unbound-{at}")).collect() }
    }

    /// The name of one of its objects.
    pub fn name(&self, what: &str, at: usize) -> String {
        format!("w{}-{what}-{at}", self.number)
    }

    /// Its own label key for `zone`, `host` or `rack`.
    pub fn key(&self, level: &str) -> String {
        format!("w{}.example.com/{level}", self.number)
    }
}

/// The resource that only this node has.
pub fn pin(node: &str) -> String {
    format!("example.com/{node}")
}

pub fn pick<T: Clone>(rng: &mut ChaCha8Rng, choices: &[T]) -> T {
    choices.choose(rng).expect("a choice").clone()
}

/// Creates everything, waits until kube-scheduler has seen it, and returns it as stored.
pub fn build(bed: &Testbed, groups: &[Group], rng: &mut ChaCha8Rng) -> Vec<Value> {
    let mut objects = shared_objects();
    objects.extend(groups.iter().flat_map(|group| storage(group, rng)));
    for group in groups {
        objects.extend((0..NODES).map(|at| node(group, at, rng)));
    }
    let create =
        |object: &Value| if object["status"].is_null() { bed.create(object) } else { bed.create_with_status(object) };
    let mut stored: Vec<Value> = objects.iter().map(create).collect();
    for (group, at) in groups.iter().flat_map(|group| (0..RUNNING_PODS).map(move |at| (group, at))) {
        let path = path_of(&bed.create(&pods::running(group, at, rng)));
        // With no kubelet, a deleted pod stays terminating.
        match rng.random_range(0..10) {
            0 | 1 => bed.delete(&path),
            2 => drop(bed.patch(&format!("{path}/status"), &json!({"status": {"phase": "Succeeded"}}))),
            _ => {}
        }
        stored.extend(bed.get(&path));
    }
    let last = path_of(&bed.create(&pods::sentinel(groups.last().expect("a group"))));
    stored.push(
        bed.wait_for("kube-scheduler binds", || bed.get(&last).filter(|pod| pod["spec"]["nodeName"].is_string())),
    );
    stored
}

fn shared_objects() -> Vec<Value> {
    let namespace = |(name, team)| manifests::namespace(name, json!({"team": team}));
    let mut objects: Vec<Value> = NAMESPACES.into_iter().zip(["red", "red", "blue"]).map(namespace).collect();
    let overhead = json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "1500m"}}});
    objects.push(object("node.k8s.io/v1", "RuntimeClass", "sandbox", overhead));
    let zones = json!([{"matchLabelExpressions": [{"key": keys::ZONE, "values": ["a", "b"]}]}]);
    for (name, mode) in [("late", "WaitForFirstConsumer"), ("early", "Immediate")] {
        let class = json!({"provisioner": DRIVER, "volumeBindingMode": mode, "allowedTopologies": zones});
        objects.push(object("storage.k8s.io/v1", "StorageClass", name, class));
    }
    objects.push(claim("waiting", "early", "ReadWriteOnce"));
    objects
}

fn storage(group: &Group, rng: &mut ChaCha8Rng) -> Vec<Value> {
    let mut objects: Vec<Value> =
        group.unbound_claims.iter().map(|name| claim(name, "late", "ReadWriteOnce")).collect();
    for at in 0..VOLUMES {
        let (name, mode) = (group.name("disk", at), if at == 0 { "ReadWriteOncePod" } else { "ReadWriteOnce" });
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": [mode], "csi": {"driver": DRIVER, "volumeHandle": name}});
        let mut volume = object("v1", "PersistentVolume", &name, json!({"spec": spec}));
        let zones: Vec<&str> = ZONES.sample(rng, 2).copied().collect();
        if at == VOLUMES - 1 {
            let key = pick(rng, &[keys::ZONE, "failure-domain.beta.kubernetes.io/zone"]);
            volume["metadata"]["labels"] = json!({key: zones.join("__")});
        } else {
            let term = json!({"matchExpressions": [{"key": keys::ZONE, "operator": "In", "values": zones}]});
            volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
        }
        let mut bound = claim(&name, "late", mode);
        bound["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        (bound["spec"]["volumeName"], bound["status"]) = (name.into(), json!({"phase": "Bound"}));
        objects.extend([volume, bound]);
    }
    for node in (1..NODES).map(|at| group.name("node", at)) {
        let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": rng.random_range(1..=2)}});
        objects.push(object("storage.k8s.io/v1", "CSINode", &node, json!({"spec": {"drivers": [driver]}})));
    }
    let source = json!({"persistentVolumeName": group.name("disk", 1)});
    let spec = json!({"attacher": DRIVER, "nodeName": group.name("node", 1), "source": source});
    objects.push(object("storage.k8s.io/v1", "VolumeAttachment", &group.name("attachment", 0), json!({"spec": spec})));
    objects
}

fn claim(name: &str, class: &str, mode: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
    namespaced("v1", "PersistentVolumeClaim", NAMESPACES[0], name, json!({"spec": spec}))
}

fn node(group: &Group, at: usize, rng: &mut ChaCha8Rng) -> Value {
    let name = group.name("node", at);
    let mut labels =
        json!({keys::HOSTNAME: name, group.key("host"): name, "cores": pick(rng, &["4", "8", "16", "many"])});
    if rng.random_bool(0.9) {
        let zone = pick(rng, &ZONES);
        (labels[keys::ZONE], labels[group.key("zone")]) = (zone.into(), zone.into());
    }
    for (key, values) in [(group.key("rack"), ["r1", "r2"]), ("disk".into(), ["ssd", "hdd"])] {
        if rng.random_bool(0.7) {
            labels[key] = pick(rng, &values).into();
        }
    }
    let mut spec = json!({"unschedulable": rng.random_bool(0.1)});
    if rng.random_bool(0.3) {
        let effect = pick(rng, &["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        spec["taints"] = json!([{"key": "dedicated", "value": pick(rng, &["", "batch"]), "effect": effect}]);
    }
    let pods = pick(rng, &["8", "110", "110", "110"]);
    let room = json!({"cpu": "4", "memory": "4Gi", "pods": pods, GPU: pick(rng, &["0", "2"]), pin(&name): "1000"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    object("v1", "Node", &name, json!({"metadata": {"labels": labels}, "spec": spec, "status": status}))
}
