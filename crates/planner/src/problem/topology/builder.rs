//! Finds the groups that pods declare, and each pod's part in them.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenon_model::{
    AffinityTerm, Cluster, Dispersal, Name, Placement, Pod, PodShape, SelectorIndex, Spread, Taint, keys,
};

use super::{Group, GroupId, Link, Rule, Scope, Topology};
use crate::problem::concession::Neighbours;
use crate::problem::{Host, Reserved};

/// Which pods a group counts.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Members<'a> {
    /// The pods of a namespace, or if true the reserved room, which kube-scheduler does not see.
    Spread(&'a Name, &'a Spread, bool),
    /// Those that match all the terms.
    Terms(&'a [AffinityTerm]),
    /// Those whose host ports or disks clash with this shape's.
    Clashing(&'a PodShape),
}

/// Which hosts make a scope's domains.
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
    reserved: Option<&'a Reserved>,
    /// A scope's division, with one constraint to evaluate it by.
    divisions: IndexSet<Division<'a>, FxBuildHasher>,
    samples: Vec<Option<(&'a Spread, &'a [Spread], &'a Placement)>>,
    groups: IndexSet<(Rule, usize, Members<'a>), FxBuildHasher>,
    selectors: SelectorIndex<'a>,
    /// The group of each selector in `selectors`.
    selecting: Vec<GroupId>,
    clashing: Vec<GroupId>,
    owned: FxHashMap<(*const PodShape, &'a Name), Vec<GroupId>>,
    /// For preferred affinity and anti-affinity to other pods, how many those are in each domain, and in `None` in all.
    neighbours: FxHashMap<(GroupId, Option<&'a Name>), i32>,
    /// Whether a pod owns such a preference only while it is met, since one that is not cannot get worse.
    owns_only_if_met: bool,
}

impl<'a> TopologyBuilder<'a> {
    /// The builders of the groups that a plan keeps, and of those that kube-scheduler scores.
    pub fn of(
        cluster: &'a Cluster,
        pods: impl Iterator<Item = &'a Pod>,
        reserved: &'a Reserved,
        keeps_preferences: bool,
    ) -> (Self, Self) {
        let empty = || Self { reserved: Some(reserved), ..Self::default() };
        let (mut hard, mut soft, mut seen) = (empty(), empty(), FxHashSet::default());
        for pod in pods.chain(&reserved.pods) {
            let id = (Arc::as_ptr(&pod.shape), &pod.key.namespace);
            if seen.insert(id) {
                let (mut kept, scored) = (hard.declare_hard(pod), soft.declare_soft(pod));
                if keeps_preferences && !scored.is_empty() && !pod.is_node_bound() {
                    kept.extend(hard.declare_preferences(cluster, pod));
                }
                hard.owned.insert(id, kept);
                soft.owned.insert(id, scored);
            }
        }
        if hard.owns_only_if_met {
            hard.count_neighbours(cluster);
        }
        (hard, soft)
    }

    /// The pod's links, in group order.
    pub fn links(&self, cluster: &'a Cluster, pod: &'a Pod, terminating: bool) -> Vec<Link> {
        let (matched, owned) = (self.matched(cluster, pod, terminating), self.owned_by(pod));
        let mut groups: Vec<GroupId> = matched.iter().chain(owned).copied().collect();
        groups.sort_unstable();
        groups.dedup();
        let link = |group| {
            let matches = matched.contains(&group);
            let owns = match self.groups[group].0 {
                Rule::Even { .. } => matches,
                _ if self.is_about_others(group) => owned.contains(&group) && self.is_met(cluster, pod, group, matches),
                _ => owned.contains(&group),
            };
            (matches || owns).then_some(Link { group, matches, owns })
        };
        groups.into_iter().filter_map(link).collect()
    }

    /// Whether replicas of the pod can have other links on other nodes.
    pub fn depends_on_node(&self, pod: &Pod) -> bool {
        self.owns_only_if_met && self.owned_by(pod).iter().any(|&group| self.is_about_others(group))
    }

    /// Whether the links have preferences that keep replicas on different hosts, and whether they have others.
    pub fn kinds_of_preference(&self, links: &[Link]) -> (bool, bool) {
        let mut preferences = links.iter().map(|link| link.group).filter(|&group| self.groups[group].0.is_preference());
        (preferences.clone().any(|group| self.is_host_cap(group)), preferences.any(|group| !self.is_host_cap(group)))
    }

    /// Frees a pod of the preferences that it does not keep. Its replicas still count it.
    pub fn concede(&self, links: &mut Vec<Link>, kept: Neighbours) {
        links.retain_mut(|link| {
            let rule = self.groups[link.group].0;
            let is_kept = !rule.is_preference()
                || kept == Neighbours::All
                || (kept == Neighbours::Hosts && self.is_host_cap(link.group));
            link.owns &= is_kept;
            is_kept || matches!(rule, Rule::Even { .. })
        });
    }

    /// The topology, given the links of each class.
    pub fn finish(self, hosts: &[Host], links: Vec<Vec<Link>>) -> Topology {
        let scopes = self.divisions.iter().zip(&self.samples).map(|(division, sample)| {
            let per_node = division.key.is_none_or(|key| key == keys::HOSTNAME);
            let mut values: IndexSet<&Name, FxBuildHasher> = IndexSet::default();
            let shuns_drained = sample.is_some_and(|(spread, _, placement)| {
                spread.honors_taints && !placement.tolerates(&Taint::disrupted())
            });
            let domain = hosts.iter().map(|host| {
                let Some(key) = division.key else { return 0 };
                let covered = sample.is_none_or(|(spread, siblings, placement)| {
                    spread.covers(placement, siblings, host.name(), host.labels(), host.taints())
                });
                // A deleting node is tainted as soon as its termination starts.
                let value = host.label(key).filter(|_| covered && !(shuns_drained && host.is_deleting()));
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
        let groups: Vec<Group> =
            self.groups.iter().map(|&(rule, scope, _)| Group { rule, scope, ranges: Vec::new(), floor: 0 }).collect();
        for (at, group) in groups.iter().enumerate().filter(|(_, group)| matches!(group.rule, Rule::Spread { .. })) {
            scopes[group.scope].spreads.push(at);
        }
        Topology { scopes, groups, links }
    }

    /// Only required pod affinity and anti-affinity count a terminating pod. Of those, only anti-affinity counts
    /// reserved room: it is no company, but is of no use where its pod would be barred.
    fn matched(&self, cluster: &Cluster, pod: &Pod, terminating: bool) -> Vec<GroupId> {
        let selected = self.selectors.matching(&pod.labels).into_iter().map(|at| self.selecting[at]);
        let counts = |group: &GroupId| match &self.groups[*group] {
            (_, _, Members::Spread(namespace, _, of_room)) => {
                !terminating && **namespace == pod.key.namespace && *of_room == self.is_room(pod)
            }
            (rule, _, Members::Terms(terms)) => {
                let namespace = cluster.namespace_labels(&pod.key.namespace);
                !(terminating && rule.is_preference())
                    && (!self.is_room(pod) || *rule == Rule::Apart { weight: 0 })
                    && terms.iter().all(|term| term.matches(&pod.key, &pod.labels, &namespace))
            }
            (_, _, Members::Clashing(shape)) => shape.clashes_with(&pod.shape),
        };
        let clashing = if is_exclusive(&pod.shape) { self.clashing.as_slice() } else { &[] };
        selected.chain(clashing.iter().copied()).filter(counts).collect()
    }

    fn is_room(&self, pod: &Pod) -> bool {
        self.reserved.is_some_and(|reserved| reserved.position_of(pod).is_some())
    }

    fn owned_by<'s>(&'s self, pod: &'s Pod) -> &'s [GroupId] {
        let owned: &'s FxHashMap<(*const PodShape, &'s Name), Vec<GroupId>> = &self.owned;
        owned.get(&(Arc::as_ptr(&pod.shape), &pod.key.namespace)).map_or(&[][..], Vec::as_slice)
    }

    fn is_host_cap(&self, group: GroupId) -> bool {
        let (rule, scope, _) = &self.groups[group];
        matches!(rule, Rule::Even { .. }) && self.divisions[*scope].key == Some(keys::HOSTNAME)
    }

    fn is_about_others(&self, group: GroupId) -> bool {
        let rule = self.groups[group].0;
        self.owns_only_if_met && rule.is_preference() && !matches!(rule, Rule::Even { .. })
    }

    fn count_neighbours(&mut self, cluster: &'a Cluster) {
        for pod in cluster.pods().filter(|pod| pod.is_active()) {
            for group in self.matched(cluster, pod, false) {
                if self.is_about_others(group) {
                    for domain in self.domain_of(cluster, pod, group).map(Some).into_iter().chain([None]) {
                        *self.neighbours.entry((group, domain)).or_default() += 1;
                    }
                }
            }
        }
    }

    fn domain_of(&self, cluster: &'a Cluster, pod: &Pod, group: GroupId) -> Option<&'a Name> {
        cluster.nodes().get(pod.node.as_ref()?)?.labels.get(self.divisions[self.groups[group].1].key?)
    }

    /// Whether the preference is met where the pod is, or could be if it has no node.
    fn is_met(&self, cluster: &'a Cluster, pod: &Pod, group: GroupId, counts_itself: bool) -> bool {
        let domain = self.domain_of(cluster, pod, group);
        let others = self.neighbours.get(&(group, domain)).copied().unwrap_or(0) - i32::from(counts_itself);
        match self.groups[group].0 {
            Rule::Together { .. } => others > 0 && (domain.is_some() || pod.node.is_none()),
            _ => others <= 0 || domain.is_none(),
        }
    }

    fn declare_preferences(&mut self, cluster: &Cluster, pod: &'a Pod) -> Vec<GroupId> {
        let (preferences, namespace) = (&pod.shape.preferences, cluster.namespace_labels(&pod.key.namespace));
        for dispersal in pod.dispersals(&namespace) {
            let rule = Rule::Even { max_skew: dispersal.max_skew() };
            match dispersal {
                Dispersal::Spread(spread) => self.declare_spread(rule, pod, spread, &preferences.spreads),
                Dispersal::AntiAffinity(term) => self.declare_terms(rule, term, std::slice::from_ref(term)),
            };
        }
        let shunned = preferences.anti_affinity.iter().filter(|it| !it.term.matches(&pod.key, &pod.labels, &namespace));
        let sought = preferences.affinity.iter().map(|wish| (Rule::Together { weight: 1 }, &wish.term));
        let terms = sought.chain(shunned.map(|wish| (Rule::Apart { weight: 1 }, &wish.term)));
        let owned: Vec<_> =
            terms.map(|(rule, term)| self.declare_terms(rule, term, std::slice::from_ref(term))).collect();
        self.owns_only_if_met |= !owned.is_empty();
        owned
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
        let rule = |spread: &Spread| Rule::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains };
        spreads.iter().map(|spread| self.declare_spread(rule(spread), pod, spread, spreads)).collect()
    }

    fn declare_spread(&mut self, rule: Rule, pod: &'a Pod, spread: &'a Spread, siblings: &'a [Spread]) -> GroupId {
        let placement = &pod.shape.placement;
        let keys = siblings.iter().map(|sibling| &sibling.topology_key).collect();
        let selects = !placement.node_selector.0.is_empty() || placement.node_affinity.is_some();
        let policies = [spread.honors_affinity && selects, spread.honors_taints];
        let filter = Some((keys, policies.contains(&true).then_some(placement), policies));
        let scope =
            self.scope(Division { key: Some(&spread.topology_key), filter }, Some((spread, siblings, placement)));
        self.group(rule, scope, Members::Spread(&pod.key.namespace, spread, self.is_room(pod)))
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
                Members::Spread(_, spread, _) => spread.counted(),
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
