use tenon_control::Action;
use tenon_fixtures::{catalog, cluster, node, pdb, pod, pool};
use tenon_model::{Amount, BudgetSize, Cluster, Mode, SettingsPatch};

use super::sparse_cluster;
use crate::world::{World, policy, seconds};

/// Three dear nodes, each with the pods of one small one, in different zones.
pub fn oversized_cluster() -> Cluster {
    let large = &catalog().types["large"];
    let nodes = ["a", "b", "c"].map(|zone| node(zone, large).zone(zone));
    let pods =
        ["a", "b", "c"].map(|zone| pod(&format!("{zone}-0")).cpu(1500).select(tenon_model::keys::ZONE, zone).on(zone));
    cluster![pool("default").budget(BudgetSize::Nodes(3)), nodes.to_vec(), pods.to_vec()]
}

#[test]
fn shrinks_a_sparse_cluster_moving_each_pod_once_and_then_rests() {
    let mut world = World::eager(sparse_cluster(3));
    world.run(600);
    world.assert_settled(36);
    assert!(world.cost() < 1.09, "{}", world.cost());
    let original = sparse_cluster(3);
    assert!(world.evictions().iter().all(|(_, pod, _)| original.pod(pod).is_some()), "a replacement was moved again");
    assert_eq!(world.most_disrupted(), 3);

    let writes = |world: &World| world.count(|action| !matches!(action, Action::Plan { .. } | Action::ProbeWebhook));
    let (before, actions) = (writes(&world), world.actions().len());
    world.run(24 * 3600);
    assert_eq!(writes(&world), before + 1, "only the ledger is written, at midnight");
    assert!(world.actions().len() <= actions + 5);
}

#[test]
fn a_replacement_is_initialized_before_any_eviction() {
    let mut world = World::eager(oversized_cluster());
    world.run_until(|world| !world.evictions().is_empty());
    let is_new = |claim: &&std::sync::Arc<tenon_model::Claim>| claim.name.starts_with("default-");
    assert!(world.cluster().claims().values().filter(is_new).any(|claim| claim.is("Initialized")));
    world.run(600);
    world.assert_settled(3);
    assert!(world.cost() < 0.31);
    assert!(world.said("Provisioning").is_empty());
}

#[test]
fn starts_with_one_node_and_widens_as_pods_come_back() {
    let mut world = World::eager(sparse_cluster(8));
    world.run_until(|world| world.cluster().nodes().len() < 12);
    assert_eq!(world.most_disrupted(), 1);
    world.run(600);
    assert!(world.most_disrupted() >= 4, "{}", world.most_disrupted());
}

#[test]
fn stops_and_says_why_while_moved_pods_are_not_ready() {
    let mut world = World::eager(sparse_cluster(8));
    world.faults_mut().pods_stay_unready = true;
    world.run(1800);
    world.restart();
    world.run(1800);
    assert_eq!(world.evictions().len(), 3);
    assert!(world.said("DisruptionStopped")[0].message.contains("not ready"));
    assert!(world.cluster().nodes().values().all(|node| node.taints.is_empty()));

    world.faults_mut().pods_stay_unready = false;
    for pod in world.cluster().pods().cloned().collect::<Vec<_>>() {
        world.change_pod(&pod.key, |pod| pod.ready = true);
    }
    world.run(3600);
    world.assert_settled(36);
    assert!(world.cost() < 1.09);
}

#[test]
fn a_closed_budget_touches_nothing() {
    let mut world = World::eager(sparse_cluster(0));
    world.run(3600);
    // The one write begins the history of its demand.
    assert_eq!(world.count(|action| matches!(action, Action::SaveState(..))), 1);
    // Each claim gets its hash, and the pool its status and then its hash.
    let is_bookkeeping = |action: &Action| matches!(action, Action::EditClaim(..) | Action::EditPool(..));
    assert_eq!(world.count(is_bookkeeping), 12 + 2);
    assert_eq!(world.count(|action| !matches!(action, Action::Plan { .. } | Action::ProbeWebhook)), 1 + 12 + 2);
}

#[test]
fn a_node_that_is_not_ready_uses_up_the_budget() {
    let mut world = World::eager(sparse_cluster(2));
    world.change_node("n0", |node| (node.ready, node.do_not_disrupt) = (false, true));
    world.run(900);
    assert_eq!(world.most_disrupted(), 1, "{}", world.story());
}

#[test]
fn keeps_to_a_disruption_budget_without_being_refused() {
    let mut cluster = sparse_cluster(8);
    cluster.apply(pdb("api", 1));
    let mut world = World::eager(cluster);
    world.run(900);
    world.assert_settled(36);
    assert!(world.cost() < 1.09);
    assert_eq!(world.refused_evictions(), 0);
    assert!(world.said("StepUndone").is_empty() && world.said("StepSkipped").is_empty(), "{:#?}", world.notices());
}

#[test]
fn keeps_to_the_eviction_rate() {
    let mut cluster = sparse_cluster(8);
    cluster.apply(policy(SettingsPatch { max_evictions_per_minute: Some(Amount::Pods(4)), ..Default::default() }));
    let mut world = World::eager(cluster);
    world.run(1200);
    world.assert_settled(36);
    assert!(world.cost() < 1.09);
    assert!(world.evictions().windows(5).all(|five| five[4].0 >= five[0].0 + seconds(60)));
}

#[test]
fn observing_reports_and_provisions_but_disrupts_nothing() {
    let mut cluster = sparse_cluster(3);
    cluster.apply(policy(SettingsPatch { mode: Some(Mode::Observe), ..Default::default() }));
    let mut world = World::eager(cluster);
    world.apply(pod("big-0").cpu(7000));
    world.run(600);
    world.assert_settled(37);
    assert_eq!((world.most_disrupted(), world.cluster().nodes().len()), (0, 13));
    assert!(world.said("WouldDisrupt").len() >= 8);
}

#[test]
fn empty_nodes_go_together() {
    let large = &catalog().types["large"];
    let nodes: Vec<_> = (0..6).map(|index| node(&format!("n{index}"), large)).collect();
    let mut world = World::eager(cluster![pool("default").budget(BudgetSize::Nodes(6)), nodes]);
    world.run(30);
    assert_eq!((world.most_disrupted(), world.cluster().claims().len()), (6, 0));
}

#[test]
fn records_pod_events_only_where_consolidate_after_reads_them() {
    for (wait, is_recorded) in [(0, false), (300, true)] {
        let pool = pool("default").with(|pool| pool.consolidate_after = Some(seconds(wait)));
        let mut world = World::eager(cluster![pool, node("n", &catalog().types["small"]), pod("web-0").on("n")]);
        world.apply(pod("web-1").with(|pod| pod.unschedulable = false));
        world.run(10);
        assert_eq!(world.cluster().claims()["n-claim"].last_pod_event.is_some(), is_recorded);
    }
}
