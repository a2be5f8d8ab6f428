//! A pool's bill, floor and disruption by day, as it is stored.

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use tenon_model::{Money, Name, SignedDuration, Timestamp};

use crate::facts::dollars;

/// How many days a ledger keeps.
pub const LEDGER_DAYS: usize = 90;
const DAY: i64 = 86_400;
/// A ledger is written each midnight at least. After a longer silence no Tenon ran, and the rates are not known.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_hours(25);
/// No pool costs more dollars an hour, or a day.
const MOST_DOLLARS: f64 = 1e7;

/// The days up to a moment, and the rates from then on. So it changes only when those do, and a restart loses no time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CostLedger {
    /// That moment.
    pub at: Timestamp,
    /// The pool's nodes.
    pub nodes: u32,
    /// Their hourly bill.
    #[serde(with = "dollars")]
    pub bill: Money,
    /// The pool's share of the last plan's floor.
    #[serde(with = "dollars")]
    pub floor: Money,
    /// When the newest nodes that it has counted were created, and their names.
    pub(super) newest: (Timestamp, Vec<Name>),
    /// The oldest first.
    pub days: Vec<Day>,
}

/// One day in UTC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Day {
    /// Which.
    pub date: Date,
    /// How much of it is recorded.
    pub seconds: u32,
    /// What the nodes cost in that time.
    #[serde(with = "dollars")]
    pub bill: Money,
    /// What they would have cost at the floor.
    #[serde(with = "dollars")]
    pub floor: Money,
    /// What its steps took off the hourly bill.
    #[serde(with = "dollars")]
    pub hourly_saving: Money,
    /// The pods that Tenon evicted, daemons aside.
    pub restarts: u32,
    /// The nodes that joined.
    pub launches: u32,
}

impl CostLedger {
    /// Brings the days up to `now`.
    pub fn accrue(&mut self, now: Timestamp) {
        let (mut from, end) = (self.at, now.min(self.at.checked_add(LONGEST_SILENCE).unwrap_or(now)));
        while from < end {
            let to = end.min(midnight_after(from));
            let hours = from.duration_until(to).as_secs_f64() / 3600.0;
            let (bill, floor, day) = (self.bill.times(hours), self.floor.times(hours), self.day_of(from));
            (day.bill, day.floor) = (day.bill + bill, day.floor + floor);
            day.seconds = day.seconds.saturating_add((to.as_second() - from.as_second()) as u32);
            from = to;
        }
        self.at = self.at.max(now);
    }

    /// Whether Tenon can have written it by `latest`.
    pub fn is_plausible(&self, latest: Timestamp) -> bool {
        let amounts = self.days.iter().flat_map(|day| [day.bill, day.floor, day.hourly_saving]);
        [self.at, self.newest.0].iter().all(|at| (Timestamp::UNIX_EPOCH..=latest).contains(at))
            && self.days.len() <= LEDGER_DAYS
            && self.days.is_sorted_by(|a, b| a.date < b.date)
            && amounts.chain([self.bill, self.floor]).all(|amount| amount.dollars().abs() <= MOST_DOLLARS)
    }

    pub(super) fn day_of(&mut self, moment: Timestamp) -> &mut Day {
        let date = Offset::UTC.to_datetime(moment).date();
        // A replica whose clock is behind books into the last day.
        if self.days.last().is_none_or(|last| last.date < date) {
            self.days.retain(|day| date.duration_since(day.date).as_secs() < LEDGER_DAYS as i64 * DAY);
            self.days.push(Day { date, ..Day::default() });
        }
        self.days.last_mut().expect("there is one by now")
    }
}

pub(super) fn midnight_after(moment: Timestamp) -> Timestamp {
    Timestamp::from_second((moment.as_second().div_euclid(DAY) + 1) * DAY).unwrap_or(Timestamp::MAX)
}
