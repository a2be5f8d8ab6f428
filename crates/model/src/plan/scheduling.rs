//! Karpenter's cluster-wide scheduling settings.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Cluster, LabelSelector, Object, Pod, PodShape, Spread, score};

/// How preferences, `minValues` and pods without a spread of their own are treated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulingPolicy {
    /// `PREFERENCE_POLICY=Ignore`: preferred affinity and soft spread have no say in a plan.
    pub ignores_preferences: bool,
    /// `MIN_VALUES_POLICY=BestEffort`: a pod for which a pool has too few options gets a launch all the same.
    pub relaxes_min_values: bool,
    /// kube-scheduler's `defaultConstraints`, from `SCHEDULER_CONFIG`.
    pub default_spreads: Vec<DefaultSpread>,
}

/// A spread constraint for the replicas that state none.
#[derive(Clone, Debug, PartialEq)]
pub struct DefaultSpread {
    /// The constraint. Its selector is replaced by that of each workload.
    pub spread: Spread,
    /// Whether it is `DoNotSchedule`.
    pub is_hard: bool,
}

impl SchedulingPolicy {
    /// The cluster with the default spreads written into the pods that they apply to.
    pub fn applied_to<'c>(&self, cluster: &'c Cluster) -> Cow<'c, Cluster> {
        let mut applied = Cow::Borrowed(cluster);
        if self.default_spreads.is_empty() {
            return applied;
        }
        // Replicas go on sharing their shape.
        let mut shapes = FxHashMap::default();
        for pod in cluster.pods().filter(|pod| score::takes_default_spreads(pod)) {
            let shape = shapes
                .entry((Arc::as_ptr(&pod.shape), Arc::as_ptr(&pod.labels)))
                .or_insert_with(|| Arc::new(self.spread_out(&pod.shape, &score::replica_selector(pod))));
            applied.to_mut().apply(Object::Pod(Arc::new(Pod { shape: shape.clone(), ..Pod::clone(pod) })));
        }
        applied
    }

    fn spread_out(&self, shape: &PodShape, selector: &LabelSelector) -> PodShape {
        let mut shape = shape.clone();
        // kube-scheduler applies no default to a pod for which it finds no selector.
        for DefaultSpread { spread, is_hard } in self.default_spreads.iter().filter(|_| !selector.0.is_empty()) {
            let spreads = if *is_hard { &mut shape.spreads } else { &mut shape.preferences.spreads };
            spreads.push(Spread { selector: Some(selector.clone()), ..spread.clone() });
        }
        shape
    }
}
