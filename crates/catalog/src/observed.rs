//! A catalog for a cloud that Tenon has no list for: the types that the cluster already runs.

use std::collections::{BTreeMap, BTreeSet};

use tenon_api::InputError;
use tenon_model::{
    Catalog, Cluster, InstanceType, Labels, Name, Node, NodePool, Offering, Price, Resources, capacity_type_of, keys,
};

use crate::{Offer, Provider, ec2};

/// Any other cloud. A cluster that shows no sign of one gets the reference itself.
pub(crate) struct Observed {
    pub reference: ec2::Embedded,
}

impl Provider for Observed {
    fn offer(&self, cluster: &Cluster) -> Result<Offer, InputError> {
        let (reference, note) = self.reference.offer(cluster)?;
        let own = shown_types(cluster, &reference, |_| true);
        let note = match cluster.pools.values().find(|pool| is_of_another_cloud(pool)) {
            _ if !own.is_empty() => "The nodes are not on AWS, so the plan uses only the instance types that they \
                                     already have, at the prices of similar EC2 types. Give --instance-types for real \
                                     prices."
                .to_owned(),
            Some(pool) => format!(
                "There is no catalog for the {} of NodePool {}, and no node shows an instance type, so nothing can be \
                 launched. Give --instance-types.",
                pool.node_class.kind, pool.name
            ),
            None => return Ok((reference, note)),
        };
        // The reference stays, without anything to launch, to estimate the nodes that have no type.
        let priced = reference.types.values().map(|kind| {
            let mut kind = InstanceType::clone(kind);
            kind.offerings.iter_mut().for_each(|offering| offering.available = false);
            kind
        });
        Ok((Catalog { has_guesses: true, ..priced.chain(own).collect() }, note))
    }
}

/// Whether the pool's provider is one that Tenon has no list for.
pub fn is_of_another_cloud(pool: &NodePool) -> bool {
    let group = &*pool.node_class.group;
    !group.is_empty() && !ec2::launches_on_ec2(pool) && !group.contains("kwok")
}

/// The nodes' own types that are `wanted`, priced like the nearest shapes in `reference`.
pub(crate) fn shown_types(cluster: &Cluster, reference: &Catalog, wanted: impl Fn(&Name) -> bool) -> Vec<InstanceType> {
    let mut by_type: BTreeMap<&Name, Vec<&Node>> = BTreeMap::new();
    for node in cluster.nodes().values() {
        if let Some(name) = node.labels.well_known(keys::INSTANCE_TYPE).filter(|name| wanted(name)) {
            by_type.entry(name).or_default().push(node);
        }
    }
    let zones: BTreeSet<&Name> =
        cluster.nodes().values().filter_map(|node| node.labels.well_known(keys::ZONE)).collect();
    by_type.iter().filter_map(|(name, nodes)| describe(name, nodes, &zones, reference)).collect()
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
    let of_provider =
        first.labels.iter().filter(|(key, _)| ["/sku-", "/instance-", "/machine-"].iter().any(|it| key.contains(it)));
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
