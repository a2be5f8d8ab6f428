//! Nodes, NodeClaims and node classes.

use tenon_model::{Claim, Lifetimes, Name, Node, NodeClass, NodeClassRef, SignedDuration};

use super::Interner;
use super::amounts::resources;
use super::metadata::{Condition, Metadata, conditions, truth_of};
use super::observed::ready_generation;
use super::pool::duration_or_never;
use super::selector::Expression;
use super::taint::{WireTaint, taints};
use crate::error::{At, Fault};
use crate::parse_duration;
use crate::wire::{self, Raw, Text, TextMap, each, objects};
use crate::{InputError, Resource, redact};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

objects! {
    struct WireNode<'a> {
        metadata: Metadata<'a>,
        spec: NodeSpec<'a>,
        status: Status<'a>,
    }

    struct NodeSpec<'a> {
        #[serde(rename = "providerID")]
        provider_id: Text<'a>,
        taints: Vec<WireTaint<'a>>,
        unschedulable: bool,
    }

    struct WireClaim<'a> {
        metadata: Metadata<'a>,
        spec: ClaimSpec<'a>,
        status: Status<'a>,
    }

    /// The spec of a NodeClaim, or of a NodePool's template for one.
    pub(super) struct ClaimSpec<'a> {
        node_class_ref: ClassRef<'a>,
        requirements: Vec<Expression<'a>>,
        resources: Requests<'a>,
        taints: Vec<WireTaint<'a>>,
        startup_taints: Vec<WireTaint<'a>>,
        expire_after: Text<'a>,
        termination_grace_period: Text<'a>,
    }

    pub(super) struct ClassRef<'a> {
        group: Text<'a>,
        kind: Text<'a>,
        name: Text<'a>,
    }

    pub(super) struct Requests<'a> {
        requests: Raw<'a>,
    }

    struct WireClass<'a> {
        metadata: Metadata<'a>,
        spec: ClassSpec<'a>,
        status: Status<'a>,
    }

    struct ClassSpec<'a> {
        node_registration_delay: Text<'a>,
    }

    /// The status of any of the three.
    struct Status<'a> {
        conditions: Vec<Condition<'a>>,
        capacity: Raw<'a>,
        allocatable: Raw<'a>,
        #[serde(rename = "providerID")]
        provider_id: Text<'a>,
        #[serde(rename = "imageID")]
        image_id: Text<'a>,
        node_name: Text<'a>,
        last_pod_event_time: Text<'a>,
    }
}

pub(super) fn node(json: &str, interner: &mut Interner) -> Result<Node, Fault> {
    let WireNode { metadata, spec, status } = wire::parse(json)?;
    let capacity = resources(status.capacity).at("status.capacity")?;
    let mut conditions = conditions(&status.conditions, interner)?;
    conditions.values_mut().for_each(|condition| condition.message = interner.name(""));
    let annotations = metadata.annotations()?;
    let holds_off_karpenter = annotations.holds_off_karpenter == "true";
    Ok(Node {
        conditions,
        name: metadata.name(interner)?,
        uid: (*metadata.uid).into(),
        version: Name::from(&*metadata.resource_version),
        provider_id: interner.given(&spec.provider_id),
        labels: metadata.labels(interner)?,
        taints: taints("spec.taints", &spec.taints, interner)?,
        finalizers: interner.names(&metadata.finalizers),
        cordoned: spec.unschedulable,
        allocatable: match status.allocatable.json() {
            Some(_) => resources(status.allocatable).at("status.allocatable")?,
            None => capacity.clone(),
        },
        capacity,
        ready: truth_of(&status.conditions, "Ready") == Some(true),
        do_not_disrupt: annotations.do_not_disrupt == "true" && !holds_off_karpenter,
        holds_off_karpenter,
        do_not_repair: annotations.do_not_repair == "true",
        created_at: metadata.created_at()?,
        deleted_at: metadata.deleted_at()?,
    })
}

pub(super) fn claim(json: &str, interner: &mut Interner) -> Result<Claim, Fault> {
    let WireClaim { metadata, spec, status } = wire::parse(json)?;
    let annotations: TextMap = metadata.annotations.parse().at("metadata.annotations")?;
    let annotations = annotations.iter().filter(|(key, _)| **key != LAST_APPLIED);
    let Lifetimes { expire_after, termination_grace_period } = spec.lifetimes()?;
    Ok(Claim {
        name: metadata.name(interner)?,
        uid: (*metadata.uid).into(),
        version: Name::from(&*metadata.resource_version),
        labels: metadata.labels(interner)?,
        annotations: annotations.map(|(key, value)| (interner.name(key), interner.name(value))).collect(),
        finalizers: interner.names(&metadata.finalizers),
        node_class: spec.node_class_ref.convert(interner),
        requirements: each("spec.requirements", &spec.requirements, |listed| listed.of_claim(interner))?,
        requests: resources(spec.resources.requests).at("spec.resources.requests")?,
        taints: taints("spec.taints", &spec.taints, interner)?,
        startup_taints: taints("spec.startupTaints", &spec.startup_taints, interner)?,
        provider_id: interner.given(&status.provider_id),
        node_name: interner.given(&status.node_name),
        capacity: resources(status.capacity).at("status.capacity")?,
        allocatable: resources(status.allocatable).at("status.allocatable")?,
        conditions: conditions(&status.conditions, interner)?,
        expire_after,
        termination_grace_period,
        image_id: interner.given(&status.image_id),
        last_pod_event: status.last_pod_event_time.time().at("status.lastPodEventTime")?,
        created_at: metadata.created_at()?,
        deleted_at: metadata.deleted_at()?,
    })
}

pub(super) fn class(resource: &Resource, json: &str, interner: &mut Interner) -> Result<NodeClass, Fault> {
    let WireClass { metadata, spec, status } = wire::parse(json)?;
    let delay = spec.node_registration_delay.given().map_or(Ok(SignedDuration::ZERO), parse_duration);
    let stated = truth_of(&status.conditions, "Ready");
    let mut class = NodeClass {
        name: metadata.name(interner)?,
        generation: metadata.generation,
        ready: stated != Some(false),
        registration_delay: delay.at("spec.nodeRegistrationDelay")?,
        ..NodeClass::default()
    };
    if resource.read_by_provider {
        // The provider must have checked this generation. A manifest that has not been applied is taken to be ready.
        let is_current = ready_generation(json).is_none_or(|seen| seen >= metadata.generation);
        let is_ready = stated.map_or(metadata.uid.is_empty(), |ready| ready && is_current);
        class.ready = is_ready && metadata.deleted_at()?.is_none();
        class.manifest = Some(redact(resource, json).map_err(InputError::into_fault)?.into());
    }
    Ok(class)
}

impl ClaimSpec<'_> {
    pub(super) fn lifetimes(&self) -> Result<Lifetimes, Fault> {
        let expire_after = self.expire_after.given().map(|_| duration_or_never(&self.expire_after));
        let grace = self.termination_grace_period.given().map(parse_duration);
        Ok(Lifetimes {
            expire_after: expire_after.transpose().at("spec.expireAfter")?.flatten(),
            termination_grace_period: grace.transpose().at("spec.terminationGracePeriod")?,
        })
    }
}

impl ClassRef<'_> {
    pub(super) fn convert(&self, interner: &mut Interner) -> NodeClassRef {
        NodeClassRef {
            group: interner.name(&self.group),
            kind: interner.name(&self.kind),
            name: interner.name(&self.name),
        }
    }
}
