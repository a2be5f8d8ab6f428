//! Claims of a StorageClass that provisions nothing.

use std::sync::Arc;

use tenon_fixtures::{GIB, catalog, cluster, key, minutes_ago, node, pod};
use tenon_model::{
    Labels, NodeSelector, NodeSelectorTerm, Object, PersistentVolume, Requirement, StorageClass, VolumeClaim, keys,
};

/// A volume of so many GiB, and the claim that has it.
type Disk = (i64, Option<&'static str>);

/// Whether a pod that has waited an hour for 100 GiB may count on a node of this age, with these volumes.
fn counts_on(age: i64, disks: &[Disk]) -> bool {
    let class = StorageClass {
        name: "local".into(),
        provisioner: "kubernetes.io/no-provisioner".into(),
        waits_for_consumer: true,
        allowed_topologies: None,
    };
    let storage_class = Some(class.name.clone());
    let claim = VolumeClaim { key: key("data"), storage_class, size: 100 * GIB, ..VolumeClaim::default() };
    let volume = |(number, (gib, holder)): (usize, &Disk)| {
        let term = NodeSelectorTerm { labels: vec![Requirement::equals(keys::HOSTNAME, "n")], names: Vec::new() };
        Object::PersistentVolume(Arc::new(PersistentVolume {
            name: format!("pv-{number}").into(),
            node_affinity: Some(NodeSelector(vec![term])),
            storage_class: claim.storage_class.clone(),
            size: gib * GIB,
            claim: holder.map(key),
            ..PersistentVolume::default()
        }))
    };
    let cluster = cluster![
        node("n", &catalog().types["large"]).with(|node| node.created_at = Some(minutes_ago(age))),
        Vec::from_iter(disks.iter().enumerate().map(volume)),
        Object::StorageClass(class),
        Object::VolumeClaim(Arc::new(claim.clone())),
    ];
    let reach = cluster.volume_needs(&pod("db-0").claim("data").build()).unwrap().reach;
    assert!(reach.iter().all(|selector| selector.matches("launch", &Labels::default())));
    reach.iter().all(|selector| selector.matches("n", &cluster.nodes()["n"].labels))
}

#[test]
fn an_older_node_needs_a_free_volume_that_fits() {
    assert!(counts_on(90, &[(100, None)]) && counts_on(90, &[(100, Some("data"))]));
    for disks in [&[][..], &[(99, None)], &[(100, Some("other"))]] {
        assert!(!counts_on(90, disks), "{disks:?}");
    }
}

#[test]
fn a_node_that_came_for_the_pod_is_followed_by_another_only_once_its_volumes_are_taken() {
    assert!(counts_on(30, &[]) && counts_on(30, &[(99, None)]) && counts_on(30, &[(99, None), (100, Some("other"))]));
    assert!(!counts_on(30, &[(100, Some("other"))]));
}
