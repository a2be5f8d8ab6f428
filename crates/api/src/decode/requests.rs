//! A pod's effective requests, as kube-scheduler computes them, and its limits.

use tenon_model::{Name, Resources};

use super::Interner;
use super::amounts::{Amounts, resources};
use super::shape::{Container, PodSpec};
use crate::error::{At, Fault};
use crate::wire::{Raw, Text, each, objects};

objects! {
    /// What the kubelet has granted a container, which differs from its spec during a resize.
    pub(super) struct Granted<'a> {
        name: Text<'a>,
        resources: Raw<'a>,
        allocated_resources: Raw<'a>,
    }

    struct Requirements<'a> {
        requests: Raw<'a>,
        limits: Raw<'a>,
    }
}

/// The parts of a pod's status that bear on its requests.
#[derive(Default, Hash)]
pub(super) struct Resize<'a> {
    pub(super) containers: Vec<Granted<'a>>,
    pub(super) init_containers: Vec<Granted<'a>>,
    pub(super) pod: Granted<'a>,
    /// Whether the kubelet has refused the spec's requests for good.
    pub(super) infeasible: bool,
}

/// The requests, with one pod slot.
pub(super) fn effective<'a>(spec: &PodSpec<'a>, resize: &Resize<'a>) -> Result<Resources, Fault> {
    let mut total = of_containers(spec, resize)?;
    let mut shared = pod_level(spec.resources, &total).at("spec.resources")?;
    if !shared.0.is_empty() {
        let mut held = resize.pod.raise(shared.clone(), resize.infeasible).at("status")?;
        held.0.retain(|name, _| shared.0.contains_key(name));
        shared = held;
    }
    total.0.extend(shared.0);
    total.add(&Amounts::parse(spec.overhead).at("spec.overhead")?);
    let mut requests = total.to_resources().at("spec.containers[*].resources.requests")?;
    requests.pods = 1;
    Ok(requests)
}

/// What the spec requests for each container that keeps running, and for the overhead.
pub(super) fn by_container(spec: &PodSpec, interner: &mut Interner) -> Result<Vec<(Name, Resources)>, Fault> {
    let mut parts = Vec::new();
    for container in spec.init_containers.iter().filter(|init| init.is_sidecar()).chain(&spec.containers) {
        let requests = stated(container)?.to_resources().at("spec.containers[*].resources.requests")?;
        parts.push((interner.name(&container.name), requests));
    }
    let overhead = resources(spec.overhead).at("spec.overhead")?;
    parts.extend((!overhead.is_empty()).then(|| (Name::default(), overhead)));
    Ok(parts)
}

/// The most CPU and memory that the started pod may use; zero for one that it may use without limit.
pub(super) fn limits(spec: &PodSpec) -> Result<Resources, Fault> {
    let stated = |raw: Raw| resources(raw.parse::<Requirements>()?.limits).at("limits");
    let of = |field, containers| each(field, containers, |it: &Container| stated(it.resources).at("resources"));
    let mut running = of("spec.containers", &spec.containers)?;
    let init = spec.init_containers.iter().zip(of("spec.initContainers", &spec.init_containers)?);
    running.extend(init.filter(|(container, _)| container.is_sidecar()).map(|(_, limits)| limits));
    let shared = stated(spec.resources).at("spec.resources")?;
    let overhead = resources(spec.overhead).at("spec.overhead")?;
    let limit = |name| match shared.get(name) {
        0 if running.iter().any(|limits| limits.get(name) == 0) => 0,
        0 => running.iter().chain([&overhead]).sum::<Resources>().get(name),
        shared => shared.saturating_add(overhead.get(name)),
    };
    Ok(Resources::new(limit("cpu"), limit("memory"), 0))
}

fn of_containers<'a>(spec: &PodSpec<'a>, resize: &Resize<'a>) -> Result<Amounts<'a>, Fault> {
    let mut running = Amounts::default();
    let mut starting = Amounts::default();
    let init_requests = each("spec.initContainers", &spec.init_containers, stated)?;
    for (container, mut requests) in spec.init_containers.iter().zip(init_requests) {
        if container.is_sidecar() {
            let held = held(container, requests, &resize.init_containers, resize.infeasible);
            running.add(&held.at("status.initContainerStatuses")?);
        } else {
            // Only the sidecars listed before it run beside it.
            requests.add(&running);
            starting.raise_to(&requests);
        }
    }
    for (container, requests) in spec.containers.iter().zip(each("spec.containers", &spec.containers, stated)?) {
        let held = held(container, requests, &resize.containers, resize.infeasible);
        running.add(&held.at("status.containerStatuses")?);
    }
    running.raise_to(&starting);
    Ok(running)
}

/// A container's requests. The API server fills those that are missing from the limits, but not in a template.
fn stated<'a>(container: &Container<'a>) -> Result<Amounts<'a>, Fault> {
    let (mut requests, limits) = requests_and_limits(container.resources).at("resources")?;
    requests.fill_from(&limits);
    Ok(requests)
}

fn held<'a>(
    container: &Container,
    requests: Amounts<'a>,
    statuses: &[Granted<'a>],
    infeasible: bool,
) -> Result<Amounts<'a>, Fault> {
    match statuses.iter().position(|status| status.name == container.name) {
        Some(index) => statuses[index].raise(requests, infeasible).at(format_args!("[{index}]")),
        None => Ok(requests),
    }
}

/// The requests that replace the containers' sum. A limit stands in only for what no container requests.
fn pod_level<'a>(resources: Raw<'a>, containers: &Amounts<'a>) -> Result<Amounts<'a>, Fault> {
    let (mut requests, mut limits) = requests_and_limits(resources)?;
    let is_huge_page = |name: &Text| name.starts_with("hugepages-");
    limits.0.retain(|name, _| is_huge_page(name) || !containers.0.contains_key(name));
    requests.fill_from(&limits);
    requests.0.retain(|name, _| *name == "cpu" || *name == "memory" || is_huge_page(name));
    Ok(requests)
}

fn requests_and_limits(resources: Raw<'_>) -> Result<(Amounts<'_>, Amounts<'_>), Fault> {
    let Requirements { requests, limits } = resources.parse()?;
    Ok((Amounts::parse(requests).at("requests")?, Amounts::parse(limits).at("limits")?))
}

impl<'a> Granted<'a> {
    /// The most that may be held while `wanted` is being brought about.
    fn raise(&self, wanted: Amounts<'a>, infeasible: bool) -> Result<Amounts<'a>, Fault> {
        if self.resources.json().is_none() {
            return Ok(wanted);
        }
        let (mut held, _) = requests_and_limits(self.resources).at("resources")?;
        held.raise_to(&Amounts::parse(self.allocated_resources).at("allocatedResources")?);
        if !infeasible {
            held.raise_to(&wanted);
        }
        Ok(held)
    }
}
