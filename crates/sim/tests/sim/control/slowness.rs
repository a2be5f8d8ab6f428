//! Slow boots, starts and stops are waited for.

use tenon_control::Action;
use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool, volume};
use tenon_model::{Cluster, SettingsPatch};

use super::{full_cluster, with_pool};
use crate::world::{HOUR, MINUTE, World, policy, seconds};

/// A launch that is not used at once may be removed at once.
fn oversized(pods: impl Fixture) -> Cluster {
    let no_lifetime = policy(SettingsPatch { min_node_lifetime: Some(seconds(0)), ..Default::default() });
    cluster![pool("default"), no_lifetime, node("n", &catalog().types["large"]), pods]
}

#[track_caller]
fn assert_calm(world: &World, launches: usize) {
    let warnings = world.notices().into_iter().filter(|notice| notice.warning).count();
    assert_eq!((world.launches().len(), warnings), (launches, 0), "{}", world.story());
}

#[test]
fn a_node_that_boots_slowly_is_launched_once() {
    for minutes in [11, 25] {
        let cluster = oversized(pod("web-0").on("n"));
        let mut world = World::eager_with(cluster, |options| options.delays.node_boot = seconds(minutes * MINUTE));
        world.run(2 * HOUR);
        assert_calm(&world, 1);
        assert!(!world.has_node("n"));
    }
}

#[test]
fn pods_that_start_slowly_stall_no_drift() {
    for (minutes, hours) in [(6, 1), (18, 2), (40, 4)] {
        let only_small = tenon_model::Requirement::equals(tenon_model::keys::INSTANCE_TYPE, "small");
        let cluster = with_pool(full_cluster(6, 2), |pool| pool.requirements.push(only_small.into()));
        let mut world = World::eager_with(cluster, |options| options.delays.pod_start = seconds(minutes * MINUTE));
        world.drift();
        world.run(hours * HOUR);
        world.assert_settled(6);
        assert_eq!((world.evictions().len(), world.said("SlowStart").len()), (6, 1), "{}", world.story());
        if minutes < 20 {
            assert_calm(&world, 6);
        }
    }
}

#[test]
fn room_is_kept_for_a_pod_that_stops_slowly() {
    for (minutes, restarts) in [(8, false), (20, false), (20, true)] {
        let db = pod("db").owned_by("StatefulSet").with(|pod| pod.termination_grace = Some(seconds(30 * MINUTE)));
        let cluster = oversized(db.on("n").replicas(2));
        let mut world = World::eager_with(cluster, |options| options.delays.pod_stop = seconds(minutes * MINUTE));
        world.run(3 * MINUTE);
        if restarts {
            world.restart();
        }
        world.run(2 * HOUR);
        world.assert_settled(2);
        assert_calm(&world, 1);
        assert!(world.removals()[0].0 > seconds(2 * minutes * MINUTE), "{}", world.story());
        assert_eq!(world.summary().outage_seconds, 0);
    }
}

#[test]
fn room_is_kept_for_a_job_that_backs_off() {
    let mut world = World::eager(oversized(pod("work").job().safe_to_evict(true).on("n").replicas(7)));
    world.run(HOUR);
    world.assert_settled(7);
    assert_calm(&world, 1);
    assert!(world.removals()[0].0 > seconds(10 * MINUTE), "{}", world.story());
    assert_eq!(world.summary().job_pods_cut_short, 7);
}

#[test]
fn a_deleted_node_stays_for_its_pods_whole_grace_period_and_no_longer() {
    for (grace, gone_after) in [(30, 20), (10, 10)] {
        let slow = pod("db-0").claim("data").with(|pod| pod.termination_grace = Some(seconds(grace * MINUTE)));
        let mut cluster = oversized(slow.on("n"));
        volume("data", "a").add_to(&mut cluster);
        let mut world = World::eager_with(cluster, |options| options.delays.pod_stop = seconds(20 * MINUTE));
        let now = Some(world.now());
        world.change_node("n", |node| node.deleted_at = now);
        world.run(gone_after * MINUTE - 1);
        assert_eq!(world.count(|action| matches!(action, Action::Terminate(_))), 0);
        world.run(20);
        assert!(!world.has_node("n"));
    }
}

#[test]
fn a_pool_at_its_limit_replaces_its_nodes() {
    let cluster = with_pool(full_cluster(3, 3), |pool| pool.limits.extend([("cpu".into(), 6_100)]));
    let mut world = World::eager(cluster);
    world.drift();
    world.run(HOUR);
    world.assert_settled(3);
    assert_eq!(world.removals().len(), 3, "{}", world.story());
    assert_calm(&world, 3);
}
