//! NodePool disruption budgets.

use jiff::{SignedDuration, Timestamp};

use crate::{Cron, Machine, NodePool};

/// How far ahead a closed budget is searched for its opening.
const OPENING_HORIZON: SignedDuration = SignedDuration::from_hours(24 * 32);

/// Why a node is disrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DisruptionReason {
    /// It runs no workload.
    Empty,
    /// Its pods can run elsewhere for less.
    Underutilized,
    /// It no longer matches its pool or class.
    Drifted,
    /// It has been unhealthy for too long.
    Unhealthy,
}

impl DisruptionReason {
    /// Every reason.
    pub const ALL: [Self; 4] = [Self::Empty, Self::Underutilized, Self::Drifted, Self::Unhealthy];

    /// Whether the node goes only because that is cheaper.
    pub fn saves_money(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

    /// Karpenter's name for it in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Underutilized => "underutilized",
            Self::Drifted => "drifted",
            Self::Unhealthy => "unhealthy",
        }
    }

    /// Karpenter's name for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Drifted => "Drifted",
            Self::Unhealthy => "Unhealthy",
        }
    }
}

/// A cap on how many of a pool's nodes may be disrupted at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// The cap.
    pub nodes: BudgetSize,
    /// When it applies; `None` is always.
    pub schedule: Option<Schedule>,
    /// What it applies to; `None` is every reason.
    pub reasons: Option<Vec<DisruptionReason>>,
}

/// A number of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetSize {
    /// A number of nodes.
    Nodes(u32),
    /// This share of the pool, rounded up.
    Percent(u32),
}

/// Windows that open at each firing of a cron expression, in UTC.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// When a window opens.
    pub cron: Cron,
    /// How long it lasts.
    pub duration: SignedDuration,
}

impl Schedule {
    /// The end of the oldest window that is open at `now`.
    pub fn open_until(&self, now: Timestamp) -> Option<Timestamp> {
        let since = now.checked_sub(self.duration).unwrap_or(Timestamp::UNIX_EPOCH);
        let opened = self.cron.next_after(since).filter(|opened| *opened <= now)?;
        Some(opened.checked_add(self.duration).unwrap_or(Timestamp::MAX))
    }
}

impl Budget {
    fn applies(&self, reason: DisruptionReason, now: Timestamp) -> bool {
        self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason))
            && self.schedule.as_ref().is_none_or(|schedule| schedule.open_until(now).is_some())
    }

    fn of(&self, total: u32) -> u32 {
        match self.nodes {
            BudgetSize::Nodes(nodes) => nodes,
            BudgetSize::Percent(percent) => percent.saturating_mul(total).div_ceil(100),
        }
    }
}

/// How a pool's nodes stand towards its budgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BudgetUse {
    /// Initialized nodes whose instance is not being terminated.
    pub total: u32,
    /// The nodes among them that are not ready, deleting or picked for deletion.
    pub used: u32,
    /// Those of them that are only not ready.
    pub unready: u32,
}

impl BudgetUse {
    /// Counts one of the pool's machines.
    pub fn count(&mut self, machine: &Machine) {
        if machine.is_initialized() && !machine.claim.is_some_and(|claim| claim.is("InstanceTerminating")) {
            self.total += 1;
            let is_leaving = machine.is_deleting() || machine.is_disrupted();
            self.used += u32::from(!machine.is_ready() || is_leaving);
            self.unready += u32::from(!machine.is_ready() && !is_leaving);
        }
    }

    /// A node that is not ready must not use up the budget for its own repair.
    fn used_for(self, reason: DisruptionReason) -> u32 {
        self.used.saturating_sub(if reason == DisruptionReason::Unhealthy { self.unready } else { 0 })
    }
}

impl NodePool {
    /// How many more nodes may be disrupted for `reason` at `now`: `u32::MAX` if no budget applies.
    pub fn allowed_disruptions(&self, reason: DisruptionReason, nodes: BudgetUse, now: Timestamp) -> u32 {
        let caps = self.budgets.iter().filter(|budget| budget.applies(reason, now));
        caps.map(|budget| budget.of(nodes.total).saturating_sub(nodes.used_for(reason))).min().unwrap_or(u32::MAX)
    }

    /// When the schedules next allow a disruption for `reason`, if that is within a month.
    pub fn budget_opens(&self, reason: DisruptionReason, nodes: BudgetUse, now: Timestamp) -> Option<Timestamp> {
        let mut at = now;
        while at.duration_since(now) < OPENING_HORIZON {
            let closed =
                |budget: &&Budget| budget.applies(reason, at) && budget.of(nodes.total) <= nodes.used_for(reason);
            let ends = self.budgets.iter().filter(closed).map(|budget| budget.schedule.as_ref()?.open_until(at));
            match ends.collect::<Option<Vec<_>>>()?.into_iter().max() {
                Some(end) => at = end,
                None => return Some(at),
            }
        }
        None
    }
}
