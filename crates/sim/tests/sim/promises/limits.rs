//! Limits that hold however often Tenon is killed.

use rand::RngExt;
use tenon_fixtures::for_each_seed;
use tenon_model::{Amount, Money, SettingsPatch, SignedDuration};

use super::Shop;
use crate::world::{HOUR, MINUTE, World, policy, seconds};

/// An hour of waves that shuffle the services about, under a policy that would follow every one of them.
fn restless(shop: &mut Shop, limits: SettingsPatch) -> World {
    shop.add_worker(1500);
    shop.cluster.apply(policy(SettingsPatch {
        eviction_cost: Some(Money::ZERO),
        stabilization_window: Some(SignedDuration::ZERO),
        min_node_lifetime: limits.min_node_lifetime.or(Some(SignedDuration::ZERO)),
        launch_cost: Some(Money::ZERO),
        wait_cost: Some(Money::ZERO),
        start_before_stop: Some(shop.seed % 3 == 2),
        ..limits
    }));
    let mut world = shop.open(|_| {});
    while world.elapsed() < seconds(HOUR) {
        for replicas in [shop.rng.random_range(3..=10), 0] {
            world.scale("worker", replicas);
            let length = shop.rng.random_range(2 * MINUTE..=8 * MINUTE);
            shop.run_with_crashes(&mut world, length, 5..=150);
        }
    }
    world
}

#[test]
fn no_node_goes_before_its_least_lifetime() {
    for_each_seed(6, |seed| {
        let mut shop = Shop::small(seed);
        let least = seconds(shop.rng.random_range(8 * MINUTE..=25 * MINUTE));
        let world = restless(&mut shop, SettingsPatch { min_node_lifetime: Some(least), ..Default::default() });
        let youngest = world.removals().into_iter().map(|(_, age)| age).min().expect("a removal");
        assert!((least..least * 2).contains(&youngest), "{youngest:#} for {least:#}: {}", world.story());
    });
}

#[test]
fn no_minute_has_more_evictions_than_allowed() {
    for_each_seed(6, |seed| {
        let mut shop = Shop::small(seed);
        let most = shop.rng.random_range(2..=6);
        let limits = SettingsPatch { max_evictions_per_minute: Some(Amount::Pods(most)), ..Default::default() };
        let world = restless(&mut shop, limits);
        let times: Vec<_> = world.evictions().into_iter().map(|(at, ..)| at).collect();
        let span = |count: u32| times.windows(count as usize).map(|all| (all[all.len() - 1] - all[0], all[0])).min();
        let (shortest, from) = span(most + 1).expect("evictions");
        assert!(shortest >= seconds(MINUTE), "{} evictions in {shortest:#} from {from:#}", most + 1);
        assert!(span(most).is_some_and(|(shortest, _)| shortest < seconds(MINUTE)), "the allowance is used");
    });
}

#[test]
fn no_workload_moves_more_often_than_allowed() {
    let mut used_up = 0;
    for_each_seed(6, |seed| {
        let mut shop = Shop::small(seed);
        let most = shop.rng.random_range(1..=2);
        let world =
            restless(&mut shop, SettingsPatch { max_moves_per_replica_per_day: Some(most), ..Default::default() });
        for (name, replicas) in &shop.services {
            let (moves, allowed) = (world.evictions_of(name).len(), replicas * most as usize);
            assert!(moves <= allowed, "{name} moved {moves} times, not {allowed}: {}", world.story());
            used_up += usize::from(moves == allowed);
        }
    });
    assert!(used_up > 0);
}

#[test]
fn no_pool_launches_more_for_savings_than_allowed() {
    let mut used_up = 0;
    for_each_seed(6, |seed| {
        let mut shop = Shop::small(seed);
        let most = shop.rng.random_range(0..=2);
        let world = restless(&mut shop, SettingsPatch { max_launches_per_day: Some(most), ..Default::default() });
        let launches = world.said("DisruptionLaunching").len();
        assert!(launches <= most as usize && !world.removals().is_empty(), "{launches}: {}", world.story());
        used_up += usize::from(most > 0 && launches == most as usize);
    });
    assert!(used_up > 0);
}
