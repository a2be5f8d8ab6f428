//! NodePools.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{Budget, BudgetSize, Labels, Name, NodeClassRef, Requirement, Resources, Taint};

/// A NodePool. Its `Default` holds Karpenter's defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePool {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: Name,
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
    /// Whether it has `replicas`, and so is neither grown for pods nor consolidated.
    pub is_static: bool,
    /// `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
}

impl Default for NodePool {
    fn default() -> Self {
        Self {
            name: Name::default(),
            uid: Name::default(),
            labels: Labels::default(),
            annotations: Labels::default(),
            node_class: NodeClassRef::default(),
            requirements: Vec::new(),
            taints: Vec::new(),
            startup_taints: Vec::new(),
            expire_after: None,
            termination_grace_period: None,
            consolidation: ConsolidationPolicy::default(),
            consolidate_after: Some(SignedDuration::ZERO),
            budgets: vec![Budget { nodes: BudgetSize::Percent(10), schedule: None, reasons: None }],
            limits: BTreeMap::new(),
            weight: 0,
            is_static: false,
            deleted_at: None,
        }
    }
}

impl NodePool {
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
