use tenon_control::{Action, Outcome};
use tenon_fixtures::{catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Catalog, InstanceType, Money, keys};
use tenon_sim::{Incident, NewPrice, Offerings, Options, Record, RemovalCause, Victims};

use super::world_with;
use crate::world::{HOUR, World, seconds};

/// So many empty spot nodes at $0.10, which Tenon may not remove.
fn spot_fleet(count: usize, set_up: impl FnOnce(&mut Options)) -> World {
    let mut kind = InstanceType::clone(&catalog().types["small"]);
    kind.offerings.iter_mut().for_each(|offering| offering.capacity_type = "spot".into());
    let nodes: Vec<_> = (0..count).map(|index| node(&format!("n{index}"), &kind)).collect();
    World::new(cluster![pool("default").budget(BudgetSize::Nodes(0)), nodes], Catalog::from_iter([kind]), set_up)
}

#[test]
fn a_launch_takes_the_cheapest_offering_in_stock_and_boots_in_its_time() {
    let mut world =
        World::new(cluster![pool("default"), pod("web-0")], catalog(), |o| o.delays.node_boot = seconds(90));
    let offerings = Offerings { instance_type: Some("small".into()), ..Offerings::default() };
    world.undergo(Incident::StockOut { offerings, length: seconds(HOUR) });
    world.run(200);
    world.assert_settled(1);
    assert!(world.cluster().nodes().values().all(|node| node.labels.has(keys::INSTANCE_TYPE, "medium")));
    let wait = world.summary().seconds_to_all_ready.expect("a ready pod") as i64 - world.launches()[0].as_secs();
    assert!((95..=97).contains(&wait), "{wait}");
}

#[test]
fn an_instance_goes_two_minutes_after_its_notice_with_what_is_still_on_it() {
    let mut world = world_with(pod("web-0").on("a"), |_| {});
    world.intercept(|action| matches!(action, Action::Evict(_)).then(|| Outcome::Failed("timeout".to_owned())));
    world.undergo(Incident::Interruption(Victims::Node("a".into())));
    world.run(119);
    assert_eq!((world.said("SpotInterrupted").len(), world.summary().pods_lost_with_node), (1, 0));
    world.run(30);
    let summary = world.summary();
    assert_eq!(
        (summary.interruptions, summary.pods_lost_with_node, summary.pod_restarts, summary.nodes_removed),
        (1, 1, 1, 0)
    );
    let causes = world.pick(|_, record| if let Record::Removed { cause, .. } = record { Some(*cause) } else { None });
    assert_eq!(causes, [RemovalCause::Interrupted]);
    world.assert_settled(1);
}

#[test]
fn spot_nodes_are_interrupted_at_the_given_rate() {
    let mut world = spot_fleet(200, |options| options.interruptions_per_day = 0.5);
    world.run(24 * HOUR);
    // 200 × (1 − e^−0.5) is 79, give or take 7.
    let interruptions = world.summary().interruptions;
    assert!((60..=100).contains(&interruptions), "{interruptions}");
}

#[test]
fn running_nodes_are_billed_at_the_current_price() {
    let mut world = world_with(pod("web-0").on("a"), |_| {});
    let zone = |zone: &str| Offerings { zone: Some(zone.into()), ..Offerings::default() };
    for _ in 0..2 {
        world.undergo(Incident::Price { offerings: zone("a"), price: NewPrice::Times(2.0) });
    }
    world.undergo(Incident::Price { offerings: zone("b"), price: NewPrice::Hourly(Money::from_dollars(0.02)) });
    assert_eq!(world.cost(), 1.10);
}

#[test]
fn spot_prices_wander_over_their_band_and_no_further() {
    let mut world = spot_fleet(1, |options| options.price_wander = 0.1);
    let prices = [(); 200].map(|()| {
        world.run(HOUR);
        world.cost()
    });
    assert_eq!((prices.into_iter().reduce(f64::min), prices.into_iter().reduce(f64::max)), (Some(0.09), Some(0.11)));
}
