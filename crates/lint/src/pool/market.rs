//! The catalog that a pool is held against.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_catalog::ec2::AUTO_MODE;
use tenon_model::{Catalog, Cluster, Labels, Name, Node, NodePool, Object, Requirement, keys, standard_key};

use super::labels::{AWS_DOMAIN, PLACES};

/// What pools can launch.
#[derive(Debug)]
pub enum Market {
    /// The embedded EC2 catalog, in the region of the nodes or of each pool. Other providers' pools go unchecked.
    Ec2,
    /// This catalog, for every pool.
    Given(Box<Catalog>),
}

/// A catalog, with the values that each label has in it.
pub(super) struct IndexedCatalog {
    pub(super) catalog: Catalog,
    pub(super) values: BTreeMap<Name, BTreeSet<Name>>,
}

/// A catalog for each place that pools ask for.
pub(super) struct CatalogCache<'a> {
    market: &'a Market,
    /// A node of each zone, which gives the region and this account's names for its zones.
    sample: Cluster,
    by_place: BTreeMap<(Name, Vec<Requirement>), IndexedCatalog>,
}

impl<'a> CatalogCache<'a> {
    pub(super) fn new(market: &'a Market, nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let by_zone: BTreeMap<_, _> = nodes.map(|node| (node.labels.well_known(keys::ZONE), node)).collect();
        let mut sample = Cluster::default();
        by_zone.into_values().for_each(|node| sample.apply(Object::Node(node.clone())));
        Self { market, sample, by_place: BTreeMap::new() }
    }

    pub(super) fn for_pool(&mut self, pool: &Arc<NodePool>) -> Option<&IndexedCatalog> {
        let required = pool.requirements.iter().map(|wanted| &wanted.requirement);
        let place = match self.market {
            Market::Given(_) => Vec::new(),
            Market::Ec2 if ![AWS_DOMAIN, AUTO_MODE].contains(&&*pool.node_class.group) => return None,
            Market::Ec2 => required.filter(|it| PLACES.contains(&standard_key(&it.key))).cloned().collect(),
        };
        Some(self.by_place.entry((pool.node_class.group.clone(), place)).or_insert_with(|| match self.market {
            Market::Given(catalog) => IndexedCatalog::new(Catalog::clone(catalog)),
            Market::Ec2 => {
                let mut cluster = self.sample.clone();
                cluster.apply(Object::Pool(pool.clone()));
                let (mut offered, _) = tenon_catalog::for_cluster(&cluster);
                let of_pool = offered.by_pool.remove(&pool.name).filter(|_| *pool.node_class.group == *AUTO_MODE);
                IndexedCatalog::new(Catalog { types: of_pool.unwrap_or(offered.types), ..Catalog::default() })
            }
        }))
    }
}

impl IndexedCatalog {
    fn new(catalog: Catalog) -> Self {
        let mut values: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
        let mut add = |labels: &Labels| {
            labels.iter().for_each(|(key, value)| values.entry(key.clone()).or_default().extend([value.clone()]));
        };
        let mut sold = BTreeSet::new();
        for kind in catalog.types.values() {
            add(&kind.labels);
            sold.extend(
                kind.offerings.iter().map(|offering| (&offering.zone, &offering.capacity_type, &offering.labels)),
            );
        }
        for (zone, capacity_type, labels) in sold {
            add(labels);
            add(&Labels::from_iter([(keys::ZONE, zone.clone()), (keys::CAPACITY_TYPE, capacity_type.clone())]));
        }
        Self { catalog, values }
    }
}
