use tenon_control::{Action, Outcome, Steering};
use tenon_fixtures::{catalog, cluster, node, pod, pool};

use super::sparse_cluster;
use crate::world::World;

fn landed_as_planned(world: &World) -> bool {
    let moved = world.evictions().len();
    world.said("Removed").last().is_some_and(|notice| notice.message.contains(&format!("{moved} of {moved} landed")))
}

#[test]
fn pods_land_as_planned_in_both_modes() {
    for steering in [Steering::Affinity, Steering::Nominate] {
        let mut world = World::steered(sparse_cluster(3), steering);
        // Nomination does not depend on kube-scheduler's sample.
        world.faults_mut().overlooks_every = if steering == Steering::Nominate { 1 } else { 0 };
        world.run(600);
        world.assert_settled(36);
        assert!(landed_as_planned(&world), "{:#?}", world.notices());
    }
}

#[test]
fn misses_are_repaired() {
    let mut world = World::eager(sparse_cluster(3));
    world.faults_mut().overlooks_every = 2;
    world.run(900);
    world.assert_settled(36);
    assert!(!landed_as_planned(&world));
    assert!(world.cost() < 1.2 && world.evictions().len() <= 30, "{:#?}", world.notices());
}

#[test]
fn a_gate_is_lifted_though_the_nomination_fails() {
    let mut world = World::steered(sparse_cluster(3), Steering::Nominate);
    world.intercept(|action| matches!(action, Action::Nominate(..)).then(|| Outcome::Refused("no".to_owned())));
    world.run(600);
    world.assert_settled(36);
    assert!(world.cost() < 1.09);
}

#[test]
fn an_unreachable_webhook_is_reported_and_plans_are_unsteered() {
    let mut world = World::eager(sparse_cluster(3));
    world.faults_mut().webhook_is_unreachable = true;
    world.run(1800);
    world.assert_settled(36);
    assert_eq!(world.said("SteeringOff").len(), 1);
    assert_eq!(world.count(|action| matches!(action, Action::Plan { request, .. } if request.steering)), 0);
    assert!(world.cost() < 1.5, "{}", world.cost());
}

#[test]
fn system_pods_are_never_steered() {
    let (large, dns) = (&catalog().types["large"], pod("kube-system/dns-0").on("n"));
    let own = pod("tenon/tenon").cpu(7000).replicas(2);
    let mut world = World::steered(cluster![pool("default"), node("n", large), dns], Steering::Nominate);
    world.run(120);
    world.apply(own);
    world.run(120);
    world.assert_settled(3);
    assert_eq!(world.evictions().len(), 1);
    assert_eq!(world.count(|action| matches!(action, Action::LiftGate(_) | Action::Tolerate(..))), 0);
}
