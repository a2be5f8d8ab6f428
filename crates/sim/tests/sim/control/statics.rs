use tenon_control::{Action, Outcome};
use tenon_fixtures::{Fixture, catalog, node, pod};
use tenon_model::{Cluster, Taint, keys};
use tenon_sim::Incident;

use super::{full_cluster, with_pool};
use crate::world::{HOUR, World, seconds};

fn fixed(nodes: usize, replicas: u32) -> Cluster {
    with_pool(full_cluster(nodes, 1), |pool| pool.replicas = Some(replicas))
}

#[test]
fn a_static_pool_holds_its_replicas_within_its_limit_whatever_the_pods() {
    let mut world = World::eager(with_pool(fixed(0, 3), |pool| pool.limits = [("nodes".into(), 4)].into()));
    world.run(HOUR);
    world.assert_settled(0);
    assert_eq!(world.churn(), [0, 3, 0]);
    world.undergo(Incident::Crash(world.node_names()[0].clone()));
    world.change_pool("default", |pool| pool.replicas = Some(9));
    world.apply(pod("web").cpu(1500).replicas(6));
    world.run(HOUR);
    assert_eq!((world.instances().len(), world.pods_of("web").iter().filter(|pod| pod.ready).count()), (4, 4));
}

#[test]
fn a_static_pool_does_nothing_without_its_gate() {
    let mut world = World::eager_with(fixed(1, 3), |options| options.tenon.gates.static_capacity = false);
    world.run(HOUR);
    assert_eq!(world.churn(), [0; 3]);
}

#[test]
fn scaling_down_takes_empty_nodes_first_and_protected_ones_last() {
    let mut cluster = fixed(2, 3);
    node("n2", &catalog().types["small"]).add_to(&mut cluster);
    pod("batch-0").cpu(50).do_not_disrupt().on("n0").add_to(&mut cluster);
    let mut world = World::eager(cluster);
    for (replicas, left) in [(2, &["n0", "n1"][..]), (1, &["n0"])] {
        world.change_pool("default", |pool| pool.replicas = Some(replicas));
        world.run(600);
        assert_eq!(world.node_names().iter().map(|name| &**name).collect::<Vec<_>>(), left);
    }
}

#[test]
fn drifted_replicas_are_replaced_first_and_one_at_a_time_across_restarts() {
    let mut world = World::eager(fixed(3, 3));
    world.run(30);
    world.change_pool("default", |pool| pool.labels.insert("team", "new"));
    for second in 0..600 {
        world.run(1);
        let claims = world.cluster().claims().values();
        let serving = claims.clone().filter(|claim| claim.is("Initialized") && claim.deleted_at.is_none()).count();
        assert!(serving >= 3 && claims.filter(|claim| claim.deleted_at.is_some()).count() <= 1, "{}", world.story());
        if second % 17 == 0 {
            world.restart();
        }
    }
    world.assert_settled(3);
    assert!(world.cluster().nodes().values().all(|node| node.labels.has("team", "new")));
    assert_eq!(world.churn(), [3, 3, 3]);
}

#[test]
fn claims_that_are_leaving_count_against_the_limit() {
    let cluster =
        with_pool(full_cluster(4, 4), |pool| (pool.replicas, pool.limits) = (Some(4), [("nodes".into(), 5)].into()));
    let mut world = World::eager_with(cluster, |options| options.delays.pod_stop = seconds(25));
    world.run(30);
    world.change_pool("default", |pool| pool.labels.insert("team", "new"));
    for _ in 0..900 {
        world.run(1);
        assert!(world.cluster().claims().len() <= 5, "{}", world.story());
    }
    world.assert_settled(4);
    assert!(world.cluster().nodes().values().all(|node| node.labels.has("team", "new")));
}

#[test]
fn a_pool_whose_replicas_fill_its_limit_says_once_why_a_drifted_node_stays() {
    let mut world = World::eager(with_pool(fixed(1, 1), |pool| pool.limits = [("nodes".into(), 1)].into()));
    world.run(30);
    world.change_pool("default", |pool| pool.labels.insert("team", "new"));
    world.run(600);
    let said = world.said("DisruptionBlocked").iter().filter(|it| it.message.contains("limits.nodes")).count();
    assert_eq!((world.churn(), said), ([0; 3], 1), "{}", world.story());
}

#[test]
fn a_single_replica_on_a_drifted_static_node_starts_before_it_stops() {
    for restarts_every in [None, Some(17)] {
        let mut cluster = fixed(2, 2);
        pod("single").cpu(50).deployed().on("n0").replicas(1).add_to(&mut cluster);
        let mut world = World::eager(cluster);
        world.drift();
        for second in 0..900 {
            world.run(1);
            assert!(world.pods_of("single").iter().any(|pod| pod.ready), "{}", world.story());
            if restarts_every.is_some_and(|every| second % every == 0) {
                world.restart();
            }
        }
        world.assert_settled(3);
        assert!(!world.has_node("n0") && !world.has_node("n1"), "{}", world.story());
        assert_eq!(world.instances().len(), 2);
    }
}

#[test]
fn a_single_replica_stays_up_although_the_first_step_for_its_static_node_is_undone() {
    let mut cluster = fixed(1, 1);
    pod("single").cpu(50).deployed().on("n0").replicas(1).add_to(&mut cluster);
    let (mut world, mut refusals) = (World::eager(cluster), 1..2);
    world.intercept(move |action| {
        let taints = matches!(action, Action::EditNode(_, edit) if edit.add_taints.contains(&Taint::disrupted()));
        (taints && refusals.next().is_some()).then(|| Outcome::Refused("not now".into()))
    });
    world.drift();
    for _ in 0..900 {
        world.run(1);
        assert!(world.pods_of("single").iter().any(|pod| pod.ready), "{}", world.story());
    }
    assert_eq!((world.said("StepUndone").len(), world.has_node("n0")), (1, false), "{}", world.story());
}

#[test]
fn a_drifted_static_node_stays_and_says_why_while_its_pod_has_nowhere_to_go() {
    let mut cluster = fixed(1, 1);
    pod("bound-0").cpu(50).select(keys::HOSTNAME, "n0").on("n0").add_to(&mut cluster);
    let mut world = World::eager(cluster);
    world.drift();
    world.run(HOUR);
    assert_eq!((world.churn(), world.said("Unconsolidatable").len()), ([0, 1, 0], 1), "{}", world.story());
}

#[test]
fn an_empty_static_node_goes_only_once_its_replacement_is_ready() {
    let mut cluster = fixed(0, 1);
    node("n0", &catalog().types["small"]).add_to(&mut cluster);
    let mut world = World::eager(cluster);
    world.drift();
    for _ in 0..600 {
        world.run(1);
        let mut claims = world.cluster().claims().values();
        assert!(claims.any(|claim| claim.is("Initialized") && claim.deleted_at.is_none()), "{}", world.story());
    }
    assert!(!world.has_node("n0"), "{}", world.story());
}

#[test]
fn with_its_gate_a_pool_at_its_limit_terminates_first_one_node_at_a_time() {
    let cluster = with_pool(fixed(3, 3), |pool| pool.limits = [("nodes".into(), 3)].into());
    let mut world = World::eager_with(cluster, |options| options.tenon.gates.terminate_first_drift = true);
    world.run(30);
    world.change_pool("default", |pool| pool.labels.insert("team", "new"));
    for _ in 0..360 {
        world.run(10);
        let ready = world.cluster().nodes().values().filter(|node| node.ready && node.deleted_at.is_none()).count();
        assert!(world.instances().len() <= 3 && ready >= 2, "{}", world.story());
    }
    assert!(world.cluster().nodes().values().all(|node| node.labels.has("team", "new")), "{}", world.story());
    world.assert_settled(3);
}

#[test]
fn with_its_gate_a_node_in_a_full_reservation_goes_before_its_replacement() {
    for is_on in [false, true] {
        let mut kind = tenon_model::InstanceType::clone(&catalog().types["small"]);
        kind.offerings.truncate(1);
        kind.offerings[0].capacity_type = "reserved".into();
        kind.offerings[0].prepaid = Some(tenon_model::Prepaid { quota: "cr-1".into(), uses: 1 });
        let reserved = tenon_model::Catalog { quotas: [("cr-1".into(), 1)].into(), ..[kind].into_iter().collect() };
        let mut world =
            World::new(full_cluster(0, 1), reserved, |options| options.tenon.gates.terminate_first_drift = is_on);
        world.apply(pod("web-0").cpu(1500));
        world.run(600);
        world.change_pool("default", |pool| pool.labels.insert("team", "new"));
        world.run(HOUR);
        assert_eq!(
            world.churn(),
            [usize::from(is_on), 1 + usize::from(is_on), usize::from(is_on)],
            "{}",
            world.story()
        );
        world.assert_settled(1);
    }
}
