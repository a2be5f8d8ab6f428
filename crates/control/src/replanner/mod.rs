//! Decides when a consolidation plan is due.

#[cfg(test)]
mod tests;

use tenon_model::{KeptReason, Plan, SignedDuration, Timestamp};

use crate::outbox::Outbox;
use crate::view::View;

/// The least time between plans.
const INTERVAL: SignedDuration = SignedDuration::from_secs(15);
/// The least time between plans while steps run, unless one has failed.
const BUSY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// The least time between plans if only a few pods have come and gone.
pub(crate) const IDLE_INTERVAL: SignedDuration = SignedDuration::from_mins(15);
const REPORT_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// A plan lapses when this many of its steps have failed.
const MOST_FAILURES: u32 = 3;
/// A plan lapses when the number of pods has changed by this percentage, and by at least so many.
const MOST_CHANGE: (usize, usize) = (5, 10);

#[derive(Debug, Default)]
pub(crate) struct Replanner {
    /// Whether the cluster has changed since the last plan was asked for.
    is_stale: bool,
    /// Whether the cluster has changed in a way that is unlikely to let a node go.
    is_dated: bool,
    /// Whether a PodDisruptionBudget held a node in the last plan.
    waits_for_pdbs: bool,
    /// When something that held a node in the last plan ends.
    revisit: Option<Timestamp>,
    /// While the planner runs, what for. That is `None` once the terms have changed.
    planning: Option<Option<Goal>>,
    last_plan: Option<Timestamp>,
    not_before: Timestamp,
    next_report: Timestamp,
    is_report_stale: bool,
    failures: u32,
    pods_planned_for: usize,
    pods_gained: isize,
}

/// What a plan is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Act,
    /// The plan is only reported, for pools in the mode `Observe`, or a dry run.
    Report,
}

impl Replanner {
    /// Something has changed that may let a node go.
    pub fn invalidate(&mut self) {
        self.is_stale = true;
    }

    /// Something has changed. Unless it is notable, the next plan can wait.
    pub fn note_change(&mut self, is_notable: bool) {
        self.is_stale |= is_notable;
        self.is_dated = true;
    }

    /// A PodDisruptionBudget that allowed no eviction allows one again.
    pub fn note_reopened_pdb(&mut self) {
        self.note_change(self.waits_for_pdbs);
    }

    /// The terms have changed, so a plan that is being made is of no use.
    pub fn void(&mut self) {
        self.is_stale = true;
        self.planning = self.planning.map(|_| None);
    }

    pub fn wait_until(&mut self, at: Timestamp) {
        self.not_before = self.not_before.max(at);
    }

    pub fn revisit_by(&mut self, at: Timestamp) {
        self.revisit = Some(self.revisit.map_or(at, |known| known.min(at)));
    }

    /// Counts a failed step, and returns whether the plan has lapsed. A plan made while the step's source is avoided
    /// would fill it, so a short back-off is waited out.
    pub fn count_failure(&mut self, avoided_until: Option<Timestamp>, now: Timestamp) -> bool {
        if let Some(end) = avoided_until.filter(|end| *end <= now + BUSY_INTERVAL) {
            self.wait_until(end);
        }
        self.is_stale = true;
        self.failures += 1;
        self.failures >= MOST_FAILURES
    }

    /// Counts a pod that came or went unforeseen, and returns whether the plan has lapsed.
    pub fn count_pod(&mut self, came: bool) -> bool {
        self.pods_gained += if came { 1 } else { -1 };
        self.pods_gained.unsigned_abs() > (self.pods_planned_for * MOST_CHANGE.0 / 100).max(MOST_CHANGE.1)
    }

    /// The plan that is due: once the last one is used up, and there is reason to expect another.
    pub fn poll(&mut self, view: &View, out: &mut Outbox, has_running: bool, has_queued: bool) -> Option<Goal> {
        let now = view.now();
        self.is_stale |= self.revisit.take_if(|at| out.poll(now, *at)).is_some();
        self.is_stale |= self.is_dated && self.last_plan.is_none_or(|last| out.poll(now, last + IDLE_INTERVAL));
        self.is_report_stale |= self.is_stale;
        if self.is_planning() || view.is_stale() || view.is_paused() {
            return None;
        }
        let interval = if has_running && self.failures == 0 { BUSY_INTERVAL } else { INTERVAL };
        let next_plan = self.last_plan.map_or(now, |last| last + interval).max(self.not_before);
        if self.is_stale && !has_queued && out.poll(now, next_plan) {
            return Some(Goal::Act);
        }
        let observes = self.is_report_stale && view.pool_names().any(|pool| view.is_observed(&pool));
        (observes && out.poll(now, self.next_report)).then_some(Goal::Report)
    }

    /// Begins a dry run's plan, if one is due. Returns whether it has.
    pub fn begin_dry_run(&mut self, view: &View, out: &mut Outbox, has_new_pods: bool) -> bool {
        let now = view.now();
        self.is_stale |= self.revisit.take_if(|at| out.poll(now, *at)).is_some();
        let has_changed = self.is_stale || self.is_dated || has_new_pods;
        let is_due = has_changed && !self.is_planning() && !view.is_stale() && out.poll(now, self.next_report);
        if is_due {
            (self.is_stale, self.is_dated, self.next_report) = (false, false, now + BUSY_INTERVAL);
            self.planning = Some(Some(Goal::Report));
        }
        is_due
    }

    /// The cluster is being read for a plan, so all changes so far are in it.
    pub fn begin(&mut self, goal: Goal, now: Timestamp) {
        self.planning = Some(Some(goal));
        match goal {
            Goal::Act => {
                (self.is_stale, self.is_dated, self.revisit) = (false, false, None);
                (self.last_plan, self.failures, self.pods_gained) = (Some(now), 0, 0);
            }
            Goal::Report => (self.is_report_stale, self.next_report) = (false, now + REPORT_INTERVAL),
        }
    }

    /// The planner was not asked after all.
    pub fn cancel(&mut self) {
        self.planning = None;
    }

    /// The planner has answered, or with `None` has failed. Returns what the plan is still good for.
    pub fn finish(&mut self, plan: Option<&Plan>, now: Timestamp) -> Option<Goal> {
        let goal = self.planning.take().flatten();
        let Some(plan) = plan else {
            self.revisit_by(now + BUSY_INTERVAL);
            return None;
        };
        if goal? == Goal::Act {
            self.pods_planned_for = plan.pods;
            self.waits_for_pdbs = plan.kept.iter().any(|kept| kept.hold.reason == KeptReason::PodDisruptionBudget);
        }
        plan.kept.iter().filter_map(|kept| kept.hold.until).for_each(|at| self.revisit_by(at));
        goal
    }

    /// What the plan that is being made is still good for.
    pub fn goal(&self) -> Option<Goal> {
        self.planning.flatten()
    }

    pub fn is_planning(&self) -> bool {
        self.planning.is_some()
    }

    pub fn has_planned_since(&self, at: Timestamp) -> bool {
        self.last_plan.is_some_and(|last| last >= at)
    }
}
