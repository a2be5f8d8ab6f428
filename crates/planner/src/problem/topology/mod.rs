//! Constraints between pods, as groups of pods counted per domain.

mod builder;

pub use self::builder::TopologyBuilder;
use super::{ClassId, HostId};

/// Position in [`Topology::groups`].
pub type GroupId = usize;

/// The groups of one kind of constraint, hard or soft, and how each class takes part in them.
#[derive(Default)]
pub struct Topology {
    pub scopes: Vec<Scope>,
    pub groups: Vec<Group>,
    /// The links of each class.
    pub links: Vec<Vec<Link>>,
}

/// A division of hosts into domains.
pub struct Scope {
    /// Whether each node is its own domain.
    pub per_node: bool,
    /// How many domains there are, unless `per_node`.
    pub domains: usize,
    /// The domain of each host; `u32::MAX` for one that is in no domain.
    domain: Vec<u32>,
    is_total: bool,
    /// Whether a node drops out once it is tainted for a drain.
    pub shuns_drained: bool,
    /// The spread groups that it divides.
    pub spreads: Vec<GroupId>,
}

/// One constraint, shared by the pods that declare it.
pub struct Group {
    pub rule: Rule,
    pub scope: usize,
    /// For [`Rule::Even`], the least and most pods in each domain, or on any node.
    pub ranges: Vec<(i32, i32)>,
    /// For a spread by node, the count that its skew is measured from as long as no node joins.
    pub floor: i32,
}

/// What a group asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Spread {
        max_skew: u32,
        min_domains: u32,
    },
    /// Replicas prefer to be apart. Those that own it stay within the group's ranges.
    Even {
        max_skew: u32,
    },
    /// Anti-affinity, a host port or a disk. A weight makes it a preference.
    Apart {
        weight: i32,
    },
    /// Affinity. A weight makes it a preference.
    Together {
        weight: i32,
    },
}

/// A class's part in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub group: GroupId,
    /// Whether its pods are among those counted.
    pub matches: bool,
    /// Whether its pods declare the constraint.
    pub owns: bool,
}

impl Rule {
    /// Whether kube-scheduler only scores it.
    pub fn is_preference(self) -> bool {
        match self {
            Rule::Spread { .. } => false,
            Rule::Even { .. } => true,
            Rule::Apart { weight } | Rule::Together { weight } => weight > 0,
        }
    }
}

impl Group {
    pub fn range(&self, domain: usize) -> (i32, i32) {
        self.ranges[domain.min(self.ranges.len() - 1)]
    }
}

impl Topology {
    /// The links of a class to groups that keep pods together.
    pub fn affinities(&self, class: ClassId) -> impl Iterator<Item = &Link> + Clone {
        self.links[class].iter().filter(|link| matches!(self.groups[link.group].rule, Rule::Together { .. }))
    }

    pub fn link(&self, class: ClassId, group: GroupId) -> Option<&Link> {
        self.links[class].iter().find(|link| link.group == group)
    }

    pub fn scope_of(&self, group: GroupId) -> &Scope {
        &self.scopes[self.groups[group].scope]
    }
}

impl Scope {
    /// The domain of a host; 0 for every host that takes part in a per-node scope.
    pub fn domain_of_host(&self, host: HostId) -> Option<usize> {
        Some(self.domain[host]).filter(|domain| *domain != u32::MAX).map(|domain| domain as usize)
    }

    /// Whether every host is in some domain.
    pub fn is_total(&self) -> bool {
        self.is_total
    }

    /// The domain of the node `bin`, which is a `host`.
    pub fn domain_of(&self, host: HostId, bin: usize) -> Option<usize> {
        self.domain_of_host(host).map(|domain| if self.per_node { bin } else { domain })
    }
}
