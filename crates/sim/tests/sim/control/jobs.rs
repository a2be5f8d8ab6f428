//! Work that cannot resume is left to finish.

use tenon_control::Action;
use tenon_fixtures::{Fixture, catalog, cluster, key, node, pod, pool};
use tenon_model::{Cluster, Effect, Kind, SettingsPatch, keys};
use tenon_sim::{Incident, Job};

use super::{full_cluster, sparse_cluster, with_pool};
use crate::world::{HOUR, MINUTE, World, policy, seconds};

fn pins(world: &World, node: &str) -> Vec<Effect> {
    let taints = world.cluster().nodes()[node].taints.iter();
    taints.filter(|taint| *taint.key == *keys::PINNED).map(|taint| taint.effect).collect()
}

fn submit(world: &mut World, minutes: i64) {
    let job = Job { template: pod("work").cpu(500).build(), pods: 1, runs_for: seconds(minutes * MINUTE) };
    world.undergo(Incident::Job(Box::new(job)));
}

/// The only node is far too large for its Job.
fn held_by_a_job() -> Cluster {
    cluster![pool("default"), node("n", &catalog().types["large"]), pod("train-0").job().cpu(500).on("n")]
}

#[test]
fn a_node_goes_as_soon_as_its_work_ends() {
    let mut cluster = held_by_a_job();
    pod("web").on("n").replicas(2).add_to(&mut cluster);
    let mut world = World::eager(cluster);
    world.run(HOUR + 5 * MINUTE);
    assert_eq!((world.churn(), pins(&world, "n")), ([0; 3], vec![Effect::PreferNoSchedule]));
    world.remove(Kind::Pod, key("train-0"));
    world.run(90);
    assert!(!world.has_node("n"), "{}", world.story());
}

#[test]
fn one_job_after_another_does_not_hold_a_node_for_ever() {
    let mut world = World::eager(held_by_a_job());
    for round in 0..9 {
        world.run(10 * MINUTE);
        assert!(world.cluster().unbound_pods().next().is_none(), "{}", world.story());
        submit(&mut world, 15);
        if round == 0 {
            world.run(10);
            world.remove(Kind::Pod, key("train-0"));
        }
    }
    assert_eq!((world.has_node("n"), world.churn()), (false, [0, 1, 1]), "{}", world.story());
    assert_eq!(world.summary().job_pods_cut_short, 0);
}

#[test]
fn a_closed_node_opens_for_a_pod_or_a_daemon_that_has_no_other() {
    for is_daemon in [false, true] {
        let mut world = World::eager(held_by_a_job());
        world.run(30 * MINUTE);
        submit(&mut world, 60);
        world.run(MINUTE);
        assert_eq!(pins(&world, "n").len(), 2, "{}", world.story());
        if is_daemon {
            world.apply(pod("agent").daemon_set());
        } else {
            world.apply(pod("web-0").select(keys::HOSTNAME, "n"));
        }
        world.run(45);
        world.assert_settled(3);
    }
}

#[test]
fn a_job_that_lands_on_a_node_at_any_moment_of_its_step_finishes() {
    let is_deleted = |world: &World| world.count(|action| matches!(action, Action::DeleteClaim(_))) > 0;
    let moments: [&dyn Fn(&World) -> bool; 3] =
        [&|world| !world.disrupted().is_empty(), &|world| !world.evictions().is_empty(), &is_deleted];
    for moment in moments {
        let mut world = World::eager(sparse_cluster(1));
        world.run_until(moment);
        let source = world.disrupted()[0].name.clone();
        world.apply(pod("train-0").job().on(&source));
        world.run(HOUR);
        assert!(world.has_node(&source) && world.summary().job_pods_cut_short == 0, "{}", world.story());
        world.remove(Kind::Pod, key("train-0"));
        world.run(HOUR);
        world.assert_settled(36);
        assert!(world.cost() < 1.3);
    }
}

#[test]
fn drift_waits_for_a_job_up_to_the_setting() {
    for (setting, hours) in [(None, 24), (Some(seconds(2 * HOUR)), 2)] {
        let mut cluster = with_pool(full_cluster(1, 1), |pool| pool.consolidate_after = None);
        pod("train-0").job().cpu(50).on("n0").add_to(&mut cluster);
        cluster.apply(policy(SettingsPatch { job_drift_timeout: setting, ..Default::default() }));
        let mut world = World::eager(cluster);
        world.drift();
        world.run(hours * HOUR - MINUTE);
        assert_eq!((world.churn(), pins(&world, "n0")), ([0; 3], vec![Effect::PreferNoSchedule]), "{}", world.story());
        world.run(5 * MINUTE);
        world.assert_settled(2);
        assert_eq!((world.has_node("n0"), world.summary().job_pods_cut_short), (false, 1));
    }
}

#[test]
fn a_deleted_node_waits_for_neither_a_job_nor_safe_to_evict() {
    let mut cluster = held_by_a_job();
    pod("worker-0").safe_to_evict(false).on("n").add_to(&mut cluster);
    let mut world = World::eager(cluster);
    let now = Some(world.now());
    world.change_node("n", |node| node.deleted_at = now);
    world.run(15);
    assert_eq!((world.has_node("n"), world.evictions().len()), (false, 2));
}
