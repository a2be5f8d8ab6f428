//! What `plan` promises, the loop reaches.

use tenon_fixtures::{Scenario, Size, for_each_seed, random_scenario, random_scenario_with_duties};
use tenon_model::{Catalog, Money, Plan, Request, Settings};
use tenon_sim::Incident;

use super::Shop;
use crate::world::{HOUR, MINUTE, World};

fn plan(world: &World, catalog: &Catalog) -> Plan {
    tenon_planner::plan(world.cluster(), &catalog.in_force(world.cluster()), &Request::new(world.now()))
}

/// Plans once the pending pods have their nodes, and then lets the loop go. That makes plans of its own, so it may pay
/// a little more for fewer restarts, or the reverse. Returns how many restarts the plan and the loop made.
fn follow_plan(mut world: World, catalog: &Catalog) -> [usize; 2] {
    world.undergo(Incident::Pause(true));
    world.run(HOUR / 2 - 6 * MINUTE);
    // A plan takes demand to be steady, so the pools forget the pods that expiry has driven from one to another.
    for pool in world.cluster().pools.keys().cloned().collect::<Vec<_>>() {
        world.undergo(Incident::StoreState(pool, Box::default()));
    }
    world.restart();
    world.run(6 * MINUTE);
    let (promised, before) = (plan(&world, catalog), world.restarts());
    let expired = world.said("Expired").len();
    world.undergo(Incident::Pause(false));
    world.run(3 * HOUR);
    let (left, restarts) = (plan(&world, catalog), (world.restarts() - before) as usize);
    let retired = promised.steps.iter().filter(|step| step.retirement.is_some()).flat_map(|step| &step.drain);
    assert_eq!(retired.map(|drain| &drain.node).find(|node| world.has_node(node)), None, "{}", world.story());
    // No plan foresees that a node expires where it cannot be replaced, or that a move lets a pending pod in.
    let has_expired = world.said("Expired").len() > expired;
    let [pending, hopeless] = [&left, &promised].map(|plan| plan.unschedulable.len());
    assert!(pending <= hopeless || has_expired, "{:#?}{}", left.unschedulable, world.story());
    let settings = Settings::default();
    let spared = settings.hourly(settings.eviction_cost).times(promised.evictions().saturating_sub(restarts) as f64);
    let allowed: Money = promised.cost.after.times(1.0 + settings.min_saving) + spared;
    // A plan counts on the nodes that are being deleted to go, whatever holds their pods.
    let bill = left.cost.before - left.leaving.iter().map(|node| node.price.hourly).sum();
    let (reached, after) = (bill.dollars(), promised.cost.after.dollars());
    assert!(bill <= allowed || pending < hopeless, "${reached}/h, not ${after}/h: {}", world.story());
    [promised.evictions(), restarts]
}

#[track_caller]
fn assert_about_as_many_restarts(runs: &[[usize; 2]]) {
    let [planned, made] = [0, 1].map(|at| runs.iter().map(|run| run[at]).sum::<usize>());
    assert!(planned > 0 && made <= planned + planned / 5, "{made} restarts, not {planned}");
}

#[test]
fn the_loop_shrinks_a_fleet_as_planned() {
    let mut runs = Vec::new();
    for_each_seed(12, |seed| {
        let shop = Shop::new(seed);
        runs.push(follow_plan(shop.open(|_| {}), &shop.catalog));
    });
    assert_about_as_many_restarts(&runs);
}

#[test]
fn the_loop_reaches_the_plan_of_a_cluster_with_every_kind_of_constraint() {
    let mut runs = Vec::new();
    for_each_seed(40, |seed| {
        let roll = if seed % 2 == 0 { random_scenario } else { random_scenario_with_duties };
        let Scenario { cluster, catalog } = roll(seed, Size::SMALL);
        runs.push(follow_plan(World::new(cluster, catalog.clone(), |options| options.seed = seed), &catalog));
    });
    assert_about_as_many_restarts(&runs);
}
