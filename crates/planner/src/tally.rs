//! How many pods of each group are in each domain.

use rustc_hash::FxHashMap;

use crate::problem::topology::{GroupId, Link, Rule, Scope, Topology};
use crate::problem::{ClassId, HostId, Problem};

/// A node: its host, and the number that tells it from other nodes of that host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub host: HostId,
    pub bin: usize,
}

/// A group's pods in one domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub matches: i32,
    pub owners: i32,
    /// Pods that are both.
    pub both: i32,
    /// Pods of either kind that the plan puts there.
    pub newcomers: i32,
    /// Owners that the plan puts there.
    pub new_owners: i32,
}

/// The counters of one topology. Every edit is undone by the opposite sign.
#[derive(Clone)]
pub struct Tally<'t> {
    pub topology: &'t Topology,
    /// Where a group's domains start in `shared`.
    offsets: Vec<usize>,
    shared: Vec<Count>,
    per_node: FxHashMap<(u32, u32), Count>,
    /// Matches in all domains, by group.
    totals: Vec<i32>,
    /// Nodes in each domain, by scope.
    nodes: Vec<Vec<i32>>,
    /// The node that is tainted for its drain.
    tainted: Option<usize>,
}

impl Problem<'_> {
    /// The counters of the cluster as it is.
    pub fn tally_today<'t>(&self, topology: &'t Topology) -> Tally<'t> {
        let mut tally = Tally::new(topology);
        (0..self.machines).for_each(|host| tally.count_whole(self, Location { host, bin: host }, 1));
        tally
    }
}

impl<'t> Tally<'t> {
    pub fn new(topology: &'t Topology) -> Self {
        let mut end = 0;
        let sizes = topology.groups.iter().map(|group| topology.scopes[group.scope].domains);
        let offsets = sizes.map(|size| (end, end += size).0).collect();
        Self {
            topology,
            offsets,
            shared: vec![Count::default(); end],
            per_node: FxHashMap::default(),
            totals: vec![0; topology.groups.len()],
            tainted: None,
            nodes: topology.scopes.iter().map(|scope| vec![0; scope.domains]).collect(),
        }
    }

    /// Adds (`sign` 1) or removes (-1) a node, and reports each scope that gains or loses a domain by it.
    pub fn count_node(&mut self, location: Location, sign: i32, mut on_change: impl FnMut(usize)) {
        for (at, scope) in self.topology.scopes.iter().enumerate().filter(|(_, scope)| !scope.per_node) {
            if let Some(domain) = self.domain_in(scope, location) {
                let nodes = &mut self.nodes[at][domain];
                *nodes += sign;
                if *nodes == sign.max(0) {
                    on_change(at);
                }
            }
        }
    }

    /// Adds or removes a pod, and reports each group, domain and count before and after.
    pub fn count_pod(
        &mut self,
        class: ClassId,
        location: Location,
        sign: i32,
        is_new: bool,
        mut on_change: impl FnMut(GroupId, usize, Count, Count),
    ) {
        for &Link { group, matches, owns } in &self.topology.links[class] {
            let Some(domain) = self.domain(group, location) else { continue };
            let before = self.at(group, domain);
            let after = Count {
                matches: before.matches + sign * i32::from(matches),
                owners: before.owners + sign * i32::from(owns),
                both: before.both + sign * i32::from(matches && owns),
                newcomers: before.newcomers + sign * i32::from(is_new),
                new_owners: before.new_owners + sign * i32::from(is_new && owns),
            };
            self.totals[group] += sign * i32::from(matches);
            match self.is_per_node(group) {
                true if after == Count::default() => drop(self.per_node.remove(&(group as u32, domain as u32))),
                true => drop(self.per_node.insert((group as u32, domain as u32), after)),
                false => self.shared[self.offsets[group] + domain] = after,
            }
            on_change(group, domain, before, after);
        }
    }

    /// Adds or removes a pod that was there before the plan, or whose novelty does not matter.
    pub fn count_resident(&mut self, class: ClassId, location: Location, sign: i32) {
        self.count_pod(class, location, sign, false, |_, _, _, _| {});
    }

    /// Adds or removes a node with its residents.
    pub fn count_whole(&mut self, problem: &Problem, location: Location, sign: i32) {
        self.count_node(location, sign, |_| {});
        problem.hosts[location.host].residents.iter().for_each(|&class| self.count_resident(class, location, sign));
    }

    /// Taints a machine that still has all its residents for a drain, or takes the taint off again.
    pub fn set_tainted(&mut self, problem: &Problem, host: HostId, is_tainted: bool) {
        let location = Location { host, bin: host };
        self.count_whole(problem, location, -1);
        self.tainted = is_tainted.then_some(host);
        self.count_whole(problem, location, 1);
    }

    /// The group's matching pods in all domains.
    pub fn total(&self, group: GroupId) -> i32 {
        self.totals[group]
    }

    pub fn is_per_node(&self, group: GroupId) -> bool {
        self.topology.scopes[self.topology.groups[group].scope].per_node
    }

    pub fn domain(&self, group: GroupId, location: Location) -> Option<usize> {
        self.domain_in(&self.topology.scopes[self.topology.groups[group].scope], location)
    }

    fn domain_in(&self, scope: &Scope, location: Location) -> Option<usize> {
        scope
            .domain_of(location.host, location.bin)
            .filter(|_| !(scope.shuns_drained && self.tainted == Some(location.bin)))
    }

    pub fn at(&self, group: GroupId, domain: usize) -> Count {
        match self.is_per_node(group) {
            true => self.per_node.get(&(group as u32, domain as u32)).copied().unwrap_or_default(),
            false => self.shared[self.offsets[group] + domain],
        }
    }

    /// The count in each domain of a group that is not per node, and whether the domain has a node.
    pub fn domains(&self, group: GroupId) -> impl Iterator<Item = (Count, bool)> + Clone {
        let nodes = &self.nodes[self.topology.groups[group].scope];
        self.shared[self.offsets[group]..].iter().zip(nodes).map(|(count, nodes)| (*count, *nodes > 0))
    }

    /// The count that kube-scheduler measures a spread group's skew from. By node it is taken as 0, since a new or
    /// drained node is an empty domain.
    pub fn least(&self, group: GroupId, min_domains: u32) -> i32 {
        let live = self.domains(group).filter(|(_, has_node)| *has_node).map(|(count, _)| count.matches);
        let (domains, least) = live.fold((0, i32::MAX), |(domains, least), count| (domains + 1, least.min(count)));
        if domains < min_domains.max(1) { 0 } else { least }
    }

    /// The first group that keeps a pod of the class off the node, as kube-scheduler would judge it now.
    pub fn objection(&self, class: ClassId, location: Location) -> Option<GroupId> {
        self.objection_with(
            class,
            location,
            |_, rule| !rule.is_preference(),
            |link, count, max_skew, min_domains| {
                !link.owns || count.matches + i32::from(link.matches) - self.least(link.group, min_domains) <= max_skew
            },
        )
    }

    /// As [`Tally::objection`], for the links that the caller `heeds`, and with its test for spread over domains larger than a node.
    pub fn objection_with(
        &self,
        class: ClassId,
        location: Location,
        heeds: impl Fn(&Link, Rule) -> bool,
        spreads: impl Fn(Link, Count, i32, u32) -> bool,
    ) -> Option<GroupId> {
        let links = &self.topology.links[class];
        let refuses = |link: &&Link| {
            let rule = self.topology.groups[link.group].rule;
            if !heeds(link, rule) {
                return false;
            }
            let Some(domain) = self.domain(link.group, location) else {
                return link.owns && !matches!(rule, Rule::Apart { .. } | Rule::Even { .. });
            };
            let count = self.at(link.group, domain);
            match rule {
                Rule::Apart { .. } => (link.owns && count.matches > 0) || (link.matches && count.owners > 0),
                Rule::Together { weight: 0 } => link.owns && count.matches == 0 && !self.is_first(links),
                Rule::Together { .. } => {
                    link.owns && count.matches == 0 && !(link.matches && self.total(link.group) == 0)
                }
                Rule::Even { .. } => link.owns && count.matches >= self.topology.groups[link.group].range(domain).1,
                Rule::Spread { max_skew, min_domains } => {
                    let max_skew = max_skew.min(i32::MAX as u32 / 2) as i32;
                    match self.is_per_node(link.group) {
                        true => {
                            let most = max_skew + self.topology.groups[link.group].floor;
                            (link.owns || count.new_owners > 0) && count.matches + i32::from(link.matches) > most
                        }
                        false => !spreads(**link, count, max_skew, min_domains),
                    }
                }
            }
        };
        links.iter().find(refuses).map(|link| link.group)
    }

    /// Whether a pod with these links would be the first of a set that keeps together.
    fn is_first(&self, links: &[Link]) -> bool {
        let together =
            |link: &&Link| link.owns && self.topology.groups[link.group].rule == Rule::Together { weight: 0 };
        links.iter().filter(together).all(|link| link.matches && self.totals[link.group] == 0)
    }
}
