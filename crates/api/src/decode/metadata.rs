//! What all objects have: metadata and conditions.

use std::collections::BTreeMap;

use tenon_model::{Key, Labels, Name, Object, Timestamp};

use super::Interner;
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, objects};

objects! {
    pub(super) struct Metadata<'a> {
        name: Text<'a>,
        generate_name: Text<'a>,
        namespace: Text<'a>,
        uid: Text<'a>,
        resource_version: Text<'a>,
        generation: i64,
        creation_timestamp: Text<'a>,
        deletion_timestamp: Text<'a>,
        labels: Raw<'a>,
        annotations: Raw<'a>,
        finalizers: Vec<Text<'a>>,
        owner_references: Vec<OwnerReference<'a>>,
    }

    pub(super) struct OwnerReference<'a> {
        kind: Text<'a>,
        name: Text<'a>,
        uid: Text<'a>,
        controller: bool,
    }

    /// The annotations that mean something to Tenon, on any kind.
    pub(super) struct Annotations<'a> {
        #[serde(rename = "karpenter.sh/do-not-disrupt")]
        do_not_disrupt: Text<'a>,
        #[serde(rename = "karpenter.sh/do-not-repair")]
        do_not_repair: Text<'a>,
        #[serde(rename = "karpenter.sh/disruption-cost")]
        disruption_cost: Text<'a>,
        #[serde(rename = "tenon.sh/holds-off-karpenter")]
        holds_off_karpenter: Text<'a>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
        safe_to_evict: Text<'a>,
        #[serde(rename = "tenon.sh/eviction-cost")]
        eviction_cost: wire::Number<'a>,
        #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
        deletion_cost: Text<'a>,
        #[serde(rename = "tenon.sh/shedding-rank")]
        shedding_rank: Text<'a>,
        #[serde(rename = "kubernetes.io/config.mirror")]
        mirror: Raw<'a>,
        #[serde(rename = "volume.kubernetes.io/selected-node")]
        selected_node: Text<'a>,
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
        storage_class: Text<'a>,
        #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
        is_default_class: Text<'a>,
    }

    pub(super) struct Condition<'a> {
        r#type: Text<'a>,
        status: Text<'a>,
        reason: Text<'a>,
        message: Text<'a>,
        last_transition_time: Text<'a>,
    }

    /// An object of which only the metadata is read.
    pub(super) struct Bare<'a> {
        metadata: Metadata<'a>,
    }
}

pub(super) fn namespace(json: &str, interner: &mut Interner) -> Result<Object, Fault> {
    let Bare { metadata } = wire::parse(json)?;
    let (name, mut labels) = (metadata.name(interner)?, metadata.labels(interner)?);
    labels.insert("kubernetes.io/metadata.name", name.clone());
    Ok(Object::Namespace(name, labels))
}

impl<'a> Metadata<'a> {
    /// The name of a cluster-scoped object, which others are likely to refer to.
    pub(super) fn name(&self, interner: &mut Interner) -> Result<Name, Fault> {
        Ok(interner.name(self.own_name()?))
    }

    /// The key of a namespaced object.
    pub(super) fn key(&self, interner: &mut Interner) -> Result<Key, Fault> {
        Ok(Key::new(interner.name(self.namespace.or(wire::DEFAULT_NAMESPACE)), self.own_name()?))
    }

    pub(super) fn labels(&self, interner: &mut Interner) -> Result<Labels, Fault> {
        interner.labels(self.labels).at("metadata.labels")
    }

    pub(super) fn annotations(&self) -> Result<Annotations<'a>, Fault> {
        self.annotations.parse().at("metadata.annotations")
    }

    pub(super) fn created_at(&self) -> Result<Option<Timestamp>, Fault> {
        self.creation_timestamp.time().at("metadata.creationTimestamp")
    }

    pub(super) fn deleted_at(&self) -> Result<Option<Timestamp>, Fault> {
        self.deletion_timestamp.time().at("metadata.deletionTimestamp")
    }

    fn own_name(&self) -> Result<&str, Fault> {
        self.name.required().or_else(|_| self.generate_name.required()).at("metadata.name")
    }
}

impl Condition<'_> {
    /// `None` is `Unknown`. An unquoted `True` in YAML arrives in lower case.
    pub(super) fn truth(&self) -> Option<bool> {
        match &*self.status {
            "True" | "true" => Some(true),
            "False" | "false" => Some(false),
            _ => None,
        }
    }
}

/// `status.conditions`, by type.
pub(super) fn conditions(
    listed: &[Condition],
    interner: &mut Interner,
) -> Result<BTreeMap<Name, tenon_model::Condition>, Fault> {
    let converted = wire::each("status.conditions", listed, |condition| {
        let converted = tenon_model::Condition {
            status: condition.truth(),
            reason: interner.name(&condition.reason),
            message: interner.name(&condition.message),
            since: condition.last_transition_time.time().at("lastTransitionTime")?,
        };
        Ok((interner.name(&condition.r#type), converted))
    })?;
    Ok(converted.into_iter().collect())
}

/// Whether the condition of this type is true or false, if it is either.
pub(super) fn truth_of(conditions: &[Condition], wanted: &str) -> Option<bool> {
    conditions.iter().find(|condition| condition.r#type == wanted)?.truth()
}

/// Whether the condition of this type has this reason.
pub(super) fn has_reason(conditions: &[Condition], wanted: &str, reason: &str) -> bool {
    conditions.iter().any(|condition| condition.r#type == wanted && condition.reason == reason)
}
