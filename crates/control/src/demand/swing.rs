//! How far a pool's demand has risen and fallen within a window.

use std::collections::VecDeque;

use tenon_model::{Resources, SignedDuration, Timestamp};

/// Changes this close together share a span.
const GRAIN: SignedDuration = SignedDuration::from_secs(10);

/// CPU and memory.
type Level = [i64; 2];

#[derive(Debug, Default)]
pub(crate) struct Swing {
    /// Relative to where it began.
    level: Level,
    spans: VecDeque<Span>,
}

#[derive(Debug)]
struct Span {
    began: Timestamp,
    ended: Timestamp,
    low: Level,
    high: Level,
}

impl Swing {
    /// Demand rose (`sign` 1) or fell (-1).
    pub fn record(&mut self, requests: &Resources, sign: i64, now: Timestamp) {
        let before = self.level;
        self.level = [before[0].saturating_add(sign * requests.cpu), before[1].saturating_add(sign * requests.memory)];
        let recent = self.spans.pop_back_if(|span| span.began + GRAIN > now);
        let Span { began, low, high, .. } =
            recent.unwrap_or(Span { began: now, ended: now, low: before, high: before });
        let (low, high) = (each(low, self.level, i64::min), each(high, self.level, i64::max));
        self.spans.push_back(Span { began, ended: now, low, high });
    }

    pub fn expire(&mut self, cutoff: Timestamp) {
        while self.spans.pop_front_if(|span| span.ended <= cutoff).is_some() {}
    }

    /// When the last change was, unless that has expired.
    pub fn latest(&self) -> Option<Timestamp> {
        self.spans.back().map(|span| span.ended)
    }

    /// How far it is above its lowest.
    pub fn rise(&self) -> Resources {
        let low = self.low();
        Resources::new(self.level[0].saturating_sub(low[0]), self.level[1].saturating_sub(low[1]), 0)
    }

    /// One part in so many of the way from its lowest to its highest.
    pub fn part(&self, parts: i64) -> Resources {
        let [cpu, memory] = each(self.high(), self.low(), i64::saturating_sub);
        Resources::new(cpu / parts, memory / parts, 0)
    }

    /// From its lowest to its highest, as a share of that. `current` is the demand now.
    pub fn share(&self, current: &Resources) -> f64 {
        let (low, high) = (self.low(), self.high());
        let share = |at: usize, current: i64| {
            let (low, high, level) = (low[at] as f64, high[at] as f64, self.level[at] as f64);
            (high - low) / (current as f64 + high - level).max(1.0)
        };
        share(0, current.cpu).max(share(1, current.memory)).min(1.0)
    }

    fn low(&self) -> Level {
        self.spans.iter().fold(self.level, |low, span| each(low, span.low, i64::min))
    }

    fn high(&self) -> Level {
        self.spans.iter().fold(self.level, |high, span| each(high, span.high, i64::max))
    }
}

fn each(a: Level, b: Level, pick: fn(i64, i64) -> i64) -> Level {
    [pick(a[0], b[0]), pick(a[1], b[1])]
}
