//! The rules between pods, as conditions on the end state from which the steps can find a legal order.
//!
//! For spread: no domain that gains a pod ends more than `maxSkew` above the emptiest. Then, whichever replica is
//! evicted next, the emptiest domain that still has a slot open accepts its replacement.

use super::Status;
use super::state::State;
use super::task::Task;
use crate::problem::ClassId;
use crate::problem::topology::{GroupId, Link, Rule, Topology};
use crate::tally::{Count, Location};

/// What a placement may do that the search first tries to do without.
#[derive(Clone, Copy, Default)]
pub struct Relaxations {
    /// Gather a workload on one node or in one zone, at its price.
    pub gathers: bool,
    /// Put a pod where those that must share its host have no room.
    pub splits_groups: bool,
    /// Take pods that must share a zone to another.
    pub changes_zone: bool,
}

impl Relaxations {
    pub const FULL: Relaxations = Relaxations { gathers: true, splits_groups: true, changes_zone: true };
}

/// Follows which groups an edit may have broken.
pub struct Violations {
    /// Domains that break the group on their own.
    faults: Vec<i32>,
    /// Waiting pods that the group counts.
    waiting: Vec<i32>,
    suspects: Vec<GroupId>,
    is_suspect: Vec<bool>,
    /// Groups that may not count on waiting pods to even them out later.
    pub strict: Vec<bool>,
}

impl Violations {
    pub fn new(groups: usize) -> Self {
        let (zeros, no) = (vec![0; groups], vec![false; groups]);
        Self { faults: zeros.clone(), waiting: zeros, suspects: Vec::new(), is_suspect: no.clone(), strict: no }
    }

    /// A pod that has given up a preference for evenness owes its group nothing.
    pub fn count_waiting(&mut self, topology: &Topology, class: ClassId, sign: i32) {
        let counts = |link: &&Link| {
            link.matches && (link.owns || !matches!(topology.groups[link.group].rule, Rule::Even { .. }))
        };
        topology.links[class].iter().filter(counts).for_each(|link| self.waiting[link.group] += sign);
    }

    /// The waiting pods that the group counts.
    pub fn waiting(&self, group: GroupId) -> i32 {
        self.waiting[group]
    }

    /// Takes note of a changed count.
    pub fn note(&mut self, task: &Task, group: GroupId, domain: usize, before: Count, after: Count) {
        let topology = &task.problem.hard;
        let is_fault = |count: Count| match topology.groups[group].rule {
            Rule::Apart { .. } => {
                let only_itself = (count.matches, count.owners, count.both) == (1, 1, 1);
                count.newcomers > 0 && count.matches > 0 && count.owners > 0 && !only_itself
            }
            // A pod that stays must not lose its company either: it would fail at its next restart.
            Rule::Together { .. } => {
                count.owners > 0
                    && count.matches == 0
                    && (count.new_owners > 0 || task.anchors.contains(&(group, domain)))
            }
            Rule::Spread { max_skew, .. } => {
                let per_node = topology.scopes[topology.groups[group].scope].per_node;
                per_node && count.new_owners > 0 && i64::from(count.matches) > i64::from(max_skew)
            }
            Rule::Even { .. } => {
                let conceded = count.newcomers - count.new_owners;
                count.new_owners > 0 && count.matches - conceded > topology.groups[group].range(domain).1
            }
        };
        self.faults[group] += i32::from(is_fault(after)) - i32::from(is_fault(before));
        self.suspect(group);
    }

    /// Takes note of a domain that came or went.
    pub fn suspect_scope(&mut self, topology: &Topology, scope: usize) {
        topology.scopes[scope].spreads.iter().for_each(|&group| self.suspect(group));
    }

    fn suspect(&mut self, group: GroupId) {
        if !std::mem::replace(&mut self.is_suspect[group], true) {
            self.suspects.push(group);
        }
    }
}

impl State<'_> {
    /// Whether the rules between pods, and the pool's `minValues`, let a waiting pod onto the bin.
    pub fn admits(&mut self, bin: usize, class: ClassId) -> bool {
        let (location, links) = (self.location(bin), &self.problem.hard.links[class]);
        self.work += 1 + 3 * links.len() as u64;
        let spreads = |link: Link, count: Count, max_skew: i32, min_domains: u32| {
            (!link.owns && count.new_owners == 0) || self.can_even_out(link, count.matches, max_skew, min_domains)
        };
        // The company that a pod has today may be waiting too.
        let heeds =
            |link: &Link, rule: Rule| !(matches!(rule, Rule::Together { .. }) && self.expects_company(link, location));
        if self.tally.objection_with(class, location, heeds, spreads).is_some()
            || links.iter().any(|link| self.is_misplaced(class, link, location))
            || (!self.relaxations.gathers && self.gathering.would_gather(class, location))
        {
            return false;
        }
        let pool = self.problem.hosts[location.host].pool.map(|pool| &self.problem.pools[pool]);
        match pool.filter(|pool| pool.has_min_values && self.bins[bin].status == Status::Launched) {
            Some(pool) => {
                self.work += (self.bins[bin].pods.len() + pool.offers.len() / 4) as u64;
                self.problem.has_choice(&self.usage, location.host, &[&self.bins[bin].pods[..], &[class]].concat())
            }
            None => true,
        }
    }

    /// The groups whose condition does not hold.
    pub fn broken_groups(&mut self) -> Vec<GroupId> {
        let mut suspects = std::mem::take(&mut self.violations.suspects);
        self.work += 2 * suspects.len() as u64;
        let mut broken = Vec::new();
        suspects.retain(|&group| {
            let has_faults = self.violations.faults[group] > 0;
            let is_broken = (has_faults && !self.stands_on_floor(group)) || self.is_skewed(group);
            broken.extend(is_broken.then_some(group));
            // Any launch can take a group's floor away.
            self.violations.is_suspect[group] = is_broken || has_faults;
            is_broken || has_faults
        });
        self.violations.suspects = suspects;
        broken
    }

    fn is_misplaced(&self, class: ClassId, link: &Link, location: Location) -> bool {
        let group = &self.problem.hard.groups[link.group];
        let domain = || self.tally.domain(link.group, location);
        match group.rule {
            Rule::Together { .. } => self.strays(link, location) || self.strands_followers(class, link, location),
            Rule::Even { .. } if link.owns && !self.tally.is_per_node(link.group) => {
                let is_lacking = domain().is_some_and(|at| self.tally.at(link.group, at).matches < group.range(at).0);
                !is_lacking && self.shortfall(link.group) >= 0
            }
            Rule::Spread { max_skew, .. } if group.floor > 0 => {
                let is_above = domain().is_some_and(|at| self.tally.at(link.group, at).matches >= max_skew as i32);
                is_above && link.owns && !self.stands_on_floor(link.group)
            }
            _ => false,
        }
    }

    /// How many more pods a group that prefers evenness lacks in its domains than it has waiting.
    fn shortfall(&self, group: GroupId) -> i32 {
        let domains = self.tally.domains(group).zip(&self.problem.hard.groups[group].ranges);
        let lacking: i32 = domains.map(|((count, _), (least, _))| (least - count.matches).max(0)).sum();
        lacking - self.violations.waiting[group] - self.task.unplaced_owners[group]
    }

    /// Whether a spread by node may measure its skew from its floor: no empty node joins it, and enough nodes stay.
    fn stands_on_floor(&self, group: GroupId) -> bool {
        let (scope, own) = (self.problem.hard.scope_of(group), &self.problem.hard.groups[group]);
        let (Rule::Spread { min_domains, .. }, 1..) = (own.rule, own.floor) else { return false };
        let nodes = (0..self.bins.len()).filter(|&bin| self.is_open(bin));
        let mut nodes = nodes.filter(|&bin| scope.domain_of_host(self.bins[bin].host).is_some());
        nodes.clone().count() >= min_domains as usize && nodes.all(|bin| bin < self.problem.machines)
    }

    /// Whether the pod is in a zone where its affinity is met today, and enough of its company wait to meet it again.
    fn expects_company(&self, link: &Link, location: Location) -> bool {
        let domain = self.tally.domain(link.group, location).filter(|_| !self.tally.is_per_node(link.group));
        domain.is_some_and(|domain| self.task.anchors.contains(&(link.group, domain)))
            && self.violations.waiting[link.group] > self.violations.faults[link.group]
    }

    /// Whether a pod that affinity concerns would be in the wrong place on this node.
    fn strays(&self, link: &Link, location: Location) -> bool {
        let group = link.group;
        let domain = self.tally.domain(group, location);
        // Pods that keep together move one at a time, so the first must stay with the others.
        let is_first = link.owns && self.task.settled[group] && self.tally.total(group) == 0;
        let is_anchored = domain.is_some_and(|domain| self.task.anchors.contains(&(group, domain)));
        // The last pods that could keep others company must go where those are.
        let is_needed = link.matches && self.violations.faults[group] >= self.violations.waiting[group];
        let is_missed =
            domain.map(|domain| self.tally.at(group, domain)).is_some_and(|c| c.owners > 0 && c.matches == 0);
        let is_away =
            !(self.relaxations.changes_zone && self.task.may_change_zone) && self.task.has_home[group] && !is_anchored;
        (is_first && !is_anchored) || (is_needed && !is_missed) || is_away
    }

    /// Whether the pods that still wait can lift the other domains far enough, once this one has gained a pod.
    fn can_even_out(&self, link: Link, here: i32, max_skew: i32, min_domains: u32) -> bool {
        let (group, joins) = (link.group, i32::from(link.matches));
        let domains = self.live_domains(group);
        if (domains.clone().count() as u32) < min_domains {
            return here + joins <= max_skew;
        }
        let is_strict = self.violations.strict[group];
        let gaining = domains.clone().filter(|count| count.new_owners > 0 && !is_strict).map(|count| count.matches);
        let floor = gaining.fold(here + joins, i32::max) - max_skew;
        let lacking: i32 = domains.map(|count| (floor - count.matches).max(0)).sum();
        let lacking = lacking - i32::from(here < floor) * joins;
        lacking <= if is_strict { 0 } else { self.violations.waiting[group] - joins }
    }

    fn is_skewed(&self, group: GroupId) -> bool {
        let (max_skew, min_domains) = match self.problem.hard.groups[group].rule {
            Rule::Spread { max_skew, min_domains } => (max_skew, min_domains),
            Rule::Even { .. } => return self.shortfall(group) > 0,
            _ => return false,
        };
        let domains = self.live_domains(group);
        let Some(top) = domains.clone().filter(|count| count.new_owners > 0).map(|count| count.matches).max() else {
            return false;
        };
        let least = domains.clone().map(|count| count.matches).min().filter(|_| domains.count() as u32 >= min_domains);
        i64::from(top - least.unwrap_or(0)) > i64::from(max_skew)
    }

    /// A drained node's domain stays live: it counts until the node is gone, and a zone should not be given up.
    fn live_domains(&self, group: GroupId) -> impl Iterator<Item = Count> + Clone {
        let wanted = &self.task.wanted_domains[group];
        let is_live = move |&(at, (_, has_node)): &(usize, (Count, bool))| has_node || wanted.get(at) == Some(&true);
        self.tally.domains(group).enumerate().filter(is_live).map(|(_, (count, _))| count)
    }
}
