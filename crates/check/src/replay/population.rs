//! Where the pods are, by their labels, affinity terms and claims, so that no filter reads them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{AffinityTerm, Key, LabelSelector, Labels, Name, Operator, Pod, PodShape};

use super::{HostId, Resident};

#[derive(Debug, Default)]
pub(crate) struct Population {
    cohorts: Vec<Cohort>,
    cohort_ids: FxHashMap<(Name, Arc<Labels>), usize>,
    /// Replicas share their labels and shape, so most are recognised by address. Each entry keeps its address in use.
    known_labels: FxHashMap<usize, (Arc<Labels>, usize)>,
    known_shapes: FxHashMap<usize, (Arc<PodShape>, Stances)>,
    cohorts_by_label: FxHashMap<(Name, Name), Vec<usize>>,
    terms: Vec<(AffinityTerm, Holders)>,
    term_ids: FxHashMap<AffinityTerm, usize>,
    /// Each term is filed under the values of one label that it demands, or under `None`.
    terms_by_label: FxHashMap<Option<(Name, Name)>, Vec<usize>>,
    claim_users: FxHashMap<Key, i32>,
}

/// How many pods hold a term, by node and stance.
type Holders = Counts<(HostId, Stance)>;
/// The terms that a pod holds, by their position, and how.
type Stances = Vec<(usize, Stance)>;
/// In key order, and without zeros.
type Counts<K> = Vec<(K, i32)>;

/// Pods that no selector can tell apart.
#[derive(Debug)]
pub(crate) struct Cohort {
    pub namespace: Name,
    pub labels: Arc<Labels>,
    /// How many there are, by node and by whether they are terminating.
    counts: Counts<(HostId, bool)>,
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

impl Population {
    /// Counts a pod in (1) or out (-1).
    pub fn count(&mut self, host: HostId, resident: &Resident, change: i32) {
        let pod = &resident.pod;
        let cohort = self.cohort_of(pod);
        // The spread of a released pod's replacement leaves it out.
        let is_leaving = resident.is_terminating || pod.released_from().is_some();
        tally(&mut self.cohorts[cohort].counts, (host, is_leaving), change);
        if Stance::all_of(&pod.shape).next().is_some() {
            let address = Arc::as_ptr(&pod.shape).addr();
            if !self.known_shapes.contains_key(&address) {
                let held = Stance::all_of(&pod.shape).map(|(term, stance)| (self.term_id(term), stance)).collect();
                self.known_shapes.insert(address, (pod.shape.clone(), held));
            }
            for &(id, stance) in &self.known_shapes[&address].1 {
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
    ) -> impl Iterator<Item = (&AffinityTerm, HostId, Stance, i32)> {
        let labels = pod.labels.iter().map(|(key, value)| Some((key.clone(), value.clone())));
        let filed = labels.chain([None]).filter_map(|label| self.terms_by_label.get(&label)).flatten();
        filed
            .map(|id| &self.terms[*id])
            .filter(|(term, _)| term.matches(&pod.key, &pod.labels, namespace_labels))
            .flat_map(|(term, holders)| {
                holders.iter().map(move |((host, stance), count)| (term, *host, *stance, *count))
            })
    }

    pub fn is_claim_used(&self, claim: &Key) -> bool {
        self.claim_users.get(claim).is_some_and(|users| *users > 0)
    }

    /// How many cohorts, terms and claims it has ever met.
    pub fn entries(&self) -> usize {
        self.known_labels.len().max(self.cohorts.len())
            + self.known_shapes.len().max(self.terms.len())
            + self.claim_users.len()
    }

    fn term_id(&mut self, term: &AffinityTerm) -> usize {
        if let Some(id) = self.term_ids.get(term) {
            return *id;
        }
        let id = self.terms.len();
        let demands = term.selector.iter().flat_map(|selector| &selector.0).filter(|r| r.operator == Operator::In);
        let places = demands.map(|r| r.values.iter().map(|value| Some((r.key.clone(), value.clone()))).collect());
        let crowd = |labels: &BTreeSet<_>| labels.iter().filter_map(|l| self.terms_by_label.get(l)).map(Vec::len).sum();
        for label in places.min_by_key::<usize, _>(crowd).unwrap_or_else(|| BTreeSet::from([None])) {
            self.terms_by_label.entry(label).or_default().push(id);
        }
        self.term_ids.insert(term.clone(), id);
        self.terms.push((term.clone(), Holders::new()));
        id
    }

    fn cohort_of(&mut self, pod: &Pod) -> usize {
        let (namespace, labels) = (&pod.key.namespace, &pod.labels);
        let address = Arc::as_ptr(labels).addr();
        if let Some(&(_, id)) =
            self.known_labels.get(&address).filter(|(_, id)| self.cohorts[*id].namespace == *namespace)
        {
            return id;
        }
        let id = *self.cohort_ids.entry((namespace.clone(), labels.clone())).or_insert_with(|| {
            let id = self.cohorts.len();
            for (key, value) in labels.iter() {
                self.cohorts_by_label.entry((key.clone(), value.clone())).or_default().push(id);
            }
            self.cohorts.push(Cohort { namespace: namespace.clone(), labels: labels.clone(), counts: Counts::new() });
            id
        });
        self.known_labels.insert(address, (labels.clone(), id));
        id
    }
}

fn tally<K: Ord + Copy>(counts: &mut Counts<K>, key: K, change: i32) {
    // A snapshot is built node by node, so most keys come last.
    if counts.last().is_none_or(|(last, _)| *last < key) {
        return counts.push((key, change));
    }
    match counts.binary_search_by_key(&key, |(known, _)| *known) {
        Ok(at) if counts[at].1 + change == 0 => drop(counts.remove(at)),
        Ok(at) => counts[at].1 += change,
        Err(at) => counts.insert(at, (key, change)),
    }
}
