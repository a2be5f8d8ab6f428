//! Whether a claim is still what its pool would launch.

use std::hash::Hasher;

use crate::{Claim, Labels, Name, NodePool, Offering, OfferingId, SignedDuration, Taint, Timestamp, Types, keys};

/// Never one of Karpenter's versions: beside a hash that it did not compute, it would replace every node.
const HASH_VERSION: &str = "tenon-v1";
/// A provider may launch a new type before its catalog lists it.
pub const CATALOG_LAG: SignedDuration = SignedDuration::from_hours(1);

/// The hash of a pool's template, and how it was computed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The hash.
    pub hash: Name,
    /// The version.
    pub version: Name,
}

impl Stamp {
    /// The one among these annotations.
    pub fn of(annotations: &Labels) -> Option<Self> {
        let (hash, version) = (annotations.get(keys::POOL_HASH)?, annotations.get(keys::POOL_HASH_VERSION)?);
        Some(Self { hash: hash.clone(), version: version.clone() })
    }

    /// The annotations that hold it.
    pub fn annotations(&self) -> Labels {
        Labels::from_iter([(keys::POOL_HASH, self.hash.clone()), (keys::POOL_HASH_VERSION, self.version.clone())])
    }

    /// Whether Tenon computed it.
    pub fn is_own(&self) -> bool {
        *self.version == *HASH_VERSION
    }
}

/// Why a claim should be replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drift {
    /// Karpenter's word for it.
    pub reason: Name,
    /// What differs.
    pub message: String,
}

impl Claim {
    /// Its drift, if these are all the types that there are and its offering is not among them.
    pub fn unlisted(&self, types: &Types, now: Timestamp) -> Option<Drift> {
        let id = OfferingId::of(&self.labels).filter(|_| !types.is_empty())?;
        let offerings = types.get(&id.instance_type).into_iter().flat_map(|kind| &kind.offerings);
        // A node whose reservation has ended runs on, on demand.
        let is_sold = |offering: &Offering| {
            offering.zone == id.zone && (offering.capacity_type == id.capacity_type || *id.capacity_type == *"reserved")
        };
        let is_old = self.created_at?.duration_until(now) >= CATALOG_LAG;
        let message = format!("{} is no longer sold in {} as {}", id.instance_type, id.zone, id.capacity_type);
        (is_old && !offerings.into_iter().any(is_sold))
            .then(|| Drift { reason: "InstanceTypeNotFound".into(), message })
    }
}

impl NodePool {
    /// The stamp of its template as it is now.
    ///
    /// Claims store it, so what is hashed may change only together with the version.
    pub fn fresh_stamp(&self) -> Stamp {
        let pairs = |labels: &Labels| labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let taints = |taints: &[Taint]| {
            let mut written: Vec<String> = taints.iter().map(Taint::to_string).collect();
            written.sort();
            written
        };
        let class = [&self.node_class.group, &self.node_class.kind, &self.node_class.name];
        let seconds = |lifetime: Option<SignedDuration>| lifetime.map_or(-1, |it| it.as_secs()).to_string();
        let sections: [Vec<String>; 6] = [
            pairs(&self.labels),
            pairs(&self.annotations),
            taints(&self.taints),
            taints(&self.startup_taints),
            class.map(Name::to_string).into(),
            [self.lifetimes.expire_after, self.lifetimes.termination_grace_period].map(seconds).into(),
        ];
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(sections.map(|section| section.join("\0")).join("\u{1}").as_bytes());
        Stamp { hash: hasher.finish().to_string().into(), version: HASH_VERSION.into() }
    }

    /// How one of its launched claims differs from it, going by `stamp` as the pool's own.
    pub fn drift_of(&self, claim: &Claim, stamp: Option<&Stamp>) -> Option<Drift> {
        let stamps = stamp.zip(Stamp::of(&claim.annotations));
        if stamps.is_some_and(|(own, theirs)| own.version == theirs.version && own.hash != theirs.hash) {
            let message = format!("the template of NodePool {} has changed", self.name);
            return Some(Drift { reason: "NodePoolDrifted".into(), message });
        }
        let mut required = self.requirements.iter().map(|wanted| &wanted.requirement);
        let value = |key: &str| {
            let standard = keys::ALIASES.iter().find(|(alias, _)| *alias == key).map(|(_, standard)| *standard);
            claim.labels.get(key).or_else(|| claim.labels.get(standard?))
        };
        // A well-known label that the claim lacks may be on its node, so only a pool's own labels are missed.
        let is_custom = |key: &str| !["kubernetes.io/", "k8s.aws/", "karpenter."].iter().any(|part| key.contains(part));
        let unmet = required.find(|wanted| match value(&wanted.key) {
            Some(value) => !wanted.accepts(Some(value)),
            None => is_custom(&wanted.key) && !wanted.accepts(None),
        })?;
        let found = value(&unmet.key).map_or("no value", |value| value);
        let message = format!("NodePool {} no longer allows {found} for {}", self.name, unmet.key);
        Some(Drift { reason: "RequirementsDrifted".into(), message })
    }
}
