//! NodePools.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Budget, BudgetSize, Condition, Labels, Name, NodeClassRef, Operator, Requirement, Resources, Stamp, Taint, Uid,
    UnknownSetting, keys,
};

/// A NodePool. Its `Default` holds Karpenter's defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePool {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: Uid,
    /// Labels of its nodes.
    pub labels: Labels,
    /// Annotations of its nodes.
    pub annotations: Labels,
    /// The class of its nodes.
    pub node_class: NodeClassRef,
    /// What its nodes may be.
    pub requirements: Vec<PoolRequirement>,
    /// Taints of its nodes.
    pub taints: Vec<Taint>,
    /// Taints that an agent removes from a new node.
    pub startup_taints: Vec<Taint>,
    /// `expireAfter` as written, since claims must repeat it to the letter.
    pub expire_after: Option<Name>,
    /// `terminationGracePeriod` as written.
    pub termination_grace_period: Option<Name>,
    /// What those two mean.
    pub lifetimes: Lifetimes,
    /// Which nodes may be consolidated.
    pub consolidation: ConsolidationPolicy,
    /// How long after its last pod event; `None` is `Never`.
    pub consolidate_after: Option<SignedDuration>,
    /// Disruption budgets.
    pub budgets: Vec<Budget>,
    /// Caps on summed capacity, in the units of [`Resources`], and on `nodes`.
    pub limits: BTreeMap<Name, i64>,
    /// Heavier pools are tried first.
    pub weight: u32,
    /// How many nodes it has, if that is fixed.
    pub replicas: Option<u32>,
    /// What it has from a later Karpenter.
    pub unknown_settings: Vec<UnknownSetting>,
    /// The hash of its template, as its annotations give it.
    pub stamp: Option<Stamp>,
    /// Its status.
    pub status: PoolStatus,
    /// `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
}

impl Default for NodePool {
    fn default() -> Self {
        Self {
            name: Name::default(),
            uid: Default::default(),
            labels: Labels::default(),
            annotations: Labels::default(),
            node_class: NodeClassRef::default(),
            requirements: Vec::new(),
            taints: Vec::new(),
            startup_taints: Vec::new(),
            expire_after: None,
            termination_grace_period: None,
            lifetimes: Lifetimes::default(),
            consolidation: ConsolidationPolicy::default(),
            consolidate_after: Some(SignedDuration::ZERO),
            budgets: vec![Budget { nodes: BudgetSize::Percent(10), schedule: None, reasons: None }],
            limits: BTreeMap::new(),
            weight: 0,
            replicas: None,
            unknown_settings: Vec::new(),
            stamp: None,
            status: PoolStatus::default(),
            deleted_at: None,
        }
    }
}

/// How long the nodes of a pool live, and take to go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetimes {
    /// `None` is `Never`.
    pub expire_after: Option<SignedDuration>,
    /// `None` waits for ever.
    pub termination_grace_period: Option<SignedDuration>,
}

/// The status of a NodePool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolStatus {
    /// The summed capacity of its nodes, and their number as `nodes`.
    pub resources: Resources,
    /// `nodeClassObservedGeneration`.
    pub class_generation: i64,
    /// Its conditions, by type.
    pub conditions: BTreeMap<Name, Condition>,
}

impl NodePool {
    /// Whether it has `replicas`, and so is neither grown for pods nor consolidated.
    pub fn is_static(&self) -> bool {
        self.replicas.is_some()
    }

    /// Why it may launch nothing, for a fault that its schema does not catch.
    pub fn fault(&self) -> Option<String> {
        let taints: Vec<&Taint> = self.taints.iter().chain(&self.startup_taints).collect();
        if let Some(at) = (0..taints.len()).find(|&at| taints[..at].iter().any(|other| other.is_same(taints[at]))) {
            return Some(format!("the taint {} stands twice", taints[at]));
        }
        let is_unknown = |wanted: &&Requirement| {
            (&*wanted.key, wanted.operator) == (keys::CAPACITY_TYPE, Operator::In)
                && !["on-demand", "spot", "reserved"].into_iter().any(|known| wanted.accepts(Some(known)))
        };
        let unknown = self.requirements.iter().map(|wanted| &wanted.requirement).find(is_unknown)?;
        Some(format!("{} allows none of on-demand, spot and reserved", unknown.key))
    }

    /// What a node of this capacity counts against the limits.
    pub fn usage_of(capacity: &Resources) -> Resources {
        let mut usage = capacity.clone();
        usage.set("nodes", 1);
        usage
    }

    /// The first limit that `usage` exceeds.
    pub fn exceeded_limit(&self, usage: &Resources) -> Option<&Name> {
        self.limits.iter().find(|(name, limit)| usage.get(name) > **limit).map(|(name, _)| name)
    }

    /// The first requirement whose `minValues` a launch with these options, given by their labels, does not reach.
    pub fn unmet_min_values<'l>(&self, options: impl Iterator<Item = &'l Labels> + Clone) -> Option<&PoolRequirement> {
        self.requirements.iter().find(|wanted| {
            wanted.min_values.is_some_and(|least| {
                let mut seen = BTreeSet::new();
                let mut values = options.clone().filter_map(|labels| labels.get(&wanted.requirement.key));
                !values.any(|value| seen.insert(value) && seen.len() >= least as usize)
            })
        })
    }
}

/// A requirement of a pool or claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolRequirement {
    /// The condition.
    pub requirement: Requirement,
    /// How many values of the key a launch must leave the cloud to choose from.
    pub min_values: Option<u32>,
}

impl From<Requirement> for PoolRequirement {
    fn from(requirement: Requirement) -> Self {
        Self { requirement, min_values: None }
    }
}

/// `disruption.consolidationPolicy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConsolidationPolicy {
    /// Any node, if that pays.
    #[default]
    WhenEmptyOrUnderutilized,
    /// Only empty nodes.
    WhenEmpty,
    /// Only if the share of the pool's price saved is at least half the share of its pods disrupted.
    Balanced,
}
