//! Which region and zones a cluster is in.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Cluster, Name, NodeSelector, Operator, Requirement, keys};

use super::ZONE_ID;
use crate::{label, standard_key};

pub(super) struct Zone {
    pub name: Name,
    pub id: Option<Name>,
    /// Where the embedded region lists it. A zone that is not listed is assumed to sell every type.
    pub position: Option<usize>,
    /// Whether the cluster seems to have a subnet there.
    pub in_use: bool,
}

/// The region of the nodes, or else the one that the NodePools name.
pub(super) fn region(cluster: &Cluster) -> Option<&str> {
    let on_nodes = |key| cluster.nodes().values().filter_map(move |node| label(&node.labels, key));
    let named = on_nodes(keys::REGION).chain(on_nodes(keys::ZONE));
    named.chain(in_pools(cluster, keys::ZONE)).chain(in_pools(cluster, keys::REGION)).find_map(|name| region_of(name))
}

/// The region's zones under the names that this account gives them. `listed` has IDs and another account's names.
pub(super) fn zones(cluster: &Cluster, listed: &[(&str, &str)]) -> Vec<Zone> {
    let known = ids_on_nodes(cluster);
    let by_id = |id: &str| known.iter().find(|(_, known)| known.is_some_and(|known| **known == *id));
    let is_free = |name: &str| !listed.iter().any(|(id, _)| by_id(id).is_some_and(|(taken, _)| ***taken == *name));
    let mut displaced = listed.iter().filter(|(id, name)| by_id(id).is_some() && is_free(name)).map(|(_, name)| *name);
    let wanted = zone_requirements(cluster);

    let mut zones = Vec::new();
    for (position, &(id, usual)) in listed.iter().enumerate() {
        let name: Name = match by_id(id) {
            Some((&name, _)) => name.clone(),
            None if is_free(usual) => usual.into(),
            None => displaced.next().unwrap_or(usual).into(),
        };
        let is_wanted = wanted.iter().any(|r| r.accepts(Some(if &*r.key == ZONE_ID { id } else { &name })));
        let in_use = is_wanted || known.contains_key(&name);
        zones.push(Zone { name, id: Some(id.into()), position: Some(position), in_use });
    }
    if !zones.iter().any(|zone| known.contains_key(&zone.name)) {
        zones.iter_mut().for_each(|zone| zone.in_use = true);
    }
    zones.sort_by(|a, b| a.name.cmp(&b.name));
    zones
}

/// The zones of a region that the catalog lacks: those of the nodes and NodePools.
pub(super) fn unlisted_zones(cluster: &Cluster) -> Vec<Zone> {
    let known = ids_on_nodes(cluster);
    let names: BTreeSet<&Name> = known.keys().copied().chain(in_pools(cluster, keys::ZONE)).collect();
    let id_of = |name| known.get(name).copied().flatten().cloned();
    names.into_iter().map(|name| Zone { name: name.clone(), id: id_of(name), position: None, in_use: true }).collect()
}

/// `us-west-2` of itself, of `us-west-2a` and of `us-west-2-lax-1a`; nothing of a name in another style.
fn region_of(place: &str) -> Option<&str> {
    let region = &place[..=place.find(|c: char| c.is_ascii_digit())?];
    let parts: Vec<&str> = region.split('-').collect();
    matches!(parts[..], [country, _, .., number] if country.len() == 2 && number.len() == 1).then_some(region)
}

/// The nodes' zones, with their IDs where a node has one.
fn ids_on_nodes(cluster: &Cluster) -> BTreeMap<&Name, Option<&Name>> {
    let mut zones = BTreeMap::new();
    for node in cluster.nodes().values() {
        if let Some(zone) = label(&node.labels, keys::ZONE) {
            let id: &mut Option<&Name> = zones.entry(zone).or_default();
            *id = id.or(node.labels.get(ZONE_ID));
        }
    }
    zones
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
