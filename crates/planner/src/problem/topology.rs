//! Constraints between pods, as groups of pods counted per domain.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenon_model::{AffinityTerm, Cluster, Name, Placement, Pod, PodShape, SelectorIndex, Spread, Taint, keys};

use super::{Site, SiteId};

/// Position in [`Topology::groups`].
pub type GroupId = usize;

/// The groups of one kind of constraint, hard or soft, and how each class takes part in them.
#[derive(Default)]
pub struct Topology {
    pub scopes: Vec<Scope>,
    pub groups: Vec<Group>,
    /// By class.
    pub links: Vec<Vec<Link>>,
}

/// A division of sites into domains.
pub struct Scope {
    /// Whether each node is its own domain.
    pub per_node: bool,
    /// How many domains there are, unless `per_node`.
    pub domains: usize,
    /// By site; `u32::MAX` for one that is in no domain.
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
}

/// What a group asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Spread {
        max_skew: u32,
        min_domains: u32,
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

impl Scope {
    /// The domain of a site; 0 for every site that takes part in a per-node scope.
    pub fn domain_of_site(&self, site: SiteId) -> Option<usize> {
        Some(self.domain[site]).filter(|domain| *domain != u32::MAX).map(|domain| domain as usize)
    }

    /// Whether every site is in some domain.
    pub fn is_total(&self) -> bool {
        self.is_total
    }

    /// The domain of the node `bin`, which is a `site`.
    pub fn domain_of(&self, site: SiteId, bin: usize) -> Option<usize> {
        self.domain_of_site(site).map(|domain| if self.per_node { bin } else { domain })
    }
}

/// Which pods a group counts.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Members<'a> {
    Spread(&'a Name, &'a Spread),
    /// Those that match all the terms.
    Terms(&'a [AffinityTerm]),
    /// Those whose host ports or disks clash with this shape's.
    Clashing(&'a PodShape),
}

/// Which sites make a scope's domains.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Division<'a> {
    /// `None` takes in every node, whatever its labels.
    key: Option<&'a str>,
    /// For spread: the keys that a node must have, and the placement that it must select and tolerate.
    filter: Option<(Vec<&'a Name>, Option<&'a Placement>, [bool; 2])>,
}

/// Collects the groups that pods declare, and then tells which of them any pod takes part in.
#[derive(Default)]
pub struct TopologyBuilder<'a> {
    /// A scope's division, with one constraint to evaluate it by.
    divisions: IndexSet<Division<'a>, FxBuildHasher>,
    samples: Vec<Option<(&'a Spread, &'a [Spread], &'a Placement)>>,
    groups: IndexSet<(Rule, usize, Members<'a>), FxBuildHasher>,
    selectors: SelectorIndex<'a>,
    /// The group of each selector in `selectors`.
    selecting: Vec<GroupId>,
    clashing: Vec<GroupId>,
    owned: FxHashMap<(*const PodShape, &'a Name), Vec<GroupId>>,
}

impl<'a> TopologyBuilder<'a> {
    /// The builders of the hard and the soft groups that these pods declare.
    pub fn of(pods: impl Iterator<Item = &'a Pod>) -> (Self, Self) {
        let (mut hard, mut soft, mut seen) = (Self::default(), Self::default(), FxHashSet::default());
        for pod in pods {
            let id = (Arc::as_ptr(&pod.shape), &pod.key.namespace);
            if seen.insert(id) {
                let (required, preferred) = (hard.declare_hard(pod), soft.declare_soft(pod));
                hard.owned.insert(id, required);
                soft.owned.insert(id, preferred);
            }
        }
        (hard, soft)
    }

    /// The pod's links, in group order. Spread does not count a terminating pod.
    pub fn links(&self, cluster: &Cluster, pod: &Pod, terminating: bool) -> Vec<Link> {
        let selected = self.selectors.matching(&pod.labels).into_iter().map(|at| self.selecting[at]);
        let counts = |group: &GroupId| match &self.groups[*group].2 {
            Members::Spread(namespace, _) => !terminating && **namespace == pod.key.namespace,
            Members::Terms(terms) => {
                let namespace = cluster.namespace_labels(&pod.key.namespace);
                terms.iter().all(|term| term.matches(&pod.key, &pod.labels, &namespace))
            }
            Members::Clashing(shape) => shape.clashes_with(&pod.shape),
        };
        let clashing = if is_exclusive(&pod.shape) { self.clashing.as_slice() } else { &[] };
        let matched: Vec<GroupId> = selected.chain(clashing.iter().copied()).filter(counts).collect();
        let owned = self.owned.get(&(Arc::as_ptr(&pod.shape), &pod.key.namespace)).map_or(&[][..], Vec::as_slice);
        let mut groups: Vec<GroupId> = matched.iter().chain(owned).copied().collect();
        groups.sort_unstable();
        groups.dedup();
        let link = |group| Link { group, matches: matched.contains(&group), owns: owned.contains(&group) };
        groups.into_iter().map(link).collect()
    }

    /// The topology, given the links of each class.
    pub fn finish(self, sites: &[Site], links: Vec<Vec<Link>>) -> Topology {
        let scopes = self.divisions.iter().zip(&self.samples).map(|(division, sample)| {
            let per_node = division.key.is_none_or(|key| key == keys::HOSTNAME);
            let mut values: IndexSet<&Name, FxBuildHasher> = IndexSet::default();
            let shuns_drained = sample.is_some_and(|(spread, _, placement)| {
                spread.honors_taints && !placement.tolerates(&Taint::disrupted())
            });
            let domain = sites.iter().map(|site| {
                let Some(key) = division.key else { return 0 };
                let covered = sample.is_none_or(|(spread, siblings, placement)| {
                    spread.covers(placement, siblings, site.name(), site.labels(), site.taints())
                });
                // A deleting node is tainted as soon as its termination starts.
                let value = site.label(key).filter(|_| covered && !(shuns_drained && site.is_deleting()));
                value.map_or(u32::MAX, |value| if per_node { 0 } else { values.insert_full(value).0 as u32 })
            });
            let domain: Vec<u32> = domain.collect();
            Scope {
                per_node,
                domains: values.len(),
                is_total: !domain.contains(&u32::MAX),
                domain,
                spreads: Vec::new(),
                shuns_drained,
            }
        });
        let mut scopes: Vec<Scope> = scopes.collect();
        let groups: Vec<Group> = self.groups.iter().map(|&(rule, scope, _)| Group { rule, scope }).collect();
        for (at, group) in groups.iter().enumerate().filter(|(_, group)| matches!(group.rule, Rule::Spread { .. })) {
            scopes[group.scope].spreads.push(at);
        }
        Topology { scopes, groups, links }
    }

    fn declare_hard(&mut self, pod: &'a Pod) -> Vec<GroupId> {
        let shape = &*pod.shape;
        let mut owned = self.declare_spreads(pod, &shape.spreads);
        for term in &shape.affinity {
            owned.push(self.declare_terms(Rule::Together { weight: 0 }, term, &shape.affinity));
        }
        for term in &shape.anti_affinity {
            owned.push(self.declare_terms(Rule::Apart { weight: 0 }, term, std::slice::from_ref(term)));
        }
        if is_exclusive(shape) {
            let scope = self.scope(Division { key: None, filter: None }, None);
            owned.push(self.group(Rule::Apart { weight: 0 }, scope, Members::Clashing(shape)));
        }
        owned
    }

    fn declare_soft(&mut self, pod: &'a Pod) -> Vec<GroupId> {
        let preferences = &pod.shape.preferences;
        let mut owned = self.declare_spreads(pod, &preferences.spreads);
        let together = preferences.affinity.iter().map(|p| (Rule::Together { weight: p.weight }, &p.term));
        let apart = preferences.anti_affinity.iter().map(|p| (Rule::Apart { weight: p.weight }, &p.term));
        for (rule, term) in together.chain(apart) {
            owned.push(self.declare_terms(rule, term, std::slice::from_ref(term)));
        }
        owned
    }

    fn declare_spreads(&mut self, pod: &'a Pod, spreads: &'a [Spread]) -> Vec<GroupId> {
        let placement = &pod.shape.placement;
        let declare = |spread: &'a Spread| {
            let keys = spreads.iter().map(|sibling| &sibling.topology_key).collect();
            let selects = !placement.node_selector.0.is_empty() || placement.node_affinity.is_some();
            let policies = [spread.honors_affinity && selects, spread.honors_taints];
            let filter = Some((keys, policies.contains(&true).then_some(placement), policies));
            let scope =
                self.scope(Division { key: Some(&spread.topology_key), filter }, Some((spread, spreads, placement)));
            let rule = Rule::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains };
            self.group(rule, scope, Members::Spread(&pod.key.namespace, spread))
        };
        spreads.iter().map(declare).collect()
    }

    fn declare_terms(&mut self, rule: Rule, term: &'a AffinityTerm, all: &'a [AffinityTerm]) -> GroupId {
        let scope = self.scope(Division { key: Some(&term.topology_key), filter: None }, None);
        self.group(rule, scope, Members::Terms(all))
    }

    fn scope(&mut self, division: Division<'a>, sample: Option<(&'a Spread, &'a [Spread], &'a Placement)>) -> usize {
        let (scope, is_new) = self.divisions.insert_full(division);
        if is_new {
            self.samples.push(sample);
        }
        scope
    }

    fn group(&mut self, rule: Rule, scope: usize, members: Members<'a>) -> GroupId {
        let (group, is_new) = self.groups.insert_full((rule, scope, members.clone()));
        if is_new {
            let selector = match members {
                Members::Spread(_, spread) => spread.counted(),
                Members::Terms(terms) => terms.first().and_then(|term| term.selector.as_ref()),
                Members::Clashing(_) => {
                    self.clashing.push(group);
                    None
                }
            };
            if let Some(selector) = selector {
                self.selectors.push(selector);
                self.selecting.push(group);
            }
        }
        group
    }
}

fn is_exclusive(shape: &PodShape) -> bool {
    !shape.host_ports.is_empty() || !shape.inline_disks.is_empty()
}
