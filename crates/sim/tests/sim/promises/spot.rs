use rand::RngExt;
use tenon_fixtures::{Fixture, ZONES, for_each_seed, node, pool};
use tenon_model::{OfferingId, keys};
use tenon_sim::{Incident, NewPrice, Offerings, Victims};

use super::Shop;
use crate::world::{HOUR, MINUTE, World, seconds};

/// A few small pods on one large spot node.
fn oversized(seed: u64) -> (Shop, usize) {
    let mut shop = Shop::empty(seed, &["spot"]);
    let (zone, replicas) = (ZONES[shop.rng.random_range(0..3)], shop.rng.random_range(1..=3));
    node("n", &shop.catalog.types["m8"]).zone(zone).label(keys::CAPACITY_TYPE, "spot").add_to(&mut shop.cluster);
    shop.template("worker").on("n").replicas(replicas).add_to(&mut shop.cluster);
    (shop, replicas)
}

fn nodes_with(world: &World, key: &str, value: &str) -> usize {
    world.cluster().nodes().values().filter(|node| node.labels.has(key, value)).count()
}

#[test]
fn an_oversized_spot_node_shrinks_once() {
    for_each_seed(16, |seed| {
        let (shop, replicas) = oversized(seed);
        let mut world = shop.open(|_| {});
        let before = world.cost();
        world.run(10 * MINUTE);
        assert!(world.cost() < 0.62 * before, "${} of ${before}: {}", world.cost(), world.story());
        world.run(24 * HOUR);
        assert_eq!(world.restarts(), replicas as u64, "{}", world.story());
    });
}

#[test]
fn the_feature_gate_keeps_a_spot_node() {
    let mut world = oversized(0).0.open(|options| options.tenon.spot_to_spot = false);
    world.run(HOUR);
    assert_eq!(world.churn(), [0; 3]);
}

#[test]
fn wandering_prices_are_not_chased() {
    const DAYS: usize = 7;
    let (mut replaced, mut node_days) = (0, 0);
    for_each_seed(3, |seed| {
        let mut world = Shop::on(seed, "spot", 5..=7).open(|options| options.price_wander = 0.1);
        world.run(3 * HOUR);
        let (settled, cost) = (world.removals().len(), world.cost());
        node_days += world.cluster().nodes().len() * DAYS;
        world.run(DAYS as i64 * 24 * HOUR);
        assert_ne!(world.cost(), cost);
        replaced += world.removals().len() - settled;
    });
    assert!(replaced * 100 <= node_days, "{replaced} nodes replaced in {node_days} node-days");
}

#[test]
fn a_lasting_rise_in_price_is_followed() {
    for_each_seed(4, |seed| {
        let mut world = oversized(seed).0.open(|_| {});
        world.run(HOUR);
        let labels = world.cluster().nodes().values().next().expect("a node").labels.clone();
        let own = OfferingId::of(&labels).expect("an offering");
        let offerings = Offerings {
            instance_type: Some(own.instance_type.clone()),
            zone: Some(own.zone.clone()),
            ..Offerings::default()
        };
        world.undergo(Incident::Price { offerings, price: NewPrice::Times(4.0) });
        world.run(12 * HOUR);
        let stays = world.cluster().nodes().values().any(|node| OfferingId::of(&node.labels).as_ref() == Some(&own));
        assert!(!stays, "{}", world.story());
    });
}

#[test]
fn an_interrupted_node_is_drained_in_time_and_its_pods_come_back() {
    for_each_seed(8, |seed| {
        let mut shop = Shop::on(seed, "spot", 6..=10);
        let mut world = shop.open(|_| {});
        world.run(HOUR);
        world.undergo(Incident::Interruption(Victims::Spot(Offerings::default(), 1)));
        shop.run_with_crashes(&mut world, MINUTE, 20..=60);
        world.run(3 * MINUTE);
        let summary = world.summary();
        assert_eq!((summary.interruptions, summary.missing_at_end), (1, 0), "{}", world.story());
        // A budget lets one pod go at a time, which may take longer than the notice.
        assert!(summary.pods_lost_with_node == 0 || !shop.cluster.pdbs.is_empty(), "{}", world.story());
    });
}

/// Scales up in a stock-out of spot, and expects nodes with this label then, and none some hours after it.
fn falls_back_and_returns(mut shop: Shop, (key, value): (&str, &str)) {
    let size = shop.rng.random_range(1000..=3000);
    shop.add_worker(size);
    let mut world = shop.open(|_| {});
    assert_eq!(nodes_with(&world, key, value), 0);
    let (length, replicas) = (shop.rng.random_range(20 * MINUTE..=2 * HOUR), shop.rng.random_range(6..=12));
    let offerings = Offerings { capacity_type: Some("spot".into()), ..Offerings::default() };
    world.undergo(Incident::StockOut { offerings, length: seconds(length) });
    world.scale("worker", replicas);
    world.run(4 * MINUTE);
    world.assert_settled(replicas as usize);
    assert!(nodes_with(&world, key, value) > 0);
    shop.run_with_crashes(&mut world, length - 4 * MINUTE - 1, 10 * MINUTE..=HOUR);
    // Merging the stand-ins once may pay.
    assert!(world.restarts() <= u64::from(replicas) / 2, "it churns in the stock-out: {}", world.story());
    world.run(3 * HOUR);
    assert_eq!(nodes_with(&world, key, value), 0, "{}", world.story());
    world.assert_settled(replicas as usize);
}

#[test]
fn a_stock_out_falls_back_to_on_demand_and_returns() {
    for_each_seed(8, |seed| {
        falls_back_and_returns(Shop::empty(seed, &["spot", "on-demand"]), (keys::CAPACITY_TYPE, "on-demand"));
    });
}

#[test]
fn a_stock_out_falls_back_to_a_lighter_pool_and_returns() {
    for_each_seed(8, |seed| {
        let mut shop = Shop::empty(seed, &["on-demand"]);
        pool("heavy").require(keys::CAPACITY_TYPE, &["spot"]).with(|pool| pool.weight = 10).add_to(&mut shop.cluster);
        falls_back_and_returns(shop, (keys::NODE_POOL, "default"));
    });
}
