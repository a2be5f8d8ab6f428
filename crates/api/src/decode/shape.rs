//! A pod's spec, or a template's, as the shape that replicas share.

use std::mem;
use std::sync::Arc;

use tenon_model::{Effect, HostPort, InlineDisk, Labels, PodShape, Toleration, keys};

use super::Interner;
use super::affinity::Subject;
use super::device::PodClaim;
use super::requests::{self, Resize};
use super::selector;
use super::storage::PodVolume;
use super::taint::WireTaint;
use crate::error::{At, Fault};
use crate::wire::{Raw, Text, each, objects};

const CRITICAL_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

objects! {
    pub(super) struct PodSpec<'a> {
        node_name: Text<'a>,
        termination_grace_period_seconds: Option<u32>,
        scheduling_gates: Vec<Gate<'a>>,
        volumes: Vec<PodVolume<'a>>,
        containers: Vec<Container<'a>>,
        init_containers: Vec<Container<'a>>,
        resources: Raw<'a>,
        overhead: Raw<'a>,
        host_network: bool,
        node_selector: Raw<'a>,
        affinity: Raw<'a>,
        tolerations: Raw<'a>,
        topology_spread_constraints: Raw<'a>,
        priority: Option<i32>,
        priority_class_name: Text<'a>,
        preemption_policy: Text<'a>,
        restart_policy: Text<'a>,
        scheduler_name: Text<'a>,
        resource_claims: Raw<'a>,
        #[serde(alias = "workloadRef")]
        scheduling_group: Raw<'a>,
    }

    pub(super) struct Gate<'a> {
        name: Text<'a>,
    }

    pub(super) struct Container<'a> {
        name: Text<'a>,
        resources: Raw<'a>,
        ports: Raw<'a>,
        restart_policy: Text<'a>,
    }

    struct Port<'a> {
        container_port: u16,
        host_port: u16,
        protocol: Text<'a>,
        #[serde(rename = "hostIP")]
        host_ip: Text<'a>,
    }
}

/// All that a shape depends on. Replicas have equal sources, so only the first is converted.
#[derive(Hash)]
struct Source<'a, 's> {
    spec: PodSpec<'a>,
    resize: Resize<'a>,
    inline_disks: Vec<InlineDisk>,
    subject: Subject<'s>,
}

pub(super) fn shape<'a>(
    mut spec: PodSpec<'a>,
    resize: Resize<'a>,
    subject: Subject,
    interner: &mut Interner,
) -> Result<Arc<PodShape>, Fault> {
    // What differs between replicas, and has no bearing on the shape, must stay out of the source.
    let inline_disks = mem::take(&mut spec.volumes).iter().filter_map(PodVolume::inline_disk).collect();
    spec.node_name = Text::default();
    let no_labels = Labels::default();
    let reads_labels = spec.affinity.json().or(spec.topology_spread_constraints.json()).is_some();
    let subject = if reads_labels { subject } else { Subject { namespace: "", labels: &no_labels } };
    interner.shape(&Source { spec, resize, inline_disks, subject }, convert)
}

fn convert(source: &Source, interner: &mut Interner) -> Result<PodShape, Fault> {
    let Source { spec, resize, inline_disks, subject } = source;
    if spec.containers.is_empty() {
        return Err(Fault::new("spec.containers", "missing"));
    }
    let critical = CRITICAL_CLASSES.iter().find(|(class, _)| spec.priority_class_name == *class);
    let claims: Vec<PodClaim> = spec.resource_claims.parse().at("spec.resourceClaims")?;
    let mut shape = PodShape {
        device_claims: claims.iter().map(|claim| claim.convert(interner)).collect(),
        requests: requests::effective(spec, resize)?,
        limits: requests::limits(spec)?,
        containers: requests::by_container(spec, interner)?,
        host_ports: host_ports(spec, interner)?,
        inline_disks: inline_disks.clone(),
        priority: spec.priority.or(critical.map(|(_, priority)| *priority)).unwrap_or(0),
        critical: critical.is_some(),
        never_preempts: spec.preemption_policy == "Never",
        runs_once: spec.restart_policy.or("Always") != "Always",
        scheduler: interner.given(&spec.scheduler_name).filter(|name| &**name != "default-scheduler"),
        grouped: spec.scheduling_group.json().is_some(),
        unmodelled: (!claims.is_empty()).then(|| "has DRA claims".into()),
        ..PodShape::default()
    };
    shape.placement.node_selector = selector::exact(&spec.node_selector.parse().at("spec.nodeSelector")?, interner);
    add_tolerations(spec.tolerations, &mut shape, interner).at("spec.tolerations")?;
    subject.add_affinity(spec.affinity, &mut shape, interner).at("spec.affinity")?;
    subject.add_spreads(spec.topology_spread_constraints, &mut shape, interner).at("spec.topologySpreadConstraints")?;
    Ok(shape)
}

fn add_tolerations(raw: Raw, shape: &mut PodShape, interner: &mut Interner) -> Result<(), Fault> {
    for toleration in each("", &raw.parse::<Vec<WireTaint>>()?, |listed| listed.toleration(interner))? {
        match toleration {
            // Tenon's own, which differ from pod to pod.
            Some(toleration) if is_for_steering(&toleration) => {}
            Some(toleration) => shape.placement.tolerations.push(toleration),
            // Counting its devices must not make it modelled.
            None => (shape.unmodelled, shape.device_claims) = (Some("has a numeric toleration".into()), Vec::new()),
        }
    }
    Ok(())
}

fn is_for_steering(toleration: &Toleration) -> bool {
    match toleration.key.as_deref() {
        Some(key) if keys::HINTS.contains(&key) => toleration.effect == Some(Effect::PreferNoSchedule),
        key => key == Some(keys::AWAITING_PODS),
    }
}

fn host_ports(spec: &PodSpec, interner: &mut Interner) -> Result<Vec<HostPort>, Fault> {
    let mut taken = Vec::new();
    let mut add = |container: &Container| {
        for port in container.ports.parse::<Vec<Port>>().at("ports")? {
            let number = if spec.host_network && port.host_port == 0 { port.container_port } else { port.host_port };
            if number > 0 {
                let ip = interner.given(&port.host_ip).filter(|ip| &**ip != "0.0.0.0");
                taken.push(HostPort { port: number, protocol: interner.name(port.protocol.or("TCP")), ip });
            }
        }
        Ok(())
    };
    each("spec.initContainers", &spec.init_containers, |init| if init.is_sidecar() { add(init) } else { Ok(()) })?;
    each("spec.containers", &spec.containers, add)?;
    Ok(taken)
}

impl PodSpec<'_> {
    /// Fills in what its owner's kind implies. A Job's pods always run once, though a snapshot may not say so.
    pub(super) fn owned_by(mut self, kind: &str) -> Self {
        if kind == "Job" && self.restart_policy.is_empty() {
            self.restart_policy = "Never".into();
        }
        self
    }
}

impl Container<'_> {
    /// Whether an init container goes on running beside the others.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
