//! The last ready replica stays up.

use tenon_control::{Action, Outcome, Steering};
use tenon_fixtures::{Fixture, PodBuilder, catalog, cluster, key, node, pdb, pod, pool};
use tenon_model::{Amount, Cluster, ConsolidationPolicy, SettingsPatch, Toleration, keys};
use tenon_sim::{Incident, Victims};

use super::with_claims;
use crate::referee::Harm;
use crate::world::{HOUR, MINUTE, World, policy, seconds};

/// The node `n`, which is far too large for these pods.
fn oversized(pods: impl Fixture) -> Cluster {
    cluster![pool("default"), node("n", &catalog().types["large"]), pods]
}

/// The same, where only drift moves them.
fn steady(pods: impl Fixture) -> Cluster {
    let steady = pool("default").with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty);
    cluster![steady, node("n", &catalog().types["large"]), pods]
}

fn deployed(name: &str, replicas: usize) -> Vec<PodBuilder> {
    pod(name).deployed().on("n").replicas(replicas)
}

fn pair_and_single() -> Vec<Vec<PodBuilder>> {
    vec![deployed("pair", 2), deployed("single", 1), pod("db").owned_by("StatefulSet").on("n").replicas(2)]
}

fn releases(world: &World) -> usize {
    world.count(|action| matches!(action, Action::Release(..)))
}

fn tolerant(pod: PodBuilder) -> PodBuilder {
    pod.shape(|shape| shape.placement.tolerations.push(Toleration::default()))
}

#[test]
fn no_workload_goes_down_for_a_saving_a_drift_or_an_expiry() {
    let expiring = with_claims(steady(pair_and_single()), |claim| claim.expire_after = Some(seconds(25 * HOUR)));
    for (cluster, drifts) in
        [(oversized(pair_and_single()), false), (steady(pair_and_single()), true), (expiring, false)]
    {
        let mut world = World::eager(cluster);
        if drifts {
            world.drift();
        }
        world.run(20 * MINUTE);
        world.assert_settled(5);
        assert_eq!((world.has_node("n"), world.summary().outage_seconds), (false, 0), "{}", world.story());
        assert_eq!((releases(&world), world.evictions().len()), (1, 5), "only the single replica starts first");
    }
}

#[test]
fn set_to_false_a_single_replica_restarts_with_a_gap_and_siblings_still_take_turns() {
    let mut cluster = oversized(pair_and_single());
    cluster.apply(policy(SettingsPatch { start_before_stop: Some(false), ..Default::default() }));
    let mut world = World::eager(cluster);
    world.run(10 * MINUTE);
    assert_eq!((world.has_node("n"), releases(&world), world.summary().outage_seconds), (false, 0, 5));
    assert!(matches!(&world.harms()[..], [(_, app, Harm::NoSurge)] if &**app == "single"), "{:?}", world.harms());
}

#[test]
fn siblings_in_two_pools_take_turns() {
    let mut cluster = Cluster::default();
    for name in ["east", "west"] {
        pool(name).add_to(&mut cluster);
        node(name, &catalog().types["large"]).label(keys::NODE_POOL, name).add_to(&mut cluster);
        pod(&format!("web-{name}")).select(keys::NODE_POOL, name).on(name).add_to(&mut cluster);
    }
    let mut world = World::eager(cluster);
    world.run(10 * MINUTE);
    assert_eq!((world.removals().len(), world.most_disrupted(), world.summary().outage_seconds), (2, 1, 0));
}

#[test]
fn many_siblings_move_in_two_halves() {
    let mut world = World::eager(oversized(deployed("web", 12)));
    world.run(10 * MINUTE);
    let evictions = world.evictions_of("web");
    assert_eq!((evictions.len(), evictions[0]), (12, evictions[5]));
    assert!((seconds(5)..seconds(15)).contains(&(evictions[11] - evictions[0])), "{evictions:?}");
    assert_eq!(world.summary().series.iter().map(|point| point.missing).max(), Some(6));
}

#[test]
fn a_sibling_that_never_becomes_ready_is_waited_for_only_while_it_may_be_starting() {
    for (age, wait) in [(HOUR, 0), (0, 20 * MINUTE)] {
        let mut cluster = steady(pod("db-0").owned_by("StatefulSet").on("n"));
        node("other", &catalog().types["small"]).label(keys::NODE_POOL, "none").add_to(&mut cluster);
        let born = Some(tenon_fixtures::NOW - seconds(age));
        let broken = pod("db-1").owned_by("StatefulSet").cpu(2000).on("other");
        broken.with(|pod| (pod.ready, pod.started_at) = (false, born)).add_to(&mut cluster);
        let mut world = World::eager(cluster);
        world.drift();
        world.run(HOUR);
        let [evicted] = world.evictions_of("db")[..] else { panic!("{}", world.story()) };
        assert!((seconds(wait)..seconds(wait + 2 * MINUTE)).contains(&evicted), "{evicted:#}");
        assert!(world.said("StepUndone").is_empty() && world.launches().len() == 1, "{}", world.story());
    }
}

#[test]
fn the_only_replica_is_left_to_finish_its_start() {
    // It has been pending for an hour, which says nothing of how its start goes.
    let starting = pod("model").deployed().with(|pod| pod.unschedulable = false);
    let mut world =
        World::eager_with(oversized(starting.replicas(1)), |options| options.delays.pod_start = seconds(240));
    world.run(15 * MINUTE);
    assert_eq!((world.has_node("n"), world.summary().outage_seconds), (false, 240), "{}", world.story());
}

#[test]
fn siblings_leave_a_deleted_or_interrupted_node_in_turn() {
    for is_interrupted in [false, true] {
        let mut world = World::eager(steady(deployed("web", 3)));
        let now = Some(world.now());
        if is_interrupted {
            world.undergo(Incident::Interruption(Victims::Node("n".into())));
        } else {
            world.change_node("n", |node| node.deleted_at = now);
        }
        world.run(3 * MINUTE);
        world.assert_settled(3);
        let summary = world.summary();
        assert_eq!((summary.outage_seconds, summary.pods_lost_with_node, world.has_node("n")), (0, 0, false));
    }
}

#[test]
fn an_interrupted_node_does_not_wait_for_a_sibling_beyond_its_notice() {
    let mut world = World::eager_with(steady(deployed("web", 2)), |options| options.delays.node_boot = seconds(300));
    world.undergo(Incident::Interruption(Victims::Node("n".into())));
    world.run(10 * MINUTE);
    assert_eq!((world.evictions().len(), world.summary().pods_lost_with_node), (2, 0));
}

/// By a quota, or by an admission policy that wants a controller on every pod.
fn forbid_surges(world: &mut World, is_by_quota: bool) {
    world.faults_mut().quotas_are_full = is_by_quota;
    world.intercept(move |action| {
        (!is_by_quota && matches!(action, Action::Release(..))).then(|| Outcome::Refused("denied".to_owned()))
    });
}

#[test]
fn a_drifted_node_goes_after_one_launch_where_no_replacement_can_start_first() {
    for is_by_quota in [false, true] {
        let mut world = World::eager(steady(vec![deployed("one", 1), deployed("two", 1)]));
        forbid_surges(&mut world, is_by_quota);
        world.drift();
        world.run(5 * MINUTE);
        world.assert_settled(2);
        assert_eq!((world.churn(), world.said("StartBeforeStopFailed").len()), ([2, 1, 1], 2), "{}", world.story());
        assert!(world.said("StepUndone").is_empty(), "{}", world.story());
    }
}

#[test]
fn a_saving_that_needs_a_surge_that_fails_is_tried_once_a_day() {
    for is_by_quota in [false, true] {
        let mut world = World::eager(oversized(deployed("single", 1)));
        forbid_surges(&mut world, is_by_quota);
        world.run(HOUR);
        world.restart();
        world.run(22 * HOUR);
        world.assert_settled(1);
        assert_eq!((world.churn(), world.has_node("n")), ([0, 1, 1], true), "{}", world.story());

        world.faults_mut().quotas_are_full = false;
        world.intercept(|_| None);
        world.run(2 * HOUR);
        assert_eq!((world.has_node("n"), world.summary().outage_seconds), (false, 0), "{}", world.story());
    }
}

#[test]
fn a_release_without_an_answer_is_repeated() {
    let mut world = World::eager(oversized(deployed("single", 1)));
    let mut answers = vec![Outcome::Failed("timeout".to_owned()); 2];
    world.intercept(move |action| answers.pop_if(|_| matches!(action, Action::Release(..))));
    world.run(5 * MINUTE);
    assert_eq!((releases(&world), world.has_node("n"), world.said("StepUndone").len()), (3, false, 0));
}

#[test]
fn a_pod_whose_release_has_not_worked_is_neither_evicted_nor_released_after_its_step() {
    for is_paused in [false, true] {
        let mut world = World::eager(oversized(deployed("single", 1)));
        world.intercept(|action| matches!(action, Action::Release(..)).then(|| Outcome::Failed("timeout".to_owned())));
        world.run_until(|world| releases(world) == 1);
        if is_paused {
            world.undergo(Incident::Pause(true));
        } else {
            // The new pod looks like the replacement.
            world.scale("single", 2);
        }
        world.run(25);
        assert_eq!((releases(&world), world.restarts()), (if is_paused { 1 } else { 4 }, 0), "{}", world.story());
    }
}

#[test]
fn pods_that_tolerate_everything_leave_under_their_budget() {
    for is_deleted in [false, true] {
        let pods = tolerant(pod("web").cpu(500).deployed().on("n")).replicas(3);
        let mut cluster = if is_deleted { steady(pods) } else { oversized(pods) };
        cluster.apply(pdb("web", 1));
        let mut world = World::eager(cluster);
        let now = is_deleted.then(|| world.now());
        world.change_node("n", |node| node.deleted_at = now);
        world.run(10 * MINUTE);
        world.assert_settled(3);
        let summary = world.summary();
        assert_eq!((world.has_node("n"), summary.pods_lost_with_node), (false, 0), "{}", world.story());
        assert_eq!(summary.series.iter().map(|point| point.missing).max(), Some(1));
    }
}

#[test]
fn a_guarded_pod_that_comes_back_keeps_its_node_unless_that_must_go() {
    for drifts in [false, true] {
        let pods = tolerant(pod("web").cpu(500).deployed().on("n")).replicas(3);
        let mut cluster = if drifts { steady(pods) } else { oversized(pods) };
        cluster.apply(pdb("web", 1));
        let mut world = World::steered(cluster, Steering::Affinity);
        // Without its aim, kube-scheduler likes the large and empty source best.
        world.faults_mut().overlooks_every = 1;
        if drifts {
            world.drift();
        }
        world.run(HOUR);
        assert!(world.said("StepUndone")[0].message.contains("tolerates"), "{}", world.story());
        assert_eq!((world.has_node("n"), world.said("NotMoved").is_empty()), (!drifts, !drifts), "{}", world.story());
        assert_eq!(world.summary().pods_lost_with_node > 0, drifts);
    }
}

#[test]
fn refused_evictions_use_up_neither_the_rate_nor_the_allowance() {
    for fault in [Outcome::Blocked as fn(String) -> Outcome<_>, Outcome::Failed] {
        let mut cluster = oversized(deployed("web", 2));
        let (rate, moves) = (Some(Amount::Pods(2)), Some(1));
        let limits = SettingsPatch {
            max_evictions_per_minute: rate,
            max_moves_per_replica_per_day: moves,
            ..Default::default()
        };
        cluster.apply(policy(limits));
        let mut world = World::eager(cluster);
        world.intercept(move |action| matches!(action, Action::Evict(_)).then(|| fault("not now".to_owned())));
        world.run(5 * MINUTE);
        assert!(world.refused_evictions() > 20, "{}", world.refused_evictions());
        world.run(15 * MINUTE);
        world.intercept(|_| None);
        world.run(15 * MINUTE);
        assert!(world.cluster().pod(&key("web-0")).is_none() && !world.has_node("n"), "{}", world.story());
    }
}
