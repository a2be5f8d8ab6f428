//! What the recent past says of offerings.

use std::collections::BTreeMap;

use crate::{InstanceType, Labels, Money, Name, Offering, keys};

/// The capacity type that the provider may take back.
pub const SPOT: &str = "spot";

/// Names an offering: one of the provider's capacity pools.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OfferingId {
    /// The instance type.
    pub instance_type: Name,
    /// The zone.
    pub zone: Name,
    /// The capacity type.
    pub capacity_type: Name,
}

impl OfferingId {
    /// The ID of an offering in a catalog.
    pub fn new(kind: &InstanceType, offering: &Offering) -> Self {
        let (zone, capacity_type) = (offering.zone.clone(), offering.capacity_type.clone());
        Self { instance_type: kind.name.clone(), zone, capacity_type }
    }

    /// The offering of a node with these labels.
    pub fn of(labels: &Labels) -> Option<Self> {
        let label = |key| labels.well_known(key).cloned();
        let (instance_type, zone) = (label(keys::INSTANCE_TYPE)?, label(keys::ZONE)?);
        Some(Self { instance_type, zone, capacity_type: label(keys::CAPACITY_TYPE)? })
    }
}

/// How to value an offering other than at its price.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outlook {
    /// Its price, averaged over the last hours.
    pub usual_price: Option<Money>,
    /// A launch is taken to cost at least this: what the provider chose when it passed this offering over.
    pub least_price: Money,
    /// Expected interruptions for each node-hour.
    pub hazard: f64,
    /// Whether to launch none of it.
    pub is_shunned: bool,
}

/// The offerings of which something is known.
pub type Outlooks = BTreeMap<OfferingId, Outlook>;

impl Outlook {
    /// What a running node is taken to cost. A passing rise is no reason to leave.
    pub fn running_price(&self, price: Money) -> Money {
        price.min(self.usual_price.unwrap_or(price))
    }

    /// What a launch is taken to cost. A passing dip is no reason to come.
    pub fn launch_price(&self, price: Money) -> Money {
        price.max(self.usual_price.unwrap_or(price)).max(self.least_price)
    }
}
