//! A pool's disruption budgets, now and next.

use serde::Serialize;
use tenon_api::format_duration;
use tenon_model::{Budget, BudgetSize, BudgetUse, DisruptionReason, NodePool, Schedule, Timestamp};

const WINDOWS: usize = 3;
/// A window that this many firings prolong, a week of minutes, is taken never to end.
const MOST_FIRINGS: usize = 7 * 24 * 60;

/// One budget.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetState {
    /// Its `nodes`, as written.
    pub nodes: String,
    /// How many nodes that comes to in the pool.
    pub cap: u32,
    /// What it applies to.
    pub reasons: Vec<&'static str>,
    /// Its schedule, in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// Its duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// Whether it applies now.
    pub active: bool,
    /// The window that is open, if one is, and the next ones.
    pub windows: Vec<Window>,
}

/// A time during which a budget applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Window {
    /// Its start.
    pub from: Timestamp,
    /// Its end, unless each window reaches the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

/// What the budgets allow together, for one reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Permit {
    /// The reason.
    pub reason: &'static str,
    /// How many more nodes may be disrupted now, unless no budget applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// If none may, when the schedules next allow one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opens: Option<Timestamp>,
}

pub(crate) fn states(pool: &NodePool, nodes: BudgetUse, now: Timestamp) -> Vec<BudgetState> {
    let state = |budget: &Budget| {
        let alone =
            NodePool { budgets: vec![Budget { schedule: None, reasons: None, ..*budget }], ..NodePool::default() };
        let schedule = budget.schedule.as_ref();
        BudgetState {
            nodes: match budget.nodes {
                BudgetSize::Nodes(nodes) => nodes.to_string(),
                BudgetSize::Percent(percent) => format!("{percent}%"),
            },
            cap: alone.allowed_disruptions(DisruptionReason::Empty, BudgetUse { used: 0, ..nodes }, now),
            reasons: budget
                .reasons
                .as_deref()
                .unwrap_or(&DisruptionReason::ALL)
                .iter()
                .map(|reason| reason.as_str())
                .collect(),
            schedule: schedule.map(|schedule| schedule.cron.to_string()),
            duration: schedule.map(|schedule| format_duration(schedule.duration)),
            active: schedule.is_none_or(|schedule| schedule.open_until(now).is_some()),
            windows: schedule.map_or_else(Vec::new, |schedule| windows(schedule, now)),
        }
    };
    pool.budgets.iter().map(state).collect()
}

pub(crate) fn permits(pool: &NodePool, nodes: BudgetUse, now: Timestamp) -> Vec<Permit> {
    let permit = |reason: DisruptionReason| {
        let allowed = pool.allowed_disruptions(reason, nodes, now);
        let opens = if allowed == 0 { pool.budget_opens(reason, nodes, now) } else { None };
        Permit { reason: reason.as_str(), nodes: Some(allowed).filter(|allowed| *allowed < u32::MAX), opens }
    };
    DisruptionReason::ALL.map(permit).into()
}

/// Windows that overlap or touch count as one.
fn windows(schedule: &Schedule, now: Timestamp) -> Vec<Window> {
    let window = |after: Timestamp| {
        let from = schedule.cron.next_after(after).filter(|_| schedule.duration.is_positive())?;
        let ends = std::iter::successors(Some(from), |at| schedule.open_until(*at).filter(|end| end > at));
        let last = ends.take(MOST_FIRINGS + 1).enumerate().last();
        let until = last.filter(|(firings, _)| *firings < MOST_FIRINGS).map(|(_, end)| end);
        Some(Window { from, until })
    };
    let first = now.checked_sub(schedule.duration).ok().and_then(window);
    std::iter::successors(first, |last| window(last.until?)).take(WINDOWS).collect()
}
