//! One node of a replay.

use std::borrow::Cow;
use std::sync::Arc;

use tenon_model::{Effect, Key, Labels, Machine, Name, Node, Pod, Resources, Taint, keys};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub(crate) type HostId = usize;

#[derive(Debug)]
pub(crate) struct Host<'a> {
    pub name: Name,
    pub labels: Cow<'a, Labels>,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// What its residents leave of `allocatable`. Negative where it is overcommitted.
    pub room: Resources,
    pub residents: Vec<Resident>,
    /// Driver and identity of its VolumeAttachments, which outlast their pods.
    pub attached: Vec<&'a (Name, Name)>,
    pub takes_pods: bool,
    pub is_initialized: bool,
}

/// A pod on a node. The replacement of a terminating pod is the same `Pod`, not terminating.
#[derive(Debug)]
pub(crate) struct Resident {
    pub pod: Arc<Pod>,
    pub is_terminating: bool,
}

impl<'a> Host<'a> {
    pub fn of(machine: &Machine<'a>) -> Self {
        let mut taints = machine.taints.clone();
        // The first only scores, and the second comes as soon as termination starts.
        taints.extend(machine.node.iter().flat_map(|n| &n.taints).filter(|t| *t.key == *keys::LEAVING_SOON).cloned());
        taints.extend(machine.is_deleting().then(Taint::disrupted));
        Self {
            takes_pods: machine.takes_pods(),
            is_initialized: machine.is_initialized(),
            ..Self::ready(machine.name.clone(), machine.labels.clone(), taints, machine.allocatable.clone())
        }
    }

    pub fn launched(node: Node) -> Self {
        Self::ready(node.name, Cow::Owned(node.labels), node.taints, node.allocatable)
    }

    /// The node as it is now, with the taints that a cordon and a lack of readiness stand for.
    pub fn current(node: &Node) -> Self {
        let implied = [(node.cordoned, keys::UNSCHEDULABLE), (!node.ready, NOT_READY)];
        let implied =
            implied.into_iter().filter(|(holds, _)| *holds).map(|(_, key)| Taint::new(key, Effect::NoSchedule));
        let taints = node.taints.iter().cloned().chain(implied).collect();
        Self::ready(node.name.clone(), Cow::Owned(node.labels.clone()), taints, node.allocatable.clone())
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.residents.iter().map(|resident| &resident.pod)
    }

    pub fn admit(&mut self, resident: Resident) {
        self.room -= &resident.pod.shape.requests;
        self.residents.push(resident);
    }

    pub fn release(&mut self, pod: &Key) -> Option<Resident> {
        let at = self.residents.iter().position(|resident| resident.pod.key == *pod)?;
        let resident = self.residents.swap_remove(at);
        self.room += &resident.pod.shape.requests;
        Some(resident)
    }

    fn ready(name: Name, labels: Cow<'a, Labels>, taints: Vec<Taint>, allocatable: Resources) -> Self {
        Self {
            name,
            labels,
            taints,
            room: allocatable.clone(),
            allocatable,
            residents: Vec::new(),
            attached: Vec::new(),
            takes_pods: true,
            is_initialized: true,
        }
    }
}
