//! The ranked list of offerings that a launch accepts.

use std::collections::BTreeSet;

use tenon_model::{Launch, LaunchOption, Money, Name, Resources};

use super::Stage;
use super::changes::Outline;
use crate::problem::{Origin, SiteId, fits};

/// EC2 Fleet is given no more types than this.
const MOST_TYPES: usize = 60;

impl Outline<'_> {
    /// The offers that could stand in for a bin's own, its own first: all up to `ceiling`, and as many beyond as the
    /// pool's `minValues` need.
    pub(super) fn options(&self, bin: usize, stage: &Stage, ceiling: Money) -> Vec<SiteId> {
        let (problem, choice) = (self.problem, self.bins[bin].site);
        let (own, mut options) = (&problem.sites[choice], vec![choice]);
        let Some(pool) = own.pool else { return options };
        let stands_in = problem.stand_in_test(choice, &self.bins[bin].pods);
        let mut types = BTreeSet::new();
        let mut has_choice = problem.leave_choice(pool, options.iter().copied());
        let usage = if has_choice { Vec::new() } else { stage.usage_at(problem, &self.bins, bin) };
        for &offer in problem.pools[pool].offers.iter().filter(|&&offer| offer != choice) {
            let other = &problem.sites[offer];
            if has_choice && (other.price.hourly > ceiling || types.len() == MOST_TYPES) {
                break;
            }
            // Launches that each took a larger type, or one in a new domain, could upset what the others rely on.
            let is_harmless = other.cost >= own.cost
                && fits(&other.usage, &own.usage)
                && problem.footprints[offer] == problem.footprints[choice];
            let is_needed = !has_choice && problem.is_within_limits(&usage, offer, Some(choice));
            if (is_harmless || is_needed) && problem.has_same_labels(choice, offer) && stands_in(offer) {
                options.push(offer);
                types.insert(other.label(tenon_model::keys::INSTANCE_TYPE));
                has_choice = has_choice || problem.leave_choice(pool, options.iter().copied());
            }
        }
        options
    }

    pub(super) fn launch(&self, bin: usize, name: Name, options: &[SiteId]) -> Option<Launch> {
        let problem = self.problem;
        let option = |offer: SiteId| match &problem.sites[offer].origin {
            Origin::Offer(template, _) => Some(LaunchOption {
                instance_type: template.instance_type.name.clone(),
                zone: template.offering.zone.clone(),
                capacity_type: template.offering.capacity_type.clone(),
                price: template.offering.price,
            }),
            Origin::Machine(_) => None,
        };
        let site = &problem.sites[self.bins[bin].site];
        let pods = site.residents.iter().chain(&self.bins[bin].pods);
        Some(Launch {
            name,
            pool: problem.pools[site.pool?].spec.name.clone(),
            labels: site.chosen_labels()?.clone(),
            choice: option(*options.first()?)?,
            alternatives: options[1..].iter().filter_map(|&offer| option(offer)).collect(),
            price_ceiling: options.iter().map(|&offer| problem.sites[offer].price.hourly).max()?,
            requests: pods.map(|&class| &problem.classes[class].pod.shape.requests).sum::<Resources>(),
        })
    }
}
