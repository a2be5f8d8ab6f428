//! Rent or buy: a change is made only if its saving, for as long as that is expected to last, repays what it costs once.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::{Money, Name, Settings};

/// The gap between two spot prices is taken to move by this share in a day.
pub const SPOT_DRIFT: f64 = 0.15;

/// How long savings are expected to last. None counts for longer than its pool's `payback`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prospects {
    /// By pool, how soon changing demand will undo a saving.
    pub pools: BTreeMap<Name, SignedDuration>,
    /// The nodes that are expected to empty by themselves, and how soon.
    pub nodes: BTreeMap<Name, SignedDuration>,
}

impl Prospects {
    /// The hourly saving that just repays a launch.
    pub fn launch_hurdle(&self, pool: &Name, settings: &Settings) -> Money {
        spread(settings.launch_cost, self.of_pool(pool, settings))
    }

    /// The hourly saving that just repays a drain's one-off cost. If demand ends the saving before `payback`, that
    /// takes a launch as well.
    pub fn drain_hurdle(&self, pool: &Name, node: &Name, one_off: Money, settings: &Settings) -> Money {
        let relaunch = self.launch_hurdle(pool, settings) - settings.hourly(settings.launch_cost);
        let lasts = self.of_pool(pool, settings).min(self.nodes.get(node).copied().unwrap_or(SignedDuration::MAX));
        spread(one_off, lasts) + if one_off > Money::ZERO { relaunch } else { Money::ZERO }
    }

    fn of_pool(&self, pool: &Name, settings: &Settings) -> SignedDuration {
        self.pools.get(pool).map_or(settings.payback, |lasts| settings.payback.min(*lasts))
    }
}

/// The share of an `hourly` spot price that a swap must save to repay `one_off` before prices have moved as far.
///
/// Prices wander, so a saving of the share `s` lasts `(s / SPOT_DRIFT)²` days.
pub fn swap_margin(one_off: Money, hourly: Money) -> f64 {
    let days_of_price = one_off.dollars() / (24.0 * hourly.dollars()).max(1e-9);
    (days_of_price * SPOT_DRIFT * SPOT_DRIFT).cbrt().min(1.0)
}

/// What `one_off` dollars come to in each hour of this time.
pub(crate) fn spread(one_off: Money, time: SignedDuration) -> Money {
    one_off.times(3600.0 / time.as_secs_f64().max(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swap_at_the_margin_just_repays_its_cost_while_the_saving_lasts() {
        for (one_off, hourly) in [(0.1, 1.0), (2.5, 0.7), (1.0, 0.05)] {
            let share = swap_margin(Money::from_dollars(one_off), Money::from_dollars(hourly));
            let hours = 24.0 * (share / SPOT_DRIFT).powi(2);
            assert!((share * hourly * hours - one_off).abs() < 1e-6, "{share} of ${hourly}");
        }
    }
}
