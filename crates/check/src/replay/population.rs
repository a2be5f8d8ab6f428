//! Where the pods are, by their labels, affinity terms and claims, so that no filter reads them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{AffinityTerm, Cluster, Key, LabelSelector, Labels, Name, Operator, Pod, PodShape, SelectorIndex};

use super::{HostId, Resident};

#[derive(Debug, Default)]
pub(crate) struct Population<'a> {
    cohorts: Vec<Cohort>,
    cohort_ids: FxHashMap<(Name, Arc<Labels>), usize>,
    cohorts_by_label: FxHashMap<(Name, Name), Vec<usize>>,
    terms: Vec<(&'a AffinityTerm, Holders)>,
    term_ids: FxHashMap<&'a AffinityTerm, usize>,
    term_selectors: SelectorIndex<'a>,
    claim_users: FxHashMap<Key, i32>,
}

/// How many pods hold a term, by node and stance.
type Holders = BTreeMap<(HostId, Stance), i32>;

/// Pods that no selector can tell apart.
#[derive(Debug)]
pub(crate) struct Cohort {
    pub namespace: Name,
    pub labels: Arc<Labels>,
    /// How many there are, by node and by whether they are terminating.
    counts: BTreeMap<(HostId, bool), i32>,
}

/// What a pod wants of the pods that one of its terms means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stance {
    Needs,
    Avoids,
    /// Negative for anti-affinity.
    Prefers(i32),
}

impl Stance {
    pub fn all_of(shape: &PodShape) -> impl Iterator<Item = (&AffinityTerm, Stance)> {
        let soft = &shape.preferences;
        (shape.affinity.iter().map(|term| (term, Stance::Needs)))
            .chain(shape.anti_affinity.iter().map(|term| (term, Stance::Avoids)))
            .chain(soft.affinity.iter().map(|wish| (&wish.term, Stance::Prefers(wish.weight))))
            .chain(soft.anti_affinity.iter().map(|wish| (&wish.term, Stance::Prefers(wish.weight.saturating_neg()))))
    }
}

impl Cohort {
    /// Nodes with a count of its pods. A node may come twice.
    pub fn all(&self) -> impl Iterator<Item = (HostId, u32)> {
        self.counts.iter().map(|((host, _), count)| (*host, count.unsigned_abs()))
    }

    /// The same without the terminating pods.
    pub fn active(&self) -> impl Iterator<Item = (HostId, u32)> {
        let active = self.counts.iter().filter(|((_, is_terminating), _)| !is_terminating);
        active.map(|((host, _), count)| (*host, count.unsigned_abs()))
    }
}

impl<'a> Population<'a> {
    /// Knows every term of the cluster's pods and daemons, and counts no pod yet.
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut population = Self::default();
        let shapes = cluster.pods().map(|pod| &pod.shape).chain(cluster.daemon_sets.values().map(|set| &set.shape));
        for (term, _) in shapes.flat_map(|shape| Stance::all_of(shape)) {
            let Some(selector) = &term.selector else { continue };
            population.term_ids.entry(term).or_insert_with(|| {
                population.term_selectors.push(selector);
                population.terms.push((term, Holders::new()));
                population.terms.len() - 1
            });
        }
        population
    }

    /// Counts a pod in (1) or out (-1).
    pub fn count(&mut self, host: HostId, resident: &Resident, change: i32) {
        let pod = &resident.pod;
        let cohort = self.cohort_of(pod);
        tally(&mut self.cohorts[cohort].counts, (host, resident.is_terminating), change);
        for (term, stance) in Stance::all_of(&pod.shape) {
            if let Some(&id) = self.term_ids.get(term) {
                tally(&mut self.terms[id].1, (host, stance), change);
            }
        }
        for claim in &pod.volume_claims {
            *self.claim_users.entry(Key::new(pod.key.namespace.clone(), claim.clone())).or_default() += change;
        }
    }

    /// The cohorts, of any namespace, that a selector matches.
    pub fn selected_by(&self, selector: &LabelSelector) -> Vec<&Cohort> {
        let having = |key: &Name, value: &Name| {
            self.cohorts_by_label.get(&(key.clone(), value.clone())).map_or(&[][..], Vec::as_slice)
        };
        let demands = selector.0.iter().filter(|requirement| requirement.operator == Operator::In);
        let rarest = demands.min_by_key(|r| r.values.iter().map(|value| having(&r.key, value).len()).sum::<usize>());
        let mut ids: Vec<usize> = match rarest {
            Some(demand) => demand.values.iter().flat_map(|value| having(&demand.key, value)).copied().collect(),
            None => (0..self.cohorts.len()).collect(),
        };
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().map(|id| &self.cohorts[id]).filter(|cohort| selector.matches(&cohort.labels)).collect()
    }

    /// The terms that mean this pod, with where and how, and by how many pods, they are held.
    pub fn terms_about(
        &self,
        pod: &Pod,
        namespace_labels: &Labels,
    ) -> impl Iterator<Item = (&'a AffinityTerm, HostId, Stance, i32)> {
        let terms = self.term_selectors.matching(&pod.labels).into_iter().map(|id| &self.terms[id]);
        terms
            .filter(|(term, _)| term.reaches(&pod.key.namespace, namespace_labels))
            .flat_map(|(term, holders)| holders.iter().map(|((host, stance), count)| (*term, *host, *stance, *count)))
    }

    pub fn is_claim_used(&self, claim: &Key) -> bool {
        self.claim_users.get(claim).is_some_and(|users| *users > 0)
    }

    fn cohort_of(&mut self, pod: &Pod) -> usize {
        let (namespace, labels) = (&pod.key.namespace, &pod.labels);
        *self.cohort_ids.entry((namespace.clone(), labels.clone())).or_insert_with(|| {
            let id = self.cohorts.len();
            for (key, value) in labels.iter() {
                self.cohorts_by_label.entry((key.clone(), value.clone())).or_default().push(id);
            }
            self.cohorts.push(Cohort { namespace: namespace.clone(), labels: labels.clone(), counts: BTreeMap::new() });
            id
        })
    }
}

fn tally<K: Ord + Copy>(counts: &mut BTreeMap<K, i32>, key: K, change: i32) {
    let count = counts.entry(key).or_default();
    *count += change;
    if *count == 0 {
        counts.remove(&key);
    }
}
