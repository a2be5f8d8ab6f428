//! PodDisruptionBudgets.

use crate::{Key, LabelSelector, Pod};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pdb {
    /// Namespace and name.
    pub key: Key,
    /// The pods of its namespace that it guards.
    pub selector: Option<LabelSelector>,
    /// `spec.minAvailable`.
    pub min_available: Option<Amount>,
    /// `spec.maxUnavailable`.
    pub max_unavailable: Option<Amount>,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unhealthy: bool,
    /// `status.disruptionsAllowed`; `None` until the status reflects the spec, as in a manifest.
    pub disruptions_allowed: Option<u32>,
    /// Whether the disruption controller has failed to count its pods. It then allows nothing.
    pub sync_failed: bool,
}

/// A number of pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// A number of pods.
    Pods(u32),
    /// This share, rounded up.
    Percent(u32),
}

impl Amount {
    /// The number, out of `total` pods.
    pub fn of(self, total: u32) -> u32 {
        match self {
            Amount::Pods(pods) => pods,
            Amount::Percent(percent) => percent.saturating_mul(total).div_ceil(100),
        }
    }
}

impl Pdb {
    /// What the spec allows when `healthy` of `expected` pods are ready.
    pub fn allowance(&self, expected: u32, healthy: u32) -> u32 {
        let desired = match (self.min_available, self.max_unavailable) {
            (Some(least), _) => least.of(expected),
            (None, Some(most)) => expected.saturating_sub(most.of(expected)),
            (None, None) => expected,
        };
        if self.sync_failed { 0 } else { healthy.saturating_sub(desired) }
    }

    /// Whether the disruption controller fails on this pod: the spec needs the scale of an owner that has none.
    pub(crate) fn cannot_count(&self, pod: &Pod) -> bool {
        let needs_scale = self.max_unavailable.is_some() || matches!(self.min_available, Some(Amount::Percent(_)));
        needs_scale && (pod.is_owned_by("Job") || pod.is_owned_by("DaemonSet"))
    }

    /// Whether evicting this pod of its own needs some of its allowance.
    pub fn charges(&self, pod: &Pod) -> bool {
        pod.ready || !self.always_allows_unhealthy
    }
}
