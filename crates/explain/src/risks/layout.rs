//! Where each workload's pods are, at one moment.

use std::collections::{HashMap, HashSet};

use tenon_model::{Cluster, Key, Name, Plan, Pod, Workload, keys};

use super::{Busiest, Exposure};

#[derive(Default)]
pub(super) struct Layout<'a> {
    /// Each node's zone, and how many pods it has.
    nodes: HashMap<&'a Name, (Option<&'a Name>, usize)>,
    /// Those that keep running.
    workloads: HashMap<Workload<'a>, Reach<'a>>,
}

/// Where one workload's pods are. Nodes without a zone count as one more zone.
#[derive(Default)]
pub(super) struct Reach<'a> {
    pub(super) nodes: HashSet<&'a Name>,
    pub(super) zones: HashSet<Option<&'a Name>>,
    pods: usize,
}

impl<'a> Layout<'a> {
    pub(super) fn before(cluster: &'a Cluster) -> Self {
        Self::of_machines(cluster).with_pods(cluster, |pod| pod.node.as_ref())
    }

    pub(super) fn after(cluster: &'a Cluster, plan: &'a Plan) -> Self {
        let mut layout = Self::of_machines(cluster);
        layout.nodes.extend(plan.launches().map(|launch| (&launch.name, (Some(&launch.choice.zone), 0))));
        let drained = plan.steps.iter().filter_map(|step| Some(&step.drain.as_ref()?.node));
        for gone in drained.chain(plan.leaving.iter().map(|leaving| &leaving.node)) {
            layout.nodes.remove(gone);
        }
        let homes: HashMap<&Key, &Name> = plan.moves().map(|moved| (&moved.pod, &moved.to)).collect();
        layout.with_pods(cluster, |pod| homes.get(&pod.key).copied().or(pod.node.as_ref()))
    }

    fn of_machines(cluster: &'a Cluster) -> Self {
        let zoned = cluster.machines().into_iter().map(|machine| {
            let labels = machine.node.map(|node| &node.labels).into_iter().chain(machine.claim.map(|it| &it.labels));
            (machine.name, (labels.filter_map(|labels| labels.well_known(keys::ZONE)).next(), 0))
        });
        Self { nodes: zoned.collect(), ..Self::default() }
    }

    fn with_pods(mut self, cluster: &'a Cluster, home: impl Fn(&'a Pod) -> Option<&'a Name>) -> Self {
        for pod in cluster.pods().filter(|pod| pod.needs_home()) {
            let Some(node) = home(pod) else { continue };
            let Some((zone, pods)) = self.nodes.get_mut(node) else { continue };
            *pods += 1;
            if !pod.shape.runs_once {
                let reach = self.workloads.entry(pod.workload()).or_default();
                reach.nodes.insert(node);
                reach.zones.insert(*zone);
                reach.pods += 1;
            }
        }
        self
    }

    /// In no particular order.
    pub(super) fn workloads(&self) -> impl Iterator<Item = (Workload<'a>, &Reach<'a>)> {
        self.workloads.iter().map(|(workload, reach)| (*workload, reach))
    }

    pub(super) fn reach_of(&self, workload: Workload<'a>) -> Option<&Reach<'a>> {
        self.workloads.get(&workload)
    }

    /// Of equals, the first by name.
    pub(super) fn busiest(&self) -> Busiest {
        let loads = self.nodes.iter().map(|(node, (_, pods))| (*node, *pods)).filter(|(_, pods)| *pods > 0);
        let most = loads.min_by_key(|(node, pods)| (std::cmp::Reverse(*pods), *node));
        most.map_or_else(Busiest::default, |(node, pods)| Busiest { node: Some(node.clone()), pods })
    }

    /// By zone.
    pub(super) fn exposures(&self) -> HashMap<&'a Name, Exposure> {
        let mut exposures: HashMap<&Name, Exposure> = HashMap::new();
        for (zone, pods) in self.nodes.values().filter_map(|(zone, pods)| Some(((*zone)?, pods))) {
            let exposure = exposures.entry(zone).or_default();
            (exposure.nodes, exposure.pods) = (exposure.nodes + 1, exposure.pods + pods);
        }
        for (workload, reach) in self.workloads().filter(|(_, reach)| reach.zones.len() == 1) {
            let Some(zone) = reach.zones.iter().flatten().next() else { continue };
            let exposure = exposures.entry(zone).or_default();
            exposure.workloads_down.push(workload.to_string());
            exposure.replicated_down += usize::from(reach.pods > 1);
        }
        exposures.values_mut().for_each(|exposure| exposure.workloads_down.sort());
        exposures
    }
}
