//! What allows a launch: the limits and `minValues` of its pool, and the quota that it draws on.

use super::topology::{Link, Rule};
use super::{ClassId, HostId, Problem, fits};

impl Problem<'_> {
    /// What each pool's machines count against its limits. A last row holds how far each quota is overdrawn.
    pub fn usage_today(&self) -> Vec<Vec<i64>> {
        let mut usage: Vec<Vec<i64>> = self.pools.iter().map(|pool| vec![0; pool.limits.len()]).collect();
        usage.push(self.quotas_without(self.overdue()).into_iter().map(|left| -left).collect());
        (0..self.machines)
            .filter(|&host| !self.hosts[host].is_deleting())
            .for_each(|host| self.charge(&mut usage, host, 1));
        usage
    }

    /// Adds a node to its pool's usage (`sign` 1) or takes it off (-1).
    pub fn charge(&self, usage: &mut [Vec<i64>], host: HostId, sign: i64) {
        if let Some(pool) = self.hosts[host].pool {
            usage[pool].iter_mut().zip(&self.hosts[host].usage).for_each(|(sum, amount)| *sum += sign * amount);
        }
        if let Some(draw) = self.hosts[host].draw {
            usage[self.pools.len()][draw.quota] += sign * draw.uses;
        }
    }

    /// Whether the offer's pool stays within its limits if the offer is launched, perhaps `instead_of` another node.
    pub fn is_within_limits(&self, usage: &[Vec<i64>], offer: HostId, instead_of: Option<HostId>) -> bool {
        let Some(pool) = self.hosts[offer].pool else { return true };
        if let Some(draw) = self.hosts[offer].draw {
            let freed = instead_of.and_then(|host| self.hosts[host].draw).filter(|freed| freed.quota == draw.quota);
            if usage[self.pools.len()][draw.quota] + draw.uses > freed.map_or(0, |freed| freed.uses) {
                return false;
            }
        }
        let freed = instead_of.map(|host| &self.hosts[host]).filter(|host| host.pool == Some(pool));
        self.pools[pool].limits.iter().enumerate().all(|(at, &(_, limit))| {
            usage[pool][at] + self.hosts[offer].usage[at] - freed.map_or(0, |host| host.usage[at]) <= limit
        })
    }

    /// A test of whether an offer has room for these pods and is within their reach.
    pub fn holding_test(&self, pods: &[ClassId]) -> impl Fn(HostId) -> bool + Clone + use<'_> {
        let mut load = vec![0; self.dimensions.count()];
        pods.iter().for_each(|&class| load.iter_mut().zip(self.request_of(class)).for_each(|(sum, size)| *sum += size));
        let mut reaches: Vec<usize> =
            pods.iter().map(|&class| self.profiles[self.classes[class].profile].reach).collect();
        reaches.sort_unstable();
        reaches.dedup();
        move |offer| {
            fits(&load, &self.hosts[offer].room) && reaches.iter().all(|&reach| self.reaches[reach].contains(offer))
        }
    }

    /// A test of whether another offer could take the place of `offer` with these pods on it.
    pub fn stand_in_test(&self, offer: HostId, pods: &[ClassId]) -> impl Fn(HostId) -> bool + Clone + use<'_> {
        let holds = self.holding_test(pods);
        // A pod that has given up its preference for evenness is still counted, but may be anywhere.
        let binds = |link: &Link| link.owns || !matches!(self.hard.groups[link.group].rule, Rule::Even { .. });
        let links = pods.iter().flat_map(|&class| &self.hard.links[class]).filter(|link| binds(link));
        let mut scopes: Vec<usize> = links.map(|link| self.hard.groups[link.group].scope).collect();
        scopes.sort_unstable();
        scopes.dedup();
        let is_alike = move |other: HostId| {
            let daemons =
                |host: HostId| self.hosts[host].residents.iter().filter(|&&it| !self.hard.links[it].is_empty());
            let mut scopes = scopes.iter().map(|&scope| &self.hard.scopes[scope]).peekable();
            scopes.peek().is_none()
                || (scopes.all(|it| it.domain_of_host(other) == it.domain_of_host(offer))
                    && daemons(other).eq(daemons(offer)))
        };
        // The choice that `minValues` demands comes before the price of spread.
        let has_min_values = self.hosts[offer].pool.is_some_and(|pool| self.pools[pool].has_min_values);
        let is_spread = !has_min_values && pods.iter().any(|&class| self.is_spread_over_zones(class));
        move |other| {
            (self.footprints[other] == self.footprints[offer] || is_alike(other))
                && (!is_spread || self.zones[other] == self.zones[offer])
                && holds(other)
        }
    }

    /// Whether these offers of a pool leave the choice that its `minValues` ask for.
    pub fn leave_choice(&self, pool: usize, offers: impl Iterator<Item = HostId> + Clone) -> bool {
        self.pools[pool].spec.unmet_min_values(offers.map(|offer| self.hosts[offer].labels())).is_none()
    }

    /// Whether a launch of `offer`, already counted in `usage`, would meet its pool's `minValues` with these pods.
    /// Where those may be relaxed, they are for a pod that could not meet them even alone.
    pub fn has_choice(&self, usage: &[Vec<i64>], offer: HostId, pods: &[ClassId]) -> bool {
        let falls_short_alone = |alike: &[ClassId]| !self.meets_min_values(usage, offer, &alike[..1]);
        self.meets_min_values(usage, offer, pods)
            || (self.request.scheduling.relaxes_min_values && pods.chunk_by(|a, b| a == b).any(falls_short_alone))
    }

    fn meets_min_values(&self, usage: &[Vec<i64>], offer: HostId, pods: &[ClassId]) -> bool {
        let Some(pool) = self.hosts[offer].pool else { return true };
        let stands_in = self.stand_in_test(offer, pods);
        let possible = |&other: &HostId| {
            stands_in(other) && self.has_same_labels(offer, other) && self.is_within_limits(usage, other, Some(offer))
        };
        self.leave_choice(pool, self.pools[pool].offers.iter().rev().copied().filter(possible))
    }

    /// Whether two offers give their pool's open labels the same values.
    pub fn has_same_labels(&self, offer: HostId, other: HostId) -> bool {
        self.hosts[offer].chosen_labels() == self.hosts[other].chosen_labels()
    }
}
