use tenon_control::{Action, Answer, Outcome};
use tenon_fixtures::{cluster, pod, pool};
use tenon_model::{Key, Kind};
use tenon_sim::Incident;

use super::full_cluster;
use crate::world::{HOUR, World, seconds};

fn one_pending_pod() -> World {
    World::eager(cluster![pool("default"), pod("web").cpu(1500).replicas(1)])
}

fn remove_claims(world: &mut World) {
    world.cluster().keys(Kind::Claim).into_iter().for_each(|key| world.remove(Kind::Claim, key));
}

#[test]
fn a_crash_between_the_launch_and_its_record_leaves_one_instance() {
    let mut world = one_pending_pod();
    world.run_until(|world| world.instances().len() == 1);
    world.undergo(Incident::Restart { loses_requests: true });
    assert!(world.cluster().claims().values().all(|claim| claim.provider_id.is_none()));
    world.run(HOUR);
    world.assert_settled(1);
    assert_eq!((world.launches().len(), world.count(|action| matches!(action, Action::Collect(_)))), (1, 0));
}

#[test]
fn a_claim_that_vanishes_at_any_point_of_its_start_leaves_no_phantom() {
    for lag in [0, 3] {
        for ticks in 0..6 {
            let cluster = cluster![pool("default"), pod("web").cpu(1500).replicas(1)];
            let mut world = World::lagging(cluster, seconds(lag));
            world.run_until(|world| !world.cluster().claims().is_empty());
            world.run_for(tenon_model::SignedDuration::from_millis(40 * ticks));
            remove_claims(&mut world);
            world.run(HOUR);
            world.assert_settled(1);
            assert_eq!(world.instances().len(), 1, "{lag} {ticks}: {}", world.story());
        }
    }
}

#[test]
fn the_node_of_an_orphaned_instance_is_drained_first() {
    let mut world = World::eager(full_cluster(1, 0));
    remove_claims(&mut world);
    world.run(HOUR);
    world.assert_settled(1);
    assert_eq!((world.evictions().len(), world.said("Collected").len()), (1, 1), "{}", world.story());
}

#[test]
fn nothing_is_collected_without_a_whole_listing() {
    let mut world = World::eager(full_cluster(1, 0));
    world.intercept(|action| matches!(action, Action::ListInstances).then(|| Outcome::Failed("throttled".to_owned())));
    world.remove(Kind::Claim, Key::new("", "n0-claim"));
    world.run(HOUR);
    assert_eq!((world.churn(), world.instances().len()), ([0; 3], 1));
}

#[test]
fn an_unlisted_instance_costs_its_claim_only_once_the_node_is_not_ready() {
    let mut world = World::eager(full_cluster(1, 0));
    world.intercept(|action| {
        matches!(action, Action::ListInstances).then(|| Outcome::Done(Answer::Instances(Vec::new())))
    });
    world.run(HOUR);
    assert_eq!(world.churn(), [0; 3]);
    world.intercept(|_| None);
    world.undergo(Incident::Crash("n0".into()));
    world.run(300);
    world.assert_settled(1);
    assert!(!world.cluster().nodes().contains_key("n0"));
}
