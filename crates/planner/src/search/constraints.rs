//! The rules between pods, as conditions on the end state from which the steps can find a legal order.
//!
//! For spread: no domain that gains a pod ends more than `maxSkew` above the emptiest. Then, whichever replica is
//! evicted next, the emptiest domain that still has a slot open accepts its replacement.

use super::Status;
use super::state::State;
use super::task::Task;
use crate::problem::ClassId;
use crate::problem::topology::{GroupId, Link, Rule, Topology};
use crate::tally::{Count, Spot};

/// Follows which groups an edit may have broken.
pub struct Watch {
    /// Domains that break the group on their own.
    faults: Vec<i32>,
    /// Waiting pods that the group counts.
    waiting: Vec<i32>,
    suspects: Vec<GroupId>,
    is_suspect: Vec<bool>,
    /// Groups that may not count on waiting pods to even them out later.
    pub strict: Vec<bool>,
}

impl Watch {
    pub fn new(groups: usize) -> Self {
        let (zeros, no) = (vec![0; groups], vec![false; groups]);
        Self { faults: zeros.clone(), waiting: zeros, suspects: Vec::new(), is_suspect: no.clone(), strict: no }
    }

    pub fn count_waiting(&mut self, links: &[Link], sign: i32) {
        links.iter().filter(|link| link.matches).for_each(|link| self.waiting[link.group] += sign);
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
        let (spot, links) = (self.spot(bin), &self.problem.hard.links[class]);
        self.work += 1 + 3 * links.len() as u64;
        let spreads = |link: Link, count: Count, max_skew: i32, min_domains: u32| {
            (!link.owns && count.new_owners == 0) || self.can_even_out(link, count.matches, max_skew, min_domains)
        };
        if self.tally.objection_with(class, spot, spreads).is_some() || links.iter().any(|link| self.strays(link, spot))
        {
            return false;
        }
        let pool = self.problem.sites[spot.site].pool.map(|pool| &self.problem.pools[pool]);
        match pool.filter(|pool| pool.wants_choice && self.bins[bin].status == Status::Launched) {
            Some(pool) => {
                self.work += (self.bins[bin].pods.len() + pool.offers.len() / 4) as u64;
                self.problem.has_choice(&self.usage, spot.site, &[&self.bins[bin].pods[..], &[class]].concat())
            }
            None => true,
        }
    }

    /// The groups whose condition does not hold.
    pub fn broken_groups(&mut self) -> Vec<GroupId> {
        let mut suspects = std::mem::take(&mut self.watch.suspects);
        self.work += 2 * suspects.len() as u64;
        suspects.retain(|&group| {
            let is_broken = self.watch.faults[group] > 0 || self.is_skewed(group);
            self.watch.is_suspect[group] = is_broken;
            is_broken
        });
        self.watch.suspects.clone_from(&suspects);
        suspects
    }

    /// Whether a pod that affinity concerns would be in the wrong place on this node.
    fn strays(&self, link: &Link, spot: Spot) -> bool {
        let group = link.group;
        if !matches!(self.problem.hard.groups[group].rule, Rule::Together { .. }) {
            return false;
        }
        let domain = self.tally.domain(group, spot);
        // Pods that keep together move one at a time, so the first must stay with the others.
        let is_first = link.owns && self.task.settled[group] && self.tally.total(group) == 0;
        let is_anchored = domain.is_some_and(|domain| self.task.anchors.contains(&(group, domain)));
        // The last pods that could keep others company must go where those are.
        let is_needed = link.matches && self.watch.faults[group] >= self.watch.waiting[group];
        let is_missed =
            domain.map(|domain| self.tally.at(group, domain)).is_some_and(|c| c.owners > 0 && c.matches == 0);
        (is_first && !is_anchored) || (is_needed && !is_missed)
    }

    /// Whether the pods that still wait can lift the other domains far enough, once this one has gained a pod.
    fn can_even_out(&self, link: Link, here: i32, max_skew: i32, min_domains: u32) -> bool {
        let (group, joins) = (link.group, i32::from(link.matches));
        let domains = self.live_domains(group);
        if (domains.clone().count() as u32) < min_domains {
            return here + joins <= max_skew;
        }
        let is_strict = self.watch.strict[group];
        let gaining = domains.clone().filter(|count| count.new_owners > 0 && !is_strict).map(|count| count.matches);
        let floor = gaining.fold(here + joins, i32::max) - max_skew;
        let lacking: i32 = domains.map(|count| (floor - count.matches).max(0)).sum();
        let lacking = lacking - i32::from(here < floor) * joins;
        lacking <= if is_strict { 0 } else { self.watch.waiting[group] - joins }
    }

    fn is_skewed(&self, group: GroupId) -> bool {
        let Rule::Spread { max_skew, min_domains } = self.problem.hard.groups[group].rule else { return false };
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
