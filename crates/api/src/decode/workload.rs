//! Objects with a pod template: DaemonSets, and the workloads whose pods do not exist yet.

use std::sync::Arc;

use tenon_model::{DaemonSet, Effect, Key, LabelSelector, Labels, Name, Pod, PodShape, Toleration, VolumeClaim, keys};

use super::Interner;
use super::affinity::Subject;
use super::metadata::Metadata;
use super::pod::{eviction_cost, protection};
use super::requests::Resize;
use super::selector::{Selector, label_selector};
use super::shape::{PodSpec, shape};
use super::storage::WireClaim;
use crate::error::{At, Fault};
use crate::wire::{self, each, objects};

/// Admission gives every pod these tolerations.
const FOR_ALL: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
/// The DaemonSet controller adds these.
const FOR_DAEMONS: [&str; 4] = [
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
    keys::UNSCHEDULABLE,
];
const FOR_HOST_NETWORK_DAEMONS: [&str; 1] = ["node.kubernetes.io/network-unavailable"];
const JOB_NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

objects! {
    struct WireWorkload<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        replicas: Option<u32>,
        parallelism: Option<u32>,
        completions: Option<u32>,
        suspend: bool,
        selector: Option<Selector<'a>>,
        template: Template<'a>,
        volume_claim_templates: Vec<WireClaim<'a>>,
    }

    pub(super) struct Template<'a> {
        metadata: Metadata<'a>,
        spec: PodSpec<'a>,
    }
}

/// A Deployment, ReplicaSet, StatefulSet or Job: the pods that applying it would create.
#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) kind: &'static str,
    pub(crate) key: Key,
    /// Whether the manifest leaves the namespace open.
    pub(crate) any_namespace: bool,
    pub(crate) replicas: u32,
    /// Selects its pods.
    pub(crate) selector: LabelSelector,
    /// What its pods have in common.
    pub(crate) template: Pod,
    /// The claims that each pod gets: `{}` in the name stands for the pod's.
    pub(crate) own_claims: Vec<VolumeClaim>,
}

pub(super) fn daemon_set(json: &str, interner: &mut Interner) -> Result<DaemonSet, Fault> {
    let WireWorkload { metadata, spec: Spec { template, .. } } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    let labels = template.metadata.labels(interner).at("spec.template")?;
    let host_network = template.spec.host_network;
    let mut shape = template_shape(template.spec, &key, &labels, interner).at("spec.template")?;
    tolerate(&mut shape, &FOR_DAEMONS, Effect::NoSchedule);
    if host_network {
        tolerate(&mut shape, &FOR_HOST_NETWORK_DAEMONS, Effect::NoSchedule);
    }
    Ok(DaemonSet { key, labels: Arc::new(labels), shape: Arc::new(shape) })
}

pub(super) fn workload(kind: &'static str, json: &str, interner: &mut Interner) -> Result<Workload, Fault> {
    let WireWorkload { metadata, spec } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    let replicas = if kind == "Job" { spec.pods_at_once() } else { spec.replicas.unwrap_or(1) };
    let selector = label_selector(spec.selector.as_ref(), Vec::new(), interner).at("spec.selector")?;
    let mut own_claims = each("spec.volumeClaimTemplates", &spec.volume_claim_templates, |claim| {
        let name = format!("{}-{{}}", claim.metadata.name.required().at("metadata.name")?);
        claim.convert(Key::new(key.namespace.clone(), name), interner)
    })?;
    each("spec.template.spec.volumes", &spec.template.spec.volumes, |volume| {
        if let (Some(name), Some(ephemeral)) = (volume.claim_name("{}"), &volume.ephemeral) {
            own_claims.push(ephemeral.volume_claim_template.convert(Key::new(key.namespace.clone(), name), interner)?);
        }
        Ok(())
    })?;
    let template = spec.template.pod(kind, &key, interner)?;
    let own_labels = || LabelSelector::exact(template.labels.iter().map(|(k, v)| (k.clone(), v.clone())));
    Ok(Workload {
        kind,
        key,
        any_namespace: metadata.namespace.is_empty(),
        replicas,
        selector: selector.unwrap_or_else(own_labels),
        template,
        own_claims,
    })
}

impl Spec<'_> {
    fn pods_at_once(&self) -> u32 {
        if self.suspend { 0 } else { self.parallelism.unwrap_or(1).min(self.completions.unwrap_or(u32::MAX)) }
    }
}

/// The template of the Job with this key and manifest, and how many pods it runs at once.
pub(super) fn job(key: &Key, json: &str, interner: &mut Interner) -> Result<(Pod, u32), Fault> {
    let WireWorkload { spec, .. } = wire::parse(json)?;
    let pods = spec.pods_at_once();
    Ok((spec.template.pod("Job", key, interner)?, pods))
}

impl Template<'_> {
    /// A pending pod without name or owner. It has only the claims that all the workload's pods share.
    pub(super) fn pod(self, kind: &str, workload: &Key, interner: &mut Interner) -> Result<Pod, Fault> {
        self.pod_at("spec.template", kind, workload, interner)
    }

    /// The same, of a template in another field.
    pub(super) fn pod_at(self, field: &str, kind: &str, workload: &Key, interner: &mut Interner) -> Result<Pod, Fault> {
        let Self { metadata, spec } = self;
        let mut labels = metadata.labels(interner).at(field)?;
        if kind == "Job" {
            JOB_NAME_LABELS.into_iter().for_each(|label| labels.insert(label, workload.name.clone()));
        }
        // Its pods, once they exist, get the warnings.
        let (annotations, unshown) = (metadata.annotations().at(field)?, &mut Vec::new());
        let shared = spec.volumes.iter().filter(|volume| volume.ephemeral.is_none());
        Ok(Pod {
            key: Key::new(workload.namespace.clone(), Name::default()),
            volume_claims: shared.filter_map(|volume| volume.claim_name("")).collect(),
            node: interner.given(&spec.node_name),
            gates: spec.scheduling_gates.iter().map(|gate| interner.name(&gate.name)).collect(),
            shape: Arc::new(template_shape(spec.owned_by(kind), workload, &labels, interner).at(field)?),
            labels: Arc::new(labels),
            protection: protection(&annotations, unshown),
            eviction_cost: eviction_cost(&annotations, unshown),
            ..Pod::default()
        })
    }
}

fn template_shape(spec: PodSpec, owner: &Key, labels: &Labels, interner: &mut Interner) -> Result<PodShape, Fault> {
    let subject = Subject { namespace: &owner.namespace, labels };
    let mut shape = Arc::unwrap_or_clone(shape(spec, Resize::default(), subject, interner)?);
    tolerate(&mut shape, &FOR_ALL, Effect::NoExecute);
    Ok(shape)
}

fn tolerate(shape: &mut PodShape, keys: &[&str], effect: Effect) {
    let added = keys.iter().map(|key| Toleration { key: Some((*key).into()), value: None, effect: Some(effect) });
    shape.placement.tolerations.extend(added);
}
