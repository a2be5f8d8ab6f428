//! Discounts, Reserved Instances, Savings Plans and capacity reservations.

use tenon_catalog::ec2::{Listing, Overhead, classes};
use tenon_catalog::for_cluster;
use tenon_model::{Catalog, Money};

use crate::{class, cluster, dollars, is, node, object, offering, try_load};

const INSTANCES: &str = "acme/reservedInstances[0]";
const PLAN: &str = "acme/savingsPlans[0]";

fn agreement(spec: &str) -> String {
    object("tenon.sh/v1alpha1", "PriceAgreement", "acme", &format!("spec: {{{spec}}}"))
}

fn in_force(spec: &str, others: &[String]) -> Catalog {
    let cluster = cluster(&[&[agreement(spec)], others].concat());
    for_cluster(&cluster).0.in_force(&cluster)
}

fn paid_for(catalog: &Catalog) -> Vec<(&str, f64)> {
    catalog.paid_for.iter().map(|(name, amount)| (&**name, amount.dollars())).collect()
}

fn prepaid<'a>(catalog: &'a Catalog, name: &str, capacity_type: &str) -> Option<(&'a str, i64)> {
    offering(&catalog.types, name, capacity_type).prepaid.as_ref().map(|prepaid| (&*prepaid.quota, prepaid.uses))
}

#[test]
fn the_largest_discount_holds_and_overlays_come_after_it() {
    let (family, on_demand) = ("karpenter.k8s.aws/instance-family", is("karpenter.sh/capacity-type", "on-demand"));
    let spec = format!(
        "discounts: [{{discount: 50%, requirements: [{}]}}, {{discount: 10%, requirements: [{on_demand}]}}]",
        is(family, "m5")
    );
    let licence = format!("spec: {{requirements: [{}], priceAdjustment: '+1'}}", is(family, "r5"));
    let types = in_force(&spec, &[object("karpenter.sh/v1alpha1", "NodeOverlay", "o", &licence)]).types;
    assert_eq!(
        ["m5.large", "c5.large", "r5.large"].map(|name| dollars(&types, name, "on-demand")),
        [0.048, 0.0765, 1.1134]
    );
    assert_eq!(["m5.large", "c5.large"].map(|name| dollars(&types, name, "spot")), [0.0192, 0.034]);
}

#[test]
fn regional_instances_pay_for_every_size_of_the_family_in_proportion() {
    let nodes = [
        node("a", "m5.large", "on-demand", 1),
        node("b", "m5.large", "spot", 1),
        node("c", "m5d.large", "on-demand", 1),
    ];
    let catalog = in_force("reservedInstances: [{instanceType: m5.2xlarge, count: 1}]", &nodes);
    assert_eq!((paid_for(&catalog), catalog.quotas[INSTANCES]), (vec![("a", 0.096)], 3 * 16));
    assert_eq!(prepaid(&catalog, "m5.xlarge", "on-demand"), Some((INSTANCES, 32)));
    assert_eq!(prepaid(&catalog, "m5.metal", "on-demand"), prepaid(&catalog, "m5.24xlarge", "on-demand"));
    assert_eq!([prepaid(&catalog, "m5.large", "spot"), prepaid(&catalog, "m5d.large", "on-demand")], [None, None]);
    assert_eq!(dollars(&catalog.types, "m5.large", "on-demand"), 0.096);
}

#[test]
fn zonal_windows_and_gpu_instances_pay_only_for_their_like() {
    let launches = |fields: &str, name: &str| {
        let catalog = in_force(&format!("reservedInstances: [{{count: 2, {fields}}}]"), &[]);
        catalog.types[name].offerings.iter().filter(|offering| offering.prepaid.is_some()).count()
    };
    assert_eq!(launches("instanceType: m5.large, zone: us-east-1a", "m5.large"), 1);
    assert_eq!(launches("instanceType: m5.large, zone: us-east-1a", "m5.xlarge"), 0);
    assert_eq!(launches("instanceType: m5.large, operatingSystem: windows", "m5.large"), 0);
    assert_eq!(launches("instanceType: g5.xlarge", "g5.2xlarge"), 0);
    assert_eq!(launches("instanceType: g5.xlarge, sizeFlexible: true", "g5.2xlarge"), 6);
}

#[test]
fn a_plan_that_cannot_cover_all_goes_to_the_best_used_nodes() {
    let nodes = [1, 4, 3, 0].map(|cores| node(&format!("n{cores}"), "m5.xlarge", "on-demand", cores));
    // A node counts as $0.144, so this is two and a half.
    let catalog = in_force("savingsPlans: [{hourlyCommitment: 0.36, discount: 25%}]", &nodes);
    assert_eq!(paid_for(&catalog), [("n1", 0.096), ("n3", 0.192), ("n4", 0.192)]);
    assert_eq!((catalog.quotas[PLAN], prepaid(&catalog, "m5.large", "on-demand")), (0, Some((PLAN, 72_000_000))));
}

#[test]
fn the_narrowest_commitment_applies_first_and_the_next_takes_the_rest() {
    let spec = "savingsPlans: [{hourlyCommitment: 1, discount: 25%}, {hourlyCommitment: 0.024, discount: 50%, \
                instanceFamily: m5}], reservedInstances: [{instanceType: m5.large, count: 1}]";
    let cluster = cluster(&[agreement(spec), node("a", "m5.xlarge", "on-demand", 1)]);
    let (listed, _) = for_cluster(&cluster);
    let catalog = listed.in_force(&cluster);
    // Half by the instance, a quarter by the family's plan, and a quarter of $0.144 by the other.
    assert_eq!((paid_for(&catalog), Money(catalog.quotas[PLAN]).dollars()), (vec![("a", 0.192)], 0.964));
    assert_eq!(prepaid(&catalog, "m5.large", "on-demand"), Some((PLAN, Money::from_dollars(0.072).0)));
    let used = format!("Today's nodes use 100% of {INSTANCES}, 100% of acme/savingsPlans[1], 4% of {PLAN}.");
    assert_eq!(listed.notes_on_terms(&cluster), [used]);
}

#[test]
fn a_reservation_is_counted_down_by_its_own_nodes_until_they_are_gone() {
    let reservation = |id: &str, state: &str| {
        format!("{{id: {id}, availabilityZone: us-east-1a, instanceType: m5.large, state: {state}}}")
    };
    let held = format!(
        "status: {{capacityReservations: [{}, {}]}}",
        reservation("cr-1", "expiring"),
        reservation("cr-2", "active")
    );
    let reserved = |name: &str, id: &str| {
        let labels =
            format!("karpenter.k8s.aws/ec2nodeclass: default, karpenter.k8s.aws/capacity-reservation-id: {id}");
        node(name, "m5.large", &format!("reserved, {labels}"), 1)
    };
    let deleted = |node: String| node.replacen("  labels:", "  deletionTimestamp: 2026-01-05T00:00:00Z\n  labels:", 1);
    let cluster = cluster(&[
        class("default", &held),
        agreement("reservedInstances: [{instanceType: m5.large, count: 2}]"),
        reserved("a", "cr-2"),
        deleted(reserved("b", "cr-2")),
        deleted(node("c", "m5.large", "on-demand", 1)),
    ]);
    let listing = Listing {
        reservations: [("cr-1".into(), 1), ("cr-2".into(), 5)].into(),
        ..Listing::embedded("us-east-1", &[])
    };
    let listed = listing.catalog(&classes(&cluster), &Overhead::default());
    let catalog = listed.in_force(&cluster);
    assert_eq!(["cr-1", "cr-2", INSTANCES].map(|quota| catalog.quotas[quota]), [1, 3, 16]);
    assert_eq!(paid_for(&catalog), [("a", 0.096), ("b", 0.096)]);
    let offerings =
        catalog.by_class["default"]["m5.large"].offerings.iter().filter(|it| &*it.capacity_type == "reserved");
    assert_eq!(offerings.map(|it| it.available).collect::<Vec<_>>(), [false, true]);

    let ended = crate::cluster(&[reserved("d", "cr-9")]);
    let catalog = listed.in_force(&ended);
    assert_eq!((catalog.quotas["cr-1"], catalog.quotas["cr-2"], paid_for(&catalog)), (1, 5, vec![]));
    assert_eq!(catalog.price_of(&ended.nodes()["d"].labels, &Default::default()).hourly.dollars(), 0.096);
}

#[test]
fn slips_are_refused_or_pointed_out() {
    let pool = is("karpenter.sh/nodepool", "web");
    let cases = [
        ("discounts: [{discount: 7}]", "discounts[0].discount: \"7\" is not 0 or a percentage"),
        (&format!("discounts: [{{discount: 7%, requirements: [{pool}]}}]"), "discounts[0].requirements[0].key: a bill"),
        ("reservedInstances: [{instanceType: m5.large}]", "reservedInstances[0].count: missing"),
        ("reservedInstances: [{instanceType: m5.large, count: -1}]", "reservedInstances[0].count: \"-1\" is not"),
        (
            "savingsPlans: [{hourlyCommitment: '1,50', discount: 7%}]",
            "savingsPlans[0].hourlyCommitment: \"1,50\" is not",
        ),
        ("savingsPlans: [{hourlyCommitment: 1, discount: 100%}]", "savingsPlans[0].discount: must be less"),
    ];
    for (spec, start) in cases {
        let error = try_load(&[agreement(spec)]).unwrap_err();
        assert!(error.starts_with(&format!("in: PriceAgreement acme: spec.{start}")), "{error}");
    }
    let loaded = try_load(&[agreement("reservedInstances: [{instanceType: m5-large, count: 1, az: a}]")]).unwrap();
    assert_eq!(loaded.warnings, ["in: PriceAgreement acme: spec.reservedInstances.az: no such field; it is ignored"]);
    let notes = for_cluster(&loaded.cluster).0.notes_on_terms(&loaded.cluster);
    assert_eq!(notes, [format!("PriceAgreement {INSTANCES} matches no instance type of the catalog.")]);
}
