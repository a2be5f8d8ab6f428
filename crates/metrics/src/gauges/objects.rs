//! The series of single nodes, pods, claims and pools.

use std::collections::BTreeMap;

use tenon_model::{Cluster, Condition, Labels, Machine, Name, Node, Phase, Pod, Resources, Timestamp, keys};

use super::measures;
use crate::names::{self, Metric};
use crate::page::{Page, Tags};
use crate::{label, seconds_since};

/// The node labels that a pod's series repeats.
const PLACE: [(&str, &str); 5] = [
    ("nodepool", keys::NODE_POOL),
    ("zone", keys::ZONE),
    ("arch", keys::ARCH),
    ("capacity_type", keys::CAPACITY_TYPE),
    ("instance_type", keys::INSTANCE_TYPE),
];
/// A node's series has these too,
const MORE: [(&str, &str); 3] =
    [("os", keys::OS), ("region", keys::REGION), ("windows_build", "node.kubernetes.io/windows-build")];
/// and the providers' own labels.
const PROVIDERS: [&str; 3] = ["karpenter.k8s.aws/", "topology.k8s.aws/", "karpenter.kwok.sh/"];

pub(super) fn write_nodes(page: &mut Page, machines: &[Machine], now: Timestamp) {
    let nodes = machines.iter().filter_map(|machine| Some((machine, machine.node?)));
    let nodes: Vec<_> =
        nodes.map(|(machine, node)| (machine, node, node_tags(node, machine.claim.is_some()))).collect();
    let mut write = |metric: &Metric, amounts: fn(&Machine, &Node) -> Resources| {
        for (machine, node, tags) in &nodes {
            for (resource, amount) in measures(&amounts(machine, node)) {
                page.sample(metric, "", &tags.clone().with("resource_type", &resource), amount);
            }
        }
    };
    write(&names::ALLOCATABLE, |_, node| node.allocatable.clone());
    write(&names::OVERHEAD, |_, node| node.capacity.beyond(&node.allocatable));
    write(&names::POD_REQUESTS, |machine, _| machine.pods.iter().map(|pod| &pod.shape.requests).sum());
    write(&names::DAEMON_REQUESTS, |machine, _| {
        machine.pods.iter().filter(|pod| pod.is_owned_by("DaemonSet")).map(|pod| &pod.shape.requests).sum()
    });
    for (_, node, tags) in &nodes {
        node.created_at
            .into_iter()
            .for_each(|since| page.sample(&names::NODE_AGE, "", tags, seconds_since(since, now)));
    }
}

fn node_tags(node: &Node, is_managed: bool) -> Tags {
    // Two labels of one name, or one bad name, would make Prometheus drop the whole scrape.
    let mut tags: BTreeMap<String, &str> = BTreeMap::new();
    for (key, value) in node.labels.iter() {
        let name = PROVIDERS.iter().find_map(|domain| key.strip_prefix(domain));
        if let Some(name) = name.filter(|name| name.starts_with(|first: char| first.is_ascii_lowercase())) {
            tags.insert(name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"), value);
        }
    }
    tags.extend(PLACE.into_iter().chain(MORE).map(|(name, key)| (name.into(), label(&node.labels, key))));
    tags.extend([("node_name".into(), &*node.name), ("managed".into(), word(is_managed))]);
    tags.remove("resource_type");
    tags.into_iter().collect()
}

pub(super) fn write_pods(page: &mut Page, cluster: &Cluster, now: Timestamp) {
    let place = |labels: &Labels| {
        let tags: Tags = PLACE.into_iter().map(|(name, key)| (name, label(labels, key))).collect();
        tags.with("managed", word(labels.get(keys::NODE_POOL).is_some()))
    };
    let places: BTreeMap<&Name, Tags> =
        cluster.nodes().iter().map(|(name, node)| (name, place(&node.labels))).collect();
    let nowhere = place(&Labels::default());
    let named = |tags: Tags, pod: &Pod| tags.with("name", &pod.key.name).with("namespace", &pod.key.namespace);
    for pod in cluster.pods() {
        let place = pod.node.as_ref().and_then(|node| places.get(node)).unwrap_or(&nowhere);
        let tags = named(place.clone(), pod)
            .with("owner", &owner_link(pod))
            .with("node", pod.node.as_deref().unwrap_or_default())
            .with("phase", &format!("{:?}", pod.phase))
            .with("scheduled", word(pod.node.is_some()))
            .with("ready", word(pod.ready));
        page.sample(&names::POD_STATE, "", &tags, 1.0);
    }
    let unstarted: Vec<_> = cluster.pods().filter(|pod| pod.phase == Phase::Pending).collect();
    for (metric, takes_bound) in [(&names::POD_UNSTARTED, true), (&names::POD_UNBOUND, false)] {
        for pod in unstarted.iter().filter(|pod| takes_bound || pod.node.is_none()) {
            let age = pod.created_at.map_or(0.0, |since| seconds_since(since, now));
            page.sample(metric, "", &named(Tags::default(), pod), age);
        }
    }
}

/// Karpenter's spelling of an owner. The model does not keep the API group of a custom one.
fn owner_link(pod: &Pod) -> String {
    let Some(owner) = &pod.owner else { return String::new() };
    let version = match &*owner.kind {
        "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1/",
        "Job" => "batch/v1/",
        "Node" | "ReplicationController" => "v1/",
        _ => "",
    };
    format!("/apis/{version}namespaces/{}/{}s/{}", pod.key.namespace, owner.kind.to_lowercase(), owner.name)
}

pub(super) fn write_claims(page: &mut Page, cluster: &Cluster) {
    for claim in cluster.claims().values() {
        write_conditions(page, &names::CLAIM_CONDITIONS, &claim.name, &claim.conditions);
    }
}

pub(super) fn write_pools(page: &mut Page, cluster: &Cluster) {
    for pool in cluster.pools.values() {
        write_conditions(page, &names::POOL_CONDITIONS, &pool.name, &pool.status.conditions);
    }
}

fn write_conditions(page: &mut Page, metric: &Metric, name: &str, conditions: &BTreeMap<Name, Condition>) {
    for (kind, condition) in conditions {
        let status = condition.status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let tags = [("name", name), ("type", kind), ("status", status), ("reason", &condition.reason)];
        page.sample(metric, "", &tags.into_iter().collect(), 1.0);
    }
}

fn word(holds: bool) -> &'static str {
    if holds { "true" } else { "false" }
}
