//! The pods that one step's filters can see. Its replay leaves out the others, which are most of a cluster.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{AffinityTerm, Cluster, Labels, Name, Pod, PodShape, SelectorIndex, Step};

pub(crate) struct Focus<'a> {
    /// The nodes that its pods leave or go to. All pods on these count.
    nodes: FxHashSet<&'a Name>,
    moving: Vec<&'a Pod>,
    /// Those of their spread, affinity and anti-affinity.
    selectors: SelectorIndex<'a>,
    has_claims: bool,
    /// Replicas share their shape and labels, and so the answer.
    known: FxHashMap<(*const PodShape, *const Labels), bool>,
}

impl<'a> Focus<'a> {
    pub fn of(step: &'a Step, cluster: &'a Cluster) -> Self {
        let moving: Vec<&Pod> = step.moves.iter().filter_map(|it| cluster.pod(&it.pod)).map(|pod| &**pod).collect();
        let ends = step.moves.iter().flat_map(|planned| planned.from.iter().chain([&planned.to]));
        let mut selectors = SelectorIndex::default();
        for shape in moving.iter().map(|pod| &pod.shape) {
            let by_terms = shape.affinity.iter().chain(&shape.anti_affinity).flat_map(|term| &term.selector);
            let by_spreads = shape.spreads.iter().flat_map(|spread| &spread.selector);
            let by_wishes = shape.preferences.anti_affinity.iter().flat_map(|wish| &wish.term.selector);
            let by_wishes = by_wishes.chain(shape.preferences.spreads.iter().flat_map(|spread| &spread.selector));
            by_terms.chain(by_spreads).chain(by_wishes).for_each(|selector| selectors.push(selector));
        }
        Self {
            nodes: ends.chain(step.drain.iter().map(|drain| &drain.node)).collect(),
            has_claims: moving.iter().any(|pod| !pod.volume_claims.is_empty()),
            moving,
            selectors,
            known: FxHashMap::default(),
        }
    }

    pub fn takes_in(&self, node: &Name) -> bool {
        self.nodes.contains(node)
    }

    /// Whether a pod on any other node could bear on a verdict.
    pub fn concerns(&mut self, pod: &Pod) -> bool {
        (self.has_claims && !pod.volume_claims.is_empty()) || self.concerns_any(&pod.shape, &pod.labels)
    }

    /// Whether pods like this could. Both must outlive the focus, which goes by their address.
    pub fn concerns_any(&mut self, shape: &Arc<PodShape>, labels: &Arc<Labels>) -> bool {
        let shuns = |term: &AffinityTerm| {
            term.selector.as_ref().is_some_and(|selector| self.moving.iter().any(|pod| selector.matches(&pod.labels)))
        };
        let judge = || !self.selectors.matching(labels).is_empty() || shape.anti_affinity.iter().any(shuns);
        *self.known.entry((Arc::as_ptr(shape), Arc::as_ptr(labels))).or_insert_with(judge)
    }
}

#[cfg(test)]
mod tests {
    use tenon_fixtures::{NOW, Scenario, Size, for_each_seed, random_scenario};
    use tenon_model::{Move, Request};

    use super::*;
    use crate::checker::Checker;
    use crate::{Fault, Refusal};

    #[test]
    fn a_focused_replay_gives_the_verdicts_of_a_whole_one() {
        let (request, mut by_others) = (Request::new(NOW), 0);
        for_each_seed(150, |seed| {
            let Scenario { cluster, catalog } = random_scenario(seed, Size::SMALL);
            for (pod, to) in cluster.unbound_pods().flat_map(|pod| cluster.nodes().keys().map(move |to| (pod, to))) {
                let moves = vec![Move { pod: pod.key.clone(), from: None, to: to.clone() }];
                let step = Step { moves, ..Step::default() };
                let [whole, focused] = [None, Some(Focus::of(&step, &cluster))]
                    .map(|focus| Checker::new(&cluster, &catalog, &request, focus).run(&step));
                assert_eq!(focused, whole, "{} to {to}", pod.key);
                let Err(Fault::Refused { refusal, .. }) = whole else { continue };
                by_others += u32::from(matches!(
                    refusal,
                    Refusal::Spread(_) | Refusal::PodAntiAffinity(_) | Refusal::Shunned(_)
                ));
            }
        });
        assert!(
            by_others > 50 || std::env::var("TENON_SEED").is_ok(),
            "only {by_others} refusals are due to other pods"
        );
    }
}
