//! What a simulation can start from, and what it refuses.

use std::sync::Arc;

use tenon_fixtures::{NOW, catalog, cluster, node, pod, pool};
use tenon_model::{Kind, Name, NodeClassRef, Object, Pod, keys};
use tenon_sim::{Incident, Offerings, Options, Scenario, Simulation, Victims};

use super::three_nodes;
use crate::world::{HOUR, World, seconds};

#[test]
fn a_cluster_without_claims_or_node_classes_shrinks_whatever_its_provider() {
    let ec2 = NodeClassRef { group: "karpenter.k8s.aws".into(), kind: "EC2NodeClass".into(), name: "eks".into() };
    for class in [ec2, NodeClassRef::default()] {
        let bare = |name| {
            let node = node(name, &catalog().types["large"]);
            node.with(|node| (node.provider_id, node.uid, node.finalizers) = Default::default())
        };
        let pool = pool("default").with(|pool| pool.node_class = class);
        let mut cluster = cluster![pool, bare("a"), bare("b"), pod("web-0").on("a"), pod("web-1").on("b")];
        cluster.keys(Kind::Claim).iter().for_each(|claim| cluster.remove(Kind::Claim, claim));
        let mut world = World::new(cluster, catalog(), |_| {});
        world.run(HOUR);
        world.assert_settled(2);
        assert_eq!((world.cost(), world.restarts()), (0.10, 2));
    }
}

#[test]
fn what_is_under_way_at_the_start_is_finished() {
    let large = &catalog().types["large"];
    let nodes = vec![node("old", large).deleting(), node("new", large).in_flight()];
    let pods = vec![pod("web-0").on("old").terminating(), pod("web-1").cpu(7000)];
    let mut world = World::new(cluster![pool("default"), nodes, pods], catalog(), |_| {});
    world.run(60);
    world.assert_settled(1);
    assert_eq!(world.cluster().nodes().keys().collect::<Vec<_>>(), [&Name::from("new")]);
}

#[test]
fn the_pods_of_a_manifest_become_a_deployment() {
    let manifest = Pod { uid: Default::default(), created_at: None, ..pod("web-0").owned_by("Deployment").build() };
    let mut world = World::new(cluster![pool("default"), Object::Pod(Arc::new(manifest))], catalog(), |_| {});
    world.scale("web", 3);
    world.undergo(Incident::Rollout { deployment: Some("web".into()), cpu: 2.0, memory: 1.0 });
    world.run(120);
    world.assert_settled(3);
    assert!(
        world
            .cluster()
            .pods()
            .all(|pod| pod.labels.get(keys::POD_TEMPLATE_HASH).is_some() && pod.shape.requests.cpu == 200)
    );
}

fn refusal(incident: Incident, set_up: impl FnOnce(&mut Options)) -> String {
    let pods = vec![pod("web-0"), pod("other/web-0"), pod("db-0").owned_by("StatefulSet")];
    let (mut scenario, mut options) = (Scenario::new(three_nodes(pods), catalog()), Options::new(NOW, seconds(HOUR)));
    scenario.timeline.extend([(seconds(5), incident)]);
    set_up(&mut options);
    Simulation::new(scenario, options).expect_err("a refusal").to_string()
}

#[test]
fn a_timeline_that_cannot_happen_is_refused_with_the_cause() {
    let scale = |workload: &str, replicas| Incident::Scale { workload: workload.into(), replicas };
    let offerings = Offerings { zone: Some("mars".into()), ..Offerings::default() };
    for (incident, cause) in [
        (scale("wbe", 1), "the workload wbe, which is not in the cluster"),
        (scale("web", 1), "could be ReplicaSet apps/web or ReplicaSet other/web"),
        (scale("db", u32::MAX), "at most 150,000 replicas"),
        (Incident::Rollout { deployment: Some("db".into()), cpu: 1.0, memory: 1.0 }, "db, which is a StatefulSet"),
        (Incident::Rollout { deployment: None, cpu: f64::NAN, memory: 1.0 }, "factors must be above 0"),
        (Incident::Interruption(Victims::Node("z".into())), "the node z"),
        (Incident::StockOut { offerings, length: seconds(1) }, "any instance type in mars"),
    ] {
        let message = refusal(incident, |_| {});
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn options_out_of_range_are_refused() {
    let refusal = |set_up: fn(&mut Options)| refusal(Incident::Restart { loses_requests: true }, set_up);
    assert!(refusal(|options| options.length = seconds(0)).contains("from 1 second to 366 days"));
    assert!(refusal(|options| options.delays.pod_stop = seconds(-1)).contains("a delay"));
    assert!(refusal(|options| options.throughput.pods_per_second = 0.0).contains("pods per second"));
    assert!(refusal(|options| options.price_wander = f64::NAN).contains("wander"));
    assert!(refusal(|options| options.interruptions_per_day = 1e9).contains("interruptions"));
}
