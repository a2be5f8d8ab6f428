//! The rules for voluntary spot launches that concern a change, or the fleet, as a whole.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Money, Resources, swap_margin};

use super::Stage;
use super::accounts::Account;
use super::draft::Draft;
use super::replay::Obstacle;
use crate::problem::spot::SpotShares;
use crate::problem::{Host, HostId};

/// A swap leaves the provider this many offerings to choose from.
const SWAP_OPTIONS: usize = 3;
/// A swap that saves this share needs no such choice.
const LARGE_SAVING: f64 = 0.4;
/// Types of one size differ by less than this in what they have, so only more counts as shrinking.
const SAME_SIZE: f64 = 0.03;

/// A rule that a change breaks.
#[derive(Clone, Copy, Debug)]
pub enum SpotRule {
    Gate,
    Margin,
    Options,
    Diversity,
}

impl SpotRule {
    pub fn message(self) -> &'static str {
        match self {
            Self::Gate => "the feature gate SpotToSpotConsolidation is false",
            Self::Margin => "a swap for as much other spot capacity would not repay its cost before prices move",
            Self::Options => "swapping it would save less than 40%, and fewer than 3 spot offerings would pay",
            Self::Diversity => "its replacement would put over a quarter of the pool's spot capacity in one offering",
        }
    }
}

impl<'p> Draft<'p> {
    /// Spreads the spot launches over offerings, and returns the drains that must not be made. None is a retirement.
    pub fn apply_spot_rules(&mut self) -> BTreeMap<HostId, Obstacle> {
        let mut forbidden = if self.problem.request.spot_rules { self.diversify() } else { BTreeMap::new() };
        self.charge_surcharges();
        let (changes, accounts) = self.accounts();
        let mut members: Vec<Vec<&Stage>> = vec![Vec::new(); accounts.len()];
        let drains = self.stages.iter().zip(changes).filter(|(stage, _)| stage.source.is_some());
        drains.for_each(|(stage, change)| members[change].push(stage));
        for (stages, account) in members.iter().zip(&accounts) {
            if let Some(rule) = self.broken_rule(stages, account) {
                forbidden.extend(stages.iter().filter_map(|stage| Some((stage.source?, Obstacle::Spot(rule)))));
            }
        }
        forbidden.retain(|&host, _| self.problem.hosts[host].overdue == 0);
        forbidden
    }

    fn broken_rule(&self, stages: &[&Stage], account: &Account) -> Option<SpotRule> {
        let hosts = &self.problem.hosts;
        let removed: Vec<&Host> = stages.iter().filter_map(|stage| stage.source).map(|host| &hosts[host]).collect();
        let launches = || stages.iter().flat_map(|stage| stage.launches.iter().map(move |&bin| (bin, *stage)));
        let launched: Vec<&Host> = launches().map(|(bin, _)| &hosts[self.bins[bin].host]).collect();
        let is_spot_to_spot = removed.iter().all(|host| host.is_spot() && !host.is_recalled)
            && launched.iter().any(|host| host.is_spot());
        if !is_spot_to_spot {
            return None;
        }
        if !self.problem.request.spot_to_spot {
            return Some(SpotRule::Gate);
        }
        if !self.problem.request.spot_rules {
            return None;
        }
        let size = |hosts: &[&Host]| hosts.iter().map(|host| host.allocatable()).sum::<Resources>();
        let (before, after) = (size(&removed), size(&launched));
        let shrinks = |name| (after.get(name) as f64) < before.get(name) as f64 * (1.0 - SAME_SIZE);
        let cost = |hosts: &[&Host]| hosts.iter().map(|host| host.cost).sum::<Money>().dollars();
        let saving = 1.0 - cost(&launched) / cost(&removed).max(1e-9);
        if shrinks("cpu") || shrinks("memory") {
            return None;
        }
        if saving < swap_margin(account.change.one_off, removed.iter().map(|host| host.price.hourly).sum()) {
            return Some(SpotRule::Margin);
        }
        let has_options = |(bin, stage)| self.options(bin, stage, Some(account.leeway())).len() >= SWAP_OPTIONS;
        (saving < LARGE_SAVING && !launches().all(has_options)).then_some(SpotRule::Options)
    }

    /// Gives each voluntary launch that would crowd its offering the cheapest one that it would not.
    fn diversify(&mut self) -> BTreeMap<HostId, Obstacle> {
        let (problem, hosts) = (self.problem, &self.problem.hosts);
        let drained: BTreeSet<HostId> = self.drained().collect();
        let kept = (0..problem.machines).filter(|host| !drained.contains(host) && !hosts[*host].is_deleting());
        let launched = self.stages.iter().flat_map(|stage| &stage.launches).map(|&bin| self.bins[bin].host);
        let mut shares =
            SpotShares::new(kept.chain(launched).map(|host| &hosts[host]), hosts[problem.machines..].iter());
        let mut forbidden = BTreeMap::new();
        let voluntary = self.stages.iter().rev().filter_map(|stage| Some((stage.source?, &stage.launches)));
        for (source, bin) in voluntary.flat_map(|(source, bins)| bins.iter().map(move |&bin| (source, bin))) {
            let choice = self.bins[bin].host;
            shares.count(&hosts[choice], -1);
            if let Some(pool) = hosts[choice].pool.filter(|_| shares.is_crowded(&hosts[choice])) {
                let stands_in = problem.stand_in_test(choice, &self.bins[bin].pods);
                let suits = |&offer: &HostId| {
                    self.is_harmless_instead(offer, choice)
                        && problem.has_same_labels(choice, offer)
                        && stands_in(offer)
                        && hosts[offer].is_spot()
                        && !shares.is_crowded(&hosts[offer])
                };
                match problem.pools[pool].offers.iter().copied().find(suits) {
                    Some(offer) => self.bins[bin].host = offer,
                    None if hosts[source].overdue > 0 => {}
                    None => {
                        forbidden.insert(source, Obstacle::Spot(SpotRule::Diversity));
                        continue;
                    }
                }
            }
            shares.count(&hosts[self.bins[bin].host], 1);
        }
        forbidden
    }
}
