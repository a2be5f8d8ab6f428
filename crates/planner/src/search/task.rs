//! What one search is to achieve, and the tables that all its states share.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::company::{self, Domains};
use crate::problem::topology::{GroupId, Rule};
use crate::problem::{ClassId, Host, HostId, Problem, fits};
use crate::tally::{Location, Tally};

/// A search's goal.
pub struct Task<'p> {
    pub problem: &'p Problem<'p>,
    /// Pods to place whatever is drained, by class.
    pub homeless: Vec<u32>,
    /// Whether those pods may stay without a place, as a last resort.
    pub may_fail: bool,
    /// Whether each machine may be drained.
    pub may_drain: Vec<bool>,
    /// The machines that take no pods, so that they can go once their work has ended.
    pub is_closed: Vec<bool>,
    /// Whether a drain makes room under its pool's limits.
    pub frees_limits: bool,

    /// Whether pods that must share a zone may be taken to another.
    pub may_change_zone: bool,
    /// How bad it is to leave a pod of each class pending. It rises steeply with priority.
    pub urgency: Vec<i64>,
    /// Each profile's requests as floats, one after another.
    pub sizes: Vec<f64>,
    /// Pods of each profile that the search might place.
    pub supply: Vec<f64>,
    /// The useful offers that suit each profile: heaviest pool first, then cheapest.
    pub offers: Vec<Vec<HostId>>,
    /// The machines that each class may be drained from.
    pub sources: Vec<Vec<HostId>>,
    /// The classes in each group.
    pub members: Vec<Vec<ClassId>>,
    /// For the spread groups of pending pods, the domains that count even without a node, since one could be launched.
    pub wanted_domains: Vec<Vec<bool>>,
    /// The groups and domains in which a pod's affinity is met today.
    pub anchors: FxHashSet<(GroupId, usize)>,
    /// The affinity groups that have several pods today, none of which can therefore be the first elsewhere.
    pub settled: Vec<bool>,
    /// The affinity groups, over more than a node, whose pods all have their company today and need not leave it.
    pub has_home: Vec<bool>,
    pub domains: Domains,
    /// For the groups that prefer evenness, their homeless pods that it does not place.
    pub unplaced_owners: Vec<i32>,
    /// The counters and pool usage of the cluster as it is, without the pods that leave deleting nodes.
    pub tally: Tally<'p>,
    pub usage: Vec<Vec<i64>>,
}

impl<'p> Task<'p> {
    /// Finds room for as many homeless pods as can be, and drains nothing.
    pub fn provisioning(problem: &'p Problem<'p>) -> Self {
        let mut has_room = vec![None; problem.profiles.len()];
        let mut homeless = vec![0; problem.classes.len()];
        for movable in &problem.homeless {
            let profile = problem.classes[movable.class].profile;
            let hosts = || problem.useful_offers.iter().copied().chain(0..problem.machines);
            let is_hopeful = *has_room[profile].get_or_insert_with(|| hosts().any(|host| problem.suits(profile, host)));
            homeless[movable.class] += u32::from(is_hopeful);
        }
        Self::new(problem, homeless, true, vec![false; problem.machines])
    }

    /// Places exactly `homeless`, and drains what pays.
    pub fn consolidation(problem: &'p Problem<'p>, homeless: Vec<u32>) -> Self {
        Self::draining(problem, homeless, |host| host.retirement.is_some() || host.hurdle < host.cost)
    }

    /// Places exactly `homeless`, and may drain these machines unless a rule holds them.
    pub fn draining(problem: &'p Problem<'p>, homeless: Vec<u32>, is_meant: impl Fn(&Host) -> bool) -> Self {
        let may_drain = problem.hosts[..problem.machines].iter().map(|host| host.hold.is_none() && is_meant(host));
        Self::new(problem, homeless, false, may_drain.collect())
    }

    fn new(problem: &'p Problem<'p>, homeless: Vec<u32>, may_fail: bool, may_drain: Vec<bool>) -> Self {
        let groups = problem.hard.groups.len();
        let mut task = Self {
            problem,
            // Pending pods get their nodes first, before any drain has made room.
            frees_limits: homeless.iter().all(|&count| count == 0),
            homeless,
            may_fail,
            may_change_zone: true,
            may_drain,
            is_closed: vec![false; problem.machines],
            urgency: urgency(problem),
            sizes: problem.profiles.iter().flat_map(|profile| &profile.request).map(|&size| size as f64).collect(),
            supply: vec![0.0; problem.profiles.len()],
            offers: vec![Vec::new(); problem.profiles.len()],
            sources: vec![Vec::new(); problem.classes.len()],
            members: vec![Vec::new(); groups],
            wanted_domains: vec![Vec::new(); groups],
            anchors: FxHashSet::default(),
            settled: vec![false; groups],
            has_home: vec![false; groups],
            domains: Domains::default(),
            unplaced_owners: vec![0; groups],
            tally: problem.tally_today(&problem.hard),
            usage: problem.usage_today(),
        };
        task.index_pods();
        task.find_anchors();
        for (class, (host, resident)) in
            problem.homeless.iter().filter_map(|movable| Some((movable.class, movable.from?)))
        {
            if task.homeless[class] > 0 {
                task.tally.count_resident(resident, Location { host, bin: host }, -1);
            }
        }
        task.find_wanted_domains();
        task.domains = company::domains(&task);
        task.release_groups();
        let mut placed = task.homeless.clone();
        for movable in &problem.homeless {
            match placed[movable.class].checked_sub(1) {
                Some(left) => placed[movable.class] = left,
                None => problem.hard.links[movable.class]
                    .iter()
                    .for_each(|it| task.unplaced_owners[it.group] += i32::from(it.owns)),
            }
        }
        task
    }

    fn index_pods(&mut self) {
        let problem = self.problem;
        for (class, &count) in self.homeless.iter().enumerate() {
            self.supply[problem.classes[class].profile] += f64::from(count);
            problem.hard.links[class].iter().for_each(|link| self.members[link.group].push(class));
        }
        for host in (0..problem.machines).filter(|&host| self.may_drain[host]) {
            for movable in &problem.hosts[host].movables {
                self.supply[problem.classes[movable.class].profile] += 1.0;
                if self.sources[movable.class].last() != Some(&host) {
                    self.sources[movable.class].push(host);
                }
            }
        }
        let mut ranked = problem.useful_offers.clone();
        ranked.sort_by_key(|&offer| std::cmp::Reverse(problem.weight_of(offer)));
        let pinned = problem.hosts[..problem.machines].iter().filter(|host| host.is_pinned);
        let tried = pinned.flat_map(|host| &host.movables).map(|movable| movable.class);
        let indifferent = problem.classes.iter().filter_map(|class| class.indifferent);
        let tried: BTreeSet<_> = tried.chain(indifferent).map(|class| problem.classes[class].profile).collect();
        for profile in
            (0..problem.profiles.len()).filter(|profile| self.supply[*profile] > 0.0 || tried.contains(profile))
        {
            self.offers[profile] = ranked.iter().copied().filter(|&offer| problem.suits(profile, offer)).collect();
        }
    }

    fn find_anchors(&mut self) {
        let problem = self.problem;
        for (host, machine) in problem.hosts[..problem.machines].iter().enumerate() {
            let owned = machine.residents.iter().flat_map(|&class| &problem.hard.links[class]).filter(|link| link.owns);
            for link in owned.filter(|link| matches!(problem.hard.groups[link.group].rule, Rule::Together { .. })) {
                let Some(domain) = self.tally.domain(link.group, Location { host, bin: host }) else { continue };
                if self.tally.at(link.group, domain).matches > 0 {
                    self.anchors.insert((link.group, domain));
                    let is_required = !problem.hard.groups[link.group].rule.is_preference();
                    self.settled[link.group] = is_required && self.tally.total(link.group) > 1;
                    self.has_home[link.group] = !self.tally.is_per_node(link.group);
                }
            }
        }
    }

    /// Frees of their domain the affinity groups that cannot stay there.
    fn release_groups(&mut self) {
        let (problem, topology) = (self.problem, &self.problem.hard);
        let anchors: FxHashSet<(GroupId, usize)> = self.anchors.clone();
        for (host, machine) in problem.hosts[..problem.machines].iter().enumerate() {
            let must_go = machine.overdue > 0 || machine.is_deleting();
            for (movable, link) in
                machine.movables.iter().flat_map(|it| topology.affinities(it.class).map(move |l| (it, l)))
            {
                let Some(domain) = self.tally.domain(link.group, Location { host, bin: host }) else { continue };
                let reach = self.domains.get(&(movable.class, topology.groups[link.group].scope));
                let is_expelled = must_go && reach.is_none_or(|reach| !reach.contains(domain));
                self.has_home[link.group] &= !is_expelled && anchors.contains(&(link.group, domain));
                // They leave together, so the first of them may be the first anywhere.
                self.settled[link.group] &= !(is_expelled && problem.holds_whole_group(host, link.group));
            }
        }
        for link in problem.homeless.iter().filter(|it| it.from.is_none()).flat_map(|it| topology.affinities(it.class))
        {
            self.has_home[link.group] = false;
        }
    }

    fn find_wanted_domains(&mut self) {
        let problem = self.problem;
        for class in (0..problem.classes.len()).filter(|&class| self.homeless[class] > 0) {
            for link in problem.hard.links[class].iter().filter(|link| link.owns) {
                let group = &problem.hard.groups[link.group];
                let scope = &problem.hard.scopes[group.scope];
                if scope.per_node || !matches!(group.rule, Rule::Spread { .. }) {
                    continue;
                }
                let wanted = &mut self.wanted_domains[link.group];
                wanted.resize(scope.domains, false);
                let offers = self.offers[problem.classes[class].profile].iter();
                let affordable = offers.filter(|&&offer| problem.is_within_limits(&self.usage, offer, None));
                affordable.filter_map(|&offer| scope.domain_of_host(offer)).for_each(|domain| wanted[domain] = true);
            }
        }
    }

    /// Whether each pod of the machine suits some offer or other machine, other pods aside.
    pub fn could_empty(&self, host: HostId) -> bool {
        let problem = self.problem;
        problem.hosts[host].movables.iter().all(|movable| {
            let profile = problem.classes[movable.class].profile;
            let has_room =
                |other: HostId| other != host && fits(&problem.profiles[profile].request, &problem.hosts[other].room);
            let machines =
                problem.reaches[problem.profiles[profile].reach].ones().take_while(|&at| at < problem.machines);
            !self.offers[profile].is_empty() || machines.into_iter().any(has_room)
        })
    }
}

fn urgency(problem: &Problem) -> Vec<i64> {
    let priorities: BTreeSet<i32> = problem.homeless.iter().map(|movable| movable.pod.shape.priority).collect();
    let rank = |priority: i32| priorities.range(..priority).take(5).count();
    problem.classes.iter().map(|class| 1 << (8 * rank(class.pod.shape.priority))).collect()
}
