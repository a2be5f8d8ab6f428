//! NodeOverlays.

use std::sync::Arc;

use tenon_catalog::for_cluster;
use tenon_model::{Catalog, Cluster};

use crate::{cluster, dollars, is, node, object, offering, pool, try_load};

fn overlay(name: &str, requirements: &str, fields: &str) -> String {
    object("karpenter.sh/v1alpha1", "NodeOverlay", name, &format!("spec: {{requirements: [{requirements}], {fields}}}"))
}

fn of_type(name: &str) -> String {
    is("node.kubernetes.io/instance-type", name)
}

fn in_force(objects: &[String]) -> (Cluster, Catalog) {
    let fleet = [pool("web", "team: web", ""), pool("batch", "", ""), node("a", "m5.large", "on-demand", 1)];
    let cluster = cluster(&[&fleet, objects].concat());
    let catalog = for_cluster(&cluster).0.in_force(&cluster);
    (cluster, catalog)
}

#[test]
fn without_terms_the_catalog_is_the_providers() {
    let cluster = cluster(&[pool("web", "", ""), node("a", "m5.large", "on-demand", 1)]);
    let (listed, _) = for_cluster(&cluster);
    let in_force = listed.in_force(&cluster);
    assert_eq!(in_force, listed);
    assert!(in_force.types.values().zip(listed.types.values()).all(|(a, b)| Arc::ptr_eq(a, b)));
}

#[test]
fn a_price_is_replaced_or_adjusted_and_never_negative() {
    let cases = [
        ("price: '0.5'", 0.5),
        ("price: 0.5", 0.5),
        ("priceAdjustment: '+0.004'", 0.1),
        ("priceAdjustment: -0.006", 0.09),
        ("priceAdjustment: '-1'", 0.0),
        ("priceAdjustment: +50%", 0.144),
        ("priceAdjustment: -12.5%", 0.084),
        ("priceAdjustment: -100%", 0.0),
    ];
    let fleet = cluster(&[node("a", "m5.large", "spot", 1)]);
    let (listed, _) = for_cluster(&fleet);
    let on_demand = format!("{}, {}", of_type("m5.large"), is("karpenter.sh/capacity-type", "on-demand"));
    for (fields, expected) in cases {
        let types = listed.in_force(&cluster(&[overlay("o", &on_demand, fields)])).types;
        assert_eq!(dollars(&types, "m5.large", "on-demand"), expected, "{fields}");
        assert_eq!((dollars(&types, "m5.large", "spot"), dollars(&types, "c5.large", "on-demand")), (0.0384, 0.085));
    }
}

#[test]
fn the_heaviest_wins_each_setting_and_adjustments_do_not_add_up() {
    let (_, catalog) = in_force(&[
        overlay("all", "", "priceAdjustment: +100%, capacity: {example.com/fuse: 1, example.com/key: 3}"),
        overlay("m5", &of_type("m5.large"), "weight: 5, priceAdjustment: -50%, capacity: {example.com/fuse: 2}"),
    ]);
    let seen = |name: &str| {
        let room = &catalog.types[name].allocatable;
        (dollars(&catalog.types, name, "on-demand"), room.get("example.com/fuse"), room.get("example.com/key"))
    };
    assert_eq!([seen("m5.large"), seen("c5.large")], [(0.048, 2, 3), (0.17, 1, 3)]);
}

#[test]
fn of_equal_weights_that_set_the_same_thing_the_earlier_name_has_no_effect_at_all() {
    let (cluster, catalog) = in_force(&[
        overlay("a", &of_type("m5.large, c5.large"), "price: '1', capacity: {example.com/fuse: 1}"),
        overlay("b", &of_type("m5.large"), "price: '2'"),
        overlay("c", &of_type("m5.large"), "capacity: {example.com/key: 1}"),
        // It clashes only with one that is out.
        overlay("0", &of_type("c5.large"), "price: '3'"),
    ]);
    assert_eq!(catalog.overlay_conflicts(&cluster), [("a".into(), "b".into())].into());
    assert_eq!(["m5.large", "c5.large"].map(|name| dollars(&catalog.types, name, "on-demand")), [2.0, 3.0]);
    let room = &catalog.types["m5.large"].allocatable;
    assert_eq!((room.get("example.com/fuse"), room.get("example.com/key")), (0, 1));
    assert!(catalog.notes_on_terms(&cluster)[0].starts_with("NodeOverlay a has no effect: b has the same weight"));
}

#[test]
fn a_pools_name_and_labels_select_its_view_and_price_its_nodes() {
    let (cluster, catalog) = in_force(&[
        overlay("by-label", &is("team", "web"), "price: '1'"),
        overlay("by-name", &is("karpenter.sh/nodepool", "batch"), "price: '2'"),
        pool("other", "", ""),
        node("b", "m5.large", "on-demand, karpenter.sh/nodepool: batch", 1),
    ]);
    assert!(catalog.overlay_conflicts(&cluster).is_empty());
    let price = |pool: &str| dollars(catalog.types_for(&cluster.pools[pool]), "m5.large", "on-demand");
    assert_eq!(["web", "batch", "other"].map(price), [1.0, 2.0, 0.096]);
    let running = |name: &str| catalog.price_of(&cluster.nodes()[name].labels, &Default::default()).hourly.dollars();
    assert_eq!(["a", "b"].map(running), [0.096, 2.0]);
}

#[test]
fn huge_pages_come_out_of_the_memory_and_a_stated_price_is_no_estimate() {
    let (_, catalog) = in_force(&[overlay("o", "", "price: '1', capacity: {hugepages-2Mi: 1Gi}")]);
    let room = &catalog.types["m5.large"].allocatable;
    assert_eq!((room.get("hugepages-2Mi"), room.memory), (1 << 30, (6903 - 1024) << 20));
    assert!(!offering(&catalog.types, "m5.large", "spot").price.estimated);
}

#[test]
fn a_bad_overlay_is_named_and_has_no_effect() {
    let cases = [
        ("", "price: '-1'", "price"),
        ("", "price: '0,5'", "price"),
        ("", "priceAdjustment: 10%", "priceAdjustment"),
        ("", "priceAdjustment: -101%", "priceAdjustment"),
        ("", "priceAdjustment: +NaN", "priceAdjustment"),
        ("", "price: '1', priceAdjustment: '+1'", "priceAdjustment"),
        ("", "price: '1', capacity: {memory: 1Gi}", "capacity.memory"),
        ("", "price: '1', weight: 10001", "weight"),
        ("{key: team, operator: NotIn}", "price: '1'", "requirements[0].values"),
        ("{key: kubernetes.io/hostname, operator: Exists}", "price: '1'", "requirements[0].key"),
    ];
    let listed = tenon_catalog::kwok::built_in();
    for (requirements, fields, field) in cases {
        let loaded = try_load(&[overlay("o", requirements, fields)]).unwrap();
        assert!(loaded.warnings[0].starts_with(&format!("in: NodeOverlay o: spec.{field}: ")), "{:?}", loaded.warnings);
        assert_eq!(listed.in_force(&loaded.cluster), listed, "{fields}");
    }
}
