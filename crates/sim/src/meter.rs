//! Measures a run. Sums are whole numbers, so they do not depend on how the run is cut up.

use tenon_model::{Money, SignedDuration};

use crate::{Point, Summary};

const MOST_POINTS: u64 = 288;

/// The state of the cluster at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub cost: Money,
    pub nodes: u64,
    pub draining: u64,
    pub missing: u64,
    pub down: u64,
}

/// Times are milliseconds since the start.
#[derive(Debug, Default)]
pub struct Meter {
    /// The counts, and the series up to the last whole stretch.
    pub totals: Summary,
    at: u64,
    cost_before: Money,
    cost_sum: i128,
    missing_sum: u64,
    down_sum: u64,
    /// Each time that the cost was lower than ever.
    lows: Vec<(u64, Money)>,
    stretch_length: u64,
    stretch: Point,
    stretch_cost_sum: i128,
}

impl Meter {
    pub fn new(length: SignedDuration, gauges: Gauges) -> Self {
        let stretch_length = length.as_secs().unsigned_abs().div_ceil(MOST_POINTS).max(1) * 1000;
        let mut meter = Self { stretch_length, cost_before: gauges.cost, ..Self::default() };
        meter.totals.nodes_before = gauges.nodes;
        meter.advance(SignedDuration::ZERO, gauges);
        meter
    }

    /// Moves the clock on, through a time in which the gauges stood still.
    pub fn advance(&mut self, to: SignedDuration, gauges: Gauges) {
        if self.lows.last().is_none_or(|(_, low)| gauges.cost < *low) {
            self.lows.push((self.at, gauges.cost));
        }
        if gauges.missing == 0 {
            self.totals.seconds_to_all_ready.get_or_insert(self.at.div_ceil(1000));
        }
        self.totals.most_nodes_draining = self.totals.most_nodes_draining.max(gauges.draining);
        let to = to.as_millis() as u64;
        while self.at < to {
            let stretch_end = self.stretch_start() + self.stretch_length;
            let length = to.min(stretch_end) - self.at;
            self.stretch_cost_sum += i128::from(gauges.cost.0) * i128::from(length);
            self.missing_sum += gauges.missing * length;
            self.down_sum += gauges.down * length;
            self.stretch.missing = self.stretch.missing.max(gauges.missing);
            self.at += length;
            if self.at == stretch_end {
                self.totals.series.push(self.point(gauges));
                self.cost_sum += std::mem::take(&mut self.stretch_cost_sum);
                self.stretch = Point::default();
            }
        }
    }

    pub fn count_restart(&mut self) {
        self.totals.pod_restarts += 1;
        self.stretch.restarts += 1;
        self.totals.seconds_to_last_restart = Some(self.seconds());
    }

    pub fn count_launch(&mut self) {
        self.totals.nodes_launched += 1;
        self.stretch.launches += 1;
        self.totals.seconds_to_last_launch = Some(self.seconds());
    }

    pub fn count_rollout(&mut self) {
        self.totals.seconds_to_last_rollout = Some(self.seconds());
    }

    pub fn summary(&self, gauges: Gauges, floor: Money) -> Summary {
        let saved = |share: f64| {
            let goal = self.cost_before - (self.cost_before - floor).times(share);
            let reached = self.lows.iter().find(|(_, cost)| *cost <= goal && self.cost_before > floor);
            reached.map(|(at, _)| at.div_ceil(1000))
        };
        let mut summary = Summary {
            seconds: self.seconds(),
            cost_before: self.cost_before.dollars(),
            cost_after: gauges.cost.dollars(),
            cost_mean: mean(self.cost_sum + self.stretch_cost_sum, self.at).unwrap_or(gauges.cost).dollars(),
            floor: floor.dollars(),
            seconds_to_half_the_saving: saved(0.5),
            seconds_to_80_percent_of_the_saving: saved(0.8),
            nodes_after: gauges.nodes,
            missing_replica_seconds: (self.missing_sum + 500) / 1000,
            outage_seconds: (self.down_sum + 500) / 1000,
            missing_at_end: gauges.missing,
            ..self.totals.clone()
        };
        match summary.series.last_mut().filter(|_| self.at == self.stretch_start()) {
            Some(last) => {
                last.restarts += self.stretch.restarts;
                last.launches += self.stretch.launches;
            }
            None => summary.series.push(self.point(gauges)),
        }
        summary
    }

    fn seconds(&self) -> u64 {
        self.at.div_ceil(1000)
    }

    fn stretch_start(&self) -> u64 {
        self.totals.series.len() as u64 * self.stretch_length
    }

    fn point(&self, gauges: Gauges) -> Point {
        let cost = mean(self.stretch_cost_sum, self.at - self.stretch_start()).unwrap_or(gauges.cost);
        Point { at: self.seconds(), cost: cost.dollars(), nodes: gauges.nodes, ..self.stretch }
    }
}

fn mean(sum: i128, length: u64) -> Option<Money> {
    sum.checked_div(length.into()).map(|mean| Money(mean as i64))
}
