//! Changing demand: what a pool learns, and the moves that cost nothing.

use rand::RngExt;
use tenon_control::Action;
use tenon_fixtures::{Fixture, for_each_seed, pod};
use tenon_model::{Money, SettingsPatch, keys};
use tenon_sim::{Incident, Job};

use super::Shop;
use crate::world::{HOUR, MINUTE, World, policy, seconds};

/// A shop with no node yet, whose workers each need a node of their own.
fn with_large_workers(seed: u64) -> Shop {
    let mut shop = Shop::empty(seed, &["on-demand"]);
    let size = shop.rng.random_range(5000..=7500);
    shop.add_worker(size);
    shop
}

/// Scales `worker` to a random size every few minutes.
fn swing(shop: &mut Shop, world: &mut World, length: i64) {
    let end = world.elapsed() + seconds(length);
    while world.elapsed() < end {
        world.scale("worker", shop.rng.random_range(1..=20));
        world.run(shop.rng.random_range(3 * MINUTE..=25 * MINUTE));
    }
}

#[test]
fn gaps_that_are_cheaper_to_sit_out_are_learned_and_kept_across_restarts() {
    for_each_seed(6, |seed| {
        let mut shop = with_large_workers(seed);
        shop.cluster.apply(policy(SettingsPatch { launch_cost: Some(Money::from_dollars(0.5)), ..Default::default() }));
        let (mut world, peak) = (shop.open(|_| {}), shop.rng.random_range(3..=6));
        let launches = [(); 5].map(|()| {
            let before = world.launches().len();
            for replicas in [peak, 1] {
                world.scale("worker", replicas);
                let length = shop.rng.random_range(12 * MINUTE..=14 * MINUTE);
                shop.run_with_crashes(&mut world, length, 4 * MINUTE..=8 * MINUTE);
            }
            world.launches().len() - before
        });
        assert!(launches[1] > 0 && launches[2..] == [0; 3], "{launches:?}: {}", world.story());
        world.run(HOUR);
        assert_eq!(world.cluster().nodes().len(), 1, "{}", world.story());
    });
}

#[test]
fn a_window_is_learned_from_gaps_in_which_no_node_went() {
    let mut shop = with_large_workers(1);
    let dear = SettingsPatch { launch_cost: Some(Money::from_dollars(0.5)), ..Default::default() };
    shop.cluster.apply(policy(SettingsPatch { min_node_lifetime: Some(seconds(HOUR)), ..dear }));
    let mut world = shop.open(|_| {});
    for replicas in [4, 1].repeat(8) {
        world.scale("worker", replicas);
        world.run(shop.rng.random_range(12 * MINUTE..=14 * MINUTE));
    }
    assert_eq!((world.launches().len(), world.removals().len()), (4, 0), "{}", world.story());
    assert!(world.said("Learned").iter().any(|it| it.message.contains("of the last 16m")), "{}", world.story());
}

#[test]
fn a_dearer_restart_never_gives_more_restarts() {
    let mut totals = [0; 3];
    for_each_seed(5, |seed| {
        let restarts = [0.002, 0.05, 1.25].map(|dollars| {
            let mut shop = Shop::small(seed);
            shop.add_worker(700);
            let mut world = shop.open(|it| it.tenon.overrides.eviction_cost = Some(Money::from_dollars(dollars)));
            swing(&mut shop, &mut world, 3 * HOUR);
            world.restarts()
        });
        assert!(restarts.is_sorted_by(|cheap, dear| cheap >= dear), "{restarts:?}");
        totals.iter_mut().zip(restarts).for_each(|(total, restarts)| *total += restarts);
    });
    assert!(totals[0] > totals[2], "{totals:?}");
}

#[test]
fn after_any_swings_a_lasting_surplus_goes_and_the_fleet_comes_to_rest() {
    for_each_seed(5, |seed| {
        let mut shop = Shop::small(seed);
        shop.add_worker(700);
        let (mut calm, mut world) = (shop.open(|_| {}), shop.open(|_| {}));
        swing(&mut shop, &mut world, 3 * HOUR);
        world.scale("worker", 1);
        [&mut calm, &mut world].into_iter().for_each(|world| world.run(27 * HOUR));
        // One small node is a large part of such a bill.
        assert!(world.cost() <= calm.cost() + 0.2, "${} for ${}: {}", world.cost(), calm.cost(), world.story());
        let churn = (world.churn(), world.actions().len());
        world.run(24 * HOUR);
        let is_write = |(_, action): &&(_, Action)| !matches!(action, Action::ListInstances);
        // The one write is the ledger's, at midnight.
        assert_eq!((world.churn(), world.actions()[churn.1..].iter().filter(is_write).count()), (churn.0, 1));
        assert!(world.cluster().pods().all(|pod| pod.shedding_rank.is_none()));
        assert!(world.cluster().nodes().values().flat_map(|it| &it.taints).all(|it| *it.key != *keys::SURPLUS));
    });
}

#[test]
fn a_large_surplus_goes_although_demand_keeps_swinging() {
    for_each_seed(4, |seed| {
        let mut shop = Shop::new(seed);
        shop.add_worker(100);
        let mut world = shop.open(|_| {});
        let before = world.cost();
        swing(&mut shop, &mut world, 2 * HOUR);
        assert!(world.cost() < 0.75 * before, "${} of ${before}: {}", world.cost(), world.story());
    });
}

#[test]
fn scale_ins_empty_the_nodes_that_the_scale_outs_launched() {
    for_each_seed(6, |seed| {
        let mut shop = Shop::empty(seed, &["on-demand"]);
        pod("worker").cpu(900).deployed().replicas(16).add_to(&mut shop.cluster);
        let mut world = shop.open(|_| {});
        world.run(15 * MINUTE);
        let (nodes, steps) = (world.node_names(), [(); 3].map(|()| shop.rng.random_range(2..=4) * 8));
        for step in 1..=3 {
            world.scale("worker", 16 + steps[..step].iter().sum::<u32>());
            world.run(20 * MINUTE);
        }
        let writes = world.count(|action| matches!(action, Action::Rank(..)));
        assert!(writes <= world.pods_of("worker").len(), "{writes} writes");
        world.scale("worker", 16);
        world.run(HOUR);
        assert_eq!((world.node_names(), world.restarts()), (nodes, 0), "{}", world.story());
    });
}

#[test]
fn pods_that_trickle_in_share_their_launches() {
    let mut shop = Shop::empty(1, &["on-demand"]);
    shop.add_worker(1900);
    let mut world = shop.open(|_| {});
    world.run(10 * MINUTE);
    let before = world.launches().len();
    for replicas in 2..=25 {
        world.scale("worker", replicas);
        world.run(2 * MINUTE);
    }
    assert!(world.launches().len() - before <= 12 && world.restarts() == 0, "{}", world.story());
}

#[test]
fn room_is_ready_for_jobs_that_come_on_the_clock() {
    let mut shop = Shop::empty(1, &["on-demand"]);
    shop.add_worker(100);
    let mut world = shop.open(|_| {});
    let waited = [(); 7].map(|()| {
        let job = Job { template: pod("batch").cpu(500).build(), pods: 30, runs_for: seconds(5 * MINUTE) };
        world.undergo(Incident::Job(Box::new(job)));
        world.run(15);
        let is_waiting = world.cluster().unbound_pods().next().is_some();
        world.run(2 * HOUR - 15 - 10 * MINUTE);
        assert_eq!(world.cluster().nodes().len(), 1, "the room is not held meanwhile: {}", world.story());
        world.run(10 * MINUTE);
        is_waiting
    });
    assert!(waited[..3] == [true; 3] && waited[5..] == [false; 2], "{waited:?}: {}", world.story());
}

#[test]
fn a_node_whose_pods_are_rolled_out_often_is_emptied_by_the_next_rollout() {
    let evictions = |rollouts_before: usize| {
        let mut shop = Shop::empty(1, &["on-demand"]);
        ["a", "b"].into_iter().for_each(|name| shop.template(name).cpu(300).replicas(20).add_to(&mut shop.cluster));
        for index in 0..4 {
            tenon_fixtures::node(&format!("n{index}"), &shop.catalog.types["m8"]).add_to(&mut shop.cluster);
        }
        shop.cluster.apply(policy(SettingsPatch { mode: Some(tenon_model::Mode::Observe), ..Default::default() }));
        let mut world = shop.open(|_| {});
        let roll_out = |world: &mut World| {
            world.undergo(Incident::Rollout { deployment: None, cpu: 1.0, memory: 1.0 });
            world.run(30 * MINUTE);
        };
        (0..rollouts_before).for_each(|_| roll_out(&mut world));
        world.apply(policy(SettingsPatch::default()));
        world.run(5 * MINUTE);
        (0..3).for_each(|_| roll_out(&mut world));
        assert!(world.cost() < 3.5 * 8.0 * 0.096, "{}", world.story());
        world.evictions().len()
    };
    // A pod that the rollout leaves alone on a node is still worth evicting.
    let (unforeseen, foreseen) = (evictions(1), evictions(3));
    assert!(foreseen <= 1 && unforeseen >= 5, "{foreseen} and {unforeseen} evictions");
}
