//! PodTopologySpread.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Name, Pod, Spread, score};

use super::{Host, Refusal, Snapshot, Verdict};

/// One constraint of one pod, with the pods that it counts.
pub struct Skew<'r> {
    snapshot: &'r Snapshot<'r>,
    pod: &'r Pod,
    spread: &'r Spread,
    /// The constraints whose keys a node must all have to count.
    siblings: &'r [Spread],
    /// Only the domains that hold a pod.
    counts: FxHashMap<&'r Name, u32>,
    least: OnceCell<u32>,
}

impl<'r> Skew<'r> {
    pub fn new(snapshot: &'r Snapshot<'r>, pod: &'r Pod, spread: &'r Spread) -> Self {
        Self::among(snapshot, pod, spread, &pod.shape.spreads)
    }

    pub fn filter(&self, host: &Host) -> Verdict {
        let itself = self.spread.selector.as_ref().is_some_and(|selector| selector.matches(&self.pod.labels));
        let count = self.count_at(host).map(|count| count + u32::from(itself));
        let excess = count.map(|count| count.saturating_sub(self.spread.max_skew));
        match excess {
            Some(excess) if excess == 0 || excess <= *self.least.get_or_init(|| self.least_count()) => Ok(()),
            _ => Err(Refusal::Spread(self.spread.topology_key.clone())),
        }
    }

    fn among(snapshot: &'r Snapshot<'r>, pod: &'r Pod, spread: &'r Spread, siblings: &'r [Spread]) -> Self {
        let mut skew = Self { snapshot, pod, spread, siblings, counts: FxHashMap::default(), least: OnceCell::new() };
        let cohorts = spread.counted().into_iter().flat_map(|selector| snapshot.population.selected_by(selector));
        for (id, count) in cohorts.filter(|cohort| cohort.namespace == pod.key.namespace).flat_map(|c| c.active()) {
            let host = snapshot.host(id);
            if let Some(domain) = host.labels.get(&spread.topology_key).filter(|_| skew.covers(host)) {
                *skew.counts.entry(domain).or_default() += count;
            }
        }
        skew
    }

    fn covers(&self, host: &Host) -> bool {
        self.spread.covers(&self.pod.shape.placement, self.siblings, &host.name, &host.labels, &host.taints)
    }

    fn count_at(&self, host: &Host) -> Option<u32> {
        Some(self.counts.get(host.labels.get(&self.spread.topology_key)?).copied().unwrap_or(0))
    }

    fn least_count(&self) -> u32 {
        let mut unused = self.snapshot.domains(&self.spread.topology_key).filter(|(d, _)| !self.counts.contains_key(d));
        let has_empty_domain = unused.any(|(_, hosts)| hosts.iter().any(|id| self.covers(self.snapshot.host(*id))));
        if has_empty_domain || self.counts.len() < self.spread.min_domains as usize {
            return 0;
        }
        self.counts.values().copied().min().unwrap_or(0)
    }
}

/// The raw score of each feasible node under the pod's soft constraints, or else the default ones.
pub fn crowding(snapshot: &Snapshot, pod: &Pod, feasible: &[&Host]) -> Vec<Option<f64>> {
    let (own, defaults) = (&pod.shape.preferences.spreads, score::default_spreads(pod));
    let is_scored = |host: &&Host| own.iter().all(|spread| host.labels.get(&spread.topology_key).is_some());
    let mut crowding: Vec<Option<f64>> = feasible.iter().map(|host| is_scored(host).then_some(0.0)).collect();
    for spread in own.iter().chain(&defaults) {
        let skew = Skew::among(snapshot, pod, spread, own);
        let scored = feasible.iter().copied().filter(is_scored);
        let domains: FxHashSet<_> = scored.map(|host| host.labels.get(&spread.topology_key)).collect();
        for (host, sum) in feasible.iter().zip(&mut crowding) {
            if let (Some(sum), Some(count)) = (sum, skew.count_at(host)) {
                *sum += score::spread_term(count, domains.len(), spread.max_skew);
            }
        }
    }
    crowding
}
