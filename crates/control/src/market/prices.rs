//! The usual price of each spot offering, which is what plans go by.

use std::collections::BTreeMap;

use tenon_model::{Catalog, InstanceType, Money, OfferingId, SPOT, SPOT_DRIFT, SignedDuration, Timestamp, Types};

/// The time over which prices are averaged.
const MEMORY: SignedDuration = SignedDuration::from_hours(12);

/// The price history of each offering whose price has changed.
#[derive(Debug, Default)]
pub(crate) struct Prices(BTreeMap<OfferingId, Course>);

#[derive(Debug)]
struct Course {
    price: Money,
    /// When it became that, and the usual price then.
    since: (Timestamp, Money),
    /// The usual price when a move last called for a plan.
    planned_for: Money,
}

impl Course {
    fn usual(&self, now: Timestamp) -> Money {
        self.price + (self.since.1 - self.price).times(decay(self.since.0, now, MEMORY))
    }
}

impl Prices {
    /// Takes in a new catalog. Returns whether it differs from the old one in nothing but spot prices.
    pub fn observe(&mut self, old: &Catalog, new: &Catalog, now: Timestamp) -> bool {
        let mut is_alike = self.observe_types(&old.types, &new.types, now) && old.by_class.len() == new.by_class.len();
        for (class, types) in &new.by_class {
            is_alike &= old.by_class.get(class).is_some_and(|known| self.observe_types(known, types, now));
        }
        is_alike
    }

    fn observe_types(&mut self, old: &Types, new: &Types, now: Timestamp) -> bool {
        let mut is_alike = old.len() == new.len();
        for kind in new.values() {
            let mut expected = old.get(&kind.name).map(|kind| InstanceType::clone(kind)).unwrap_or_default();
            for known in expected.offerings.iter_mut().filter(|offering| &*offering.capacity_type == SPOT) {
                let same = kind.offerings.iter().find(|new| new.zone == known.zone && &*new.capacity_type == SPOT);
                let Some(offering) = same.filter(|offering| offering.price != known.price) else { continue };
                let before = std::mem::replace(&mut known.price, offering.price).hourly;
                let steady = Course { price: before, since: (now, before), planned_for: before };
                let course = self.0.entry(OfferingId::new(kind, offering)).or_insert(steady);
                (course.since, course.price) = ((now, course.usual(now)), offering.price.hourly);
            }
            is_alike &= expected == **kind;
        }
        is_alike
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn usual(&self, now: Timestamp) -> impl Iterator<Item = (&OfferingId, Money)> {
        self.0.iter().map(move |(offering, course)| (offering, course.usual(now)))
    }

    /// Whether some usual price has moved by a day's drift since this last said so. Planning on every wobble would
    /// sooner or later tip each marginal change over its hurdle.
    pub fn take_notable_move(&mut self, now: Timestamp) -> bool {
        let has_moved = |course: &Course| {
            (course.usual(now) - course.planned_for).dollars().abs() > SPOT_DRIFT * course.planned_for.dollars()
        };
        let is_notable = self.0.values().any(has_moved);
        self.0.values_mut().filter(|_| is_notable).for_each(|course| course.planned_for = course.usual(now));
        is_notable
    }
}

/// What is left at `now` of something that was whole at `since`.
pub(crate) fn decay(since: Timestamp, now: Timestamp, memory: SignedDuration) -> f64 {
    (-since.duration_until(now).as_secs_f64().max(0.0) / memory.as_secs_f64()).exp()
}
