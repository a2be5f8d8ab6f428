//! The ranked list of offerings that a launch accepts.

use std::collections::BTreeSet;

use tenon_model::{Launch, LaunchOption, Money, Name, Resources};

use super::Stage;
use super::draft::Draft;
use crate::problem::{HostId, fits};

/// A launch lists no more types than this. More would hardly raise its chance of finding capacity.
pub const MOST_TYPES: usize = 60;

impl Draft<'_> {
    /// The offers that could stand in for a bin's own, its own first: all that cost at most `leeway` more, and as many
    /// beyond as the pool's `minValues` need.
    pub(super) fn options(&self, bin: usize, stage: &Stage, leeway: Option<f64>) -> Vec<HostId> {
        let (problem, choice) = (self.problem, self.bins[bin].host);
        let (own, mut options) = (&problem.hosts[choice], vec![choice]);
        let Some(pool) = own.pool else { return options };
        let stands_in = problem.stand_in_test(choice, &self.bins[bin].pods);
        let cost = |offer: HostId| problem.cost_with(offer, &self.bins[bin].pods);
        let ceiling = leeway.map_or(Money::ZERO, |leeway| cost(choice) + own.price.hourly.times(leeway));
        let mut types = BTreeSet::new();
        let mut has_choice = problem.leave_choice(pool, options.iter().copied());
        let usage = if has_choice { Vec::new() } else { stage.usage_at(problem, &self.bins, bin) };
        for &offer in problem.pools[pool].offers.iter().filter(|&&offer| offer != choice) {
            let other = &problem.hosts[offer];
            if has_choice && (other.cost > ceiling || types.len() == MOST_TYPES) {
                break;
            }
            // The provider would undo the evening out of zones. Spot needs the choice more.
            let keeps_zone = own.is_spot() || problem.zones[offer] == problem.zones[choice];
            let is_harmless =
                keeps_zone && self.is_harmless_instead(offer, choice) && (!has_choice || cost(offer) <= ceiling);
            let is_needed = !has_choice
                && problem.is_within_limits(&usage, offer, Some(choice))
                && !self.is_repeated(offer, choice);
            if (is_harmless || is_needed) && problem.has_same_labels(choice, offer) && stands_in(offer) {
                options.push(offer);
                types.insert(other.label(tenon_model::keys::INSTANCE_TYPE));
                has_choice = has_choice || problem.leave_choice(pool, options.iter().copied());
            }
        }
        options
    }

    /// An offering under a commitment is two offers, of which a list needs one: the choice, or else the one at full price.
    fn is_repeated(&self, offer: HostId, choice: HostId) -> bool {
        let [other, own] = [offer, choice].map(|host| self.problem.hosts[host].template().map(|it| it.offering));
        other.zip(own).is_some_and(|(other, own)| {
            std::ptr::eq(other, own) || (self.problem.hosts[offer].draw.is_some() && !other.needs_quota())
        })
    }

    /// Launches that each took a larger type, or one in a new domain, could upset what the others rely on.
    pub(super) fn is_harmless_instead(&self, offer: HostId, choice: HostId) -> bool {
        let (problem, other, own) = (self.problem, &self.problem.hosts[offer], &self.problem.hosts[choice]);
        other.cost >= own.cost
            && fits(&other.usage, &own.usage)
            && other.draws_within(own)
            && !problem.differ_by_a_guess(offer, choice)
            && problem.footprints[offer] == problem.footprints[choice]
    }

    pub(super) fn launch(&self, bin: usize, name: Name, options: &[HostId]) -> Option<Launch> {
        let problem = self.problem;
        let option = |offer: HostId| {
            problem.hosts[offer].template().map(|template| LaunchOption {
                instance_type: template.instance_type.name.clone(),
                zone: template.offering.zone.clone(),
                capacity_type: template.offering.capacity_type.clone(),
                price: template.offering.price,
                prepaid: problem.quota_of(offer),
            })
        };
        let host = &problem.hosts[self.bins[bin].host];
        let mut requests: Resources = host.residents.iter().map(|&it| &problem.classes[it].pod.shape.requests).sum();
        for alike in self.bins[bin].pods.chunk_by(|a, b| a == b) {
            let pod = problem.classes[alike[0]].pod;
            let each =
                if pod.node.is_some() { problem.cluster.replacement_requests(pod) } else { pod.shape.requests.clone() };
            alike.iter().for_each(|_| requests += &each);
        }
        let pool = problem.pools[host.pool?].spec;
        let choice = option(*options.first()?)?;
        let mut alternatives: Vec<LaunchOption> =
            options[1..].iter().filter_map(|&offer| option(offer)).filter(|other| *other != choice).collect();
        alternatives.dedup();
        Some(Launch {
            name,
            pool: pool.name.clone(),
            labels: host.chosen_labels()?.clone(),
            choice,
            alternatives,
            price_ceiling: options.iter().map(|&offer| problem.hosts[offer].price.hourly).max()?,
            requests,
            relaxed_min_values: pool.min_values_missed(options.iter().map(|&offer| problem.hosts[offer].labels())),
        })
    }
}
