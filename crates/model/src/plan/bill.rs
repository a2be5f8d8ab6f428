//! What a machine adds to the bill, where that is not its price.

use crate::{Burst, Catalog, Machine, Money, Offering, Prepaid};

impl Catalog {
    /// The part of a machine's `price` that is spent whether or not it runs.
    pub fn paid_part(&self, machine: &Machine, price: Money) -> Money {
        self.paid_for.get(machine.name).map_or(Money::ZERO, |paid| price.min(*paid))
    }

    /// The machine's terms, if it is burstable.
    pub fn burst_of(&self, machine: &Machine) -> Option<Burst> {
        self.offering_of(&machine.labels)?.0.burst
    }

    /// The part of a commitment that the machine leaves to its replacement. A reservation is not free in time for that.
    pub fn commitment_freed_by(&self, machine: &Machine) -> Option<Prepaid> {
        let paid = self.paid_for.get(machine.name)?;
        let (_, offering) = self.offering_of(&machine.labels)?;
        let Prepaid { quota, uses } = offering.prepaid.clone().filter(|_| !offering.needs_quota())?;
        let share = (paid.dollars() / offering.price.hourly.dollars()).min(1.0);
        Some(Prepaid { quota, uses: (uses as f64 * share) as i64 })
    }
}

impl Offering {
    /// Whether it can be launched only while its quota lasts.
    pub fn needs_quota(&self) -> bool {
        self.prepaid.is_some() && &*self.capacity_type == "reserved"
    }
}

impl Machine<'_> {
    /// The millicores that its pods request. A placeholder burns none.
    pub fn busy_millicores(&self) -> i64 {
        self.pods.iter().filter(|pod| !pod.is_placeholder()).map(|pod| pod.shape.requests.cpu).sum()
    }
}
