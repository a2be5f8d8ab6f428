//! Rent or buy: how long to hold room that demand has left, and how long a saving beyond that room will last.

use serde::{Deserialize, Serialize};
use tenon_model::{Money, Resources, Settings, SignedDuration};

use super::gaps::{Gaps, Shadow};

/// What a pool has learned fades over this time, and demand that has been away for as long is gone for good.
pub(super) const MEMORY: SignedDuration = SignedDuration::from_hours(24);
/// So many bytes of memory cost about as much as a CPU.
const BYTES_PER_CPU: f64 = (8u64 << 30) as f64;
/// Less than this share of a pool is noise: no surplus is taken to be smaller, and no such change is stored.
pub(super) const NOISE: f64 = 0.02;

/// Demand or room as one number, in CPUs. A pod that requests nothing still takes a place.
pub(super) fn size(requests: &Resources) -> f64 {
    (requests.cpu + requests.pods) as f64 / 1e3 + requests.memory as f64 / BYTES_PER_CPU
}

/// What the rule needs to know of a pool as it is, in [sizes](size).
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fleet {
    pub nodes: usize,
    pub room: f64,
    /// What its pods request, daemons included.
    pub used: f64,
    /// The hourly price of room of the size 1.
    pub price: Money,
    /// The mean size of the pods that come and go.
    pub pod: f64,
    /// How long a machine takes to start.
    pub boot: SignedDuration,
}

impl Fleet {
    /// What it costs that a pod waits for a new node.
    pub fn waiting(&self, settings: &Settings) -> Money {
        settings.wait_cost.times(self.boot.as_secs_f64() / 60.0)
    }
}

/// What a pool has learned from its demand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Learned {
    /// The pool keeps room for its peak demand of so many seconds.
    pub window_seconds: i64,
    /// A saving beyond that room is expected to last for so many seconds.
    pub lifetime_seconds: i64,
    /// Each window in seconds, with what its idle room, launches and waiting pods would have cost in cents a day.
    pub windows: Vec<(i64, u32)>,
}

impl Learned {
    /// What the window in force has cost, in cents a day.
    pub fn cost(&self) -> u32 {
        self.windows.iter().find(|(window, _)| *window == self.window_seconds).map_or(0, |(_, cents)| *cents)
    }
}

impl std::fmt::Display for Learned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [window, lifetime] = [self.window_seconds, self.lifetime_seconds / 60 * 60].map(SignedDuration::from_secs);
        write!(f, "it keeps room for its peak of the last {window:#}, and expects a saving to last {lifetime:#}")?;
        for (other, cents) in [self.windows.first(), self.windows.last()].into_iter().flatten() {
            if *cents > self.cost() {
                let (other, more) = (SignedDuration::from_secs(*other), f64::from(cents - self.cost()) / 100.0);
                write!(f, "; a window of {other:#} would have cost ${more:.2} a day more")?;
            }
        }
        Ok(())
    }
}

/// The rule's answer for one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Judgement {
    pub window: SignedDuration,
    /// How far the room that the pool needs has moved, up or down, and in how many seconds.
    moved: (f64, f64),
    /// Each window, with its dollars a day.
    costs: Vec<(SignedDuration, f64)>,
}

impl Judgement {
    /// The cheapest window wins. `watched` is the time that the gaps stand for.
    pub fn of(gaps: &Gaps, watched: SignedDuration, fleet: &Fleet, settings: &Settings) -> Self {
        let ((launches, launched), seconds) = (gaps.launches(), watched.as_secs_f64().max(1.0));
        let node = (launched + fleet.room / fleet.nodes.max(1) as f64).max(1.0) / (launches + 1.0);
        let regret = settings.launch_cost.dollars() / node + fleet.waiting(settings).dollars() / fleet.pod.max(1e-3);
        let cost = |it: &Shadow| it.idle / 3600.0 * fleet.price.dollars() + it.missed * regret;
        let shadows = gaps.shadows(settings.stabilization_window);
        let Some(best) = shadows.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))) else { return Self::default() };
        // Pods pack worse as they come than in a plan, so a pool may launch for demand that its window held.
        let risen = best.missed.max(launched.min(gaps.arrivals()));
        // The need falls again as far as it rose, if demand falls at all.
        let moved = (risen + risen.min(gaps.departures()), seconds);
        let costs = shadows.iter().map(|it| (it.window, cost(it) * 86_400.0 / seconds)).collect();
        Self { window: best.window, moved, costs }
    }

    /// How long demand takes to move by this much. By then it has taken such a surplus back, or has fallen so far that
    /// a later change would have made the same saving.
    pub fn time_for(&self, amount: f64, fleet: &Fleet, settings: &Settings) -> SignedDuration {
        let ((moved, seconds), amount) = (self.moved, amount.max(NOISE * fleet.room));
        // Further than it has been seen to go, demand is taken to wander, which takes the square of the distance.
        let time = SignedDuration::try_from_secs_f64(seconds * amount / moved * (amount / moved).max(1.0));
        time.map_or(settings.payback, |time| time.min(settings.payback))
    }

    pub fn learned(&self, lifetime: SignedDuration) -> Learned {
        let windows = self.costs.iter().map(|(window, dollars)| (window.as_secs(), (dollars * 100.0).round() as u32));
        Learned {
            window_seconds: self.window.as_secs(),
            lifetime_seconds: lifetime.as_secs(),
            windows: windows.collect(),
        }
    }
}
