//! Which region and zones a cluster is in.

use std::collections::{BTreeMap, BTreeSet};

use tenon_ec2::Zone;
use tenon_ec2::keys::ZONE_ID;
use tenon_model::{Cluster, Name, NodeSelector, Operator, Requirement, keys, standard_key};

use super::classes;

/// The region of the nodes, or else that of the classes' subnets, or else the one that the NodePools name.
pub(super) fn region(cluster: &Cluster) -> Option<String> {
    let subnets = of_subnets(cluster);
    let on_nodes = |key| cluster.nodes().values().filter_map(move |node| node.labels.well_known(key));
    let named = on_nodes(keys::REGION).chain(on_nodes(keys::ZONE)).chain(subnets.iter().map(|zone| &zone.name));
    let mut named = named.chain(in_pools(cluster, keys::ZONE)).chain(in_pools(cluster, keys::REGION));
    named.find_map(|name| region_of(name)).map(str::to_owned)
}

/// The zones in which the cluster seems to have a subnet.
pub(super) fn in_use(cluster: &Cluster, zones: &[Zone]) -> Vec<Zone> {
    let (known, wanted) = (known_zones(cluster), zone_requirements(cluster));
    let is_known = |zone: &Zone| known.iter().any(|known| known.name == zone.name);
    let is_wanted = |zone: &Zone| {
        wanted.iter().any(|r| r.accepts(if &*r.key == ZONE_ID { zone.id.as_deref() } else { Some(&zone.name) }))
    };
    let has_clue = zones.iter().any(is_known);
    zones.iter().filter(|zone| !has_clue || is_known(zone) || is_wanted(zone)).cloned().collect()
}

/// The zones of the nodes and of the classes' subnets, with their IDs where one is given.
pub(super) fn known_zones(cluster: &Cluster) -> Vec<Zone> {
    let subnets = of_subnets(cluster);
    let labels = cluster.nodes().values().map(|node| &node.labels);
    let of_nodes = labels.filter_map(|labels| Some((labels.well_known(keys::ZONE)?, labels.get(ZONE_ID))));
    let mut ids: BTreeMap<&Name, Option<&Name>> = BTreeMap::new();
    for (name, id) in of_nodes.chain(subnets.iter().map(|zone| (&zone.name, zone.id.as_ref()))) {
        let known = ids.entry(name).or_default();
        *known = known.or(id);
    }
    ids.into_iter().map(|(name, id)| Zone { name: name.clone(), id: id.cloned() }).collect()
}

/// The known zones, and those that NodePools name.
pub(super) fn named_zones(cluster: &Cluster) -> Vec<Zone> {
    let mut zones = known_zones(cluster);
    for name in in_pools(cluster, keys::ZONE) {
        if !zones.iter().any(|zone| zone.name == *name) {
            zones.push(Zone { name: name.clone(), id: None });
        }
    }
    zones
}

/// `us-west-2` of itself, of `us-west-2a` and of `us-west-2-lax-1a`; nothing of a name in another style.
fn region_of(place: &str) -> Option<&str> {
    let region = &place[..=place.find(|c: char| c.is_ascii_digit())?];
    let parts: Vec<&str> = region.split('-').collect();
    matches!(parts[..], [country, _, .., number] if country.len() == 2 && number.len() == 1).then_some(region)
}

fn of_subnets(cluster: &Cluster) -> Vec<Zone> {
    classes(cluster).iter().flat_map(|resolved| resolved.class.zones()).collect()
}

fn in_pools<'a>(cluster: &'a Cluster, key: &'a str) -> impl Iterator<Item = &'a Name> {
    let listing = pool_requirements(cluster).filter(move |r| r.operator == Operator::In && standard_key(&r.key) == key);
    listing.flat_map(|requirement| &requirement.values)
}

fn pool_requirements(cluster: &Cluster) -> impl Iterator<Item = &Requirement> {
    cluster.pools.values().flat_map(|pool| &pool.requirements).map(|wanted| &wanted.requirement)
}

/// What NodePools, volumes and pending pods ask of a zone.
fn zone_requirements(cluster: &Cluster) -> BTreeSet<&Requirement> {
    fn terms(selector: &Option<NodeSelector>) -> impl Iterator<Item = &Requirement> {
        selector.iter().flat_map(|selector| &selector.0).flat_map(|term| &term.labels)
    }
    let placements = cluster.unbound_pods().map(|pod| &pod.shape.placement);
    let of_pods = placements.flat_map(|wants| wants.node_selector.0.iter().chain(terms(&wants.node_affinity)));
    let of_volumes = cluster.volumes.values().flat_map(|volume| terms(&volume.node_affinity));
    let all = pool_requirements(cluster).chain(of_pods).chain(of_volumes);
    all.filter(|r| r.operator != Operator::Exists && [keys::ZONE, ZONE_ID].contains(&standard_key(&r.key))).collect()
}
