//! The labels by which a cloud or its storage driver names a zone, as running nodes show them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Catalog, Cluster, Labels, Name, Offering, keys, standard_key};

impl Catalog {
    /// Without these, a pod whose volume names its zone by such a label would get no new node.
    pub(super) fn learn_topology(&mut self, cluster: &Cluster) {
        // By label and zone: the value that all nodes there agree on.
        let mut shown: BTreeMap<&Name, BTreeMap<&Name, Option<&Name>>> = BTreeMap::new();
        for labels in cluster.nodes().values().map(|node| &node.labels) {
            let Some(zone) = labels.well_known(keys::ZONE) else { continue };
            for (key, value) in labels.iter().filter(|(key, _)| names_a_place(key)) {
                let known = shown.entry(key).or_default().entry(zone).or_insert(Some(value));
                *known = known.filter(|known| *known == value);
            }
        }
        shown.retain(|_, by_zone| by_zone.values().all(Option::is_some));
        if shown.is_empty() {
            return;
        }
        let missing = |offering: &Offering| -> Labels {
            let unknown = shown.iter().filter(|(key, _)| offering.labels.get(key).is_none());
            let learned = unknown.filter_map(|(&key, by_zone)| {
                let repeats_zone = || by_zone.iter().all(|(zone, value)| Some(*zone) == *value);
                let value = by_zone.get(&offering.zone).copied().flatten();
                Some((key.clone(), value.or_else(|| repeats_zone().then_some(&offering.zone))?.clone()))
            });
            learned.collect()
        };
        for kind in self.views_mut().flat_map(|types| types.values_mut()) {
            for at in 0..kind.offerings.len() {
                let learned = missing(&kind.offerings[at]);
                if kind.offerings[at].available && !learned.is_empty() {
                    Arc::make_mut(kind).offerings[at].labels.merge(&learned);
                }
            }
        }
    }
}

/// Other topology labels name a rack or a single node, which no launch can repeat.
fn names_a_place(key: &str) -> bool {
    let is_drivers = key.starts_with("topology.") || key.starts_with("csi.") || key.contains(".csi.");
    let is_place = ["/zone", "/zone-id", "/region", "/location"].iter().any(|name| key.ends_with(name));
    is_drivers && is_place && ![keys::ZONE, keys::REGION].contains(&standard_key(key))
}
