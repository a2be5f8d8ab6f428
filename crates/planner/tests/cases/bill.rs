//! Capacity that is paid for already, burstable types, and a pool's own view of the catalog.

use std::sync::Arc;

use tenon_fixtures::{catalog, cluster, instance_type, node, pod, pool};
use tenon_model::{Burst, Catalog, InstanceType, Money, Offering, Plan, Prepaid};

use super::{drained, kept, launched, of_type, plan_with, types};

const RESERVATION: &str = "example.com/reservation";

/// With reservations for so many `medium` nodes in zone `a`.
fn reserved(counts: &[(&str, i64)]) -> Catalog {
    let mut catalog = catalog();
    let kind = Arc::make_mut(catalog.types.get_mut("medium").unwrap());
    for &(id, count) in counts {
        catalog.quotas.insert(id.into(), count);
        kind.offerings.push(Offering {
            capacity_type: "reserved".into(),
            labels: [(RESERVATION, id)].into_iter().collect(),
            prepaid: Some(Prepaid { quota: id.into(), uses: 1 }),
            ..kind.offerings[0].clone()
        });
    }
    catalog
}

/// With so many dollars an hour left of a commitment that covers these types.
pub fn committed(dollars: f64, types: &[&str]) -> Catalog {
    let mut catalog = catalog();
    catalog.quotas.insert("plan".into(), Money::from_dollars(dollars).0);
    let covered = catalog.types.values_mut().filter(|kind| types.contains(&&*kind.name));
    for offering in covered.flat_map(|kind| &mut Arc::make_mut(kind).offerings) {
        offering.prepaid = Some(Prepaid { quota: "plan".into(), uses: offering.price.hourly.0 });
    }
    catalog
}

fn quotas(plan: &Plan) -> Vec<&str> {
    launched(plan, |launch| launch.choice.prepaid.as_deref().unwrap_or("none"))
}

/// Half the price of `small`, for a fifth of its CPU.
fn burstable() -> InstanceType {
    let burst = Some(Burst { baseline: 400, per_core: Money::from_dollars(0.05) });
    InstanceType { burst, ..instance_type("burstable", 2, 4, 0.05) }
}

fn with_burstable() -> Catalog {
    Catalog::from_iter([burstable(), instance_type("small", 2, 4, 0.10)])
}

#[test]
fn reservations_are_filled_first_and_no_further_than_their_count() {
    let cluster = cluster![pool("default"), pod("web").cpu(2000).replicas(7)];
    let plan = plan_with(&cluster, &reserved(&[("cr-1", 1), ("cr-2", 2), ("cr-3", 0)]), |_| {});
    assert_eq!((quotas(&plan), plan.cost.after), (vec!["cr-1", "cr-2", "cr-2", "none"], Money::from_dollars(0.10)));
}

#[test]
fn a_pod_that_needs_a_reservation_learns_that_it_is_used_up() {
    let cluster = cluster![pool("default"), pod("web").cpu(4000).select(RESERVATION, "cr-2").replicas(2)];
    let plan = plan_with(&cluster, &reserved(&[("cr-1", 5), ("cr-2", 1)]), |_| {});
    assert_eq!(quotas(&plan), ["cr-2"]);
    assert_eq!(plan.unschedulable[0].message, "NodePool default has used up the reservations that suit the pod");
}

#[test]
fn pods_move_to_an_idle_reservation() {
    let cluster = cluster![pool("default"), of_type("n1", "small"), pod("web-1").cpu(2000).on("n1")];
    let plan = plan_with(&cluster, &reserved(&[("cr-1", 1)]), |_| {});
    assert_eq!((types(&plan), plan.cost.after), (vec!["medium"], Money::ZERO));
}

#[test]
fn a_commitment_is_spent_sparingly_and_then_launches_cost_their_price() {
    let catalog = committed(0.36, &["small", "medium", "large"]);
    let plan = |pods| plan_with(&cluster![pool("default"), pod("web").cpu(2000).replicas(pods)], &catalog, |_| {});
    assert_eq!((types(&plan(1)), quotas(&plan(1))), (vec!["small"], vec!["plan"]));
    assert_eq!((quotas(&plan(8)), plan(8).cost.after), (vec!["none", "plan"], Money::from_dollars(0.36)));
}

#[test]
fn a_node_that_is_paid_for_stays_and_is_filled_first() {
    let mut catalog = catalog();
    catalog.paid_for.insert("n2".into(), Money::from_dollars(0.36));
    let nodes = || vec![of_type("n1", "small"), of_type("n2", "large")];
    let merged = plan_with(&cluster![pool("default"), nodes(), pod("web-1").cpu(1000).on("n1")], &catalog, |_| {});
    assert_eq!(
        (drained(&merged), merged.cost.before, merged.cost.after),
        (vec!["n1"], Money::from_dollars(0.1), Money::ZERO)
    );
    let placed = plan_with(&cluster![pool("default"), nodes(), pod("web-1")], &catalog, |it| it.consolidate = false);
    assert_eq!(&*placed.moves().next().unwrap().to, "n2");
    let idle = plan_with(&cluster![pool("default"), nodes()], &catalog, |_| {});
    assert!(kept(&idle, "n2").hold.message.contains("commitment pays for it"), "{idle:?}");
}

#[test]
fn removing_a_node_that_is_partly_paid_for_saves_only_the_rest() {
    let cluster = cluster![pool("default"), of_type("n1", "large"), pod("web-1").cpu(1000).on("n1")];
    let replacements = |paid| {
        let mut catalog = catalog();
        catalog.paid_for.insert("n1".into(), Money::from_dollars(paid));
        plan_with(&cluster, &catalog, |_| {}).launches().count()
    };
    assert_eq!([0.20, 0.27].map(replacements), [1, 0]);
}

#[test]
fn a_drifted_node_leaves_its_commitment_to_its_replacement() {
    let mut catalog = committed(0.0, &["large"]);
    catalog.paid_for.insert("n1".into(), Money::from_dollars(0.36));
    let cluster = cluster![pool("default"), of_type("n1", "large").drifted(), pod("web-1").on("n1")];
    let plan = plan_with(&cluster, &catalog, |_| {});
    assert_eq!((types(&plan), plan.cost.after), (vec!["large"], Money::ZERO));
}

#[test]
fn a_burstable_type_wins_only_if_it_is_cheaper_with_its_credits() {
    let plan = |cpu| plan_with(&cluster![pool("default"), pod("web-1").cpu(cpu)], &with_burstable(), |_| {});
    assert_eq!((types(&plan(1000)), plan(1000).cost.after), (vec!["burstable"], Money::from_dollars(0.08)));
    assert_eq!(types(&plan(1900)), ["small"]);
}

#[test]
fn a_busy_burstable_node_is_replaced() {
    let cluster = cluster![pool("default"), node("n1", &burstable()), pod("web-1").cpu(2000).on("n1")];
    let plan = plan_with(&cluster, &with_burstable(), |_| {});
    assert_eq!((types(&plan), plan.cost.before), (vec!["small"], Money::from_dollars(0.13)));
}

#[test]
fn the_bound_counts_credits_too() {
    let cluster = cluster![pool("default"), pod("web").cpu(500).replicas(80)];
    let cost = plan_with(&cluster, &with_burstable(), |_| {}).cost;
    assert_eq!(cost.after, Money::from_dollars(2.0));
    assert!(cost.lower_bound > cost.after.times(0.97), "{cost:?}");
}

#[test]
fn a_pool_launches_from_its_own_view_of_the_types() {
    let mut catalog = catalog();
    catalog.by_pool.insert("default".into(), Catalog::from_iter([instance_type("medium", 4, 8, 0.05)]).types);
    let plan = plan_with(&cluster![pool("default"), pod("web-1")], &catalog, |_| {});
    assert_eq!((types(&plan), plan.cost.after), (vec!["medium"], Money::from_dollars(0.05)));
}

#[test]
fn a_partition_is_chosen_only_if_a_pod_depends_on_it() {
    let (key, mut kind) = ("example.com/partition", instance_type("small", 2, 4, 0.10));
    let partition = |number| Offering { labels: [(key, number)].into_iter().collect(), ..kind.offerings[0].clone() };
    kind.offerings = ["1", "2"].map(partition).into();
    let catalog = Catalog::from_iter([kind]);
    for (web, expected) in [(pod("web-1"), "open"), (pod("web-1").select(key, "2"), "2")] {
        let plan = plan_with(&cluster![pool("default"), web], &catalog, |_| {});
        assert_eq!(launched(&plan, |launch| launch.labels.get(key).map_or("open", |value| value)), [expected]);
        assert_eq!(plan.steps[0].launches[0].alternatives, []);
    }
}

#[test]
fn a_buffer_burns_no_credits() {
    let cluster = cluster![pool("default"), pod("spare").cpu(2000).buffer(3)];
    assert_eq!(plan_with(&cluster, &Catalog::from_iter([burstable()]), |_| {}).cost.after, Money::from_dollars(0.15));
}
