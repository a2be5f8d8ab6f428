//! The preferences that a pod states, and what it means for one to be kept.

use std::cmp::Reverse;

use crate::{AffinityTerm, LabelSelector, Labels, Name, Pod, PodShape, Spread, Taint, keys};

/// A node may hold one in so many of the replicas that prefer different hosts.
const HOST_SHARE: u32 = 10;

/// How well a node suits what a pod prefers of nodes. Greater is better, and the first field counts most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Liking {
    /// `PreferNoSchedule` taints that the pod does not tolerate.
    avoided_taints: Reverse<u32>,
    /// The weight of the preferred node affinity that the node meets.
    weight: i64,
    /// The position of the first required term that it meets. Karpenter tries them in order.
    term: Reverse<usize>,
}

impl Liking {
    /// Whether it is at least as good as `other` in every respect.
    pub fn matches_up_to(self, other: Liking) -> bool {
        self.avoided_taints >= other.avoided_taints && self.weight >= other.weight && self.term >= other.term
    }
}

/// A wish of replicas to be apart from each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dispersal<'a> {
    /// A `ScheduleAnyway` spread.
    Spread(&'a Spread),
    /// Preferred anti-affinity, which counts as a spread with a skew of 1.
    AntiAffinity(&'a AffinityTerm),
}

impl<'a> Dispersal<'a> {
    /// The node label whose values are its domains.
    pub fn topology_key(self) -> &'a Name {
        match self {
            Self::Spread(spread) => &spread.topology_key,
            Self::AntiAffinity(term) => &term.topology_key,
        }
    }

    /// The pods that it counts, within its namespaces.
    pub fn selector(self) -> Option<&'a LabelSelector> {
        match self {
            Self::Spread(spread) => spread.counted(),
            Self::AntiAffinity(term) => term.selector.as_ref(),
        }
    }

    /// How far two domains may differ.
    pub fn max_skew(self) -> u32 {
        match self {
            Self::Spread(spread) => spread.max_skew,
            Self::AntiAffinity(_) => 1,
        }
    }

    /// Whether each node is its own domain, so that [`replicas_per_host`] is its measure.
    pub fn is_by_host(self) -> bool {
        **self.topology_key() == *keys::HOSTNAME
    }
}

/// How many of so many replicas that prefer different hosts one node may hold.
pub fn replicas_per_host(max_skew: u32, replicas: u32) -> u32 {
    max_skew.max(replicas.div_ceil(HOST_SHARE))
}

/// Whether a spread gets worse, given its pods in each domain before and after. One that is not met may stay as it is.
pub fn is_less_even(max_skew: u32, counts: impl Iterator<Item = [u32; 2]> + Clone) -> bool {
    let skew = |at: usize| {
        let used = counts.clone().filter(|count| *count != [0, 0]).map(|count| count[at]);
        used.clone().max().unwrap_or(0) - used.min().unwrap_or(0)
    };
    skew(1) > skew(0).max(max_skew)
}

impl PodShape {
    /// How well the node suits it. Tenon's own `PreferNoSchedule` taints are nobody's preference.
    pub fn liking(&self, node_name: &str, labels: &Labels, taints: &[Taint]) -> Liking {
        let is_own = |taint: &Taint| keys::HINTS.contains(&&*taint.key);
        let avoided = taints.iter().filter(|taint| !taint.is_hard() && !is_own(taint));
        let met = self.preferences.nodes.iter().filter(|wish| wish.term.matches(node_name, labels));
        let terms = self.placement.node_affinity.as_ref().map_or(&[][..], |affinity| &affinity.0);
        Liking {
            avoided_taints: Reverse(avoided.filter(|taint| !self.placement.tolerates(taint)).count() as u32),
            weight: met.map(|wish| i64::from(wish.weight)).sum(),
            term: Reverse(terms.iter().take_while(|term| !term.matches(node_name, labels)).count()),
        }
    }

    /// Whether its own terms rank nodes, whatever their taints.
    pub fn ranks_nodes(&self) -> bool {
        !self.preferences.nodes.is_empty() || self.placement.node_affinity.as_ref().is_some_and(|it| it.0.len() > 1)
    }
}

impl Pod {
    /// Its soft spreads and preferred anti-affinity terms that count the pod itself.
    pub fn dispersals<'a>(&'a self, namespace_labels: &Labels) -> impl Iterator<Item = Dispersal<'a>> {
        let preferences = &self.shape.preferences;
        let spreads = preferences.spreads.iter().filter(|it| it.counted().is_some_and(|it| it.matches(&self.labels)));
        let terms = preferences.anti_affinity.iter().map(|wish| &wish.term);
        let terms = terms.filter(|term| term.matches(&self.key, &self.labels, namespace_labels));
        spreads.map(Dispersal::Spread).chain(terms.map(Dispersal::AntiAffinity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_holds_the_skew_or_a_tenth() {
        let cases = [(1, 3), (1, 10), (1, 11), (1, 150), (3, 20)];
        assert_eq!(cases.map(|(skew, replicas)| replicas_per_host(skew, replicas)), [1, 1, 2, 15, 3]);
    }

    #[test]
    fn a_spread_that_is_not_met_may_stay_so_but_not_get_worse() {
        let is_worse = |counts: &[[u32; 2]]| is_less_even(1, counts.iter().copied());
        assert!(is_worse(&[[1, 2], [1, 0], [1, 1]]) && is_worse(&[[4, 4], [2, 3], [2, 1]]));
        assert!(!is_worse(&[[1, 0], [1, 1], [0, 1]]) && !is_worse(&[[4, 4], [1, 1]]) && !is_worse(&[[4, 3], [0, 1]]));
    }
}
