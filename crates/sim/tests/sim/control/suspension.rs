//! Pauses, stale views and dry runs.

use tenon_control::{Action, Event};
use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Stamp, Taint};
use tenon_sim::{Incident, Victims};

use super::sparse_cluster;
use crate::world::{HOUR, World, seconds};

#[test]
fn a_pause_untaints_within_seconds_and_outlasts_a_restart_while_provisioning_goes_on() {
    let mut world = World::eager(sparse_cluster(3));
    world.run_until(|world| world.evictions().len() >= 4);
    world.undergo(Incident::Pause(true));
    world.run(2);
    let tainted = world.cluster().nodes().values().filter(|node| !node.taints.is_empty());
    assert!(tainted.into_iter().all(|node| world.cluster().machine(&node.name).unwrap().is_deleting()));
    let evictions = world.evictions().len();
    world.restart();
    world.apply(pod("big").cpu(7900).replicas(1));
    world.run(HOUR);
    world.assert_settled(37);
    assert_eq!(world.evictions().len(), evictions);

    let victim = world.pods_of("big")[0].node.clone().expect("a node");
    world.undergo(Incident::Interruption(Victims::Node(victim)));
    world.run(300);
    assert_eq!(world.evictions_of("big").len(), 1);

    world.undergo(Incident::Pause(false));
    world.run(HOUR);
    world.assert_settled(37);
    assert!(world.cost() < 1.5, "{}", world.story());
}

#[test]
fn beside_another_autoscaler_pods_get_nodes_and_its_marks_stay_until_it_has_gone() {
    let mut world = World::eager(sparse_cluster(3));
    world.run_until(|world| world.evictions().len() >= 4);
    world.tell(Event::Rival(true));
    world.run(120);
    assert!(world.disrupted().is_empty(), "{}", world.story());
    let (evictions, name) = (world.evictions().len(), world.node_names().remove(0));
    let claim = world.cluster().claim_of(&world.cluster().nodes()[&name]).expect("a claim").name.clone();
    let theirs = Stamp { hash: "1".into(), version: "v3".into() };
    world.change_node(&name, |node| node.taints.push(Taint::disrupted()));
    world.change_claim(&claim, |claim| claim.annotations.merge(&theirs.annotations()));
    world.change_pool("default", |pool| pool.stamp = Some(theirs.clone()));
    let marks = |world: &World| {
        let stamps =
            [Stamp::of(&world.cluster().claims()[&claim].annotations), world.cluster().pools["default"].stamp.clone()];
        (world.disrupted().len(), stamps.map(|stamp| stamp.as_ref() == Some(&theirs)))
    };

    world.apply(pod("big").cpu(7900).replicas(1));
    world.undergo(Incident::Pause(true));
    world.undergo(Incident::Pause(false));
    world.run(HOUR);
    assert!(world.pods_of("big")[0].ready);
    assert_eq!((world.evictions().len(), marks(&world)), (evictions, (1, [true; 2])));

    world.undergo(Incident::Pause(true));
    world.tell(Event::Rival(false));
    world.run(120);
    assert_eq!((world.evictions().len(), marks(&world)), (evictions, (0, [false; 2])));
    world.undergo(Incident::Pause(false));
    world.run(HOUR);
    assert!(world.evictions().len() > evictions);
}

#[test]
fn nothing_voluntary_happens_while_the_watches_are_broken() {
    let mut world = World::eager(sparse_cluster(3));
    world.run_until(|world| world.evictions().len() >= 4);
    world.undergo(Incident::WatchOutage(seconds(240)));
    world.run(1);
    let disrupts =
        |action: &Action| matches!(action, Action::Evict(_) | Action::DeleteClaim(_) | Action::CreateClaim { .. });
    let before = world.count(disrupts);
    world.run(238);
    assert_eq!(world.count(disrupts), before);
    world.run(HOUR);
    world.assert_settled(36);
    assert!(world.cost() < 1.3, "{}", world.story());
}

#[test]
fn a_protected_pod_on_a_node_that_a_lagging_watch_shows_empty_is_never_evicted() {
    for delay in [0, 1, 2, 4, 7] {
        let mut world = World::lagging(cluster![pool("default"), node("n", &catalog().types["small"])], seconds(30));
        world.run(delay);
        world.apply(pod("batch-0").do_not_disrupt().on("n"));
        world.run(HOUR);
        assert_eq!(world.pods_of("batch")[0].node.as_deref(), Some("n"), "{delay}: {}", world.story());
        assert!(world.evictions().is_empty() && world.removals().is_empty());
    }
}

#[test]
fn a_dry_run_only_plans_and_says_what_it_would_do() {
    let mut cluster = sparse_cluster(3);
    pod("big").cpu(7900).replicas(1).add_to(&mut cluster);
    let mut world = World::eager_with(cluster, |options| options.tenon.dry_run = true);
    world.run(HOUR);
    assert_eq!(world.count(|action| !matches!(action, Action::Plan { .. })), 0);
    assert!(
        world.said("WouldDisrupt").len() >= 8 && world.said("WouldConsolidate")[0].message.starts_with("$4.32/h to")
    );
}

/// Lets the stabilization window pass, then has `web` shrink from 12 replicas to one.
fn shrunk_in_a_dry_run() -> World {
    let mut cluster = cluster![pool("default").budget(BudgetSize::Nodes(4))];
    for index in 0..4 {
        node(&format!("n{index}"), &catalog().types["large"]).add_to(&mut cluster);
        (0..3).for_each(|at| pod(&format!("web-{index}{at}")).cpu(2500).on(&format!("n{index}")).add_to(&mut cluster));
    }
    let mut world = World::new(cluster, catalog(), |options| {
        options.tenon.overrides.stabilization_window = Some(seconds(HOUR));
        options.tenon.dry_run = true;
    });
    world.run(2 * HOUR);
    world.scale("web", 1);
    world
}

#[test]
fn a_dry_run_keeps_room_for_recent_demand_as_the_loop_would() {
    let mut world = shrunk_in_a_dry_run();
    world.run(HOUR - 120);
    assert!(world.said("WouldDisrupt").is_empty(), "{}", world.story());
    world.run(600);
    assert!(world.said("WouldDisrupt").len() >= 3, "{}", world.story());
}
