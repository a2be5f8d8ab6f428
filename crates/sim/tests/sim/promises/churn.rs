use rand::RngExt;
use tenon_fixtures::{Scenario, Size, for_each_seed, key, pod, random_scenario};
use tenon_model::{Amount, Deployment, Object, SignedDuration, Strategy};
use tenon_sim::{Incident, Job, Record};

use super::Shop;
use crate::world::{HOUR, MINUTE, World, seconds};

#[test]
fn with_fixed_demand_the_fleet_shrinks_after_the_window_and_never_moves_again() {
    for_each_seed(12, |seed| {
        let mut shop = Shop::new(seed);
        let mut world = shop.open(|_| {});
        let before = world.cost();
        let opened = world.elapsed().as_secs();
        world.run(5 * MINUTE - 1 - opened);
        assert_eq!(world.churn(), [0; 3], "{}", world.story());
        world.run(2 * HOUR);
        assert!(world.cost() < 0.75 * before, "${} of ${before}: {}", world.cost(), world.story());
        let churn = world.churn();
        shop.run_with_crashes(&mut world, 48 * HOUR, 3 * HOUR..=9 * HOUR);
        assert_eq!(world.churn(), churn, "{}", world.story());
        world.assert_settled(shop.pods());
    });
}

#[test]
fn a_cluster_with_every_kind_of_constraint_comes_to_rest() {
    let mut moves = 0;
    for_each_seed(24, |seed| {
        let Scenario { cluster, catalog } = random_scenario(seed, Size::SMALL);
        let mut world = World::new(cluster, catalog, |options| options.seed = seed);
        world.run(4 * HOUR);
        let churn = world.churn();
        world.run(2 * HOUR);
        assert_eq!(world.churn(), churn, "{}", world.story());
        moves += churn[0];
    });
    assert!(moves > 0);
}

#[test]
fn capacity_that_recurring_load_needs_stays() {
    for_each_seed(6, |seed| {
        let mut shop = Shop::small(seed);
        shop.add_worker(1000);
        let (mut world, peak) = (shop.open(|_| {}), shop.rng.random_range(8..=24));
        let mut flap = |world: &mut World, until| {
            while world.elapsed() < seconds(until) {
                for (replicas, length) in [(peak, 60..=180), (1, 60..=270)] {
                    world.scale("worker", replicas);
                    world.run(shop.rng.random_range(length));
                }
                if shop.rng.random_bool(0.2) {
                    world.restart();
                }
            }
        };
        flap(&mut world, HOUR);
        let (launches, cost) = (world.launches().len(), world.cost());
        flap(&mut world, 2 * HOUR);
        assert_eq!(world.launches().len(), launches, "{}", world.story());
        world.run(3 * HOUR);
        assert!(world.cost() < cost, "it goes once the load has stopped: {}", world.story());
    });
}

#[test]
fn busy_nodes_still_consolidate() {
    for_each_seed(6, |seed| {
        let mut shop = Shop::small(seed);
        let mut world = shop.open(|_| {});
        let (before, pods) = (world.cost(), world.cluster().nodes().len() as u32);
        while world.elapsed() < seconds(40 * MINUTE) {
            let job = Job { template: pod("tick").cpu(20).build(), pods, runs_for: seconds(10) };
            world.undergo(Incident::Job(Box::new(job)));
            world.run(shop.rng.random_range(10..=30));
        }
        assert!(world.cost() < 0.75 * before, "${} of ${before}: {}", world.cost(), world.story());
    });
}

#[test]
fn a_rollout_is_left_to_finish() {
    for_each_seed(8, |seed| {
        let mut shop = Shop::small(seed);
        let replicas = shop.rng.random_range(16..=24);
        shop.add_worker(100);
        let strategy = Strategy::RollingUpdate { max_surge: Amount::Pods(1), max_unavailable: Amount::Pods(0) };
        let deployment = Deployment { key: key("worker"), replicas, strategy, ..Deployment::default() };
        shop.cluster.apply(Object::Deployment(deployment.into()));
        let mut world = shop.open(|options| options.delays.pod_start = seconds(30));
        world.run(shop.rng.random_range(2 * MINUTE..4 * MINUTE));
        world.undergo(Incident::Rollout { deployment: Some("worker".into()), cpu: 0.7, memory: 1.0 });
        world.run(HOUR);
        let end = world.pick(|at, record| matches!(record, Record::RolledOut(_)).then_some(at))[0];
        // The last old pod has been stopping for a moment by then.
        let (moves, last_stop) = (world.evictions_of("worker"), end - SignedDuration::from_secs(4));
        assert!(end > seconds(10 * MINUTE) && moves.iter().all(|at| *at >= last_stop), "{end:#}: {}", world.story());
        assert!(!moves.is_empty(), "its pods move afterwards: {}", world.story());
    });
}
