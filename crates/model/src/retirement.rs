//! Nodes that must be replaced, whether or not that saves anything.

use jiff::{SignedDuration, Timestamp};

use crate::{Claim, Cluster, DisruptionReason, Machine, Pod};

/// A node starts to be replaced this share of its life before it expires,
const NOTICE_SHARE: i32 = 10;
/// but no more than this, which has room for a daily maintenance window,
const LONGEST_NOTICE: SignedDuration = SignedDuration::from_hours(24);
/// and no less than this, or a third of a short life.
const SHORTEST_NOTICE: SignedDuration = SignedDuration::from_mins(20);

/// Why a node must be replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retirement {
    /// The rule.
    pub cause: RetirementCause,
    /// The rule applied to this case.
    pub message: String,
}

/// The rules by which a node must be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RetirementCause {
    /// Its `expireAfter` is nearly over.
    Expiring,
    /// It no longer matches its pool or class.
    Drifted,
    /// A DaemonSet's pod has no room on it.
    Outgrown,
    /// It has been unhealthy for too long.
    Unhealthy,
}

impl RetirementCause {
    /// The budgets that the replacement counts against.
    pub fn reason(self) -> DisruptionReason {
        if self == Self::Unhealthy { DisruptionReason::Unhealthy } else { DisruptionReason::Drifted }
    }
}

impl Claim {
    /// When its graceful replacement begins, ahead of its expiry. Claims of about one age get the same moment, so that
    /// they are planned together and no pod moves from one to the next.
    pub fn retires_at(&self) -> Option<Timestamp> {
        let life = self.expire_after?;
        let notice = (life / NOTICE_SHARE).clamp(SHORTEST_NOTICE.min(life / 3), LONGEST_NOTICE);
        let latest = self.expires_at()?.checked_sub(notice).ok()?.as_second();
        Timestamp::from_second(latest - latest.rem_euclid((notice.as_secs() / 2).max(1))).ok()
    }

    /// The last moment at which to begin replacing it, if its pods are to have room before it expires.
    fn latest_start(&self) -> Option<Timestamp> {
        self.expires_at()?.checked_sub(SHORTEST_NOTICE.min(self.expire_after? / 3) / 2).ok()
    }

    /// Whether it is replaced even if its pods are protected, since a repair or its `terminationGracePeriod` bounds their time.
    pub fn overrules_pods(&self) -> bool {
        self.is("Unhealthy") || (self.is("Drifted") && self.termination_grace_period.is_some())
    }
}

impl Cluster {
    /// The pods of DaemonSets that kube-scheduler could not place.
    pub fn stranded_daemons(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.unbound_pods().map(|pod| &**pod);
        pods.filter(|pod| pod.is_stranded_daemon())
    }
}

impl Pod {
    /// Whether it is a DaemonSet's, and kube-scheduler has found it no room, not even by preemption.
    pub fn is_stranded_daemon(&self) -> bool {
        self.unschedulable && self.nominated_node.is_none() && self.is_active() && self.is_owned_by("DaemonSet")
    }
}

impl Machine<'_> {
    /// Why it must be replaced, given [`Cluster::stranded_daemons`].
    pub fn retirement(&self, stranded: &[&Pod], now: Timestamp) -> Option<Retirement> {
        let (claim, pool) = (self.claim?, self.pool?);
        let because = |cause, message| Some(Retirement { cause, message });
        if claim.is("Unhealthy") {
            return because(RetirementCause::Unhealthy, claim.conditions["Unhealthy"].message.to_string());
        }
        // Past its expiry the claim is deleted outright, so only an old dump still shows it.
        if let Some(end) = claim.expires_at().filter(|end| now < *end && claim.retires_at() <= Some(now)) {
            return because(RetirementCause::Expiring, format!("it expires at {end}"));
        }
        if let Some(drifted) = claim.conditions.get("Drifted").filter(|_| claim.is("Drifted")) {
            let why = if drifted.message.is_empty() { &drifted.reason } else { &drifted.message };
            return because(RetirementCause::Drifted, format!("it has drifted: {why}"));
        }
        if let Some(drift) = pool.drift_of(claim, pool.stamp.as_ref()).filter(|_| claim.is("Launched")) {
            return because(RetirementCause::Drifted, format!("it has drifted: {}", drift.message));
        }
        let daemon = stranded.iter().find(|daemon| self.lacks_room_for(daemon))?;
        because(RetirementCause::Outgrown, format!("it has no room for {}", daemon.key))
    }

    /// Until when its replacement waits for pods that run to completion; `None` if the wait has no known start.
    pub(crate) fn work_deadline(
        &self,
        cause: RetirementCause,
        stranded: &[&Pod],
        timeout: SignedDuration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let claim = self.claim?;
        let patience = claim.termination_grace_period.map_or(timeout, |grace| grace.min(timeout));
        let since = match cause {
            RetirementCause::Unhealthy => return Some(now),
            RetirementCause::Outgrown => {
                stranded.iter().filter(|pod| self.lacks_room_for(pod)).filter_map(|pod| pod.created_at).min()
            }
            _ => claim.since("Drifted"),
        };
        let since = since.or((patience.is_zero() && cause != RetirementCause::Expiring).then_some(now));
        let by_drift = since.map(|since| since.checked_add(patience).unwrap_or(Timestamp::MAX));
        // At its expiry the node goes with no room made, so pods that serve do not wait for the work to the very end.
        let serves = self.pods.iter().any(|pod| pod.serves());
        let by_expiry = if serves { claim.latest_start() } else { claim.expires_at() };
        by_drift.into_iter().chain(by_expiry.filter(|_| cause == RetirementCause::Expiring)).min()
    }

    /// Whether the daemon's pod is meant for this machine, and only other pods stand in its way.
    fn lacks_room_for(&self, daemon: &Pod) -> bool {
        if !daemon.shape.placement.selects(self.name, &self.labels) {
            return false;
        }
        let mut wanted = daemon.shape.requests.clone();
        // A terminating pod, such as the daemon's own predecessor, frees its room by itself.
        let staying = self.pods.iter().filter(|pod| pod.is_active() && !pod.is_placeholder());
        staying.for_each(|pod| wanted += &pod.shape.requests);
        !wanted.fits(&self.allocatable)
    }
}
