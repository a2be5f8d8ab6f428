//! How long a pool's demand stays away, and from that what each window would have held and missed.
//!
//! The gaps follow from demand alone, whatever Tenon did, so every window is judged without being tried.

use serde::{Deserialize, Serialize};
use tenon_model::{SignedDuration, Timestamp};

use super::rule::MEMORY;
use crate::market::prices::decay;

/// Gaps are counted in so many ranges, each √2 times as long as the one before. The last ends at [`MEMORY`].
const RANGES: usize = 22;

/// The gap with which a range begins.
fn start(range: usize) -> SignedDuration {
    let minutes = MEMORY.as_secs_f64() / 60.0 / ((RANGES - range) as f64 / 2.0).exp2();
    SignedDuration::from_secs(if range == 0 { 0 } else { (minutes * 2.0).round() as i64 * 30 })
}

/// The range of a gap, or one past the last.
pub(super) fn range_of(gap: SignedDuration) -> usize {
    (1..=RANGES).take_while(|range| start(*range) <= gap).count()
}

/// Sums of [sizes](super::rule::size) that fade over [`MEMORY`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gaps {
    /// When they last faded.
    at: Timestamp,
    ranges: [Range; RANGES],
    /// The demand that rose above every known peak.
    growth: f32,
    /// The machines that were launched for pending pods, and their room.
    launches: (f32, f32),
    /// When demand last needed more room than the window held.
    shortage: Timestamp,
}

// No sum is ever NaN, and a stored one that is no number is dropped.
impl Eq for Gaps {}

/// The demand whose gap ended in the range, or has got no further so far; the seconds that it spent there; and the
/// part of it that came back.
type Range = [f32; 3];

/// What one window would have meant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shadow {
    pub window: SignedDuration,
    /// The room that it would have held idle, times the seconds.
    pub idle: f64,
    /// The demand that it would have had no room for.
    pub missed: f64,
}

impl Gaps {
    /// So much demand came back after this gap, or has been away for it so far.
    pub(super) fn count(&mut self, size: f64, gap: SignedDuration, has_returned: bool, now: Timestamp) {
        self.fade(now);
        let at = range_of(gap).min(RANGES - 1);
        let [reached, idle, returned] = &mut self.ranges[at];
        *reached += size as f32;
        *idle += (size * (gap.min(MEMORY) - start(at)).as_secs_f64().max(0.0)) as f32;
        *returned += if has_returned { size as f32 } else { 0.0 };
    }

    pub(super) fn count_growth(&mut self, size: f64, now: Timestamp) {
        self.fade(now);
        self.growth += size as f32;
        self.note_shortage(now);
    }

    pub(super) fn count_launch(&mut self, size: f64, now: Timestamp) {
        self.fade(now);
        self.launches = (self.launches.0 + 1.0, self.launches.1 + size as f32);
        self.note_shortage(now);
    }

    pub(super) fn note_shortage(&mut self, now: Timestamp) {
        self.shortage = now;
    }

    pub(super) fn since_shortage(&self, now: Timestamp) -> SignedDuration {
        self.shortage.duration_until(now)
    }

    /// All demand that has come, after whatever gap.
    pub(super) fn arrivals(&self) -> f64 {
        self.ranges.iter().map(|[_, _, returned]| returned).chain([&self.growth]).map(|it| f64::from(*it)).sum()
    }

    /// All demand that has left, whether or not it has come back.
    pub(super) fn departures(&self) -> f64 {
        self.ranges.iter().map(|[reached, ..]| f64::from(*reached)).sum()
    }

    pub(super) fn fade(&mut self, now: Timestamp) {
        if self.at < now {
            let left = decay(std::mem::replace(&mut self.at, now), now, MEMORY) as f32;
            let others = [&mut self.growth, &mut self.launches.0, &mut self.launches.1];
            self.ranges.iter_mut().flatten().chain(others).for_each(|sum| *sum *= left);
        }
    }

    /// The machines that were launched for pending pods, and their room.
    pub(super) fn launches(&self) -> (f64, f64) {
        (self.launches.0.into(), self.launches.1.into())
    }

    /// The window `least`, and each longer one with which a range begins.
    pub(super) fn shadows(&self, least: SignedDuration) -> Vec<Shadow> {
        let sum = |from: usize, part: usize| self.ranges[from..].iter().map(|it| f64::from(it[part])).sum::<f64>();
        let (mut shadows, mut idle) = (Vec::new(), 0.0);
        for at in 0..=RANGES {
            if at >= range_of(least) {
                shadows.push(Shadow {
                    window: start(at).max(least),
                    idle,
                    missed: f64::from(self.growth) + sum(at, 2),
                });
            }
            let spent =
                |range: &Range| f64::from(range[1]) + sum(at + 1, 0) * (start(at + 1) - start(at)).as_secs_f64();
            idle += self.ranges.get(at).map_or(0.0, spent);
        }
        shadows
    }

    /// Whether Tenon could have counted this by `latest`.
    pub fn is_plausible(&self, latest: Timestamp) -> bool {
        let mut sums = self.ranges.iter().flatten().chain([&self.growth, &self.launches.0, &self.launches.1]);
        [self.at, self.shortage].iter().all(|at| (Timestamp::UNIX_EPOCH..=latest).contains(at))
            && sums.all(|sum| (0.0..1e30).contains(sum))
    }
}
