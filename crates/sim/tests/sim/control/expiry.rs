use tenon_control::Action;
use tenon_fixtures::{Fixture, NOW, key, pdb, pod, volume};
use tenon_model::{Cluster, Kind, Object, Protection, VolumeAttachment};

use super::{full_cluster, with_claims, with_pool};
use crate::world::{HOUR, World, seconds};

/// The fixtures' nodes are a day old, so these expire after ten more hours.
const LIFE: i64 = 34 * HOUR;

fn expiring(cluster: Cluster) -> Cluster {
    with_claims(cluster, |claim| claim.expire_after = Some(seconds(LIFE)))
}

#[test]
fn three_nodes_under_one_budget_expire_together_and_their_pods_move_one_at_a_time() {
    let mut cluster = full_cluster(3, 3);
    pdb("web", 1).add_to(&mut cluster);
    let mut world = World::eager(expiring(cluster));
    world.run(4 * HOUR);
    assert_eq!(world.churn(), [0; 3]);
    world.run(6 * HOUR - 60);
    world.assert_settled(3);
    let evictions = world.evictions_of("web");
    assert_eq!((evictions.len(), world.removals().len()), (3, 3));
    assert!(evictions.windows(2).all(|pair| pair[1] - pair[0] >= seconds(5)), "{evictions:?}");
    assert!(world.said("Provisioning").is_empty() && world.said("Expired").is_empty(), "{}", world.story());
}

#[test]
fn the_deadline_holds_against_a_closed_budget() {
    let mut cluster = full_cluster(3, 0);
    pdb("web", 1).add_to(&mut cluster);
    let mut world = World::eager(expiring(cluster));
    world.run(10 * HOUR - 1);
    assert_eq!(world.churn(), [0; 3]);
    world.run(600);
    world.assert_settled(3);
    assert_eq!((world.said("Expired").len(), world.removals().len(), world.evictions().len()), (3, 3, 3));
}

#[test]
fn new_claims_take_their_pools_lifetimes() {
    let mut world =
        World::eager(with_pool(full_cluster(0, 1), |pool| pool.lifetimes.expire_after = Some(seconds(6 * HOUR))));
    world.apply(pod("web").cpu(1500).replicas(1));
    world.run(24 * HOUR);
    world.assert_settled(1);
    assert_eq!((world.evictions().len(), world.said("Expired").len()), (4, 0));
}

#[test]
fn a_grace_period_ends_protected_pods_and_the_wait_for_volumes() {
    let mut cluster = full_cluster(1, 1);
    let slow = pod("batch-0").cpu(50).do_not_disrupt().with(|pod| pod.termination_grace = Some(seconds(120)));
    slow.on("n0").add_to(&mut cluster);
    pdb("web", 0).add_to(&mut cluster);
    volume("data", "a").add_to(&mut cluster);
    let stuck = VolumeAttachment { name: "stuck".into(), node: "n0".into(), volume: Some("data".into()) };
    cluster.apply(Object::VolumeAttachment(stuck));
    let mut world = World::eager(with_claims(cluster, |claim| claim.termination_grace_period = Some(seconds(600))));
    world.change_claim("n0-claim", |claim| claim.deleted_at = Some(NOW));
    world.run(200);
    world.restart();
    world.run(395);
    assert_eq!(world.cluster().claims()["n0-claim"].deadline(), Some(NOW + seconds(600)));
    let deletions = world.actions().into_iter().filter_map(|(at, action)| match action {
        Action::DeletePod(pod, grace) => Some((pod.key, at.duration_since(NOW).as_secs(), grace.as_secs())),
        _ => None,
    });
    assert_eq!(deletions.collect::<Vec<_>>(), [(key("batch-0"), 480, 120), (key("web-0"), 570, 30)]);
    world.run(120);
    world.assert_settled(2);
    assert!(!world.cluster().nodes().contains_key("n0"));
}

#[test]
fn a_timed_protection_holds_a_node_until_it_is_over() {
    let mut world = World::eager(super::consolidation::oversized_cluster());
    let protection = Protection::DoNotDisruptFor(seconds(2 * HOUR));
    world.change_pod(&key("a-0"), |pod| (pod.protection, pod.started_at) = (protection, Some(NOW)));
    world.run(3 * HOUR);
    let [moved] = world.evictions_of("a")[..] else { panic!("{}", world.story()) };
    assert!((seconds(2 * HOUR)..seconds(2 * HOUR + 300)).contains(&moved));
    let subject = Some((Kind::Pod, key("a-0")));
    let said = |reason| world.said(reason).iter().filter(|notice| notice.subject == subject).count();
    assert_eq!(["DoNotDisruptUntil", "DoNotDisruptGracePeriodElapsed"].map(said), [1, 1], "{}", world.story());
}

#[test]
fn a_protection_that_is_invalid_is_reported_once_and_one_that_is_lifted_never_ends() {
    let mut world = World::eager(full_cluster(2, 1));
    let names: Vec<_> = world.cluster().pods().filter(|pod| pod.needs_home()).map(|pod| pod.key.clone()).collect();
    let timed = Protection::DoNotDisruptFor(seconds(HOUR));
    for (name, protection) in names.iter().zip([Protection::Invalid, timed]) {
        world.change_pod(name, |pod| (pod.protection, pod.started_at) = (protection, Some(NOW)));
    }
    world.run(60);
    world.change_pod(&names[0], |pod| pod.ready = false);
    world.change_pod(&names[1], |pod| pod.protection = Protection::None);
    world.run(2 * HOUR);
    let reasons = ["InvalidDoNotDisruptAnnotation", "DoNotDisruptUntil", "DoNotDisruptGracePeriodElapsed"];
    assert_eq!(reasons.map(|reason| world.said(reason).len()), [1, 1, 0], "{}", world.story());
}
