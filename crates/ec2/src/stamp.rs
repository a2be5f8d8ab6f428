//! The hash by which a claim is known to be of an older version of its class.

use serde_json::{Value, json};
use tenon_model::{Claim, Labels, Name};

use crate::{Class, ClusterInfo, canonical, digest, keys};

/// Never one of Karpenter's versions: beside a hash that it did not compute, it would replace every node.
/// What is hashed may change only together with it.
const VERSION: &str = "tenon-v1";
/// A change to any other field replaces nodes only if they differ from what it now selects.
const HASHED: [&str; 15] = [
    "associatePublicIPAddress",
    "blockDeviceMappings",
    "connectionTracking",
    "context",
    "cpuOptions",
    "detailedMonitoring",
    "instanceProfile",
    "instanceStorePolicy",
    "kubelet",
    "metadataOptions",
    "networkInterfaces",
    "placementGroupSelector",
    "role",
    "tags",
    "userData",
];

impl Class {
    /// The annotations that say which version of the class a claim is of.
    pub fn stamp(&self, cluster_info: &ClusterInfo) -> Labels {
        Labels::from_iter([(keys::HASH, self.hash(cluster_info)), (keys::HASH_VERSION, VERSION.into())])
    }

    /// Whether the class has changed since the claim's launch, by Tenon's hashes or by those that Karpenter left.
    pub fn has_changed_since(&self, claim: &Claim, cluster_info: &ClusterInfo) -> bool {
        let Some((hash, version)) = stamp_of(&claim.annotations) else { return false };
        if **version == *VERSION {
            return *hash != self.hash(cluster_info);
        }
        let was_found = claim.conditions.get("Drifted").is_some_and(|it| &*it.reason == "NodeClassDrift");
        was_found || stamp_of(&self.annotations).is_some_and(|stored| stored.1 == version && stored.0 != hash)
    }

    /// The annotations for a launched claim that lacks Tenon's. One that has drifted keeps its hash, and stays drifted.
    /// The class is stamped only after all its claims, since their old hashes compare only with its old one.
    pub fn restamp(&self, claim: &Claim, cluster_info: &ClusterInfo) -> Option<Labels> {
        if claim.provider_id.is_none() || claim.annotations.has(keys::HASH_VERSION, VERSION) {
            return None;
        }
        let mut stamp = self.stamp(cluster_info);
        if self.has_changed_since(claim, cluster_info) {
            stamp.remove(keys::HASH);
        }
        Some(stamp)
    }

    /// Whether Karpenter was the last to stamp it.
    pub(crate) fn is_karpenters(&self) -> bool {
        stamp_of(&self.annotations).is_some_and(|(_, version)| **version != *VERSION)
    }

    fn hash(&self, cluster_info: &ClusterInfo) -> Name {
        let fields = HASHED.iter().filter_map(|field| match &self.raw_spec[field] {
            Value::Array(items) if !items.is_empty() => {
                let mut items: Vec<String> = items.iter().map(canonical).collect();
                items.sort();
                Some(format!("{field}={}", items.join(",")))
            }
            value if [json!(null), json!(""), json!([]), json!({})].contains(value) => None,
            value => Some(format!("{field}={}", canonical(value))),
        });
        digest(fields.chain([canonical(&self.spec.family()), cluster_info.authority.clone()])).to_string().into()
    }
}

fn stamp_of(annotations: &Labels) -> Option<(&Name, &Name)> {
    annotations.get(keys::HASH).zip(annotations.get(keys::HASH_VERSION))
}
