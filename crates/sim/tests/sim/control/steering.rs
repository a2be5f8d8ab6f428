use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_control::{Action, Outcome, Steering};
use tenon_fixtures::{Fixture, PodBuilder, catalog, cluster, key, node, pod, pool, spread, term, volume};
use tenon_model::{Cluster, Name, NodeSelectorTerm, Pod, Requirement, Weighted, keys};

use super::sparse_cluster;
use crate::world::{HOUR, World};

/// A large node `n` that is worth emptying, beside medium ones in these zones that no pool owns.
fn with_refuges(zones: &[(&str, &str)]) -> Cluster {
    let types = catalog().types;
    let refuges: Vec<_> =
        zones.iter().map(|(name, zone)| node(name, &types["medium"]).zone(zone).unmanaged()).collect();
    cluster![pool("default"), node("n", &types["large"]).zone("a"), refuges]
}

fn rather_apart(pod: PodBuilder) -> PodBuilder {
    pod.shape(|shape| shape.preferences.anti_affinity.push(Weighted { weight: 100, term: term("web", keys::HOSTNAME) }))
}

fn rather_spread(pod: PodBuilder) -> PodBuilder {
    pod.shape(|shape| shape.preferences.spreads.push(spread("web", keys::ZONE, 1)))
}

fn rather_in_zone_a(pod: PodBuilder) -> PodBuilder {
    let term = NodeSelectorTerm { labels: vec![Requirement::equals(keys::ZONE, "a")], names: Vec::new() };
    pod.shape(|shape| shape.preferences.nodes.push(Weighted { weight: 100, term }))
}

/// The values of a node label where the app's pods run.
fn places(world: &World, app: &str, label: &str) -> BTreeSet<Name> {
    let place = |pod: &Arc<Pod>| world.cluster().nodes()[pod.node.as_ref()?].labels.get(label).cloned();
    world.pods_of(app).into_iter().filter_map(place).collect()
}

/// How many pods there are, if all are ready.
fn ready_pods(world: &World) -> Option<usize> {
    world.cluster().pods().all(|pod| pod.ready).then(|| world.cluster().pods().count())
}

fn is_gate_write(action: &Action) -> bool {
    matches!(action, Action::LiftGate(_) | Action::Nominate(..))
}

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
    for seed in 0..8 {
        let mut world = World::eager_with(sparse_cluster(3), |options| {
            (options.seed, options.tenon.steering) = (seed, Steering::Affinity);
        });
        world.faults_mut().overlooks_every = 2;
        world.run(900);
        world.assert_settled(36);
        assert!(!landed_as_planned(&world));
        assert!(world.cost() < 1.2 && world.evictions().len() <= 30, "{}", world.story());
    }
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

#[test]
fn an_aim_beats_the_scores_of_soft_rules_in_a_small_cluster() {
    let mut cluster = sparse_cluster(3);
    for index in 0..24 {
        let replica = pod(&format!("cache-{index}")).cpu(50).on(&format!("n{}", index % 12));
        let wish = Weighted { weight: 100, term: term("api", keys::HOSTNAME) };
        replica.shape(|shape| shape.preferences.affinity.push(wish)).add_to(&mut cluster);
    }
    for steering in [Steering::Auto, Steering::Affinity] {
        // Free launches give a plan whose destinations the soft rules like less than other nodes.
        let mut world = World::eager_with(cluster.clone(), |options| {
            (options.tenon.steering, options.tenon.overrides.launch_cost) = (steering, Some(tenon_model::Money::ZERO));
        });
        world.run(900);
        assert_eq!(landed_as_planned(&world), steering == Steering::Auto, "{}", world.story());
    }
}

#[test]
fn pods_of_another_scheduler_get_nodes_and_move_without_being_written_to() {
    let mut cluster = with_refuges(&[("x", "a")]);
    pod("web-0").scheduler("second").on("n").add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Nominate);
    world.run(300);
    assert_eq!(world.evictions().len(), 1);
    world.apply(pod("spark").cpu(7000).scheduler("second").replicas(2));
    world.run(45);
    assert_eq!(ready_pods(&world), Some(3));
    assert_eq!(world.count(|action| is_gate_write(action) || matches!(action, Action::Tolerate(..))), 0);
}

#[test]
fn a_nomination_that_comes_to_nothing_is_withdrawn_and_the_pod_gets_a_node() {
    for restarts in [false, true] {
        let mut cluster = with_refuges(&[("x", "a")]);
        pod("db-0").cpu(3000).owned_by("StatefulSet").never_preempts().on("n").add_to(&mut cluster);
        let mut world = World::steered(cluster, Steering::Nominate);
        world.run_until(|world| world.cluster().pod(&key("db-0")).is_some_and(|pod| !pod.gates.is_empty()));
        world.apply(pod("rival-0").cpu(3000).on("x"));
        world.change_node("n", |node| node.cordoned = true);
        world.run_until(|world| world.pods_of("db")[0].unschedulable);
        assert_eq!(world.pods_of("db")[0].nominated_node.as_deref(), Some("x"));
        if restarts {
            world.restart();
        }
        world.run(90);
        assert!(world.pods_of("db")[0].ready, "{}", world.story());
        assert_eq!(world.count(|action| matches!(action, Action::Withdraw(..))), 1);
    }
}

#[test]
fn a_pod_whose_gate_cannot_be_lifted_is_made_again_without_one() {
    for fault in [Outcome::Refused, Outcome::Failed] {
        let mut world = World::steered(sparse_cluster(3), Steering::Nominate);
        world.intercept(move |action| matches!(action, Action::LiftGate(_)).then(|| fault("no".to_owned())));
        world.run_until(|world| world.cluster().pods().any(|pod| !pod.gates.is_empty()));
        world.run(30);
        assert!(world.cluster().pods().all(|pod| pod.gates.is_empty()), "{}", world.story());
        world.run(900);
        world.assert_settled(36);
        assert_eq!(["NominationOff", "StepUndone", "DisruptionStopped"].map(|it| world.said(it).len()), [1, 0, 0]);
        assert!(world.cost() < 1.2, "{}", world.story());
    }
}

#[test]
fn a_pod_that_has_lost_its_gate_unseen_is_not_deleted() {
    let mut cluster = with_refuges(&[("x", "a")]);
    pod("web-0").on("n").add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Nominate);
    world.intercept(|action| matches!(action, Action::LiftGate(_)).then(|| Outcome::Refused("no".to_owned())));
    world.run_until(|world| world.pods_of("web").iter().any(|pod| pod.nominated_node.is_some()));
    let replacement = world.pods_of("web")[0].key.clone();
    world.change_pod(&replacement, |pod| pod.gates.clear());
    world.run(30);
    assert_eq!(world.count(|action| matches!(action, Action::DeleteGatedPod(_))), 1);
    assert!(world.cluster().pod(&replacement).is_some() && landed_as_planned(&world), "{}", world.story());
}

#[test]
fn a_workload_that_tenon_may_not_edit_is_never_gated() {
    let mut world = World::steered(sparse_cluster(3), Steering::Nominate);
    let is_api = |action: &Action| matches!(action, Action::TryTolerating(pod, _) | Action::LiftGate(pod) if pod.key.name.starts_with("api"));
    world.intercept(move |action| is_api(action).then(|| Outcome::Refused("no".to_owned())));
    world.run(900);
    world.assert_settled(36);
    assert!(world.count(is_api) == 1 && world.count(is_gate_write) > 0, "{}", world.story());
}

/// The world once `web-0` has left `n` for `x`, where it has room for 1 CPU, and admission has made it ask for 3.
fn after_growth(mut cluster: Cluster) -> World {
    vec![pod("web-0").cpu(500).on("n"), pod("db-0").cpu(3000).on("x")].add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Auto);
    world.faults_mut().mutate = Some(Box::new(|pod| Arc::make_mut(&mut pod.shape).requests.cpu = 3000));
    world.run_until(|world| !world.disrupted().is_empty());
    world
}

#[test]
fn a_replacement_that_is_larger_is_aimed_elsewhere_or_let_back_at_once() {
    for is_room_elsewhere in [true, false] {
        let mut world = after_growth(with_refuges(&[("x", "a")]));
        if is_room_elsewhere {
            world.apply(node("y", &catalog().types["medium"]).zone("a").unmanaged());
        }
        world.run_until(|world| world.pods_of("web").iter().any(|pod| pod.shape.requests.cpu == 3000));
        world.run(3);
        let grown = world.pods_of("web").into_iter().find(|pod| pod.shape.requests.cpu == 3000).unwrap();
        assert_eq!(grown.node.as_deref(), Some(if is_room_elsewhere { "y" } else { "n" }), "{}", world.story());
        assert_eq!(world.said("StepUndone").len(), usize::from(!is_room_elsewhere));
    }
}

#[test]
fn the_size_of_a_replacement_is_remembered_when_it_shrinks_again() {
    let mut world = after_growth(with_refuges(&[("x", "a")]));
    for _ in 0..60 {
        world.run(60);
        for key in
            world.pods_of("web").into_iter().filter(|pod| pod.ready).map(|pod| pod.key.clone()).collect::<Vec<_>>()
        {
            world.change_pod(&key, |pod| Arc::make_mut(&mut pod.shape).requests.cpu = 500);
        }
    }
    assert_eq!(ready_pods(&world), Some(2));
    assert!(world.said("StepUndone").len() == 1 && world.cost() < 0.39, "{}", world.story());
}

#[test]
fn an_operators_pods_are_told_apart_by_their_volumes() {
    let mut cluster = with_refuges(&[("x", "a"), ("y", "a")]);
    for (name, host) in [("one", "x"), ("two", "y")] {
        let mut objects = volume(name, "a");
        for object in &mut objects {
            if let tenon_model::Object::PersistentVolume(volume) = object {
                let term = &mut Arc::make_mut(volume).node_affinity.as_mut().unwrap().0[0];
                term.labels = vec![Requirement::new(keys::HOSTNAME, tenon_model::Operator::In, ["n", host])];
            }
        }
        objects.add_to(&mut cluster);
        pod(&format!("db-{name}")).owned_by("Database").claim(name).on("n").add_to(&mut cluster);
    }
    // With a ready sibling elsewhere, both may be missing at once.
    pod("db-three").owned_by("Database").on("x").add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Nominate);
    // The operator makes them again in the other order.
    let other = |claim: &Name| Name::from(if **claim == *"one" { "two" } else { "one" });
    world.faults_mut().mutate = Some(Box::new(move |pod| pod.volume_claims[0] = other(&pod.volume_claims[0])));
    world.run(600);
    assert_eq!(ready_pods(&world), Some(3));
    let nominations = world.actions().into_iter().filter_map(|(_, action)| match action {
        Action::Nominate(pod, node) => Some(world.cluster().pod(&pod.key)?.node == Some(node)),
        _ => None,
    });
    assert_eq!(nominations.collect::<Vec<_>>(), [true; 2], "{}", world.story());
}

#[test]
fn a_slot_that_loses_its_room_is_not_moved_to_where_its_pod_fares_worse() {
    type Wish = fn(PodBuilder) -> PodBuilder;
    // Each case has a label, and how many values of it the replicas must keep.
    let cases: [(Wish, _, _, _); 5] = [
        (|pod| pod, "a", keys::HOSTNAME, 2),
        (|pod| pod, "b", keys::ZONE, 2),
        (rather_apart, "a", keys::HOSTNAME, 3),
        (rather_spread, "b", keys::ZONE, 3),
        (rather_in_zone_a, "a", keys::ZONE, 1),
    ];
    for (wish, siblings_zone, label, count) in cases {
        let mut cluster = with_refuges(&[("x", "a"), ("y", siblings_zone)]);
        let replicas = [("web-0", "n"), ("web-1", "y")].map(|(name, host)| wish(pod(name).cpu(1000)).on(host));
        replicas.to_vec().add_to(&mut cluster);
        // With a third replica on a full node, only the stated wish stands in the way.
        if count == 3 {
            node("w", &catalog().types["small"]).zone("c").unmanaged().add_to(&mut cluster);
            vec![wish(pod("web-2").cpu(1000)).on("w"), pod("db-0").cpu(1000).on("w")].add_to(&mut cluster);
        }
        if label == keys::ZONE {
            node("z", &catalog().types["small"]).zone("b").unmanaged().add_to(&mut cluster);
        }
        let mut world = World::steered(cluster, Steering::Auto);
        world.run_until(|world| !world.disrupted().is_empty());
        world.apply(pod("rival-0").cpu(4000).on("x"));
        world.run(20);
        assert_eq!(places(&world, "web", label).len(), count, "{}", world.story());
        assert_eq!((world.evictions().len(), world.said("StepUndone").len()), (0, 1), "{}", world.story());
    }
}

#[test]
fn replicas_that_share_a_node_already_may_be_re_aimed_together() {
    let mut cluster = with_refuges(&[("x", "a")]);
    pod("web").cpu(1000).on("n").replicas(2).add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Auto);
    world.run_until(|world| !world.disrupted().is_empty());
    world.apply(pod("rival-0").cpu(4000).on("x"));
    world.apply(node("y", &catalog().types["medium"]).zone("a").unmanaged());
    world.run(60);
    assert_eq!(places(&world, "web", keys::HOSTNAME), ["y".into()].into(), "{}", world.story());
    assert!(world.said("StepUndone").is_empty());
}

#[test]
fn a_pod_does_not_follow_a_sibling_that_has_come_to_its_destination() {
    let mut cluster = with_refuges(&[("x", "a")]);
    pod("web-0").on("n").add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Auto);
    world.run_until(|world| !world.disrupted().is_empty());
    world.apply(pod("web-1").on("x"));
    world.run(20);
    assert_eq!(places(&world, "web", keys::HOSTNAME).len(), 2, "{}", world.story());
}

#[test]
fn tenons_own_taints_yield_to_a_preference_and_to_nothing_else() {
    let mut cluster = with_refuges(&[("x", "b")]);
    pod("batch-0").do_not_disrupt().on("n").add_to(&mut cluster);
    vec![rather_in_zone_a(pod("web-0")).on("x"), pod("api-0").on("x")].add_to(&mut cluster);
    node("y", &catalog().types["medium"]).zone("b").unmanaged().add_to(&mut cluster);
    let mut world = World::steered(cluster, Steering::Auto);
    world.run(HOUR);
    assert!(world.cluster().nodes()["n"].taints.iter().any(|taint| *taint.key == *keys::PINNED));
    ["web", "api"].into_iter().for_each(|app| world.scale(app, 2));
    world.run(10);
    assert_eq!(["web", "api"].map(|app| places(&world, app, keys::ZONE).contains("a")), [true, false]);
}
