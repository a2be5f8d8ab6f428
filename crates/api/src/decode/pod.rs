//! Pods.

use std::sync::Arc;

use serde_json::Value;
use tenon_model::{Key, Money, Name, Owner, Phase, Pod, PodShape, Protection, Resources, SignedDuration, keys};

use super::Interner;
use super::affinity::Subject;
use super::metadata::{Annotations, Condition, Metadata, has_reason, truth_of};
use super::requests::{Granted, Resize};
use super::shape::{PodSpec, shape};
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, objects};
use crate::{parse_duration, setting};

const PHASES: [(&str, Phase); 6] = [
    ("", Phase::Pending),
    ("Pending", Phase::Pending),
    ("Running", Phase::Running),
    ("Unknown", Phase::Running),
    ("Succeeded", Phase::Finished),
    ("Failed", Phase::Finished),
];

objects! {
    struct WirePod<'a> {
        metadata: Metadata<'a>,
        spec: PodSpec<'a>,
        status: Status<'a>,
    }

    struct Status<'a> {
        phase: Text<'a>,
        conditions: Vec<Condition<'a>>,
        start_time: Text<'a>,
        nominated_node_name: Text<'a>,
        container_statuses: Vec<Granted<'a>>,
        init_container_statuses: Vec<Granted<'a>>,
        resources: Raw<'a>,
        allocated_resources: Raw<'a>,
    }

    /// What must be readable even in a malformed pod: without its node, that node could pass for empty.
    struct Anchor<'a> {
        metadata: wire::Identity<'a>,
        spec: Binding<'a>,
    }

    struct Binding<'a> {
        node_name: Text<'a>,
    }
}

pub(super) fn pod(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Pod, Fault> {
    convert(json, interner, warnings).or_else(|fault| {
        let pod = salvage(json, &fault, interner)?;
        warnings.push(match &pod.node {
            Some(node) => fault.so(format_args!("node {node} is left as it is")),
            None => fault.so("the pod gets no node"),
        });
        Ok(pod)
    })
}

fn convert(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Pod, Fault> {
    let WirePod { metadata, spec, status } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    let labels = interner.shared_labels(metadata.labels).at("metadata.labels")?;
    let annotations = metadata.annotations()?;
    let node = interner.given(&spec.node_name);
    let resize = Resize {
        containers: status.container_statuses,
        init_containers: status.init_container_statuses,
        pod: Granted {
            name: Text::default(),
            resources: status.resources,
            allocated_resources: status.allocated_resources,
        },
        infeasible: has_reason(&status.conditions, "PodResizePending", "Infeasible"),
    };
    let owner = owner(&metadata, &annotations, node.as_ref(), interner);
    let spec = spec.owned_by(owner.as_ref().map_or("", |owner| &owner.kind));
    let (cost, is_tenons) =
        (annotations.deletion_cost.parse().ok(), *annotations.deletion_cost == *annotations.shedding_rank);
    Ok(Pod {
        uid: (*metadata.uid).into(),
        volume_claims: spec.volumes.iter().filter_map(|volume| volume.claim_name(&key.name)).collect(),
        owner,
        nominated_node: interner.given(&status.nominated_node_name),
        gates: spec.scheduling_gates.iter().map(|gate| interner.name(&gate.name)).collect(),
        phase: status.phase.one_of(&PHASES).at("status.phase")?,
        ready: truth_of(&status.conditions, "Ready") == Some(true),
        unschedulable: node.is_none() && has_reason(&status.conditions, "PodScheduled", "Unschedulable"),
        created_at: metadata.created_at()?,
        started_at: status.start_time.time().at("status.startTime")?,
        deleted_at: metadata.deleted_at()?,
        termination_grace: spec.termination_grace_period_seconds.map(|it| SignedDuration::from_secs(it.into())),
        protection: protection(&annotations, warnings),
        deletion_cost: cost.filter(|_| !is_tenons),
        disruption_cost: annotations.disruption_cost.parse().ok(),
        shedding_rank: annotations.shedding_rank.parse().ok(),
        eviction_cost: eviction_cost(&annotations, warnings),
        shape: shape(spec, resize, Subject { namespace: &key.namespace, labels: &labels }, interner)?,
        defect: None,
        key,
        labels,
        node,
    })
}

fn owner(metadata: &Metadata, annotations: &Annotations, node: Option<&Name>, names: &mut Interner) -> Option<Owner> {
    match metadata.owner_references.iter().find(|owner| owner.controller || owner.kind == "Node") {
        Some(owner) => Some(Owner {
            kind: names.name(&owner.kind),
            name: names.name(&owner.name),
            uid: names.name(&owner.uid).into(),
        }),
        // Old kubelets gave their mirror pods no owner.
        None => {
            let node = annotations.mirror.json().and(node)?;
            Some(Owner { kind: names.name("Node"), name: node.clone(), uid: Default::default() })
        }
    }
}

pub(super) fn protection(annotations: &Annotations, warnings: &mut Vec<Fault>) -> Protection {
    let own = match &*annotations.do_not_disrupt {
        "true" => return Protection::DoNotDisrupt,
        "" | "false" => Protection::None,
        text => match parse_duration(text) {
            Ok(duration) if duration.is_positive() => Protection::DoNotDisruptFor(duration),
            _ => {
                let cause = format!("{text:?} is neither \"true\" nor a positive duration");
                warnings.push(in_annotation(keys::DO_NOT_DISRUPT, cause).so("it protects nothing"));
                Protection::Invalid
            }
        },
    };
    match (&*annotations.safe_to_evict, own) {
        ("false", Protection::DoNotDisruptFor(duration)) => Protection::NotSafeToEvictAfter(duration),
        ("false", _) => Protection::NotSafeToEvict,
        ("true", Protection::None | Protection::Invalid) => Protection::SafeToEvict,
        _ => own,
    }
}

pub(super) fn eviction_cost(annotations: &Annotations, warnings: &mut Vec<Fault>) -> Option<Money> {
    let warn = |cause| warnings.push(in_annotation(keys::EVICTION_COST, cause).so("the policy's cost applies"));
    setting::dollars(annotations.eviction_cost.given()?).map_err(warn).ok()
}

fn in_annotation(key: &str, cause: String) -> Fault {
    Fault::new(format_args!("metadata.annotations.{key}"), cause)
}

/// What can still be told of a malformed pod: enough to pin its node, and for selectors to count it.
fn salvage(json: &str, fault: &Fault, interner: &mut Interner) -> Result<Pod, Fault> {
    let Anchor { metadata, spec } = wire::parse(json)?;
    let name = metadata.name.required().at("metadata.name")?;
    let rest: Value = serde_json::from_str(json).unwrap_or_default();
    let labels = rest["metadata"]["labels"].as_object().into_iter().flatten();
    let mut owners = rest["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let text = |value: &Value| Name::from(value.as_str().unwrap_or_default());
    let phase = PHASES.iter().find(|(name, _)| rest["status"]["phase"] == *name);
    Ok(Pod {
        key: Key::new(interner.name(metadata.namespace.or(wire::DEFAULT_NAMESPACE)), name),
        uid: (*metadata.uid).into(),
        labels: Arc::new(labels.map(|(key, value)| (key.as_str(), text(value))).collect()),
        shape: Arc::new(PodShape { requests: Resources::new(0, 0, 1), ..PodShape::default() }),
        owner: owners.find(|owner| owner["controller"] == true).map(|owner| Owner {
            kind: text(&owner["kind"]),
            name: text(&owner["name"]),
            uid: text(&owner["uid"]).into(),
        }),
        node: interner.given(&spec.node_name),
        phase: phase.map_or(Phase::Pending, |(_, phase)| *phase),
        defect: Some(fault.to_string().into()),
        ..Pod::default()
    })
}
