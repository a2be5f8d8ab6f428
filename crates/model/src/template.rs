//! The nodes that a pool could launch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Catalog, InstanceType, Labels, Name, Node, NodePool, Offering, Operator, Requirement, keys, standard_key};

/// Stands for the name of a node that does not exist yet. No selector can list it, since it is no valid label value.
const UNNAMED: &str = "(new node)";

/// The node that one offering would become in one pool, once initialized.
#[derive(Clone, Debug)]
pub struct NodeTemplate<'a> {
    /// The pool, which gives the taints.
    pub pool: &'a NodePool,
    /// The type, which gives the resources.
    pub instance_type: &'a Arc<InstanceType>,
    /// The offering, which gives the price.
    pub offering: &'a Offering,
    /// All its labels.
    pub labels: Labels,
}

impl<'a> NodeTemplate<'a> {
    /// The template, unless the pool's requirements forbid it. `chosen` has values for the pool's open labels.
    pub fn new(
        pool: &'a NodePool,
        instance_type: &'a Arc<InstanceType>,
        offering: &'a Offering,
        chosen: &Labels,
    ) -> Option<Self> {
        if !pool.allows(instance_type, offering, chosen) {
            return None;
        }
        let value_of = |key: &str| pool.label_of(instance_type, offering, chosen, key);
        let mut labels = instance_type.labels.clone();
        [chosen, &pool.labels, &offering.labels].into_iter().for_each(|set| labels.merge(set));
        let derived = [keys::ZONE, keys::CAPACITY_TYPE, keys::NODE_POOL].into_iter().chain(keys::ALIASES.map(|a| a.0));
        derived
            .filter_map(|key| Some((key, value_of(key)?)))
            .for_each(|(key, value)| labels.insert(key, value.clone()));
        [(keys::HOSTNAME, UNNAMED), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")]
            .into_iter()
            .for_each(|(key, value)| labels.insert(key, value));
        if !pool.node_class.kind.is_empty() {
            labels.insert(pool.node_class.label_key(), pool.node_class.name.clone());
        }
        // A plan holds many templates, and the inserts leave much spare capacity.
        Some(Self { pool, instance_type, offering, labels: labels.clone() })
    }

    /// The name to match selectors against.
    pub fn name(&self) -> &str {
        UNNAMED
    }

    /// The labels that tell its offering from others of the same type, zone and capacity type.
    pub fn distinction(&self) -> impl Iterator<Item = (&'a Name, &'a Name)> + use<'a> {
        let (own, offerings) = (self.offering, &self.instance_type.offerings);
        let alike = offerings.iter().filter(move |it| it.zone == own.zone && it.capacity_type == own.capacity_type);
        own.labels.iter().filter(move |(key, value)| alike.clone().any(|other| !other.labels.has(key, value)))
    }

    /// The node under this name, ready and initialized.
    pub fn node(&self, name: &Name) -> Node {
        let mut labels = self.labels.clone();
        labels.insert(keys::HOSTNAME, name.clone());
        Node {
            name: name.clone(),
            labels,
            taints: self.pool.taints.clone(),
            capacity: self.instance_type.capacity.clone(),
            allocatable: self.instance_type.allocatable.clone(),
            ready: true,
            ..Node::default()
        }
    }
}

impl NodePool {
    /// Whether its requirements and labels allow the offering, with `chosen` as the values of its open labels.
    pub fn allows(&self, kind: &InstanceType, offering: &Offering, chosen: &Labels) -> bool {
        let value_of = |key: &str| self.label_of(kind, offering, chosen, key);
        let mut required = self.requirements.iter().map(|wanted| &wanted.requirement);
        required.all(|wanted| wanted.accepts(value_of(&wanted.key).map(|value| &**value)))
            && self.labels.iter().all(|(key, value)| value_of(key).is_none_or(|known| known == value))
    }

    fn label_of<'l>(
        &'l self,
        kind: &'l InstanceType,
        offering: &'l Offering,
        chosen: &'l Labels,
        key: &str,
    ) -> Option<&'l Name> {
        match standard_key(key) {
            keys::NODE_POOL => Some(&self.name),
            key => kind.label(offering, key).or_else(|| self.labels.get(key)).or_else(|| chosen.get(key)),
        }
    }

    /// Every available offering that the pool allows, with `chosen` as the values of its open labels.
    pub fn templates<'a>(&'a self, catalog: &'a Catalog, chosen: &Labels) -> Vec<NodeTemplate<'a>> {
        if self.is_static() || self.deleted_at.is_some() {
            return Vec::new();
        }
        let offered = catalog
            .types_for(self)
            .values()
            .flat_map(|kind| kind.offerings.iter().map(move |offering| (kind, offering)));
        let available = offered.filter(|(_, offering)| offering.available);
        available.filter_map(|(kind, offering)| NodeTemplate::new(self, kind, offering, chosen)).collect()
    }

    /// The keys whose `minValues` these options, given by their labels, miss, and how many values they have of each.
    pub fn min_values_missed<'l>(&self, options: impl Iterator<Item = &'l Labels> + Clone) -> BTreeMap<Name, u32> {
        let missed = self.requirements.iter().filter_map(|wanted| {
            let (key, least) = (&wanted.requirement.key, wanted.min_values?);
            let values: BTreeSet<&Name> = options.clone().filter_map(|labels| labels.get(key)).collect();
            (values.len() < least as usize).then(|| (key.clone(), values.len() as u32))
        });
        missed.collect()
    }

    /// The keys that the requirements name but neither the template nor the cloud sets: a launch chooses their values.
    pub fn open_labels(&self, catalog: &Catalog) -> Vec<Name> {
        let unset = self.unset(catalog).filter(|it| it.operator != Operator::DoesNotExist);
        let open: BTreeSet<&Name> = unset.map(|it| &it.key).filter(|key| !self.is_clouds_label(key)).collect();
        open.into_iter().cloned().collect()
    }

    /// What to say of each requirement on a label that the cloud sets, and that no type of the catalog has.
    pub fn unknown_requirements(&self, catalog: &Catalog) -> Vec<String> {
        let describe = |wanted: &Requirement| {
            let consequence = match wanted.accepts(None) {
                true => "so it is taken to rule out none",
                false => "so nothing is launched",
            };
            format!(
                "NodePool {} requires {wanted}, and no known instance type has that label, {consequence}",
                self.name
            )
        };
        self.unset(catalog).filter(|wanted| self.is_clouds_label(&wanted.key)).map(describe).collect()
    }

    /// The requirements on labels that neither the template nor the catalog gives a value.
    fn unset(&self, catalog: &Catalog) -> impl Iterator<Item = &Requirement> {
        let is_set = move |key: &str| {
            let defines = |kind: &Arc<InstanceType>| {
                kind.labels.get(key).is_some() || kind.offerings.iter().any(|o| o.labels.get(key).is_some())
            };
            [keys::ZONE, keys::CAPACITY_TYPE, keys::NODE_POOL].contains(&key)
                || keys::ALIASES.iter().any(|(alias, _)| *alias == key)
                || self.labels.get(key).is_some()
                || catalog.types_for(self).values().any(defines)
        };
        self.requirements.iter().map(|wanted| &wanted.requirement).filter(move |wanted| !is_set(&wanted.key))
    }

    /// Whether the label describes the machine, so that no launch can choose its value. kwok's nodes take any.
    fn is_clouds_label(&self, key: &str) -> bool {
        let Some((domain, _)) = key.split_once('/').filter(|(domain, _)| !domain.contains(".kwok.")) else {
            return false;
        };
        domain == &*self.node_class.group
            || domain.starts_with("karpenter.")
            || (domain.starts_with("topology.") && key.contains("/zone"))
    }
}
