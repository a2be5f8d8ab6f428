//! What only a larger pool shows.

use tenon_control::{Action, Steering};
use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Cluster, keys};

use crate::world::{World, seconds};

/// Large nodes with one pod each, which needs a small node of its own.
fn oversized(nodes: usize, budget: BudgetSize) -> Cluster {
    let mut cluster = cluster![pool("default").budget(budget)];
    for name in (0..nodes).map(|index| format!("n{index}")) {
        node(&name, &catalog().types["large"]).add_to(&mut cluster);
        pod(&format!("web-{name}")).cpu(1900).select(keys::INSTANCE_TYPE, "small").on(&name).add_to(&mut cluster);
    }
    cluster
}

fn gated(world: &World) -> usize {
    world.count(|action| matches!(action, Action::LiftGate(_)))
}

#[test]
fn launches_do_not_widen_a_percentage() {
    // Slow drains keep the budget full while the next launches take the pool past 30 nodes.
    let mut world =
        World::new(oversized(30, BudgetSize::Percent(10)), catalog(), |options| options.delays.pod_stop = seconds(55));
    world.run(3600);
    world.assert_settled(30);
    assert_eq!((world.evictions().len(), world.most_disrupted()), (30, 3));
}

#[test]
fn pods_are_nominated_whether_or_not_kube_scheduler_samples() {
    for nodes in [4, 110] {
        let mut world = World::steered(oversized(nodes, BudgetSize::Nodes(2)), Steering::Auto);
        world.run_until(|world| world.evictions().len() >= 3);
        assert!(gated(&world) > 0);
    }
}
