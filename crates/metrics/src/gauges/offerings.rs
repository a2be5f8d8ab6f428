//! What the provider sells.

use std::collections::BTreeMap;

use tenon_model::{Catalog, Offering};

use crate::names;
use crate::page::{Page, Tags};

pub(super) fn write(page: &mut Page, catalog: &Catalog) {
    let tagged = |name: &str| Tags::default().with("instance_type", name);
    for kind in catalog.types.values() {
        page.sample(&names::TYPE_CORES, "", &tagged(&kind.name), kind.capacity.cpu as f64 / 1e3);
    }
    for kind in catalog.types.values() {
        page.sample(&names::TYPE_MEMORY, "", &tagged(&kind.name), kind.capacity.memory as f64);
    }
    // Several reservations may share a type and zone, and so a series. One that is available speaks for them.
    let mut offerings: BTreeMap<[&str; 3], &Offering> = BTreeMap::new();
    for kind in catalog.types.values() {
        for offering in &kind.offerings {
            let shown = offerings.entry([&kind.name, &offering.capacity_type, &offering.zone]).or_insert(offering);
            *shown = if shown.available { *shown } else { offering };
        }
    }
    let tags = |values: &[&str; 3]| ["instance_type", "capacity_type", "zone"].into_iter().zip(values).collect();
    for (values, offering) in &offerings {
        page.sample(&names::OFFERING_AVAILABLE, "", &tags(values), f64::from(offering.available));
    }
    for (values, offering) in &offerings {
        page.sample(&names::OFFERING_PRICE, "", &tags(values), offering.price.hourly.dollars());
    }
}
