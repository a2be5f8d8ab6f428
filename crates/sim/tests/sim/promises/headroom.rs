use rand::RngExt;
use tenon_fixtures::{Fixture, GIB, for_each_seed, node, pod};
use tenon_model::{Headroom, Kind, Margin, NodePool, Object, Resources, SettingsPatch};

use super::Shop;
use crate::world::{HOUR, MINUTE, World, policy};

fn random_headroom(shop: &mut Shop) -> Headroom {
    let (cpu, memory) = (Margin::Absolute(shop.rng.random_range(100..=400)), Margin::Absolute(GIB / 2));
    match shop.rng.random() {
        true => Headroom::share(shop.rng.random_range(0.03..0.2)),
        false => Headroom([("cpu".into(), cpu), ("memory".into(), memory)].into()),
    }
}

fn with(headroom: &Headroom) -> Object {
    policy(SettingsPatch { headroom: Some(headroom.clone()), ..Default::default() })
}

#[track_caller]
fn assert_holds(world: &World, headroom: &Headroom) {
    for machine in world.cluster().machines() {
        let mut needed: Resources =
            machine.pods.iter().filter(|p| !p.is_placeholder()).map(|p| &p.shape.requests).sum();
        needed += &headroom.on(&machine.allocatable);
        assert!(needed.fits(&machine.allocatable), "{} is too full: {needed:?}{}", machine.name, world.story());
    }
}

#[test]
fn headroom_holds_through_consolidation_and_scale_ups() {
    for_each_seed(10, |seed| {
        let mut shop = Shop::small(seed);
        let headroom = random_headroom(&mut shop);
        shop.add_worker(100);
        shop.cluster.apply(with(&headroom));
        let mut world = shop.open(|_| {});
        for replicas in [1, shop.rng.random_range(30..=60), 1] {
            world.scale("worker", replicas);
            for _ in 0..30 {
                world.run(MINUTE);
                assert_holds(&world, &headroom);
            }
            world.restart();
        }
        world.run(2 * HOUR);
        assert!(!world.removals().is_empty());
        world.assert_settled(shop.pods() + 1 + world.cluster().nodes().len());
        world.remove(Kind::Policy, with(&headroom).id().1);
        world.run(MINUTE);
        assert!(world.cluster().pods().all(|pod| !pod.is_placeholder()));
    });
}

#[test]
fn a_node_that_is_already_fuller_gives_up_the_fewest_pods_and_stays() {
    for_each_seed(12, |seed| {
        let mut shop = Shop::empty(seed, &["on-demand"]);
        let headroom = random_headroom(&mut shop);
        let mut needed = 0;
        for name in (0..shop.rng.random_range(2..=6)).map(|index| format!("n{index}")) {
            let (pods, free) = (shop.rng.random_range(2..=20), shop.rng.random_range(0..100));
            node(&name, &shop.catalog.types["c8"]).add_to(&mut shop.cluster);
            let (size, kept_free) = ((8000 - free) / pods, headroom.on(&shop.catalog.types["c8"].allocatable).cpu);
            needed += (pods - (8000 - kept_free) / size) as usize;
            pod(&format!("app{name}")).cpu(size).on(&name).replicas(pods as usize).add_to(&mut shop.cluster);
        }
        let pool = shop.cluster.pools["default"].clone();
        shop.cluster.apply(Object::Pool(NodePool { consolidate_after: None, ..NodePool::clone(&pool) }.into()));
        let mut world = shop.open(|_| {});
        world.run(10 * MINUTE);
        world.apply(with(&headroom));
        shop.run_with_crashes(&mut world, 10 * MINUTE, 5..=60);
        world.run(2 * HOUR);
        assert_holds(&world, &headroom);
        assert_eq!((world.evictions().len(), world.most_disrupted()), (needed, 0), "{}", world.story());
        assert!(world.has_node("n0") && world.harms().is_empty(), "{:?}{}", world.harms(), world.story());
        assert!(world.cluster().pods().any(|pod| pod.is_placeholder()));
    });
}
