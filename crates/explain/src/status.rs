//! What Tenon is doing in each pool, and what that has cost.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_control::{Day, Decision};
use tenon_model::{BudgetUse, Money, Name, NodePool, Plan, SignedDuration, Timestamp, keys};

use crate::history::History;
use crate::{Case, Fate, NodeSummary, Permit, Share, Study, budgets};

/// Two catalogs whose bills differ by more than this share are worth a note.
const PRICE_TOLERANCE: f64 = 0.02;
const MOST_NEXT_STEPS: usize = 5;

/// The cluster at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// That moment.
    pub now: Timestamp,
    /// Whether a Tenon has stored anything in the cluster. If none has, the steps are what one would do.
    pub installed: bool,
    /// All its nodes, also those of no pool.
    pub fleet: Share,
    /// Where the plan ends, unless it has yet to be made.
    pub plan: Option<Prospect>,
    /// Its pools.
    pub pools: Vec<PoolStatus>,
    /// The pods that the plan finds no node for, by cause.
    pub unschedulable: BTreeMap<String, Vec<String>>,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

/// Where a plan ends, and could at best.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Prospect {
    /// The bill after it.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost: Money,
    /// The floor, or a pool's share of it.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_floor: Money,
}

/// One pool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Its name.
    pub name: Name,
    /// Its nodes.
    pub fleet: Share,
    /// Its part of the plan's end.
    pub plan: Option<Prospect>,
    /// Its recorded steps, the newest first. Those under way have no outcome.
    pub decisions: Vec<Decision>,
    /// How many nodes the plan drains after those.
    pub steps_planned: usize,
    /// The first of them.
    pub next: Vec<NextStep>,
    /// The pending pods that the plan gives its nodes.
    pub pending_pods: usize,
    /// What its budgets allow now.
    pub allowed: Vec<Permit>,
    /// What holds the whole pool.
    pub holds: Vec<String>,
    /// How many of its nodes a rule holds, by the rule's name.
    pub blocked: BTreeMap<String, usize>,
    /// Its ledger for the time that was asked about, the oldest day first.
    pub days: Vec<Day>,
}

/// A drain that has not begun.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextStep {
    /// Its node.
    pub node: Name,
    /// The budgets that it counts against.
    pub reason: &'static str,
    /// How many pods it moves.
    pub pods: usize,
    /// The instance types that it launches.
    pub launches: Vec<Name>,
}

impl Status {
    /// The status of a case with this fleet, and its ledger of the days that `since` reaches into. The study may be
    /// somewhat older, and has every pool active.
    pub fn of(case: &Case, fleet: &[NodeSummary], study: Option<&Study>, since: Option<SignedDuration>) -> Self {
        let (now, history) = (case.request.now, History::of(&case.cluster).plausible(case.request.now));
        let mut pools: BTreeMap<&Name, PoolStatus> = case
            .cluster
            .pools
            .values()
            .map(|pool| (&pool.name, PoolStatus::of(pool, case, fleet, &history, since)))
            .collect();
        let (mut unschedulable, mut notes) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        if let Some(study @ Study { case: planned, plan, .. }) = study {
            add_plan(&mut pools, planned, study.outlook());
            for waiting in &plan.unschedulable {
                unschedulable.entry(waiting.message.clone()).or_default().push(waiting.pod.to_string());
            }
            notes.clone_from(&plan.notes);
        }
        let other_prices = pools.values().find_map(|pool| {
            let (own, ledger) = (pool.fleet.hourly_cost, history.states.get(&pool.name)?.ledger()?);
            (ledger.nodes as usize == pool.fleet.nodes && (ledger.bill - own).0.abs() > own.times(PRICE_TOLERANCE).0).then(|| {
                let (name, bill) = (&pool.name, ledger.bill.dollars());
                format!("The controller and its ledger price NodePool {name} at ${bill:.3}/h. For its prices here, give --instance-types.")
            })
        });
        Self {
            now,
            installed: !history.states.is_empty(),
            fleet: Share::of(fleet.iter()),
            plan: study
                .map(|it| it.outlook().cost)
                .map(|it| Prospect { hourly_cost: it.after, hourly_floor: it.lower_bound }),
            pools: pools.into_values().collect(),
            unschedulable,
            notes: other_prices.into_iter().chain(history.unreadable).chain(notes).collect(),
        }
    }
}

impl PoolStatus {
    fn of(
        pool: &NodePool,
        case: &Case,
        fleet: &[NodeSummary],
        history: &History,
        since: Option<SignedDuration>,
    ) -> Self {
        let (now, state) = (case.request.now, history.states.get(&pool.name));
        let nodes = || fleet.iter().filter(|node| node.node_pool.as_ref() == Some(&pool.name));
        let (mut blocked, mut in_use) = (BTreeMap::new(), BudgetUse::default());
        for node in nodes() {
            case.cluster.machine(&node.name).inspect(|machine| in_use.count(machine));
            if node.fate == Fate::Blocked {
                *blocked.entry(node.reason.clone()).or_default() += 1;
            }
        }
        let is_karpenters = state.is_some_and(|it| it.beside_karpenter) && !case.cluster.has_policy_naming(pool);
        let idleness = is_karpenters.then_some("it is left to Karpenter").or(case.why_observed(&pool.name));
        let faults = pool.status.conditions.iter().filter(|(kind, it)| it.status == Some(false) && &***kind != "Ready");
        let faults = faults.map(|(kind, it)| format!("{kind} is false: {}", it.message));
        let mut ledger = state.and_then(|it| it.ledger()).cloned().unwrap_or_default();
        // A ledger that has never been written has no time to count from.
        if ledger.at != Timestamp::UNIX_EPOCH {
            ledger.accrue(now);
        }
        let first =
            since.and_then(|since| now.checked_sub(since).ok()).map(|at| jiff::tz::Offset::UTC.to_datetime(at).date());
        ledger.days.retain(|day| first.is_some_and(|first| day.date >= first));
        Self {
            name: pool.name.clone(),
            fleet: Share::of(nodes()),
            plan: None,
            decisions: history.decisions(|decision| decision.pool == pool.name),
            steps_planned: 0,
            next: Vec::new(),
            pending_pods: 0,
            allowed: budgets::permits(pool, in_use, now),
            holds: idleness
                .map(str::to_owned)
                .into_iter()
                .chain(faults)
                .chain(state.into_iter().flat_map(|it| it.holds(now)))
                .collect(),
            blocked,
            days: ledger.days,
        }
    }
}

fn add_plan(pools: &mut BTreeMap<&Name, PoolStatus>, case: &Case, plan: &Plan) {
    let [costs, floors] = [plan.cost.after, plan.cost.lower_bound].map(|total| plan.share_out(total, &case.cluster));
    for (name, pool) in pools.iter_mut() {
        let [hourly_cost, hourly_floor] =
            [&costs, &floors].map(|shares| shares.get(*name).copied().unwrap_or_default());
        pool.plan = Some(Prospect { hourly_cost, hourly_floor });
    }
    let launched: BTreeMap<&Name, &Name> = plan.launches().map(|launch| (&launch.name, &launch.pool)).collect();
    for moved in plan.moves().filter(|moved| moved.from.is_none()) {
        let running = || case.cluster.machine(&moved.to)?.labels.get(keys::NODE_POOL).cloned();
        let pool = launched.get(&moved.to).map(|pool| Name::clone(pool)).or_else(running);
        pool.and_then(|pool| pools.get_mut(&pool)).into_iter().for_each(|pool| pool.pending_pods += 1);
    }
    for (step, drain) in plan.steps.iter().filter_map(|step| Some((step, step.drain.as_ref()?))) {
        let Some(pool) = pools.get_mut(&drain.pool) else { continue };
        // The plan may be older than the step.
        if pool.decisions.iter().any(|it| it.outcome.is_none() && it.node == drain.node) {
            continue;
        }
        pool.steps_planned += 1;
        pool.next.extend((pool.steps_planned <= MOST_NEXT_STEPS).then(|| NextStep {
            node: drain.node.clone(),
            reason: drain.reason.as_str(),
            pods: step.moves.len(),
            launches: step.launches.iter().map(|launch| launch.choice.instance_type.clone()).collect(),
        }));
    }
}
