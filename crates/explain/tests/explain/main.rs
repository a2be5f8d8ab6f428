//! Explanations against plans for cases that were changed by hand.

mod noise;
mod pods;
mod pools;
mod random;
mod ranking;
mod reasons;
mod risks;

use tenon_explain::Case;
use tenon_fixtures::{Fixture, NOW, NodeBuilder, catalog, instance_type, node, pod};
use tenon_model::{Catalog, Cluster, Money, Offering, Request, SPOT, keys};

/// With the fixtures' catalog.
fn case(cluster: Cluster) -> Case {
    let mut request = Request::new(NOW);
    request.threads = 1;
    Case { cluster, catalog: catalog().into(), request }
}

/// At $0.36 an hour, where $0.10 would do.
fn large(name: &str) -> NodeBuilder {
    node(name, &catalog().types["large"])
}

/// Adds so many full nodes that no pool owns, so that replans begin where the plan ends.
fn enlarged(mut case: Case) -> Case {
    for name in (0..40).map(|number| format!("other-{number}")) {
        large(&name).unmanaged().add_to(&mut case.cluster);
        pod(&name).cpu(8000).on(&name).add_to(&mut case.cluster);
    }
    case
}

/// The fixtures' types, also as spot at half the price, and `arm`, which is `small` for $0.08.
fn wide_catalog() -> Catalog {
    let mut arm = instance_type("arm", 2, 4, 0.08);
    arm.labels.insert(keys::ARCH, "arm64");
    let kinds = catalog().types.into_values().map(|kind| (*kind).clone()).chain([arm]);
    let with_spot = kinds.map(|mut kind| {
        for mut offering in kind.offerings.clone() {
            offering.price.hourly = offering.price.hourly.times(0.5);
            kind.offerings.push(Offering { capacity_type: SPOT.into(), ..offering });
        }
        kind
    });
    with_spot.collect()
}

fn dollars(amount: f64) -> Money {
    Money::from_dollars(amount)
}
