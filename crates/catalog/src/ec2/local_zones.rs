//! Zones that the price list lacks, such as Local Zones.

use std::sync::Arc;

use tenon_ec2::keys::ZONE_ID;
use tenon_model::{Catalog, Cluster, Labels, Name, Offering, Price, capacity_type_of, keys};

/// Offers each pool the types that its nodes run as in such a zone, at the region's price as an estimate. Such a zone
/// sells few types, and other pools may have no subnet there.
pub(super) fn add_shown(catalog: &mut Catalog, cluster: &Cluster, is_listed: impl Fn(&Name) -> bool) {
    for labels in cluster.nodes().values().map(|node| &node.labels) {
        let zone = labels.well_known(keys::ZONE).filter(|zone| !is_listed(zone));
        let pool = labels.get(keys::NODE_POOL).and_then(|pool| cluster.pools.get(pool));
        let (Some(zone), Some(pool), Some(name)) = (zone, pool, labels.well_known(keys::INSTANCE_TYPE)) else {
            continue;
        };
        let Some(mut kind) = catalog.types_for(pool).get(name).cloned() else { continue };
        let alike = || kind.offerings.iter().filter(|offering| *offering.capacity_type == *capacity_type_of(labels));
        let Some(regional) = alike().next().filter(|_| alike().all(|known| known.zone != *zone)) else { continue };
        let local = Offering {
            zone: zone.clone(),
            labels: Labels::from_iter(labels.get(ZONE_ID).map(|id| (ZONE_ID, id.clone()))),
            price: Price { estimated: true, ..regional.price },
            available: true,
            ..regional.clone()
        };
        Arc::make_mut(&mut kind).offerings.push(local);
        let mut types = catalog.types_for(pool).clone();
        types.insert(name.clone(), kind);
        catalog.by_pool.insert(pool.name.clone(), types);
    }
}
