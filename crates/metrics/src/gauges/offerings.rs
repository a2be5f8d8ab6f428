//! What the provider sells.

use std::collections::BTreeMap;
use std::fmt;

use tenon_model::{Catalog, Offering};

use crate::names;
use crate::page::{Page, gauge};

pub(super) fn write(page: &mut Page, catalog: &Catalog) -> fmt::Result {
    let types = catalog.types.values().map(|kind| ([("instance_type", &kind.name)], &kind.capacity));
    gauge(page, &names::TYPE_CORES, types.clone().map(|(labels, has)| (labels, has.cpu as f64 / 1e3)))?;
    gauge(page, &names::TYPE_MEMORY, types.map(|(labels, has)| (labels, has.memory as f64)))?;
    // Several reservations may share a type and zone, and so a series. One that is available speaks for them.
    let mut offerings: BTreeMap<_, &Offering> = BTreeMap::new();
    for kind in catalog.types.values() {
        for offering @ Offering { capacity_type, zone, .. } in &kind.offerings {
            let labels = [("instance_type", &kind.name), ("capacity_type", capacity_type), ("zone", zone)];
            let shown = offerings.entry(labels).or_insert(offering);
            *shown = if shown.available { *shown } else { offering };
        }
    }
    gauge(page, &names::OFFERING_AVAILABLE, offerings.iter().map(|(labels, it)| (labels, f64::from(it.available))))?;
    gauge(page, &names::OFFERING_PRICE, offerings.iter().map(|(labels, it)| (labels, it.price.hourly.dollars())))
}
