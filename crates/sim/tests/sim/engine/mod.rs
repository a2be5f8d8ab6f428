//! The simulated world itself.

mod cloud;
mod measures;
mod starts;
mod workloads;

use tenon_fixtures::{Fixture, catalog, cluster, node, pool};
use tenon_model::{BudgetSize, Cluster};
use tenon_sim::Options;

use crate::world::World;

/// The large nodes `a`, `b` and `c`, each in the zone of its name, in a pool that Tenon may not shrink.
fn three_nodes(objects: impl Fixture) -> Cluster {
    let nodes = ["a", "b", "c"].map(|zone| node(zone, &catalog().types["large"]).zone(zone));
    cluster![pool("default").budget(BudgetSize::Nodes(0)), nodes.to_vec(), objects]
}

fn world_with(objects: impl Fixture, set_up: impl FnOnce(&mut Options)) -> World {
    World::new(three_nodes(objects), catalog(), set_up)
}
