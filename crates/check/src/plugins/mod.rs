//! kube-scheduler's filters and scorers, one module for each of its plugins.

mod inter_pod_affinity;
mod node_affinity;
mod node_ports;
mod node_resources;
mod node_volume_limits;
mod pod_topology_spread;
mod taint_toleration;
mod volume_binding;
mod volume_restrictions;

use tenon_model::score::{self, Candidate};
use tenon_model::{Pod, VolumeNeeds};

use self::inter_pod_affinity::Neighbours;
use self::pod_topology_spread::Skew;
use crate::replay::Host;
use crate::{Refusal, Replay};

type Verdict = Result<(), Refusal>;

/// What the filters know of one pod before they look at a node.
pub(crate) struct Filters<'r> {
    replay: &'r Replay<'r>,
    pod: &'r Pod,
    volumes: Result<VolumeNeeds, String>,
    skews: Vec<Skew<'r>>,
    neighbours: Neighbours<'r>,
}

impl<'r> Filters<'r> {
    pub fn new(replay: &'r Replay<'r>, pod: &'r Pod) -> Self {
        Self {
            replay,
            pod,
            volumes: replay.cluster.volume_needs(pod),
            skews: pod.shape.spreads.iter().map(|spread| Skew::new(replay, pod, spread)).collect(),
            neighbours: Neighbours::new(replay, pod),
        }
    }

    pub fn refusals(&self, host: &Host) -> impl Iterator<Item = Refusal> {
        let Self { replay, pod, .. } = *self;
        let volumes = self.volumes.as_ref().ok();
        let verdicts = [
            if host.takes_pods { Ok(()) } else { Err(Refusal::Closed) },
            is_modelled(pod),
            taint_toleration::filter(pod, host),
            node_affinity::filter(pod, host),
            node_ports::filter(pod, host),
            node_resources::filter(pod, host),
            volume_restrictions::filter_disks(pod, host),
            volumes.map_or(Ok(()), |needs| volume_restrictions::filter_claims(replay, pod, needs)),
            volumes.map_or(Ok(()), |needs| node_volume_limits::filter(replay.cluster, needs, host)),
            volume_binding::filter(&self.volumes, host),
            self.skews.iter().try_for_each(|skew| skew.filter(host)),
            self.neighbours.filter(host),
        ];
        verdicts.into_iter().filter_map(Result::err)
    }
}

/// The filters that read nothing but the pod and the node, for a node that is not part of the replay.
pub(crate) fn filter_locally(replay: &Replay, pod: &Pod, host: &Host) -> Verdict {
    taint_toleration::filter(pod, host)?;
    node_affinity::filter(pod, host)?;
    node_ports::filter(pod, host)?;
    node_resources::filter(pod, host)?;
    volume_binding::filter(&replay.cluster.volume_needs(pod), host)
}

/// Each feasible node's total score.
pub(crate) fn scores(replay: &Replay, pod: &Pod, feasible: &[&Host]) -> Vec<i64> {
    let pod_preferences = inter_pod_affinity::preferences(replay, pod, feasible);
    let crowding = pod_topology_spread::crowding(replay, pod, feasible);
    let candidate = |(at, host): (usize, &&Host)| Candidate {
        allocatable: [host.allocatable.cpu, host.allocatable.memory],
        requested: node_resources::requested_with(pod, host),
        untolerated: taint_toleration::untolerated(pod, host),
        node_preference: node_affinity::preference(pod, host),
        pod_preference: pod_preferences[at],
        spread: crowding[at],
    };
    score::totals(&feasible.iter().enumerate().map(candidate).collect::<Vec<_>>())
}

fn is_modelled(pod: &Pod) -> Verdict {
    match (&pod.defect, &pod.shape.unmodelled) {
        (Some(defect), _) => Err(Refusal::Unmodelled(format!("could not be read: {defect}"))),
        (None, Some(constraint)) => Err(Refusal::Unmodelled(format!("{constraint}, which Tenon does not model"))),
        (None, None) => Ok(()),
    }
}
