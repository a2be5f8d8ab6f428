//! Beside Karpenter: Tenon consolidates the pools that are entrusted to it, and leaves all else alone.

use std::sync::Arc;

use tenon_control::{Action, Outcome};
use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Cluster, Effect, Kind, Name, Node, SignedDuration, Taint, keys};
use tenon_sim::{Incident, Offerings};

use crate::world::{HOUR, MINUTE, World, entrust, trust_in};

/// Six large nodes in each pool, with two small pods on each. Only `default` is entrusted.
fn two_pools() -> Cluster {
    let mut cluster = cluster![];
    for name in ["default", "other"] {
        pool(name).budget(BudgetSize::Nodes(2)).add_to(&mut cluster);
        for index in 0..6 {
            let host = format!("{name}-{index}");
            node(&host, &catalog().types["large"]).label(keys::NODE_POOL, name).add_to(&mut cluster);
            for replica in [index, index + 6] {
                let selector = tenon_model::Requirement::equals(keys::NODE_POOL, name);
                let own = pod(&format!("{name}app-{replica}")).cpu(100).deployed();
                own.shape(|shape| shape.placement.node_selector.0.push(selector)).on(&host).add_to(&mut cluster);
            }
        }
    }
    entrust(&mut cluster, "default");
    cluster
}

fn beside(cluster: Cluster) -> World {
    World::eager_with(cluster, |options| options.tenon.beside_karpenter = true)
}

fn nodes_of<'a>(world: &'a World, pool: &'a str) -> impl Iterator<Item = &'a Arc<Node>> {
    world.cluster().nodes().values().filter(move |node| node.labels.has(keys::NODE_POOL, pool))
}

fn types_of(world: &World, pool: &str) -> Vec<Name> {
    nodes_of(world, pool).filter_map(|node| node.labels.get(keys::INSTANCE_TYPE).cloned()).collect()
}

fn claims_made(world: &World) -> usize {
    world.count(|action| matches!(action, Action::CreateClaim { .. }))
}

fn assert_other_pool_is_untouched(world: &World) {
    let touches = |action: &Action| match action {
        Action::EditNode(it, _) | Action::DeleteClaim(it) | Action::Evict(it) | Action::Rank(it, _) => {
            it.key.name.starts_with("other")
        }
        Action::CreateClaim { pool, .. } => *pool.name == *"other",
        _ => false,
    };
    assert_eq!(world.count(touches), 0, "{}", world.story());
}

#[test]
fn an_entrusted_pool_shrinks_and_the_other_is_only_reported_on() {
    let mut world = beside(two_pools());
    world.run(HOUR);
    world.assert_settled(24);
    assert!(types_of(&world, "default").iter().all(|kind| **kind == *"small"), "{}", world.story());
    assert_eq!(world.launches().len(), claims_made(&world));
    assert_other_pool_is_untouched(&world);
    let reported: Vec<_> = world.said("WouldSave").iter().filter_map(|it| Some(it.subject.clone()?.1.name)).collect();
    assert!(!reported.is_empty() && reported.iter().all(|pool| **pool == *"other"), "{reported:?}");
}

#[test]
fn undoing_either_edit_hands_the_pool_back_in_any_phase_and_leaves_nothing() {
    let phases: [fn(&World) -> bool; 2] = [|it| claims_made(it) > 0, |it| !it.evictions().is_empty()];
    for (has_come, by_policy) in phases.into_iter().flat_map(|phase| [(phase, true), (phase, false)]) {
        let mut world = beside(two_pools());
        world.run_until(has_come);
        if by_policy {
            world.remove(Kind::Policy, trust_in("default").id().1);
        } else {
            world.change_pool("default", |pool| pool.consolidate_after = Some(SignedDuration::ZERO));
        }
        world.run(2);
        assert!(nodes_of(&world, "default").flat_map(|it| &it.taints).all(|it| !it.key.starts_with("tenon.sh/")));
        let evictions = world.evictions().len();
        world.run(HOUR);
        world.assert_settled(24);
        assert_eq!((world.evictions().len(), world.said("HandedBack").len()), (evictions, 1));
        assert!(
            nodes_of(&world, "default").all(|node| {
                let is_tenons = world
                    .cluster()
                    .claims()
                    .get(&node.name)
                    .is_some_and(|it| it.annotations.get(keys::BESIDE_KARPENTER).is_some());
                let is_unused = is_tenons && world.cluster().pods_on(&node.name).next().is_none();
                node.labels.get(keys::STEERING_TARGET).is_none() && !is_unused
            }),
            "{}",
            world.story()
        );
    }
}

#[test]
fn while_karpenter_rolls_both_pools_the_two_together_keep_the_budget() {
    for delay in [0, 20, 45, 70, 100] {
        let mut world = beside(two_pools());
        world.run(delay);
        for pool in ["default", "other"] {
            world.change_pool(pool, |pool| pool.labels.insert("edition", "2"));
        }
        let mut samples_over = 0;
        for _ in 0..2 * 30 * MINUTE {
            world.run_for(SignedDuration::from_millis(500));
            let drained = nodes_of(&world, "default").filter(|node| node.taints.iter().any(Taint::is_for_drain));
            // Karpenter may take a node in the instant in which it shows the drift. Tenon gives its own up within a second.
            samples_over = if drained.count() > 2 { samples_over + 1 } else { 0 };
            assert!(samples_over <= 2, "{}", world.story());
            let is_rolling = nodes_of(&world, "other").any(|node| node.taints.contains(&Taint::disrupted()));
            let mut taints = nodes_of(&world, "default").flat_map(|node| &node.taints);
            assert!(!is_rolling || taints.all(|taint| taint.effect != Effect::PreferNoSchedule), "{}", world.story());
        }
        world.assert_settled(24);
        assert!(world.cluster().nodes().values().all(|node| node.labels.has("edition", "2")), "{}", world.story());
        assert_other_pool_is_untouched(&world);
    }
}

#[test]
fn a_claim_that_fails_to_launch_is_deleted_at_once_and_not_asked_for_again_and_again() {
    let mut world = beside(two_pools());
    world.faults_mut().launches_fail = true;
    for _ in 0..30 * MINUTE {
        world.run(1);
        let mut unlaunched = world.cluster().claims().values().filter(|claim| claim.provider_id.is_none());
        assert!(unlaunched.all(|claim| claim.created_at > Some(world.now() - SignedDuration::from_secs(4))));
    }
    assert!((1..=8).contains(&claims_made(&world)), "{}", world.story());
    assert_eq!(types_of(&world, "default"), ["large".into()], "{}", world.story());
}

#[test]
fn a_stock_out_is_noticed_though_karpenter_only_deletes_the_claim() {
    let mut world = beside(two_pools());
    let offerings = Offerings { instance_type: Some("small".into()), ..Offerings::default() };
    world.undergo(Incident::StockOut { offerings, length: SignedDuration::from_hours(24) });
    world.run(50 * MINUTE);
    world.assert_settled(24);
    assert!(!world.said("ClaimFailed").is_empty() && claims_made(&world) <= 8, "{}", world.story());
    assert!(nodes_of(&world, "default").count() < 3, "{}", world.story());
}

#[test]
fn without_the_right_to_make_claims_nodes_still_go_where_others_have_room() {
    let mut world = beside(two_pools());
    world.intercept(|action| matches!(action, Action::TryClaim(..)).then(|| Outcome::Refused("denied".to_owned())));
    world.run(HOUR);
    assert_eq!((claims_made(&world), world.said("LaunchesForbidden").len()), (0, 1));
    assert_eq!(types_of(&world, "default"), ["large".into()], "{}", world.story());
}

#[test]
fn a_pool_at_its_limit_shrinks_without_ever_passing_it() {
    let mut cluster = two_pools();
    let limit = 6 * catalog().types["large"].capacity.cpu;
    Arc::make_mut(cluster.pools.get_mut("default").expect("a pool")).limits.insert("cpu".into(), limit);
    let mut world = beside(cluster);
    for _ in 0..HOUR {
        world.run(1);
        assert!(nodes_of(&world, "default").map(|node| node.capacity.cpu).sum::<i64>() <= limit);
    }
    assert!(types_of(&world, "default").iter().all(|kind| **kind == *"small"), "{}", world.story());
}

#[test]
fn pending_pods_are_karpenters_and_get_one_node() {
    let mut world = beside(two_pools());
    world.run(HOUR);
    let (made, launched) = (claims_made(&world), world.launches().len());
    world.apply(pod("big-0").cpu(7900).deployed().with(|pod| pod.unschedulable = false));
    world.run(5 * MINUTE);
    world.assert_settled(25);
    assert_eq!((claims_made(&world), world.launches().len()), (made, launched + 1));
}
