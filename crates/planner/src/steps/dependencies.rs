//! Which steps must wait for which.

use std::collections::{BTreeMap, BTreeSet};

use super::Stage;
use super::draft::Draft;
use crate::problem::topology::{GroupId, Rule};
use crate::tally::{Count, Location, Tally};

/// How some steps change one group.
#[derive(Default)]
struct Traffic {
    /// Matching pods that enter and leave each domain.
    crossings: BTreeMap<usize, (i32, i32)>,
    /// The domains in which one of its pods is bound.
    destinations: BTreeSet<usize>,
    /// Whether anything but a plain move changes it: a daemon, a pending pod, a node outside its domains.
    is_irregular: bool,
}

/// Successive steps of one group that are legal in any order, once those of the run before are finished.
#[derive(Default)]
struct Run {
    before: Vec<usize>,
    stages: Vec<usize>,
    traffic: Traffic,
    /// The group's count in each domain as the run starts, and whether the domain has a node.
    domains: Vec<(Count, bool)>,
}

impl Draft<'_> {
    /// For each stage, the earlier ones that must be finished first.
    pub(super) fn dependencies(&self) -> Vec<Vec<usize>> {
        let mut tally = self.problem.tally_today(&self.problem.hard);
        let mut after = vec![BTreeSet::new(); self.stages.len()];
        let mut runs: BTreeMap<GroupId, Run> = BTreeMap::new();
        for (at, (stage, groups)) in self.stages.iter().zip(self.traffic(&tally)).enumerate() {
            for (group, traffic) in groups {
                let run = runs.entry(group).or_default();
                run.traffic.add(&traffic);
                if run.stages.is_empty() || !run.is_free_of_order(&tally, group) {
                    let (before, domains) = (std::mem::take(&mut run.stages), tally.domains(group).collect());
                    *run = Run { before, stages: Vec::new(), traffic, domains };
                }
                run.stages.push(at);
                after[at].extend(&run.before);
            }
            self.count_stage(&mut tally, stage);
        }
        self.wait_for_limits(&mut after);
        after.into_iter().map(Vec::from_iter).collect()
    }

    fn location(&self, bin: usize) -> Location {
        Location { host: self.bins[bin].host, bin }
    }

    fn count_stage(&self, tally: &mut Tally, stage: &Stage) {
        stage.launches.iter().for_each(|&bin| tally.count_whole(self.problem, self.location(bin), 1));
        for &(movable, bin) in &stage.moves {
            tally.count_resident(movable.class, self.location(bin), 1);
            if let Some((host, class)) = movable.from.filter(|_| stage.source.is_none()) {
                tally.count_resident(class, self.location(host), -1);
            }
        }
        stage.source.iter().for_each(|&host| tally.count_whole(self.problem, self.location(host), -1));
    }

    /// The traffic of each stage. Groups that no pod's move touches are left out.
    fn traffic(&self, tally: &Tally) -> Vec<BTreeMap<GroupId, Traffic>> {
        let (problem, topology) = (self.problem, &self.problem.hard);
        let mut traffic: Vec<_> = self.stages.iter().map(|stage| self.moves_of(tally, stage)).collect();
        let moving: BTreeSet<GroupId> = traffic.iter().flat_map(BTreeMap::keys).copied().collect();
        let mut nodes = tally.clone();
        for (stage, traffic) in self.stages.iter().zip(&mut traffic) {
            let mut irregular: Vec<GroupId> = Vec::new();
            for (bin, sign) in stage.launches.iter().map(|&bin| (bin, 1)).chain(stage.source.map(|host| (host, -1))) {
                let host = &problem.hosts[self.bins[bin].host];
                nodes.count_node(self.location(bin), sign, |scope| irregular.extend(&topology.scopes[scope].spreads));
                let moves = |class: &usize| host.movables.iter().any(|movable| movable.class == *class);
                let linked = host.residents.iter().filter(|&&class| !topology.links[class].is_empty());
                irregular.extend(
                    linked.filter(|class| !moves(class)).flat_map(|&c| &topology.links[c]).map(|link| link.group),
                );
            }
            for group in irregular.into_iter().filter(|group| moving.contains(group)) {
                traffic.entry(group).or_default().is_irregular = true;
            }
        }
        traffic
    }

    fn moves_of(&self, tally: &Tally, stage: &Stage) -> BTreeMap<GroupId, Traffic> {
        let topology = tally.topology;
        let matters = |group: GroupId| match topology.groups[group].rule {
            Rule::Even { .. } => !tally.is_per_node(group),
            rule if rule.is_preference() => false,
            rule => !tally.is_per_node(group) || matches!(rule, Rule::Together { .. }),
        };
        let mut traffic: BTreeMap<GroupId, Traffic> = BTreeMap::new();
        for &(movable, bin) in &stage.moves {
            for link in topology.links[movable.class].iter().filter(|link| matters(link.group)) {
                let own = traffic.entry(link.group).or_default();
                let from = movable.from.filter(|(_, class)| *class == movable.class);
                let from = from.and_then(|(host, _)| tally.domain(link.group, self.location(host)));
                match (from, tally.domain(link.group, self.location(bin))) {
                    (Some(from), Some(to)) => {
                        own.destinations.insert(to);
                        let crosses = i32::from(from != to && link.matches);
                        own.crossings.entry(to).or_default().0 += crosses;
                        own.crossings.entry(from).or_default().1 += crosses;
                        own.is_irregular |=
                            from != to && !matches!(topology.groups[link.group].rule, Rule::Spread { .. });
                    }
                    _ => own.is_irregular = true,
                }
            }
        }
        traffic
    }

    /// A launch that fits its pool's limits only thanks to earlier drains waits for them, and so do the launches after it.
    fn wait_for_limits(&self, after: &mut [BTreeSet<usize>]) {
        let problem = self.problem;
        let mut usage = problem.usage_today();
        // By pool: the stages that its launches wait for by now, and those that have changed it since.
        let mut finished = vec![BTreeSet::new(); problem.pools.len()];
        let mut earlier = vec![BTreeSet::new(); problem.pools.len()];
        let mut with_min_values = Vec::new();
        for (at, stage) in self.stages.iter().enumerate() {
            for offer in stage.launches.iter().map(|&bin| self.bins[bin].host) {
                let Some(pool) = problem.hosts[offer].pool else { continue };
                let wants_room = problem.pools[pool].has_min_values && !usage[pool].is_empty();
                earlier[pool].remove(&at);
                if !earlier[pool].is_empty() && (wants_room || !problem.is_within_limits(&usage, offer, None)) {
                    finished[pool] = std::mem::take(&mut earlier[pool]);
                    let gone = finished[pool].iter().filter_map(|&other: &usize| self.stages[other].source);
                    gone.filter(|&host| problem.hosts[host].pool == Some(pool))
                        .for_each(|host| problem.charge(&mut usage, host, -1));
                }
                after[at].extend(&finished[pool]);
                // An earlier launch may need the same reservation among its options, to meet `minValues`.
                if problem.hosts[offer].template().is_some_and(|template| template.offering.needs_quota()) {
                    after[at].extend(with_min_values.iter().filter(|&&other| other != at));
                }
                with_min_values.extend(problem.pools[pool].has_min_values.then_some(at));
                earlier[pool].insert(at);
                problem.charge(&mut usage, offer, 1);
            }
            if let Some(pool) = stage.source.and_then(|host| problem.hosts[host].pool) {
                earlier[pool].insert(at);
            }
        }
    }
}

impl Traffic {
    fn add(&mut self, other: &Traffic) {
        for (&domain, (entering, leaving)) in &other.crossings {
            let own = self.crossings.entry(domain).or_default();
            *own = (own.0 + entering, own.1 + leaving);
        }
        self.destinations.extend(&other.destinations);
        self.is_irregular |= other.is_irregular;
    }
}

impl Run {
    /// Whether its traffic is legal in any order.
    fn is_free_of_order(&self, tally: &Tally, group: GroupId) -> bool {
        let (group, traffic) = (&tally.topology.groups[group], &self.traffic);
        match group.rule {
            // Each domain goes straight towards its final count.
            Rule::Even { .. } => traffic.crossings.values().all(|&(entering, leaving)| entering == 0 || leaving == 0),
            _ if traffic.is_irregular || tally.topology.scopes[group.scope].shuns_drained => false,
            Rule::Together { .. } => false,
            Rule::Apart { .. } => true,
            Rule::Spread { max_skew, min_domains } => {
                let crossings = |domain: usize| traffic.crossings.get(&domain).copied().unwrap_or_default();
                let live = self.domains.iter().enumerate().filter(|(_, (_, has_node))| *has_node);
                let lowest = live.clone().map(|(domain, (count, _))| count.matches - crossings(domain).1).min();
                let lowest = lowest.filter(|_| live.count() as u32 >= min_domains).unwrap_or(0);
                let highest = traffic.destinations.iter().map(|&to| self.domains[to].0.matches + crossings(to).0).max();
                highest.is_none_or(|highest| i64::from(highest - lowest) <= i64::from(max_skew))
            }
        }
    }
}
