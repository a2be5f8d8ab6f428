use tenon_control::{Action, Event};
use tenon_fixtures::{Fixture, catalog, pod};
use tenon_model::{Budget, BudgetSize, Cluster, DisruptionReason, Drift, Operator, Requirement, Stamp, keys};

use super::{full_cluster, with_claims, with_pool};
use crate::world::{HOUR, World, seconds};

fn drifted(world: &World) -> Vec<String> {
    let claims = world.cluster().claims().values().filter(|claim| claim.is("Drifted"));
    claims.map(|claim| format!("{} {}", claim.name, claim.conditions["Drifted"].reason)).collect()
}

fn relabel(world: &mut World) {
    world.run(30);
    world.change_pool("default", |pool| pool.labels.insert("team", "new"));
}

/// As Karpenter leaves a fleet, but that the claim of `behind` was made from an older template.
fn karpenters(cluster: Cluster, behind: &str) -> Cluster {
    let stamp = |hash: &str| Stamp { hash: hash.into(), version: "v3".into() };
    let cluster = with_pool(cluster, |pool| pool.stamp = Some(stamp("111")));
    with_claims(cluster, |claim| {
        claim.annotations = stamp(if *claim.name == *behind { "99" } else { "111" }).annotations()
    })
}

#[test]
fn a_rolling_fleet_lands_on_its_cheapest_shape_and_moves_each_pod_once() {
    let mut world = World::eager(full_cluster(8, 2));
    relabel(&mut world);
    world.run(HOUR);
    world.assert_settled(8);
    assert!(world.cluster().nodes().values().all(|node| node.labels.has("team", "new")), "{}", world.story());
    assert_eq!((world.evictions().len(), world.most_disrupted(), world.launches().len()), (8, 2, 2));
    assert!(world.said("Provisioning").is_empty() && drifted(&world).is_empty());
}

#[test]
fn a_budget_for_drift_holds_it_and_the_node_says_so() {
    let frozen = Budget { nodes: BudgetSize::Nodes(0), schedule: None, reasons: Some(vec![DisruptionReason::Drifted]) };
    let mut world = World::eager(with_pool(full_cluster(2, 2), |pool| pool.budgets.push(frozen)));
    relabel(&mut world);
    world.run(HOUR);
    assert_eq!(drifted(&world), ["n0-claim NodePoolDrifted", "n1-claim NodePoolDrifted"]);
    assert_eq!((world.churn(), world.said("DisruptionBlocked").len()), ([0; 3], 2));

    world.change_pool("default", |pool| pool.labels.remove("team"));
    world.run(10);
    assert!(drifted(&world).is_empty());
}

#[test]
fn narrowed_requirements_drift_and_widened_ones_do_not() {
    let zones = |zones: &[&str]| vec![Requirement::new(keys::ZONE, Operator::In, zones.iter().copied()).into()];
    let mut world = World::eager(with_pool(full_cluster(1, 1), |pool| pool.requirements = zones(&["a"])));
    world.change_pool("default", |pool| pool.requirements = zones(&["a", "b"]));
    world.run(600);
    assert_eq!(world.churn(), [0; 3]);
    world.change_pool("default", |pool| pool.requirements = zones(&["b"]));
    world.run(2);
    assert_eq!(drifted(&world), ["n0-claim RequirementsDrifted"]);
    world.run(600);
    world.assert_settled(1);
    assert!(world.cluster().nodes().values().all(|node| node.labels.has(keys::ZONE, "b")));
}

#[test]
fn a_providers_drift_outlasts_a_restart_until_the_provider_takes_it_back() {
    let mut world = World::eager(full_cluster(1, 0));
    world.tell(Event::Drifted("n0-claim".into(), Some(Drift { reason: "AMIDrift".into(), message: "old".into() })));
    world.run(5);
    world.restart();
    world.run(60);
    assert_eq!(drifted(&world), ["n0-claim AMIDrift"]);
    world.tell(Event::Drifted("n0-claim".into(), None));
    world.run(5);
    assert!(drifted(&world).is_empty());
}

#[test]
fn a_type_that_has_left_a_complete_catalog_drifts() {
    for (is_complete, launches) in [(false, 0), (true, 1)] {
        let mut listed = catalog();
        listed.types.remove("small");
        let mut world =
            World::new(full_cluster(1, 1), listed, |options| options.tenon.catalog_is_complete = is_complete);
        world.run(HOUR);
        assert_eq!(world.launches().len(), launches, "{}", world.story());
    }
}

#[test]
fn a_take_over_restarts_nothing_and_leaves_hashes_that_karpenter_takes_back() {
    let mut world = World::eager(karpenters(full_cluster(2, 2), ""));
    world.run(HOUR);
    assert_eq!((world.churn(), drifted(&world).len()), ([0; 3], 0));
    let own = world.cluster().pools["default"].stamp.clone().filter(Stamp::is_own).expect("Tenon's stamp");
    assert!(world.cluster().claims().values().all(|claim| Stamp::of(&claim.annotations).as_ref() == Some(&own)));
    let stamps = world.actions().into_iter().filter_map(|(_, action)| match action {
        Action::EditClaim(_, edit) => Stamp::of(&edit.annotations).map(|_| "claim"),
        Action::EditPool(_, edit) => Stamp::of(&edit.annotations).map(|_| "pool"),
        _ => None,
    });
    assert_eq!(stamps.collect::<Vec<_>>(), ["claim", "claim", "pool"]);
}

#[test]
fn a_claim_that_had_drifted_under_karpenter_stays_drifted() {
    let mut world = World::eager(karpenters(full_cluster(2, 0), "n1-claim"));
    world.run(60);
    world.restart();
    world.run(60);
    assert_eq!(drifted(&world), ["n1-claim NodePoolDrifted"]);
}

#[test]
fn a_protected_pod_holds_a_drifted_node_unless_that_has_a_grace_period() {
    for grace in [None, Some(seconds(HOUR))] {
        let mut cluster = full_cluster(1, 1);
        pod("batch-0").cpu(50).do_not_disrupt().on("n0").add_to(&mut cluster);
        let mut world = World::eager(with_claims(cluster, |claim| claim.termination_grace_period = grace));
        relabel(&mut world);
        world.run(HOUR - 120);
        assert_eq!((world.evictions_of("web").len(), world.evictions_of("batch").len()), (grace.iter().count(), 0));
        world.run(HOUR);
        world.assert_settled(2);
        assert_eq!(world.cluster().nodes().contains_key("n0"), grace.is_none(), "{}", world.story());
    }
}

#[test]
fn a_daemon_that_no_longer_fits_gets_room_within_the_budget() {
    let mut world = World::eager(full_cluster(3, 1));
    world.run(60);
    world.apply(pod("agent").cpu(300).daemon_set());
    world.run(2 * HOUR);
    world.assert_settled(3 + world.cluster().nodes().len());
    assert_eq!((world.evictions_of("web").len(), world.most_disrupted()), (3, 1));
}

#[test]
fn a_daemon_that_fits_nowhere_replaces_nothing() {
    let mut world = World::eager(full_cluster(2, 2));
    world.apply(pod("agent").cpu(7000).daemon_set());
    world.run(2 * HOUR);
    assert_eq!(world.churn(), [0; 3], "{}", world.story());
}

#[test]
fn a_grace_period_does_not_overrule_a_pod_that_tenon_cannot_place() {
    let mut cluster = full_cluster(1, 1);
    let device =
        pod("batch-0").cpu(50).do_not_disrupt().shape(|shape| shape.unmodelled = Some("claims a device".into()));
    device.on("n0").add_to(&mut cluster);
    let mut world = World::eager(with_claims(cluster, |claim| claim.termination_grace_period = Some(seconds(60))));
    relabel(&mut world);
    world.run(HOUR);
    assert!(world.churn() == [0; 3] && world.said("StepSkipped").is_empty(), "{}", world.story());
    assert!(world.said("DisruptionBlocked").last().unwrap().message.contains("claims a device"), "{}", world.story());
}
