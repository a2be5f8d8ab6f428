use tenon_fixtures::{GIB, pod};
use tenon_model::{Effect, NodeClass, Object, Taint};

use super::{full_cluster, with_pool};
use crate::world::{World, seconds};

fn conditions(world: &World) -> Vec<String> {
    let conditions = world.cluster().pools["default"].status.conditions.iter();
    conditions.map(|(kind, it)| if it.status == Some(true) { kind.to_string() } else { format!("!{kind}") }).collect()
}

#[test]
fn a_pools_status_follows_its_nodes_and_its_class() {
    let mut world = World::eager(full_cluster(2, 0));
    world.run(10);
    assert_eq!(conditions(&world), ["NodeClassReady", "Ready", "ValidationSucceeded"]);
    world.apply(pod("api").cpu(1900).replicas(1));
    world.run(60);
    let resources = &world.cluster().pools["default"].status.resources;
    assert_eq!([resources.get("nodes"), resources.cpu, resources.memory], [3, 6000, 12 * GIB]);

    world.apply(Object::NodeClass(NodeClass { name: "default".into(), generation: 7, ..NodeClass::default() }));
    world.run(10);
    assert_eq!(conditions(&world), ["!NodeClassReady", "NodeRegistrationHealthy", "!Ready", "ValidationSucceeded"]);
    assert_eq!(world.cluster().pools["default"].status.class_generation, 7);
}

#[test]
fn an_invalid_pool_launches_nothing_and_says_why() {
    let taint = Taint::new("twice", Effect::PreferNoSchedule);
    let twice =
        with_pool(full_cluster(0, 0), |pool| (pool.taints, pool.startup_taints) = (vec![taint.clone()], vec![taint]));
    let mut world = World::eager(twice);
    world.apply(pod("web").replicas(1));
    world.run(600);
    assert!(world.launches().is_empty());
    assert!(world.cluster().pools["default"].status.conditions["ValidationSucceeded"].message.contains("twice"));
}

#[test]
fn a_claim_is_consolidatable_once_its_pods_have_been_quiet() {
    let mut world = World::eager(with_pool(full_cluster(1, 0), |pool| pool.consolidate_after = Some(seconds(300))));
    let mut seen = Vec::new();
    for (arrival, wait) in [(false, 10), (true, 280), (false, 40)] {
        world.apply(Vec::from_iter(arrival.then(|| pod("api-0").cpu(50).on("n0"))));
        world.run(wait);
        seen.push(world.cluster().claims()["n0-claim"].is("Consolidatable"));
    }
    assert_eq!(seen, [true, false, true]);
}
