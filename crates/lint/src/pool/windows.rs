//! When a budget applies, over one whole year.

use std::iter::successors;

use tenon_model::{Budget, Schedule, Timestamp};

const DAY: i64 = 86_400;
/// 2028, a leap year, in seconds of Unix time.
const YEAR: (i64, i64) = (1_830_297_600, 1_830_297_600 + 366 * DAY);

/// Stretches of the year, in order and with gaps between them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Windows(Vec<(i64, i64)>);

/// The moments at which a schedule fires: each of these times on each of these days.
pub(super) struct Firings {
    days: Vec<i64>,
    times: Vec<i64>,
}

impl Firings {
    /// Starts a year early, for the windows that reach into the year.
    pub(super) fn of(schedule: &Schedule) -> Self {
        let next = |after: i64| Some(schedule.cron.next_after(Timestamp::from_second(after).ok()?)?.as_second());
        let first = next(YEAR.0 - 366 * DAY - 1);
        let day_of = |moment: i64| moment - moment % DAY;
        let days = successors(first.map(day_of), |day| next(day + DAY - 1).map(day_of));
        let times = successors(first, |moment| next(*moment).filter(|later| day_of(*later) == day_of(*moment)));
        Self { days: days.take_while(|day| *day < YEAR.1).collect(), times: times.map(|moment| moment % DAY).collect() }
    }

    /// The shortest time from one to the next, in seconds.
    pub(super) fn shortest_interval(&self) -> Option<i64> {
        let span = self.times.last()? - self.times.first()?;
        let within_days = self.times.windows(2).map(|pair| pair[1] - pair[0]);
        within_days.chain(self.days.windows(2).map(|pair| pair[1] - pair[0] - span)).min()
    }
}

impl Windows {
    pub(super) fn of(budget: &Budget) -> Self {
        let Some(schedule) = &budget.schedule else { return Self(vec![YEAR]) };
        let Firings { days, times } = Firings::of(schedule);
        let daily = Self::joined(times.iter().map(|time| (*time, time + schedule.duration.as_secs()))).0;
        let all = days.iter().flat_map(|day| daily.iter().map(move |(start, end)| (day + start, day + end)));
        Self::joined(all.map(|(start, end)| (start.max(YEAR.0), end.min(YEAR.1))))
    }

    pub(super) fn union<'w>(all: impl Iterator<Item = &'w Self>) -> Self {
        all.fold(Self::default(), |union, windows| {
            let mut both = [union.0, windows.0.clone()].concat();
            both.sort();
            Self::joined(both.into_iter())
        })
    }

    pub(super) fn is_never(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_always(&self) -> bool {
        self.0 == [YEAR]
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(start, end)| {
            self.0[..self.0.partition_point(|own| own.0 <= *start)].last().is_some_and(|own| own.1 >= *end)
        })
    }

    /// The longest stretch, in seconds.
    pub(super) fn longest(&self) -> i64 {
        self.0.iter().map(|(start, end)| end - start).max().unwrap_or(0)
    }

    /// The share of the year that the stretches cover, from 0 to 1.
    pub(super) fn share(&self) -> f64 {
        self.0.iter().map(|(start, end)| end - start).sum::<i64>() as f64 / (YEAR.1 - YEAR.0) as f64
    }

    /// The stretches must come in the order of their starts.
    fn joined(stretches: impl Iterator<Item = (i64, i64)>) -> Self {
        let mut joined: Vec<(i64, i64)> = Vec::new();
        for (start, end) in stretches.filter(|(start, end)| start < end) {
            match joined.last_mut().filter(|last| last.1 >= start) {
                Some(last) => last.1 = last.1.max(end),
                None => joined.push((start, end)),
            }
        }
        Self(joined)
    }
}
