//! That a drain which only saves money makes no stated preference worse.

use std::collections::BTreeMap;

use tenon_model::{Dispersal, Move, Name, Pod, is_less_even, replicas_per_host};

use crate::Fault;
use crate::checker::Checker;
use crate::replay::Host;

impl Checker<'_> {
    /// Expects the moves to have been made, and their source to be there still.
    pub fn check_preferences(&self, source: &Name, moves: &[Move]) -> Result<(), Fault> {
        let Some(from) = self.replay.host_named(source) else { return Ok(()) };
        let trips =
            moves.iter().filter_map(|it| Some((&**self.cluster.pod(&it.pod)?, self.replay.host_named(&it.to)?)));
        let trips: Vec<(&Pod, &Host)> = trips.collect();
        for &(pod, to) in &trips {
            let liking = |host: &Host| pod.shape.liking(&host.name, &host.labels, &host.taints);
            let namespace = self.cluster.namespace_labels(&pod.key.namespace);
            let is_kept = |dispersal| match Dispersal::is_by_host(dispersal) {
                true => self.has_host_to_itself(pod, dispersal, to),
                false => self.stays_even(pod, dispersal, from, &trips),
            };
            if !(liking(to).matches_up_to(liking(from)) && pod.dispersals(&namespace).all(is_kept)) {
                return Err(Fault::PreferenceBroken { pod: pod.key.clone(), node: to.name.clone() });
            }
        }
        Ok(())
    }

    /// Whether the node holds no more of the pod's replicas than they allow.
    fn has_host_to_itself(&self, pod: &Pod, dispersal: Dispersal, to: &Host) -> bool {
        let placed = self.replicas(pod, dispersal);
        let pending = self.cluster.unbound_pods().filter(|other| self.is_replica(pod, dispersal, other)).count();
        let here: u32 = placed.iter().filter(|(host, _)| host.name == to.name).map(|(_, count)| count).sum();
        let all = placed.iter().map(|(_, count)| count).sum::<u32>() + pending as u32;
        domain_of(pod, dispersal, to).is_none() || here <= replicas_per_host(dispersal.max_skew(), all)
    }

    fn stays_even(&self, pod: &Pod, dispersal: Dispersal, from: &Host, trips: &[(&Pod, &Host)]) -> bool {
        let mut counts: BTreeMap<&Name, [u32; 2]> = BTreeMap::new();
        for (host, count) in self.replicas(pod, dispersal) {
            if let Some(domain) = domain_of(pod, dispersal, host) {
                let known = counts.entry(domain).or_default();
                *known = known.map(|known| known + count);
            }
        }
        for (_, to) in trips.iter().filter(|(other, _)| self.is_replica(pod, dispersal, other)) {
            if let Some(domain) = domain_of(pod, dispersal, from) {
                counts.entry(domain).or_default()[0] += 1;
            }
            if let Some(count) = domain_of(pod, dispersal, to).and_then(|domain| counts.get_mut(domain)) {
                count[0] = count[0].saturating_sub(1);
            }
        }
        !is_less_even(dispersal.max_skew(), counts.values().copied())
    }

    /// The nodes with pods that the preference counts, and how many.
    fn replicas(&self, pod: &Pod, dispersal: Dispersal) -> Vec<(&Host<'_>, u32)> {
        let snapshot = &self.replay.snapshot;
        let cohorts = dispersal.selector().into_iter().flat_map(|selector| snapshot.population.selected_by(selector));
        let cohorts = cohorts.filter(|cohort| self.reaches(pod, dispersal, &cohort.namespace));
        cohorts.flat_map(|cohort| cohort.active()).map(|(host, count)| (snapshot.host(host), count)).collect()
    }

    fn is_replica(&self, pod: &Pod, dispersal: Dispersal, other: &Pod) -> bool {
        dispersal.selector().is_some_and(|selector| selector.matches(&other.labels))
            && self.reaches(pod, dispersal, &other.key.namespace)
    }

    fn reaches(&self, pod: &Pod, dispersal: Dispersal, namespace: &Name) -> bool {
        match dispersal {
            Dispersal::Spread(_) => *namespace == pod.key.namespace,
            Dispersal::AntiAffinity(term) => term.reaches(namespace, &self.cluster.namespace_labels(namespace)),
        }
    }
}

/// The drain's own taint does not take its node out of the comparison.
fn domain_of<'h>(pod: &Pod, dispersal: Dispersal, host: &'h Host) -> Option<&'h Name> {
    let is_covered = match dispersal {
        Dispersal::Spread(spread) => {
            let (shape, taints) = (&pod.shape, host.taints.strip_suffix(&[tenon_model::Taint::disrupted()]));
            let taints = taints.filter(|_| host.takes_pods).unwrap_or(&host.taints);
            spread.covers(&shape.placement, &shape.preferences.spreads, &host.name, &host.labels, taints)
        }
        Dispersal::AntiAffinity(_) => true,
    };
    host.labels.get(dispersal.topology_key()).filter(|_| is_covered)
}
