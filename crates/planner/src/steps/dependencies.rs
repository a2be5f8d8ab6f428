//! Which steps must wait for which.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::Outline;
use crate::problem::topology::{GroupId, Rule};
use crate::tally::{Spot, Tally};

/// How the steps change one group.
#[derive(Default)]
struct Traffic {
    /// The steps that touch it, in order.
    stages: Vec<usize>,
    /// Matching pods that enter and leave each domain.
    crossings: BTreeMap<usize, (i32, i32)>,
    /// The domains in which one of its pods is bound.
    destinations: BTreeSet<usize>,
    /// Whether anything but a plain move changes it: a daemon, a pending pod, a node outside its domains.
    is_irregular: bool,
}

impl Outline<'_> {
    /// For each stage, the earlier ones that must be finished first.
    pub(super) fn dependencies(&self) -> Vec<Vec<usize>> {
        let tally = self.problem.tally_today(&self.problem.hard);
        let mut after = vec![BTreeSet::new(); self.stages.len()];
        for (group, mut traffic) in self.traffic(&tally) {
            traffic.stages.sort_unstable();
            traffic.stages.dedup();
            if !is_free_of_order(&tally, group, &traffic) {
                traffic.stages.windows(2).for_each(|pair| after[pair[1]].extend([pair[0]]));
            }
        }
        self.wait_for_limits(&mut after);
        after.into_iter().map(Vec::from_iter).collect()
    }

    fn traffic(&self, tally: &Tally) -> BTreeMap<GroupId, Traffic> {
        let (problem, topology) = (self.problem, &self.problem.hard);
        let matters =
            |group: GroupId| !tally.is_per_node(group) || matches!(topology.groups[group].rule, Rule::Together { .. });
        let spot = |bin: usize| Spot { site: self.bins[bin].site, bin };
        let mut traffic: BTreeMap<GroupId, Traffic> = BTreeMap::new();
        for (at, stage) in self.stages.iter().enumerate() {
            for &(mover, bin) in &stage.moves {
                for link in topology.links[mover.class].iter().filter(|link| matters(link.group)) {
                    let own = traffic.entry(link.group).or_default();
                    own.stages.push(at);
                    let from = mover.from.filter(|(_, class)| *class == mover.class);
                    let from = from.and_then(|(site, _)| tally.domain(link.group, spot(site)));
                    match (from, tally.domain(link.group, spot(bin))) {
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
        }

        let mut nodes = tally.clone();
        for (at, stage) in self.stages.iter().enumerate() {
            let mut irregular: Vec<GroupId> = Vec::new();
            for (bin, sign) in stage.launches.iter().map(|&bin| (bin, 1)).chain(stage.source.map(|site| (site, -1))) {
                let site = &problem.sites[self.bins[bin].site];
                nodes.count_node(spot(bin), sign, |scope| irregular.extend(&topology.scopes[scope].spreads));
                let moves = |class: &usize| site.movers.iter().any(|mover| mover.class == *class);
                let linked = site.residents.iter().filter(|&&class| !topology.links[class].is_empty());
                irregular.extend(
                    linked.filter(|class| !moves(class)).flat_map(|&c| &topology.links[c]).map(|link| link.group),
                );
            }
            for group in irregular {
                if let Some(own) = traffic.get_mut(&group) {
                    own.is_irregular = true;
                    own.stages.push(at);
                }
            }
        }
        traffic
    }

    /// A launch that fits its pool's limits only thanks to earlier drains waits for them.
    fn wait_for_limits(&self, after: &mut [BTreeSet<usize>]) {
        let problem = self.problem;
        let mut usage = problem.usage_today();
        let mut earlier = vec![Vec::new(); problem.pools.len()];
        for (at, stage) in self.stages.iter().enumerate() {
            for offer in stage.launches.iter().map(|&bin| self.bins[bin].site) {
                let Some(pool) = problem.sites[offer].pool else { continue };
                let wants_room = problem.pools[pool].wants_choice && !usage[pool].is_empty();
                if wants_room || !problem.is_within_limits(&usage, offer, None) {
                    after[at].extend(earlier[pool].drain(..).filter(|&other| other != at));
                }
                earlier[pool].push(at);
                problem.charge(&mut usage, offer, 1);
            }
            stage.source.and_then(|site| problem.sites[site].pool).iter().for_each(|&pool| earlier[pool].push(at));
        }
    }
}

/// Whether the group's moves are legal in any order.
fn is_free_of_order(tally: &Tally, group: GroupId, traffic: &Traffic) -> bool {
    match tally.topology.groups[group].rule {
        _ if traffic.is_irregular || tally.topology.scopes[tally.topology.groups[group].scope].shuns_drained => false,
        Rule::Together { .. } => false,
        Rule::Apart { .. } => true,
        Rule::Spread { max_skew, min_domains } => {
            let crossings = |domain: usize| traffic.crossings.get(&domain).copied().unwrap_or_default();
            let live = tally.domains(group).enumerate().filter(|(_, (_, has_node))| *has_node);
            let lowest = live.clone().map(|(domain, (count, _))| count.matches - crossings(domain).1).min();
            let lowest = lowest.filter(|_| live.count() as u32 >= min_domains).unwrap_or(0);
            let highest =
                traffic.destinations.iter().map(|&domain| tally.at(group, domain).matches + crossings(domain).0).max();
            highest.is_none_or(|highest| i64::from(highest - lowest) <= i64::from(max_skew))
        }
    }
}
