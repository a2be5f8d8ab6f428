//! How many pods each domain may end with, for the replicas that prefer to be apart.
//!
//! Any counts within these ranges are as even as the preference asks, or no less even than today's. Today's counts are
//! within them, so steps that each take a domain towards its final count may run in any order.

use std::collections::BTreeSet;

use tenon_model::replicas_per_host;

use super::topology::{GroupId, Rule};
use super::{ClassId, Problem};

/// A group's pods in one domain.
#[derive(Clone, Copy, Default)]
struct Domain {
    /// All that are there, but those that leave deleting nodes.
    today: i32,
    /// Those of them that keep the preference, and are on a node that need not be replaced.
    staying: i32,
    /// Whether a pod that needs a new node could find it here.
    is_reachable: bool,
}

/// A group's pods.
#[derive(Clone, Default)]
struct GroupCounts {
    domains: Vec<Domain>,
    replicas: u32,
    /// Pods that need a node now, and those that will since theirs must be replaced.
    homeless: i32,
    displaced: i32,
    unsettled: BTreeSet<ClassId>,
}

impl Problem<'_> {
    /// Sets the ranges of the groups that keep replicas apart, and the floors of the hard spreads by node.
    pub(super) fn set_ranges(&mut self) {
        for (group, mut counts) in self.count_groups().into_iter().enumerate() {
            let Rule::Even { max_skew } = self.hard.groups[group].rule else { continue };
            let scope = &self.hard.scopes[self.hard.groups[group].scope];
            if scope.per_node {
                let most = replicas_per_host(max_skew, counts.replicas).min(i32::MAX as u32);
                self.hard.groups[group].ranges = vec![(0, most as i32)];
                continue;
            }
            let profiles: BTreeSet<_> = counts.unsettled.iter().map(|&class| self.classes[class].profile).collect();
            for profile in profiles {
                for host in self.useful_offers.iter().copied().chain(0..self.machines) {
                    if let Some(domain) = scope.domain_of_host(host).map(|domain| &mut counts.domains[domain]) {
                        domain.is_reachable = domain.is_reachable || self.suits(profile, host);
                    }
                }
            }
            self.hard.groups[group].ranges = counts.ranges(max_skew.min(counts.replicas.max(1)) as i32);
        }
        self.set_floors();
    }

    fn count_groups(&self) -> Vec<GroupCounts> {
        let (topology, mut all) = (&self.hard, vec![GroupCounts::default(); self.hard.groups.len()]);
        let is_even = |group: GroupId| matches!(topology.groups[group].rule, Rule::Even { .. });
        let links = |class: ClassId| topology.links[class].iter().filter(|link| is_even(link.group));
        for (group, counts) in all.iter_mut().enumerate().filter(|(group, _)| is_even(*group)) {
            counts.domains = vec![Domain::default(); topology.scopes[topology.groups[group].scope].domains];
        }
        for (at, host) in self.hosts[..self.machines].iter().enumerate() {
            let leaving = host.movables.iter().filter_map(|movable| movable.from).filter(|_| host.is_deleting());
            let pods = host.residents.iter().map(|&class| (class, 1)).chain(leaving.map(|(_, class)| (class, -1)));
            for (class, sign) in pods {
                for link in links(class) {
                    let (counts, scope) = (&mut all[link.group], &topology.scopes[topology.groups[link.group].scope]);
                    counts.replicas = counts.replicas.saturating_add_signed(sign);
                    let Some(domain) = scope.domain_of_host(at).filter(|_| !scope.per_node) else { continue };
                    counts.domains[domain].today += sign;
                    if link.owns && host.overdue > 0 {
                        counts.displaced += 1;
                        counts.unsettled.insert(class);
                    } else if link.owns {
                        counts.domains[domain].staying += sign;
                    }
                }
            }
        }
        for movable in &self.homeless {
            for link in links(movable.class) {
                let counts = &mut all[link.group];
                counts.replicas += 1;
                counts.homeless += i32::from(link.owns);
                counts.unsettled.extend(link.owns.then_some(movable.class));
            }
        }
        all
    }

    /// Where a drained node is no domain, skew is measured from the emptiest node until a new one comes.
    fn set_floors(&mut self) {
        let shuns = |scope: &usize| self.hard.scopes[*scope].per_node && self.hard.scopes[*scope].shuns_drained;
        let scopes: Vec<usize> = (0..self.hard.scopes.len()).filter(shuns).collect();
        if scopes.is_empty() || !self.request.steering {
            return;
        }
        let tally = self.tally_today(&self.hard);
        let floors = scopes.iter().map(|&scope| &self.hard.scopes[scope]).flat_map(|scope| {
            let nodes = (0..self.machines).filter(|&host| scope.domain_of_host(host).is_some());
            let least = |&group: &GroupId| (group, nodes.clone().map(|host| tally.at(group, host).matches).min());
            scope.spreads.iter().map(least).collect::<Vec<_>>()
        });
        for (group, floor) in floors.collect::<Vec<_>>() {
            self.hard.groups[group].floor = floor.unwrap_or(0);
        }
    }
}

impl GroupCounts {
    fn ranges(&self, max_skew: i32) -> Vec<(i32, i32)> {
        let with_homeless = self.water_level(|domain| domain.today, self.homeless).0;
        let (low, high) = self.water_level(|domain| domain.staying, self.homeless + self.displaced);
        // The counts if every pod that needs a node went to the emptiest domain that it can reach.
        let is_used = |domain: &&Domain| domain.is_reachable || domain.staying > 0;
        let used = || self.domains.iter().filter(is_used);
        let filled = |domain: &Domain, level: i32| domain.staying.max(if domain.is_reachable { level } else { 0 });
        let least = used().map(|domain| filled(domain, low)).min().unwrap_or(0);
        let most = used().map(|domain| filled(domain, high)).max().unwrap_or(0);
        let window = if most - least <= max_skew {
            let bottom = (least - (max_skew - (most - least)) / 2).max(0);
            (bottom, bottom + max_skew)
        } else {
            let (total, count) =
                (used().map(|it| it.staying).sum::<i32>() + self.homeless + self.displaced, used().count());
            (total / count as i32, (total as usize).div_ceil(count) as i32)
        };
        let range = |domain: &Domain| match domain.is_reachable {
            true => {
                let expected = if self.homeless > 0 { with_homeless } else { 0 };
                (domain.today.max(expected).min(window.0), domain.today.max(window.1).max(high))
            }
            // An empty domain takes a pod only from one that has more than it needs.
            false if domain.staying == 0 => (0, domain.today.max(window.1)),
            false => (domain.staying.min(window.0), domain.today.max(window.1)),
        };
        self.domains.iter().map(range).collect()
    }

    /// The level, rounded down and up, to which so many more pods would raise the emptiest reachable domains.
    fn water_level(&self, count: impl Fn(&Domain) -> i32, mut pods: i32) -> (i32, i32) {
        let mut counts: Vec<i32> = self.domains.iter().filter(|domain| domain.is_reachable).map(count).collect();
        counts.sort_unstable();
        let mut level = (0, 0);
        for (width, (&count, next)) in (1..).zip(counts.iter().zip(counts.iter().skip(1).map(Some).chain([None]))) {
            pods += count;
            level = (pods / width, (pods + width - 1) / width);
            if next.is_none_or(|&next| level.1 <= next) {
                break;
            }
        }
        level
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(today: &[i32], homeless: i32, max_skew: i32) -> Vec<(i32, i32)> {
        let domain = |&today: &i32| Domain { today, staying: today, is_reachable: homeless > 0 };
        GroupCounts { domains: today.iter().map(domain).collect(), homeless, ..GroupCounts::default() }.ranges(max_skew)
    }

    #[test]
    fn new_pods_must_even_the_domains_out() {
        assert_eq!(ranges(&[0, 0, 0], 4, 1), [(1, 2); 3]);
        assert_eq!(ranges(&[5, 0, 0], 2, 1), [(2, 5), (1, 3), (1, 3)]);
    }

    #[test]
    fn running_pods_may_only_become_more_even_than_an_unmet_spread() {
        assert_eq!(ranges(&[4, 2, 2], 0, 1), [(2, 4), (2, 3), (2, 3)]);
        assert_eq!(ranges(&[2, 1, 1], 0, 1), [(1, 2); 3]);
    }
}
