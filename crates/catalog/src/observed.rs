//! A catalog for a cloud that Tenon has no list for: the types that the cluster already runs.

use std::collections::{BTreeMap, BTreeSet};

use tenon_api::InputError;
use tenon_model::{
    Catalog, Cluster, InstanceType, Labels, Name, Node, Offering, Price, Resources, capacity_type_of, keys,
};

use crate::{Offer, Provider, ec2};

/// Any other cloud. A cluster whose nodes name no type gets the reference itself.
pub(crate) struct Observed {
    pub reference: ec2::Embedded,
}

impl Provider for Observed {
    fn offer(&self, cluster: &Cluster) -> Result<Offer, InputError> {
        let reference = self.reference.offer(cluster)?;
        Ok(catalog(cluster, &reference.0).unwrap_or(reference))
    }
}

/// The nodes' own types, priced like the nearest shapes in `reference`, and a note that says so.
/// `None` if the nodes name no type.
fn catalog(cluster: &Cluster, reference: &Catalog) -> Option<Offer> {
    let mut by_type: BTreeMap<&Name, Vec<&Node>> = BTreeMap::new();
    for node in cluster.nodes().values() {
        if let Some(name) = node.labels.well_known(keys::INSTANCE_TYPE) {
            by_type.entry(name).or_default().push(node);
        }
    }
    let zones: BTreeSet<&Name> =
        cluster.nodes().values().filter_map(|node| node.labels.well_known(keys::ZONE)).collect();
    let own: Vec<_> = by_type.iter().filter_map(|(name, nodes)| describe(name, nodes, &zones, reference)).collect();
    if own.is_empty() {
        return None;
    }
    // The reference stays, without anything to launch, to estimate the nodes that have no type.
    let priced = reference.types.values().map(|kind| {
        let mut kind = InstanceType::clone(kind);
        kind.offerings.iter_mut().for_each(|offering| offering.available = false);
        kind
    });
    let note = "The nodes are not on AWS, so the plan uses only the instance types that they already have, at the \
                prices of similar EC2 types. Give --instance-types for real prices.";
    Some((priced.chain(own).collect(), note.to_owned()))
}

/// `None` if the name is no size, as when k3s calls every node `k3s`.
fn describe(name: &Name, nodes: &[&Node], zones: &BTreeSet<&Name>, reference: &Catalog) -> Option<InstanceType> {
    let first = nodes.first()?;
    if nodes.iter().any(|node| node.capacity.cpu != first.capacity.cpu) {
        return None;
    }
    let least = |of: fn(&Node) -> &Resources| -> Resources {
        let amount = |name| nodes.iter().map(|node| of(node).get(name)).min().unwrap_or(0);
        of(first).iter().map(|(name, _)| (name, amount(name))).collect()
    };
    let (capacity, allocatable) = (least(|node| &node.capacity), least(|node| &node.allocatable));

    // Other Karpenter providers describe the size in labels such as `karpenter.azure.com/sku-family`.
    let of_provider = first.labels.iter().filter(|(key, _)| key.contains("/sku-") || key.contains("/instance-"));
    let mut labels: Labels = of_provider.map(|(key, value)| (key.clone(), value.clone())).collect();
    for key in [keys::INSTANCE_TYPE, keys::ARCH, keys::OS, keys::REGION] {
        first.labels.well_known(key).into_iter().for_each(|value| labels.insert(key, value.clone()));
    }

    let mut offerings = Vec::new();
    for paid in nodes.iter().map(|node| capacity_type_of(&node.labels)).collect::<BTreeSet<_>>() {
        let hourly = reference.price_of(&Labels::from_iter([(keys::CAPACITY_TYPE, paid)]), &capacity).hourly;
        let offering = |zone: Name| Offering {
            zone,
            capacity_type: paid.into(),
            labels: Labels::default(),
            price: Price { hourly, estimated: true },
            prepaid: None,
            available: true,
        };
        offerings.extend(zones.iter().map(|&zone| offering(zone.clone())));
        offerings.extend(zones.is_empty().then(|| offering(Name::default())));
    }
    Some(InstanceType { name: name.clone(), labels, capacity, allocatable, offerings, ..InstanceType::default() })
}
