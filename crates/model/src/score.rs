//! kube-scheduler's default scoring, as of Kubernetes 1.34. Image locality is left out.

use crate::{LabelSelector, Pod, Spread, keys};

const FULL_SCORE: i64 = 100;
const TAINT_WEIGHT: i64 = 3;
/// The weight of node affinity, of pod affinity and of spread. Resources weigh 1.
const PREFERENCE_WEIGHT: i64 = 2;
/// Labels that tell the pods of one StatefulSet apart.
const PER_POD_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"];

/// What the scorers read of one feasible node, for one pod.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// Allocatable millicores and bytes of memory.
    pub allocatable: [i64; 2],
    /// Requested millicores and bytes, the pod included.
    pub requested: [i64; 2],
    /// `PreferNoSchedule` taints that the pod does not tolerate.
    pub untolerated: u32,
    /// Summed weights of the preferred node affinity terms that match.
    pub node_preference: i64,
    /// Summed weights of preferred pod affinity, less those of anti-affinity.
    pub pod_preference: i64,
    /// The sum of [`spread_term`] over the soft constraints; `None` if the node lacks one of their keys.
    pub spread: Option<f64>,
}

/// Each candidate's weighted total. The highest wins.
pub fn totals(candidates: &[Candidate]) -> Vec<i64> {
    let spread_of = |candidate: &Candidate| candidate.spread.map(|raw| raw.round() as i64);
    let (_, most_taints) = extremes(candidates.iter().map(|candidate| candidate.untolerated.into()));
    let (_, best_node) = extremes(candidates.iter().map(|candidate| candidate.node_preference));
    let (worst_pods, best_pods) = extremes(candidates.iter().map(|candidate| candidate.pod_preference));
    let (sparsest, densest) = extremes(candidates.iter().filter_map(spread_of));
    let total = |candidate: &Candidate| {
        let taints = FULL_SCORE - share(candidate.untolerated.into(), most_taints);
        let node = share(candidate.node_preference, best_node);
        let pods = share(candidate.pod_preference - worst_pods, best_pods - worst_pods);
        let spread = match spread_of(candidate) {
            None => 0,
            Some(_) if densest == 0 => FULL_SCORE,
            Some(raw) => share(densest + sparsest - raw, densest),
        };
        TAINT_WEIGHT * taints
            + PREFERENCE_WEIGHT * (node + pods + spread)
            + least_allocated(candidate)
            + balanced_allocation(candidate)
    };
    candidates.iter().map(total).collect()
}

/// One soft constraint's share of [`Candidate::spread`]: `count` pods in the node's domain, of `domains` feasible ones.
pub fn spread_term(count: u32, domains: usize, max_skew: u32) -> f64 {
    f64::from(count) * (domains as f64 + 2.0).ln() + f64::from(max_skew) - 1.0
}

/// The soft constraints of a pod that states no spread at all. A node that lacks one's key only skips that one.
pub fn default_spreads(pod: &Pod) -> Vec<Spread> {
    if !takes_default_spreads(pod) {
        return Vec::new();
    }
    let selector = replica_selector(pod);
    let over = |(key, max_skew): (&str, u32)| Spread {
        topology_key: key.into(),
        max_skew,
        min_domains: 1,
        selector: Some(selector.clone()),
        honors_affinity: true,
        honors_taints: false,
    };
    [(keys::HOSTNAME, 3), (keys::ZONE, 5)].map(over).into()
}

pub(crate) fn takes_default_spreads(pod: &Pod) -> bool {
    let is_replica = ["ReplicaSet", "StatefulSet", "ReplicationController"].iter().any(|kind| pod.is_owned_by(kind));
    is_replica && pod.shape.spreads.is_empty() && pod.shape.preferences.spreads.is_empty()
}

/// The pod's own labels stand in for the selector of its controller.
pub(crate) fn replica_selector(pod: &Pod) -> LabelSelector {
    let shared = pod.labels.iter().filter(|(key, _)| !PER_POD_LABELS.contains(&&***key));
    LabelSelector::exact(shared.map(|(key, value)| (key.clone(), value.clone())))
}

/// How many feasible nodes end the search in a cluster of `nodes`. Only those are scored.
pub fn sample_size(nodes: usize) -> usize {
    let percent = 50usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(100).min(nodes)
}

fn least_allocated(candidate: &Candidate) -> i64 {
    let scores = usage(candidate).map(|(requested, allocatable)| share(allocatable - requested, allocatable));
    scores.sum::<i64>() / usage(candidate).count().max(1) as i64
}

fn balanced_allocation(candidate: &Candidate) -> i64 {
    let mut fractions = usage(candidate).map(|(requested, allocatable)| requested as f64 / allocatable as f64);
    let deviation = fractions.next().zip(fractions.next()).map_or(0.0, |(cpu, memory)| (cpu - memory).abs() / 2.0);
    ((1.0 - deviation) * FULL_SCORE as f64) as i64
}

/// Requested, at most all, and allocatable, of the resources that the node has.
fn usage(candidate: &Candidate) -> impl Iterator<Item = (i64, i64)> {
    let pairs = candidate.requested.into_iter().zip(candidate.allocatable);
    pairs.filter(|(_, all)| *all > 0).map(|(requested, all)| (requested.clamp(0, all), all))
}

fn share(part: i64, whole: i64) -> i64 {
    if whole == 0 { 0 } else { part.saturating_mul(FULL_SCORE) / whole }
}

fn extremes(values: impl Iterator<Item = i64> + Clone) -> (i64, i64) {
    (values.clone().min().unwrap_or(0), values.max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Labels, Owner};

    fn using(cpu: i64, memory: i64) -> Candidate {
        Candidate { allocatable: [1000, 1000], requested: [cpu, memory], ..Candidate::default() }
    }

    /// What each of three equal nodes scores above a plain one, once `vary` has set them apart.
    fn gains(vary: impl Fn(&mut Candidate, usize)) -> Vec<i64> {
        let mut candidates = vec![using(500, 500); 3];
        let plain = totals(&candidates)[0];
        candidates.iter_mut().enumerate().for_each(|(at, candidate)| vary(candidate, at));
        totals(&candidates).iter().map(|total| total - plain).collect()
    }

    #[test]
    fn empty_and_balanced_nodes_win() {
        let candidates = [using(250, 250), using(500, 500), using(750, 250), using(2000, 1000), Candidate::default()];
        assert_eq!(totals(&candidates), [300 + 75 + 100, 300 + 50 + 100, 300 + 50 + 75, 300 + 100, 300 + 100]);
    }

    #[test]
    fn each_preference_is_scaled_and_weighted() {
        assert_eq!(gains(|node, at| node.untolerated = at as u32), [0, -150, -300]);
        assert_eq!(gains(|node, at| node.node_preference = [10, 20, 40][at]), [50, 100, 200]);
        assert_eq!(gains(|node, at| node.pod_preference = [-30, -20, 10][at]), [0, 50, 200]);
        assert_eq!(gains(|node, at| node.spread = [Some(1.6), Some(4.0), None][at]), [200, 100, 0]);
        assert_eq!(gains(|node, _| node.spread = Some(0.0)), [200; 3]);
    }

    #[test]
    fn spread_weighs_a_pod_more_among_more_domains() {
        assert_eq!(spread_term(0, 3, 5), 4.0);
        assert_eq!(spread_term(10, 3, 1).round(), 16.0);
        assert_eq!(spread_term(10, 98, 1).round(), 46.0);
    }

    #[test]
    fn replicas_spread_by_default() {
        let labels = Arc::new(Labels::from_iter([("app", "db"), (PER_POD_LABELS[0], "db-0")]));
        let mut pod = Pod { labels, ..Pod::default() };
        assert_eq!(default_spreads(&pod), []);
        pod.owner = Some(Owner { kind: "StatefulSet".into(), ..Owner::default() });
        let spreads = default_spreads(&pod);
        assert_eq!(spreads[1].selector, Some(LabelSelector::exact([("app", "db")])));
        Arc::make_mut(&mut pod.shape).spreads = spreads;
        assert_eq!(default_spreads(&pod), []);
    }

    #[test]
    fn large_clusters_are_sampled() {
        assert_eq!([40, 150, 230, 1000, 5000, 20_000].map(sample_size), [40, 100, 112, 420, 500, 1000]);
    }
}
