//! What holds in a pool.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tenon_api::format_duration;
use tenon_api::setting::{spell, spell_rule};
use tenon_control::Learned;
use tenon_model::{
    BudgetUse, Cluster, Labels, Money, Name, NodePool, Object, Pod, Policy, SettingsPatch, SignedDuration, WorkloadRule,
};

use crate::history::History;
use crate::pod::quantity;
use crate::restrictions::{every_template, unrestricted};
use crate::{BudgetState, Decision, Fate, NodeSummary, NotFound, Permit, Study, budgets};

/// All that is known of a pool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolExplanation {
    /// Its name.
    pub name: Name,
    /// Its nodes now.
    pub before: Share,
    /// Its nodes after the plan.
    pub after: Share,
    /// How many of its nodes a rule holds, by the rule's name.
    pub blocked: BTreeMap<String, usize>,
    /// The NodePool's own settings, then Tenon's.
    pub settings: Vec<Setting>,
    /// The policies' rules for workloads, in the order in which they are tried.
    pub workload_rules: Vec<WorkloadSetting>,
    /// What its nodes may be.
    pub requirements: Vec<String>,
    /// The taints of its nodes.
    pub taints: Vec<String>,
    /// How many instance types it may launch.
    pub instance_types: usize,
    /// In how many combinations of type, zone and capacity type.
    pub offerings: usize,
    /// Its limits.
    pub limits: Vec<Limit>,
    /// Its disruption budgets.
    pub budgets: Vec<BudgetState>,
    /// How many of its nodes use up budget, since they are leaving or not ready.
    pub disrupting: u32,
    /// What the budgets allow now.
    pub allowed: Vec<Permit>,
    /// What the control loop has learned from its demand.
    pub learned: Option<Learning>,
    /// Its recorded steps, the newest first.
    pub decisions: Vec<Decision>,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

/// A pool's part of the fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    /// Its nodes.
    pub nodes: usize,
    /// Their price.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost: Money,
    /// Whether an estimated price is part of that.
    pub estimated: bool,
}

/// What a pool has learned from its demand.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Learning {
    /// It keeps room for its peak demand of this time.
    pub window: String,
    /// How long a saving beyond that room is expected to last.
    pub saving_lifetime: String,
    /// The windows that it chose among, the shortest first.
    pub windows: Vec<WindowCost>,
}

/// What a window would have cost in idle room, launches and waiting pods.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowCost {
    /// The window.
    pub window: String,
    /// Its cost.
    pub dollars_per_day: f64,
}

impl Learning {
    fn of(learned: &Learned) -> Self {
        let spell = |seconds| format_duration(SignedDuration::from_secs(seconds));
        let cost = |&(window, cents): &(i64, u32)| WindowCost {
            window: spell(window),
            dollars_per_day: f64::from(cents) / 100.0,
        };
        Self {
            window: spell(learned.window_seconds),
            saving_lifetime: spell(learned.lifetime_seconds / 60 * 60),
            windows: learned.windows.iter().map(cost).collect(),
        }
    }
}

/// A setting in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    /// The name of its field.
    pub name: &'static str,
    /// Its value.
    pub value: String,
    /// `NodePool`, `default`, `flag`, or `NodePoolPolicy` and its name.
    pub source: String,
}

/// A policy's rule for workloads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorkloadSetting {
    /// Its place and its policy.
    pub source: String,
    /// What it sets.
    pub sets: String,
    /// How many of the pool's pods it selects.
    pub pods: usize,
}

/// A cap on a pool's summed capacity, in quantities.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Limit {
    /// What is capped.
    pub resource: Name,
    /// The cap.
    pub limit: String,
    /// What the pool's nodes have now.
    pub used: String,
}

impl Study {
    /// Explains the pool of this name.
    pub fn pool(&self, name: &str) -> Result<PoolExplanation, NotFound> {
        let history = &History::of(&self.case.cluster);
        let (cluster, now) = (&self.case.cluster, self.case.request.now);
        let pool = cluster.pools.get(name).ok_or_else(|| NotFound::among("NodePool", name, cluster.pools.keys()))?;
        let nodes: Vec<NodeSummary> =
            self.fleet().into_iter().filter(|node| node.node_pool.as_deref() == Some(name)).collect();
        let mut blocked = BTreeMap::new();
        for node in nodes.iter().filter(|node| node.fate == Fate::Blocked) {
            *blocked.entry(node.reason.clone()).or_default() += 1;
        }
        let mut in_use = BudgetUse::default();
        let machines = cluster.machines().into_iter().filter(|it| it.pool.is_some_and(|own| own.name == pool.name));
        machines.for_each(|machine| in_use.count(&machine));
        let (usage, offered) = (self.case.usage(&pool.name), self.offered_types(pool));
        let limit = |(resource, limit): (&Name, &i64)| Limit {
            resource: resource.clone(),
            limit: quantity(resource, *limit),
            used: quantity(resource, usage.get(resource)),
        };
        let requirements = pool.requirements.iter().map(|wanted| match wanted.min_values {
            Some(least) => format!("{}, with minValues {least}", wanted.requirement),
            None => wanted.requirement.to_string(),
        });
        Ok(PoolExplanation {
            name: pool.name.clone(),
            before: Share::of(nodes.iter().filter(|node| node.before.is_some())),
            after: Share::of(nodes.iter().filter(|node| node.after.is_some())),
            blocked,
            settings: own_settings(pool).chain(tenon_settings(cluster, name, &self.case.request.overrides)).collect(),
            workload_rules: workload_rules(cluster, pool),
            requirements: requirements.collect(),
            taints: pool.taints.iter().map(ToString::to_string).collect(),
            instance_types: offered.iter().collect::<BTreeSet<_>>().len(),
            offerings: offered.len(),
            limits: pool.limits.iter().map(limit).collect(),
            budgets: budgets::states(pool, in_use, now),
            disrupting: in_use.used,
            allowed: budgets::permits(pool, in_use, now),
            learned: history.states.get(&pool.name).and_then(|state| state.learned()).map(Learning::of),
            decisions: history.decisions(|decision| decision.pool == pool.name),
            notes: self.notes_for(Some(name), history),
        })
    }

    /// The instance type of each available offering that the pool allows.
    fn offered_types(&self, pool: &NodePool) -> Vec<Name> {
        let (catalog, open) = (&*self.case.catalog, unrestricted(pool));
        let (chosen, any) = (pool.open_labels(catalog), Labels::default());
        let rules = pool.requirements.iter().map(|wanted| &wanted.requirement).filter(|it| !chosen.contains(&it.key));
        let available = every_template(&open, catalog, &any).filter(|node| node.offering.available);
        let allowed = available.filter(|node| rules.clone().all(|rule| rule.matches(&node.labels)));
        allowed.map(|node| node.instance_type.name.clone()).collect()
    }
}

impl Share {
    pub(crate) fn of<'a>(nodes: impl Iterator<Item = &'a NodeSummary>) -> Self {
        nodes.fold(Self::default(), |share, node| Self {
            nodes: share.nodes + 1,
            hourly_cost: share.hourly_cost + node.hourly_cost,
            estimated: share.estimated || node.estimated,
        })
    }
}

fn own_settings(pool: &NodePool) -> impl Iterator<Item = Setting> {
    let class = &pool.node_class;
    let values = [
        ("nodeClassRef", (!class.name.is_empty()).then(|| format!("{} {}", class.kind, class.name))),
        ("replicas", pool.replicas.map(|replicas| replicas.to_string())),
        ("weight", Some(pool.weight.to_string())),
        ("consolidationPolicy", Some(format!("{:?}", pool.consolidation))),
        ("consolidateAfter", Some(pool.consolidate_after.map_or_else(|| "Never".to_owned(), format_duration))),
        ("expireAfter", pool.expire_after.as_ref().map(ToString::to_string)),
        ("terminationGracePeriod", pool.lifetimes.termination_grace_period.map(format_duration)),
    ];
    values.into_iter().filter_map(|(name, value)| Some(Setting { name, value: value?, source: "NodePool".to_owned() }))
}

fn workload_rules(cluster: &Cluster, pool: &NodePool) -> Vec<WorkloadSetting> {
    let machines = cluster.machines().into_iter().filter(|it| it.pool.is_some_and(|own| own.name == pool.name));
    let pods: Vec<&Pod> = machines.flat_map(|machine| machine.pods).filter(|pod| pod.is_active()).collect();
    let mut policies = Vec::from_iter(cluster.policies.values());
    policies.retain(|policy| policy.pools.is_empty() || policy.pools.contains(&pool.name));
    policies.sort_by_key(|policy| policy.pools.is_empty());
    let rules =
        policies.into_iter().flat_map(|policy| (policy.workloads.iter().enumerate()).map(move |it| (policy, it)));
    let setting = |(policy, (at, rule)): (&Policy, (usize, &WorkloadRule))| WorkloadSetting {
        source: format!("workloads[{at}] of NodePoolPolicy {}", policy.name),
        sets: spell_rule(rule),
        pods: pods.iter().filter(|pod| rule.selects(pod, cluster)).count(),
    };
    rules.map(setting).collect()
}

/// A value's source is the strongest of the flags and policies that would give it alone.
fn tenon_settings(cluster: &Cluster, pool: &str, flags: &SettingsPatch) -> Vec<Setting> {
    let none = SettingsPatch::default();
    let alone =
        |policy: &Policy| spell(&Cluster::from_iter([Object::Policy(policy.clone().into())]).settings(pool, &none));
    let mut policies: Vec<&Policy> = cluster.policies.values().collect();
    policies.sort_by_key(|policy| policy.pools.is_empty());
    let (unflagged, defaults) = (spell(&cluster.settings(pool, &none)), spell(&Default::default()));
    let setting = |(at, (name, value)): (usize, (&'static str, String))| {
        let source = match policies.iter().find(|policy| alone(policy)[at].1 == value) {
            _ if unflagged[at].1 != value => "flag".to_owned(),
            Some(policy) if defaults[at].1 != value => format!("NodePoolPolicy {}", policy.name),
            _ => "default".to_owned(),
        };
        Setting { name, value, source }
    };
    spell(&cluster.settings(pool, flags)).into_iter().enumerate().map(setting).collect()
}
