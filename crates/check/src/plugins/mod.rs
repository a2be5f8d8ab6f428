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

use rand::Rng;
use rand::seq::IndexedRandom;
use tenon_model::score::{self, Candidate};
use tenon_model::{Name, Pod, VolumeNeeds};

use self::inter_pod_affinity::Neighbours;
use self::pod_topology_spread::Skew;
use crate::replay::{Host, Snapshot};
use crate::{Refusal, Replay};

type Verdict = Result<(), Refusal>;

/// What the filters know of one pod before they look at a node.
pub(crate) struct Filters<'r> {
    snapshot: &'r Snapshot<'r>,
    pod: &'r Pod,
    volumes: Result<VolumeNeeds, String>,
    skews: Vec<Skew<'r>>,
    neighbours: Neighbours<'r>,
}

impl<'r> Filters<'r> {
    pub fn new(replay: &'r Replay<'r>, pod: &'r Pod) -> Self {
        Self::on(&replay.snapshot, pod)
    }

    pub fn on(snapshot: &'r Snapshot<'r>, pod: &'r Pod) -> Self {
        Self {
            snapshot,
            pod,
            volumes: snapshot.cluster.volume_needs(pod),
            skews: pod.shape.spreads.iter().map(|spread| Skew::new(snapshot, pod, spread)).collect(),
            neighbours: Neighbours::new(snapshot, pod),
        }
    }

    pub fn refusals(&self, host: &Host) -> impl Iterator<Item = Refusal> {
        let own = [if host.takes_pods { Ok(()) } else { Err(Refusal::Closed) }, is_modelled(self.pod)];
        own.into_iter().filter_map(Result::err).chain(self.plugin_refusals(host))
    }

    /// Whether kube-scheduler would let the pod on, whatever Tenon cannot tell about either.
    pub fn pass(&self, host: &Host) -> bool {
        // Most nodes are full, which is the quickest to see.
        self.pod.shape.requests.fits(&host.room) && self.plugin_refusals(host).next().is_none()
    }

    /// Each plugin runs only when its verdict is asked for.
    fn plugin_refusals(&self, host: &Host) -> impl Iterator<Item = Refusal> {
        let plugins: [fn(&Self, &Host) -> Verdict; 10] = [
            |own, host| taint_toleration::filter(own.pod, host),
            |own, host| node_affinity::filter(own.pod, host),
            |own, host| node_ports::filter(own.pod, host),
            |own, host| node_resources::filter(own.pod, host),
            |own, host| volume_restrictions::filter_disks(own.pod, host),
            |own, _| own.with_volumes(|needs| volume_restrictions::filter_claims(own.snapshot, own.pod, needs)),
            |own, host| own.with_volumes(|needs| node_volume_limits::filter(&own.snapshot.cluster, needs, host)),
            |own, host| volume_binding::filter(&own.volumes, host),
            |own, host| own.skews.iter().try_for_each(|skew| skew.filter(host)),
            |own, host| own.neighbours.filter(host),
        ];
        plugins.into_iter().filter_map(move |plugin| plugin(self, host).err())
    }

    fn with_volumes(&self, filter: impl FnOnce(&VolumeNeeds) -> Verdict) -> Verdict {
        self.volumes.as_ref().map_or(Ok(()), filter)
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

/// The feasible node with the highest score. Ties are broken at random.
pub(crate) fn best(snapshot: &Snapshot, pod: &Pod, feasible: &[&Host], rng: &mut impl Rng) -> Option<Name> {
    let scores = scores_on(snapshot, pod, feasible);
    let highest = scores.iter().max()?;
    let best: Vec<_> = feasible.iter().zip(&scores).filter(|(_, score)| *score == highest).collect();
    best.choose(rng).map(|(host, _)| host.name.clone())
}

/// Each feasible node's total score.
pub(crate) fn scores(replay: &Replay, pod: &Pod, feasible: &[&Host]) -> Vec<i64> {
    scores_on(&replay.snapshot, pod, feasible)
}

fn scores_on(snapshot: &Snapshot, pod: &Pod, feasible: &[&Host]) -> Vec<i64> {
    let pod_preferences = inter_pod_affinity::preferences(snapshot, pod, feasible);
    let crowding = pod_topology_spread::crowding(snapshot, pod, feasible);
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
