//! The objects of Karpenter's older APIs. They refer to each other across files, so they are converted last.

use std::sync::Arc;

use serde_json::Value;
use tenon_model::{Cluster, Kind, Name, Node, Object, keys};

use crate::convert::{self, Converted, Identity, Original};
use crate::{Decoded, Decoder, InputError, RESOURCES, Resource, resource};

const PROVISIONER_NAME: &str = "karpenter.sh/provisioner-name";

/// Every pool and node class in the order read, each with its source.
#[derive(Clone, Debug, Default)]
pub(super) struct Old {
    objects: Vec<(Name, Value)>,
    has_old: bool,
}

impl Old {
    pub(super) fn add(&mut self, source: &Name, object: Value) {
        self.has_old = true;
        self.objects.push((source.clone(), object));
    }

    /// Keeps a v1 object if an old one could refer to it, or replace it.
    pub(super) fn add_current(&mut self, source: &Name, resource: &Resource, json: &str) {
        if convert::concerns(resource.api_version, resource.kind_name) {
            let tree = super::item::tree(resource.api_version, resource.kind_name, json);
            self.objects.extend(tree.map(|tree| (source.clone(), tree)));
        }
    }

    /// Passes on each converted object that no later one replaces.
    pub(super) fn convert(
        &self,
        decoder: &mut Decoder,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(Name, &'static Resource, String, Decoded)>, InputError> {
        if !self.has_old {
            return Ok(Vec::new());
        }
        let originals: Vec<_> = self.objects.iter().map(|(file, object)| Original { file, object }).collect();
        let conversion = convert::convert(&originals, &Identity::Unknown);
        let locate = |origin: usize, fault| {
            let (source, object) = &self.objects[origin];
            let kind = object["kind"].as_str().unwrap_or_default();
            InputError::in_object(resource::describe(kind, &object.to_string(), false), fault).of_file(source)
        };
        if let Some((origin, fault)) = conversion.failures.into_iter().next() {
            return Err(locate(origin, fault));
        }
        let mut objects = Vec::new();
        for converted in conversion.objects.iter().filter(|converted| !self.is_replaced(converted)) {
            let Some(resource) = RESOURCES.iter().find(|known| converted.object["kind"] == known.kind_name) else {
                continue;
            };
            let json = converted.object.to_string();
            let decoded = decoder.decode(resource, &json);
            let decoded = decoded.map_err(|error| locate(converted.origin, converted.trace(error.into_fault())))?;
            warnings.extend(converted.gaps.iter().map(|gap| locate(converted.origin, gap.clone()).to_string()));
            objects.push((self.objects[converted.origin].0.clone(), resource, json, decoded));
        }
        if objects.iter().any(|(_, resource, ..)| resource.kind == Kind::Pool) {
            let consequence = "do-not-evict and do-not-consolidate protect nothing; `tenon convert` lists every change";
            warnings.push(format!("Karpenter's older APIs are read as v1, in which {consequence}"));
        }
        Ok(objects)
    }

    fn is_replaced(&self, converted: &Converted) -> bool {
        let is_same = |other: &Value| {
            ["/apiVersion", "/kind", "/metadata/name"]
                .iter()
                .all(|at| other.pointer(at) == converted.object.pointer(at))
        };
        self.objects[converted.origin + 1..].iter().any(|(_, later)| is_same(later))
    }
}

/// Gives the nodes of Provisioners to the NodePools that these became.
pub(super) fn adopt_nodes(cluster: &mut Cluster) {
    let orphans = cluster.nodes().values().filter(|node| node.labels.get(keys::NODE_POOL).is_none());
    let adopted = orphans.filter_map(|node| {
        let pool = node.labels.get(PROVISIONER_NAME).filter(|pool| cluster.pools.contains_key(*pool))?;
        let mut node = Node::clone(node);
        node.labels.insert(keys::NODE_POOL, pool.clone());
        Some(Object::Node(Arc::new(node)))
    });
    adopted.collect::<Vec<_>>().into_iter().for_each(|node| cluster.apply(node));
}
