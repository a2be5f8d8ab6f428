//! Where kube-scheduler would put a step's pods if nothing steered them.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_model::{Catalog, Cluster, Key, Name, Pod, Step, Taint, score};

use crate::checker::replacement;
use crate::launch::{blame, describe};
use crate::plugins::{self, Filters};
use crate::replay::Host;
use crate::{Fault, LaunchFault, Replay};

/// Where one pod ends up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landing {
    /// The pod.
    pub pod: Key,
    /// Its node or launch; `None` if none takes it.
    pub node: Option<Name>,
}

/// Launches, taints the source, and lets kube-scheduler's filters and scores place each of the step's pods in turn,
/// whatever its move says. The seed picks the sample in a large cluster, and breaks ties.
///
/// It fails only if the step names what does not exist. Whether the step is allowed is for [`crate::check_step`].
pub fn replay_unsteered(cluster: &Cluster, catalog: &Catalog, step: &Step, seed: u64) -> Result<Vec<Landing>, Fault> {
    let mut replay = Replay::new(cluster);
    for launch in &step.launches {
        let template = launch.template(&launch.choice, cluster, catalog);
        let template = template.ok_or_else(|| blame(launch, LaunchFault::NotOffered(describe(&launch.choice))))?;
        if !replay.launch(template.node(&launch.name)) {
            return Err(blame(launch, LaunchFault::NameTaken));
        }
    }
    let source = step.drain.as_ref().map(|drain| &drain.node);
    if let Some(node) = source.filter(|node| !replay.taint(node, Taint::disrupted())) {
        return Err(Fault::UnknownNode(node.clone()));
    }
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut landings = Vec::new();
    for planned in &step.moves {
        let pod = cluster.pod(&planned.pod).ok_or_else(|| Fault::UnknownPod(planned.pod.clone()))?;
        if !replay.vacate(planned) {
            return Err(Fault::WrongSource(pod.key.clone()));
        }
        let node = schedule(&replay, &replacement(cluster, pod), source, &mut rng);
        if let Some(node) = &node {
            replay.bind(&pod.key, node);
        }
        landings.push(Landing { pod: pod.key.clone(), node });
    }
    Ok(landings)
}

impl Replay<'_> {
    /// The node that kube-scheduler would choose for a pod that is on none, if any takes it.
    pub fn choose_node(&self, pod: &Pod, seed: u64) -> Option<Name> {
        schedule(self, pod, None, &mut ChaCha8Rng::seed_from_u64(seed))
    }
}

fn schedule(replay: &Replay, pod: &Pod, source: Option<&Name>, rng: &mut ChaCha8Rng) -> Option<Name> {
    // A pod that tolerates the drain's taint is replaced only once its node is gone.
    let is_open = |host: &&Host| source.is_none_or(|source| host.is_initialized && host.name != *source);
    let mut hosts: Vec<&Host> = replay.hosts().collect();
    let (start, sample) = (rng.random_range(0..hosts.len().max(1)), score::sample_size(hosts.len()));
    hosts.rotate_left(start);
    let filters = Filters::new(replay, pod);
    let passing = hosts.into_iter().filter(is_open).filter(|host| filters.refusals(host).next().is_none());
    let feasible: Vec<&Host> = passing.take(sample).collect();
    let scores = plugins::scores(replay, pod, &feasible);
    let highest = scores.iter().max()?;
    let best: Vec<_> = feasible.iter().zip(&scores).filter(|(_, score)| *score == highest).collect();
    best.choose(rng).map(|(host, _)| host.name.clone())
}
