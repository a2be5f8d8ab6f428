//! The rules that keep spot nodes from racing to the cheapest offering.

use tenon_fixtures::{NodeBuilder, ZONES, cluster, instance_type, node, pod, pool};
use tenon_model::{
    BudgetSize, Catalog, Cluster, InstanceType, KeptReason, Money, OfferingId, Outlook, Plan, SPOT, keys,
};

use super::{kept, launched, plan_with, types};

/// Sold on spot in so many zones.
fn spot_type(name: &str, cpus: i64, dollars: f64, zones: usize) -> InstanceType {
    let mut kind = instance_type(name, cpus, 2 * cpus, dollars);
    kind.offerings.truncate(zones);
    kind.offerings.iter_mut().for_each(|offering| offering.capacity_type = SPOT.into());
    kind
}

fn dear_node(name: &str) -> NodeBuilder {
    node(name, &spot_type("dear", 8, 1.0, 1))
}

/// One node at $1 whose pod takes so many of its 8,000 millicores.
fn one_node(millicores: i64) -> Cluster {
    cluster![pool("default"), dear_node("n1"), pod("web-1").cpu(millicores).on("n1")]
}

fn beside_dear(other: InstanceType) -> Catalog {
    Catalog::from_iter([spot_type("dear", 8, 1.0, 1), other])
}

fn swap(millicores: i64, dollars: f64, zones: usize) -> Plan {
    plan_with(&one_node(millicores), &beside_dear(spot_type("same", 8, dollars, zones)), |_| {})
}

#[test]
fn an_idle_node_shrinks_onto_a_single_offering_unless_the_gate_is_false() {
    let (cluster, catalog) = (one_node(5000), beside_dear(spot_type("smaller", 6, 0.9, 1)));
    assert_eq!(types(&plan_with(&cluster, &catalog, |_| {})), ["smaller"]);
    let gated = plan_with(&cluster, &catalog, |request| request.spot_to_spot = false);
    assert_eq!(kept(&gated, "n1").hold.reason, KeptReason::SpotRules);
}

#[test]
fn a_false_gate_still_lets_spot_nodes_go() {
    let pods = vec![pod("web-1").on("n1"), pod("web-2").on("n2")];
    let cluster = cluster![pool("default"), dear_node("n1"), dear_node("n2"), pods];
    let plan = plan_with(&cluster, &beside_dear(spot_type("small", 2, 0.1, 3)), |request| request.spot_to_spot = false);
    assert_eq!((plan.cost.after, plan.launches().count()), (Money::from_dollars(1.0), 0));
}

#[test]
fn a_swap_must_repay_its_cost_before_prices_move() {
    let swap = |millicores, dollars, eviction_cost| {
        plan_with(&one_node(millicores), &beside_dear(spot_type("same", 8, dollars, 3)), |request| {
            request.overrides.eviction_cost = Some(Money::from_dollars(eviction_cost));
        })
    };
    assert_eq!(types(&swap(8000, 0.9, 0.05)), ["same"]);
    // A day's saving would repay this restart, but a tenth of a spot price lasts only 11 hours.
    assert!(swap(8000, 0.9, 0.3).steps.is_empty());
    assert_eq!(kept(&swap(7000, 0.9, 0.3), "n1").hold.reason, KeptReason::SpotRules);
    assert_eq!(types(&swap(8000, 0.8, 0.3)), ["same"]);
}

#[test]
fn a_swap_needs_three_offerings_or_a_large_saving() {
    assert_eq!(kept(&swap(8000, 0.7, 2), "n1").hold.reason, KeptReason::SpotRules);
    assert_eq!(types(&swap(8000, 0.55, 1)), ["same"]);
}

#[test]
fn a_passing_dip_a_passed_over_a_risky_or_a_shunned_offering_draws_no_swap() {
    let catalog = beside_dear(spot_type("same", 8, 0.5, 1));
    let id = OfferingId::new(&catalog.types["same"], &catalog.types["same"].offerings[0]);
    let edits: [fn(&mut Outlook); 4] = [
        |outlook| outlook.usual_price = Some(Money::from_dollars(0.95)),
        |outlook| outlook.least_price = Money::from_dollars(0.95),
        |outlook| outlook.hazard = 1.0,
        |outlook| outlook.is_shunned = true,
    ];
    assert_eq!(types(&plan_with(&one_node(8000), &catalog, |_| {})), ["same"]);
    for edit in edits {
        let plan =
            plan_with(&one_node(8000), &catalog, |request| edit(request.outlooks.entry(id.clone()).or_default()));
        assert!(plan.steps.is_empty(), "{plan:?}");
    }
}

#[test]
fn no_offering_gets_more_than_a_quarter_of_a_large_pool() {
    let kinds = [spot_type("dear", 8, 1.0, 1), spot_type("best", 2, 0.10, 3), spot_type("next", 2, 0.11, 3)];
    let nodes: Vec<_> = (0..12).map(|at| dear_node(&format!("n{at}"))).collect();
    let pods: Vec<_> = (0..12)
        .map(|at| pod(&format!("web-{at}")).cpu(1900).avoid("web", keys::HOSTNAME).on(&format!("n{at}")))
        .collect();
    let cluster = cluster![pool("default").budget(BudgetSize::Nodes(12)), nodes, pods];
    let plan = plan_with(&cluster, &Catalog::from_iter(kinds), |_| {});
    assert_eq!(launched(&plan, |launch| &launch.choice.zone).len(), 12);
    for (kind, zone) in ["best", "next"].into_iter().flat_map(|kind| ZONES.map(|zone| (kind, zone))) {
        let own =
            plan.launches().filter(|launch| (&*launch.choice.instance_type, &*launch.choice.zone) == (kind, zone));
        assert!(own.count() <= 3, "{kind} in {zone}: {plan:?}");
    }
}

#[test]
fn the_rules_can_be_lifted() {
    let catalog = beside_dear(spot_type("same", 8, 0.9, 1));
    assert_eq!(types(&plan_with(&one_node(8000), &catalog, |request| request.spot_rules = false)), ["same"]);
}
