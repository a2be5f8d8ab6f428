//! InterPodAffinity. Every node counts, whatever its taints, and so do terminating pods.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{AffinityTerm, Name, Pod};

use super::{Host, Refusal, Snapshot, Verdict};
use crate::replay::{HostId, Stance};

/// A node label's key and value.
type Domain<'r> = (&'r Name, &'r Name);
/// Values by key.
type Barred<'r> = BTreeMap<&'r Name, FxHashSet<&'r Name>>;

/// The domains that draw or bar one pod.
pub struct Neighbours<'r> {
    pod: &'r Pod,
    /// Those with a pod that matches all of its affinity terms.
    wanted: FxHashSet<Domain<'r>>,
    /// No such pod exists and it is one itself, so it may go first.
    is_first: bool,
    avoided: Barred<'r>,
    /// Those with a pod whose anti-affinity means it.
    shunned: Barred<'r>,
}

impl<'r> Neighbours<'r> {
    pub fn new(snapshot: &'r Snapshot<'r>, pod: &'r Pod) -> Self {
        let (shape, namespace) = (&pod.shape, snapshot.cluster.namespace_labels(&pod.key.namespace));
        let in_each = |terms: &'r [AffinityTerm]| {
            let hosts = matching_all(snapshot, terms).map(|(host, _)| host);
            hosts.flat_map(move |host| terms.iter().filter_map(move |term| domain_of(snapshot, host, term)))
        };
        let wanted: FxHashSet<_> = in_each(&shape.affinity).collect();
        let hostile = snapshot.population.terms_about(pod, &namespace).filter(|held| held.2 == Stance::Avoids);
        Self {
            pod,
            is_first: wanted.is_empty() && shape.affinity.iter().all(|t| t.matches(&pod.key, &pod.labels, &namespace)),
            wanted,
            avoided: by_key(shape.anti_affinity.chunks(1).flat_map(in_each)),
            shunned: by_key(hostile.filter_map(|(term, host, ..)| domain_of(snapshot, host, term))),
        }
    }

    pub fn filter(&self, host: &Host) -> Verdict {
        for AffinityTerm { topology_key: key, .. } in &self.pod.shape.affinity {
            if !host.labels.get(key).is_some_and(|value| self.is_first || self.wanted.contains(&(key, value))) {
                return Err(Refusal::PodAffinity(key.clone()));
            }
        }
        let within = |domains: &Barred| {
            let holds_host =
                |key: &Name, values: &FxHashSet<_>| host.labels.get(key).is_some_and(|v| values.contains(v));
            domains.iter().find(|(key, values)| holds_host(key, values)).map(|(key, _)| (*key).clone())
        };
        let refusal = within(&self.avoided).map(Refusal::PodAntiAffinity);
        refusal.or_else(|| within(&self.shunned).map(Refusal::Shunned)).map_or(Ok(()), Err)
    }
}

/// The raw score of each feasible node: the pod's preferences for its neighbours, and theirs for it.
pub fn preferences(snapshot: &Snapshot, pod: &Pod, feasible: &[&Host]) -> Vec<i64> {
    let mut weights: BTreeMap<&Name, FxHashMap<&Name, i64>> = BTreeMap::new();
    let mut add = |domain, weight| {
        if let Some((key, value)) = domain {
            *weights.entry(key).or_default().entry(value).or_default() += weight;
        }
    };
    for (term, stance) in Stance::all_of(&pod.shape) {
        let Stance::Prefers(weight) = stance else { continue };
        for (host, count) in matching_all(snapshot, std::slice::from_ref(term)) {
            add(domain_of(snapshot, host, term), i64::from(weight) * i64::from(count));
        }
    }
    let namespace = snapshot.cluster.namespace_labels(&pod.key.namespace);
    for (term, host, stance, count) in snapshot.population.terms_about(pod, &namespace) {
        let weight = match stance {
            Stance::Needs => 1,
            Stance::Avoids => 0,
            Stance::Prefers(weight) => weight,
        };
        add(domain_of(snapshot, host, term), i64::from(weight) * i64::from(count));
    }
    let sum = |host: &&Host| weights.iter().filter_map(|(key, values)| values.get(host.labels.get(key)?)).sum();
    feasible.iter().map(sum).collect()
}

/// The nodes that hold pods which every one of the terms means, with a count of those.
fn matching_all<'r>(snapshot: &'r Snapshot<'r>, terms: &'r [AffinityTerm]) -> impl Iterator<Item = (HostId, u32)> {
    let selector = terms.first().and_then(|term| term.selector.as_ref());
    let cohorts = selector.into_iter().flat_map(|selector| snapshot.population.selected_by(selector));
    let meant = cohorts.filter(move |cohort| {
        let namespace = snapshot.cluster.namespace_labels(&cohort.namespace);
        let selects = |term: &AffinityTerm| term.selector.as_ref().is_some_and(|s| s.matches(&cohort.labels));
        terms.iter().all(|term| selects(term) && term.reaches(&cohort.namespace, &namespace))
    });
    meant.flat_map(|cohort| cohort.all())
}

fn by_key<'r>(domains: impl Iterator<Item = Domain<'r>>) -> Barred<'r> {
    let mut barred = Barred::new();
    for (key, value) in domains {
        barred.entry(key).or_default().insert(value);
    }
    barred
}

fn domain_of<'r>(snapshot: &'r Snapshot<'r>, host: HostId, term: &'r AffinityTerm) -> Option<Domain<'r>> {
    Some((&term.topology_key, snapshot.host(host).labels.get(&term.topology_key)?))
}
