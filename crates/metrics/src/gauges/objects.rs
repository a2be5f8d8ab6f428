//! The series of single nodes, pods, claims and pools.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use tenon_model::{Cluster, Condition, Labels, Machine, Name, Node, Phase, Pod, Resources, Timestamp, keys};

use super::measures;
use crate::names::{self, Metric};
use crate::page::{Page, gauge};
use crate::{label, seconds_since};

/// The node labels that a pod's series repeats.
const PLACE: [(&str, &str); 5] = [
    ("nodepool", keys::NODE_POOL),
    ("zone", keys::ZONE),
    ("arch", keys::ARCH),
    ("capacity_type", keys::CAPACITY_TYPE),
    ("instance_type", keys::INSTANCE_TYPE),
];
/// The further well-known labels that a node's series has.
const MORE: [(&str, &str); 3] =
    [("os", keys::OS), ("region", keys::REGION), ("windows_build", "node.kubernetes.io/windows-build")];
/// The domains of the providers' labels, all of which a node's series has.
const PROVIDERS: [&str; 3] = ["karpenter.k8s.aws/", "topology.k8s.aws/", "karpenter.kwok.sh/"];

pub(super) fn write_nodes(page: &mut Page, machines: &[Machine], now: Timestamp) -> fmt::Result {
    let nodes = machines.iter().filter_map(|machine| Some((machine, machine.node?)));
    let nodes: Vec<_> =
        nodes.map(|(machine, node)| (machine, node, node_labels(node, machine.claim.is_some()))).collect();
    let mut write = |metric: &Metric, amounts: fn(&Machine, &Node) -> Resources| {
        let series = nodes.iter().flat_map(|(machine, node, labels)| {
            let of_resource = |(resource, amount): (String, f64)| {
                let labels = labels.iter().map(|(name, value)| (&**name, Cow::from(*value)));
                (Vec::from_iter(labels.chain([("resource_type", resource.into())])), amount)
            };
            Vec::from_iter(measures(&amounts(machine, node)).map(of_resource))
        });
        gauge(page, metric, series)
    };
    write(&names::ALLOCATABLE, |_, node| node.allocatable.clone())?;
    write(&names::OVERHEAD, |_, node| node.capacity.beyond(&node.allocatable))?;
    write(&names::POD_REQUESTS, |machine, _| machine.pods.iter().map(|pod| &pod.shape.requests).sum())?;
    write(&names::DAEMON_REQUESTS, |machine, _| {
        machine.pods.iter().filter(|pod| pod.is_owned_by("DaemonSet")).map(|pod| &pod.shape.requests).sum()
    })?;
    let ages = nodes.iter().filter_map(|(_, node, labels)| Some((labels, seconds_since(node.created_at?, now))));
    gauge(page, &names::NODE_AGE, ages)
}

fn node_labels(node: &Node, is_managed: bool) -> Vec<(String, &str)> {
    // Two labels of one name, or one bad name, would make Prometheus drop the whole scrape.
    let mut labels: BTreeMap<String, &str> = BTreeMap::new();
    for (key, value) in node.labels.iter() {
        let name = PROVIDERS.iter().find_map(|domain| key.strip_prefix(domain));
        if let Some(name) = name.filter(|name| name.starts_with(|first: char| first.is_ascii_lowercase())) {
            labels.insert(name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"), value);
        }
    }
    labels.extend(PLACE.into_iter().chain(MORE).map(|(name, key)| (name.into(), label(&node.labels, key))));
    labels.extend([("node_name".into(), &*node.name), ("managed".into(), word(is_managed))]);
    labels.remove("resource_type");
    labels.into_iter().collect()
}

pub(super) fn write_pods(page: &mut Page, cluster: &Cluster, now: Timestamp) -> fmt::Result {
    let places: BTreeMap<_, _> = cluster.nodes().iter().map(|(name, node)| (name, place(&node.labels))).collect();
    let no_labels = Labels::default();
    let nowhere = place(&no_labels);
    let states = cluster.pods().map(|pod| {
        let mut labels = pod.node.as_ref().and_then(|node| places.get(node)).unwrap_or(&nowhere).clone();
        labels.extend(identity(pod));
        labels.extend([
            ("owner", owner_link(pod).into()),
            ("node", pod.node.as_deref().unwrap_or_default().into()),
            ("phase", format!("{:?}", pod.phase).into()),
            ("scheduled", word(pod.node.is_some()).into()),
            ("ready", word(pod.ready).into()),
        ]);
        (labels, 1.0)
    });
    gauge(page, &names::POD_STATE, states)?;
    let unstarted: Vec<&Pod> = cluster.pods().map(|pod| &**pod).filter(|pod| pod.phase == Phase::Pending).collect();
    let age = |pod| (identity(pod), pod.created_at.map_or(0.0, |since| seconds_since(since, now)));
    gauge(page, &names::POD_UNSTARTED, unstarted.iter().copied().map(age))?;
    gauge(page, &names::POD_UNBOUND, unstarted.iter().copied().filter(|pod| pod.node.is_none()).map(age))
}

fn place(node: &Labels) -> Vec<(&'static str, Cow<'_, str>)> {
    let managed = ("managed", word(node.get(keys::NODE_POOL).is_some()).into());
    PLACE.into_iter().map(|(name, key)| (name, label(node, key).into())).chain([managed]).collect()
}

fn identity(pod: &Pod) -> [(&'static str, Cow<'_, str>); 2] {
    [("name", (*pod.key.name).into()), ("namespace", (*pod.key.namespace).into())]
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

pub(super) fn write_claims(page: &mut Page, cluster: &Cluster) -> fmt::Result {
    let claims = cluster.claims().values();
    gauge(page, &names::CLAIM_CONDITIONS, claims.flat_map(|claim| conditions(&claim.name, &claim.conditions)))
}

pub(super) fn write_pools(page: &mut Page, cluster: &Cluster) -> fmt::Result {
    let pools = cluster.pools.values();
    gauge(page, &names::POOL_CONDITIONS, pools.flat_map(|pool| conditions(&pool.name, &pool.status.conditions)))
}

fn conditions<'a>(
    name: &'a str,
    all: &'a BTreeMap<Name, Condition>,
) -> impl Iterator<Item = ([(&'a str, &'a str); 4], f64)> {
    all.iter().map(move |(kind, condition)| {
        let status = condition.status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        ([("name", name), ("type", kind), ("status", status), ("reason", &condition.reason)], 1.0)
    })
}

fn word(holds: bool) -> &'static str {
    if holds { "true" } else { "false" }
}
