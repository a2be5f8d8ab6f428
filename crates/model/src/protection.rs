//! What a pod's annotations, the policies and its Job say, together, about evicting it.

use jiff::Timestamp;

use crate::{Cluster, DisruptionReason, Hold, KeptReason, Pod, Protection, keys};

impl Cluster {
    /// Whether an annotation or a policy forbids evicting the pod at `now`, in a drain for this reason.
    pub fn is_protected(&self, pod: &Pod, reason: DisruptionReason, now: Timestamp) -> bool {
        self.protection_hold(pod, reason, now).is_some()
    }

    /// Whether the pod does work that cannot resume, and nobody has said that it may be evicted all the same.
    pub fn runs_to_completion(&self, pod: &Pod) -> bool {
        pod.shape.runs_once
            && pod.is_active()
            && !pod.is_node_bound()
            && pod.eviction_cost.is_none()
            && !self.is_safe_to_evict(pod)
            && !self.job_of(pod).is_some_and(|job| job.ignores_disruption)
    }

    /// Whether the pod may go even if its work is lost, or nothing recreates it.
    pub(crate) fn is_safe_to_evict(&self, pod: &Pod) -> bool {
        self.ruling(pod, |rule| rule.protection).map_or(pod.protection, |(it, ..)| it) == Protection::SafeToEvict
    }

    /// No policy lifts `do-not-disrupt`: whoever set it may count on it.
    pub(crate) fn protection_hold(&self, pod: &Pod, reason: DisruptionReason, now: Timestamp) -> Option<Hold> {
        let (key, saves_money) = (&pod.key, reason.saves_money());
        let lasting = match self.ruling(pod, |rule| rule.protection).filter(|_| pod.is_active()) {
            Some((protection, policy, at)) => {
                let holds =
                    protection == Protection::DoNotDisrupt || (protection == Protection::NotSafeToEvict && saves_money);
                holds.then(|| format!("workloads[{at}] of NodePoolPolicy {} protects {key}", policy.name))
            }
            None => (saves_money && pod.is_unsafe_to_evict())
                .then(|| format!("{key} has {}: \"false\"", keys::SAFE_TO_EVICT)),
        };
        let annotated = || format!("{key} has {}", keys::DO_NOT_DISRUPT);
        match (lasting, pod.protected_until()) {
            (Some(message), _) => Some(Hold::new(KeptReason::DoNotDisrupt, message)),
            _ if !pod.delays_termination(now) => None,
            (None, Some(end)) => Some(Hold::timed(KeptReason::DoNotDisrupt, annotated(), end)),
            (None, None) => Some(Hold::new(KeptReason::DoNotDisrupt, annotated())),
        }
    }
}
