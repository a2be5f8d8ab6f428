//! Hosts that cost less than their price, being paid for already, or more, for the CPU credits that they burn.

use tenon_model::{Money, Name, NodeTemplate, Prepaid};

use super::{ClassId, Host, HostId, Origin, Problem};

/// A prepaid launch counts at this share of its price, so that no more of a quota is used than the pods need.
const PREPAID_SHARE: f64 = 0.01;

/// A part of a reservation or commitment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Draw {
    /// Position in [`Problem::quotas`].
    pub quota: usize,
    pub uses: i64,
}

impl<'a> Problem<'a> {
    pub(super) fn draw(&self, prepaid: &Prepaid) -> Option<Draw> {
        let quota = self.quotas.binary_search_by(|(name, _)| (*name).cmp(&prepaid.quota)).ok()?;
        Some(Draw { quota, uses: prepaid.uses })
    }

    /// What is left of each quota once these machines are gone.
    pub fn quotas_without(&self, machines: impl Iterator<Item = HostId>) -> Vec<i64> {
        let mut left: Vec<i64> = self.quotas.iter().map(|(_, left)| *left).collect();
        machines
            .filter_map(|host| self.hosts[host].freed_commitment)
            .for_each(|Draw { quota, uses }| left[quota] += uses);
        left
    }

    /// The offer of the same offering that no quota pays for, if there can be one.
    pub fn at_full_price(&self, offer: HostId) -> Option<HostId> {
        let offering = |host: HostId| self.hosts[host].template().map(|template| std::ptr::from_ref(template.offering));
        self.pools[self.hosts[offer].pool?].offers.iter().copied().find(|&other| {
            self.hosts[other].draw.is_none() && offering(other) == offering(offer) && self.has_same_labels(offer, other)
        })
    }

    /// The name of the quota that pays for an offer.
    pub fn quota_of(&self, offer: HostId) -> Option<Name> {
        self.hosts[offer].draw.map(|draw| self.quotas[draw.quota].0.clone())
    }

    /// What these pods would add to the host's cost.
    pub fn surcharge(&self, host: HostId, pods: &[ClassId]) -> Money {
        match self.hosts[host].burst {
            Some(_) => self.hosts[host].surcharge(pods.iter().map(|&class| self.request_of(class)[0]).sum()),
            None => Money::ZERO,
        }
    }

    /// What the host costs with these pods on it.
    pub fn cost_with(&self, host: HostId, pods: &[ClassId]) -> Money {
        self.hosts[host].cost + self.surcharge(host, pods)
    }
}

impl<'a> Host<'a> {
    /// What it adds to the bill with its residents.
    pub fn billed(&self) -> Money {
        self.price.hourly - self.paid + self.burst.map_or(Money::ZERO, |(burst, busy)| burst.surcharge(busy))
    }

    /// What so many more millicores add to that.
    pub fn surcharge(&self, millicores: i64) -> Money {
        self.burst.map_or(Money::ZERO, |(burst, busy)| burst.surcharge(busy + millicores) - burst.surcharge(busy))
    }

    /// How much of its room for CPU its price includes.
    pub fn millicores_included(&self) -> i64 {
        self.burst.map_or(self.room[0], |(burst, busy)| (burst.baseline - busy).clamp(0, self.room[0]))
    }

    /// Makes an offer one that its quota pays for.
    pub(super) fn prepay(&mut self, draw: Draw) {
        (self.draw, self.paid) = (Some(draw), self.price.hourly);
        self.cost -= self.paid.times(1.0 - PREPAID_SHARE);
    }

    /// Whether it takes no other quota than `other` does, and no more of it.
    pub fn draws_within(&self, other: &Host) -> bool {
        match (self.draw, other.draw) {
            (Some(own), Some(other)) => own.quota == other.quota && own.uses <= other.uses,
            (own, other) => own == other,
        }
    }

    pub fn template(&self) -> Option<&NodeTemplate<'a>> {
        match &self.origin {
            Origin::Machine(_) => None,
            Origin::Offer(template, _) => Some(template),
        }
    }
}
