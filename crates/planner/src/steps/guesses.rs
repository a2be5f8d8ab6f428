//! No voluntary change rests on a guessed price. Less of one family is cheaper whatever that costs, and so is nothing.

use std::collections::BTreeMap;

use tenon_model::Resources;

use super::draft::Draft;
use super::replay::Obstacle;
use crate::problem::{Family, Host, HostId};

impl Draft<'_> {
    /// The drains whose change might save nothing at the true prices.
    pub fn guesswork(&self) -> Vec<(HostId, Obstacle)> {
        let (problem, hosts) = (self.problem, &self.problem.hosts);
        if !problem.has_guesses {
            return Vec::new();
        }
        let (changes, accounts) = self.accounts();
        let mut members: Vec<(Vec<HostId>, Vec<&Host>)> = vec![Default::default(); accounts.len()];
        for (stage, change) in self.stages.iter().zip(changes).filter(|(stage, _)| !self.retires(stage)) {
            let Some(source) = stage.source else { continue };
            members[change].0.push(source);
            members[change].1.extend(stage.launches.iter().map(|&bin| &hosts[self.bins[bin].host]));
        }
        let mut doubtful = Vec::new();
        for (sources, launched) in members {
            if !only_shrinks(sources.iter().map(|&host| &hosts[host]), &launched) {
                let launches_guess = launched.iter().any(|host| host.price.estimated);
                doubtful.extend(sources.into_iter().filter(|&host| launches_guess || hosts[host].price.estimated));
            }
        }
        doubtful.into_iter().map(|host| (host, Obstacle::Guess)).collect()
    }
}

/// Whether no family grows, and the fleet has fewer CPUs.
fn only_shrinks<'a>(removed: impl Iterator<Item = &'a Host<'a>>, launched: &[&Host]) -> bool {
    let mut freed: BTreeMap<Family, Resources> = BTreeMap::new();
    removed.for_each(|host| *freed.entry(host.family()).or_default() += host.capacity());
    launched.iter().for_each(|host| *freed.entry(host.family()).or_default() -= host.capacity());
    launched.is_empty() || (freed.values().all(|left| left.cpu >= 0) && freed.values().any(|left| left.cpu > 0))
}
