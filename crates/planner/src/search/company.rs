//! Places the pods that must share a host or zone as a group.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::state::State;
use super::task::Task;
use crate::problem::topology::{GroupId, Link};
use crate::problem::{ClassId, fits};
use crate::tally::Location;

/// By class and scope, the domains in which its pods could run together with all that need their company.
pub type Domains = FxHashMap<(ClassId, usize), FixedBitSet>;

/// A host's group is followed through so many links of affinity.
const LONGEST_CHAIN: usize = 32;

/// The domains of the classes that the task may place, and that have affinity over more than a node.
pub fn domains(task: &Task) -> Domains {
    let (problem, topology) = (task.problem, &task.problem.hard);
    let is_mobile = |class: &ClassId| task.homeless[*class] > 0 || !task.sources[*class].is_empty();
    let (mut domains, mut ties) = (Domains::default(), Vec::new());
    for class in (0..problem.classes.len()).filter(is_mobile) {
        for link in topology.affinities(class).filter(|link| !topology.scope_of(link.group).per_node) {
            let (profile, at) = (problem.classes[class].profile, topology.groups[link.group].scope);
            domains.entry((class, at)).or_insert_with(|| {
                let machines = (0..problem.machines).filter(|&host| problem.suits(profile, host));
                let hosts = machines.chain(task.offers[profile].iter().copied());
                let mut domains = FixedBitSet::with_capacity(topology.scopes[at].domains);
                domains.extend(hosts.filter_map(|host| topology.scopes[at].domain_of_host(host)));
                domains
            });
            let members = task.members[link.group].iter().copied();
            let has = |member: ClassId, part: fn(&Link) -> bool| topology.link(member, link.group).is_some_and(part);
            if link.matches && members.clone().all(|other| other == class || !has(other, |link| link.matches)) {
                let followers = members.filter(|other| is_mobile(other) && has(*other, |link| link.owns));
                ties.extend(followers.map(|follower| (class, follower, at)).filter(|_| task.homeless[class] == 1));
            }
        }
    }
    // The only pod that others can join must be where each of them can go.
    let mut has_narrowed = true;
    while std::mem::take(&mut has_narrowed) {
        for &(leader, follower, scope) in &ties {
            let both = &domains[&(leader, scope)] & &domains[&(follower, scope)];
            if !both.is_clear() && both.count_ones(..) < domains[&(leader, scope)].count_ones(..) {
                domains.insert((leader, scope), both);
                has_narrowed = true;
            }
        }
    }
    domains
}

impl State<'_> {
    /// Places a pod that the bin admits, with its share of the waiting pods that must be on one host with such a pod.
    /// If they have no room there, and groups may not be split, it places nothing and returns false.
    pub fn place_with_company(&mut self, bin: usize, class: ClassId) -> bool {
        let mark = self.mark();
        let is_whole = self.place_and_invite(bin, class, LONGEST_CHAIN) || self.relaxations.splits_groups;
        if !is_whole {
            self.undo_to(mark);
        }
        is_whole
    }

    /// Whether a pod on this node would leave others, which need its kind, no domain that they can reach.
    pub fn strands_followers(&self, class: ClassId, link: &Link, location: Location) -> bool {
        let (topology, group) = (&self.problem.hard, link.group);
        let Some(domain) =
            self.tally.domain(group, location).filter(|_| link.matches && !self.tally.is_per_node(group))
        else {
            return false;
        };
        let is_stranded = |follower: &ClassId| {
            let reach = self.task.domains.get(&(*follower, topology.groups[group].scope));
            reach.is_some_and(|reach| {
                !reach.is_clear() && reach.ones().all(|at| at != domain && self.tally.at(group, at).matches == 0)
            })
        };
        // Of pods that keep together, only the first opens a domain.
        let openers = if link.owns { 0 } else { self.violations.waiting(group) - 1 };
        let followers = self.followers(group).filter(|follower| *follower != class || self.waiting.of_class(class) > 1);
        (!link.owns || self.tally.total(group) == 0) && followers.filter(is_stranded).count() as i32 > openers
    }

    fn place_and_invite(&mut self, bin: usize, class: ClassId, depth: usize) -> bool {
        self.place(bin, class);
        let topology = &self.problem.hard;
        let by_host = topology.affinities(class).filter(|link| link.matches && topology.scope_of(link.group).per_node);
        let mut is_whole = true;
        for link in by_host.filter(|_| depth > 0) {
            let followers: Vec<ClassId> = self.followers(link.group).collect();
            let is_first = self.tally.total(link.group) == 1;
            let leaders = if link.owns { 1 } else { 1 + self.violations.waiting(link.group).unsigned_abs() };
            for follower in followers.into_iter().filter(|_| !link.owns || is_first) {
                let profile = self.problem.classes[follower].profile;
                let left_to_others = self.waiting.of_class(follower) * (leaders - 1) / leaders;
                while self.waiting.of_class(follower) > left_to_others && self.admits(bin, follower) {
                    let host = self.bins[bin].host;
                    if !(self.problem.reaches(profile, host)
                        && fits(self.problem.request_of(follower), &self.free[bin]))
                    {
                        is_whole = false;
                        break;
                    }
                    is_whole &= self.place_and_invite(bin, follower, depth - 1);
                }
            }
        }
        is_whole
    }

    /// The waiting classes that need a pod of the group beside them.
    fn followers(&self, group: GroupId) -> impl Iterator<Item = ClassId> {
        let follows = move |class: &ClassId| {
            self.waiting.of_class(*class) > 0 && self.problem.hard.link(*class, group).is_some_and(|link| link.owns)
        };
        self.task.members[group].iter().copied().filter(follows)
    }
}
