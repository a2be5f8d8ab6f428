//! Inputs without a NodePool, or without nodes.

mod support;

use std::sync::Arc;

use support::{cluster, node};
use tenon_catalog::{add_default_pool, for_cluster, kwok, unbind_nodeless_pods};
use tenon_model::keys::{ARCH, HOSTNAME, INSTANCE_TYPE, OS, UNSCHEDULABLE, ZONE};
use tenon_model::{
    Cluster, Effect, Key, LabelSelector, Labels, Node, NodeSelector, NodeSelectorTerm, Object, Owner, Phase, Pod,
    PodShape, Requirement, Resources, Taint,
};

fn completed(mut cluster: Cluster) -> (Cluster, Vec<String>) {
    let (catalog, _) = for_cluster(&cluster);
    let notes = add_default_pool(&mut cluster, &catalog);
    (cluster, notes)
}

fn pod(name: &str, owner: &str, requests: Resources) -> Object {
    Object::Pod(Arc::new(Pod {
        key: Key::new("apps", name),
        owner: Some(Owner { kind: owner.into(), ..Owner::default() }),
        shape: Arc::new(PodShape { requests, ..PodShape::default() }),
        node: Some("a".into()),
        phase: Phase::Running,
        ..Pod::default()
    }))
}

#[test]
fn only_ordinary_workers_join_the_pool() {
    let tainted = |name, key| Node { taints: vec![Taint::new(key, Effect::NoSchedule)], ..node(name, &[]) };
    let (cluster, notes) = completed(cluster([
        node("worker", &[]),
        tainted("cordoned", UNSCHEDULABLE),
        tainted("dedicated", "team"),
        node("control", &[("node-role.kubernetes.io/control-plane", "")]),
        node("fargate", &[("eks.amazonaws.com/compute-type", "fargate")]),
        node("virtual", &[("type", "virtual-kubelet")]),
        node("windows", &[(OS, "windows")]),
    ]));
    let members: Vec<_> = cluster.machines().iter().filter(|m| m.pool.is_some()).map(|m| m.name.to_string()).collect();
    assert_eq!(members, ["cordoned", "worker"]);
    assert!(notes[0].contains("NodePool tenon-default for the 2 worker nodes"), "{notes:?}");
    assert!(
        notes[1].ends_with("1 Fargate, 1 Windows, 1 control-plane, 1 set aside by a taint, 1 virtual."),
        "{notes:?}"
    );

    let (again, notes) = completed(cluster.clone());
    assert_eq!((again, notes), (cluster, vec![]));
}

#[test]
fn new_nodes_resemble_the_workers() {
    let common = [(ARCH, "arm64"), (INSTANCE_TYPE, "t4g.large"), (ZONE, "us-east-2a"), ("env", "prod")];
    let worker = |name| node(name, &[&common[..], &[(HOSTNAME, name), ("rack", name)]].concat());
    let mut cluster = cluster([worker("a"), worker("b")]);
    cluster.apply(pod("train", "Job", Resources::from_iter([("nvidia.com/gpu", 1)])));
    let (cluster, notes) = completed(cluster);
    assert_eq!(cluster.pools["tenon-default"].labels, Labels::from_iter([("env", "prod")]));
    let rules = "os=linux, arch=arm64, capacity-type=on-demand, instance-category in (c, g, m, p, r, t), \
                 instance-hypervisor=nitro, instance-size notin (nano, micro).";
    assert!(notes[0].ends_with(rules), "{notes:?}");
}

#[test]
fn a_catalog_without_ec2s_labels_is_not_asked_for_them() {
    let mut cluster = cluster([node("a", &[("eks.amazonaws.com/capacityType", "SPOT")])]);
    let notes = add_default_pool(&mut cluster, &kwok::built_in());
    assert!(notes[0].ends_with(": os=linux, arch=amd64, capacity-type=spot."), "{notes:?}");
}

#[test]
fn pods_become_pending_only_if_the_input_has_no_node_at_all() {
    let pods = [pod("web", "ReplicaSet", Resources::default()), pod("agent", "DaemonSet", Resources::default())];
    let mut nodeless = Cluster::from_iter(pods.clone());
    assert!(unbind_nodeless_pods(&mut nodeless).is_some());
    assert_eq!(nodeless.unbound_pods().map(|pod| &*pod.key.name).collect::<Vec<_>>(), ["web"]);

    let mut partial = cluster([node("b", &[])]);
    pods.into_iter().for_each(|pod| partial.apply(pod));
    assert_eq!((unbind_nodeless_pods(&mut partial), partial.unbound_pods().count()), (None, 0));
}

#[test]
fn a_pod_that_ran_does_not_wait_for_the_custom_labels_of_a_missing_node() {
    let term = NodeSelectorTerm { labels: vec![Requirement::equals("cluster", "blue")], names: vec![] };
    let mut shape = PodShape::default();
    shape.placement.node_selector = LabelSelector::exact([("beta.kubernetes.io/arch", "arm64"), ("role", "agent")]);
    shape.placement.node_affinity = Some(NodeSelector(vec![term]));
    let pod = |name, node| Pod { key: Key::new("apps", name), node, shape: shape.clone().into(), ..Pod::default() };
    let pods = [pod("ran", Some("a".into())), pod("waits", None)];
    let mut cluster = Cluster::from_iter(pods.map(|pod| Object::Pod(pod.into())));
    unbind_nodeless_pods(&mut cluster);
    let accepts = |name, arch| {
        let labels = Labels::from_iter([("beta.kubernetes.io/arch", arch)]);
        cluster.pod(&Key::new("apps", name)).unwrap().shape.placement.selects("new", &labels)
    };
    assert_eq!([accepts("ran", "arm64"), accepts("ran", "amd64"), accepts("waits", "arm64")], [true, false, false]);
}
