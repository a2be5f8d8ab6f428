//! NodeOverlays.

use std::collections::BTreeMap;

use crate::{Condition, Money, Name, Requirement, Uid};

/// $100,000 an hour keeps the cost of a large fleet within [`Money`].
const MAX_PRICE: Money = Money(100_000_000_000_000);

/// A NodeOverlay: another price, or further resources, for the offerings that it matches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: Uid,
    /// `metadata.generation`.
    pub generation: i64,
    /// What a node's labels must satisfy. The pool's name and labels count.
    pub requirements: Vec<Requirement>,
    /// What it does to the price.
    pub price: Option<PriceChange>,
    /// The extended resources that it sets. A zero takes one away.
    pub capacity: BTreeMap<Name, i64>,
    /// The heaviest overlay that sets something wins.
    pub weight: u32,
    /// What is wrong with its spec. Such an overlay has no effect.
    pub defect: Option<Name>,
    /// `status.conditions`, by type.
    pub conditions: BTreeMap<Name, Condition>,
    /// The generation that they are about.
    pub observed_generation: i64,
}

impl Overlay {
    /// Whether the two versions have the same effect.
    pub fn same_terms(&self, other: &Overlay) -> bool {
        (&self.requirements, self.price, &self.capacity, self.weight, &self.defect)
            == (&other.requirements, other.price, &other.capacity, other.weight, &other.defect)
    }
}

/// `price` or `priceAdjustment`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PriceChange {
    /// This price instead.
    To(Money),
    /// So much more, or less.
    By(Money),
    /// So many times the price.
    Times(f64),
}

impl PriceChange {
    /// The changed price, which is never negative.
    pub fn of(self, price: Money) -> Money {
        let changed = match self {
            Self::To(price) => price,
            Self::By(amount) => price + amount,
            Self::Times(factor) => price.times(factor),
        };
        changed.clamp(Money::ZERO, MAX_PRICE)
    }
}
