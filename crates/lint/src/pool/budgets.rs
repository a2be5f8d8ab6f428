//! Disruption budgets that do something else than they seem to say.

use tenon_api::{Fault, format_duration};
use tenon_model::{Budget, BudgetSize, ConsolidationPolicy, DisruptionReason, NodePool, Schedule, SignedDuration};

use super::Found;
use super::windows::{Firings, Windows};
use crate::Rule;
use crate::spelling::listed;

const FIELD: &str = "spec.disruption.budgets";
/// A window this short, which leaves most of the time open, is more often meant as the time when nodes may go.
const SHORT_WINDOW: SignedDuration = SignedDuration::from_mins(15);
const SMALL_SHARE: f64 = 0.26;

pub(super) fn check(pool: &NodePool) -> Found {
    let budgets: Vec<(&Budget, Windows)> = pool.budgets.iter().map(|budget| (budget, Windows::of(budget))).collect();
    let reasons = reasons_in_use(pool);
    let closed = Windows::union(budgets.iter().filter(|(budget, _)| is_zero(budget)).map(|(_, windows)| windows));
    let mut found = Vec::new();
    for (at, (budget, windows)) in budgets.iter().enumerate() {
        let own = budget.schedule.as_ref().and_then(|schedule| of_schedule(budget, schedule, windows, &closed));
        let finding = own.or_else(|| overruled(budget, windows, &budgets, &reasons));
        found.extend(
            finding.map(|(rule, field, message)| (rule, Fault::new(format_args!("{FIELD}[{at}].{field}"), message))),
        );
    }
    let union = |reason, wanted: fn(&Budget) -> bool| {
        Windows::union(budgets.iter().filter(|(it, _)| counts(it, reason) && wanted(it)).map(|(_, windows)| windows))
    };
    let named = |holds: &dyn Fn(DisruptionReason) -> bool| {
        let names: Vec<_> = reasons.iter().filter(|reason| holds(**reason)).map(|reason| reason.as_str()).collect();
        (!names.is_empty()).then(|| listed(&names, "or"))
    };
    if let Some(blocked) = named(&|reason| union(reason, is_zero).is_always()) {
        let message = format!("a budget of 0 applies at all times, so no node is ever disrupted for being {blocked}");
        found.push((Rule::BudgetAlwaysApplies, Fault::new(FIELD, message)));
    }
    if let Some(open) = named(&|reason| !union(reason, |_| true).is_always()) {
        let message = format!(
            "at times no budget limits {open} nodes, so all may go at once; the default of 10% holds only without \
             this list, so add a budget that has no schedule and no reasons"
        );
        found.push((Rule::BudgetGap, Fault::new(FIELD, message)));
    }
    found
}

/// The rule, the budget's field and the message.
type Remark = (Rule, &'static str, String);

/// `closed` is when some budget of the pool allows nothing.
fn of_schedule(budget: &Budget, schedule: &Schedule, windows: &Windows, closed: &Windows) -> Option<Remark> {
    let (cron, duration) = (schedule.cron.to_string(), format_duration(schedule.duration));
    let interval = Firings::of(schedule).shortest_interval().map(SignedDuration::from_secs);
    let overlap = interval.filter(|interval| *interval < schedule.duration).map(format_duration);
    let fields: Vec<&str> = cron.split_whitespace().collect();
    Some(if schedule.duration.is_zero() {
        (Rule::BudgetNeverApplies, "duration", "a window of no length never opens".into())
    } else if windows.is_never() {
        (Rule::BudgetNeverApplies, "schedule", format!("{cron:?} names a date that does not exist"))
    } else if windows.is_always() {
        let message = format!("{cron:?} fires again before {duration} are over, so the budget applies at all times");
        (Rule::BudgetAlwaysApplies, "schedule", message)
    } else if let Some(interval) = overlap {
        let longest = format_duration(SignedDuration::from_secs(windows.longest()));
        let message = format!(
            "{cron:?} fires as often as every {interval}, and each firing opens a window of {duration}, so the budget \
             applies for {longest} on end; let the schedule name only the start"
        );
        (Rule::BudgetWindow, "schedule", message)
    } else if matches!(fields[..], [_, _, day, _, weekday] if ![day, weekday].iter().any(|it| ["*", "?", "*/1"].contains(it)))
    {
        (
            Rule::BudgetWindow,
            "schedule",
            format!("{cron:?} fires on either the day or the weekday, not only when both match"),
        )
    } else if schedule.duration <= SHORT_WINDOW && Windows::union([windows, closed].into_iter()).share() < SMALL_SHARE {
        let effect = if is_zero(budget) { "blocks disruption" } else { "limits disruption" };
        let message = format!(
            "{cron:?} for {duration} {effect} only {:.1}% of the time. A budget never permits anything: to allow \
             disruption in a short window, schedule a budget of 0 for the rest of the time",
            windows.share() * 100.0
        );
        (Rule::BudgetWindow, "duration", message)
    } else {
        return None;
    })
}

fn overruled(
    budget: &Budget,
    windows: &Windows,
    all: &[(&Budget, Windows)],
    reasons: &[DisruptionReason],
) -> Option<Remark> {
    let own: Vec<_> = reasons.iter().filter(|reason| counts(budget, **reason)).collect();
    let at = all.iter().position(|(other, theirs)| {
        is_stricter(other, budget)
            && !own.is_empty()
            && own.iter().all(|it| counts(other, **it))
            && theirs.covers(windows)
    })?;
    let message =
        format!("has no effect: budgets[{at}] is stricter and applies whenever it does, and the strictest wins");
    Some((Rule::BudgetOverruled, "nodes", message))
}

/// The reasons for which the pool's nodes can be disrupted at all.
fn reasons_in_use(pool: &NodePool) -> Vec<DisruptionReason> {
    let consolidates = pool.consolidate_after.is_some() && !pool.is_static();
    let repacks = consolidates && pool.consolidation != ConsolidationPolicy::WhenEmpty;
    let all = [
        (consolidates, DisruptionReason::Empty),
        (repacks, DisruptionReason::Underutilized),
        (true, DisruptionReason::Drifted),
    ];
    all.into_iter().filter_map(|(is_used, reason)| is_used.then_some(reason)).collect()
}

fn counts(budget: &Budget, reason: DisruptionReason) -> bool {
    budget.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason))
}

fn is_zero(budget: &Budget) -> bool {
    matches!(budget.nodes, BudgetSize::Nodes(0) | BudgetSize::Percent(0))
}

/// Whether a budget is the stricter one, whatever the size of the pool.
fn is_stricter(budget: &Budget, than: &Budget) -> bool {
    match (budget.nodes, than.nodes) {
        (BudgetSize::Nodes(own), BudgetSize::Nodes(other)) | (BudgetSize::Percent(own), BudgetSize::Percent(other)) => {
            own < other
        }
        _ => is_zero(budget) && !is_zero(than),
    }
}
