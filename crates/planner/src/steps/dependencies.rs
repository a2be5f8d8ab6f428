//! Which steps must wait for which.

use std::collections::{BTreeMap, BTreeSet};

use super::Stage;
use super::changes::Outline;
use crate::problem::topology::{GroupId, Rule};
use crate::tally::{Count, Spot, Tally};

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

impl Outline<'_> {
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

    fn spot(&self, bin: usize) -> Spot {
        Spot { site: self.bins[bin].site, bin }
    }

    fn count_stage(&self, tally: &mut Tally, stage: &Stage) {
        stage.launches.iter().for_each(|&bin| tally.count_whole(self.problem, self.spot(bin), 1));
        for &(mover, bin) in &stage.moves {
            tally.count_resident(mover.class, self.spot(bin), 1);
            if let Some((site, class)) = mover.from.filter(|_| stage.source.is_none()) {
                tally.count_resident(class, self.spot(site), -1);
            }
        }
        stage.source.iter().for_each(|&site| tally.count_whole(self.problem, self.spot(site), -1));
    }

    /// By stage. Groups that no pod's move touches are left out.
    fn traffic(&self, tally: &Tally) -> Vec<BTreeMap<GroupId, Traffic>> {
        let (problem, topology) = (self.problem, &self.problem.hard);
        let mut traffic: Vec<_> = self.stages.iter().map(|stage| self.moves_of(tally, stage)).collect();
        let moving: BTreeSet<GroupId> = traffic.iter().flat_map(BTreeMap::keys).copied().collect();
        let mut nodes = tally.clone();
        for (stage, traffic) in self.stages.iter().zip(&mut traffic) {
            let mut irregular: Vec<GroupId> = Vec::new();
            for (bin, sign) in stage.launches.iter().map(|&bin| (bin, 1)).chain(stage.source.map(|site| (site, -1))) {
                let site = &problem.sites[self.bins[bin].site];
                nodes.count_node(self.spot(bin), sign, |scope| irregular.extend(&topology.scopes[scope].spreads));
                let moves = |class: &usize| site.movers.iter().any(|mover| mover.class == *class);
                let linked = site.residents.iter().filter(|&&class| !topology.links[class].is_empty());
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
        for &(mover, bin) in &stage.moves {
            for link in topology.links[mover.class].iter().filter(|link| matters(link.group)) {
                let own = traffic.entry(link.group).or_default();
                let from = mover.from.filter(|(_, class)| *class == mover.class);
                let from = from.and_then(|(site, _)| tally.domain(link.group, self.spot(site)));
                match (from, tally.domain(link.group, self.spot(bin))) {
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
        let mut choosy = Vec::new();
        for (at, stage) in self.stages.iter().enumerate() {
            for offer in stage.launches.iter().map(|&bin| self.bins[bin].site) {
                let Some(pool) = problem.sites[offer].pool else { continue };
                let wants_room = problem.pools[pool].wants_choice && !usage[pool].is_empty();
                earlier[pool].remove(&at);
                if !earlier[pool].is_empty() && (wants_room || !problem.is_within_limits(&usage, offer, None)) {
                    finished[pool] = std::mem::take(&mut earlier[pool]);
                    let gone = finished[pool].iter().filter_map(|&other: &usize| self.stages[other].source);
                    gone.filter(|&site| problem.sites[site].pool == Some(pool))
                        .for_each(|site| problem.charge(&mut usage, site, -1));
                }
                after[at].extend(&finished[pool]);
                // An earlier launch may need the same reservation among its options, to meet `minValues`.
                if problem.sites[offer].template().is_some_and(|template| template.offering.needs_quota()) {
                    after[at].extend(choosy.iter().filter(|&&other| other != at));
                }
                choosy.extend(problem.pools[pool].wants_choice.then_some(at));
                earlier[pool].insert(at);
                problem.charge(&mut usage, offer, 1);
            }
            if let Some(pool) = stage.source.and_then(|site| problem.sites[site].pool) {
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
