//! The room that plans leave free on each node.

use tenon_fixtures::{catalog, cluster, pod, pool};
use tenon_model::{Cluster, Headroom, Plan, keys};

use super::{of_type, plan, plan_with, types};

fn with_headroom(cluster: &Cluster) -> Plan {
    plan_with(cluster, &catalog(), |request| request.overrides.headroom = Some(Headroom::share(0.1)))
}

#[test]
fn a_launch_leaves_headroom() {
    let cluster = cluster![pool("default"), pod("web-1").cpu(1900)];
    assert_eq!((types(&plan(&cluster)), types(&with_headroom(&cluster))), (vec!["small"], vec!["medium"]));
}

#[test]
fn a_destination_keeps_headroom() {
    let nodes = vec![of_type("n1", "medium"), of_type("n2", "small")];
    let cluster = cluster![pool("default"), nodes, pod("db-1").cpu(3000).on("n1"), pod("web-1").cpu(900).on("n2")];
    assert_eq!((plan(&cluster).evictions(), with_headroom(&cluster).evictions()), (1, 0));
}

#[test]
fn a_node_that_is_already_fuller_loses_no_pod() {
    let cluster = cluster![pool("default"), of_type("n1", "small"), pod("web").cpu(1000).on("n1").replicas(2)];
    assert!(with_headroom(&cluster).steps.is_empty());
}

#[test]
fn a_placeholder_is_not_counted_twice() {
    let placeholder = pod("tenon/headroom-1").cpu(400).owned_by("Node").label(keys::PLACEHOLDER, "true").on("n1");
    let pods = vec![placeholder, pod("db-1").cpu(2000).do_not_disrupt().on("n1"), pod("web-1").cpu(1600)];
    let plan = with_headroom(&cluster![pool("default"), of_type("n1", "medium"), pods]);
    assert_eq!((plan.moves().count(), plan.launches().count()), (1, 0));
}

#[test]
fn a_pod_too_large_for_any_headroom_still_gets_a_node() {
    let plan = with_headroom(&cluster![
        pool("default"),
        pod("db-1").cpu(7900),
        pod("web-1").cpu(200),
        pod("huge-1").cpu(8100)
    ]);
    let pending: Vec<&str> = plan.unschedulable.iter().map(|pod| &*pod.pod.name).collect();
    assert_eq!((types(&plan), pending), (vec!["large", "small"], vec!["huge-1"]));
}
