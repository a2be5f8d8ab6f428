use tenon_control::Action;
use tenon_fixtures::{Fixture, catalog, cluster, key, node, pdb, pod, pool};
use tenon_model::{BudgetSize, Key, Kind, Object, VolumeAttachment};

use crate::world::{World, seconds};

/// One node, which no budget lets consolidation touch.
fn world_with(objects: impl Fixture) -> World {
    World::eager(cluster![pool("default").budget(BudgetSize::Nodes(0)), node("n", &catalog().types["small"]), objects])
}

fn delete_claim(world: &mut World) {
    let now = Some(world.now());
    world.change_claim("n-claim", |claim| claim.deleted_at = now);
}

fn is_terminated(world: &World) -> bool {
    world.count(|action| matches!(action, Action::Terminate(_))) > 0
}

#[test]
fn a_deleted_node_drains_in_four_waves_and_its_pods_get_a_new_one() {
    let critical = |name| pod(name).shape(|shape| shape.critical = true);
    let pods =
        [critical("cni-0").owned_by("DaemonSet"), critical("dns-0"), pod("logs-0").owned_by("DaemonSet"), pod("web-0")];
    let mut world = world_with(pods.map(|pod| pod.on("n")).to_vec());
    let now = Some(world.now());
    world.change_node("n", |node| node.deleted_at = now);
    world.run(120);
    let evictions = world.evictions();
    let order: Vec<&str> = evictions.iter().map(|(_, pod, _)| &*pod.name).collect();
    assert_eq!(order, ["web-0", "logs-0", "dns-0", "cni-0"]);
    assert!(world.evictions().windows(2).all(|pair| pair[1].0 >= pair[0].0 + seconds(3)));
    world.assert_settled(4);
    assert_eq!(world.cluster().nodes().len(), 1);
    assert!(!world.cluster().claims().contains_key("n-claim"));
}

#[test]
fn a_protected_pod_is_waited_for() {
    let mut world = world_with(pod("batch-0").do_not_disrupt().on("n"));
    delete_claim(&mut world);
    world.run(3600);
    assert!(!is_terminated(&world));
    world.remove(Kind::Pod, key("batch-0"));
    world.run(15);
    assert!(!world.cluster().nodes().contains_key("n"));
}

#[test]
fn a_blocked_eviction_is_retried_until_it_is_allowed() {
    let mut world = world_with(cluster_of_one_guarded_pod());
    delete_claim(&mut world);
    world.run(100);
    assert!((10..15).contains(&world.refused_evictions()), "{}", world.refused_evictions());
    assert_eq!(world.said("FailedDraining").len(), 1);
    world.apply(pdb("web", 1));
    world.run(120);
    world.assert_settled(1);
    assert!(!world.cluster().nodes().contains_key("n"));
}

fn cluster_of_one_guarded_pod() -> Vec<Object> {
    pod("web-0").on("n").objects().into_iter().chain([pdb("web", 0)]).collect()
}

#[test]
fn the_instance_stays_until_its_volumes_are_detached() {
    let attachment = VolumeAttachment { name: "held".into(), node: "n".into(), volume: Some("data".into()) };
    let mut world = world_with(Object::VolumeAttachment(attachment));
    delete_claim(&mut world);
    world.run(60);
    assert!(!is_terminated(&world));
    assert_eq!(world.cluster().claims()["n-claim"].conditions["VolumesDetached"].status, None);
    world.remove(Kind::VolumeAttachment, Key::new("", "held"));
    world.run(15);
    assert_eq!((world.cluster().nodes().len(), world.cluster().claims().len()), (0, 0));
}

#[test]
fn a_node_leaves_load_balancers_before_its_first_eviction_and_returns_if_its_step_is_undone() {
    let is_excluded = |world: &World, node: &str| {
        world.cluster().nodes()[node].labels.get("node.kubernetes.io/exclude-from-external-load-balancers").is_some()
    };
    for is_lifted_by_others in [false, true] {
        let mut world = World::eager(super::sparse_cluster(1));
        world.run_until(|world| !world.disrupted().is_empty());
        let source = world.disrupted()[0].name.clone();
        assert!(is_excluded(&world, &source) && world.evictions().is_empty());
        world.undergo(tenon_sim::Incident::Pause(true));
        if is_lifted_by_others {
            world.change_node(&source, |node| node.taints.clear());
        }
        world.run(10);
        assert!(!is_excluded(&world, &source), "{}", world.story());
    }
}
