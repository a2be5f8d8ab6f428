//! Objects with a pod template: DaemonSets, and the workloads whose pods do not exist yet.

use std::sync::Arc;

use tenon_model::{DaemonSet, Effect, Key, LabelSelector, Labels, Name, PodShape, Toleration, VolumeClaim, keys};

use super::Interner;
use super::affinity::Subject;
use super::metadata::Metadata;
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

    struct Template<'a> {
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
    pub(crate) labels: Arc<Labels>,
    pub(crate) shape: Arc<PodShape>,
    pub(crate) node: Option<Name>,
    pub(crate) gates: Vec<Name>,
    /// The claims that all its pods use.
    pub(crate) shared_claims: Vec<Name>,
    /// The claims that each pod gets: `{}` in the name stands for the pod's.
    pub(crate) own_claims: Vec<VolumeClaim>,
}

pub(super) fn daemon_set(json: &str, interner: &mut Interner) -> Result<DaemonSet, Fault> {
    let WireWorkload { metadata, spec: Spec { template, .. } } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    let labels = template.metadata.labels(interner).at("spec.template")?;
    let host_network = template.spec.host_network;
    let mut shape = template_shape(template.spec, &key, &labels, interner)?;
    tolerate(&mut shape, &FOR_DAEMONS, Effect::NoSchedule);
    if host_network {
        tolerate(&mut shape, &FOR_HOST_NETWORK_DAEMONS, Effect::NoSchedule);
    }
    Ok(DaemonSet { key, labels: Arc::new(labels), shape: Arc::new(shape) })
}

pub(super) fn workload(kind: &'static str, json: &str, interner: &mut Interner) -> Result<Workload, Fault> {
    let WireWorkload { metadata, spec } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    let mut labels = spec.template.metadata.labels(interner).at("spec.template")?;
    let mut replicas = spec.replicas.unwrap_or(1);
    if kind == "Job" {
        JOB_NAME_LABELS.into_iter().for_each(|label| labels.insert(label, key.name.clone()));
        let at_once = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX));
        replicas = if spec.suspend { 0 } else { at_once };
    }
    let selector = label_selector(spec.selector.as_ref(), Vec::new(), interner).at("spec.selector")?;
    let pod = &spec.template.spec;
    let mut own_claims = each("spec.volumeClaimTemplates", &spec.volume_claim_templates, |claim| {
        let name = format!("{}-{{}}", claim.metadata.name.required().at("metadata.name")?);
        claim.convert(Key::new(key.namespace.clone(), name), interner)
    })?;
    let mut shared_claims = Vec::new();
    each("spec.template.spec.volumes", &pod.volumes, |volume| {
        match (volume.claim_name("{}"), &volume.ephemeral) {
            (Some(name), Some(ephemeral)) => {
                let key = Key::new(key.namespace.clone(), name);
                own_claims.push(ephemeral.volume_claim_template.convert(key, interner)?);
            }
            (name, _) => shared_claims.extend(name),
        }
        Ok(())
    })?;
    Ok(Workload {
        kind,
        any_namespace: metadata.namespace.is_empty(),
        replicas,
        selector: selector.unwrap_or_else(|| LabelSelector::exact(labels.iter().map(|(k, v)| (k.clone(), v.clone())))),
        node: interner.given(&pod.node_name),
        gates: pod.scheduling_gates.iter().map(|gate| interner.name(&gate.name)).collect(),
        shape: Arc::new(template_shape(spec.template.spec, &key, &labels, interner)?),
        labels: Arc::new(labels),
        key,
        shared_claims,
        own_claims,
    })
}

fn template_shape(spec: PodSpec, owner: &Key, labels: &Labels, interner: &mut Interner) -> Result<PodShape, Fault> {
    let subject = Subject { namespace: &owner.namespace, labels };
    let mut shape = Arc::unwrap_or_clone(shape(spec, Resize::default(), subject, interner).at("spec.template")?);
    tolerate(&mut shape, &FOR_ALL, Effect::NoExecute);
    Ok(shape)
}

fn tolerate(shape: &mut PodShape, keys: &[&str], effect: Effect) {
    let added = keys.iter().map(|key| Toleration { key: Some((*key).into()), value: None, effect: Some(effect) });
    shape.placement.tolerations.extend(added);
}
