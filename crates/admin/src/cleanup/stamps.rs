//! The hash annotations, as Karpenter must find them.
//!
//! Karpenter restamps a pool or class whose hash has a version that is not its own, and its claims with it. So they
//! normally stay as they are. But Tenon stamps the claims first. If it stopped before the pool or class, Karpenter would
//! see nothing to restamp, and never again notice that those claims have drifted.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_model::keys;

use super::marks::Erasure;
use crate::json::text;

const OWN_VERSIONS: &str = "tenon-";

/// A kind whose objects are hashed.
pub(super) struct Hashed {
    /// The label by which a claim names its object.
    label: &'static str,
    hash: &'static str,
    version: &'static str,
}

pub(super) const POOLS: Hashed =
    Hashed { label: keys::NODE_POOL, hash: keys::POOL_HASH, version: keys::POOL_HASH_VERSION };
pub(super) const CLASSES: Hashed = Hashed {
    label: "karpenter.k8s.aws/ec2nodeclass",
    hash: "karpenter.k8s.aws/ec2nodeclass-hash",
    version: "karpenter.k8s.aws/ec2nodeclass-hash-version",
};

impl Hashed {
    /// For a pool or class: gives it Tenon's version, and no hash, if one of its claims has that version and it has not.
    pub(super) fn handover<'a>(&'a self, claims: &'a [Value]) -> impl Fn(&Value) -> Erasure + 'a {
        let version_of = |claim: &'a Value| {
            (text(&claim["metadata"]["labels"][self.label]), text(&claim["metadata"]["annotations"][self.version]))
        };
        let own: BTreeMap<_, _> =
            claims.iter().map(version_of).filter(|(_, it)| it.starts_with(OWN_VERSIONS)).collect();
        move |object| {
            let stored = text(&object["metadata"]["annotations"][self.version]);
            match own.get(text(&object["metadata"]["name"])) {
                Some(version) if !stored.is_empty() && !stored.starts_with(OWN_VERSIONS) => Erasure {
                    marks: vec![format!("hash of version {stored}, so that Karpenter stamps its claims again")],
                    patch: json!({"metadata": {"annotations": {self.hash: null, self.version: version}}}),
                },
                _ => Erasure::default(),
            }
        }
    }
}
