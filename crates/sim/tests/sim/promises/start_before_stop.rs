use std::sync::Arc;

use tenon_control::Action;
use tenon_fixtures::{Fixture, for_each_seed, key, pdb};
use tenon_model::{Deployment, Object, SettingsPatch, Strategy};

use super::Shop;
use crate::world::{HOUR, MINUTE, World, policy};

/// Among the services are single replicas, on every node one, whose budgets allow no eviction.
fn shop(seed: u64) -> Shop {
    let mut shop = Shop::new(seed);
    for node in shop.cluster.nodes().keys().cloned().collect::<Vec<_>>() {
        let name = format!("solo{node}");
        shop.template(&name).cpu(100).on(&node).replicas(1).add_to(&mut shop.cluster);
        shop.cluster.apply(pdb(&name, 0));
        shop.services.push((name, 1));
    }
    shop.cluster.apply(policy(SettingsPatch { start_before_stop: Some(true), ..Default::default() }));
    shop
}

fn gap(world: &World) -> u64 {
    world.summary().missing_replica_seconds
}

#[test]
fn pods_move_with_no_gap() {
    for_each_seed(10, |seed| {
        let shop = shop(seed);
        let mut world = shop.open(|_| {});
        let (before, at_start) = (world.cost(), gap(&world));
        world.run(2 * HOUR);
        assert_eq!(gap(&world), at_start, "{}", world.story());
        assert!(world.cost() < 0.8 * before, "${} of ${before}: {}", world.cost(), world.story());
        world.assert_settled(shop.pods());
    });
}

#[test]
fn a_crash_leaves_no_gap_and_no_extra_pod() {
    for_each_seed(6, |seed| {
        let mut shop = shop(seed);
        let mut world = shop.open(|_| {});
        let at_start = gap(&world);
        world.run_until(|world| world.cluster().pods().any(|pod| pod.released_from().is_some()));
        world.restart();
        shop.run_with_crashes(&mut world, 8 * MINUTE, 1..=40);
        world.run(3 * HOUR);
        assert!(world.count(|action| matches!(action, Action::Readopt(..))) > 0);
        assert_eq!(gap(&world), at_start, "{}", world.story());
        world.assert_settled(shop.pods());
        assert!(world.cluster().pods().all(|pod| pod.owner.is_some()));
    });
}

#[test]
fn a_deployment_that_may_not_surge_is_not_released() {
    let mut shop = shop(0);
    for (name, replicas) in &shop.services {
        let (key, replicas) = (key(name), *replicas as u32);
        let deployment = Deployment { key, replicas, strategy: Strategy::Recreate, ..Deployment::default() };
        shop.cluster.apply(Object::Deployment(Arc::new(deployment)));
    }
    shop.cluster.pdbs.clear();
    let mut world = shop.open(|_| {});
    world.run(HOUR);
    assert!(world.restarts() > 0 && world.count(|action| matches!(action, Action::Release(..))) == 0);
}
